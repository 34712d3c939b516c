/** @import * as api from '../index.js' */
/** @import { Handle, Handles } from './addon.js' */
import { newHandle, perform, release, submit, weigh } from './addon.js';
import { BusyError, ClosedError, InvalidError } from './errors.js';
import { Files } from './files.js';
import { GRANT_READERS, Grants } from './grants.js';
import * as read from './options.js';
import * as requests from './requests.js';
import { callOf } from './result.js';
import { Run } from './run.js';
import { handleOfRuntime, readRuntime } from './runtime.js';

// The bytes that V8 is told of for a sandbox or snapshot whose state is small.
const USUAL_WEIGHT = 64 << 10;

// To copy a state takes no longer than it took to write. Past both of these, in bytes and in seconds
// of CPU time since the last copy, that is done off the event loop.
const LARGE_MEMORY = 32 << 20;
const LARGE_WORK = 0.005;

// ---- Options.

const MODES = ['ro', 'rw', 'overlay'];

const readMount = read.fieldsOf(
  {
    hostPath: read.hostPath,
    guestPath: read.name,
    mode: (given, what) => MODES.indexOf(read.oneOf(...MODES)(given, what)),
  },
  'hostPath',
  'guestPath',
);

const readSeed = read.reader(
  'a whole number',
  (given) => typeof given === 'bigint' || Number.isInteger(given),
);

const readSnapshot = read.reader('a Snapshot', (given) => given instanceof Snapshot);

/** @type {Record<string, read.Reader>} */
const COMMON_READERS = {
  ...GRANT_READERS,
  files: (given, what) =>
    read
      .entriesOf(read.contents)(given, what)
      .map(([path, data]) => ({ path, data })),
  env: (given, what) => Object.fromEntries(read.entriesOf(read.name)(given, what)),
  limits: read.limits,
  seed: (given, what) => BigInt.asIntN(64, BigInt(readSeed(given, what))),
  mounts: read.listOf(readMount),
  packages: read.listOf(read.hostPath),
  record: read.hostPath,
};

const readNewOptions = read.fieldsOf({ ...COMMON_READERS, runtime: readRuntime });
const readForkOptions = read.fieldsOf({
  ...COMMON_READERS,
  narrow: read.policy,
  fresh: read.flag,
  grantsOf: readSnapshot,
});
const readSaveOptions = read.fieldsOf({
  portable: read.flag,
  key: read.contents,
  base: readSnapshot,
});
const readLoadOptions = read.fieldsOf({
  embeddedGuests: read.flag,
  key: read.contents,
  limits: read.limits,
  filesOnly: read.flag,
  base: readSnapshot,
  runtime: readRuntime,
});

// ---- What sandboxes and snapshots have in common.

/** One of the library's objects, with what its forks inherit on this side. */
class State {
  /** @type {Handle | undefined} */
  #handle;
  /** @type {Promise<void> | undefined} while it is being made off the event loop */
  making;

  /** @param {'sandbox' | 'snapshot'} kind @param {Grants} [grants] */
  constructor(kind, grants, isRecorded = false) {
    this.#handle = newHandle(kind === 'sandbox', USUAL_WEIGHT);
    this.kind = kind;
    this.grants = grants;
    this.isRecorded = isRecorded;
  }

  get isOpen() {
    return this.#handle !== undefined;
  }

  get handle() {
    if (this.#handle) return this.#handle;
    throw new ClosedError(`the ${this.kind} is closed`);
  }

  /** Returns the handle, which is then the caller's to release. */
  close() {
    const handle = this.#handle;
    this.#handle = undefined;
    return handle;
  }

  /** @param {string} operation @param {unknown} args @param {Handles} from */
  make(operation, args, [subject, second, third]) {
    perform(operation, args, [subject, second, third, this.handle]);
    return this;
  }

  /**
   * The state may be used at once. If making it fails, so does each use.
   * @param {string} operation @param {unknown} args @param {Handles} from
   */
  makeLater(operation, args, [subject, second, third]) {
    const making = submit(operation, args, [subject, second, third, this.handle], false);
    const forget = () => {
      this.making = undefined;
    };
    this.making = making;
    making.then(forget, forget);
    return this;
  }
}

/** @type {(snapshot: Snapshot) => State} */
let stateOf;

/**
 * The state of a new sandbox or a fork, from options that have been read.
 * @param {Handle} from @param {State | undefined} parent @param {Record<string, api.Value>} options
 * @param {boolean} isLater
 */
function newSandbox(from, parent, { runtime: _, grantsOf, ...options }, isLater) {
  /** @type {Record<string, unknown>[]} */
  const [parts, args] = [{}, {}];
  for (const key in options) (key in GRANT_READERS ? parts : args)[key] = options[key];
  const other = grantsOf && stateOf(grantsOf);
  const inherited = (other ?? parent)?.grants;
  // Unlike a fork's, a new sandbox's lack of steps waives none; see Snapshot.fromBytes.
  if (!parent && options.steps?.length === 0) delete parts.steps;
  const isChanged = Object.keys(parts).length > 0 || (!inherited && 'narrow' in args);
  const grants = isChanged ? new Grants(inherited, parts) : inherited;
  const state = new State('sandbox', grants, 'record' in args || parent?.isRecorded);
  const given = grants?.handle === inherited?.handle ? undefined : grants?.handle;
  return state[isLater ? 'makeLater' : 'make']('newSandbox', args, [from, given, other?.handle]);
}

/** @param {State} parent @param {api.ForkOptions} [options] */
function forkOf(parent, options) {
  const isLater = parent.making !== undefined;
  const state =
    options === undefined && !isLater
      ? new State('sandbox', parent.grants, parent.isRecorded).make('newSandbox', undefined, [
          parent.handle,
        ])
      : newSandbox(parent.handle, parent, readForkOptions(options, 'options'), isLater);
  return new Sandbox(/** @type {api.Value} */ (state));
}

/** @param {api.SandboxOptions | undefined} given @param {boolean} isLater */
function firstState(given, isLater) {
  const options = readNewOptions(given, 'options');
  return newSandbox(handleOfRuntime(options.runtime), undefined, options, isLater);
}

// ---- The two classes.

/** @implements {api.Sandbox} */
export class Sandbox {
  #state;
  /** @type {Run | undefined} */
  #run;
  #memory = 0;
  #workSinceCopy = 0;
  /** @type {State | undefined} the last snapshot that was made off the event loop */
  #copying;

  /** @param {api.SandboxOptions} [options] */
  constructor(options) {
    this.#state = options instanceof State ? options : firstState(options, false);
  }

  /** @param {api.SandboxOptions} [options] */
  static async create(options) {
    const state = firstState(options, true);
    await state.making;
    return new Sandbox(/** @type {api.Value} */ (state));
  }

  /** The handle, for what cannot be done during a run. */
  get #idle() {
    const { handle } = this.#state;
    if (!this.#run) return handle;
    throw new BusyError('the sandbox is in the middle of a run; fork it first to run twice');
  }

  /** @param {'start' | 'resume'} operation @param {object} args @param {api.ResumeOptions} options */
  async #drive(operation, args, options) {
    const handle = this.#idle;
    const run = new Run(handle, this.#state.grants, options);
    this.#run = run;
    try {
      return await run.finish(operation, args);
    } finally {
      this.#run = undefined;
      this.#memory = run.result?.stats.peakMemory ?? this.#memory;
      this.#workSinceCopy += run.result?.stats.cpu ?? 0;
      if (this.#isLarge) weigh(handle, this.#memory);
      if (!this.#state.isOpen) this.#free(handle);
    }
  }

  /** @param {api.Contents} code @param {api.RunOptions} [given] */
  async run(code, language = 'python', given = undefined) {
    const args = { language: read.name(language, 'language'), code: read.contents(code, 'code') };
    if (given === undefined) return this.#drive('start', args, {});
    const options = requests.readRunOptions(given, 'options');
    return this.#drive('start', { ...args, ...requests.forAddon(options) }, options);
  }

  /** @type {api.Sandbox['python']} */
  python(code, options) {
    return this.run(code, 'python', options);
  }

  /** @type {api.Sandbox['js']} */
  js(code, options) {
    return this.run(code, 'js', options);
  }

  /** @type {api.Sandbox['ts']} */
  ts(code, options) {
    return this.run(code, 'ts', options);
  }

  /** @type {api.Sandbox['shell']} */
  shell(code, options) {
    return this.run(code, 'shell', options);
  }

  /** @returns {api.Call[]} */
  get pending() {
    return perform('pending', undefined, [this.#idle]).map(callOf);
  }

  /** @type {api.Sandbox['resume']} */
  async resume(decisions, given) {
    const options = requests.readResumeOptions(given, 'options');
    const args = { ...requests.readDecisions(decisions), ...requests.forAddon(options) };
    return this.#drive('resume', args, options);
  }

  /** @type {api.Sandbox['request']} */
  async request(method, url, given) {
    const { timeout, signal, ...parts } = requests.readHttpOptions(given, 'options');
    const http = { method: read.name(method, 'method'), url: `${url}`, ...parts };
    return requests.responseOf(await this.#drive('start', { http, timeout }, { signal }));
  }

  /** @type {api.Sandbox['install']} */
  async install(name, module) {
    const args = { name: read.name(name, 'name'), module: read.bytes(module, 'module') };
    await submit('install', args, [this.#idle]);
  }

  get #isLarge() {
    return this.#memory > LARGE_MEMORY && this.#workSinceCopy > LARGE_WORK;
  }

  #capture() {
    const handle = this.#idle;
    const { grants, isRecorded, making } = this.#state;
    const state = new State('snapshot', grants, isRecorded);
    if (this.#isLarge) weigh(state.handle, this.#memory);
    if (this.#isLarge || making || this.#copying?.making) {
      this.#copying = state.makeLater('snapshot', undefined, [handle]);
    } else {
      state.make('snapshot', undefined, [handle]);
    }
    this.#workSinceCopy = 0;
    return state;
  }

  /** @param {api.ForkOptions} [options] */
  fork(options) {
    const state = this.#capture();
    try {
      return forkOf(state, options);
    } finally {
      release(/** @type {Handle} */ (state.close()));
    }
  }

  snapshot() {
    return new Snapshot(this.#capture());
  }

  /** @returns {string} */
  describe() {
    return perform('describe', undefined, [this.#idle]);
  }

  get files() {
    return new Files(() => this.#state.handle);
  }

  get limits() {
    return perform('limits', undefined, [this.#idle]);
  }

  get processes() {
    return perform('processes', undefined, [this.#idle]);
  }

  interrupt() {
    this.#run?.interrupt();
  }

  get closed() {
    return !this.#state.isOpen;
  }

  /** @param {Handle} handle */
  #free(handle) {
    try {
      if (this.#state.isRecorded) perform('finishRecord', undefined, [handle]);
    } finally {
      release(handle);
    }
  }

  close() {
    const handle = this.#state.close();
    if (this.#run) this.#run.interrupt();
    else if (handle) this.#free(handle);
  }

  [Symbol.dispose]() {
    this.close();
  }
}

/** @param {[string | null, Buffer]} saved */
function bytesOf([warning, bytes]) {
  if (warning) process.emitWarning(warning, 'OrtetWarning');
  return bytes;
}

/** @implements {api.Snapshot} */
export class Snapshot {
  #state;

  static {
    stateOf = (snapshot) => snapshot.#state;
  }

  /** @param {State} state */
  constructor(state) {
    if (!(state instanceof State)) throw new InvalidError('a Snapshot comes from box.snapshot()');
    this.#state = state;
  }

  /** @param {object} source @param {api.LoadOptions | undefined} given @param {boolean} isLater */
  static #open(source, given, isLater) {
    const { runtime, base, ...options } = readLoadOptions(given, 'options');
    /** @type {Handles} */
    const from = [handleOfRuntime(runtime), base && stateOf(base).handle];
    const state = new State('snapshot');
    return state[isLater ? 'makeLater' : 'make']('load', { ...source, ...options }, from);
  }

  /** @param {object} source @param {api.LoadOptions} [options] */
  static async #openLater(source, options) {
    const state = Snapshot.#open(source, options, true);
    await state.making;
    return new Snapshot(state);
  }

  /** @param {Uint8Array} data @param {api.LoadOptions} [options] */
  static fromBytes(data, options) {
    return new Snapshot(Snapshot.#open({ data: read.bytes(data, 'data') }, options, false));
  }

  /** @param {Uint8Array} data @param {api.LoadOptions} [options] */
  static async fromBytesAsync(data, options) {
    return Snapshot.#openLater({ data: read.bytes(data, 'data') }, options);
  }

  /** @param {api.HostPath} path @param {api.LoadOptions} [options] */
  static async load(path, options) {
    return Snapshot.#openLater({ path: read.hostPath(path, 'path') }, options);
  }

  /** @param {api.ForkOptions} [options] */
  fork(options) {
    return forkOf(this.#state, options);
  }

  get files() {
    return new Files(() => this.#state.handle);
  }

  /** @returns {Promise<string>} */
  async hash() {
    return submit('hash', undefined, [this.#state.handle]);
  }

  /** @param {typeof perform} way @param {api.SaveOptions} [given] @param {string} [path] */
  #save(way, given, path) {
    const { base, ...options } = readSaveOptions(given, 'options');
    return way('save', { ...options, path }, [this.#state.handle, base && stateOf(base).handle]);
  }

  /** @param {api.SaveOptions} [options] */
  toBytes(options) {
    return bytesOf(this.#save(perform, options));
  }

  /** @param {api.SaveOptions} [options] */
  async toBytesAsync(options) {
    return bytesOf(await this.#save(submit, options));
  }

  /** @param {api.HostPath} path @param {api.SaveOptions} [options] */
  async save(path, options) {
    bytesOf(await this.#save(submit, options, read.hostPath(path, 'path')));
  }

  close() {
    const handle = this.#state.close();
    if (handle) release(handle);
  }

  [Symbol.dispose]() {
    this.close();
  }
}
