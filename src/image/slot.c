#include "image/slot.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Past this many private pages that the image does not need, mapping anew is cheaper. */
enum { MOST_STALE_PAGES = 1024 };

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
    ortet__mappings_add(-MAPPINGS_PER_SLOT);
    set_backing(self, NULL);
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

bool ortet__slot_revert(slot *self) {
    return !self->is_copy && backing_has_file(self->backing) &&
           ortet__revert(self->memory, self->size);
}

static int map_anew(slot *self, image_backing *backing, size_t size) {
    self->debt = 0;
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

static size_t count_pages(const buffer *found) {
    const page_run *runs = (const void *)found->data;
    size_t pages = 0;
    for (size_t i = 0; i < found->length / sizeof *runs; i++)
        pages += runs[i].count;
    return pages;
}

size_t ortet__slot_private_pages(const slot *self, tracker *pages) {
    buffer found = {0};
    bool tracked = ortet__tracker_scan(pages, &found, self->memory, self->size, true);
    size_t count = tracked ? count_pages(&found) : SIZE_MAX;
    ortet__buffer_free(&found);
    return count;
}

/* Puts the backing's bytes back in each private page that `source` has no entry for. */
static bool scrub(slot *self, const image *source, tracker *pages) {
    buffer found = {0};
    bool done = self->backing == source->backing && !ortet__slot_resize(self, source->size) &&
                ortet__tracker_scan(pages, &found, self->memory, self->size, true);
    const page_run *runs = (const void *)found.data;
    page_cursor at = {source, 0};
    done = done && count_pages(&found) <= source->count + MOST_STALE_PAGES;
    for (size_t i = 0; done && i < found.length / sizeof *runs; i++)
        for (size_t number = runs[i].first; number < runs[i].first + runs[i].count; number++)
            if (!cursor_entry(&at, number))
                memcpy(self->memory + number * PAGE, ortet__backing_page(self->backing, number),
                       PAGE);
    ortet__buffer_free(&found);
    return done;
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
    bool kept = warm && scrub(self, source, warm);
    int failure = kept ? 0 : map_anew(self, source->backing, source->size);
    return finish_load(self, source, kept, failure, err);
}

ortet_status ortet__slot_overlay(slot *self, image *source, ortet_error *err) {
    return finish_load(self, source, false, ortet__slot_resize(self, source->size), err);
}
