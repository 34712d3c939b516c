/* Ends the wait of one waiter, who sleeps or else polls a descriptor. */
#ifndef ORTET_BASE_WAKEUP_H
#define ORTET_BASE_WAKEUP_H

#include <stdbool.h>

#include "base/lock.h"

/* Zero is a wakeup that has not rung. It has no lock of its own, so that making one costs nothing:
 * every call passes the same `guard`, which many may share, and which the caller does not hold. */
typedef struct wakeup {
    bool has_rung;
    bool is_polled;      /* `pipe` is open; only the waiter writes this */
    int pipe[2];         /* holds a byte if it has rung */
    unsigned generation; /* of the process that made `rung`; 0 before the first sleep */
    pthread_cond_t rung;
} wakeup;

void ortet__wakeup_destroy(wakeup *self);

/* From any thread. If nobody waits, the next wait ends at once. */
void ortet__wakeup_ring(wakeup *self, lock *guard);

/* `deadline` is a clock_now() time or NEVER. */
void ortet__wakeup_sleep(wakeup *self, lock *guard, uint64_t deadline);

/* Begins a wait on a descriptor, which is readable once it has rung. Returns an errno value. */
int ortet__wakeup_begin_polling(int *fd, wakeup *self, lock *guard);

/* Ends that wait, if there is one, and closes the descriptor. */
void ortet__wakeup_end_polling(wakeup *self, lock *guard);

#endif
