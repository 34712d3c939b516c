// As much of DER as it takes to turn one form of a key into another. Mbed TLS has checked the keys.

const { joinBytes } = load('basics');

function tagged(tag, ...parts) {
  const content = joinBytes(parts);
  const size = content.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 255];
  return joinBytes([Uint8Array.of(tag, ...length), content]);
}

/** The content of each of the values that lie one after another in `bytes`. */
function contents(bytes) {
  const found = [];
  for (let at = 0; at < bytes.length; ) {
    const digits = bytes[at + 1] < 128 ? 0 : bytes[at + 1] & 127;
    const start = at + 2 + digits;
    const size = digits ? parseInt(bytes.subarray(at + 2, start).toHex(), 16) : bytes[at + 1];
    at = start + size;
    found.push(bytes.subarray(start, at));
  }
  return found;
}

function unsigned(bytes) {
  const first = bytes.findIndex(Boolean);
  return bytes.subarray(first < 0 ? -1 : first);
}

return {
  tagged,
  unsigned,
  members: (sequence) => contents(contents(sequence)[0]),
  sequence: (...parts) => tagged(0x30, ...parts),
  integer: (bytes) => tagged(2, new Uint8Array(unsigned(bytes)[0] >> 7), unsigned(bytes)),
  bitString: (bytes) => tagged(3, Uint8Array.of(0), bytes),
  identifier: (hex) => tagged(6, Uint8Array.fromHex(hex)),
  widened: (bytes, size) => joinBytes([new Uint8Array(size - unsigned(bytes).length), unsigned(bytes)]),
};
