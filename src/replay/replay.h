/* What the two halves of a replay share. */
#ifndef ORTET_REPLAY_REPLAY_H
#define ORTET_REPLAY_REPLAY_H

#include "replay/journal_file.h"

/* A sandbox of the journal. `box` is NULL once it has ended. */
typedef struct actor {
    ortet_sandbox *box;
    checkpoint *anchor; /* what its stored states are differences from */
    buffer calls;       /* likewise for a table of calls: that of its last pause */
    uint64_t parent;
} actor;

struct ortet_replay {
    ortet_runtime *runtime;
    journal_reader file;
    unpacker in; /* its failure is the replay's */
    bool consent;
    char name[128];
    buffer guests, actors, stills;
    ortet_snapshot *first_at_end; /* of sandbox 1, once it has ended */
    bool limits_were_lowered;
    bool is_at_run; /* `shown` describes the last record that was read */
    ortet_replayed shown;
    ortet_value *request; /* holds the code that is shown */
    ortet_output_fn *on_overflow;
    void *user;
};

/* Replays a run's record from after its sandbox's number, and fills in the rest of `shown`. */
void ortet__replay_run(ortet_replay *self, actor *who);

/* Fails the replay. `where` and the message make one sentence. */
PRINTF_LIKE(3) void ortet__diverge(ortet_replay *self, const char *where, const char *format, ...);

#endif
