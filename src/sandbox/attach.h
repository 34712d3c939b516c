/* The mounts and packages that the host chose: as settings, and as places in a sandbox's files. */
#ifndef ORTET_SANDBOX_ATTACH_H
#define ORTET_SANDBOX_ATTACH_H

#include "sandbox/sandbox.h"

/* Replaces the mounts and packages that `self` inherited by those given. On failure it can still be
 * released. */
ortet_status ortet__choose_mounts(struct settings *self, const ortet_options *given,
                                  ortet_error *err);

/* Brings the mount table of a sandbox that was just made in step with whatever was chosen anew. A
 * paused run must be repeated in its own table, so then any change is ORTET_INVALID. */
ortet_status ortet__attach_mounts(ortet_sandbox *box, const ortet_snapshot *from, ortet_error *err);

#endif
