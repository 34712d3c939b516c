// Loads node's own library, which library.py has collected, and the packages that come with it.
//
// What node has in C++ is in lib/bindings.js and lib/bindings/. The modules that are bound up with
// its event loop, its threads or its loader are replaced by lib/builtins/standins.js.

const { expectType, joinBytes, lacking } = load('basics');
const loop = load('loop');

/** lib/process.js gives it the rest. */
const process = {
  platform: 'linux',
  versions: { node: '20.20.2', v8: '11.3.244.8', modules: '115' },
  env: {},
};

/** What node's library finds on its command line. */
const options = new Map(
  Object.entries({
    '--disable-warning': [],
    '--max-http-header-size': 16384,
    '--network-family-autoselection': false,
    '--network-family-autoselection-attempt-timeout': 250,
    '--test-name-pattern': [],
    '--test-reporter': [],
    '--test-reporter-destination': [],
  }),
);

/** The text of a compressed embedded file, or undefined. */
function readText(name) {
  const [INFLATER, ENDED] = [2, 1];
  let rest = native.readEmbedded(`${name}.z`);
  if (!rest) return undefined;
  const codec = native.newCodec(INFLATER, 15);
  for (const parts = []; ; ) {
    const part = new Uint8Array(4 * rest.length + 4096);
    const [status, left, room] = native.runCodec(codec, 0, rest, part);
    parts.push(part.subarray(0, part.length - room));
    if (status === ENDED) return native.decodeUtf8(joinBytes(parts));
    rest = rest.subarray(rest.length - left);
  }
}

function run(name, text, parameters) {
  const head = `(function (${Object.keys(parameters)}) { `;
  const body = native.evaluateScript(`${head}${text}\n})`, `node:${name}`);
  body.apply(parameters.exports, Object.values(parameters));
}

const modules = new Map();

function cached(name, fill) {
  if (!modules.has(name)) {
    const module = { exports: {} };
    modules.set(name, module);
    try {
      fill(module);
    } catch (error) {
      modules.delete(name);
      throw error;
    }
  }
  return modules.get(name).exports;
}

/** Whatever a binding lacks is a function that says so. */
function internalBinding(name) {
  return cached(`binding:${name}`, (module) => {
    const own = native.readEmbedded(`bindings/${name}.js`) && load(`bindings/${name}`);
    const get = (target, key) => (key in target ? target[key] : lacking(`${name}.${String(key)}`));
    const binding = own ?? load('bindings')[name]?.() ?? {};
    module.exports = Object.setPrototypeOf(binding, new Proxy({}, { get }));
  });
}

const primordials = {};
const perContext = { exports: {}, primordials };
for (const name of ['primordials', 'domexception']) {
  run(name, readText(`node/internal/per_context/${name}.js`), perContext);
}

function require(id) {
  return (
    modules.get(id)?.exports ??
    cached(id, (module) => {
      const standIn = load('builtins/standins')[id];
      if (standIn) {
        module.exports = standIn();
        return;
      }
      const text = readText(`node/${id}.js`);
      if (text === undefined) throw new Error(`node's library has no ${id} here`);
      const { exports } = module;
      run(id, text, { exports, require, module, process, internalBinding, primordials });
    })
  );
}

/** A CommonJS file of an embedded package. `given` has functions for some of what it requires. */
function requirePackage(path, given = {}) {
  const name = ['', '.js', '/index.js']
    .map((ending) => `packages/${path}${ending}`)
    .find((each) => modules.has(each) || native.readEmbedded(`${each}.z`));
  if (!name) return require(path);
  return cached(name, (module) => {
    const { join } = require('path');
    const find = (id) =>
      given[id]?.() ?? requirePackage(id[0] === '.' ? join(name.slice(9), '..', id) : id, given);
    if (name.endsWith('.json')) module.exports = JSON.parse(readText(name));
    else run(name, readText(name), { exports: module.exports, require: find, module, process });
  });
}

const enqueue = (callback) =>
  queueMicrotask(loop.inheriting(expectType(callback, 'function', 'callback')));

return {
  ...{ internalBinding, options, process, readText, require, requirePackage },
  DOMException: perContext.exports.DOMException,
  queueMicrotask: enqueue,
};
