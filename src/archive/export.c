/* A vfs as the series of files that an archive holds. */
#include <stdio.h>

#include "archive/transfer.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"
#include "vfs/versions.h"
#include "vfs/walk.h"

enum { SET_IDS = 06000 };

typedef struct exporting {
    transfer *job;
    exporter *take;
    void *user;
    visit *current;
    uint64_t count;
    map_node *seen; /* folders and files with several names: each one's number, then its path */
} exporting;

#define KEY_OF(mount, number) \
    ((ortet_span){(const char *)(uint64_t[]){mount, number}, 2 * sizeof(uint64_t)})

static uint64_t number_in(const map_leaf *leaf) {
    uint64_t number = ROOT_INODE;
    if (leaf)
        memcpy(&number, leaf->bytes, sizeof number);
    return number;
}

/* A host's file has a mirror for each of its names, and they share an identity. Folders are kept
 * apart from them, under the complement of their mount's number. */
static int give_number(exported *each, exporting *self) {
    bool is_folder = each->file.type == INODE_FOLDER;
    ortet_span key = is_folder
                         ? KEY_OF(~(uint64_t)each->node.mount, each->node.number)
                         : KEY_OF(each->node.mount, vfs_identity(self->job->files, each->node));
    bool is_kept = is_folder || each->file.links > 1;
    const map_leaf *known = is_kept ? ortet__map_find(self->seen, key) : NULL;
    each->number = known ? number_in(known) : ++self->count;
    each->first_path = known ? known->bytes + sizeof each->number : NULL;
    if (known || !is_kept)
        return 0;
    size_t length = is_folder ? 0 : strlen(each->path);
    map_leaf *leaf = ortet__map_edit(&self->seen, key, sizeof each->number + length + 1);
    if (!leaf)
        return ENOMEM;
    memcpy(leaf->bytes, &each->number, sizeof each->number);
    memcpy(leaf->bytes + sizeof each->number, each->path, length);
    return 0;
}

static int export_file(vfs *files, vnode node, void *user) {
    exporting *self = user;
    visit *found = self->current;
    vnode folder = found->at.folder;
    exported each = {.path = found->path,
                     .name = place_name(&found->at),
                     .node = node,
                     .file = *vfs_inode(files, node),
                     .above = number_in(ortet__map_find(
                         self->seen, KEY_OF(~(uint64_t)folder.mount, folder.number)))};
    found->descends = !each.file.fixed;
    if (each.file.fixed || each.file.type == INODE_DEVICE)
        return 0;
    /* A guest must not make a program that runs as whoever unpacks it. */
    if (each.file.type == INODE_FILE)
        each.file.mode &= (uint16_t)~SET_IDS;
    char target[MAX_PATH];
    each.target = (ortet_span){target, each.file.type == INODE_LINK ? sizeof target : 0};
    int failure =
        each.target.length ? ortet__vfs_read(files, each.node, 0, target, &each.target.length) : 0;
    if (!failure)
        failure = give_number(&each, self);
    return failure ? failure : self->take(self->job, &each, self->user);
}

static int export_visited(vfs *files, visit *found, void *user) {
    exporting *self = user;
    self->current = found;
    (void)snprintf(self->job->culprit, sizeof self->job->culprit, "%s", found->path);
    return ortet__vfs_with_version(files, found->at.node, export_file, self);
}

int ortet__export_walk(transfer *self, exporter *take, void *user) {
    exporting walk = {.job = self, .take = take, .user = user, .count = ROOT_INODE};
    int failure = ortet__vfs_walk(self->files, self->top, export_visited, &walk);
    ortet__map_release(walk.seen);
    return failure;
}

int ortet__export_read(transfer *self, const exported *each, uint64_t offset, char *to,
                       size_t length) {
    size_t got = length;
    int failure = ortet__vfs_read(self->files, each->node, offset, to, &got);
    if (failure || got == length)
        return failure;
    return ortet__transfer_refuse(self, ORTET_FILE_ERROR,
                                  "%.200s shrank on the host while it was read", each->path);
}
