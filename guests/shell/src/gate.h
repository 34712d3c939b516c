/* What the `tool` and `curl` commands share: calls through the gate, and reading files. */
#ifndef ORTET_SHELL_GATE_H
#define ORTET_SHELL_GATE_H

#include "json.h"

typedef struct answer {
    const uint8_t *value; /* NULL if the call failed */
    const char *type, *message;
    void *storage; /* of all three, for a caller that wants to free it */
} answer;

/* From the wire form of one, which was allocated. */
answer answer_of(uint8_t *reply);

/* Waits for at most `timeout` nanoseconds, if that is not negative; then the type is "Timeout". */
answer gate_call(const wire_writer *message, int64_t timeout);

/* The string under `key` in a map. */
const char *text_field(const uint8_t *map, const char *key);

/* Appends a file, or standard input for "-". False, with errno set, if it cannot be read. */
bool append_file(wire_writer *out, const char *path);

#endif
