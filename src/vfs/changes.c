#include "vfs/changes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/diff.h"
#include "vfs/mirror.h"
#include "vfs/walk.h"

enum { PERMISSIONS = 0777, MOST_DIFF_BYTES = 8 << 20 };

/* The value under each of `paths`, which the path and a NUL follow. */
typedef struct candidate {
    uint64_t number; /* in the view, or 0 */
    bool is_change;
} candidate;

static vnode root_of(const change_list *self) {
    return (vnode){self->mount, ROOT_INODE};
}

static inode_type type_now(const vfs *files, const change *each) {
    return each->now.number ? vfs_inode(files, each->now)->type : 0;
}

/* ---- The paths that may differ: claims, the folders above them and the files below. */

static int add_candidate(change_list *self, ortet_span path, uint64_t number) {
    map_leaf *leaf = ortet__map_edit(&self->paths, path, sizeof(candidate) + path.length + 1);
    if (!leaf)
        return ENOMEM;
    memcpy(leaf->bytes, &(candidate){number, false}, sizeof(candidate));
    memcpy(leaf->bytes + sizeof(candidate), path.data, path.length);
    return 0;
}

typedef struct subtree {
    change_list *list;
    ortet_span top;
} subtree;

static int add_visited(vfs *files, visit *each, void *user) {
    (void)files;
    const subtree *below = user;
    mount_path path;
    if (snprintf(path.text, sizeof path.text, "%.*s/%s", (int)below->top.length, below->top.data,
                 each->path) >= MAX_PATH)
        return ENAMETOOLONG;
    return add_candidate(below->list, ortet_text(path.text), each->at.node.number);
}

static int add_claim(change_list *self, vfs *files, ortet_span path) {
    vnode node = root_of(self), folder = node;
    int failure = 0;
    for (size_t at = 0; at < path.length && node.number && !failure; at++) {
        if (at && is_mirror(files, node))
            failure = add_candidate(self, (ortet_span){path.data, at - 1}, node.number);
        ortet_span name = {path.data + at, 0};
        for (; at < path.length && path.data[at] != '/'; at++)
            name.length++;
        folder = node;
        node.number = vfs_inode(files, folder)->type == INODE_FOLDER
                          ? ortet__tree_lookup(ortet__vfs_tree(files, folder), folder.number, name)
                          : 0;
    }
    if (!failure)
        failure = add_candidate(self, path, node.number);
    bool tops_own_tree = node.number && vfs_inode(files, node)->type == INODE_FOLDER &&
                         !is_mirror(files, node) && is_mirror(files, folder);
    return failure || !tops_own_tree
               ? failure
               : ortet__vfs_walk(files, node, add_visited, &(subtree){self, path});
}

/* ---- Comparing. */

/* Adds up to `most` bytes of the host's file or link, from `offset`. */
static int read_before(buffer *out, vfs *files, vnode root, const change *each, uint64_t offset,
                       uint64_t most) {
    bool is_link = each->before.type == INODE_LINK;
    for (uint64_t done = 0;; done += MOST_HOST_READ) {
        host_query query = {.operation = is_link ? HOST_READ_LINK : HOST_READ,
                            .path = each->path,
                            .offset = offset + done,
                            .length = min_u64(most - done, MOST_HOST_READ)};
        ortet_span piece;
        int failure = ortet__mirror_ask(&piece, files, root, query);
        if (failure)
            return failure;
        ortet__buffer_add(out, piece.data, piece.length);
        if (out->failed || is_link || piece.length < MOST_HOST_READ || most - done == piece.length)
            return out->failed ? ENOMEM : 0;
    }
}

static int compare_contents(bool *same, vfs *files, const change *each) {
    uint64_t size = vfs_inode(files, each->now)->size;
    buffer theirs = {0};
    char *ours = malloc(min_u64(size, MOST_HOST_READ) + 1);
    int failure = ours ? 0 : ENOMEM;
    *same = each->before.type == INODE_LINK || each->before.size == size;
    for (uint64_t at = 0; *same && !failure && at < size; at += MOST_HOST_READ) {
        size_t length = min_u64(size - at, MOST_HOST_READ);
        ortet__buffer_cut(&theirs, 0);
        failure =
            read_before(&theirs, files, (vnode){each->now.mount, ROOT_INODE}, each, at, length);
        if (!failure)
            failure = ortet__vfs_read(files, each->now, at, ours, &length);
        *same = !failure && !ortet__span_compare(buffer_span(&theirs), (ortet_span){ours, length});
    }
    free(ours);
    ortet__buffer_free(&theirs);
    return failure;
}

static bool has_host_changed(const claim *base, const host_stat *before, inode_type wanted) {
    /* An apply that was cut short may have made way for another type already. */
    if (!before->type)
        return base->type == wanted && wanted != INODE_FOLDER;
    if (before->type == INODE_FOLDER)
        return base->type != INODE_FOLDER && wanted != INODE_FOLDER;
    return before->type != base->type || before->size != base->size ||
           before->modified != base->modified;
}

/* Fills in the rest of a change, and says whether it is one. */
static int compare(bool *differs, change *each, vfs *files) {
    const claim *claimed = ortet__claim_find(vfs_mount(files, each->now.mount), each->path);
    bool is_only_on_the_way = !claimed && is_mirror(files, each->now);
    claim base = claimed ? *claimed : (claim){.type = is_only_on_the_way ? INODE_FOLDER : 0};
    inode_type type = type_now(files, each);
    *differs = false;
    if (!type && !base.type)
        return 0;
    int failure = ortet__mirror_ask_stat(&each->before, files, (vnode){each->now.mount, ROOT_INODE},
                                         (host_query){.operation = HOST_STAT, .path = each->path});
    if (failure == ENODEV) {
        each->before = (host_stat){.type = (uint16_t)base.type, .size = base.size};
        *differs = type != INODE_FOLDER || base.type != INODE_FOLDER;
        return 0;
    }
    if (failure && failure != ENOENT)
        return failure;
    if (failure)
        each->before = (host_stat){0};
    each->conflicts = has_host_changed(&base, &each->before, type);
    *differs = type != each->before.type;
    if (*differs || !type || is_only_on_the_way)
        return 0;
    bool same = type == INODE_LINK ||
                !((vfs_inode(files, each->now)->mode ^ each->before.mode) & PERMISSIONS);
    failure = same && type != INODE_FOLDER ? compare_contents(&same, files, each) : 0;
    *differs = !same;
    return failure;
}

int ortet__changes_find(change_list *out, vfs *files, uint32_t mount_number) {
    *out = (change_list){.mount = mount_number};
    const map_node *claims = vfs_mount(files, mount_number)->claims;
    int failure = 0;
    ortet_span path;
    for (const map_leaf *leaf = ortet__map_next(claims, NULL); leaf && !failure;
         leaf = ortet__map_next(claims, &path))
        failure = add_claim(out, files, path = leaf_key(leaf));
    buffer items = {0};
    for (const map_leaf *leaf = ortet__map_next(out->paths, NULL); leaf && !failure;
         leaf = ortet__map_next(out->paths, &path)) {
        path = leaf_key(leaf);
        candidate *found = (candidate *)(void *)leaf->bytes;
        change each = {.path = leaf->bytes + sizeof *found, .now = {mount_number, found->number}};
        out->culprit = each.path;
        failure = compare(&found->is_change, &each, files);
        if (found->is_change)
            ortet__buffer_add(&items, &each, sizeof each);
    }
    out->items = (change *)(void *)items.data;
    out->count = items.length / sizeof(change);
    return items.failed ? ENOMEM : failure;
}

void ortet__changes_free(change_list *self) {
    free(self->items);
    ortet__map_release(self->paths);
    *self = (change_list){0};
}

/* ---- Showing. */

static unsigned git_mode(unsigned type, unsigned mode) {
    if (type != INODE_FILE)
        return type == INODE_LINK ? 0120000 : 0;
    return mode & 0100 ? 0100755 : 0100644;
}

static int show(buffer *out, const change *each, vfs *files, const char *prefix) {
    const inode *file = each->now.number ? vfs_inode(files, each->now) : &(inode){0};
    diff_side before = {.mode = git_mode(each->before.type, each->before.mode)};
    diff_side now = {.mode = git_mode(file->type, file->mode)};
    buffer theirs = {0}, ours = {0}, name = {0};
    before.is_withheld = before.mode && each->before.size > MOST_DIFF_BYTES;
    now.is_withheld = file->size > MOST_DIFF_BYTES;
    int failure = 0;
    if (before.mode && !before.is_withheld)
        failure = read_before(&theirs, files, (vnode){each->now.mount, ROOT_INODE}, each, 0,
                              MOST_DIFF_BYTES);
    if (now.mode && !now.is_withheld && !failure)
        failure = ortet__vfs_read_all(&ours, files, each->now);
    before.text = buffer_span(&theirs);
    now.text = buffer_span(&ours);
    ortet__buffer_format(&name, "%s%s", prefix, each->path);
    if (!failure && !name.failed)
        ortet__diff(out, name.data, before, now);
    failure = name.failed || out->failed ? ENOMEM : failure;
    ortet__buffer_free(&theirs);
    ortet__buffer_free(&ours);
    ortet__buffer_free(&name);
    return failure;
}

int ortet__changes_diff(buffer *out, change_list *self, vfs *files, const char *prefix) {
    int failure = 0;
    for (size_t i = 0; i < self->count && !failure; i++) {
        self->culprit = self->items[i].path;
        failure = show(out, &self->items[i], files, prefix);
    }
    return failure;
}

/* ---- Applying. */

/* A folder that is to go must hold nothing that the sandbox has not removed. */
static int check_emptied(const change_list *self, vfs *files, const char *folder) {
    ortet_span listing;
    int failure = ortet__mirror_ask(&listing, files, root_of(self),
                                    (host_query){.operation = HOST_LIST, .path = folder});
    if (failure)
        return failure;
    for (reader in = reader_of(listing); in.left;) {
        host_entry entry;
        ortet_span name = read_host_entry(&entry, &in);
        mount_path path;
        (void)snprintf(path.text, sizeof path.text, "%s/%.*s", folder, (int)name.length, name.data);
        const map_leaf *leaf = ortet__map_find(self->paths, ortet_text(path.text));
        if (!leaf || !((const candidate *)(const void *)leaf->bytes)->is_change)
            return ESTALE;
    }
    return 0;
}

static int check(const change_list *self, vfs *files, const change *each) {
    inode_type type = type_now(files, each);
    if (each->conflicts)
        return ESTALE;
    if (type == INODE_LINK) {
        char target[MAX_PATH];
        size_t length = sizeof target;
        int failure = ortet__vfs_read(files, each->now, 0, target, &length);
        if (failure || !ortet__link_stays_inside(each->path, (ortet_span){target, length}))
            return failure ? failure : EPERM;
    }
    return each->before.type == INODE_FOLDER && type != INODE_FOLDER
               ? check_emptied(self, files, each->path)
               : 0;
}

int ortet__changes_check(change_list *self, vfs *files) {
    host_stat root;
    self->culprit = "";
    int failure =
        ortet__mirror_ask_stat(&root, files, root_of(self), (host_query){.operation = HOST_STAT});
    for (size_t i = 0; i < self->count && !failure; i++) {
        self->culprit = self->items[i].path;
        failure = check(self, files, &self->items[i]);
    }
    return failure;
}

static int tell_host(vfs *files, const change *each, host_operation operation, unsigned mode,
                     ortet_span data) {
    host_query query = {.operation = operation, .path = each->path, .mode = mode, .data = data};
    return ortet__mirror_ask(NULL, files, (vnode){each->now.mount, ROOT_INODE}, query);
}

static int make_way(vfs *files, const change *each) {
    unsigned there = each->before.type;
    if (!there || (there == type_now(files, each) && there != INODE_LINK))
        return 0;
    return tell_host(files, each, there == INODE_FOLDER ? HOST_REMOVE_FOLDER : HOST_REMOVE_FILE, 0,
                     ortet_text(""));
}

static int write_out(vfs *files, const change *each) {
    inode_type type = type_now(files, each);
    if (!type || (type == INODE_FOLDER && each->before.type == type))
        return 0;
    if (type == INODE_FOLDER)
        return tell_host(files, each, HOST_MAKE_FOLDER, 0700, ortet_text(""));
    buffer contents = {0};
    int failure = ortet__vfs_read_all(&contents, files, each->now);
    if (!failure)
        failure = tell_host(files, each, type == INODE_LINK ? HOST_MAKE_LINK : HOST_REPLACE,
                            vfs_inode(files, each->now)->mode, buffer_span(&contents));
    ortet__buffer_free(&contents);
    return failure;
}

/* Last, since a folder's mode may forbid writing in it. */
static int set_folder_mode(vfs *files, const change *each) {
    if (type_now(files, each) != INODE_FOLDER)
        return 0;
    return tell_host(files, each, HOST_SET_MODE, vfs_inode(files, each->now)->mode, ortet_text(""));
}

static int for_each(change_list *self, vfs *files, int (*act)(vfs *, const change *),
                    bool parents_first) {
    int failure = 0;
    for (size_t i = 0; i < self->count && !failure; i++) {
        const change *each = &self->items[parents_first ? i : self->count - 1 - i];
        self->culprit = each->path;
        failure = act(files, each);
    }
    return failure;
}

/* An ordinary inode becomes the mirror of what was written, so that descriptors follow it. The host
 * got a separate copy for each further name. */
static int hand_back(const change_list *self, vfs *files, const char *path, uint64_t number) {
    const char *slash = strrchr(path, '/');
    const map_leaf *above =
        slash ? ortet__map_find(self->paths, (ortet_span){path, (size_t)(slash - path)}) : NULL;
    uint64_t folder = above ? ((const candidate *)(const void *)above->bytes)->number : ROOT_INODE;
    mount *home = ortet__mount_edit(files, self->mount);
    vnode node = {self->mount, number};
    if (!home || (is_mirror(files, node) && !strcmp(ortet__mirror_path(files, node), path)))
        return home ? 0 : ENOMEM;
    bool is_further_name = is_mirror(files, node);
    map_leaf *leaf = ortet__map_edit(&home->view.inodes,
                                     NUMBER_KEY(is_further_name ? folder : number), sizeof(inode));
    if (!leaf)
        return ENOMEM;
    if (is_further_name)
        return ortet__map_remove(&leaf->inner, ortet_text(slash ? slash + 1 : path)) ? 0 : ENOMEM;
    if (vfs_inode(files, node)->type != INODE_FOLDER) {
        ortet__map_release(leaf->inner);
        leaf->inner = NULL;
    }
    return ortet__mirror_enter(home, folder, path, number);
}

static int forget_changes(change_list *self, vfs *files) {
    int failure = 0;
    ortet_span path;
    for (const map_leaf *leaf = ortet__map_next(self->paths, NULL); leaf && !failure;
         leaf = ortet__map_next(self->paths, &path)) {
        path = leaf_key(leaf);
        const candidate *found = (const candidate *)(const void *)leaf->bytes;
        if (found->number && path.length)
            failure = hand_back(self, files, leaf->bytes + sizeof *found, found->number);
    }
    mount *home = failure ? NULL : ortet__mount_edit(files, self->mount);
    if (!home)
        return ENOMEM;
    ortet__map_release(home->claims);
    home->claims = NULL;
    home->cached++;
    /* What is still charged is the files that are open but have no name. */
    home->view.used = 0;
    const map_leaf *leaf;
    for (uint64_t each = 0; (leaf = ortet__map_next(home->view.inodes, &NUMBER_KEY(each)));) {
        const inode *file = ortet__tree_inode(&home->view, each = ortet__leaf_number(leaf));
        home->view.used += file->mirrors ? 0 : INODE_COST + file->size;
    }
    return 0;
}

int ortet__changes_apply(change_list *self, vfs *files) {
    int failure = for_each(self, files, make_way, false);
    if (!failure)
        failure = for_each(self, files, write_out, true);
    if (!failure)
        failure = for_each(self, files, set_folder_mode, false);
    return failure ? failure : forget_changes(self, files);
}
