#include "vfs/changes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "vfs/baselines.h"
#include "vfs/contents.h"
#include "vfs/private.h"
#include "vfs/walk.h"

enum { PERMISSIONS = 0777, PATH_COST = 64 };

/* The value under each of `paths`, which the path and a NUL follow. */
typedef struct candidate {
    uint64_t number; /* in the view, or 0 */
    size_t index;    /* in `items` */
} candidate;

static vnode root_of(const change_list *self) {
    return (vnode){self->mount, ROOT_INODE};
}

/* ---- The paths that may differ: claims, the folders above them and the files below. */

static int add_candidate(change_list *self, ortet_span path, uint64_t number) {
    self->path_bytes += ortet__map_find(self->paths, path) ? 0 : PATH_COST + path.length;
    if (self->path_bytes > MOST_PATH_BYTES)
        return E2BIG;
    map_leaf *leaf = ortet__map_edit(&self->paths, path, sizeof(candidate) + path.length + 1);
    if (!leaf)
        return ENOMEM;
    memcpy(leaf->bytes, &(candidate){number, 0}, sizeof(candidate));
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

int ortet__change_read_before(buffer *out, vfs *files, const change *each, uint64_t offset,
                              uint64_t most) {
    bool is_link = each->before.type == INODE_LINK;
    for (uint64_t done = 0;; done += MOST_HOST_READ) {
        host_query query = {.operation = is_link ? HOST_READ_LINK : HOST_READ,
                            .path = each->path,
                            .offset = offset + done,
                            .length = min_u64(most - done, MOST_HOST_READ)};
        ortet_span piece;
        int failure = ortet__mirror_ask(&piece, files, (vnode){each->now.mount, ROOT_INODE}, query);
        if (failure)
            return failure;
        ortet__buffer_add(out, piece.data, piece.length);
        if (out->failed || is_link || piece.length < MOST_HOST_READ || most - done == piece.length)
            return out->failed ? ENOMEM : 0;
    }
}

static int compare_contents(bool *same, vfs *files, vnode node, const change *each) {
    uint64_t size = vfs_inode(files, node)->size;
    *same = each->before.type == INODE_LINK || each->before.size == size;
    if (!*same)
        return 0;
    buffer theirs = {0};
    char *ours = malloc(min_u64(size, MOST_HOST_READ) + 1);
    int failure = ours ? 0 : ENOMEM;
    for (uint64_t at = 0; *same && !failure && at < size; at += MOST_HOST_READ) {
        size_t length = min_u64(size - at, MOST_HOST_READ);
        ortet__buffer_cut(&theirs, 0);
        failure = ortet__change_read_before(&theirs, files, each, at, length);
        if (!failure)
            failure = ortet__vfs_read(files, node, at, ours, &length);
        *same = !failure && !ortet__span_compare(buffer_span(&theirs), (ortet_span){ours, length});
    }
    free(ours);
    ortet__buffer_free(&theirs);
    return failure;
}

int ortet__changes_compare(bool *same, change_list *self, vfs *files, vnode ours,
                           const change *theirs) {
    uint64_t pair[] = {ours.number, theirs->before.identity};
    ortet_span key = {(const char *)pair, sizeof pair};
    if (theirs->before.type != INODE_FILE || theirs->before.links < 2)
        return compare_contents(same, files, ours, theirs);
    const map_leaf *known = ortet__map_find(self->compared, key);
    if (known) {
        *same = known->bytes[0];
        return 0;
    }
    int failure = compare_contents(same, files, ours, theirs);
    return failure ? failure : ortet__map_put(&self->compared, key, same, sizeof *same);
}

/* Its type is 0 if the host has nothing there. */
static int stat_on_host(host_stat *out, vfs *files, const change *each) {
    int failure = ortet__mirror_ask_stat(out, files, (vnode){each->now.mount, ROOT_INODE},
                                         (host_query){.operation = HOST_STAT, .path = each->path});
    if (failure)
        *out = (host_stat){0};
    return failure == ENOENT ? 0 : failure;
}

static const claim *claim_of(const vfs *files, const change *each) {
    return ortet__claim_find(vfs_mount(files, each->now.mount), each->path);
}

static bool is_only_on_the_way(const vfs *files, const change *each) {
    return !claim_of(files, each) && each->now.number && is_mirror(files, each->now);
}

static claim original_of(const vfs *files, const change *each) {
    const claim *claimed = claim_of(files, each);
    return claimed ? *claimed : (claim){.type = is_only_on_the_way(files, each) ? INODE_FOLDER : 0};
}

/* Fills in the rest of a change. */
static int compare(change_list *self, change *each, vfs *files) {
    claim original = original_of(files, each);
    inode_type type = change_type(files, each);
    if (!type && !original.type)
        return 0;
    int failure = stat_on_host(&each->before, files, each);
    if (failure == ENODEV) {
        each->before = (host_stat){.type = (uint16_t)original.type, .size = original.size};
        each->differs = type != INODE_FOLDER || original.type != INODE_FOLDER;
        return 0;
    }
    each->differs = type != each->before.type;
    if (failure || each->differs || !type || is_only_on_the_way(files, each))
        return failure;
    bool same = type == INODE_LINK ||
                !((vfs_inode(files, each->now)->mode ^ each->before.mode) & PERMISSIONS);
    if (same && type != INODE_FOLDER)
        failure = ortet__changes_compare(&same, self, files, each->now, each);
    each->differs = !same;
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
        failure = compare(out, &each, files);
        out->differing += each.differs;
        found->index = items.length / sizeof each;
        ortet__buffer_add(&items, &each, sizeof each);
    }
    out->items = (change *)(void *)items.data;
    out->count = items.length / sizeof(change);
    return items.failed ? ENOMEM : failure;
}

void ortet__changes_free(change_list *self) {
    free(self->items);
    ortet__map_release(self->paths);
    ortet__map_release(self->compared);
    *self = (change_list){0};
}

const change *ortet__changes_at(const change_list *self, ortet_span path) {
    const map_leaf *leaf = ortet__map_find(self->paths, path);
    return leaf ? &self->items[((const candidate *)(const void *)leaf->bytes)->index] : NULL;
}

const change *ortet__change_above(const change_list *self, const change *each) {
    ortet_span folder = folder_name(ortet_text(each->path));
    return *each->path ? ortet__changes_at(self, folder) : NULL;
}

int ortet__read_if_file(buffer *out, vfs *files, vnode folder, const char *path, uint64_t most) {
    vnode node;
    int failure = ortet__vfs_find(&node, files, folder, ortet_text(path), false);
    if (!failure && vfs_inode(files, node)->type == INODE_FILE) {
        if (vfs_inode(files, node)->size > most)
            return EFBIG;
        failure = ortet__vfs_read_all(out, files, node);
    }
    return ortet__is_host_trouble(failure) ? failure : 0;
}

/* ---- Checking. */

static bool has_left_claim(claim original, const host_stat *before, inode_type wanted) {
    /* An apply that was cut short may have made way for another type already. */
    if (!before->type)
        return original.type == wanted && wanted != INODE_FOLDER;
    if (before->type == INODE_FOLDER)
        return original.type != INODE_FOLDER && wanted != INODE_FOLDER;
    return before->type != original.type || before->size != original.size ||
           before->modified != original.modified;
}

/* The time stands in for the contents that the sandbox has not read. */
static int check_baseline(vfs *files, const change *each, const baseline *first) {
    const host_stat *before = &each->before;
    if (before->size != first->size ||
        (before->modified != first->modified && !baseline_is_whole(first)))
        return ESTALE;
    baseline again = {0};
    buffer piece = {0};
    int failure = 0;
    for (uint64_t at = 0; at < first->summed && !failure; at += MOST_HOST_READ) {
        ortet__buffer_cut(&piece, 0);
        failure = ortet__change_read_before(&piece, files, each, at,
                                            min_u64(first->summed - at, MOST_HOST_READ));
        ortet__baseline_sum(&again, buffer_span(&piece));
    }
    ortet__buffer_free(&piece);
    return failure || again.sum == first->sum ? failure : ESTALE;
}

static int check_conflict(vfs *files, const change *each) {
    const baseline *first = ortet__baseline_find(files, each->now.mount, each->path);
    inode_type wanted = change_type(files, each);
    if (first && first->type == each->before.type) {
        if (first->mode != (each->before.mode & 07777))
            return ESTALE;
        if (first->type == INODE_FILE)
            return check_baseline(files, each, first);
    } else if (first && wanted == INODE_FILE &&
               (first->flags & (BASELINE_READ | BASELINE_RENEWABLE)) == BASELINE_READ) {
        return ESTALE;
    }
    return has_left_claim(original_of(files, each), &each->before, wanted) ? ESTALE : 0;
}

static int check(vfs *files, const change *each) {
    int failure = check_conflict(files, each);
    if (failure || change_type(files, each) != INODE_LINK)
        return failure;
    char target[MAX_PATH];
    size_t length = sizeof target;
    failure = ortet__vfs_read(files, each->now, 0, target, &length);
    return failure || ortet__link_stays_inside(each->path, (ortet_span){target, length}) ? failure
                                                                                         : EPERM;
}

static int for_each(change_list *self, vfs *files, int (*act)(vfs *, const change *)) {
    int failure = 0;
    for (size_t i = 0; i < self->count && !failure; i++) {
        self->culprit = self->items[i].path;
        failure = self->items[i].differs ? act(files, &self->items[i]) : 0;
    }
    return failure;
}

static int reach_host(change_list *self, vfs *files) {
    host_stat root;
    self->culprit = "";
    return ortet__mirror_ask_stat(&root, files, root_of(self),
                                  (host_query){.operation = HOST_STAT});
}

int ortet__changes_check(change_list *self, vfs *files) {
    int failure = reach_host(self, files);
    return failure ? failure : for_each(self, files, check);
}

static int recheck(vfs *files, const change *each) {
    const host_stat *before = &each->before;
    host_stat now;
    int failure = stat_on_host(&now, files, each);
    bool is_same = now.type == before->type &&
                   (now.type == INODE_FOLDER ||
                    (now.identity == before->identity && now.size == before->size &&
                     now.modified == before->modified && now.mode == before->mode));
    return failure || is_same ? failure : ESTALE;
}

int ortet__changes_recheck(change_list *self, vfs *files) {
    return for_each(self, files, recheck);
}

int ortet__changes_find_conflict(change_list *self, vfs *files) {
    if (!self->differing || reach_host(self, files) == ENODEV)
        return 0;
    int failure = for_each(self, files, check_conflict);
    return failure ? failure : for_each(self, files, recheck);
}

/* ---- Forgetting. */

/* A guest that has read a file may write it again from memory, so what the host has now becomes its
 * baseline. Only its start is summed, since many names may share one large file. */
static int move_baseline(vfs *files, const change *each) {
    const baseline *first = ortet__baseline_find(files, each->now.mount, each->path);
    if (!first || is_only_on_the_way(files, each))
        return 0;
    if (!(first->flags & BASELINE_READ) || change_type(files, each) != INODE_FILE)
        return ortet__baseline_set(files, each->now.mount, each->path, NULL);
    char start[CHUNK_SIZE];
    size_t length = sizeof start;
    host_stat written;
    int failure = stat_on_host(&written, files, each);
    if (failure || (failure = ortet__vfs_read(files, each->now, 0, start, &length)))
        return failure;
    baseline next = {.size = vfs_inode(files, each->now)->size,
                     .modified = written.modified,
                     .mode = written.mode & 07777,
                     .type = INODE_FILE,
                     .flags = BASELINE_READ};
    ortet__baseline_sum(&next, (ortet_span){start, length});
    return ortet__baseline_set(files, each->now.mount, each->path, &next);
}

/* An ordinary inode becomes the mirror of what was written, so that descriptors follow it. Its
 * further names are found on the host again. */
static int hand_back(const change_list *self, vfs *files, const char *path, uint64_t number) {
    const char *slash = strrchr(path, '/');
    const change *above =
        slash ? ortet__changes_at(self, (ortet_span){path, (size_t)(slash - path)}) : NULL;
    uint64_t folder = above ? above->now.number : ROOT_INODE;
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
        ((inode *)(void *)leaf->bytes)->version = 0;
    }
    return ortet__mirror_enter(home, folder, path, number);
}

/* What is left out keeps its claim, and needs one if its folder has become a mirror. */
static int keep_claims(const change_list *self, mount *home) {
    map_node *before = home->claims;
    home->claims = NULL;
    int failure = 0;
    for (size_t i = 0; i < self->count && !failure; i++) {
        const change *each = &self->items[i];
        if (!each->is_left_out)
            continue;
        const change *above = ortet__change_above(self, each);
        ortet_span path = ortet_text(each->path);
        const map_leaf *leaf = ortet__map_find(before, path);
        if (leaf || !above || !above->is_left_out) {
            failure = ortet__map_put(&home->claims, path,
                                     leaf ? (const void *)leaf->bytes : &(claim){0}, sizeof(claim));
            home->view.used += CLAIM_COST + path.length;
        }
        const char *slash = strrchr(each->path, '/');
        home->view.used +=
            each->now.number ? ENTRY_COST + strlen(slash ? slash + 1 : path.data) : 0;
    }
    ortet__map_release(before);
    return failure;
}

int ortet__changes_forget(change_list *self, vfs *files) {
    int failure = 0;
    for (size_t i = 0; i < self->count && !failure; i++)
        failure = self->items[i].is_left_out ? 0 : move_baseline(files, &self->items[i]);
    if (!failure)
        failure = ortet__baselines_age(files, self->mount);
    for (size_t i = 0; i < self->count && !failure; i++) {
        const change *each = &self->items[i];
        if (each->now.number && *each->path && !each->is_left_out)
            failure = hand_back(self, files, each->path, each->now.number);
    }
    mount *home = failure ? NULL : ortet__mount_edit(files, self->mount);
    if (!home)
        return failure ? failure : ENOMEM;
    home->cached++;
    /* What is still charged is what is left out, and the files that are open but have no name. */
    home->view.used = 0;
    EACH_LEAF (leaf, home->view.inodes)
        home->view.used += inode_of(leaf)->mirrors ? 0 : INODE_COST + inode_of(leaf)->size;
    return keep_claims(self, home);
}
