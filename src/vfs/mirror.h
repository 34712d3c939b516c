/* What has been learnt of the host's files. private.h describes how it is kept. */
#ifndef ORTET_VFS_MIRROR_H
#define ORTET_VFS_MIRROR_H

#include "vfs/vfs.h"

/* Brings the attributes of a host's file up to date. Finding a file does so too. */
int ortet__vfs_refresh(vfs *self, vnode node);

/* Forgets what was learnt from the host and is not in use, which ends the life of every vnode that
 * is not held. Unless `wholly`, only once there is much of it. */
int ortet__vfs_sweep(vfs *self, bool wholly);

#endif
