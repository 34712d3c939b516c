/* Files of the host that the library itself uses. Each function returns an errno value. */
#ifndef ORTET_BASE_HOSTFILE_H
#define ORTET_BASE_HOSTFILE_H

#include <signal.h>
#include <unistd.h>

#include "base/buffer.h"

static inline void close_if_open(int fd) {
    if (fd >= 0)
        (void)close(fd);
}

/* Maps a whole regular file read-only. If it is cut short, reading the mapping kills the host, so
 * what is kept for long must be a file that nobody else can reach. */
int ortet__map_descriptor(ortet_span *out, int fd);
int ortet__map_file(ortet_span *out, const char *path);
/* Two files as one mapping. The first's length must be a multiple of the page size. With `copies`
 * they are read instead, and may then be cut short. */
int ortet__map_joined(ortet_span *out, const int fds[2], bool copies);
void ortet__unmap_file(ortet_span *mapping);

/* ESTALE if the file has less, as when it has been cut short since it was measured. */
int ortet__read_at(int fd, void *to, size_t length, uint64_t offset);

/* Adds up to `length` bytes of the file to `out`, fewer at its end. */
int ortet__read_into(buffer *out, int fd, uint64_t offset, uint64_t length);

/* Adds a whole file. EFBIG if it has more than `most` bytes. */
int ortet__read_whole(buffer *out, int fd, uint64_t most);

/* A write past `ulimit -f` raises SIGXFSZ, and one to a closed pipe SIGPIPE; either would end the
 * host. Between these two calls, on this thread, such a write only fails. `failure` is how the
 * writes went, and is returned. */
typedef struct held_signals {
    sigset_t before;
} held_signals;
held_signals ortet__hold_write_signals(void);
int ortet__release_write_signals(const held_signals *held, int failure);

/* These three raise neither signal. */
int ortet__write_at(int fd, const void *data, size_t length, uint64_t offset);
int ortet__resize_file(int fd, uint64_t size);

/* At the descriptor's own position, so also to a pipe. */
int ortet__write_all(int fd, ortet_span data);

/* Writes `name` in `folder` (a descriptor, or AT_FDCWD) so that a crash at any moment leaves the
 * old file or the new one. Readers that have the old one mapped keep it. */
int ortet__replace_file(int folder, const char *name, unsigned mode, const ortet_span *parts,
                        size_t count);

/* Meanwhile the draft is beside it, with a dot, 16 hex digits and ".tmp" ending its name. */
enum { DRAFT_SUFFIX = 21 };

typedef enum file_privacy {
    USUAL_MODE,
    PRIVATE_IF_NEW, /* for its owner alone */
    NEVER_PUBLIC    /* likewise, and also if the old file was open to everyone */
} file_privacy;

/* The same for a user's file, which keeps its mode, and as far as we may its owner and attributes.
 */
int ortet__rewrite_file(int folder, const char *name, file_privacy privacy, const ortet_span *parts,
                        size_t count);

/* Makes a folder and its missing parents. */
int ortet__make_folders(const char *path, unsigned mode);

/* Adds to `out` the folder in `variable`, else `fallback` under $HOME, and then `tail`. False if
 * neither is set. */
bool ortet__user_folder(buffer *out, const char *variable, const char *fallback, const char *tail);

/* True if only this user could have written it. */
bool ortet__is_private_file(int fd);

/* Whether a failure says that the host is short of something or is failing. Any other says that a
 * path does not lead to what was wanted, which a search may pass over. */
bool ortet__is_host_trouble(int failure);

/* Follows the links in `path`, into `real` of PATH_MAX bytes. The file need not exist yet. */
int ortet__follow_links(char *real, const char *path);

int ortet__entropy(void *to, size_t length);

#endif
