/* The host's side of mounts: what backs each, and the line by which a vfs reaches it. */
#ifndef ORTET_GATE_MOUNTS_H
#define ORTET_GATE_MOUNTS_H

#include "gate/event_log.h"
#include "hostfs/open_files.h"
#include "vfs/vfs.h"

typedef struct host_mount {
    char guest_path[MAX_MOUNT_PATH];
    mount_kind kind;
    /* One of these three serves it. */
    char *root; /* a folder's real path */
    ortet_file_source source;
    tree fixed; /* read-only; all its files are dated `now` */
} host_mount;

/* Shared by forks on any thread, and immutable but for `written`. */
typedef struct host_mounts {
    refcount refs;
    /* The growth of the writable folders. A rollback does not undo it, so it is not in a world. */
    atomic_uint_least64_t written;
    bool calls_back; /* the embedder's code serves at least one */
    size_t count;
    host_mount entries[];
} host_mounts;

ortet_status ortet__host_mounts_new(host_mounts **out, const ortet_mount *const *given,
                                    size_t count, ortet_error *err);

/* A single mount, which shares `files`. NULL for lack of memory. */
host_mounts *ortet__host_mounts_of_tree(const tree *files, const char *guest_path);

/* The same mounts with nothing written yet, for a new tenant. NULL for lack of memory. */
host_mounts *ortet__host_mounts_renew(const host_mounts *self);

/* These accept NULL. */
host_mounts *ortet__host_mounts_share(host_mounts *self);
void ortet__host_mounts_release(host_mounts *self);
const host_mount *ortet__host_mounts_find(const host_mounts *self, const char *guest_path);

/* An absolute path, or one from the home folder, without repeated slashes and ".". False if it is
 * empty, too long, or has "..". `out` has MAX_MOUNT_PATH bytes. */
bool ortet__clean_guest_path(char *out, const char *path);

typedef struct host_access {
    host_line line;
    host_mounts *mounts, *packages; /* borrowed; either may be NULL */
    uint64_t disk;                  /* the most that `written` may reach */
    event_log *log;                 /* NULL when the host itself is at work */
    bool only_reads;                /* not even a writable mount may be written */
    open_files held;
    recent_folder recent;
    buffer answer;
    buffer missing; /* the guest path of the first mount for which nothing was granted */
} host_access;

host_access ortet__host_access(host_mounts *mounts, host_mounts *packages, uint64_t disk,
                               event_log *log);

/* Frees what it has gathered, and ends its locks. It can still be used. Only the second lets go of
 * the files that are open. */
void ortet__host_access_rest(host_access *self);
void ortet__host_access_reset(host_access *self);

/* Adds a sentence that says what is missing and how to give it, if anything was. */
void ortet__explain_missing(buffer *out, const host_access *self);

#endif
