// Loads the rest of the library, and gives programs their global names.

const { hidden } = load('basics');
const { Blob, File, FormData } = load('blob');
const { TextDecoder, TextEncoder } = load('text');
const { URL, URLSearchParams } = load('url');
const { main, mainFile, mainFolder, require } = load('modules');

load('values');
load('json');
load('run');
load('command');

hidden(globalThis, {
  ...{ Blob, File, FormData, TextDecoder, TextEncoder, URL, URLSearchParams, require },
  ...load('abort'),
  ...load('clone'),
  ...load('fetch'),
  ...load('intl'),
  ...load('timers').timers,
  Buffer: load('buffer').Buffer,
  console: load('console').console,
  // As in node's REPL, this is the whole module, of which the Web Crypto API is a part.
  crypto: load('crypto').nodeCrypto,
  exports: main.exports,
  global: globalThis,
  module: main,
  performance: load('performance').performance,
  process: load('process').process,
  store: load('store').store,
  tools: load('tools').tools,
});

for (const [name, get] of Object.entries({ __dirname: mainFolder, __filename: mainFile })) {
  const set = (value) => hidden(globalThis, { [name]: value });
  Object.defineProperty(globalThis, name, { get, set, configurable: true });
}
