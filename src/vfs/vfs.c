#include "vfs/vfs.h"

#include <errno.h>

#include "base/text.h"
#include "vfs/baselines.h"
#include "vfs/private.h"

/* 2026-01-01, the date of the system's own folders. */
#define FIRST_TIME UINT64_C(1767225600000000000)

int ortet__add_fixed(uint64_t *out, tree *own, uint64_t folder, const char *name, device which) {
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
    *self = (vfs){0};
    uint64_t folder = 0, made = 0;
    vnode home;
    bool failed = ortet__tree_init(&self->own);
    self->own.now = FIRST_TIME;
    failed =
        failed || ortet__vfs_make_folders(&home, self, ROOT_VNODE, ortet_text(HOME_FOLDER)) ||
        ortet__tree_create(&made, &self->own, ROOT_INODE, ortet_text("tmp"), INODE_FOLDER, 01777) ||
        ortet__add_fixed(&made, &self->own, ROOT_INODE, "opt", DEVICE_NONE) ||
        ortet__add_fixed(&folder, &self->own, ROOT_INODE, "dev", DEVICE_NONE);
    for (size_t i = 0; i < COUNT_OF(devices) && !failed; i++)
        failed = ortet__add_fixed(&made, &self->own, folder, devices[i].name, devices[i].which);
    failed =
        failed ||
        ortet__tree_create(&made, &self->own, folder, ortet_text("shm"), INODE_FOLDER, 01777) ||
        ortet__add_fixed(&made, &self->own, ROOT_INODE, "proc", DEVICE_NONE) ||
        ortet__tree_create(&folder, &self->own, ROOT_INODE, ortet_text("var"), INODE_FOLDER,
                           0755) ||
        ortet__tree_create(&made, &self->own, folder, ortet_text("tmp"), INODE_FOLDER, 01777);
    return failed ? ENOMEM : 0;
}

vfs ortet__vfs_share(const vfs *self) {
    if (self->mounts)
        ref_take(&self->mounts->refs);
    (void)map_share(self->baselines.entries);
    return (vfs){
        .own = tree_share(&self->own), .baselines = self->baselines, .mounts = self->mounts};
}

void ortet__vfs_release(vfs *self) {
    tree_release(&self->own);
    ortet__baselines_clear(&self->baselines);
    ortet__mount_table_release(self->mounts);
    self->mounts = NULL;
}

int ortet__vfs_check_writable(const vfs *self, vnode node) {
    if (!node.mount)
        return vfs_inode(self, node)->fixed ? EROFS : 0;
    const mount *home = vfs_mount(self, node.mount);
    if (home->kind != MOUNT_WRITABLE && home->kind != MOUNT_OVERLAY)
        return EROFS;
    return home->covers ? 0 : ESTALE;
}

static int check_vacant(const vfs *self, const place *at, inode_type type) {
    if (at->node.number)
        return EEXIST;
    if (!vfs_inode(self, at->folder)->links || (at->must_be_folder && type != INODE_FOLDER))
        return ENOENT;
    return ortet__vfs_check_writable(self, at->folder);
}

int ortet__plain_create(tree *home, place *at, inode_type type, unsigned mode, ortet_span target) {
    if (!tree_has_room(home, INODE_COST + ENTRY_COST + at->name_length + target.length))
        return ENOSPC;
    int failure =
        ortet__tree_create(&at->node.number, home, at->folder.number, place_name(at), type, mode);
    return failure ? failure : ortet__tree_write(home, at->node.number, 0, target);
}

static int create(vfs *self, place *at, inode_type type, unsigned mode, ortet_span target) {
    int failure = check_vacant(self, at, type);
    if (failure)
        return failure;
    return at->folder.mount ? ortet__hosted_create(self, at, type, mode, target)
                            : ortet__plain_create(ortet__vfs_edit(self, 0), at, type, mode, target);
}

int ortet__vfs_create(vfs *self, place *at, inode_type type, unsigned mode) {
    return create(self, at, type, mode, ortet_text(""));
}

int ortet__vfs_symlink(vfs *self, place *at, ortet_span target) {
    if (target.length == 0 || target.length >= MAX_PATH)
        return target.length ? ENAMETOOLONG : ENOENT;
    if (memchr(target.data, 0, target.length))
        return EINVAL;
    return create(self, at, INODE_LINK, 0777, target);
}

int ortet__vfs_link(vfs *self, vnode existing, const place *at) {
    int failure = check_vacant(self, at, INODE_FILE);
    if (failure)
        return failure;
    if (existing.mount != at->folder.mount || ortet__vfs_check_writable(self, existing))
        return EXDEV;
    if (vfs_inode(self, existing)->type == INODE_FOLDER)
        return EPERM;
    return existing.mount ? ortet__hosted_link(self, existing, at)
                          : ortet__tree_link(ortet__vfs_edit(self, 0), at->folder.number,
                                             place_name(at), existing.number);
}

static bool is_within(const tree *home, uint64_t folder, uint64_t ancestor) {
    for (uint64_t previous = 0; folder != previous;
         folder = ortet__tree_inode(home, previous = folder)->parent)
        if (folder == ancestor)
            return true;
    return false;
}

static bool holds_mount(const vfs *self, vnode node) {
    if (vfs_inode(self, node)->type != INODE_FOLDER)
        return false;
    if (node.mount)
        return node.number == ROOT_INODE ||
               (is_mirror(self, node) &&
                ortet__leads_to_mount(self, node.mount, ortet__mirror_path(self, node)));
    for (uint32_t i = 1; i <= vfs_mount_count(self); i++)
        if (is_within(&self->own, vfs_mount(self, i)->covers, node.number))
            return true;
    return false;
}

int ortet__vfs_check_movable(const vfs *self, const place *at) {
    if (!at->node.number)
        return ENOENT;
    if (!at->name_length)
        return EBUSY;
    int failure = ortet__vfs_check_writable(self, at->folder);
    if (!failure)
        failure = ortet__vfs_check_writable(self, at->node);
    return !failure && holds_mount(self, at->node) ? EBUSY : failure;
}

static int check_removable(vfs *self, const place *at, bool is_folder) {
    int failure = ortet__vfs_check_movable(self, at);
    if (failure)
        return failure;
    if (is_folder != (vfs_inode(self, at->node)->type == INODE_FOLDER))
        return is_folder ? ENOTDIR : EISDIR;
    if (!is_folder)
        return 0;
    folder_entry first;
    failure = ortet__vfs_next(&first, self, at->node, NULL);
    return !failure && first.identity ? ENOTEMPTY : failure;
}

int ortet__vfs_remove(vfs *self, const place *at, bool is_folder) {
    int failure = check_removable(self, at, is_folder);
    if (failure)
        return failure;
    return at->folder.mount ? ortet__hosted_remove(self, at)
                            : ortet__tree_unlink(&self->own, at->folder.number, place_name(at));
}

int ortet__plain_rename(tree *home, const place *from, const place *to) {
    /* Both names exist for a moment, so only the difference in their lengths is charged. */
    if (!to->node.number && to->name_length > from->name_length &&
        !tree_has_room(home, to->name_length - from->name_length))
        return ENOSPC;
    uint64_t limit = home->limit;
    home->limit = UINT64_MAX;
    bool failed =
        (to->node.number && ortet__tree_unlink(home, to->folder.number, place_name(to))) ||
        ortet__tree_link(home, to->folder.number, place_name(to), from->node.number) ||
        ortet__tree_unlink(home, from->folder.number, place_name(from));
    home->limit = limit;
    return failed ? ENOMEM : 0;
}

/* The host's names of one file each have a mirror. In an overlay they part on the first change. */
static bool is_same_file(const vfs *self, vnode a, vnode b) {
    return vnode_equals(a, b) ||
           (a.mount && a.mount == b.mount && b.number &&
            vfs_mount(self, a.mount)->kind == MOUNT_WRITABLE && vfs_inode(self, a)->links > 1 &&
            vfs_identity(self, a) == vfs_identity(self, b));
}

/* Failures come in Linux's order, which programs such as mv go by. */
int ortet__vfs_rename(vfs *self, const place *from, const place *to) {
    if (to->folder.mount != from->folder.mount)
        return EXDEV;
    int failure = ortet__vfs_check_movable(self, from);
    if (failure || is_same_file(self, from->node, to->node))
        return failure;
    inode_type type = vfs_inode(self, from->node)->type;
    const tree *home = ortet__vfs_tree(self, from->node);
    if (type == INODE_FOLDER && is_within(home, to->folder.number, from->node.number))
        return EINVAL;
    if (to->name_length && to->node.mount == from->node.mount &&
        is_within(home, from->folder.number, to->node.number))
        return ENOTEMPTY;
    if (to->must_be_folder && type != INODE_FOLDER)
        return ENOTDIR;
    failure = to->node.number ? check_removable(self, to, type == INODE_FOLDER)
                              : check_vacant(self, to, type);
    if (failure)
        return failure;
    return from->node.mount ? ortet__hosted_rename(self, from, to)
                            : ortet__plain_rename(ortet__vfs_edit(self, 0), from, to);
}

int ortet__vfs_make_folders(vnode *out, vfs *self, vnode start, ortet_span path) {
    if (path.length >= MAX_PATH)
        return ENAMETOOLONG;
    *out = path.length && path.data[0] == '/' ? ROOT_VNODE : start;
    for (span_skip_any(&path, "/"); path.length; span_skip_any(&path, "/")) {
        place next;
        int failure = ortet__vfs_resolve(&next, self, *out, span_take_until(&path, "/"), true);
        if (!failure && !next.node.number)
            failure = ortet__vfs_create(self, &next, INODE_FOLDER, 0755);
        if (failure || vfs_inode(self, next.node)->type != INODE_FOLDER)
            return failure ? failure : ENOTDIR;
        *out = next.node;
    }
    return 0;
}

/* Finds the first entry of `at->folder`, going on from the name that was last removed if there is
 * one, so that a host's folder is not listed again for each of its files. */
static int find_first(place *at, vfs *self) {
    folder_entry entry;
    do {
        ortet_span last = place_name(at);
        int failure = ortet__vfs_next(&entry, self, at->folder, last.length ? &last : NULL);
        at->node.number = 0;
        if (!failure && entry.identity)
            failure = ortet__vfs_resolve(at, self, at->folder, entry_name(&entry), false);
        if (failure)
            return failure;
    } while (entry.identity && !at->node.number);
    return 0;
}

int ortet__vfs_empty_folder(vfs *self, vnode top) {
    buffer above = {0}; /* the place of each folder on the way down */
    place at = {.folder = top};
    int failure = 0;
    while (!failure && !(failure = ortet__vfs_check_writable(self, at.folder)) &&
           !(failure = find_first(&at, self)) && (at.node.number || above.length)) {
        if (!at.node.number) {
            ortet__buffer_pop(&above, &at, sizeof at);
            failure = ortet__vfs_remove(self, &at, true);
        } else if (vfs_inode(self, at.node)->type != INODE_FOLDER) {
            failure = ortet__vfs_remove(self, &at, false);
        } else if (at.node.mount != at.folder.mount) {
            failure = EBUSY;
        } else {
            ortet__buffer_add(&above, &at, sizeof at);
            failure = above.failed ? ENOMEM : 0;
            at = (place){.folder = at.node};
        }
    }
    ortet__buffer_free(&above);
    return failure;
}
