/* Adding the libraries of module.h to an executor. It keeps them while it is parked. */
#ifndef ORTET_ENGINE_SIDE_LINK_H
#define ORTET_ENGINE_SIDE_LINK_H

#include "engine/engine.h"

typedef struct placement {
    const program *code; /* of the executor's own engine; it must outlive the executor */
    uint32_t address;    /* of the library's memory */
    uint32_t slots;
} placement;

/* How many libraries it has, and whether one of those is `wanted`. */
size_t ortet__executor_links(const struct executor *self);
bool ortet__executor_has_link(const struct executor *self, size_t index, placement wanted);

bool ortet__executor_has_room(struct executor *self, uint32_t slots);

/* Between calls, or in the handler of an import, on its fiber. The library's functions go
 * at the end of the table. A precompiled program must have its twin. After a failure the executor
 * is of no more use. */
ortet_status ortet__executor_link(uint32_t *first_slot, struct executor *self, placement wanted,
                                  ortet_error *err);

#endif
