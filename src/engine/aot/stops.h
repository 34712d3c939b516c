/* Getting the attention of precompiled code, which checks no flag as it runs. */
#ifndef ORTET_ENGINE_AOT_STOPS_H
#define ORTET_ENGINE_AOT_STOPS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct guest_thread {
    pthread_t id;
    /* A signal is sent only while this is set, so that none cuts a system call short. */
    atomic_bool is_in_guest;
    bool was_signalled;
} guest_thread;

/* The caller's own. */
guest_thread *ortet__guest_thread(void);

/* If the thread is in precompiled code whose attention flag is set, suspends that. It may miss, and
 * must be repeated. One lock must cover this and the next, which the thread calls before it goes on
 * to other work. */
void ortet__thread_signal(guest_thread *self);
void ortet__thread_settle(guest_thread *self);

#endif
