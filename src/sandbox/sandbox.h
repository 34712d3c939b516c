/* Making, forking and freeing sandboxes and snapshots. */
#ifndef ORTET_SANDBOX_SANDBOX_H
#define ORTET_SANDBOX_SANDBOX_H

#include "base/wakeup.h"
#include "sandbox/history.h"
#include "sandbox/run.h"
#include "sandbox/settings.h"
#include "vfs/watch.h"

/* A part in a journal; see recorder.h. */
typedef struct trace trace;

struct ortet_files {
    ortet_sandbox *box; /* one of these is set */
    ortet_snapshot *snapshot;
};

struct ortet_sandbox {
    atomic_uint use; /* IN_USE, DOOMED */
    struct settings settings;
    struct gate *gate; /* these two lie in the same allocation */
    struct kernel *kernel;
    struct history history;
    struct run run;
    file_watch watch; /* since the run began */
    alarm_clock alarm;
    atomic_bool interrupted;
    wakeup wakeup;          /* under the runtime's lock */
    bool compiles_commands; /* a replay has consent for the modules in its files */
    guest *compiler;        /* if it is set, what runs in place of the request's language */
    map_node *offered;      /* see libraries.h */
    ortet_files files;
    trace *recording; /* may be NULL */
};

struct ortet_snapshot {
    struct settings settings;
    checkpoint *saved;
    paused_run *paused; /* NULL unless a run waits; `saved` is then the state before it */
    ortet_files files;
    trace *recording;               /* may be NULL */
    _Atomic uint64_t world_hash[2]; /* zeros until it has served as a base */
};

/* Public functions hold the sandbox between these two. Leaving may free it. */

ortet_status ortet__enter(ortet_sandbox *box, ortet_error *err);
void ortet__leave(ortet_sandbox *box);
bool ortet__is_doomed(const ortet_sandbox *box);

/* A sandbox with these limits and nothing else, in which the end of a run can be staged to make its
 * result. NULL for lack of memory. */
ortet_sandbox *ortet__stage_new(const ortet_limits *limits);
void ortet__stage_free(ortet_sandbox *stage);

/* A sandbox for one task of a compiler. It serves another, so the runtime's cap lets it in. */
ortet_status ortet__sandbox_for(ortet_sandbox **out, ortet_runtime *runtime, guest *compiler,
                                const ortet_options *options, ortet_error *err);

/* Shares all three. `paused` may be NULL. NULL for lack of memory. */
ortet_snapshot *ortet__snapshot_of(const struct settings *settings, checkpoint *saved,
                                   paused_run *paused);

#endif
