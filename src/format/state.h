/* Worlds and settings as sections. A snapshot file holds a whole world; a journal also holds a
 * world's difference from an earlier one. See docs/formats.md. */
#ifndef ORTET_FORMAT_STATE_H
#define ORTET_FORMAT_STATE_H

#include "base/clock.h"
#include "runtime/pins.h"
#include "sandbox/sandbox.h"

enum { PAGES_IN_SECTION = 64 };

/* The bits that describe an open file. */
enum {
    STORED_IN_USE = 1,
    STORED_READABLE = 2,
    STORED_WRITABLE = 4,
    STORED_APPENDS = 8,
    STORED_NONBLOCKING = 16,
    STORED_PREOPENED = 32
};

static inline void xor_page(uint8_t *restrict to, const uint8_t *restrict a,
                            const uint8_t *restrict b) {
    for (size_t i = 0; i < PAGE; i++)
        to[i] = a[i] ^ b[i];
}

/* What a process's memory is stored against: its image in `before`, if it is there. Only a shell
 * that has ended and begun anew is smaller than that. */
static inline image *reference_for(const world *before, const struct executable *loaded,
                                   size_t size) {
    for (uint32_t i = 0; before && i < before->process_count; i++)
        if (before->processes[i].executable == loaded && before->processes[i].memory->size <= size)
            return before->processes[i].memory;
    return loaded->supply.golden;
}

/* ---- state_write.c. `before` may be NULL, and then equal worlds give equal sections. */

void ortet__world_pack(packer *out, const world *now, const world *before);
void ortet__files_pack(packer *out, const vfs *now, const vfs *before);

/* Limits, randomness and the environment, into the section's body. */
void ortet__settings_write(buffer *out, const struct settings *settings);

/* `paused` may be NULL. False for lack of memory. */
bool ortet__state_hash(fingerprint *out, const world *state, const paused_run *paused);

/* ---- state_read.c. The sections are hostile. After a failure `out` is still to be released. */

/* The loaded guests that a file has named, as a list of pointers. */
guest *ortet__guest_by_id(const buffer *guests, digest id);

void ortet__world_unpack(world *out, unpacker *in, const world *before, const buffer *guests);

/* Only the files, for which no guest is needed. Returns the bytes of memory that were left out. */
uint64_t ortet__world_unpack_files(world *out, unpacker *in);

/* Applies what ortet__files_pack wrote to `state`. */
void ortet__files_unpack(world *state, unpacker *in, const buffer *guests);

/* The limits at the start of stored settings, lowered to `most` unless that is NULL. */
ortet_limits ortet__stored_limits(reader *in, const ortet_limits *most);

/* The settings of a new tenant, with limits no higher than `in->most`. Zero after a failure. */
void ortet__settings_read(struct settings *out, unpacker *in, reader *from, ortet_runtime *runtime);

/* ---- state_unix.c: what guests/process_abi.h adds to a world. It comes after the processes. */

void ortet__unix_pack(packer *out, const world *state);

/* Counts the open files that it refers to as descriptors are counted. */
void ortet__unix_unpack(world *state, unpacker *in);

/* ---- state_open.c: locks, and the rest of open files. It comes last in a world. */

void ortet__held_pack(packer *out, const world *state);
void ortet__held_unpack(world *state, unpacker *in);

/* Gives an open file's version to its mirror. Returns an errno value. */
int ortet__restore_version(vfs *files, const open_file *file);

/* ---- stored_run.c. What is read is hostile, and a failure shows in `in`. */

/* A run's event log and its calls have bounds of their own, beside the limit on memory. */
static inline uint64_t most_run_bytes(const ortet_limits *most) {
    return time_add(most->memory, (uint64_t)512 << 20);
}

void ortet__spec_write(buffer *out, const run_spec *spec);
run_spec *ortet__spec_read(unpacker *in, reader *from, guest *target);

/* Of a run that has ended, only the calls that its result lists. */
void ortet__table_write(buffer *out, const call_table *table, bool is_paused);
void ortet__table_read(call_table *out, unpacker *in, reader *from, bool is_paused);

void ortet__allowance_write(buffer *out, const allowance *left);
allowance ortet__allowance_read(reader *from, const ortet_limits *most);

void ortet__pause_pack(packer *out, const paused_run *paused);

/* Follows it, if the run began under other limits than those `stored` in the settings. */
void ortet__pause_limits_pack(packer *out, const paused_run *paused, const ortet_limits *stored);

/* NULL if no run is paused; else to be released, even after a failure. With no `guests` the run can
 * only be looked at. */
paused_run *ortet__pause_unpack(unpacker *in, const buffer *guests, const ortet_limits *stored);

#endif
