// Small helpers that the other files share.

/** Defines properties as the language's own are: writable and not enumerable. */
function hidden(target, properties) {
  for (const key of Reflect.ownKeys(properties)) {
    const property = Object.getOwnPropertyDescriptor(properties, key);
    Object.defineProperty(target, key, { ...property, enumerable: false });
  }
  return target;
}

function tag(type, name = type.name) {
  Object.defineProperty(type.prototype, Symbol.toStringTag, { value: name, configurable: true });
}

function coded(Type, code, message) {
  const error = new Type(message);
  error.code = code;
  return error;
}

function wrongType(name, expected, value) {
  return new (load('internal/errors').codes.ERR_INVALID_ARG_TYPE)(name, expected, value);
}

function expectType(value, type, name) {
  if (typeof value !== type) throw wrongType(name, type, value);
  return value;
}

function unsupported(what, Type = Error) {
  return coded(Type, 'ERR_NOT_SUPPORTED', `${what} is not supported in this sandbox`);
}

/** A function or class that refuses to be used. */
const lacking = (what) =>
  function refuse() {
    throw unsupported(what);
  };

/** Defines a property whose value is made when it is first read. */
function lazily(target, name, make, enumerable = false) {
  const set = (value) =>
    Object.defineProperty(target, name, { value, enumerable, writable: true, configurable: true });
  Object.defineProperty(target, name, {
    get: () => set(make())[name],
    set,
    enumerable,
    configurable: true,
  });
}

const isObject = (value) => Object(value) === value;
const isBuffer = (value) => native.classOf(value)?.endsWith('ArrayBuffer') ?? false;

/** The bytes of an ArrayBuffer or of a view, without copying. */
function bytesOf(value, name = 'data') {
  if (ArrayBuffer.isView(value)) {
    return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  }
  if (isBuffer(value)) return new Uint8Array(value);
  throw wrongType(name, ['string', 'Buffer', 'TypedArray', 'DataView'], value);
}

function joinBytes(parts, length = parts.reduce((sum, part) => sum + part.length, 0)) {
  const joined = new Uint8Array(length);
  let offset = 0;
  for (const part of parts) {
    if (offset >= length) break;
    joined.set(offset + part.length > length ? part.subarray(0, length - offset) : part, offset);
    offset += part.length;
  }
  return joined;
}

const INSPECT = Symbol.for('nodejs.util.inspect.custom');

/** Has the named properties, which may be getters, stand for an instance when it is shown. */
function showAs(type, names) {
  hidden(type.prototype, {
    [INSPECT](depth, options, inspect) {
      if (depth < 0) return `[${type.name}]`;
      const view = Object.fromEntries(names.map((name) => [name, this[name]]));
      return `${this.constructor.name} ${inspect(view, { ...options, depth })}`;
    },
  });
}

/** What to do before a run, to undo what the one before it left. */
const resets = [];

/** A script that awaits gives its last value under this key: see patches.py. */
const WRAPPED = '<ret>';
const lastValue = (last) => (isObject(last) && Object.hasOwn(last, WRAPPED) ? last[WRAPPED] : last);

return {
  INSPECT,
  bytesOf,
  coded,
  expectType,
  hidden,
  isBuffer,
  isObject,
  lastValue,
  joinBytes,
  lacking,
  lazily,
  resets,
  showAs,
  tag,
  unsupported,
  wrongType,
};
