//# primitives and quoting
console.log(-0, 1e21, 5n, null, undefined, true, Symbol('s'), NaN, '', 'plain');
console.log([-0, "it's", `"it's"`, '`"it\'s"`', 'tab\there\n', '\x00\x7f\x9f\\', '\ud800', '😀']);
console.log({ 'a-b': 1, _ok: 2, $no: 3, 0: 4, [Symbol('k')]: 5, '': 6, ['__proto__']: 7, é: 8 });
console.log({ s: 'a long line of text that goes on\n'.repeat(4) }, ['x'.repeat(90)]);
console.log(); console.log(''); console.log('', '');
console.log(require('util').inspect('y'.repeat(10005)).slice(-40));
//# line breaking and depth
console.log({ a: { b: { c: { d: 1 } } }, list: [[[[1]]]], e: {}, f: [], g: { h: { i: {} } } });
console.log({ id: 1, name: 'Ada Lovelace', email: 'ada@example.com', tags: ['x', 'y'] });
console.log({ id: 1, name: 'Ada', email: 'ada@example.com', tags: ['x', 'y'], ok: !0 });
console.log([{ a: 1, b: { c: 2 } }, { a: 3, b: { c: [4, { z: 1 }] } }]);
for (let n = 66; n < 73; n++) console.log({ k: 'x'.repeat(n - 8) });
console.dir({ a: { b: { c: { d: { e: 1 } } } } }, { depth: null });
console.dir({ a: { b: 1 } }, { depth: 0 });
console.log({ a: { b: { m: new Map([[1, 2]]), s: new Set([1]), c: new (class K { x = 1 })(), n: Object.assign(Object.create(null), { a: 1 }), d: new Date(0), f() {} } } });
//# array grouping
for (const n of [6, 7, 16, 17, 27, 100, 101, 250]) console.log(Array.from({ length: n }, (_, i) => i * i));
console.log('the quick brown fox jumps over the lazy dog and keeps running far away'.split(' '));
console.log([...'abcdefghijklmnopqrstuvwxyz']);
console.log([1, 'two', null, undefined, 5.5, true, 7n, [8], { n: 9 }]);
console.log(Array.from({ length: 8 }, (_, i) => ({ id: i })), Array.from({ length: 8 }, (_, i) => [i, i]));
console.log({ deep: { values: Array.from({ length: 30 }, (_, i) => i / 7) } });
console.log(['日本語', '中文', '한국어', 'abc', '😀', 'é', 'x', 'yy']);
console.log(['a', 'b', 'c', 'd', 'e', 'f', 'a rather long entry among short ones']);
console.log(Array(120).fill('ab'), new Set(Array(102).keys()).size, Array(7).fill(true));
//# special arrays
console.log([1, , 3], new Array(5), [, ,], Object.assign([1], { extra: 2 }), Object.assign([], { 500: 1 }));
console.log('a1'.match(/(?<l>[a-z])(\d)/), /x/.exec('y'), (function () { return arguments; })(1, 2));
class Stack extends Array {}
console.log(Stack.from([1, 2]), new Stack(), Object.setPrototypeOf([1], null));
console.log(new Float64Array([1.5, -0]), new BigInt64Array(2), new Uint8Array(0), new Int16Array(120));
console.log(new ArrayBuffer(3), new DataView(new ArrayBuffer(2)), Buffer.from('hi'), Buffer.alloc(60));
//# collections and iterators
const m = new Map([['a', { n: 1 }], [{ k: 1 }, [2]]]), s = new Set([1, 'x']);
console.log(m, s, new Map(), new Set(), new WeakMap(), new WeakSet(), new WeakRef(s));
console.log(m.keys(), m.values(), m.entries(), s.values(), s.entries(), new Map().keys());
const it = m.keys(); it.next(); console.log(it, [1].values(), 'a'[Symbol.iterator](), 'a'.matchAll(/a/g));
console.log((function* () {})(), (async function* () {})());
class Registry extends Map { label = 'r'; }
console.log(new Registry([[1, 2]]), new Set(Array(102).keys()));
//# functions and classes
class A { static x = 1; #p = 1; get g() { return 1; } } class B extends A { b = 2; }
console.log(A, B, new A(), new B(), class {}, () => {}, async function f() {}, function* g() {}, async function* h() {});
console.log(Object.assign(function f() {}, { a: 1 }), Math.max, A.bind(null), Symbol, A.prototype, B.prototype);
console.log({ get a() { return 1; }, set b(v) {}, get c() { return 1; }, set c(v) {} });
function Old() { this.o = 1; } console.log(new Old(), Object.create(Old.prototype), Object.create({ z: 1 }));
console.log(Object.create(null), { [Symbol.toStringTag]: 'T' }, new (class Q { get [Symbol.toStringTag]() { return 'T'; } })());
console.log(new Number(1), new String('ab'), new Boolean(false), Object(1n), Object(Symbol('a')), Math, JSON);
console.log(new Date(NaN), Object.assign(new Date(0), { a: 1 }), /a/g, new Proxy({ a: 1 }, {}), new Proxy([1], {}));
console.log({ v: { [Symbol.for('nodejs.util.inspect.custom')]: (d) => `custom\n${d}` } });
//# promises and cycles
const bad = Promise.reject(3); bad.catch(() => {});
console.log(Promise.resolve({ a: 1 }), new Promise(() => {}), bad);
const a = { name: 'a' }, b = { name: 'b', a }; a.b = b; b.self = b; const l = [1]; l.push(l);
console.log(a, l, { twice: [l, l] });
Promise.allSettled([1, bad]).then(console.log);
//# errors
Error.stackTraceLimit = 0;
class HttpError extends Error { constructor(m) { super(m); this.status = 404; } }
class Named extends Error { constructor(m) { super(m); this.name = 'Named'; } }
class NamedError extends Error { constructor(m) { super(m); this.name = 'NamedError'; } }
console.log(new Error('x'), [new TypeError('y')], new HttpError('gone'), new Named('n'), new NamedError('n'), new Error());
console.log(new Error('outer', { cause: new RangeError('inner') }), new AggregateError([new Error('a')], 'all'));
console.log({ e: new Error('two\nlines') }, new NamedError('s').stack);
//# format
console.log('%s|%d|%i|%f|%j|%o|%O|%c|%%|%x', 'a', '4.5', 4.9, '1.5x', { a: 1 }, 'q', { b: { c: 1 } }, 'css');
console.log('%s %s %s %s %s', 1n, -0, null, [1, [2, [3]]], { a: { b: 1 } }, 'extra', { z: 1 });
console.log('%s %s %d %d %s', { toString: () => 'own' }, Symbol('s'), {}, 2n, class K {});
console.log('100%', 5); console.log('%s'); console.log('%%'); console.log('%s %s', 'one'); console.log(1, '%s', 2);
console.log('%o', [1, 2]); console.log('%.2f %5d', 1.234, 5);
//# table
console.table([{ a: 1, b: 'x' }, { a: 22, c: [1, 2] }]); console.table([[1, 2], [3, 4]]);
console.table({ r1: { v: 1.5 }, r2: { v: null }, r3: 7 }); console.table(['a', '日本']);
console.table([{ a: 1, b: 2 }], ['b', 'z']); console.table(new Map([['k', { v: 1 }]])); console.table(new Set([1]));
console.table([]); console.table('text'); console.table([{ o: { a: 1, b: 2, c: 3 }, l: [1, 2, 3, 4, 5], d: new Date(0), u: undefined }]);
console.table([1, { a: 1 }], ['a']); console.table(new Map([[1, 2]]).entries()); console.table([{ s: 'w'.repeat(90), p: { q: { r: 1 } } }]);
//# groups and counts
console.group('outer'); console.log('a\nb'); console.group(); console.log({ k: 1 }); console.table([1]);
console.groupEnd(); console.groupEnd(); console.groupEnd(); console.info('i'); console.debug('d');
console.count(); console.count('x'); console.count(); console.countReset(); console.count();
console.assert(true, 'no'); console.error('hidden'); process.stdout.write('no newline');
//# inspect options
const { inspect } = require('util'); const v = { b: [1, { c: 2 }], a: 'x', get g() { return 1; } };
for (const o of [{ compact: false }, { sorted: true }, { breakLength: 10 }, { colors: true }, { depth: 0 }, { getters: true }, { maxArrayLength: 1 }, { compact: 1 }, { compact: true }, { breakLength: Infinity }]) console.log(inspect(v, o));
console.log(inspect(1234567.891, { numericSeparator: true }), inspect('abcdef', { maxStringLength: 2 }), inspect(v, false, 0));
