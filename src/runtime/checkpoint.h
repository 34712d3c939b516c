/* An immutable world, shared by snapshots and by the sandboxes that may return to it. */
#ifndef ORTET_RUNTIME_CHECKPOINT_H
#define ORTET_RUNTIME_CHECKPOINT_H

#include "world/world.h"

typedef struct checkpoint {
    refcount refs;
    uint64_t number; /* above 0 and never used again, as its address may be */
    world state;
} checkpoint;

checkpoint *ortet__checkpoint_new(void);
void ortet__checkpoint_release(checkpoint *self);

static inline checkpoint *checkpoint_share(checkpoint *self) {
    ref_take(&self->refs);
    return self;
}

#endif
