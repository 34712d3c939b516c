// FormData, and its two encodings.

const { INSPECT, hidden, tag } = load('basics');
const { Blob } = load('internal/blob');
const { File } = load('internal/file');
const { Buffer } = load('buffer');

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

function parseMultipart(bytes, boundary) {
  const form = new FormData();
  const parts = `\r\n${native.decodeUnits(bytes, 8)}`.split(`\r\n--${boundary}`);
  if (parts.length < 2 || !parts.at(-1).startsWith('--')) {
    throw new TypeError('Failed to parse body as FormData.');
  }
  for (const part of parts.slice(1, -1)) {
    const end = part.indexOf('\r\n\r\n');
    const head = Buffer.from(part.slice(0, end), 'latin1').toString();
    const content = Buffer.from(part.slice(end + 4), 'latin1');
    const [name, filename] = ['name', 'filename'].map((key) =>
      new RegExp(`; *${key}="(.*?)"`, 'i').exec(head)?.[1].replace(/%(0A|0D|22)/g, decodeURIComponent),
    );
    const type = /^content-type: *(.*)/im.exec(head)?.[1] ?? 'text/plain';
    form.append(name, filename === undefined ? `${content}` : new File([content], filename, { type }));
  }
  return form;
}

tag(FormData);
addWalkers(FormData);

return { FormData, addWalkers, multipart, parseMultipart };
