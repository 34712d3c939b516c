/* What an overlay would change on the host: listing it, showing it and checking it. hostfs/apply.h
 * does it. */
#ifndef ORTET_VFS_CHANGES_H
#define ORTET_VFS_CHANGES_H

#include "vfs/resolve.h"
#include "vfs/vfs.h"

/* A path that the sandbox has taken over, or a folder on the way to one. */
typedef struct change {
    const char *path; /* within the mount */
    vnode now;        /* its number is 0 if the file was removed */
    host_stat before; /* what the host has; its type is 0 if nothing */
    bool differs;     /* else the two are alike, and there is nothing to do */
    bool is_left_out; /* they differ, but `differs` is clear and the change stays in the overlay */
} change;

/* In order of path, and with every folder above each one, so the mount's root is first and a folder
 * comes before its entries. After a failure, `culprit` may name the file. */
typedef struct change_list {
    uint32_t mount;
    change *items;
    size_t count, differing;
    const char *culprit;
    map_node *paths; /* owns them */
    uint64_t path_bytes;
    map_node *compared; /* the outcome for pairs of files that have several names */
} change_list;

static inline inode_type change_type(const vfs *files, const change *each) {
    return each->now.number ? vfs_inode(files, each->now)->type : 0;
}

/* Compares with the host's files as they are now or, if the host is absent, as they were. E2BIG if
 * the paths pass MOST_PATH_BYTES. `*out` must be freed even after a failure. */
int ortet__changes_find(change_list *out, vfs *files, uint32_t mount_number);
void ortet__changes_free(change_list *self);

/* NULL if the list has no such path. */
change *ortet__changes_at(const change_list *self, ortet_span path);

/* The folder that holds it, or NULL for the mount's root. */
change *ortet__change_above(const change_list *self, const change *each);

/* Adds the regular file at `path`, if one can be read there, or fails with EFBIG past `most`. */
int ortet__read_if_file(buffer *out, vfs *files, vnode folder, const char *path, uint64_t most);

/* Adds up to `most` bytes, from `offset`, of the file or link that the host has. */
int ortet__change_read_before(buffer *out, vfs *files, const change *each, uint64_t offset,
                              uint64_t most);

/* Whether the sandbox's file `ours` has the contents of the host's file at `theirs`. */
int ortet__changes_compare(bool *same, change_list *self, vfs *files, vnode ours,
                           const change *theirs);

/* ESTALE for a conflict, and EPERM for a link that would lead out of the host's folder. */
int ortet__changes_check(change_list *self, vfs *files);

/* ESTALE if the host has touched one of the files since the list was made. */
int ortet__changes_recheck(change_list *self, vfs *files);

/* ESTALE for a conflict, even one that arose since the list was made. An absent host has none. */
int ortet__changes_find_conflict(change_list *self, vfs *files);

/* Leaves the overlay with only the changes that are left out, once the host has the others. After a
 * failure the vfs can only be released. */
int ortet__changes_forget(change_list *self, vfs *files);

#endif
