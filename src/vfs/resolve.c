#include "vfs/resolve.h"

#include <errno.h>

#include "vfs/contents.h"
#include "vfs/mirror.h"
#include "vfs/private.h"

enum { MAX_LINK_HOPS = 40, HOP_COST = 32 };

const tree *ortet__vfs_tree(const vfs *self, vnode node) {
    if (!node.mount)
        return &self->own;
    const mount *home = vfs_mount(self, node.mount);
    return home->kind == MOUNT_ARCHIVE ? home->files->index : &home->view;
}

static int cross_mount(vnode *node, const vfs *self) {
    for (uint32_t i = 1; node->number && i <= vfs_mount_count(self); i++) {
        const mount *each = vfs_mount(self, i);
        if (each->covers != node->number)
            continue;
        ortet_status status = each->files ? ortet__archive_index(each->files, NULL) : ORTET_OK;
        if (status)
            return status == ORTET_NOMEM ? ENOMEM : EIO;
        *node = (vnode){i, ROOT_INODE};
        break;
    }
    return 0;
}

static int child_of(vnode *out, vfs *self, vnode folder, bool mirrors, ortet_span name,
                    bool is_last) {
    if (mirrors)
        return ortet__mirror_lookup(out, self, folder, name, is_last);
    *out = (vnode){folder.mount,
                   ortet__tree_lookup(ortet__vfs_tree(self, folder), folder.number, name)};
    return folder.mount ? 0 : cross_mount(out, self);
}

/* A mount may stand in another, so the way out of it is found by its path. */
static int parent_of(vnode *out, vfs *self, vnode folder) {
    if (!folder.mount || folder.number != ROOT_INODE) {
        *out = (vnode){folder.mount, vfs_inode(self, folder)->parent};
        return 0;
    }
    char path[MAX_MOUNT_PATH];
    memcpy(path, vfs_mount(self, folder.mount)->path, sizeof path);
    *out = ROOT_VNODE;
    for (const char *name = path + 1, *end; (end = strchr(name, '/')); name = end + 1) {
        int failure = child_of(out, self, *out, is_mirror(self, *out),
                               (ortet_span){name, (size_t)(end - name)}, false);
        if (failure || !out->number || vfs_inode(self, *out)->type != INODE_FOLDER)
            return failure ? failure : ENOENT;
    }
    return 0;
}

int ortet__vfs_next(folder_entry *out, vfs *self, vnode folder, const ortet_span *after) {
    if (folder.mount && is_mirror(self, folder))
        return ortet__mirror_next(out, self, folder, after);
    ortet_span name = ortet_text("");
    vnode found = {folder.mount,
                   ortet__tree_next(ortet__vfs_tree(self, folder), folder.number, after, &name)};
    entry_set(out, name, found.number ? vfs_inode(self, found)->type : 0,
              found.number ? vfs_identity(self, found) : 0);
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

static int insert_target(walk *path, vfs *self, vnode link) {
    if (++path->hops > MAX_LINK_HOPS)
        return ELOOP;
    char target[MAX_PATH];
    size_t length = sizeof target;
    int failure = ortet__vfs_read(self, link, 0, target, &length);
    if (failure)
        return failure;
    if (length == 0 || length == sizeof target || length > path->at)
        return length ? ENAMETOOLONG : ENOENT;
    self->followed += HOP_COST + length;
    path->at -= length;
    memcpy(path->text + path->at, target, length);
    return memchr(target, 0, length) ? EINVAL : 0;
}

/* Moves through one name from `out->node`, which must be a folder, and whose inode is `from`. */
static int step(place *out, vfs *self, const inode *from, ortet_span name, bool is_last) {
    if (!out->node.number)
        return ENOENT;
    if (from->type != INODE_FOLDER)
        return ENOTDIR;
    if (name.length > MAX_NAME)
        return ENAMETOOLONG;
    out->folder = out->node;
    out->name_length = 0;
    if (span_equals(name, ".."))
        return parent_of(&out->node, self, out->folder);
    if (span_equals(name, "."))
        return 0;
    out->name_length = name.length;
    memcpy(out->name, name.data, name.length);
    return child_of(&out->node, self, out->folder, from->mirrors, name, is_last);
}

int ortet__vfs_resolve(place *out, vfs *self, vnode start, ortet_span path, bool follow) {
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
    const inode *reached = vfs_inode(self, start);
    while (!is_done(&rest)) {
        /* Slashes after a name are consumed below, so this one starts a path or a target. */
        if (rest.text[rest.at] == '/') {
            out->folder = out->node = ROOT_VNODE;
            reached = vfs_inode(self, ROOT_VNODE);
            out->name_length = 0;
            skip_slashes(&rest);
            continue;
        }
        ortet_span name = next_name(&rest);
        size_t after_name = rest.at;
        skip_slashes(&rest);
        int failure = step(out, self, reached, name, is_done(&rest));
        if (failure)
            return failure;
        out->must_be_folder = rest.at > after_name;
        reached = vfs_inode(self, out->node);
        if (out->node.number && reached->type == INODE_LINK && (follow || out->must_be_folder)) {
            rest.at = after_name;
            failure = insert_target(&rest, self, out->node);
            if (failure)
                return failure;
            out->node = out->folder;
            reached = vfs_inode(self, out->node);
        }
    }
    bool is_other = out->node.number && reached->type != INODE_FOLDER;
    if (out->must_be_folder && is_other)
        return ENOTDIR;
    /* The host has not been asked about a folder that was reached by no name of its own. */
    bool is_unasked = !out->name_length || out->node.number == ROOT_INODE;
    return out->node.mount && is_unasked ? ortet__vfs_refresh(self, out->node) : 0;
}

int ortet__vfs_find(vnode *out, vfs *self, vnode start, ortet_span path, bool follow) {
    place at;
    int failure = ortet__vfs_resolve(&at, self, start, path, follow);
    if (failure)
        return failure;
    *out = at.node;
    return at.node.number ? 0 : ENOENT;
}
