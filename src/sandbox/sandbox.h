/* Making, forking and freeing sandboxes and snapshots. */
#ifndef ORTET_SANDBOX_SANDBOX_H
#define ORTET_SANDBOX_SANDBOX_H

#include "sandbox/history.h"
#include "sandbox/run.h"
#include "sandbox/settings.h"

/* A part in a journal; see recorder.h. */
typedef struct trace trace;

struct ortet_files {
    ortet_sandbox *box; /* one of these is set */
    ortet_snapshot *snapshot;
};

/* An immutable value, whose parts src/format writes and reads. */
struct ortet_snapshot {
    struct settings settings;
    checkpoint *saved;
    paused_run *paused; /* NULL unless a run waits; `saved` is then the state before it */
    ortet_files files;
    trace *recording;               /* may be NULL */
    _Atomic uint64_t world_hash[2]; /* zeros until it has served as a base */
};

/* A sandbox's parts, for the layers that record it or drive its kernel themselves. Each stays where
 * it is for the sandbox's life. */
const struct settings *ortet__settings_of(const ortet_sandbox *box);
const struct run *ortet__run_of(const ortet_sandbox *box);
struct kernel *ortet__kernel_of(const ortet_sandbox *box);
struct gate *ortet__gate_of(const ortet_sandbox *box);
alarm_clock *ortet__alarm_of(ortet_sandbox *box);
atomic_bool *ortet__interrupt_of(ortet_sandbox *box);

/* The place of its part in a journal, which holds NULL unless it is recorded. */
trace **ortet__trace_of(ortet_sandbox *box);

/* For a replay. The first takes `granted`, in place of the sandbox's grants and budgets. The second
 * lets it compile the modules in its files. */
void ortet__regrant(ortet_sandbox *box, authority *granted);
void ortet__consent_to_commands(ortet_sandbox *box);

/* Public functions hold the sandbox from entering it until they leave, which may free it. The
 * second is for those that need a run in progress. */
ortet_status ortet__enter(ortet_sandbox *box, ortet_error *err);
ortet_status ortet__enter_run(ortet_sandbox *box, ortet_error *err);
void ortet__leave(ortet_sandbox *box);
bool ortet__is_doomed(const ortet_sandbox *box);

/* A sandbox with these limits and nothing else, in which the end of a run can be staged to make its
 * result. NULL for lack of memory. */
ortet_sandbox *ortet__stage_new(const ortet_limits *limits);
void ortet__stage_free(ortet_sandbox *stage);

/* A sandbox for one task of a compiler. It serves another, so the runtime's cap lets it in. With
 * no compiler it is an ordinary one. */
ortet_status ortet__sandbox_for(ortet_sandbox **out, ortet_runtime *runtime, guest *compiler,
                                const ortet_options *options, ortet_error *err);

/* Its last checkpoint and any frozen pause, as a snapshot that only borrows its parts. */
ortet_snapshot ortet__borrow_state(const ortet_sandbox *box);

/* Shares all three. `paused` may be NULL. NULL for lack of memory. */
ortet_snapshot *ortet__snapshot_of(const struct settings *settings, checkpoint *saved,
                                   paused_run *paused);

#endif
