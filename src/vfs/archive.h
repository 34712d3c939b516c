/* A read-only tree over a tar file, shared by all sandboxes and indexed when first used. */
#ifndef ORTET_VFS_ARCHIVE_H
#define ORTET_VFS_ARCHIVE_H

#include "base/status.h"
#include "vfs/tree.h"

typedef struct archive {
    ortet_span bytes; /* borrowed */
    _Atomic(tree *) index;
} archive;

/* Safe from any thread. */
ortet_status ortet__archive_index(archive *self, ortet_error *err);
void ortet__archive_destroy(archive *self);

/* One member of a tar file. */
typedef struct archive_member {
    char path[MAX_PATH], target[MAX_PATH];
    inode_type type;
    bool is_hard_link;
    unsigned mode;
    uint64_t modified;
    ortet_span data;
} archive_member;

/* Reads the member at the start of `*rest` and moves past it. At the end, `type` is 0. */
ortet_status ortet__tar_next(archive_member *out, ortet_span *rest, ortet_error *err);

#endif
