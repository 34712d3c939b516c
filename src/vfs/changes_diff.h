/* Changes as a unified diff. */
#ifndef ORTET_VFS_CHANGES_DIFF_H
#define ORTET_VFS_CHANGES_DIFF_H

#include "vfs/changes.h"

/* A diff repeats a file under each of its names, and reads all that the changes replace. Neither is
 * held to the disk limit. */
#define MOST_DIFF_REPEATS ((uint64_t)16 << 20)
#define MOST_DIFF_REPLACED ((uint64_t)1 << 30)

/* Adds a diff in git's format, in which `prefix` stands before each path. EMLINK past the first of
 * those bounds, EFBIG past the second, and ESTALE for a conflict. */
int ortet__changes_diff(buffer *out, change_list *self, vfs *files, const char *prefix);

#endif
