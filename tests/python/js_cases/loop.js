//# order of queues
setTimeout(() => { console.log('timeout'); setTimeout(() => console.log('inner timeout')); setImmediate(() => console.log('inner immediate')); process.nextTick(() => console.log('inner tick')); });
Promise.resolve().then(() => { console.log('job'); process.nextTick(() => console.log('tick from job')); }).then(() => console.log('job 2'));
queueMicrotask(() => console.log('microtask'));
process.nextTick((a) => console.log('tick', a), 1);
(async () => { console.log('async start'); await null; console.log('async resumed'); })();
console.log('sync');
//# order in a module
process.nextTick(() => console.log('tick'));
Promise.resolve().then(() => console.log('job'));
await null;
console.log('after await');
//# timers
setTimeout(console.log, '900', 'set first, due last'); setTimeout(console.log, -5, 'negative');
setTimeout(() => { console.log('a'); Promise.resolve().then(() => console.log('between')); }, 1); setTimeout(console.log, 1, 'b');
clearTimeout(+setTimeout(console.log, 1, 'cleared by number')); clearTimeout(undefined); clearImmediate(setImmediate(console.log, 'no'));
const far = setTimeout(console.log, 5000, 'unref').unref(); console.log(far.hasRef(), typeof far);
setInterval(function () { console.log('once'); clearInterval(this); }, 20);
try { setTimeout('code'); } catch (e) { console.log(e.code); }
//# promised timers and abort
import { setTimeout as sleep, setInterval as every } from 'node:timers/promises';
console.log(await sleep(1, 'value'));
let n = 0; for await (const v of every(1, 'v')) if (++n === 2) break;
const c = new AbortController(); c.signal.addEventListener('abort', (e) => console.log(e.type, c.signal.reason.name));
setTimeout(() => c.abort(), 1);
await sleep(5000, 0, { signal: c.signal }).catch((e) => console.log(e.name, e.code, e.message));
const s = AbortSignal.timeout(1); await sleep(30); console.log(s.aborted, s.reason.name, s.reason instanceof Error, c, AbortSignal.any([s]).aborted);
console.log(await Promise.race([sleep(1, 'fast'), sleep(30, 'slow')]));
//# events
const EventEmitter = require('events');
class Job extends EventEmitter {}
const j = new Job(); const f = (x) => console.log('on', x);
j.on('e', f).once('e', (x) => console.log('once', x)).prependListener('e', () => console.log('first'));
console.log(j.emit('e', 1), j.off('e', f).emit('e', 2), j.emit('none'), j.listenerCount('e'), j.eventNames());
try { j.emit('error', new Error('unheard')); } catch (e) { console.log(e.message); }
EventEmitter.once(j, 'later').then(console.log); j.emit('later', 1, 2);
const t = new EventTarget(); t.addEventListener('x', (e) => { console.log(e.detail, e.target === t); e.preventDefault(); }, { once: true });
console.log(t.dispatchEvent(new CustomEvent('x', { detail: 5, cancelable: true })), t.dispatchEvent(new Event('x')));
//# process and performance
require('util').promisify(setTimeout)(1, 'p').then(console.log);
const t0 = performance.now(), h = process.hrtime(), b = process.hrtime.bigint();
setTimeout(() => console.log(performance.now() - t0 >= 15, process.hrtime(h).length, process.hrtime.bigint() > b), 20);
performance.mark('a'); performance.mark('b'); console.log(performance.measure('m', 'a', 'b').duration >= 0, performance.getEntriesByType('mark').length);
process.env.N = 1; console.log(process.env.N, process.env.NOT_SET, process.argv.slice(2), process.platform, typeof process.memoryUsage().heapUsed, require.main === module, `${process}`);

