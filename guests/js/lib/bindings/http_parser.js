// node's HTTPParser, on src/http.c.

const { toBuffer } = load('bindings/buffer');
const { bytesOf } = load('basics');

const NUMBERED = native.httpMethods();
const methods = Object.values(NUMBERED);
const CALLBACKS = 'MessageBegin Headers HeadersComplete Body MessageComplete Execute Timeout';
const [ON_BEGIN, ON_HEADERS, ON_HEAD, ON_BODY, ON_END] = [0, 1, 2, 3, 4];
const [BEGIN, TARGET, NAME, VALUE, HEADER, HEAD, BODY] = [0, 1, 2, 3, 4, 5, 6];

/** The parsers of a server's connections. */
class ConnectionsList {
  parsers = new Set();

  all() {
    return [...this.parsers];
  }

  idle() {
    return this.all().filter(({ startedAt }) => !startedAt);
  }

  active() {
    return this.all().filter(({ startedAt }) => startedAt);
  }

  expired(headTimeout, wholeTimeout) {
    const now = native.now();
    const late = this.active().filter(({ startedAt, hasHead }) =>
      [!hasHead && headTimeout, wholeTimeout].some((limit) => limit && now - startedAt > limit),
    );
    for (const parser of late) parser.startedAt = 0;
    return late;
  }
}

class HTTPParser {
  #parser;
  #list;
  #limit;
  #bytes;
  #size = 0;
  #headers = [];
  /** The target or reason, and the name and value of the header that is being read. */
  #texts = ['', '', ''];

  initialize(type, resource, limit, leniency, list) {
    this.#parser = native.newHttpParser(type, leniency);
    this.#limit = limit || 16384;
    this.#list = list;
    this.#size = 0;
    list?.parsers.add(this);
    this.#begin();
  }

  #begin() {
    this.startedAt = this.#list ? native.now() : 0;
    this.hasHead = false;
    this.#headers = [];
    this.#texts = ['', '', ''];
  }

  #head(facts, number) {
    const [headers, [target]] = [this.#headers, this.#texts];
    const isRequest = number < 100;
    const start = isRequest
      ? [methods.indexOf(NUMBERED[number]), target, undefined, undefined]
      : [undefined, undefined, number, target];
    [this.#headers, this.#size, this.hasHead] = [[], 0, true];
    const [upgrades, keepsAlive] = [Boolean(facts & 256), Boolean(facts & 512)];
    return this[ON_HEAD](facts & 15, (facts >> 4) & 15, headers, ...start, upgrades, keepsAlive);
  }

  #hear = (event, first, second) => {
    if (event === BEGIN) {
      this.#begin();
      this[ON_BEGIN]?.();
    } else if (event === TARGET || event === NAME || event === VALUE) {
      this.#texts[event - TARGET] += native.decodeUnits(this.#bytes.subarray(first, second), 8);
      if ((this.#size += second - first) >= this.#limit) return -1;
    } else if (event === HEADER) {
      this.#headers.push(this.#texts[1], this.#texts[2].replace(/(?<![ \t])[ \t]+$/, ''));
      this.#texts.fill('', 1);
    } else if (event === HEAD) {
      return this.#head(first, second);
    } else if (event === BODY) {
      this[ON_BODY](toBuffer(this.#bytes.slice(first, second)));
    } else {
      this.startedAt = this.#size = 0;
      if (this.#headers.length) this[ON_HEADERS](this.#headers.splice(0), '');
      this[ON_END]();
    }
    return 0;
  };

  #parse(bytes) {
    const result = native.parseHttp(this.#parser, bytes, this.#hear);
    if (typeof result === 'number') return bytes && result;
    const [bytesParsed, ...why] = result;
    const [code, reason] = this.#size >= this.#limit ? ['HPE_HEADER_OVERFLOW', 'Header overflow'] : why;
    return Object.assign(new Error('Parse Error'), { bytesParsed, code, reason });
  }

  execute(data) {
    return this.#parse((this.#bytes = bytesOf(data)));
  }

  finish() {
    return this.#parse(undefined);
  }

  getCurrentBuffer() {
    return toBuffer(this.#bytes ?? new Uint8Array(0));
  }

  remove() {
    this.#list?.parsers.delete(this);
  }

  /** node's streams do the pausing, since no parser reads from a socket by itself. */
  pause() {}

  resume() {}

  free() {}

  close() {}
}

Object.assign(HTTPParser, { REQUEST: 1, RESPONSE: 2, kLenientNone: 0, kLenientAll: 1 });
CALLBACKS.split(' ').forEach((name, number) => (HTTPParser[`kOn${name}`] = number));

return { ConnectionsList, HTTPParser, methods };
