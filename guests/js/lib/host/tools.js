// `tools`: the host's functions. Nothing about them is kept, as a fork may be given others.

const { INSPECT, hidden } = load('basics');
const loop = load('loop');

const errorTypes = new Map(Object.entries({ Error, TypeError, RangeError, SyntaxError }));

const withResolvers = Promise.withResolvers.bind(Promise);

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
  if (typeof value !== 'object' || native.classOf(value) !== 'Object') return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

function messageFor(name, values) {
  while (values.length && values[values.length - 1] === undefined) values.pop();
  const message =
    values.length === 1 && isPlain(values[0])
      ? { kind: 'tool', name, args: values[0] }
      : { kind: 'tool', name, positional: values };
  // Only the host knows whether this is its search for tools.
  if (name.startsWith('search')) message.notation = 'typescript';
  return message;
}

function call(name, values) {
  const frames = native.frames();
  const { promise, resolve, reject } = withResolvers();
  try {
    loop.callHost(messageFor(name, values), (answer) =>
      answer.error ? reject(errorFrom(answer.error, frames)) : resolve(answer.value),
    );
  } catch (error) {
    reject(error);
  }
  return promise;
}

function list() {
  const { value, error } = native.awaitAnswer(native.startCall({ kind: 'tools' }), Infinity);
  if (error) throw errorFrom(error, native.frames());
  return value;
}

const isListed = (name) => typeof name === 'string' && list().some((tool) => tool.name === name);

// A function holds only its name, so it is right for any fork.
const functions = new Map();
const functionFor = (name) => ({ [name]: (...values) => call(name, values) })[name];
const toolNamed = (name) => functions.getOrInsertComputed(name, functionFor);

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
