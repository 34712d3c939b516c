#include "kernel/linking/calls.h"

#include "base/clock.h"
#include "engine/side/link.h"
#include "engine/side/module.h"
#include "kernel/processes.h"
#include "world/libraries.h"

static void note_loading(struct kernel *self, uint64_t time) {
    self->job.loading += time;
    if (time)
        ortet__crowd_delay(self, time);
}

static ortet_status ask(struct kernel *self, library_query *query, ortet_error *err) {
    query->counts_fuel = self->job.spec.fuel != 0;
    ortet_status status = self->find_library(self->owner, query, err);
    note_loading(self, query->loading);
    return status;
}

static ortet_status need_twin(struct kernel *self, struct executable *host, ortet_error *err) {
    if (self->job.spec.fuel || !host->programs[0] || !ortet__program_lacks_twin(host->programs[0]))
        return ORTET_OK;
    uint64_t began = clock_now();
    ortet_status status = host->loader->load_twin(host, err);
    note_loading(self, clock_now() - began);
    return status;
}

static ortet_status find_placement(placement *out, struct kernel *self, const process *owner,
                                   library_link link, ortet_error *err) {
    library_query query = {.id = self->state.libraries[link.number], .needs_code = true};
    ortet_status status = ask(self, &query, err);
    if (!status)
        status = need_twin(self, owner->executable, err);
    if (!status)
        *out = (placement){query.code, link.address, library_view_of(query.description).is->slots};
    return status;
}

ortet_status ortet__relink(bool *is_stale, struct kernel *self, const process *owner,
                           struct executor *executor, ortet_error *err) {
    size_t present = ortet__executor_links(executor);
    ortet_status status = ORTET_OK;
    *is_stale = present > owner->link_count;
    for (size_t i = 0; i < owner->link_count && !status && !*is_stale; i++) {
        placement wanted;
        uint32_t first_slot = 0;
        status = find_placement(&wanted, self, owner, owner->links[i], err);
        if (!status && i < present)
            *is_stale = !ortet__executor_has_link(executor, i, wanted);
        else if (!status)
            status = ortet__executor_link(&first_slot, executor, wanted, err);
    }
    return status;
}

/* ---- Imports. Finding a library may read the host's files, so it is done off the fiber. */

static int64_t fault(struct kernel *self) {
    self->job.state = JOB_FAULTED;
    return IMPORT_TRAP;
}

static int64_t open_now(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    library_query query = {.path = {guest_range(caller_memory(self), args[0], args[1]), args[1]}};
    if (!query.path.data || !self->find_library)
        return unix_result(self, query.path.data ? EPERM : EFAULT, 0);
    if (ask(self, &query, &self->fault))
        return fault(self);
    uint32_t number = 0;
    int failure =
        query.failure ? query.failure : ortet__world_add_library(&number, &self->state, query.id);
    return unix_result(self, failure, number);
}

static int64_t read_now(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    const digest *id = ortet__world_library(&self->state, args[0]);
    if (!id)
        return ortet__trap(self, "ortet_library_read was given no library");
    library_query query = {.id = *id};
    if (ask(self, &query, &self->fault))
        return fault(self);
    if (args[1] + args[3] > query.description.length ||
        !guest_write(caller_memory(self), args[2], query.description.data + args[1], args[3]))
        return ortet__trap(self, "ortet_library_read was given a range out of bounds");
    return 0;
}

static int64_t compile_now(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    library_link link = {(uint32_t)args[0], (uint32_t)args[1]};
    if (!ortet__world_library(&self->state, link.number))
        return unix_result(self, EBADF, 0);
    if (ortet__process_has_link(caller_process(self), link.number))
        return unix_result(self, EEXIST, 0);
    return find_placement(&(placement){0}, self, caller_process(self), link, &self->fault)
               ? fault(self)
               : 0;
}

static int64_t open_import(void *owner, const uint64_t *args) {
    return ortet__defer(owner, args, open_now);
}

static int64_t read_import(void *owner, const uint64_t *args) {
    return ortet__defer(owner, args, read_now);
}

/* The store can be changed only from within its call, so this goes on once the code is ready. */
static int64_t link_import(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    int64_t outcome = ortet__defer(self, args, compile_now);
    if (outcome)
        return outcome;
    struct executor *executor = self->job.caller->live->executor;
    library_link link = {(uint32_t)args[0], (uint32_t)args[1]};
    placement wanted;
    uint32_t first_slot = 0;
    if (find_placement(&wanted, self, caller_process(self), link, &self->fault))
        return fault(self);
    if (!ortet__executor_has_room(executor, wanted.slots))
        return unix_result(self, ENOSPC, 0);
    ortet_status status = ortet__executor_link(&first_slot, executor, wanted, &self->fault);
    if (status)
        return status == ORTET_BAD_GUEST ? ortet__trap(self, "%s", self->fault.message)
                                         : fault(self);
    return unix_result(self, ortet__process_add_link(caller_process(self), link), first_slot);
}

static int64_t trap_import(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    const char *text = guest_range(caller_memory(self), args[0], args[1]);
    int length = 0;
    while (text && length < (int)min_u64(args[1], sizeof self->job.report.trap) &&
           text[length] >= ' ' && text[length] <= '~')
        length++;
    return ortet__trap(self, "%.*s", length, text ? text : "");
}

const import ortet__library_imports[] = {
    {"ortet", "library_open", "ii", true, true, open_import},
    {"ortet", "library_read", "iiii", false, true, read_import},
    {"ortet", "library_link", "ii", true, true, link_import},
    {"ortet", "library_trap", "ii", false, false, trap_import},
    {0}};
