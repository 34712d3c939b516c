#include "vfs/contents.h"

#include <errno.h>

#include "base/clock.h"
#include "vfs/baselines.h"
#include "vfs/private.h"
#include "vfs/versions.h"

static int read_mirror(vfs *self, vnode node, uint64_t offset, char *to, size_t *length) {
    size_t wanted = *length;
    ortet_span answer;
    *length = 0;
    if (vfs_inode(self, node)->type == INODE_LINK) {
        host_query query = {.operation = HOST_READ_LINK};
        int failure = ortet__mirror_ask(&answer, self, node, query);
        if (failure || answer.length >= MAX_PATH || offset >= answer.length)
            return failure || answer.length < MAX_PATH ? failure : EIO;
        *length = min_u64(wanted, answer.length - offset);
        memcpy(to, answer.data + offset, *length);
        return 0;
    }
    for (bool more = true; more && *length < wanted; *length += answer.length) {
        host_query query = {.operation = HOST_READ,
                            .offset = time_add(offset, *length),
                            .length = min_u64(wanted - *length, MOST_HOST_READ)};
        int failure = ortet__mirror_ask(&answer, self, node, query);
        if (failure || answer.length > query.length)
            return failure ? failure : EIO;
        memcpy(to + *length, answer.data, answer.length);
        more = answer.length == query.length;
    }
    return ortet__baseline_note_read(self, node, offset, (ortet_span){to, *length});
}

int ortet__vfs_read(vfs *self, vnode node, uint64_t offset, char *to, size_t *length) {
    if (node.mount && is_mirror(self, node))
        return read_mirror(self, node, offset, to, length);
    *length = ortet__tree_read(ortet__vfs_tree(self, node), node.number, offset, to, *length);
    return 0;
}

static int read_whole(vfs *self, vnode node, void *user) {
    buffer *out = user;
    const inode *file = vfs_inode(self, node);
    size_t start = out->length;
    size_t length = file->mirrors && file->type == INODE_LINK ? MAX_PATH : file->size;
    char *to = ortet__buffer_extend(out, length);
    int failure = to ? ortet__vfs_read(self, node, 0, to, &length) : ENOMEM;
    ortet__buffer_cut(out, start + (failure ? 0 : length));
    return failure;
}

int ortet__vfs_read_all(buffer *out, vfs *self, vnode node) {
    return ortet__vfs_with_version(self, node, read_whole, out);
}

/* Gives the tree in which to change a file, of which `most` bytes are still needed, or NULL if the
 * change is the host's to make. */
static int prepare(tree **out, vfs *self, vnode node, uint64_t most) {
    *out = NULL;
    int failure = ortet__vfs_check_writable(self, node);
    if (!failure && node.mount && is_mirror(self, node)) {
        if (vfs_mount(self, node.mount)->kind == MOUNT_WRITABLE)
            return 0;
        if (!vfs_inode(self, node)->links)
            return ESTALE;
        failure = vfs_inode(self, node)->type == INODE_FOLDER
                      ? ortet__overlay_claim(self, node)
                      : ortet__overlay_adopt(self, node, most);
    }
    if (failure)
        return failure;
    *out = ortet__vfs_edit(self, node.mount);
    return *out ? 0 : ENOMEM;
}

static int change_on_host(vfs *self, vnode node, host_query query) {
    host_stat found;
    int failure = ortet__mirror_ask_stat(&found, self, node, query);
    return failure ? failure : ortet__mirror_update(self, node, &found);
}

static int write_on_host(uint64_t *written, vfs *self, vnode node, uint64_t *offset,
                         const ortet_span *parts, size_t count) {
    bool appends = *offset == HOST_AT_END;
    for (const ortet_span *part = parts; part < parts + count; part++) {
        host_query query = {
            .operation = HOST_WRITE, .offset = appends ? HOST_AT_END : *offset, .data = *part};
        int failure = part->length ? change_on_host(self, node, query) : 0;
        if (failure)
            return failure;
        *written += part->length;
        *offset = appends ? vfs_inode(self, node)->size : *offset + part->length;
    }
    return 0;
}

int ortet__vfs_write(uint64_t *written, vfs *self, vnode node, uint64_t *offset,
                     const ortet_span *parts, size_t count) {
    uint64_t total = total_length(parts, count);
    *written = 0;
    tree *home = NULL;
    int failure = total ? prepare(&home, self, node, UINT64_MAX) : 0;
    if (failure || !total)
        return failure;
    if (!home)
        return write_on_host(written, self, node, offset, parts, count);
    uint64_t size = ortet__tree_inode(home, node.number)->size;
    uint64_t at = *offset == HOST_AT_END ? size : *offset, end = time_add(at, total);
    /* All the room is claimed first, so that a write that does not fit writes nothing. */
    if (count > 1 && end > size)
        failure = ortet__tree_resize(home, node.number, end);
    for (size_t i = 0; i < count && !failure; at += parts[i++].length)
        failure = ortet__tree_write(home, node.number, at, parts[i]);
    if (!failure) {
        *written = total;
        *offset = end;
    }
    return failure;
}

int ortet__vfs_resize(vfs *self, vnode node, uint64_t size) {
    tree *home = NULL;
    int failure = prepare(&home, self, node, size);
    if (failure)
        return failure;
    return home
               ? ortet__tree_resize(home, node.number, size)
               : change_on_host(self, node, (host_query){.operation = HOST_RESIZE, .length = size});
}

static bool is_written_through(const vfs *self, vnode node) {
    return node.mount && vfs_mount(self, node.mount)->kind == MOUNT_WRITABLE &&
           is_mirror(self, node);
}

int ortet__vfs_sync(vfs *self, vnode node) {
    return is_written_through(self, node)
               ? ortet__mirror_ask(NULL, self, node, (host_query){.operation = HOST_SYNC})
               : 0;
}

int ortet__vfs_may_write(vfs *self, vnode node) {
    return is_written_through(self, node)
               ? ortet__mirror_ask(NULL, self, node, (host_query){.operation = HOST_MAY_WRITE})
               : ortet__vfs_check_writable(self, node);
}

/* `*out` is NULL if the change is the host's to make. */
static int edit_attributes(inode **out, vfs *self, vnode node) {
    tree *home = NULL;
    int failure = prepare(&home, self, node, UINT64_MAX);
    *out = home ? ortet__tree_edit(home, node.number) : NULL;
    if (*out)
        (*out)->changed = home->now;
    return home && !*out ? ENOMEM : failure;
}

int ortet__vfs_set_mode(vfs *self, vnode node, unsigned mode) {
    inode *file = NULL;
    int failure = edit_attributes(&file, self, node);
    if (file)
        file->mode = (uint16_t)(mode & 07777);
    if (file || failure)
        return failure;
    return ortet__mirror_ask(NULL, self, node,
                             (host_query){.operation = HOST_SET_MODE, .mode = mode});
}

int ortet__vfs_set_times(vfs *self, vnode node, const uint64_t *accessed,
                         const uint64_t *modified) {
    inode *file = NULL;
    int failure = edit_attributes(&file, self, node);
    if (file && accessed)
        file->accessed = *accessed;
    if (file && modified)
        file->modified = *modified;
    if (file || failure)
        return failure;
    return ortet__mirror_ask(NULL, self, node,
                             (host_query){.operation = HOST_SET_TIMES,
                                          .offset = accessed ? *accessed : NEVER,
                                          .length = modified ? *modified : NEVER});
}

/* The root is never removed, so it need not be held, and new sandboxes can share their tree. */
static bool needs_holding(const vfs *self, vnode node) {
    return node.mount ? vfs_is_hosted(self, node) : node.number > ROOT_INODE;
}

int ortet__vfs_hold(vfs *self, vnode node) {
    if (!needs_holding(self, node))
        return 0;
    tree *home = ortet__vfs_edit(self, node.mount);
    return home ? ortet__tree_open(home, node.number) : ENOMEM;
}

int ortet__vfs_let_go(vfs *self, vnode node) {
    if (!needs_holding(self, node))
        return 0;
    if (!node.mount)
        return ortet__tree_close(&self->own, node.number);
    mount *home = ortet__mount_edit(self, node.mount);
    if (!home)
        return ENOMEM;
    home->cached++;
    return ortet__tree_close(&home->view, node.number);
}

static int put_on_host(vfs *self, place *at, ortet_span data) {
    host_query query = {.operation = HOST_REPLACE,
                        .mode = at->node.number ? vfs_inode(self, at->node)->mode : 0644,
                        .data = data};
    int failure = at->node.number ? ortet__vfs_may_write(self, at->node) : 0;
    return failure ? failure : ortet__hosted_make(self, at, query);
}

int ortet__vfs_put(vfs *self, place *at, ortet_span data) {
    inode_type type = at->node.number ? vfs_inode(self, at->node)->type : INODE_FILE;
    if (type != INODE_FILE)
        return type == INODE_FOLDER ? EISDIR : EINVAL;
    if (is_written_through(self, at->folder) && !at->must_be_folder)
        return put_on_host(self, at, data);
    int failure = at->node.number ? ortet__vfs_resize(self, at->node, 0)
                                  : ortet__vfs_create(self, at, INODE_FILE, 0644);
    uint64_t written = 0, offset = 0;
    return failure ? failure : ortet__vfs_write(&written, self, at->node, &offset, &data, 1);
}
