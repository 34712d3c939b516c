/* The paths in git's index, which are the tracked ones. */
#ifndef ORTET_GIT_INDEX_H
#define ORTET_GIT_INDEX_H

#include "base/buffer.h"

/* Calls `visit` with each path of an index of version 2 to 4, which may be hostile. A folder stands
 * for all below it. False if some may be missing: the file is damaged, is split in two, or belongs
 * to a repository that does not use SHA-1. */
bool ortet__git_index_read(ortet_span file, void (*visit)(ortet_span path, void *user), void *user);

#endif
