/* Reading and writing the messages of abi.h, for guests written in C. */
#ifndef ORTET_GUEST_WIRE_H
#define ORTET_GUEST_WIRE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../abi.h"

/* `failed` is sticky, so a caller checks it once, after the last write. */
typedef struct wire_writer {
    uint8_t *data;
    uint32_t length, capacity;
    bool failed;
} wire_writer;

static inline void wire_append(wire_writer *w, const void *data, uint32_t length) {
    if (w->failed || length == 0)
        return;
    if (length > w->capacity - w->length) {
        uint64_t need = (uint64_t)w->length + length;
        uint64_t capacity = need + need / 2 + 128;
        uint8_t *grown = need > ORTET_WIRE_MAX_BYTES ? NULL : realloc(w->data, (size_t)capacity);
        if (!grown) {
            w->failed = true;
            return;
        }
        w->data = grown;
        w->capacity = (uint32_t)capacity;
    }
    memcpy(w->data + w->length, data, length);
    w->length += length;
}

static inline void wire_put_tag(wire_writer *w, uint8_t tag) {
    wire_append(w, &tag, 1);
}

/* Opens a list or map, or gives the length of bytes or text. */
static inline void wire_put_count(wire_writer *w, uint8_t tag, uint32_t count) {
    wire_put_tag(w, tag);
    wire_append(w, &count, sizeof count);
}

static inline void wire_put_int(wire_writer *w, int64_t value) {
    wire_put_tag(w, ORTET_WIRE_INT);
    wire_append(w, &value, sizeof value);
}

static inline void wire_put_float(wire_writer *w, double value) {
    wire_put_tag(w, ORTET_WIRE_FLOAT);
    wire_append(w, &value, sizeof value);
}

/* `tag` is ORTET_WIRE_STRING, ORTET_WIRE_BIGINT or ORTET_WIRE_BYTES. */
static inline void wire_put_span(wire_writer *w, uint8_t tag, const void *data, uint32_t length) {
    wire_put_count(w, tag, length);
    wire_append(w, data, length);
    if (tag != ORTET_WIRE_BYTES)
        wire_put_tag(w, 0);
}

static inline void wire_put_string(wire_writer *w, const char *text) {
    wire_put_span(w, ORTET_WIRE_STRING, text, (uint32_t)strlen(text));
}

/* One node of a message. The items of a list or map follow it. */
typedef struct wire_item {
    uint8_t tag;
    uint32_t count; /* of bytes, items or pairs */
    union {
        int64_t integer;
        double real;
        const char *data;
    } as;
} wire_item;

/* Reads the node at `*at` and moves past it. The host's messages are well formed. */
static inline wire_item wire_next(const uint8_t **at) {
    wire_item item = {.tag = *(*at)++};
    switch (item.tag) {
    case ORTET_WIRE_INT:
    case ORTET_WIRE_FLOAT:
        memcpy(&item.as, *at, 8);
        *at += 8;
        break;
    case ORTET_WIRE_NONE:
    case ORTET_WIRE_FALSE:
    case ORTET_WIRE_TRUE:
        break;
    default:
        memcpy(&item.count, *at, 4);
        *at += 4;
        item.as.data = (const char *)*at;
        if (item.tag != ORTET_WIRE_LIST && item.tag != ORTET_WIRE_MAP)
            *at += item.count + (item.tag != ORTET_WIRE_BYTES);
    }
    return item;
}

/* Moves past one whole value. */
static inline void wire_skip(const uint8_t **at) {
    for (uint32_t left = 1; left > 0; left--) {
        wire_item item = wire_next(at);
        if (item.tag == ORTET_WIRE_LIST)
            left += item.count;
        else if (item.tag == ORTET_WIRE_MAP)
            left += 2 * item.count;
    }
}

/* Where the value of `key` starts in the map at `map`, or NULL. */
static inline const uint8_t *wire_find(const uint8_t *map, const char *key) {
    for (uint32_t pairs = wire_next(&map).count; pairs > 0; pairs--) {
        wire_item name = wire_next(&map);
        if (name.tag == ORTET_WIRE_STRING && strcmp(name.as.data, key) == 0)
            return map;
        wire_skip(&map);
    }
    return NULL;
}

#endif
