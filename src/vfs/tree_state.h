/* A tree as bytes, whole or as its difference from an earlier one. See docs/formats.md.
 *
 * Link counts, parents and the bytes charged are not stored. They are worked out on reading, so no
 * file can get them wrong. */
#ifndef ORTET_VFS_TREE_STATE_H
#define ORTET_VFS_TREE_STATE_H

#include "base/buffer.h"
#include "vfs/tree.h"

/* With no `before`, trees with equal contents give equal bytes. */
void ortet__tree_save(buffer *out, const tree *now, const tree *before);

/* Applies hostile bytes to `self`, which is zeroed or a share of the earlier tree. `opened` has an
 * inode's number for each hold on it; one that has neither a name nor a hold is dropped. A flaw is
 * ORTET_BAD_SNAPSHOT, after which the tree is safe only to release. */
ortet_status ortet__tree_restore(tree *self, reader *in, const uint64_t *opened, size_t count,
                                 uint64_t most_bytes, ortet_error *err);

/* The same for the contents of one file. `earlier` is a tree in which the file of that number, if
 * there is one, is what they are a difference from. To be restored, the file must be empty but for
 * its size; the result is EINVAL for a flaw, or ENOMEM. */
void ortet__contents_save(buffer *out, const tree *now, const tree *earlier, uint64_t number);
int ortet__contents_restore(tree *self, const tree *earlier, uint64_t number, reader *in);

#endif
