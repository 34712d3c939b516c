/* A read-only tree over a tar file, shared by all sandboxes and indexed when first used. */
#ifndef ORTET_VFS_ARCHIVE_H
#define ORTET_VFS_ARCHIVE_H

#include "base/buffer.h"
#include "vfs/tree.h"

/* The file that an archive's bytes map, if another program might cut it short. Reading the mapping
 * would then kill the host, so the index is made over a copy. The archive closes the file. */
typedef struct archive_source {
    bool is_open;
    int fd;
} archive_source;

typedef struct archive {
    ortet_span bytes; /* borrowed */
    _Atomic(tree *) index;
    archive_source source;
} archive;

/* The bytes, safe to read. They may be put in `room`, which the caller frees. */
ortet_status ortet__archive_contents(ortet_span *out, buffer *room, const archive *self,
                                     ortet_error *err);

/* Safe from any thread. */
ortet_status ortet__archive_index(archive *self, ortet_error *err);
void ortet__archive_destroy(archive *self);

/* One file of an archive. */
typedef struct archive_member {
    char path[MAX_PATH], target[MAX_PATH];
    inode_type type;
    bool is_hard_link;
    unsigned mode;
    uint64_t modified;
    ortet_span data;
    uint64_t missing; /* if a tar file was cut short here, the least that it lacks */
} archive_member;

/* Reads the member at the start of `*rest` and moves past it. At the end, `type` is 0. */
ortet_status ortet__tar_next(archive_member *out, ortet_span *rest, ortet_error *err);

/* A member is its header, `size` bytes, and their padding. `member->data` is not used. */
void ortet__tar_add_header(buffer *out, const archive_member *member, uint64_t size);
void ortet__tar_add_padding(buffer *out, uint64_t size);
void ortet__tar_add_end(buffer *out);

#endif
