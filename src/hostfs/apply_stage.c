/* All of an application that can fail before the host's files change: checking that its folders
 * allow it, and writing the new versions. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/hostfile.h"
#include "hostfs/apply_steps.h"
#include "hostfs/closing.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"

/* A draft stays nameless while it is open, but descriptors are the embedder's too. */
enum { MOST_OPEN_DRAFTS = 64, PERMISSIONS = 0777, PIECE = 1 << 16 };

/* ---- Folders. */

int ortet__apply_folder_mode(const application *self, spot which, unsigned mode) {
    reached found;
    struct stat info;
    int failure = ortet__spot_reach(&found, self, which);
    if (failure)
        return failure;
    host_place at = found.at;
    failure = outcome(fstatat(at.folder, at.name, &info, AT_SYMLINK_NOFOLLOW));
    if (!failure && !S_ISDIR(info.st_mode))
        failure = ESTALE;
    if (!failure)
        failure = ortet__change_mode(at, (info.st_mode & 07000) | (mode & PERMISSIONS));
    (void)close(at.folder);
    return failure;
}

/* The sandbox has changed the folder's mode, or renamed it, which its mode does not forbid. */
static int widen(application *self, step *folder) {
    int failure =
        ortet__apply_folder_mode(self, place_of(folder), folder->item->before.mode | S_IRWXU);
    folder->is_widened = !failure;
    return failure;
}

/* For a folder whose entries are to change. */
static int prepare_parent(application *self, step *folder) {
    if (folder->is_prepared || folder->old_type != INODE_FOLDER)
        return 0;
    folder->is_prepared = true;
    host_place at;
    int failure = ortet__open_beneath(&at, self->root, folder->item->path);
    if (!failure)
        failure = close_after(at, faccessat(at.folder, at.name, W_OK | X_OK, AT_EACCESS));
    if (failure == EACCES && folder->heir && !folder->new_type)
        failure = widen(self, folder);
    if (failure == EACCES)
        self->cause = "is in a folder that this user cannot write to";
    if (!failure)
        ortet__spares_sweep(self, folder);
    return failure;
}

/* A folder that is to go, which is the culprit, must hold nothing that the sandbox has not removed.
 */
static int check_removed(host_place at, host_entry entry, void *user) {
    application *self = user;
    char path[MAX_PATH + MAX_NAME + 1];
    (void)snprintf(path, sizeof path, "%s/%s", self->list->culprit, at.name);
    const change *known = ortet__changes_at(self->list, ortet_text(path));
    if (known && known->differs)
        return 0;
    if (entry.type)
        return ESTALE;
    self->cause = "holds a FIFO, socket or device, which a sandbox can neither move nor remove";
    return ENOTEMPTY;
}

static int prepare_folders(application *self) {
    int failure = 0;
    for (step *each = self->steps; each->item && !failure; each++) {
        if (!each->item->differs)
            continue;
        self->list->culprit = each->item->path;
        if (step_stays_a_folder(each))
            failure = widen(self, each);
        else if (!each->parent)
            failure = ESTALE; /* the root was missing when the list was made */
        else if (each->old_type != INODE_FOLDER ||
                 !(failure = ortet__spot_entries(self, place_of(each), check_removed, self)))
            failure = prepare_parent(self, each->parent);
    }
    return failure;
}

/* ---- Drafts. */

int ortet__apply_inherit(application *self, const step *each, int fd) {
    int from = -1;
    if (!each->origin)
        return 0;
    int failure = ortet__spot_open(&from, self, old_place_of(each->origin), O_RDONLY);
    if (failure)
        return failure;
    failure = ortet__draft_inherit(fd, from);
    (void)(each->new_type == INODE_FILE ? ortet__close_file(from) : close(from));
    if (failure == EPERM)
        self->cause = "has an owner or attributes that this user cannot give to its new version";
    return failure;
}

int ortet__apply_name_draft(const application *self, step *each, whereabouts to) {
    reached found;
    int failure = ortet__spot_reach(&found, self, (spot){each, to, false});
    if (failure)
        return failure;
    failure = ortet__draft_name(each->draft_fd, found.at.folder, found.at.name);
    (void)close(found.at.folder);
    if (failure)
        return failure;
    /* It has been synchronized, so closing has nothing left to report. */
    (void)close(each->draft_fd);
    each->draft_fd = -1;
    each->draft = to;
    return 0;
}

static int open_draft(application *self, step *each) {
    reached found;
    spot beside = {each, BESIDE, false};
    int failure = ortet__spot_reach(&found, self, beside);
    if (failure)
        return failure;
    failure = ortet__draft_open(&each->draft_fd, found.at.folder, ".", 0600);
    (void)close(found.at.folder);
    if (failure != EOPNOTSUPP)
        return failure;
    failure = ortet__spot_open(&each->draft_fd, self, beside, O_WRONLY | O_CREAT | O_EXCL);
    each->draft = failure ? NOWHERE : BESIDE;
    return failure;
}

/* Pieces of zeros become holes, except for the last, which sets the size. */
static int write_contents(application *self, const step *each, char *piece) {
    uint64_t size = vfs_inode(self->files, each->item->now)->size;
    int failure = 0;
    for (uint64_t at = 0; at < size && !failure; at += PIECE) {
        size_t length = PIECE;
        failure = ortet__vfs_read(self->files, each->item->now, at, piece, &length);
        if (!failure && (at + PIECE >= size || *piece || memcmp(piece, piece + 1, length - 1) != 0))
            failure = ortet__write_at(each->draft_fd, piece, length, at);
    }
    return failure;
}

static int write_draft(application *self, step *each, char *piece) {
    unsigned mode = vfs_inode(self->files, each->item->now)->mode & PERMISSIONS;
    int failure = open_draft(self, each);
    if (!failure)
        failure = write_contents(self, each, piece);
    if (!failure)
        failure = ortet__apply_inherit(self, each, each->draft_fd);
    if (!failure && (fchmod(each->draft_fd, mode) || fsync(each->draft_fd)))
        failure = errno;
    if (!failure && each->draft) {
        failure = outcome(close(each->draft_fd));
        each->draft_fd = -1;
    }
    return failure;
}

static int write_drafts(application *self) {
    char *piece = malloc(PIECE);
    int failure = piece ? 0 : ENOMEM;
    size_t written = 0;
    for (step *each = self->steps; each->item && !failure; each++) {
        if (!step_makes(each))
            continue;
        self->list->culprit = each->item->path;
        if (each->moves &&
            ortet__spots_are_apart(self, place_of(each->origin), (spot){each, BESIDE, false}))
            each->moves = false;
        if (strstr(each->item->path, SPARE_PREFIX)) {
            self->cause = "has a name that is reserved for drafts";
            failure = EINVAL;
        } else if (each->new_type == INODE_FILE && !each->leader && !each->moves) {
            failure = write_draft(self, each, piece);
            if (!failure && !each->draft && ++written > MOST_OPEN_DRAFTS &&
                ortet__apply_name_draft(self, each, OUTSIDE))
                failure = ortet__apply_name_draft(self, each, BESIDE);
        }
    }
    free(piece);
    return failure;
}

int ortet__apply_stage(application *self) {
    self->list->culprit = "";
    int failure = ortet__apply_plan(self);
    if (!failure)
        failure = ortet__spares_begin(self);
    if (!failure)
        failure = prepare_folders(self);
    return failure ? failure : write_drafts(self);
}
