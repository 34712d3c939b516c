// What node:crypto has in C++, from lib/crypto/.

const { bytesOf, coded, isBuffer, wrongType } = load('basics');
const { job } = load('crypto/jobs');

function timingSafeEqual(...values) {
  const [a, b] = [0, 1].map((at) => {
    if (ArrayBuffer.isView(values[at]) || isBuffer(values[at])) return bytesOf(values[at]);
    throw wrongType(`buf${at + 1}`, ['ArrayBuffer', 'Buffer', 'TypedArray', 'DataView'], values[at]);
  });
  if (a.length === b.length) return a.reduce((found, byte, at) => found | (byte ^ b[at]), 0) === 0;
  throw coded(RangeError, 'ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH', 'Input buffers must have the same byte length');
}

return {
  ...load('crypto/digests').binding,
  ...load('crypto/ciphers'),
  ...load('crypto/keys'),
  ...{ kCryptoJobAsync: 0, kCryptoJobSync: 1, kSignJobModeSign: 0, kSignJobModeVerify: 1 },
  RandomBytesJob: job((buffer, offset, size) => void native.fillRandom(bytesOf(buffer).subarray(offset, offset + size))),
  getFipsCrypto: () => 0,
  secureBuffer: (size) => new Uint8Array(size),
  timingSafeEqual,
};
