/* Finding and listing the host's files, and forgetting them again. */
#include "vfs/mirror.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "vfs/baselines.h"
#include "vfs/private.h"
#include "vfs/watch.h"

/* How many mirrors and listed names a mount gathers before a run sweeps it. */
enum { MOST_CACHED = 4096 };

static const char *path_of(const mount *home, uint64_t number) {
    return ortet__map_at(home->paths, number)->bytes;
}

const char *ortet__mirror_path(const vfs *self, vnode node) {
    return path_of(vfs_mount(self, node.mount), node.number);
}

int ortet__mirror_child_path(mount_path *out, const vfs *self, vnode folder, ortet_span name) {
    const char *above = ortet__mirror_path(self, folder);
    size_t length = strlen(above);
    if (length + 1 + name.length >= MAX_PATH)
        return ENAMETOOLONG;
    memcpy(out->text, above, length);
    if (length)
        out->text[length++] = '/';
    memcpy(out->text + length, name.data, name.length);
    out->text[length + name.length] = 0;
    return 0;
}

int ortet__mirror_ask(ortet_span *answer, vfs *self, vnode node, host_query query) {
    const mount *home = vfs_mount(self, node.mount);
    const inode *file = vfs_inode(self, node);
    if (!home->covers || !(file->links || file->version))
        return ESTALE;
    query.mount = home->path;
    query.file.number = node.number;
    query.file.version = file->version;
    query.file.size = file->size;
    /* A snapshot does not keep the path that a stale mirror had. */
    if (!query.path || !file->links)
        query.path = file->links ? path_of(home, node.number) : "";
    ortet_span unused;
    bool is_folder = file->type == INODE_FOLDER;
    int failure =
        self->line ? self->line->ask(self->line, answer ? answer : &unused, &query) : ENODEV;
    if (!failure)
        ortet__watch_note(self, &query, is_folder);
    return failure;
}

static bool is_plain_type(uint64_t type) {
    return type == INODE_FILE || type == INODE_FOLDER || type == INODE_LINK;
}

int ortet__mirror_ask_stat(host_stat *out, vfs *self, vnode node, host_query query) {
    ortet_span answer;
    int failure = ortet__mirror_ask(&answer, self, node, query);
    if (failure || answer.length != sizeof *out)
        return failure ? failure : EIO;
    memcpy(out, answer.data, sizeof *out);
    return is_plain_type(out->type) && out->size <= INT64_MAX ? 0 : EIO;
}

int ortet__mirror_update(vfs *self, vnode node, const host_stat *found) {
    mount *home = ortet__mount_edit(self, node.mount);
    inode *file = home ? ortet__tree_edit(&home->view, node.number) : NULL;
    if (!file)
        return ENOMEM;
    if (file->type && file->type != found->type)
        return ESTALE;
    const char *path = path_of(home, node.number);
    file->identity = found->identity;
    if (file->links && ortet__claim_find(home, path))
        return 0;
    bool is_newer_here =
        file->links && file->modified > found->modified && ortet__has_claims_below(home, path);
    file->type = (uint8_t)found->type;
    file->mode = found->mode & 07777;
    if (file->links)
        file->links = found->links ? found->links : 1;
    file->size = found->type == INODE_FOLDER ? 0 : found->size;
    file->accessed = found->accessed;
    if (!is_newer_here) {
        file->modified = found->modified;
        file->changed = found->changed;
    }
    return 0;
}

static int set_path(mount *home, uint64_t number, const char *path) {
    return ortet__map_put(&home->paths, NUMBER_KEY(number), path, strlen(path) + 1);
}

int ortet__mirror_enter(mount *home, uint64_t folder, const char *path, uint64_t number) {
    inode *file = ortet__tree_enter(&home->view, folder, base_name(ortet_text(path)), number);
    if (!file)
        return ENOMEM;
    file->mirrors = true;
    file->links = 1;
    home->cached++;
    return set_path(home, number, path);
}

static int leave_folder(mount *home, uint64_t number) {
    uint64_t folder = ortet__tree_inode(&home->view, number)->parent;
    return ortet__tree_leave(&home->view, folder, base_name(ortet_text(path_of(home, number))));
}

int ortet__mirror_drop(mount *home, uint64_t number) {
    /* Always at a folder's first entry, so the way back up needs no stack. */
    for (uint64_t at = number;;) {
        ortet_span name;
        uint64_t inner = ortet__tree_next(&home->view, at, NULL, &name);
        if (inner) {
            at = inner;
            continue;
        }
        inode *file = leave_folder(home, at) ? NULL : ortet__tree_edit(&home->view, at);
        if (!file)
            return ENOMEM;
        uint64_t folder = file->parent;
        file->links = 0;
        file->parent = at;
        if (at == number)
            return 0;
        at = folder;
    }
}

/* The first mirror whose number is above `number`, or 0. */
static uint64_t next_mirror(const mount *home, uint64_t number) {
    const map_leaf *record = ortet__map_next(home->paths, &NUMBER_KEY(number));
    return record ? ortet__leaf_number(record) : 0;
}

int ortet__mirror_move(mount *home, uint64_t number, uint64_t folder, const char *path) {
    mount_path old, moved;
    (void)snprintf(old.text, sizeof old.text, "%s", path_of(home, number));
    int failure = leave_folder(home, number);
    if (!failure)
        failure = ortet__mirror_enter(home, folder, path, number);
    if (failure || !tree_leaf(&home->view, number)->inner)
        return failure;
    for (uint64_t each = ROOT_INODE; !failure && (each = next_mirror(home, each));) {
        const char *rest = ortet__path_below(path_of(home, each), old.text);
        if (!rest || !ortet__tree_inode(&home->view, each)->links)
            continue;
        bool fits = snprintf(moved.text, sizeof moved.text, "%s/%s", path, rest) < MAX_PATH;
        failure = fits ? set_path(home, each, moved.text) : ortet__mirror_drop(home, each);
    }
    return failure;
}

/* A folder that holds changes or another mount is there, whatever the host says. */
static bool must_stay(const vfs *self, uint32_t mount_number, const char *path) {
    return ortet__has_claims_below(vfs_mount(self, mount_number), path) ||
           ortet__leads_to_mount(self, mount_number, path);
}

static int describe(host_stat *out, vfs *self, vnode start, const char *path) {
    int failure = ortet__mirror_ask_stat(out, self, start,
                                         (host_query){.operation = HOST_STAT, .path = path});
    bool is_missing = failure == ENOENT || failure == ENODEV;
    if ((is_missing || (!failure && out->type != INODE_FOLDER)) &&
        must_stay(self, start.mount, path)) {
        *out = (host_stat){.type = INODE_FOLDER, .mode = 0755};
        return 0;
    }
    return failure;
}

int ortet__vfs_refresh(vfs *self, vnode node) {
    const inode *file = node.mount ? vfs_inode(self, node) : NULL;
    if (!file || !file->mirrors || !(file->links || file->version))
        return 0;
    host_stat found;
    int failure = describe(&found, self, node, ortet__mirror_path(self, node));
    return failure ? failure : ortet__mirror_update(self, node, &found);
}

/* The number of the mount at `path` of another, or with NULL of any in that one; else 0. */
static uint32_t mount_within(const vfs *self, uint32_t outer, const char *path) {
    for (uint32_t i = 1; i <= vfs_mount_count(self); i++) {
        const char *inner = i == outer ? NULL : ortet__inner_mount(self, outer, i);
        if (inner && (!path || !strcmp(inner, path)))
            return i;
    }
    return 0;
}

int ortet__mirror_lookup(vnode *out, vfs *self, vnode folder, ortet_span name, bool is_last) {
    const tree *view = &vfs_mount(self, folder.mount)->view;
    *out = (vnode){folder.mount, ortet__tree_lookup(view, folder.number, name)};
    uint8_t known = out->number ? ortet__tree_inode(view, out->number)->type : 0;
    bool is_on_the_way = known == INODE_FOLDER && !is_last;
    bool holds_mounts = mount_within(self, folder.mount, NULL);
    if ((is_on_the_way && !holds_mounts) || !ortet__tree_inode(view, folder.number)->links)
        return 0;
    mount_path path;
    int failure = ortet__mirror_child_path(&path, self, folder, name);
    if (failure)
        return failure;
    uint32_t inner = holds_mounts ? mount_within(self, folder.mount, path.text) : 0;
    if (inner)
        *out = (vnode){inner, ROOT_INODE};
    if (inner || is_on_the_way || ortet__claim_find(vfs_mount(self, folder.mount), path.text))
        return 0;

    host_stat found = {0};
    failure = describe(&found, self, folder, path.text);
    if (failure && failure != ENOENT)
        return failure;
    bool is_same = known == found.type;
    if (known && is_same && (failure = ortet__mirror_is_current(&is_same, self, *out)))
        return failure;
    /* A descriptor can go on reading the version that is about to lose its path. */
    bool lives_on = known == INODE_FILE && !is_same && vfs_inode(self, *out)->opens;
    if (lives_on && ortet__baseline_note_read(self, *out, 0, ortet_text("")))
        return ENOMEM;
    mount *home = ortet__mount_edit(self, folder.mount);
    if (!home || (known && !is_same && ortet__mirror_drop(home, out->number)))
        return ENOMEM;
    if (failure) {
        out->number = 0;
        return 0;
    }
    if (!is_same) {
        out->number = home->view.next_number++;
        failure = ortet__mirror_enter(home, folder.number, path.text, out->number);
    }
    return failure ? failure : ortet__mirror_update(self, *out, &found);
}

/* ---- Listings: maps from names to a host_entry, as the folder was when it was listed. */

static bool add_listed(map_node **listing, ortet_span name, uint32_t type, uint64_t identity) {
    host_entry entry = {identity ? identity : ROOT_INODE, type, 0};
    return !ortet__map_put(listing, name, &entry, sizeof entry);
}

static int list_host(map_node **listing, size_t *count, vfs *self, vnode folder) {
    const mount *home = vfs_mount(self, folder.mount);
    ortet_span answer;
    int failure = ortet__mirror_ask(&answer, self, folder, (host_query){.operation = HOST_LIST});
    if (failure) {
        const char *path = path_of(home, folder.number);
        bool stays = must_stay(self, folder.mount, path) || ortet__claim_find(home, path);
        return (failure == ENOENT && stays) || !vfs_inode(self, folder)->links ? 0 : failure;
    }
    for (reader in = reader_of(answer); in.left; ++*count) {
        host_entry entry;
        ortet_span name = read_host_entry(&entry, &in);
        if (!is_plain_type(entry.type) || !ortet__is_name(name))
            return EIO;
        mount_path path;
        if (home->claims && !ortet__mirror_child_path(&path, self, folder, name) &&
            ortet__claim_find(home, path.text))
            continue;
        if (!add_listed(listing, name, entry.type, entry.identity))
            return ENOMEM;
    }
    return 0;
}

/* Adds what the sandbox has in the folder: its own files, and the ways to changes and mounts. */
static int list_own(map_node **listing, const vfs *self, vnode folder) {
    const mount *home = vfs_mount(self, folder.mount);
    EACH_LEAF (entry, tree_leaf(&home->view, folder.number)->inner) {
        vnode each = {folder.mount, entry_number(entry)};
        const char *path = is_mirror(self, each) ? path_of(home, each.number) : NULL;
        if (path && !ortet__claim_find(home, path) && !ortet__has_claims_below(home, path))
            continue;
        if (!add_listed(listing, leaf_key(entry), vfs_inode(self, each)->type,
                        vfs_identity(self, each)))
            return ENOMEM;
    }
    for (uint32_t i = 1; i <= vfs_mount_count(self); i++) {
        const char *inner = ortet__inner_mount(self, folder.mount, i);
        const char *rest = inner ? ortet__path_below(inner, path_of(home, folder.number)) : NULL;
        if (rest && !add_listed(listing, (ortet_span){rest, strcspn(rest, "/")}, INODE_FOLDER, 0))
            return ENOMEM;
    }
    return 0;
}

static int list(vfs *self, vnode folder) {
    map_node *listing = NULL;
    size_t count = 1;
    int failure = list_host(&listing, &count, self, folder);
    if (!failure)
        failure = list_own(&listing, self, folder);
    mount *home = failure ? NULL : ortet__mount_edit(self, folder.mount);
    map_leaf *holder = home ? ortet__map_edit(&home->listings, NUMBER_KEY(folder.number), 0) : NULL;
    ortet__map_release(holder ? holder->inner : listing);
    if (!holder)
        return failure ? failure : ENOMEM;
    holder->inner = listing;
    home->cached += count;
    return 0;
}

static const map_leaf *listing_of(const vfs *self, vnode folder) {
    return ortet__map_at(vfs_mount(self, folder.mount)->listings, folder.number);
}

int ortet__mirror_next(folder_entry *out, vfs *self, vnode folder, const ortet_span *after) {
    int failure = after && listing_of(self, folder) ? 0 : list(self, folder);
    const map_leaf *leaf = failure ? NULL : ortet__map_next(listing_of(self, folder)->inner, after);
    const host_entry *listed = leaf ? leaf_value(leaf) : &(host_entry){0};
    entry_set(out, leaf ? leaf_key(leaf) : ortet_text(""), listed->type, listed->identity);
    return failure;
}

/* ---- Sweeping. */

/* Drops a mirror that nothing needs, and then each folder that only it needed. */
static int sweep_upward(mount *home, uint64_t number) {
    while (number != ROOT_INODE) {
        const inode *file = ortet__tree_inode(&home->view, number);
        if (file->opens || tree_leaf(&home->view, number)->inner ||
            (file->links && ortet__claim_find(home, path_of(home, number))))
            return 0;
        uint64_t folder = file->links ? file->parent : ROOT_INODE;
        if ((file->links && leave_folder(home, number)) ||
            !ortet__map_remove(&home->view.inodes, NUMBER_KEY(number)) ||
            !ortet__map_remove(&home->paths, NUMBER_KEY(number)))
            return ENOMEM;
        number = folder;
    }
    return 0;
}

static int sweep(mount *home, bool wholly) {
    /* Listing a large folder again for each batch of its files would take quadratic time. */
    const map_leaf *listing = ortet__map_next(home->listings, NULL);
    for (uint64_t folder; listing; listing = ortet__map_next(home->listings, &NUMBER_KEY(folder))) {
        folder = ortet__leaf_number(listing);
        const inode *file = ortet__tree_inode(&home->view, folder);
        if ((wholly || !file || !file->opens) &&
            !ortet__map_remove(&home->listings, NUMBER_KEY(folder)))
            return ENOMEM;
    }
    int failure = 0;
    for (uint64_t each = ROOT_INODE; !failure && (each = next_mirror(home, each));)
        failure = sweep_upward(home, each);
    home->cached = !wholly;
    return failure;
}

int ortet__vfs_sweep(vfs *self, bool wholly) {
    int failure = 0;
    for (uint32_t i = 1; i <= vfs_mount_count(self) && !failure; i++) {
        if (vfs_mount(self, i)->cached <= (wholly ? 0 : MOST_CACHED))
            continue;
        mount *home = ortet__mount_edit(self, i);
        failure = home ? sweep(home, wholly) : ENOMEM;
    }
    return failure;
}
