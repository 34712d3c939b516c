/* Keeping a guest's copy of a mapped file in step with the file. */
#include "base/clock.h"
#include "kernel/machine/machine.h"
#include "vfs/contents.h"
#include "vfs/mirror.h"
#include "vfs/resolve.h"

/* Only the bytes that the guest changed are laid over the file's, so processes that write to
 * different parts of one piece lose nothing. `twin` may be NULL. */
static int merge_piece(vfs *files, vnode node, uint64_t offset, char *data, char *twin,
                       size_t length, bool is_stale) {
    bool is_dirty = twin && memcmp(data, twin, length) != 0;
    if (!is_dirty && !is_stale)
        return 0;
    char merged[CHUNK_SIZE];
    int failure = ortet__vfs_read(files, node, offset, merged, &length);
    size_t first = length, end = 0;
    for (size_t i = 0; !failure && is_dirty && i < length; i++) {
        if (data[i] == twin[i])
            continue;
        merged[i] = data[i];
        first = min_u64(first, i);
        end = i + 1;
    }
    if (end) {
        uint64_t written = 0, at = offset + first;
        failure = ortet__vfs_write(&written, files, node, &at,
                                   &(ortet_span){merged + first, end - first}, 1);
    }
    /* Pages that are not written stay shared with the sandbox's forks. */
    if (!failure && memcmp(data, merged, length) != 0)
        memcpy(data, merged, length);
    if (!failure && twin && memcmp(twin, merged, length) != 0)
        memcpy(twin, merged, length);
    return failure;
}

static uint64_t stamp_of(const inode *file) {
    return max_u64(1, file->changed);
}

static int merge(struct kernel *self, const open_file *file, ortet_mapping *mapping) {
    vfs *files = &self->state.files;
    vnode node = file->node;
    char *data = guest_range(caller_memory(self), mapping->data, mapping->size);
    char *twin =
        mapping->twin ? guest_range(caller_memory(self), mapping->twin, mapping->size) : NULL;
    if (!data || (mapping->twin && !twin))
        return EFAULT;
    if (file->device || vfs_inode(files, node)->type != INODE_FILE ||
        vfs_identity(files, node) != mapping->file || !file->readable || (twin && !file->writable))
        return EBADF;
    int failure = ortet__vfs_refresh(files, node);
    if (failure)
        return failure;
    const inode *found = vfs_inode(files, node);
    bool is_stale = stamp_of(found) != mapping->stamp;
    size_t size = min_u64(mapping->size, time_until(found->size, mapping->offset));
    for (size_t at = 0; at < size && !failure; at += CHUNK_SIZE)
        failure = merge_piece(files, node, mapping->offset + at, data + at, twin ? twin + at : NULL,
                              min_u64(CHUNK_SIZE, size - at), is_stale);
    mapping->stamp = failure ? 0 : stamp_of(vfs_inode(files, node));
    return failure;
}

static int fd_merge(struct kernel *self, const uint64_t *args) {
    ortet_mapping mapping;
    if (!guest_read(caller_memory(self), args[1], &mapping, sizeof mapping))
        return EFAULT;
    int failure = merge(self, caller_file(self, args[0]), &mapping);
    (void)guest_write(caller_memory(self), args[1], &mapping, sizeof mapping);
    return failure;
}

const import ortet__mapping_imports[] = {
    {"ortet", "fd_merge", "ii", true, true, SIGNED | ON_FILE, fd_merge}, {0}};
