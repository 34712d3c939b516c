#include "vfs/vfs.h"

#include <errno.h>
#include <stdlib.h>

#include "base/buffer.h"

/* 2026-01-01, the date of the system's own folders. */
#define FIRST_TIME UINT64_C(1767225600000000000)

static int add_fixed(uint64_t *out, tree *own, uint64_t folder, const char *name, device which) {
    int failure = ortet__tree_create(out, own, folder, ortet_text(name),
                                     which ? INODE_DEVICE : INODE_FOLDER, which ? 0666 : 0755);
    inode *node = failure ? NULL : ortet__tree_edit(own, *out);
    if (!node)
        return ENOMEM;
    node->fixed = true;
    node->device = (uint8_t)which;
    return 0;
}

int ortet__vfs_init(vfs *self) {
    static const struct {
        const char *name;
        device which;
    } devices[] = {{"null", DEVICE_NULL},      {"zero", DEVICE_ZERO},   {"random", DEVICE_RANDOM},
                   {"urandom", DEVICE_RANDOM}, {"stdin", DEVICE_STDIN}, {"stdout", DEVICE_STDOUT},
                   {"stderr", DEVICE_STDERR}};
    self->mounts = NULL;
    uint64_t folder = 0, made = 0;
    vnode home;
    bool failed = ortet__tree_init(&self->own);
    self->own.now = FIRST_TIME;
    failed =
        failed || ortet__vfs_make_folders(&home, self, ROOT_VNODE, ortet_text(HOME_FOLDER)) ||
        ortet__tree_create(&made, &self->own, ROOT_INODE, ortet_text("tmp"), INODE_FOLDER, 01777) ||
        add_fixed(&made, &self->own, ROOT_INODE, "opt", DEVICE_NONE) ||
        add_fixed(&folder, &self->own, ROOT_INODE, "dev", DEVICE_NONE);
    for (size_t i = 0; i < COUNT_OF(devices) && !failed; i++)
        failed = add_fixed(&made, &self->own, folder, devices[i].name, devices[i].which);
    return failed ? ENOMEM : 0;
}

vfs ortet__vfs_share(const vfs *self) {
    if (self->mounts)
        ref_take(&self->mounts->refs);
    return (vfs){tree_share(&self->own), self->mounts};
}

static void release_mounts(mount_table *mounts) {
    if (mounts && ref_drop(&mounts->refs))
        free(mounts);
}

void ortet__vfs_release(vfs *self) {
    tree_release(&self->own);
    release_mounts(self->mounts);
    self->mounts = NULL;
}

int ortet__vfs_mount(vfs *self, const char *name, archive *files) {
    uint32_t count = self->mounts ? self->mounts->count : 0;
    uint64_t folder = ortet__tree_lookup(&self->own, ROOT_INODE, ortet_text("opt"));
    if (count == MAX_MOUNTS || ortet__tree_lookup(&self->own, folder, ortet_text(name)))
        return count == MAX_MOUNTS ? ENOSPC : EEXIST;
    mount_table *mounts = malloc(sizeof *mounts + (count + 1) * sizeof(mount));
    if (!mounts)
        return ENOMEM;
    atomic_init(&mounts->refs, 1);
    mounts->count = count + 1;
    if (count)
        memcpy(mounts->entries, self->mounts->entries, count * sizeof(mount));
    mounts->entries[count].files = files;
    release_mounts(self->mounts);
    self->mounts = mounts;
    uint64_t limit = self->own.limit;
    self->own.limit = UINT64_MAX;
    int failure = add_fixed(&mounts->entries[count].covers, &self->own, folder, name, DEVICE_NONE);
    self->own.limit = limit;
    return failure;
}

int ortet__vfs_check_writable(const vfs *self, vnode node) {
    return node.mount || vfs_inode(self, node)->fixed ? EROFS : 0;
}

static int check_vacant(const vfs *self, const place *at, inode_type type) {
    if (at->node.number)
        return EEXIST;
    if (!vfs_inode(self, at->folder)->links || (at->must_be_folder && type != INODE_FOLDER))
        return ENOENT;
    return ortet__vfs_check_writable(self, at->folder);
}

int ortet__vfs_create(vfs *self, place *at, inode_type type, unsigned mode) {
    int failure = check_vacant(self, at, type);
    return failure ? failure
                   : ortet__tree_create(&at->node.number, &self->own, at->folder.number,
                                        place_name(at), type, mode);
}

int ortet__vfs_symlink(vfs *self, place *at, ortet_span target) {
    if (target.length == 0 || target.length >= MAX_PATH)
        return target.length ? ENAMETOOLONG : ENOENT;
    if (memchr(target.data, 0, target.length))
        return EINVAL;
    int failure = ortet__vfs_create(self, at, INODE_LINK, 0777);
    if (failure)
        return failure;
    failure = ortet__tree_write(&self->own, at->node.number, 0, target);
    if (failure == ENOSPC && ortet__tree_unlink(&self->own, at->folder.number, place_name(at)))
        return ENOMEM;
    return failure;
}

int ortet__vfs_link(vfs *self, vnode existing, const place *at) {
    int failure = check_vacant(self, at, INODE_FILE);
    if (failure)
        return failure;
    if (ortet__vfs_check_writable(self, existing))
        return EXDEV;
    if (vfs_inode(self, existing)->type == INODE_FOLDER)
        return EPERM;
    return ortet__tree_link(&self->own, at->folder.number, place_name(at), existing.number);
}

/* Whether the name may be taken away from its file. */
static int check_movable(const vfs *self, const place *at) {
    if (!at->node.number)
        return ENOENT;
    if (!at->name_length)
        return EBUSY;
    int failure = ortet__vfs_check_writable(self, at->folder);
    return failure ? failure : ortet__vfs_check_writable(self, at->node);
}

static int check_removable(const vfs *self, const place *at, bool is_folder) {
    int failure = check_movable(self, at);
    if (failure)
        return failure;
    if (is_folder != (vfs_inode(self, at->node)->type == INODE_FOLDER))
        return is_folder ? ENOTDIR : EISDIR;
    ortet_span first;
    return is_folder && ortet__tree_next(&self->own, at->node.number, NULL, &first) ? ENOTEMPTY : 0;
}

int ortet__vfs_remove(vfs *self, const place *at, bool is_folder) {
    int failure = check_removable(self, at, is_folder);
    return failure ? failure : ortet__tree_unlink(&self->own, at->folder.number, place_name(at));
}

static bool is_within(const tree *own, uint64_t folder, uint64_t ancestor) {
    for (uint64_t previous = 0; folder != previous;
         folder = ortet__tree_inode(own, previous = folder)->parent)
        if (folder == ancestor)
            return true;
    return false;
}

int ortet__vfs_rename(vfs *self, const place *from, const place *to) {
    int failure = check_movable(self, from);
    if (failure || (to->node.mount == from->node.mount && to->node.number == from->node.number))
        return failure;
    inode_type type = vfs_inode(self, from->node)->type;
    failure = to->node.number ? check_removable(self, to, type == INODE_FOLDER)
                              : check_vacant(self, to, type);
    if (failure)
        return failure;
    tree *own = &self->own;
    if (type == INODE_FOLDER && is_within(own, to->folder.number, from->node.number))
        return EINVAL;
    /* Both names exist for a moment, so only the difference in their lengths is charged. */
    if (!to->node.number && to->name_length > from->name_length &&
        own->used + to->name_length - from->name_length > own->limit)
        return ENOSPC;
    uint64_t limit = own->limit;
    own->limit = UINT64_MAX;
    bool failed = (to->node.number && ortet__tree_unlink(own, to->folder.number, place_name(to))) ||
                  ortet__tree_link(own, to->folder.number, place_name(to), from->node.number) ||
                  ortet__tree_unlink(own, from->folder.number, place_name(from));
    own->limit = limit;
    return failed ? ENOMEM : 0;
}

int ortet__vfs_make_folders(vnode *out, vfs *self, vnode start, ortet_span path) {
    if (path.length >= MAX_PATH)
        return ENAMETOOLONG;
    *out = path.length && path.data[0] == '/' ? ROOT_VNODE : start;
    for (size_t at = 0; at < path.length; at++) {
        ortet_span name = {path.data + at, 0};
        for (; at < path.length && path.data[at] != '/'; at++)
            name.length++;
        if (!name.length)
            continue;
        place next;
        int failure = ortet__vfs_resolve(&next, self, *out, name, true);
        if (!failure && !next.node.number)
            failure = ortet__vfs_create(self, &next, INODE_FOLDER, 0755);
        if (failure || vfs_inode(self, next.node)->type != INODE_FOLDER)
            return failure ? failure : ENOTDIR;
        *out = next.node;
    }
    return 0;
}

int ortet__vfs_empty_folder(vfs *self, vnode top) {
    /* Always at a folder's first entry, so the way back up needs no stack. */
    for (place at = {.folder = top};;) {
        int failure = ortet__vfs_check_writable(self, at.folder);
        if (failure)
            return failure;
        ortet_span name, inner;
        at.node = (vnode){0, ortet__tree_next(&self->own, at.folder.number, NULL, &name)};
        if (!at.node.number && at.folder.number == top.number)
            return 0;
        if (!at.node.number) {
            at.folder.number = vfs_inode(self, at.folder)->parent;
            continue;
        }
        bool is_folder = vfs_inode(self, at.node)->type == INODE_FOLDER;
        if (is_folder && ortet__tree_next(&self->own, at.node.number, NULL, &inner)) {
            at.folder = at.node;
            continue;
        }
        at.name_length = name.length;
        memcpy(at.name, name.data, name.length);
        failure = ortet__vfs_remove(self, &at, is_folder);
        if (failure)
            return failure;
    }
}
