/* A slot is the address range of one live linear memory: a base mapped copy-on-write, then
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
    image_base *base; /* what is mapped; NULL if nothing, or if a load failed */
    size_t debt;      /* pages that captures have compared in vain */
    /* What the last user left for the next, whoever that is, and how to be rid of it. */
    void *parked;
    void (*free_parked)(void *parked);
    /* The pool's: whose data the slot holds, and its place in a list. */
    uint64_t tenant;
    struct slot *next;
} slot;

ortet_status ortet__slot_new(slot **out, ortet_error *err);
void ortet__slot_free(slot *self);

/* Growth reads as zeros. Returns an errno value. */
int ortet__slot_resize(slot *self, size_t size);

/* Makes the slot hold exactly `source`. With a tracker it may keep its private pages and overwrite
 * them, so that the next run takes no faults; without, it is mapped anew. */
ortet_status ortet__slot_load(slot *self, image *source, tracker *warm, ortet_error *err);

/* The same for a slot that holds the base of `source` and has never been run in. */
ortet_status ortet__slot_overlay(slot *self, image *source, ortet_error *err);

/* The slot's contents as an image that shares what it can with `previous`, which is the image that
 * was last loaded or captured. */
ortet_status ortet__slot_capture(image **out, slot *self, image *previous, tracker *pages,
                                 ortet_error *err);

/* True once captures have compared more unchanged pages than a new base would cost. */
bool ortet__slot_wants_new_base(const slot *self);

#endif
