// UTF-8 for TextEncoder and TextDecoder.

const { bytesOf, coded, isBuffer, wrongType } = load('basics');

const encodeIntoResults = [0, 0];

function inputOf(data) {
  if (isBuffer(data) || ArrayBuffer.isView(data)) return bytesOf(data);
  throw wrongType('input', ['SharedArrayBuffer', 'ArrayBuffer', 'ArrayBufferView'], data);
}

const invalid = (encoding) =>
  coded(TypeError, 'ERR_ENCODING_INVALID_ENCODED_DATA', `The encoded data was not valid for encoding ${encoding}`);

return {
  ...{ encodeIntoResults, inputOf, invalid, encodeUtf8String: native.encodeUtf8 },
  encodeInto(text, room) {
    const written = native.writeUtf8(text, room);
    encodeIntoResults[0] = native.decodeUtf8(room.subarray(0, written)).length;
    encodeIntoResults[1] = written;
  },
  decodeUTF8(data, keepsMark, isFatal) {
    const text = native.decodeUtf8(inputOf(data), isFatal);
    if (text === undefined) throw invalid('utf-8');
    return !keepsMark && text[0] === '\ufeff' ? text.slice(1) : text;
  },
  toASCII: (domain) => load('bindings/url').idna.toASCII(domain) ?? '',
};
