// Digests and randomness, as node:crypto and as the Web Crypto API.

const { bytesOf, coded, joinBytes, outOfRange, tag, unsupported } = load('basics');
const { toBytes, wrap } = load('buffer');
const loop = load('loop');

/** The size of each algorithm's block. */
const BLOCKS = { __proto__: null, md5: 64, sha1: 64, sha256: 64, sha384: 128, sha512: 128 };

function algorithmOf(name) {
  const algorithm = `${name}`.toLowerCase().replace(/^(rsa-)?(sha)-?/, '$2');
  if (algorithm in BLOCKS) return algorithm;
  throw new Error('Digest method not supported');
}

/** The function that computes HMAC (RFC 2104) under `key`. */
function keyed(algorithm, key) {
  const digest = native[algorithm];
  const block = joinBytes([key.length > BLOCKS[algorithm] ? digest(key) : key], BLOCKS[algorithm]);
  const [inner, outer] = [0x36, 0x5c].map((pad) => block.map((byte) => byte ^ pad));
  return (data) => digest(joinBytes([outer, digest(joinBytes([inner, data]))]));
}

/** RFC 8018. */
function pbkdf2(password, salt, iterations, length, algorithm) {
  const sign = keyed(algorithm, password);
  const blocks = [];
  for (let size = 0; size < length; size += blocks[0].length) {
    const index = Uint8Array.fromHex((blocks.length + 1).toString(16).padStart(8, '0'));
    let step = sign(joinBytes([salt, index]));
    const sum = new Int32Array(step.slice().buffer);
    for (let round = 1; round < iterations; round++) {
      step = sign(step);
      const words = new Int32Array(step.buffer);
      for (let i = 0; i < sum.length; i++) sum[i] ^= words[i];
    }
    blocks.push(bytesOf(sum));
  }
  return joinBytes(blocks, length);
}

class Hash {
  #compute;
  #parts;

  constructor(compute, parts = []) {
    this.#compute = compute;
    this.#parts = parts;
  }

  get #input() {
    if (this.#parts) return this.#parts;
    throw coded(Error, 'ERR_CRYPTO_HASH_FINALIZED', 'Digest already called');
  }

  update(data, encoding) {
    this.#input.push(typeof data === 'string' ? toBytes(data, encoding) : bytesOf(data).slice());
    return this;
  }

  copy() {
    return new Hash(this.#compute, [...this.#input]);
  }

  digest(encoding) {
    const parts = this.#input;
    this.#parts = undefined;
    const digest = wrap(this.#compute(parts.length === 1 ? parts[0] : joinBytes(parts)));
    return encoding && encoding !== 'buffer' ? digest.toString(encoding) : digest;
  }
}

class Hmac extends Hash {}

const random = (size) => native.fillRandom(new Uint8Array(size));

function randomUUID() {
  const bytes = random(16);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

function getRandomValues(array) {
  if (!ArrayBuffer.isView(array) || /Float|DataView/.test(native.classOf(array))) {
    throw new DOMException(
      'The data argument must be an integer-type TypedArray',
      'TypeMismatchError',
    );
  }
  if (array.byteLength > 65536) {
    throw new DOMException('The requested length exceeds 65,536 bytes', 'QuotaExceededError');
  }
  native.fillRandom(bytesOf(array));
  return array;
}

function randomInt(first, second) {
  const [min, max] = second === undefined ? [0, first] : [first, second];
  if (!Number.isSafeInteger(min) || !Number.isSafeInteger(max)) {
    throw coded(
      TypeError,
      'ERR_INVALID_ARG_TYPE',
      'The "min" and "max" arguments must be safe integers',
    );
  }
  if (max <= min) throw outOfRange('max', `greater than the value of "min" (${min})`, max);
  const [range, span] = [max - min, 2 ** 48];
  if (range >= span) throw outOfRange('max - min', `<= ${span - 1}`, range);
  for (;;) {
    // Drawing again past the last whole multiple keeps all results equally likely.
    const drawn = parseInt(random(6).toHex(), 16);
    if (drawn < span - (span % range)) return min + (drawn % range);
  }
}

function timingSafeEqual(first, second) {
  const [a, b] = [bytesOf(first), bytesOf(second)];
  if (a.length === b.length) return a.reduce((found, byte, i) => found | (byte ^ b[i]), 0) === 0;
  throw coded(
    RangeError,
    'ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH',
    'Input buffers must have the same byte length',
  );
}

const mayCallBack =
  (operation) =>
  (...values) => {
    if (typeof values.at(-1) !== 'function') return operation(...values);
    const callback = values.pop();
    const result = operation(...values);
    loop.start(() => callback(null, result), undefined, true);
    return undefined;
  };

const nameOf = (algorithm) => `${algorithm?.name ?? algorithm}`.toUpperCase();

function webAlgorithm(algorithm) {
  if (/^SHA-(1|256|384|512)$/.test(nameOf(algorithm))) return algorithmOf(nameOf(algorithm));
  throw new DOMException('Unrecognized algorithm name', 'NotSupportedError');
}

function only(algorithm, ...names) {
  if (!names.includes(nameOf(algorithm)))
    throw unsupported(`crypto.subtle with ${nameOf(algorithm)}`);
}

const secrets = new WeakMap();
class CryptoKey {}

/** node computes on other threads, so results come in a later turn. */
const later = (result) =>
  new Promise((resolve) => loop.start(() => resolve(result), undefined, true));

function signature(algorithm, key, data) {
  only(algorithm, 'HMAC');
  return keyed(webAlgorithm(key.algorithm.hash), secrets.get(key))(bytesOf(data));
}

const subtle = {
  digest: async (algorithm, data) => later(native[webAlgorithm(algorithm)](bytesOf(data)).buffer),
  async importKey(format, data, algorithm, extractable, usages) {
    only(format, 'RAW');
    only(algorithm, 'HMAC', 'PBKDF2');
    const hash = algorithm.hash && { hash: { name: nameOf(algorithm.hash) } };
    const described = {
      type: 'secret',
      extractable,
      algorithm: { name: nameOf(algorithm), ...hash },
      usages,
    };
    const key = Object.assign(new CryptoKey(), described);
    secrets.set(key, bytesOf(data).slice());
    return key;
  },
  sign: async (algorithm, key, data) => later(signature(algorithm, key, data).buffer),
  verify: async (algorithm, key, given, data) =>
    later(signature(algorithm, key, data).toHex() === bytesOf(given).toHex()),
  async deriveBits(algorithm, key, bits) {
    only(algorithm, 'PBKDF2');
    const { salt, iterations, hash } = algorithm;
    return later(
      pbkdf2(secrets.get(key), bytesOf(salt), iterations, bits / 8, webAlgorithm(hash)).buffer,
    );
  },
};

const webcrypto = { getRandomValues, randomUUID, subtle };
tag({ prototype: webcrypto }, 'Crypto');

const pbkdf2Sync = (password, salt, iterations, length, name) =>
  wrap(pbkdf2(toBytes(password), toBytes(salt), iterations, length, algorithmOf(name)));

const nodeCrypto = {
  ...{ Hash, Hmac, getRandomValues, pbkdf2Sync, randomUUID, subtle, timingSafeEqual, webcrypto },
  createHash: (name) => new Hash(native[algorithmOf(name)]),
  createHmac: (name, key) => new Hmac(keyed(algorithmOf(name), toBytes(key))),
  getHashes: () => Object.keys(BLOCKS),
  hash: (name, data, encoding = 'hex') => nodeCrypto.createHash(name).update(data).digest(encoding),
  pbkdf2: mayCallBack(pbkdf2Sync),
  randomBytes: mayCallBack((size) => wrap(random(size))),
  randomFillSync(buffer, offset = 0, size = Infinity) {
    const each = buffer.BYTES_PER_ELEMENT ?? 1;
    native.fillRandom(bytesOf(buffer).subarray(offset * each, (offset + size) * each));
    return buffer;
  },
  randomInt: mayCallBack(randomInt),
};

return { nodeCrypto };
