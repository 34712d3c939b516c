#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/huge_pages.h"

char *ortet__buffer_extend(buffer *buf, size_t length) {
    if (buf->failed || length > SIZE_MAX / 4 - buf->length) {
        buf->failed = true;
        return NULL;
    }
    size_t need = buf->length + length + 1;
    if (!buf->data || need > buf->capacity) {
        size_t capacity = buf->capacity * 2 > need ? buf->capacity * 2 : need + 127;
        char *grown = realloc(buf->data, capacity);
        if (!grown) {
            buf->failed = true;
            return NULL;
        }
        if (need >= WORTH_HUGE_PAGES)
            ortet__prefer_huge_pages(grown, capacity);
        buf->data = grown;
        buf->capacity = capacity;
    }
    char *start = buf->data + buf->length;
    buf->length += length;
    buf->data[buf->length] = 0;
    return start;
}

void ortet__buffer_add(buffer *buf, const void *data, size_t length) {
    char *to = length ? ortet__buffer_extend(buf, length) : NULL;
    if (to)
        memcpy(to, data, length);
}

void ortet__buffer_format(buffer *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *to = ortet__buffer_extend(buf, length < 0 ? SIZE_MAX : (size_t)length);
    if (!to)
        return;
    va_start(args, format);
    (void)vsnprintf(to, (size_t)length + 1, format, args);
    va_end(args);
}

void ortet__buffer_cut(buffer *buf, size_t length) {
    if (length < buf->length) {
        buf->length = length;
        buf->data[length] = 0;
    }
}

void ortet__buffer_free(buffer *buf) {
    free(buf->data);
    *buf = (buffer){0};
}

bool ortet__buffers_free(buffer *const *all) {
    bool failed = false;
    for (; *all; all++) {
        failed |= (*all)->failed;
        ortet__buffer_free(*all);
    }
    return failed;
}

void ortet__buffer_absorb(buffer *buf, buffer *more) {
    ortet__buffer_add(buf, more->data, more->length);
    buf->failed |= FREE_BUFFERS(more);
}

void ortet__buffer_pop(buffer *buf, void *to, size_t length) {
    memcpy(to, buf->data + buf->length - length, length);
    ortet__buffer_cut(buf, buf->length - length);
}

void ortet__buffer_sort(buffer *list, size_t size, int (*compare)(const void *, const void *)) {
    if (list->length)
        qsort(list->data, list->length / size, size, compare);
}

ortet_status ortet__buffer_give(ortet_buffer *out, buffer *buf, ortet_error *err) {
    *out = (ortet_buffer){0};
    if (!ortet__buffer_extend(buf, 0)) {
        ortet__buffer_free(buf);
        return FAIL_NOMEM(err);
    }
    *out = (ortet_buffer){buf->data, buf->length};
    *buf = (buffer){0};
    return ORTET_OK;
}

int ortet__span_compare(ortet_span a, ortet_span b) {
    size_t common = a.length < b.length ? a.length : b.length;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

void ortet_buffer_free(ortet_buffer *buf) {
    if (buf) {
        free(buf->data);
        *buf = (ortet_buffer){0};
    }
}

ortet_span ortet_text(const char *text) {
    return text ? (ortet_span){text, strlen(text)} : (ortet_span){"", 0};
}
