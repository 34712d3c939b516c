/* The names under which new versions wait for their places, and old ones for the end. They lie
 * outside the host's folder where a rename can reach it from there, so a kill leaves it clean. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "hostfs/apply_steps.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

typedef struct spares {
    char token[17];
    int root;      /* locked, to tell other applications of this one; may be -1 */
    bool is_alone; /* none was at work when this one began */
    int outside;   /* may be -1 */
    char outside_path[PATH_MAX];
} spares;

static int remove_stray(host_place at, host_entry entry, void *user) {
    const spares *self = user;
    if (starts_with(at.name, SPARE_PREFIX) &&
        !starts_with(at.name + strlen(SPARE_PREFIX), self->token))
        (void)unlinkat(at.folder, at.name, entry.type == INODE_FOLDER ? AT_REMOVEDIR : 0);
    return 0;
}

void ortet__spares_sweep(const application *self, const step *folder) {
    if (self->spares->is_alone)
        (void)ortet__spot_entries(self, place_of(folder), remove_stray, self->spares);
}

/* Its name follows from the root, so that the next application finds what a kill has left. */
static int open_outside_in(spares *self, const char *root, const char *parent, const char *below) {
    struct stat info, ours;
    if (!parent || *parent != '/' || stat(root, &ours) || stat(parent, &info) ||
        info.st_dev != ours.st_dev)
        return -1;
    (void)snprintf(self->outside_path, sizeof self->outside_path, "%s%s/ortet-apply-%016" PRIx64,
                   parent, below, ortet__checksum(root, strlen(root), geteuid()));
    (void)mkdir(self->outside_path, 0700);
    int fd = open(self->outside_path, FOLDER_FLAGS);
    if (fd < 0 || (!fstat(fd, &info) && info.st_uid == geteuid() && !(info.st_mode & 077)))
        return fd;
    (void)close(fd);
    return -1;
}

/* /tmp is often in memory, and homes on a disk of their own. */
static int open_outside(spares *self, const char *root) {
    const char *const places[][2] = {
        {getenv("TMPDIR"), ""}, {"/tmp", ""}, {"/var/tmp", ""}, {getenv("HOME"), "/.cache"}};
    int fd = -1;
    for (size_t i = 0; i < COUNT_OF(places) && fd < 0; i++)
        fd = open_outside_in(self, root, places[i][0], places[i][1]);
    return fd;
}

int ortet__spares_begin(application *self) {
    spares *made = self->spares = calloc(1, sizeof *made);
    if (!made)
        return ENOMEM;
    made->root = open(self->root, FOLDER_FLAGS);
    made->outside = open_outside(made, self->root);
    made->is_alone = made->root >= 0 && !flock(made->root, LOCK_EX | LOCK_NB);
    uint64_t unique = 0;
    int failure = ortet__entropy(&unique, sizeof unique);
    (void)snprintf(made->token, sizeof made->token, "%016" PRIx64, unique);
    if (made->is_alone && made->outside >= 0)
        (void)ortet__take_entries((host_place){made->outside, "."}, remove_stray, made);
    if (made->root >= 0)
        (void)flock(made->root, LOCK_SH | LOCK_NB);
    return failure;
}

void ortet__spares_end(application *self) {
    spares *made = self->spares;
    if (!made)
        return;
    close_if_open(made->outside);
    (void)rmdir(made->outside_path);
    close_if_open(made->root);
    free(made);
    self->spares = NULL;
}

int ortet__spot_reach(reached *out, const application *self, spot which) {
    const step *each = which.of;
    if (which.where == IN_PLACE)
        return ortet__open_beneath(&out->at, self->root, each->item->path);
    int folder_length = which.where == OUTSIDE ? 0 : (int)each->anchor;
    if (snprintf(out->path, sizeof out->path, "%.*s%s%s%s-%td%s", folder_length, each->item->path,
                 folder_length ? "/" : "", which.where == KEPT ? ".ortet-kept-" : SPARE_PREFIX,
                 self->spares->token, each - self->steps,
                 which.is_backup ? ".old" : "") >= MAX_PATH)
        return ENAMETOOLONG;
    if (which.where != OUTSIDE)
        return ortet__open_beneath(&out->at, self->root, out->path);
    if (self->spares->outside < 0)
        return EXDEV;
    out->at = (host_place){fcntl(self->spares->outside, F_DUPFD_CLOEXEC, 0), out->path};
    return out->at.folder < 0 ? EMFILE : 0;
}

int ortet__spot_open(int *out, const application *self, spot which, int flags) {
    reached found;
    *out = -1;
    int failure = ortet__spot_reach(&found, self, which);
    if (failure)
        return failure;
    *out = openat(found.at.folder, found.at.name, flags | CAUTIOUSLY, 0600);
    return close_after(found.at, *out);
}

typedef enum naming { BY_RENAME, BY_LINK, BY_EXCHANGE, BY_PROBE } naming;

static int name_by(naming way, host_place old, host_place new) {
    if (way == BY_LINK)
        return outcome(linkat(old.folder, old.name, new.folder, new.name, 0));
    if (way == BY_RENAME)
        return outcome(renameat(old.folder, old.name, new.folder, new.name));
    /* A rename looks at the mounts before it looks for the file, and no file has this name. */
    if (way == BY_PROBE)
        return outcome(renameat(old.folder, SPARE_PREFIX, new.folder, SPARE_PREFIX));
#ifdef RENAME_EXCHANGE
    return outcome(renameat2(old.folder, old.name, new.folder, new.name, RENAME_EXCHANGE));
#else
    return ENOTSUP;
#endif
}

static int give_name(const application *self, spot from, spot to, naming way) {
    reached old, new;
    int failure = ortet__spot_reach(&old, self, from);
    if (failure)
        return failure;
    if (!(failure = ortet__spot_reach(&new, self, to))) {
        failure = name_by(way, old.at, new.at);
        (void)close(new.at.folder);
    }
    (void)close(old.at.folder);
    return failure;
}

int ortet__spot_rename(const application *self, spot from, spot to) {
    return give_name(self, from, to, BY_RENAME);
}

int ortet__spot_link(const application *self, spot from, spot to) {
    return give_name(self, from, to, BY_LINK);
}

int ortet__spot_exchange(const application *self, spot one, spot other) {
    return give_name(self, one, other, BY_EXCHANGE);
}

bool ortet__spots_are_apart(const application *self, spot one, spot other) {
    return give_name(self, one, other, BY_PROBE) == EXDEV;
}

int ortet__spot_remove(const application *self, spot which, int flags) {
    reached found;
    int failure = ortet__spot_reach(&found, self, which);
    return failure ? failure
                   : close_after(found.at, unlinkat(found.at.folder, found.at.name, flags));
}

int ortet__spot_entries(const application *self, spot which, entry_taker *take, void *user) {
    reached found;
    int failure = ortet__spot_reach(&found, self, which);
    if (failure)
        return failure;
    failure = ortet__take_entries(found.at, take, user);
    (void)close(found.at.folder);
    return failure;
}
