/* All that came through the gate in one run, in order. With it, the run can be repeated exactly.
 *
 * An event log plays back the events that it holds, and then records new ones. */
#ifndef ORTET_GATE_EVENT_LOG_H
#define ORTET_GATE_EVENT_LOG_H

#include "base/buffer.h"

typedef enum event_kind {
    EVENT_CLOCK = 1,
    EVENT_RANDOM,
    EVENT_SLEEP,
    EVENT_INPUT,
    EVENT_CALL,
    EVENT_WAIT,
    EVENT_FILE,
    EVENT_TURN,
    EVENT_GUEST,
    EVENT_LIMITS,
    EVENT_REVISION,
    EVENT_OBSERVATION,
    EVENT_LIBRARY
} event_kind;

typedef struct event_log {
    ortet_span unplayed; /* borrowed; what is left to play */
    bool only_plays;     /* the run is known to end with it */
    buffer events;       /* newly recorded */
    bool has_gap;        /* something went unrecorded, so the run cannot be repeated */
    bool lacked_memory;  /* and that was why */
    bool is_revised;     /* it has its EVENT_REVISION */
    bool diverged;       /* the guest asked for something other than the next event */
    /* To say where it diverged: the events that the guest has asked for, and the last one's kind.
     */
    uint64_t played;
    event_kind last_wanted;
} event_log;

static inline bool log_is_playing(const event_log *self) {
    return self->unplayed.length || self->only_plays;
}

static inline bool log_only_plays(const event_log *self) {
    return self->only_plays;
}

static inline ortet_span log_unplayed(const event_log *self) {
    return self->unplayed;
}

/* What has been recorded. It is empty once there is a gap. */
static inline const buffer *log_events(const event_log *self) {
    return &self->events;
}

static inline bool log_has_gap(const event_log *self) {
    return self->has_gap;
}

static inline bool log_lacked_memory(const event_log *self) {
    return self->lacked_memory;
}

static inline bool log_has_diverged(const event_log *self) {
    return self->diverged;
}

static inline void log_diverge(event_log *self) {
    self->diverged = true;
}

/* The event, from 1, at which it diverged; or else the next one. */
static inline uint64_t log_position(const event_log *self) {
    return self->played + !self->diverged;
}

static inline event_kind log_last_wanted(const event_log *self) {
    return self->last_wanted;
}

/* Has an empty log play the `events` of a run that ended with them. They are borrowed. */
void ortet__log_repeat(event_log *self, ortet_span events);

/* Plays `events`, which are borrowed, and also adds them to those recorded. Unless the run `ends`
 * with them, it goes on recording. False for lack of memory. */
bool ortet__log_continue(event_log *self, ortet_span events, bool ends);

/* Hands over what has been recorded. */
buffer ortet__log_take(event_log *self);

/* The next event's data, which must be of `kind`. False on divergence. */
bool ortet__log_play(event_log *self, event_kind kind, ortet_span *data);

/* The same for data of a known length. */
bool ortet__log_play_into(event_log *self, event_kind kind, void *to, size_t length);

/* Never fails: past its size limit, or out of memory, the event log notes a gap. */
void ortet__log_record(event_log *self, event_kind kind, const void *data, size_t length);

/* Whether the run follows the kernel's revised rules, as any new one does. The first asking leaves
 * an event, so an event log that lacks it is repeated under the rules that it was recorded with. */
bool ortet__log_is_revised(event_log *self);

void ortet__log_abandon(event_log *self);

#endif
