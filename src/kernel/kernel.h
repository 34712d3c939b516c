/* A kernel is a world brought to life: it gives processes memory and executors when they first
 * run, and serves their calls. One job runs at a time: a call into a resident process, with all the
 * processes that it starts. */
#ifndef ORTET_KERNEL_KERNEL_H
#define ORTET_KERNEL_KERNEL_H

#include "gate/gate.h"
#include "kernel/library_finder.h"
#include "world/world.h"

/* Every import that a guest may use, for ortet__engine_new. */
extern const import *const ortet__imports[];

/* The limits that shape what a job's guests see and what is kept of it. A repeat needs the same. */
typedef struct bounds {
    uint64_t output, memory, disk, processes;
} bounds;

static inline bounds bounds_of(const ortet_limits *limits) {
    return (bounds){limits->output, limits->memory, limits->disk, limits->processes};
}

static inline bool bounds_equal(bounds a, bounds b) {
    return !memcmp(&a, &b, sizeof a);
}

typedef struct job_spec {
    const char *export; /* the function to call; NULL in the job of direct.h */
    uint32_t args[2];
    size_t arg_count;
    bool has_result;
    ortet_span message; /* for ortet_take; borrowed, as `input` is */
    ortet_span input;
    bool streams_input, streams_output;
    bool streams_all;     /* output past the limit too; displays then have a limit of their own */
    bool supervises;      /* see ORTET_SUPERVISOR */
    bool shows_overflow;  /* and in a repeat, only that */
    uint64_t fuel;        /* 0 if it is not counted */
    uint64_t seed_epoch;  /* a background process that has seen another takes new random state */
    ortet_span unwound;   /* borrowed; see the report's */
    bool is_first_repeat; /* for those, so its outcome is still open */
    /* If it is set, no resident is called. It is called in each of the first runner's turns, as the
     * handler of an import is, and has descriptors but no memory. It fills in the report's reply.
     */
    int (*errand)(struct kernel *self);
} job_spec;

typedef enum job_state {
    JOB_PREEMPTED, /* the attention flag is set */
    JOB_OUTPUT,    /* see the report's `fresh` */
    JOB_NEEDS_INPUT,
    JOB_WAITING, /* until ortet__gate_wake_at */
    /* After these the job is over. After all but the first, the process is in no state to keep. */
    JOB_RETURNED,
    JOB_MUST_REPEAT, /* so that its background processes can be parked */
    JOB_EXITED,
    JOB_TRAPPED, /* see the report's `trap` */
    JOB_OUT_OF_FUEL,
    JOB_FAULTED /* by the host's fault; see ortet__job_fail */
} job_state;

/* What a job has left so far, from which its result is made. */
typedef struct job_report {
    buffer streams[2];
    buffer displays; /* messages, one after another */
    uint32_t display_count;
    bool truncated, lost_display;

    buffer reply;
    uint32_t exit_code;
    char trap[200];

    /* Limits that have refused something. */
    bool hit_memory, hit_disk, hit_descriptors, hit_processes;
    bool is_overrun; /* it was ended for starting processes without bound */

    /* After JOB_OUTPUT: what was written. It is valid until the job is resumed. */
    ortet_stream fresh_stream;
    ortet_span fresh;

    /* After JOB_MUST_REPEAT: the `unwound` of a repeat that gets to JOB_RETURNED. It has a process
     * id and a count of programs, each a u32, in turn. */
    buffer unwound;

    uint64_t loading; /* the time that the last resume spent on compiling programs */
    bool left_slots;  /* its processes have left warm ones in the pool */
} job_report;

typedef enum program_kind {
    PROGRAM_NAMED,  /* a program or a language, by its name */
    PROGRAM_MODULE, /* a command that the host has installed, by its bytes */
    PROGRAM_SYSTEM  /* the guest that brings /bin */
} program_kind;

/* What a process asks to run. */
typedef struct program_query {
    program_kind kind;
    ortet_span key;
    bool counts_fuel;
    uint64_t loading; /* the finder adds the time that it spends on compiling */
} program_query;

/* Gives a program that is ready to run, or NULL if there is none. */
typedef ortet_status program_finder(struct executable **out, void *owner, program_query *query,
                                    ortet_error *err);

/* Adds the answer of guests/bytecode_abi.h to `out`, which is empty. */
typedef ortet_status bytecode_finder(buffer *out, void *owner, struct executable *asker,
                                     ortet_span source, ortet_error *err);

/* What is pointed at is the owner's to keep alive. */
typedef struct kernel_setup {
    struct gate *gate;
    const ortet_limits *limits;
    const ortet_value *env; /* may be NULL */
    pool *slots;
    uint64_t tenant;
    const atomic_bool *attention;
    program_finder *find_program;   /* may be NULL */
    library_finder *find_library;   /* likewise */
    bytecode_finder *find_bytecode; /* likewise */
    void *owner;
} kernel_setup;

/* The owner provides the room, zeroed and aligned as a pointer is, so that one allocation can hold
 * a whole sandbox. There is nothing to free once the kernel is unloaded. */
extern const size_t ortet__kernel_size;
struct kernel *ortet__kernel_init(void *room, const kernel_setup *setup);

/* Empty while the kernel is unloaded. */
world *ortet__kernel_world(struct kernel *self);

/* Replaces the kernel's world with a copy of `from`. False for lack of memory. */
bool ortet__kernel_load(struct kernel *self, const world *from);

/* Drops the world, and any job with it. */
void ortet__kernel_unload(struct kernel *self, bool keep_slots_warm);

/* Brings the processes' images up to date and copies the world. Not during a job. */
ortet_status ortet__kernel_save(world *out, struct kernel *self, capture_use use, ortet_error *err);

/* True if saving again, to share, would spare each fork a large copy. */
bool ortet__kernel_is_dear_to_share(const struct kernel *self);

/* Finds the guest's resident process, or starts it. On failure the world must be unloaded. */
ortet_status ortet__kernel_process(uint32_t *out, struct kernel *self,
                                   struct executable *executable, ortet_error *err);

/* The process's memory, loaded if need be. */
ortet_status ortet__kernel_memory(slot **out, struct kernel *self, uint32_t index,
                                  ortet_error *err);

/* The globals of the first process, which must have its memory. */
ortet_status ortet__kernel_globals(globals *out, struct kernel *self, ortet_error *err);

/* On failure the world must be unloaded. */
ortet_status ortet__job_begin(struct kernel *self, uint32_t index, const job_spec *spec,
                              ortet_error *err);
job_state ortet__job_resume(struct kernel *self);

/* An errand: sends the HTTP request that its message has under ERRAND_HTTP to a server in the
 * sandbox, and replies with the response. */
#define ERRAND_HTTP "http"
int ortet__http_errand(struct kernel *self);

/* Asks the guest to stop. False if it offers no way to be asked. */
bool ortet__job_stop(struct kernel *self);

/* If all that the job waits for has ended, gives its background processes no more time than parking
 * takes, and returns true. */
bool ortet__job_hurry(struct kernel *self);

/* For the repeat after JOB_MUST_REPEAT, which uses fuel that the run did not. */
void ortet__job_set_fuel_used(struct kernel *self, uint64_t fuel);

/* Puts `wanted` in force in place of those of `limits`. A stored run may want anything, so each is
 * lowered to its `ceiling`. */
void ortet__kernel_bound(struct kernel *self, bounds wanted, bounds ceiling);

/* Puts the owner's limits back in force. */
void ortet__kernel_unbound(struct kernel *self);

/* The name of a limit that was lowered so, and has refused the job something; or NULL. */
const char *ortet__job_shortfall(const struct kernel *self);

/* Before a paused job goes on: the bounds from here on, whether its guests must reseed, and that
 * field of its spec. */
void ortet__job_take_up(struct kernel *self, bounds wanted, bool reseeds, bool streams_output);

/* When the job should next be interrupted and resumed, so that its processes take turns. */
uint64_t ortet__job_next_tick(const struct kernel *self);

/* Whether it has processes that take turns. */
bool ortet__job_is_crowded(const struct kernel *self);

/* What to nudge, for it to notice the attention flag. */
engine *ortet__job_engine(const struct kernel *self);

/* Where it last came to rest. */
job_state ortet__job_state(const struct kernel *self);

/* Changes that field of its spec. */
void ortet__job_set_shows_overflow(struct kernel *self, bool shows_overflow);

/* After JOB_FAULTED: reports why, and returns its status. */
ortet_status ortet__job_fail(const struct kernel *self, ortet_error *err);

/* After JOB_RETURNED: what the export returned. */
uint32_t ortet__job_result(const struct kernel *self);

/* Keeps the resident's globals for its next executor, without capturing its memory. */
void ortet__job_keep_globals(struct kernel *self);

/* The owner may take its buffers. */
job_report *ortet__job_report(struct kernel *self);

/* The most bytes of memory that the processes have had in all. */
uint64_t ortet__job_peak_memory(const struct kernel *self);

/* 0 if fuel is not counted. Abandons the call if it is still in progress. */
uint64_t ortet__job_fuel_used(struct kernel *self);

/* Frees what the job gathered. `was_long` says that it may have used much of its stack. */
void ortet__job_end(struct kernel *self, bool was_long);

static inline bool job_is_over(job_state state) {
    return state >= JOB_RETURNED;
}

#endif
