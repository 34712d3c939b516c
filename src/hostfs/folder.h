/* Serving a host's folder. No link is ever followed: the vfs
 * reads links and resolves them among the sandbox's own files. */
#ifndef ORTET_HOSTFS_FOLDER_H
#define ORTET_HOSTFS_FOLDER_H

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/lock.h"
#include "vfs/host.h"

/* Without O_NONBLOCK, a FIFO put in a file's place would hang the open. */
#define CAUTIOUSLY (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* By how many bytes guests have made the host's folders grow, and how many they may. */
typedef struct disk_room {
    atomic_uint_least64_t *spent;
    uint64_t limit;
} disk_room;

/* The folder that was last reached for reading. Programs go through one folder's files in a row, so
 * it is used again for a moment: for less than a thread may lose its processor between any walk and
 * the call that follows. Its owner wants it only while none of the embedder's code can run. */
typedef struct recent_folder {
    bool is_wanted;
    const char *root; /* NULL unless one is held */
    int fd;
    uint64_t until;
    size_t length;
    char path[256];
} recent_folder;

/* A folder that is mounted. Locks are taken only in one that `is_writable`. */
typedef struct served_folder {
    const char *root; /* absolute, with no link in it */
    bool is_writable;
    disk_room room;
    recent_folder *recent;
} served_folder;

/* Returns an errno value, and adds to `answer`. */
int ortet__folder_serve(buffer *answer, const served_folder *home, const host_query *query);

/* Opens a regular file, with one of the access modes. It is to be closed as closing.h says. */
int ortet__folder_open(int *out, struct stat *info, const served_folder *home, const char *path,
                       int access);

/* The operations that can be served from such a descriptor. */
bool ortet__serves_open_file(host_operation operation);
int ortet__serve_open_file(buffer *answer, int fd, const host_query *query, disk_room room);

/* A number for a file that says nothing of the host, fits a double, and is neither 0 nor 1. */
uint64_t ortet__file_identity(ortet_span key, uint64_t seed);

void ortet__add_host_entry(buffer *listing, ortet_span name, unsigned type, uint64_t identity);

/* Held while a link is made or anything is renamed. Whether a link leads out depends on how deep it
 * lies, which no other sandbox may change between the check and the call. */
lock *ortet__moving_lock(void);

/* A folder's descriptor, which the caller closes, and a name in it. */
typedef struct host_place {
    int folder;
    const char *name; /* "." for the root */
} host_place;

/* Closes the place's folder, and gives the errno value of the call there that returned `result`. */
static inline int close_after(host_place at, int result) {
    int failure = result < 0 ? errno : 0;
    (void)close(at.folder);
    return failure;
}

/* Calls `take` with each entry of a folder, until one fails. An entry's type is 0 if it is no file,
 * folder or link. A link in the folder's place is ENOENT. */
typedef int entry_taker(host_place at, host_entry entry, void *user);
int ortet__take_entries(host_place folder, entry_taker *take, void *user);

/* EPERM unless it is a regular file or a folder. */
int ortet__change_mode(host_place at, mode_t mode);

/* ---- beneath.c */

/* Set once the system turns out to lack openat2; paths are then walked name by name. */
extern atomic_bool ortet__walks_by_name;

/* EINVAL unless `path` is clean. A link on the way is ENOENT. */
int ortet__open_beneath(host_place *out, const char *root, const char *path);

/* The same, by way of the recent folder if the caller `only_reads`. It ends with
 * ortet__place_leave. */
int ortet__place_reach(host_place *out, const served_folder *home, const char *path,
                       bool only_reads);
void ortet__place_leave(host_place at, const served_folder *home);

void ortet__forget_folder(recent_folder *self);

#endif
