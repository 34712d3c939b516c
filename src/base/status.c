#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_OPTIONS_SIZE = 4096 };

const char *ortet_version(void) {
    return ORTET_VERSION;
}

static const struct {
    const char *name, *text;
} statuses[] = {
#define ROW(name, code, text) [code] = {#name, text},
    ORTET_STATUSES(ROW)
#undef ROW
};

const char *ortet_status_name(ortet_status status) {
    return (size_t)status < COUNT_OF(statuses) ? statuses[status].name : "UNKNOWN";
}

const char *ortet_status_text(ortet_status status) {
    return (size_t)status < COUNT_OF(statuses) ? statuses[status].text : "an unknown status";
}

void ortet__set_error(ortet_error *err, ortet_status status, int os_error, const char *format,
                      ...) {
    if (!err)
        return;
    /* An argument may be the old message, so the new one is built aside. */
    char message[sizeof err->message];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    size_t used = strlen(message);
    if (os_error)
        (void)snprintf(message + used, sizeof message - used, ": %s", strerror(os_error));
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
    err->os_error = os_error;
}

ortet_status ortet__read_options(void *ours, size_t size, const void *theirs, const char *what,
                                 ortet_error *err) {
    memset(ours, 0, size);
    if (theirs) {
        size_t given = *(const size_t *)theirs;
        if (given < sizeof given || given > MAX_OPTIONS_SIZE)
            return FAIL(err, ORTET_INVALID, "%s.size is %zu; set it to sizeof(%s)", what, given,
                        what);
        for (size_t i = size; i < given; i++)
            if (((const char *)theirs)[i])
                return FAIL(err, ORTET_INVALID, "%s sets a field that Ortet %s does not know", what,
                            ORTET_VERSION);
        memcpy(ours, theirs, given < size ? given : size);
    }
    *(size_t *)ours = size;
    return ORTET_OK;
}
