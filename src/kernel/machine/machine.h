/* The machine as its processes see it: what they use of it, /proc, and mapped files. */
#ifndef ORTET_KERNEL_MACHINE_MACHINE_H
#define ORTET_KERNEL_MACHINE_MACHINE_H

#include "kernel/processes.h"
#include "machine_abi.h"

extern const import ortet__usage_imports[], ortet__rlimit_imports[], ortet__mapping_imports[];

/* ---- usage.c. A repeat would measure other figures, so each passes through the event log. */

/* Resumes the process's executor, and charges it for the CPU time. */
call_state ortet__runner_resume(struct kernel *self, runner *who);

/* Adds what a process that has ended has used to its parent's figures. */
void ortet__usage_bequeath(const runner *who);

/* These are false, and leave the event log alone, if it is playing and has no such event next. */
bool ortet__usage_of(ortet_usage *out, struct kernel *self, const runner *who);
bool ortet__capacity_of(ortet_capacity *out, struct kernel *self);

/* ---- rlimits.c */

bool ortet__has_passed_cpu_limit(const runner *who);

/* Sends the signal for that. False if the process has no such limit. */
bool ortet__enforce_cpu_limit(runner *who);

/* Sends the signal for a file that would pass the caller's limit. */
int ortet__refuse_file_size(struct kernel *self);

/* ---- proc_tree.c. The names in /proc are files of the writable tree. They are made when a
 * path leads there, and last until the job ends. */

/* -1 unless the name is a number. */
int64_t ortet__number_in(ortet_span name);

/* As ortet__vfs_resolve, with /proc as the caller is to see it. */
int ortet__proc_resolve(place *out, struct kernel *self, vnode start, ortet_span path, bool follow);

/* If `at` is a file of /proc, writes its text. That may change `at->node`. */
int ortet__proc_open(struct kernel *self, place *at);

int ortet__proc_clear(struct kernel *self);

/* ---- proc_text.c */

typedef struct proc_file {
    const char *folder, *name; /* the folder is relative to /proc, or to the process's own */
    const char *text;          /* for a file that never changes */
    /* False if the event log has diverged. `who` is NULL for a file that is no process's. */
    bool (*write)(buffer *out, struct kernel *self, const runner *who);
} proc_file;

/* The last part of the first of its arguments. */
void ortet__add_process_name(buffer *out, const runner *who);

/* Each ends with an entry of zeros. */
extern const proc_file ortet__machine_files[], ortet__process_files[];

static inline const runner *first_runner(const struct kernel *self) {
    return self->job.others.has_formed ? self->job.others.first : &self->job.root;
}

#endif
