// What takes the place of the modules that library.py leaves out of node's library, by their names.

const { coded, lacking } = load('basics');
const { internalBinding, options, process, require, requirePackage } = load('node');
const loop = load('loop');

const nothing = () => {};

/** A module that can be required, and whose listed functions refuse to be called. */
const without = (id, names, rest) => ({
  ...Object.fromEntries(names.split(' ').map((name) => [name, lacking(`${id}.${name}`)])),
  ...rest,
});

function resolveName(hostname, settings) {
  const { all, family: wanted } = typeof settings === 'number' ? { family: settings } : (settings ?? {});
  const { isIP } = require('internal/net');
  const local = wanted === 6 ? '::1' : '127.0.0.1';
  const address = load('addresses').isLocalName(hostname) ? local : hostname;
  const found = { address, family: isIP(address) };
  if (found.family) return all ? [found] : found;
  const why = 'only the loopback has names here; fetch and http.request reach other hosts';
  const error = coded(Error, 'ENOTFOUND', `getaddrinfo ENOTFOUND ${hostname}: ${why}`);
  throw Object.assign(error, { errno: -3008, syscall: 'getaddrinfo', hostname });
}

const QUERIES = 'Resolver lookupService resolve resolve4 resolve6 resolveMx resolveSrv resolveTxt reverse';

function dns() {
  const promises = require('dns/promises');
  function lookup(hostname, settings, callback = settings) {
    promises.lookup(hostname, settings).then(
      (found) =>
        loop.nextTick(callback, null, ...(found.address ? [found.address, found.family] : [found])),
      (error) => loop.nextTick(callback, error),
    );
  }
  lookup[require('util').promisify.custom] = promises.lookup;
  const flags = { ADDRCONFIG: 32, ALL: 16, V4MAPPED: 8 };
  const order = { getDefaultResultOrder: () => 'verbatim', setDefaultResultOrder: nothing };
  return without('dns', QUERIES, { ...flags, ...order, getServers: () => [], lookup, promises });
}

function internalTimers() {
  const { setTimeout } = load('builtins/timers').timers;
  const TIMEOUT_MAX = 2 ** 31 - 1;
  return {
    TIMEOUT_MAX,
    kTimeout: Symbol('timeout'),
    setUnrefTimeout: (callback, delay) => setTimeout(callback, delay).unref(),
    getTimerDuration(delay, name) {
      require('internal/validators').validateNumber(delay, name, 0);
      return Math.min(delay, TIMEOUT_MAX);
    },
  };
}

function internalHooks() {
  const symbols = internalBinding('symbols');
  return {
    symbols,
    defaultTriggerAsyncIdScope: (id, callback, ...values) => callback(...values),
    getOrSetAsyncId: () => 0,
    newAsyncId: () => 0,
  };
}

function transferables() {
  const names = ['kClone', 'kDeserialize', 'kTransfer', 'kTransferList'];
  return {
    ...Object.fromEntries(names.map((name) => [name, Symbol(name)])),
    JSTransferable: class {},
    makeTransferable: (object) => object,
  };
}

const HEAP_FIELDS = `total_heap_size total_heap_size_executable total_physical_size
  total_available_size used_heap_size heap_size_limit malloced_memory peak_malloced_memory
  does_zap_garbage number_of_native_contexts number_of_detached_contexts total_global_handles_size
  used_global_handles_size external_memory`.split(/\s+/);

function v8() {
  const getHeapStatistics = () => ({
    ...Object.fromEntries(HEAP_FIELDS.map((name) => [name, 0])),
    total_heap_size: native.memorySize(),
    total_physical_size: native.memorySize(),
    total_available_size: process.availableMemory(),
    used_heap_size: native.heapUsed(),
    heap_size_limit: native.capacity()[0],
  });
  return without('v8', 'GCProfiler getHeapSnapshot takeCoverage writeHeapSnapshot', {
    ...load('builtins/serializer'),
    getHeapStatistics,
    getHeapSpaceStatistics: () => [],
    cachedDataVersionTag: () => 0,
    setFlagsFromString: nothing,
    startupSnapshot: require('internal/v8/startup_snapshot').namespace,
  });
}

/** One can be made but not used. `got` makes one as it loads, to reach a class of node's. */
function tlsSocket() {
  const refuse = lacking('tls.TLSSocket');
  return class TLSSocket extends require('stream').Duplex {
    _handle = { _parentWrap: { constructor: refuse } };
    _read = refuse;
    _write = refuse;
    connect = refuse;
  };
}

const PSEUDO_HEADERS = ['authority', 'method', 'path', 'scheme', 'status'];

return {
  __proto__: null,
  async_hooks: () => load('builtins/async_hooks'),
  cluster: () => without('cluster', 'fork setupPrimary', { isMaster: true, isPrimary: true, isWorker: false }),
  console: () => load('builtins/console').console,
  dns,
  'dns/promises': () =>
    without('dns', QUERIES, { lookup: async (...values) => resolveName(...values) }),
  domain: () => without('domain', 'Domain create', { active: null }),
  http2: () =>
    without('http2', 'Http2ServerRequest Http2ServerResponse connect createSecureServer createServer', {
      constants: Object.fromEntries(
        PSEUDO_HEADERS.map((name) => [`HTTP2_HEADER_${name.toUpperCase()}`, `:${name}`]),
      ),
    }),
  inspector: () => without('inspector', 'Session open', { close: nothing, url: nothing }),
  process: () => process,
  repl: () => without('repl', 'REPLServer start'),
  timers: () => ({ ...load('builtins/timers').timers, promises: load('builtins/timers').promises }),
  'timers/promises': () => load('builtins/timers').promises,
  tls: () =>
    without('tls', 'Server checkServerIdentity connect createSecureContext createServer', {
      DEFAULT_CIPHERS: '',
      TLSSocket: tlsSocket(),
      rootCertificates: [],
    }),
  v8,
  worker_threads: () =>
    without('worker_threads', 'Worker', {
      ...load('web/channels'),
      ...{ isMainThread: true, parentPort: null, threadId: 0, workerData: null, resourceLimits: {} },
      markAsUntransferable: nothing,
    }),
  'internal/async_hooks': internalHooks,
  'internal/bootstrap/realm': () => ({ BuiltinModule: { exists: () => false } }),
  'internal/deps/minimatch/index': () => requirePackage('minimatch/dist/commonjs'),
  'internal/modules/cjs/loader': () => load('modules/commonjs'),
  'internal/modules/esm/loader': () => ({
    getOrInitializeCascadedLoader: () => ({ import: async (name) => load('modules').require(name) }),
  }),
  'internal/modules/esm/utils': () => ({ registerModule: nothing }),
  'internal/options': () => ({ getOptionValue: (name) => options.get(name) }),
  'internal/process/permission': () => ({ isEnabled: () => false }),
  'internal/process/pre_execution': () => ({
    markBootstrapComplete: nothing,
    prepareMainThreadExecution: nothing,
  }),
  'internal/process/task_queues': () => load('node'),
  'internal/timers': internalTimers,
  'internal/vm/module': () => ({ importModuleDynamicallyWrap: nothing }),
  'internal/worker/io': () => load('web/channels'),
  'internal/worker/js_transferable': transferables,
};
