/* What the host chose for a sandbox. */
#ifndef ORTET_SANDBOX_SETTINGS_H
#define ORTET_SANDBOX_SETTINGS_H

#include "runtime/runtime.h"

/* The forks of one root. They may be given each other's used memory. */
typedef struct tenant {
    refcount refs;
    uint64_t id;
    atomic_bool left_slots; /* warm ones may be in the pool */
} tenant;

/* What the host chose. Forks inherit it, and it never changes during a sandbox's life. */
struct settings {
    ortet_runtime *runtime;
    tenant *owner;
    ortet_limits limits;
    shared_value *env; /* may be NULL */
    uint64_t env_epoch;
    randomness random;
    authority *granted;             /* NULL if nothing is */
    host_mounts *mounts, *packages; /* each NULL if none were given */
    map_node *libraries;            /* those among the packages; see packages/packages.h */
    ortet_store *store;             /* may be NULL */
};

/* `given`, which may be NULL, with the defaults filled in. */
ortet_status ortet__limits_read(ortet_limits *out, const ortet_limits *given, ortet_error *err);

/* The settings of a fork; or of a new sandbox, if `parent` has nothing but a runtime. */
ortet_status ortet__settings_derive(struct settings *out, const struct settings *parent,
                                    ortet_options given, ortet_error *err);
struct settings ortet__settings_share(const struct settings *self);
void ortet__settings_release(struct settings *self);

static inline double tool_wait_of(const ortet_limits *limits, double timeout) {
    if (limits->tool_wait > 0)
        return limits->tool_wait;
    return 4 * timeout > 3 ? 4 * timeout : 3;
}

#endif
