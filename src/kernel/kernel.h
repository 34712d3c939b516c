/* A kernel is a world brought to life: it gives processes memory and executors when they first
 * run, and serves their calls. One job runs at a time: a call into a resident process, with all the
 * processes that it starts. */
#ifndef ORTET_KERNEL_KERNEL_H
#define ORTET_KERNEL_KERNEL_H

#include "gate/mounts.h"
#include "kernel/runner.h"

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
    bool streams_all;    /* output past the limit too; displays then have a limit of their own */
    bool shows_overflow; /* and in a repeat, only that */
    uint64_t fuel;       /* 0 if it is not counted */
} job_spec;

typedef enum job_state {
    JOB_PREEMPTED, /* the attention flag is set */
    JOB_OUTPUT,    /* see `fresh` */
    JOB_NEEDS_INPUT,
    JOB_WAITING, /* until the gate's `wake_at` */
    /* After these the job is over. After all but the first, the process is in no state to keep. */
    JOB_RETURNED,
    JOB_EXITED,
    JOB_TRAPPED, /* see `trap` */
    JOB_OUT_OF_FUEL,
    JOB_FAULTED /* by the host's fault; see `fault` */
} job_state;

struct job {
    job_spec spec;
    job_state state;
    uint32_t process;
    bool stopping; /* waits fail from here on */

    ortet_span unread; /* of standard input */
    buffer streamed;

    runner root;    /* the resident */
    runner *caller; /* whose turn it is */
    crowd others;
    uint64_t loading; /* time that the last resume spent on compiling programs */
    uint64_t peak_memory;
    bool was_preempted, was_short_of_memory;
    bool left_slots; /* warm ones, in the pool */

    buffer streams[2];
    buffer displays; /* messages, one after another */
    uint32_t display_count;
    uint64_t output_left;
    bool truncated, lost_display;
    ortet_stream fresh_stream;
    ortet_span fresh;
    buffer fresh_copy; /* holds `fresh`, where that lies nowhere else in one piece */
    buffer unshown;    /* what the host wrote to standard error and has yet to stream */

    map_node *made; /* see ortet__note_made */
    uint32_t made_count;

    buffer reply;
    uint32_t exit_code;
    char trap[200];

    /* Limits that have refused something. */
    bool hit_memory, hit_disk, hit_descriptors, hit_processes;
    bool is_overrun;       /* it was ended for starting processes without bound */
    const char *shortfall; /* as of the last change of bounds; see ortet__job_shortfall */
};

typedef enum program_kind {
    PROGRAM_NAMED,  /* a program or a language, by its name */
    PROGRAM_MODULE, /* a command that the host has installed, by its bytes */
    PROGRAM_SYSTEM  /* the guest that brings /bin */
} program_kind;

#define MAX_COMMAND_BYTES ((size_t)256 << 20)

struct kernel {
    world state;
    body *bodies; /* one for each process; NULL until one runs */
    struct gate gate;
    struct job job;
    ortet_error fault;
    bounds wanted, ceiling; /* see ortet__kernel_bound */
    ortet_limits bounded;

    /* Set by the owner, who keeps them alive. */
    const ortet_limits *limits;
    const ortet_value *env; /* may be NULL */
    pool *slots;
    uint64_t tenant;
    const atomic_bool *attention;
    host_access hosts; /* zero if there is no host to ask */
    /* Gives a program that is ready to run, or NULL. A failure is put in `fault`. May be NULL. */
    ortet_status (*find_program)(struct executable **out, struct kernel *self, program_kind kind,
                                 ortet_span key);
};

/* Replaces the kernel's world with a copy of `from`. False for lack of memory. */
bool ortet__kernel_load(struct kernel *self, const world *from);

/* Drops the world, and any job with it. */
void ortet__kernel_unload(struct kernel *self, bool keep_slots_warm);

/* Brings the processes' images up to date and copies the world. Not during a job. */
ortet_status ortet__kernel_save(world *out, struct kernel *self, capture_use use, ortet_error *err);

/* True if saving again, to share, would spare each fork a large copy. */
bool ortet__kernel_is_dear_to_share(const struct kernel *self);

/* What image/layer.h allows one of its memories, of `size` bytes. */
size_t ortet__kernel_spare(const struct kernel *self, size_t size);

/* Finds the guest's resident process, or starts it. On failure the world must be unloaded. */
ortet_status ortet__kernel_process(uint32_t *out, struct kernel *self,
                                   struct executable *executable, ortet_error *err);

/* The process's memory, loaded if need be. */
ortet_status ortet__kernel_memory(slot **out, struct kernel *self, uint32_t index,
                                  ortet_error *err);

/* Bytes of memory that the processes have in all, and beyond their golden images. */
uint64_t ortet__kernel_memory_size(const struct kernel *self, bool growth_only);

/* On failure the world must be unloaded. */
ortet_status ortet__job_begin(struct kernel *self, uint32_t index, const job_spec *spec,
                              ortet_error *err);
job_state ortet__job_resume(struct kernel *self);

/* Asks the guest to stop. False if it offers no way to be asked. */
bool ortet__job_stop(struct kernel *self);

/* Sets the flags of one kind in a guest's stop table. False if it has none. */
typedef enum flag_kind { STOP_FLAGS, RESEED_FLAGS } flag_kind;
bool ortet__raise_flags(const slot *memory, const struct executable *executable, flag_kind kind);

/* Puts `wanted` in force in place of those of `limits`. A stored run may want anything, so each is
 * lowered to its `ceiling`. */
void ortet__kernel_bound(struct kernel *self, bounds wanted, bounds ceiling);

/* The name of a limit that was lowered so, and has refused the job something; or NULL. */
const char *ortet__job_shortfall(const struct kernel *self);

/* Before a paused job goes on: the bounds from here on, and whether its guests must reseed. */
void ortet__job_take_up(struct kernel *self, bounds wanted, bool reseeds);

/* When the job should next be interrupted and resumed, so that its processes take turns. */
static inline uint64_t job_next_tick(const struct job *job) {
    return job->others.has_formed ? job->others.next_tick : UINT64_MAX;
}

/* Abandons the call if it is still in progress. */
uint64_t ortet__job_fuel_used(struct kernel *self);

/* Frees what the job gathered. `was_long` says that it may have used much of its stack. */
void ortet__job_end(struct kernel *self, bool was_long);

static inline bool job_is_over(job_state state) {
    return state >= JOB_RETURNED;
}

static inline body *kernel_body(const struct kernel *self) {
    return &self->bodies[self->job.process];
}

static inline process *kernel_process(const struct kernel *self) {
    return &self->state.processes[self->job.process];
}

static inline engine *kernel_engine(const struct kernel *self) {
    return kernel_process(self)->executable->engines[self->job.spec.fuel != 0];
}

#endif
