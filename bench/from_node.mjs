// One measurement from Node: from_node.mjs JOB PRODUCT LANGUAGE. It takes turns and prints its
// figures as measure.py does.
import assert from 'node:assert/strict';
import { readSync, writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';

const [job, product, language] = process.argv.slice(2);
const require = createRequire(`${process.env.ORTET_BUILD}/env/node-bench/`);

const TURN = 'BENCH_TAKES_TURNS';
const BATCHES = 11; // as in measure.py
const RECORDS = 10_000;
const { load, count } = {
  python: {
    load: `rows = [{'id': i, 'name': 'user' + str(i)} for i in range(${RECORDS})]`,
    count: 'len(rows)',
  },
  js: {
    load: `var rows = Array.from({length: ${RECORDS}}, (_, i) => ({id: i, name: 'user' + i})); 0`,
    count: 'rows.length',
  },
}[language];

async function ortet() {
  const { Sandbox } = require('../../node/lib/index.js');
  const box = new Sandbox();
  await box.run(load, language);
  const base = box.snapshot();
  return {
    new: () => new Sandbox(),
    fork: () => base.fork(),
    value: async (box, code) => (await box.run(code, language)).value,
    close: (box) => box.close(),
  };
}

/** Its fork starts from a V8 snapshot. Like ours, its runs leave the event loop free. */
function isolatedVm() {
  const { Isolate } = require('isolated-vm');
  const snapshot = Isolate.createSnapshot([{ code: load }]);
  const open = (options) => {
    const isolate = new Isolate(options);
    return { isolate, context: isolate.createContextSync() };
  };
  return {
    new: () => open({}),
    fork: () => open({ snapshot }),
    value: ({ context }, code) => context.eval(code),
    close: ({ isolate }) => isolate.dispose(),
  };
}

const side = await { 'ortet-node': ortet, 'isolated-vm': isolatedVm }[product]();

const cycle = (open, code, wanted) => async () => {
  const session = open();
  assert.equal(await side.value(session, code), wanted);
  side.close(session);
};

function live() {
  const session = side.new();
  return async () => assert.equal(await side.value(session, '1+1'), 2);
}

const operation = {
  new: () => cycle(side.new, '1+1', 2),
  fork: () => cycle(side.fork, count, RECORDS),
  live,
}[job]();

async function repeat(seconds) {
  const start = performance.now();
  let calls = 0;
  for (; performance.now() - start < 1000 * seconds; calls++) await operation();
  return { wall: (performance.now() - start) / 1000, calls };
}

for (let calls = 0; calls < (product === 'ortet-node' ? 20_000 : 200); calls++) await operation(); // V8 optimises
const walls = [];
let [cpu, total] = [0, 0];
for (let batch = 0; batch < BATCHES; batch++) {
  if (TURN in process.env) {
    writeSync(1, `${TURN}\n`);
    readSync(0, Buffer.alloc(1));
  }
  const before = process.cpuUsage();
  total += (await repeat(0.01)).calls;
  const { wall, calls } = await repeat(0.05);
  await sleep(5);
  const { user, system } = process.cpuUsage(before);
  cpu += (user + system) / 1e6;
  total += calls;
  walls.push(wall / calls);
}
const rounds = Object.fromEntries(walls.map((wall, number) => [`round ${number}`, wall]));
console.log(
  JSON.stringify({
    wall: walls.toSorted((a, b) => a - b)[BATCHES >> 1],
    cpu: cpu / total,
    ...rounds,
  }),
);
