// E2B's JavaScript SDK against the server that E2B_API_URL and E2B_SANDBOX_URL name.
import assert from 'node:assert/strict';
import { Sandbox } from '@e2b/code-interpreter';

for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert.match(process.env[name], /^http:\/\/127\.0\.0\.1:/);
}

function signal() {
  let give;
  return [new Promise((resolve) => (give = resolve)), give];
}

const metadata = { from: 'node & co = 100%' };
const box = await Sandbox.create({ metadata, envs: { NAME: 'é' }, timeoutMs: 600_000 });
assert.equal(await box.isRunning(), true);
assert.deepEqual((await box.getInfo()).metadata, metadata);
await box.setTimeout(500_000);

assert.equal((await box.commands.run('echo $NAME')).stdout, 'é\n');
await assert.rejects(box.commands.run('exit 3'), { name: 'CommandExitError', exitCode: 3 });
await assert.rejects(box.commands.run('sleep 9', { timeoutMs: 200 }), { name: 'TimeoutError' });
const [echoed, onStdout] = signal();
const cat = await box.commands.run('cat', { background: true, stdin: true, onStdout });
await box.commands.sendStdin(cat.pid, 'hello');
assert.equal(await echoed, 'hello');
assert.ok((await box.commands.list()).some((each) => each.pid === cat.pid));
assert.equal(await cat.kill(), true);
assert.equal(await box.commands.kill(cat.pid), false);

assert.equal(await box.files.makeDir('d'), true);
assert.equal(await box.files.makeDir('d'), false);
const [changed, onChange] = signal();
const watch = await box.files.watchDir('d', onChange);
await box.files.write('d/a', 'text');
assert.equal((await changed).name, 'a');
await watch.stop();
await box.files.write([
  { path: 'd/b', data: new Uint8Array([0, 255]).buffer },
  { path: 'd/e/c', data: '' },
]);
assert.deepEqual([...(await box.files.read('d/b', { format: 'bytes' }))], [0, 255]);
assert.equal(await box.files.read('d/e/c'), '');
assert.equal((await box.files.rename('d/a', 'd/z')).size, 4);
const entries = (await box.files.list('d')).map((each) => `${each.type} ${each.name}`);
assert.deepEqual(entries, ['file b', 'dir e', 'file z']);
assert.equal(await box.files.exists('d/a'), false);
await assert.rejects(box.files.read('d/a'), { name: 'FileNotFoundError' });
assert.equal(await (await fetch(await box.downloadUrl('d/z'))).text(), 'text');

const cell = await box.runCode('x = 41; print("out"); [x + 1, float("nan")]');
assert.deepEqual([cell.logs.stdout.join(''), cell.results[0].json], ['out\n', [42, null]]);
assert.equal((await box.runCode('1 / 0')).error.name, 'ZeroDivisionError');
const context = await box.createCodeContext({ language: 'javascript' });
assert.equal((await box.runCode('await 1 + 1', { context })).text, '2');
assert.equal((await box.listCodeContexts()).length, 2);
await box.restartCodeContext(context);
await box.removeCodeContext(context);
await assert.rejects(box.pty.create({ cols: 80, rows: 24, onData() {} }), /no terminals/);

const [fork] = await box.fork();
const snapshot = await box.createSnapshot();
const copy = await Sandbox.create(snapshot.snapshotId);
assert.equal(await box.pause(), true);
assert.equal(await box.isRunning(), false);
const paused = await Sandbox.list({ query: { metadata, state: ['paused'] } }).nextItems();
assert.deepEqual(
  paused.map((each) => each.sandboxId),
  [box.sandboxId],
);
for (const each of [fork, copy, await Sandbox.connect(box.sandboxId)]) {
  assert.equal((await each.runCode('x += 1; x')).text, '42');
  await each.kill();
  assert.equal(await each.isRunning(), false);
}
assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true);
assert.equal(await Sandbox.kill(box.sandboxId), false);
