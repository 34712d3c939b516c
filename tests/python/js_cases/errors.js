//# messages
const o = { a: {}, n: null }, list = [1]; let u;
const tries = [
  () => u.x, () => o.n.x, () => o.b.c, () => (u.x = 1), () => u[0], () => o.n['k'], () => missing, () => o.a.f(), () => u(), () => list.map((x) => x)(1),
  () => list.sortBy(u ? 1 : 2, u || 3), () => 'a'.push(1), () => list[0](), () => o.a.f(...list), () => new o.a(), () => new u(), () => { for (const x of o); }, () => [...o.a],
  () => { const { p } = u; }, () => { const { p } = o.n; }, () => { const c = 1; c = 2; }, () => { const c = 1; c++; }, () => { early; let early; }, () => { class K {} K(); },
  () => { 'use strict'; Object.freeze({ k: 1 }).k = 2; }, () => { 'use strict'; Object.freeze({}).k = 2; },  
  () => { 'use strict'; ({ get k() {} }).k = 2; }, () => [].reduce((a) => a), () => Array(-1), () => 1n + 1, () => 1n / 0n,  () => +1n,
  () => JSON.stringify(1n), () => `${Symbol()}`, () => Object.keys(null), () => new Date(NaN).toISOString(), () => decodeURIComponent('%'), 
  () => (1).toString(1), () => { for (let s = 'x'; ; ) s += s; },  () => (function f() { f(); })(), () => Object.create(null) + '', 
  () => { const c = {}; c.c = c; JSON.stringify(c); },  () => new URL('nope'), () => structuredClone(() => {}), 
];
for (const t of tries) try { t(); console.log('passed', `${t}`); } catch (e) { console.log(`${e.name}: ${e.message.split('\n')[0]}`); }
//# JSON messages
for (const text of ['', ' ', '{', '{a:1}', "{'a':1}", '{"a"}', '{"a":1,}', '{"a":1,"b" 2}', '{"a":1 "b":2}', '[1,]', '[1 2]', '[1', '{"n":', '"abc', '"a\nb"', '"\\x"', '"\\u12g4"', '-', '1.', '1e', '01', 'tru', 'nul1', 'not json', 'undefined', '[object Object]', '{} x', '<html><body>A long page of text</body></html>', '{"key": "value", "other": oops, "more": 123456}', '{"key": "value", "other": oops}', 'NaN', '{"a":1}}'])
  try { JSON.parse(text); } catch (e) { console.log(e.name, e.message); }
//# stacks
function inner() { throw new TypeError('boom'); }
function outer() { [1].forEach(() => inner()); }
try { outer(); } catch (e) { const lines = e.stack.split('\n'); console.log(lines[0], /at inner \(.*:1:\d+\)/.test(lines[1]), /at outer/.test(e.stack), Object.keys(e), JSON.stringify(e)); }
class AppError extends Error { constructor(m) { super(m); this.name = 'AppError'; Error.captureStackTrace(this, AppError); } }
function make() { return new AppError('m'); }
console.log(make().stack.split('\n').slice(0, 2).map((l) => l.replace(/\(.*/, '')));
const plain = { name: 'N', message: 'M' }; Error.captureStackTrace(plain); console.log(plain.stack.split('\n')[0]);
const e = new Error('a'); e.stack = 'mine'; console.log(e.stack, Object.getOwnPropertyNames(new Error('a')).sort());
Promise.any([Promise.reject(1)]).catch((x) => console.log(x.name, x.message, x.errors));
//# handlers
process.on('unhandledRejection', (reason) => console.log('rejection', reason));
process.on('uncaughtException', (error) => console.log('caught', error.message));
process.on('exit', (code) => console.log('exit', code));
Promise.reject('r');
setTimeout(() => { throw new Error('late'); }, 1);
setTimeout(() => console.log('goes on'), 30);
throw new Error('early');
//# an unhandled rejection fails
setTimeout(() => console.log('never'), 50);
(async () => { await null; throw new Error('lost'); })();
console.log('first');
//# a handler attached in the same turn is in time
const p = Promise.reject(new Error('x'));
Promise.resolve().then(() => p.catch(() => console.log('handled')));
//# a handler attached in a later turn is too late
const p = Promise.reject(new Error('x'));
setTimeout(() => p.catch(() => console.log('handled')), 1);
//# a throwing microtask fails
queueMicrotask(() => { throw new Error('x'); });
setTimeout(() => console.log('never'), 5);
//# exit
process.on('exit', (code) => console.log('bye', code));
try { process.exit(0); } finally { console.log('never'); }
//# exit code
process.exitCode = 2;
setTimeout(() => console.log('still runs'), 1);
//# assert
const assert = require('assert');
for (const t of [() => assert.strictEqual(1, 2), () => assert.equal(1, 2), () => assert(false, 'mine'), () => assert.deepStrictEqual({ a: 1, b: [1] }, { a: 2, b: [1] }), () => assert.deepStrictEqual([1, 2], [1, 2, 3]),
  () => assert.notStrictEqual(1, 1), () => assert.throws(() => {}), () => assert.match('a', /b/), () => assert.deepEqual({ a: 1 }, { a: '1' }), () => assert.deepStrictEqual(new Set([{ a: 1 }]), new Set([{ a: 1 }])),
  () => assert.throws(() => { throw new TypeError('t'); }, { name: 'TypeError', message: /t/ }), () => assert.throws(() => { throw new TypeError('t'); }, RangeError), () => assert.fail(), () => assert.strictEqual(100000001, 20000002), () => assert.strictEqual('a', 'b')])
  try { t(); console.log('passed'); } catch (e) { console.log(e.name, e.code, e.operator, JSON.stringify(e.message)); }
assert.rejects(Promise.reject(new Error('x')), /x/).then(() => console.log('rejects'));
//# the last expression's rejection goes to the handler
process.on('unhandledRejection', (reason) => console.log('handled', reason));
async function main() { await null; throw 'r'; }
main();
//# a last expression that stays pending is no failure
await null;
(async function consume() { console.log('waiting'); await new Promise(() => {}); })();
