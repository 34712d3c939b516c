// process. Each run is one process: its listeners, exit code and standard input end with it.

const { expectType, hidden, resets, tag } = load('basics');
const { EventEmitter } = load('events');
const { ReadStream, WriteStream } = load('streams');
const { followLocale, followZone } = load('intl/local');
const { handlers, nextTick } = load('loop');
const { performance } = load('performance');

const EXECUTABLE = '/usr/bin/node';
let directory = '/home/user';
let exitCode;
let isExiting = false;
let stdin;
let argv;
let argvRun;

function output(fd) {
  const write = (chunk) =>
    typeof chunk === 'string' ? native.print(fd, chunk) : load('fs').writeSync(fd, chunk);
  return Object.assign(new WriteStream({ write }), { fd });
}

function readInput() {
  while (handlers.awaitSignals?.(Infinity, false, 0));
  const bytes = new Uint8Array(65536);
  return bytes.subarray(0, load('fs').readSync(0, bytes));
}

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

const process = Object.defineProperties(
  new EventEmitter(),
  Object.getOwnPropertyDescriptors({
    title: 'node',
    // The release of node whose behaviour this library follows.
    version: 'v20.20.2',
    versions: { node: '20.20.2' },
    release: { name: 'node' },
    platform: 'linux',
    arch: 'wasm32',
    pid: 2,
    ppid: 1,
    execPath: EXECUTABLE,
    execArgv: [],
    argv0: 'node',
    env,
    stdout: output(1),
    stderr: output(2),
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
      native.wake();
      return (stdin ??= Object.assign(new ReadStream({ read: readInput }), { fd: 0 }));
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
    kill: (pid, signal) => load('signals').kill(pid, signal),
    cwd: () => directory,
    chdir(path) {
      const fs = load('fs');
      fs.readdirSync(path);
      directory = fs.realpathSync(path);
    },
    uptime: () => performance.now() / 1000,
    cpuUsage,
    resourceUsage,
    memoryUsage() {
      const size = native.memorySize();
      return {
        rss: size,
        heapTotal: size,
        heapUsed: native.heapUsed(),
        external: 0,
        arrayBuffers: 0,
      };
    },
    emitWarning(warning, type = 'Warning') {
      const text = warning instanceof Error ? `${warning}` : `${type.type ?? type}: ${warning}`;
      native.print(2, `${text}\n`);
    },
    getBuiltinModule: (name) => load('modules').builtin(name),
  }),
);
tag({ prototype: process }, 'process');

for (const name of ['on', 'addListener', 'prependListener']) {
  hidden(process, {
    [name](event, listener) {
      native.wake();
      if (typeof event === 'string' && event.startsWith('SIG')) load('signals').update(event);
      return EventEmitter.prototype[name].call(this, event, listener);
    },
  });
}

function announceExit() {
  if (isExiting) return;
  native.wake();
  isExiting = true;
  process.emit('exit', Number(exitCode ?? 0));
}

resets.push(() => {
  process.removeAllListeners();
  exitCode = stdin = undefined;
  isExiting = false;
  const changed = native.request('env');
  if (changed) {
    for (const name of Object.keys(variables)) delete variables[name];
    Object.assign(variables, changed);
    followZone(variables.TZ);
    followLocale(variables);
  }
});

const { stdout, stderr, cwd } = process;
const startIn = (folder) => (directory = folder);
return { announceExit, cwd, process, startIn, stderr, stdout };
