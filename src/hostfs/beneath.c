/* Reaching a folder below a root by descriptors, so that no link and no swap can lead out. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#if defined(__linux__) && __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#include <sys/syscall.h>
#endif

#include "base/clock.h"
#include "hostfs/folder.h"

/* Passing through a folder needs no right to list it. */
#if defined(O_PATH)
#define PASS_THROUGH (O_PATH | O_DIRECTORY | O_CLOEXEC)
#elif defined(O_SEARCH)
#define PASS_THROUGH (O_SEARCH | O_DIRECTORY | O_CLOEXEC)
#else
#define PASS_THROUGH (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#endif

atomic_bool ortet__walks_by_name;

/* These three return a descriptor, or -1 with errno set. `path` is absolute for AT_FDCWD. */
static int open_at_once(int start, const char *path) {
#if defined(SYS_openat2) && defined(RESOLVE_BENEATH)
    struct open_how how = {.flags = PASS_THROUGH,
                           .resolve =
                               RESOLVE_NO_SYMLINKS | (start == AT_FDCWD ? 0 : RESOLVE_BENEATH)};
    return (int)syscall(SYS_openat2, start, path, &how, sizeof how);
#else
    (void)start;
    (void)path;
    errno = ENOSYS;
    return -1;
#endif
}

static int open_by_name(int start, char *path) {
    int folder = openat(start, start == AT_FDCWD ? "/" : ".", PASS_THROUGH);
    char *rest = NULL;
    for (char *name = strtok_r(path, "/", &rest); name && folder >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        int next = openat(folder, name, PASS_THROUGH | O_NOFOLLOW), failure = errno;
        (void)close(folder);
        folder = next;
        errno = failure;
    }
    return folder;
}

static int open_folder(int start, ortet_span path) {
    char text[MAX_PATH];
    memcpy(text, path.data, path.length);
    text[path.length] = 0;
    if (!ortet__walks_by_name) {
        int folder = open_at_once(start, text);
        /* Some seccomp filters answer a call that they do not know with EPERM. */
        if (folder >= 0 || (errno != ENOSYS && errno != EPERM))
            return folder;
        if (errno == ENOSYS)
            ortet__walks_by_name = true;
    }
    return open_by_name(start, text);
}

int ortet__open_beneath(host_place *out, const char *root, const char *path) {
    const char *slash = strrchr(path, '/');
    *out = (host_place){-1, slash ? slash + 1 : (*path ? path : ".")};
    if (!ortet__is_clean_path(ortet_text(path)) || strlen(root) >= MAX_PATH)
        return EINVAL;
    char whole[MAX_PATH];
    size_t top = strlen(root), inner = slash ? (size_t)(slash - path) : 0;
    /* With no ".." and no link on the way, one walk from the top stays below the root too. */
    bool fits = top + 1 + inner < MAX_PATH;
    memcpy(whole, root, top + 1);
    if (fits) {
        whole[top++] = '/';
        memcpy(whole + top, path, inner);
    }
    out->folder = open_folder(AT_FDCWD, (ortet_span){whole, top + (fits ? inner : 0)});
    int failure = out->folder < 0 ? errno : 0;
    if (out->folder >= 0 && inner && !fits) {
        int start = out->folder;
        out->folder = open_folder(start, (ortet_span){path, inner});
        failure = out->folder < 0 ? errno : 0;
        (void)close(start);
    }
    return failure == ELOOP || failure == ENOTDIR ? ENOENT : failure;
}

/* ---- The recent folder. */

#define RECENT_FOR (100 * MICROSECOND)

void ortet__forget_folder(recent_folder *self) {
    if (self->root)
        (void)close(self->fd);
    self->root = NULL;
}

int ortet__place_reach(host_place *out, const served_folder *home, const char *path,
                       bool only_reads) {
    recent_folder *recent = home->recent;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    size_t length = (size_t)(name - path);
    bool may_stay = only_reads && recent->is_wanted && length <= sizeof recent->path;
    uint64_t now = may_stay ? clock_now() : 0;
    if (may_stay && recent->root == home->root && now < recent->until && length == recent->length &&
        !memcmp(recent->path, path, length) && ortet__is_name(ortet_text(name))) {
        *out = (host_place){recent->fd, name};
        return 0;
    }
    ortet__forget_folder(recent);
    int failure = ortet__open_beneath(out, home->root, path);
    if (failure || !may_stay)
        return failure;
    recent->root = home->root;
    recent->fd = out->folder;
    recent->until = now + RECENT_FOR;
    recent->length = length;
    memcpy(recent->path, path, length);
    return 0;
}

void ortet__place_leave(host_place at, const served_folder *home) {
    if (!home->recent->root)
        (void)close(at.folder);
}
