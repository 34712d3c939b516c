/* The host's descriptors for the files that a sandbox has open in its folders, and their locks.
 *
 * This is only a cache. Each query says all that it needs, so a fork, a rollback or a run that was
 * repeated goes on without it: the file is opened again by its path, if that still leads to it. */
#ifndef ORTET_HOSTFS_OPEN_FILES_H
#define ORTET_HOSTFS_OPEN_FILES_H

#include "hostfs/folder.h"

typedef struct open_files {
    buffer entries;
    uint64_t allowance; /* the process's limit on descriptors, read once in a run; else 0 */
} open_files;

/* Serves HOST_OPEN, and any query that has a version. Returns an errno value. */
int ortet__open_files_serve(buffer *answer, open_files *self, const served_folder *home,
                            const host_query *query);

/* Serves HOST_UNLOCK and HOST_CLOSE. */
void ortet__open_files_release(open_files *self, const host_query *query);

/* As a run ends or pauses: gives up all locks, and the descriptors too if the process holds many.
 */
void ortet__open_files_rest(open_files *self);
void ortet__open_files_free(open_files *self);

#endif
