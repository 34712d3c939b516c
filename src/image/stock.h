/* Slots of one golden image that hold nothing of any tenant, with the pages that a small run
 * touches already faulted in.
 *
 * Those pages that it writes are the only writable ones. So if the process has had no page fault
 * while a tenant had the slot, overwriting them leaves nothing of that tenant. Any other slot has
 * all its pages dropped. Neither way trusts the kernel's list of written pages. */
#ifndef ORTET_IMAGE_STOCK_H
#define ORTET_IMAGE_STOCK_H

#include "image/slot.h"

/* It must outlive the pool's thread. */
typedef struct stock {
    image *golden;
    buffer written, read; /* page_runs that the guest's warm-up touches */
    /* The pool's thread may put those of the host's own runs in their place. The pool frees them.
     */
    buffer learned_written, learned_read;
    unsigned misses, doublings;
    atomic_uint hits;
    /* The pool's. */
    slot *ready;
    size_t ready_count;
    size_t requests, recycled;
    unsigned calm; /* how many more slots are taken before the thread refills it */
    struct stock *next;
} stock;

/* Maps the golden image anew in `spent`, or in a new slot. NULL on failure. For one thread only,
 * which does not hold the pool's `guard`. */
slot *ortet__stock_prepare(stock *self, slot *spent, tracker *pages, lock *guard);

/* Before a tenant gets a slot that was prepared or wiped. */
void ortet__stock_lend(slot *ready, tracker *pages);

/* Makes a slot that was lent as it was prepared, if that takes no more than overwriting. */
bool ortet__stock_wipe(slot *used, tracker *pages);

#endif
