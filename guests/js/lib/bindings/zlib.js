// The streams under node:zlib. Each step is done at once, and reported in a later turn.

const { bytesOf, coded } = load('basics');
const { toBytes } = load('bindings/buffer');
const { zlib: Z } = load('bindings/constants');
const loop = load('loop');

const [DEFLATER, INFLATER, ENCODER, DECODER] = [1, 2, 3, 4];
const STATUSES = 'VERSION_ERROR BUF_ERROR MEM_ERROR DATA_ERROR STREAM_ERROR ERRNO OK STREAM_END NEED_DICT';
const NOTHING = new Uint8Array(0);

const failure = (message, status) => [message, status, `Z_${STATUSES.split(' ')[status + 6]}`];
const CUT_SHORT = failure('unexpected end of file', Z.Z_BUF_ERROR);

/** A subclass has `reset`, and `step`, which gives the sizes that are left and any failure. */
class Codec {
  #work(flush, input, inStart, inSize, output, outStart, outSize) {
    const from = input ? bytesOf(input).subarray(inStart, inStart + inSize) : NOTHING;
    const [left, room, failed] = this.step(flush, from, bytesOf(output).subarray(outStart, outStart + outSize));
    return () => {
      if (failed) this.onerror(...failed);
      else this.state.set([room, left]);
      return !failed;
    };
  }

  writeSync(...values) {
    this.#work(...values)();
  }

  write(...values) {
    const report = this.#work(...values);
    loop.soon(() => report() && this.callback());
  }

  close() {
    this.codec = undefined;
  }
}

class Zlib extends Codec {
  constructor(mode) {
    super();
    this.mode = mode;
    this.inflates = [Z.INFLATE, Z.GUNZIP, Z.INFLATERAW, Z.UNZIP].includes(mode);
  }

  init(bits, level, memory, strategy, state, callback, dictionary) {
    const isRaw = this.mode === Z.DEFLATERAW || this.mode === Z.INFLATERAW;
    const wrapping = { [Z.GZIP]: 16, [Z.GUNZIP]: 16, [Z.UNZIP]: 32 }[this.mode] ?? 0;
    const settings = [isRaw ? -bits : bits + wrapping, level, memory, strategy];
    Object.assign(this, { isRaw, settings, state, callback, dictionary: dictionary && bytesOf(dictionary) });
    this.reset();
  }

  reset() {
    this.codec = native.newCodec(this.inflates ? INFLATER : DEFLATER, ...this.settings);
    const isDue = this.isRaw || this.mode === Z.DEFLATE;
    if (this.dictionary && isDue) native.setDictionary(this.codec, this.dictionary);
  }

  params(level, strategy) {
    native.tuneCodec(this.codec, level, strategy);
  }

  step(flush, input, output) {
    if (input.length) this.isGzip ??= this.inflates && !this.isRaw && input[0] === 0x1f;
    const [status, left, room, message] = native.runCodec(this.codec, flush, input, output);
    const rest = input.subarray(input.length - left);
    const goOn = () => this.step(flush, rest, output.subarray(output.length - room));
    if (status === Z.Z_NEED_DICT) {
      if (this.dictionary && native.setDictionary(this.codec, this.dictionary) === 0) return goOn();
      return [left, room, failure(this.dictionary ? 'Bad dictionary' : 'Missing dictionary', status)];
    }
    // A gzip file may have several members, and may end with zeros.
    if (status === Z.Z_STREAM_END && this.isGzip && rest[0]) {
      this.reset();
      return goOn();
    }
    if (status === Z.Z_STREAM_END) return [left, room];
    if (status !== Z.Z_OK && status !== Z.Z_BUF_ERROR) return [left, room, failure(message ?? 'zlib error', status)];
    return [left, room, room > 0 && flush === Z.Z_FINISH && CUT_SHORT];
  }
}

class Brotli extends Codec {
  constructor(mode) {
    super();
    this.kind = mode === Z.BROTLI_ENCODE ? ENCODER : DECODER;
  }

  init(parameters, state, callback) {
    Object.assign(this, { parameters: Int32Array.from(parameters), state, callback });
    this.reset();
  }

  reset() {
    this.codec = native.newCodec(this.kind);
    if (this.parameters.every((value, key) => value === -1 || native.tuneCodec(this.codec, key, value))) return;
    throw coded(Error, 'ERR_ZLIB_INITIALIZATION_FAILED', 'Initialization failed');
  }

  step(flush, input, output) {
    const NEEDS_INPUT = 2;
    const [status, left, room, name] = native.runCodec(this.codec, flush, input, output);
    if (status >= 0) return [left, room, status === NEEDS_INPUT && flush === Z.BROTLI_OPERATION_FINISH && CUT_SHORT];
    return this.kind === ENCODER
      ? [left, room, ['Compression failed', status, 'ERR_BROTLI_COMPRESSION_FAILED']]
      : [left, room, ['Decompression failed', status, `ERR_${name}`]];
  }
}

return {
  ...{ Zlib, BrotliDecoder: Brotli, BrotliEncoder: Brotli },
  crc32: (data, start) => native.crc32(toBytes(data), start),
};
