#include "vfs/mounts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "vfs/private.h"

static void release_mount(mount *self) {
    tree_release(&self->view);
    ortet__map_release(self->paths);
    ortet__map_release(self->claims);
    ortet__map_release(self->listings);
}

void ortet__mount_table_release(mount_table *table) {
    if (!table || !ref_drop(&table->refs))
        return;
    for (uint32_t i = 0; i < table->count; i++)
        release_mount(&table->entries[i]);
    free(table);
}

/* Gives the vfs a table of its own with `count` entries, of which any new ones are zero. */
static bool own_table(vfs *self, uint32_t count) {
    uint32_t known = vfs_mount_count(self);
    if (count == known && ref_is_sole(&self->mounts->refs))
        return true;
    mount_table *table = calloc(1, sizeof *table + count * sizeof(mount));
    if (!table)
        return false;
    atomic_init(&table->refs, 1);
    table->count = count;
    for (uint32_t i = 0; i < known; i++) {
        mount *each = &table->entries[i];
        *each = self->mounts->entries[i];
        (void)map_share(each->view.inodes);
        (void)map_share(each->paths);
        (void)map_share(each->claims);
        (void)map_share(each->listings);
    }
    ortet__mount_table_release(self->mounts);
    self->mounts = table;
    return true;
}

static void share_limit(const vfs *self, tree *edited) {
    uint64_t total = self->own.used;
    for (uint32_t i = 1; i <= vfs_mount_count(self); i++)
        total += vfs_mount(self, i)->view.used;
    edited->elsewhere = total - edited->used;
    edited->limit = self->own.limit;
    edited->now = max_u64(edited->now, self->own.now);
}

mount *ortet__mount_edit(vfs *self, uint32_t mount_number) {
    if (!own_table(self, self->mounts->count))
        return NULL;
    mount *edited = &self->mounts->entries[mount_number - 1];
    share_limit(self, &edited->view);
    return edited;
}

tree *ortet__vfs_edit(vfs *self, uint32_t mount_number) {
    if (!mount_number) {
        share_limit(self, &self->own);
        return &self->own;
    }
    mount *edited = ortet__mount_edit(self, mount_number);
    return edited ? &edited->view : NULL;
}

const char *ortet__inner_mount(const vfs *self, uint32_t outer, uint32_t other) {
    const mount *inner = vfs_mount(self, other);
    return inner->covers ? ortet__path_below(inner->path, vfs_mount(self, outer)->path) : NULL;
}

bool ortet__leads_to_mount(const vfs *self, uint32_t mount_number, const char *path) {
    for (uint32_t i = 1; i <= vfs_mount_count(self); i++) {
        const char *inner = ortet__inner_mount(self, mount_number, i);
        if (inner && ortet__path_below(inner, path))
            return true;
    }
    return false;
}

uint32_t ortet__vfs_mount_at(const vfs *self, const char *path) {
    for (uint32_t i = 1; i <= vfs_mount_count(self); i++)
        if (vfs_mount(self, i)->covers && !strcmp(vfs_mount(self, i)->path, path))
            return i;
    return 0;
}

int ortet__mount_point(uint64_t *out, vfs *self, const char *path, bool makes) {
    *out = ROOT_INODE;
    if (*path != '/')
        return EINVAL;
    while (*path) {
        ortet_span name = {path + 1, strcspn(path + 1, "/")};
        path += 1 + name.length;
        if (!ortet__is_name(name))
            return EINVAL;
        uint64_t folder = *out, limit = self->own.limit;
        *out = ortet__tree_lookup(&self->own, folder, name);
        int failure = *out || makes ? 0 : ENOENT;
        /* A full disk does not keep a guest from starting. */
        self->own.limit = UINT64_MAX;
        if (!*out && makes)
            failure = ortet__tree_create(out, &self->own, folder, name, INODE_FOLDER, 0755);
        self->own.limit = limit;
        if (failure || ortet__tree_inode(&self->own, *out)->type != INODE_FOLDER)
            return failure ? failure : ENOTDIR;
    }
    return 0;
}

/* An entry that was unmounted can be used again once no descriptor points into it. */
static bool is_vacant(const mount *entry) {
    const inode *root = ortet__tree_inode(&entry->view, ROOT_INODE);
    return !entry->covers && root && !root->opens &&
           !ortet__map_next(entry->view.inodes, &NUMBER_KEY(ROOT_INODE));
}

mount *ortet__mount_start(vfs *self, uint32_t mount_number, const char *path, mount_kind kind,
                          uint64_t covers) {
    if (!own_table(self, (uint32_t)max_u64(vfs_mount_count(self), mount_number)))
        return NULL;
    mount *fresh = &self->mounts->entries[mount_number - 1];
    release_mount(fresh);
    *fresh = (mount){.kind = kind};
    memcpy(fresh->path, path, strlen(path) + 1);
    if (kind != MOUNT_ARCHIVE) {
        inode *root =
            ortet__tree_init(&fresh->view) ? NULL : ortet__tree_edit(&fresh->view, ROOT_INODE);
        if (!root || !ortet__map_edit(&fresh->paths, NUMBER_KEY(ROOT_INODE), 1))
            return NULL;
        root->mirrors = true;
        fresh->view.used = 0;
        share_limit(self, &fresh->view);
    }
    fresh->covers = covers;
    return fresh;
}

/* `path` is shorter than MAX_MOUNT_PATH. */
static int cover(vfs *self, const char *path, mount_kind kind, archive *files) {
    uint64_t folder = 0;
    int failure = ortet__mount_point(&folder, self, path, true);
    uint32_t count = vfs_mount_count(self), reused = count;
    while (reused && !is_vacant(vfs_mount(self, reused)))
        reused--;
    if (failure || (!reused && count == MAX_MOUNTS))
        return failure ? failure : ENOSPC;
    mount *fresh = ortet__mount_start(self, reused ? reused : count + 1, path, kind, folder);
    if (fresh)
        fresh->files = files;
    return fresh ? 0 : ENOMEM;
}

int ortet__vfs_mount(vfs *self, const char *name, archive *files) {
    char path[MAX_MOUNT_PATH];
    if (snprintf(path, sizeof path, "/opt/%s", name) >= (int)sizeof path)
        return ENAMETOOLONG;
    for (uint32_t i = 1; i <= vfs_mount_count(self); i++) {
        const mount *other = vfs_mount(self, i);
        if (other->covers && (!strcmp(other->path, path) || ortet__path_below(other->path, path)))
            return EEXIST;
    }
    return cover(self, path, MOUNT_ARCHIVE, files);
}

/* True if an overlay has claimed `path`, something below it, or a folder on the way to it. */
static bool has_changes_along(const mount *outer, const char *path) {
    for (ortet_span part = ortet_text(path); part.length; part = folder_name(part))
        if (ortet__map_find(outer->claims, part))
            return true;
    return ortet__has_claims_below(outer, path);
}

static int check_place(const vfs *self, const char *path) {
    if (strlen(path) >= MAX_MOUNT_PATH)
        return ENAMETOOLONG;
    if (!strcmp(path, "/") || !strcmp(path, "/opt") || !strcmp(path, "/dev") ||
        ortet__path_below(path, "/dev"))
        return EEXIST;
    for (uint32_t i = 1; i <= vfs_mount_count(self); i++) {
        const mount *outer = vfs_mount(self, i);
        const char *inside = outer->covers ? ortet__path_below(path, outer->path) : NULL;
        if (outer->kind == MOUNT_ARCHIVE && (inside || !strcmp(path, outer->path)))
            return EEXIST;
        if (inside && has_changes_along(outer, inside))
            return ENOTEMPTY;
    }
    return 0;
}

int ortet__vfs_attach(vfs *self, const char *path, mount_kind kind) {
    uint32_t present = ortet__vfs_mount_at(self, path);
    if (!present) {
        int failure = check_place(self, path);
        return failure ? failure : cover(self, path, kind, NULL);
    }
    if (vfs_mount(self, present)->kind == kind)
        return 0;
    if (vfs_mount(self, present)->kind == MOUNT_ARCHIVE || vfs_mount(self, present)->claims)
        return vfs_mount(self, present)->claims ? ENOTEMPTY : EEXIST;
    mount *entry = ortet__mount_edit(self, present);
    if (entry)
        entry->kind = kind;
    return entry ? 0 : ENOMEM;
}

int ortet__vfs_detach(vfs *self, const char *path) {
    uint32_t present = ortet__vfs_mount_at(self, path);
    if (!present || vfs_mount(self, present)->claims)
        return 0;
    mount *entry = ortet__mount_edit(self, present);
    if (entry)
        entry->covers = 0;
    return entry ? 0 : ENOMEM;
}
