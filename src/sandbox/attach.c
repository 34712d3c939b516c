#include "sandbox/attach.h"

#include <errno.h>

#include "packages/packages.h"
#include "sandbox/private.h"
#include "vfs/mounts.h"

ortet_status ortet__choose_mounts(struct settings *self, const ortet_options *given,
                                  ortet_error *err) {
    ortet_status status = ORTET_OK;
    host_mounts *inherited = self->mounts;
    if (given->mounts || given->mount_count) {
        status = ortet__host_mounts_new(&self->mounts, given->mounts, given->mount_count, err);
        ortet__host_mounts_release(inherited);
    } else if (given->fresh && inherited) {
        self->mounts = ortet__host_mounts_renew(inherited);
        status = self->mounts ? ORTET_OK : FAIL_NOMEM(err);
        ortet__host_mounts_release(inherited);
    }
    if (status || !(given->packages || given->package_count))
        return status;
    ortet__host_mounts_release(self->packages);
    ortet__map_release(self->libraries);
    /* Guests are told of their packages when they are told of their environment. */
    self->env_epoch++;
    return ortet__packages_load(&self->packages, &self->libraries, self->runtime, given->packages,
                                given->package_count, err);
}

static ortet_status explain(int failure, const char *path, ortet_error *err) {
    if (!failure || failure == ENOMEM)
        return failure ? FAIL_NOMEM(err) : ORTET_OK;
    if (failure == ENOSPC)
        return FAIL(err, ORTET_LIMIT, "cannot mount at %s: the sandbox has %d mounts already", path,
                    MAX_MOUNTS);
    const char *cause = strerror(failure);
    if (failure == EEXIST)
        cause = "the sandbox needs that place for its own files";
    else if (failure == ENOTDIR)
        cause = "a file or link of the sandbox is in the way";
    else if (failure == ENOTEMPTY)
        cause = "an overlay holds changes there; apply them first, or mount it as an overlay again";
    return FAIL(err, ORTET_INVALID, "cannot mount at %s: %s", path, cause);
}

/* Makes the mounts of one sort, the packages or the others, be those of `set`. */
static ortet_status arrange(vfs *files, const host_mounts *set, bool are_packages,
                            ortet_error *err) {
    for (uint32_t i = 1; i <= vfs_mount_count(files); i++) {
        const mount *each = vfs_mount(files, i);
        if (each->kind != MOUNT_ARCHIVE && each->covers &&
            are_packages == !strcmp(each->path, PACKAGES_FOLDER) &&
            !ortet__host_mounts_find(set, each->path) && ortet__vfs_detach(files, each->path))
            return FAIL_NOMEM(err);
    }
    ortet_status status = ORTET_OK;
    for (const host_mount *each = set->entries; each < set->entries + set->count && !status;
         each++) {
        bool is_reserved = !are_packages && !strcmp(each->guest_path, PACKAGES_FOLDER);
        int failure = is_reserved ? EEXIST : ortet__vfs_attach(files, each->guest_path, each->kind);
        status = explain(failure, each->guest_path, err);
    }
    return status;
}

ortet_status ortet__attach_mounts(ortet_sandbox *box, const ortet_snapshot *from,
                                  ortet_error *err) {
    const struct settings *settings = &box->settings;
    bool has_new_mounts = settings->mounts != from->settings.mounts;
    bool has_new_packages = settings->packages != from->settings.packages;
    if (!has_new_mounts && !has_new_packages)
        return ORTET_OK;
    const world *before = &box->history.start->state;
    checkpoint *after = ortet__checkpoint_new();
    ortet_status status =
        after && ortet__world_copy(&after->state, before) ? ORTET_OK : FAIL_NOMEM(err);
    if (!status && has_new_mounts)
        status = arrange(&after->state.files, settings->mounts, false, err);
    if (!status && has_new_packages)
        status = arrange(&after->state.files, settings->packages, true, err);
    /* The table is copied on its first change. */
    bool is_changed = !status && after->state.files.mounts != before->files.mounts;
    ortet__checkpoint_release(is_changed ? box->history.start : after);
    if (is_changed)
        box->history.start = after;
    if (!is_changed || !from->paused)
        return status;
    return FAIL(err, ORTET_INVALID,
                "a run is paused, so the fork must have mounts at the same guest paths and in the "
                "same modes as its parent, and packages only if that has");
}
