//# URL parsing
for (const [u, b] of [['HTTP://User:p@ss@Example.COM:80/a/./b/../c d?q=é"#f g'], ['../x?y', 'https://a.b/c/d/e?z#h'], ['//o.org', 'https://a.b'], ['?n', 'http://a/b#c'], ['#n', 'http://a/b?c'], ['', 'http://a/b?c#d'], ['mailto:a@b.c?s=1'], ['data:text/plain,a b'], ['file:///a/../b c'], ['http://[::FFFF:1.2.3.4]:8/'], ['http://[2001:db8:0:0:1:0:0:1]'], ['http://0x7f.1'], ['https://bücher.例え.jp'], ['postgres://u:p@db:5432/n?ssl=1'], ['s3://Bucket'], ['http:\\\\a\\b'], ['http://a/%2e%2E/|^{}'], ['localhost:3000/x'], [' http://a/\n '], ['ws://a:80'], ['/x'], ['http://'], ['http://a b'], ['http://a:99999'], ['http://1.2.3.256'], ['example.com'], ['http://a?#']])
  try { const x = new URL(u, b); console.log(x.href, x.origin, x.host, x.pathname); } catch (e) { console.log(e.code, e.input, URL.canParse(u, b)); }
//# URL changes
const u = new URL('http://a.org/p?x=1'); const p = u.searchParams;
u.protocol = 'https'; u.port = 443; u.hostname = 'B.org'; u.pathname = 'n e?w'; u.hash = 'h'; u.username = 'm@e'; p.set('y', 'a b&c'); console.log(`${u}`);
u.search = '?z=2'; u.host = 'c:81'; console.log(p.get('z'), JSON.stringify({ u })); p.delete('z'); console.log(u);
const q = new URLSearchParams('?b=2&a=1&b=%zz&c&d=%E2%82%AC+~*'); q.sort(); console.log(q, q.size, `${q}`, [...q], q.keys(), q.get('none'), new URLSearchParams());
console.log(new URLSearchParams([['a', 1]]), new URLSearchParams({ l: [1, 2], u: undefined }).toString(), new URLSearchParams({ first: 'x'.repeat(40), second: 'y'.repeat(40) }));
const qs = require('querystring'); console.log(qs.parse('a=1&a=2&b=x+y'), qs.stringify({ a: [1, 2], b: 'x y' }), require('url').parse('http://u@h:1/p?a=1#f', true));
//# text codecs
const d = (bytes, ...a) => { try { return escape(new TextDecoder(...a).decode(Uint8Array.from(bytes))); } catch (e) { return e.code; } };
console.log(d([0xef, 0xbb, 0xbf, 65]), d([0xe2, 0x82]), d([0xf0, 0x80, 0x80, 65]), d([0xed, 0xa0, 0x80]), d([0xff], 'utf-8', { fatal: true }), d([65, 0, 0x3d, 0xd8, 0, 0xde], 'utf-16le'), d([0xe9], 'latin1'), d([], 'nope'));
const s = new TextDecoder(); console.log([...new TextEncoder().encode('a😀é')].map((b) => s.decode(Uint8Array.of(b), { stream: true })), s);
console.log(new TextEncoder().encode('\ud800'), new TextEncoder().encodeInto('aé😀', new Uint8Array(5)), btoa('\xff'), atob('aGk'), new TextDecoder().decode(new ArrayBuffer(0)));
try { btoa('€'); } catch (e) { console.log(e.name, e.code); }
//# Buffer
const b = Buffer.from('héllo wörld');
for (const e of ['hex', 'base64', 'base64url', 'latin1', 'ascii', 'utf16le']) console.log(escape(b.toString(e)), Buffer.from(b.toString(e), e));
console.log(b.slice(1, 3).toString(), b.subarray(-2), b.indexOf('l'), b.lastIndexOf(108), b.includes('wö'), JSON.stringify(b.slice(0, 2)), `${b}`, b.toString('utf8', 0, 2), b.map((x) => x ^ 1));
const n = Buffer.alloc(16); n.writeUInt32BE(0xdeadbeef); n.writeInt16LE(-2, 4); n.writeDoubleBE(1.5, 8); n.writeUIntBE(258, 6, 2); console.log(n, n.readUInt32LE(0), n.readBigUInt64BE(), n.readIntLE(4, 3), n.readFloatBE(8));
console.log(Buffer.concat([b, n], 3), Buffer.compare(b, n), b.equals(Buffer.from(b)), Buffer.alloc(5, 'ab'), Buffer.from([257, -1]), Buffer.from('zz', 'hex'), Buffer.from('a G\nk=', 'base64'), Buffer.isBuffer(b), b instanceof Uint8Array, n.write('€€', 12));
for (const t of [() => n.readUInt32BE(14), () => n.writeUInt8(256), () => Buffer.from(1), () => b.toString('x')]) try { t(); } catch (e) { console.log(e.code, e.message); }
//# structuredClone
class P { x = 1; } const o = { d: new Date(0), r: /a/g, m: new Map([[{}, new Set([1n])]]), t: new Uint16Array([1, 2]), p: new P(), s: [1, , 3], u: undefined, get g() { return 1; } }; o.o = o;
const c = structuredClone(o); console.log(c, c.o === c, c.m !== o.m);
const e = structuredClone(new RangeError('r', { cause: 1 })); console.log(e instanceof RangeError, e.message, e.cause);
const buffer = new ArrayBuffer(2); console.log(structuredClone(buffer, { transfer: [buffer] }).byteLength, buffer.byteLength);
for (const v of [Symbol('s'), new WeakMap(), Promise.resolve()]) try { structuredClone(v); } catch (x) { console.log(x.name, x.message); }
//# crypto
import crypto, { createHash, createHmac } from 'node:crypto';
for (const a of ['md5', 'sha1', 'sha256', 'sha384', 'sha512']) console.log(createHash(a).update('é').update(Buffer.alloc(200, 1)).digest('hex'), createHmac(a, 'k'.repeat(200)).update('m').digest('base64'));
console.log(await globalThis.crypto.subtle.digest('SHA-256', new Uint8Array(0)), createHash('md5').digest(), crypto.pbkdf2Sync('p', 's', 10, 40, 'sha256').toString('hex'));
const key = await crypto.subtle.importKey('raw', Buffer.from('k'), { name: 'HMAC', hash: 'SHA-256' }, false, ['sign']);
console.log(Buffer.from(await crypto.subtle.sign('HMAC', key, Buffer.from('m'))).toString('hex'), crypto.randomBytes(5).length, [...new Set(Array.from({ length: 300 }, () => crypto.randomInt(2, 5)))].sort(), crypto.timingSafeEqual(Buffer.from('a'), Buffer.from('b')));
//# bodies
const h = new Headers({ B: '1', a: ' 2 ' }); h.append('b', '3'); console.log([...h], h.get('none'), Object.fromEntries(h));
const r = Response.json({ a: 1 }, { status: 201 }); console.log(r.ok, r.status, r.headers.get('content-type'), await r.clone().text(), await r.json(), r.bodyUsed, await r.text().catch((e) => e.name));
const q = new Request('http://a/b', { method: 'post', body: new URLSearchParams({ k: 'v w' }) }); console.log(q.method, q.url, q.headers.get('content-type'), await q.text());
const blob = new Blob(['aé', new Uint8Array([33])], { type: 'Text/Plain' }); console.log(blob, await blob.slice(1).text());
const f = new FormData(); f.append('a', 1); f.append('a', 2); f.set('f', blob, 'n.txt'); console.log(f.getAll('a'), f.get('f').name, [...f.keys()]);
//# dates
for (const s of ['2024-03-05', '2024-03-05T10:20', '2024-03-05 10:20:30', 'March 5, 2024', 'Mar 5 2024 10:20 PM', '5 March 2024 10:00 GMT+0200', '3/5/2024', '2024/03/05', 'Tue, 05 Mar 2024 10:20:30 GMT', '2024-3-5', '2024-02-30', '2024-13-01', 'nope', '2024-03-05T10:20:30.123456+05:30', '2024-03-05 10:20:30 UTC', 'Jan 5, 2024 10:00 EST', '25/12/2024', '']) console.log(s, new Date(s));
console.log(`${new Date(0)}`, new Date(0).toTimeString(), new Date(0).toDateString(), new Date(0).toUTCString(), new Date(2024, 0, 31).getTimezoneOffset());
//# many arguments
const many = [...Array(100000).keys()], all = [];
all.push(...many);
console.log(Math.max(...many), all.length, ((...rest) => rest.length)(...many), (function* () { yield arguments.length; })(...many).next().value, Math.exp(1) === Math.E);
