#include "kernel/linking/calls.h"

#include "base/clock.h"
#include "engine/side/link.h"
#include "engine/side/module.h"
#include "kernel/processes.h"
#include "world/libraries.h"

static ortet_status ask(struct kernel *self, library_query *query, ortet_error *err) {
    query->counts_fuel = self->job.spec.fuel != 0;
    ortet_status status = self->setup.find_library(self->setup.owner, query, err);
    ortet__note_loading(self, query->loading);
    return status;
}

static ortet_status need_twin(struct kernel *self, struct executable *host, ortet_error *err) {
    if (self->job.spec.fuel || !host->programs[0] || !ortet__program_lacks_twin(host->programs[0]))
        return ORTET_OK;
    uint64_t began = clock_now();
    ortet_status status = host->loader->load_twin(host, err);
    ortet__note_loading(self, clock_now() - began);
    return status;
}

static ortet_status find_placement(placement *out, struct kernel *self, const process *owner,
                                   library_link link, ortet_error *err) {
    library_query query = {.id = *ortet__world_library(&self->state, link.number),
                           .needs_code = true};
    ortet_status status = ask(self, &query, err);
    if (!status)
        status = need_twin(self, owner->executable, err);
    if (!status)
        *out = (placement){query.code, link.address, library_view_of(query.description).is->slots};
    return status;
}

ortet_status ortet__relink(bool *is_stale, struct kernel *self, const process *owner,
                           struct executor *executor, ortet_error *err) {
    size_t present = ortet__executor_links(executor),
           count = ITEM_COUNT(library_link, &owner->links);
    ortet_status status = ORTET_OK;
    *is_stale = present > count;
    for (size_t i = 0; i < count && !status && !*is_stale; i++) {
        placement wanted;
        uint32_t first_slot = 0;
        status =
            find_placement(&wanted, self, owner, *ITEM_AT(library_link, &owner->links, i), err);
        if (!status && i < present)
            *is_stale = !ortet__executor_has_link(executor, i, wanted);
        else if (!status)
            status = ortet__executor_link(&first_slot, executor, wanted, err);
    }
    return status;
}

/* ---- Imports. Finding a library may read the host's files, so it is done off the fiber. */

static int open_import(struct kernel *self, const uint64_t *args) {
    library_query query = {.path = caller_span(self, args)};
    if (!query.path.data || !self->setup.find_library)
        return query.path.data ? EPERM : EFAULT;
    if (ask(self, &query, &self->fault))
        return end_with_fault(self);
    uint32_t number = 0;
    int failure =
        query.failure ? query.failure : ortet__world_add_library(&number, &self->state, query.id);
    return failure ? failure : give(self, number);
}

static int read_import(struct kernel *self, const uint64_t *args) {
    const digest *id = ortet__world_library(&self->state, args[0]);
    if (!id)
        return ortet__trap(self, "ortet_library_read was given no library");
    library_query query = {.id = *id};
    if (ask(self, &query, &self->fault))
        return end_with_fault(self);
    if (args[1] + args[3] > query.description.length ||
        !guest_write(caller_memory(self), args[2], query.description.data + args[1], args[3]))
        return ortet__trap(self, "ortet_library_read was given a range out of bounds");
    return 0;
}

static int compile_now(struct kernel *self, const uint64_t *args) {
    library_link link = {(uint32_t)args[0], (uint32_t)args[1]};
    if (!ortet__world_library(&self->state, link.number))
        return EBADF;
    if (ortet__process_has_link(caller_process(self), link.number))
        return EEXIST;
    return find_placement(&(placement){0}, self, caller_process(self), link, &self->fault)
               ? end_with_fault(self)
               : 0;
}

/* The store can be changed only from within its call, so this goes on once the code is ready. */
static int link_import(struct kernel *self, const uint64_t *args) {
    int failure = ortet__defer(self, args, compile_now);
    if (failure)
        return failure;
    struct executor *executor = self->job.caller->live->executor;
    library_link link = {(uint32_t)args[0], (uint32_t)args[1]};
    placement wanted;
    uint32_t first_slot = 0;
    if (find_placement(&wanted, self, caller_process(self), link, &self->fault))
        return end_with_fault(self);
    if (!ortet__executor_has_room(executor, wanted.slots))
        return ENOSPC;
    ortet_status status = ortet__executor_link(&first_slot, executor, wanted, &self->fault);
    if (status)
        return status == ORTET_BAD_GUEST ? ortet__trap(self, "%s", self->fault.message)
                                         : end_with_fault(self);
    return ortet__process_add_link(caller_process(self), link) ? ENOMEM : give(self, first_slot);
}

static int trap_import(struct kernel *self, const uint64_t *args) {
    const char *text = guest_range(caller_memory(self), args[0], args[1]);
    int length = 0;
    while (text && length < (int)min_u64(args[1], sizeof self->job.report.trap) &&
           text[length] >= ' ' && text[length] <= '~')
        length++;
    return ortet__trap(self, "%.*s", length, text ? text : "");
}

const import ortet__library_imports[] = {
    {"ortet", "library_open", "ii", true, true, SIGNED | DEFERRED, open_import},
    {"ortet", "library_read", "iiii", false, true, DEFERRED, read_import},
    {"ortet", "library_link", "ii", true, true, SIGNED, link_import},
    {"ortet", "library_trap", "ii", false, false, 0, trap_import},
    {0}};
