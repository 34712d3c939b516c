#include "vfs/walk.h"

#include <errno.h>

#include "vfs/resolve.h"

/* A folder on the way down, and where its entries' names start in the path. */
typedef struct level {
    vnode folder;
    size_t start;
} level;

int ortet__vfs_walk(vfs *self, vnode top, visitor *each, void *user) {
    char path[MAX_PATH];
    buffer above = {0};
    level here = {top, 0};
    size_t end = 0; /* of the last name visited in this folder; `start` before the first */
    uint64_t path_bytes = 0;
    int failure = 0;
    while (!failure) {
        folder_entry entry;
        ortet_span last = {path + here.start, end - here.start};
        failure = ortet__vfs_next(&entry, self, here.folder, last.length ? &last : NULL);
        if (failure || (!entry.identity && !above.length))
            break;
        if (!entry.identity) {
            end = here.start - 1;
            ortet__buffer_pop(&above, &here, sizeof here);
            continue;
        }
        end = here.start + entry.name_length;
        if (end >= MAX_PATH) {
            failure = ENAMETOOLONG;
            break;
        }
        memcpy(path + here.start, entry.name, entry.name_length + 1);
        visit seen = {.path = path, .descends = true};
        failure = ortet__vfs_resolve(&seen.at, self, here.folder, entry_name(&entry), false);
        /* The host may have removed it since it was listed. */
        if (failure || !seen.at.node.number)
            continue;
        const inode *file = vfs_inode(self, seen.at.node);
        bool is_folder = file->type == INODE_FOLDER;
        path_bytes += file->mirrors ? 0 : end;
        failure = path_bytes > MOST_PATH_BYTES ? E2BIG : each(self, &seen, user);
        if (!failure && is_folder && seen.descends) {
            ortet__buffer_add(&above, &here, sizeof here);
            failure = above.failed ? ENOMEM : 0;
            path[end++] = '/';
            here = (level){seen.at.node, end};
        }
    }
    ortet__buffer_free(&above);
    return failure;
}
