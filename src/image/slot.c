#include "image/slot.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/huge_pages.h"

/* The pinned wasmtime has no Spectre guard on bulk copies, whose address and length together reach
 * 8 GiB. A wide slot keeps all of that empty. The address space has room for only so many. */
#define NARROW_SPAN (SLOT_CAPACITY + SLOT_GUARD)
#define WIDE_SPAN (NARROW_SPAN + SLOT_CAPACITY)
enum { MOST_WIDE_SLOTS = 4096 };
static atomic_size_t wide_slots;

static ptrdiff_t further_mappings(const image_backing *backing) {
    return backing && backing->extents.count ? (ptrdiff_t)backing->extents.count - 1 : 0;
}

static void set_backing(slot *self, image_backing *backing) {
    ortet__mappings_add(further_mappings(backing) - further_mappings(self->backing));
    if (backing)
        ref_take(&backing->refs);
    ortet__backing_release(self->backing);
    self->backing = backing;
    self->known_at = (fault_stamp){0};
}

ortet_status ortet__slot_new(slot **out, ortet_error *err) {
    *out = NULL;
    size_t most_slots = 0;
    if (!ortet__mappings_have_room(&most_slots))
        return FAIL(err, ORTET_LIMIT,
                    "the process has room for %zu live interpreters (see vm.max_map_count); close "
                    "some sandboxes, or keep snapshots instead",
                    most_slots);
    slot *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    self->memory = wide_slots < MOST_WIDE_SLOTS ? ortet__reserve(WIDE_SPAN) : NULL;
    self->span = self->memory ? WIDE_SPAN : NARROW_SPAN;
    if (self->memory)
        wide_slots++;
    else
        self->memory = ortet__reserve(NARROW_SPAN);
    if (!self->memory) {
        int failure = errno;
        free(self);
        return FAIL_OS(err, failure,
                       "cannot reserve 4 GiB of address space for a guest (see ulimit -v and "
                       "vm.max_map_count)");
    }
    ortet__mappings_add(MAPPINGS_PER_SLOT);
    *out = self;
    return ORTET_OK;
}

void ortet__slot_free(slot *self) {
    if (!self)
        return;
    if (self->parked)
        self->free_parked(self->parked);
    (void)munmap(self->memory, self->span);
    wide_slots -= self->span == WIDE_SPAN;
    ortet__mappings_add(-MAPPINGS_PER_SLOT - self->is_split);
    set_backing(self, NULL);
    ortet__buffer_free(&self->known);
    free(self);
}

int ortet__slot_resize(slot *self, size_t size) {
    if (size > SLOT_CAPACITY)
        return ENOMEM;
    int failure = 0;
    if (size < self->size)
        failure = ortet__unreserve(self->memory + size, self->size - size);
    else if (size > self->size &&
             mprotect(self->memory + self->size, size - self->size, PROT_READ | PROT_WRITE))
        failure = errno;
    if (!failure)
        self->size = size;
    return failure;
}

int ortet__slot_grow(slot *self, size_t size) {
    bool is_large = size >= self->size + WORTH_HUGE_PAGES;
    int failure = ortet__slot_resize(self, size);
    if (failure || !is_large || !self->backing)
        return failure;
    /* All that lies past the backing, so that only later and smaller steps are mapped apart. */
    size_t start = self->backing->length;
    ortet__prefer_huge_pages(self->memory + start, size - start);
    ortet__mappings_add(!self->is_split);
    self->is_split = true;
    return 0;
}

bool ortet__slot_revert(slot *self) {
    return slot_maps_files(self) && ortet__revert(self->memory, self->size);
}

static int map_anew(slot *self, image_backing *backing, size_t size) {
    self->debt = self->stale_debt = self->idle_scrubs = 0;
    self->should_shed = false;
    if (self->backing == backing && !ortet__slot_resize(self, size) && ortet__slot_revert(self))
        return 0;
    set_backing(self, NULL);
    int failure = self->size > backing->length ? ortet__slot_resize(self, backing->length) : 0;
    if (failure)
        return failure;
    self->size = backing->length;
    self->is_copy = false;
    failure = ortet__backing_map(backing, self->memory);
    if (!failure)
        failure = ortet__slot_resize(self, size);
    if (!failure)
        set_backing(self, backing);
    return failure;
}

size_t ortet__slot_private_between(const slot *self, size_t first, size_t end, tracker *pages) {
    buffer found = {0};
    bool tracked =
        ortet__tracker_scan(pages, &found, self->memory + first * PAGE, (end - first) * PAGE, true);
    size_t count = tracked ? ortet__runs_total(&found) : SIZE_MAX;
    ortet__buffer_free(&found);
    return count;
}

static void copy_entries(slot *self, const image *source, bool warm) {
    for (size_t i = 0, run_end = 0; i < source->count; i++) {
        uint8_t *to = self->memory + source->entries[i].number * PAGE;
        if (!warm && i == run_end) {
            do
                run_end++;
            while (run_end < source->count &&
                   source->entries[run_end].number == source->entries[run_end - 1].number + 1);
            if (run_end - i > 1)
                ortet__prefault(to, (run_end - i) * PAGE);
        }
        memcpy(to, source->entries[i].page->bytes, PAGE);
    }
}

void ortet__slot_move(slot *self, const image *source) {
    set_backing(self, source->backing);
    self->is_copy = ortet__backing_map(self->backing, self->memory) != 0;
    for (size_t number = 0; self->is_copy && number < self->backing->length / PAGE; number++)
        memcpy(self->memory + number * PAGE, ortet__backing_page(self->backing, number), PAGE);
    copy_entries(self, source, false);
}

static ortet_status finish_load(slot *self, image *source, bool warm, int failure,
                                ortet_error *err) {
    if (failure)
        return FAIL_OS(err, failure, "cannot map a guest's memory (see vm.max_map_count)");
    copy_entries(self, source, warm);
    ortet__image_charge(source, warm);
    return ORTET_OK;
}

ortet_status ortet__slot_load(slot *self, image *source, tracker *warm, ortet_error *err) {
    self->lender = NULL;
    bool kept = warm && ortet__slot_scrub(self, source, warm);
    int failure = kept ? 0 : map_anew(self, source->backing, source->size);
    return finish_load(self, source, kept, failure, err);
}

ortet_status ortet__slot_overlay(slot *self, image *source, ortet_error *err) {
    return finish_load(self, source, false, ortet__slot_resize(self, source->size), err);
}
