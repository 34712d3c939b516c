// Takes a run from the end of its script to its reply. src/guest.c calls the hooks.

const { isObject, lastValue, resets } = load('basics');
const { inspect } = load('util');
const { announceExit, process } = load('process');
const loop = load('loop');

const [FULFILLED, REJECTED] = [1, 2];
const UNSETTLED_STATUS = 13;
const LIMIT_CODES = ['ENOSPC', 'EFBIG', 'EMFILE', 'EAGAIN'];
const LOCATION = /^ {4}at (?:.*? \()?(.*):(\d+):(\d+)\)?$/gm;

/** Carries the error that ends a run past the loop's own handlers. */
class Failure {
  constructor(error, frames) {
    Object.assign(this, { error, frames });
  }
}

function uncaught(error, frames, origin = 'uncaughtException') {
  if (error instanceof Failure) throw error;
  if (!process.listenerCount('uncaughtException')) throw new Failure(error, frames);
  process.emit('uncaughtException', error, origin);
}

loop.handlers.uncaught = uncaught;
loop.handlers.unhandled = (reason, promise) => {
  if (!process.emit('unhandledRejection', reason, promise)) {
    uncaught(reason, undefined, 'unhandledRejection');
  }
};

function cut(text) {
  const limit = Number(native.request('limit') ?? Infinity);
  return text.length > limit ? `${text.slice(0, limit)}...` : text;
}

/** Reads what may be a getter of the user's. */
function safely(read, fallback) {
  try {
    return read();
  } catch {
    return fallback;
  }
}

const show = (value) => safely(() => inspect(value), '[a value that cannot be shown]');

/** The innermost place in this run's own code, with its line of source marked. */
function locate(stack) {
  const place = [...stack.matchAll(LOCATION)].find((match) => match[1] === native.runName());
  if (!place) return { excerpt: '' };
  const [line, column] = [Number(place[2]), Number(place[3])];
  const source = native.request('code').split(/\r?\n/, line)[line - 1] ?? '';
  const from = Math.max(0, column - 120);
  const margin = source.slice(from, column - 1).replace(/[^\t]/g, ' ');
  return {
    line,
    excerpt: `${place[1]}:${line}\n${source.slice(from, from + 240)}\n${margin}^\n\n`,
  };
}

/** Import statements are resolved before any code runs, so their errors come without a stack. */
function importFrames(message) {
  const name = /^(?:Cannot find (?:module|package)|No export named|Named export) '(.*?)'/.exec(message)?.[1];
  const code = native.request('code');
  const statement = name && new RegExp(`\\bimport\\b[^;]*?${RegExp.escape(name)}`).exec(code);
  if (!statement) return '';
  const lines = code.slice(0, statement.index + statement[0].length - name.length).split('\n');
  return `\n    at ${native.runName()}:${lines.length}:${lines.at(-1).length + 1}`;
}

function report({ error, frames = '' }) {
  const isError = safely(() => error instanceof Error, false);
  const stack = safely(() => (isError ? error.stack + importFrames(error.message) : frames), '');
  const { line, excerpt } = locate(stack);
  let type = 'Error';
  let message = typeof error === 'string' ? error : show(error);
  if (isObject(error)) {
    const name = safely(() => (error.name === 'Error' ? error.constructor.name : error.name));
    const said = safely(() => error.message);
    if (typeof said === 'string') message = said;
    if (typeof said === 'string' && typeof name === 'string' && name) type = name;
  }
  const isLimit = safely(
    () =>
      [error, error.cause].some((e) => e?.name === 'LimitError' || LIMIT_CODES.includes(e?.code)),
    false,
  );
  const shown = isError ? show(error) : `Uncaught ${show(error)}${frames}`;
  return {
    error: {
      kind: isLimit ? 'limit' : 'exception',
      type: cut(type),
      message: cut(message),
      traceback: cut(`${excerpt}${shown}\n`),
      line,
    },
  };
}

/** Follows the promise of a script or of its imports, whose rejection is an uncaught error. */
function follow(promise, frames, then) {
  const fail = (error) => loop.nextTick(() => uncaught(error, frames));
  const [state, result] = native.promiseParts(promise);
  if (state === FULFILLED) return then(result);
  promise.then(then, state === REJECTED ? () => {} : fail).catch(fail);
  return state === REJECTED ? uncaught(result, frames) : undefined;
}

/** Returns the function that runs the event loop. A command's may return another, to be called after
 * a wait: with none of our frames on the stack, the host can then park the process. */
function complete(start, result, awaits, frames) {
  let value;
  let isWaiting = start === 'importing' || (start === 'returned' && awaits);
  // Only a command has this key. Its value is shown at once, or never.
  const prints = native.request('prints');
  const keep = (last) => {
    if (prints) load('builtins/console').console.log(last);
    [value, isWaiting] = [prints === undefined ? last : undefined, false];
  };
  const unwrap = (last) => keep(lastValue(last));
  const accept = (last) => (awaits ? follow(last, frames, unwrap) : keep(last));

  if (start === 'threw') uncaught(result, frames);
  else if (start === 'returned') accept(result);
  else follow(result, frames, () => accept(native.callScript()));

  // node runs such code as a module, from a job, so that other jobs come before any tick.
  if (awaits || start === 'importing') loop.runJobs();
  return function goOn() {
    do {
      if (loop.runAll(prints !== undefined)) return () => reporting(goOn);
      if (process.emit('beforeExit', Number(process.exitCode ?? 0))) loop.drain();
    } while (loop.hasWork());
    return conclude(value, isWaiting, prints !== undefined);
  };
}

function conclude(last, isWaiting, isCommand) {
  if (isWaiting && isCommand) {
    process.exitCode ??= UNSETTLED_STATUS;
  } else if (isWaiting && !process.listenerCount('uncaughtException')) {
    throw new Error(
      'Top-level await never finished: nothing is left that could settle its promise',
    );
  }
  announceExit();
  if (process.exitCode & 255) process.exit();
  const [state, settled] = native.classOf(last) === 'Promise' ? native.promiseParts(last) : [];
  const value = state === FULFILLED ? settled : last;
  return [value, value === undefined ? undefined : hooks.show(value)];
}

function reporting(step) {
  try {
    return step();
  } catch (thrown) {
    const reply = report(thrown instanceof Failure ? thrown : { error: thrown });
    process.exitCode = 1;
    safely(announceExit);
    return reply;
  }
}

Object.assign(hooks, {
  show(value) {
    const text = show(value);
    return text.length < 256 ? text : cut(text);
  },
  reset() {
    for (const reset of resets) reset();
  },
  finish: (...outcome) => reporting(() => complete(...outcome)()),
});
