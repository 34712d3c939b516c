//# hashes and the derivation of keys
const crypto = require('crypto');
for (const name of 'md5 ripemd160 sha1 SHA-224 sha256 RSA-SHA384 sha512 sha512-256 sha3-256 sha3-512 shake128 blake2b512 blake2s256'.split(' ')) {
  console.log(name, crypto.createHash(name).update('a').copy().update('é').digest('base64').slice(0, 20));
}
console.log(['sha256', 'sha3-224', 'blake2s256'].map((name) => crypto.createHmac(name, '').update('a').digest('hex').slice(0, 16)));
console.log(crypto.pbkdf2Sync('p', 's', 100, 40, 'sha1').toString('hex'), crypto.scryptSync('p', 's', 16, { N: 1024, p: 2 }).toString('hex'));
console.log(Buffer.from(crypto.hkdfSync('sha256', 'k', 's', 'i', 40)).toString('hex'), crypto.hash('sha1', 'a'));
for (const bad of [() => crypto.createHash('nope'), () => crypto.createHmac('nope', 'k'), () => crypto.scryptSync('p', 's', 8, { N: 3 })]) {
  try { bad(); } catch (error) { console.log(error.name, error.code); }
}
//# ciphers
const crypto = require('crypto');
for (const name of 'aes-128-cbc aes-256-ecb aes-192-ctr aes-256-cfb aes-128-ofb aes-256-gcm chacha20-poly1305 des-ede3-cbc'.split(' ')) {
  const { keyLength, ivLength = 0 } = crypto.getCipherInfo(name);
  const settings = [name, Buffer.alloc(keyLength, 'key'), Buffer.alloc(ivLength, 2), { authTagLength: 16 }];
  const [cipher, decipher] = [crypto.createCipheriv(...settings), crypto.createDecipheriv(...settings)];
  const hasTag = /gcm|poly/.test(name);
  if (hasTag) [cipher, decipher].forEach((each) => each.setAAD(Buffer.from('about')));
  const hex = cipher.update('a note of more', 'utf8', 'hex') + cipher.update(' than a block', 'utf8', 'hex') + cipher.final('hex');
  if (hasTag) decipher.setAuthTag(cipher.getAuthTag());
  console.log(name, hex, hasTag && cipher.getAuthTag().toString('hex'), decipher.update(hex, 'hex', 'utf8') + decipher.final('utf8'));
}
const [key, iv] = [Buffer.alloc(16), Buffer.alloc(16)];
const finish = (decipher, size) => decipher.final(void decipher.update(Buffer.alloc(size)));
for (const bad of [
  () => crypto.createCipheriv('aes-256-cbc', key, iv),
  () => crypto.createCipheriv('aes-128-cbc', key, null),
  () => crypto.createCipheriv('nope', key, iv),
  () => finish(crypto.createDecipheriv('aes-128-cbc', key, iv), 16),
  () => finish(crypto.createDecipheriv('aes-128-cbc', key, iv), 5),
  () => finish(crypto.createDecipheriv('aes-128-gcm', key, iv).setAuthTag(iv), 5),
  () => finish(crypto.createDecipheriv('aes-128-gcm', key, iv), 5),
]) {
  try { console.log(bad()); } catch (error) { console.log(error.code, error.message); }
}
//# signatures and keys
const crypto = require('crypto');
for (const [type, options] of [['rsa', { modulusLength: 1024 }], ['ec', { namedCurve: 'P-256' }]]) {
  const { publicKey, privateKey } = crypto.generateKeyPairSync(type, options);
  const pem = privateKey.export({ type: 'pkcs8', format: 'pem' });
  const jwk = crypto.createPrivateKey({ key: privateKey.export({ format: 'jwk' }), format: 'jwk' });
  const signature = crypto.createSign('sha256').update('a').sign(pem);
  const verify = (data, key) => crypto.verify('sha256', Buffer.from(data), key, signature);
  console.log(pem.split('\n')[0], publicKey.asymmetricKeyDetails, jwk.equals(privateKey), verify('a', publicKey.export({ type: 'spki', format: 'pem' })), verify('b', publicKey));
  const form = { padding: crypto.constants.RSA_PKCS1_PSS_PADDING, dsaEncoding: 'ieee-p1363' };
  const other = crypto.sign('sha256', Buffer.from('a'), { key: jwk, ...form });
  console.log(other.length, crypto.verify('sha256', Buffer.from('a'), { key: crypto.createPublicKey(pem), ...form }, other));
  if (type === 'rsa') console.log(`${crypto.privateDecrypt(pem, crypto.publicEncrypt(publicKey, Buffer.from('secret')))}`);
}
const [ours, theirs] = [1, 2].map((byte) => crypto.createECDH('prime256v1').setPrivateKey(Buffer.alloc(32, byte)));
console.log(ours.getPublicKey('hex', 'compressed'), ours.computeSecret(theirs.getPublicKey(), null, 'hex'));
const [x, y] = [1, 33].map((start) => ours.getPublicKey().toString('base64url', start, start + 32));
const key = crypto.createPrivateKey({ key: { kty: 'EC', crv: 'P-256', x, y, d: ours.getPrivateKey('base64url') }, format: 'jwk' });
console.log(key.export({ type: 'pkcs8', format: 'pem' }), crypto.createPublicKey(key).export({ type: 'spki', format: 'pem' }));
//# Web Crypto
const { subtle } = require('crypto').webcrypto;
(async () => {
  const bytes = new TextEncoder().encode('sixteen bytes ok');
  const base = await subtle.importKey('raw', bytes, 'PBKDF2', false, ['deriveKey']);
  const key = await subtle.deriveKey({ name: 'PBKDF2', salt: bytes, iterations: 9, hash: 'SHA-256' }, base, { name: 'AES-GCM', length: 256 }, true, ['encrypt', 'decrypt']);
  const gcm = { name: 'AES-GCM', iv: bytes.slice(0, 12) };
  const sealed = await subtle.encrypt(gcm, key, bytes);
  console.log(Buffer.from(sealed).toString('hex'), `${Buffer.from(await subtle.decrypt(gcm, key, sealed))}`, (await subtle.exportKey('jwk', key)).k);
  await subtle.decrypt(gcm, key, new Uint8Array(32)).catch((error) => console.log(error.name));
  const ecdsa = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const pair = await subtle.generateKey(ecdsa, true, ['sign', 'verify']);
  const again = await subtle.importKey('raw', await subtle.exportKey('raw', pair.publicKey), ecdsa, true, ['verify']);
  console.log(await subtle.verify(ecdsa, again, await subtle.sign(ecdsa, pair.privateKey, bytes), bytes));
})();
