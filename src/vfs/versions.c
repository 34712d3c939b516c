/* Open files of the host. A mirror that is open has a version, and stands for that file whatever
 * becomes of its path; see private.h. */
#include "vfs/versions.h"

#include <errno.h>

#include "vfs/mirror.h"
#include "vfs/private.h"

static int ask_version(uint64_t *out, vfs *self, vnode node, unsigned mode) {
    ortet_span answer;
    int failure =
        ortet__mirror_ask(&answer, self, node, (host_query){.operation = HOST_OPEN, .mode = mode});
    if (failure || answer.length != sizeof *out)
        return failure ? failure : EIO;
    memcpy(out, answer.data, sizeof *out);
    return 0;
}

int ortet__mirror_is_current(bool *out, vfs *self, vnode node) {
    uint64_t version = 0;
    int failure = vfs_inode(self, node)->version ? ask_version(&version, self, node, 0) : 0;
    *out = !failure;
    return failure == ESTALE || failure == ENOENT ? 0 : failure;
}

int ortet__vfs_pin(uint64_t *version, vfs *self, place *at, bool reads, bool writes) {
    bool writes_through = writes && vfs_mount(self, at->node.mount)->kind == MOUNT_WRITABLE;
    unsigned mode =
        (writes_through ? HOST_OPEN_WRITE : 0U) | (reads || !writes_through ? HOST_OPEN_READ : 0U);
    int failure = ask_version(version, self, at->node, mode);
    if (failure != ESTALE)
        return failure;
    /* It is open already, and has been replaced since it was found. */
    mount *home = ortet__mount_edit(self, at->node.mount);
    if (!home || ortet__mirror_drop(home, at->node.number))
        return ENOMEM;
    failure = ortet__mirror_lookup(&at->node, self, at->folder, place_name(at), true);
    if (failure || !at->node.number || vfs_inode(self, at->node)->type != INODE_FILE)
        return failure ? failure : ENOENT;
    return ask_version(version, self, at->node, mode);
}

int ortet__vfs_set_version(vfs *self, vnode node, uint64_t version) {
    if (vfs_inode(self, node)->version == version)
        return 0;
    tree *home = ortet__vfs_edit(self, node.mount);
    inode *file = home ? ortet__tree_edit(home, node.number) : NULL;
    if (file)
        file->version = version;
    return file ? 0 : ENOMEM;
}

int ortet__vfs_unpin(vfs *self, vnode node) {
    ortet__vfs_tell(self, node, HOST_CLOSE, (ortet_span){0});
    return ortet__vfs_set_version(self, node, 0);
}

int ortet__vfs_with_version(vfs *self, vnode node, int (*use)(vfs *, vnode, void *), void *user) {
    const inode *file = vfs_inode(self, node);
    uint64_t version = 0;
    int failure = file->mirrors && file->type == INODE_FILE && file->size && !file->version
                      ? ask_version(&version, self, node, HOST_OPEN_READ)
                      : 0;
    if (failure || !version)
        return failure ? failure : use(self, node, user);
    failure = ortet__vfs_set_version(self, node, version);
    if (!failure)
        failure = ortet__vfs_refresh(self, node);
    if (!failure)
        failure = use(self, node, user);
    return failure == ENOMEM || ortet__vfs_unpin(self, node) ? ENOMEM : failure;
}

int ortet__vfs_lock(ortet_span *answer, vfs *self, vnode node, host_lock wanted, bool only_tests,
                    ortet_span held) {
    host_query query = {.operation = HOST_LOCK,
                        .offset = wanted.start,
                        .length = wanted.end,
                        .mode = wanted.type | (wanted.is_flock ? HOST_LOCK_FLOCK : 0U) |
                                (only_tests ? HOST_LOCK_TEST : 0U),
                        .data = held};
    return ortet__mirror_ask(answer, self, node, query);
}

void ortet__vfs_tell(vfs *self, vnode node, host_operation operation, ortet_span data) {
    host_query query = {.operation = operation,
                        .mount = vfs_mount(self, node.mount)->path,
                        .data = data,
                        .file = {node.number, vfs_inode(self, node)->version}};
    if (self->line)
        (void)self->line->ask(self->line, &(ortet_span){0}, &query);
}
