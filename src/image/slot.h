/* A slot is the address range of one live linear memory: a backing mapped copy-on-write, then
 * anonymous memory up to the size, then no access up to 4 GiB and a guard. */
#ifndef ORTET_IMAGE_SLOT_H
#define ORTET_IMAGE_SLOT_H

#include "image/image.h"
#include "image/system.h"

#define SLOT_CAPACITY ((size_t)4 << 30)
#define SLOT_GUARD ((size_t)32 << 20)

typedef struct slot {
    uint8_t *memory;
    size_t size;
    size_t span;            /* of its reservation */
    image_backing *backing; /* what is mapped; NULL if nothing, or if a load failed */
    bool is_copy;           /* the backing could not be mapped after all, and was copied in */
    size_t debt;            /* pages that captures have compared in vain */
    bool is_split;          /* huge pages have cost it a further mapping */
    /* See scrub.c. */
    buffer known; /* page_runs: all the private pages within the backing, as of `known_at` */
    fault_stamp known_at;
    unsigned idle_scrubs, doublings;
    size_t stale_debt; /* stale pages that captures have compared */
    bool should_shed;
    /* What the last user left for the next, whoever that is, and how to be rid of it. */
    void *parked;
    void (*free_parked)(void *parked);
    /* The pool's: whose data the slot holds, and its place in a list. */
    uint64_t tenant;
    bool is_heavy;
    struct stock *lender; /* set while `known` lists the pages that it made writable */
    struct slot *next;
} slot;

/* Whether dropping a private page brings the backing's back. */
static inline bool slot_maps_files(const slot *self) {
    return !self->is_copy && (!self->backing->golden || self->backing->golden->fd >= 0);
}

ortet_status ortet__slot_new(slot **out, ortet_error *err);
void ortet__slot_free(slot *self);

/* Growth reads as zeros. Returns an errno value. */
int ortet__slot_resize(slot *self, size_t size);

/* The same at the guest's request. A large step is for one large object, and gets huge pages. */
int ortet__slot_grow(slot *self, size_t size);

/* Makes the slot hold exactly `source`. With a tracker it may keep its private pages and overwrite
 * them, so that the next run takes no faults; without, it is mapped anew. */
ortet_status ortet__slot_load(slot *self, image *source, tracker *warm, ortet_error *err);

/* The same for a slot that holds the backing of `source` and has never been run in. */
ortet_status ortet__slot_overlay(slot *self, image *source, ortet_error *err);

/* For a slot that has given up its pages to `source`. It cannot fail. */
void ortet__slot_move(slot *self, const image *source);

/* Has the kernel drop all that was written, which leaves the slot's backing. False if it cannot. */
bool ortet__slot_revert(slot *self);

/* Puts the backing's bytes back in each private page that `source` has no entry for. False if the
 * slot must be mapped anew instead. */
bool ortet__slot_scrub(slot *self, const image *source, tracker *pages);

/* Drops the private pages that equal the backing's. A capture or a child would take them for
 * changes, so those shed them first if there may be more than MOST_STALE_PAGES. */
enum { MOST_STALE_PAGES = 1024 };
void ortet__slot_shed(slot *self, tracker *pages);

/* Fills `runs` with the pages from `first` on that may differ from the backing, numbered from
 * there. False for lack of memory. */
bool ortet__slot_written(buffer *runs, slot *self, size_t first, tracker *pages);

/* How many pages from `first` up to `end` are the slot's own; SIZE_MAX if the kernel cannot tell.
 */
size_t ortet__slot_private_between(const slot *self, size_t first, size_t end, tracker *pages);

typedef enum capture_use {
    CAPTURE_AS_ENTRIES, /* a new backing might repeat what it shares with other processes */
    CAPTURE_TO_KEEP,    /* for the same process, which goes on */
    CAPTURE_TO_SHARE,   /* with forks, each of which would copy the image's entries */
    CAPTURE_TO_MAP      /* for children that have copied enough to have paid for a new backing */
} capture_use;

/* The slot's contents as an image that shares what it can with `previous`, which is the image that
 * was last loaded or captured. For `spare`, see layer.h.
 *
 * Large changes go straight to a new backing, to which the slot then moves. */
ortet_status ortet__slot_capture(image **out, slot *self, image *previous, tracker *pages,
                                 capture_use use, size_t spare, ortet_error *err);

/* The `spare` of a memory of `size` bytes, among memories of `total` bytes that share a limit. The
 * host holds a memory at most twice, in its backing and in its slot; `spare` and half as much again
 * for entries keep the whole within 2.5 times the limit. */
static inline size_t spare_for(uint64_t limit, size_t size, uint64_t total) {
    const double least = 2 << 20, share = total > size ? (double)size / (double)total : 1;
    double spare = (double)limit / 5 * share;
    return (size_t)(spare < least ? least : spare < SLOT_CAPACITY ? spare : SLOT_CAPACITY);
}

#endif
