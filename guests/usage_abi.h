/* What a process may learn of the resources that it uses. It adds to abi.h. */
#ifndef ORTET_USAGE_ABI_H
#define ORTET_USAGE_ABI_H

#include "abi.h"

/* Nanoseconds of CPU time, and bytes. The children are those that have ended, with theirs, and
 * `children_memory` is that of the largest. A resident's figures start from 0 when it is loaded
 * from a snapshot's bytes, and a rollback may lower them. */
typedef struct ortet_usage {
    uint64_t cpu, children_cpu;
    uint64_t memory, children_memory;
} ortet_usage;

/* The sandbox's limits, and how much of each is taken, in bytes. */
typedef struct ortet_capacity {
    uint64_t memory, memory_used;
    uint64_t disk, disk_used;
} ortet_capacity;

#ifdef __wasm__
/* Each returns 0, or a negated WASI errno. */
ORTET_IMPORT(usage) int32_t ortet_get_usage(ortet_usage *out);
ORTET_IMPORT(capacity) int32_t ortet_get_capacity(ortet_capacity *out);
#endif

#endif
