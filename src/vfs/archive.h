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

#endif
