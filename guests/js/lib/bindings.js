// The small ones of node's bindings, by name. The others each have a file in lib/bindings/.

const { process, DOMException } = load('node');

const nothing = () => {};
const numbered = (prefix, names) =>
  Object.fromEntries(names.split(' ').map((name, at) => [prefix + name, at]));

function types() {
  const kinds = {
    isArgumentsObject: 'Arguments',
    isAnyArrayBuffer: 'ArrayBuffer|SharedArrayBuffer',
    isAsyncFunction: 'AsyncFunction|AsyncGeneratorFunction',
    isBoxedPrimitive: 'BigInt|Boolean|Number|String|Symbol',
    isExternal: '',
    isGeneratorFunction: 'GeneratorFunction|AsyncGeneratorFunction',
    isGeneratorObject: 'Generator|AsyncGenerator',
    isMapIterator: 'Map Iterator',
    isModuleNamespaceObject: 'Module',
    isNativeError: 'Error',
    isSetIterator: 'Set Iterator',
  };
  const plain = 'ArrayBuffer DataView Date Map Promise Proxy RegExp Set SharedArrayBuffer WeakMap WeakSet';
  for (const kind of plain.split(' ')) kinds[`is${kind}`] = kind;
  for (const kind of kinds.isBoxedPrimitive.split('|')) kinds[`is${kind}Object`] = kind;
  const { classOf } = native;
  const testFor = (list) =>
    list.length > 1 ? (value) => list.includes(classOf(value)) : (value) => classOf(value) === list[0];
  return Object.fromEntries(
    Object.entries(kinds).map(([name, list]) => [name, testFor(list.split('|'))]),
  );
}

/** The clock starts at its first reading, since the golden image has no time. */
function performance() {
  let origin;
  let wallOrigin;
  function now() {
    const time = native.now();
    if (origin === undefined) [origin, wallOrigin] = [time - 0.001, Date.now()];
    return time - origin;
  }
  const milestones =
    'TIME_ORIGIN_TIMESTAMP TIME_ORIGIN ENVIRONMENT NODE_START V8_START LOOP_START LOOP_EXIT BOOTSTRAP_COMPLETE';
  return {
    now,
    constants: {
      ...numbered('NODE_PERFORMANCE_MILESTONE_', milestones),
      ...numbered('NODE_PERFORMANCE_ENTRY_TYPE_', 'GC HTTP HTTP2 NET DNS'),
    },
    milestones: Object.defineProperty([0, 0, 0, 0, 0, 0, -1, 0], 0, {
      get: () => now() && wallOrigin * 1000,
    }),
    observerCounts: new Uint32Array(5),
    loopIdleTime: () => 0,
    setupObservers: nothing,
    installGarbageCollectionTracking: nothing,
    removeGarbageCollectionTracking: nothing,
  };
}

function symbols() {
  const made = new Map();
  const get = (target, name) => made.getOrInsertComputed(name, Symbol);
  return new Proxy({}, { get, setPrototypeOf: () => true });
}

return {
  __proto__: null,
  cells: () => load('process/cells'),
  config: () => ({ hasIntl: true, hasInspector: false, hasOpenSSL: true }),
  credentials: () => ({ safeGetenv: (name) => process.env[name] }),
  fs_dir: () => load('bindings/fs').folders,
  fs_event_wrap: () => ({ FSEvent: load('builtins/watchers').FSEvent }),
  gate: () => load('web/connections'),
  messaging: () => ({
    DOMException,
    structuredClone: (...values) => load('web/clone').structuredClone(...values),
  }),
  mksnapshot: () => ({ isBuildingSnapshotBuffer: [0], setSerializeCallback: nothing, setDeserializeCallback: nothing }),
  performance,
  symbols,
  trace_events: () => ({ trace: nothing, getCategoryEnabledBuffer: () => [0] }),
  tty_wrap: () => ({ isTTY: () => false }),
  types,
};
