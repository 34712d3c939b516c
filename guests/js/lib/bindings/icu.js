// TextDecoder's converters, and buffer.transcode. iconv-lite has the encodings other than Unicode's.

const { inputOf, invalid } = load('bindings/encoding_binding');
const { toBuffer } = load('bindings/buffer');
const { requirePackage } = load('node');

const [FLUSH, FATAL, KEEPS_MARK] = [1, 2, 4];
/** The Encoding standard's names that iconv-lite has under another. */
const NAMES = { gbk: 'gb18030', 'iso-8859-8-i': 'iso-8859-8', 'x-mac-cyrillic': 'maccyrillic' };

const iconv = () => requirePackage('iconv-lite/lib', { 'safer-buffer': () => load('buffer') });

/** An object with `write` and `end`. */
function decoderFor(encoding) {
  const { StringDecoder } = load('string_decoder');
  if (encoding === 'utf-8' || encoding === 'utf-16le') return new StringDecoder(encoding);
  const name = NAMES[encoding] ?? encoding;
  return iconv().encodingExists(name) ? iconv().getDecoder(name, { stripBOM: false }) : undefined;
}

function getConverter(encoding, flags) {
  const decoder = decoderFor(encoding);
  return decoder && { decoder, flags, isAtStart: true };
}

function decode(converter, data, flags, encoding) {
  const { decoder } = converter;
  const bytes = toBuffer(inputOf(data));
  const [isUnicode, isFatal] = [encoding.startsWith('utf-'), converter.flags & FATAL];
  const waiting = encoding === 'utf-8' ? decoder.lastChar.slice(0, decoder.lastTotal - decoder.lastNeed) : [];
  const input = isFatal && encoding === 'utf-8' && load('buffer').Buffer.concat([waiting, bytes]);
  let text = decoder.write(bytes);
  if (flags & FLUSH) {
    const isCut = encoding === 'utf-16le' && (decoder.lastTotal - decoder.lastNeed) % 2;
    text += (decoder.end() ?? '') + (isCut ? '\ufffd' : '');
    converter.decoder = decoderFor(encoding);
  }
  if (isFatal) {
    // Only in UTF-8 is it likely that U+FFFD was in the input.
    const genuine = input ? input.latin1Slice().split('\xef\xbf\xbd').length : 1;
    if (text.split('\ufffd').length > genuine || !text.isWellFormed()) throw invalid(encoding);
  }
  const dropsMark = isUnicode && converter.isAtStart && !(converter.flags & KEEPS_MARK);
  converter.isAtStart = Boolean(flags & FLUSH) || (converter.isAtStart && !text);
  return (dropsMark && text[0] === '\ufeff' ? text.slice(1) : text).toWellFormed();
}

function transcode(source, from, to) {
  if (![from, to].every((name) => /^(ascii|latin1|utf8|utf16le)$/.test(name))) return 1;
  const lost = { ascii: /[^\0-\x7f]/gu, latin1: /[^\0-\xff]/gu }[to];
  const text = toBuffer(source).toString(from);
  return load('buffer').Buffer.from(lost ? text.replace(lost, '?') : text, to);
}

return { decode, getConverter, transcode, icuErrName: () => 'U_ILLEGAL_ARGUMENT_ERROR' };
