// What util.inspect and its like need to see inside values.

const { callerLocation } = load('bindings/errors');

const [ONLY_ENUMERABLE, SKIP_SYMBOLS] = [2, 16];
const { propertyIsEnumerable } = Object.prototype;

function getOwnNonIndexProperties(object, filter) {
  const keys = native.namedKeys(object);
  const shown = filter & ONLY_ENUMERABLE ? keys.filter((key) => propertyIsEnumerable.call(object, key)) : keys;
  if (!shown.length) return shown;
  const symbols = filter & SKIP_SYMBOLS ? [] : shown.filter((key) => typeof key === 'symbol');
  return [...shown.filter((key) => typeof key === 'string'), ...symbols];
}

function previewEntries(object, tellsKind) {
  const type = native.classOf(object);
  if (!type.endsWith('Iterator')) return [];
  const [KEYS, ENTRIES] = [0, 2];
  const [kind, items] = native.iteratorParts(object);
  const isSet = type === 'Set Iterator';
  const entries =
    kind === ENTRIES
      ? items.map((item, at) => (isSet ? items[at & ~1] : item))
      : items.filter((item, at) => at % 2 === (isSet || kind === KEYS ? 0 : 1));
  return tellsKind ? [entries, kind === ENTRIES] : entries;
}

function getProxyDetails(value, withHandler = true) {
  if (native.classOf(value) !== 'Proxy') return undefined;
  const target = native.proxyTarget(value);
  return withHandler ? [target, target && {}] : target;
}

const ENTRY =
  /^[ \t]*(?:export[ \t]+)?([^\s=#]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|`([^`]*)`|([^#\n]*))/gm;

function parseEnv(text) {
  const entries = [...text.replaceAll('\r', '').matchAll(ENTRY)].map(
    ([, name, double, single, back, bare]) => [
      name,
      double?.replaceAll('\\n', '\n') ?? single ?? back ?? bare.trim(),
    ],
  );
  return Object.fromEntries(entries.sort(([a], [b]) => (a > b) - (a < b)));
}

function guessHandleType(fd) {
  const [TCP, FILE, PIPE, INVALID] = [0, 3, 4, 6];
  const bytes = new Uint8Array(64);
  if (native.fstat(fd, bytes) < 0) return INVALID;
  if (bytes[16] === 4) return FILE;
  return native.socketName(fd, false, bytes) > 0 && bytes[0] !== 1 ? TCP : PIPE;
}

function getCallerLocation() {
  const [file, line, column] = callerLocation() ?? [];
  return file && [line, column, file];
}

return {
  ...{ getCallerLocation, getOwnNonIndexProperties, getProxyDetails, guessHandleType, parseEnv },
  previewEntries,
  constants: { ALL_PROPERTIES: 0, ONLY_ENUMERABLE, SKIP_SYMBOLS, kPending: 0, kFulfilled: 1, kRejected: 2 },
  privateSymbols: load('node').internalBinding('symbols'),
  getConstructorName: (object) => native.classOf(object),
  getPromiseDetails: native.promiseParts,
  isArrayBufferDetached: (buffer) => buffer?.detached === true,
  isInsideNodeModules: () => /^[^\n]*\/node_modules\//.test(native.frames().slice(1)),
};
