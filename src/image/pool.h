/* Idle slots.
 *
 * A warm slot still holds a tenant's bytes and is overwritten in place, so only that tenant gets it
 * back. Anyone else gets a new mapping, or a slot from a stock that a background thread fills. */
#ifndef ORTET_IMAGE_POOL_H
#define ORTET_IMAGE_POOL_H

#include "image/stock.h"

typedef struct pool {
    backing_keeper keeper; /* first */
    lock guard;
    tracker pages;
    size_t target;
    slot *warm;  /* newest first */
    slot *spent; /* waiting to be mapped anew */
    size_t warm_count, spent_count;
    stock *stocks;
    image *to_copy; /* see ortet__image_copy_whole */
    pthread_t thread;
    unsigned thread_generation; /* 0 until it is started */
    bool idle, closing;
} pool;

/* `target` is the number of slots kept ready in each stock; 0 turns all reuse off. */
void ortet__pool_init(pool *self, size_t target);
void ortet__pool_destroy(pool *self);

/* A slot that holds `source`, for a tenant other than 0. `supply` may be NULL. */
ortet_status ortet__pool_take(slot **out, pool *self, stock *supply, image *source, uint64_t tenant,
                              ortet_error *err);

/* Takes a slot back: warm if its tenant may come again. The pool must outlive the images on its
 * backing, unless that is golden. */
void ortet__pool_give(pool *self, slot *used, bool keep_warm);

/* Drops the warm slots of a tenant that has ended. */
void ortet__pool_forget(pool *self, uint64_t tenant);

#endif
