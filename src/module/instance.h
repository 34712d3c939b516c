/* A plain module's instances.
 *
 * An instance is a sandbox with one process, whose code runs outside the kernel's fibers. The
 * sandbox holds its settings, files, descriptors and gate, and is woken only when an import needs
 * it. Its memory and globals are the instance's own. */
#ifndef ORTET_MODULE_INSTANCE_H
#define ORTET_MODULE_INSTANCE_H

#include "kernel/direct.h"
#include "module/module.h"
#include "sandbox/sandbox.h"
#include "store/store.h"

typedef enum binding_kind { BOUND_TO_HOST = 1, BOUND_TO_WASI, BOUND_TO_STORE } binding_kind;

/* Where one import leads. */
typedef struct binding {
    binding_kind kind;
    store_verb verb;
    ortet_import_fn *call;
    void *user;
} binding;

/* What the host chose besides the sandbox's settings. Forks inherit it. */
typedef struct instance_settings {
    binding *bindings; /* one for each import */
    buffer words;      /* the program's name and arguments, each with its NUL */
    bool (*on_input)(char *to, size_t *length, double wait, void *user);
    ortet_output_fn *on_output;
    bool stream_all;
    bool (*should_stop)(void *user);
    void *user;
} instance_settings;

/* The outermost call in progress. */
typedef struct instance_call {
    uint64_t began, deadline;
    uint64_t asks_at;   /* when `should_stop` is next due */
    uint64_t callbacks; /* of the host's imports */
    unsigned depth;
    bool is_armed;   /* the sandbox's alarm */
    bool in_kernel;  /* a job has begun */
    bool in_import;  /* the host's, which may use the instance */
    bool hit_memory; /* the limit has refused growth */
    ortet_span input;
} instance_call;

struct ortet_instance {
    ortet_module *module;
    ortet_sandbox *box;
    /* The parts of it that a short call needs. */
    const struct settings *outer;
    alarm_clock *alarm;
    atomic_bool *interrupted;
    instance_settings settings;
    plain *executor;
    plain_kind kind; /* of its code */
    slot *memory;    /* NULL if the module has none */
    image *saved;    /* the memory as last loaded or captured */
    bool changed;    /* since then */
    bool is_doomed;
    uint64_t memory_used;
    _Atomic(const void *) caller; /* stands for the thread that is in a call */
    instance_call call;
    buffer vectors;      /* the bytes of the last call's v128 results */
    ortet_error failure; /* why a hook ended the call; only its status is ever cleared */
    /* For variant.c, in nanoseconds: what signal-free code gains, lately, and what a move took. */
    int64_t gain, move_cost;
};

struct ortet_instance_snapshot {
    ortet_module *module;
    ortet_snapshot *outside;
    instance_settings settings;
    image *memory;
    uint64_t globals[];
};

/* ---- instance.c */

/* `given`, which may be NULL, with a plain module's defaults. */
ortet_status ortet__module_limits(ortet_limits *out, const ortet_limits *given, ortet_error *err);

/* Runs none of the module's code. `from` is NULL for a new one. */
ortet_status ortet__instance_create(ortet_instance **out, ortet_module *module,
                                    ortet_instance_snapshot *from,
                                    const ortet_instance_options *options, ortet_error *err);

/* Public functions hold the instance between these two; its own imports may come in again, if
 * `may_nest`. Leaving may free it. */
ortet_status ortet__instance_enter(ortet_instance *self, bool may_nest, ortet_error *err);
void ortet__instance_leave(ortet_instance *self);

/* ---- instance_settings.c. `parent` may be NULL. On failure `out` is still to be released. */

ortet_status ortet__instance_settings_derive(instance_settings *out, const ortet_module *module,
                                             const instance_settings *parent,
                                             const ortet_instance_options *given, bool has_store,
                                             ortet_error *err);
void ortet__instance_settings_release(instance_settings *self);

/* ---- instance_call.c */

extern const plain_hooks ortet__instance_hooks;

/* The start function and `_initialize`, as one call. */
ortet_status ortet__instance_start(ortet_instance *self, ortet_error *err);

/* A call within the one in progress. */
ortet_status ortet__instance_invoke(ortet_instance *self, const plain_function *function,
                                    plain_value *values, ortet_error *err);

/* Looks at the clock and asks the host. False, with `failure` set, if the call is to end. */
bool ortet__instance_attend(ortet_instance *self);

/* ---- variant.c */

/* Sets `kind`, before there is an executor. An instance goes on where the last one ended. */
void ortet__variant_inherit(ortet_instance *self, bool will_start);
void ortet__variant_bequeath(const ortet_instance *self);

/* Before and after an outermost call of an export. */
void ortet__variant_choose(ortet_instance *self, const plain_function *function);
void ortet__variant_count(ortet_instance *self, const plain_function *function);

/* ---- instance_imports.c */

bool ortet__instance_serve(void *owner, const plain_function *called, plain_value *values);

/* Begins the call's job, unless it has one. False, with `failure` set, if it cannot. */
bool ortet__instance_wake_kernel(ortet_instance *self);

/* ---- instance_values.c. `role` is "argument" or "result". */

ortet_status ortet__values_to_guest(plain_value *out, const ortet_value *values, const char *types,
                                    const ortet_function *function, const char *role,
                                    ortet_error *err);

/* The bytes of a v128 stay in `values`. */
void ortet__values_to_host(ortet_value *out, const plain_value *values, const char *types);

typedef struct type_text {
    char text[160];
} type_text;

/* "(i32, i32) -> i64" */
type_text ortet__type_text(const char *parameters, const char *results);

#endif
