/* A child's memory. It maps its parent's base, so only the pages that the parent has written since
 * are copied. A parent that has written many moves to a new base once forks have paid for one. */
#include "base/clock.h"
#include "kernel/processes.h"

/* A shell writes about this many between any two forks, so a new base would not save them. */
enum { USUAL_PAGES = 256 };

static ortet_status move_to_new_base(kernel *self, runner *who) {
    slot *memory = who->live->memory;
    image *now = NULL;
    who->live->fork_debt = 0;
    ortet_status status =
        ortet__slot_capture(&now, memory, who->owner->memory, &self->slots->pages, &self->fault);
    if (status)
        return status;
    image *flat = ortet__image_flatten(now);
    if (flat != now) {
        ortet__image_release(who->owner->memory);
        who->owner->memory = image_share(flat);
        status = ortet__slot_load(memory, flat, NULL, &self->fault);
    }
    ortet__image_release(now);
    return status;
}

static size_t copy_written(slot *to, const slot *from, size_t first, tracker *pages) {
    buffer found = {0};
    size_t copied = 0, end = from->size / PAGE;
    if (ortet__tracker_scan(pages, &found, from->memory + first * PAGE, (end - first) * PAGE,
                            true)) {
        const page_run *runs = (const void *)found.data;
        for (size_t i = 0; i < found.length / sizeof *runs; i++) {
            size_t at = (first + runs[i].first) * PAGE;
            memcpy(to->memory + at, from->memory + at, runs[i].count * PAGE);
            copied += runs[i].count;
        }
        first = end;
    }
    for (size_t number = first; number < end; number++) {
        const uint8_t *page = from->memory + number * PAGE;
        if (memcmp(page, ortet__base_page(from->base, number), PAGE) != 0) {
            memcpy(to->memory + number * PAGE, page, PAGE);
            copied++;
        }
    }
    ortet__buffer_free(&found);
    return copied;
}

bool ortet__memory_fork(runner *child, kernel *self, uint64_t live_from) {
    runner *me = self->task.caller;
    slot *from = me->live->memory;
    ortet_status status =
        me->live->fork_debt > from->size / PAGE ? move_to_new_base(self, me) : ORTET_OK;
    image *bare = status ? NULL : ortet__image_new(from->base, from->size, 0);
    if (!status && !bare)
        status = FAIL_NOMEM(&self->fault);
    if (bare) {
        ortet__image_release(child->owner->memory);
        child->owner->memory = bare;
        status = ortet__pool_take(&child->live->memory, self->slots, NULL, bare, self->tenant,
                                  &self->fault);
    }
    if (status) {
        self->task.state = JOB_FAULTED;
        return false;
    }
    size_t first = min_u64(live_from, from->size - 1) / PAGE;
    me->live->fork_debt += time_until(
        copy_written(child->live->memory, from, first, &self->slots->pages), USUAL_PAGES);
    return true;
}
