/* Locks and threads that survive the host's fork().
 *
 * Every lock is taken before a fork and made anew in the child, so the child sees what each guards
 * in a whole state. That needs one rule: no code holds two locks at once. */
#ifndef ORTET_BASE_LOCK_H
#define ORTET_BASE_LOCK_H

#include <pthread.h>
#include <stdint.h>

typedef struct lock {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct lock *previous, *next;
} lock;

void ortet__lock_init(lock *self);
void ortet__lock_destroy(lock *self);

/* Releases the lock until a wake-up or `deadline`, which is a clock_now() time or NEVER. */
void ortet__lock_wait(lock *self, uint64_t deadline);

/* The same on a further condition, which its owner makes anew in a forked child. */
void ortet__condition_init(pthread_cond_t *condition);
void ortet__condition_wait(pthread_cond_t *condition, lock *held, uint64_t deadline);

static inline void lock_take(lock *self) {
    (void)pthread_mutex_lock(&self->mutex);
}

static inline void lock_release(lock *self) {
    (void)pthread_mutex_unlock(&self->mutex);
}

static inline void lock_wake(lock *self) {
    (void)pthread_cond_broadcast(&self->changed);
}

/* Starts at 1 and rises in each forked child. What belongs to one process, such as a thread, is
 * stamped with it and made again when the stamp is old. */
unsigned ortet__generation(void);

/* Starts a thread that takes none of the host's signals. Returns an errno value. */
int ortet__thread_start(pthread_t *thread, void *(*body)(void *), void *argument);

#endif
