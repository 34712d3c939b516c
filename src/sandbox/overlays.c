/* Listing, showing and applying the changes that overlays hold. */
#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "base/value.h"
#include "git/guard.h"
#include "git/select.h"
#include "hostfs/apply.h"
#include "sandbox/files.h"
#include "vfs/changes.h"
#include "vfs/changes_diff.h"
#include "vfs/watch.h"

/* Beside the public flags. */
enum { HIDES_GIT = 1 << 8, LISTS_LEFT_OUT = 1 << 9 };

typedef struct overlays {
    file_call call;
    const char *chosen; /* NULL for all */
    unsigned flags;
    int (*act)(struct overlays *self);
    change_list lists[MAX_MOUNTS];
    size_t count;
} overlays;

static const char *mount_path(const overlays *self, const change_list *list) {
    return vfs_mount(self->call.files, list->mount)->path;
}

static int blame(overlays *self, const change_list *list, int failure) {
    return ortet__blame(&self->call, failure, mount_path(self, list), list->culprit);
}

static int leave_out(overlays *self, change_list *list) {
    int failure = ortet__git_leave_out(list, self->call.files, self->flags & HIDES_GIT);
    if (failure != ELOOP)
        return blame(self, list, failure);
    self->call.status = FAIL(self->call.err, ORTET_LIMIT,
                             "the .gitignore files under %s have too many patterns for so many "
                             "changes; ask for the ignored files too",
                             mount_path(self, list));
    return failure;
}

static int gather(file_call *call) {
    overlays *self = (overlays *)call;
    char wanted[MAX_MOUNT_PATH];
    bool is_clean = !self->chosen || ortet__clean_guest_path(wanted, self->chosen);
    int failure = 0;
    for (uint32_t i = 1; is_clean && !failure && i <= vfs_mount_count(call->files); i++) {
        const mount *each = vfs_mount(call->files, i);
        if (each->kind != MOUNT_OVERLAY || !each->covers ||
            (self->chosen && strcmp(each->path, wanted) != 0))
            continue;
        change_list *list = &self->lists[self->count++];
        failure = blame(self, list, ortet__changes_find(list, call->files, i));
        if (!failure && !(self->flags & ORTET_WITH_IGNORED))
            failure = leave_out(self, list);
    }
    if (self->chosen && !self->count) {
        call->status =
            FAIL(call->err, ORTET_INVALID, "no overlay is mounted at %.300s", self->chosen);
        return EINVAL;
    }
    return failure ? failure : self->act(self);
}

/* `out` may be NULL. */
static ortet_status serve(buffer *out, ortet_files *files, const char *path, unsigned flags,
                          int (*act)(overlays *self), file_use use, ortet_error *err) {
    overlays self = {.chosen = path, .flags = flags, .act = act};
    ortet_status status = ortet__files_call(files, "/", gather, &self.call, use, err);
    for (size_t i = 0; i < self.count; i++)
        ortet__changes_free(&self.lists[i]);
    if (out)
        *out = self.call.found;
    return status;
}

static int list_changes(overlays *self) {
    buffer path = {0};
    map_node *fates = NULL;
    for (const change_list *list = self->lists; list < self->lists + self->count; list++)
        for (const change *each = list->items; each && each < list->items + list->count; each++) {
            if (!(self->flags & LISTS_LEFT_OUT ? each->is_left_out : each->differs))
                continue;
            file_fate fate = {each->before.type != 0, each->now.number != 0};
            ortet__buffer_cut(&path, 0);
            ortet__buffer_format(&path, "%s%s%s", mount_path(self, list), *each->path ? "/" : "",
                                 each->path);
            path.failed |= ortet__map_put(&fates, buffer_span(&path), &fate, sizeof fate) != 0;
        }
    ortet__wire_changes(&self->call.found, fates);
    ortet__map_release(fates);
    return FREE_BUFFERS(&path) ? ENOMEM : 0;
}

static ortet_status give_list(ortet_value **out, ortet_files *files, const char *path,
                              unsigned flags, ortet_error *err) {
    *out = NULL;
    buffer list = {0};
    ortet_status status = serve(&list, files, path, flags, list_changes, FILES_READ, err);
    return status ? status : ortet__wire_finish(out, &list, err);
}

ortet_status ortet_files_changes(ortet_value **out, ortet_files *files, const char *path,
                                 ortet_error *err) {
    return give_list(out, files, path, ORTET_WITH_IGNORED, err);
}

ortet_status ortet_files_ignored(ortet_value **out, ortet_files *files, const char *path,
                                 ortet_error *err) {
    return give_list(out, files, path, LISTS_LEFT_OUT, err);
}

static const char conflict[] = "has changed on the host since the sandbox first read or changed it";

/* Without a `cause`, the system's words for the failure are given. */
static int refuse(overlays *self, const change_list *list, int failure, const char *outcome,
                  const char *cause) {
    ortet_error *err = self->call.err;
    int number = failure == EDQUOT ? ENOSPC : failure;
    ortet__set_error(err, ORTET_FILE_ERROR, cause ? 0 : number, "%s: %s/%.200s%s%s", outcome,
                     mount_path(self, list), list->culprit, cause ? " " : "", cause ? cause : "");
    if (err)
        err->os_error = number;
    self->call.status = ORTET_FILE_ERROR;
    return failure;
}

static int refuse_diff(overlays *self, const change_list *list, int failure) {
    if (failure == ESTALE)
        return refuse(self, list, failure, "a diff would undo the host's edit", conflict);
    if (failure != EMLINK && failure != EFBIG)
        return blame(self, list, failure);
    self->call.status = FAIL(
        self->call.err, ORTET_LIMIT,
        "the diff is too large at %s/%.200s: %s more than %s; changes and apply have no such limit",
        mount_path(self, list), list->culprit,
        failure == EMLINK ? "hard links repeat" : "the changes remove or replace",
        ortet__size_text(failure == EMLINK ? MOST_DIFF_REPEATS : MOST_DIFF_REPLACED).text);
    return failure;
}

/* The diff of a single overlay applies to its host folder. */
static int show_changes(overlays *self) {
    int failure = 0;
    for (change_list *list = self->lists; list < self->lists + self->count && !failure; list++) {
        char prefix[MAX_MOUNT_PATH + 1] = "";
        if (self->count > 1)
            (void)snprintf(prefix, sizeof prefix, "%s/", mount_path(self, list) + 1);
        failure = refuse_diff(
            self, list, ortet__changes_diff(&self->call.found, list, self->call.files, prefix));
    }
    return failure;
}

ortet_status ortet_files_diff_with(ortet_buffer *out, ortet_files *files, const char *path,
                                   unsigned flags, ortet_error *err) {
    *out = (ortet_buffer){0};
    buffer text = {0};
    ortet_status status =
        serve(&text, files, path, flags | HIDES_GIT, show_changes, FILES_READ, err);
    return status ? status : ortet__buffer_give(out, &text, err);
}

ortet_status ortet_files_diff(ortet_buffer *out, ortet_files *files, const char *path,
                              ortet_error *err) {
    return ortet_files_diff_with(out, files, path, 0, err);
}

static int refuse_apply(overlays *self, const application *work, int failure, bool is_undone) {
    if (failure == ENOMEM || failure == ENODEV)
        return blame(self, work->list, failure);
    return refuse(self, work->list, failure,
                  is_undone ? "nothing was applied" : "only some changes were applied",
                  failure == ESTALE ? conflict : work->cause);
}

static int check_changes(application *out, overlays *self, change_list *list) {
    file_call *call = &self->call;
    const char *where = mount_path(self, list);
    const host_access *hosts = (const host_access *)call->files->line;
    const host_mount *granted = ortet__host_mounts_find(hosts->mounts, where);
    if (granted && !granted->root && list->differing) {
        call->status =
            FAIL(call->err, ORTET_INVALID,
                 "nothing was applied: %s is served by callbacks, which only read", where);
        return EROFS;
    }
    *out =
        (application){.list = list, .files = call->files, .root = granted ? granted->root : NULL};
    int failure =
        granted && granted->kind != MOUNT_OVERLAY ? EROFS : ortet__changes_check(list, call->files);
    if (failure == EPERM)
        out->cause = "is a link that could lead out of the host's folder";
    if (!failure && !(self->flags & ORTET_WITH_GIT_CONFIG) &&
        (failure = ortet__git_guard(list, call->files, out->root)) == EPERM)
        out->cause = "belongs to git's hooks or configuration, which the host's git would run; "
                     "to apply it even so, set git_config";
    return failure ? refuse_apply(self, out, failure, true) : 0;
}

static int apply_changes(overlays *self) {
    application work[MAX_MOUNTS], *failed = NULL;
    size_t count = 0;
    int failure = 0;
    for (change_list *list = self->lists; list < self->lists + self->count && !failure; list++) {
        failure = check_changes(&work[count], self, list);
        if (!failure && !list->differing)
            failure = blame(self, list, ortet__changes_forget(list, self->call.files));
        count += list->differing > 0;
    }
    bool is_undone = true;
    if (failure || !(failure = ortet__apply(&failed, &is_undone, work, count)))
        return failure;
    return refuse_apply(self, failed, failure, is_undone);
}

ortet_status ortet_files_apply_with(ortet_files *files, const char *path, unsigned flags,
                                    ortet_error *err) {
    flags &= ORTET_WITH_IGNORED | ORTET_WITH_GIT_CONFIG;
    return serve(NULL, files, path, flags, apply_changes, FILES_CHANGE, err);
}

ortet_status ortet_files_apply(ortet_files *files, const char *path, ortet_error *err) {
    return ortet_files_apply_with(files, path, 0, err);
}
