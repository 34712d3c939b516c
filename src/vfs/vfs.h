/* A sandbox's files: one writable tree, and the trees mounted on its folders.
 *
 * A vfs is a value that copies in constant time. Functions return an errno value, on the terms of
 * tree.h. Paths are hostile; one that climbs above the root stays there. Permission bits are kept
 * but, as for root, not enforced.
 *
 * Merely finding a file in a host's mount changes the vfs (see private.h), so whoever only reads
 * from a shared one works on a copy. */
#ifndef ORTET_VFS_VFS_H
#define ORTET_VFS_VFS_H

#include "vfs/archive.h"
#include "vfs/host.h"

#define HOME_FOLDER "/home/user"
#define PACKAGES_FOLDER "/opt/packages"
enum { MAX_MOUNTS = 64, MAX_MOUNT_PATH = 320 };

/* A file. `mount` is 0 for the writable tree, else one more than an index in the mount table. */
typedef struct vnode {
    uint32_t mount;
    uint64_t number;
} vnode;

#define ROOT_VNODE ((vnode){0, ROOT_INODE})

/* Snapshots hold these numbers. The host serves all but the first. */
typedef enum mount_kind {
    MOUNT_ARCHIVE = 1,
    MOUNT_READ_ONLY,
    MOUNT_WRITABLE,
    MOUNT_OVERLAY
} mount_kind;

typedef struct mount {
    mount_kind kind;
    uint64_t covers; /* a folder of the writable tree; 0 once unmounted */
    archive *files;  /* outlives the vfs; NULL for the other kinds */

    /* For the kinds that the host serves; see private.h. */
    tree view;
    map_node *paths, *claims, *listings;
    size_t cached; /* nodes and entries learnt since the last sweep */

    char path[MAX_MOUNT_PATH];
} mount;

typedef struct mount_table {
    refcount refs;
    uint32_t count;
    mount entries[];
} mount_table;

/* See baselines.h. */
typedef struct baseline_map {
    map_node *entries;
    uint64_t bytes;
} baseline_map;

typedef struct vfs {
    tree own;
    baseline_map baselines;
    uint64_t followed;   /* grows with the work of following links, for those who bound it */
    mount_table *mounts; /* may be NULL */
    host_line *line;     /* borrowed, and not passed on to copies; without it the host is absent */
} vfs;

/* With /home/user, /tmp, /var/tmp, /dev, /opt and an empty /proc. */
int ortet__vfs_init(vfs *self);
vfs ortet__vfs_share(const vfs *self);
void ortet__vfs_release(vfs *self);

/* A copy that still reaches the host. */
static inline vfs vfs_draft(const vfs *self) {
    vfs draft = ortet__vfs_share(self);
    draft.line = self->line;
    return draft;
}

/* Makes a device, or with DEVICE_NONE a folder, that guests cannot remove. */
int ortet__add_fixed(uint64_t *out, tree *own, uint64_t folder, const char *name, device which);

static inline bool vnode_equals(vnode a, vnode b) {
    return a.mount == b.mount && a.number == b.number;
}

static inline uint32_t vfs_mount_count(const vfs *self) {
    return self->mounts ? self->mounts->count : 0;
}

static inline const mount *vfs_mount(const vfs *self, uint32_t mount_number) {
    return &self->mounts->entries[mount_number - 1];
}

static inline bool vfs_is_hosted(const vfs *self, vnode node) {
    return node.mount && vfs_mount(self, node.mount)->kind != MOUNT_ARCHIVE;
}

/* A name in a folder. */
typedef struct place {
    vnode folder;
    vnode node;          /* its number is 0 if the folder has no such name */
    bool must_be_folder; /* the path ended with a slash */
    size_t name_length;  /* 0 if the path ended with ".", ".." or the root */
    char name[MAX_NAME];
} place;

static inline ortet_span place_name(const place *at) {
    return (ortet_span){at->name, at->name_length};
}

/* ---- Changing names. */

/* EROFS unless a guest may change the file, or the folder's entries. */
int ortet__vfs_check_writable(const vfs *self, vnode node);

/* Whether the name may be taken away from its file. */
int ortet__vfs_check_movable(const vfs *self, const place *at);

/* Sets `at->node`. */
int ortet__vfs_create(vfs *self, place *at, inode_type type, unsigned mode);
int ortet__vfs_symlink(vfs *self, place *at, ortet_span target);
int ortet__vfs_link(vfs *self, vnode existing, const place *at);
int ortet__vfs_remove(vfs *self, const place *at, bool is_folder);
int ortet__vfs_rename(vfs *self, const place *from, const place *to);

/* Unlike the others, these two may fail with part of their work done. */
int ortet__vfs_empty_folder(vfs *self, vnode top);

/* Makes each folder of `path` that is missing. */
int ortet__vfs_make_folders(vnode *out, vfs *self, vnode start, ortet_span path);

#endif
