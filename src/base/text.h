/* UTF-8, and small pieces of wording. */
#ifndef ORTET_BASE_TEXT_H
#define ORTET_BASE_TEXT_H

#include "base/buffer.h"

#define HEX_DIGITS "0123456789abcdef"

/* -1 if `digit` is none. */
static inline int hex_value(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* Two digits for each byte, and no NUL. */
void ortet__write_hex(char *to, const uint8_t *bytes, size_t count);

/* The length of the character that starts `text`, or 0 if it is malformed. */
size_t ortet__utf8_step(ortet_span text, bool allow_surrogates);

/* How many bytes from the start are well formed. */
size_t ortet__utf8_prefix(ortet_span text, bool allow_surrogates);

/* The longest start of `text` within `limit` bytes that splits no character. */
ortet_span ortet__utf8_cut(ortet_span text, size_t limit);

/* Adds `text` with U+FFFD for each NUL and each byte that is no UTF-8. */
void ortet__add_repaired(buffer *out, ortet_span text);

/* Adds each byte as the character of that number. */
void ortet__add_latin1(buffer *out, ortet_span bytes);

void ortet__add_base64(buffer *out, ortet_span data);

ortet_span ortet__without_bom(ortet_span text);

/* For qsort over an array of C strings. */
int ortet__compare_strings(const void *a, const void *b);

typedef struct size_text {
    char text[32];
} size_text;

/* "64 MiB", or bytes where no unit is exact. */
size_text ortet__size_text(uint64_t bytes);

#endif
