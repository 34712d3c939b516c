//# reading and writing
const fs = require('fs');
fs.writeFileSync('a.txt', 'one\n'); fs.appendFileSync('a.txt', Buffer.from('two\n')); console.log(fs.readFileSync('a.txt', 'utf8'), fs.readFileSync('a.txt'), fs.statSync('a.txt').size);
fs.mkdirSync('d/e/f', { recursive: true }); fs.copyFileSync('a.txt', 'd/b.txt'); fs.renameSync('a.txt', 'd/e/c.txt'); fs.symlinkSync('b.txt', 'd/l');
console.log(fs.readdirSync('d'), fs.readdirSync('d', { recursive: true }).sort(), fs.readdirSync('d', { withFileTypes: true }).map((e) => [e.isFile(), e.isDirectory(), e.isSymbolicLink()]), fs.readlinkSync('d/l'), fs.realpathSync('d/l').endsWith('/d/b.txt'), fs.statSync('d').isDirectory());
const fd = fs.openSync('d/b.txt', 'r+'), b = Buffer.alloc(3); fs.writeSync(fd, 'X', 1); console.log(fs.readSync(fd, b, 0, 3, 0), `${b}`); fs.closeSync(fd);
for (const t of [() => fs.readFileSync('none'), () => fs.readFileSync('d'), () => fs.mkdirSync('d'), () => fs.rmdirSync('d'), () => fs.writeFileSync('d/b.txt', '', { flag: 'wx' }), () => fs.renameSync('x', 'y'), () => fs.readdirSync('none'), () => fs.statSync('none'), () => fs.writeFileSync('n', 5)])
  try { t(); } catch (e) { console.log(e.code, e.errno, e.syscall, e.path, e.errno ? e.message : ''); }
fs.cpSync('d/e', 'copy', { recursive: true }); fs.rmSync('d', { recursive: true }); fs.rmSync('d', { force: true }); console.log(fs.existsSync('d'), fs.readdirSync('copy'));
//# promises, callbacks and streams
import fs, { promises as fsp } from 'fs';
import * as readline from 'node:readline';
await fsp.writeFile('l.txt', 'a\r\nb\n\nc'); console.log(await fsp.readFile('l.txt', { encoding: 'utf-8' }), await fsp.access('none').catch((e) => e.code));
for await (const line of readline.createInterface({ input: fs.createReadStream('l.txt', { highWaterMark: 2 }), crlfDelay: Infinity })) console.log([line]);
await new Promise((done) => fs.readFile('none', (e) => done(console.log(e.code))));
await new Promise((done) => fs.createReadStream('l.txt').pipe(fs.createWriteStream('m.txt')).on('finish', done));
const h = await fsp.open('m.txt'); console.log((await h.stat()).size, await h.readFile()); await h.close();
//# local modules
const fs = require('fs');
fs.mkdirSync('lib'); fs.writeFileSync('lib/a.js', 'exports.b = require("./b"); exports.main = require.main === module'); fs.writeFileSync('lib/b.json', '[1]');
fs.writeFileSync('lib/m.mjs', 'import { b } from "./a.js"; import p from "path"; export const v = await b[0]; export default p.basename(import.meta.url)'); fs.writeFileSync('bad.mjs', 'throw new Error("inside")');
console.log(require('./lib/a'), require('./lib/a.js') === require('./lib/a'));
try { require('left-pad'); } catch (e) { console.log(e.code, e.message.split('\n')[0]); }
import('./lib/m.mjs').then(console.log).then(() => import('./bad.mjs')).catch((e) => console.log(e.message));
//# path
const path = require('path');
for (const p of ['', '.', '..', '/',  'a/', '/a/b.tar.gz', '.rc', 'a/../../b/',  'a.', 'a//b']) console.log(JSON.stringify([path.normalize(p), path.dirname(p), path.basename(p), path.extname(p), path.parse(p), path.join(p, 'x'), path.resolve('/r', p)]));
console.log(path.relative('/a/b', '/a/c/d'), path.basename('a.js', '.js'), path.format({ dir: 'd', name: 'n', ext: 'x' }), path.join());
//# util
const util = require('util');
console.log(util.parseArgs({ args: ['-vn3', '--tag=a', '--tag', 'b', 'file'], allowPositionals: true, options: { v: { type: 'boolean', short: 'v' }, n: { type: 'string', short: 'n' }, tag: { type: 'string', multiple: true } } }));
console.log(util.types.isDate(new Date()), util.types.isAsyncFunction(async () => {}), util.types.isPromise({}), util.isDeepStrictEqual([NaN, new Map([[1, {}]])], [NaN, new Map([[1, {}]])]), util.format('%s=%d', 'a', 1), require('os').EOL === '\n');
