/* The user's Python packages, as the one read-only tree that all forks see at PACKAGES_FOLDER. */
#ifndef ORTET_PACKAGES_PACKAGES_H
#define ORTET_PACKAGES_PACKAGES_H

#include "gate/mounts.h"
#include "runtime/libraries.h"

/* Reads wheels, folders and single modules, unless the runtime has them as they now are. The host's
 * files are not needed afterwards.
 * `*libraries` becomes a set of their native libraries, by their paths in the tree. */
ortet_status ortet__packages_load(host_mounts **out, map_node **libraries, ortet_runtime *runtime,
                                  const char *const *paths, size_t count, ortet_error *err);

/* Checks a wheel in the same way, and only adds its libraries to a set. */
ortet_status ortet__wheel_libraries(map_node **libraries, ortet_runtime *runtime,
                                    const char *file_name, ortet_span wheel, ortet_error *err);

/* A set of libraries is a map to their ids. Each of these gives NULL if it has no such one. */
const digest *ortet__library_set_find(const map_node *set, digest id);

static inline const digest *library_set_at(const map_node *set, ortet_span path) {
    return leaf_value(ortet__map_find(set, path));
}

#endif
