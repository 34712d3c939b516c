//# sort asks a comparator what V8 asks it
let seed = 1;
const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
const digest = (numbers) => numbers.reduce((sum, n) => (sum * 31 + n) % 1000000007, 0);
const shapes = [(i) => random(3), (i) => random(1000), (i) => (i % 97) + random(2), (i) => -(i >> 5), (i) => (i >> 6) % 5 * 100 + i % 64];
const comparators = [(a, b) => (a > b ? 1 : -1), (a, b) => (a < b ? -1 : 1), (a, b) => a - b, (a, b) => a > b, () => random(3) - 1];
for (const length of [0, 1, 2, 3, 10, 33, 63, 64, 65, 130, 700, 2500]) {
  const digests = shapes.flatMap((shape) => comparators.map((compare) => {
    const asked = [];
    const rows = Array.from({ length }, (_, i) => [shape(i), i]);
    rows.sort((a, b) => (asked.push(a[1], b[1]), compare(a[0], b[0])));
    const typed = Int32Array.from({ length: length % 200 }, (_, i) => shape(i)).sort((a, b) => (asked.push(a, b), compare(a, b)));
    return digest([...asked, ...rows.map((row) => row[1]), ...typed]);
  }));
  console.log(length, digest(digests));
}
console.log([1, 2, 3, 4].sort(() => -1), [3, , undefined, 10, 2].sort(), ['b', 'a'].toSorted());

//# a comparator that throws loses no item
const items = Array.from({ length: 300 }, (_, i) => (i * 7) % 300);
let calls = 0;
try { items.sort((a, b) => { if (++calls === 900) throw new Error('enough'); return a - b; }); } catch (e) { console.log(e.message); }
console.log(new Set(items).size, calls);

//# Date.parse of odd strings
for (const text of [
  '2024-00-10', '2024-13-01', '2024-02-30', '2024-02-32', '2024-01-15t10:30:00z', '2024-01-15 10:30', '2024-1-5', '2024/01/15',
  '2024-01-15T10', '2024-01-15T24:00', '2024-01-15T24:00:01', '2024-01-15T10:30:00.123456789+05:30', '2024-01-15T10:30+0530',
  '2024-01-15T10:30:00+05', '2024-01-15 10:30:00+05', '2024-01-15 10:30:00 UTC', '2024-01-15T10:30:00 Z', '2024-01-15Z', '20240115',
  '555-1234', '1,234', '192.168.1.1', '1.2.3', '1', '12', '13', '32', '0', '99', '2024', '2024-03', 'Item 1', 'foo1', '1 foo', '', ' ',
  'March 7, 2024', '7 mar 24', 'Mar 2024', 'Sept 5 2024 3:04 PM', '3/7/2024 12:00 am', '3/7/2024 13:00 pm', '13/01/2024', '15.01.2024',
  'Thu, 07 Mar 2024 10:00:00 GMT', 'Thu Mar 07 2024 10:00:00 GMT+0100 (Central (European) Time)', 'Mar 7 2024 10:00 EST', 'Mar 7 2024 10:00 CET',
  'March 7th, 2024', '07-Mar-2024', '10:30', '-000001-01-01', '-000000-01-01', '+275760-09-13T00:00:00Z', '+275760-09-13T00:00:01Z',
  '1700000000', '2024-01-15T10:30:00,5Z', ' 2024-01-15 ', '2024年1月15日', 'Jan 5 2024 1::', 'Jan 5 2024 10:00 -8', '-5', '(x) 2024-01-15',
]) console.log(JSON.stringify(text), Date.parse(text));

//# Date.parse of generated strings
let seed = 7;
const random = (n) => (seed = (seed * 48271) % 2147483647) % n;
const pieces = ['2024', '2024-03', '2024-03-04', '03', '4', '12', '24', '31', '59', '0', '000', '1234567', '10:30', '10:30:15', 'T', 'T10:30', '-', '-', '+', ':', '.', '/', ',', ' ', ' ', ' ', 'Z', 'GMT', 'pm', 'May', 'x', '(', ')', '+0100', '-05:00'];
for (let row = 0; row < 10; row++) {
  let [valid, sum] = [0, 0];
  for (let i = 0; i < 1500; i++) {
    const time = Date.parse(Array.from({ length: 1 + random(7) }, () => pieces[random(pieces.length)]).join(''));
    if (!Number.isNaN(time)) [valid, sum] = [valid + 1, (sum + time) % 1000000007];
  }
  console.log(valid, sum);
}

//# the latest match
/(\d+)-(\d+)(x)?/.test('pages 10-25 €');
console.log(RegExp.$1, RegExp.$2, [RegExp.$3, RegExp.$9, RegExp.lastParen].join());
console.log(RegExp.lastMatch, RegExp['$&'], [RegExp.leftContext, RegExp.rightContext], RegExp.input);
/no/.test('match');
console.log(RegExp.$1, 'a1b2'.replace(/(\d)/g, ''), RegExp.$1, 'x=y'.replace(/(\w)=/, () => RegExp.$1.toUpperCase()));
'k: v'.match(/(\w): (\w)/);
console.log(RegExp['$+'], RegExp.$_);

//# Atomics
const cells = new Int32Array(new SharedArrayBuffer(8));
console.log(Atomics.add(cells, 0, 5), Atomics.compareExchange(cells, 0, 5, 7), Atomics.load(cells, 0), Atomics.notify(cells, 0));
const start = Date.now();
console.log(Atomics.wait(cells, 0, 0), Atomics.wait(cells, 1, 0, 20), Date.now() - start >= 19);
console.log(Atomics.or(new BigInt64Array(1), 0, 1n));

//# large BigInts
console.log((2n ** 2000000n).toString(16).length, ((1n << 5000000n) - 1n) % 1000003n, BigInt(`0x${'f'.repeat(300000)}`) >> 1199990n);
try { 2n ** 10000000000n; } catch (e) { console.log(e.name); }

//# searching strings
for (const filler of ['a', '€']) {
  const found = [];
  for (let at = 0; at < 40; at += 3) {
    const text = `${filler.repeat(at)}xyx${filler.repeat(20)}xz`;
    found.push(text.indexOf('x'), text.indexOf('xz'), text.indexOf('x', at + 1), text.lastIndexOf('xy'), text.indexOf('\u0178'), +text.includes('yx', at + 1), +text.includes('yx', at + 2));
  }
  console.log(found.join(), filler.indexOf('', 5), filler.includes('', 5), ''.lastIndexOf('a'));
}

//# numbers in JSON
console.log(JSON.parse('[0.1, -0, -1.5e-7, 1E400, 5e-324, 123456789012345678901234567890, 0.30000000000000004, 9007199254740993]'));
