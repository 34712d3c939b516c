/* The one part through which the outside world reaches a guest. What passes is written to the
 * event log, or read from it, so a run is a function of its event log. */
#ifndef ORTET_GATE_GATE_H
#define ORTET_GATE_GATE_H

#include "gate/calls.h"
#include "gate/event_log.h"

/* The part that forks and saves with a sandbox. */
typedef struct gate_state {
    uint64_t monotonic;  /* the last reading given out */
    uint64_t draws;      /* of the seeded generator */
    uint64_t seed_epoch; /* that the draws belong to */
    uint32_t last_call;
} gate_state;

typedef struct randomness {
    bool seeded;
    uint64_t seed;
    uint64_t epoch; /* rises whenever guests must take new random state */
} randomness;

struct gate {
    gate_state *state;
    randomness random;
    bool frozen;               /* a fixed clock, for making golden images */
    uint64_t monotonic_offset; /* hides the host's uptime; wraps, and is 0 until the first run */
    event_log log;
    uint64_t wake_at; /* the end of the wait in progress; 0 if there is none */
    buffer input;     /* what the host has given and the guest has not yet been shown */
    bool has_input;
    struct calls calls;
    bool awaits_answer; /* the guest is blocked in ortet__gate_wait */
};

typedef enum gate_outcome {
    GATE_DONE,
    GATE_BLOCKED, /* ask again, at the latest at `wake_at` */
    GATE_FAILED   /* the event log diverged, or the system has no randomness */
} gate_outcome;

/* Call when a run begins, `now`. The guest's monotonic clock never falls behind its last reading.
 */
void ortet__gate_start_clock(struct gate *self, uint64_t now);

/* Forgets the last run. */
void ortet__gate_reset(struct gate *self);

gate_outcome ortet__gate_clock(uint64_t *out, struct gate *self, bool realtime);
gate_outcome ortet__gate_random(struct gate *self, char *to, size_t length);
gate_outcome ortet__gate_sleep(struct gate *self, uint64_t duration);

/* Replaces `out` with the next piece of streamed input; an empty one is the end. */
gate_outcome ortet__gate_input(buffer *out, struct gate *self);

/* The two halves of a call to the host, as guests/abi.h describes them. `*id` is 0 if the message
 * was not taken; see ortet__calls_open. `*answer` is empty unless `*length` is above 0, and is
 * valid until the next wait. */
gate_outcome ortet__gate_call(uint32_t *id, struct gate *self, ortet_span message);
gate_outcome ortet__gate_wait(int32_t *length, ortet_span *answer, struct gate *self, uint32_t id,
                              int64_t timeout);

/* True if the guest can only go on once the host has decided on pending calls. */
bool ortet__gate_must_pause(const struct gate *self, uint64_t now);

#endif
