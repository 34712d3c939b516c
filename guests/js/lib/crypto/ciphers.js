// Symmetric ciphers, with OpenSSL's padding and errors.

const { bytesOf, coded, joinBytes, unsupported } = load('basics');
const { toBuffer, toBytes } = load('bindings/buffer');
const { Usual, secretOf, usualNumber } = load('crypto/digests');
const { job } = load('crypto/jobs');

const CIPHERS = { __proto__: null };
const add = (name, mode, keyLength, ivLength, blockSize = 1) =>
  (CIPHERS[name] = { mode, name, blockSize, ivLength, keyLength });
for (const bits of [128, 192, 256]) {
  for (const [mode, iv] of Object.entries({ cbc: 16, cfb: 16, ctr: 16, ecb: 0, gcm: 12, ofb: 16 })) {
    add(`aes-${bits}-${mode}`, mode, bits / 8, iv, /cbc|ecb/.test(mode) ? 16 : 1);
  }
  CIPHERS[`aes${bits}`] = CIPHERS[`aes-${bits}-cbc`];
}
add('chacha20-poly1305', 'stream', 32, 12);
add('des-ede-cbc', 'cbc', 16, 8, 8);
add('des-ede3-ecb', 'ecb', 24, 0, 8);
CIPHERS.des3 = add('des-ede3-cbc', 'cbc', 24, 8, 8);

function cipherNamed(name) {
  if (name.toLowerCase() in CIPHERS) return CIPHERS[name.toLowerCase()];
  throw coded(Error, 'ERR_CRYPTO_UNKNOWN_CIPHER', 'Unknown cipher');
}

const providerError = (number, reason) =>
  Object.assign(new Error(`error:${number}:Provider routines::${reason}`), {
    library: 'Provider routines',
    reason,
    code: `ERR_OSSL_${reason.toUpperCase().replaceAll(' ', '_')}`,
  });
const notAuthentic = () => new Error('Unsupported state or unable to authenticate data');
const badTag = (size) => coded(TypeError, 'ERR_CRYPTO_INVALID_AUTH_TAG', `Invalid authentication tag length: ${size}`);

class CipherBase {
  #encrypts;
  #cipher;
  #settings;
  #state;
  #associated = [];
  #waiting = new Uint8Array(0);
  #pads = true;
  #isFinished = false;
  #tagSize;
  #tag;

  constructor(encrypts) {
    this.#encrypts = encrypts;
  }

  /** OpenSSL's EVP_BytesToKey, for createCipher. */
  init(name, password, tagSize) {
    const { keyLength, ivLength } = cipherNamed(name);
    const sums = [new Uint8Array(0)];
    while (sums.length <= 3) sums.push(new Usual(usualNumber('md5')).update(sums.at(-1)).update(secretOf(password)).digest());
    const all = joinBytes(sums);
    this.initiv(name, all.subarray(0, keyLength), all.subarray(keyLength, keyLength + ivLength), tagSize);
  }

  initiv(name, secret, vector, tagSize) {
    const { mode, keyLength, ivLength } = (this.#cipher = cipherNamed(name));
    const [key, iv] = [Uint8Array.from(secretOf(secret)), Uint8Array.from(vector ? bytesOf(vector) : [])];
    if (mode === 'gcm' ? !iv.length : iv.length !== ivLength) {
      throw coded(TypeError, 'ERR_CRYPTO_INVALID_IV', 'Invalid initialization vector');
    }
    if (key.length !== keyLength) throw coded(RangeError, 'ERR_CRYPTO_INVALID_KEYLEN', 'Invalid key length');
    if (tagSize >= 0 && this.#hasTag && !this.#mayBeTag(tagSize)) throw badTag(tagSize);
    this.#tagSize = tagSize;
    this.#settings = [this.#cipher.name.toUpperCase().replace('CFB', 'CFB128'), this.#encrypts, key, iv];
  }

  get #hasTag() {
    return ['gcm', 'stream'].includes(this.#cipher.mode);
  }

  #mayBeTag(size) {
    return size === 16 || (this.#cipher.mode === 'gcm' && [4, 8, 12, 13, 14, 15].includes(size));
  }

  #process(bytes) {
    this.#state ??= native.newCipher(...this.#settings, joinBytes(this.#associated));
    return toBuffer(native.updateCipher(this.#state, bytes));
  }

  update(data, encoding) {
    if (this.#isFinished) throw new Error('Trying to add data in unsupported state');
    const { blockSize } = this.#cipher;
    const all = joinBytes([this.#waiting, toBytes(data, encoding)]);
    const keepsLast = blockSize > 1 && this.#pads && !this.#encrypts;
    const end = Math.max(all.length - (all.length % blockSize || (keepsLast ? blockSize : 0)), 0);
    this.#waiting = all.slice(end);
    return this.#process(all.subarray(0, end));
  }

  final() {
    if (this.#isFinished) throw coded(Error, 'ERR_CRYPTO_INVALID_STATE', 'Invalid state');
    this.#isFinished = true;
    const { blockSize } = this.#cipher;
    const rest = this.#waiting;
    const pads = this.#pads && blockSize > 1;
    if (pads && this.#encrypts) {
      const size = blockSize - rest.length;
      return this.#process(joinBytes([rest, new Uint8Array(size).fill(size)]));
    }
    if (rest.length !== (pads ? blockSize : 0)) throw providerError('1C80006B', 'wrong final block length');
    const last = this.#process(rest);
    if (this.#hasTag) {
      if (this.#encrypts) this.#tag = new Uint8Array(this.#tagSize > 0 ? this.#tagSize : 16);
      if (!this.#tag || !native.finishCipher(this.#state, this.#tag)) throw notAuthentic();
    }
    if (!pads) return last;
    const size = last.at(-1);
    if (size < 1 || size > blockSize || last.subarray(-size).some((byte) => byte !== size)) {
      throw providerError('1C800064', 'bad decrypt');
    }
    return last.subarray(0, -size);
  }

  setAutoPadding(pads) {
    this.#pads = pads;
    return !this.#isFinished;
  }

  setAAD(data) {
    return this.#hasTag && !this.#state && this.#associated.push(bytesOf(data).slice()) > 0;
  }

  getAuthTag() {
    return this.#encrypts && this.#tag ? toBuffer(this.#tag.slice()) : undefined;
  }

  setAuthTag(tag) {
    if (!this.#hasTag || this.#encrypts || this.#tag || this.#isFinished) return false;
    const size = tag.byteLength;
    if (!this.#mayBeTag(size) || (this.#tagSize >= 0 && size !== this.#tagSize)) throw badTag(size);
    this.#tag = bytesOf(tag).slice();
    return true;
  }
}

/** Web Crypto's. `extra` is GCM's tag or its size, or the number of bits that CTR counts in. */
function webCipher(decrypts, key, data, name, iv, extra, associated) {
  if (name.endsWith('kw')) throw unsupported('AES-KW');
  const cipher = new CipherBase(!decrypts);
  const isGcm = name.endsWith('gcm');
  cipher.initiv(name, key, iv, isGcm && !decrypts ? extra : -1);
  if (isGcm && decrypts) cipher.setAuthTag(extra);
  if (associated) cipher.setAAD(associated);
  if (name.endsWith('ctr')) {
    const counter = BigInt.asUintN(extra, BigInt(`0x${bytesOf(iv).toHex()}`));
    const wraps = (counter + BigInt(Math.ceil(data.byteLength / 16)) - 1n) >> BigInt(extra) > 0n;
    if (wraps && extra < 128) throw unsupported('A counter that wraps around');
  }
  return joinBytes([cipher.update(data), cipher.final(), cipher.getAuthTag() ?? []]).buffer;
}

const variants = ['CBC', 'CTR', 'GCM', 'KW'].flatMap((mode) =>
  [128, 192, 256].map((bits) => [`kKeyVariantAES_${mode}_${bits}`, `aes-${bits}-${mode.toLowerCase()}`]),
);

return {
  ...{ CipherBase, AESCipherJob: job(webCipher), kWebCryptoCipherEncrypt: 0, kWebCryptoCipherDecrypt: 1 },
  ...Object.fromEntries(variants),
  getCipherInfo: (info, name) => CIPHERS[`${name}`.toLowerCase()] && { ...cipherNamed(name) },
  getCiphers: () => Object.keys(CIPHERS),
};
