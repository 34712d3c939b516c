// The event loop: ticks, jobs, timers, immediates, descriptors and calls to the host, in node's order.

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
/** What waits for a descriptor. Those that hold no run last into later ones. */
const watches = new Set();
/** async_hooks.js keeps here what callbacks inherit from the code that has set them up. */
const context = { current: undefined };

function bound(callback, captured = context.current) {
  return function inContext(...values) {
    const outer = context.current;
    context.current = captured;
    const result = Reflect.apply(callback, this, values);
    // After a throw it stays, for the listeners of 'uncaughtException'.
    context.current = outer;
    return result;
  };
}

const inheriting = (callback) => (context.current ? bound(callback) : callback);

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
  const run = native.runCount();
  const entry = { callback: inheriting(callback), holds, number: ++sequence, run, order: 0, due: 0 };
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

/** Calls back whenever `fd` is ready; a negative one only keeps the run going. `abandon` is called
 * if a run fails while the watch holds it. */
function watch(fd, isWrite, callback, holds, abandon) {
  native.wake();
  const entry = { key: 2 * fd + isWrite, callback: inheriting(callback), holds, abandon };
  watches.add(entry);
  return entry;
}

const unwatch = (entry) => void watches.delete(entry);

/** Reports the result of work that node does on another thread. */
const soon = (callback) => start(callback, undefined, true);

function nextTick(callback, ...values) {
  expectType(callback, 'function', 'callback');
  native.wake();
  ticks.push(inheriting(values.length ? () => callback(...values) : callback));
}

/** Calls the host. `settle` gets the answer, and the result lets the run end without it. */
function callHost(message, settle) {
  native.wake();
  const id = native.startCall(message);
  calls.set(id, inheriting(settle));
  return () => calls.delete(id);
}

/** run.js sets the first two, which throw to end the run. signals.js may set the last. */
const handlers = { uncaught: undefined, unhandled: undefined, signalled: undefined };

function attempt(callback) {
  context.current = undefined;
  try {
    callback();
  } catch (error) {
    handlers.uncaught(error);
  }
}

function runJobs() {
  for (;;) {
    context.current = undefined;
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

const [TAKES_ANSWER, TAKES_SIGNALS, IS_PUT_OFF] = [1, 2, 4];
/** Whether the caller of `runAll` is making a wait for us, and when the latest wait began. */
let isPutOff = false;
let waitStart;

const watched = () => [...watches].filter(({ key }) => key >= 0);
const keysOf = (entries) => Int32Array.from(entries, ({ key }) => key);

/** Waits, and returns what to call. Answers to abandoned calls are dropped. */
function awaitEvents(timeout) {
  const ready = [];
  let answer;
  if (watches.size || handlers.signalled) {
    const entries = watched();
    const keys = keysOf(entries);
    const flags = TAKES_SIGNALS | (calls.size && TAKES_ANSWER);
    const signals = native.poll(timeout, flags, new Uint8Array(keys.buffer));
    entries.forEach((entry, at) => {
      if (keys[at] < 0) ready.push(() => watches.has(entry) && entry.callback());
    });
    if (signals) ready.push(...handlers.signalled(signals));
    if (calls.size) answer = native.awaitAnswer(0, 0);
  } else if (timeout > 0 || calls.size) {
    answer = native.awaitAnswer(0, timeout);
  }
  if (answer) {
    const settle = calls.get(answer.id);
    calls.delete(answer.id);
    ready.push(() => settle?.(answer));
  }
  return ready;
}

/** Waits for an answer, a descriptor, a signal or the next timer, unless that can be put off. */
function poll(mayPutOff) {
  if (!isPutOff) {
    if (!hasWork()) return;
    if (immediates.length && !calls.size && !watches.size && !handlers.signalled) return;
    waitStart = nextTimer() && native.now();
  }
  const timer = nextTimer();
  const timeout = immediates.length || isPutOff ? 0 : timer ? timer.due - waitStart : Infinity;
  isPutOff = mayPutOff && timeout > 0 && !calls.size;
  if (isPutOff) {
    native.poll(timeout, IS_PUT_OFF, new Uint8Array(keysOf(watched()).buffer));
    return;
  }
  const ready = awaitEvents(timeout);
  turnStart = undefined;
  if (timer && ready.length) {
    const waited = logicalTime + Math.floor(native.now() - waitStart);
    logicalTime = Math.max(logicalTime, Math.min(waited, timer.order));
  }
  for (const callback of ready) {
    attempt(callback);
    drain();
  }
}

function begin() {
  drain();
  // node takes long enough to start that a first setTimeout(f, 0) is due before any immediate.
  const first = nextTimer();
  if (first?.order <= 1 && immediates.length) {
    for (const { due, order } of schedule) {
      while (order <= 1 && !calls.size && native.now() < due)
        native.awaitAnswer(0, due - native.now());
    }
  }
}

/** Runs until nothing is left that the run must wait for. With `mayPutOff` it may instead return
 * true, and must then be called again after src/poll.c's await_events. */
function runAll(mayPutOff = false) {
  if (!isPutOff) begin();
  while (hasWork()) {
    if (schedule.length && !isPutOff) fireTimers();
    poll(mayPutOff);
    if (isPutOff) return true;
    if (immediates.length) immediates.splice(0).forEach(fire);
  }
  return false;
}

resets.push(() => {
  for (const entry of [...schedule, ...immediates]) entry.callback = undefined;
  ticks = [];
  immediates = [];
  schedule = [];
  calls.clear();
  if (watches.size) {
    for (const entry of watches) {
      if (!entry.holds) continue;
      unwatch(entry);
      entry.abandon?.();
    }
  }
  context.current = undefined;
  holders = logicalTime = 0;
  turnStart = undefined;
});

const hasWork = () =>
  holders > 0 || calls.size > 0 || (watches.size > 0 && watches.values().some(({ holds }) => holds));

return {
  ...{ bound, callHost, cancel, context, drain, fire, handlers, hasWork, hold, inheriting },
  ...{ nextTick, runAll, runJobs, soon, start, unwatch, watch },
};
