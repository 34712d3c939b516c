/* Values of the wire format as JSON. */
#ifndef ORTET_SHELL_JSON_H
#define ORTET_SHELL_JSON_H

#include "../../common/wire.h"

/* Appends the value at `*at` and moves past it. Bytes become Base64, and NaN and infinity null. */
void json_write(wire_writer *out, const uint8_t **at);

void base64_write(wire_writer *out, const void *data, size_t length);

static inline void text_add(wire_writer *out, const char *text) {
    wire_append(out, text, (uint32_t)strlen(text));
}

/* The bytes so far as a C string, which a later append may move. */
static inline char *text_end(wire_writer *out) {
    wire_put_tag(out, 0);
    if (out->failed)
        abort();
    out->length--;
    return (char *)out->data;
}

#endif
