/* The host's files that are open. */
#ifndef ORTET_VFS_VERSIONS_H
#define ORTET_VFS_VERSIONS_H

#include "vfs/vfs.h"

/* Gives the version of the mirror `at->node`, which may have to be found anew. It is 0 if the mount
 * knows none. The mirror has it once it is set. */
int ortet__vfs_pin(uint64_t *version, vfs *self, place *at, bool reads, bool writes);
int ortet__vfs_set_version(vfs *self, vnode node, uint64_t version);

/* Takes the version away, and lets the host close the file. */
int ortet__vfs_unpin(vfs *self, vnode node);

/* Calls `use`, during which any file is one version, and has that one's attributes. */
int ortet__vfs_with_version(vfs *self, vnode node, int (*use)(vfs *, vnode, void *), void *user);

/* HOST_LOCK, and the operations that have no answer. */
int ortet__vfs_lock(ortet_span *answer, vfs *self, vnode node, host_lock wanted, bool only_tests,
                    ortet_span held);
void ortet__vfs_tell(vfs *self, vnode node, host_operation operation, ortet_span data);

#endif
