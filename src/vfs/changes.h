/* What an overlay would change on the host: listing it, showing it and doing it. */
#ifndef ORTET_VFS_CHANGES_H
#define ORTET_VFS_CHANGES_H

#include "vfs/vfs.h"

typedef struct change {
    const char *path; /* within the mount */
    vnode now;        /* its number is 0 if the file was removed */
    host_stat before; /* what the host has; its type is 0 if nothing */
    bool conflicts;   /* the host's file is no longer the one that the sandbox started from */
} change;

/* In order of path. After a failure, `culprit` may name the file. */
typedef struct change_list {
    uint32_t mount;
    change *items;
    size_t count;
    const char *culprit;
    map_node *paths; /* owns them */
} change_list;

/* Compares with the host's files as they are now or, if the host is absent, as they were. `*out`
 * must be freed even after a failure. */
int ortet__changes_find(change_list *out, vfs *files, uint32_t mount_number);
void ortet__changes_free(change_list *self);

/* Adds a unified diff with git's headers, in which `prefix` stands before each path. */
int ortet__changes_diff(buffer *out, change_list *self, vfs *files, const char *prefix);

/* ESTALE for a conflict, and EPERM for a link that would lead out of the host's folder. */
int ortet__changes_check(change_list *self, vfs *files);

/* Writes changes that have been checked, and leaves the overlay with none. After a failure the host
 * may have some of them, and the vfs can only be released. */
int ortet__changes_apply(change_list *self, vfs *files);

#endif
