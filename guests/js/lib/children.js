// node:child_process. Nothing signals that a pipe is ready, so the event loop polls its children.

const { bytesOf, coded, expectType, isObject } = load('basics');
const { Buffer } = load('buffer');
const { EventEmitter } = load('events');
const { TextDecoder } = load('text');
const { cwd, process } = load('process');
const { resolve } = load('path');
const { SIGNALS, signalNumber } = load('signals');
const { check, textOf } = load('syscalls');
const { promisify } = load('util');
const loop = load('loop');

const [EACCES, EAGAIN, ENOENT, ENOTDIR] = [-2, -6, -44, -54];
const NO_HANG = 1;
const LONGEST_NAP = 10;
const MAX_BUFFER = 1024 * 1024;
/** The host knows the languages by name, so these run even where no shell is installed. */
const LANGUAGES = { node: 'js', python: 'python', python3: 'python' };

function pack(strings) {
  if (strings.some((each) => each.includes('\0'))) {
    throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', 'The arguments must be without null bytes');
  }
  return Buffer.from(strings.map((each) => `${each}\0`).join(''));
}

function candidates(file, env) {
  const folders = (env.PATH ?? '/usr/local/bin:/usr/bin:/bin').split(':');
  const found = file.includes('/') ? [file] : folders.map((folder) => `${folder || '.'}/${file}`);
  const name = file.replace(/^\/usr\/bin\//, '');
  return Object.hasOwn(LANGUAGES, name) ? [...found, `\x7fortet ${LANGUAGES[name]}`] : found;
}

function failure(result, syscall, file, args) {
  try {
    check(result, syscall);
  } catch (error) {
    error.message = `${syscall} ${file} ${error.code}`;
    return Object.assign(error, { syscall: `${syscall} ${file}`, path: file, spawnargs: args });
  }
  return undefined;
}

/** A process, and our ends of its three streams: -1 where there is none. */
class Child {
  ends = [-1, -1, -1];
  unsent = [];
  endsInput = false;
  status;

  constructor(syscall, file, args, options) {
    const shell = options.shell === true ? '/bin/sh' : options.shell;
    this.words = shell ? [shell, '-c', [file, ...args].join(' ')] : [file, ...args.map(String)];
    const env = Object.entries(options.env ?? process.env).filter(([, v]) => v !== undefined);
    const lists = [pack(this.words), pack(env.map(([name, value]) => `${name}=${value}`))];
    const folder = Buffer.from(resolve(cwd(), textOf(options.cwd ?? '.')));
    const opened = [];
    const theirs = [0, 1, 2].map((n) => this.#connect(n, options.stdio, opened));
    const table = new Uint8Array(Int32Array.from(theirs).buffer);
    let result = ENOENT;
    for (const path of candidates(this.words[0], Object.fromEntries(env))) {
      const tried = native.launch(folder, Buffer.from(path), ...lists, table, options.detached ? 0 : -1);
      if (tried !== ENOENT && tried !== ENOTDIR) result = tried;
      if (result !== ENOENT && result !== EACCES) break;
    }
    opened.forEach((fd) => native.close(fd));
    this.error = failure(result, syscall, this.words[0], args);
    if (this.error) [0, 1, 2].forEach((n) => this.close(n));
    else this.pid = result;
  }

  #connect(n, stdio, opened) {
    const how = (Array.isArray(stdio) ? stdio[n] : stdio) ?? 'pipe';
    if (how === 'inherit' || typeof how !== 'string') return how === 'inherit' ? n : (how.fd ?? how);
    if (how === 'ignore') {
      opened.push(check(native.open('dev/null', 0, 0, 3), 'open'));
    } else {
      const ends = native.pipe(n === 0 ? 1 : 0);
      this.ends[n] = check(ends[n === 0 ? 1 : 0], 'pipe');
      opened.push(ends[n === 0 ? 0 : 1]);
    }
    return opened.at(-1);
  }

  close(n) {
    if (this.ends[n] >= 0) native.close(this.ends[n]);
    this.ends[n] = -1;
  }

  #send() {
    let moved = false;
    while (this.ends[0] >= 0 && this.unsent.length) {
      const count = native.write(this.ends[0], -1, this.unsent[0]);
      if (count === EAGAIN) return moved;
      if (count < 0) this.close(0);
      else if (count < this.unsent[0].length) this.unsent[0] = this.unsent[0].subarray(count);
      else this.unsent.shift();
      moved = true;
    }
    if (this.endsInput) this.close(0);
    return moved;
  }

  /** Moves what can be moved, and says whether anything did. A chunk of null ends a stream. */
  step(receive) {
    let moved = this.#send();
    const bytes = new Uint8Array(65536);
    for (const n of [1, 2]) {
      const count = this.ends[n] < 0 ? EAGAIN : native.read(this.ends[n], -1, bytes);
      if (count === EAGAIN) continue;
      if (count <= 0) this.close(n);
      receive(n, count > 0 ? Buffer.from(bytes.subarray(0, count)) : null);
      moved = true;
    }
    return moved;
  }

  reap(options) {
    if (this.status) return;
    const [pid, status] = native.waitpid(this.pid, options);
    if (pid === 0) return;
    check(pid, 'waitpid');
    this.status = status & 127 ? [null, SIGNALS[(status & 127) - 1]] : [status >> 8, null];
  }

  kill(signal) {
    return !this.status && !this.error && native.kill(this.pid, signalNumber(signal)) === 0;
  }

  get isDrained() {
    return this.ends[1] < 0 && this.ends[2] < 0;
  }
}

/** Sorts out (args, options, callback), any of which may be left out. */
function sorted(values) {
  const args = values.find(Array.isArray) ?? [];
  const options = values.find((v) => isObject(v) && !Array.isArray(v) && typeof v !== 'function');
  return [args, options ?? {}, values.find((value) => typeof value === 'function')];
}

const decoded = (chunks, encoding) =>
  encoding && encoding !== 'buffer' ? Buffer.concat(chunks).toString(encoding) : Buffer.concat(chunks);

// ---- Waiting.

function spawnSync(file, ...rest) {
  const [args, options] = sorted(rest);
  const child = new Child('spawnSync', expectType(file, 'string', 'file'), args, options);
  const chunks = child.ends.map((fd, n) => (n > 0 && fd >= 0 ? [] : null));
  const { input, timeout, maxBuffer = MAX_BUFFER } = options;
  if (input != null) child.unsent.push(typeof input === 'string' ? Buffer.from(input) : bytesOf(input, 'input'));
  child.endsInput = true;
  let { error } = child;
  let size = 0;
  const giveUp = (code) => {
    error ??= coded(Error, code, `spawnSync ${child.words[0]} ${code}`);
    child.kill(options.killSignal);
    [0, 1, 2].forEach((n) => child.close(n));
  };
  const deadline = timeout > 0 ? native.now() + timeout : undefined;
  while (!child.error && !child.status) {
    const moved = child.step((n, chunk) => {
      if (chunk) chunks[n].push(chunk);
      if ((size += chunk?.length ?? 0) > maxBuffer) giveUp('ENOBUFS');
    });
    const left = deadline && !error ? Math.ceil(deadline - native.now()) : undefined;
    const isQuiet = child.isDrained && child.ends[0] < 0;
    if (isQuiet) child.reap(left === undefined ? 0 : NO_HANG);
    if (child.status || moved) continue;
    if (left <= 0) giveUp('ETIMEDOUT');
    else check(native.awaitPipes(...child.ends, isQuiet ? 1 : (left ?? -1)), 'poll');
  }
  const output = chunks.map((each) => each && decoded(each, options.encoding));
  const [status, signal] = child.status ?? [null, null];
  const [, stdout, stderr] = output;
  const result = { status, signal, output: child.error ? null : output, pid: child.pid ?? 0 };
  return { ...(error && { error }), ...result, stdout, stderr };
}

const failed = (command, stderr) =>
  new Error(`Command failed: ${command}${stderr?.length ? `\n${stderr}` : ''}`);

function execFileSync(file, ...rest) {
  const [args, options] = sorted(rest);
  const { error, ...result } = spawnSync(file, args, options);
  if (!options.stdio && result.stderr?.length) process.stderr.write(result.stderr);
  if (!error && result.status === 0) return result.stdout;
  throw Object.assign(error ?? failed([file, ...args].join(' '), result.stderr), result);
}

const inShell = (options) => ({ ...options, shell: options.shell || true });
const execSync = (command, options = {}) => execFileSync(command, inShell(options));

// ---- On the event loop.

class Output extends EventEmitter {
  #decoder;
  #encoding;

  setEncoding(encoding) {
    this.#encoding = encoding;
    this.#decoder = /^utf-?8$/i.test(encoding) && new TextDecoder('utf-8', { ignoreBOM: true });
    return this;
  }

  push(chunk) {
    let data = chunk;
    if (this.#decoder) data = this.#decoder.decode(chunk ?? undefined, { stream: chunk !== null });
    else if (this.#encoding) data = chunk?.toString(this.#encoding);
    if (data?.length) this.emit('data', data);
    if (chunk === null) ['end', 'close'].forEach((name) => this.emit(name));
  }

  pipe(target, { end = true } = {}) {
    this.on('data', (chunk) => target.write(chunk));
    if (end) this.on('end', () => target.end());
    return target;
  }

  resume() {
    return this;
  }

  async *[Symbol.asyncIterator]() {
    for await (const [chunk] of EventEmitter.on(this, 'data', { close: ['close'] })) yield chunk;
  }
}

class ChildProcess extends EventEmitter {
  #child;
  #timer;
  #next;
  #isReferenced = true;
  exitCode = null;
  signalCode = null;
  killed = false;

  constructor(file, args, options) {
    super();
    const child = (this.#child = new Child('spawn', file, args, options));
    const write = (chunk) => child.unsent.push(Buffer.from(chunk));
    const close = () => (child.endsInput = true);
    const piped = (n) => child.ends[n] >= 0 || child.error;
    this.stdin = piped(0) ? new (load('streams').WriteStream)({ write, close }) : null;
    [this.stdout, this.stderr] = [1, 2].map((n) => (piped(n) ? new Output() : null));
    this.stdio = [this.stdin, this.stdout, this.stderr];
    Object.assign(this, { pid: child.pid, spawnfile: child.words[0], spawnargs: child.words });
    if (child.error) {
      loop.nextTick(() => {
        this.emit('error', child.error);
        this.emit('close', child.error.errno, null);
      });
      return;
    }
    if (options.timeout > 0) {
      this.#timer = loop.start(() => this.kill(options.killSignal), options.timeout, false);
    }
    loop.nextTick(() => this.emit('spawn'));
    this.#schedule(0);
  }

  /** As in node, a pipe that is open keeps the loop going even if the process does not. */
  get #holds() {
    return this.#isReferenced || !this.#child.isDrained;
  }

  #schedule(nap) {
    this.#next = loop.start(() => this.#poll(nap), nap || undefined, this.#holds);
  }

  /** The loop forgets its timers at the end of a run, and the child may outlast that. */
  #watch() {
    const child = this.#child;
    if (child.error || (child.status && child.isDrained)) return;
    if (this.#next.callback) loop.hold(this.#next, this.#holds);
    else this.#schedule(0);
  }

  #poll(nap) {
    const child = this.#child;
    const hadEnded = child.status;
    const moved = child.step((n, chunk) => this.stdio[n].push(chunk));
    child.reap(NO_HANG);
    if (child.status && !hadEnded) {
      [this.exitCode, this.signalCode] = child.status;
      child.close(0);
      if (this.#timer) loop.cancel(this.#timer);
      this.emit('exit', ...child.status);
    }
    const next = moved ? 0 : Math.min(nap + 1, LONGEST_NAP);
    if (child.status && child.isDrained) this.emit('close', ...child.status);
    else if (!this.#next.callback) this.#schedule(next);
  }

  kill(signal) {
    const sent = this.#child.kill(signal);
    this.killed ||= sent;
    this.#watch();
    return sent;
  }

  ref() {
    this.#isReferenced = true;
    this.#watch();
  }

  unref() {
    this.#isReferenced = false;
    this.#watch();
  }
}

const spawn = (file, ...rest) =>
  new ChildProcess(expectType(file, 'string', 'file'), ...sorted(rest));

function execFile(file, ...rest) {
  const [args, options, callback] = sorted(rest);
  const child = spawn(file, args, { ...options, stdio: 'pipe' });
  const chunks = [[], []];
  let error;
  let size = 0;
  [child.stdout, child.stderr].forEach((stream, n) =>
    stream.on('data', (chunk) => {
      chunks[n].push(Buffer.from(chunk));
      if ((size += chunk.length) <= (options.maxBuffer ?? MAX_BUFFER)) return;
      const message = `${n ? 'stderr' : 'stdout'} maxBuffer length exceeded`;
      error ??= coded(RangeError, 'ERR_CHILD_PROCESS_STDIO_MAXBUFFER', message);
      child.kill(options.killSignal);
    }),
  );
  child.on('error', (cause) => (error = cause));
  child.on('close', (code, signal) => {
    const encoding = options.encoding === undefined ? 'utf8' : options.encoding;
    const [stdout, stderr] = chunks.map((each) => decoded(each, encoding));
    const cmd = [file, ...args].join(' ');
    if (code !== 0) {
      error ??= Object.assign(failed(cmd, stderr), { code, killed: child.killed, signal });
    }
    callback?.(error ? Object.assign(error, { cmd }) : null, stdout, stderr);
  });
  return child;
}

function exec(command, ...rest) {
  const [, options, callback] = sorted(rest);
  return execFile(command, inShell(options), callback);
}

for (const original of [exec, execFile]) {
  original[promisify.custom] = (...values) =>
    new Promise((fulfil, reject) => {
      original(...values, (error, stdout, stderr) =>
        error ? reject(Object.assign(error, { stdout, stderr })) : fulfil({ stdout, stderr }),
      );
    });
}

return { ChildProcess, exec, execFile, execFileSync, execSync, spawn, spawnSync };
