#include "vfs/baselines.h"

#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"
#include "vfs/private.h"

enum { BASELINE_COST = 96, MOST_KEY_BYTES = MAX_MOUNT_PATH + MAX_PATH };

/* A key is a guest path, so it outlasts the numbering of mounts. */
typedef struct key_text {
    char text[MOST_KEY_BYTES];
} key_text;

static ortet_span key_of(key_text *room, const vfs *files, uint32_t mount_number,
                         const char *path) {
    char *end = stpcpy(room->text, vfs_mount(files, mount_number)->path);
    *end++ = '/';
    return (ortet_span){room->text, (size_t)(stpcpy(end, path) - room->text)};
}

static int set(baseline_map *self, ortet_span key, const baseline *value) {
    const baseline *known = leaf_value(ortet__map_find(self->entries, key));
    if (known && value ? !memcmp(known, value, sizeof *value) : !known && !value)
        return 0;
    if (!value) {
        if (!ortet__map_remove(&self->entries, key))
            return ENOMEM;
        self->bytes -= BASELINE_COST + key.length;
        return 0;
    }
    uint64_t bytes = self->bytes + (known ? 0 : BASELINE_COST + key.length);
    if (bytes > MOST_BASELINE_BYTES)
        return ENOSPC;
    if (ortet__map_put(&self->entries, key, value, sizeof *value))
        return ENOMEM;
    self->bytes = bytes;
    return 0;
}

/* A CRC, since it can go on from a state of four bytes however the reads are cut. */
void ortet__baseline_sum(baseline *self, ortet_span data) {
    self->sum = ortet__crc32(self->sum, data);
    self->summed += data.length;
}

const baseline *ortet__baseline_find(const vfs *files, uint32_t mount_number, const char *path) {
    key_text room;
    return leaf_value(
        ortet__map_find(files->baselines.entries, key_of(&room, files, mount_number, path)));
}

int ortet__baseline_set(vfs *files, uint32_t mount_number, const char *path,
                        const baseline *value) {
    key_text room;
    return set(&files->baselines, key_of(&room, files, mount_number, path), value);
}

static baseline baseline_of(const inode *file) {
    return (baseline){
        .size = file->size, .modified = file->modified, .mode = file->mode, .type = file->type};
}

static bool is_tracked(const vfs *files, vnode node) {
    return vfs_mount(files, node.mount)->kind == MOUNT_OVERLAY && vfs_inode(files, node)->links;
}

int ortet__baseline_note_read(vfs *files, vnode node, uint64_t offset, ortet_span data) {
    if (!is_tracked(files, node))
        return 0;
    const char *path = ortet__mirror_path(files, node);
    const baseline *known = ortet__baseline_find(files, node.mount, path);
    baseline next = known && !(known->flags & BASELINE_RENEWABLE)
                        ? *known
                        : baseline_of(vfs_inode(files, node));
    next.flags |= BASELINE_READ;
    uint64_t end = min_u64(time_add(offset, data.length), next.size);
    if (end > next.summed && offset <= next.summed)
        ortet__baseline_sum(&next,
                            (ortet_span){data.data + (next.summed - offset), end - next.summed});
    else if (end > offset && offset > next.summed)
        next.flags |= BASELINE_SKIPPED;
    return ortet__baseline_set(files, node.mount, path, &next);
}

int ortet__baseline_note_claim(vfs *files, vnode node) {
    if (!is_tracked(files, node))
        return 0;
    const char *path = ortet__mirror_path(files, node);
    const baseline *known = ortet__baseline_find(files, node.mount, path);
    baseline first = baseline_of(vfs_inode(files, node));
    if (known && (known->type == first.type || !(known->flags & BASELINE_RENEWABLE)))
        return 0;
    return ortet__baseline_set(files, node.mount, path, &first);
}

int ortet__baselines_age(vfs *files, uint32_t mount_number) {
    key_text room;
    ortet_span key = key_of(&room, files, mount_number, "");
    size_t prefix = key.length;
    int failure = 0;
    for (const map_leaf *leaf;
         !failure && (leaf = ortet__map_next(files->baselines.entries, &key)) &&
         leaf->key_length > prefix && !memcmp(leaf_key(leaf).data, room.text, prefix);) {
        baseline aged = *(const baseline *)leaf_value(leaf);
        aged.flags |= BASELINE_RENEWABLE;
        key.length = leaf->key_length;
        memcpy(room.text, leaf_key(leaf).data, key.length);
        failure = set(&files->baselines, key, &aged);
    }
    return failure;
}

void ortet__baselines_clear(baseline_map *self) {
    ortet__map_release(self->entries);
    *self = (baseline_map){0};
}

/* ---- As bytes; see docs/formats.md. */

static void write_entry(buffer *out, ortet_span key, const baseline *value) {
    buffer_add_u32(out, (uint32_t)key.length);
    ortet__buffer_add(out, key.data, key.length);
    buffer_add_u8(out, value ? value->type : 0);
    if (!value)
        return;
    buffer_add_u8(out, value->flags);
    buffer_add_u32(out, value->mode);
    buffer_add_u64(out, value->size);
    buffer_add_u64(out, value->modified);
    buffer_add_u64(out, value->summed);
    buffer_add_u32(out, value->sum);
}

void ortet__baselines_write(buffer *out, const baseline_map *now, const baseline_map *before) {
    const map_node *old = before ? before->entries : NULL;
    buffer_add_u8(out, old != NULL);
    EACH_UNSHARED_LEAF (leaf, old, now->entries)
        if (!ortet__map_find(now->entries, leaf_key(leaf)))
            write_entry(out, leaf_key(leaf), NULL);
    EACH_UNSHARED_LEAF (leaf, now->entries, old)
        write_entry(out, leaf_key(leaf), leaf_value(leaf));
}

static int read_entry(baseline_map *self, reader *in) {
    ortet_span key = reader_take(in, reader_u32(in));
    baseline value = {.type = reader_u8(in)};
    if (value.type) {
        value.flags = reader_u8(in);
        value.mode = reader_u32(in) & 07777;
        value.size = reader_u64(in);
        value.modified = reader_u64(in);
        value.summed = reader_u64(in);
        value.sum = reader_u32(in);
    }
    if (in->failed || key.length >= MOST_KEY_BYTES || memchr(key.data, 0, key.length) ||
        value.type > INODE_LINK || value.flags >= 2 * BASELINE_RENEWABLE ||
        value.summed > value.size)
        return EINVAL;
    return set(self, key, value.type ? &value : NULL);
}

int ortet__baselines_read(baseline_map *self, reader *in) {
    uint8_t is_difference = reader_u8(in);
    int failure = is_difference > 1 ? EINVAL : 0;
    if (!is_difference)
        ortet__baselines_clear(self);
    while (!failure && in->left)
        failure = read_entry(self, in);
    return failure;
}
