/* What the files of src/engine share. */
#ifndef ORTET_ENGINE_PRIVATE_H
#define ORTET_ENGINE_PRIVATE_H

#include <signal.h>
#include <wasmtime.h>

#include "engine/engine.h"

/* A guest's own recursion check watches its stack in linear memory, and must fire first. Parsers
 * use up to 16 times as much of the native stack as of that one. The rest is for our imports. */
#define WASM_STACK_SIZE ((size_t)96 << 20)
#define FIBER_STACK_SIZE (WASM_STACK_SIZE + ((size_t)1 << 20))

/* Each stack ends at a multiple of this, for the sake of precompiled guests. */
#define STACK_ALIGNMENT ((size_t)128 << 20)

/* The pinned Cranelift confuses spill slots from number 2^24 or just below, which is in a frame of
 * 128 MiB. Such a function fails its check of the stack before it runs. */
_Static_assert(WASM_STACK_SIZE < (size_t)120 << 20, "a miscompiled function could run");

#define HOST_TRAP_TEXT "the host ended the call"
#define UNFIT_GLOBALS_TEXT "cannot start a guest: the saved globals do not fit the module"
#define NO_LINKING_TEXT "the guest exports no memory, table or stack pointer"

enum { MOST_TABLE_ELEMENTS = 1 << 20, MOST_TABLES = 4 };

/* A fiber's stack, or the heap in which wasmtime keeps thrown exceptions. */
typedef struct region {
    uint8_t *start;
    size_t span, used;
    struct region_cache *home;
    struct executor *user; /* of a stack */
    struct region *next;   /* in its cache, or else among the `twin_stacks` of its user */
} region;

typedef struct region_cache {
    lock guard;
    region *idle;
    size_t count;
} region_cache;

struct engine {
    wasm_engine_t *inner;
    wasmtime_linker_t *linker;
    const import *const *imports;
    bool counts_fuel;
    bool is_plain, is_signal_free; /* see plain.h */
    char flavour[96];
    region_cache stacks, heaps;
    atomic_size_t executors;
};

struct program {
    engine *home;
    wasmtime_module_t *module;
    wasmtime_instance_pre_t *linked;

    /* In place of those two, if it is precompiled. */
    const struct ortet_aot_module *aot;
    void *library;
    _Atomic(program *) twin; /* see aot/twin.c */
    const import *imports[];
};

/* All zeros until a call leaves its first stack. The active one's parts are in the executor. */
typedef struct stack_set {
    struct call_stack *items;
    uint32_t count;
    uint32_t active, next; /* these differ while the call is to go on elsewhere */
    size_t held;           /* bytes, of all but the active one */
    bool are_kept;         /* when the active one ends */
    wasmtime_func_t entry;
} stack_set;

struct executor {
    program *code;
    slot *memory;
    executor_owner owner;
    size_t parked_size; /* of its memory, which wasmtime remembers */
    bool failed;        /* a call has trapped, or was abandoned */
    bool is_resumed;    /* this thread is within ortet__call_resume */
    bool has_unsaved;   /* globals; see prepare.h */
    trap_kind trapped;
    int refusal; /* see CALL_REFUSED */
    region *stack;
    region *spare_stack; /* which linking left with the store, for the next call that begins */
    stack_set stacks;

    /* Of a precompiled program. It has a store only for its twin; see aot/twin.c. */
    globals values;
    struct twin *twin;
    buffer twin_slots;
    region *twin_stacks;

    wasmtime_store_t *wasmtime_store;
    wasmtime_context_t *context;
    wasmtime_instance_t inner;
    buffer placements;         /* its libraries; see side/link.h */
    wasmtime_extern_t tags[2]; /* for their exceptions and their longjmp */

    /* The call in progress on the active stack: wasmtime's future, which points at the rest of
     * these until it is deleted, or else a fiber of aot/aot.h. */
    void *call;
    wasmtime_func_t function;
    wasmtime_val_t args[2], result;
    wasm_trap_t *trap;
    wasmtime_error_t *error;

    /* The import in which it is suspended. */
    struct {
        const import *called; /* NULL once the handler has answered */
        uint64_t args[MAX_IMPORT_ARGUMENTS];
        wasmtime_val_t *result;
        wasm_trap_t **trap;
        bool must_suspend;
    } waiting;

    char trap_text[160];
};

/* The executor that this thread is creating or calling. wasmtime's creators get no word of their
 * store. */
extern _Thread_local struct executor *ortet__being_created;

void ortet__regions_init(engine *self, wasm_config_t *config);
void ortet__regions_destroy(engine *self);

/* For a precompiled program; wasmtime asks for its own. NULL if the call is refused. */
region *ortet__stack_take(struct executor *user);
void ortet__stack_give(region *self);

/* Gives back the pages of the active stack that lie over `slack` bytes beyond the caller's frame.
 * Returns how many bytes it may still hold. */
size_t ortet__stack_shrink(const struct executor *user, size_t slack);

/* Begins the `call` of the active stack; and abandons one unless it has ended. */
void ortet__stack_begin(struct executor *self, const char *name, const uint32_t *args, size_t count,
                        bool has_result);
void ortet__stack_end(const struct executor *self, void *call);

/* ---- An executor's store, which holds an instance of `code`. */
wasmtime_error_t *ortet__wasmtime_start(struct executor *self, const program *code);
bool ortet__wasmtime_export(wasmtime_extern_t *out, struct executor *self, const char *name,
                            wasmtime_extern_kind_t kind);
bool ortet__wasmtime_global(wasmtime_global_t *out, struct executor *self, uint32_t index);
void ortet__wasmtime_globals(globals *out, struct executor *self);

/* Finishes a future that runs none of a guest's code, between calls or within one. */
void ortet__wasmtime_await(struct executor *self, wasmtime_call_future_t *future);

static inline uint64_t global_bits(const wasmtime_val_t *value) {
    bool is_narrow = value->kind == WASMTIME_I32 || value->kind == WASMTIME_F32;
    return is_narrow ? (uint32_t)value->of.i32 : (uint64_t)value->of.i64;
}

/* Both are for a global that is a number, and the second for one that is mutable. */
uint64_t ortet__global_get(wasmtime_context_t *context, const wasmtime_global_t *global);
void ortet__global_set(wasmtime_context_t *context, const wasmtime_global_t *global, uint64_t bits);

/* ---- Imports that may suspend. */
/* Asked once the handler has answered, and again at each resume until it is false. */
static inline bool must_suspend_after_import(struct executor *self) {
    if (self->stacks.next != self->stacks.active)
        return true;
    bool must_suspend = self->waiting.must_suspend;
    self->waiting.must_suspend = false;
    return must_suspend;
}

/* Makes the next stack the active one; and abandons all others, once the active one has ended. */
void ortet__stacks_swap(struct executor *self);
void ortet__stacks_drop(struct executor *self);

/* Changes a guests' engine's settings into a plain one's. */
void ortet__plain_configure(const engine *self, wasm_config_t *config);

/* From the letters of an ortet_function. */
wasm_functype_t *ortet__function_type(const char *parameters, const char *results);
bool ortet__has_type(const wasm_functype_t *type, ortet_span parameters, const char *results);
wasmtime_error_t *ortet__define_import(wasmtime_linker_t *linker, const import *each);

/* ORTET_OK if `cause` is NULL. Otherwise frees it, and fails with its text after `what`. */
ortet_status ortet__engine_error(ortet_error *err, ortet_status status, const char *what,
                                 wasmtime_error_t *cause);

/* Frees whichever is not NULL, and keeps its last line, which names the cause. */
void ortet__take_cause(char *out, size_t size, wasm_trap_t *trap, wasmtime_error_t *error);

static inline void ignore_error(wasmtime_error_t *cause) {
    if (cause)
        wasmtime_error_delete(cause);
}

static inline void set_fuel(const engine *home, wasmtime_context_t *context, uint64_t fuel) {
    if (home->counts_fuel)
        ignore_error(wasmtime_context_set_fuel(context, fuel));
}

/* 0 if the engine counts none. */
static inline uint64_t fuel_in(const wasmtime_context_t *context) {
    uint64_t fuel = 0;
    ignore_error(wasmtime_context_get_fuel(context, &fuel));
    return fuel;
}

/* Call after making an engine, and then around all guest code. */
void ortet__signals_remember(void);
void ortet__signals_enter(void);
void ortet__signals_assume(void); /* enters without looking at the handlers */
void ortet__signals_leave(void);

/* Does with a signal what `target` says. */
void ortet__signal_forward(const struct sigaction *target, int number, siginfo_t *info,
                           void *context);

#endif
