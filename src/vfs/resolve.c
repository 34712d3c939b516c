/* From a path to a file, across links and mounts. */
#include <errno.h>

#include "base/buffer.h"
#include "vfs/vfs.h"

enum { MAX_LINK_HOPS = 40 };

const tree *ortet__vfs_tree(const vfs *self, vnode node) {
    return node.mount ? self->mounts->entries[node.mount - 1].files->index : &self->own;
}

static vnode parent_of(const vfs *self, vnode folder) {
    if (folder.mount && folder.number == ROOT_INODE)
        folder = (vnode){0, self->mounts->entries[folder.mount - 1].covers};
    return (vnode){folder.mount, vfs_inode(self, folder)->parent};
}

static int child_of(vnode *out, const vfs *self, vnode folder, ortet_span name) {
    *out = (vnode){folder.mount,
                   ortet__tree_lookup(ortet__vfs_tree(self, folder), folder.number, name)};
    for (uint32_t i = 0; !folder.mount && self->mounts && i < self->mounts->count; i++) {
        if (self->mounts->entries[i].covers != out->number)
            continue;
        ortet_status status = ortet__archive_index(self->mounts->entries[i].files, NULL);
        if (status)
            return status == ORTET_NOMEM ? ENOMEM : EIO;
        *out = (vnode){i + 1, ROOT_INODE};
        break;
    }
    return 0;
}

/* What is left of the path stands at the end of the buffer, so a link's target fits before it. */
typedef struct walk {
    char text[2 * MAX_PATH];
    size_t at;
    int hops;
} walk;

static bool is_done(const walk *path) {
    return path->at == sizeof path->text;
}

static void skip_slashes(walk *path) {
    while (!is_done(path) && path->text[path->at] == '/')
        path->at++;
}

static ortet_span next_name(walk *path) {
    ortet_span name = {path->text + path->at, 0};
    for (; !is_done(path) && path->text[path->at] != '/'; path->at++)
        name.length++;
    return name;
}

static int insert_target(walk *path, const vfs *self, vnode link) {
    uint64_t length = vfs_inode(self, link)->size;
    if (++path->hops > MAX_LINK_HOPS)
        return ELOOP;
    if (length == 0 || length > path->at)
        return length ? ENAMETOOLONG : ENOENT;
    path->at -= length;
    (void)ortet__tree_read(ortet__vfs_tree(self, link), link.number, 0, path->text + path->at,
                           length);
    return memchr(path->text + path->at, 0, length) ? EINVAL : 0;
}

/* Moves from `out->node`, which must be a folder, through one name. */
static int step(place *out, const vfs *self, ortet_span name) {
    if (!out->node.number)
        return ENOENT;
    if (vfs_inode(self, out->node)->type != INODE_FOLDER)
        return ENOTDIR;
    if (name.length > MAX_NAME)
        return ENAMETOOLONG;
    out->folder = out->node;
    out->name_length = 0;
    if (span_equals(name, ".."))
        out->node = parent_of(self, out->folder);
    if (span_equals(name, "..") || span_equals(name, "."))
        return 0;
    out->name_length = name.length;
    memcpy(out->name, name.data, name.length);
    return child_of(&out->node, self, out->folder, name);
}

int ortet__vfs_resolve(place *out, const vfs *self, vnode start, ortet_span path, bool follow) {
    if (path.length == 0 || path.length >= MAX_PATH)
        return path.length ? ENAMETOOLONG : ENOENT;
    if (memchr(path.data, 0, path.length))
        return EINVAL;
    walk rest;
    rest.hops = 0;
    rest.at = sizeof rest.text - path.length;
    memcpy(rest.text + rest.at, path.data, path.length);
    out->folder = out->node = start;
    out->name_length = 0;
    out->must_be_folder = false;
    while (!is_done(&rest)) {
        /* Slashes after a name are consumed below, so this one starts a path or a target. */
        if (rest.text[rest.at] == '/') {
            out->folder = out->node = ROOT_VNODE;
            out->name_length = 0;
            skip_slashes(&rest);
            continue;
        }
        int failure = step(out, self, next_name(&rest));
        if (failure)
            return failure;
        size_t after_name = rest.at;
        skip_slashes(&rest);
        out->must_be_folder = rest.at > after_name;
        if (out->node.number && vfs_inode(self, out->node)->type == INODE_LINK &&
            (follow || out->must_be_folder)) {
            rest.at = after_name;
            failure = insert_target(&rest, self, out->node);
            if (failure)
                return failure;
            out->node = out->folder;
        }
    }
    bool is_other = out->node.number && vfs_inode(self, out->node)->type != INODE_FOLDER;
    return out->must_be_folder && is_other ? ENOTDIR : 0;
}

int ortet__vfs_find(vnode *out, const vfs *self, vnode start, ortet_span path, bool follow) {
    place at;
    int failure = ortet__vfs_resolve(&at, self, start, path, follow);
    if (failure)
        return failure;
    *out = at.node;
    return at.node.number ? 0 : ENOENT;
}
