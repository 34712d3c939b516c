#include "http/coding.h"

#include <brotli/decode.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/text.h"

enum {
    PIECE = 16 << 10,
    GZIP_OR_ZLIB = MAX_WBITS + 32,
    ZSTD_WINDOW_BITS = 23 /* the most that HTTP's coding may use */
};

typedef struct layer {
    http_coding coding;
    bool has_begun, has_ended;
    z_stream zlib;
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
    ortet_span input;
    size_t yielded; /* in `piece`, by the last step. If that filled it, more may be waiting. */
    uint8_t piece[PIECE];
} layer;

/* The outermost layer is first. */
struct http_decoder {
    size_t count;
    layer layers[];
};

http_coding ortet__http_coding(ortet_span name) {
    static const struct {
        const char *name;
        http_coding coding;
    } known[] = {{"gzip", CODING_GZIP},
                 {"x-gzip", CODING_GZIP},
                 {"deflate", CODING_DEFLATE},
                 {"br", CODING_BROTLI},
                 {"zstd", CODING_ZSTD}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (span_is_word(name, known[i].name))
            return known[i].coding;
    return CODING_UNKNOWN;
}

http_decoder *ortet__http_decoder_new(const http_coding *codings, size_t count) {
    http_decoder *self = calloc(1, sizeof *self + count * sizeof(layer));
    for (; self && self->count < count; self->count++)
        self->layers[self->count].coding = codings[count - 1 - self->count];
    return self;
}

void ortet__http_decoder_free(http_decoder *self) {
    for (size_t i = 0; self && i < self->count; i++) {
        (void)inflateEnd(&self->layers[i].zlib);
        BrotliDecoderDestroyInstance(self->layers[i].brotli);
        (void)ZSTD_freeDCtx(self->layers[i].zstd);
    }
    free(self);
}

/* False for lack of memory. */
static bool begin(layer *self) {
    self->has_begun = true;
    if (self->coding == CODING_BROTLI)
        return (self->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL));
    if (self->coding == CODING_ZSTD)
        return (self->zstd = ZSTD_createDCtx()) &&
               !ZSTD_isError(
                   ZSTD_DCtx_setParameter(self->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS));
    /* Servers send "deflate" both with zlib's header and without. */
    bool is_bare = self->coding == CODING_DEFLATE && (self->input.data[0] & 0x0f) != Z_DEFLATED;
    return inflateInit2(&self->zlib, is_bare ? -MAX_WBITS : GZIP_OR_ZLIB) == Z_OK;
}

static void leave_input(layer *self, size_t left) {
    self->input = (ortet_span){self->input.data + self->input.length - left, left};
}

static decode_result step_zlib(layer *self) {
    z_stream *zlib = &self->zlib;
    if (self->has_ended)
        (void)inflateReset(zlib);
    zlib->next_in = (const Bytef *)self->input.data;
    zlib->avail_in = (uInt)self->input.length;
    zlib->next_out = self->piece;
    zlib->avail_out = PIECE;
    int result = inflate(zlib, Z_NO_FLUSH);
    leave_input(self, zlib->avail_in);
    self->yielded = PIECE - zlib->avail_out;
    self->has_ended = result == Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR)
        return DECODE_OK;
    return result == Z_MEM_ERROR ? DECODE_NO_MEMORY : DECODE_DAMAGED;
}

static decode_result step_brotli(layer *self) {
    const uint8_t *from = (const uint8_t *)self->input.data;
    uint8_t *to = self->piece;
    size_t left = self->input.length, room = PIECE;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(self->brotli, &left, &from, &room, &to, NULL);
    leave_input(self, left);
    self->yielded = PIECE - room;
    self->has_ended = result == BROTLI_DECODER_RESULT_SUCCESS;
    if (result != BROTLI_DECODER_RESULT_ERROR)
        return DECODE_OK;
    BrotliDecoderErrorCode code = BrotliDecoderGetErrorCode(self->brotli);
    return code <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES &&
                   code >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES
               ? DECODE_NO_MEMORY
               : DECODE_DAMAGED;
}

static decode_result step_zstd(layer *self) {
    ZSTD_inBuffer from = {self->input.data, self->input.length, 0};
    ZSTD_outBuffer to = {self->piece, PIECE, 0};
    size_t result = ZSTD_decompressStream(self->zstd, &to, &from);
    leave_input(self, from.size - from.pos);
    self->yielded = to.pos;
    self->has_ended = result == 0;
    if (!ZSTD_isError(result))
        return DECODE_OK;
    return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation ? DECODE_NO_MEMORY
                                                                     : DECODE_DAMAGED;
}

/* Zeros after a stream are padding. Only gzip and Zstandard may go on with another stream. */
static decode_result step(layer *self) {
    self->yielded = 0;
    while (self->has_ended && self->input.length && !self->input.data[0])
        leave_input(self, self->input.length - 1);
    if (self->has_ended && !self->input.length)
        return DECODE_OK;
    if (self->has_ended && self->coding != CODING_GZIP && self->coding != CODING_ZSTD)
        return DECODE_DAMAGED;
    if (!self->has_begun && !begin(self))
        return DECODE_NO_MEMORY;
    return self->coding == CODING_BROTLI ? step_brotli(self)
           : self->coding == CODING_ZSTD ? step_zstd(self)
                                         : step_zlib(self);
}

decode_result ortet__http_decode(buffer *out, http_decoder *self, ortet_span data, size_t *room) {
    self->layers[0].input = data;
    /* A layer takes its next step only once those within it have used up its last piece. */
    for (size_t depth = 1; depth;) {
        layer *each = &self->layers[depth - 1];
        if (!each->input.length && each->yielded < PIECE) {
            depth--;
            continue;
        }
        decode_result result = step(each);
        if (result || each->yielded > *room)
            return result ? result : DECODE_NO_ROOM;
        *room -= each->yielded;
        if (depth < self->count)
            self->layers[depth++].input = (ortet_span){(const char *)each->piece, each->yielded};
        else if (out)
            ortet__buffer_add(out, each->piece, each->yielded);
    }
    return out && out->failed ? DECODE_NO_MEMORY : DECODE_OK;
}

bool ortet__http_decoder_is_whole(const http_decoder *self) {
    for (size_t i = 0; i < self->count; i++)
        if (!self->layers[i].has_ended)
            return false;
    return true;
}
