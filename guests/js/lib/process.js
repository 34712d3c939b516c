// process. Each run is one process: its listeners, exit code and standard input end with it.

const { expectType, hidden, lacking, resets, tag } = load('basics');
const { EventEmitter } = load('events');
const { initializeDebugEnv } = load('internal/util/debuglog');
const { emitWarning, onWarning } = load('internal/process/warning');
const { followLocale, followZone } = load('intl/local');
const { nextTick } = load('loop');
const { internalBinding, process } = load('node');
const { input, stderr, stdout } = load('process/stdio');

const EXECUTABLE = '/usr/bin/node';
let directory = '/home/user';
let exitCode;
let isExiting = false;
let argv;
let argvRun;

const variables = {};
const env = new Proxy(variables, {
  set: (target, name, value) => noteChange(name, Reflect.set(target, name, `${value}`)),
  deleteProperty: (target, name) => noteChange(name, Reflect.deleteProperty(target, name)),
});

function noteChange(name, result) {
  if (name === 'TZ') followZone(variables.TZ);
  return result;
}

// The host's count starts again when a snapshot is loaded, and this one must not go back.
let cpuTime = 0;
let cpuOffset = 0;

function cpuUsage(earlier) {
  const reading = Math.floor(native.usage()[0] / 1000);
  cpuOffset = Math.max(cpuOffset, cpuTime - reading);
  cpuTime = reading + cpuOffset;
  return { user: cpuTime - (earlier?.user ?? 0), system: 0 - (earlier?.system ?? 0) };
}

function resourceUsage() {
  const unused = `sharedMemorySize unsharedDataSize unsharedStackSize minorPageFault majorPageFault
    swappedOut fsRead fsWrite ipcSent ipcReceived signalsCount voluntaryContextSwitches
    involuntaryContextSwitches`;
  return {
    userCPUTime: cpuUsage().user,
    systemCPUTime: 0,
    maxRSS: native.memorySize() / 1024,
    ...Object.fromEntries(unused.split(/\s+/).map((name) => [name, 0])),
  };
}

function hrtime([seconds, nanoseconds] = [0, 0]) {
  const elapsed = hrtime.bigint() - BigInt(seconds) * 1000000000n - BigInt(nanoseconds);
  return [Number(elapsed / 1000000000n), Number(elapsed % 1000000000n)];
}
hrtime.bigint = () => BigInt(Math.round(native.now() * 1e6));

function umask(mask) {
  const old = native.umask(typeof mask === 'string' ? parseInt(mask, 8) : mask);
  if (mask === undefined) native.umask(old);
  return old;
}

function memoryUsage() {
  const size = native.memorySize();
  return { rss: size, heapTotal: size, heapUsed: native.heapUsed(), external: 0, arrayBuffers: 0 };
}
memoryUsage.rss = native.memorySize;

// jest calls this without `new`, as node's allows.
function Process() {}
Object.setPrototypeOf(Process.prototype, EventEmitter.prototype);
Object.defineProperty(Process, 'name', { value: 'process' });
EventEmitter.call(Object.setPrototypeOf(process, Process.prototype));
Object.defineProperties(
  process,
  Object.getOwnPropertyDescriptors({
    title: 'node',
    // The release of node whose behaviour this library follows.
    version: 'v20.20.2',
    release: { name: 'node' },
    arch: 'wasm32',
    pid: 2,
    ppid: 1,
    execPath: EXECUTABLE,
    execArgv: [],
    argv0: 'node',
    env,
    stdout,
    stderr,
    hrtime,
    nextTick,
    get argv() {
      if (argvRun !== native.runCount()) {
        process.argv = native.request('argv') ?? [
          EXECUTABLE,
          native.runName(),
          ...(native.request('args') ?? []),
        ];
      }
      return argv;
    },
    set argv(list) {
      argv = list;
      argvRun = native.runCount();
    },
    get stdin() {
      return input();
    },
    get exitCode() {
      return exitCode;
    },
    set exitCode(code) {
      if (code != null && !Number.isInteger(Number(code))) expectType(code, 'integer', 'code');
      native.wake();
      exitCode = code;
    },
    exit(code) {
      if (code !== undefined) process.exitCode = code;
      announceExit();
      native.exit(exitCode & 255);
    },
    kill: (pid, signal) => load('process/signals').kill(pid, signal),
    cwd: () => directory,
    chdir(path) {
      const fs = load('fs');
      fs.readdirSync(path);
      directory = fs.realpathSync(path);
    },
    uptime: () => internalBinding('performance').now() / 1000,
    ...{ cpuUsage, emitWarning, memoryUsage, resourceUsage, umask },
    ...Object.fromEntries(['uid', 'euid', 'gid', 'egid'].map((id) => [`get${id}`, () => 1000])),
    getgroups: () => [1000],
    constrainedMemory: () => native.capacity()[0],
    availableMemory: () => load('os').freemem(),
    config: { target_defaults: {}, variables: {} },
    features: { inspector: false, debug: false, uv: true, ipv6: true, tls: false },
    allowedNodeEnvironmentFlags: new Set(),
    report: {
      getReport: () => ({ header: { nodejsVersion: process.version }, sharedObjects: [] }),
    },
    abort: () => process.exit(134),
    binding: (name) => internalBinding(name),
    dlopen: lacking('A native addon'),
    openStdin: () => process.stdin.resume(),
    hasUncaughtExceptionCaptureCallback: () => false,
    setSourceMapsEnabled() {},
    loadEnvFile(path = '.env') {
      const text = load('fs').readFileSync(path, 'utf8');
      for (const [name, value] of Object.entries(load('util').parseEnv(text))) env[name] ??= value;
    },
    getBuiltinModule: (name) => load('modules').builtin(name),
  }),
);
tag({ prototype: process }, 'process');

for (const name of ['on', 'addListener', 'prependListener']) {
  hidden(process, {
    [name](event, listener) {
      native.wake();
      if (typeof event === 'string' && event.startsWith('SIG')) {
        load('process/signals').update(event);
      }
      return EventEmitter.prototype[name].call(this, event, listener);
    },
  });
}

// Warnings are shown by no listener, since each run starts with none.
hidden(process, {
  emit(name, ...values) {
    if (name === 'warning' && !load('node').options.get('--no-warnings')) onWarning(values[0]);
    return process._events[name] || name === 'error'
      ? EventEmitter.prototype.emit.call(this, name, ...values)
      : false;
  },
});
initializeDebugEnv();

/** Connects the channel of a process that child_process.fork has started. */
function joinParent() {
  const { NODE_CHANNEL_FD: fd, NODE_CHANNEL_SERIALIZATION_MODE: mode = 'json' } = variables;
  delete variables.NODE_CHANNEL_FD;
  delete variables.NODE_CHANNEL_SERIALIZATION_MODE;
  load('child_process')._forkChild(Number(fd), mode);
}

function announceExit() {
  if (isExiting) return;
  native.wake();
  isExiting = true;
  process.emit('exit', Number(exitCode ?? 0));
}

resets.push(() => {
  if (process._eventsCount) process.removeAllListeners();
  exitCode = undefined;
  isExiting = false;
  const changed = native.request('env');
  if (changed) {
    for (const name of Object.keys(variables)) delete variables[name];
    Object.assign(variables, changed);
    followZone(variables.TZ);
    followLocale(variables);
    initializeDebugEnv(variables.NODE_DEBUG);
    if (variables.NODE_CHANNEL_FD) joinParent();
  }
});

const { cwd } = process;
const startIn = (folder) => (directory = folder);
return { announceExit, cwd, process, startIn, stderr, stdout };
