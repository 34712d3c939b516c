#include "image/layer.h"

#include "base/clock.h"

enum {
    /* A layer may repeat this many unchanged pages, and one more for every few changed ones. */
    FREE_WASTE = 1024,
    CHANGES_PER_WASTE = 4,
    /* Repeating this many unchanged pages is worth sparing each restore one entry. */
    WASTE_PER_ENTRY = 16,
    /* Large changes that are scattered over more than one page in this many are not left so. */
    MOST_SCATTERED = 8
};

/* Blocks from `first` up to `end`, with their counts of changed and of repeated pages. */
typedef struct cluster {
    size_t first, end, changed, waste;
} cluster;

typedef struct plan {
    extent_list extents; /* NULL stands for the new file */
    size_t changed, waste;
} plan;

typedef struct survey {
    const uint8_t *changes;
    size_t blocks;  /* up to the last that has changed */
    size_t old_end; /* of the old backing, in blocks */
    size_t most_waste;
} survey;

static void append(extent_list *list, size_t end, page_file *file) {
    extent *last = list->count ? &list->at[list->count - 1] : NULL;
    if (end <= (last ? last->end : 0))
        return;
    if (last && last->file == file)
        last->end = end;
    else
        list->at[list->count++] = (extent){end, file};
}

/* `old`, with the pages from `first` up to `end` in the new file. */
static extent_list cut_in(const extent_list *old, size_t first, size_t end) {
    extent_list result = {0};
    for (size_t i = 0; i < old->count; i++)
        append(&result, min_u64(old->at[i].end, first), old->at[i].file);
    append(&result, end, NULL);
    for (size_t i = 0; i < old->count; i++)
        append(&result, old->at[i].end, old->at[i].file);
    return result;
}

/* The first cluster from block `from` on, within which changes are at most `gap` blocks apart. What
 * lies past the old backing is all one cluster: it must adjoin that backing, and its zeros are
 * holes. */
static cluster next_cluster(const survey *all, size_t from, size_t gap) {
    cluster found = {0};
    for (size_t block = from; block < all->blocks; block++) {
        bool is_new = block >= all->old_end;
        if (!is_new && !all->changes[block])
            continue;
        if (found.end && block - found.end > gap)
            break;
        if (!found.end)
            found.first = found.end = block;
        found.waste += (block - found.end) * BLOCK_PAGES;
        found.waste += is_new ? 0 : (size_t)BLOCK_PAGES - all->changes[block];
        found.changed += all->changes[block];
        found.end = block + 1;
    }
    return found;
}

static int64_t worth(const plan *self) {
    int64_t spared = (int64_t)self->changed - (int64_t)self->extents.count * PAGES_PER_MAPPING;
    return spared * WASTE_PER_ENTRY - (int64_t)self->waste;
}

/* `current` with whichever further cluster adds most to its worth, if any does. */
static plan add_best(const plan *current, const survey *all, size_t gap) {
    plan best = *current;
    for (cluster each = {0}; (each = next_cluster(all, each.end, gap)).end;) {
        const extent *there = extent_of(&current->extents, each.first * BLOCK_PAGES);
        if ((there && !there->file) || current->waste + each.waste > all->most_waste)
            continue;
        plan tried = {cut_in(&current->extents, each.first * BLOCK_PAGES, each.end * BLOCK_PAGES),
                      current->changed + each.changed, current->waste + each.waste};
        if (tried.extents.count <= MOST_EXTENTS && worth(&tried) > worth(&best))
            best = tried;
    }
    return best;
}

static plan best_plan(const image_backing *under, const survey *all) {
    plan best = {.extents = under->extents};
    for (size_t gap = 0; gap < 4 * all->blocks; gap = gap ? 4 * gap : 1) {
        plan tried = {.extents = under->extents};
        for (size_t i = 0, before = SIZE_MAX; i < MOST_EXTENTS && tried.changed != before; i++) {
            before = tried.changed;
            tried = add_best(&tried, all, gap);
        }
        if (worth(&tried) > worth(&best))
            best = tried;
    }
    return best;
}

/* The pages of older layers that these extents keep alive and do not show. */
static size_t hidden_pages(const extent_list *list) {
    size_t held = 0, shown = 0;
    for (size_t i = 0, start = 0; i < list->count; start = list->at[i++].end) {
        const page_file *file = list->at[i].file;
        if (!file || !file->kinds)
            continue;
        held += extents_find(list, file) == i ? file->pages : 0;
        shown += list->at[i].end - start;
    }
    return held - shown;
}

/* The changed pages past the golden ones that `chosen` leaves as entries. */
static size_t pages_left(const plan *chosen, const survey *all, size_t golden_blocks) {
    size_t left = 0;
    for (size_t block = golden_blocks; block < all->blocks; block++) {
        const extent *there = extent_of(&chosen->extents, block * BLOCK_PAGES);
        left += !there || there->file ? all->changes[block] : 0;
    }
    return left;
}

image_backing *ortet__layer_for(const image_backing *under, size_t size, const uint8_t *changes,
                                size_t spare) {
    size_t pages = size / PAGE, changed = 0;
    survey all = {.changes = changes, .old_end = under->length / PAGE / BLOCK_PAGES};
    for (size_t block = 0; block < pages / BLOCK_PAGES; block++) {
        changed += changes[block];
        all.blocks = changes[block] ? block + 1 : all.blocks;
    }
    all.most_waste = FREE_WASTE + changed / CHANGES_PER_WASTE;
    plan chosen = best_plan(under, &all);
    size_t left = pages_left(&chosen, &all, backing_golden_length(under) / PAGE / BLOCK_PAGES);
    if (left + hidden_pages(&chosen.extents) <= min_u64(spare / PAGE, pages) &&
        (left < LARGE_CHANGE || left < pages / MOST_SCATTERED))
        return chosen.changed ? ortet__backing_layer(under, &chosen.extents) : NULL;
    /* One file takes the place of all the layers. */
    const extent *first = under->extents.at;
    size_t kept = under->golden && first->file == under->golden ? first->end : 0;
    extent_list merged = cut_in(&under->extents, kept, pages);
    return kept < pages ? ortet__backing_layer(under, &merged) : NULL;
}

image_backing *ortet__layer_whole(const image_backing *under, size_t size) {
    return ortet__backing_layer(under, &(extent_list){1, {{size / PAGE, NULL}}});
}
