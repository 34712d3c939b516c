/* The user's Python packages, as the one read-only tree that all forks see at PACKAGES_FOLDER. */
#ifndef ORTET_SANDBOX_PACKAGES_H
#define ORTET_SANDBOX_PACKAGES_H

#include "gate/mounts.h"

/* Reads wheels, folders and single modules. The host's files are not needed afterwards. */
ortet_status ortet__packages_load(host_mounts **out, const char *const *paths, size_t count,
                                  ortet_error *err);

#endif
