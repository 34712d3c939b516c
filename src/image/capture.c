/* A slot's contents as an image. */
#include <stdlib.h>

#include "image/slot.h"

enum {
    /* Moving a page to a new backing and faulting it in again costs about this many comparisons. */
    COMPARISONS_PER_PAGE = 8,
    /* Pages that have been rewritten between this many snapshots in a row are likely to be again.
     * As entries they stay in a warm slot, and take no faults. */
    MOST_REWRITES = 2,
    /* Growth of this many pages goes straight to a new backing. As entries it would be copied, then
     * compared at each checkpoint, and then copied again. */
    LARGE_GROWTH = 2 * LARGE_CHANGE,
    /* Stale pages are shed once captures have compared each about this many times. */
    COMPARISONS_PER_STALE_PAGE = 16
};

/* The pages that may differ from the slot's backing, in rising order. */
typedef struct written_pages {
    const buffer *runs;
    size_t run, next;
} written_pages;

/* SIZE_MAX after the last. */
static size_t next_written(written_pages *self) {
    const page_run *run = ITEM_AT(const page_run, self->runs, self->run);
    if (!run)
        return SIZE_MAX;
    size_t number = run->first + self->next++;
    if (self->next == run->count)
        *self = (written_pages){self->runs, self->run + 1, 0};
    return number;
}

bool ortet__slot_written(buffer *runs, slot *self, size_t first, tracker *pages) {
    if (self->should_shed)
        ortet__slot_shed(self, pages);
    const uint8_t *start = self->memory + first * PAGE;
    if (ortet__tracker_scan(pages, runs, start, self->size - first * PAGE, true))
        return true;
    ortet__buffer_free(runs);
    for (size_t i = 0; first + i < self->size / PAGE; i++)
        if (memcmp(start + i * PAGE, ortet__backing_page(self->backing, first + i), PAGE) != 0)
            ortet__runs_add(runs, i * PAGE, PAGE);
    return !runs->failed;
}

/* NULL if entries will do. */
static image_backing *new_layer(slot *self, written_pages written, capture_use use, size_t spare) {
    const image_backing *under = self->backing;
    size_t all = 0, past_golden = 0, past_backing = 0, in_newest = 0, number;
    for (written_pages left = written; (number = next_written(&left)) != SIZE_MAX; all++) {
        past_golden += number >= backing_golden_length(under) / PAGE;
        past_backing += number >= under->length / PAGE;
        in_newest += under->newest && backing_has_in_newest(under, number);
    }
    unsigned rewrites = 2 * in_newest > all ? under->rewrites + 1 : 0;
    bool is_worth_sharing = all >= LARGE_CHANGE && rewrites <= MOST_REWRITES;
    if (use != CAPTURE_TO_MAP && !(use == CAPTURE_TO_SHARE && is_worth_sharing) &&
        past_backing < LARGE_GROWTH && past_golden * PAGE <= spare / 2 &&
        self->debt <= self->size / PAGE * COMPARISONS_PER_PAGE)
        return NULL;
    self->debt = 0;
    uint8_t *changes = calloc(self->size / PAGE / BLOCK_PAGES + 1, 1);
    while (changes && (number = next_written(&written)) != SIZE_MAX)
        changes[number / BLOCK_PAGES]++;
    image_backing *layer = changes ? ortet__layer_for(under, self->size, changes, spare) : NULL;
    free(changes);
    if (layer)
        layer->rewrites = rewrites;
    return layer;
}

static bool capture_page(image *result, slot *self, size_t number, image_page *before) {
    const uint8_t *now = self->memory + number * PAGE;
    image_page *page = before;
    if (before && !memcmp(before->bytes, now, PAGE)) {
        ref_take(&before->refs);
        self->debt++;
    } else if (!memcmp(ortet__backing_page(self->backing, number), now, PAGE)) {
        self->stale_debt++;
        return true;
    } else {
        page = malloc(sizeof *page);
        if (!page)
            return false;
        atomic_init(&page->refs, 1);
        memcpy(page->bytes, now, PAGE);
        result->hot += before != NULL;
    }
    result->entries[result->count++] = (image_entry){number, page};
    return true;
}

/* An image with an entry for each changed page that `layer` does not take. Either may be NULL. */
static image *capture_entries(slot *self, written_pages written, const image *previous,
                              image_backing *layer) {
    size_t most = ortet__runs_total(written.runs);
    image *result = ortet__image_new(layer ? layer : self->backing, self->size, most);
    page_cursor at = {previous, 0};
    for (size_t number; result && (number = next_written(&written)) != SIZE_MAX;) {
        if ((layer && backing_has_in_newest(layer, number)) ||
            capture_page(result, self, number, cursor_entry(&at, number)))
            continue;
        ortet__image_release(result);
        return NULL;
    }
    image *fitted =
        result ? realloc(result, sizeof *result + result->count * sizeof *result->entries) : NULL;
    return fitted ? fitted : result;
}

/* Fills the image's new backing, and moves the slot to it. The slot's pages go as the backing gets
 * them, or the host would hold a third copy. After a failure the slot is as it was. */
static bool drain_into(image *result, slot *self, written_pages written) {
    written_pages left = written;
    size_t pages = self->size / PAGE, number = next_written(&left), first = 0;
    for (; first < pages; first += FILL_PAGES) {
        const uint8_t *changed[FILL_PAGES] = {0};
        size_t count = pages - first < FILL_PAGES ? pages - first : FILL_PAGES;
        bool has_changed = number < first + count;
        for (; number < first + count; number = next_written(&left))
            changed[number - first] = self->memory + number * PAGE;
        if (ortet__backing_fill(result->backing, self->backing, first, count, changed))
            break;
        if (has_changed && slot_maps_files(self))
            ortet__discard(self->memory + first * PAGE, count * PAGE);
    }
    if (first >= pages) {
        ortet__backing_seal(result->backing);
        ortet__slot_move(self, result);
        return true;
    }
    page_cursor at = {result, 0};
    while ((number = next_written(&written)) < first)
        memcpy(self->memory + number * PAGE, cursor_page(&at, number), PAGE);
    return false;
}

ortet_status ortet__slot_capture(image **out, slot *self, image *previous, tracker *pages,
                                 capture_use use, size_t spare, ortet_error *err) {
    buffer found = {0};
    bool is_known = ortet__slot_written(&found, self, 0, pages);
    written_pages written = {.runs = &found};
    size_t debt_before = self->stale_debt;
    image_backing *layer =
        is_known && use != CAPTURE_AS_ENTRIES ? new_layer(self, written, use, spare) : NULL;
    *out = layer ? capture_entries(self, written, previous, layer) : NULL;
    ortet__backing_release(layer);
    if (*out && !drain_into(*out, self, written)) {
        ortet__image_release(*out);
        *out = NULL;
    }
    if (is_known && !*out)
        *out = capture_entries(self, written, previous, NULL);
    size_t stale = self->stale_debt - debt_before;
    self->should_shed =
        stale > MOST_STALE_PAGES && self->stale_debt >= stale * COMPARISONS_PER_STALE_PAGE;
    ortet__buffer_free(&found);
    return *out ? ORTET_OK : FAIL_NOMEM(err);
}
