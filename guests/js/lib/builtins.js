// The modules that programs can require, by name. Each is loaded when it is first read.

const { require } = load('node');

/** What most programs use is in the golden image. The rest is compiled on first use. */
const GOLDEN = `assert buffer child_process crypto events fs fs/promises net os path querystring
  readline stream stream/promises string_decoder timers tty url util`.split(/\s+/);
const LAZY = `_http_agent _http_common _http_incoming _http_outgoing _http_server _stream_duplex
  _stream_passthrough _stream_readable _stream_transform _stream_writable assert/strict async_hooks
  cluster console constants dgram diagnostics_channel dns dns/promises domain http http2
  https inspector path/posix path/win32 perf_hooks process punycode readline/promises repl
  stream/consumers stream/web sys timers/promises tls util/types v8 vm worker_threads zlib
  node:test node:test/reporters`.split(/\s+/);

GOLDEN.forEach(require);

const builtins = {};
for (const name of [...GOLDEN, ...LAZY].sort()) {
  const id = name.replace('node:', '');
  Object.defineProperty(builtins, name, { get: () => require(id), enumerable: true });
}
return builtins;
