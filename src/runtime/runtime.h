/* A runtime and its catalogue of guests. */
#ifndef ORTET_RUNTIME_RUNTIME_H
#define ORTET_RUNTIME_RUNTIME_H

#include "base/hash.h"
#include "engine/cache.h"
#include "engine/watchdog.h"
#include "kernel/kernel.h"
#include "runtime/checkpoint.h"
#include "runtime/package_sets.h"
#include "world/state.h"

/* Where a guest was found. Of two with one name, the earlier origin wins. The last three are not
 * in the catalogue: they serve only the stored processes that name them, or the files that hold
 * them. */
typedef enum guest_origin {
    FROM_OPTIONS,
    FROM_ENVIRONMENT,
    FROM_INSTALL,
    FROM_PIN,
    FROM_SNAPSHOT,
    FROM_COMMAND
} guest_origin;

typedef struct guest {
    ortet_guest_info info;
    const ortet_value *manifest; /* a program's is part of its pack's, or NULL */
    char *folder;
    guest_origin origin;
    bool beside_library; /* and so trusted, like the library, to bring native code */
    /* A pinned or embedded guest is one mapping, in which its module and its files lie. */
    ortet_span bundle, bundled_module;
    /* A program is a guest with no language. Its module lies in the files of its `pack`, or else in
     * `copy`. */
    bool is_program;
    struct guest *pack, *programs;
    buffer copy;

    /* The rest is written by whoever holds `loader`, and never changes once `ready` says so. */
    unsigned loader; /* the generation of the process in which a thread is loading it, or 0 */
    atomic_bool ready[2];
    ortet_runtime *runtime;
    int module_file; /* stays open, so that a rebuild cannot take away what a save must pin */
    digest module_hash, files_hash, golden_hash;
    uint64_t golden_clock; /* the guest's monotonic clock when its image was taken */
    struct executable loaded;
    struct guest *next;
} guest;

struct ortet_runtime {
    refcount refs;
    lock guard;                  /* for loading, and for sandboxes that sleep */
    char *cache_path, *pin_path; /* either may be NULL */
    guest *guests;               /* in order of name */
    _Atomic(guest *) compilers;  /* guests that are no language; see check/registry.c */
    _Atomic(guest *) adopted; /* those that are not in the catalogue; it only grows at its head */
    _Atomic(struct library *) libraries;         /* see libraries.h */
    package_set package_sets[KEPT_PACKAGE_SETS]; /* under the lock */
    _Atomic(engine *) engines[2], plain_engines[PLAIN_KINDS];
    pool slots;
    watchdog timer;
    checkpoint *empty;                           /* the state of a new sandbox */
    const struct recorder_methods *recorder;     /* see sandbox/recorder.h */
    const struct translator_methods *translator; /* see sandbox/translator.h */
    bool only_wasmtime;                          /* precompiled guests are turned off */
    uint32_t max_live;
    atomic_uint live;
    atomic_uint_least64_t last_tenant;
};

/* ortet_runtime_new, but for the methods, which are the caller's to fill in. */
ortet_status ortet__runtime_new(ortet_runtime **out, const ortet_runtime_options *options,
                                ortet_error *err);

/* The engine for guests, which is made on first use. */
ortet_status ortet__runtime_engine(engine **out, ortet_runtime *self, bool counts_fuel,
                                   ortet_error *err);

static inline ortet_runtime *runtime_share(ortet_runtime *self) {
    ref_take(&self->refs);
    return self;
}

static inline guest *guest_of(struct executable *loaded) {
    return (guest *)(void *)((char *)loaded - offsetof(guest, loaded));
}

/* In a list as world/state.h has it. NULL if none has that id. */
static inline guest *guest_by_id(const buffer *guests, digest id) {
    struct executable *found = ortet__executable_by_id(guests, id);
    return found ? guest_of(found) : NULL;
}

#endif
