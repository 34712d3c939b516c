#include "engine/plain.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/bridge.h"
#include "engine/private.h"

/* The rest of what a call needs is for the hooks, and for the embedder's code within them. */
#define PLAIN_STACK_SIZE ((size_t)4 << 20)
#define NEEDED_STACK (PLAIN_STACK_SIZE + ((size_t)1 << 20))

enum { MOST_NAMED_FRAMES = 5 };

_Static_assert(sizeof(plain_value) == sizeof(wasmtime_val_raw_t), "one is passed as the other");

typedef struct plain_memory {
    plain *home;
    slot *pages;
} plain_memory;

struct plain {
    program *code;
    const plain_shape *shape;
    plain_settings given;
    wasmtime_store_t *wasmtime_store;
    wasmtime_context_t *context;
    wasmtime_instance_t inner;
    plain_memory first; /* zeros until wasmtime has been given `given.memory` */
    bool has_other_memory;
    bool is_bridged, is_distrusting;
    unsigned depth;
    bridge *far;
    wasmtime_func_t exports[]; /* each is zero until it is first called */
};

/* The instance whose code this thread is in. wasmtime's creator gets no word of its store. */
static _Thread_local plain *running;

/* ---- Memories. Any after the first, and the heap of GC objects, get slots that they own. */

static uint8_t *describe_memory(void *argument, size_t *size, size_t *capacity) {
    const plain_memory *self = argument;
    *size = self->pages->size;
    *capacity = SLOT_CAPACITY;
    return self->pages->memory;
}

static wasmtime_error_t *grow_memory(void *argument, size_t size) {
    const plain_memory *self = argument;
    const plain_settings *given = &self->home->given;
    bool grown = given->hooks->admit(given->owner, size - self->pages->size) &&
                 !ortet__slot_resize(self->pages, size);
    return grown ? NULL : wasmtime_error_new("the memory limit was reached");
}

static void free_other(void *argument) {
    ortet__slot_free(((plain_memory *)argument)->pages);
    free(argument);
}

static wasmtime_error_t *new_memory(void *argument, const wasmtime_memory_request_t *request,
                                    wasmtime_linear_memory_t *out) {
    (void)argument;
    plain *self = running;
    /* Generated code leaves out bounds checks on the strength of these two figures. */
    if (!self || request->reserved_size_in_bytes > SLOT_CAPACITY ||
        request->guard_size_in_bytes > SLOT_GUARD)
        return wasmtime_error_new("an unexpected kind of memory was asked for");
    if (request->kind == WASMTIME_MEMORY_KIND_LINEAR_MEMORY && !self->first.home) {
        slot *memory = self->given.memory;
        if (!memory || memory->size < request->minimum || memory->size > request->maximum)
            return wasmtime_error_new("the saved memory does not fit the module");
        self->first = (plain_memory){self, memory};
        *out = (wasmtime_linear_memory_t){&self->first, describe_memory, grow_memory, NULL};
        return NULL;
    }
    ortet_error cause = {.message = "the host is out of memory"};
    plain_memory *made = malloc(sizeof *made);
    if (!made || ortet__slot_new(&made->pages, &cause)) {
        free(made);
        return wasmtime_error_new(cause.message);
    }
    made->home = self;
    self->has_other_memory = true;
    wasmtime_error_t *refused = grow_memory(made, request->minimum);
    if (refused)
        free_other(made);
    else
        *out = (wasmtime_linear_memory_t){made, describe_memory, grow_memory, free_other};
    return refused;
}

void ortet__plain_configure(const engine *self, wasm_config_t *config) {
    wasmtime_config_signals_based_traps_set(config, !self->is_signal_free);
    wasmtime_config_max_wasm_stack_set(config, PLAIN_STACK_SIZE);
    wasmtime_config_wasm_threads_set(config, true); /* atomics; a shared memory is refused */
    wasmtime_config_wasm_function_references_set(config, true);
    wasmtime_config_wasm_gc_set(config, true);
    wasmtime_config_wasm_multi_memory_set(config, true);
    wasmtime_config_wasm_memory64_set(config, true);
    /* It serves only components, and makes each store dearer. */
    wasmtime_config_concurrency_support_set(config, false);
    wasmtime_config_host_memory_creator_set(config,
                                            &(wasmtime_memory_creator_t){NULL, new_memory, NULL});
}

/* ---- Programs. */

ortet_status ortet__plain_assemble(buffer *out, ortet_span text, ortet_error *err) {
    wasm_byte_vec_t wasm;
    wasmtime_error_t *cause = wasmtime_wat2wasm(text.data, text.length, &wasm);
    if (cause)
        return ortet__engine_error(err, ORTET_BAD_MODULE, "the module's text is refused", cause);
    ortet__buffer_add(out, wasm.data, wasm.size);
    wasm_byte_vec_delete(&wasm);
    return out->failed ? FAIL_NOMEM(err) : ORTET_OK;
}

/* ---- References. To the host an externref is a handle, which is the data that it carries. */

static void references_to_host(plain *self, const char *types, plain_value *values) {
    for (size_t i = 0; types[i]; i++) {
        if (types[i] != 'x')
            continue;
        wasmtime_externref_t held;
        wasmtime_externref_from_raw(self->context, (uint32_t)values[i].i32, &held);
        values[i].reference.is_set = !wasmtime_externref_is_null(&held);
        values[i].reference.handle = (intptr_t)wasmtime_externref_data(self->context, &held);
        wasmtime_externref_unroot(&held);
    }
}

/* Making one may collect garbage, so none is raw until all are made. */
static bool references_to_guest(plain *self, const char *types, plain_value *values) {
    wasmtime_externref_t held[MAX_PLAIN_VALUES] = {{0}};
    bool made = true;
    for (size_t i = 0; types[i] && made; i++)
        if (types[i] == 'x' && values[i].reference.is_set)
            made = wasmtime_externref_new(self->context, (void *)values[i].reference.handle, NULL,
                                          &held[i]);
    for (size_t i = 0; types[i]; i++) {
        if (types[i] != 'x')
            continue;
        values[i].i64 = wasmtime_externref_to_raw(self->context, &held[i]);
        wasmtime_externref_unroot(&held[i]);
    }
    return made;
}

/* ---- From a module to its owner. */

static void enter_guest(plain *self, bool may_trust) {
    running = self;
    if (!self->code->home->is_signal_free && !may_trust)
        ortet__signals_enter();
    else
        ortet__signals_assume();
    self->is_distrusting = false;
}

/* Runs `task` on the module's stack if the caller is on the owner's, and the reverse. */
static void cross(plain *self, void (*task)(void *), void *argument) {
    if (self->is_bridged)
        ortet__bridge_cross(self->far, task, argument);
    else
        task(argument);
}

typedef struct errand {
    plain *self;
    const plain_function *function; /* NULL for a nudge */
    plain_value *values;
    bool succeeded;
} errand;

static void run_hook(void *argument) {
    errand *work = argument;
    const plain_settings *given = &work->self->given;
    work->succeeded = work->function
                          ? given->hooks->serve(given->owner, work->function, work->values)
                          : given->hooks->attend(given->owner);
}

static bool ask_owner(plain *self, const plain_function *function, plain_value *values) {
    errand work = {self, function, values, false};
    ortet__signals_leave();
    cross(self, run_hook, &work);
    enter_guest(self, !self->is_distrusting);
    return work.succeeded;
}

void ortet__plain_distrust(plain *self) {
    self->is_distrusting = true;
}

static wasm_trap_t *on_import(void *argument, wasmtime_caller_t *caller, wasmtime_val_raw_t *raw,
                              size_t count) {
    (void)caller;
    (void)count;
    const plain_function *called = argument;
    plain *self = running;
    plain_value *values = (plain_value *)raw;
    if (called->has_references)
        references_to_host(self, called->shown.parameters, values);
    const char *problem = ask_owner(self, called, values) ? NULL : HOST_TRAP_TEXT;
    if (!problem && called->has_references &&
        !references_to_guest(self, called->shown.results, values))
        problem = "there is no room for a reference";
    return problem ? wasmtime_trap_new(problem, strlen(problem)) : NULL;
}

static wasmtime_error_t *on_epoch(const wasmtime_context_t *context, void *argument,
                                  uint64_t *ticks, wasmtime_update_deadline_kind_t *kind) {
    (void)context;
    plain *self = argument;
    *ticks = 1;
    *kind = WASMTIME_UPDATE_DEADLINE_CONTINUE;
    return !self->depth || ask_owner(self, NULL, NULL) ? NULL : wasmtime_error_new(HOST_TRAP_TEXT);
}

ortet_status ortet__plain_link(program *code, const plain_shape *shape, ortet_error *err) {
    wasmtime_linker_t *linker = wasmtime_linker_new(code->home->inner);
    wasmtime_linker_allow_shadowing(linker, true); /* a module may import a function twice */
    wasmtime_error_t *cause = NULL;
    for (uint32_t i = 0; i < shape->import_count && !cause; i++) {
        const ortet_function *each = &shape->imports[i].shown;
        wasm_functype_t *type = ortet__function_type(each->parameters, each->results);
        cause = wasmtime_linker_define_func_unchecked(linker, each->module, strlen(each->module),
                                                      each->name, strlen(each->name), type,
                                                      on_import, &shape->imports[i], NULL);
        wasm_functype_delete(type);
    }
    if (!cause)
        cause = wasmtime_linker_instantiate_pre(linker, code->module, &code->linked);
    wasmtime_linker_delete(linker);
    return ortet__engine_error(err, ORTET_BAD_MODULE, "the module cannot be linked", cause);
}

/* ---- From the owner to a module. */

static void add_frames(buffer *out, const wasm_trap_t *trap) {
    wasm_frame_vec_t frames;
    wasm_trap_trace(trap, &frames);
    for (size_t i = 0, named = 0; i < frames.size && named < MOST_NAMED_FRAMES; i++) {
        const wasm_name_t *name = wasmtime_frame_func_name(frames.data[i]);
        if (name)
            ortet__buffer_format(out, "%s%.*s", named++ ? " < " : ", in ",
                                 (int)min_u64(name->size, 48), name->data);
    }
    wasm_frame_vec_delete(&frames);
}

static ortet_status explain(plain *self, wasm_trap_t *trap, wasmtime_error_t *error,
                            ortet_error *err) {
    buffer frames = {0};
    wasmtime_trap_code_t code = 0;
    if (trap && wasmtime_trap_code(trap, &code))
        add_frames(&frames, trap);
    wasmtime_exnref_t thrown;
    bool threw = wasmtime_context_take_exception(self->context, &thrown);
    if (threw)
        wasmtime_exnref_unroot(&thrown);
    char text[160];
    ortet__take_cause(text, sizeof text, trap, error);
    ortet_status status = code == WASMTIME_TRAP_CODE_OUT_OF_FUEL ? ORTET_TIMEOUT : ORTET_TRAP;
    ortet__set_error(err, status, 0, "%s%s", threw ? "wasm trap: uncaught exception" : text,
                     buffer_span(&frames).data);
    ortet__buffer_free(&frames);
    return status;
}

ortet_status ortet__plain_new(plain **out, program *code, const plain_shape *shape,
                              const plain_settings *settings, ortet_error *err) {
    *out = NULL;
    plain *self = calloc(1, sizeof *self + shape->export_count * sizeof *self->exports);
    if (!self)
        return FAIL_NOMEM(err);
    *self = (plain){.code = code, .shape = shape, .given = *settings};
    self->wasmtime_store = wasmtime_store_new(code->home->inner, NULL, NULL);
    self->context = wasmtime_store_context(self->wasmtime_store);
    if (shape->table_count)
        wasmtime_store_limiter(self->wasmtime_store, -1, (int64_t)settings->most_table_elements, -1,
                               -1, -1);
    wasmtime_store_epoch_deadline_callback(self->wasmtime_store, on_epoch, self, NULL);
    ortet__plain_listen(self);
    ortet__plain_refuel(self, UINT64_MAX);

    plain *outer = running;
    wasm_trap_t *trap = NULL;
    enter_guest(self, false);
    wasmtime_error_t *error =
        wasmtime_instance_pre_instantiate(code->linked, self->context, &self->inner, &trap);
    ortet__signals_leave();
    running = outer;
    if (!trap && !error) {
        *out = self;
        return ORTET_OK;
    }
    char text[160];
    ortet_status status = trap ? ORTET_TRAP : ORTET_LIMIT;
    ortet__take_cause(text, sizeof text, trap, error);
    ortet__plain_free(self);
    return FAIL(err, status, "cannot start the module: %s", text);
}

ortet_status ortet__plain_sibling(plain **out, const plain *self, program *code, ortet_error *err) {
    return ortet__plain_new(out, code, self->shape, &self->given, err);
}

void ortet__plain_free(plain *self) {
    if (!self)
        return;
    wasmtime_store_delete(self->wasmtime_store);
    ortet__bridge_free(self->far);
    free(self);
}

bool ortet__plain_is_stateless(const plain *self) {
    const plain_shape *shape = self->shape;
    return !shape->unsaveable && !shape->memory_count && !shape->table_count &&
           !shape->global_count && !self->has_other_memory;
}

void ortet__plain_adopt(plain *self, const plain_settings *settings) {
    self->given = *settings;
}

void ortet__plain_listen(plain *self) {
    wasmtime_context_set_epoch_deadline(self->context, 1);
}

void ortet__plain_refuel(plain *self, uint64_t fuel) {
    set_fuel(self->code->home, self->context, fuel);
}

uint64_t ortet__plain_fuel_left(const plain *self) {
    return fuel_in(self->context);
}

typedef struct entry {
    plain *self;
    const plain_function *function;
    plain_value *values;
    ortet_error *err;
    ortet_status status;
} entry;

static void run_export(void *argument) {
    entry *work = argument;
    plain *self = work->self, *outer = running;
    const plain_function *function = work->function;
    wasm_trap_t *trap = NULL;
    wasmtime_error_t *error = NULL;
    enter_guest(self, false);
    if (function->has_references &&
        !references_to_guest(self, function->shown.parameters, work->values))
        error = wasmtime_error_new("there is no room for a reference");
    else
        error = wasmtime_func_call_unchecked(
            self->context, &self->exports[function->index], (wasmtime_val_raw_t *)work->values,
            max_u64(function->parameter_count, function->result_count), &trap);
    ortet__signals_leave();
    running = outer;
    if (trap || error)
        work->status = explain(self, trap, error, work->err);
    else if (function->has_references)
        references_to_host(self, function->shown.results, work->values);
}

static bool find_export(wasmtime_extern_t *out, plain *self, const char *name) {
    return wasmtime_instance_export_get(self->context, &self->inner, name, strlen(name), out);
}

ortet_status ortet__plain_call(plain *self, const plain_function *function, plain_value *values,
                               ortet_error *err) {
    wasmtime_extern_t found;
    if (!self->exports[function->index].store_id && find_export(&found, self, function->shown.name))
        self->exports[function->index] = found.of.func;
    /* A nested call shares the stack, and the allowance, of the one around it. */
    if (!self->depth)
        self->is_bridged = !ortet__stack_has_room(NEEDED_STACK);
    else if (!self->is_bridged && !ortet__stack_has_room(0))
        return FAIL(err, ORTET_INVALID,
                    "a callback must call its instance from its own stack, not a coroutine's");
    if (self->is_bridged && !self->far && !(self->far = ortet__bridge_new(NEEDED_STACK)))
        return FAIL_NOMEM(err);
    entry work = {self, function, values, err, ORTET_OK};
    self->depth++;
    cross(self, run_export, &work);
    self->depth--;
    return work.status;
}

/* ---- Globals. */

char ortet__plain_global(plain_value *out, plain *self, const char *name) {
    wasmtime_extern_t found;
    wasmtime_val_t value;
    if (!find_export(&found, self, name) || found.kind != WASMTIME_EXTERN_GLOBAL)
        return 0;
    wasmtime_global_get(self->context, &found.of.global, &value);
    if (value.kind > WASMTIME_F64) {
        wasmtime_val_unroot(&value);
        return 0;
    }
    out->i64 = (int64_t)global_bits(&value);
    return "iIfF"[value.kind];
}

static bool find_mutable(wasmtime_extern_t *out, plain *self, uint32_t number) {
    char name[sizeof PLAIN_GLOBAL_EXPORT + 10];
    (void)snprintf(name, sizeof name, PLAIN_GLOBAL_EXPORT "%u", number);
    return find_export(out, self, name);
}

void ortet__plain_save_globals(uint64_t *bits, plain *self) {
    wasmtime_extern_t found;
    for (uint32_t i = 0; i < self->shape->global_count && find_mutable(&found, self, i); i++)
        bits[i] = ortet__global_get(self->context, &found.of.global);
}

void ortet__plain_load_globals(plain *self, const uint64_t *bits) {
    wasmtime_extern_t found;
    for (uint32_t i = 0; i < self->shape->global_count && find_mutable(&found, self, i); i++)
        ortet__global_set(self->context, &found.of.global, bits[i]);
}
