// Hashes, HMAC and the derivation of keys. Mbed TLS has the usual ones, and @noble/hashes the rest.

const { bytesOf, coded, joinBytes } = load('basics');
const { toBuffer, toBytes } = load('bindings/buffer');
const { job } = load('crypto/jobs');

const USUAL = 'md5 ripemd160 sha1 sha224 sha256 sha384 sha512 sha3-224 sha3-256 sha3-384 sha3-512';
/** The file and the export of each. */
const RARE = {
  __proto__: null,
  blake2b512: ['blake2', 'blake2b'],
  blake2s256: ['blake2', 'blake2s'],
  'sha512-224': ['sha2', 'sha512_224'],
  'sha512-256': ['sha2', 'sha512_256'],
  shake128: ['sha3', 'shake128'],
  shake256: ['sha3', 'shake256'],
};

const noble = (file) => load('node').requirePackage(`noble-hashes/${file}`, { '@noble/hashes/crypto': () => ({}) });

const normal = (name) =>
  name
    .toLowerCase()
    .replace(/^(rsa-|ssl3-)|withrsa(encryption)?$/g, '')
    .replace(/^sha2?-/, 'sha')
    .replace(/^(rmd160|ripemd-160|ripemd)$/, 'ripemd160')
    .replace('/', '-');

const NUMBERS = new Map(USUAL.split(' ').map((name) => [name, native.findDigest(name.toUpperCase())]));
const numberOf = (name) => NUMBERS.get(name) ?? NUMBERS.get(normal(name));

function usualNumber(name) {
  if (numberOf(name)) return numberOf(name);
  throw coded(TypeError, 'ERR_CRYPTO_INVALID_DIGEST', `Invalid digest: ${name}`);
}

/** The same three methods as @noble/hashes has. */
class Usual {
  constructor(number, key, source) {
    this.number = number;
    this.state = native.newDigest(number, key, source);
  }

  update(bytes) {
    native.updateDigest(this.state, bytes);
    return this;
  }

  digest() {
    return native.finishDigest(this.state);
  }

  clone() {
    return new Usual(this.number, undefined, this.state);
  }
}

/** A hash, or with a key an HMAC. */
function start(name, key, dkLen) {
  const number = numberOf(name);
  if (number) return new Usual(number, key);
  const [file, exported] = RARE[normal(name)] ?? [];
  if (!file) return key ? usualNumber(name) : undefined;
  const hash = noble(file)[exported];
  return key ? noble('hmac').hmac.create(hash, key) : hash.create({ ...(dkLen !== undefined && { dkLen }) });
}

function output(bytes, encoding) {
  const buffer = toBuffer(bytes.slice());
  return buffer.constructor.isEncoding(encoding) ? buffer.toString(encoding) : buffer;
}

/** A key, which may be a KeyObject's handle, as bytes. */
const secretOf = (key) => key.secret ?? toBytes(key);

class Hash {
  #state;
  #sum;

  constructor(name, size) {
    if (name === undefined) return;
    this.#state = name instanceof Hash ? name.#state.clone() : start(name, undefined, size);
    if (!this.#state) throw new Error('Digest method not supported');
  }

  init(name, key) {
    this.#state = start(name, secretOf(key));
  }

  update(data, encoding) {
    const isPlain = typeof data === 'string' && (!encoding || encoding === 'utf8');
    this.#state.update(isPlain ? native.encodeUtf8(data) : toBytes(data, encoding));
    return true;
  }

  digest(encoding) {
    return output((this.#sum ??= this.#state.digest()), encoding);
  }
}

function oneShotDigest(name, id, cache, data, encoding) {
  const hash = new Hash(name);
  hash.update(data);
  return hash.digest(encoding);
}

const hmac = (name, key, ...parts) => start(name, key).update(joinBytes(parts)).digest();

const pbkdf2 = (password, salt, rounds, size, name) =>
  native.pbkdf2(usualNumber(name), bytesOf(password), bytesOf(salt), rounds, new Uint8Array(size));

/** RFC 5869. */
function hkdf(name, key, salt, info, size) {
  const secret = hmac(name, bytesOf(salt), key.export());
  if (size > 255 * secret.length) throw coded(RangeError, 'ERR_CRYPTO_INVALID_KEYLEN', 'Invalid key length');
  const blocks = [new Uint8Array(0)];
  for (let made = 0; made < size; made += secret.length) {
    blocks.push(hmac(name, secret, blocks.at(-1), bytesOf(info), Uint8Array.of(blocks.length)));
  }
  return joinBytes(blocks, size).buffer;
}

/** RFC 7914. */
function scrypt(password, salt, cost, r, lanes, maxMemory, size) {
  const block = 128 * r;
  if (cost < 2 || cost & (cost - 1) || block * (cost + lanes + 2) > maxMemory) {
    throw coded(RangeError, 'ERR_CRYPTO_INVALID_SCRYPT_PARAMS', 'Invalid scrypt params');
  }
  const mixed = pbkdf2(password, salt, 1, block * lanes, 'sha256');
  for (let at = 0; at < mixed.length; at += block) native.scryptMix(mixed.subarray(at, at + block), cost);
  return pbkdf2(password, mixed, 1, size, 'sha256').buffer;
}

const binding = {
  ...{ Hash, Hmac: Hash, oneShotDigest },
  getCachedAliases: () => Object.create(null),
  getHashes: () => [...USUAL.split(' '), ...Object.keys(RARE)],
  HashJob: job((name, data) => start(name).update(bytesOf(data)).digest().buffer),
  HKDFJob: job(hkdf),
  HmacJob: job((verifies, name, key, data, signature) => {
    const sum = hmac(name, key.secret, bytesOf(data));
    return verifies ? native.compare(sum, bytesOf(signature)) === 0 : sum.buffer;
  }),
  PBKDF2Job: job((...values) => pbkdf2(...values).buffer),
  ScryptJob: job(scrypt),
};

return { Usual, binding, secretOf, usualNumber };
