// Evaluates the library, once, before the golden image is taken.
//
// Each other file is the body of a function of `native`, `hooks` and `load`, and returns what it
// exports. The standard globals are bound around it, so a program that declares its own `Map` or
// `Symbol` does not disturb it. `load` gives such a file, or else that module of node's library.
(function boot(native, hooks) {
  'use strict';

  // Stacks are own properties here, as in V8.
  delete Error.prototype.stack;

  const replaced = ['DOMException', 'performance', 'globalThis', 'eval', 'undefined'];
  const standard = Object.getOwnPropertyNames(globalThis).filter((n) => !replaced.includes(n));
  const builtins = Object.fromEntries(standard.map((name) => [name, globalThis[name]]));
  const loaded = new Map();

  function load(name) {
    if (!loaded.has(name)) {
      const file = native.readEmbedded(`${name}.js`);
      if (!file) return load('node').require(name);
      const body = native.decodeUtf8(file);
      const used = standard.filter((global) => body.includes(global));
      const head = `'use strict'; (function ({${used}}, native, hooks, load) { `;
      const run = native.evaluateScript(`${head}${body}\n})`, `node:${name}`);
      loaded.set(name, run(builtins, native, hooks, load));
    }
    return loaded.get(name);
  }
  load('globals');

  // QuickJS makes most built-in functions on first use, which would write to golden pages.
  const seen = new Set([globalThis, [].keys(), new Map().keys(), new Set().keys()]);
  for (const object of seen) {
    const values = Reflect.ownKeys(object).map(
      (key) => Object.getOwnPropertyDescriptor(object, key).value,
    );
    for (const value of [Object.getPrototypeOf(object), ...values]) {
      if (Object(value) === value && native.classOf(value) !== 'Proxy') seen.add(value);
    }
  }
});
