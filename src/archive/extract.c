/* Adding an archive's members to a vfs. */
#include <stdarg.h>
#include <stdio.h>

#include "archive/transfer.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"
#include "vfs/tar.h"

int ortet__transfer_refuse(transfer *self, ortet_status status, const char *format, ...) {
    char cause[sizeof self->err->message];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    self->status = FAIL(self->err, status, "%.200s: %s", self->host_path, cause);
    return EINVAL;
}

int ortet__transfer_fail(transfer *self, int failure) {
    if (failure && failure != ENOMEM) {
        ortet__set_error(self->err, ORTET_FILE_ERROR, failure, "%.300s", self->host_path);
        self->status = ORTET_FILE_ERROR;
    }
    return failure;
}

typedef struct dated_folder {
    vnode node;
    uint64_t modified;
} dated_folder;

/* Leaves `out->name_length` 0 if `path` is the top itself. */
static int descend(place *out, transfer *self, const char *path, bool makes) {
    *out = (place){.node = self->top};
    for (const char *rest = path; *(rest += strspn(rest, "/"));) {
        ortet_span name = {rest, strcspn(rest, "/")};
        rest += name.length;
        if (span_equals(name, "."))
            continue;
        if (span_equals(name, ".."))
            return ortet__transfer_refuse(self, ORTET_INVALID, "the path %.200s has \"..\"", path);
        int failure = out->node.number || makes ? 0 : ENOENT;
        if (!out->node.number && makes)
            failure = ortet__vfs_create(self->files, out, INODE_FOLDER, 0755);
        if (!failure && vfs_inode(self->files, out->node)->type == INODE_LINK)
            return ortet__transfer_refuse(self, ORTET_INVALID,
                                          "the path %.200s leads through a link", path);
        if (!failure)
            failure = ortet__vfs_resolve(out, self->files, out->node, name, false);
        if (failure)
            return failure;
    }
    return 0;
}

/* As with tar, only an empty folder gives way to a file. */
static int make_way(transfer *self, place *at) {
    if (!at->node.number)
        return 0;
    bool is_folder = vfs_inode(self->files, at->node)->type == INODE_FOLDER;
    int failure = ortet__vfs_remove(self->files, at, is_folder);
    at->node.number = 0;
    return failure;
}

static int add_hard_link(transfer *self, place *at, const char *target) {
    place original;
    int failure = descend(&original, self, target, false);
    if (failure == ENOENT || (!failure && !original.node.number))
        return ortet__transfer_refuse(self, ORTET_INVALID,
                                      "%.200s is a hard link to %.200s, which is not there",
                                      self->culprit, target);
    /* A file that was named twice to tar is stored as a link to itself. */
    if (failure || vnode_equals(original.node, at->node))
        return failure;
    failure = make_way(self, at);
    return failure ? failure : ortet__vfs_link(self->files, original.node, at);
}

static int add_folder(transfer *self, place *at, const archive_member *member) {
    int failure = at->node.number ? ortet__vfs_set_mode(self->files, at->node, member->mode)
                                  : ortet__vfs_create(self->files, at, INODE_FOLDER, member->mode);
    ortet__buffer_add(&self->folders, &(dated_folder){at->node, member->modified},
                      sizeof(dated_folder));
    return self->folders.failed ? ENOMEM : failure;
}

static int add_file(transfer *self, place *at, const archive_member *member) {
    uint64_t written = 0, offset = 0;
    int failure = member->type == INODE_LINK
                      ? ortet__vfs_symlink(self->files, at, ortet_text(member->target))
                      : ortet__vfs_create(self->files, at, INODE_FILE, member->mode);
    if (!failure && member->type == INODE_FILE)
        failure = ortet__vfs_write(&written, self->files, at->node, &offset, &member->data, 1);
    return failure
               ? failure
               : ortet__vfs_set_times(self->files, at->node, &member->modified, &member->modified);
}

int ortet__extract(vnode *out, transfer *self, const archive_member *member) {
    *out = (vnode){0};
    (void)snprintf(self->culprit, sizeof self->culprit, "%s", member->path);
    place at;
    int failure = descend(&at, self, member->path, true);
    bool is_folder = member->type == INODE_FOLDER;
    if (failure || !at.name_length)
        return failure || is_folder ? failure : EISDIR;
    if (at.node.number && self->keeps_existing)
        return 0;
    if (member->is_hard_link)
        return add_hard_link(self, &at, member->target);
    bool merges =
        is_folder && at.node.number && vfs_inode(self->files, at.node)->type == INODE_FOLDER;
    failure = merges ? 0 : make_way(self, &at);
    if (failure)
        return failure;
    failure = is_folder ? add_folder(self, &at, member) : add_file(self, &at, member);
    *out = at.node;
    return failure;
}

int ortet__extract_end(transfer *self, int failure) {
    EACH_ITEM (const dated_folder, each, &self->folders) {
        /* A later member may have taken its place. */
        const inode *folder = failure ? NULL : vfs_inode(self->files, each->node);
        if (folder && folder->links)
            failure =
                ortet__vfs_set_times(self->files, each->node, &each->modified, &each->modified);
    }
    ortet__buffer_free(&self->folders);
    return failure;
}
