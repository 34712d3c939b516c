// node:vm. A context is a realm of the engine's, whose globals forward to the program's object.

const { hidden } = load('basics');
const { contextify_context_private_symbol: CONTEXT, vm_context_no_contextify: DONT_CONTEXTIFY } =
  load('node').internalBinding('symbols');

const TIDY = `
  delete Error.prototype.stack;
  for (const name of ['DOMException', 'atob', 'btoa', 'performance', 'queueMicrotask']) {
    delete globalThis[name];
  }
  globalThis`;

const FORBID_EVAL = `{
  const refuse = () => {
    throw new EvalError('Code generation from strings disallowed for this context');
  };
  const kinds = [function () {}, function* () {}, async function () {}, async function* () {}];
  for (const { prototype, name } of kinds.map((each) => each.constructor)) {
    const value = Object.assign(function () { refuse(); }, { prototype });
    Object.defineProperty(value, 'name', { value: name });
    Object.defineProperty(prototype, 'constructor', { value });
  }
  Function = Function.prototype.constructor;
  globalThis.eval = (code) => (typeof code === 'string' ? refuse() : code);
}`;

/** Gives a realm the methods that lib/ has replaced in the first one. */
function furnish(global) {
  for (const type of [Array, BigInt, Date, Number, String]) {
    for (const name of Object.getOwnPropertyNames(type.prototype)) {
      if (/^(toLocale|localeCompare)/.test(name) || (type === Date && /^to(Time)?String/.test(name))) {
        hidden(global[type.name].prototype, { [name]: type.prototype[name] });
      }
    }
  }
  load('callsites').completeCallSites(global.Error);
  // As in node, a context's own console prints nothing.
  const silent = Object.keys(load('builtins/console').console).map((name) => [name, () => {}]);
  hidden(global, { Intl: globalThis.Intl, console: Object.fromEntries(silent) });
}

/** `timeout` is -1 for none. Running out of time runs no `catch` and no `finally` of the script's. */
function evaluateWithin(timeout, script, { realm, runsJobs } = {}) {
  let value;
  const run = () => {
    value = native.evaluateIn(realm, ...script);
    if (runsJobs) native.runJobsIn(realm);
  };
  if (timeout < 0 ? run() : native.timesOut(timeout, run)) {
    const message = `Script execution timed out after ${timeout}ms`;
    throw Object.assign(new Error(message), { code: 'ERR_SCRIPT_EXECUTION_TIMEOUT' });
  }
  return value;
}

class Context {
  #object;
  /** By name: the getter that forwards it, or the value that it had when we last looked. */
  #known = new Map();

  constructor(object, allowsEval, runsJobs) {
    Object.assign(this, { realm: native.newRealm(), runsJobs });
    if (!allowsEval) native.evaluateIn(this.realm, FORBID_EVAL, 'node:vm', 1);
    this.global = native.evaluateIn(this.realm, TIDY, 'node:vm', 1);
    this.#object = object;
    furnish(this.global);
    for (const name of Reflect.ownKeys(this.global)) this.#known.set(name, this.global[name]);
    if (object) this.#bringIn();
  }

  /** A declaration makes a global that cannot be redefined, so that is copied to and fro. */
  #bringIn() {
    const [object, { global }] = [this.#object, this];
    for (const name of Reflect.ownKeys(object)) {
      const now = Object.getOwnPropertyDescriptor(global, name);
      if (name === CONTEXT || (now?.get && now.get === this.#known.get(name))) continue;
      if (now && !now.configurable) {
        if (Reflect.set(global, name, object[name])) this.#known.set(name, global[name]);
        continue;
      }
      const get = () => (object[name] === object ? global : object[name]);
      const set = (value) => void Reflect.set(object, name, value);
      const { enumerable } = Object.getOwnPropertyDescriptor(object, name);
      Object.defineProperty(global, name, { get, set, enumerable, configurable: true });
      this.#known.set(name, get);
    }
  }

  #carryOut() {
    for (const name of Reflect.ownKeys(this.global)) {
      const now = Object.getOwnPropertyDescriptor(this.global, name);
      const mark = now.get ?? now.value;
      if (this.#known.has(name) && Object.is(this.#known.get(name), mark)) continue;
      this.#known.set(name, mark);
      Reflect.defineProperty(this.#object, name, { ...now, configurable: true });
    }
  }

  evaluate(timeout, script) {
    if (!this.#object) return evaluateWithin(timeout, script, this);
    this.#carryOut();
    this.#bringIn();
    try {
      return evaluateWithin(timeout, script, this);
    } finally {
      this.#carryOut();
      this.#bringIn();
    }
  }
}

function makeContext(given, name, origin, allowsEval, allowsWasm, runsJobs) {
  const context = new Context(given === DONT_CONTEXTIFY ? undefined : given, allowsEval, runsJobs);
  const object = given === DONT_CONTEXTIFY ? context.global : given;
  return Object.defineProperty(object, CONTEXT, { value: context });
}

const evaluate = (object, script, timeout = -1) =>
  object ? object[CONTEXT].evaluate(timeout, script) : evaluateWithin(timeout, script);

class ContextifyScript {
  #script;

  constructor(code, filename, lineOffset, columnOffset, cachedData) {
    this.#script = [code, filename, Math.max(lineOffset + 1, 1)];
    native.evaluateIn(undefined, ...this.#script, true);
    if (cachedData) this.cachedDataRejected = true;
  }

  runInContext(object, timeout) {
    return evaluate(object, this.#script, timeout);
  }

  createCachedData() {
    return load('buffer').Buffer.alloc(0);
  }
}

function compileFunction(code, filename, lineOffset, ...rest) {
  const [, , , object, extensions, parameters = []] = rest;
  const scopes = extensions.map((each, at) => `with (arguments[${at}]) `).join('');
  const source = `(function () { ${scopes}return function (${parameters.join(', ')}) {${code.replace(/^#!/, '//')}\n}; })`;
  return { function: evaluate(object, [source, filename, Math.max(lineOffset + 1, 1)])(...extensions) };
}

const constants = { measureMemory: { mode: {}, execution: {} } };
return { ContextifyScript, compileFunction, constants, makeContext };
