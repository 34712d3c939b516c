/* What a vfs asks of the host that serves a mount. It knows nothing of who answers: a folder, the
 * embedder's callbacks or an event log. Answers may be hostile. */
#ifndef ORTET_VFS_HOST_H
#define ORTET_VFS_HOST_H

#include "base/buffer.h"
#include "vfs/names.h"
#include "vfs/tree.h"

/* A file that is none of inode_type's first three, such as a socket, is never described. */
typedef struct host_stat {
    uint64_t size, identity, accessed, modified, changed;
    uint32_t links;
    uint16_t mode, type;
} host_stat;

/* A listing is a series of these, each followed by its name. */
typedef struct host_entry {
    uint64_t identity;
    uint32_t type, name_length;
} host_entry;

static inline ortet_span read_host_entry(host_entry *out, reader *in) {
    out->identity = reader_u64(in);
    out->type = reader_u32(in);
    out->name_length = reader_u32(in);
    return reader_take(in, out->name_length);
}

/* Event logs hold these numbers. No operation follows a link, anywhere in its path. */
typedef enum host_operation {
    HOST_STAT = 1,    /* answers a host_stat */
    HOST_LIST,        /* answers a listing */
    HOST_READ,        /* answers `length` bytes from `offset`, or fewer at the end */
    HOST_READ_LINK,   /* answers the target */
    HOST_MAY_WRITE,   /* the first of those that only a writable mount serves */
    HOST_WRITE,       /* `data` at `offset` or HOST_AT_END; answers a host_stat */
    HOST_RESIZE,      /* to `length`; answers a host_stat */
    HOST_SYNC,        /* makes the file durable */
    HOST_MAKE_FILE,   /* with `mode` */
    HOST_MAKE_FOLDER, /* likewise */
    HOST_MAKE_LINK,   /* to `data` */
    HOST_REPLACE,     /* makes or replaces a file in one step, with `data` and `mode` */
    HOST_HARD_LINK,   /* gives the file the name `other` too */
    HOST_RENAME,      /* to `other` */
    HOST_REMOVE_FILE,
    HOST_REMOVE_FOLDER,
    HOST_SET_MODE,
    HOST_SET_TIMES, /* accessed `offset`, modified `length`; NEVER leaves one */
    /* The rest are for open files, on any mount. */
    HOST_OPEN, /* for the HOST_OPEN_ uses in `mode`, or with none only checks that the path still
                * leads to the file; answers a u64 version, or 0 if the mount knows none */
    HOST_LOCK, /* holds the host_locks in `data`, and takes or tests the one that `mode` says, from
                * `offset` to `length`; a test answers a host_lock */
    /* These two cannot fail, and are in no event log. */
    HOST_UNLOCK, /* all but the host_locks in `data` */
    HOST_CLOSE
} host_operation;

#define HOST_AT_END UINT64_MAX
enum { MOST_HOST_READ = 1 << 20 };

enum { HOST_OPEN_READ = 1, HOST_OPEN_WRITE = 2 };
enum { HOST_LOCK_READ, HOST_LOCK_WRITE, HOST_LOCK_NONE };
enum { HOST_LOCK_TYPE = 3, HOST_LOCK_FLOCK = 4, HOST_LOCK_TEST = 8 }; /* the parts of its `mode` */

#define NO_END UINT64_MAX

/* A list of them is in order of start. */
typedef struct host_lock {
    uint64_t start, end;
    uint32_t type, is_flock;
} host_lock;

typedef struct host_query {
    host_operation operation;
    const char *mount;        /* its guest path */
    const char *path, *other; /* within it, with no "." or ".."; "" is the root */
    uint64_t offset, length;
    unsigned mode;
    ortet_span data;
    /* With a version, the query is about that file, whatever is at the path. ESTALE if it is gone.
     */
    struct {
        uint64_t number, version, size; /* of its mirror */
    } file;
} host_query;

typedef struct host_line {
    /* Returns an errno value: ENODEV if nothing serves the mount, and ENOMEM only if the library
     * itself ran out. ENOSPC and EMFILE would mean a sandbox's limits, so the host's own full disk
     * is EDQUOT and its lack of descriptors ENFILE. `*answer` is valid until the next query. */
    int (*ask)(struct host_line *self, ortet_span *answer, const host_query *query);
    struct file_fates *written; /* while the files are watched; see watch.h */
} host_line;

#endif
