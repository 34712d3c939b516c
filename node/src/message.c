#include "message.h"

#include <stdlib.h>
#include <string.h>

enum { HEAD_BYTES = 5, FIRST_CAPACITY = 256 };

static size_t item_count(const ortet_value *value) {
    return value->type == ORTET_MAP ? 2 * (size_t)value->length : value->length;
}

/* ---- Reading. */

typedef struct reader {
    const char *at;
    ortet_value *spare;
} reader;

static void take(void *to, reader *in, size_t length) {
    memcpy(to, in->at, length);
    in->at += length;
}

/* The sender bounds the depth. */
static void read_value(ortet_value *out, reader *in) {
    *out = (ortet_value){.type = (ortet_type)*in->at++};
    if (out->type == ORTET_BOOL)
        out->as.boolean = *in->at++;
    else if (out->type == ORTET_INT || out->type == ORTET_FLOAT)
        take(&out->as, in, sizeof(int64_t));
    else if (out->type != ORTET_NONE)
        take(&out->length, in, sizeof out->length);

    if (out->type == ORTET_LIST || out->type == ORTET_MAP) {
        ortet_value *items = in->spare;
        out->as.items = items;
        in->spare += item_count(out);
        for (size_t i = 0; i < item_count(out); i++)
            read_value(&items[i], in);
    } else if (out->type == ORTET_BIGINT || out->type >= ORTET_STRING) {
        out->as.data = in->at;
        in->at += (size_t)out->length + (out->type != ORTET_BYTES);
    }
}

void message_read(ortet_value *nodes, const char *message) {
    read_value(nodes, &(reader){message, nodes + 1});
}

bool flag_in(const ortet_value *map, const char *key) {
    const ortet_value *value = ortet_value_get(map, key);
    return value && value->type == ORTET_BOOL && value->as.boolean;
}

double number_of(const ortet_value *value) {
    if (value && value->type == ORTET_INT)
        return (double)value->as.integer;
    return value && value->type == ORTET_FLOAT ? value->as.real : 0;
}

const char *string_in(const ortet_value *map, const char *key) {
    const ortet_value *value = ortet_value_get(map, key);
    return value && value->type == ORTET_STRING ? value->as.data : NULL;
}

ortet_span span_in(const ortet_value *map, const char *key) {
    const ortet_value *value = ortet_value_get(map, key);
    bool has_data = value && (value->type == ORTET_STRING || value->type == ORTET_BYTES);
    return has_data ? (ortet_span){value->as.data, value->length} : (ortet_span){0};
}

/* ---- Writing. A message's length fits in a count. */

static void put(writer *out, const void *data, size_t length) {
    out->failed |= length > UINT32_MAX - out->length;
    if (!out->failed && length > out->capacity - out->length) {
        size_t capacity = 2 * out->capacity + FIRST_CAPACITY + length;
        char *grown = realloc(out->data, capacity);
        if (grown)
            *out = (writer){grown, out->length, capacity, false};
        out->failed = !grown;
    }
    if (out->failed || !length)
        return;
    memcpy(out->data + out->length, data, length);
    out->length += length;
}

static void put_tagged(writer *out, int tag, const void *data, size_t length) {
    put(out, &(uint8_t){(uint8_t)tag}, 1);
    put(out, data, length);
}

void put_bool(writer *out, bool value) {
    put_tagged(out, ORTET_BOOL, &(uint8_t){value}, 1);
}

void put_number(writer *out, double value) {
    put_tagged(out, ORTET_FLOAT, &value, sizeof value);
}

size_t put_head(writer *out, int tag, size_t count) {
    size_t head = out->length;
    put_tagged(out, tag, &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
    return head;
}

void set_count(writer *out, size_t head, size_t count) {
    if (!out->failed)
        memcpy(out->data + head + 1, &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
}

void end_sealed(writer *out, size_t head) {
    set_count(out, head, out->length - head - HEAD_BYTES);
}

void put_span(writer *out, int tag, ortet_span span) {
    if (!span.data) {
        put_tagged(out, ORTET_NONE, NULL, 0);
        return;
    }
    (void)put_head(out, tag, span.length);
    put(out, span.data, span.length);
}

void put_text(writer *out, const char *text) {
    put_span(out, TAG_TEXT, text ? ortet_text(text) : (ortet_span){0});
}

/* The library bounds the depth. */
void put_value(writer *out, const ortet_value *value) {
    ortet_type type = value ? value->type : ORTET_NONE;
    if (type == ORTET_NONE) {
        put_tagged(out, ORTET_NONE, NULL, 0);
    } else if (type == ORTET_BOOL) {
        put_bool(out, value->as.boolean);
    } else if (type == ORTET_INT || type == ORTET_FLOAT) {
        put_tagged(out, (int)type, &value->as, sizeof(int64_t));
    } else if (type == ORTET_LIST || type == ORTET_MAP) {
        (void)put_head(out, (int)type, value->length);
        for (size_t i = 0; i < item_count(value); i++)
            put_value(out, &value->as.items[i]);
    } else {
        (void)put_head(out, (int)type, value->length);
        put(out, value->as.data, value->length);
    }
}

void put_typed(writer *out, const ortet_value *value, const ortet_value *types) {
    size_t head = put_head(out, TAG_SEALED, 0);
    put_value(out, types);
    put_value(out, value);
    end_sealed(out, head);
}

ortet_status take_value(writer *out, ortet_status status, ortet_value **value) {
    if (!status)
        put_value(out, *value);
    ortet_value_free(*value);
    return status;
}

ortet_status take_buffer(writer *out, ortet_status status, int tag, ortet_buffer *buffer) {
    if (!status)
        put_span(out, tag, (ortet_span){buffer->length ? buffer->data : "", buffer->length});
    ortet_buffer_free(buffer);
    return status;
}
