// structuredClone.

const { coded } = load('basics');
const { Blob } = load('internal/blob');
const { DOMException } = load('node');

const ERRORS = {
  __proto__: null,
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
};
const BOXES = { __proto__: null, Number, String, Boolean, BigInt };
const VIEWS = {
  ...{
    __proto__: null,
    DataView,
    Int8Array,
    Uint8Array,
    Uint8ClampedArray,
    Int16Array,
    Uint16Array,
  },
  ...{
    Int32Array,
    Uint32Array,
    BigInt64Array,
    BigUint64Array,
    Float16Array,
    Float32Array,
    Float64Array,
  },
};

function refuse(value, kind) {
  const shown =
    typeof value === 'object' ? `#<${kind === 'Proxy' ? 'Object' : kind}>` : String(value);
  return new DOMException(`${shown} could not be cloned.`, 'DataCloneError');
}

function define(target, key, value, enumerable = true) {
  Object.defineProperty(target, key, { value, enumerable, writable: true, configurable: true });
}

/** The copy of `value`, without the other values that it holds. */
function shellOf(value, kind, copies) {
  if (kind === 'Object') return value instanceof Blob || value instanceof DOMException ? value : {};
  if (kind === 'Array') return new Array(value.length);
  if (kind === 'Map') return new Map();
  if (kind === 'Set') return new Set();
  if (kind === 'Date') return new Date(value);
  if (kind === 'RegExp') return new RegExp(value.source, value.flags);
  if (kind === 'ArrayBuffer') return value.slice(0);
  if (kind === 'SharedArrayBuffer') return value;
  if (kind in BOXES) return Object(BOXES[kind].prototype.valueOf.call(value));
  if (Object.hasOwn(VIEWS, kind)) {
    return new VIEWS[kind](
      copy(value.buffer, copies),
      value.byteOffset,
      value.length ?? value.byteLength,
    );
  }
  if (kind !== 'Error') throw refuse(value, kind);
  const error = new (ERRORS[value.name] ?? Error)(value.message);
  error.stack = value.stack;
  return error;
}

const copy = (value, copies) => native.clone(value, copies, copyOther);

/** For a symbol, or an object that is not plain and has no copy yet. */
function copyOther(value, copies) {
  if (typeof value === 'symbol') throw refuse(value);
  const kind = native.classOf(value);
  const result = shellOf(value, kind, copies);
  copies.set(value, result);
  if (result === value) return result;
  if (kind === 'Object' || kind === 'Array') {
    for (const key of Object.keys(value)) {
      if (key === '__proto__') define(result, key, copy(value[key], copies));
      else result[key] = copy(value[key], copies);
    }
  } else if (kind === 'Map') {
    for (const [key, item] of value) result.set(copy(key, copies), copy(item, copies));
  } else if (kind === 'Set') {
    for (const item of value) result.add(copy(item, copies));
  } else if (kind === 'Error' && Object.hasOwn(value, 'cause')) {
    define(result, 'cause', copy(value.cause, copies), false);
  }
  return result;
}

function structuredClone(value, options = undefined) {
  if (arguments.length === 0) {
    throw coded(TypeError, 'ERR_MISSING_ARGS', 'The value argument must be specified');
  }
  const result = copy(value, new Map());
  for (const buffer of options?.transfer ?? []) buffer.transfer(0);
  return result;
}

return { structuredClone };
