/* Messages between JavaScript and the addon; lib/message.js is the other end.
 *
 * A message is one value: a tag, which is an ortet_type or one of the two below, and then its data
 * in little-endian order. Text, bytes and containers start with a 32-bit count. JavaScript ends
 * each string with a NUL. So an operation needs nothing of V8's, and can run on any thread. */
#ifndef ORTET_NODE_MESSAGE_H
#define ORTET_NODE_MESSAGE_H

#include <ortet.h>

enum {
    TAG_TEXT = ORTET_MAP + 1, /* as ORTET_STRING, but it need not be UTF-8 */
    TAG_SEALED                /* a count of bytes, which JavaScript decodes only when it must */
};

/* `nodes` has room for each value in the message, and the first becomes the whole. They point into
 * the message, which lib/message.js has made. */
void message_read(ortet_value *nodes, const char *message);

/* Members of a map. One that is absent is false, 0 or NULL. */
bool flag_in(const ortet_value *map, const char *key);
double number_of(const ortet_value *value);
const char *string_in(const ortet_value *map, const char *key);
ortet_span span_in(const ortet_value *map, const char *key);

/* Starts as zeros. After a failure to grow, it takes nothing more. */
typedef struct writer {
    char *data;
    size_t length, capacity;
    bool failed;
} writer;

void put_bool(writer *out, bool value);
void put_number(writer *out, double value);
void put_span(writer *out, int tag, ortet_span span); /* null if it has no data */
void put_text(writer *out, const char *text);         /* likewise */
void put_value(writer *out, const ortet_value *value);

/* Begins a list or a sealed part, and returns its place, for a count that is not known yet. */
size_t put_head(writer *out, int tag, size_t count);
void set_count(writer *out, size_t head, size_t count);
void end_sealed(writer *out, size_t head);

/* A sealed part with the types, which may be NULL, and then the value. */
void put_typed(writer *out, const ortet_value *value, const ortet_value *types);

/* These write and free what a call of the library gave, unless it failed, and return its status. */
ortet_status take_value(writer *out, ortet_status status, ortet_value **value);
ortet_status take_buffer(writer *out, ortet_status status, int tag, ortet_buffer *buffer);

#endif
