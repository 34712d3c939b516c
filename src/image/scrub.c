/* Using a warm slot again. Its private pages are overwritten in place, which is several times
 * cheaper than dropping them and faulting them in anew. Those that the image does not need are
 * *stale*: once scrubbed they equal the backing, and only cost time and memory. */
#include <unistd.h>

#include "image/slot.h"

enum {
    /* Scrubbing this many stale pages costs about as much as a new mapping and its faults. */
    FEW_STALE_PAGES = 256,
    /* One page in this many is compared, to tell whether the last user wrote to the stale ones. */
    SAMPLE_STEP = 17,
    LEAST_PATIENCE = 4,
    MOST_PATIENCE_DOUBLINGS = 4
};

/* Brings `self->known` up to date, for the first `length` bytes, which must be mapped from files.
 *
 * Such a page turns private only by a fault of this process, so the last list is still whole if the
 * process has had no fault since before it was made. That is not so for anonymous memory, which the
 * kernel may fill with a huge page at any time. */
static bool list_file_pages(slot *self, size_t length, tracker *pages) {
    fault_stamp now = ortet__fault_stamp(pages);
    if (fault_stamps_match(now, self->known_at))
        return true;
    self->known_at = (fault_stamp){0};
    ortet__buffer_cut(&self->known, 0);
    if (!ortet__tracker_scan(pages, &self->known, self->memory, length, true)) {
        ortet__buffer_free(&self->known);
        return false;
    }
    self->known_at = now;
    return true;
}

typedef struct tally {
    size_t stale, sampled, changed;
} tally;

/* The runs are numbered from page `first`. */
static void scrub_runs(tally *counts, slot *self, page_cursor *at, const buffer *list,
                       size_t first) {
    EACH_ITEM (const page_run, run, list) {
        size_t number = first + run->first;
        for (size_t end = number + run->count; number < end; number++) {
            if (cursor_entry(at, number))
                continue;
            uint8_t *page = self->memory + number * PAGE;
            const uint8_t *original = ortet__backing_page(self->backing, number);
            counts->stale++;
            if (counts->stale > FEW_STALE_PAGES && counts->stale % SAMPLE_STEP == 0) {
                counts->sampled++;
                counts->changed += memcmp(page, original, PAGE) != 0;
            }
            memcpy(page, original, PAGE);
        }
    }
}

/* Stale pages that users leave unchanged are dropped after a few scrubs. But a page can be written
 * and end as it began, as when a reference count rises and falls. So if they come back, the slot
 * waits twice as long the next time. */
static void judge(slot *self, tally counts) {
    if (!counts.sampled)
        self->doublings = 0;
    self->idle_scrubs = 4 * counts.changed < counts.sampled ? self->idle_scrubs + 1 : 0;
    self->should_shed = counts.stale > MOST_STALE_PAGES;
}

bool ortet__slot_scrub(slot *self, const image *source, tracker *pages) {
    if (self->backing != source->backing)
        return false;
    if (self->idle_scrubs >= (unsigned)LEAST_PATIENCE << self->doublings) {
        self->doublings += self->doublings < MOST_PATIENCE_DOUBLINGS;
        return false;
    }
    size_t length = slot_maps_files(self) ? self->backing->length : 0;
    buffer rest = {0};
    bool is_known =
        !ortet__slot_resize(self, source->size) && list_file_pages(self, length, pages) &&
        ortet__tracker_scan(pages, &rest, self->memory + length, self->size - length, true);
    if (is_known) {
        tally counts = {0};
        page_cursor at = {source, 0};
        scrub_runs(&counts, self, &at, &self->known, 0);
        scrub_runs(&counts, self, &at, &rest, length / PAGE);
        judge(self, counts);
    }
    ortet__buffer_free(&rest);
    return is_known;
}

static bool equals_backing(const slot *self, size_t offset, size_t size) {
    for (size_t at = offset; at < offset + size; at += PAGE)
        if (memcmp(self->memory + at, ortet__backing_page(self->backing, at / PAGE), PAGE) != 0)
            return false;
    return true;
}

/* A dropped page reads as the backing's, so dropping one that equals it changes no byte. The system
 * drops whole pages of its own size, of which the tracker's runs are made. */
void ortet__slot_shed(slot *self, tracker *pages) {
    self->should_shed = false;
    self->stale_debt = 0;
    buffer found = {0};
    /* Whatever a scan finds before it fails is private all the same. */
    if (slot_maps_files(self))
        (void)ortet__tracker_scan(pages, &found, self->memory, self->size, true);
    size_t host_page = (size_t)sysconf(_SC_PAGESIZE);
    EACH_ITEM (const page_run, run, &found) {
        size_t start = run->first * PAGE, end = start + run->count * PAGE;
        for (size_t at = start; at <= end; at += host_page) {
            if (at < end && equals_backing(self, at, host_page))
                continue;
            if (at > start)
                ortet__discard(self->memory + start, at - start);
            start = at + host_page;
        }
    }
    ortet__buffer_free(&found);
}
