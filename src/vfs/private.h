/* The inside of a mount that the host serves. Only src/vfs includes this.
 *
 * Such a mount has a tree of its own, the view. Finding a host's file adds a *mirror* to it: an
 * inode with the file's attributes but not its contents, charged to no one. `paths` maps the number
 * of each mirror to its path. The host is asked again at each use, except for the folders on the
 * way, and a sweep drops the mirrors that are not held. A mirror whose file is gone is *stale*: it
 * has no links and no entries. A mirror that is open has a *version*, by which the host goes on
 * serving that very file, even once it is stale.
 *
 * An overlay also has ordinary inodes. `claims` maps each path that the sandbox has taken over to
 * what the host had there at that moment. The host is not asked about a claimed name, so a claim
 * with no entry is a removal. Mirrors stand only in folders that are mirrors, and in an overlay
 * they never move; every ordinary inode in such a folder has a claim. */
#ifndef ORTET_VFS_PRIVATE_H
#define ORTET_VFS_PRIVATE_H

#include "vfs/mounts.h"
#include "vfs/resolve.h"

/* The value of a claim. A `type` of 0 says that the host had nothing. */
typedef struct claim {
    uint64_t size, modified, type;
} claim;

enum { CLAIM_COST = 128 };

typedef struct mount_path {
    char text[MAX_PATH];
} mount_path;

static inline bool is_mirror(const vfs *self, vnode node) {
    return vfs_inode(self, node)->mirrors;
}

/* ---- mounts.c */

void ortet__mount_table_release(mount_table *table);

/* As ortet__vfs_edit, for the whole mount. */
mount *ortet__mount_edit(vfs *self, uint32_t mount_number);

/* Starts that entry of the table anew, or adds it at the end. NULL for lack of memory. */
mount *ortet__mount_start(vfs *self, uint32_t mount_number, const char *path, mount_kind kind,
                          uint64_t covers);

/* Finds the folder of the writable tree at `path`, following no link and crossing no mount. */
int ortet__mount_point(uint64_t *out, vfs *self, const char *path, bool makes);

/* Another mount's path relative to this one, or NULL unless it is mounted inside. */
const char *ortet__inner_mount(const vfs *self, uint32_t outer, uint32_t other);

/* True if another mount lies below `path` of this one. */
bool ortet__leads_to_mount(const vfs *self, uint32_t mount_number, const char *path);

/* ---- mirror.c */

/* Fills in the query's mount, and its path unless it has one. `answer` may be NULL. */
int ortet__mirror_ask(ortet_span *answer, vfs *self, vnode node, host_query query);

/* The same for a query that answers a host_stat. */
int ortet__mirror_ask_stat(host_stat *out, vfs *self, vnode node, host_query query);

const char *ortet__mirror_path(const vfs *self, vnode node);
int ortet__mirror_child_path(mount_path *out, const vfs *self, vnode folder, ortet_span name);
int ortet__mirror_update(vfs *self, vnode node, const host_stat *found);

/* `out->number` is 0 if the folder has no such name. */
int ortet__mirror_lookup(vnode *out, vfs *self, vnode folder, ortet_span name, bool is_last);
int ortet__mirror_next(folder_entry *out, vfs *self, vnode folder, const ortet_span *after);

/* Enters the inode `number` as a mirror in a folder of the view. It need not exist yet. */
int ortet__mirror_enter(mount *home, uint64_t folder, const char *path, uint64_t number);

/* Takes a mirror, and all below it, out of its folder and makes it stale. */
int ortet__mirror_drop(mount *home, uint64_t number);

/* Follows the host's renaming of a mirror, to a name that has no entry. */
int ortet__mirror_move(mount *home, uint64_t number, uint64_t folder, const char *path);

/* ---- versions.c */

/* False if the mirror has a version, and its path leads to another file. */
int ortet__mirror_is_current(bool *out, vfs *self, vnode node);

/* ---- overlay.c */

const claim *ortet__claim_find(const mount *home, const char *path);
int ortet__claim_add(mount *home, ortet_span path, claim original);
bool ortet__has_claims_below(const mount *home, const char *path);

/* Claims the path of a mirror, which stays one. */
int ortet__overlay_claim(vfs *self, vnode node);

/* Makes the mirror of a file or link an ordinary inode, with the first `most` bytes of it. */
int ortet__overlay_adopt(vfs *self, vnode node, uint64_t most);

/* Changes to names in a mount that the host serves, once vfs.c has checked them. `target` is that
 * of a link. */
int ortet__hosted_create(vfs *self, place *at, inode_type type, unsigned mode, ortet_span target);
int ortet__hosted_link(vfs *self, vnode existing, const place *at);
int ortet__hosted_remove(vfs *self, const place *at);
int ortet__hosted_rename(vfs *self, const place *from, const place *to);

/* Has the host of a writable mount carry out a query that makes a file at `at`, and finds that. */
int ortet__hosted_make(vfs *self, place *at, host_query query);

/* ---- vfs.c: the same within one tree. */

int ortet__plain_create(tree *home, place *at, inode_type type, unsigned mode, ortet_span target);
int ortet__plain_rename(tree *home, const place *from, const place *to);

#endif
