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

/* The value under each of `paths`. */
typedef struct listed {
    size_t index; /* in `items` */
    char path[];
} listed;

/* ---- The paths that may differ: claims, the folders above them and the files below. */

/* Adds the folders above it too. */
static int add_path(change_list *self, ortet_span path) {
    for (; !ortet__map_find(self->paths, path); path = folder_name(path)) {
        self->path_bytes += PATH_COST + path.length;
        if (self->path_bytes > MOST_PATH_BYTES)
            return E2BIG;
        map_leaf *leaf = ortet__map_edit(&self->paths, path, sizeof(listed) + path.length + 1);
        if (!leaf)
            return ENOMEM;
        memcpy(leaf->bytes + sizeof(listed), path.data, path.length);
    }
    return 0;
}

/* All that is in a folder of the sandbox's own is new, and has no claim. */
static int add_entries(change_list *self, const vfs *files, const change *folder) {
    int failure = 0;
    EACH_LEAF (entry, tree_leaf(ortet__vfs_tree(files, folder->now), folder->now.number)->inner) {
        mount_path path;
        int length = snprintf(path.text, MAX_PATH, "%s/%.*s", folder->path, (int)entry->key_length,
                              leaf_key(entry).data);
        failure = length < MAX_PATH ? add_path(self, ortet_text(path.text)) : ENAMETOOLONG;
        if (failure)
            break;
    }
    return failure;
}

/* A folder that holds only removals has been swept from the view, so it is looked up again. */
static int find_in_view(change_list *self, vfs *files, change *each) {
    const change *above = ortet__change_above(self, each);
    each->now = (vnode){self->mount, above ? 0 : ROOT_INODE};
    if (!above || change_type(files, above) != INODE_FOLDER)
        return 0;
    ortet_span name = base_name(ortet_text(each->path));
    int failure = is_mirror(files, above->now)
                      ? ortet__mirror_lookup(&(vnode){0}, files, above->now, name, false)
                      : 0;
    each->now.number =
        ortet__tree_lookup(ortet__vfs_tree(files, above->now), above->now.number, name);
    if (failure || change_type(files, each) != INODE_FOLDER || is_mirror(files, each->now))
        return failure;
    return add_entries(self, files, each);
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
    if (failure || is_only_on_the_way(files, each))
        return failure;
    each->differs = type != each->before.type;
    if (each->differs || !type)
        return 0;
    bool same = type == INODE_LINK ||
                !((vfs_inode(files, each->now)->mode ^ each->before.mode) & PERMISSIONS);
    if (same && type != INODE_FOLDER)
        failure = ortet__changes_compare(&same, self, files, each->now, each);
    each->differs = !same;
    return failure;
}

/* A folder on the way that the host has lost is made again only if a change goes into it. */
static void need_folders(change_list *self, const change *each) {
    for (change *above = ortet__change_above(self, each);
         above && *above->path && above->before.type != INODE_FOLDER && !above->differs;
         above = ortet__change_above(self, above)) {
        above->differs = true;
        self->differing++;
    }
}

int ortet__changes_find(change_list *out, vfs *files, uint32_t mount_number) {
    *out = (change_list){.mount = mount_number};
    int failure = 0;
    EACH_LEAF (leaf, vfs_mount(files, mount_number)->claims)
        if ((failure = add_path(out, leaf_key(leaf))))
            return failure;
    buffer items = {0};
    /* A folder's entries sort after it, so this also comes to those that it adds. */
    EACH_LEAF (leaf, out->paths) {
        listed *found = (listed *)(void *)leaf->bytes;
        change each = {.path = found->path};
        out->culprit = each.path;
        if ((failure = find_in_view(out, files, &each)) || (failure = compare(out, &each, files)))
            return failure;
        if (each.differs && each.now.number)
            need_folders(out, &each);
        ortet__buffer_add(&items, &each, sizeof each);
        if (items.failed)
            return ENOMEM;
        out->items = ITEM_AT(change, &items, 0);
        out->differing += each.differs;
        found->index = out->count++;
    }
    return 0;
}

void ortet__changes_free(change_list *self) {
    free(self->items);
    ortet__map_release(self->paths);
    ortet__map_release(self->compared);
    *self = (change_list){0};
}

change *ortet__changes_at(const change_list *self, ortet_span path) {
    const listed *found = leaf_value(ortet__map_find(self->paths, path));
    return found ? &self->items[found->index] : NULL;
}

change *ortet__change_above(const change_list *self, const change *each) {
    return *each->path ? ortet__changes_at(self, folder_name(ortet_text(each->path))) : NULL;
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
    return ortet__mirror_ask_stat(&root, files, (vnode){self->mount, ROOT_INODE},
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
static int hand_back(const change_list *self, const vfs *files, mount *home, const change *each) {
    uint64_t folder = ortet__change_above(self, each)->now.number;
    if (is_mirror(files, each->now))
        return strcmp(ortet__mirror_path(files, each->now), each->path) != 0
                   ? ortet__tree_leave(&home->view, folder, base_name(ortet_text(each->path)))
                   : 0;
    map_leaf *leaf = tree_edit_leaf(&home->view, each->now.number);
    if (!leaf)
        return ENOMEM;
    if (inode_of(leaf)->type != INODE_FOLDER) {
        ortet__map_release(leaf->inner);
        leaf->inner = NULL;
        ((inode *)(void *)leaf->bytes)->version = 0;
    }
    return ortet__mirror_enter(home, folder, each->path, each->now.number);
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
        ortet_span path = ortet_text(each->path);
        const claim *original = leaf_value(ortet__map_find(before, path));
        if (original || !ortet__change_above(self, each)->is_left_out) {
            failure = ortet__map_put(&home->claims, path, original ? original : &(claim){0},
                                     sizeof(claim));
            home->view.used += CLAIM_COST + path.length;
        }
        home->view.used += each->now.number ? ENTRY_COST + base_name(path).length : 0;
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
    mount *home = failure ? NULL : ortet__mount_edit(files, self->mount);
    if (!home)
        return failure ? failure : ENOMEM;
    for (size_t i = 1; i < self->count && !failure; i++)
        if (self->items[i].now.number && !self->items[i].is_left_out)
            failure = hand_back(self, files, home, &self->items[i]);
    home->cached++;
    /* What is still charged is what is left out, and the files that are open but have no name. */
    home->view.used = 0;
    EACH_LEAF (leaf, home->view.inodes)
        home->view.used += inode_of(leaf)->mirrors ? 0 : INODE_COST + inode_of(leaf)->size;
    return failure ? failure : keep_claims(self, home);
}
