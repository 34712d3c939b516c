//# seeded patterns match, split and replace as in V8
let seed = 1;
const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
const pick = (items) => items[random(items.length)];
const digest = (text) => require('crypto').createHash('sha256').update(text).digest('hex').slice(0, 12);
const atoms = String.raw`a b c A é ā 😀 . \d \w \W \s \S [ab] [^a] [a-cé] [^\n] [ā-ž] [^] [] \n 1 - k`.split(' ');
const counts = ['', '', '', '*', '+', '?', '*?', '+?', '??', '{2}', '{0,2}', '{1,3}', '{2,}', '{2,}?', '{0}'];
const term = (depth) => [
  () => pick(atoms) + pick(counts), () => pick(atoms) + pick(counts), () => pick(atoms) + pick(counts),
  () => pick(['^', '$', '\\b', '(?:\\1)?']),
  () => `(${pick(['', '?:'])}${choice(depth + 1)})${pick(counts)}`,
  () => `(${pick(['?=', '?!', '?<=', '?<!'])}${choice(depth + 1)})`,
][random(depth < 2 ? 6 : 4)]();
const row = (depth) => Array.from({ length: 1 + random(3) }, () => term(depth)).join('');
const choice = (depth) => (random(4) ? row(depth) : `${row(depth)}|${row(depth)}`);
for (const [flags, letters] of [['g', 'aabbc1 -\nAé'], ['gi', 'abABKkÉé1 '], ['gm', 'ab\n 1ā'], ['s', 'abc\n😀ā'], ['y', 'aab1'], ['gu', 'abāž1 \n'], ['u', 'ab😀😀 ']]) {
  const seen = [];
  for (let i = 0; i < 400; i++) {
    let source = `${choice(0)}()`;
    // V8 tries an assertion between the halves of a pair, against the standard.
    if (flags === 'u') source = source.replace(/\(\?<?[=!]/g, '(?:');
    const pattern = new RegExp(source, flags);
    for (let j = 0; j < 3; j++) {
      const text = Array.from({ length: random(12) }, () => pick([...letters])).join('');
      seen.push(JSON.stringify([source, text, pattern.test(text), pattern.lastIndex, pattern.exec(text), text.match(pattern), text.split(pattern),
        text.replace(pattern, '_'), text.replace(pattern, "<$&$1$'$$>"), text.replace(pattern, (...parts) => `(${parts})`), pattern.lastIndex]));
    }
  }
  console.log(flags, digest(seen.join('\n')));
}

//# patterns that a program has changed
class Loud extends RegExp { exec(text) { console.log('exec'); return super.exec(text); } }
console.log(new Loud('a').test('a'), 'aba'.replace(new Loud('a', 'g'), 'x'), 'a,b'.split(new Loud(',')));
const { exec } = RegExp.prototype;
RegExp.prototype.exec = () => null;
const without = [/a/.test('a'), 'a'.replace(/a/g, 'b'), 'a'.match(/a/g)];
RegExp.prototype.exec = exec;
console.log(without, Object.assign(/a/g, { lastIndex: '1' }).test('ab'), Object.assign(/a/g, { lastIndex: -1 }).test('ab'));
const moving = /a/g;
console.log('aaa'.replace(moving, () => (moving.compile('b'), 'x')), 'a1b2'.split(/(\d)/, 3), 'ab'.replace(/(?<x>a)/, '$<x>!'));
'2024-05'.replace(/(\d+)-(\d+)/g, '');
console.log(RegExp.$1, RegExp.$2);
try { 'aa'.replace(/a/g, () => { throw new Error('stop'); }); } catch (error) { console.log(error.message); }

//# seeded JSON, and JSON with one character changed
let seed = 2;
const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
const pick = (items) => items[random(items.length)];
const digest = (text) => require('crypto').createHash('sha256').update(text).digest('hex').slice(0, 12);
const names = ['a', 'b', 'c', 'a', 'b', '', '7', '__proto__', 'é', 'q"', 'a long name, of more than sixteen bytes'];
const leaves = [0, -0, 1.5, -1e21, 1e-7, 2 ** 31, NaN, true, false, null, undefined, '', 'x\n', '\ud800', 'ā😀', '\x7f', 'plain text that is longer than a block'];
const rare = [new Date(0), () => 1, Symbol.iterator, Object(1), { toJSON: (key) => key }, { get a() { return 1; } }, [, 1], new Map()];
const make = (depth) => [
  () => pick(random(12) ? leaves : rare),
  () => Array.from({ length: random(5) }, () => make(depth + 1)),
  () => Object.fromEntries(Array.from({ length: random(4) }, (_, i) => [random(4) ? names[i] : pick(names), make(depth + 1)])),
][depth > 4 ? 0 : depth ? random(3) : 1]();
const [written, read] = [[], []];
for (let i = 0; i < 1500; i++) {
  const text = JSON.stringify(make(0), null, pick([0, 0, 2, '\t']));
  const at = random(text.length);
  written.push(text);
  for (const each of [text, text.slice(0, at) + pick([...'{}[],:"\\ -.e0a\0', '']) + text.slice(at + 1)]) {
    try { read.push(JSON.stringify(JSON.parse(each), (key, value) => value)); } catch (error) { read.push(error.name); }
  }
}
console.log(digest(written.join()), digest(read.join()));
console.log(JSON.parse('[{"a":1,"b":2},{"a":3,"a":4},{"b":5},{},{"a":-0,"b":[1e2],"c":7},{"a":1,"b":2,"a":3}]'));
const ring = { items: [{}] };
ring.items[0].up = ring;
try { JSON.stringify(ring); } catch (error) { console.log(error.name); }

//# seeded numbers, to and from text
let seed = 3;
const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
const digest = (text) => require('crypto').createHash('sha256').update(text).digest('hex').slice(0, 12);
const seen = [];
for (let i = 0; i < 20000; i++) {
  const digits = `${random(1e9)}${random(1e9)}`.slice(0, 1 + random(18)), point = random(digits.length + 1);
  const text = `${random(2) ? '-' : ''}${digits.slice(0, point)}.${'0'.repeat(random(3) * random(5))}${digits.slice(point)}${random(3) ? '' : 5}`;
  const [x, y] = [Number(text), random(3) ? random(2 ** 31) - 99 : random(50) / 4];
  seen.push(x, x.toFixed(random(18)), x % y, Math.trunc(x) % y, 1 / (-y % y), x | y, x >>> y, x << y, x >> y, x ^ y, x & y, x < y, x ** 2);
  seen.push(new Date(Math.trunc(x || 0) % 4e14).toISOString());
}
console.log(digest(seen.join()));
console.log([0.5, 1.5, 2.5, -0, -0.001, 1.005, 999.9999].map((x) => [x.toFixed(0), x.toFixed(2)]).join(' '), 1e15 - 1, 1e-6, 2 ** 63 % 10, 2 ** 64 | 0);

//# a string grows in place only if nothing else has it
let global = 'x'.repeat(40);
var older = global + 1;
const kept = [];
function grow() {
  let local = 'é';
  var plain = 'y';
  const holder = { text: 'z' }, inner = () => (local += '.');
  for (let i = 0; i < 3000; i++) {
    const tail = i % 997 ? `${i % 10}` : 'ā';
    global += tail; older += i; local += tail; plain += tail; holder.text += tail; inner();
    if (i % 700 === 5) kept.push([global, older, local, plain, holder.text, local.slice(1), Object.keys({ [plain]: 1 })[0]]);
  }
  return [local, plain, holder.text];
}
for (let i = 0; i < 100; i++) global += i;
kept.push(grow());
console.log(kept.map((texts) => texts.map((text) => text.length + text.slice(-3)).join()));
const frozen = Object.freeze({ text: 'a'.repeat(50) + 1 });
frozen.text += 'b';
const fixed = 'a'.repeat(50) + 1;
try { fixed += 'b'; } catch (error) { console.log(error.name, fixed.length, frozen.text.length); }
console.log('aÉß'.toUpperCase(), '@AZ[`az{'.toLowerCase(), '@AZ[`az{'.toUpperCase(), Symbol('k').description === 'k'[0], `${1}${-0}${'ā'}${0.1}`);

//# loops over arrays that change, or whose iterator has
const items = [1, 2, 3];
for (const item of items) { if (item === 1) items.push(4); if (item === 2) delete items[2]; console.log(item); }
for (const item of items) { items.length = 1; console.log(item); }
const [first, , third = 'none', ...rest] = [1, 2, undefined, 4, 5], [only, absent] = [1];
console.log(first, third, rest, only, absent, [...(function* () { yield* [1, 2]; for (const x of [3, 4]) return yield x; })()]);
try { for (const x of [1]) throw new Error('inside'); } catch (error) { console.log(error.message); }
const iterators = Object.getPrototypeOf([].values()), { next } = iterators, said = [];
iterators.return = () => (said.push('closed'), {});
for (const x of [1, 2]) break;
delete iterators.return;
iterators.next = function () { said.push('next'); return next.call(this); };
for (const x of [1]);
iterators.next = next;
for (const x of Object.assign([1], { *[Symbol.iterator]() { yield 'own'; } })) said.push(x);
console.log(said);
(async function* () { for (const x of [1, 2]) return x; })().next().then(console.log);
try { early++; let early; } catch (error) { console.log(error.name); }
(() => { try { for (; ; late--); let late; } catch (error) { console.log(error.name); } })();

//# seeded changes of arrays and objects
let seed = 4;
const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
const digest = (text) => require('crypto').createHash('sha256').update(text).digest('hex').slice(0, 12);
const some = () => Array.from({ length: random(4) }, () => ({ n: random(99) }));
const seen = [];
for (let round = 0; round < 300; round++) {
  let array = some();
  const object = {};
  for (let i = 0; i < 30; i++) {
    const [a, b, key] = [random(9), random(9), 'abcde12'[random(round % 2 ? 5 : 7)]];
    seen.push(JSON.stringify([[
      () => array.splice(a, b % 3, ...some()), () => array.unshift(...some()), () => array.shift(), () => array.pop(), () => array.push(...some()),
      () => array.copyWithin(a, b), () => (array = array.slice(a % 2).map((x) => x)), () => random(5) || delete array[array.length - 1],
      () => (object[key] = a), () => delete object[key], () => Object.defineProperty(object, key, { value: b, enumerable: a > 3, configurable: true }),
    ][random(11)](), array, Object.keys(array), Object.entries(object), { ...object }, structuredClone(object)]));
  }
}
console.log(digest(seen.join()));
class Row extends Array {}
const typed = Object.defineProperty(new Uint8Array(2), 'length', { value: 9 });
typed[0] = 257.5; typed[1] = -1; typed[2] = 1;
console.log(Row.of(1).map(String) instanceof Row, typed.length, [...typed], [3, '10', NaN, 2].sort((a, b) => b - a));
const shared = { list: [new Date(0)] }, copy = structuredClone([shared, shared, new Map([[1, shared]])]);
console.log(copy[0] === copy[1], copy[2].get(1) === copy[0], copy[0] === shared, copy[0].list);

//# seeded URLs
let seed = 5;
const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
const pick = (items) => items[random(items.length)];
const digest = (text) => require('crypto').createHash('sha256').update(text).digest('hex').slice(0, 12);
const starts = ['https://a.example', 'http://localhost:8080', 'http://127.0.0.1:80', 'https://a.example:4430/', 'https://A.example/', 'file:///', '', ''];
const pieces = ['/', '/', '/', '..', '.', 'ab', 'c', '?', '#', ' ', 'é', '😀', '"', '<', '%20', '%2e', '=', '&', '~', '\x7f', '[', '$'];
const make = (start) => start + Array.from({ length: random(7) }, () => pick(pieces)).join('');
const seen = [];
for (let i = 0; i < 1500; i++) {
  const [input, base, search] = [make(pick(starts)), random(2) ? make(`${pick(starts.slice(0, 5))}/`) : undefined, make('')];
  // Against the standard, node 20 may keep the dots after a name that starts with one, and drops a base's empty query.
  if (/\?(#|$)/.test(base)) continue;
  if (!/^\w+:\/\/[\w.:]*(\/|$)|^(?![\w]+:|\s*\/\/)/.test(input) || /(^|[/ ])\.[^./]|\.\.[^/]/.test(`${input}/${base}/`) || !URL.canParse(input, base)) continue;
  const url = new URL(input, base);
  seen.push(url.href, url.host, url.pathname, url.search, url.hash);
  url.search = search;
  seen.push(url.href);
}
console.log(seen.length, digest(seen.join('\n')));

//# the value of a script's last statement
for (const code of ['1; 2', '1; for (let i = 0; i < 3; i++) i', '1; if (false) 2', '1; let x = 2', '1; a: { 2; break a; 3 }',
  'for (let i = 0; i < 3; i++) i; true ? 4 : 5', '1; try { 2 } finally { 3 }', '1; switch (1) { case 1: 2; break; default: 3 }',
  '1; { 2; function f() {} }', 'try { 1; throw 0 } catch { 2 } 3; var y']) console.log((0, eval)(code));
