/* A world as sections. */
#include "image/image_state.h"
#include "vfs/baselines.h"
#include "vfs/mount_state.h"
#include "vfs/tree_state.h"
#include "world/private.h"

static void write_open_file(buffer *out, const open_file *file) {
    if (!file->users) {
        buffer_add_u8(out, 0);
        return;
    }
    buffer_add_u8(out, (uint8_t)(STORED_IN_USE | (file->readable ? STORED_READABLE : 0) |
                                 (file->writable ? STORED_WRITABLE : 0) |
                                 (file->appends ? STORED_APPENDS : 0) |
                                 (file->nonblocking ? STORED_NONBLOCKING : 0) |
                                 (file->preopened ? STORED_PREOPENED : 0)));
    buffer_add_u8(out, file->device);
    buffer_add_u32(out, file->node.mount);
    buffer_add_u64(out, file->node.number);
    buffer_add_u64(out, file->offset);
    buffer_add_u8(out, file->cursor_length);
    ortet__buffer_add(out, file->cursor, file->cursor_length);
}

static void pack_open_files(packer *out, const world *state) {
    uint32_t count = state->open_count;
    while (count && !state->open[count - 1].users)
        count--;
    buffer_add_u32(&out->body, count);
    for (uint32_t i = 0; i < count; i++)
        write_open_file(&out->body, &state->open[i]);
    ortet__pack(out, "OPEN");
}

/* Contents are differences in themselves. The rest is stored against the earlier table's bytes, or
 * not at all if it is the very same table. */
static void pack_mounts(packer *out, const vfs *now, const vfs *before) {
    if (!before || !ortet__mounts_hold_changes(before)) {
        ortet__mounts_write(&out->body, now, NULL);
        ortet__pack(out, "MNTS");
        return;
    }
    buffer table = {0}, earlier = {0};
    if (now->mounts != before->mounts) {
        ortet__mounts_write(&table, now, before);
        ortet__mounts_write(&earlier, before, before);
        out->body.failed |= table.failed || earlier.failed;
        ortet__add_difference(&out->body, buffer_span(&table), buffer_span(&earlier));
    }
    FREE_BUFFERS(&table, &earlier);
    ortet__pack(out, "MDIF");
}

void ortet__files_pack(packer *out, const vfs *now, const vfs *before) {
    ortet__tree_save(&out->body, &now->own, before ? &before->own : NULL);
    ortet__pack(out, "TREE");
    pack_mounts(out, now, before);
    if (now->baselines.entries && !out->only_hashes) {
        ortet__baselines_write(&out->body, &now->baselines, before ? &before->baselines : NULL);
        ortet__pack(out, "SEEN");
    }
}

static void pack_process(packer *out, const world *now, uint32_t index, const world *before) {
    const process *each = &now->processes[index];
    buffer *fields = &out->body;
    uint32_t descriptors = each->descriptor_count;
    while (descriptors && !each->descriptors[descriptors - 1])
        descriptors--;
    ortet__buffer_add(fields, &each->executable->id, sizeof(digest));
    buffer_add_u64(fields, each->memory->size);
    buffer_add_u64(fields, each->seed_epoch);
    buffer_add_u64(fields, each->env_epoch);
    buffer_add_u32(fields, each->registers.count);
    ortet__buffer_add(fields, each->registers.bits, each->registers.count * sizeof(uint64_t));
    buffer_add_u32(fields, descriptors);
    ortet__buffer_add(fields, each->descriptors, descriptors * sizeof(uint32_t));
    ortet__pack(out, "PROC");
    ortet__image_pack(out, each->memory,
                      reference_for(before, now, index, each, each->memory->size));
    ortet__list_pack(out, "LINK", &each->links);
}

void ortet__world_pack(packer *out, const world *now, const world *before) {
    ortet__gate_state_pack(out, &now->outside);
    pack_open_files(out, now);
    ortet__files_pack(out, &now->files, before ? &before->files : NULL);
    ortet__list_pack(out, "LIBS", &now->libraries);
    for (uint32_t i = 0; i < now->process_count; i++) {
        if (now->processes[i].parked)
            ortet__parked_pack(out, now, i);
        pack_process(out, now, i, before);
    }
    ortet__lingering_pack(out, now);
    ortet__unix_pack(out, now);
    ortet__held_pack(out, now);
    ortet__sockets_pack(out, now);
    ortet__rlimits_pack(out, now);
}
