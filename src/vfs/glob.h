/* Finding files by pattern. */
#ifndef ORTET_VFS_GLOB_H
#define ORTET_VFS_GLOB_H

#include "base/buffer.h"
#include "vfs/vfs.h"

/* Adds each matching path to `out` with a NUL after it. "**" stands for any number of folders, and
 * follows no links. Wildcards match a leading dot too. Paths of MAX_PATH bytes or more, which no
 * call could use, are left out. Returns an errno value: E2BIG if the search takes too much. */
int ortet__vfs_glob(buffer *out, vfs *self, vnode start, ortet_span pattern);

#endif
