/* How a kernel asks its owner for the native libraries of guests/library_abi.h. */
#ifndef ORTET_KERNEL_LIBRARY_FINDER_H
#define ORTET_KERNEL_LIBRARY_FINDER_H

#include "base/hash.h"
#include "engine/engine.h"

typedef struct library_query {
    ortet_span path; /* of a file that a process opens; or else `id` is the world's */
    digest id;
    bool needs_code, counts_fuel;

    /* The answer, which lives as long as the runtime. For a path it is `id` or `failure`. */
    int failure; /* an errno value */
    ortet_span description;
    const program *code;
    uint64_t loading; /* the time that went on converting and compiling */
} library_query;

typedef ortet_status library_finder(void *owner, library_query *query, ortet_error *err);

#endif
