// Percent-encoding, URLSearchParams and node:querystring.

const { INSPECT, coded, isObject, tag } = load('basics');

/** `unsafe` is a global pattern of the characters to encode. */
const percentEncode = (text, unsafe) =>
  text.replace(unsafe, (run) => native.encodeUtf8(run).toHex().toUpperCase().replace(/../g, '%$&'));

const percentDecode = (text) =>
  text.replace(/(?:%[0-9a-f]{2})+/gi, (run) =>
    native.decodeUtf8(Uint8Array.fromHex(run.replaceAll('%', ''))),
  );

const formEncode = (text) => percentEncode(text, /[^\w*.\- ]+/g).replaceAll(' ', '+');
const formDecode = (text) => percentDecode(text.replaceAll('+', ' '));
const scalar = (value) => `${value}`.toWellFormed();

function parsePairs(query, separator = '&', equals = '=') {
  return query
    .split(separator)
    .filter(Boolean)
    .map((pair) => {
      const at = pair.includes(equals) ? pair.indexOf(equals) : pair.length;
      return [formDecode(pair.slice(0, at)), formDecode(pair.slice(at + equals.length))];
    });
}

/** Makes `params` follow a URL's query, and tell `changed` of each change. */
let attach;

class URLSearchParams {
  #pairs;
  #changed;

  static {
    attach = (params, query, changed) => {
      params.#pairs = parsePairs(query);
      params.#changed = changed;
    };
  }

  constructor(init = '') {
    if (!isObject(init)) {
      this.#pairs = parsePairs(scalar(init).replace(/^\?/, ''));
      return;
    }
    this.#pairs = Array.from(init[Symbol.iterator] ? init : Object.entries(init), (pair) => {
      const parts = isObject(pair) ? Array.from(pair, scalar) : [];
      if (parts.length === 2) return parts;
      throw coded(
        TypeError,
        'ERR_INVALID_TUPLE',
        'Each query pair must be an iterable [name, value] tuple',
      );
    });
  }

  #update(pairs) {
    this.#pairs = pairs;
    this.#changed?.(this.toString());
  }

  #matcher(name, value) {
    const [key, text] = [scalar(name), value === undefined ? value : scalar(value)];
    return (pair) => pair[0] === key && (text === undefined || pair[1] === text);
  }

  get size() {
    return this.#pairs.length;
  }

  append(name, value) {
    this.#pairs.push([scalar(name), scalar(value)]);
    this.#update(this.#pairs);
  }

  delete(name, value) {
    const matches = this.#matcher(name, value);
    this.#update(this.#pairs.filter((pair) => !matches(pair)));
  }

  get(name) {
    return this.#pairs.find(this.#matcher(name))?.[1] ?? null;
  }

  getAll(name) {
    return this.#pairs.filter(this.#matcher(name)).map((pair) => pair[1]);
  }

  has(name, value) {
    return this.#pairs.some(this.#matcher(name, value));
  }

  set(name, value) {
    const matches = this.#matcher(name);
    const first = this.#pairs.find(matches);
    if (!first) return this.append(name, value);
    first[1] = scalar(value);
    this.#update(this.#pairs.filter((pair) => pair === first || !matches(pair)));
  }

  sort() {
    this.#update(this.#pairs.sort(([a], [b]) => (a > b) - (a < b)));
  }

  /** Sees changes made meanwhile. */
  *#walk(pick) {
    for (let i = 0; i < this.#pairs.length; i++) yield pick(this.#pairs[i]);
  }

  #iterator(pick) {
    const rest = (options) =>
      load('inspect')
        .inspect([...this.#walk(pick)], options)
        .slice(1, -1);
    return Object.defineProperty(this.#walk(pick), INSPECT, {
      value: (depth, options) => `URLSearchParams Iterator {${rest(options)}}`,
    });
  }

  entries() {
    return this.#iterator((pair) => [...pair]);
  }

  keys() {
    return this.#iterator((pair) => pair[0]);
  }

  values() {
    return this.#iterator((pair) => pair[1]);
  }

  forEach(callback, self) {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }

  toString() {
    return this.#pairs.map((pair) => pair.map(formEncode).join('=')).join('&');
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  [INSPECT](depth, options, inspect) {
    if (depth < 0) return '[Object]';
    const items = this.#pairs.map((pair) => pair.map((text) => inspect(text)).join(' => '));
    const line = items.join(', ');
    if (line.length > options.breakLength) return `URLSearchParams {\n  ${items.join(',\n  ')} }`;
    return `URLSearchParams {${line && ` ${line} `}}`;
  }
}
tag(URLSearchParams);

const querystring = {
  escape: encodeURIComponent,
  unescape: percentDecode,
  parse(query, separator, equals) {
    const fields = Object.create(null);
    for (const [name, value] of parsePairs(query ?? '', separator || '&', equals || '=')) {
      if (Array.isArray(fields[name])) fields[name].push(value);
      else fields[name] = name in fields ? [fields[name], value] : value;
    }
    return fields;
  },
  stringify(fields, separator, equals) {
    const text = (value) => encodeURIComponent(value == null || isObject(value) ? '' : value);
    return Object.entries(fields ?? {})
      .flatMap(([name, values]) =>
        [values].flat().map((value) => text(name) + (equals || '=') + text(value)),
      )
      .join(separator || '&');
  },
};

return { URLSearchParams, attach, percentDecode, percentEncode, querystring };
