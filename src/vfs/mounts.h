/* The mount table. */
#ifndef ORTET_VFS_MOUNTS_H
#define ORTET_VFS_MOUNTS_H

#include "vfs/vfs.h"

/* Shows `files` at /opt/<name>. */
int ortet__vfs_mount(vfs *self, const char *name, archive *files);

/* Mounts what the host serves at `path`, which is absolute and clean, or changes the kind of the
 * mount that is there. ENOTEMPTY if that would hide or lose an overlay's changes, and EEXIST if the
 * place is the system's. */
int ortet__vfs_attach(vfs *self, const char *path, mount_kind kind);

/* Uncovers `path`, unless the mount there holds changes. */
int ortet__vfs_detach(vfs *self, const char *path);

/* The number of the mount at exactly `path`, as in a vnode; else 0. */
uint32_t ortet__vfs_mount_at(const vfs *self, const char *path);

/* The tree of that mount, or the writable one, ready to be changed within the disk limit that all
 * share. NULL for lack of memory. Valid until the vfs is next copied or edited. */
tree *ortet__vfs_edit(vfs *self, uint32_t mount_number);

#endif
