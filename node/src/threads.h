/* The addon's threads, which all of Node's threads share. They are not libuv's, since guests that
 * compute would keep those four from the host's files and lookups. */
#ifndef ORTET_NODE_THREADS_H
#define ORTET_NODE_THREADS_H

#include <stdatomic.h>
#include <stdbool.h>

typedef struct work {
    void (*run)(struct work *self);
    struct work *next;
    bool is_watched;
} work;

/* Starts the first thread, unless there is one. False if it cannot. */
bool threads_start(void);

/* Work starts in the order of its posting. Work that `is_watched` wakes no thread while another is
 * awake, so its poster must see it end or call threads_insist. */
void threads_post(work *each);
void threads_insist(work *each);

/* Waits for a flag, for at most `seconds` and without sleeping, and returns it. To wake a thread
 * costs more than a small run does. */
bool spin_until(const atomic_bool *flag, double seconds);

double monotonic_seconds(void);

#endif
