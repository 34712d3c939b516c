/* Finding files by their paths, and listing folders. */
#ifndef ORTET_VFS_RESOLVE_H
#define ORTET_VFS_RESOLVE_H

#include "vfs/vfs.h"

/* Fails unless all but the last name exist. `follow` says whether a link there is followed. */
int ortet__vfs_resolve(place *out, vfs *self, vnode start, ortet_span path, bool follow);

/* As above, and the last name must exist too. */
int ortet__vfs_find(vnode *out, vfs *self, vnode start, ortet_span path, bool follow);

__attribute__((pure)) const tree *ortet__vfs_tree(const vfs *self, vnode node);

static inline const inode *vfs_inode(const vfs *self, vnode node) {
    return ortet__tree_inode(ortet__vfs_tree(self, node), node.number);
}

/* The inode number that guests are told. */
static inline uint64_t vfs_identity(const vfs *self, vnode node) {
    uint64_t identity = vfs_inode(self, node)->identity;
    return identity ? identity : node.number;
}

typedef struct folder_entry {
    uint64_t identity; /* 0 past the last entry */
    inode_type type;
    size_t name_length;
    char name[MAX_NAME + 1];
} folder_entry;

/* The entry after `*after` in order of name, which may lie in `out`. With NULL it is the first, and
 * a host's folder is listed anew. */
int ortet__vfs_next(folder_entry *out, vfs *self, vnode folder, const ortet_span *after);

static inline ortet_span entry_name(const folder_entry *entry) {
    return (ortet_span){entry->name, entry->name_length};
}

static inline void entry_set(folder_entry *out, ortet_span name, unsigned type, uint64_t identity) {
    out->identity = identity;
    out->type = (inode_type)type;
    out->name_length = name.length;
    memcpy(out->name, name.data, name.length);
    out->name[name.length] = 0;
}

#endif
