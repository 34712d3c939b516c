/* A world is the whole state of a sandbox: files, open files and processes. It holds nothing of the
 * engine, so copying it is all that a fork takes. */
#ifndef ORTET_KERNEL_WORLD_H
#define ORTET_KERNEL_WORLD_H

#include "engine/engine.h"
#include "gate/gate.h"
#include "image/pool.h"
#include "vfs/vfs.h"

enum { MAX_DESCRIPTORS = 1024 };

/* A loaded guest: what its processes start from. It outlives them. */
typedef struct executable {
    const char *name;
    archive files;
    /* Plain, and counting fuel. Each is loaded before the first run that needs it. */
    engine *engines[2];
    _Atomic(program *) programs[2];
    stock supply; /* holds the golden image */
    globals start;
    uint32_t stop_table;
} executable;

/* What descriptors point at. Duplicates share one, and with it the offset. */
typedef struct open_file {
    uint32_t users; /* 0 if the entry is free */
    uint8_t device;
    bool readable, writable, appends, nonblocking;
    bool preopened;
    vnode node; /* its number is 0 for a standard stream */
    uint64_t offset;
    /* In a folder, `offset` counts the entries read and this names the last of them. Going on by
     * name skips nothing when a program removes entries while it lists them. */
    uint8_t cursor_length;
    char cursor[MAX_NAME];
} open_file;

typedef struct process {
    executable *guest;
    image *memory; /* as last loaded or captured */
    globals registers;
    /* The settings that the guest has been told of; see `randomness`. */
    uint64_t seed_epoch, env_epoch;
    uint32_t descriptor_count;
    uint32_t *descriptors; /* one more than an index in the open files; 0 if closed */
} process;

typedef struct world {
    vfs files;
    gate_state outside;
    uint32_t open_count, process_count;
    open_file *open;
    process *processes;
} world;

/* False for lack of memory, which leaves `out` empty. */
bool ortet__world_copy(world *out, const world *from);
void ortet__world_release(world *self);

/* Functions below return an errno value, on the terms of tree.h. */

/* Adds a process at the guest's golden image, with "/" as descriptor 3, and mounts its files. */
int ortet__process_start(world *self, executable *guest);

/* Opens those of descriptors 0 to 2 that are closed. */
int ortet__process_open_streams(world *self, process *owner);

/* NULL if the descriptor is not open. Valid until a file is next opened. */
open_file *ortet__descriptor(const world *self, const process *owner, uint64_t fd);

/* The lowest closed descriptor from `lowest` up, or MAX_DESCRIPTORS. */
uint32_t ortet__descriptor_vacant(const process *owner, uint32_t lowest);

/* `fd` must be closed. */
int ortet__descriptor_open(world *self, process *owner, uint32_t fd, const open_file *file);
int ortet__descriptor_close(world *self, process *owner, uint64_t fd);

/* Closes `to` first, unless it is `from`. */
int ortet__descriptor_copy(world *self, process *owner, uint64_t from, uint64_t to);

#endif
