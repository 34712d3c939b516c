// Blob, File and FormData, and the stream that reads bytes already at hand.

const { INSPECT, bytesOf, hidden, isBuffer, joinBytes, showAs, tag } = load('basics');

const decode = (bytes) => native.decodeUtf8(bytes).replace(/^\ufeff/, '');

/** As much of a ReadableStream as reading a body takes. `take` gives all the bytes, once. */
class ByteStream {
  #take;
  locked = false;

  constructor(take) {
    this.#take = take;
  }

  async #read() {
    const value = this.#take?.();
    this.#take = undefined;
    return value?.length ? { value, done: false } : { value: undefined, done: true };
  }

  getReader() {
    if (this.locked) throw new TypeError('ReadableStream is locked');
    this.locked = true;
    return {
      read: () => this.#read(),
      cancel: () => this.cancel(),
      releaseLock: () => void (this.locked = false),
    };
  }

  async cancel() {
    await this.#read();
  }

  async *[Symbol.asyncIterator]() {
    const { value, done } = await this.#read();
    if (!done) yield value;
  }
}
tag(ByteStream, 'ReadableStream');

let contentOf;

class Blob {
  #bytes;
  #type;

  static {
    contentOf = (blob) => blob.#bytes;
  }

  constructor(parts = [], options = undefined) {
    const toBytes = (part) => {
      if (part instanceof Blob) return part.#bytes;
      return isBuffer(part) || ArrayBuffer.isView(part)
        ? bytesOf(part)
        : native.encodeUtf8(`${part}`);
    };
    this.#bytes = joinBytes(Array.from(parts, toBytes));
    this.#type = `${options?.type ?? ''}`.toLowerCase();
  }

  get size() {
    return this.#bytes.length;
  }

  get type() {
    return this.#type;
  }

  slice(start, end, type) {
    return new Blob([this.#bytes.subarray(start, end)], { type });
  }

  stream() {
    return new ByteStream(() => this.#bytes.slice());
  }

  async text() {
    return decode(this.#bytes);
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }
}

class File extends Blob {
  constructor(parts, name, options = undefined) {
    super(parts, options);
    Object.assign(this, { name: `${name}`, lastModified: options?.lastModified ?? Date.now() });
  }
}

function entryOf(name, value, filename) {
  if (!(value instanceof Blob)) return [`${name}`, `${value}`];
  return [`${name}`, new File([value], filename ?? value.name ?? 'blob', { type: value.type })];
}

class FormData {
  #entries = [];

  append(name, value, filename) {
    this.#entries.push(entryOf(name, value, filename));
  }

  set(name, value, filename) {
    const at = this.#entries.findIndex(([key]) => key === `${name}`);
    this.delete(name);
    this.#entries.splice(at < 0 ? Infinity : at, 0, entryOf(name, value, filename));
  }

  delete(name) {
    this.#entries = this.#entries.filter(([key]) => key !== `${name}`);
  }

  getAll(name) {
    return this.#entries.filter(([key]) => key === `${name}`).map(([, value]) => value);
  }

  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  has(name) {
    return this.getAll(name).length > 0;
  }

  entries() {
    return this.#entries.map((entry) => [...entry]).values();
  }
}

/** Gives a class with `entries` the other ways to walk them, and shows it as an object. */
function addWalkers(type) {
  hidden(type.prototype, {
    keys() {
      return this.entries().map(([key]) => key);
    },
    values() {
      return this.entries().map(([, value]) => value);
    },
    forEach(callback, self) {
      for (const [key, value] of this.entries()) callback.call(self, value, key, this);
    },
    [Symbol.iterator]: type.prototype.entries,
    [INSPECT](depth, options, inspect) {
      return `${type.name} ${inspect(Object.fromEntries(this), options)}`;
    },
  });
}

/** RFC 7578. */
function multipart(form) {
  const boundary = `----formdata-${native.fillRandom(new Uint8Array(12)).toHex()}`;
  const quote = (text) => `"${text.replace(/[\r\n"]/g, encodeURIComponent)}"`;
  const parts = [...form].flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quote(name)}`;
    if (typeof value === 'string')
      return [`${head}\r\n\r\n${value.replace(/\r\n?|\n/g, '\r\n')}\r\n`];
    const type = value.type.replace(/[^ -~]/g, '') || 'application/octet-stream';
    return [
      `${head}; filename=${quote(value.name)}\r\nContent-Type: ${type}\r\n\r\n`,
      value,
      '\r\n',
    ];
  });
  return new Blob([...parts, `--${boundary}--\r\n`], {
    type: `multipart/form-data; boundary=${boundary}`,
  });
}

for (const type of [Blob, File, FormData]) tag(type);
showAs(Blob, ['size', 'type']);
showAs(File, ['size', 'type', 'name', 'lastModified']);
addWalkers(FormData);

return { Blob, ByteStream, File, FormData, addWalkers, contentOf, decode, multipart };
