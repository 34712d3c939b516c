/* A child's memory. It maps its parent's backing, so only the pages that the parent has written
 * since are copied. A parent that has written many moves to a new backing once forks have paid for
 * one.
 *
 * What a Python child inherits is not counted as its growth, so whether an allocation succeeds
 * follows from the program alone. The pages that children really copy are weighed as they run. */
#include "base/clock.h"
#include "kernel/processes.h"

/* A shell writes about this many between any two forks, so a new backing would not save them. */
enum { USUAL_PAGES = 256 };

/* A child is given no more than this part of the limit as copies, if a new backing can help it. */
enum { COPIES_IN_LIMIT = 64 };

uint64_t ortet__inherited_size(const struct kernel *self) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < self->state.process_count; i++)
        total += self->state.processes[i].inherited;
    for (const runner *each = self->job.others.first; each; each = each->next)
        total += each->owner->inherited;
    return total;
}

static size_t first_grown_page(const process *owner) {
    return owner->executable->supply.golden->size / PAGE;
}

static bool is_dear_to_copy(struct kernel *self, runner *parent) {
    slot *memory = parent->live->memory;
    size_t first = first_grown_page(parent->owner), end = memory->size / PAGE;
    size_t most = min_u64(LARGE_CHANGE, self->limits->memory / PAGE / COPIES_IN_LIMIT);
    return parent->live->fork_debt > end ||
           (parent->owner->executable->can_turn && end - first > most &&
            ortet__slot_private_between(memory, first, end, &self->setup.slots->pages) > most);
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

int ortet__memory_fork(runner *child, struct kernel *self, uint64_t live_from) {
    runner *me = self->job.caller;
    slot *from = me->live->memory;
    if (is_dear_to_copy(self, me)) {
        me->live->fork_debt = 0;
        if (ortet__capture_image(self, me->owner, from, CAPTURE_TO_MAP, &self->fault))
            return end_with_fault(self);
    }
    image *bare = ortet__image_new(from->backing, from->size, 0);
    if (!bare)
        return ENOMEM;
    process_set_image(child->owner, bare);
    if (ortet__pool_take(&child->live->memory, self->setup.slots, NULL, bare, self->setup.tenant,
                         &self->fault))
        return end_with_fault(self);
    buffer_add_span(&child->owner->links, buffer_span(&me->owner->links));
    size_t first = min_u64(live_from, from->size - 1) / PAGE;
    bool is_copied = copy_written(child->live->memory, me->live, first, &self->setup.slots->pages);
    return is_copied && !child->owner->links.failed ? 0 : ENOMEM;
}

/* ---- Weighing. */

static const image_backing *backing_of(const process *owner, const body *live) {
    return live->memory ? live->memory->backing : owner->memory->backing;
}

/* Whether a resident or an older process maps the file, and so answers for it. */
static bool is_mapped_before(const struct kernel *self, const runner *who, const page_file *file) {
    for (uint32_t i = 0; i < self->state.process_count; i++)
        if (backing_maps(backing_of(&self->state.processes[i], &self->bodies[i]), file))
            return true;
    for (const runner *each = self->job.others.first; each != who; each = each->next)
        if (backing_maps(backing_of(each->owner, each->live), file))
            return true;
    return false;
}

static uint64_t unshared_bytes(struct kernel *self, runner *who, bool sheds) {
    body *live = who->live;
    const image *stored = who->owner->memory;
    size_t first = first_grown_page(who->owner), end = first + who->owner->inherited / PAGE;
    if (live->memory && sheds)
        ortet__slot_shed(live->memory, &self->setup.slots->pages);
    if (live->memory && (sheds || !live->is_weighed))
        live->copies = min_u64(end - first, ortet__slot_private_between(live->memory, first, end,
                                                                        &self->setup.slots->pages));
    live->is_weighed = live->memory != NULL;
    size_t pages = live->memory ? live->copies : 0;
    for (size_t i = 0; !live->memory && i < stored->count; i++)
        pages += stored->entries[i].number >= first && stored->entries[i].number < end;
    const extent_list *list = &backing_of(who->owner, live)->extents;
    for (size_t i = 0, start = 0; i < list->count; start = list->at[i++].end)
        if (list->at[i].end > first && !is_mapped_before(self, who, list->at[i].file))
            pages += time_until(min_u64(list->at[i].end, end), max_u64(start, first));
    return min_u64(pages, end - first) * PAGE;
}

static uint64_t weigh(struct kernel *self, bool sheds) {
    uint64_t total = 0;
    for (runner *each = self->job.others.first; each; each = each->next)
        total += each->owner->inherited ? unshared_bytes(self, each, sheds) : 0;
    return total;
}

bool ortet__copies_fit(struct kernel *self) {
    crowd *all = &self->job.others;
    uint64_t inherited = all->must_weigh ? ortet__inherited_size(self) : 0;
    uint64_t limit = self->limits->memory;
    all->must_weigh = false;
    if (!inherited)
        return true;
    /* A repeat may share less than its original did. It is weighed only since it may be hostile. */
    if (log_is_playing(self->log))
        limit = time_add(limit, limit);
    uint64_t room = time_until(limit, ortet__kernel_memory_size(self, true));
    /* Reading an object raises and lowers its count of references, which leaves it as it was. */
    return inherited <= room || weigh(self, false) <= room || weigh(self, true) <= room;
}

runner *ortet__heaviest(struct kernel *self) {
    runner *heaviest = NULL;
    uint64_t most = 0;
    for (runner *each = self->job.others.first; each; each = each->next) {
        if (!is_supervised(self, each))
            continue;
        const struct executor *executor = each->live->executor;
        uint64_t weight = (each->owner->inherited ? unshared_bytes(self, each, false) : 0) +
                          (executor ? ortet__executor_stack_used(executor) : 0);
        if (weight >= most) {
            most = weight;
            heaviest = each;
        }
    }
    return heaviest;
}

void ortet__end_overweight(struct kernel *self, runner *victim) {
    if (!victim || !is_supervised(self, victim)) {
        self->job.report.hit_memory = true;
        (void)ortet__trap(self, "its forked processes changed more memory than the limit allows");
        return;
    }
    ortet__kill_for(self, victim, "took the sandbox past its memory limit");
    ortet__runner_end(self, victim, SIGNAL_KILL);
    self->job.others.must_weigh = true;
}
