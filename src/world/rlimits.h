/* The limits that a process has set for itself; see guests/machine_abi.h. */
#ifndef ORTET_WORLD_RLIMITS_H
#define ORTET_WORLD_RLIMITS_H

#include <stdbool.h>

#include "machine_abi.h"

/* All zeros for a process that has the first values. */
typedef struct rlimits {
    uint32_t changed; /* a bit for each */
    ortet_rlimit each[ORTET_RLIMIT_COUNT];
} rlimits;

ortet_rlimit ortet__rlimit_get(const rlimits *self, uint32_t resource);

static inline uint64_t soft_limit(const rlimits *self, uint32_t resource) {
    return self->changed >> resource & 1 ? self->each[resource].soft : ORTET_RLIMIT_NONE;
}

/* Returns an errno value. */
int ortet__rlimit_set(rlimits *self, uint32_t resource, ortet_rlimit to);

#endif
