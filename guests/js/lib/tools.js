// `tools`: the host's functions. Nothing about them is kept, as a fork may be given others.

const { INSPECT, hidden } = load('basics');
const loop = load('loop');

const errorTypes = new Map(Object.entries({ Error, TypeError, RangeError, SyntaxError }));

function errorType(name) {
  const Type = { [name]: class extends Error {} }[name];
  hidden(Type.prototype, { name });
  return Type;
}

/** `frames` are those of the call, since the answer arrives with none of the user's on the stack. */
function errorFrom({ type, message }, frames) {
  const error = new (errorTypes.getOrInsertComputed(type, errorType))(message);
  error.stack = `${type}: ${message}${frames}`;
  return error;
}

function isPlain(value) {
  return (
    native.classOf(value) === 'Object' &&
    [Object.prototype, null].includes(Object.getPrototypeOf(value))
  );
}

function call(name, values) {
  const frames = native.frames();
  return new Promise((resolve, reject) => {
    while (values.length && values.at(-1) === undefined) values.pop();
    const isNamed = values.length === 0 || (values.length === 1 && isPlain(values[0]));
    const message = isNamed
      ? { kind: 'tool', name, args: values[0] ?? {} }
      : { kind: 'tool', name, args: {}, positional: values };
    loop.callHost(message, ({ value, error }) =>
      error ? reject(errorFrom(error, frames)) : resolve(value),
    );
  });
}

function list() {
  const { value, error } = native.awaitAnswer(native.startCall({ kind: 'tools' }), Infinity);
  if (error) throw errorFrom(error, native.frames());
  return value;
}

const isListed = (name) => typeof name === 'string' && list().some((tool) => tool.name === name);
const toolNamed = (name) => ({ [name]: (...values) => call(name, values) })[name];

// The language and libraries look for these on any object. Other names need no check: the host
// answers a wrong one with ToolNotFound.
const isProbe = (name) => name === 'then' || name === 'toJSON' || name in Object.prototype;

const target = {};
Object.setPrototypeOf(target, { [INSPECT]: () => ({ ...tools }) });

const tools = new Proxy(target, {
  get: (_, name) =>
    typeof name === 'symbol' || (isProbe(name) && !isListed(name)) ? target[name] : toolNamed(name),
  has: (_, name) => isListed(name),
  ownKeys: () => list().map((tool) => tool.name),
  getOwnPropertyDescriptor: (_, name) =>
    isListed(name) ? { value: toolNamed(name), enumerable: true, configurable: true } : undefined,
  set: () => false,
});

return { errorFrom, tools };
