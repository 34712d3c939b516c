// The event loop: ticks, jobs, timers, immediates and calls to the host, in node's order.

const { expectType, resets } = load('basics');

let ticks = [];
let immediates = [];
/** A binary heap. A cancelled entry stays until it comes to the top. */
let schedule = [];
let sequence = 0;
/** The timers and immediates that keep the run going. */
let holders = 0;
/** By id: what to do with the answer, and whether the run waits for it. */
const calls = new Map();

// Timers fire in the order of a logical clock, which ignores how late the loop wakes and short
// stretches of computing. A program then behaves alike on a fast and on a loaded machine.
const SHORT_STRETCH = 40;
let logicalTime = 0;
let turnStart;

function logicalNow(now) {
  turnStart ??= now;
  if (now - turnStart > SHORT_STRETCH) {
    logicalTime += Math.floor(now - turnStart);
    turnStart = now;
  }
  return logicalTime;
}

const precedes = (a, b) => a.order < b.order || (a.order === b.order && a.number < b.number);

function push(entry) {
  let at = schedule.length;
  for (; at > 0 && precedes(entry, schedule[(at - 1) >> 1]); at = (at - 1) >> 1) {
    schedule[at] = schedule[(at - 1) >> 1];
  }
  schedule[at] = entry;
}

function pop() {
  const last = schedule.pop();
  let at = 0;
  for (let child = 1; child < schedule.length; child = 2 * at + 1) {
    if (child + 1 < schedule.length && precedes(schedule[child + 1], schedule[child])) child++;
    if (!precedes(schedule[child], last)) break;
    schedule[at] = schedule[child];
    at = child;
  }
  if (schedule.length) schedule[at] = last;
}

function nextTimer() {
  while (schedule.length && !schedule[0].callback) pop();
  return schedule[0];
}

/** Schedules `callback` after `delay` milliseconds or, with no delay, as an immediate. */
function start(callback, delay, holds) {
  native.wake();
  const entry = { callback, holds, number: ++sequence, run: native.runCount(), order: 0, due: 0 };
  if (holds) holders++;
  if (delay === undefined) {
    immediates.push(entry);
  } else {
    const now = native.now();
    entry.order = logicalNow(now) + delay;
    entry.due = now + delay;
    push(entry);
  }
  return entry;
}

function hold(entry, holds) {
  if (entry.callback && entry.run === native.runCount()) holders += holds - entry.holds;
  entry.holds = holds;
}

function cancel(entry) {
  hold(entry, false);
  entry.callback = undefined;
}

function nextTick(callback, ...values) {
  expectType(callback, 'function', 'callback');
  native.wake();
  ticks.push(values.length ? () => callback(...values) : callback);
}

/** Calls the host. `settle` gets the answer, and the result lets the run end without it. */
function callHost(message, settle) {
  native.wake();
  const id = native.startCall(message);
  calls.set(id, settle);
  return () => calls.delete(id);
}

/** lib/run.js sets the first two, which throw to end the run. lib/signals.js may set the last. */
const handlers = { uncaught: undefined, unhandled: undefined, awaitSignals: undefined };

function attempt(callback) {
  try {
    callback();
  } catch (error) {
    handlers.uncaught(error);
  }
}

function runJobs() {
  for (;;) {
    try {
      return native.runJobs();
    } catch (error) {
      handlers.uncaught(error);
    }
  }
}

/** Runs ticks and jobs until there are none, and then deals with unhandled rejections. */
function drain() {
  for (;;) {
    while (ticks.length) ticks.splice(0).forEach(attempt);
    runJobs();
    if (ticks.length) continue;
    const rejected = native.takeRejections();
    if (!rejected) return;
    for (const promise of rejected) handlers.unhandled(native.promiseParts(promise)[1], promise);
  }
}

function fire(entry) {
  const { callback } = entry;
  if (!callback) return;
  cancel(entry);
  attempt(callback);
  drain();
}

/** Fires the timers that are next in logical time, if they are due. */
function fireTimers() {
  const order = Math.max(nextTimer()?.order, logicalTime);
  for (let timer = nextTimer(); timer && timer.order <= order; timer = nextTimer()) {
    turnStart = native.now();
    if (timer.due > turnStart) return;
    logicalTime = Math.max(logicalTime, timer.order);
    fire(timer);
  }
}

function awaitAnswer(timeout) {
  if (!handlers.awaitSignals) return native.awaitAnswer(0, timeout);
  handlers.awaitSignals(timeout, calls.size > 0);
  return calls.size ? native.awaitAnswer(0, 0) : undefined;
}

/** Waits for an answer, a signal or the next timer. Answers to abandoned calls are dropped. */
function poll() {
  const timer = nextTimer();
  if (!calls.size && (!holders || (immediates.length && !handlers.awaitSignals))) return;
  const before = timer && native.now();
  const answer = awaitAnswer(immediates.length ? 0 : timer ? timer.due - before : Infinity);
  turnStart = undefined;
  if (!answer) return;
  if (timer) {
    const waited = logicalTime + Math.floor(native.now() - before);
    logicalTime = Math.max(logicalTime, Math.min(waited, timer.order));
  }
  const settle = calls.get(answer.id);
  calls.delete(answer.id);
  if (settle) attempt(() => settle(answer));
  drain();
}

/** Runs until nothing is left that the run must wait for. */
function runAll() {
  drain();
  // node takes long enough to start that a first setTimeout(f, 0) is due before any immediate.
  const first = nextTimer();
  if (first?.order <= 1 && immediates.length) {
    for (const { due, order } of schedule) {
      while (order <= 1 && !calls.size && native.now() < due)
        native.awaitAnswer(0, due - native.now());
    }
  }
  while (holders > 0 || calls.size > 0) {
    if (schedule.length) fireTimers();
    poll();
    if (immediates.length) immediates.splice(0).forEach(fire);
  }
}

resets.push(() => {
  for (const entry of [...schedule, ...immediates]) entry.callback = undefined;
  ticks = [];
  immediates = [];
  schedule = [];
  calls.clear();
  holders = logicalTime = 0;
  turnStart = undefined;
});

const hasWork = () => holders > 0 || calls.size > 0;

return { callHost, cancel, drain, fire, handlers, hasWork, hold, nextTick, runAll, runJobs, start };
