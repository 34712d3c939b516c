// Signals. One that has a listener is blocked except while the event loop waits, so no other call
// fails with EINTR, and listeners run between callbacks as they do in node.

const { coded, hidden, resets } = load('basics');
const { EventEmitter } = load('events');
const { process } = load('process');
const { check, toUv } = load('bindings/uv');
const { signals } = load('bindings/constants').os;
const loop = load('loop');

const SIGNALS = Object.keys(signals).slice(0, 31);
const EINVAL = -28;

/** Signal n is bit n - 1. */
let caught = 0;
/** What lib/bindings/process_wrap.js calls on SIGCHLD, while it has children. */
let reap;

function signalNumber(signal = 'SIGTERM') {
  const number = typeof signal === 'number' ? signal : (signals[signal] ?? -1);
  if (number < 0) throw coded(TypeError, 'ERR_UNKNOWN_SIGNAL', `Unknown signal: ${signal}`);
  return number;
}

/** What to call for a mask of the signals that have come. */
const signalled = (arrived) =>
  SIGNALS.filter((name, at) => (arrived >> at) & 1).map((name) => () => {
    if (name === 'SIGCHLD') reap?.();
    process.emit(name, name, signals[name]);
  });

function catchSignals(wanted) {
  if (wanted !== caught) native.catchSignals((caught = wanted));
  loop.handlers.signalled = caught ? signalled : undefined;
}

/** Catches the signals that have listeners, and the one that is about to get its first. */
function update(added) {
  if (added === 'SIGKILL' || added === 'SIGSTOP') check(EINVAL, 'uv_signal_start');
  const isWanted = (name) => 
    name === added || process.listenerCount(name) > 0 || (name === 'SIGCHLD' && Boolean(reap));
  catchSignals(SIGNALS.reduce((mask, name, at) => mask | (isWanted(name) << at), 0));
}

for (const name of ['off', 'removeListener', 'removeAllListeners']) {
  hidden(process, {
    [name](...values) {
      EventEmitter.prototype[name].apply(this, values);
      if (caught) update();
      return this;
    },
  });
}

function kill(pid, signal) {
  const result = native.kill(pid, signalNumber(signal));
  if (result < 0) throw new (load('internal/errors').ErrnoException)(toUv(result), 'kill');
  return true;
}

function watchChildren(callback) {
  reap = callback;
  update();
}

resets.push(() => caught && update());

return { SIGNALS, kill, update, watchChildren };
