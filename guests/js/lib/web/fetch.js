// fetch, over the host's "http" call. Bodies arrive whole.

const { bytesOf, hidden, isBuffer, isObject, joinBytes, showAs, tag } = load('basics');
const { AbortController } = load('internal/abort_controller');
const { Blob, kHandle } = load('internal/blob');
const { isDisturbed } = load('internal/streams/utils');
const { Buffer } = load('buffer');
const { FormData, addWalkers, multipart, parseMultipart } = load('web/form');
const { errorFrom } = load('host/tools');
const { URL, URLSearchParams } = load('url');
const { sendRequest } = load('web/loopback');

const TOKEN = /^[!#$%&'*+.^_`|~\w-]+$/;
const REDIRECTS = [301, 302, 303, 307, 308];
const WITHOUT_BODY = [101, 204, 205, 304];

const decode = (bytes) => native.decodeUtf8(bytes).replace(/^\ufeff/, '');
const streams = () => load('internal/webstreams/readablestream');

function headerName(name) {
  if (TOKEN.test(name)) return `${name}`.toLowerCase();
  throw new TypeError(`"${name}" is an invalid header name.`);
}

function headerValue(value) {
  const text = `${value}`.replace(/^[\t\n\r ]+|(?<![\t\n\r ])[\t\n\r ]+$/g, '');
  if (!/[\0\r\n]/.test(text)) return text;
  throw new TypeError(`${JSON.stringify(text)} is an invalid header value.`);
}

class Headers {
  #lists = new Map();

  constructor(init = {}) {
    if (!isObject(init)) throw new TypeError('Headers must be an object or a list of pairs');
    for (const [name, value] of init[Symbol.iterator] ? init : Object.entries(init))
      this.append(name, value);
  }

  append(name, value) {
    this.#lists.getOrInsert(headerName(name), []).push(headerValue(value));
  }

  set(name, value) {
    this.#lists.set(headerName(name), [headerValue(value)]);
  }

  delete(name) {
    this.#lists.delete(headerName(name));
  }

  get(name) {
    return this.#lists.get(headerName(name))?.join(', ') ?? null;
  }

  has(name) {
    return this.#lists.has(headerName(name));
  }

  getSetCookie() {
    return [...(this.#lists.get('set-cookie') ?? [])];
  }

  entries() {
    const valuesOf = (name) => (name === 'set-cookie' ? this.getSetCookie() : [this.get(name)]);
    const names = [...this.#lists.keys()].sort();
    return names.flatMap((name) => valuesOf(name).map((value) => [name, value])).values();
  }
}

/** The bytes or the stream of a body, and its content type if it has one. */
function extract(body) {
  if (body instanceof FormData) return extract(multipart(body));
  if (body instanceof Blob) return [body[kHandle].bytes, body.type];
  if (isBuffer(body) || ArrayBuffer.isView(body)) return [bytesOf(body).slice()];
  if (body.getReader) return [unreadStream(body)];
  if (body[Symbol.asyncIterator]) {
    const chunks = async function* chunks() {
      for await (const chunk of body) yield Buffer.from(chunk);
    };
    return [streams().ReadableStream.from(chunks())];
  }
  const type = body instanceof URLSearchParams ? 'application/x-www-form-urlencoded' : 'text/plain';
  return [native.encodeUtf8(`${body}`), `${type};charset=UTF-8`];
}

/** By request or response: its fields, and its `content`: bytes, a stream, or null for no body. */
const states = new WeakMap();

function begin(message, fields, body) {
  const [content, type] = body == null ? [null] : extract(body);
  if (type && !fields.headers.has('content-type')) fields.headers.set('content-type', type);
  states.set(message, { ...fields, content, wasRead: false });
}

const isStream = (content) => Boolean(content?.getReader);
const unusable = () => new TypeError('Body is unusable: Body has already been read');

function unreadStream(stream) {
  if (stream.locked || isDisturbed(stream)) throw unusable();
  return stream;
}

function unread(message) {
  const state = states.get(message);
  if (state.wasRead) throw unusable();
  if (isStream(state.content)) unreadStream(state.content);
  return state;
}

function take(message) {
  const state = unread(message);
  state.wasRead = state.content !== null;
  return state.content;
}

async function gather(stream) {
  const chunks = [];
  for await (const chunk of stream) {
    if (native.classOf(chunk) !== 'Uint8Array') throw new TypeError('Received non-Uint8Array chunk');
    chunks.push(chunk);
  }
  return joinBytes(chunks);
}

/** Calls `use` with all the bytes, at once if they are at hand. */
function consume(message, use) {
  const content = take(message) ?? new Uint8Array(0);
  return isStream(content) ? gather(content).then(use) : use(content);
}

function streamOf(bytes) {
  return new (streams().ReadableStream)({
    type: 'bytes',
    pull(controller) {
      if (bytes.length) controller.enqueue(bytes.slice());
      controller.close();
      controller.byobRequest?.respond(0);
    },
  });
}

class Body {
  get body() {
    const state = states.get(this);
    if (state.content && !isStream(state.content)) {
      state.content = streamOf(state.wasRead ? new Uint8Array(0) : state.content);
    }
    return state.content;
  }

  get bodyUsed() {
    const { content, wasRead } = states.get(this);
    return wasRead || (isStream(content) && isDisturbed(content));
  }

  clone() {
    const copy = Object.create(Object.getPrototypeOf(this));
    const state = unread(this);
    let { content } = state;
    if (isStream(content)) [state.content, content] = content.tee();
    states.set(copy, { ...state, content, headers: new Headers(this.headers) });
    return copy;
  }

  async text() {
    return consume(this, decode);
  }

  async json() {
    return consume(this, (bytes) => JSON.parse(decode(bytes)));
  }

  async bytes() {
    return consume(this, (bytes) => bytes.slice());
  }

  async arrayBuffer() {
    return consume(this, (bytes) => bytes.slice().buffer);
  }

  async blob() {
    const type = this.headers.get('content-type') ?? '';
    return consume(this, (bytes) => new Blob([bytes], { type }));
  }

  async formData() {
    const type = this.headers.get('content-type');
    const boundary = /^multipart\/form-data;.*boundary="?([^";]+)/i.exec(type)?.[1];
    if (boundary) return consume(this, (bytes) => parseMultipart(bytes, boundary));
    if (!/^application\/x-www-form-urlencoded/i.test(type)) {
      throw new TypeError(
        'Content-Type was not one of "multipart/form-data" or "application/x-www-form-urlencoded".',
      );
    }
    const form = new FormData();
    for (const [name, value] of new URLSearchParams(await this.text())) form.append(name, value);
    return form;
  }
}

class Request extends Body {
  constructor(input, init = undefined) {
    super();
    const earlier = input instanceof Request ? input : undefined;
    const url = earlier?.url ?? URL.parse(input)?.href;
    if (!url) throw new TypeError(`Failed to parse URL from ${input}`);
    const option = (name) => init?.[name] ?? earlier?.[name];
    const method = `${option('method') ?? 'GET'}`.replace(
      /^(delete|get|head|options|patch|post|put)$/i,
      (m) => m.toUpperCase(),
    );
    if (!TOKEN.test(method)) throw new TypeError(`'${method}' is not a valid HTTP method.`);
    const redirect = option('redirect') ?? 'follow';
    if (!['follow', 'manual', 'error'].includes(redirect)) {
      throw new TypeError(`${redirect} is not a redirect mode: use follow, manual or error`);
    }
    const body = init?.body ?? (earlier && take(earlier));
    if (body != null && (method === 'GET' || method === 'HEAD')) {
      throw new TypeError('Request with GET/HEAD method cannot have body.');
    }
    const signal = option('signal') ?? new AbortController().signal;
    begin(this, { url, method, redirect, signal, headers: new Headers(option('headers')) }, body);
  }
}

class Response extends Body {
  constructor(body = null, init = undefined) {
    super();
    const { status = 200, statusText = '', headers } = init ?? {};
    if (!(status >= 200 && status <= 599)) {
      throw new RangeError('init["status"] must be in the range of 200 to 599, inclusive.');
    }
    if (body !== null && WITHOUT_BODY.includes(status)) {
      throw new TypeError(`Response constructor: Invalid response status code ${status}`);
    }
    begin(
      this,
      {
        status,
        statusText,
        headers: new Headers(headers),
        url: '',
        redirected: false,
        type: 'default',
      },
      body,
    );
  }

  static json(data, init = undefined) {
    return new Response(new Blob([JSON.stringify(data)], { type: 'application/json' }), init);
  }

  static redirect(url, status = 302) {
    return new Response(null, { status, headers: { location: new URL(url).href } });
  }

  get ok() {
    return this.status >= 200 && this.status < 300;
  }
}

function addFields(type, names) {
  for (const name of names) {
    hidden(type.prototype, {
      get [name]() {
        return states.get(this)[name];
      },
    });
  }
}

function responseFrom({ status, reason, url, headers, body }, request, asked) {
  const response = new Response(null, { statusText: reason, headers });
  const bytes = WITHOUT_BODY.includes(status) || request.method === 'HEAD' ? null : body;
  const final = URL.parse(url)?.href.split('#')[0] ?? asked;
  Object.assign(states.get(response), {
    status,
    content: bytes,
    url: final,
    redirected: final !== asked,
    type: 'basic',
  });
  return response;
}

/** node's own words, and then the cause, which is what a program needs to go on. */
function failure(cause, frames) {
  const error = new TypeError(`fetch failed: ${cause.message}`, { cause });
  error.stack = `${error}${frames}`;
  return error;
}

function send(request, body, frames) {
  return new Promise((resolve, reject) => {
    const { method, signal, redirect } = request;
    signal.throwIfAborted();
    const url = request.url.split('#')[0];
    if (url.startsWith('data:')) return resolve(fromDataUrl(url));
    const headers = [...request.headers];
    const abandon = sendRequest(
      { kind: 'http', method, url, headers, body, content: 'decoded', redirect: redirect === 'follow' },
      ({ value, error }) => {
        signal.removeEventListener('abort', abort);
        if (error) return reject(failure(errorFrom(error, ''), frames));
        if (redirect === 'error' && REDIRECTS.includes(value.status)) {
          return reject(
            failure(errorFrom({ type: 'Error', message: 'unexpected redirect' }, ''), frames),
          );
        }
        try {
          return resolve(responseFrom(value, request, url));
        } catch (cause) {
          return reject(failure(cause, frames));
        }
      },
    );
    const abort = () => {
      abandon();
      reject(signal.reason);
    };
    return signal.addEventListener('abort', abort);
  });
}

function fromDataUrl(url) {
  const [, type, base64, data] = /^data:(.*?)(;base64)?,(.*)$/is.exec(url) ?? [];
  if (data === undefined) throw new TypeError('fetch failed: a data URL needs a comma');
  const bytes = load('querystring').unescapeBuffer(data);
  const headers = { 'content-type': type || 'text/plain;charset=US-ASCII' };
  return new Response(base64 ? Buffer.from(`${bytes}`, 'base64') : bytes, { statusText: 'OK', headers });
}

function fetch(input, init = undefined) {
  const frames = native.frames();
  try {
    const request = new Request(input, init);
    return consume(request, (body) => send(request, body, frames));
  } catch (error) {
    return Promise.reject(error);
  }
}

for (const type of [Headers, Request, Response]) tag(type);
addWalkers(Headers);
addFields(Body, ['headers', 'url']);
addFields(Request, ['method', 'redirect', 'signal']);
addFields(Response, ['redirected', 'status', 'statusText', 'type']);
showAs(Request, ['method', 'url', 'headers', 'redirect']);
showAs(Response, [
  'status',
  'statusText',
  'headers',
  'bodyUsed',
  'ok',
  'redirected',
  'type',
  'url',
]);

return { Headers, Request, Response, fetch };
