/* How long a guest puts off a stop that has found it at a bad place.
 *
 * It must leave the guest time to reply before the host gives up on it. */
#ifndef ORTET_GUEST_PATIENCE_H
#define ORTET_GUEST_PATIENCE_H

#include <stdbool.h>
#include <stdint.h>
#include <wasi/api.h>

/* In nanoseconds. A longer gap between two looks may be the machine's load, and counts no more. */
enum { PATIENCE_IN_ALL = 50 * 1000 * 1000, PATIENCE_PER_LOOK = 10 * 1000 * 1000 };

/* Zero before the first look. */
typedef struct patience {
    __wasi_timestamp_t last_look, spent;
} patience;

/* Whether the stop may be put off once more. */
static inline bool patience_lasts(patience *self) {
    __wasi_timestamp_t now = 0;
    if (__wasi_clock_time_get(__WASI_CLOCKID_MONOTONIC, 1, &now) != 0)
        return false;
    __wasi_timestamp_t gap = self->last_look ? now - self->last_look : 0;
    self->spent += gap < PATIENCE_PER_LOOK ? gap : PATIENCE_PER_LOOK;
    self->last_look = now;
    return self->spent < PATIENCE_IN_ALL;
}

#endif
