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
    EVENT_REVISION
} event_kind;

typedef struct event_log {
    ortet_span unplayed; /* borrowed; what is left to play */
    bool only_plays;     /* the run is known to end with it */
    buffer events;       /* newly recorded */
    bool has_gap;        /* something went unrecorded, so the run cannot be repeated */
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
