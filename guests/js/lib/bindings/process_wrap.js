// Starts children, and reports their ends to the event loop.

const { FAILURES, UV_EPERM, UV_ESRCH, toUv } = load('bindings/uv');
const { SIGNALS, watchChildren } = load('process/signals');
const loop = load('loop');

const NO_HANG = 1;
/** The host knows the languages by name, so these run even where no shell is installed. */
const LANGUAGES = { __proto__: null, node: 'js', python: 'python', python3: 'python', tsc: 'typescript' };
/** Where a child finds the channel of `fork`, since its descriptor 3 is the folder "/". */
const CHANNEL = 19;

const pack = (strings) => native.encodeUtf8(strings.map((each) => `${each}\0`).join(''));

function candidates(file, pairs) {
  const path = pairs.find((pair) => pair.startsWith('PATH='))?.slice(5) ?? '/usr/local/bin:/usr/bin:/bin';
  const found = file.includes('/') ? [file] : path.split(':').map((folder) => `${folder || '.'}/${file}`);
  const language = LANGUAGES[file.replace(/^\/usr\/bin\//, '')];
  return language ? [...found, `\x7fortet ${language}`] : found;
}

/** [our end, the child's end, whether we made the latter], with -1 for none. */
function connect({ type, fd, handle }, n) {
  if (type === 'ignore') return [-1, n > 2 ? -1 : native.open('dev/null', 2, 0), true];
  if (type === 'wrap') return [-1, handle.fd];
  if (type !== 'pipe' && type !== 'overlapped') return [-1, fd];
  const ends = native.pipe(n === 0 ? 1 : 0, n > 2);
  return n === 0 ? [ends[1], ends[0], true] : [...ends, true];
}

/** Returns the child's id or libuv's error, and our ends of its streams. */
function launch({ file, args, envPairs, cwd, stdio, detached, uid, gid }) {
  if ([uid, gid].some((id) => id != null && id !== 1000)) return [UV_EPERM, []];
  const links = stdio.map(connect);
  const table = links.map(([, theirs]) => theirs);
  const channel = stdio.findIndex(({ ipc }) => ipc);
  if (channel >= 0) [table[channel], table[CHANNEL]] = [-1, table[channel]];
  const pairs = envPairs.map((pair) => pair.replace(/^(NODE_CHANNEL_FD=).*/, `$1${CHANNEL}`));
  const folder = native.encodeUtf8(load('path').resolve(load('process').cwd(), `${cwd ?? ''}`));
  const rest = [pack(args), pack(pairs), new Uint8Array(Int32Array.from(table, (fd) => fd ?? -1).buffer)];
  const { EACCES, ENOENT, ENOTDIR } = FAILURES;
  let result = links.find(([ours]) => ours < -1)?.[0] ?? ENOENT;
  for (const path of result === ENOENT ? candidates(file, pairs) : []) {
    const tried = native.launch(folder, native.encodeUtf8(path), ...rest, detached ? 0 : -1);
    if (tried !== ENOENT && tried !== ENOTDIR) result = tried;
    if (result !== ENOENT && result !== EACCES) break;
  }
  for (const [, theirs, isMade] of links) if (isMade && theirs >= 0) native.close(theirs);
  return [toUv(result), links.map(([ours]) => ours)];
}

/** [exit code, signal's name], or undefined while it runs. */
function reap(pid, waits) {
  const [result, status] = native.waitpid(pid, waits ? 0 : NO_HANG);
  if (result === 0) return undefined;
  return status & 127 ? [0, SIGNALS[(status & 127) - 1]] : [status >> 8, ''];
}

const children = new Set();

function reapAll() {
  for (const child of children) {
    const ending = reap(child.pid);
    if (!ending) continue;
    child.close();
    loop.soon(() => child.onexit(...ending));
  }
}

class Process {
  #watch;

  spawn(options) {
    watchChildren(reapAll);
    const [result, ends] = launch(options);
    ends.forEach((fd, n) => fd >= 0 && (options.stdio[n].handle.fd = fd));
    if (result < 0) return result;
    this.pid = result;
    this.onexit = loop.inheriting(this.onexit);
    this.#watch = loop.watch(-1, false, () => {}, true, () => this.close());
    children.add(this);
    return 0;
  }

  kill(signal) {
    return children.has(this) ? toUv(native.kill(this.pid, signal)) : UV_ESRCH;
  }

  #hold(holds) {
    native.wake();
    if (this.#watch) this.#watch.holds = holds;
  }

  ref() {
    this.#hold(true);
  }

  unref() {
    this.#hold(false);
  }

  close() {
    loop.unwatch(this.#watch);
    children.delete(this);
    if (!children.size) watchChildren(undefined);
  }
}

return { Process, launch, reap };
