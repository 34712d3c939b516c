/* A sandbox's files: one writable tree, and read-only trees mounted on its folders.
 *
 * A vfs is a value that copies in constant time. Functions return an errno value, on the terms of
 * tree.h. Paths are hostile; one that climbs above the root stays there. Permission bits are kept
 * but, as for root, not enforced. */
#ifndef ORTET_VFS_VFS_H
#define ORTET_VFS_VFS_H

#include "vfs/archive.h"

#define HOME_FOLDER "/home/user"
enum { MAX_MOUNTS = 64 };

/* A file. `mount` is 0 for the writable tree, else one more than an index in the mount table. */
typedef struct vnode {
    uint32_t mount;
    uint64_t number;
} vnode;

#define ROOT_VNODE ((vnode){0, ROOT_INODE})

typedef struct mount {
    uint64_t covers; /* a fixed folder of the writable tree */
    archive *files;  /* outlives the vfs */
} mount;

typedef struct mount_table {
    refcount refs;
    uint32_t count;
    mount entries[];
} mount_table;

typedef struct vfs {
    tree own;
    mount_table *mounts; /* may be NULL */
} vfs;

/* With /home/user, /tmp, /dev and /opt. */
int ortet__vfs_init(vfs *self);
vfs ortet__vfs_share(const vfs *self);
void ortet__vfs_release(vfs *self);

/* Shows `files` at /opt/<name>. */
int ortet__vfs_mount(vfs *self, const char *name, archive *files);

/* ---- Finding. */

typedef struct place {
    vnode folder;
    vnode node;          /* its number is 0 if the folder has no such name */
    bool must_be_folder; /* the path ended with a slash */
    size_t name_length;  /* 0 if the path ended with ".", ".." or the root */
    char name[MAX_NAME];
} place;

/* Fails unless all but the last name exist. `follow` says whether a link there is followed. */
int ortet__vfs_resolve(place *out, const vfs *self, vnode start, ortet_span path, bool follow);

/* As above, and the last name must exist too. */
int ortet__vfs_find(vnode *out, const vfs *self, vnode start, ortet_span path, bool follow);

const tree *ortet__vfs_tree(const vfs *self, vnode node);

static inline const inode *vfs_inode(const vfs *self, vnode node) {
    return ortet__tree_inode(ortet__vfs_tree(self, node), node.number);
}

static inline ortet_span place_name(const place *at) {
    return (ortet_span){at->name, at->name_length};
}

/* ---- Changing. */

/* EROFS unless a guest may change the file, or the folder's entries. */
int ortet__vfs_check_writable(const vfs *self, vnode node);

/* Sets `at->node`. */
int ortet__vfs_create(vfs *self, place *at, inode_type type, unsigned mode);
int ortet__vfs_symlink(vfs *self, place *at, ortet_span target);
int ortet__vfs_link(vfs *self, vnode existing, const place *at);
int ortet__vfs_remove(vfs *self, const place *at, bool is_folder);
int ortet__vfs_rename(vfs *self, const place *from, const place *to);

int ortet__vfs_empty_folder(vfs *self, vnode top);

/* Makes each folder of `path` that is missing. */
int ortet__vfs_make_folders(vnode *out, vfs *self, vnode start, ortet_span path);

#endif
