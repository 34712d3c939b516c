/* What a background process has, between runs, beyond its memory and its descriptors. A record
 * never changes, so copies of a world share it. The kernel gives the fields their meaning. */
#ifndef ORTET_WORLD_PARKED_H
#define ORTET_WORLD_PARKED_H

#include "base/ref.h"
#include "world/world.h"

enum { LAST_PID = 1 << 22, PARKED_TIMERS = 3, MOST_PARKED_STACKS = 2048 };

/* Where its outermost call began. */
typedef enum process_entry { ENTRY_START, ENTRY_FORKED, ENTRY_TURN } process_entry;

enum {
    PARKED_UNWINDS = 1, /* it runs the unwindable variant of its module */
    PARKED_STOPPED = 2,
    PARKED_HAS_NEWS = 4,
    PARKED_TIMED_OUT = 8,
    PARKED_HAS_PEER = 16, /* the FIFO that it is opening has met its other end */
    PARKED_HAS_WORDS = 32,
    PARKED_HAS_MESSAGE = 64,
    PARKED_GUESSES_PATHS = 128,
    PARKED_STOCK = 256,
    PARKED_FLAGS = 511
};

/* This is also the stored form, so it has no padding. */
typedef struct parked_head {
    uint32_t pid, group;
    uint32_t parent; /* an id; 0 for none; or for a resident, LAST_PID and its place from 1 */
    uint32_t flags, unreported;
    uint32_t entry, argument;
    uint32_t wait, subject;
    uint32_t held;         /* an open file that has no descriptor yet */
    uint32_t stack_count;  /* 0 if it starts afresh at its entry */
    uint32_t active_stack; /* the one that ran last */
    uint64_t progress, began[2];
    uint64_t timers[PARKED_TIMERS]; /* one more than the time left, or 0 if it is not set */
    uint64_t alarm_at;
    uint64_t inherited;
} parked_head;

/* PARKED_STACKS has the frames of each stack, after their length as a u64. */
enum { PARKED_ARGS, PARKED_ENV, PARKED_MESSAGE, PARKED_STACKS, PARKED_PARTS };

struct parked_record {
    refcount refs;
    parked_head head;
    ortet_span parts[PARKED_PARTS];
    char bytes[];
};

/* Copies the parts. NULL for lack of memory. */
parked_record *ortet__parked_new(const parked_head *head, const ortet_span *parts);

/* These two accept NULL. */
void ortet__parked_share(parked_record *self);
void ortet__parked_release(parked_record *self);

/* What it counts for as memory. */
static inline uint64_t parked_cost(const parked_record *self) {
    return self ? self->parts[PARKED_STACKS].length + self->parts[PARKED_MESSAGE].length : 0;
}

/* The guest through which a stored file finds the nth background process's program, or NULL. */
struct executable *ortet__parked_guest(const world *self, size_t index);

/* Adds a list, in wire form, of a map with the "pid" and "command" of each. */
void ortet__parked_list(buffer *out, const world *self);

#endif
