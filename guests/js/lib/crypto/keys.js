// Keys, and what is done with those of RSA and of elliptic curves.

const { bytesOf, coded, joinBytes, unsupported } = load('basics');
const { toBuffer, toBytes } = load('bindings/buffer');
const { crypto: constants } = load('bindings/constants');
const { bitString, identifier, integer, members, sequence, tagged, unsigned, widened } = load('crypto/der');
const { Usual, usualNumber } = load('crypto/digests');
const { job } = load('crypto/jobs');

const [SECRET, PUBLIC, PRIVATE] = [0, 1, 2];
const [DER, PEM, JWK] = [0, 1, 2];
const [PKCS1, PKCS8, SPKI, SEC1] = [0, 1, 2, 3];
const P1363 = 1;
const RSA_ALGORITHM = sequence(identifier('2a864886f70d010101'), tagged(5));
const RSA_FIELDS = ['n', 'e', 'd', 'p', 'q', 'dp', 'dq', 'qi'];
const CURVES = [
  { name: 'prime256v1', crv: 'P-256', oid: '2a8648ce3d030107', number: 23, size: 32 },
  { name: 'secp384r1', crv: 'P-384', oid: '2b81040022', number: 24, size: 48 },
  { name: 'secp521r1', crv: 'P-521', oid: '2b81040023', number: 25, size: 66 },
  { name: 'secp256k1', crv: 'secp256k1', oid: '2b8104000a', number: 22, size: 32 },
];

function curveNamed(wanted) {
  const curve = CURVES.find(({ name, crv }) => wanted === name || wanted === crv);
  if (curve) return curve;
  throw coded(TypeError, 'ERR_CRYPTO_INVALID_CURVE', 'Invalid EC curve name');
}

const algorithmOf = (curve) => (curve ? sequence(identifier('2a8648ce3d0201'), identifier(curve.oid)) : RSA_ALGORITHM);
const publicInfo = (curve, key) => sequence(algorithmOf(curve), bitString(key));
const toText = (bytes) => bytes.toBase64({ alphabet: 'base64url', omitPadding: true });
const fromText = (text) => toBytes(text, 'base64url');

function made(result, what) {
  if (result) return result;
  throw coded(Error, 'ERR_CRYPTO_OPERATION_FAILED', `Cannot ${what}`);
}

class KeyObjectHandle {
  #key;
  #isPrivate;
  #curve;
  /** The point of a curve's key, or the DER of PKCS #1. */
  #public;

  adopt(key, isPrivate) {
    if (!key) {
      const message = 'error:1E08010C:DECODER routines::unsupported (keys here are of RSA or of a NIST curve or secp256k1)';
      throw coded(Error, 'ERR_OSSL_UNSUPPORTED', message);
    }
    const [algorithm, bits] = members(native.writeKey(key, false));
    this.#curve = CURVES.find(({ oid }) => algorithm.toHex().endsWith(oid));
    [this.#key, this.#isPrivate, this.#public] = [key, isPrivate, bits.subarray(1)];
    return this;
  }

  init(type, data, format, encoding, passphrase) {
    if (type === SECRET) {
      this.secret = bytesOf(data).slice();
      return this;
    }
    if (data instanceof KeyObjectHandle) return this.adopt(data.#key, type === PRIVATE);
    const bytes = joinBytes([bytesOf(data), new Uint8Array(format === PEM ? 1 : 0)]);
    const key = (type === PUBLIC && native.parseKey(bytes, false)) || native.parseKey(bytes, true, passphrase && toBytes(passphrase));
    return this.adopt(key, type === PRIVATE);
  }

  initJwk(jwk) {
    if (jwk.kty === 'oct') {
      this.init(SECRET, fromText(jwk.k));
      return SECRET;
    }
    const isPrivate = jwk.d !== undefined;
    const curve = jwk.kty === 'RSA' ? undefined : curveNamed(jwk.crv);
    const numbers = RSA_FIELDS.slice(0, isPrivate ? 8 : 2).map((name) => !curve && integer(fromText(jwk[name])));
    let der;
    if (!curve) der = isPrivate ? sequence(integer(Uint8Array.of(0)), ...numbers) : publicInfo(curve, sequence(...numbers));
    else if (!isPrivate) der = publicInfo(curve, joinBytes([[4], fromText(jwk.x), fromText(jwk.y)]));
    else der = sequence(integer(Uint8Array.of(1)), tagged(4, fromText(jwk.d)), tagged(0xa0, identifier(curve.oid)));
    this.adopt(native.parseKey(der, isPrivate), isPrivate);
    return isPrivate ? PRIVATE : PUBLIC;
  }

  initECRaw(name, point) {
    const key = native.parseKey(publicInfo(curveNamed(name), bytesOf(point)), false);
    return Boolean(key && this.adopt(key, false));
  }

  initEDRaw(name) {
    throw unsupported(name);
  }

  checkEcKeyData() {
    return true;
  }

  #der(encoding) {
    if (!this.#isPrivate) return encoding === SPKI ? publicInfo(this.#curve, this.#public) : this.#public;
    const own = native.writeKey(this.#key, true);
    if (encoding !== PKCS8) return own;
    const [version, secret] = members(own);
    const inner = this.#curve ? sequence(integer(version), tagged(4, secret), tagged(0xa1, bitString(this.#public))) : own;
    return sequence(integer(Uint8Array.of(0)), algorithmOf(this.#curve), tagged(4, inner));
  }

  export(format, encoding, cipher) {
    if (this.secret) return toBuffer(this.secret.slice());
    if (cipher) throw unsupported('Exporting an encrypted key');
    if (format === JWK) return this.exportJwk({});
    const der = this.#der(encoding);
    if (format === DER) return toBuffer(der.slice());
    const label = `${{ [PKCS1]: 'RSA ', [SEC1]: 'EC ' }[encoding] ?? ''}${this.#isPrivate ? 'PRIVATE' : 'PUBLIC'} KEY`;
    return `-----BEGIN ${label}-----\n${der.toBase64().replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`;
  }

  exportJwk(jwk) {
    if (this.secret) return Object.assign(jwk, { kty: 'oct', k: toText(this.secret) });
    const own = this.#isPrivate && members(this.#der()).slice(1);
    if (!this.#curve) {
      const numbers = (own || members(this.#public)).map((number, at) => [RSA_FIELDS[at], toText(unsigned(number))]);
      return Object.assign(jwk, { kty: 'RSA' }, Object.fromEntries(numbers));
    }
    const { crv, size } = this.#curve;
    const [x, y] = [1, 1 + size].map((start) => toText(this.#public.subarray(start, start + size)));
    return Object.assign(jwk, { kty: 'EC', x, y, crv }, own && { d: toText(own[0]) });
  }

  exportForWeb(format) {
    return (format === 'raw' ? this.#public : this.#der(format)).slice().buffer;
  }

  equals(other) {
    return native.compare(this.secret ?? this.#public, other.secret ?? other.#public) === 0;
  }

  getSymmetricKeySize() {
    return this.secret.length;
  }

  getAsymmetricKeyType() {
    return this.#curve ? 'ec' : 'rsa';
  }

  keyDetail(detail) {
    if (this.secret) return Object.assign(detail, { length: 8 * this.secret.length });
    if (this.#curve) return Object.assign(detail, { namedCurve: this.#curve.name });
    const [modulus, exponent] = members(this.#public).map(unsigned);
    const modulusLength = 8 * modulus.length - (Math.clz32(modulus[0]) - 24);
    return Object.assign(detail, { modulusLength, publicExponent: exponent.slice().buffer });
  }

  /** Makes the signature of what `hash` has read, or says whether `given` is that. */
  sign(hash, padding, saltSize, form, given) {
    const sum = hash.digest();
    const { RSA_PKCS1_PSS_PADDING, RSA_PSS_SALTLEN_DIGEST } = constants;
    const isPss = !this.#curve && padding === RSA_PKCS1_PSS_PADDING;
    // To Mbed TLS, -1 is any size when verifying.
    const otherwise = () => (given ? -1 : Math.ceil((this.keyDetail({}).modulusLength - 1) / 8) - sum.length - 2);
    const salt = saltSize === RSA_PSS_SALTLEN_DIGEST ? sum.length : saltSize;
    const run = (signature) => native.sign(this.#key, hash.number, sum, isPss ? (salt >= 0 ? salt : otherwise()) : undefined, signature);
    const size = form === P1363 && this.#curve?.size;
    if (!given) {
      const signature = made(run(), 'sign with this key');
      return size ? joinBytes(members(signature).map((half) => widened(half, size))) : signature;
    }
    const bytes = bytesOf(given);
    if (size && bytes.length !== 2 * size) return false;
    return Boolean(run(size ? sequence(integer(bytes.subarray(0, size)), integer(bytes.subarray(size))) : bytes));
  }

  crypt(encrypts, data, padding, name = 'sha1', label = undefined) {
    const isOaep = padding === constants.RSA_PKCS1_OAEP_PADDING;
    if (!isOaep && !(encrypts && padding === constants.RSA_PKCS1_PADDING)) throw unsupported('That padding');
    const result = native.rsaCipher(this.#key, encrypts, bytesOf(data), isOaep && usualNumber(name), label && bytesOf(label));
    return made(result, `${encrypts ? 'encrypt' : 'decrypt'} the data with this key`);
  }

  agree(other) {
    const point = made(this.#curve === other.#curve && native.agree(this.#key, other.#key), 'agree on a secret with these keys');
    return point.slice(1, 1 + this.#curve.size);
  }
}

const keyFrom = (type, values) => new KeyObjectHandle().init(type, ...values);

class Signer {
  #hash;

  init(name) {
    this.#hash = new Usual(usualNumber(name));
  }

  update(data, encoding) {
    this.#hash.update(toBytes(data, encoding));
  }

  sign(...values) {
    return toBuffer(keyFrom(PRIVATE, values).sign(this.#hash, ...values.slice(4)));
  }

  verify(...values) {
    return keyFrom(PUBLIC, values).sign(this.#hash, ...values.slice(5), values[4]);
  }
}

function signAtOnce(verifies, ...values) {
  const [data, name, saltSize, padding, form, given] = values.slice(4);
  const hash = new Usual(usualNumber(name ?? 'sha256')).update(bytesOf(data));
  const result = keyFrom(verifies ? PUBLIC : PRIVATE, values).sign(hash, padding, saltSize, form, verifies ? given : undefined);
  return verifies ? result : result.buffer;
}

function pairOf(key, [publicFormat, publicEncoding, privateFormat, ...rest]) {
  const [ours, theirs] = [true, false].map((isPrivate) => new KeyObjectHandle().adopt(made(key, 'make such a key'), isPrivate));
  return [
    publicFormat === undefined ? theirs : theirs.export(publicFormat, publicEncoding),
    privateFormat === undefined ? ours : ours.export(privateFormat, ...rest),
  ];
}

/** crypto.createECDH. */
class ECDH {
  #curve;
  #handle;

  constructor(name) {
    this.#curve = curveNamed(name);
  }

  generateKeys() {
    this.#handle = new KeyObjectHandle().adopt(native.generateKey(this.#curve.number), true);
  }

  setPrivateKey(secret) {
    this.#handle = new KeyObjectHandle();
    this.#handle.initJwk({ crv: this.#curve.crv, d: toText(bytesOf(secret)) });
  }

  getPrivateKey() {
    return fromText(this.#handle.exportJwk({}).d);
  }

  getPublicKey(form) {
    const point = toBuffer(new Uint8Array(this.#handle.exportForWeb('raw')));
    if (form !== constants.POINT_CONVERSION_UNCOMPRESSED) point[0] = form | (point.at(-1) & 1);
    return form === constants.POINT_CONVERSION_COMPRESSED ? point.subarray(0, 1 + this.#curve.size) : point;
  }

  computeSecret(point) {
    const other = new KeyObjectHandle();
    return other.initECRaw(this.#curve.name, point) ? toBuffer(this.#handle.agree(other)) : 'invalid';
  }
}

const rsaCipher = (encrypts) => (...values) =>
  toBuffer(keyFrom(encrypts ? PUBLIC : PRIVATE, values).crypt(encrypts, ...values.slice(4)));
const ExportJob = job((format, key) => key.exportForWeb(format));

return {
  ...{ ECDH, KeyObjectHandle, Sign: Signer, Verify: Signer, SignJob: job(signAtOnce) },
  ...{ ECKeyExportJob: ExportJob, RSAKeyExportJob: ExportJob },
  ...{ privateDecrypt: rsaCipher(false), publicEncrypt: rsaCipher(true) },
  ...{ kKeyTypeSecret: SECRET, kKeyTypePublic: PUBLIC, kKeyTypePrivate: PRIVATE },
  ...{ kKeyFormatDER: DER, kKeyFormatPEM: PEM, kKeyFormatJWK: JWK, kSigEncDER: 0, kSigEncP1363: P1363 },
  ...{ kKeyEncodingPKCS1: PKCS1, kKeyEncodingPKCS8: PKCS8, kKeyEncodingSPKI: SPKI, kKeyEncodingSEC1: SEC1 },
  ...{ kWebCryptoKeyFormatRaw: 'raw', kWebCryptoKeyFormatPKCS8: PKCS8, kWebCryptoKeyFormatSPKI: SPKI },
  ...{ kKeyVariantRSA_SSA_PKCS1_v1_5: 0, kKeyVariantRSA_PSS: 1, kKeyVariantRSA_OAEP: 2 },
  RSA_PKCS1_PSS_PADDING: constants.RSA_PKCS1_PSS_PADDING,
  createNativeKeyObjectClass: (make) => make(class {}),
  getCurves: () => CURVES.map(({ name }) => name),
  ECDHBitsJob: job((name, theirs, ours) => ours.agree(theirs).buffer),
  EcKeyPairGenJob: job((name, form, ...encodings) => pairOf(native.generateKey(curveNamed(name).number), encodings)),
  NidKeyPairGenJob: job(() => {
    throw unsupported('A key of Curve25519 or Curve448');
  }),
  RSACipherJob: job((decrypts, key, data, variant, name, label) =>
    key.crypt(!decrypts, data, constants.RSA_PKCS1_OAEP_PADDING, name, label).buffer),
  RsaKeyPairGenJob: job((variant, bits, exponent, ...encodings) => {
    if (variant !== 0) throw unsupported('A key that is restricted to PSS');
    return pairOf(native.generateKey(bits, exponent), encodings);
  }),
  SecretKeyGenJob: job((bits) => keyFrom(SECRET, [native.fillRandom(new Uint8Array(bits >> 3))])),
};
