/* zlib's and Brotli's streams, for lib/bindings/zlib.js. */
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <zlib.h>

#include "guest.h"

enum { DEFLATER = 1, INFLATER, BROTLI_ENCODER, BROTLI_DECODER };

typedef struct codec {
    int kind;
    z_stream zlib;
    BrotliEncoderState *encoder;
    BrotliDecoderState *decoder;
} codec;

static void release_codec(void *resource) {
    codec *coder = resource;
    if (coder->kind == DEFLATER)
        deflateEnd(&coder->zlib);
    else if (coder->kind == INFLATER)
        inflateEnd(&coder->zlib);
    BrotliEncoderDestroyInstance(coder->encoder);
    BrotliDecoderDestroyInstance(coder->decoder);
}

/* (kind, windowBits, level, memLevel, strategy) */
NATIVE(new_codec) {
    JSValue owner;
    codec *coder = new_resource(ctx, &owner, sizeof *coder, release_codec);
    if (!coder)
        return JS_EXCEPTION;
    int32_t n[5];
    for (size_t i = 0; i < COUNT(n); i++)
        n[i] = number_argument(ctx, argv[i]);
    int status = Z_OK;
    if (n[0] == DEFLATER)
        status = deflateInit2(&coder->zlib, n[2], Z_DEFLATED, n[1], n[3], n[4]);
    else if (n[0] == INFLATER)
        status = inflateInit2(&coder->zlib, n[1]);
    else if (n[0] == BROTLI_ENCODER)
        status = (coder->encoder = BrotliEncoderCreateInstance(NULL, NULL, NULL)) ? 0 : Z_MEM_ERROR;
    else
        status = (coder->decoder = BrotliDecoderCreateInstance(NULL, NULL, NULL)) ? 0 : Z_MEM_ERROR;
    if (status == Z_OK) {
        coder->kind = n[0];
        return owner;
    }
    JS_FreeValue(ctx, owner);
    return status == Z_MEM_ERROR ? JS_ThrowOutOfMemory(ctx) : JS_ThrowPlainError(ctx, "Init error");
}

/* (codec, a, b): sets zlib's level and strategy, or Brotli's parameter and value. */
NATIVE(tune_codec) {
    int32_t a = number_argument(ctx, argv[1]), b = number_argument(ctx, argv[2]);
    codec *coder = resource_of(ctx, argv[0], release_codec);
    if (!coder)
        return JS_EXCEPTION;
    uint8_t nowhere;
    coder->zlib.avail_in = coder->zlib.avail_out = 0;
    coder->zlib.next_out = &nowhere;
    bool ok = coder->encoder ? BrotliEncoderSetParameter(coder->encoder, a, (uint32_t)b)
              : coder->decoder
                  ? BrotliDecoderSetParameter(coder->decoder, a, (uint32_t)b)
                  : coder->kind != DEFLATER || deflateParams(&coder->zlib, a, b) != Z_STREAM_ERROR;
    return JS_NewBool(ctx, ok);
}

/* (codec, bytes): zlib's status. */
NATIVE(set_dictionary) {
    byte_range words = bytes_argument(ctx, argv[1]);
    codec *coder = resource_of(ctx, argv[0], release_codec);
    if (!coder)
        return JS_EXCEPTION;
    return JS_NewInt32(ctx, (coder->kind == DEFLATER ? deflateSetDictionary : inflateSetDictionary)(
                                &coder->zlib, words.data, words.size));
}

/* (codec, flush, input, output): [status, input left, room left, message]. The status is zlib's,
 * or else Brotli's result or its negative error. */
NATIVE(run_codec) {
    int32_t flush = number_argument(ctx, argv[1]), status;
    byte_range in = bytes_argument(ctx, argv[2]), out = bytes_argument(ctx, argv[3]);
    codec *coder = resource_of(ctx, argv[0], release_codec);
    if (!coder)
        return JS_EXCEPTION;
    const uint8_t *next = in.data;
    const char *message = NULL;
    if (coder->encoder) {
        bool ok = BrotliEncoderCompressStream(coder->encoder, flush, &in.size, &next, &out.size,
                                              &out.data, NULL);
        status = ok ? 1 : -1;
    } else if (coder->decoder) {
        status = (int32_t)BrotliDecoderDecompressStream(coder->decoder, &in.size, &next, &out.size,
                                                        &out.data, NULL);
        if (status == BROTLI_DECODER_RESULT_ERROR) {
            status = BrotliDecoderGetErrorCode(coder->decoder);
            message = BrotliDecoderErrorString(status);
        }
    } else {
        z_stream *stream = &coder->zlib;
        stream->next_in = in.data;
        stream->avail_in = in.size;
        stream->next_out = out.data;
        stream->avail_out = out.size;
        status = (coder->kind == DEFLATER ? deflate : inflate)(stream, flush);
        in.size = stream->avail_in;
        out.size = stream->avail_out;
        message = stream->msg;
    }
    JSValue parts[] = {JS_NewInt32(ctx, status), JS_NewUint32(ctx, in.size),
                       JS_NewUint32(ctx, out.size),
                       message ? JS_NewString(ctx, message) : JS_UNDEFINED};
    return JS_NewArrayFrom(ctx, COUNT(parts), parts);
}

/* (bytes, start) */
NATIVE(checksum) {
    uint32_t start = (uint32_t)number_argument(ctx, argv[1]);
    byte_range in = bytes_argument(ctx, argv[0]);
    return JS_HasException(ctx) ? JS_EXCEPTION : JS_NewUint32(ctx, crc32(start, in.data, in.size));
}

int add_compression(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("newCodec", 5, new_codec), JS_CFUNC_DEF("tuneCodec", 3, tune_codec),
        JS_CFUNC_DEF("runCodec", 4, run_codec), JS_CFUNC_DEF("setDictionary", 2, set_dictionary),
        JS_CFUNC_DEF("crc32", 2, checksum),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
