// Loads the rest of the library, and gives programs their global names.

const { hidden, lazily } = load('basics');
const { process } = load('process');
const { DOMException, queueMicrotask: enqueue, require: builtin } = load('node');
const { main, mainFile, mainFolder, require } = load('modules');

load('host/values');
load('json');
load('run');
load('process/command');

hidden(globalThis, {
  ...{ DOMException, process, queueMicrotask: enqueue, require },
  ...load('web/clone'),
  ...load('web/fetch'),
  ...load('intl'),
  ...load('builtins/timers').timers,
  FormData: load('web/form').FormData,
  console: load('builtins/console').console,
  // As in node's REPL, this is the whole module, of which the Web Crypto API is a part.
  crypto: load('crypto'),
  exports: main.exports,
  global: globalThis,
  module: main,
  store: load('host/store').store,
  tools: load('host/tools').tools,
});

const NAMES = {
  buffer: 'Blob Buffer File atob btoa',
  url: 'URL URLSearchParams',
  'internal/abort_controller': 'AbortController AbortSignal',
  'internal/encoding': 'TextDecoder TextEncoder',
  'internal/event_target': 'CustomEvent Event EventTarget',
  'internal/perf/performance': 'Performance performance',
};
const LAZY_NAMES = {
  'internal/crypto/webcrypto': 'Crypto CryptoKey SubtleCrypto',
  'internal/worker/io': 'BroadcastChannel MessageChannel MessageEvent MessagePort',
  perf_hooks: `PerformanceEntry PerformanceMark PerformanceMeasure PerformanceObserver
    PerformanceObserverEntryList PerformanceResourceTiming`,
  'stream/web': `ByteLengthQueuingStrategy CompressionStream CountQueuingStrategy DecompressionStream
    ReadableByteStreamController ReadableStream ReadableStreamBYOBReader ReadableStreamBYOBRequest
    ReadableStreamDefaultController ReadableStreamDefaultReader TextDecoderStream TextEncoderStream
    TransformStream TransformStreamDefaultController WritableStream WritableStreamDefaultController
    WritableStreamDefaultWriter`,
};
for (const [id, names] of Object.entries(NAMES)) {
  for (const name of names.split(' ')) hidden(globalThis, { [name]: builtin(id)[name] });
}
for (const [id, names] of Object.entries(LAZY_NAMES)) {
  for (const name of names.split(/\s+/)) lazily(globalThis, name, () => builtin(id)[name]);
}
load('callsites').completeCallSites(Error);
builtin('internal/url').installObjectURLMethods();

for (const [name, get] of Object.entries({ __dirname: mainFolder, __filename: mainFile })) {
  const set = (value) => hidden(globalThis, { [name]: value });
  Object.defineProperty(globalThis, name, { get, set, configurable: true });
}
