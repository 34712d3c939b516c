// The modules that programs can require, by name.

const { Buffer } = load('buffer');
const { process } = load('process');
const { timers, promises } = load('timers');
const { readline } = load('readline');
const { assert } = load('assert');
const { Blob, File } = load('blob');
const fs = load('fs');
const path = load('path');
const util = load('util');

const os = {
  EOL: '\n',
  devNull: '/dev/null',
  arch: () => process.arch,
  availableParallelism: () => 1,
  cpus: () => [
    { model: 'WebAssembly', speed: 0, times: { user: 0, nice: 0, sys: 0, idle: 0, irq: 0 } },
  ],
  constants: { signals: Object.fromEntries(load('signals').SIGNALS.map((name, at) => [name, at + 1])) },
  endianness: () => 'LE',
  freemem() {
    const [total, used] = native.capacity();
    return total - used;
  },
  homedir: () => process.env.HOME ?? '/home/user',
  hostname: () => 'sandbox',
  loadavg: () => [0, 0, 0],
  machine: () => process.arch,
  networkInterfaces: () => ({}),
  platform: () => process.platform,
  release: () => '6.0.0-ortet',
  tmpdir: () => process.env.TMPDIR ?? '/tmp',
  totalmem: () => native.capacity()[0],
  type: () => 'Linux',
  uptime: process.uptime,
  userInfo: () => ({ uid: 1000, gid: 1000, username: 'user', homedir: '/home/user', shell: null }),
};

return {
  assert,
  'assert/strict': assert.strict,
  buffer: {
    Blob,
    Buffer,
    File,
    atob,
    btoa,
    isUtf8: (bytes) => native.decodeUtf8(bytes, true) !== undefined,
  },
  child_process: load('children'),
  console: load('console').console,
  crypto: load('crypto').nodeCrypto,
  events: load('events').EventEmitter,
  fs,
  'fs/promises': fs.promises,
  os,
  path,
  'path/posix': path,
  perf_hooks: load('performance'),
  process,
  querystring: load('query').querystring,
  readline,
  'readline/promises': readline.promises,
  timers: { ...timers, promises },
  'timers/promises': promises,
  url: load('url'),
  util,
  'util/types': util.types,
};
