import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { Answer, Deny, Sandbox, Snapshot, WAIT } from 'ortet';
import { z } from 'zod';
import { open, scratch, value } from './support.js';

const add = async ({ a, b }) => a + b;
const APPROVAL = { tools: { refund: { approve: true } } };

test('a tool is a function, sync or async, in the context of the caller', async (t) => {
  const user = new AsyncLocalStorage();
  const tools = { add, who: () => user.getStore(), nothing() {}, echo: ({ x }) => x };
  const box = open(t, { tools });
  const result = await user.run('Ann', () =>
    box.python('[tools.add(a=1, b=2), tools.who(), tools.nothing(), tools.echo(x={1})]'),
  );
  assert.deepEqual(result.value, [3, 'Ann', null, new Set([1])]);
  const { id: _, ...call } = result.calls[0];
  const facts = { tool: 'add', args: { a: 1, b: 2 }, kind: 'tool', status: 'ok' };
  assert.deepEqual(call, { ...facts, step: null, errorType: null, errorMessage: null });
  assert.equal(await value(box.fork().js('await tools.add({ a: "x", b: "y" })')), 'xy');
  assert.equal((await box.fork({ tools: {} }).python('tools.add(a=1, b=2)')).ok, false);
});

test('schemas describe and guard a tool', async (t) => {
  const numbers = { a: { type: 'integer' }, b: { type: 'integer', default: 10 } };
  const schema = { type: 'object', properties: numbers, required: ['a'] };
  const even = z.number().refine((n) => n % 2 === 0, 'it must be even');
  const box = open(t, {
    tools: {
      add: { fn: add, description: 'Adds two numbers.', schema, returns: { type: 'integer' } },
      half: { fn: ({ n }) => n / 2, schema: z.object({ n: even }) },
    },
  });
  assert.match(box.describe(), /Adds two numbers.\ndef add\(a: int, b: int = 10\) -> int/);
  assert.deepEqual(await value(box.python('tools.add(1), tools.half(8)')), [11, 4]);
  assert.equal((await box.python('tools.add("1")')).denied.length, 1);
  assert.match((await box.python('tools.half(7)')).error.message, /must be even/);
});

test('calls overlap', async (t) => {
  const waiting = [];
  const meet = () =>
    new Promise((answer) => {
      if (waiting.push(answer) === 20) waiting.splice(0).map((each, n) => each(n));
    });
  const box = open(t, { tools: { meet } });
  const all = [...Array(20).keys()];
  const js = 'await Promise.all(Array.from({ length: 20 }, () => tools.meet({})))';
  const python = 'import asyncio\nawait asyncio.gather(*(tools.meet.aio() for _ in range(20)))';
  assert.deepEqual([await value(box.js(js)), await value(box.python(python))], [all, all]);
});

test('the guest learns the name and message of a failure, and no more', async (t) => {
  class OutOfStock extends Error {}
  const failures = [new OutOfStock('no\0 tea'), new RangeError('far'), 'text', Object.create(null)];
  const tools = {
    fail: async ({ n }) => Promise.reject(failures[n]),
    odd: () => Symbol.iterator,
    huge: () => Buffer.alloc(129 << 20),
  };
  const calls = '...[0, 1, 2, 3].map((n) => tools.fail({ n })), tools.odd({}), tools.huge({})';
  const code = `(await Promise.allSettled([${calls}])).map(({ reason }) => String(reason))`;
  assert.deepEqual(await value(open(t, { tools }).js(code)), [
    'OutOfStock: no\ufffd tea',
    'RangeError: far',
    'Error: text',
    'Error: an error that cannot be shown',
    'TypeError: a symbol cannot cross to a guest',
    'TypeError: the answer is larger than 128 MiB',
  ]);
});

test('a tool that hangs is given up, and told so', async (t) => {
  let aborted;
  const hang = (_, { signal }) => {
    aborted = once(signal, 'abort');
    return aborted;
  };
  const box = open(t, { tools: { hang, add }, limits: { toolWait: '200ms' } });
  assert.equal((await box.python('tools.hang()')).error.type, 'ToolTimeout');
  await aborted;
  const patient = box.fork({ limits: { toolWait: 120 } });
  assert.equal(await value(patient.python('tools.add(a=1, b=1)')), 2);
});

test('a policy is an object, text or a file, and forks keep it', async (t) => {
  const policy = { tools: { add: { max_calls: 1 } } };
  const file = join(scratch(), 'policy.json');
  writeFileSync(file, `\ufeff${JSON.stringify(policy)}\r\n`, 'utf16le');
  const adds = async (box) => (await box.python('tools.add(a=1, b=2)')).ok;
  for (const given of [policy, `\ufeff${JSON.stringify(policy)}`, file]) {
    const box = open(t, { tools: { add }, policy: given });
    const forks = [box, box.fork(), box.fork({ tools: { add } }), box.fork({ fresh: true })];
    const outcomes = [];
    for (const fork of forks) outcomes.push(await adds(fork));
    assert.deepEqual(outcomes, [true, false, false, true]);
  }
  const free = open(t, { tools: { add } });
  assert.equal(await adds(free.fork({ narrow: { tools: {} } })), false);
  assert.equal(await adds(open(t).fork({ grantsOf: free.snapshot() })), true);
  for (const wrong of ['{"tools": {}, "tools": {}}', { tool: {} }]) {
    assert.throws(() => new Sandbox({ policy: wrong }), { name: 'PolicyError' });
  }
  assert.throws(() => new Sandbox({ policy: `${file}.missing` }), { code: 'ENOENT' });
});

test('only true lets a call pass a step or an approver', async (t) => {
  const verdicts = [true, false, new Deny('too much'), undefined, 'yes', 1];
  const decide = async ({ args }) => (args.n < 6 ? verdicts[args.n] : Promise.reject(Error('x')));
  const code = `const all = [0, 1, 2, 3, 4, 5, 6].map((n) => tools.refund({ n }));
    (await Promise.allSettled(all)).map(({ reason }) => reason?.name ?? 'made')`;
  for (const options of [{ steps: [decide] }, { policy: APPROVAL, approve: decide }]) {
    const audit = join(scratch(), 'audit.jsonl');
    const result = await open(t, { tools: { refund: () => 1 }, audit, ...options }).js(code);
    assert.deepEqual(result.value, ['made', ...Array(6).fill('ToolDenied')]);
    assert.ok(result.denied.some((call) => call.errorMessage.includes('too much')));
    assert.match(readFileSync(audit, 'utf8'), /too much/);
  }
});

test('a paused run can be forked, saved and resumed', async (t) => {
  const made = [];
  const tools = { refund: ({ amount }) => made.push(amount) && 'refunded' };
  const box = open(t, { tools, policy: APPROVAL });
  const paused = await box.python('print("asking"); tools.refund(amount=120)');
  const [{ id, args, status }] = paused.pending;
  assert.deepEqual([paused.ok, args, status], [false, { amount: 120 }, 'pending']);
  assert.deepEqual(box.pending, paused.pending);
  assert.throws(() => paused.check(), /waits for approval of refund/);
  await assert.rejects(box.python('1'), { name: 'BusyError' });
  await assert.rejects(box.resume({ [id]: 'yes' }), { name: 'InvalidError' });
  await assert.rejects(box.resume({ 999: true }), { name: 'InvalidError' });

  const saved = Snapshot.fromBytes(box.snapshot().toBytes());
  assert.throws(() => saved.fork({ tools }), /saved under a policy/);
  const later = () => saved.fork({ tools, policy: APPROVAL });
  assert.equal((await later().resume(new Map([[id, false]]))).error.type, 'ToolDenied');
  const when = new Date(0);
  assert.deepEqual(await value(later().resume({ [id]: new Answer(when) })), when);
  const { error } = await later().resume({ [id]: new Answer(new RangeError('too late')) });
  assert.deepEqual([error.type, error.message, made], ['RangeError', 'too late', []]);
  const result = await box.resume({ [id]: true });
  assert.deepEqual([result.value, result.stdout, made], ['refunded', 'asking\n', [120]]);
});

test('a step can make a call wait', async (t) => {
  const steps = [{ name: 'review', tools: 'ref*', check: () => WAIT }];
  const box = open(t, { tools: { add, refund: () => 1 }, steps });
  const { pending } = await box.python('tools.add(a=1, b=2) + tools.refund()');
  assert.deepEqual([pending[0].tool, pending[0].step], ['refund', 'review']);
  assert.equal(await value(box.resume({ [pending[0].id]: true })), 4);
});

test('a guest reaches a server on this very event loop, with a secret', async (t) => {
  const server = createServer((request, response) =>
    response.end(`${request.headers.key?.length}`),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const policy = { http: { allow: [`${origin}/*`] } };
  const box = open(t, { policy, secrets: { [origin]: { Key: 'hush-hush' } } });
  assert.equal(await value(box.js(`await (await fetch('${origin}/a')).text()`)), '9');
});
