/* What a process may learn of its resources, its own limits, and mapped files. It adds to abi.h. */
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

/* What a process can limit for itself and its children, within the sandbox's limits. They have
 * Linux's numbers, and any other below the count limits what a sandbox lacks, such as core files.
 */
enum ortet_resource {
    ORTET_RLIMIT_CPU = 0,   /* seconds, of a resident within one run: SIGXCPU, and then SIGKILL */
    ORTET_RLIMIT_FSIZE = 1, /* SIGXFSZ and EFBIG */
    ORTET_RLIMIT_DATA = 2,  /* as for AS */
    ORTET_RLIMIT_STACK = 3, /* stacks have a fixed size, and a lower limit is EINVAL */
    ORTET_RLIMIT_CORE = 4,
    ORTET_RLIMIT_NPROC = 6,
    ORTET_RLIMIT_NOFILE = 7,
    ORTET_RLIMIT_AS = 9, /* bytes of memory beyond the golden image */
    ORTET_RLIMIT_COUNT = 16
};

#define ORTET_RLIMIT_NONE UINT64_MAX

typedef struct ortet_rlimit {
    uint64_t soft, hard;
} ortet_rlimit;

#ifdef __wasm__
/* Each returns 0, or a negated WASI errno. */
ORTET_IMPORT(usage) int32_t ortet_get_usage(ortet_usage *out);
ORTET_IMPORT(capacity) int32_t ortet_get_capacity(ortet_capacity *out);

/* In one step, writes the bytes that differ from the twin's to the file, and brings both copies up
 * to date with it. What lies past the file's end is left alone. */
ORTET_IMPORT(fd_merge) int32_t ortet_fd_merge(int32_t fd, ortet_mapping *mapping);

/* As Linux's prlimit. Returns 0, or a negated WASI errno. */
ORTET_IMPORT(rlimit)
int32_t ortet_rlimit_swap(int32_t pid, uint32_t resource, const ortet_rlimit *to,
                          ortet_rlimit *old);
#endif

#endif
