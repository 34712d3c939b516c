// v8.serialize and v8.deserialize, in version 15 of V8's format.

const { bytesOf, joinBytes } = load('basics');
const { Buffer } = load('buffer');

/** By node's number. */
const VIEWS = [
  ...[Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array],
  ...[Float32Array, Float64Array, DataView, Buffer, BigInt64Array, BigUint64Array],
];
const ERRORS = { E: EvalError, R: RangeError, F: ReferenceError, S: SyntaxError, T: TypeError, U: URIError };
const CONSTANTS = new Map(Object.entries({ _: undefined, 0: null, T: true, F: false }));
const REGEXP_FLAGS = 'gimyus.dv';

class Serializer {
  #parts = [];
  #ids = new Map();

  #tag(letter, ...numbers) {
    this.#parts.push([letter.charCodeAt(0)]);
    for (const number of numbers) this.writeUint32(number);
  }

  writeUint32(number) {
    const bytes = [];
    for (let left = number >>> 0; left || !bytes.length; left >>>= 7) bytes.push((left & 127) | (left > 127 && 128));
    this.#parts.push(bytes);
  }

  writeDouble(number) {
    this.writeRawBytes(Float64Array.of(number));
  }

  writeRawBytes(bytes) {
    this.#parts.push(bytesOf(bytes).slice());
  }

  writeHeader() {
    this.#tag('\xff', 15);
  }

  releaseBuffer() {
    return Buffer.from(joinBytes(this.#parts.splice(0)).buffer);
  }

  #sized(letter, bytes, ...numbers) {
    this.#tag(letter, ...numbers, bytes.byteLength);
    this.writeRawBytes(bytes);
  }

  #bigint(letter, value) {
    const hex = value ? (value < 0 ? -value : value).toString(16) : '';
    const digits = Uint8Array.fromHex(hex.padStart(Math.ceil(hex.length / 16) * 16, '0')).reverse();
    this.#tag(letter, 2 * digits.length + (value < 0));
    this.writeRawBytes(digits);
  }

  #all(values) {
    for (const value of values) this.writeValue(value);
    return values.length;
  }

  #properties(object, keys) {
    return this.#all(keys.flatMap((key) => [`${key >>> 0}` === key ? Number(key) : key, object[key]])) / 2;
  }

  writeValue(value) {
    const constant = [...CONSTANTS].find(([, each]) => each === value);
    if (constant) {
      this.#tag(constant[0]);
    } else if (typeof value === 'string') {
      const isWide = /[^\0-\xff]/.test(value);
      this.#sized(isWide ? 'c' : '"', Buffer.from(value, isWide ? 'utf16le' : 'latin1'));
    } else if (typeof value === 'bigint') {
      this.#bigint('Z', value);
    } else if (typeof value === 'number') {
      if (Object.is(value, value | 0)) {
        this.#tag('I', (value << 1) ^ (value >> 31));
      } else {
        this.#tag('N');
        this.writeDouble(value);
      }
    } else if (this.#ids.has(value)) {
      this.#tag('^', this.#ids.get(value));
    } else {
      this.#ids.set(value, this.#ids.size);
      this.#object(value, native.classOf(value));
    }
    return true;
  }

  #object(value, kind) {
    if (ArrayBuffer.isView(value)) {
      this.#sized('\\', value, VIEWS.findIndex(({ name }) => name === (Buffer.isBuffer(value) ? 'Buffer' : kind)));
    } else if (kind === 'Object') {
      this.#tag('o');
      this.#tag('{', this.#properties(value, Object.keys(value)));
    } else if (kind === 'Array') {
      const keys = Object.keys(value);
      const isDense = !value.length || keys[value.length - 1] === `${value.length - 1}`;
      this.#tag(isDense ? 'A' : 'a', value.length);
      const rest = keys.slice(isDense ? this.#all(value) : 0);
      this.#tag(isDense ? '$' : '@', this.#properties(value, rest), value.length);
    } else if (kind === 'Map' || kind === 'Set') {
      this.#tag(kind === 'Map' ? ';' : "'");
      this.#tag(kind === 'Map' ? ':' : ',', this.#all(kind === 'Map' ? [...value].flat() : [...value]));
    } else if (kind === 'Date' || kind === 'Number') {
      this.#tag(kind === 'Date' ? 'D' : 'n');
      this.writeDouble(Number(value));
    } else if (kind === 'RegExp' || kind === 'String') {
      this.#tag(kind === 'String' ? 's' : 'R');
      this.writeValue(value.source ?? `${value}`);
      if (value.source) this.writeUint32([...value.flags].reduce((bits, flag) => bits | (1 << REGEXP_FLAGS.indexOf(flag)), 0));
    } else if (kind === 'Boolean') {
      this.#tag(value.valueOf() ? 'y' : 'x');
    } else if (kind === 'BigInt') {
      this.#bigint('z', value.valueOf());
    } else if (kind === 'ArrayBuffer') {
      this.#sized('B', value);
    } else if (kind === 'Error') {
      this.#tag('r');
      for (const [letter, { name }] of Object.entries(ERRORS)) if (name === value.name) this.#tag(letter);
      for (const [letter, key] of Object.entries({ m: 'message', s: 'stack', c: 'cause' })) {
        if (!Object.hasOwn(value, key)) continue;
        this.#tag(letter);
        this.writeValue(value[key]);
      }
      this.#tag('.');
    } else {
      throw new Error(`${typeof value === 'object' ? `#<${kind}>` : String(value)} could not be cloned.`);
    }
  }
}

const malformed = () => new Error('Unable to deserialize cloned data.');
const define = (object, key, value, enumerable = true) =>
  Object.defineProperty(object, key, { value, enumerable, writable: true, configurable: true });

class Deserializer {
  #at = 0;
  #objects = [];

  constructor(buffer) {
    this.buffer = Buffer.from(buffer.buffer, buffer.byteOffset, buffer.byteLength);
  }

  readRawBytes(size) {
    if (this.#at + size > this.buffer.length) throw malformed();
    return this.buffer.subarray(this.#at, (this.#at += size));
  }

  readUint32() {
    for (let number = 0, shift = 0; ; shift += 7) {
      const [byte] = this.readRawBytes(1);
      number |= (byte & 127) << shift;
      if (byte < 128) return number >>> 0;
    }
  }

  readDouble() {
    return this.readRawBytes(8).readDoubleLE();
  }

  readHeader() {
    if (this.#tag() !== '\xff' || this.readUint32() > 15) {
      throw new Error('Unable to deserialize cloned data due to invalid or unsupported version.');
    }
    return true;
  }

  #tag() {
    const [byte] = this.readRawBytes(1);
    return byte ? String.fromCharCode(byte) : this.#tag();
  }

  #sized = () => this.readRawBytes(this.readUint32());

  #bigint() {
    const field = this.readUint32();
    const size = BigInt(`0x0${Uint8Array.from(this.readRawBytes(field >>> 1)).reverse().toHex()}`);
    return field & 1 ? -size : size;
  }

  /** The values before the tag `end`, which has that many numbers after it. */
  #until(end, numbers = 1) {
    const values = [];
    for (let tag; (tag = this.#tag()) !== end; ) values.push(this.#value(tag));
    for (let left = numbers; left > 0; left--) this.readUint32();
    return values;
  }

  readValue() {
    return this.#value(this.#tag());
  }

  #value(tag) {
    if (CONSTANTS.has(tag)) return CONSTANTS.get(tag);
    const encoding = { '"': 'latin1', c: 'utf16le', S: 'utf8' }[tag];
    if (encoding) return this.#sized().toString(encoding);
    if (tag === 'N') return this.readDouble();
    if (tag === 'Z') return this.#bigint();
    if (tag === '^') return this.#objects[this.readUint32()];
    if (tag === 'I' || tag === 'U') {
      const number = this.readUint32();
      return tag === 'U' ? number : (number >>> 1) ^ -(number & 1);
    }
    const id = this.#objects.push(undefined) - 1;
    const keep = (object) => (this.#objects[id] = object);
    return keep(this.#object(tag, keep));
  }

  #pairs(values, add) {
    for (let at = 0; at < values.length; at += 2) add(values[at], values[at + 1]);
  }

  #object(tag, keep) {
    if ('oAa'.includes(tag)) {
      const object = keep(tag === 'o' ? {} : new Array(this.readUint32()));
      for (let at = 0; tag === 'A' && at < object.length; at++) {
        const next = this.#tag();
        if (next !== '-') object[at] = this.#value(next);
      }
      const rest = tag === 'o' ? this.#until('{') : this.#until(tag === 'A' ? '$' : '@', 2);
      this.#pairs(rest, (key, value) => define(object, key, value));
      return object;
    }
    if (tag === ';') {
      const map = keep(new Map());
      this.#pairs(this.#until(':'), (key, value) => map.set(key, value));
      return map;
    }
    if (tag === "'") {
      const set = keep(new Set());
      for (const value of this.#until(',')) set.add(value);
      return set;
    }
    return this.#leaf(tag, keep);
  }

  #leaf(tag, keep) {
    switch (tag) {
      case 'D':
        return new Date(this.readDouble());
      case 'n':
        return Object(this.readDouble());
      case 's':
        return Object(this.readValue());
      case 'x':
      case 'y':
        return Object(tag === 'y');
      case 'z':
        return Object(this.#bigint());
      case 'B':
        return Uint8Array.from(this.#sized()).buffer;
      case 'R': {
        const [source, bits] = [this.readValue(), this.readUint32()];
        return new RegExp(source, [...REGEXP_FLAGS].filter((flag, at) => (bits >> at) & 1).join(''));
      }
      case '\\': {
        const View = VIEWS[this.readUint32()];
        const { buffer } = new Uint8Array(this.#sized());
        return View === Buffer ? Buffer.from(buffer) : new View(buffer);
      }
      case 'r': {
        const error = keep(new Error());
        for (let part; (part = this.#tag()) !== '.'; ) {
          if (part in ERRORS) Object.setPrototypeOf(error, ERRORS[part].prototype);
          else define(error, { m: 'message', s: 'stack', c: 'cause' }[part], this.readValue(), false);
        }
        return error;
      }
      default:
        throw malformed();
    }
  }
}

function serialize(value) {
  const serializer = new Serializer();
  serializer.writeHeader();
  serializer.writeValue(value);
  return serializer.releaseBuffer();
}

function deserialize(buffer) {
  const deserializer = new Deserializer(buffer);
  deserializer.readHeader();
  return deserializer.readValue();
}

return { DefaultDeserializer: Deserializer, DefaultSerializer: Serializer, Deserializer, Serializer, deserialize, serialize };
