/* Which files have been added, modified or removed since some moment. The cost follows the changes
 * and the folders on the way to them, and not the size of the tree. */
#ifndef ORTET_VFS_WATCH_H
#define ORTET_VFS_WATCH_H

#include "vfs/vfs.h"

/* What became of files, by their absolute paths. Folders and devices are not listed. */
typedef struct file_fates {
    map_node *paths; /* each with a file_fate */
    uint64_t bytes;
    bool is_cut; /* at MOST_FATE_BYTES */
    bool failed; /* for lack of memory */
} file_fates;

typedef struct file_fate {
    bool existed, exists;
} file_fate;

#define MOST_FATE_BYTES ((uint64_t)16 << 20)

/* A zeroed one watches nothing. It must not move while it watches. */
typedef struct file_watch {
    vfs before;
    host_line *line;
    file_fates written; /* to writable mounts, which keep no earlier state to compare with */
} file_watch;

/* Ends any earlier watch. */
void ortet__watch_begin(file_watch *self, const vfs *files);
void ortet__watch_end(file_watch *self);

/* `now` is NULL if all was undone that can be. The caller releases `out->paths`. */
void ortet__watch_read(file_fates *out, const file_watch *self, const vfs *now);

/* Notes a query that the host has carried out, or that a rename is about to replace a file. */
void ortet__watch_note(const vfs *files, const host_query *query, bool is_folder);
void ortet__watch_note_replaced(const vfs *files, vnode node);

#endif
