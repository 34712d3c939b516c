/* A plain module: what all its instances share. */
#ifndef ORTET_MODULE_MODULE_H
#define ORTET_MODULE_MODULE_H

#include "engine/plain.h"
#include "runtime/runtime.h"

enum { MOST_IDLE_SLOTS = 4 };

/* For variant.c. Gains are in nanoseconds. */
typedef struct variant_record {
    _Atomic(int32_t) *export_gains; /* what signal-free code has lately gained on each */
    _Atomic(int64_t) last_gain;     /* of the instance that was freed last */
    atomic_bool was_signal_free;
    _Atomic(uint64_t) forgone; /* for lack of the program */
    pthread_t builder;
    atomic_uint asked_in, builder_generation;
} variant_record;

struct ortet_module {
    refcount refs;
    ortet_runtime *runtime;
    digest_text hash;
    plain_shape shape;
    _Atomic(program *) programs[PLAIN_KINDS];
    /* What the kernel and stored snapshots know it by. Its golden image is the module's data. */
    guest identity;
    const import **system_calls; /* for each import, WASI's function of that name and type */
    const plain_function *start, *initialize, *alloc; /* each may be NULL */
    _Atomic(slot *) idle[MOST_IDLE_SLOTS];            /* each is the golden image, newly mapped */
    _Atomic(plain *) idle_executors[PLAIN_KINDS];     /* of a module that has no state */
    variant_record variant;
};

static inline ortet_module *module_share(ortet_module *self) {
    ref_take(&self->refs);
    return self;
}

static inline image *module_golden(const ortet_module *self) {
    return self->identity.loaded.supply.golden;
}

/* Compiles it if need be. Safe from any thread. */
ortet_status ortet__module_program(program **out, ortet_module *self, plain_kind kind,
                                   ortet_error *err);

#endif
