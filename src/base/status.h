/* Filling in an ortet_error, and reading option structs that carry their size. */
#ifndef ORTET_BASE_STATUS_H
#define ORTET_BASE_STATUS_H

#include "ortet.h"

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* `err` may be NULL. A non-zero `os_error` is kept, and its text follows the message. */
PRINTF_LIKE(4)
void ortet__set_error(ortet_error *err, ortet_status status, int os_error, const char *format, ...);

/* Expressions whose value is the status, in a form that static analysis can follow. */
#define FAIL(err, status, ...) \
    (ortet__set_error(err, status, 0, __VA_ARGS__), (ortet_status)(status))
#define FAIL_OS(err, number, ...) \
    (ortet__set_error(err, ORTET_SYSTEM, number, __VA_ARGS__), (ortet_status)ORTET_SYSTEM)
#define FAIL_NOMEM(err) FAIL(err, ORTET_NOMEM, "the host is out of memory")

/* Copies the caller's struct, which may be NULL, older or newer, into ours of `size` bytes. */
ortet_status ortet__read_options(void *ours, size_t size, const void *theirs, const char *what,
                                 ortet_error *err);

#endif
