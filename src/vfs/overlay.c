/* Changing names in a mount that the host serves: on the host if it is writable, and in the view if
 * it is an overlay. Each change takes several steps, so it works on a draft. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "vfs/baselines.h"
#include "vfs/contents.h"
#include "vfs/mirror.h"
#include "vfs/private.h"
#include "vfs/versions.h"
#include "vfs/walk.h"
#include "vfs/watch.h"

static int conclude(vfs *self, vfs *draft, int failure) {
    ortet__vfs_release(failure ? draft : self);
    if (!failure)
        *self = *draft;
    return failure;
}

static bool is_overlay(const vfs *self, vnode node) {
    return vfs_mount(self, node.mount)->kind == MOUNT_OVERLAY;
}

/* ---- Claims. */

const claim *ortet__claim_find(const mount *home, const char *path) {
    return home->claims ? leaf_value(ortet__map_find(home->claims, ortet_text(path))) : NULL;
}

bool ortet__has_claims_below(const mount *home, const char *path) {
    if (!home->claims)
        return false;
    mount_path folder;
    ortet_span prefix = {folder.text, strlen(path)};
    memcpy(folder.text, path, prefix.length);
    if (prefix.length)
        folder.text[prefix.length++] = '/';
    const map_leaf *next = ortet__map_next(home->claims, &prefix);
    return next && next->key_length > prefix.length &&
           !memcmp(leaf_key(next).data, prefix.data, prefix.length);
}

/* A path keeps its first claim, since that says what the sandbox started from. */
int ortet__claim_add(mount *home, ortet_span path, claim original) {
    if (ortet__map_find(home->claims, path))
        return 0;
    if (!tree_has_room(&home->view, CLAIM_COST + path.length))
        return ENOSPC;
    if (ortet__map_put(&home->claims, path, &original, sizeof original))
        return ENOMEM;
    home->view.used += CLAIM_COST + path.length;
    return 0;
}

int ortet__overlay_claim(vfs *self, vnode node) {
    mount *home = ortet__mount_edit(self, node.mount);
    if (!home)
        return ENOMEM;
    const inode *file = vfs_inode(self, node);
    const char *path = ortet__mirror_path(self, node);
    /* Once a folder is claimed, its mode is the sandbox's own. */
    int failure = ortet__claim_find(home, path) ? 0 : ortet__baseline_note_claim(self, node);
    return failure ? failure
                   : ortet__claim_add(home, ortet_text(path),
                                      (claim){file->size, file->modified, file->type});
}

/* Claims a name that is about to be given. If the host had a file there, it is claimed already. */
static int claim_vacant(vfs *self, const place *at) {
    mount_path path;
    if (!is_mirror(self, at->folder))
        return 0;
    int failure = ortet__mirror_child_path(&path, self, at->folder, place_name(at));
    mount *home = failure ? NULL : ortet__mount_edit(self, at->folder.mount);
    if (!home)
        return failure ? failure : ENOMEM;
    return ortet__claim_add(home, ortet_text(path.text), (claim){0});
}

/* A name that the sandbox made and took away again leaves no trace. */
static int give_up_claim(vfs *self, const place *at) {
    mount_path path;
    if (!is_mirror(self, at->folder) ||
        ortet__mirror_child_path(&path, self, at->folder, place_name(at)))
        return 0;
    mount *home = ortet__mount_edit(self, at->folder.mount);
    const claim *original = home ? ortet__claim_find(home, path.text) : NULL;
    if (!original || original->type)
        return home ? 0 : ENOMEM;
    home->view.used -= CLAIM_COST + strlen(path.text);
    return ortet__map_remove(&home->claims, ortet_text(path.text)) ? 0 : ENOMEM;
}

/* ---- From mirrors to ordinary inodes. */

/* Reads into a file of the view that has no name. */
static int fetch(uint64_t *out, vfs *self, vnode node, uint64_t size) {
    tree *view = ortet__vfs_edit(self, node.mount);
    if (view && !tree_has_room(view, size))
        return ENOSPC;
    char *piece = malloc(min_u64(size, MOST_HOST_READ) + 1);
    int failure = piece && view && ortet__tree_edit(view, *out = view->next_number++) ? 0 : ENOMEM;
    for (uint64_t done = 0; !failure && done < size; done += MOST_HOST_READ) {
        size_t length = min_u64(size - done, MOST_HOST_READ);
        failure = ortet__vfs_read(self, node, done, piece, &length);
        if (!failure)
            failure = ortet__tree_write(view, *out, done, (ortet_span){piece, length});
    }
    free(piece);
    return failure;
}

/* The file stays where it is, with its number, so descriptors go on pointing at it. */
static int take_over(vfs *self, vnode node, uint64_t most) {
    const inode *known = vfs_inode(self, node);
    uint64_t fetched = 0;
    int failure = fetch(&fetched, self, node,
                        known->type == INODE_LINK ? MAX_PATH : min_u64(known->size, most));
    mount *home = failure ? NULL : ortet__mount_edit(self, node.mount);
    if (!home)
        return failure ? failure : ENOMEM;
    ortet_span name = base_name(ortet_text(ortet__mirror_path(self, node)));
    uint64_t cost = INODE_COST + ENTRY_COST + name.length;
    if (!tree_has_room(&home->view, cost))
        return ENOSPC;
    home->view.used += cost;
    map_leaf *leaf = tree_edit_leaf(&home->view, node.number);
    if (!leaf)
        return ENOMEM;
    inode *file = (inode *)(void *)leaf->bytes;
    file->mirrors = false;
    file->links = 1;
    file->size = ortet__tree_inode(&home->view, fetched)->size;
    if (file->type != INODE_FOLDER)
        leaf->inner = map_share(tree_leaf(&home->view, fetched)->inner);
    bool done = ortet__map_remove(&home->view.inodes, NUMBER_KEY(fetched)) &&
                ortet__map_remove(&home->paths, NUMBER_KEY(node.number));
    return done ? 0 : ENOMEM;
}

static int claim_and_take(vfs *self, vnode node, void *most) {
    int failure = ortet__overlay_claim(self, node);
    return failure ? failure : take_over(self, node, *(uint64_t *)most);
}

static int adopt(vfs *self, vnode node, uint64_t most) {
    if (!is_mirror(self, node))
        return 0;
    if (!vfs_inode(self, node)->links)
        return ESTALE;
    return most ? ortet__vfs_with_version(self, node, claim_and_take, &most)
                : claim_and_take(self, node, &most);
}

int ortet__overlay_adopt(vfs *self, vnode node, uint64_t most) {
    vfs draft = vfs_draft(self);
    int failure = ortet__vfs_refresh(&draft, node);
    return conclude(self, &draft, failure ? failure : adopt(&draft, node, most));
}

/* Files are adopted as they are met. Folders are still needed to ask the host, so they wait. */
static int adopt_visited(vfs *files, visit *each, void *user) {
    buffer *folders = user;
    vnode node = each->at.node;
    each->descends = is_mirror(files, node);
    if (!each->descends || vfs_inode(files, node)->type != INODE_FOLDER)
        return adopt(files, node, UINT64_MAX);
    ortet__buffer_add(folders, &node, sizeof node);
    return folders->failed ? ENOMEM : ortet__overlay_claim(files, node);
}

/* Any mirror that the walk did not meet is of a file that the host has removed since. */
static int drop_mirrors_in(vfs *self, vnode folder) {
    mount *home = ortet__mount_edit(self, folder.mount);
    map_node *entries = map_share(tree_leaf(ortet__vfs_tree(self, folder), folder.number)->inner);
    int failure = home ? 0 : ENOMEM;
    EACH_LEAF (entry, entries)
        if (!failure && ortet__tree_inode(&home->view, entry_number(entry))->mirrors)
            failure = ortet__mirror_drop(home, entry_number(entry));
    ortet__map_release(entries);
    return failure;
}

static int adopt_all(vfs *self, vnode top) {
    if (!is_mirror(self, top) || vfs_inode(self, top)->type != INODE_FOLDER)
        return adopt(self, top, UINT64_MAX);
    buffer folders = {0};
    ortet__buffer_add(&folders, &top, sizeof top);
    int failure = folders.failed ? ENOMEM : ortet__vfs_walk(self, top, adopt_visited, &folders);
    while (folders.length && !failure) {
        vnode folder;
        ortet__buffer_pop(&folders, &folder, sizeof folder);
        failure = drop_mirrors_in(self, folder);
        if (!failure)
            failure = adopt(self, folder, 0);
    }
    ortet__buffer_free(&folders);
    return failure;
}

/* Takes a name out of the view. A host's file that is open is copied first, so that it can still
 * be used; if it does not fit, or cannot be read, its descriptors go stale. */
static int take_name(vfs *self, const place *at) {
    const inode *file = vfs_inode(self, at->node);
    bool is_held = file->mirrors && file->opens && file->type == INODE_FILE;
    int failure =
        file->mirrors && is_overlay(self, at->node) ? ortet__overlay_claim(self, at->node) : 0;
    if (failure)
        return failure;
    if (is_held) {
        vfs draft = vfs_draft(self);
        if (conclude(self, &draft, take_over(&draft, at->node, UINT64_MAX)) == ENOMEM)
            return ENOMEM;
    }
    mount *home = ortet__mount_edit(self, at->node.mount);
    if (!home)
        return ENOMEM;
    if (!is_mirror(self, at->node))
        return ortet__tree_unlink(&home->view, at->folder.number, place_name(at));
    inode *folder = ortet__tree_edit(&home->view, at->folder.number);
    if (!folder)
        return ENOMEM;
    folder->modified = folder->changed = home->view.now;
    home->cached++;
    return ortet__mirror_drop(home, at->node.number);
}

/* ---- The changes. */

static int ask_about(vfs *self, const place *at, host_query query) {
    mount_path path;
    query.path = path.text;
    int failure = ortet__mirror_child_path(&path, self, at->folder, place_name(at));
    return failure ? failure : ortet__mirror_ask(NULL, self, at->folder, query);
}

int ortet__hosted_make(vfs *self, place *at, host_query query) {
    int failure = ask_about(self, at, query);
    return failure ? failure
                   : ortet__mirror_lookup(&at->node, self, at->folder, place_name(at), true);
}

static int create_on_host(vfs *self, place *at, inode_type type, unsigned mode, ortet_span target) {
    static const host_operation operations[] = {[INODE_FILE] = HOST_MAKE_FILE,
                                                [INODE_FOLDER] = HOST_MAKE_FOLDER,
                                                [INODE_LINK] = HOST_MAKE_LINK};
    int failure = ortet__hosted_make(
        self, at, (host_query){.operation = operations[type], .mode = mode, .data = target});
    if (!failure && (!at->node.number || vfs_inode(self, at->node)->type != type))
        return ENOENT;
    return failure;
}

int ortet__hosted_create(vfs *self, place *at, inode_type type, unsigned mode, ortet_span target) {
    if (!is_overlay(self, at->folder))
        return create_on_host(self, at, type, mode, target);
    vfs draft = vfs_draft(self);
    int failure = claim_vacant(&draft, at);
    tree *view = failure ? NULL : ortet__vfs_edit(&draft, at->folder.mount);
    if (!failure)
        failure = view ? ortet__plain_create(view, at, type, mode, target) : ENOMEM;
    /* It must not be taken for one of the host's files. */
    inode *file = failure ? NULL : ortet__tree_edit(view, at->node.number);
    if (file)
        file->identity = at->node.number | UINT64_C(1) << 52;
    return conclude(self, &draft, failure || file ? failure : ENOMEM);
}

int ortet__hosted_link(vfs *self, vnode existing, const place *at) {
    if (!is_overlay(self, at->folder)) {
        mount_path path;
        host_query query = {.operation = HOST_HARD_LINK, .other = path.text};
        int failure = ortet__mirror_child_path(&path, self, at->folder, place_name(at));
        return failure ? failure : ortet__mirror_ask(NULL, self, existing, query);
    }
    vfs draft = vfs_draft(self);
    int failure = adopt(&draft, existing, UINT64_MAX);
    if (!failure)
        failure = claim_vacant(&draft, at);
    tree *view = failure ? NULL : ortet__vfs_edit(&draft, existing.mount);
    if (!failure)
        failure = view ? ortet__tree_link(view, at->folder.number, place_name(at), existing.number)
                       : ENOMEM;
    return conclude(self, &draft, failure);
}

int ortet__hosted_remove(vfs *self, const place *at) {
    bool is_folder = vfs_inode(self, at->node)->type == INODE_FOLDER;
    host_query query = {.operation = is_folder ? HOST_REMOVE_FOLDER : HOST_REMOVE_FILE};
    vfs draft = vfs_draft(self);
    int failure = take_name(&draft, at);
    if (!failure)
        failure =
            is_overlay(self, at->folder) ? give_up_claim(&draft, at) : ask_about(&draft, at, query);
    return conclude(self, &draft, failure);
}

static int rename_on_host(vfs *self, const place *from, const place *to) {
    mount_path path;
    int failure = ortet__mirror_child_path(&path, self, to->folder, place_name(to));
    if (!failure)
        failure = ask_about(self, from, (host_query){.operation = HOST_RENAME, .other = path.text});
    mount *home = failure ? NULL : ortet__mount_edit(self, from->node.mount);
    if (!home)
        return failure ? failure : ENOMEM;
    return ortet__mirror_move(home, from->node.number, to->folder.number, path.text);
}

static int rename_in_view(vfs *self, const place *from, const place *to) {
    int failure = adopt_all(self, from->node);
    if (!failure)
        failure = claim_vacant(self, to);
    tree *view = failure ? NULL : ortet__vfs_edit(self, from->node.mount);
    if (!failure)
        failure = view ? ortet__plain_rename(view, from, to) : ENOMEM;
    return failure ? failure : give_up_claim(self, from);
}

int ortet__hosted_rename(vfs *self, const place *from, const place *to) {
    vfs draft = vfs_draft(self);
    place vacated = *to;
    vacated.node.number = 0;
    if (to->node.number && vfs_inode(self, to->node)->type != INODE_FOLDER)
        ortet__watch_note_replaced(self, to->node);
    int failure = to->node.number ? take_name(&draft, to) : 0;
    if (!failure)
        failure = is_overlay(self, from->node) ? rename_in_view(&draft, from, &vacated)
                                               : rename_on_host(&draft, from, &vacated);
    return conclude(self, &draft, failure);
}
