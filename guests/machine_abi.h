/* What a process may learn of the resources that it uses, and mapped files. It adds to abi.h. */
#ifndef ORTET_MACHINE_ABI_H
#define ORTET_MACHINE_ABI_H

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

/* Memory cannot be shared, so a mapping is a copy of part of a file. Addresses have 32 bits. */
typedef struct ortet_mapping {
    uint64_t offset;
    uint64_t file;  /* its inode number, in case the descriptor has been closed and used again */
    uint64_t stamp; /* the host's note of the file's state; 0 at first */
    uint32_t data, size;
    uint32_t twin; /* the data as the last merge left them; 0 if they are only read */
    uint32_t unused;
} ortet_mapping;

#ifdef __wasm__
/* Each returns 0, or a negated WASI errno. */
ORTET_IMPORT(usage) int32_t ortet_get_usage(ortet_usage *out);
ORTET_IMPORT(capacity) int32_t ortet_get_capacity(ortet_capacity *out);

/* In one step, writes the bytes that differ from the twin's to the file, and brings both copies up
 * to date with it. What lies past the file's end is left alone. */
ORTET_IMPORT(fd_merge) int32_t ortet_fd_merge(int32_t fd, ortet_mapping *mapping);
#endif

#endif
