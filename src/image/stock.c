#include "image/stock.h"

enum {
    /* Pages are learned from one run after this many slots could not be wiped, and given up after
     * as many more. Each time that happens, the wait before the next try doubles. */
    TRIAL_MISSES = 32,
    MOST_DOUBLINGS = 8,
    /* A run that touches more takes much longer than a new mapping does. */
    MOST_LEARNED_WRITES = 128,
    MOST_LEARNED_READS = 4096
};

static bool is_all_golden(const stock *self, const slot *item) {
    const image_backing *golden = self->golden->backing;
    return item->backing == golden && item->size == golden->length && slot_maps_files(item);
}

static void learn_from(buffer *written, buffer *read, const slot *spent, tracker *pages) {
    if (!ortet__tracker_scan(pages, written, spent->memory, spent->size, true) ||
        !ortet__tracker_scan(pages, read, spent->memory, spent->size, false) ||
        ortet__runs_total(written) > MOST_LEARNED_WRITES ||
        ortet__runs_total(read) > MOST_LEARNED_READS)
        FREE_BUFFERS(written, read);
}

/* Under the lock, since the child of a fork() that came halfway would go on with freed memory. */
static void replace_learned(stock *self, buffer written, buffer read, lock *guard) {
    lock_take(guard);
    buffer old_written = self->learned_written, old_read = self->learned_read;
    self->learned_written = written;
    self->learned_read = read;
    lock_release(guard);
    FREE_BUFFERS(&old_written, &old_read);
}

static void count_miss(stock *self, const slot *spent, tracker *pages, lock *guard) {
    bool has_learned = self->learned_written.length > 0;
    if (++self->misses < (unsigned)TRIAL_MISSES << (has_learned ? 0 : self->doublings))
        return;
    bool mostly_hit = atomic_exchange(&self->hits, 0) > self->misses;
    self->misses = 0;
    if (mostly_hit) {
        self->doublings = 0;
        return;
    }
    buffer written = {0}, read = {0};
    if (!has_learned)
        learn_from(&written, &read, spent, pages);
    replace_learned(self, written, read, guard);
    self->doublings += !self->learned_written.length && self->doublings < MOST_DOUBLINGS;
}

/* A host with larger pages makes more of them writable than were asked for. */
static bool has_only(slot *fresh, const buffer *written, tracker *pages) {
    ortet__buffer_cut(&fresh->known, 0);
    return written->length &&
           ortet__tracker_scan(pages, &fresh->known, fresh->memory, fresh->size, true) &&
           fresh->known.length == written->length &&
           !memcmp(fresh->known.data, written->data, written->length);
}

slot *ortet__stock_prepare(stock *self, slot *spent, tracker *pages, lock *guard) {
    if (spent && is_all_golden(self, spent))
        count_miss(self, spent, pages, guard);
    slot *fresh = spent;
    if ((!fresh && ortet__slot_new(&fresh, NULL)) ||
        ortet__slot_load(fresh, self->golden, NULL, NULL)) {
        ortet__slot_free(fresh);
        return NULL;
    }
    bool has_learned = self->learned_written.length > 0;
    const buffer *written = has_learned ? &self->learned_written : &self->written;
    const buffer *read = has_learned ? &self->learned_read : &self->read;
    EACH_ITEM (const page_run, run, written)
        ortet__prefault(fresh->memory + run->first * PAGE, run->count * PAGE);
    EACH_ITEM (const page_run, run, read)
        ortet__prefault_reads(fresh->memory + run->first * PAGE, run->count * PAGE);
    fault_stamp before = ortet__fault_stamp(pages);
    bool is_known = is_all_golden(self, fresh) && has_only(fresh, written, pages);
    fresh->known_at = is_known ? before : (fault_stamp){0};
    fresh->lender = is_known ? self : NULL;
    return fresh;
}

/* Only a call on the whole process, as mlockall is, touches a slot that waits in the stock. That
 * makes every page writable, at a fault for each, so a few faults since then were elsewhere. */
void ortet__stock_lend(slot *ready, tracker *pages) {
    if (!ready->lender)
        return;
    fault_stamp then = ready->known_at, now = ortet__fault_stamp(pages);
    size_t unwritten = ready->size / PAGE - ortet__runs_total(&ready->known);
    bool is_untouched =
        now.generation == then.generation && now.faults - then.faults < unwritten / 2;
    ready->known_at = is_untouched ? now : (fault_stamp){0};
}

bool ortet__stock_wipe(slot *used, tracker *pages) {
    stock *self = used->lender;
    if (!self || !is_all_golden(self, used) ||
        !fault_stamps_match(used->known_at, ortet__fault_stamp(pages)))
        return false;
    EACH_ITEM (const page_run, run, &used->known)
        for (size_t page = run->first; page < run->first + run->count; page++)
            memcpy(used->memory + page * PAGE, ortet__backing_page(used->backing, page), PAGE);
    used->debt = used->stale_debt = 0;
    atomic_fetch_add_explicit(&self->hits, 1, memory_order_relaxed);
    return true;
}
