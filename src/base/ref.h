/* Reference counts for objects that threads share. */
#ifndef ORTET_BASE_REF_H
#define ORTET_BASE_REF_H

#include <stdatomic.h>
#include <stdbool.h>

typedef atomic_uint refcount;

static inline void ref_take(refcount *count) {
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* True if that was the last reference. */
static inline bool ref_drop(refcount *count) {
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

/* True if the caller holds the only reference, and so may change the object in place. */
static inline bool ref_is_sole(refcount *count) {
    return atomic_load_explicit(count, memory_order_acquire) == 1;
}

#endif
