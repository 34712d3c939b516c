/* Reaching a folder below a root by descriptors, so that no link and no swap can lead out. */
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

/* These two take an absolute path, and return a descriptor or -1 with errno set. With no ".." and
 * no link on the way, a walk from the top stays below the root. */
static int open_by_name(char *path) {
    int folder = open("/", PASS_THROUGH);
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

static int open_folder(char *path) {
#if defined(SYS_openat2) && defined(RESOLVE_NO_SYMLINKS)
    if (!ortet__walks_by_name) {
        struct open_how how = {.flags = PASS_THROUGH, .resolve = RESOLVE_NO_SYMLINKS};
        int folder = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
        /* Some seccomp filters answer a call that they do not know with EPERM. */
        if (folder >= 0 || (errno != ENOSYS && errno != EPERM && errno != ENAMETOOLONG))
            return folder;
        if (errno == ENOSYS)
            ortet__walks_by_name = true;
    }
#endif
    return open_by_name(path);
}

int ortet__open_beneath(host_place *out, const char *root, const char *path) {
    const char *slash = strrchr(path, '/');
    *out = (host_place){-1, slash ? slash + 1 : (*path ? path : ".")};
    if (!ortet__is_clean_path(ortet_text(path)) || strlen(root) >= MAX_PATH)
        return EINVAL;
    char whole[2 * MAX_PATH], *inner = stpcpy(stpcpy(whole, root), "/");
    *stpncpy(inner, path, slash ? (size_t)(slash - path) : 0) = 0;
    out->folder = open_folder(whole);
    int failure = out->folder < 0 ? errno : 0;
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
