#include "vfs/watch.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "vfs/private.h"

enum { FATE_COST = 64 };

/* A path keeps what was first said of its past. */
static void set_fate(file_fates *self, const char *path, bool existed, bool exists) {
    ortet_span key = ortet_text(path);
    const map_leaf *known = ortet__map_find(self->paths, key);
    if (!known && self->bytes + FATE_COST + key.length > MOST_FATE_BYTES) {
        self->is_cut = true;
        return;
    }
    self->bytes += known ? 0 : FATE_COST + key.length;
    file_fate fate = {known ? known->bytes[0] != 0 : existed, exists};
    if (fate.existed || fate.exists) {
        self->failed |= ortet__map_put(&self->paths, key, &fate, sizeof fate) != 0;
    } else {
        self->failed |= !ortet__map_remove(&self->paths, key);
        self->bytes -= FATE_COST + key.length;
    }
}

static bool join(mount_path *out, file_fates *fates, const char *folder, ortet_span name) {
    int length = snprintf(out->text, MAX_PATH, "%s/%.*s", folder, (int)name.length, name.data);
    fates->is_cut |= length >= MAX_PATH;
    return length < MAX_PATH;
}

/* ---- Writable mounts. */

static void note(const vfs *files, const char *top, const char *path, bool existed, bool exists) {
    file_fates *written = files->line ? files->line->written : NULL;
    mount_path whole;
    if (written && *path && join(&whole, written, top, ortet_text(path)))
        set_fate(written, whole.text, existed, exists);
}

void ortet__watch_note(const vfs *files, const host_query *query, bool is_folder) {
    host_operation what = query->operation;
    if (what == HOST_WRITE || what == HOST_RESIZE || (what == HOST_SET_MODE && !is_folder))
        note(files, query->mount, query->path, true, true);
    if (what == HOST_MAKE_FILE || what == HOST_MAKE_LINK)
        note(files, query->mount, query->path, false, true);
    if (what == HOST_REMOVE_FILE || what == HOST_RENAME)
        note(files, query->mount, query->path, true, false);
    if (what == HOST_HARD_LINK || what == HOST_RENAME)
        note(files, query->mount, query->other, false, true);
}

void ortet__watch_note_replaced(const vfs *files, vnode node) {
    if (vfs_mount(files, node.mount)->kind == MOUNT_WRITABLE && is_mirror(files, node))
        note(files, vfs_mount(files, node.mount)->path, ortet__mirror_path(files, node), true,
             true);
}

/* ---- Trees. The host's files in an overlay count as absent here, until its claims are read. */

typedef struct comparison {
    file_fates *out;
    const tree *before, *now;
    map_node *folders; /* on the way to a change; the value says that all its entries need a look */
    map_node *rewritten; /* by number */
    uint64_t unfound;    /* names of those */
    uint64_t effort;     /* bytes left to compare, since many names may share a large file */
    bool goes_everywhere;
    buffer queue; /* each a pair, a path and a NUL */
} comparison;

/* Folders at one path, before and now. Either may be 0. */
typedef struct pair {
    uint64_t before, now;
} pair;

static bool is_file(const inode *file) {
    return (file->type == INODE_FILE || file->type == INODE_LINK) && !file->mirrors;
}

static bool has_same_chunks(comparison *self, pair files, const map_node *one,
                            const map_node *other) {
    char before[CHUNK_SIZE], now[CHUNK_SIZE];
    EACH_UNSHARED_LEAF (chunk, one, other) {
        uint64_t offset = ortet__leaf_number(chunk) * CHUNK_SIZE;
        size_t length = ortet__tree_read(self->before, files.before, offset, before, CHUNK_SIZE);
        (void)ortet__tree_read(self->now, files.now, offset, now, CHUNK_SIZE);
        self->effort = time_until(self->effort, length);
        if (!self->effort || memcmp(before, now, length) != 0)
            return false;
    }
    return true;
}

static bool is_same(comparison *self, pair files) {
    const map_leaf *before = tree_leaf(self->before, files.before),
                   *now = tree_leaf(self->now, files.now);
    const inode *old = inode_of(before), *new = inode_of(now);
    return old->type == new->type && old->size == new->size && old->mode == new->mode &&
           has_same_chunks(self, files, before->inner, now->inner) &&
           has_same_chunks(self, files, now->inner, before->inner);
}

static void mark_way(comparison *self, uint64_t folder, bool needs_all) {
    for (; inode_of(tree_leaf(self->now, folder))->type == INODE_FOLDER; needs_all = true) {
        bool is_known = ortet__map_at(self->folders, folder);
        map_leaf *mark = ortet__map_edit(&self->folders, NUMBER_KEY(folder), 1);
        self->out->failed |= !mark;
        if (mark && needs_all)
            mark->bytes[0] = true;
        if (!mark || is_known || folder == ROOT_INODE)
            return;
        folder = ortet__tree_inode(self->now, folder)->parent;
    }
}

static void mark_changed(comparison *self) {
    EACH_UNSHARED_LEAF (leaf, self->now->inodes, self->before->inodes) {
        uint64_t number = ortet__leaf_number(leaf);
        const map_leaf *earlier = tree_leaf(self->before, number);
        const inode *file = inode_of(leaf), *old = inode_of(earlier);
        if (file->type == INODE_FOLDER && earlier && leaf->inner != earlier->inner) {
            mark_way(self, number, false);
        } else if (is_file(file) && file->links && earlier &&
                   (old->mirrors || !is_same(self, (pair){number, number}))) {
            self->out->failed |= !ortet__map_edit(&self->rewritten, leaf_key(leaf), 0);
            self->unfound += file->links;
            mark_way(self, file->parent, true);
        }
    }
}

static void enqueue(comparison *self, pair folders, const char *path) {
    size_t size = strlen(path) + 1;
    if (self->queue.length + size > 4 * MOST_FATE_BYTES) {
        self->out->is_cut = true;
        return;
    }
    ortet__buffer_add(&self->queue, &folders, sizeof folders);
    ortet__buffer_add(&self->queue, path, size);
}

/* The links that put a guest's commands in their usual places are no run's doing. */
static bool is_furniture(const comparison *self, uint64_t number, const char *path) {
    char start[sizeof "/opt/"] = "";
    if (ortet__tree_inode(self->now, number)->type != INODE_LINK || starts_with(path, "/home/") ||
        starts_with(path, "/tmp/"))
        return false;
    (void)ortet__tree_read(self->now, number, 0, start, sizeof start - 1);
    return !strcmp(start, "/opt/");
}

static void compare_entry(comparison *self, pair folders, const char *folder, ortet_span name) {
    pair files = {folders.before ? ortet__tree_lookup(self->before, folders.before, name) : 0,
                  folders.now ? ortet__tree_lookup(self->now, folders.now, name) : 0};
    const inode *old = inode_of(tree_leaf(self->before, files.before));
    const inode *new = inode_of(tree_leaf(self->now, files.now));
    bool is_rewritten = ortet__map_at(self->rewritten, files.now);
    self->unfound -= is_rewritten && self->unfound;
    if (files.before == files.now && !is_rewritten &&
        !(new->type == INODE_FOLDER &&
          (self->goes_everywhere || ortet__map_at(self->folders, files.now))))
        return;
    mount_path path;
    if (!join(&path, self->out, folder, name))
        return;
    pair inner = {old->type == INODE_FOLDER ? files.before : 0,
                  new->type == INODE_FOLDER ? files.now : 0};
    if (inner.before || inner.now)
        enqueue(self, inner, path.text);
    bool existed = is_file(old), exists = is_file(new) && !is_furniture(self, files.now, path.text);
    if (existed != exists || (exists && (files.before == files.now || !is_same(self, files))))
        set_fate(self->out, path.text, existed, exists);
}

static void compare_folders(comparison *self, pair folders, const char *path) {
    const map_leaf *before = tree_leaf(self->before, folders.before),
                   *now = tree_leaf(self->now, folders.now);
    const map_node *old = before ? before->inner : NULL, *new = now ? now->inner : NULL;
    const map_leaf *mark = ortet__map_at(self->folders, folders.now);
    EACH_UNSHARED_LEAF (entry, old, new)
        if (!ortet__map_find(new, leaf_key(entry)))
            compare_entry(self, folders, path, leaf_key(entry));
    /* An entry that has not changed may still lead to a change. */
    const map_node *skipped = self->goes_everywhere || (mark && mark->bytes[0]) ? NULL : old;
    EACH_UNSHARED_LEAF (entry, new, skipped)
        compare_entry(self, folders, path, leaf_key(entry));
}

static void walk(comparison *self, const char *top) {
    ortet__buffer_cut(&self->queue, 0);
    enqueue(self, (pair){ROOT_INODE, ROOT_INODE}, top);
    mount_path path;
    for (size_t at = 0; at < self->queue.length && !self->queue.failed && !self->out->is_cut;) {
        pair folders;
        memcpy(&folders, self->queue.data + at, sizeof folders);
        size_t size = strlen(self->queue.data + at + sizeof folders) + 1;
        memcpy(path.text, self->queue.data + at + sizeof folders, size);
        at += sizeof folders + size;
        compare_folders(self, folders, path.text);
    }
}

static void compare_trees(file_fates *out, const tree *before, const tree *now, const char *top) {
    comparison self = {.out = out, .before = before, .now = now};
    self.effort = 4 * (before->used + now->used);
    mark_changed(&self);
    if (self.folders)
        walk(&self, top);
    /* A file's `parent` is only where it last got a name. */
    self.goes_everywhere = self.unfound;
    if (self.goes_everywhere)
        walk(&self, top);
    out->failed |= FREE_BUFFERS(&self.queue);
    ortet__map_release(self.folders);
    ortet__map_release(self.rewritten);
}

/* A new claim on one of the host's files says that the file was there. */
static void read_claims(file_fates *out, const mount *before, const mount *now) {
    EACH_UNSHARED_LEAF (leaf, now->claims, before->claims) {
        ortet_span key = leaf_key(leaf);
        uint64_t type = ((const claim *)leaf_value(leaf))->type;
        mount_path path;
        if (!type || type == INODE_FOLDER || ortet__map_find(before->claims, key) ||
            !join(&path, out, now->path, key))
            continue;
        if (ortet__map_find(out->paths, ortet_text(path.text)))
            out->failed |= ortet__map_put(&out->paths, ortet_text(path.text),
                                          &(file_fate){true, true}, sizeof(file_fate)) != 0;
        else
            set_fate(out, path.text, true, false);
    }
}

void ortet__watch_read(file_fates *out, const file_watch *self, const vfs *now) {
    *out = self->written;
    (void)map_share(out->paths);
    const vfs *before = &self->before;
    if (!now || !before->own.inodes)
        return;
    if (before->own.inodes != now->own.inodes)
        compare_trees(out, &before->own, &now->own, "");
    for (uint32_t i = 1;
         before->mounts != now->mounts && i <= vfs_mount_count(before) && i <= vfs_mount_count(now);
         i++) {
        const mount *old = vfs_mount(before, i), *new = vfs_mount(now, i);
        if (old->kind != MOUNT_OVERLAY || new->kind != MOUNT_OVERLAY ||
            !(old->claims || new->claims))
            continue;
        compare_trees(out, &old->view, &new->view, new->path);
        read_claims(out, old, new);
    }
}

void ortet__watch_begin(file_watch *self, const vfs *files) {
    ortet__watch_end(self);
    self->before = ortet__vfs_share(files);
    self->line = files->line;
    if (self->line)
        self->line->written = &self->written;
}

void ortet__watch_end(file_watch *self) {
    if (!self->before.own.inodes)
        return;
    if (self->line)
        self->line->written = NULL;
    ortet__vfs_release(&self->before);
    ortet__map_release(self->written.paths);
    *self = (file_watch){0};
}
