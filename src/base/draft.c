#include "base/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include "base/hostfile.h"
#include "base/text.h"

#define DESCRIPTORS "/proc/self/fd"

int ortet__draft_open(int *out, int start, const char *folder, mode_t mode) {
    *out = -1;
#ifdef O_TMPFILE
    if (access(DESCRIPTORS, X_OK))
        return ortet__is_host_trouble(errno) ? errno : EOPNOTSUPP;
    *out = openat(start, folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    /* A kernel that does not know the flag takes it for a wish to write to the folder. */
    if (*out >= 0 || errno != EISDIR)
        return *out < 0 ? errno : 0;
#else
    (void)start, (void)folder, (void)mode;
#endif
    return EOPNOTSUPP;
}

int ortet__draft_path(char *draft, const char *path) {
    uint64_t unique = 0;
    int failure = ortet__entropy(&unique, sizeof unique);
    int kept = (int)(base_name(ortet_text(path)).data - path) + NAME_MAX - DRAFT_SUFFIX;
    int length = snprintf(draft, PATH_MAX, "%.*s.%016" PRIx64 ".tmp", kept, path, unique);
    return length < PATH_MAX ? failure : ENAMETOOLONG;
}

int ortet__draft_name(int fd, int folder, const char *name) {
    char path[sizeof DESCRIPTORS + 16];
    (void)snprintf(path, sizeof path, DESCRIPTORS "/%d", fd);
    return linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) ? errno : 0;
}

/* Linux's bound on a value, and on a list of names. */
enum { MOST_ATTRIBUTE_BYTES = 1 << 16 };

typedef struct scratch {
    char names[MOST_ATTRIBUTE_BYTES], theirs[MOST_ATTRIBUTE_BYTES], ours[MOST_ATTRIBUTE_BYTES];
} scratch;

/* These vouch for the old contents, and a write would end them too. */
static bool is_about_contents(const char *name) {
    return !strcmp(name, "security.capability") || !strcmp(name, "security.ima") ||
           !strcmp(name, "security.evm");
}

/* One that is right already is left, since setting a security label takes a privilege. */
static int copy_attribute(int to, int from, const char *name, scratch *room) {
    ssize_t length = fgetxattr(from, name, room->theirs, sizeof room->theirs);
    if (length < 0)
        return errno;
    if (fgetxattr(to, name, room->ours, sizeof room->ours) == length &&
        !memcmp(room->ours, room->theirs, (size_t)length))
        return 0;
    return fsetxattr(to, name, room->theirs, (size_t)length, 0) ? errno : 0;
}

static int copy_attributes(int to, int from, scratch *room) {
    ssize_t length = flistxattr(from, room->names, sizeof room->names);
    if (length < 0)
        return errno == ENOTSUP ? 0 : errno;
    /* What the draft took from its folder could let more people in than the old file did. */
    (void)fremovexattr(to, "system.posix_acl_access");
    (void)fremovexattr(to, "system.posix_acl_default");
    int failure = 0;
    /* An access control list may take away the right to set the others, so it comes last. */
    for (int is_last = 0; is_last <= 1; is_last++)
        for (const char *name = room->names; name < room->names + length && !failure;
             name += strlen(name) + 1)
            if (!is_about_contents(name) && (strncmp(name, "system.", 7) == 0) == is_last)
                failure = copy_attribute(to, from, name, room);
    return failure;
}

int ortet__draft_inherit(int to, int from) {
    struct stat ours, theirs;
    if (fstat(to, &ours) || fstat(from, &theirs))
        return errno;
    scratch *room = malloc(sizeof *room);
    int failure = room ? copy_attributes(to, from, room) : ENOMEM;
    free(room);
    if (failure || (ours.st_uid == theirs.st_uid && ours.st_gid == theirs.st_gid))
        return failure;
    /* EINVAL says that the owner has no number in this user namespace. */
    if (fchown(to, theirs.st_uid, theirs.st_gid))
        return errno == EINVAL ? EPERM : errno;
    return 0;
}
