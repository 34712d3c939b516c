#include "vfs/archive.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "vfs/tar.h"

/* Finds the folder that holds `path`, making those on the way, and the last name, which is empty
 * for the root. Links are not followed, and ".." is refused. */
static int descend(uint64_t *folder, ortet_span *name, tree *index, const char *path) {
    *folder = ROOT_INODE;
    *name = ortet_text("");
    while (*path) {
        ortet_span part = {path, strcspn(path, "/")};
        path += part.length + (path[part.length] == '/');
        if (!part.length || span_equals(part, "."))
            continue;
        if (part.length > MAX_NAME || span_equals(part, ".."))
            return part.length > MAX_NAME ? ENAMETOOLONG : EINVAL;
        if (name->length) {
            uint64_t next = ortet__tree_lookup(index, *folder, *name);
            int failure =
                next ? 0 : ortet__tree_create(&next, index, *folder, *name, INODE_FOLDER, 0755);
            if (failure || ortet__tree_inode(index, next)->type != INODE_FOLDER)
                return failure ? failure : ENOTDIR;
            *folder = next;
        }
        *name = part;
    }
    return 0;
}

static int add_hard_link(tree *index, uint64_t folder, ortet_span name, const char *target) {
    uint64_t holder = 0;
    ortet_span original;
    int failure = descend(&holder, &original, index, target);
    uint64_t number = failure ? 0 : ortet__tree_lookup(index, holder, original);
    if (!number || ortet__tree_inode(index, number)->type == INODE_FOLDER)
        return failure ? failure : ENOENT;
    return ortet__tree_link(index, folder, name, number);
}

static int add_entry(tree *index, const archive_member *entry) {
    uint64_t folder = 0;
    ortet_span name;
    int failure = descend(&folder, &name, index, entry->path);
    if (failure)
        return failure;
    uint64_t number = name.length ? ortet__tree_lookup(index, folder, name) : ROOT_INODE;
    if (number) {
        bool both_folders =
            entry->type == INODE_FOLDER && ortet__tree_inode(index, number)->type == INODE_FOLDER;
        return both_folders ? 0 : EEXIST;
    }
    if (entry->is_hard_link)
        return add_hard_link(index, folder, name, entry->target);
    failure = ortet__tree_create(&number, index, folder, name, entry->type, entry->mode);
    if (!failure && entry->type == INODE_LINK)
        failure = ortet__tree_write(index, number, 0, ortet_text(entry->target));
    inode *node = failure ? NULL : ortet__tree_edit(index, number);
    if (!node)
        return failure ? failure : ENOMEM;
    node->accessed = node->modified = node->changed = entry->modified;
    if (entry->type == INODE_FILE) {
        node->borrowed = entry->data.data;
        node->size = entry->data.length;
    }
    return 0;
}

static ortet_status read_all(tree *index, ortet_span rest, ortet_error *err) {
    archive_member entry;
    ortet_status status;
    while (!(status = ortet__tar_next(&entry, &rest, err)) && entry.type) {
        int failure = add_entry(index, &entry);
        if (failure == ENOMEM)
            return FAIL_NOMEM(err);
        if (failure)
            return FAIL(err, ORTET_INVALID, "%.200s in the archive: %s", entry.path,
                        strerror(failure));
    }
    return status;
}

/* What an archive's `index` points to. */
typedef struct indexed {
    tree names;
    buffer copy;
} indexed;

ortet_status ortet__archive_contents(ortet_span *out, buffer *room, const archive *self,
                                     ortet_error *err) {
    const indexed *known = (const indexed *)self->index;
    *out = self->bytes.length ? self->bytes : ortet_text("");
    if (!self->source.is_open)
        return ORTET_OK;
    char *to = known ? known->copy.data : ortet__buffer_extend(room, out->length);
    if (!to)
        return FAIL_NOMEM(err);
    out->data = to;
    int failure = known ? 0 : ortet__read_at(self->source.fd, to, out->length, 0);
    if (failure == ESTALE)
        return FAIL(err, ORTET_BAD_GUEST,
                    "the guest's files have been cut short since it was loaded");
    return failure ? FAIL_OS(err, failure, "cannot read the guest's files") : ORTET_OK;
}

static void free_index(indexed *self) {
    if (!self)
        return;
    tree_release(&self->names);
    ortet__buffer_free(&self->copy);
    free(self);
}

ortet_status ortet__archive_index(archive *self, ortet_error *err) {
    if (self->index)
        return ORTET_OK;
    indexed *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FAIL_NOMEM(err);
    ortet_span contents;
    tree *rival = NULL;
    ortet_status status = ortet__archive_contents(&contents, &fresh->copy, self, err);
    if (!status)
        status = ortet__tree_init(&fresh->names) ? FAIL_NOMEM(err)
                                                 : read_all(&fresh->names, contents, err);
    if (status || !atomic_compare_exchange_strong(&self->index, &rival, &fresh->names))
        free_index(fresh);
    return status;
}

void ortet__archive_destroy(archive *self) {
    free_index((indexed *)atomic_exchange(&self->index, NULL));
    if (self->source.is_open)
        (void)close(self->source.fd);
    self->source.is_open = false;
}
