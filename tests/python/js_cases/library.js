//# every module loads
const names = `assert assert/strict async_hooks buffer child_process cluster console constants crypto dgram
diagnostics_channel dns dns/promises domain events fs fs/promises http http2 https inspector module net os path path/posix
path/win32 perf_hooks process punycode querystring readline readline/promises stream stream/consumers stream/promises
stream/web string_decoder timers timers/promises tls tty url util util/types v8 vm worker_threads zlib node:test
node:test/reporters`.split(/\s+/);
console.log(names.filter((name) => Object.keys({ ...require(name) }).length === 0));
console.log(require('constants').ENOENT, require('os').constants.signals.SIGTERM, require('tty').isatty(1));
//# streams with back pressure
const { Readable, Transform, Writable, PassThrough } = require('stream');
const { pipeline } = require('stream/promises');
(async () => {
  const seen = [];
  const slow = new Writable({ highWaterMark: 1, write: (chunk, _, done) => setImmediate(done, void seen.push(`${chunk}`)) });
  await pipeline(Readable.from(['a', 'b']), new Transform({ transform: (c, _, done) => done(null, `${c}`.toUpperCase()) }), slow);
  console.log(seen, await Readable.from([1, 2, 3]).map((n) => n * 2).toArray());
  await pipeline(Readable.from(['to ', Buffer.from('stdout\n')]), new PassThrough(), process.stdout, { end: false });
  await pipeline(async function* () { throw new Error('broke'); }, new PassThrough()).catch((e) => console.log(e.message));
})();
//# web streams
(async () => {
  const upper = new TransformStream({ transform: (text, out) => out.enqueue(text.toUpperCase()) });
  const text = new Blob(['é', 'a']).stream().pipeThrough(new TextDecoderStream()).pipeThrough(upper);
  for await (const part of text) console.log(part);
  const packed = new Response('abc').body.pipeThrough(new CompressionStream('deflate'));
  const response = new Response(packed.pipeThrough(new DecompressionStream('deflate')));
  console.log(await response.clone().text(), response.bodyUsed, await response.text(), response.bodyUsed);
  console.log(await require('stream/consumers').json(require('stream').Readable.fromWeb(new Blob(['[1]']).stream())));
  const form = new FormData();
  form.append('a', 'é');
  form.append('f', new File(['x'], 'n.txt'));
  const back = await new Response(form).formData();
  console.log(back.get('a'), back.get('f').name, await (await fetch('data:text/plain;base64,aGk=')).text());
})();
//# zlib
const zlib = require('zlib');
const data = Buffer.from('north,south\n'.repeat(20000));
for (const [pack, unpack] of [['gzip', 'unzip'], ['deflate', 'inflate'], ['deflateRaw', 'inflateRaw'], ['brotliCompress', 'brotliDecompress']]) {
  console.log(pack, zlib[`${unpack}Sync`](zlib[`${pack}Sync`](data)).equals(data));
}
console.log(`${zlib.gunzipSync(Buffer.concat([zlib.gzipSync('a'), zlib.gzipSync('b')]))}`, zlib.crc32('hello'));
const dictionary = Buffer.from('north');
console.log(`${zlib.inflateSync(zlib.deflateSync('north', { dictionary, level: 9 }), { dictionary })}`);
for (const bad of [() => zlib.gunzipSync('plain text'), () => zlib.gunzipSync(zlib.gzipSync(data).subarray(0, 40)), () => zlib.brotliDecompressSync('plain text')]) {
  try { bad(); } catch (error) { console.log(error.code, error.errno, error.message); }
}
zlib.gzip(data, (error, packed) => {
  let size = 0;
  require('stream').Readable.from([packed]).pipe(zlib.createGunzip()).on('data', (c) => (size += c.length)).on('end', () => console.log(size));
});
//# text in pieces and in other encodings
const { StringDecoder } = require('string_decoder');
for (const encoding of ['utf8', 'utf16le', 'base64', 'hex']) {
  const decoder = new StringDecoder(encoding);
  const bytes = encoding === 'utf16le' ? Buffer.from('a€', encoding) : Buffer.from('a€😀');
  console.log([...bytes].map((byte) => decoder.write(Buffer.of(byte))).join('|') + decoder.end());
}
const samples = { shift_jis: '938c8b9e', 'euc-jp': 'c5ecb5fe', gbk: 'c4e3bac3', big5: 'a741a66e', 'euc-kr': 'bec8b3e7', 'koi8-r': 'e4c1', 'iso-8859-2': 'b3f3', 'utf-16be': 'feff00e9', 'utf-16le': 'fffee900', macintosh: '8e' };
for (const [name, hex] of Object.entries(samples)) console.log(name, new TextDecoder(name).decode(Buffer.from(hex, 'hex')));
const decoder = new TextDecoder();
console.log(decoder.decode(Uint8Array.of(0xe2, 0x82), { stream: true }) + decoder.decode(Uint8Array.of(0xac)));
for (const bad of [() => new TextDecoder('shift_jis', { fatal: true }).decode(Uint8Array.of(0x93)), () => new TextDecoder('nope')]) {
  try { bad(); } catch (error) { console.log(error.code); }
}
//# Buffer's corners
const b = Buffer.from('héllo wörld, héllo');
console.log(b.indexOf('llo'), b.lastIndexOf('é'), b.indexOf(108, -3), b.includes('x'), b.toString('latin1', 0, 4), b.toString('ascii', 0, 3));
console.log(Buffer.from('aG k-_=x', 'base64'), Buffer.from('0ag', 'hex'), Buffer.alloc(5, 'ab'), Buffer.alloc(3).write('€€'), Buffer.from('ab', 'ucs2').swap16());
console.log(Buffer.compare(b, Buffer.from('i')), require('buffer').transcode(Buffer.from('é€'), 'utf8', 'latin1'), Buffer.from([0xd8, 0xff]).toString('base64url'));
try { b.readUInt32BE(100); } catch (error) { console.log(error.code, error.stack.split('\n')[0]); }
//# URLs
const url = require('url');
for (const text of ['https://u:p@Bücher.example:8443/a/../b c?q=é#h', 'http://a.example:80/x/./y', 'mailto:a@b.example?x', 'file:///a/b', 'http://[::1]:3000', 'git+ssh://git@host/x', 'web:/.//p', 'http://0x7f.1/', 'http://:p@h/']) {
  const { href, username, password, host, hostname, port, pathname, search, hash, origin } = new URL(text);
  console.log(JSON.stringify([href, username, password, host, hostname, port, pathname, search, hash, origin]));
}
const u = new URL('/x', 'https://a.example');
Object.assign(u, { port: 81, username: 'n', hash: 'h' }).searchParams.set('a', 'b c');
console.log(u.href, url.format(u, { auth: false }), url.domainToUnicode('xn--bcher-kva.example'), url.parse('http://a/b?c=1', true).query);
//# the rest of fs
const fs = require('fs');
fs.mkdirSync('d/e', { recursive: true });
fs.writeFileSync('d/e/f', 'hello', { mode: 0o640 });
fs.symlinkSync('e/f', 'd/l');
fs.cpSync('d', 'copy', { recursive: true, verbatimSymlinks: true });
console.log(fs.readdirSync('copy', { recursive: true }).sort(), fs.readlinkSync('copy/l'), fs.statSync('copy/e/f').mode.toString(8));
console.log(fs.realpathSync.native('d/l') === fs.realpathSync('d/e/f'), fs.statSync('d/l', { bigint: true }).size, fs.statfsSync('.').bsize > 0);
const fd = fs.openSync('v', 'w+');
fs.writevSync(fd, [Buffer.from('ab'), Buffer.from('cd')]);
const parts = [Buffer.alloc(1), Buffer.alloc(2)];
console.log(fs.readvSync(fd, parts, 1), parts.join());
fs.futimesSync(fd, 1, 2.5);
fs.fchmodSync(fd, 0o600);
console.log(fs.fstatSync(fd).mtimeMs, fs.fstatSync(fd).mode.toString(8), fs.closeSync(fd));
(async () => {
  for await (const entry of await fs.promises.opendir('d/e')) console.log(entry.name, entry.isFile());
  const handle = await fs.promises.open('d/e/f');
  for await (const line of handle.readLines()) console.log(line);
  await require('stream/promises').pipeline(fs.createReadStream('v', { start: 1 }), fs.createWriteStream('w'));
  console.log(await (await fs.openAsBlob('w')).text());
  await fs.promises.rm('copy', { recursive: true });
  await fs.promises.access('copy').catch((error) => console.log(error.message));
  const watcher = fs.watch('d', (kind, name) => watcher.close(console.log(kind, name)));
  fs.mkdirSync('d/new');
})();
//# path and util
const path = require('path');
const util = require('util');
console.log(path.win32.join('C:\\a', '..', 'b'), path.matchesGlob('src/a/b.js', 'src/**/*.{js,ts}'), path.format({ name: 'a', ext: 'b' }));
console.log(util.parseArgs({ args: ['-v', '--n=1', 'x'], allowPositionals: true, options: { v: { type: 'boolean', short: 'v' }, n: { type: 'string' } } }));
console.log(util.parseEnv('B="x\\ny" # c\nexport A=1'), new util.MIMEType('text/html; charset=x').params.get('charset'), util.getSystemErrorName(-2));
console.log(util.inspect(new Map([[1, { a: [1n] }]]), { colors: true }), util.types.isGeneratorFunction(function* () {}));
//# assertions
const assert = require('assert');
for (const attempt of [() => assert.deepStrictEqual({ a: [1, 2] }, { a: [1, 3] }), () => assert.throws(() => {}), () => assert.match('a', /b/)]) {
  try { attempt(); } catch (error) { console.log(error.code, error.message); }
}
try {
  assert.ok(['a)'].includes('b'));
} catch (error) { console.log(error.message); }
//# vm
const vm = require('vm');
const context = vm.createContext({ x: 1, log: console.log });
vm.runInContext('x += 1; var y = 2; z = 3; function f() { return x; } let hidden = 4', context);
context.x = 10;
console.log(context.y, context.z, context.f(), context.hidden, vm.runInContext('hidden + y', context), vm.isContext(context));
console.log(vm.runInNewContext('typeof require + typeof process'), vm.runInNewContext('[]') instanceof Array, vm.runInNewContext('({ a: [1] })'));
console.log(new vm.Script('1 + 1').runInThisContext(), vm.compileFunction('return a + b', ['a'], { contextExtensions: [{ b: 2 }] })(1));
for (const code of ['missing', '1 +']) {
  try { vm.runInNewContext(code); } catch (error) { console.log(error.name); }
}
//# AsyncLocalStorage
const { AsyncLocalStorage, AsyncResource } = require('async_hooks');
const storage = new AsyncLocalStorage();
const show = (where) => console.log(where, storage.getStore());
for (const id of [1, 2]) {
  storage.run(id, async () => {
    process.nextTick(show, 'tick');
    queueMicrotask(() => show('microtask'));
    await new Promise((done) => setTimeout(done, 30 - 10 * id));
    show('await');
  });
}
const bound = storage.run(3, () => AsyncResource.bind(show));
bound('bound');
Promise.resolve().then(() => show('outside'));
//# v8.serialize
const v8 = require('v8');
const value = { n: [1, -2, 0.5, 2n ** 70n], s: 'é€', m: new Map([[1, new Set([null])]]), d: new Date(0), r: /a/gi, b: Buffer.from('x'), sparse: [, 1] };
value.self = value;
console.log(v8.deserialize(v8.serialize(value)), v8.serialize({ a: [1, 'b'] }).toString('hex'), v8.getHeapStatistics().used_heap_size > 0);
//# channels and performance
const { port1, port2 } = new MessageChannel();
port2.onmessage = ({ data }) => port2.close(console.log(data));
port1.postMessage({ a: new Date(0) });
performance.mark('a');
console.log(performance.measure('m', 'a').entryType, require('worker_threads').isMainThread);
//# node:test
const { describe, it, mock, run } = require('node:test');
const { write } = process.stdout;
process.stdout.write = (text) => write.call(process.stdout, `${text}`.replace(/^(?!\s*(not )?ok|# (tests|pass|fail)).*\n/gm, ''));
describe('suite', () => {
  it('passes', async (t) => {
    const spy = t.mock.fn(() => 1);
    spy();
    require('assert').equal(spy.mock.callCount(), 1);
    await t.test('inner', () => {});
  });
  it('mocks timers', (t) => {
    t.mock.timers.enable({ apis: ['setTimeout'] });
    let fired = false;
    setTimeout(() => (fired = true), 1e6);
    t.mock.timers.tick(1e6);
    require('assert').ok(fired);
  });
  it('fails', () => require('assert').equal(1, 2));
  it('throws later', (t, done) => void setTimeout(() => { throw new Error('late'); }, 1));
  it.skip('is skipped');
});
//# call sites
Error.prepareStackTrace = (error, sites) => sites;
function where() {
  const holder = {};
  Error.captureStackTrace(holder);
  return holder.stack[0];
}
const [site, [top]] = [where(), new Error().stack];
Error.prepareStackTrace = undefined;
console.log(top.getLineNumber(), site.getFunctionName(), site.getLineNumber(), site.isEval(), site.isAsync(), /^where \(.*:4:\d+\)$/.test(site));
