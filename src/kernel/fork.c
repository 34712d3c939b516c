/* A child's memory. It maps its parent's backing, so only the pages that the parent has written
 * since are copied. A parent that has written many moves to a new backing once forks have paid for
 * one. */
#include "base/clock.h"
#include "kernel/processes.h"
#include "world/libraries.h"

/* A shell writes about this many between any two forks, so a new backing would not save them. */
enum { USUAL_PAGES = 256 };

static ortet_status move_to_new_backing(struct kernel *self, runner *who) {
    slot *memory = who->live->memory;
    image *now = NULL;
    who->live->fork_debt = 0;
    ortet_status status =
        ortet__slot_capture(&now, memory, who->owner->memory, &self->slots->pages, CAPTURE_TO_MAP,
                            ortet__kernel_spare(self, memory->size), &self->fault);
    if (!status) {
        ortet__image_release(who->owner->memory);
        who->owner->memory = now;
    }
    return status;
}

/* Adds to the parent's debt. False for lack of memory. */
static bool copy_written(slot *to, body *parent, size_t first, tracker *pages) {
    buffer found = {0};
    bool is_known = ortet__slot_written(&found, parent->memory, first, pages);
    const page_run *runs = (const void *)found.data;
    size_t copied = 0;
    for (size_t i = 0; is_known && i < found.length / sizeof *runs; i++) {
        size_t at = (first + runs[i].first) * PAGE;
        memcpy(to->memory + at, parent->memory->memory + at, runs[i].count * PAGE);
        copied += runs[i].count;
    }
    ortet__buffer_free(&found);
    parent->fork_debt += time_until(copied, USUAL_PAGES);
    return is_known;
}

bool ortet__memory_fork(runner *child, struct kernel *self, uint64_t live_from) {
    runner *me = self->job.caller;
    slot *from = me->live->memory;
    ortet_status status =
        me->live->fork_debt > from->size / PAGE ? move_to_new_backing(self, me) : ORTET_OK;
    image *bare = status ? NULL : ortet__image_new(from->backing, from->size, 0);
    if (!status && !bare)
        status = FAIL_NOMEM(&self->fault);
    if (bare) {
        ortet__image_release(child->owner->memory);
        child->owner->memory = bare;
        status = ortet__pool_take(&child->live->memory, self->slots, NULL, bare, self->tenant,
                                  &self->fault);
    }
    size_t first = min_u64(live_from, from->size - 1) / PAGE;
    if (!status && !copy_written(child->live->memory, me->live, first, &self->slots->pages))
        status = FAIL_NOMEM(&self->fault);
    if (!status && !ortet__process_copy_links(child->owner, me->owner))
        status = FAIL_NOMEM(&self->fault);
    if (status)
        self->job.state = JOB_FAULTED;
    return !status;
}
