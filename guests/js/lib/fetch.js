// fetch, over the host's "http" call. Bodies arrive whole.

const { bytesOf, hidden, isBuffer, isObject, showAs, tag } = load('basics');
const { AbortController } = load('abort');
const { Blob, ByteStream, FormData, addWalkers, contentOf, decode, multipart } = load('blob');
const { errorFrom } = load('tools');
const { URL, URLSearchParams } = load('url');
const { sendRequest } = load('loopback');

const TOKEN = /^[!#$%&'*+.^_`|~\w-]+$/;
const REDIRECTS = [301, 302, 303, 307, 308];
const WITHOUT_BODY = [101, 204, 205, 304];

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

/** The bytes of a body, and its content type if it has one. */
function extract(body) {
  if (body instanceof FormData) return extract(multipart(body));
  if (body instanceof Blob) return [contentOf(body), body.type];
  if (isBuffer(body) || ArrayBuffer.isView(body)) return [bytesOf(body).slice()];
  if (body[Symbol.asyncIterator])
    throw new TypeError('A stream cannot be a body here: read it first');
  const type = body instanceof URLSearchParams ? 'application/x-www-form-urlencoded' : 'text/plain';
  return [native.encodeUtf8(`${body}`), `${type};charset=UTF-8`];
}

/** By request or response: its fields, its `bytes` (null for no body) and whether they were read. */
const states = new WeakMap();

function begin(message, fields, body) {
  const [bytes, type] = body == null ? [null] : extract(body);
  if (type && !fields.headers.has('content-type')) fields.headers.set('content-type', type);
  states.set(message, { ...fields, bytes, bodyUsed: false });
}

function unread(message) {
  const state = states.get(message);
  if (state.bodyUsed) throw new TypeError('Body is unusable: Body has already been read');
  return state;
}

function consume(message) {
  const state = unread(message);
  state.bodyUsed = state.bytes !== null;
  return state.bytes ?? new Uint8Array(0);
}

class Body {
  get body() {
    const state = states.get(this);
    return state.bytes && (state.stream ??= new ByteStream(() => consume(this).slice()));
  }

  clone() {
    const copy = Object.create(Object.getPrototypeOf(this));
    states.set(copy, { ...unread(this), headers: new Headers(this.headers), stream: undefined });
    return copy;
  }

  async text() {
    return decode(consume(this));
  }

  async json() {
    return JSON.parse(decode(consume(this)));
  }

  async bytes() {
    return consume(this).slice();
  }

  async arrayBuffer() {
    return consume(this).slice().buffer;
  }

  async blob() {
    return new Blob([consume(this)], { type: this.headers.get('content-type') });
  }

  async formData() {
    if (!/^application\/x-www-form-urlencoded/i.test(this.headers.get('content-type'))) {
      throw new TypeError(
        'Only an application/x-www-form-urlencoded body can be read as FormData here',
      );
    }
    const form = new FormData();
    for (const [name, value] of new URLSearchParams(decode(consume(this))))
      form.append(name, value);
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
    const body = init?.body ?? (earlier?.body && consume(earlier));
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
    bytes,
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

function fetch(input, init = undefined) {
  const frames = native.frames();
  return new Promise((resolve, reject) => {
    const request = new Request(input, init);
    const { method, signal, redirect } = request;
    signal.throwIfAborted();
    const url = request.url.split('#')[0];
    const message = {
      kind: 'http',
      method,
      url,
      headers: [...request.headers],
      body: consume(request),
      content: 'decoded',
    };
    const abandon = sendRequest(
      { ...message, redirect: redirect === 'follow' },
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
    signal.addEventListener('abort', abort);
  });
}

for (const type of [Headers, Request, Response]) tag(type);
addWalkers(Headers);
addFields(Body, ['bodyUsed', 'headers', 'url']);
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
