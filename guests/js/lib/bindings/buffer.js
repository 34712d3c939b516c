// The work of Buffer's methods. lib/ of node has checked most arguments.

const { bytesOf, coded, wrongType } = load('basics');

const { subarray, fill, set, copyWithin, indexOf, lastIndexOf, reverse } = Uint8Array.prototype;
/** By node's number. */
const ENCODINGS = ['ascii', 'utf8', 'base64', 'utf16le', 'latin1', 'hex', 'buffer', 'base64url'];

const outOfRange = () => coded(RangeError, 'ERR_OUT_OF_RANGE', 'Index out of range');

/** A part as a plain array, which is quicker to make than a Buffer. */
function part(buffer, start = 0, end = buffer.length) {
  if (start === 0 && end === buffer.length) return buffer;
  if (start < 0 || start > buffer.length || end > buffer.length) throw outOfRange();
  return new Uint8Array(buffer.buffer, buffer.byteOffset + start, Math.max(end - start, 0));
}

/** Most text is well formed, and the engine reads that many times faster than it can be cleaned. */
function strictlyOr(lenient, strict, options) {
  return (text) => {
    try {
      return strict(text, options);
    } catch {
      return lenient(text);
    }
  };
}

/** node passes over what is not of either alphabet, and stops at the padding. */
function fromAnyBase64(text) {
  const end = text.indexOf('=');
  const digits = (end < 0 ? text : text.slice(0, end))
    .replaceAll('-', '+')
    .replaceAll('_', '/')
    .replace(/[^A-Za-z0-9+/]+/g, '');
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

function fromAnyHex(text) {
  const end = text.search(/[^0-9a-f]/i);
  return Uint8Array.fromHex(text.slice(0, (end < 0 ? text.length : end) & ~1));
}

const fromBase64 = strictlyOr(fromAnyBase64, Uint8Array.fromBase64);
const fromBase64Url = strictlyOr(fromAnyBase64, Uint8Array.fromBase64, { alphabet: 'base64url' });
const fromHex = strictlyOr(fromAnyHex, Uint8Array.fromHex);

function copyInto(bytes, room) {
  const count = Math.min(bytes.length, room.length);
  set.call(room, part(bytes, 0, count));
  return count;
}

const READERS = {
  ascii: (bytes) => native.decodeUnits(bytes, 7),
  base64: (bytes) => bytes.toBase64(),
  base64url: (bytes) => bytes.toBase64({ alphabet: 'base64url', omitPadding: true }),
  hex: (bytes) => bytes.toHex(),
  latin1: (bytes) => native.decodeUnits(bytes, 8),
  ucs2: (bytes) => native.decodeUnits(bytes, 16),
  utf8: (bytes) => native.decodeUtf8(bytes),
};
const WRITERS = {
  ascii: (text, room) => native.writeUnits(text, room, 1),
  base64: (text, room) => copyInto(fromBase64(text), room),
  base64url: (text, room) => copyInto(fromBase64Url(text), room),
  hex: (text, room) => copyInto(fromHex(text), room),
  latin1: (text, room) => native.writeUnits(text, room, 1),
  ucs2: (text, room) => native.writeUnits(text, room, 2),
  utf8: native.writeUtf8,
};

const binding = {};
for (const [name, read] of Object.entries(READERS)) {
  const write = WRITERS[name];
  binding[`${name}Slice`] = function slice(start, end) {
    return read(part(this, start, end));
  };
  binding[`${name}Write`] = function writeText(text, offset = 0, length = Infinity) {
    if (typeof text !== 'string') {
      throw coded(TypeError, 'ERR_INVALID_ARG_TYPE', 'argument must be a string');
    }
    return write(text, part(this, offset, Math.min(offset + length, this.length)));
  };
}

/** A string in an encoding, or any bytes, as bytes. */
const toBytes = (data, encoding) =>
  typeof data === 'string'
    ? load('buffer').Buffer.from(data, encoding === 'buffer' ? 'utf8' : encoding)
    : bytesOf(data);

const toBuffer = (bytes) => load('buffer').Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

function fillWith(buffer, value, start, end, encoding) {
  const [INVALID, OUT_OF_BOUNDS] = [-1, -2];
  if (start > end || end > buffer.length) return OUT_OF_BOUNDS;
  if (typeof value !== 'string' && !ArrayBuffer.isView(value)) {
    fill.call(buffer, value & 255, start, end);
    return undefined;
  }
  const room = part(buffer, start, end);
  let done = copyInto(toBytes(value, encoding), room);
  if (done === 0 && room.length) return INVALID;
  for (; done < room.length; done *= 2) copyWithin.call(room, done, 0, done);
  return undefined;
}

function search(buffer, wanted, offset, encoding, isForward) {
  let at = offset < 0 ? offset + buffer.length : offset;
  if (!wanted.length) return Math.min(Math.max(at, 0), buffer.length);
  const isWide = ENCODINGS[encoding] === 'utf16le';
  at = isForward ? Math.max(at, 0) : Math.min(at, buffer.length);
  while (at >= 0) {
    at = native.findBytes(buffer, wanted, at, isForward);
    if (at < 0 || !isWide || at % 2 === 0) return at;
    at += isForward ? 1 : -1;
  }
  return -1;
}

const swapper = (size) => (buffer) => {
  for (let at = 0; at < buffer.length; at += size) reverse.call(subarray.call(buffer, at, at + size));
  return buffer;
};

function orError(convert, text) {
  try {
    return convert(text);
  } catch {
    return convert === btoa || /^[\w+/=\s]*$/.test(text) ? -1 : -2;
  }
}

return Object.assign(binding, {
  ...{ ENCODINGS, toBuffer, toBytes, kMaxLength: 2 ** 31 - 1, kStringMaxLength: 2 ** 29 - 24 },
  ...{ swap16: swapper(2), swap32: swapper(4), swap64: swapper(8), fill: fillWith },
  atob: (text) => orError(atob, text),
  btoa: (text) => orError(btoa, text),
  byteLengthUtf8: native.utf8Length,
  compare(a, b) {
    if (!ArrayBuffer.isView(a)) throw wrongType('buf1', ['Buffer', 'Uint8Array'], a);
    return native.compare(bytesOf(a), bytesOf(b));
  },
  compareOffset: (source, target, targetStart, sourceStart, targetEnd, sourceEnd) =>
    native.compare(part(source, sourceStart, sourceEnd), part(target, targetStart, targetEnd)),
  copyArrayBuffer: (to, at, from, start, size) => new Uint8Array(to).set(new Uint8Array(from, start, size), at),
  detachArrayBuffer: (buffer) => (buffer.detached ? undefined : buffer.transfer()),
  getZeroFillToggle: () => [1],
  indexOfBuffer: search,
  indexOfNumber: (buffer, byte, offset, isForward) =>
    (isForward ? indexOf : lastIndexOf).call(buffer, byte & 255, offset),
  indexOfString: (buffer, text, offset, encoding, isForward) =>
    search(buffer, toBytes(text, ENCODINGS[encoding]), offset, encoding, isForward),
  isAscii: (data) => bytesOf(data).every((byte) => byte < 128),
  isUtf8: (data) => native.decodeUtf8(bytesOf(data), true) !== undefined,
});
