/* One persistent file tree: numbered inodes, folders that name them, and their contents.
 *
 * Functions return an errno value. Any but ENOMEM leaves the tree unchanged. After ENOMEM it is
 * safe only to release, so a caller that goes on keeps a copy from before. */
#ifndef ORTET_VFS_TREE_H
#define ORTET_VFS_TREE_H

#include "vfs/map.h"

enum { ROOT_INODE = 1, MAX_NAME = 255, MAX_PATH = 4096, CHUNK_SIZE = 16384 };

/* What the disk limit charges besides contents and names. */
enum { INODE_COST = 256, ENTRY_COST = 64 };

typedef enum inode_type { INODE_FILE = 1, INODE_FOLDER, INODE_LINK, INODE_DEVICE } inode_type;

typedef enum device {
    DEVICE_NONE,
    DEVICE_NULL,
    DEVICE_ZERO,
    DEVICE_RANDOM,
    DEVICE_STDIN,
    DEVICE_STDOUT,
    DEVICE_STDERR,
    DEVICE_PIPE, /* as an inode, a FIFO */
    DEVICE_FULL,
    DEVICE_SOCKET /* as an inode, the name of a Unix socket */
} device;

/* The value of a leaf whose inner map holds a folder's entries, or the chunks of a file or link. */
typedef struct inode {
    uint8_t type, device;
    bool fixed;   /* part of the system: guests cannot change, move or remove it */
    bool mirrors; /* stands for a file of the host; see private.h */
    uint16_t mode;
    uint32_t links, opens; /* it lives while either is above 0 */
    uint64_t size;
    uint64_t parent;   /* of a folder or a mirror; for another file, where it last got a name */
    uint64_t identity; /* in a host's mount, the number that guests are told */
    uint64_t version;  /* of a mirror that is open */
    uint64_t accessed, modified, changed;
    const char *borrowed; /* contents that lie in an archive, in place of chunks */
} inode;

typedef struct tree {
    map_node *inodes;
    uint64_t next_number;
    uint64_t used;      /* bytes charged */
    uint64_t limit;     /* growth past it is ENOSPC */
    uint64_t now;       /* the time that changes are stamped with; each advances it */
    uint64_t elsewhere; /* bytes that other trees charge to the same limit */
} tree;

int ortet__tree_init(tree *self);

static inline tree tree_share(const tree *self) {
    (void)map_share(self->inodes);
    return *self;
}

static inline void tree_release(tree *self) {
    ortet__map_release(self->inodes);
    self->inodes = NULL;
}

static inline bool tree_has_room(const tree *self, uint64_t bytes) {
    uint64_t used = self->used + self->elsewhere;
    return bytes == 0 || (used <= self->limit && bytes <= self->limit - used);
}

static inline const map_leaf *tree_leaf(const tree *self, uint64_t number) {
    return ortet__map_at(self->inodes, number);
}

/* NULL for lack of memory. */
static inline map_leaf *tree_edit_leaf(tree *self, uint64_t number) {
    return ortet__map_edit(&self->inodes, NUMBER_KEY(number), sizeof(inode));
}

/* All zeros if there is no leaf. */
static inline const inode *inode_of(const map_leaf *leaf) {
    static const inode none = {0};
    return leaf ? leaf_value(leaf) : &none;
}

/* The inode that a leaf of a folder's entries names, or 0 if there is no leaf. */
static inline uint64_t entry_number(const map_leaf *entry) {
    return entry ? *(const uint64_t *)leaf_value(entry) : 0;
}

/* NULL if there is none. Valid until the tree next changes. */
__attribute__((pure)) const inode *ortet__tree_inode(const tree *self, uint64_t number);

/* An existing inode, to change its attributes. NULL for lack of memory. */
inode *ortet__tree_edit(tree *self, uint64_t number);

/* 0 if the folder has no such name. */
uint64_t ortet__tree_lookup(const tree *self, uint64_t folder, ortet_span name);

/* The entry after `*after` in order of name, or the first if that is NULL; 0 at the end. */
uint64_t ortet__tree_next(const tree *self, uint64_t folder, const ortet_span *after,
                          ortet_span *name);

/* `name` must be absent, for these two, and present for the next. */
int ortet__tree_create(uint64_t *out, tree *self, uint64_t folder, ortet_span name, inode_type type,
                       unsigned mode);
int ortet__tree_link(tree *self, uint64_t folder, ortet_span name, uint64_t number);

/* A file that lasts only once it is opened. The room for it is the caller's to check. */
int ortet__tree_create_unnamed(uint64_t *out, tree *self);

/* A folder must be empty, unless it has just been linked elsewhere. */
int ortet__tree_unlink(tree *self, uint64_t folder, ortet_span name);

/* The part of linking and of unlinking that changes the folder's entries. Nothing is charged, dated
 * or counted. Entering gives the inode, which it makes if it is absent; NULL for lack of memory. */
inode *ortet__tree_enter(tree *self, uint64_t folder, ortet_span name, uint64_t number);
int ortet__tree_leave(tree *self, uint64_t folder, ortet_span name);

int ortet__tree_open(tree *self, uint64_t number);
int ortet__tree_close(tree *self, uint64_t number);

/* Returns how many bytes there were. */
size_t ortet__tree_read(const tree *self, uint64_t number, uint64_t offset, char *to,
                        size_t length);
int ortet__tree_write(tree *self, uint64_t number, uint64_t offset, ortet_span data);
int ortet__tree_resize(tree *self, uint64_t number, uint64_t size);

#endif
