/* What the files that save and restore a world share. */
#ifndef ORTET_WORLD_PRIVATE_H
#define ORTET_WORLD_PRIVATE_H

#include <errno.h>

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

/* NULL unless the entry, as a descriptor holds it, is in use. */
static inline open_file *entry_of(const world *state, uint64_t entry) {
    bool is_used = entry && entry <= state->open_count && state->open[entry - 1].users;
    return is_used ? &state->open[entry - 1] : NULL;
}

/* Finishes a section whose body was read with this errno value. */
static inline void end_section(unpacker *in, int failure) {
    if (failure == ENOMEM)
        unpack_out_of_memory(in);
    in->body.failed |= failure != 0;
    (void)ortet__unpack_done(in);
}

/* Of the first `count` processes, the memory of the last that is the child's sibling, its parent or
 * its guest's resident; or else the golden image. It may be larger than the child's. */
image *ortet__nearest_kin(const world *state, uint32_t count, const process *child);

/* What a process's memory is stored against: its image in `before`, if it is there. Only a shell
 * that has ended and begun anew is smaller than that. It comes after `count` others in `now`. */
static inline image *reference_for(const world *before, const world *now, uint32_t count,
                                   const process *each, size_t size) {
    const process *same =
        before ? ortet__process_like(before, each->executable, each->parked) : NULL;
    if (same && same->memory->size <= size)
        return same->memory;
    return each->inherited ? ortet__nearest_kin(now, count, each) : each->executable->supply.golden;
}

/* ---- libraries.c. The world's LIBS comes before any process's LINK. */

/* Writes a section only if the list has something. */
void ortet__list_pack(packer *out, const char *tag, const buffer *list);
void ortet__libraries_unpack(world *state, unpacker *in);
void ortet__links_unpack(process *owner, unpacker *in, const world *state);

/* ---- state_parked.c: background processes, which come after the residents. */

void ortet__parked_pack(packer *out, const world *state, uint32_t index);

/* NULL if there is no such section, or after a failure. It counts an open file that it holds. */
parked_record *ortet__parked_unpack(struct executable **own, world *state, unpacker *in,
                                    const buffer *guests);

/* It comes right after the processes. */
void ortet__lingering_pack(packer *out, const world *state);
void ortet__lingering_unpack(world *state, unpacker *in);

/* ---- state_unix.c: what guests/process_abi.h adds to a world. It comes after the processes. */

void ortet__unix_pack(packer *out, const world *state);

/* Counts the open files that it refers to as descriptors are counted. */
void ortet__unix_unpack(world *state, unpacker *in);

/* ---- state_sockets.c. It comes after HELD. */

void ortet__sockets_pack(packer *out, const world *state);
void ortet__sockets_unpack(world *state, unpacker *in);

/* ---- rlimits.c. It comes after SOCK. */

void ortet__rlimits_pack(packer *out, const world *state);
void ortet__rlimits_unpack(world *state, unpacker *in);

/* ---- state_open.c: locks, and the rest of open files. It comes after UNIX. */

void ortet__held_pack(packer *out, const world *state);
void ortet__held_unpack(world *state, unpacker *in);

/* Gives an open file's version to its mirror. Returns an errno value. */
int ortet__restore_version(vfs *files, const open_file *file);

#endif
