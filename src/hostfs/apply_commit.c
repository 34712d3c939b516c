/* Giving the staged files their places. The host's files are whole after any prefix of the steps,
 * so undoing may stop wherever it meets trouble. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "hostfs/apply_steps.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"

/* ---- One step. */

static spot backup_at(const step *each, whereabouts where) {
    return (spot){each, where, true};
}

static bool is_pending(const step *each) {
    return each && step_makes(each) && !each->is_placed;
}

static int remove_old(const application *self, const step *each) {
    return ortet__spot_remove(self, old_place_of(each),
                              each->old_type == INODE_FOLDER ? AT_REMOVEDIR : 0);
}

static int move_backup(const application *self, step *each, whereabouts to) {
    int failure = ortet__spot_rename(self, old_place_of(each), backup_at(each, to));
    each->backup = failure ? each->backup : to;
    return failure;
}

/* A later application clears it away from either place, if a kill leaves it there. */
static int set_aside(const application *self, step *each) {
    return move_backup(self, each, OUTSIDE) ? move_backup(self, each, BESIDE) : 0;
}

/* Of two files that swap names, one would have to wait under a third. */
static bool exchange(const application *self, step *each) {
    const step *heir = each->heir;
    each->is_exchanged = heir->heir == each && each->old_type == INODE_FILE &&
                         heir->old_type == INODE_FILE &&
                         !ortet__spot_exchange(self, place_of(each), place_of(heir));
    return each->is_exchanged;
}

static int refuse_entry(host_place at, host_entry entry, void *user) {
    (void)at, (void)entry, (void)user;
    return ESTALE;
}

/* Its entries have gone before it, so any that it has is one that the host has just made. A folder
 * that this user may remove but not move is removed, and then the step cannot be undone. */
static int set_folder_aside(const application *self, step *each) {
    int failure = set_aside(self, each);
    if (!failure)
        return ortet__spot_entries(self, old_place_of(each), refuse_entry, NULL);
    each->is_gone = (failure == EACCES || failure == EXDEV) && !is_pending(each->heir) &&
                    !remove_old(self, each);
    return each->is_gone ? 0 : failure;
}

/* Takes the host's file out of its place or, if a rename can replace it, gives it a second name.
 * Some file systems have none to give, and then the step cannot be undone. */
static int back_up(bool *is_vacant, const application *self, step *each) {
    if (each->old_type == INODE_FOLDER)
        return set_folder_aside(self, each);
    if (is_pending(each->heir) && !exchange(self, each))
        return move_backup(self, each, KEPT);
    if (each->new_type == INODE_FOLDER || !each->new_type)
        return set_aside(self, each);
    *is_vacant = false;
    int failure = 0;
    for (whereabouts to = OUTSIDE; to <= BESIDE && !each->backup; to++)
        if (!(failure = ortet__spot_link(self, place_of(each), backup_at(each, to))))
            each->backup = to;
    return failure == EPERM || failure == EMLINK || failure == ENOTSUP ? 0 : failure;
}

static int make_link(const application *self, const step *each, whereabouts to) {
    char target[MAX_PATH] = {0};
    size_t length = sizeof target - 1;
    reached old, new;
    struct stat info = {.st_uid = (uid_t)-1, .st_gid = (gid_t)-1};
    int failure = ortet__vfs_read(self->files, each->item->now, 0, target, &length);
    if (!failure && each->origin && !ortet__spot_reach(&old, self, old_place_of(each->origin))) {
        (void)fstatat(old.at.folder, old.at.name, &info, AT_SYMLINK_NOFOLLOW);
        (void)close(old.at.folder);
    }
    if (failure || (failure = ortet__spot_reach(&new, self, (spot){each, to, false})))
        return failure;
    failure = outcome(symlinkat(target, new.at.folder, new.at.name));
    /* A link's owner grants nothing, so it is no loss if this user cannot keep it. */
    if (!failure && each->origin)
        (void)!fchownat(new.at.folder, new.at.name, info.st_uid, info.st_gid, AT_SYMLINK_NOFOLLOW);
    (void)close(new.at.folder);
    return failure;
}

static int make_folder(application *self, step *each) {
    mode_t mode = (vfs_inode(self->files, each->item->now)->mode & 0777) | S_IRWXU;
    reached found;
    int failure = ortet__spot_reach(&found, self, place_of(each));
    if (failure)
        return failure;
    failure = close_after(found.at,
                          mkdirat(found.at.folder, found.at.name, each->origin ? S_IRWXU : mode));
    each->is_placed = !failure;
    int fd = -1;
    if (failure || !each->origin ||
        (failure = ortet__spot_open(&fd, self, place_of(each), O_RDONLY | O_DIRECTORY)))
        return failure;
    failure = ortet__apply_inherit(self, each, fd);
    if (!failure)
        failure = outcome(fchmod(fd, mode | (each->origin->item->before.mode & 07000)));
    (void)close(fd);
    return failure;
}

/* For a file or link that has no name yet. */
static int give_first_name(const application *self, step *each, whereabouts to) {
    if (each->draft_fd >= 0)
        return ortet__apply_name_draft(self, each, to);
    int failure = each->leader
                      ? ortet__spot_link(self, place_of(each->leader), (spot){each, to, false})
                      : make_link(self, each, to);
    each->draft = failure ? NOWHERE : to;
    return failure;
}

static int place_file(const application *self, step *each, bool is_vacant) {
    if (each->moves) {
        int failure = ortet__spot_rename(self, old_place_of(each->origin), place_of(each));
        each->is_placed = each->origin->is_gone = !failure;
        return failure;
    }
    whereabouts spare = each->backup == OUTSIDE ? OUTSIDE : BESIDE;
    int failure = each->draft ? 0 : give_first_name(self, each, is_vacant ? IN_PLACE : spare);
    if (!failure && each->draft != IN_PLACE)
        failure = ortet__spot_rename(self, (spot){each, each->draft, false}, place_of(each));
    if (!failure)
        each->draft = IN_PLACE;
    each->is_placed = !failure;
    return failure;
}

static int take_step(application *self, step *each) {
    bool is_vacant = true;
    self->list->culprit = each->item->path;
    each->previous = self->last;
    self->last = each;
    int failure = each->old_type ? back_up(&is_vacant, self, each) : 0;
    if (failure || !each->new_type)
        return failure;
    if (each->new_type == INODE_FOLDER)
        return make_folder(self, each);
    failure = place_file(self, each, is_vacant);
    /* Once its heir has a place, a file that was kept is a backup like any other, which a kill need
     * not leave in the folder. */
    step *origin = each->origin;
    if (!failure && !each->moves && origin && origin->heir == each && origin->backup == KEPT)
        origin->was_kept = !set_aside(self, origin);
    return failure;
}

/* The step may have been taken only in part. */
static bool undo_step(const application *self, step *each) {
    if ((each->is_placed || each->is_gone) && each->old_type && !each->backup)
        return false;
    /* Without its heir, the backup is the only copy again. */
    step *origin = each->origin;
    if (origin && origin->heir == each && origin->was_kept && move_backup(self, origin, KEPT))
        return false;
    bool involves_folder = each->new_type == INODE_FOLDER || each->old_type == INODE_FOLDER;
    int failure = 0;
    if (each->is_placed && each->moves)
        failure = ortet__spot_rename(self, place_of(each), old_place_of(each->origin));
    else if (each->is_placed && (involves_folder || !each->backup))
        failure = ortet__spot_remove(self, place_of(each),
                                     each->new_type == INODE_FOLDER ? AT_REMOVEDIR : 0);
    if (failure || (each->backup && ortet__spot_rename(self, old_place_of(each), place_of(each))))
        return false;
    /* Between two names of one file, a rename does nothing. */
    if (each->backup && !each->is_placed)
        (void)ortet__spot_remove(self, old_place_of(each), 0);
    each->backup = NOWHERE;
    return !each->is_exchanged || !ortet__spot_exchange(self, place_of(each), place_of(each->heir));
}

/* ---- The order. */

static bool is_ready(const step *each) {
    return is_pending(each) && !each->is_queued && !is_pending(each->parent) &&
           !is_pending(each->leader);
}

/* What the step replaces may have been renamed, to a name whose file was renamed in turn. */
static int take_with_heirs(application *self, step *first) {
    step *top = NULL;
    for (step *each = first; is_ready(each); each = each->heir) {
        each->is_queued = true;
        each->waiting = top;
        top = each;
    }
    int failure = 0;
    for (; top && !failure; top = top->waiting) {
        for (step *inner = top->buried; inner && !failure; inner = inner->buried)
            failure = inner->is_gone ? 0 : take_step(self, inner);
        if (!failure)
            failure = take_step(self, top);
    }
    return failure;
}

/* New names come first, since they replace nothing. A last pass is for hard links to the rest. */
static int commit(application *self) {
    int failure = ortet__changes_recheck(self->list, self->files);
    for (int pass = 0; pass < 3; pass++)
        for (step *each = self->steps; each->item && !failure; each++)
            if (pass || !each->old_type)
                failure = take_with_heirs(self, each);
    return failure;
}

static bool undo(application *self) {
    for (; self->last; self->last = self->last->previous)
        if (!undo_step(self, self->last))
            return false;
    return true;
}

/* Entries go before their folders, and a folder's mode comes last, since it may forbid the rest. */
static int finish_step(const application *self, step *each) {
    int failure = !each->is_gone && (each->backup || !each->new_type) ? remove_old(self, each) : 0;
    if (failure)
        return failure;
    each->backup = NOWHERE;
    each->is_widened = false;
    return each->new_type == INODE_FOLDER
               ? ortet__apply_folder_mode(self, place_of(each),
                                          vfs_inode(self->files, each->item->now)->mode)
               : 0;
}

static int finish(application *self) {
    int failure = 0;
    for (size_t i = self->list->count; i-- && !failure;) {
        self->list->culprit = self->steps[i].item->path;
        failure = self->steps[i].item->differs ? finish_step(self, &self->steps[i]) : 0;
    }
    return failure;
}

static void tidy(application *self) {
    for (size_t i = self->steps ? self->list->count : 0; i--;) {
        step *each = &self->steps[i];
        close_if_open(each->draft_fd);
        if (each->draft > IN_PLACE)
            (void)ortet__spot_remove(self, (spot){each, each->draft, false}, 0);
        if (each->backup && each->backup != KEPT)
            (void)remove_old(self, each);
        if (each->is_widened)
            (void)ortet__apply_folder_mode(self, old_place_of(each), each->item->before.mode);
    }
    ortet__spares_end(self);
    free(self->steps);
    self->steps = NULL;
}

static int forget(application *self) {
    return ortet__changes_forget(self->list, self->files);
}

static int for_each(application **failed, application *each, size_t count,
                    int (*act)(application *)) {
    int failure = 0;
    for (size_t i = 0; i < count && !failure; i++)
        failure = act(*failed = &each[i]);
    return failure;
}

int ortet__apply(application **failed, bool *is_undone, application *each, size_t count) {
    *is_undone = true;
    int failure = for_each(failed, each, count, ortet__apply_stage);
    if (!failure) {
        lock *moving = ortet__moving_lock();
        lock_take(moving);
        failure = for_each(failed, each, count, commit);
        if (!failure)
            failure = for_each(failed, each, count, forget);
        for (size_t i = count; failure && i-- && *is_undone;)
            *is_undone = undo(&each[i]);
        lock_release(moving);
    }
    if (!failure) {
        *is_undone = false;
        failure = for_each(failed, each, count, finish);
    }
    for (size_t i = 0; i < count; i++)
        tidy(&each[i]);
    return failure == ENOSPC ? EDQUOT : failure;
}
