import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import * as ortet from 'ortet';
import { ASLEEP, ENDLESS, open, underWay, value } from './support.js';

test('each language keeps its state, and all share the files', async (t) => {
  const box = open(t, { files: { 'in.txt': 'hi' }, env: { WHO: 'Ann' } });
  await box.python('n = 6; open("out.txt", "w").write(open("in.txt").read() + "!")');
  assert.equal(await value(box.run('n * 7')), 42);
  assert.equal(await value(box.js('require("fs").readFileSync("out.txt", "utf8")')), 'hi!');
  assert.equal(await value(box.ts('const n: number = 2; n + 1')), 3);
  assert.equal((await box.shell('echo $WHO; wc -c < out.txt')).stdout, 'Ann\n3\n');
  const checked = await box.ts('const s: string = 1', { check: true });
  assert.equal(checked.error.type, 'TypeError');
});

test('a result tells all that happened', async (t) => {
  const code = `import sys
print(input(), sys.argv[1:], n); print("oh", file=sys.stderr); open("a", "w").close()
n / 0`;
  const options = { stdin: 'line\n', args: ['-v'], inputs: { n: 3 }, name: 'job.py' };
  const result = await open(t).python(code, options);
  const { ok, stdout, stderr, exitCode, rolledBack, changes, error, stats } = result;
  assert.deepEqual([ok, stdout, stderr], [false, "line ['-v'] 3\n", 'oh\n']);
  assert.deepEqual([exitCode, rolledBack, result.value], [1, false, null]);
  assert.deepEqual(changes, [{ path: '/home/user/a', kind: 'added' }]);
  assert.deepEqual([error.kind, error.type, error.line], ['exception', 'ZeroDivisionError', 3]);
  assert.match(`${error}`, /job\.py.*division by zero/s);
  assert.ok(stats.duration > 0 && stats.cpu > 0 && stats.peakMemory > 1e6);
  assert.throws(() => result.check(), { name: 'GuestError', result });
  assert.deepEqual(JSON.parse(JSON.stringify(result)).changes, changes);
  assert.match(inspect(result), /value: null/);
});

test('values cross in both directions', async (t) => {
  const box = open(t);
  const sent = {
    scalars: [null, true, -1, 2 ** 53 - 1, -(2 ** 40), 2n ** 60n, -(10n ** 30n), 0.5, Number.NaN],
    texts: ['', 'a\0b', 'é😀', '\ufffd', 'lone \ud800 half', 'long '.repeat(50_000)],
    bytes: [Buffer.of(0, 255), Buffer.alloc(300_000, 7)],
    when: new Date('2026-01-31T12:00:00.250Z'),
    byNumber: new Map([[1, new Set([new Date(0)])]]),
    byPair: new Map([[[1, 2], 'x']]),
    7: [new Set(['seven'])],
    ...JSON.parse('{"__proto__": {"polluted": true}}'),
  };
  for (const language of ['python', 'js']) {
    assert.deepEqual(await value(box.run('x', language, { inputs: { x: sent } })), sent);
  }
  const kinds = await value(
    box.python('[type(each).__name__ for each in x]', {
      inputs: { x: [1, 1.5, new Date(), new Set(), Float64Array.of(1), new URL('file:///a')] },
    }),
  );
  assert.deepEqual(kinds, ['int', 'float', 'datetime', 'set', 'list', 'str']);
  const result = await box.python('import datetime as d; [d.date(2026, 1, 31), d.time(9), {1}]');
  assert.deepEqual(result.value, [new Date('2026-01-31'), '09:00:00', new Set([1])]);
  assert.deepEqual(result.plain, ['2026-01-31', '09:00:00', [1]]);
});

test('a value that cannot cross is refused', async (t) => {
  const box = open(t);
  const circle = [];
  circle.push(circle);
  for (const [x, message] of [
    [() => 1, /function/],
    [Promise.resolve(), /await it first/],
    [circle, /contains itself/],
    [new Map([[{}, 1]]), /as a key/],
  ]) {
    await assert.rejects(box.python('x', { inputs: { x } }), { name: 'InvalidError', message });
  }
  assert.equal(await value(box.python('1')), 1);
});

test('wrong options are refused by name', async (t) => {
  for (const [options, message] of [
    [{ tool: {} }, /cannot have "tool"/],
    [{ limits: { tool_calls: 1 } }, /toolCalls/],
    [{ limits: { timeout: 0 } }, /limits\.timeout/],
    [{ limits: { memory: 'much' } }, /memory/],
    [{ files: { 'a\0b': '' } }, /no NUL/],
    [{ files: new Map() }, /files must be an object/],
    [{ env: { A: 1 } }, /env\["A"\]/],
    [{ tools: [() => 1] }, /tools must be an object/],
    [{ mounts: [{ hostPath: '.' }] }, /needs "guestPath"/],
  ]) {
    assert.throws(() => new ortet.Sandbox(options), { name: 'InvalidError', message });
  }
  const box = open(t);
  await assert.rejects(box.python(7), ortet.InvalidError);
  await assert.rejects(box.python('1', { on_output() {} }), /onOutput/);
  await assert.rejects(box.run('1', 'cobol'), ortet.NoGuestError);
});

test('limits end a run, and the sandbox goes on', async (t) => {
  const box = open(t, { limits: { memory: '32M', output: 10, cpu: '1m' } });
  assert.deepEqual([box.limits.memory, box.limits.cpu], [32 << 20, 60]);
  await box.python('n = 1');
  for (const code of ['while True: pass', ASLEEP]) {
    assert.equal((await box.python(code, { timeout: '50ms' })).error.kind, 'timeout');
  }
  const chatty = await box.python('while True: print(1)', { timeout: 0.05, onOutput() {} });
  assert.deepEqual([chatty.error.kind, chatty.truncated], ['timeout', true]);
  assert.equal((await box.python('bytearray(64 << 20)')).error.kind, 'memory');
  assert.equal(await value(box.python('n')), 1);
});

test('the time in which the event loop is held up is not charged to a run', async (t) => {
  const box = open(t);
  await box.python('import time');
  const code = 'print("go", flush=True); time.sleep(0.05); time.sleep(0.05); 1';
  const { ended } = await underWay(box, code, { timeout: 2 });
  await sleep(1);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2200);
  assert.equal(await value(ended), 1);
});

test('output streams as it comes, in whole characters', async (t) => {
  const seen = [];
  const box = open(t, { tools: { seen: () => seen.length } });
  const code = `import os
os.write(1, b"\\xc3"); os.write(2, b"warn"); n = tools.seen(); os.write(1, b"\\xa9 \\xf0"); n`;
  const result = await box.python(code, { onOutput: (...chunk) => seen.push(chunk.join(':')) });
  assert.deepEqual(seen, ['stderr:warn', 'stdout:é ', 'stdout:\ufffd']);
  assert.deepEqual([result.value, result.stdout], [1, 'é \ufffd']);
});

test('onOutput may be slow, may read files, and stops the guest by failing', async (t) => {
  const box = open(t, { files: { a: 'read' } });
  let text = '';
  const onOutput = async (_, chunk) => {
    text += (await box.files.read('a', 'utf8')) + chunk;
  };
  await box.js('console.log(1); console.error(2)', { onOutput });
  assert.equal(text, 'read1\nread2\n');
  const error = new Error('full');
  const throwing = () => {
    throw error;
  };
  for (const onOutput of [throwing, async () => throwing()]) {
    await assert.rejects(box.python(ENDLESS, { onOutput }), error);
  }
  assert.equal(await value(box.python('1')), 1);
});

for (const [doing, code] of Object.entries({ computes: ENDLESS, sleeps: ASLEEP })) {
  test(`a guest that ${doing} stops for a signal, interrupt and close`, async (t) => {
    const box = open(t);
    await box.python('n = 1');
    const controller = new AbortController();
    const aborted = await underWay(box, code, { signal: controller.signal });
    await assert.rejects(box.python('1'), ortet.BusyError);
    assert.throws(() => box.snapshot(), ortet.BusyError);
    controller.abort();
    await assert.rejects(aborted.ended, { name: 'AbortError' });
    assert.deepEqual(getEventListeners(controller.signal, 'abort'), []);
    await assert.rejects(box.python('n = 2', { signal: controller.signal }), {
      name: 'AbortError',
    });
    assert.equal(await value(box.python('n')), 1);

    for (const stop of ['interrupt', 'close']) {
      const { ended } = await underWay(box, code);
      box[stop]();
      assert.equal((await ended).error.kind, 'interrupted');
    }
    assert.ok(box.closed);
    await assert.rejects(box.python('1'), ortet.ClosedError);
    await assert.rejects(box.files.list(), ortet.ClosedError);
  });
}

test('a signal does not wait for an onOutput that hangs', async (t) => {
  const controller = new AbortController();
  const onOutput = () => new Promise(() => setImmediate(() => controller.abort('enough')));
  const running = open(t).python(ENDLESS, { onOutput, signal: controller.signal });
  await assert.rejects(running, (reason) => reason === 'enough');
});

test('a server in the background answers requests', async (t) => {
  const box = open(t);
  const server = `require("http").createServer((req, res) => req.on("data", (body) =>
    res.setHeader("X-Got", req.headers.who).end(body))).listen(8000)`;
  await box.files.write('server.js', server);
  await assert.rejects(box.request('GET', 'http://localhost:8000/'), { code: 'ECONNREFUSED' });
  await box.shell(
    'node server.js &>/dev/null & until curl -s localhost:8000 -d x -H who:x; do sleep 0.05; done',
  );
  assert.match(box.processes[0].command, /server\.js/);
  const options = { headers: { who: 'Ann' }, body: 'echo' };
  const { status, headers, body } = await box.request('POST', 'http://localhost:8000/', options);
  assert.deepEqual([status, headers.get('x-got'), `${body}`], [200, 'Ann', 'echo']);
});
