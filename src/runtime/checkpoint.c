#include "runtime/checkpoint.h"

#include <stdlib.h>

checkpoint *ortet__checkpoint_new(void) {
    static atomic_uint_least64_t made;
    checkpoint *self = calloc(1, sizeof *self);
    if (self) {
        atomic_init(&self->refs, 1);
        self->number = atomic_fetch_add_explicit(&made, 1, memory_order_relaxed) + 1;
    }
    return self;
}

void ortet__checkpoint_release(checkpoint *self) {
    if (self && ref_drop(&self->refs)) {
        ortet__world_release(&self->state);
        free(self);
    }
}
