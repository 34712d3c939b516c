/* Ends the wait of one waiter, who sleeps or else polls a descriptor. */
#ifndef ORTET_BASE_WAKEUP_H
#define ORTET_BASE_WAKEUP_H

#include "base/lock.h"
#include "base/wait_set.h"

/* Zero is a wakeup that has not rung. It has no lock of its own, so that making one costs nothing:
 * every call passes the same `guard`, which many may share, and which the caller does not hold. */
typedef struct wakeup {
    bool has_rung;
    bool is_polled;      /* `pipe` is open; only the waiter writes this */
    int pipe[2];         /* holds a byte if it has rung */
    int joined;          /* `pipe[0]`, or a descriptor that stands for it and others */
    unsigned generation; /* of the process that made `rung`; 0 before the first sleep */
    pthread_cond_t rung;
} wakeup;

void ortet__wakeup_destroy(wakeup *self);

/* From any thread. If nobody waits, the next wait ends at once. */
void ortet__wakeup_ring(wakeup *self, lock *guard);

/* Until it has rung, or the wait for `others` is over. */
void ortet__wakeup_sleep(wakeup *self, lock *guard, wait_set *others);

/* Begins a wait on a descriptor, which is readable once it has rung or one of `others` is ready.
 * Returns an errno value. */
int ortet__wakeup_begin_polling(int *fd, wakeup *self, lock *guard, wait_set *others);

/* Ends that wait, if there is one, and closes the descriptor. */
void ortet__wakeup_end_polling(wakeup *self, lock *guard);

#endif
