/* A backing is the part of an image that slots map copy-on-write: a few extents, each of a file
 * that never changes. A golden backing has one file. Any other lays one new file over the extents
 * of an earlier backing, so the branches of a state share its files. */
#ifndef ORTET_IMAGE_BACKING_H
#define ORTET_IMAGE_BACKING_H

#include "base/ref.h"
#include "base/status.h"

/* The unit of sharing, whatever the host's own page size. */
#define PAGE ((size_t)4096)

enum {
    /* Extents begin and end at multiples of this many pages, which any host can map. */
    BLOCK_PAGES = 16,
    /* Each costs every slot a mapping. */
    MOST_EXTENTS = 8,
    /* What a mapping costs a restore, in pages copied. */
    PAGES_PER_MAPPING = 16
};

/* It holds each page at that page's own offset. */
typedef struct page_file {
    refcount refs;
    int fd; /* -1 if the system allowed no file, and slots copy from `view` */
    size_t length;
    const uint8_t *view;
    atomic_uint copies; /* of a golden file: the live files that repeat all of it */
    /* The rest is zero in a golden file. */
    size_t pages; /* that its first backing took from it */
    struct page_file *golden;
    bool repeats_golden;
    uint8_t *kinds; /* for each page, where to read it */
} page_file;

/* The pages from the end of the previous extent up to `end`. */
typedef struct extent {
    size_t end;
    page_file *file;
} extent;

/* It has room to cut one more range in before the count is looked at. */
typedef struct extent_list {
    size_t count;
    extent at[MOST_EXTENTS + 2];
} extent_list;

typedef struct image_backing {
    refcount refs;
    size_t length;
    page_file *golden;   /* NULL if that is all zeros */
    page_file *newest;   /* NULL in a golden backing */
    const uint8_t *view; /* all of a golden backing */
    /* Copying, in pages, that restores over this backing could have avoided with a newer one. */
    atomic_size_t debt;
    /* The layers in a row, up to this one, that mostly replaced the one before. */
    unsigned rewrites;
    /* Slots hold a backing too. Once its last image has gone, the keeper of idle ones is told. */
    refcount images;
    _Atomic(struct backing_keeper *) keeper;
    extent_list extents;
} image_backing;

typedef struct backing_keeper {
    void (*drop_slots)(struct backing_keeper *self, const image_backing *unused);
} backing_keeper;

/* Golden backings: all zeros; a copy of `memory`, of which only the pages that `used` marks are
 * read if it is given; and the start of a file that will never change, whose `fd` is duplicated. */
ortet_status ortet__backing_blank(image_backing **out, ortet_error *err);
ortet_status ortet__backing_of_memory(image_backing **out, ortet_span memory, const bool *used,
                                      ortet_error *err);
ortet_status ortet__backing_of_file(image_backing **out, int fd, size_t size, ortet_error *err);

/* A backing of these extents, where NULL stands for a new file. NULL if the system has no room for
 * it. Fill all its pages and then seal it. */
image_backing *ortet__backing_layer(const image_backing *under, const extent_list *extents);

/* Of the `count` pages from `first` on, writes those that lie in the new file. Each is changed[i],
 * or if that is NULL the page of `under`. Returns an errno value. */
int ortet__backing_fill(image_backing *self, const image_backing *under, size_t first, size_t count,
                        const uint8_t *const *changed);
void ortet__backing_seal(image_backing *self);

/* The first `length` bytes of a backing, in the same files. It may not cut a golden backing. NULL
 * for lack of memory. */
image_backing *ortet__backing_prefix(image_backing *whole, size_t length);

void ortet__backing_release(image_backing *self);

/* Zeros past the backing's end. */
const uint8_t *ortet__backing_page(const image_backing *self, size_t number);

/* Maps the backing over the start of `memory`. Returns an errno value. */
int ortet__backing_map(const image_backing *self, uint8_t *memory);

/* NULL past the last extent. */
static inline const extent *extent_of(const extent_list *list, size_t number) {
    for (size_t i = 0; i < list->count; i++)
        if (number < list->at[i].end)
            return &list->at[i];
    return NULL;
}

static inline bool backing_has_in_newest(const image_backing *self, size_t number) {
    const extent *found = extent_of(&self->extents, number);
    return found && found->file == self->newest;
}

/* Where `file` first comes, or the count if it does not. */
static inline size_t extents_find(const extent_list *list, const page_file *file) {
    size_t at = 0;
    while (at < list->count && list->at[at].file != file)
        at++;
    return at;
}

static inline bool backing_maps(const image_backing *self, const page_file *file) {
    return extents_find(&self->extents, file) < self->extents.count;
}

static inline size_t backing_golden_length(const image_backing *self) {
    return self->golden ? self->golden->length : 0;
}

#endif
