/* Many forks, in parallel. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "sandbox/private.h"

typedef struct worker {
    struct crew *crew;
    pthread_t thread;
    ortet_sandbox *box; /* the fork that it is using, or NULL */
} worker;

struct crew {
    ortet_batch batch;
    worker *workers;
    size_t worker_count;
    atomic_size_t next;
    atomic_bool has_failed;

    /* Forks are interrupted under it, so it is not among the locks that fork() takes. */
    lock guard;
    ortet_error first_error;
};

static size_t usable_cores(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        return (size_t)CPU_COUNT(&allowed);
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}

static void fail(struct crew *self, const ortet_error *cause) {
    lock_take(&self->guard);
    if (!atomic_exchange(&self->has_failed, true))
        self->first_error = *cause;
    for (worker *each = self->workers; each < self->workers + self->worker_count; each++) {
        if (each->box)
            each->box->is_cancelled = true;
        ortet_interrupt(each->box);
    }
    lock_release(&self->guard);
}

static void hold(worker *self, ortet_sandbox *box) {
    lock_take(&self->crew->guard);
    self->box = box;
    lock_release(&self->crew->guard);
}

static void work(worker *self) {
    struct crew *crew = self->crew;
    const ortet_batch *batch = &crew->batch;
    for (size_t index; !crew->has_failed && (index = crew->next++) < batch->count;) {
        ortet_sandbox *box = NULL;
        ortet_error cause;
        cause.message[0] = 0;
        cause.os_error = 0;
        ortet_status status =
            ortet_snapshot_fork(&box, batch->snapshots[index], batch->options, &cause);
        hold(self, box);
        if (!status && !crew->has_failed)
            status = batch->use(box, index, batch->user, &cause);
        hold(self, NULL);
        cause.status = status ? status : ortet_record_finish(box, &cause);
        ortet_sandbox_free(box);
        if (cause.status)
            fail(crew, &cause);
    }
}

static void *work_on_thread(void *argument) {
    struct crew *crew = ((worker *)argument)->crew;
    work(argument);
    if (crew->batch.on_thread_end)
        crew->batch.on_thread_end(crew->batch.user);
    return NULL;
}

static void run_crew(struct crew *self) {
    /* The caller's thread is one of them, so the work gets done even if no other starts. They run
     * the host's code, so they keep its mask of signals. */
    worker *others = self->workers + 1;
    size_t started = 0;
    for (; started + 1 < self->worker_count; started++) {
        others[started].crew = self;
        if (pthread_create(&others[started].thread, NULL, work_on_thread, &others[started]))
            break;
    }
    self->workers->crew = self;
    work(self->workers);
    while (started > 0)
        (void)pthread_join(others[--started].thread, NULL);
}

ortet_status ortet_fork_each(const ortet_batch *batch, ortet_error *err) {
    struct crew self = {.guard.mutex = PTHREAD_MUTEX_INITIALIZER};
    ortet_status status =
        ortet__read_options(&self.batch, sizeof self.batch, batch, "ortet_batch", err);
    if (status || !self.batch.count)
        return status;
    if (!self.batch.snapshots || !self.batch.use)
        return FAIL(err, ORTET_INVALID, "a batch needs its snapshots and `use`");
    self.worker_count =
        min_u64(self.batch.threads ? self.batch.threads : usable_cores(), self.batch.count);
    if (!(self.workers = calloc(self.worker_count, sizeof *self.workers)))
        return FAIL_NOMEM(err);
    run_crew(&self);
    free(self.workers);
    if (err && self.has_failed)
        *err = self.first_error;
    return self.first_error.status;
}

/* The forks share one journal, so they come from one sandbox that starts it. `*out` stays NULL if
 * there is none. */
static ortet_status start_journal(ortet_snapshot **out, ortet_snapshot *snapshot,
                                  const ortet_options *options, ortet_error *err) {
    ortet_options given;
    ortet_status status = ortet__read_options(&given, sizeof given, options, "ortet_options", err);
    if (status || !given.record)
        return status;
    ortet_sandbox *first = NULL;
    ortet_options recorded = {
        .size = sizeof recorded, .record = given.record, .portable_record = given.portable_record};
    status = ortet_snapshot_fork(&first, snapshot, &recorded, err);
    if (!status)
        status = ortet_sandbox_snapshot(out, first, err);
    ortet_sandbox_free(first);
    return status;
}

typedef struct runs {
    ortet_result **results;
    const ortet_request *const *requests;
} runs;

static ortet_status run_one(ortet_sandbox *box, size_t index, void *user, ortet_error *err) {
    const runs *self = user;
    return ortet_run(&self->results[index], box, self->requests[index], err);
}

ortet_status ortet_snapshot_map(ortet_result **results, ortet_snapshot *snapshot,
                                const ortet_request *const *requests, size_t count,
                                const ortet_options *options, unsigned threads, ortet_error *err) {
    if (count && (!results || !requests))
        return FAIL(err, ORTET_INVALID, "the results or the requests are NULL");
    for (size_t i = 0; i < count; i++)
        results[i] = NULL;
    ortet_snapshot *recorded = NULL,
                   **parents = (ortet_snapshot **)calloc(count + 1, sizeof *parents);
    ortet_status status =
        parents ? start_journal(&recorded, snapshot, options, err) : FAIL_NOMEM(err);
    for (size_t i = 0; !status && i < count; i++)
        parents[i] = recorded ? recorded : snapshot;
    ortet_batch batch = {sizeof batch,
                         parents,
                         count,
                         options,
                         threads,
                         .use = run_one,
                         .user = &(runs){results, requests}};
    if (!status)
        status = ortet_fork_each(&batch, err);
    ortet_snapshot_free(recorded);
    free((void *)parents);
    for (size_t i = 0; status && i < count; i++) {
        ortet_result_free(results[i]);
        results[i] = NULL;
    }
    return status;
}
