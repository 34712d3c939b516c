#include "runtime/checkpoint.h"

#include <stdlib.h>

checkpoint *ortet__checkpoint_new(void) {
    checkpoint *self = calloc(1, sizeof *self);
    if (self)
        atomic_init(&self->refs, 1);
    return self;
}

void ortet__checkpoint_release(checkpoint *self) {
    if (self && ref_drop(&self->refs)) {
        ortet__world_release(&self->state);
        free(self);
    }
}
