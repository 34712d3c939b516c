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

/* Stops at the first errno value. A path of MAX_PATH bytes or more is ENAMETOOLONG. */
int ortet__vfs_walk(vfs *self, vnode top, visitor *each, void *user);

#endif
