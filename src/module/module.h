/* A plain module: what all its instances share. */
#ifndef ORTET_MODULE_MODULE_H
#define ORTET_MODULE_MODULE_H

#include "engine/plain.h"
#include "runtime/runtime.h"

enum { MOST_IDLE_SLOTS = 4 };

struct ortet_module {
    refcount refs;
    ortet_runtime *runtime;
    digest_text hash;
    plain_shape shape;
    _Atomic(program *) programs[2]; /* plain, and counting fuel */
    /* What the kernel and stored snapshots know it by. Its golden image is the module's data. */
    guest identity;
    const import **system_calls; /* for each import, WASI's function of that name and type */
    const plain_function *start, *initialize, *alloc; /* each may be NULL */
    _Atomic(slot *) idle[MOST_IDLE_SLOTS];            /* each is the golden image, newly mapped */
    _Atomic(plain *) idle_executors[2]; /* as `programs`, of a module that has no state */
};

static inline ortet_module *module_share(ortet_module *self) {
    ref_take(&self->refs);
    return self;
}

static inline image *module_golden(const ortet_module *self) {
    return self->identity.loaded.supply.golden;
}

/* Compiles it if need be. Safe from any thread. */
ortet_status ortet__module_program(program **out, ortet_module *self, bool counts_fuel,
                                   ortet_error *err);

#endif
