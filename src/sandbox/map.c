/* Many runs on forks of one snapshot, in parallel. It needs only the public API. */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/ref.h"
#include "base/status.h"

enum { MOST_THREADS = 256 };

typedef struct batch {
    ortet_result **results;
    ortet_snapshot *snapshot;
    const ortet_request *const *requests;
    size_t count;
    const ortet_options *options;
    atomic_size_t next;
    atomic_bool failed;
    ortet_error first_error; /* written by whoever sets `failed` */
} batch;

static void *work(void *argument) {
    batch *self = argument;
    for (size_t index; !self->failed && (index = self->next++) < self->count;) {
        ortet_sandbox *box = NULL;
        ortet_error cause;
        bool failed = ortet_snapshot_fork(&box, self->snapshot, self->options, &cause) ||
                      ortet_run(&self->results[index], box, self->requests[index], &cause);
        ortet_sandbox_free(box);
        if (failed && !atomic_exchange(&self->failed, true))
            self->first_error = cause;
    }
    return NULL;
}

/* The forks share one journal, so they come from one sandbox that starts it. */
static ortet_status start_journal(ortet_snapshot **out, batch *self, ortet_error *err) {
    ortet_options given;
    ortet_status status =
        ortet__read_options(&given, sizeof given, self->options, "ortet_options", err);
    if (status || !given.record)
        return status;
    ortet_sandbox *first = NULL;
    ortet_options recorded = {.size = sizeof recorded, .record = given.record};
    status = ortet_snapshot_fork(&first, self->snapshot, &recorded, err);
    if (!status)
        status = ortet_sandbox_snapshot(out, first, err);
    ortet_sandbox_free(first);
    self->snapshot = *out;
    return status;
}

ortet_status ortet_snapshot_map(ortet_result **results, ortet_snapshot *snapshot,
                                const ortet_request *const *requests, size_t count,
                                const ortet_options *options, unsigned threads, ortet_error *err) {
    if (count && (!results || !requests))
        return FAIL(err, ORTET_INVALID, "the results or the requests are NULL");
    for (size_t i = 0; i < count; i++)
        results[i] = NULL;
    batch self = {.results = results,
                  .snapshot = snapshot,
                  .requests = requests,
                  .count = count,
                  .options = options};
    ortet_snapshot *recorded = NULL;
    ortet_status status = start_journal(&recorded, &self, err);
    if (status)
        return status;
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    size_t wanted = threads ? threads : (size_t)(cores > 0 ? cores : 1), started = 0;
    wanted = min_u64(min_u64(wanted, count), MOST_THREADS);
    /* The caller's thread is one of them, so the work gets done even if no other starts. */
    pthread_t others[MOST_THREADS];
    while (started + 1 < wanted && !ortet__thread_start(&others[started], work, &self))
        started++;
    (void)work(&self);
    while (started > 0)
        (void)pthread_join(others[--started], NULL);
    ortet_snapshot_free(recorded);
    if (!self.failed)
        return ORTET_OK;
    for (size_t i = 0; i < count; i++) {
        ortet_result_free(results[i]);
        results[i] = NULL;
    }
    if (err)
        *err = self.first_error;
    return self.first_error.status;
}
