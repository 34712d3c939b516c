#include "image/image.h"

#include <stdlib.h>
#include <string.h>

#include "image/system.h"

enum {
    /* A copy into a page that is already private costs about this much less than a fault. */
    WARM_DISCOUNT = 8,
    /* Fewer entries than this are mostly pages that every run writes anyway. An image needs more
     * of them to spend the debt that other images ran up. */
    FEWEST_FOR_OWN_DEBT = 16,
    FEWEST_FOR_BASE_DEBT = 96,
    /* Apart from its pages, a new backing costs about as much as copying this many. */
    PAGES_PER_BACKING = 256,
    /* This many images of a guest may be whole copies, each with this many pages of its own. */
    MOST_GOLDEN_COPIES = 2,
    MOST_COPIED_GROWTH = 2 * LARGE_CHANGE
};

static atomic_bool has_freed_much;

void ortet__images_trim(void) {
    if (has_freed_much && atomic_exchange(&has_freed_much, false))
        ortet__trim_heap();
}

void ortet__image_release(image *self) {
    while (self && ref_drop(&self->refs)) {
        image *flat = self->flat;
        for (size_t i = 0, freed = 0; i < self->count; i++) {
            if (!ref_drop(&self->entries[i].page->refs))
                continue;
            free(self->entries[i].page);
            if (++freed == LARGE_CHANGE)
                has_freed_much = true;
        }
        backing_keeper *keeper = self->backing->newest && ref_drop(&self->backing->images)
                                     ? self->backing->keeper
                                     : NULL;
        if (keeper)
            keeper->drop_slots(keeper, self->backing);
        ortet__backing_release(self->backing);
        free(self);
        self = flat;
    }
}

size_t ortet__image_bytes_beyond(const image *self, const image *other) {
    size_t pages = 0;
    for (; self && self != other; self = self->flat) {
        const extent_list *ours = &self->backing->extents;
        for (size_t i = 0; i < self->count; i++)
            pages += ref_is_sole(&self->entries[i].page->refs);
        for (size_t i = 0; i < ours->count; i++) {
            const page_file *file = ours->at[i].file;
            if (extents_find(ours, file) == i && !(other && backing_maps(other->backing, file)))
                pages += file->pages;
        }
    }
    return pages * PAGE;
}

image *ortet__image_new(image_backing *backing, size_t size, size_t capacity) {
    image *self = malloc(sizeof *self + capacity * sizeof *self->entries);
    if (!self)
        return NULL;
    *self = (image){.refs = 1, .backing = backing, .size = size};
    ref_take(&backing->refs);
    if (backing->newest)
        ref_take(&backing->images);
    return self;
}

/* Takes the backing that the call with `status` has made. */
static ortet_status golden_image(image **out, ortet_status status, image_backing *const *backing,
                                 size_t size, ortet_error *err) {
    *out = status ? NULL : ortet__image_new(*backing, size, 0);
    ortet__backing_release(*backing);
    return status || *out ? status : FAIL_NOMEM(err);
}

ortet_status ortet__image_blank(image **out, size_t size, ortet_error *err) {
    image_backing *backing = NULL;
    return golden_image(out, ortet__backing_blank(&backing, err), &backing, size, err);
}

ortet_status ortet__image_of_file(image **out, int fd, size_t size, ortet_error *err) {
    image_backing *backing = NULL;
    return golden_image(out, ortet__backing_of_file(&backing, fd, size, err), &backing, size, err);
}

ortet_status ortet__image_of_memory(image **out, ortet_span memory, const bool *used,
                                    ortet_error *err) {
    image_backing *backing = NULL;
    return golden_image(out, ortet__backing_of_memory(&backing, memory, used, err), &backing,
                        memory.length, err);
}

static image_backing *layer_for_entries(const image *self, size_t spare) {
    uint8_t *changes = calloc(self->size / PAGE / BLOCK_PAGES + 1, 1);
    for (size_t i = 0; changes && i < self->count; i++)
        changes[self->entries[i].number / BLOCK_PAGES]++;
    image_backing *layer =
        changes ? ortet__layer_for(self->backing, self->size, changes, spare) : NULL;
    free(changes);
    return layer;
}

/* The bytes of `self` on `layer`, which is taken. NULL if that is, or cannot be filled. */
static image *move_to(const image *self, image_backing *layer) {
    size_t left = 0;
    for (size_t i = 0; layer && i < self->count; i++)
        left += !backing_has_in_newest(layer, self->entries[i].number);
    image *flat = layer ? ortet__image_new(layer, self->size, left) : NULL;
    ortet__backing_release(layer);
    page_cursor at = {self, 0};
    for (size_t first = 0; flat && first < self->size / PAGE; first += FILL_PAGES) {
        const uint8_t *changed[FILL_PAGES] = {0};
        for (size_t i = 0; i < FILL_PAGES; i++) {
            image_page *page = cursor_entry(&at, first + i);
            if (page && backing_has_in_newest(flat->backing, first + i)) {
                changed[i] = page->bytes;
            } else if (page) {
                ref_take(&page->refs);
                flat->entries[flat->count++] = (image_entry){first + i, page};
            }
        }
        if (ortet__backing_fill(flat->backing, self->backing, first, FILL_PAGES, changed)) {
            ortet__image_release(flat);
            return NULL;
        }
    }
    if (flat) {
        ortet__backing_seal(flat->backing);
        flat->hot = self->hot < left ? self->hot : left;
    }
    return flat;
}

image *ortet__image_for_sharing(image *self, size_t spare) {
    image *flat = self->count < LARGE_CHANGE ? NULL : move_to(self, layer_for_entries(self, spare));
    if (!flat)
        return self;
    ortet__image_release(self);
    ortet__images_trim();
    return flat;
}

void ortet__image_charge(image *self, bool warm) {
    size_t rent = (self->count - self->hot) / (warm ? WARM_DISCOUNT : 1);
    if (!warm && self->backing->extents.count > 1)
        rent += (self->backing->extents.count - 1) * PAGES_PER_MAPPING;
    if (rent) {
        atomic_fetch_add_explicit(&self->debt, rent, memory_order_relaxed);
        atomic_fetch_add_explicit(&self->backing->debt, rent, memory_order_relaxed);
    }
}

/* Only one of several threads gets to spend a debt. */
static bool spend(atomic_size_t *debt, size_t price) {
    return *debt > price && atomic_exchange(debt, 0) > price;
}

/* Takes `flat`, which may be NULL. Returns the form to restore. */
static image *adopt(image *self, image *flat) {
    image *rival = NULL;
    if (!flat || atomic_compare_exchange_strong(&self->flat, &rival, flat))
        return flat ? flat : self;
    ortet__image_release(flat);
    return rival;
}

static bool may_be_copied(const image *self) {
    const page_file *golden = self->backing->golden;
    return golden && golden->copies < MOST_GOLDEN_COPIES &&
           self->size <= golden->length + MOST_COPIED_GROWTH * PAGE;
}

bool ortet__image_spend_on_copy(image *self) {
    return self->count - self->hot >= FEWEST_FOR_OWN_DEBT && may_be_copied(self) &&
           spend(&self->debt, self->size / PAGE);
}

void ortet__image_copy_whole(image *self) {
    if (!self->flat)
        (void)adopt(self, move_to(self, ortet__layer_whole(self->backing, self->size)));
}

static bool is_due_a_layer(image *self) {
    size_t avoidable = self->count - self->hot, price = self->size / PAGE;
    /* Entries that lie close together cost little more to move than to copy. Whether they do is
     * known only by trying, so that is done once. */
    if (avoidable >= FEWEST_FOR_BASE_DEBT && self->debt > 2 * avoidable + PAGES_PER_BACKING &&
        !self->has_tried_early && !atomic_exchange(&self->has_tried_early, true))
        return true;
    /* The backing's debt serves chains, in which each image is restored once. Were it inherited by
     * images instead, every sibling would spend it again. */
    if (avoidable >= FEWEST_FOR_BASE_DEBT && spend(&self->backing->debt, price))
        return true;
    return avoidable >= FEWEST_FOR_OWN_DEBT && !may_be_copied(self) && spend(&self->debt, price);
}

image *ortet__image_cheapest(image *self, size_t spare) {
    for (image *flat; (flat = self->flat);)
        self = flat;
    /* With thousands of forks alive, mappings are dearer than one more copy. */
    if (self->backing->extents.count > 1 && ortet__mappings_are_scarce()) {
        if (spend(&self->debt, self->size / PAGE))
            ortet__image_copy_whole(self);
        return self->flat ? self->flat : self;
    }
    return is_due_a_layer(self) ? adopt(self, move_to(self, layer_for_entries(self, spare))) : self;
}
