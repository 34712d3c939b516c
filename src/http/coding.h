/* Undoing a body's Content-Encoding, a piece at a time. libcurl could, but it takes a stream that
 * was cut short for a whole one. The data is hostile. */
#ifndef ORTET_HTTP_CODING_H
#define ORTET_HTTP_CODING_H

#include "base/buffer.h"

#define HTTP_KNOWN_CODINGS "gzip, deflate, br, zstd"

enum { HTTP_MAX_CODINGS = 5 };

typedef enum http_coding {
    CODING_UNKNOWN,
    CODING_GZIP,
    CODING_DEFLATE,
    CODING_BROTLI,
    CODING_ZSTD
} http_coding;

http_coding ortet__http_coding(ortet_span name);

typedef struct http_decoder http_decoder;

typedef enum decode_result {
    DECODE_OK,
    DECODE_DAMAGED,
    DECODE_NO_ROOM,
    DECODE_NO_MEMORY
} decode_result;

/* From 1 to HTTP_MAX_CODINGS known ones, in the order of the header. NULL for lack of memory. */
http_decoder *ortet__http_decoder_new(const http_coding *codings, size_t count);
void ortet__http_decoder_free(http_decoder *self);

/* Adds what `data` stands for to `out`, unless that is NULL. What every layer yields is taken from
 * `*room`, which therefore bounds the work. After a failure the decoder can only be freed. */
decode_result ortet__http_decode(buffer *out, http_decoder *self, ortet_span data, size_t *room);

/* Whether the data so far ends where a stream does. */
bool ortet__http_decoder_is_whole(const http_decoder *self);

#endif
