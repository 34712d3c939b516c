/* Visiting all that lies below a folder: parents first, in order of name, following no link. */
#ifndef ORTET_VFS_WALK_H
#define ORTET_VFS_WALK_H

#include "vfs/vfs.h"

typedef struct visit {
    place at;
    const char *path; /* relative to the top */
    bool descends;    /* clear it to leave out what a folder holds */
} visit;

typedef int visitor(vfs *files, visit *each, void *user);

/* The disk limit charges for a name but not for its path, which a guest can make far longer. */
#define MOST_PATH_BYTES ((uint64_t)128 << 20)

/* Stops at the first errno value. A path of MAX_PATH bytes or more is ENAMETOOLONG. E2BIG if the
 * paths of the sandbox's own files pass MOST_PATH_BYTES. */
int ortet__vfs_walk(vfs *self, vnode top, visitor *each, void *user);

#endif
