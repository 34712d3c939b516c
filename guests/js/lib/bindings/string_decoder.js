// Decodes text in pieces. The state is node's: up to four bytes that wait, and three fields.

const { bytesOf, joinBytes } = load('basics');
const { ENCODINGS, toBuffer } = load('bindings/buffer');

const [MISSING, BUFFERED, ENCODING, SIZE] = [4, 5, 6, 7];

/** How many bytes at the end are part of a character, and the size of that character. */
function unfinished(bytes, encoding) {
  const { length } = bytes;
  if (encoding === 'utf8') {
    for (let count = 1; count <= Math.min(3, length); count++) {
      const size = Math.clz32(~bytes[length - count] << 24);
      if (size !== 1) return size > count && size <= 4 ? [count, size] : [0, 0];
    }
  } else if (encoding === 'utf16le') {
    const odd = length % 2;
    return (bytes[length - 1 - odd] & 0xfc) === 0xd8 ? [2 + odd, 4] : [odd, 2 * odd];
  } else if (encoding.startsWith('base64') && length % 3) {
    return [length % 3, 3];
  }
  return [0, 0];
}

function decode(state, data) {
  const encoding = ENCODINGS[state[ENCODING]];
  const fresh = bytesOf(data);
  const bytes = state[BUFFERED] ? joinBytes([state.subarray(0, state[BUFFERED]), fresh]) : fresh;
  const [kept, size] = unfinished(bytes, encoding);
  if (kept) state.set(bytes.subarray(-kept));
  [state[BUFFERED], state[MISSING]] = [kept, size - kept];
  return toBuffer(bytes).toString(encoding, 0, bytes.length - kept);
}

function flush(state) {
  const rest = state.toString(ENCODINGS[state[ENCODING]], 0, state[BUFFERED]);
  state[BUFFERED] = state[MISSING] = 0;
  return rest;
}

return {
  ...{ decode, flush, encodings: ENCODINGS, kIncompleteCharactersStart: 0, kIncompleteCharactersEnd: 4 },
  ...{ kMissingBytes: MISSING, kBufferedBytes: BUFFERED, kEncodingField: ENCODING, kSize: SIZE },
};
