/* The section HELD: what open files have beyond OPEN, and the locks on files. A world that has
 * neither has no such section. See docs/formats.md. */
#include <errno.h>
#include <stdlib.h>

#include "vfs/resolve.h"
#include "vfs/versions.h"
#include "world/locks.h"
#include "world/parked.h"
#include "world/private.h"

enum { FILE_BYTES = 22, LOCK_BYTES = 34 };

static bool has_more(const open_file *file) {
    return file->users && (file->sync_flags || file->is_guessed || file->withheld.base ||
                           file->withheld.inheriting || file->version);
}

/* A process is named by its place among the world's, from 1. */
static uint32_t stored_owner(const world *state, const file_lock *held) {
    for (uint32_t i = 0; held->kind == ORTET_LOCK_OF_PROCESS && i < state->process_count; i++)
        if (state->processes[i].lock_owner == held->owner)
            return i + 1;
    return (uint32_t)held->owner;
}

void ortet__held_pack(packer *out, const world *state) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < state->open_count; i++)
        count += has_more(&state->open[i]);
    if (!count && !state->lock_count)
        return;
    buffer *fields = &out->body;
    buffer_add_u32(fields, count);
    for (uint32_t i = 0; i < state->open_count; i++) {
        const open_file *file = &state->open[i];
        if (!has_more(file))
            continue;
        buffer_add_u32(fields, i + 1);
        buffer_add_u8(fields, file->sync_flags);
        buffer_add_u8(fields, file->is_guessed);
        buffer_add_u32(fields, file->withheld.base);
        buffer_add_u32(fields, file->withheld.inheriting);
        buffer_add_u64(fields, file->version);
    }
    buffer_add_u32(fields, state->lock_count);
    for (uint32_t i = 0; i < state->lock_count; i++) {
        const file_lock *each = &state->locks[i];
        buffer_add_u8(fields, each->kind);
        buffer_add_u8(fields, each->type);
        buffer_add_u32(fields, stored_owner(state, each));
        buffer_add_u32(fields, each->node.mount);
        buffer_add_u64(fields, each->node.number);
        buffer_add_u64(fields, each->start);
        buffer_add_u64(fields, each->end);
    }
    ortet__pack(out, "HELD");
}

int ortet__restore_version(vfs *files, const open_file *file) {
    if (!file->version)
        return 0;
    if (!vfs_is_hosted(files, file->node) || vfs_inode(files, file->node)->type != INODE_FILE)
        return EINVAL;
    return ortet__vfs_set_version(files, file->node, file->version);
}

/* These two return an errno value. */
static int read_files(world *state, reader *fields) {
    int failure = 0;
    for (uint32_t left = reader_u32(fields); left && !failure; left--) {
        open_file *file = entry_of(state, reader_u32(fields));
        if (!file || has_more(file))
            return EINVAL;
        file->sync_flags = reader_u8(fields);
        file->is_guessed = reader_u8(fields);
        file->withheld.base = reader_u32(fields);
        file->withheld.inheriting = reader_u32(fields);
        file->version = reader_u64(fields);
        failure = ortet__restore_version(&state->files, file);
    }
    return failure;
}

static bool could_be_held(const world *state, const file_lock *each) {
    const open_file *file = entry_of(state, each->owner);
    if (each->type > ORTET_LOCK_WRITE || each->start >= each->end || each->start > INT64_MAX ||
        (each->end > INT64_MAX && each->end != NO_END))
        return false;
    if (each->kind == ORTET_LOCK_OF_PROCESS)
        return each->owner && each->owner <= state->process_count;
    if (each->kind == LOCK_OF_SHADOW)
        return file && file->writable && !file->device && !file->node.mount;
    return each->kind < LOCK_OF_SHADOW && file && vnode_equals(file->node, each->node);
}

static int read_locks(world *state, reader *fields) {
    uint32_t count = reader_u32(fields);
    if (!count || count > MAX_LOCKS)
        return count ? EINVAL : 0;
    state->locks = calloc(count, sizeof *state->locks);
    if (!state->locks)
        return ENOMEM;
    for (uint32_t i = 0; i < state->process_count; i++)
        state->processes[i].lock_owner = ++state->last_lock_owner;
    for (; state->lock_count < count; state->lock_count++) {
        file_lock *each = &state->locks[state->lock_count];
        each->kind = reader_u8(fields);
        each->type = reader_u8(fields);
        each->owner = reader_u32(fields);
        each->node.mount = reader_u32(fields);
        each->node.number = reader_u64(fields);
        each->start = reader_u64(fields);
        each->end = reader_u64(fields);
        if (!could_be_held(state, each))
            return EINVAL;
        each->pid = each->kind == ORTET_LOCK_OF_PROCESS ? RESIDENT_PID : -1;
        if (each->pid > 0 && state->processes[each->owner - 1].parked)
            each->pid = (int32_t)state->processes[each->owner - 1].parked->head.pid;
    }
    return 0;
}

void ortet__held_unpack(world *state, unpacker *in) {
    uint64_t most = 8 + (uint64_t)state->open_count * FILE_BYTES + (uint64_t)MAX_LOCKS * LOCK_BYTES;
    if (!ortet__unpack_if(in, "HELD", most))
        return;
    int failure = read_files(state, &in->body);
    end_section(in, failure ? failure : read_locks(state, &in->body));
}
