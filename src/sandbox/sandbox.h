/* Sandboxes and snapshots.
 *
 * A sandbox's state is its last checkpoint plus the runs since then. A checkpoint costs more than a
 * small run, so it is taken only now and then; rolling back loads it and repeats those runs from
 * their event logs. */
#ifndef ORTET_SANDBOX_SANDBOX_H
#define ORTET_SANDBOX_SANDBOX_H

#include "base/wakeup.h"
#include "sandbox/settings.h"

/* A run as it was asked for and, once over, all that it takes to repeat it. */
typedef struct run_spec {
    guest *target;
    buffer request; /* the message, and then standard input */
    size_t message_length;
    bool reseeds, streams_input, streams_all;
    uint64_t seed_epoch, env_epoch; /* that the request brings its process up to */
    /* The limits that it began under, whatever those of a fork that repeats it. The host has
     * allowed no more than `ceiling`, which is lower only for a run from a file. */
    bounds limits, ceiling;
    uint64_t fuel;
    buffer events;
    struct run_spec *next;
} run_spec;

void ortet__spec_free(run_spec *self);

static inline bool spec_began_under(const run_spec *self, const ortet_limits *limits) {
    return bounds_equal(self->limits, bounds_of(limits)) && self->fuel == limits->fuel;
}

static inline void spec_begin_under(run_spec *self, const ortet_limits *limits) {
    self->limits = bounds_of(limits);
    self->fuel = limits->fuel;
}

struct history {
    checkpoint *start;
    run_spec *first, *last;
    size_t bytes;
    uint64_t repeat_cost, checkpoint_cost; /* in time */
    bool has_gap; /* the state has changed in a way that cannot be repeated */
    bool stale;   /* the kernel is not loaded; it is brought up to date on next use */
};

/* What is left of a run's time. */
typedef struct allowance {
    double timeout; /* the limit itself, for messages */
    uint64_t running, waiting;
} allowance;

/* A run that waits for approval, as a value. Its guest sits on a native stack, which cannot be
 * copied, so it is kept as what it takes to get there again from the checkpoint before it. */
typedef struct paused_run {
    refcount refs;
    run_spec *spec; /* with the event log so far */
    call_table table;
    allowance left;
} paused_run;

/* The run in progress. */
struct run {
    run_spec *spec; /* NULL if there is none */
    allowance left; /* `running` is up to date only during a pause; else see `deadline` */
    uint64_t began, deadline;
    uint64_t busy;          /* time spent in the guest */
    uint64_t waiting_since; /* for the host, while the deadline stands still; or 0 */
    bool wait_is_charged;
    ortet_failure_kind stop; /* why it was told to stop, or 0 */
    uint64_t kill_at, grace_left;
    bool is_paused;
    paused_run *frozen;  /* the pause as a value, once a fork or snapshot has needed it */
    ortet_calls pending; /* as last shown */
};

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
    alarm_clock alarm;
    atomic_bool interrupted;
    wakeup wakeup;          /* under the runtime's lock */
    bool compiles_commands; /* a replay has consent for the modules in its files */
    guest *compiler;        /* if it is set, what runs in place of the request's language */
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

/* ---- sandbox.c. Public functions hold the sandbox between these two. Leaving may free it. */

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

/* ---- run.c. The two ways in which the run in progress ends. */

/* Keeps what it did. */
void ortet__conclude(ortet_sandbox *box);

/* Returns to the state before it. */
void ortet__abandon(ortet_sandbox *box);

/* ---- history.c */

/* Loads the kernel if it is stale. */
ortet_status ortet__settle(ortet_sandbox *box, ortet_error *err);

/* Makes `history.start` the present state. Unless `forced`, only when the history has grown dear.
 */
ortet_status ortet__take_checkpoint(ortet_sandbox *box, bool forced, ortet_error *err);

/* The same, forced, in the form that forks restore most cheaply. */
ortet_status ortet__checkpoint_to_share(ortet_sandbox *box, ortet_error *err);

/* Takes a finished run's spec, with the event log that is in the gate. */
void ortet__history_add(ortet_sandbox *box, run_spec *done, uint64_t cost);

/* Returns to the state before the run in progress. */
void ortet__roll_back(ortet_sandbox *box);
void ortet__history_clear(struct history *self);

/* ---- pause.c */

/* The sandbox's paused run as a value, borrowed from it. */
ortet_status ortet__pause_freeze(paused_run **out, ortet_sandbox *box, ortet_error *err);
void ortet__pause_release(paused_run *self);

/* Makes a new sandbox paused as `frozen` is. Its guest gets there when it is next settled. */
ortet_status ortet__pause_adopt(ortet_sandbox *box, paused_run *frozen, bool has_same_chain,
                                ortet_error *err);
ortet_status ortet__pause_reach(ortet_sandbox *box, ortet_error *err);

/* Lists the pending calls as soon as a run is paused, since ortet_sandbox_pending cannot report a
 * lack of memory. False for that. */
bool ortet__pause_list(ortet_sandbox *box);

/* The run is no longer paused. */
void ortet__pause_leave(struct run *self);

/* Frees what the run in progress holds, and leaves none. */
void ortet__run_clear(struct run *self);

/* ---- spec.c */

ortet_status ortet__check_code(ortet_span code, ortet_error *err);

/* `translated` may be NULL; see translator.h. */
ortet_status ortet__spec_new(run_spec **out, const ortet_sandbox *box, guest *target,
                             const ortet_request *request, const ortet_value *translated,
                             ortet_error *err);

/* Begins the spec's job. On failure the sandbox must be rolled back. */
ortet_status ortet__spec_begin(ortet_sandbox *box, const run_spec *spec, bool streams_output,
                               ortet_error *err);

/* Plays the event log in the gate through the spec's job, which must get to `expected` with none of
 * it left over. On failure the sandbox must be rolled back. */
ortet_status ortet__spec_repeat(ortet_sandbox *box, const run_spec *spec, job_state expected,
                                ortet_error *err);

/* ---- commands.c */

/* For the kernel's `find_program`. */
program_finder ortet__find_program;

/* The nth guest that a run's events say it started a command of, or NULL. */
guest *ortet__guest_in_events(ortet_runtime *runtime, ortet_span events, size_t index);

/* ---- result.c */

/* Describes the run in progress, which is paused or has ended in `state`. */
ortet_status ortet__result_new(ortet_result **out, ortet_sandbox *box, job_state state,
                               ortet_error *err);

/* Describes a command's job, which failed unless `kind` is 0. `status` is that of an exit. */
ortet_status ortet__command_result(ortet_result **out, ortet_sandbox *box, ortet_failure_kind kind,
                                   int status, const char *message, ortet_error *err);

#endif
