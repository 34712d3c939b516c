/* The contents and attributes of files. */
#ifndef ORTET_VFS_CONTENTS_H
#define ORTET_VFS_CONTENTS_H

#include "vfs/vfs.h"

/* Reads a file, or a link's target. `*length` is lowered if there is less. */
int ortet__vfs_read(vfs *self, vnode node, uint64_t offset, char *to, size_t *length);

/* Adds all of it to `out`. */
int ortet__vfs_read_all(buffer *out, vfs *self, vnode node);

/* Writes the parts one after another at `*offset`, which may be HOST_AT_END, and moves that past
 * them. If the host fails midway, `*written` says how far it got; else nothing was written. */
int ortet__vfs_write(uint64_t *written, vfs *self, vnode node, uint64_t *offset,
                     const ortet_span *parts, size_t count);
int ortet__vfs_resize(vfs *self, vnode node, uint64_t size);
int ortet__vfs_sync(vfs *self, vnode node);
int ortet__vfs_set_mode(vfs *self, vnode node, unsigned mode);

/* NULL leaves a time as it is. */
int ortet__vfs_set_times(vfs *self, vnode node, const uint64_t *accessed, const uint64_t *modified);

/* Asks, as a file is opened, whether the host would let it be written. */
int ortet__vfs_may_write(vfs *self, vnode node);

/* A file that is held outlives its names. */
int ortet__vfs_hold(vfs *self, vnode node);
int ortet__vfs_let_go(vfs *self, vnode node);

/* Creates or replaces the regular file at `at`, and sets `at->node`. */
int ortet__vfs_put(vfs *self, place *at, ortet_span data);

#endif
