/* Growing byte buffers, and bounded reading of bytes. Stored numbers are little-endian. */
#ifndef ORTET_BASE_BUFFER_H
#define ORTET_BASE_BUFFER_H

#include <string.h>

#include "base/status.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "Ortet needs a 64-bit little-endian host"
#endif

/* Zero is an empty buffer. `failed` is sticky, so a writer checks it once, after its last write.
 * Where there is data, a NUL follows it. */
typedef struct buffer {
    char *data;
    size_t length, capacity;
    bool failed;
} buffer;

/* Adds `length` bytes for the caller to fill. NULL if the buffer has failed. */
char *ortet__buffer_extend(buffer *buf, size_t length);
void ortet__buffer_add(buffer *buf, const void *data, size_t length);
PRINTF_LIKE(2) void ortet__buffer_format(buffer *buf, const char *format, ...);
void ortet__buffer_cut(buffer *buf, size_t length);
void ortet__buffer_free(buffer *buf);

/* Frees each of them. True if any had failed. */
#define FREE_BUFFERS(...) ortet__buffers_free((buffer *[]){__VA_ARGS__, NULL})
bool ortet__buffers_free(buffer *const *all);

/* Adds what `more` holds, or its failure, and frees it. */
void ortet__buffer_absorb(buffer *buf, buffer *more);

/* Moves the last `length` bytes to `to`. */
void ortet__buffer_pop(buffer *buf, void *to, size_t length);

/* Hands the bytes over, or fails if any write did. Either way `buf` is left empty. */
ortet_status ortet__buffer_give(ortet_buffer *out, buffer *buf, ortet_error *err);

/* Gives the buffer to the caller, and leaves `from` empty. */
static inline buffer buffer_take(buffer *from) {
    buffer taken = *from;
    *from = (buffer){0};
    return taken;
}

static inline void buffer_add_text(buffer *buf, const char *text) {
    ortet__buffer_add(buf, text, strlen(text));
}

/* With its NUL, as an item of a list. */
static inline void buffer_add_word(buffer *buf, const char *text) {
    ortet__buffer_add(buf, text, strlen(text) + 1);
}

static inline void buffer_add_span(buffer *buf, ortet_span span) {
    ortet__buffer_add(buf, span.data, span.length);
}

/* Adds the span and a NUL. */
static inline void buffer_add_terminated(buffer *buf, ortet_span span) {
    buffer_add_span(buf, span);
    ortet__buffer_add(buf, "", 1);
}

static inline void buffer_add_u8(buffer *buf, uint8_t value) {
    ortet__buffer_add(buf, &value, sizeof value);
}

static inline void buffer_add_u32(buffer *buf, uint32_t value) {
    ortet__buffer_add(buf, &value, sizeof value);
}

static inline void buffer_add_u64(buffer *buf, uint64_t value) {
    ortet__buffer_add(buf, &value, sizeof value);
}

static inline ortet_span buffer_span(const buffer *buf) {
    return (ortet_span){buf->data ? buf->data : "", buf->length};
}

/* A buffer also serves as a growing array of items of one `type`. Adding to it may move them. */
#define ITEM_COUNT(type, list) ((list)->length / sizeof(type))
#define EACH_ITEM(type, name, list)                       \
    for (__typeof__(type) *(name) = (void *)(list)->data; \
         (uintptr_t)(name) - (uintptr_t)(list)->data < (list)->length; (name)++)

/* NULL past the last. */
#define ITEM_AT(type, list, index) ((__typeof__(type) *)buffer_item(list, sizeof(type), index))
static inline void *buffer_item(const buffer *list, size_t size, size_t index) {
    return index < list->length / size ? list->data + index * size : NULL;
}

/* As qsort, for items of `size` bytes. */
void ortet__buffer_sort(buffer *list, size_t size, int (*compare)(const void *, const void *));

static inline bool span_equals(ortet_span span, const char *text) {
    return span.length == strlen(text) && (!span.length || !memcmp(span.data, text, span.length));
}

static inline uint64_t total_length(const ortet_span *parts, size_t count) {
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].length;
    return total;
}

/* Orders as memcmp does, with a prefix first. */
int ortet__span_compare(ortet_span a, ortet_span b);

/* Reading past the end sets `failed`, which is sticky, and gives zeros. */
typedef struct reader {
    const char *at;
    size_t left;
    bool failed;
} reader;

static inline reader reader_of(ortet_span span) {
    return (reader){span.data, span.length, false};
}

static inline ortet_span reader_take(reader *in, size_t length) {
    if (in->failed || length > in->left) {
        in->failed = true;
        in->left = 0;
        return (ortet_span){"", 0};
    }
    ortet_span span = {in->at ? in->at : "", length};
    if (length)
        in->at += length;
    in->left -= length;
    return span;
}

/* What `in` has read since it stood at `start`. */
static inline ortet_span reader_since(reader start, const reader *in) {
    return reader_take(&start, start.left - in->left);
}

static inline uint64_t reader_number(reader *in, size_t width) {
    uint64_t value = 0;
    ortet_span span = reader_take(in, width);
    if (span.length == width)
        memcpy(&value, span.data, width);
    return value;
}

static inline uint8_t reader_u8(reader *in) {
    return (uint8_t)reader_number(in, 1);
}

static inline uint32_t reader_u32(reader *in) {
    return (uint32_t)reader_number(in, 4);
}

static inline uint64_t reader_u64(reader *in) {
    return reader_number(in, 8);
}

#endif
