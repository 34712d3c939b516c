/* Immutable images of a linear memory.
 *
 * An image is a base, which is a file that slots map copy-on-write, plus every page that differs
 * from it. Images share pages by count and never point at one another, so depth costs nothing. */
#ifndef ORTET_IMAGE_IMAGE_H
#define ORTET_IMAGE_IMAGE_H

#include "base/ref.h"
#include "base/status.h"

/* The unit of sharing, whatever the host's own page size. */
#define PAGE ((size_t)4096)

typedef struct image_base {
    refcount refs;
    int fd; /* -1 for an empty base */
    size_t length;
    const uint8_t *view;
    /* A flattened base remembers its golden one, and has a bit for each page that may differ. */
    struct image_base *golden;
    uint8_t *changed;
    /* Copying, in pages, that restores over this base could have avoided with a newer one. */
    atomic_size_t debt;
} image_base;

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
    image_base *base;
    size_t size;
    size_t hot;                   /* entries that the last run wrote yet again */
    atomic_size_t debt;           /* as the base's, for restores of this image alone */
    _Atomic(struct image *) flat; /* the same bytes on a base of their own, once made */
    size_t count;
    image_entry entries[]; /* in order of number */
} image;

/* An image of `size` bytes on `base`, with room for `capacity` entries and none yet. */
image *ortet__image_new(image_base *base, size_t size, size_t capacity);
image_page *ortet__page_new(const uint8_t *bytes);

/* Golden images: all zeros; a copy of `memory`, of which only the pages that `used` marks are read
 * if it is given; and the start of a file that will never change, which keeps a duplicate of `fd`.
 */
ortet_status ortet__image_blank(image **out, size_t size, ortet_error *err);
ortet_status ortet__image_of_memory(image **out, ortet_span memory, const bool *used,
                                    ortet_error *err);
ortet_status ortet__image_of_file(image **out, int fd, size_t size, ortet_error *err);

static inline image *image_share(image *self) {
    ref_take(&self->refs);
    return self;
}

void ortet__image_release(image *self);
void ortet__base_release(image_base *base);

/* Zeros past the base's end. */
const uint8_t *ortet__base_page(const image_base *base, size_t number);

/* Rent or buy. Restoring copies each entry; flattening copies the whole image once, after which
 * restores copy nothing. `charge` adds to the rent paid. `cheapest` flattens once the rent has
 * reached the price, and returns the form to restore, borrowed from `self`. */
void ortet__image_charge(image *self, bool warm);
image *ortet__image_cheapest(image *self);

/* The flat form, or `self` if the system has no room for one. */
image *ortet__image_flatten(image *self);

#endif
