/* What the files that save and restore a world share. */
#ifndef ORTET_WORLD_PRIVATE_H
#define ORTET_WORLD_PRIVATE_H

#include "world/state.h"

/* The bits that describe an open file. */
enum {
    STORED_IN_USE = 1,
    STORED_READABLE = 2,
    STORED_WRITABLE = 4,
    STORED_APPENDS = 8,
    STORED_NONBLOCKING = 16,
    STORED_PREOPENED = 32
};

/* What a process's memory is stored against: its image in `before`, if it is there. Only a shell
 * that has ended and begun anew is smaller than that. */
static inline image *reference_for(const world *before, const struct executable *loaded,
                                   size_t size) {
    for (uint32_t i = 0; before && i < before->process_count; i++)
        if (before->processes[i].executable == loaded && before->processes[i].memory->size <= size)
            return before->processes[i].memory;
    return loaded->supply.golden;
}

/* ---- state_unix.c: what guests/process_abi.h adds to a world. It comes after the processes. */

void ortet__unix_pack(packer *out, const world *state);

/* Counts the open files that it refers to as descriptors are counted. */
void ortet__unix_unpack(world *state, unpacker *in);

/* ---- state_sockets.c. It comes after HELD. */

void ortet__sockets_pack(packer *out, const world *state);
void ortet__sockets_unpack(world *state, unpacker *in);

/* ---- state_open.c: locks, and the rest of open files. It comes after UNIX. */

void ortet__held_pack(packer *out, const world *state);
void ortet__held_unpack(world *state, unpacker *in);

/* Gives an open file's version to its mirror. Returns an errno value. */
int ortet__restore_version(vfs *files, const open_file *file);

#endif
