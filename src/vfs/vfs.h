/* A sandbox's files: one writable tree, and the trees mounted on its folders.
 *
 * A vfs is a value that copies in constant time. Functions return an errno value, on the terms of
 * tree.h. Paths are hostile; one that climbs above the root stays there. Permission bits are kept
 * but, as for root, not enforced.
 *
 * Merely finding a file in a host's mount changes the vfs (see mirror.h), so whoever only reads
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

    /* For the kinds that the host serves; see mirror.h. */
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

/* ---- mounts.c */

/* Shows `files` at /opt/<name>. */
int ortet__vfs_mount(vfs *self, const char *name, archive *files);

/* Mounts what the host serves at `path`, which is absolute and clean, or changes the kind of the
 * mount that is there. ENOTEMPTY if that would hide or lose an overlay's changes, and EEXIST if the
 * place is the system's. */
int ortet__vfs_attach(vfs *self, const char *path, mount_kind kind);

/* Uncovers `path`, unless the mount there holds changes. */
int ortet__vfs_detach(vfs *self, const char *path);

/* The number of the mount at exactly `path`, as in a vnode; else 0. */
uint32_t ortet__vfs_mount_at(const vfs *self, const char *path);

/* The tree of that mount, or the writable one, ready to be changed within the disk limit that all
 * share. NULL for lack of memory. Valid until the vfs is next copied or edited. */
tree *ortet__vfs_edit(vfs *self, uint32_t mount_number);

static inline uint32_t vfs_mount_count(const vfs *self) {
    return self->mounts ? self->mounts->count : 0;
}

static inline const mount *vfs_mount(const vfs *self, uint32_t mount_number) {
    return &self->mounts->entries[mount_number - 1];
}

static inline bool vfs_is_hosted(const vfs *self, vnode node) {
    return node.mount && vfs_mount(self, node.mount)->kind != MOUNT_ARCHIVE;
}

/* ---- Finding. */

typedef struct place {
    vnode folder;
    vnode node;          /* its number is 0 if the folder has no such name */
    bool must_be_folder; /* the path ended with a slash */
    size_t name_length;  /* 0 if the path ended with ".", ".." or the root */
    char name[MAX_NAME];
} place;

/* Fails unless all but the last name exist. `follow` says whether a link there is followed. */
int ortet__vfs_resolve(place *out, vfs *self, vnode start, ortet_span path, bool follow);

/* As above, and the last name must exist too. */
int ortet__vfs_find(vnode *out, vfs *self, vnode start, ortet_span path, bool follow);

const tree *ortet__vfs_tree(const vfs *self, vnode node);

static inline const inode *vfs_inode(const vfs *self, vnode node) {
    return ortet__tree_inode(ortet__vfs_tree(self, node), node.number);
}

static inline ortet_span place_name(const place *at) {
    return (ortet_span){at->name, at->name_length};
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

/* ---- contents.c */

/* Brings the attributes of a host's file up to date. Finding a file does so too. */
int ortet__vfs_refresh(vfs *self, vnode node);

/* Reads a file, or a link's target. `*length` is lowered if there is less. */
int ortet__vfs_read(vfs *self, vnode node, uint64_t offset, char *to, size_t *length);

/* Adds all of it to `out`. */
int ortet__vfs_read_all(buffer *out, vfs *self, vnode node);

/* Writes the parts one after another at `*offset`, which may be HOST_AT_END, and moves that past
 * them. If the host fails midway, `*written` says how far it got; else nothing was written. */
int ortet__vfs_write(uint64_t *written, vfs *self, vnode node, uint64_t *offset,
                     const ortet_span *parts, size_t count);
int ortet__vfs_resize(vfs *self, vnode node, uint64_t size);
int ortet__vfs_sync(vfs *self, vnode node);
int ortet__vfs_set_mode(vfs *self, vnode node, unsigned mode);

/* NULL leaves a time as it is. */
int ortet__vfs_set_times(vfs *self, vnode node, const uint64_t *accessed, const uint64_t *modified);

/* Asks, as a file is opened, whether the host would let it be written. */
int ortet__vfs_may_write(vfs *self, vnode node);

/* A file that is held outlives its names. */
int ortet__vfs_hold(vfs *self, vnode node);
int ortet__vfs_let_go(vfs *self, vnode node);

/* Creates or replaces the regular file at `at`, and sets `at->node`. */
int ortet__vfs_put(vfs *self, place *at, ortet_span data);

/* ---- versions.c: the host's files that are open. */

/* Gives the version of the mirror `at->node`, which may have to be found anew. It is 0 if the mount
 * knows none. The mirror has it once it is set. */
int ortet__vfs_pin(uint64_t *version, vfs *self, place *at, bool reads, bool writes);
int ortet__vfs_set_version(vfs *self, vnode node, uint64_t version);

/* Takes the version away, and lets the host close the file. */
int ortet__vfs_unpin(vfs *self, vnode node);

/* Calls `use`, during which any file is one version, and has that one's attributes. */
int ortet__vfs_with_version(vfs *self, vnode node, int (*use)(vfs *, vnode, void *), void *user);

/* HOST_LOCK, and the operations that have no answer. */
int ortet__vfs_lock(ortet_span *answer, vfs *self, vnode node, host_lock wanted, bool only_tests,
                    ortet_span held);
void ortet__vfs_tell(vfs *self, vnode node, host_operation operation, ortet_span data);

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

/* ---- mirror.c */

/* Forgets what was learnt from the host and is not in use, which ends the life of every vnode that
 * is not held. Unless `wholly`, only once there is much of it. */
int ortet__vfs_sweep(vfs *self, bool wholly);

#endif
