/* The mounts and packages that the host chose: as settings, and as places in a sandbox's files. */
#ifndef ORTET_SANDBOX_ATTACH_H
#define ORTET_SANDBOX_ATTACH_H

#include "sandbox/sandbox.h"

/* Replaces the mounts and packages that `self` inherited by those given. On failure it can still be
 * released. */
ortet_status ortet__choose_mounts(struct settings *self, const ortet_options *given,
                                  ortet_error *err);

/* Brings the mount table of a sandbox that has not been used in step with whatever was chosen anew.
 * `parent` may be NULL. */
ortet_status ortet__attach_mounts(ortet_sandbox *box, const struct settings *parent,
                                  ortet_error *err);

/* ORTET_INVALID if that changed the table of `before`, in which a paused run must be repeated. */
ortet_status ortet__check_same_mounts(const ortet_sandbox *box, const checkpoint *before,
                                      ortet_error *err);

#endif
