/* Immutable images of a linear memory.
 *
 * An image is a backing, which slots map copy-on-write, plus every page that differs from it.
 * Images share pages and files by count and never point at one another, so depth costs nothing. */
#ifndef ORTET_IMAGE_IMAGE_H
#define ORTET_IMAGE_IMAGE_H

#include "image/layer.h"

typedef struct image_page {
    refcount refs;
    _Alignas(16) uint8_t bytes[PAGE];
} image_page;

typedef struct image_entry {
    size_t number;
    image_page *page;
} image_entry;

typedef struct image {
    refcount refs;
    image_backing *backing;
    size_t size;
    size_t hot;                   /* entries that the last run wrote yet again */
    atomic_size_t debt;           /* as the backing's, for restores of this image alone */
    atomic_bool has_tried_early;  /* to flatten, before the debt had reached its size */
    _Atomic(struct image *) flat; /* the same bytes on a newer backing, once made */
    size_t count;
    image_entry entries[]; /* in order of number */
} image;

/* An image of `size` bytes on `backing`, with room for `capacity` entries and none yet. */
image *ortet__image_new(image_backing *backing, size_t size, size_t capacity);

/* Golden images, on the backings of those names. */
ortet_status ortet__image_blank(image **out, size_t size, ortet_error *err);
ortet_status ortet__image_of_memory(image **out, ortet_span memory, const bool *used,
                                    ortet_error *err);
ortet_status ortet__image_of_file(image **out, int fd, size_t size, ortet_error *err);

static inline image *image_share(image *self) {
    ref_take(&self->refs);
    return self;
}

void ortet__image_release(image *self);

/* About how much memory `self` keeps alive that `other`, which may be NULL, does not. */
size_t ortet__image_bytes_beyond(const image *self, const image *other);

/* Gives the system back what large images have left free in the heap. It is for when nothing is
 * about to use that again, and costs nothing if there were none. */
void ortet__images_trim(void);

/* Reads an image's pages in rising order. */
typedef struct page_cursor {
    const image *source;
    size_t next;
} page_cursor;

/* NULL if the image has no entry for that page. */
static inline image_page *cursor_entry(page_cursor *at, size_t number) {
    const image *source = at->source;
    while (at->next < source->count && source->entries[at->next].number < number)
        at->next++;
    bool found = at->next < source->count && source->entries[at->next].number == number;
    return found ? source->entries[at->next].page : NULL;
}

static inline const uint8_t *cursor_page(page_cursor *at, size_t number) {
    const image_page *page = cursor_entry(at, number);
    return page ? page->bytes : ortet__backing_page(at->source->backing, number);
}

/* How many pages ortet__backing_fill is given at a time. */
enum { FILL_PAGES = 512 };

/* Rent or buy. Restoring copies each entry; flattening moves entries into a new backing once, after
 * which restores map them. `charge` adds to the rent paid. `cheapest` flattens once the rent has
 * reached the price, and returns the form to restore, borrowed from `self`. For `spare`, see
 * layer.h. */
void ortet__image_charge(image *self, bool warm);
image *ortet__image_cheapest(image *self, size_t spare);

/* Changes to a golden image are scattered, so only a whole copy spares restores all of them. That
 * is the fastest form, but takes as long to make as hundreds of forks, so `cheapest` leaves it to
 * the pool's thread. The first is true once the rent has paid for one, which the second makes. */
bool ortet__image_spend_on_copy(image *self);
void ortet__image_copy_whole(image *self);

/* Takes an image that is about to be shared, and returns it or, if its changes are large, its flat
 * form. The forks of that share one copy of those changes from the start. */
image *ortet__image_for_sharing(image *self, size_t spare);

#endif
