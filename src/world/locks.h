/* The locks that processes hold on files, as guests/process_abi.h describes them. They are part of
 * the world. On a writable mount the host is given their union; see hostfs/open_files.h. */
#ifndef ORTET_WORLD_LOCKS_H
#define ORTET_WORLD_LOCKS_H

#include "process_abi.h"
#include "world/world.h"

enum { MAX_LOCKS = 1024 };

/* Beside ortet_lock_kind: its owner is the file's shadow. Only the host's locks are in its way. */
enum { LOCK_OF_SHADOW = ORTET_LOCK_FLOCK + 1 };

struct file_lock {
    vnode node;
    uint64_t start, end; /* the end may be NO_END */
    uint64_t owner;      /* a process's `lock_owner`, or an entry of the open files */
    int32_t pid;
    uint8_t kind, type;
};

/* The first lock that keeps `wanted` from being taken, or NULL. */
const file_lock *ortet__lock_in_way(const world *self, const file_lock *wanted);

/* ENOLCK or ENOMEM unless the next ortet__lock_set of `wanted` has room. */
int ortet__lock_reserve(world *self, const file_lock *wanted);

/* Makes the owner's locks on that range just this one, or none, and tells the host what is left. */
void ortet__lock_set(world *self, const file_lock *wanted);

/* Ends the locks of a process on a file, or all those of an entry of the open files. */
void ortet__unlock_process(world *self, const process *owner, vnode node);
void ortet__unlock_entry(world *self, uint32_t entry);

/* The entry of the file's shadow, or 0. */
uint32_t ortet__shadow_of(const world *self, vnode node);

/* Whether the process holds a lock on the file, by itself or by a descriptor. */
bool ortet__holds_lock(const world *self, const process *owner, vnode node);

/* What the host is to hold of a file's locks. */
typedef struct lock_union {
    size_t count;
    host_lock each[MAX_LOCKS];
} lock_union;
ortet_span ortet__lock_union(lock_union *out, const world *self, vnode node);

#endif
