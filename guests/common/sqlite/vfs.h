/* A layer over SQLite's own VFS for Unix, shared by Python's module and the `sqlite3` command. It
 * adds what a sandbox lacks:
 *
 *   index.c  A write-ahead log's index, which on Linux is mapped memory.
 *   watch.c  Noticing that the host has changed a database. Locks do not prevent that: on a
 * writable mount they end with the run, and on others they do not reach the host. */
#ifndef ORTET_GUEST_SQLITE_VFS_H
#define ORTET_GUEST_SQLITE_VFS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <sqlite3.h>

#include "../../process_abi.h"

/* Makes it the default. sqlite3_initialize calls this, as SQLITE_EXTRA_INIT. */
int ortet_vfs_register(const char *unused);

/* What tells one state of a database and its journal or log from another. */
typedef struct stamp {
    struct {
        int64_t size, time;
        char counters[16];
    } main;
    struct {
        uint64_t inode;
        char header[32];
    } side;
    struct {
        int64_t size, time;
    } tail; /* of the side file */
} stamp;

/* How much of a stamp must be as it was. A log may grow under a reader. */
typedef enum extent {
    MAIN_ONLY = offsetof(stamp, side),
    ALL_BUT_TAIL = offsetof(stamp, tail),
    WHOLE_STAMP = sizeof(stamp)
} extent;

/* The files as the sandbox last left them. The connections to a log share one, in the shadow. */
typedef struct sighting {
    stamp seen;
    uint32_t generation; /* rises with each change by the host */
    bool was_written, was_copied;
} sighting;

/* The shadow has a sighting, and then the index. Its first bytes also name SQLite's locks on the
 * index, and two more: one guards the sighting, and each connection shares the other. */
enum { INDEX_START = 256, INDEX_HEADERS = 96 };
enum { WRITE_LOCK, CHECKPOINT_LOCK, RECOVER_LOCK, SIGHTING_LOCK = SQLITE_SHM_NLOCK, USER_LOCK };

typedef struct database database;

/* A database, its rollback journal or its log. The Unix VFS's own file follows the `database`. */
typedef struct wrapped {
    sqlite3_file base;
    sqlite3_file *inner; /* has no methods while a log does not exist */
    const char *name;
    int flags;
    database *owner;
} wrapped;

struct database {
    wrapped main;
    wrapped *side; /* the log or the journal, while one is open */
    database *next;
    int fd, level;
    int shadow; /* -1 without a log */
    bool needs_exclusive;

    bool is_shared;
    sighting known;
    uint32_t generation; /* that this connection works from */
    bool is_lost;        /* until it gives up its lock */
    bool has_just_recovered;

    struct region **regions;
    int region_count;
    unsigned shared_locks, exclusive_locks; /* on the index, a bit for each */
};

static inline bool is_watched(const database *db) {
    return db->is_shared && db->level >= SQLITE_LOCK_SHARED;
}

/* A fork may be given the mount in another mode. */
static inline bool is_on_overlay(const database *db) {
    return ortet_fd_sharing(db->fd) == ORTET_SHARED_OVERLAY;
}

static inline bool lock_shadow(const database *db, uint32_t action, uint16_t type, int first,
                               int count) {
    ortet_lock lock = {(uint64_t)first, (uint64_t)count, ORTET_LOCK_OF_FILE, type, 0};
    return ortet_fd_lock(db->shadow, action, &lock) == 0;
}

/* Functions return an SQLite result code. */

/* ---- vfs.c */

/* Opens the log if it is not open, and exists or `creates`. */
int vfs_reach(wrapped *file, bool creates);

/* Closes it again, so that its name is looked up anew. */
int vfs_leave(wrapped *file);

/* ---- watch.c. These do nothing unless the database is watched. */

/* Takes the files as they are for the start of a transaction with a rollback journal. */
int watch_start(database *db);

/* SQLITE_BUSY if the host has the locks, and `otherwise` if it has changed the files. */
int watch_check(database *db, extent compared, int otherwise);

/* Go around a change of ours. The second is only called if the first succeeds. */
int watch_before_change(database *db, int otherwise);
int watch_after_change(database *db, int result);

/* Before a lock is taken with a log open. Between transactions it follows the host's changes. */
int watch_admit(database *db);

/* ---- index.c */

int index_map(sqlite3_file *file, int number, int size, int extends, void volatile **out);
int index_lock(sqlite3_file *file, int first, int count, int flags);
void index_barrier(sqlite3_file *file);
int index_unmap(sqlite3_file *file, int deletes);

#endif
