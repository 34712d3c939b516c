// TextEncoder and TextDecoder.

const { bytesOf, coded, joinBytes, showAs, tag } = load('basics');

/** Makes a string of code units, in pieces that fit a call. */
function fromUnits(units) {
  let text = '';
  for (let at = 0; at < units.length; at += 8192) {
    text += Reflect.apply(String.fromCharCode, undefined, units.subarray(at, at + 8192));
  }
  return text;
}

function unitsOf(bytes, littleEndian = true) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return new Uint16Array(bytes.length >> 1).map((_, i) => view.getUint16(2 * i, littleEndian));
}

const isContinuation = (byte) => (byte & 0xc0) === 0x80;

/** The longest start of valid UTF-8 that has at most `room` bytes and ends with a character. */
function fitUtf8(bytes, room) {
  let end = Math.min(room, bytes.length);
  while (end > 0 && isContinuation(bytes[end])) end--;
  return bytes.subarray(0, end);
}

class TextEncoder {
  get encoding() {
    return 'utf-8';
  }

  encode(text = '') {
    return native.encodeUtf8(`${text}`);
  }

  encodeInto(text, target) {
    const bytes = fitUtf8(native.encodeUtf8(text), target.length);
    target.set(bytes);
    return { read: native.decodeUtf8(bytes).length, written: bytes.length };
  }
}

// What windows-1252 has in place of the control characters from 0x80.
const WINDOWS = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ';

const utf16 = (littleEndian) => ({
  unfinished(bytes) {
    const odd = bytes.length % 2;
    const high = bytes[bytes.length - odd - (littleEndian ? 1 : 2)];
    return odd + ((high & 0xfc) === 0xd8 ? 2 : 0);
  },
  decode(bytes, fatal) {
    const text = fromUnits(unitsOf(bytes, littleEndian)) + (bytes.length % 2 ? '\ud800' : '');
    return fatal && !text.isWellFormed() ? undefined : text.toWellFormed();
  },
});

// `unfinished` counts the bytes at the end that the next chunk may complete.
const CODECS = {
  'utf-8': {
    unfinished(bytes) {
      let count = 1;
      while (count < 3 && isContinuation(bytes.at(-count))) count++;
      const lead = bytes.at(-count);
      return lead >= 0xc2 && lead <= 0xf4 && count < Math.clz32(~lead << 24) ? count : 0;
    },
    decode: native.decodeUtf8,
  },
  'utf-16le': utf16(true),
  'utf-16be': utf16(false),
  'windows-1252': {
    unfinished: () => 0,
    decode: (bytes) =>
      fromUnits(bytes).replace(/[\x80-\x9f]/g, (c) => WINDOWS[c.charCodeAt(0) - 0x80]),
  },
};

function encodingNamed(label) {
  const name = `${label}`.trim().toLowerCase();
  if (Object.hasOwn(CODECS, name)) return name;
  if (name === 'utf8' || name === 'unicode-1-1-utf-8') return 'utf-8';
  if (name === 'utf-16' || name === 'ucs-2') return 'utf-16le';
  if (/^(latin1|l1|(us-)?ascii|iso-?8859-1|cp1252)$/.test(name)) return 'windows-1252';
  throw coded(RangeError, 'ERR_ENCODING_NOT_SUPPORTED', `The "${label}" encoding is not supported`);
}

class TextDecoder {
  #settings;
  #held;
  #hasBegun = false;

  constructor(label = 'utf-8', options) {
    const [fatal, ignoreBOM] = [Boolean(options?.fatal), Boolean(options?.ignoreBOM)];
    this.#settings = { encoding: encodingNamed(label), fatal, ignoreBOM };
  }

  get encoding() {
    return this.#settings.encoding;
  }

  get fatal() {
    return this.#settings.fatal;
  }

  get ignoreBOM() {
    return this.#settings.ignoreBOM;
  }

  decode(input = new Uint8Array(0), options = undefined) {
    const { encoding, fatal, ignoreBOM } = this.#settings;
    const codec = CODECS[encoding];
    const streams = Boolean(options?.stream);
    let bytes = bytesOf(input, 'input');
    if (this.#held?.length) bytes = joinBytes([this.#held, bytes]);
    const end = bytes.length - (streams ? codec.unfinished(bytes) : 0);
    this.#held = bytes.slice(end);
    const text = codec.decode(bytes.subarray(0, end), fatal);
    if (text === undefined) {
      const message = `The encoded data was not valid for encoding ${encoding}`;
      throw coded(TypeError, 'ERR_ENCODING_INVALID_ENCODED_DATA', message);
    }
    const hasMark = !this.#hasBegun && !ignoreBOM && text[0] === '\ufeff';
    this.#hasBegun = streams && (this.#hasBegun || text !== '');
    return hasMark ? text.slice(1) : text;
  }
}

tag(TextEncoder);
tag(TextDecoder);
showAs(TextEncoder, ['encoding']);
showAs(TextDecoder, ['encoding', 'fatal', 'ignoreBOM']);

return { TextDecoder, TextEncoder, fitUtf8, fromUnits, unitsOf };
