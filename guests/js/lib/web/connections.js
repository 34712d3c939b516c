// The connections of node's HTTP clients. If no server in the sandbox listens, the socket's other
// end is here: it reads each request, has the host make it, and writes the response back.

const { coded, joinBytes } = load('basics');
const { isLoopback, isLocalName, pack } = load('addresses');
const { HTTPParser, methods } = load('bindings/http_parser');
const { Stream, deliver, kBytesWritten, kLastWriteWasAsync, streamBaseState } = load('bindings/stream_wrap');
const { TCP } = load('bindings/tcp_wrap');
const { toBytes } = load('bindings/buffer');
const { errorFrom } = load('host/tools');
const loop = load('loop');

/** These describe one connection, and the host has its own. */
const HOP_BY_HOP = /^(connection|keep-alive|transfer-encoding|expect)$/i;

function responseText({ status, reason, headers, body }, hasBody) {
  const kept = headers.filter(([name]) => !HOP_BY_HOP.test(name));
  const lines = [`HTTP/1.1 ${status} ${reason}`, ...kept.map(([name, value]) => `${name}: ${value}`)];
  return joinBytes([toBytes(`${lines.join('\r\n')}\r\nConnection: close\r\n\r\n`, 'latin1'), ...(hasBody ? [body] : [])]);
}

class Gateway extends Stream {
  #parser = new HTTPParser();
  #unread = [];
  #isReading = false;
  #abandon;

  constructor(origin, fail) {
    super();
    const { kOnHeadersComplete, kOnHeaders, kOnBody, kOnMessageComplete, REQUEST } = HTTPParser;
    const chunks = [];
    let message;
    this.#parser.initialize(REQUEST, this, Infinity);
    this.#parser[kOnHeadersComplete] = (major, minor, flat, method, target, ...rest) => {
      const pairs = flat.flatMap((name, at) => (at % 2 ? [] : [[name, flat[at + 1]]]));
      const isOwn = ([name, value]) =>
        HOP_BY_HOP.test(name) || /^content-length$/i.test(name) || (/^host$/i.test(name) && origin.endsWith(`/${value}`));
      const headers = pairs.filter((pair) => !isOwn(pair));
      message = { kind: 'http', method: methods[method], url: origin + target, headers, redirect: false, content: 'raw' };
      if (rest[2] || target[0] !== '/') {
        message = undefined;
        fail({ type: 'HTTPFailed', message: 'only plain requests leave the sandbox: no upgrade, tunnel or proxy' });
      } else if (pairs.some(([name]) => /^expect$/i.test(name))) {
        this.#give(toBytes('HTTP/1.1 100 Continue\r\n\r\n'));
      }
    };
    this.#parser[kOnHeaders] = () => {};
    this.#parser[kOnBody] = (chunk) => chunks.push(chunk);
    this.#parser[kOnMessageComplete] = () => {
      if (!message) return;
      this.#abandon = loop.callHost({ ...message, body: joinBytes(chunks) }, ({ value, error }) => {
        if (error) fail(error);
        else this.#give(responseText(value, message.method !== 'HEAD'), new Uint8Array(0));
      });
    };
  }

  #give(...parts) {
    this.#unread.push(...parts);
    loop.soon(() => {
      while (this.#isReading && this.#unread.length) {
        const bytes = this.#unread.shift();
        this.bytesRead += bytes.length;
        deliver(this, bytes.length, bytes);
      }
    });
  }

  readStart() {
    this.#isReading = true;
    this.#give();
    return 0;
  }

  readStop() {
    this.#isReading = false;
    return 0;
  }

  writeBuffer(request, bytes) {
    const isParsed = typeof this.#parser.execute(bytes) === 'number';
    this.bytesWritten += bytes.length;
    streamBaseState[kBytesWritten] = bytes.length;
    streamBaseState[kLastWriteWasAsync] = false;
    return isParsed ? 0 : load('bindings/uv').UV_EPROTO;
  }

  shutdown(request) {
    loop.soon(() => request.oncomplete(0));
    return 0;
  }

  release() {
    this.#isReading = false;
    this.#abandon?.();
  }
}

/** A socket that is connected already, and says so as a new one would. */
function socketOn(handle, options, callback, events) {
  const socket = new (load('net').Socket)({ ...options, handle });
  if (options.timeout) socket.setTimeout(options.timeout);
  if (callback) socket.once('connect', callback);
  socket.connecting = true;
  loop.soon(() => {
    socket.connecting = false;
    if (!socket.destroyed) for (const event of events) socket.emit(event);
  });
  return socket;
}

function throughGate(scheme, options, callback) {
  const host = options.host ?? 'localhost';
  const port = Number(options.port);
  const name = host.includes(':') ? `[${host}]` : host;
  const isSecure = scheme === 'https';
  const origin = `${scheme}://${name}${port === (isSecure ? 443 : 80) ? '' : `:${port}`}`;
  const fail = (failure) => {
    const cause = errorFrom(failure, '');
    const refused = coded(Error, 'ECONNREFUSED', `connect ECONNREFUSED ${name}:${port} (${cause.message})`);
    socket.destroy(isLoopback(host) ? Object.assign(refused, { cause }) : cause);
  };
  const events = ['connect', 'ready', ...(isSecure ? ['secureConnect'] : [])];
  const socket = socketOn(new Gateway(origin, fail), options, callback, events);
  return Object.assign(socket, isSecure && { encrypted: true, authorized: true });
}

function connect(...values) {
  const net = load('net');
  const [options, callback] = net._normalizeArgs(values);
  if (options.path) return net.createConnection(...values);
  const host = options.host ?? 'localhost';
  const addresses = isLocalName(host) ? ['127.0.0.1', '::1'] : [host].filter(isLoopback);
  for (const address of addresses) {
    const handle = new TCP();
    if (handle.connectNow(pack(address, Number(options.port))) === 0) {
      return socketOn(handle, options, callback, ['connect', 'ready']);
    }
    handle.release();
  }
  return throughGate('http', options, callback);
}

return { connect, connectSecurely: (options) => throughGate('https', options) };
