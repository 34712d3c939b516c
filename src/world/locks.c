#include "world/locks.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "vfs/resolve.h"
#include "vfs/versions.h"

_Static_assert((int)ORTET_LOCK_READ == HOST_LOCK_READ && (int)ORTET_LOCK_WRITE == HOST_LOCK_WRITE &&
                   (int)ORTET_LOCK_NONE == HOST_LOCK_NONE,
               "types pass as they are");

static bool is_same_owner(const file_lock *a, const file_lock *b) {
    return a->kind == b->kind && a->owner == b->owner && vnode_equals(a->node, b->node);
}

const file_lock *ortet__lock_in_way(const world *self, const file_lock *wanted) {
    for (uint32_t i = 0; i < self->lock_count; i++) {
        const file_lock *each = &self->locks[i];
        if (vnode_equals(each->node, wanted->node) && each->kind != LOCK_OF_SHADOW &&
            (each->kind == ORTET_LOCK_FLOCK) == (wanted->kind == ORTET_LOCK_FLOCK) &&
            !is_same_owner(each, wanted) && each->start < wanted->end &&
            wanted->start < each->end &&
            (each->type == ORTET_LOCK_WRITE || wanted->type == ORTET_LOCK_WRITE))
            return each;
    }
    return NULL;
}

static bool splits(const file_lock *wanted, const file_lock *held) {
    return is_same_owner(held, wanted) && held->start < wanted->start && wanted->end < held->end;
}

int ortet__lock_reserve(world *self, const file_lock *wanted) {
    uint32_t more = wanted->type != ORTET_LOCK_NONE;
    for (uint32_t i = 0; i < self->lock_count; i++)
        more += splits(wanted, &self->locks[i]);
    if (!more || self->lock_count + more > MAX_LOCKS)
        return more ? ENOLCK : 0;
    file_lock *grown = realloc(self->locks, (self->lock_count + more) * sizeof *grown);
    if (grown)
        self->locks = grown;
    return grown ? 0 : ENOMEM;
}

/* ---- The host's share. */

static int compare_ranges(const void *left, const void *right) {
    const host_lock *a = left, *b = right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : memcmp(a, b, sizeof *a);
}

ortet_span ortet__lock_union(lock_union *out, const world *self, vnode node) {
    bool has_shadow = ortet__shadow_of(self, node);
    out->count = 0;
    for (uint32_t i = 0; i < self->lock_count; i++) {
        const file_lock *each = &self->locks[i];
        bool is_flock = each->kind == ORTET_LOCK_FLOCK;
        if (vnode_equals(each->node, node) &&
            (is_flock || !has_shadow || each->kind == LOCK_OF_SHADOW))
            out->each[out->count++] = (host_lock){each->start, each->end, each->type, is_flock};
    }
    qsort(out->each, out->count, sizeof *out->each, compare_ranges);
    return (ortet_span){(const char *)out->each, out->count * sizeof *out->each};
}

/* Waiters look again. A shadow can outlive its file. */
static void announce_release(world *self, vnode node) {
    self->pipe_changes++;
    bool is_hosted =
        node.mount <= vfs_mount_count(&self->files) && vfs_is_hosted(&self->files, node);
    const inode *file = is_hosted ? vfs_inode(&self->files, node) : NULL;
    lock_union left;
    if (file && file->version)
        ortet__vfs_tell(&self->files, node, HOST_UNLOCK, ortet__lock_union(&left, self, node));
}

/* ---- Changes. Locks keep the order in which they were taken, which a test shows. */

static void drop_empty(world *self) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < self->lock_count; i++)
        if (self->locks[i].start < self->locks[i].end)
            self->locks[kept++] = self->locks[i];
    self->lock_count = kept;
}

void ortet__lock_set(world *self, const file_lock *wanted) {
    file_lock joined = *wanted;
    bool has_released = false;
    for (uint32_t i = 0, count = self->lock_count; i < count; i++) {
        file_lock *each = &self->locks[i];
        if (!is_same_owner(each, wanted) || each->start > wanted->end || wanted->start > each->end)
            continue;
        if (each->type == wanted->type) {
            joined.start = min_u64(joined.start, each->start);
            joined.end = max_u64(joined.end, each->end);
            each->end = each->start;
            continue;
        }
        has_released |= wanted->type != ORTET_LOCK_WRITE;
        if (splits(wanted, each)) {
            self->locks[self->lock_count] = *each;
            self->locks[self->lock_count++].start = wanted->end;
        }
        if (each->start < wanted->start)
            each->end = wanted->start;
        else
            each->start = wanted->end;
    }
    drop_empty(self);
    if (wanted->type != ORTET_LOCK_NONE)
        self->locks[self->lock_count++] = joined;
    if (has_released)
        announce_release(self, wanted->node);
}

static void unlock_all(world *self, vnode node, uint8_t kind, uint64_t owner) {
    ortet__lock_set(self, &(file_lock){node, 0, NO_END, owner, 0, kind, ORTET_LOCK_NONE});
}

void ortet__unlock_process(world *self, const process *owner, vnode node) {
    if (owner->lock_owner)
        unlock_all(self, node, ORTET_LOCK_OF_PROCESS, owner->lock_owner);
}

void ortet__unlock_entry(world *self, uint32_t entry) {
    for (uint32_t i = 0; i < self->lock_count;) {
        const file_lock *each = &self->locks[i];
        if (each->kind != ORTET_LOCK_OF_PROCESS && each->owner == entry)
            unlock_all(self, each->node, each->kind, entry);
        else
            i++;
    }
}

/* ---- Questions. */

uint32_t ortet__shadow_of(const world *self, vnode node) {
    for (uint32_t i = 0; i < self->lock_count; i++)
        if (self->locks[i].kind == LOCK_OF_SHADOW && vnode_equals(self->locks[i].node, node))
            return (uint32_t)self->locks[i].owner;
    return 0;
}

static bool is_owner(const process *who, const file_lock *held) {
    if (held->kind == ORTET_LOCK_OF_PROCESS)
        return held->owner == who->lock_owner;
    for (uint32_t fd = 0; fd < who->descriptor_count; fd++)
        if (who->descriptors[fd] == held->owner)
            return true;
    return false;
}

bool ortet__holds_lock(const world *self, const process *owner, vnode node) {
    for (uint32_t i = 0; i < self->lock_count; i++)
        if (vnode_equals(self->locks[i].node, node) && is_owner(owner, &self->locks[i]))
            return true;
    return false;
}
