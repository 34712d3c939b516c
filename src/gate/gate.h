/* The one part through which the outside world reaches a guest. What passes is written to the
 * event log, or read from it, so a run is a function of its event log. */
#ifndef ORTET_GATE_GATE_H
#define ORTET_GATE_GATE_H

#include "gate/calls.h"
#include "gate/event_log.h"
#include "gate/gate_state.h"
#include "gate/mounts.h"

typedef struct randomness {
    bool seeded;
    uint64_t seed;
    uint64_t epoch; /* rises whenever guests must take new random state */
} randomness;

struct gate;

/* Is shown each wheel with native code that the host has fetched from a granted index. If it fails,
 * so does the request. */
typedef ortet_status wheel_taker(void *owner, const char *file_name, ortet_span wheel,
                                 ortet_error *err);

/* What is pointed at is the owner's to keep alive. All but `limits` may be NULL. */
typedef struct gate_setup {
    const ortet_limits *limits;
    randomness random;
    bool frozen; /* a fixed clock and no host's files, for making golden images */
    authority *granted;
    ortet_store *store;
    host_mounts *mounts, *packages;
    uint64_t sandbox_number; /* for the audit log */
    wheel_taker *take_wheel;
    void *owner;
} gate_setup;

typedef enum gate_outcome {
    GATE_DONE,
    GATE_BLOCKED, /* ask again, at the latest at `wake_at` */
    GATE_FAILED   /* the event log diverged, or the system has no randomness */
} gate_outcome;

/* ---- For its owner. */

/* The owner provides the room, zeroed and aligned as a pointer is, so that one allocation can hold
 * a whole sandbox. There is nothing to free once the gate is detached. */
extern const size_t ortet__gate_size;
struct gate *ortet__gate_init(void *room, const gate_setup *setup);

event_log *ortet__gate_log(struct gate *self);
struct calls *ortet__gate_calls(struct gate *self);
call_table *ortet__gate_table(struct gate *self);

/* Takes `table`, which is left empty, in place of its own. */
void ortet__gate_take_table(struct gate *self, call_table *table);

/* True after a call has met a lack of memory. The run cannot go on. */
bool ortet__gate_has_failed(const struct gate *self);

/* Call when a run begins, `now`. The guest's monotonic clock never falls behind its last reading.
 */
void ortet__gate_start_clock(struct gate *self, uint64_t now);

/* When the guest's wait ends, or 0 if there is none; and whether an answer would end it sooner. */
uint64_t ortet__gate_wake_at(const struct gate *self);
bool ortet__gate_awaits_answer(const struct gate *self);

/* True if the guest can only go on once the host has decided on pending calls. */
bool ortet__gate_must_pause(const struct gate *self, uint64_t now);

/* A pause lets go of the host's files, and the guest's timers stand still during it. */
void ortet__gate_begin_pause(struct gate *self);
void ortet__gate_end_pause(struct gate *self);

/* Gives the next piece of streamed input. False for lack of memory. */
bool ortet__gate_give_input(struct gate *self, ortet_span data);
bool ortet__gate_has_input(const struct gate *self);

/* The same in two steps, which spares a copy. The room is NULL for lack of memory. */
char *ortet__gate_input_room(struct gate *self, size_t length);
void ortet__gate_input_filled(struct gate *self, bool has_input, size_t length);

/* Whether the embedder's code serves a mount. */
bool ortet__gate_calls_back(const struct gate *self);

/* Says whether guests have the thread to themselves, so that the embedder changes no file. */
void ortet__gate_set_busy(struct gate *self, bool is_busy);

/* If the run met a mount for which nothing was granted, adds a sentence that says so. */
bool ortet__gate_explain_missing(buffer *out, const struct gate *self);

/* ---- For the kernel. */

/* Starts to serve the world that `state` is part of. Returns its files' line to the host, or NULL.
 */
host_line *ortet__gate_attach(struct gate *self, gate_state *state);

/* Both forget the last run. The second also lets go of the host's files that are open. */
void ortet__gate_reset(struct gate *self);
void ortet__gate_detach(struct gate *self);

/* For a scheduler, which does the waiting of several processes itself. */
void ortet__gate_set_wait(struct gate *self, uint64_t wake_at, bool awaits_answer);

/* The id that the guest's next call will have. */
uint32_t ortet__gate_next_call(const struct gate *self);

gate_outcome ortet__gate_clock(uint64_t *out, struct gate *self, bool realtime);
gate_outcome ortet__gate_random(struct gate *self, char *to, size_t length);
gate_outcome ortet__gate_sleep(struct gate *self, uint64_t duration);

/* Records figures that the kernel has measured, or replaces them with the recorded ones. False if
 * the event log is playing and has none here, as one from before they were measured has not. */
bool ortet__gate_observe(struct gate *self, void *figures, size_t size);

/* Replaces `out` with the next piece of streamed input; an empty one is the end. */
gate_outcome ortet__gate_input(buffer *out, struct gate *self);

/* Whether the calls are halfway to the flood that would end the run. A supervisor keeps the other
 * half for its own. A repeat is told what its original was. */
bool ortet__gate_nears_flood(struct gate *self);

/* The two halves of a call to the host, as guests/abi.h describes them. `*id` is 0 if the message
 * was not taken; see ortet__calls_open. `*answer` is empty unless `*length` is above 0, and is
 * valid until the next wait. */
gate_outcome ortet__gate_call(uint32_t *id, struct gate *self, ortet_span message);
gate_outcome ortet__gate_wait(int32_t *length, ortet_span *answer, struct gate *self, uint32_t id,
                              int64_t timeout);

#endif
