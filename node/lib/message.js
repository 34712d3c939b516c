// Values as messages to and from the addon; src/message.h has the format, docs/values.md the types.
/** @import { Value } from '../index.js' */
import { types as kinds } from 'node:util';
import { InvalidError } from './errors.js';

const [NONE, BOOL, INT, BIGINT, FLOAT, STRING, BYTES, LIST, MAP, TEXT, SEALED] = Array(11).keys();

const MOST_DEPTH = 210; // The library's 200, and room for the message around a value.
const MOST_NODES = 16e6;
const MOST_COPIED = 64 << 10;
const SHORT = 32; // To loop over a string this short is quicker than to call Node.
const WORD = 2 ** 32;

// UTF-8 has no lone surrogates, so each crosses as the three bytes that it would have.
const LONE_SURROGATE = /(\p{Surrogate})/u;
const SURROGATE_BYTES = /(\xed[\xa0-\xbf][\x80-\xbf])/;

/** @param {string} text */
function withSurrogates(text) {
  const pieces = text.split(LONE_SURROGATE).map((piece, index) => {
    if (index % 2 === 0) return Buffer.from(piece);
    const unit = piece.charCodeAt(0);
    return Buffer.of(0xed, 0x80 | ((unit >> 6) & 63), 0x80 | (unit & 63));
  });
  return Buffer.concat(pieces);
}

/** @param {string} latin1 the bytes, each as a character */
function fromSurrogates(latin1) {
  const pieces = latin1.split(SURROGATE_BYTES).map((piece, index) => {
    if (index % 2 === 0) return Buffer.from(piece, 'latin1').toString();
    const unit = 0xd000 | ((piece.charCodeAt(1) & 63) << 6) | (piece.charCodeAt(2) & 63);
    return String.fromCharCode(unit);
  });
  return pieces.join('');
}

/**
 * Adds an item's types to those of its container.
 * @param {unknown[] | undefined} all @param {number} position @param {unknown} types
 */
function withItem(all, position, types) {
  if (types === undefined) return all;
  const grown = all ?? [null];
  grown.push(position, types);
  return grown;
}

/** @param {unknown[] | undefined} ofItems @param {string} own */
const withOwn = (ofItems, own) => [own, ...(ofItems?.slice(1) ?? [])];

/** An encoded value. It may stand for that value in another message. */
export class Message {
  nodes = 0;
  #ownNodes = 0; // without those of the messages that it includes
  /** @type {Uint8Array[] | undefined} what comes before the buffer */
  #earlier;
  #buffer = Buffer.allocUnsafe(128);
  #at = 0;

  /** @param {unknown} value */
  static of(value) {
    const message = new Message();
    message.#put(value, 0);
    return message;
  }

  /** A list of the value's plain form and its types. @param {unknown} value */
  static typed(value) {
    const message = new Message();
    message.#head(LIST, 2);
    message.#put(message.#put(value, 1), -MOST_DEPTH);
    return message;
  }

  /** The last may have room left over. */
  get chunks() {
    return this.#earlier ? [...this.#earlier, this.#buffer] : this.#buffer;
  }

  /** @param {number} length */
  #reserve(length) {
    if (this.#at + length <= this.#buffer.length) return;
    this.#earlier ??= [];
    this.#earlier.push(this.#buffer.subarray(0, this.#at));
    this.#buffer = Buffer.allocUnsafe(Math.max(length, Math.min(2 * this.#at + 128, 1 << 20)));
    this.#at = 0;
  }

  /** Large bytes are copied only once, by the addon. @param {Uint8Array} bytes */
  #append(bytes) {
    if (bytes.length > MOST_COPIED) {
      this.#earlier ??= [];
      this.#earlier.push(this.#buffer.subarray(0, this.#at), bytes);
      this.#buffer = this.#buffer.subarray(this.#at);
      this.#at = 0;
    } else {
      this.#reserve(bytes.length);
      this.#buffer.set(bytes, this.#at);
      this.#at += bytes.length;
    }
  }

  /** @param {number} tag @param {number} room */
  #tag(tag, room) {
    this.nodes++;
    if (++this.#ownNodes > MOST_NODES) throw new InvalidError('the value has too many items');
    this.#reserve(1 + room);
    this.#buffer[this.#at++] = tag;
  }

  /** @param {number} word */
  #word(word) {
    for (let shift = 0; shift < 32; shift += 8) this.#buffer[this.#at++] = word >>> shift;
  }

  /** @param {number} tag @param {number} count */
  #head(tag, count, room = 0) {
    if (count >= WORD) throw new InvalidError('the value is larger than 4 GiB');
    this.#tag(tag, 4 + room);
    this.#word(count);
  }

  /** @param {string} text */
  #string(text, tag = STRING) {
    let ascii = 0;
    if (text.length <= SHORT) while (ascii < text.length && text.charCodeAt(ascii) < 128) ascii++;
    if (ascii === text.length) {
      this.#head(tag, ascii, ascii + 1);
      for (let i = 0; i < ascii; i++) this.#buffer[this.#at++] = text.charCodeAt(i);
    } else if (text.isWellFormed()) {
      const length = Buffer.byteLength(text);
      this.#head(tag, length, length + 1);
      this.#at += this.#buffer.write(text, this.#at, length);
    } else {
      const bytes = withSurrogates(text);
      this.#head(tag, bytes.length);
      this.#append(bytes);
      this.#reserve(1);
    }
    this.#buffer[this.#at++] = 0;
  }

  /** A whole number is an integer, as it is for the JavaScript guest. @param {number} number */
  #number(number) {
    if (Number.isSafeInteger(number)) {
      this.#tag(INT, 8);
      this.#word(number);
      this.#word(Math.floor(number / WORD));
    } else {
      this.#float(number);
    }
  }

  /** @param {number} number */
  #float(number) {
    this.#tag(FLOAT, 8);
    this.#at = this.#buffer.writeDoubleLE(number, this.#at);
  }

  /** @param {bigint} integer */
  #bigint(integer) {
    if (BigInt.asIntN(64, integer) !== integer) return this.#string(integer.toString(16), BIGINT);
    this.#tag(INT, 8);
    this.#at = this.#buffer.writeBigInt64LE(integer, this.#at);
  }

  /** @param {ArrayLike<unknown>} items @param {number} depth */
  #items(items, depth, tag = LIST) {
    const count = items.length;
    this.#head(tag, tag === MAP ? count / 2 : count);
    let types;
    for (let i = 0; i < count; i++) types = withItem(types, i, this.#put(items[i], depth + 1));
    return types;
  }

  /** @param {Record<string, unknown>} object @param {number} depth */
  #properties(object, depth) {
    const items = [];
    for (const key of Object.keys(object)) {
      const item = object[key];
      if (item !== undefined) items.push(key, item);
    }
    return this.#items(items, depth, MAP);
  }

  /** @param {Message} other */
  #include(other) {
    this.nodes += other.nodes;
    for (const chunk of other.#earlier ?? []) this.#append(chunk);
    this.#append(other.#buffer.subarray(0, other.#at));
  }

  /** @param {Value} object @param {number} depth @returns {unknown} its types */
  #instance(object, depth) {
    if (object instanceof Message) return this.#include(object);
    if (kinds.isAnyArrayBuffer(object)) return this.#put(new Uint8Array(object), depth);
    if (kinds.isUint8Array(object) || kinds.isDataView(object)) {
      this.#head(BYTES, object.byteLength);
      return this.#append(new Uint8Array(object.buffer, object.byteOffset, object.byteLength));
    }
    if (kinds.isFloat32Array(object) || kinds.isFloat64Array(object)) {
      this.#head(LIST, object.length);
      for (const number of object) this.#float(number);
      return;
    }
    if (kinds.isTypedArray(object)) return this.#items(object, depth);
    if (kinds.isSet(object)) return withOwn(this.#items([...object], depth), 'set');
    if (kinds.isMap(object)) {
      const items = [...object].flat();
      if (![...object.keys()].some(Array.isArray)) return this.#items(items, depth, MAP);
      return withOwn(this.#items(items, depth), 'dict');
    }
    if (kinds.isDate(object)) {
      const text = object.toJSON();
      this.#put(text, depth);
      return text ? 'datetime' : undefined;
    }
    if (typeof object.toJSON === 'function') return this.#put(object.toJSON(), depth + 1);
    const kind = Object.prototype.toString.call(object).slice(8, -1);
    if (kind === 'Object') return this.#properties(object, depth);
    const hint = kind === 'Promise' ? ': await it first' : '';
    throw new InvalidError(`a value of the type ${kind} cannot cross to a guest${hint}`);
  }

  /** @param {Value} value @param {number} depth @returns {unknown} its types */
  #put(value, depth) {
    if (typeof value === 'string') return this.#string(value);
    if (typeof value === 'number') return this.#number(value);
    if (typeof value === 'bigint') return this.#bigint(value);
    if (value === null || value === undefined) return this.#tag(NONE, 0);
    if (typeof value === 'boolean') {
      this.#tag(BOOL, 1);
      this.#buffer[this.#at++] = Number(value);
      return;
    }
    if (typeof value !== 'object') {
      throw new InvalidError(`a ${typeof value} cannot cross to a guest`);
    }
    if (depth > MOST_DEPTH) throw new InvalidError('the value nests too deep, or contains itself');
    if (Array.isArray(value)) return this.#items(value, depth);
    const isPlain = Object.getPrototypeOf(value) === Object.prototype;
    if (isPlain && typeof value.toJSON !== 'function') return this.#properties(value, depth);
    return this.#instance(value, depth);
  }
}

const MOMENT = /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:\d\d)?)?$/;

/** A time with no offset is the sandbox's, which is UTC. @param {unknown} text */
function dateFrom(text) {
  const match = typeof text === 'string' && MOMENT.exec(text);
  const date = match && new Date(match[1] && !match[2] ? `${text}Z` : match[0]);
  return date && !Number.isNaN(date.getTime()) ? date : text;
}

/** @param {unknown[]} items */
function mapFrom(items) {
  const map = new Map();
  for (let i = 0; i < items.length; i += 2) map.set(items[i], items[i + 1]);
  return map;
}

/** @param {unknown[]} items keys and values in turn */
function objectFrom(items) {
  /** @type {Record<string, unknown>} */
  const object = {};
  for (let i = 0; i < items.length; i += 2) {
    const key = items[i];
    const value = items[i + 1];
    if (typeof key !== 'string') return mapFrom(items);
    if (key === '__proto__') {
      const settings = { value, enumerable: true, writable: true, configurable: true };
      Object.defineProperty(object, key, settings);
    } else {
      object[key] = value;
    }
  }
  return object;
}

/**
 * Types come from a guest, so a value that does not fit its type stays plain.
 * @param {unknown} plain @param {Value} own
 */
function withType(plain, own) {
  const name = own?.type ?? own;
  if (name === 'date' || name === 'datetime') return dateFrom(plain);
  if (!Array.isArray(plain)) return plain;
  if (name === 'dict' && plain.length % 2 === 0) return mapFrom(plain);
  const set = name === 'set' || name === 'frozenset' ? new Set(plain) : undefined;
  return set?.size === plain.length ? set : plain;
}

const scratch = new DataView(new ArrayBuffer(8));

class Reader {
  /** @param {Buffer} buffer */
  constructor(buffer, at = 0) {
    this.buffer = buffer;
    this.at = at;
  }

  word() {
    const { buffer, at } = this;
    this.at += 4;
    return buffer[at] | (buffer[at + 1] << 8) | (buffer[at + 2] << 16) | (buffer[at + 3] << 24);
  }

  integer() {
    const number = (this.word() >>> 0) + this.word() * WORD;
    return Number.isSafeInteger(number) ? number : this.buffer.readBigInt64LE(this.at - 8);
  }

  /** @param {number} tag @param {number} start @param {number} end */
  string(tag, start, end) {
    const { buffer } = this;
    if (end - start <= 8) {
      let text = '';
      for (let i = start; i < end && buffer[i] < 128; i++) text += String.fromCharCode(buffer[i]);
      if (text.length === end - start) return text;
    }
    const text = buffer.toString('utf8', start, end);
    if (tag === TEXT || !text.includes('\ufffd')) return text;
    return fromSurrogates(buffer.toString('latin1', start, end));
  }

  /** @param {number} count @param {Value} types */
  items(count, types) {
    const items = [];
    for (let i = 0, next = 1; i < count; i++) {
      const isTyped = Array.isArray(types) && types[next] === i;
      items.push(isTyped ? this.typed(types[next + 1]) : this.plain());
      if (isTyped) next += 2;
    }
    return items;
  }

  /** @param {Value} types */
  typed(types) {
    return withType(this.plain(types), Array.isArray(types) ? types[0] : types);
  }

  /** @param {Value} [types] those of its items are applied @returns {Value} */
  plain(types) {
    const tag = this.buffer[this.at++];
    if (tag === NONE) return null;
    if (tag === BOOL) return this.buffer[this.at++] !== 0;
    if (tag === INT) return this.integer();
    if (tag === FLOAT) {
      scratch.setInt32(0, this.word(), true);
      scratch.setInt32(4, this.word(), true);
      return scratch.getFloat64(0, true);
    }
    const count = this.word() >>> 0;
    if (tag === LIST) return this.items(count, types);
    if (tag === MAP) return objectFrom(this.items(2 * count, types));
    const start = this.at;
    this.at += count;
    if (tag === SEALED) return new Sealed(this.buffer, start);
    if (tag === BYTES) {
      // The buffer may hold other sandboxes' replies, unless it is too large for that.
      const bytes = this.buffer.subarray(start, this.at);
      return count > MOST_COPIED ? bytes : Buffer.from(bytes);
    }
    const text = this.string(tag, start, this.at);
    if (tag !== BIGINT) return text;
    return text[0] === '-' ? -BigInt(`0x${text.slice(1)}`) : BigInt(`0x${text}`);
  }
}

/** A value that may be large, and so is decoded only when it is wanted. */
export class Sealed {
  #buffer;
  #start;

  /** @param {Buffer} buffer @param {number} start */
  constructor(buffer, start) {
    this.#buffer = buffer;
    this.#start = start;
  }

  /** @param {boolean} withTypes @returns {Value} */
  open(withTypes) {
    const reader = new Reader(this.#buffer, this.#start);
    const types = reader.plain();
    return withTypes ? reader.typed(types) : reader.plain();
  }
}

/** @param {Buffer} message */
export const decode = (message, start = 0) => new Reader(message, start).plain();
