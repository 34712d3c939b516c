// Buffer.

const { INSPECT, bytesOf, coded, hidden, isBuffer, isObject, joinBytes } = load('basics');
const { outOfRange, received, wrongType } = load('basics');
const { fitUtf8, fromUnits, unitsOf } = load('text');

function unitsFrom(text, Type) {
  const units = new Type(text.length);
  for (let i = 0; i < text.length; i++) units[i] = text.charCodeAt(i);
  return new Uint8Array(units.buffer);
}

/** Takes either alphabet, and passes over anything else, as node does. */
function fromBase64(text) {
  const digits = text.split('=', 1)[0].replaceAll('-', '+').replaceAll('_', '/');
  const clean = digits.replace(/[^A-Za-z0-9+/]+/g, '');
  return Uint8Array.fromBase64(clean.length % 4 === 1 ? clean.slice(0, -1) : clean);
}

function fromHex(text) {
  const fault = text.search(/[^0-9a-fA-F]/);
  return Uint8Array.fromHex(text.slice(0, (fault < 0 ? text.length : fault) & ~1));
}

const latin1 = { encode: (text) => unitsFrom(text, Uint8Array), decode: fromUnits };
const utf8 = { encode: native.encodeUtf8, decode: (bytes) => native.decodeUtf8(bytes) };
const utf16le = {
  encode: (text) => unitsFrom(text, Uint16Array),
  decode: (bytes) => fromUnits(unitsOf(bytes)),
};
const CODECS = new Map(
  Object.entries({
    utf8,
    'utf-8': utf8,
    latin1,
    binary: latin1,
    utf16le,
    'utf-16le': utf16le,
    ucs2: utf16le,
    'ucs-2': utf16le,
    ascii: { ...latin1, decode: (bytes) => fromUnits(bytes.map((byte) => byte & 127)) },
    hex: { encode: fromHex, decode: (bytes) => bytes.toHex() },
    base64: { encode: fromBase64, decode: (bytes) => bytes.toBase64() },
    base64url: {
      encode: fromBase64,
      decode: (bytes) => bytes.toBase64({ alphabet: 'base64url', omitPadding: true }),
    },
  }),
);

function codecOf(encoding) {
  const codec = encoding ? CODECS.get(`${encoding}`.toLowerCase()) : utf8;
  if (!codec) throw coded(TypeError, 'ERR_UNKNOWN_ENCODING', `Unknown encoding: ${encoding}`);
  return codec;
}

/** The bytes of a string in `encoding`, or of binary data as it is. */
const toBytes = (data, encoding) =>
  typeof data === 'string' ? codecOf(encoding).encode(data) : bytesOf(data);

// A function, since Buffer(...) may be called without `new`.
function Buffer(value, second, third) {
  return typeof value === 'number' ? Buffer.alloc(value) : Buffer.from(value, second, third);
}
Object.setPrototypeOf(Buffer, Uint8Array);
Object.setPrototypeOf(Buffer.prototype, Uint8Array.prototype);

const make = (...values) => Reflect.construct(Uint8Array, values, Buffer);
const wrap = (bytes) => make(bytes.buffer, bytes.byteOffset, bytes.length);

function expectBytes(value, name) {
  if (value instanceof Uint8Array) return value;
  throw wrongType(name, 'an instance of Buffer or Uint8Array', value);
}

function compare(a, b) {
  const shared = Math.min(expectBytes(a, 'buf1').length, expectBytes(b, 'buf2').length);
  for (let i = 0; i < shared; i++) if (a[i] !== b[i]) return a[i] < b[i] ? -1 : 1;
  return Math.sign(a.length - b.length);
}

function search(buffer, value, from, encoding, step) {
  if (typeof from === 'string') [from, encoding] = [undefined, from];
  const needle = typeof value === 'number' ? [value & 255] : toBytes(value, encoding);
  const last = buffer.length - needle.length;
  let at =
    from === undefined ? (step > 0 ? 0 : last) : Math.trunc(from) + (from < 0 ? buffer.length : 0);
  for (at = step > 0 ? Math.max(at, 0) : Math.min(at, last); at >= 0 && at <= last; at += step) {
    let same = 0;
    while (same < needle.length && buffer[at + same] === needle[same]) same++;
    if (same === needle.length) return at;
  }
  return -1;
}

function swap(buffer, size) {
  if (buffer.length % size) {
    const message = `Buffer size must be a multiple of ${size * 8}-bits`;
    throw coded(RangeError, 'ERR_INVALID_BUFFER_SIZE', message);
  }
  for (let at = 0; at < buffer.length; at += size) buffer.subarray(at, at + size).reverse();
  return buffer;
}

hidden(Buffer, {
  poolSize: 8192,
  from(value, second, third) {
    if (typeof value === 'string')
      return wrap(toBytes(value, typeof second === 'string' && second));
    if (isBuffer(value)) return make(value, second, third);
    if (value instanceof String) return Buffer.from(`${value}`, second);
    if (isObject(value) && value.length !== undefined) return make(value);
    if (value?.type === 'Buffer' && Array.isArray(value.data)) return make(value.data);
    const kinds =
      'of type string or an instance of Buffer, ArrayBuffer, or Array or an Array-like Object';
    const message = `The first argument must be ${kinds}. Received ${received(value)}`;
    throw coded(TypeError, 'ERR_INVALID_ARG_TYPE', message);
  },
  of: (...bytes) => make(bytes),
  alloc(size, fill, encoding) {
    if (typeof size !== 'number') throw wrongType('size', 'of type number', size);
    if (!(size >= 0 && size <= 2 ** 32)) throw outOfRange('size', '>= 0 && <= 4294967296', size);
    return fill ? make(size).fill(fill, 0, size, encoding) : make(size);
  },
  allocUnsafe: (size) => Buffer.alloc(size),
  allocUnsafeSlow: (size) => Buffer.alloc(size),
  byteLength: (value, encoding) => toBytes(value, encoding).length,
  compare,
  concat(list, length) {
    if (!Array.isArray(list)) throw wrongType('list', 'an instance of Array', list);
    list.forEach((part, i) => expectBytes(part, `list[${i}]`));
    return wrap(joinBytes(list, length));
  },
  isBuffer: (value) => value instanceof Buffer,
  isEncoding: (name) => typeof name === 'string' && CODECS.has(name.toLowerCase()),
});

hidden(Buffer.prototype, {
  toString(encoding, start = 0, end = this.length) {
    return codecOf(encoding).decode(bytesOf(this).subarray(Math.max(start, 0), Math.max(end, 0)));
  },
  toJSON() {
    return { type: 'Buffer', data: [...this] };
  },
  [INSPECT]() {
    const hex = this.toString('hex', 0, 50).replace(/..\B/g, '$& ');
    const rest = this.length - 50;
    return `<Buffer ${hex}${rest > 0 ? ` ... ${rest} more byte${rest > 1 ? 's' : ''}` : ''}>`;
  },
  slice(start, end) {
    return this.subarray(start, end);
  },
  equals(other) {
    return compare(this, other) === 0;
  },
  compare(target, targetStart, targetEnd, start, end) {
    return compare(
      this.subarray(start, end),
      expectBytes(target, 'target').subarray(targetStart, targetEnd),
    );
  },
  copy(target, targetStart = 0, start = 0, end = this.length) {
    const part = this.subarray(start, end).subarray(0, Math.max(target.length - targetStart, 0));
    if (part.length) target.set(part, targetStart);
    return part.length;
  },
  write(text, ...rest) {
    const encoding = typeof rest.at(-1) === 'string' ? rest.pop() : undefined;
    const [offset = 0, length = Infinity] = rest;
    if (!(offset >= 0 && offset <= this.length))
      throw outOfRange('offset', `>= 0 && <= ${this.length}`, offset);
    const codec = codecOf(encoding);
    const room = Math.min(length, this.length - offset);
    const whole = codec.encode(text);
    const bytes =
      codec === utf8
        ? fitUtf8(whole, room)
        : whole.subarray(0, codec === utf16le ? room & ~1 : room);
    this.set(bytes, offset);
    return bytes.length;
  },
  fill(value, ...rest) {
    const encoding = typeof rest.at(-1) === 'string' ? rest.pop() : undefined;
    const part = bytesOf(this).subarray(rest[0], rest[1]);
    const pattern =
      typeof value === 'string' || isObject(value) ? toBytes(value, encoding) : [value];
    if (pattern.length <= 1) part.fill(pattern[0]);
    else for (let i = 0; i < part.length; i++) part[i] = pattern[i % pattern.length];
    return this;
  },
  indexOf(value, from, encoding) {
    return search(this, value, from, encoding, 1);
  },
  lastIndexOf(value, from, encoding) {
    return search(this, value, from, encoding, -1);
  },
  includes(value, from, encoding) {
    return search(this, value, from, encoding, 1) >= 0;
  },
  swap16() {
    return swap(this, 2);
  },
  swap32() {
    return swap(this, 4);
  },
  swap64() {
    return swap(this, 8);
  },
});

function viewAt(buffer, offset, size) {
  if (!Number.isInteger(offset)) throw outOfRange('offset', 'an integer', offset);
  if (buffer.length < size) {
    throw coded(
      RangeError,
      'ERR_BUFFER_OUT_OF_BOUNDS',
      'Attempt to access memory outside buffer bounds',
    );
  }
  if (offset < 0 || offset > buffer.length - size) {
    throw outOfRange('offset', `>= 0 and <= ${buffer.length - size}`, offset);
  }
  return new DataView(buffer.buffer, buffer.byteOffset + offset, size);
}

function expectFits(value, size, isSigned) {
  const span = 1n << BigInt(8 * size);
  const lowest = isSigned ? -span / 2n : 0n;
  const highest = lowest + span - 1n;
  if (value < lowest || value > highest)
    throw outOfRange('value', `>= ${lowest} and <= ${highest}`, value);
}

function addAccessors(name, read, write) {
  for (const spelling of new Set([name, name.replace('UInt', 'Uint')])) {
    hidden(Buffer.prototype, { [`read${spelling}`]: read, [`write${spelling}`]: write });
  }
}

const SIZES = {
  Int8: 1,
  Int16: 2,
  Int32: 4,
  BigInt64: 8,
  UInt8: 1,
  UInt16: 2,
  UInt32: 4,
  BigUInt64: 8,
  Float: 4,
  Double: 8,
};
for (const order of ['LE', 'BE']) {
  const isLittle = order === 'LE';
  for (const [name, size] of Object.entries(SIZES)) {
    const type = name.includes('Int') ? name.replace('UInt', 'Uint') : `Float${8 * size}`;
    addAccessors(
      size === 1 ? name : name + order,
      function read(offset = 0) {
        return viewAt(this, offset, size)[`get${type}`](0, isLittle);
      },
      function write(value, offset = 0) {
        if (name.includes('Int')) expectFits(value, size, !name.includes('U'));
        viewAt(this, offset, size)[`set${type}`](0, value, isLittle);
        return offset + size;
      },
    );
  }
  for (const isSigned of [true, false]) {
    addAccessors(
      (isSigned ? 'Int' : 'UInt') + order,
      function read(offset, size) {
        const bytes = bytesOf(viewAt(this, offset, size));
        const value = BigInt(`0x${(isLittle ? bytes.toReversed() : bytes).toHex()}`);
        return Number(isSigned ? BigInt.asIntN(8 * size, value) : value);
      },
      function write(value, offset, size) {
        expectFits(value, size, isSigned);
        const hex = BigInt.asUintN(8 * size, BigInt(Math.trunc(value))).toString(16);
        const bytes = Uint8Array.fromHex(hex.padStart(2 * size, '0'));
        bytesOf(viewAt(this, offset, size)).set(isLittle ? bytes.reverse() : bytes);
        return offset + size;
      },
    );
  }
}

return { Buffer, toBytes, wrap };
