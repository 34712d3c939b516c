/* What only the files of src/kernel may see. */
#ifndef ORTET_KERNEL_PRIVATE_H
#define ORTET_KERNEL_PRIVATE_H

#include "base/cpu_time.h"
#include "kernel/kernel.h"
#include "kernel/runner.h"

/* What /proc was last filled for. `viewer` is a process id, or 0 while /proc is empty. */
typedef struct proc_view {
    uint32_t viewer, last_pid, count, programs;
} proc_view;

/* Has the next path fill /proc anew, unless it is empty. */
static inline void proc_view_outdate(proc_view *self) {
    self->viewer = self->viewer ? UINT32_MAX : 0;
}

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
    runner *residents; /* one for each, if it began crowded; else NULL */
    runner *errand; /* lends the first runner a process and a body in a resident's place; or NULL */
    cpu_timer turn; /* since the caller was last charged; `began` is 0 unless it is running */
    proc_view proc_view;
    uint64_t peak_memory;
    bool was_preempted, was_short_of_memory;
    uint64_t short_at, preempted_at; /* steps; a refusal after a preemption has the greatest */

    job_report report;
    uint64_t output_left;
    buffer fresh_copy; /* holds the report's `fresh`, where that lies nowhere else in one piece */
    buffer unshown;    /* what the host wrote to standard error and has yet to stream */

    map_node *made; /* see ortet__note_made */
    uint32_t made_count;

    const char *shortfall; /* as of the last change of bounds; see ortet__job_shortfall */
};

struct kernel {
    world state;
    body *bodies; /* one for each process; NULL until one runs */
    struct job job;
    ortet_error fault;
    const ortet_limits *limits; /* those in force: the owner's, or `bounded` */
    bounds wanted, ceiling;     /* see ortet__kernel_bound */
    ortet_limits bounded;

    kernel_setup setup;
    struct gate *gate; /* the setup's */
    event_log *log;    /* the gate's */
};

/* Before its memory is loaded: gives the process the form of its image that costs least. */
void ortet__use_cheapest_image(const struct kernel *self, process *owner);

/* Makes what is in `memory` the process's image. */
ortet_status ortet__capture_image(struct kernel *self, process *owner, slot *memory,
                                  capture_use use, ortet_error *err);

/* Frees the body's executor, and keeps its globals for the next. */
void ortet__drop_executor(process *owner, body *live);

/* Whether a value is what a guest may display. */
bool ortet__is_bundle(const ortet_value *value);

/* Bytes of memory that the processes have in all, and beyond their golden images. */
uint64_t ortet__kernel_memory_size(const struct kernel *self, bool growth_only);

/* Sets the flags of one kind in a guest's stop table. False if it has none. */
typedef enum flag_kind { STOP_FLAGS, RESEED_FLAGS } flag_kind;
bool ortet__raise_flags(const slot *memory, const struct executable *executable, flag_kind kind);

static inline body *kernel_body(const struct kernel *self) {
    return &self->bodies[self->job.process];
}

static inline process *kernel_process(const struct kernel *self) {
    return &self->state.processes[self->job.process];
}

#endif
