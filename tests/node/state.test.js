import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Runtime, Sandbox, Snapshot } from 'ortet';
import { open, scratch, value } from './support.js';

test('forks are independent, and run side by side', async (t) => {
  const box = open(t, { seed: 2n ** 64n - 1n, limits: { disk: '1M' } });
  await box.python('import random; rows = [1]');
  const base = box.snapshot();
  box.close();
  const forks = Array.from({ length: 40 }, (_, n) => base.fork({ files: { n: `${n}` } }));
  const code = 'rows.append(int(open("n").read())); sum(range(20_000)); [rows, random.random()]';
  const values = await Promise.all(forks.map((fork) => value(fork.python(code))));
  assert.deepEqual(
    values,
    forks.map((_, n) => [[1, n], values[0][1]]),
  );
  const grandchild = forks[3].fork({ limits: { timeout: 99 } });
  base.close();
  assert.deepEqual([grandchild.limits.timeout, grandchild.limits.disk], [99, 1 << 20]);
  assert.deepEqual(await value(grandchild.python('rows')), [1, 3]);
  assert.throws(() => base.fork(), { name: 'ClosedError' });
});

test('a large state is usable while it is being copied', async (t) => {
  const box = open(t);
  await box.python('data = bytearray(b"x") * (80 << 20); n = 1');
  const base = box.snapshot();
  const [fork, other] = [base.fork({ files: { a: 'A' } }), box.fork()];
  const [grandchild, wrong] = [fork.fork(), base.fork({ files: { '/': '' } })];
  const changing = box.python('n = 2');
  base.close();
  assert.deepEqual(await value(grandchild.python('n, open("a").read()')), [1, 'A']);
  assert.equal(await value(other.python('len(data) + n')), (80 << 20) + 1);
  await assert.rejects(wrong.python('1'), { name: 'FileError', code: 'EISDIR' });
  assert.throws(() => wrong.describe(), { code: 'EISDIR' });
  await changing;
});

test('a snapshot survives bytes and files', async (t) => {
  const box = open(t, { files: { a: 'A' } });
  await box.js('var n = 6');
  const base = box.snapshot();
  const path = join(scratch(), 'saved');
  await base.save(path, { key: 'secret' });
  for (const copy of [
    Snapshot.fromBytes(base.toBytes()),
    await Snapshot.fromBytesAsync(await base.toBytesAsync()),
    await Snapshot.load(path, { key: Buffer.from('secret') }),
  ]) {
    assert.equal(await copy.hash(), await base.hash());
    assert.equal(await value(copy.fork().js('n * 7')), 42);
  }
  await box.js('n++');
  const difference = box.snapshot().toBytes({ base });
  assert.equal(await value(Snapshot.fromBytes(difference, { base }).fork().js('n')), 7);
  const bare = Snapshot.fromBytes(base.toBytes(), { filesOnly: true });
  assert.equal(await bare.files.read('a', 'utf8'), 'A');
  assert.equal(await value(bare.fork().js('typeof n')), 'undefined');

  for (const bytes of [difference, base.toBytes().subarray(0, 99), Buffer.alloc(0)]) {
    assert.throws(() => Snapshot.fromBytes(bytes), { name: 'SnapshotError' });
  }
  await assert.rejects(Snapshot.load(path, { key: 'wrong' }), { name: 'SnapshotError' });
  await assert.rejects(Snapshot.load(`${path}.missing`), { name: 'FileError', code: 'ENOENT' });
});

test('closing a sandbox makes room at once', async () => {
  const runtime = new Runtime({ maxLive: 1, pool: 0 });
  assert.ok(runtime.guests.some((guest) => guest.name === 'js' && guest.folder.endsWith('/js')));
  await runtime.prepare('js');
  for (let n = 0; n < 50; n++) {
    const box = n % 2 ? new Sandbox({ runtime }) : await Sandbox.create({ runtime });
    assert.equal(await value(box.js(`${n}`)), n);
    assert.throws(() => box.fork(), { name: 'LimitError' });
    box[Symbol.dispose]();
  }
});

test('files can be written, read and archived', async (t) => {
  const { files } = open(t, { limits: { disk: '2M' } });
  const large = Buffer.alloc(1 << 20, 'abc');
  files.write('d/empty', ''); // Calls take effect in their order.
  await files.write('d/é.bin', large);
  assert.deepEqual(await files.read('d/é.bin'), large);
  assert.deepEqual(await files.read('/home/user/d/empty'), Buffer.alloc(0));
  assert.deepEqual(await files.list('d'), ['empty', 'é.bin']);
  assert.deepEqual(await files.glob('**/*.bin'), ['d/é.bin']);
  const { modified, ...stat } = await files.stat('d/é.bin');
  assert.deepEqual(stat, { kind: 'file', size: 1 << 20, mode: 0o644 });
  assert.ok(modified instanceof Date);
  await assert.rejects(files.write('more', large), { name: 'LimitError' });
  await assert.rejects(files.remove('d'), { name: 'FileError', code: 'ENOTEMPTY' });
  await assert.rejects(files.readLink('d'), { code: 'EINVAL' });

  const archive = join(scratch(), 'd.tar.gz');
  await files.export(archive, { path: 'd' });
  await files.remove('d', { recursive: true });
  assert.equal(await files.exists('d'), false);
  await assert.rejects(files.stat('d'), { code: 'ENOENT' });
  await files.mkdir('e/f');
  await files.import(archive, { path: 'e' });
  assert.deepEqual(await files.list('e'), ['empty', 'f', 'é.bin']);
});

test('each mode of a mount does what it says', async (t) => {
  const hostPath = scratch();
  const onHost = () => readFileSync(join(hostPath, 'a'), 'utf8');
  writeFileSync(join(hostPath, 'a'), 'one\n');
  const mounted = (mode) => open(t, { mounts: [{ hostPath, guestPath: '/m', mode }] });
  const append = 'with open("/m/a", "a") as file: file.write("more\\n")';
  assert.match((await mounted(undefined).python(append)).error.message, /Read-only/);
  assert.equal(await mounted('ro').fork({ mounts: [] }).files.exists('/m/a'), false);

  const overlay = mounted('overlay');
  await overlay.python(append);
  assert.deepEqual(await overlay.files.changes(), [{ path: '/m/a', kind: 'modified' }]);
  assert.deepEqual(await overlay.files.ignored('/m'), []);
  assert.match(`${await overlay.files.diff('/m')}`, /^\+more$/m);
  assert.equal(onHost(), 'one\n');
  assert.deepEqual(await overlay.files.apply(), []);
  await mounted('rw').python(append);
  assert.equal(onHost(), 'one\nmore\nmore\n');
});

test('packages and commands can be added', async (t) => {
  const folder = scratch();
  writeFileSync(join(folder, 'mine.py'), 'n = 42');
  const box = await Sandbox.create({ packages: [folder] });
  t.after(() => box.close());
  assert.equal(await value(box.python('import mine; mine.n')), 42);
  // (module (memory (export "memory") 1) (func (export "_start")))
  const types = '0061736d01000000 010401600000 03020100 0503010001';
  const rest = '071302066d656d6f72790200065f73746172740000 0a040102000b';
  await box.install('nothing', Buffer.from(`${types}${rest}`.replaceAll(' ', ''), 'hex'));
  assert.equal((await box.shell('nothing && echo ran')).stdout, 'ran\n');
});
