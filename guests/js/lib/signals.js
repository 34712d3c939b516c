// Signals. One that has a listener is blocked except while the event loop waits, so no other call
// fails with EINTR, and listeners run between callbacks as they do in node.

const { coded, hidden, resets } = load('basics');
const { EventEmitter } = load('events');
const { process } = load('process');
const { check } = load('syscalls');
const loop = load('loop');

const SIGNALS = `HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD
  CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`
  .split(/\s+/)
  .map((name) => `SIG${name}`);
const EINVAL = -28;

/** Signal n is bit n - 1. */
let caught = 0;

function signalNumber(signal = 'SIGTERM') {
  const number = typeof signal === 'number' ? signal : SIGNALS.indexOf(signal) + 1 || -1;
  if (number < 0) throw coded(TypeError, 'ERR_UNKNOWN_SIGNAL', `Unknown signal: ${signal}`);
  return number;
}

/** Waits for a signal, that many milliseconds, an answer or input. True if a signal has come. */
function awaitSignals(timeout, takesAnswer, fd = -1) {
  const arrived = native.awaitSignals(timeout, takesAnswer, fd);
  SIGNALS.forEach((name, at) => {
    if ((arrived >> at) & 1) loop.fire({ callback: () => process.emit(name, name, at + 1) });
  });
  return arrived !== 0;
}

function catchSignals(wanted) {
  if (wanted !== caught) native.catchSignals((caught = wanted));
  loop.handlers.awaitSignals = caught ? awaitSignals : undefined;
}

/** Catches the signals that have listeners, and the one that is about to get its first. */
function update(added) {
  if (added === 'SIGKILL' || added === 'SIGSTOP') check(EINVAL, 'uv_signal_start');
  const isWanted = (name) => name === added || process.listenerCount(name) > 0;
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

const kill = (pid, signal) => check(native.kill(pid, signalNumber(signal)), 'kill') === 0;

resets.push(() => catchSignals(0));

return { SIGNALS, kill, signalNumber, update };
