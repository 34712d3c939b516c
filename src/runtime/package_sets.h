/* The sets of packages that a runtime read last, so that a new sandbox need not read them again.
 * A set never changes, so tenants can share it. Safe from any thread. */
#ifndef ORTET_RUNTIME_PACKAGE_SETS_H
#define ORTET_RUNTIME_PACKAGE_SETS_H

#include "base/hash.h"
#include "gate/mounts.h"

enum { KEPT_PACKAGE_SETS = 4 };

/* Zero is none. */
typedef struct package_set {
    fingerprint stamp; /* of the host's files that it was read from */
    host_mounts *files;
    map_node *libraries;
} package_set;

/* Fills in the rest of `set`, shared, if the runtime has one with its stamp. */
bool ortet__package_set_find(package_set *set, ortet_runtime *runtime);

/* Shares `set`, and drops the sets that have been unused longest to make room. */
void ortet__package_set_keep(ortet_runtime *runtime, const package_set *set);

/* While no other thread uses the runtime. */
void ortet__package_sets_drop(ortet_runtime *runtime);

#endif
