/* The tar format. Reads ustar with the extensions of pax and of GNU tar, and writes pax. */
#ifndef ORTET_VFS_TAR_H
#define ORTET_VFS_TAR_H

#include "base/buffer.h"
#include "vfs/tree.h"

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
