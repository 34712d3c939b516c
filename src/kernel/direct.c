#include "kernel/direct.h"

#include "base/clock.h"
#include "kernel/processes.h"
#include "vfs/mirror.h"

const import *ortet__wasi_import(const char *module, const char *name) {
    for (const import *const *list = ortet__imports; *list && !strcmp(module, WASI); list++)
        for (const import *each = *list; each->name; each++)
            if (!strcmp(each->name, name) && !strcmp(each->module, WASI))
                return each;
    return NULL;
}

ortet_status ortet__direct_begin(struct kernel *self, struct executable *module, slot *memory,
                                 const job_spec *spec, ortet_span args, ortet_error *err) {
    static const slot nothing = {0};
    uint32_t index = 0;
    self->job = (struct job){0};
    ortet_status status = ortet__kernel_process(&index, self, module, err);
    if (status)
        return status;
    /* Its runs are never repeated. */
    ortet__log_abandon(self->log);
    ortet__gate_start_clock(self->gate, clock_now());
    self->state.processes[index].guesses_paths = self->state.processes[index].is_stock = true;
    self->bodies[index].memory = memory ? memory : (slot *)&nothing;
    status = ortet__job_begin(self, index, spec, err);
    if (status)
        return status;
    buffer env = {0};
    ortet__add_environment(&env, self, &self->job.root);
    self->job.root.words = env.failed ? NULL : ortet__command_line_new(args, buffer_span(&env));
    ortet__buffer_free(&env);
    return self->job.root.words ? ORTET_OK : FAIL_NOMEM(err);
}

job_state ortet__direct_serve(int32_t *result, struct kernel *self, const import *called,
                              const uint64_t *args) {
    struct job *job = &self->job;
    job->state = JOB_PREEMPTED;
    job->report.fresh.length = 0;
    int64_t outcome = ortet__dispatch(self, called, args);
    while (job->root.waits.deferred) {
        ortet__serve_deferred(self);
        outcome = ortet__dispatch(self, called, args);
    }
    if (job->others.has_formed) {
        ortet__crowd_free(self, false);
        (void)ortet__trap(self, "a plain module is alone, and cannot use a pipe");
        return job->state;
    }
    *result = (int32_t)outcome;
    return outcome == IMPORT_BLOCKED || outcome == IMPORT_TRAP ? job->state : JOB_RETURNED;
}

void ortet__direct_end(struct kernel *self) {
    if (!self->job.root.live)
        return;
    /* The next call must see the host's files as they are then. */
    (void)ortet__vfs_sweep(&self->state.files, true);
    ortet__command_line_release(self->job.root.words);
    ortet__job_end(self, false);
    self->job.root.live->memory = NULL;
    self->job.root.live = NULL;
}
