/* What the files that implement guests/process_abi.h share. */
#ifndef ORTET_KERNEL_PROCESSES_H
#define ORTET_KERNEL_PROCESSES_H

#include "kernel/syscall.h"
#include "process_abi.h"

extern const import ortet__family_imports[], ortet__exec_imports[], ortet__signal_imports[],
    ortet__unix_imports[];

/* Linux's numbers, whatever the host's are. */
enum {
    SIGNAL_ABORT = 6,
    SIGNAL_ARITHMETIC = 8,
    SIGNAL_KILL = 9,
    SIGNAL_SEGV = 11,
    SIGNAL_PIPE = 13,
    SIGNAL_ALARM = 14,
    SIGNAL_CHILD = 17,
    SIGNAL_CONTINUE = 18,
    SIGNAL_STOP = 19,
    SIGNAL_CPU = 24,
    SIGNAL_FILE_SIZE = 25,
    SIGNAL_COUNT = 64
};

static inline uint64_t signal_bit(int signal) {
    return (uint64_t)1 << (signal - 1);
}

/* The exit code that a shell shows for a status of waitpid's. */
static inline int exit_code_of_status(int status) {
    return status & 127 ? 128 + (status & 127) : status >> 8;
}

static inline bool is_resident(const struct kernel *self, const runner *who) {
    return who == &self->job.root || who->stay.is_other_resident;
}

/* A resident interpreter has no say in its signals, and must live on. */
static inline bool heeds_signals(const struct kernel *self, const runner *who) {
    return !is_resident(self, who) || who->owner->executable->is_unix;
}

/* Whether this job has started it, and not through a background process. */
static inline bool is_new(const struct kernel *self, const runner *who) {
    return who != &self->job.root && !who->stay.is_background;
}

/* A supervisor's run may have lasted for hours, so a limit that would end it and roll it back
 * kills the process that is at fault instead. */
static inline bool is_supervised(const struct kernel *self, const runner *who) {
    return self->job.spec.supervises && !is_resident(self, who);
}

static inline uint32_t shown_pid(const runner *who) {
    return who->stay.is_other_resident ? RESIDENT_PID : who->pid;
}

static inline uint32_t shown_parent(const runner *who) {
    return who->parent ? shown_pid(who->parent) : 1;
}

static inline bool is_stopping(const struct kernel *self, const runner *who) {
    return self->job.stopping && !who->stay.is_background;
}

/* True if the caller's blocking calls must fail with EINTR. */
static inline bool is_interrupted(const struct kernel *self, const runner *who) {
    const signal_sets *signals = &who->owner->signals;
    return is_stopping(self, who) || (signals->pending & signals->caught & ~signals->blocked);
}

/* ---- scheduler.c */

/* Makes the job crowded. If it was not, this returns true and the handler must return
 * BLOCKED; it is then called again, in the resident's first turn. */
bool ortet__crowd_form(struct kernel *self);

/* What ortet__job_resume does in a crowded job. */
job_state ortet__crowd_resume(struct kernel *self);

/* Ends the caller's turn until what it waits for comes, or a signal. Returns BLOCKED. With
 * WAIT_NOTHING, its handler is called again once the others have had a turn. */
int ortet__block(struct kernel *self, wait_kind kind, uint32_t subject);

/* The same, or EINTR if the caller is interrupted. */
int ortet__await(struct kernel *self, wait_kind kind, uint32_t subject);

/* The same again if the caller `waits`. Otherwise it yields, and this returns EAGAIN. */
int ortet__await_or_fail(struct kernel *self, bool waits, wait_kind kind, uint32_t subject);

/* Ends the caller's turn once its import has returned, and no sooner: an import that is deferred
 * may not be in a repeat, and the steps must be the same. */
void ortet__yield(struct kernel *self);

void ortet__timer_set(struct kernel *self, countdown *which, uint64_t length);

/* Time that went on compiling does not count against the run or its timers. */
void ortet__note_loading(struct kernel *self, uint64_t time);

bool ortet__is_ready(const struct kernel *self, const runner *who);

/* Whether any process but the caller could go on. */
uint32_t ortet__others_ready(const struct kernel *self);

/* Serves all the imports of the kernel's executors. */
int64_t ortet__serve(void *owner, const import *called, const uint64_t *args);

/* ---- turns.c: what only the clock and the host decide. */

typedef enum turn_kind {
    TURN_PREEMPT = 1,
    TURN_TIMER,
    TURN_ALARM,
    TURN_ANSWER,
    TURN_INPUT,
    TURN_IDLE,
    TURN_RESEED, /* these two also befall a job that is not crowded, at its step 0 */
    TURN_LIMITS,
    TURN_BELL,
    TURN_SETTLE, /* these three begin the stages of closing */
    TURN_HALT,
    TURN_PARK,
    TURN_CULL,  /* a deadlock is broken, and some processes are spared */
    TURN_SHARE, /* the next turn is a background process's */
    TURN_CPU,   /* a process has passed its own limit */
    TURN_MEMORY /* the limit has no room for what children copied; kills the process, if it names
                   one */
} turn_kind;

static inline bool is_taking_up(turn_kind kind) {
    return kind == TURN_RESEED || kind == TURN_LIMITS;
}

/* In resume.c: carries out such a turn in a repeat. False if the event log has diverged. */
bool ortet__take_up_again(struct kernel *self, turn_kind kind);

void ortet__turn_record(struct kernel *self, turn_kind kind, uint32_t pid);

/* The kind of the event log's next event, if that is a turn at this very step; else 0. */
turn_kind ortet__turn_ahead(const struct kernel *self);

/* Takes that event and carries it out. False if the event log has diverged. */
bool ortet__turn_play(struct kernel *self);

/* For a process that asks for its signals: its own alarms need not wait for the next tick. */
void ortet__ring_alarms(struct kernel *self);

/* Carries out and records what has become due. With `only_asks`, just says whether anything has. */
bool ortet__turns_look(struct kernel *self, bool only_asks);

/* What the processes wait for from outside. */
typedef struct outlook {
    bool has_timer, awaits_answer, awaits_input;
    uint64_t earliest;
} outlook;

/* Also starts the timers that were set while an event log played. */
outlook ortet__outlook(struct kernel *self);

/* The id of an answered call that the wait in progress would take, or 0. */
uint32_t ortet__answer_for(struct kernel *self, const runner *who);

/* ---- family.c */

/* With a process and a body of its own, all zeros. NULL for lack of memory. */
runner *ortet__runner_new(void);
void ortet__runner_free(struct kernel *self, runner *who, bool keep_warm);

/* Adds it to the job's, as the youngest. */
void ortet__runner_enlist(struct kernel *self, runner *who);

/* A child of the caller, with no program yet. An errno value if a limit refuses it. */
int ortet__child_new(runner **out, struct kernel *self, struct executable *executable);

/* For a fork or spawn: defers `handler`, once there is room for another process. */
int ortet__defer_birth(struct kernel *self, const uint64_t *args, import_handler *handler);

/* Gives a runner its executor, and begins a call in it. */
int ortet__runner_begin(struct kernel *self, runner *who, const char *export,
                        const uint32_t *argument);

/* Takes its executor and memory away. The first runner then stops being the resident, which is as
 * new again, and the result is the runner that takes its place. NULL for lack of memory. */
runner *ortet__runner_strip(struct kernel *self, runner *who);

/* Not on its own fiber. */
void ortet__runner_end(struct kernel *self, runner *who, int status);
runner *ortet__runner_find(const struct kernel *self, uint32_t pid);

/* The process that the caller means by an id, where 0 is its own. NULL if there is none. */
runner *ortet__runner_named(const struct kernel *self, uint64_t pid);

/* A resident has returned. It takes no more turns, but its children may go on. */
void ortet__runner_retire(struct kernel *self, runner *who);

/* Kills those that pass the test. With a `reason`, says so on standard error. */
typedef bool runner_test(const struct kernel *self, const runner *who);
void ortet__crowd_kill(struct kernel *self, runner_test *is_victim, const char *reason);

/* Has it end by SIGKILL, and says why on standard error. */
void ortet__kill_for(struct kernel *self, runner *who, const char *reason);

/* Frees them, when the world is about to be dropped. */
void ortet__crowd_free(struct kernel *self, bool keep_slots_warm);

/* Tells the parent that a child has ended, stopped or gone on. */
void ortet__tell_parent(const runner *child);

/* ---- fork.c */

/* A slot with the caller's memory from `live_from` up. */
int ortet__memory_fork(runner *child, struct kernel *self, uint64_t live_from);

/* What all processes together have inherited, in bytes. */
uint64_t ortet__inherited_size(const struct kernel *self);

/* Whether the limit on memory has room for the inherited pages that children do not share. This
 * is measured on the host, so a guest may learn of it only through the event log. */
bool ortet__copies_fit(struct kernel *self);

/* The supervised process that has the most in copied pages and native stack, or NULL. Growth is
 * left out, since the limit has already allowed that. */
runner *ortet__heaviest(struct kernel *self);

/* Between turns, since the limit has no room: kills `victim`, or ends the job if that is NULL. */
void ortet__end_overweight(struct kernel *self, runner *victim);

/* ---- signals.c */

void ortet__signal_post(runner *to, int signal);

/* Has it end with that status, unless it is ending already. */
void ortet__doom(runner *who, int status);

/* ---- pipes.c */

int ortet__pipe_read(uint64_t *done, struct kernel *self, const open_file *file,
                     const ortet_span *parts, size_t count);
int ortet__pipe_write(uint64_t *done, struct kernel *self, const open_file *file,
                      const ortet_span *parts, size_t count);

/* Opens a FIFO as `fd`, or goes on doing so. */
int ortet__fifo_open(struct kernel *self, uint32_t fd, open_file *file);
int ortet__pipe_import(struct kernel *self, const uint64_t *args);

#endif
