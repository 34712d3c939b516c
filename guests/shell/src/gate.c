#include "gate.h"

#include <errno.h>
#include <stdio.h>

const char *text_field(const uint8_t *map, const char *key) {
    const uint8_t *at = wire_find(map, key);
    return at && *at == ORTET_WIRE_STRING ? wire_next(&at).as.data : "";
}

answer gate_call(const wire_writer *message, int64_t timeout) {
    if (message->failed)
        return (answer){NULL, "LimitError", "the request is too large", NULL};
    int32_t length = ortet_wait(ortet_call(message->data, message->length), timeout);
    if (length <= 0)
        return (answer){NULL, length == ORTET_WAIT_TIMEOUT ? "Timeout" : "Stopped", "no answer",
                        NULL};
    uint8_t *reply = malloc(length);
    if (!reply)
        return (answer){NULL, "MemoryError", strerror(ENOMEM), NULL};
    ortet_take(reply, length);
    return answer_of(reply);
}

answer answer_of(uint8_t *reply) {
    const uint8_t *error = wire_find(reply, "error");
    if (error)
        return (answer){NULL, text_field(error, "type"), text_field(error, "message"), reply};
    return (answer){.value = wire_find(reply, "value"), .storage = reply};
}

bool append_file(wire_writer *out, const char *path) {
    bool is_input = strcmp(path, "-") == 0;
    FILE *file = is_input ? stdin : fopen(path, "r");
    if (!file)
        return false;
    char block[BUFSIZ];
    while (!feof(file) && !ferror(file) && !out->failed)
        wire_append(out, block, fread(block, 1, sizeof block, file));
    int error = out->failed ? ENOMEM : ferror(file) ? errno : 0;
    if (!is_input)
        (void)fclose(file);
    errno = error;
    return error == 0;
}
