// Loads the rest of the library, and gives programs their global names.

const { hidden } = load('basics');

load('values');
load('json');
load('run');

hidden(globalThis, {
  global: globalThis,
  console: load('console').console,
  process: load('process').process,
  performance: load('performance').performance,
  Buffer: load('buffer').Buffer,
  TextDecoder: load('text').TextDecoder,
  TextEncoder: load('text').TextEncoder,
  ...load('timers').timers,
});
