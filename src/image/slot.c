#include "image/slot.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    /* Past this many private pages that the image does not need, mapping anew is cheaper. */
    MOST_STALE_PAGES = 1024,
    /* Flattening a page and faulting it in again costs about this many comparisons. */
    COMPARISONS_PER_PAGE = 8
};

/* Mappings belong to the process, and with none left even the host's malloc fails. */
static atomic_size_t slot_count, most_slots = 1024;

static bool has_room(void) {
    if (slot_count >= most_slots)
        most_slots = ortet__most_slots();
    return slot_count < most_slots;
}

ortet_status ortet__slot_new(slot **out, ortet_error *err) {
    *out = NULL;
    if (!has_room())
        return FAIL(err, ORTET_LIMIT,
                    "the process has room for %zu live interpreters (see vm.max_map_count); close "
                    "some sandboxes, or keep snapshots instead",
                    (size_t)most_slots);
    slot *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    self->memory = ortet__reserve(SLOT_CAPACITY + SLOT_GUARD);
    if (!self->memory) {
        int failure = errno;
        free(self);
        return FAIL_OS(err, failure,
                       "cannot reserve 4 GiB of address space for a guest (see ulimit -v and "
                       "vm.max_map_count)");
    }
    slot_count++;
    *out = self;
    return ORTET_OK;
}

void ortet__slot_free(slot *self) {
    if (!self)
        return;
    if (self->parked)
        self->free_parked(self->parked);
    (void)munmap(self->memory, SLOT_CAPACITY + SLOT_GUARD);
    slot_count--;
    ortet__base_release(self->base);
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

static int map_anew(slot *self, image_base *base, size_t size) {
    self->debt = 0;
    if (self->base == base && !ortet__slot_resize(self, size) && ortet__revert(self->memory, size))
        return 0;
    ortet__base_release(self->base);
    self->base = NULL;
    int failure = self->size > base->length ? ortet__slot_resize(self, base->length) : 0;
    if (failure)
        return failure;
    if (base->length && mmap(self->memory, base->length, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, base->fd, 0) == MAP_FAILED)
        return errno;
    self->size = base->length;
    failure = ortet__slot_resize(self, size);
    if (!failure) {
        ref_take(&base->refs);
        self->base = base;
    }
    return failure;
}

static size_t count_pages(const page_run *runs, size_t count) {
    size_t pages = 0;
    for (size_t i = 0; i < count; i++)
        pages += runs[i].count;
    return pages;
}

/* The page of `source` with this number, if it has one. `*next` moves on, so numbers must rise. */
static image_page *find_page(const image *source, size_t *next, size_t number) {
    while (*next < source->count && source->entries[*next].number < number)
        ++*next;
    bool found = *next < source->count && source->entries[*next].number == number;
    return found ? source->entries[*next].page : NULL;
}

/* Puts the base's bytes back in each private page that `source` has no entry for. */
static bool scrub(slot *self, const image *source, tracker *pages) {
    buffer found = {0};
    bool done = self->base == source->base && !ortet__slot_resize(self, source->size) &&
                ortet__tracker_scan(pages, &found, self->memory, self->size, true);
    const page_run *runs = (const void *)found.data;
    size_t count = found.length / sizeof *runs, next = 0;
    done = done && count_pages(runs, count) <= source->count + MOST_STALE_PAGES;
    for (size_t i = 0; done && i < count; i++)
        for (size_t number = runs[i].first; number < runs[i].first + runs[i].count; number++)
            if (!find_page(source, &next, number))
                memcpy(self->memory + number * PAGE, ortet__base_page(self->base, number), PAGE);
    ortet__buffer_free(&found);
    return done;
}

static ortet_status finish_load(slot *self, image *source, bool warm, int failure,
                                ortet_error *err) {
    if (failure)
        return FAIL_OS(err, failure, "cannot map a guest's memory (see vm.max_map_count)");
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
    ortet__image_charge(source, warm);
    return ORTET_OK;
}

ortet_status ortet__slot_load(slot *self, image *source, tracker *warm, ortet_error *err) {
    bool kept = warm && scrub(self, source, warm);
    int failure = kept ? 0 : map_anew(self, source->base, source->size);
    return finish_load(self, source, kept, failure, err);
}

ortet_status ortet__slot_overlay(slot *self, image *source, ortet_error *err) {
    return finish_load(self, source, false, ortet__slot_resize(self, source->size), err);
}

static bool capture_page(image *result, slot *self, size_t number, image_page *before) {
    const uint8_t *now = self->memory + number * PAGE;
    image_page *page = before;
    if (before && !memcmp(before->bytes, now, PAGE)) {
        ref_take(&before->refs);
        self->debt++;
    } else if (!memcmp(ortet__base_page(self->base, number), now, PAGE)) {
        return true;
    } else {
        page = ortet__page_new(now);
        if (!page)
            return false;
        result->hot += before != NULL;
    }
    result->entries[result->count++] = (image_entry){number, page};
    return true;
}

ortet_status ortet__slot_capture(image **out, slot *self, image *previous, tracker *pages,
                                 ortet_error *err) {
    buffer found = {0};
    page_run everything = {0, (uint32_t)(self->size / PAGE)};
    bool tracked = ortet__tracker_scan(pages, &found, self->memory, self->size, true);
    const page_run *runs = tracked ? (const void *)found.data : &everything;
    size_t count = tracked ? found.length / sizeof *runs : 1, next = 0;
    image *result = ortet__image_new(self->base, self->size, count_pages(runs, count));
    bool whole = result != NULL;
    for (size_t i = 0; whole && i < count; i++)
        for (size_t number = runs[i].first; whole && number < runs[i].first + runs[i].count;
             number++)
            whole = capture_page(result, self, number, find_page(previous, &next, number));
    ortet__buffer_free(&found);
    if (!whole) {
        ortet__image_release(result);
        *out = NULL;
        return FAIL_NOMEM(err);
    }
    image *fitted = realloc(result, sizeof *result + result->count * sizeof *result->entries);
    *out = fitted ? fitted : result;
    return ORTET_OK;
}

bool ortet__slot_wants_new_base(const slot *self) {
    return self->debt > self->size / PAGE * COMPARISONS_PER_PAGE;
}
