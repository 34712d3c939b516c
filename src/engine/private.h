/* What the files of src/engine share. */
#ifndef ORTET_ENGINE_PRIVATE_H
#define ORTET_ENGINE_PRIVATE_H

#include <wasmtime.h>

#include "engine/engine.h"

/* A guest's own recursion check watches its stack in linear memory, and must fire first. Parsers
 * use up to 16 times as much of the native stack as of that one. The rest is for our imports. */
#define WASM_STACK_SIZE ((size_t)96 << 20)
#define FIBER_STACK_SIZE (WASM_STACK_SIZE + ((size_t)1 << 20))

/* The pinned Cranelift confuses spill slots from number 2^24 or just below, which is in a frame of
 * 128 MiB. Such a function fails its check of the stack before it runs. */
_Static_assert(WASM_STACK_SIZE < (size_t)120 << 20, "a miscompiled function could run");

enum { MOST_TABLE_ELEMENTS = 1 << 20, MOST_TABLES = 4 };

/* A fiber's stack, or the heap in which wasmtime keeps thrown exceptions. */
typedef struct region {
    uint8_t *start;
    size_t span, used;
    struct region_cache *home;
    struct executor *user; /* of a stack */
    struct region *next;
} region;

typedef struct region_cache {
    lock guard;
    region *idle;
    size_t count;
} region_cache;

struct engine {
    wasm_engine_t *inner;
    wasmtime_linker_t *linker;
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
};

/* All zeros until a call leaves its first stack. The active one's parts are in the executor. */
typedef struct stack_set {
    struct call_stack *items;
    uint32_t count, capacity;
    uint32_t active, next; /* these differ while the call is to go on elsewhere */
    size_t held;           /* bytes, of all but the active one */
    bool are_kept;         /* when the active one ends */
    wasmtime_func_t entry;
} stack_set;

struct executor {
    program *code;
    slot *memory;
    executor_owner owner;
    import_server *serve;
    size_t parked_size; /* of its memory, which wasmtime remembers */
    bool failed;        /* a call has trapped, or was abandoned */
    bool has_unsaved;   /* globals; see prepare.h */
    trap_kind trapped;
    int refusal; /* see CALL_REFUSED */
    region *stack;
    region *spare_stack; /* which linking left with the store, for the next call that begins */
    stack_set stacks;
    wasmtime_store_t *wasmtime_store;
    wasmtime_context_t *context;
    wasmtime_instance_t inner;
    buffer placements;         /* its libraries; see side/link.h */
    wasmtime_extern_t tags[2]; /* for their exceptions and their longjmp */

    /* The call in progress. wasmtime points at these until its future is deleted. */
    wasmtime_call_future_t *future;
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

/* Gives back the pages of a stack that lie over `slack` bytes beyond `frame`. Returns how many
 * bytes it may still hold. */
size_t ortet__stack_shrink(const region *self, const void *frame, size_t slack);

/* Makes the next stack the active one; and abandons all others, once the active one has ended. */
void ortet__stacks_swap(struct executor *self);
void ortet__stacks_drop(struct executor *self);

/* Changes a guests' engine's settings into a plain one's. */
void ortet__plain_configure(const engine *self, wasm_config_t *config);

/* From the letters of an ortet_function. */
wasm_functype_t *ortet__function_type(const char *parameters, const char *results);
wasmtime_error_t *ortet__define_import(wasmtime_linker_t *linker, const import *each);

/* Frees `cause`, and puts its text in `err` after `what`. */
void ortet__engine_error(ortet_error *err, ortet_status status, const char *what,
                         wasmtime_error_t *cause);

/* Frees whichever is not NULL, and keeps its last line, which names the cause. */
void ortet__take_cause(char *out, size_t size, wasm_trap_t *trap, wasmtime_error_t *error);

static inline void set_fuel(const engine *home, wasmtime_context_t *context, uint64_t fuel) {
    wasmtime_error_t *cause = home->counts_fuel ? wasmtime_context_set_fuel(context, fuel) : NULL;
    if (cause)
        wasmtime_error_delete(cause);
}

/* 0 if the engine counts none. */
static inline uint64_t fuel_in(const wasmtime_context_t *context) {
    uint64_t fuel = 0;
    wasmtime_error_t *cause = wasmtime_context_get_fuel(context, &fuel);
    if (cause)
        wasmtime_error_delete(cause);
    return fuel;
}

/* Call after making an engine, and then around all guest code. */
void ortet__signals_remember(void);
void ortet__signals_enter(void);
void ortet__signals_assume(void); /* enters without looking at the handlers */
void ortet__signals_leave(void);

#endif
