// The package as a citizen of Node's process.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import { Runtime, Snapshot } from 'ortet';
import { ASLEEP, ENDLESS, open, runHost, scratch, underWay, value } from './support.js';

/** Milliseconds for which this thread has had a core. Load does not add to it. */
function ownTime() {
  return Number(readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ')[0]) / 1e6;
}

test('heavy work is done on other threads', async (t) => {
  const runtime = new Runtime();
  const heavy = {
    'loading guests, and checking types': () => open(t, { runtime }).ts('1', { check: true }),
    'one long instruction': () => box.python('data = b"x" * (400 << 20)'),
    'a large snapshot, and its forks': () => {
      base = box.snapshot();
      return Promise.all([base.fork().python('1'), box.fork().python('1')]);
    },
    'saving and loading': async () => Snapshot.fromBytesAsync(await base.toBytesAsync()),
  };
  const box = open(t);
  let base;
  for (const [name, work] of Object.entries(heavy)) {
    const [own, all] = [ownTime(), process.cpuUsage()];
    await work();
    const { user, system } = process.cpuUsage(all);
    const share = (ownTime() - own) / ((user + system) / 1000);
    assert.ok(share < 0.25, `${name}: the event loop did ${share} of the work`);
  }
});

test('guests that compute keep nothing else from its turn', async (t) => {
  const boxes = Array.from({ length: 12 }, () => open(t));
  const runs = await Promise.all(boxes.map((box) => underWay(box, ENDLESS)));
  assert.ok((await readFile('package.json')).length);
  assert.equal(await value(open(t).js('6 * 7')), 42);
  for (const box of boxes) box.interrupt();
  for (const { ended } of runs) assert.equal((await ended).error.kind, 'interrupted');
});

test('a chain of brief runs lets timers fire', async (t) => {
  const box = open(t);
  let ticks = 0;
  const timer = setInterval(() => ticks++, 1);
  while (ticks < 5) assert.equal(await value(box.js('1')), 1);
  clearInterval(timer);
});

test('the process waits for a run, and for nothing else', () => {
  const idle = `globalThis.box = new ortet.Sandbox();
    box.python('import time; time.sleep(0.05); sum(range(500_000)); 42')
      .then((result) => console.log(result.value));`;
  assert.equal(runHost(idle), '42\n');
  const busy = `new ortet.Sandbox().python(${JSON.stringify(ENDLESS)}, {
    onOutput: () => void setTimeout(() => process.exit(0), 5) })`;
  assert.equal(runHost(busy), '');
});

test('what is no longer referred to is freed', () => {
  const source = `import { setTimeout } from 'node:timers/promises';
    const runtime = new ortet.Runtime({ maxLive: 20 });
    const fill = () => Promise.all(Array.from({ length: 20 }, () =>
      new ortet.Sandbox({ runtime, tools: { f() {} } }).js('tools.f({})')));
    for (let round = 0; round < 3; round++) {
      await fill();
      for (let i = 0; i < 3; i++) await setTimeout(1, gc());
    }`;
  runHost(source, { flags: ['--expose-gc'] });
});

test('workers have sandboxes of their own, and may end in the middle of a run', () => {
  const inWorker = `const { parentPort, workerData } = require('node:worker_threads');
    import('ortet').then(async ({ Snapshot }) => {
      const box = Snapshot.fromBytes(workerData.bytes).fork({ tools: { seven: async () => 7 } });
      const { value } = await box.python('n * tools.seven()');
      await box.python(workerData.code, { onOutput: () => parentPort.postMessage(value) });
    });`;
  const source = `import { once } from 'node:events';
    import { writeFileSync } from 'node:fs';
    import { Worker } from 'node:worker_threads';
    const box = new ortet.Sandbox();
    await box.python('n = 6');
    const bytes = box.snapshot().toBytes();
    const path = ${JSON.stringify(`${scratch()}/worker.cjs`)};
    writeFileSync(path, ${JSON.stringify(inWorker)});
    const codes = ${JSON.stringify([ENDLESS, ENDLESS, ASLEEP, 'print(1)'])};
    for (let round = 0; round < 2; round++) {
      await Promise.all(codes.map(async (code) => {
        const worker = new Worker(path, { workerData: { bytes, code }, execArgv: [] });
        assert.deepEqual(await once(worker, 'message'), [42]);
        await worker.terminate();
      }));
    }
    console.log((await box.python('n')).value);`;
  assert.equal(runHost(source), '6\n');
});

// (module (memory (export "memory") 1) (func (export "_start") (drop (i32.load (i32.const -4)))))
const OUT_OF_BOUNDS = [
  '0061736d01000000010401600000030201000503010001',
  '071302066d656d6f72790200065f73746172740000',
  '0a0a010800417c2802001a0b',
].join('');

for (const order of ['v8, guest', 'guest, v8']) {
  test(`traps are caught by their own engine: ${order}`, () => {
    const source = `const wasm = Buffer.from('${OUT_OF_BOUNDS}', 'hex');
      function v8() {
        const { _start } = new WebAssembly.Instance(new WebAssembly.Module(wasm)).exports;
        assert.throws(_start, { name: 'RuntimeError', message: /out of bounds/ });
      }
      async function guest() {
        const box = new ortet.Sandbox();
        await box.install('stray', wasm);
        assert.notEqual((await box.shell('stray')).exitCode, 0);
        const result = await box.python('import os; os.abort()');
        assert.equal(result.error.kind, 'trap', result.error);
        assert.equal((await box.python('6 * 7')).value, 42);
      }
      for (const trap of [${order}, ${order}]) await trap();
      let isOver = false;
      const guests = Promise.all([guest(), guest()]).finally(() => (isOver = true));
      while (!isOver) await new Promise((turn) => setTimeout(turn, 1, v8()));
      await guests;`;
    for (const ORTET_ENGINE of ['', 'wasmtime']) runHost(source, { env: { ORTET_ENGINE } });
  });
}
