/* The mount table and overlays' changes as bytes. They say nothing of what backs a mount. */
#ifndef ORTET_VFS_MOUNT_STATE_H
#define ORTET_VFS_MOUNT_STATE_H

#include "vfs/vfs.h"

/* Between runs, equal histories give equal bytes. With `before`, each file's contents are only
 * their difference from those that it had there. */
void ortet__mounts_write(buffer *out, const vfs *files, const vfs *before);

/* True if some overlay holds a change. */
bool ortet__mounts_hold_changes(const vfs *files);

/* Mirrors are charged to no one, so those that are stored have a bound of their own. */
#define MOST_MIRROR_BYTES ((uint64_t)256 << 20)

/* The files of the guest with that name, or NULL if there is none. */
typedef archive *archive_finder(const char *name, void *user);

/* Reads a table, which may be hostile, into a vfs that has none. Its writable tree must be whole,
 * with its limit set. Without `find`, the guests' mounts are left out and the others renumbered.
 * `before` is as for writing. Returns EINVAL, ENOSPC or ENOMEM, after which the vfs can only be
 * released. */
int ortet__mounts_read(vfs *files, reader *in, const vfs *before, archive_finder *find, void *user);

/* Holds the file of a mount that a stored descriptor names. EINVAL if there is none. */
int ortet__mounts_reopen(vfs *files, vnode node);

#endif
