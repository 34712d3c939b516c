/* What each host's file under an overlay was like when the sandbox first read it or took it over.
 * Applying a change to a file that has left its baseline would lose the host's edit.
 *
 * Baselines are worked out from answers that the guest needed anyway, so a run that is repeated
 * makes the same ones. No guest can observe them, and they are no part of the state hash. */
#ifndef ORTET_VFS_BASELINES_H
#define ORTET_VFS_BASELINES_H

#include "vfs/vfs.h"

enum {
    BASELINE_READ = 1,
    BASELINE_SKIPPED = 2,  /* bytes were read that the sum does not cover */
    BASELINE_RENEWABLE = 4 /* it is older than the last apply, and the next read replaces it */
};

typedef struct baseline {
    uint64_t size, modified;
    uint64_t summed; /* how many of the first bytes `sum` covers */
    uint32_t sum;
    uint16_t mode;
    uint8_t type, flags;
} baseline;

/* Baselines are charged to no one, so they have a bound of their own, past which is ENOSPC. */
#define MOST_BASELINE_BYTES ((uint64_t)256 << 20)

static inline bool baseline_is_whole(const baseline *self) {
    return (self->flags & BASELINE_READ) && !(self->flags & BASELINE_SKIPPED) &&
           self->summed == self->size;
}

/* Adds the next bytes of the file. */
void ortet__baseline_sum(baseline *self, ortet_span data);

/* NULL if there is none. Valid until the baselines next change. */
const baseline *ortet__baseline_find(const vfs *files, uint32_t mount_number, const char *path);

/* NULL removes it. */
int ortet__baseline_set(vfs *files, uint32_t mount_number, const char *path, const baseline *value);

/* These two take a mirror, and do nothing outside an overlay. */
int ortet__baseline_note_read(vfs *files, vnode node, uint64_t offset, ortet_span data);
int ortet__baseline_note_claim(vfs *files, vnode node);

/* Marks all of a mount's as renewable. */
int ortet__baselines_age(vfs *files, uint32_t mount_number);

/* The body of a SEEN section: as a difference, if `before` is given and has any. */
void ortet__baselines_write(buffer *out, const baseline_map *now, const baseline_map *before);

/* Applies such a body, which may be hostile. Returns EINVAL, ENOSPC or ENOMEM. */
int ortet__baselines_read(baseline_map *self, reader *in);

void ortet__baselines_clear(baseline_map *self);

#endif
