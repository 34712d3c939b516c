// node:util.

const { coded, expectType, hidden, isBuffer } = load('basics');
const { format, formatWithOptions } = load('console');
const { TextDecoder, TextEncoder } = load('text');
const { process } = load('process');

const CUSTOM = Symbol.for('nodejs.util.promisify.custom');

function promisify(original) {
  if (expectType(original, 'function', 'original')[CUSTOM]) return original[CUSTOM];
  function promisified(...values) {
    return new Promise((resolve, reject) => {
      original.call(this, ...values, (error, result) => (error ? reject(error) : resolve(result)));
    });
  }
  return Object.defineProperty(promisified, 'name', { value: original.name });
}
promisify.custom = CUSTOM;

const callbackify = (original) =>
  function callbackified(...values) {
    const callback = values.pop();
    Reflect.apply(original, this, values).then(
      (result) => process.nextTick(callback, null, result),
      (error) => process.nextTick(callback, error),
    );
  };

function deprecate(original, message) {
  let hasWarned = false;
  return function deprecated(...values) {
    if (!hasWarned) process.emitWarning(message, 'DeprecationWarning');
    hasWarned = true;
    return Reflect.apply(original, this, values);
  };
}

function parseArgs({
  args = process.argv.slice(2),
  options = {},
  strict = true,
  allowPositionals = !strict,
} = {}) {
  const refuse = (code, message) => {
    if (strict) throw coded(TypeError, `ERR_PARSE_ARGS_${code}`, message);
  };
  const values = Object.create(null);
  const positionals = [];
  const queue = [...args];
  const take = (name, written, attached) => {
    const option = Object.hasOwn(options, name) ? options[name] : undefined;
    if (!option) refuse('UNKNOWN_OPTION', `Unknown option '${written}'`);
    const value = attached ?? (option?.type === 'string' ? queue.shift() : undefined) ?? true;
    if (option && typeof value !== option.type) {
      const problem = value === true ? "<value>' argument missing" : "' does not take an argument";
      refuse('INVALID_OPTION_VALUE', `Option '${written}${value === true ? ' ' : ''}${problem}`);
    }
    values[name] = option?.multiple ? [...(values[name] ?? []), value] : value;
  };
  while (queue.length) {
    const word = queue.shift();
    if (word === '--') {
      positionals.push(...queue.splice(0));
    } else if (word.startsWith('--')) {
      const [, name, attached] = word.match(/^--([^=]*)(?:=(.*))?$/s);
      take(name, `--${name}`, attached);
    } else if (word[0] === '-' && word.length > 1) {
      const name = Object.keys(options).find((key) => options[key].short === word[1]) ?? word[1];
      const takesRest = word.length > 2 && options[name]?.type === 'string';
      take(name, word.slice(0, 2), takesRest ? word.slice(2) : undefined);
      if (word.length > 2 && !takesRest) queue.unshift(`-${word.slice(2)}`);
    } else {
      positionals.push(word);
    }
  }
  if (positionals.length && !allowPositionals) {
    const message = `Unexpected argument '${positionals[0]}'. This command does not take positional arguments`;
    refuse('UNEXPECTED_POSITIONAL', message);
  }
  for (const [name, option] of Object.entries(options)) {
    if (option.default !== undefined) values[name] ??= option.default;
  }
  return { values, positionals };
}

const isOf =
  (...kinds) =>
  (value) =>
    kinds.includes(native.classOf(value));
const SAME_NAME = `ArrayBuffer AsyncFunction BigInt64Array BigUint64Array DataView Date Float32Array
Float64Array Int16Array Int32Array Int8Array Map Promise Proxy RegExp Set SharedArrayBuffer Uint16Array
Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakSet`;

const types = {
  ...Object.fromEntries(SAME_NAME.split(/\s/).map((kind) => [`is${kind}`, isOf(kind)])),
  isAnyArrayBuffer: isBuffer,
  isArgumentsObject: isOf('Arguments'),
  isArrayBufferView: ArrayBuffer.isView,
  isBoxedPrimitive: isOf('Number', 'String', 'Boolean', 'BigInt', 'Symbol'),
  isGeneratorFunction: isOf('GeneratorFunction', 'AsyncGeneratorFunction'),
  isGeneratorObject: isOf('Generator', 'AsyncGenerator'),
  isMapIterator: isOf('Map Iterator'),
  isNativeError: isOf('Error'),
  isSetIterator: isOf('Set Iterator'),
  isTypedArray: (value) => ArrayBuffer.isView(value) && !types.isDataView(value),
};

return {
  ...{ TextDecoder, TextEncoder, callbackify, deprecate, format, formatWithOptions, parseArgs },
  ...{ promisify, types, isArray: Array.isArray },
  inherits(child, parent) {
    hidden(child, { super_: parent });
    Object.setPrototypeOf(child.prototype, parent.prototype);
  },
  inspect: load('inspect').inspect,
  isDeepStrictEqual: load('equal').isDeepStrictEqual,
  stripVTControlCharacters: load('layout').withoutColours,
};
