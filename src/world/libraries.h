/* The native libraries of a world and of its processes; see guests/library_abi.h.
 *
 * A world knows a library only by its id. It has the right to use those that it lists, and numbers
 * them in that order. Their code is found when a process needs it. */
#ifndef ORTET_WORLD_LIBRARIES_H
#define ORTET_WORLD_LIBRARIES_H

#include "library_abi.h"
#include "world/world.h"

/* NULL past the last. */
const digest *ortet__world_library(const world *self, uint64_t number);

/* ORTET_MAX_LIBRARIES if the world has none with that id. */
uint32_t ortet__library_number(const world *self, digest id);

/* These return an errno value. The first lists it unless it is listed; EMFILE if none more fits. */
int ortet__world_add_library(uint32_t *number, world *self, digest id);
int ortet__process_add_link(process *self, library_link link);

bool ortet__process_has_link(const process *self, uint32_t number);

#endif
