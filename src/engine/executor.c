/* Executors, and calls into them on fibers. */
#include <stdlib.h>

#include "engine/private.h"
#include "engine/unwind/unwind.h"
#include "library_abi.h"

/* Runs on the guest's fiber whenever anyone nudges the engine. */
static wasmtime_error_t *on_epoch(const wasmtime_context_t *context, void *argument,
                                  uint64_t *ticks, wasmtime_update_deadline_kind_t *kind) {
    (void)context;
    const struct executor *self = argument;
    *ticks = 1;
    *kind =
        *self->owner.attention ? WASMTIME_UPDATE_DEADLINE_YIELD : WASMTIME_UPDATE_DEADLINE_CONTINUE;
    return NULL;
}

static bool find_global(wasmtime_global_t *out, struct executor *self, uint32_t index) {
    char name[] = GLOBAL_EXPORT;
    name[sizeof name - 2] = (char)('a' + index);
    wasmtime_extern_t found;
    if (!wasmtime_instance_export_get(self->context, &self->inner, name, sizeof name - 1, &found))
        return false;
    *out = found.of.global;
    return true;
}

void ortet__executor_globals(globals *out, struct executor *self) {
    wasmtime_global_t global;
    uint32_t count = 0;
    for (; count < MAX_GLOBALS && find_global(&global, self, count); count++) {
        wasmtime_val_t value;
        wasmtime_global_get(self->context, &global, &value);
        bool narrow = value.kind == WASMTIME_I32 || value.kind == WASMTIME_F32;
        out->bits[count] = narrow ? (uint32_t)value.of.i32 : (uint64_t)value.of.i64;
    }
    out->count = count;
}

static wasmtime_error_t *restore_globals(struct executor *self, const globals *saved) {
    wasmtime_error_t *cause = NULL;
    for (uint32_t i = 0; i < saved->count && !cause; i++) {
        wasmtime_global_t global;
        if (!find_global(&global, self, i))
            return wasmtime_error_new("the saved globals do not fit the module");
        wasmtime_val_t value;
        wasmtime_global_get(self->context, &global, &value);
        value.of.i64 = (int64_t)saved->bits[i];
        cause = wasmtime_global_set(self->context, &global, &value);
    }
    return cause;
}

void ortet__executor_set_parking(struct executor *self) {
    wasmtime_extern_t found;
    if (wasmtime_instance_export_get(self->context, &self->inner, PARKING_EXPORT,
                                     strlen(PARKING_EXPORT), &found))
        (void)wasmtime_global_set(self->context, &found.of.global,
                                  &(wasmtime_val_t){WASMTIME_I32, {.i32 = 1}});
}

static trap_kind kind_of(wasmtime_trap_code_t code) {
    if (code == WASMTIME_TRAP_CODE_INTEGER_DIVISION_BY_ZERO)
        return TRAP_DIVISION;
    return code == WASMTIME_TRAP_CODE_UNREACHABLE_CODE_REACHED ? TRAP_UNREACHABLE : TRAP_OTHER;
}

static call_state finish_call(struct executor *self) {
    wasmtime_call_future_delete(self->future);
    self->future = NULL;
    if (self->stacks.count && !self->stacks.are_kept)
        ortet__stacks_drop(self);
    if (!self->trap && !self->error)
        return CALL_RETURNED;
    self->failed = true;
    wasmtime_trap_code_t code = 0;
    bool has_code = self->trap && wasmtime_trap_code(self->trap, &code);
    bool ran_dry = has_code && code == WASMTIME_TRAP_CODE_OUT_OF_FUEL;
    self->trapped = has_code ? kind_of(code) : TRAP_OTHER;
    ortet__take_cause(self->trap_text, sizeof self->trap_text, self->trap, self->error);
    self->trap = NULL;
    self->error = NULL;
    return ran_dry ? CALL_OUT_OF_FUEL : CALL_TRAPPED;
}

/* A prepared module has no start function, so none of the guest's own code runs here. */
static bool instantiate(struct executor *self) {
    ortet__being_created = self;
    self->future = wasmtime_instance_pre_instantiate_async(self->code->linked, self->context,
                                                           &self->inner, &self->trap, &self->error);
    ortet__signals_enter();
    while (!wasmtime_call_future_poll(self->future)) {
    }
    ortet__signals_leave();
    ortet__being_created = NULL;
    if (finish_call(self) != CALL_RETURNED)
        return false;
    self->has_unsaved =
        wasmtime_instance_export_get(self->context, &self->inner, UNSAVED_EXPORT,
                                     strlen(UNSAVED_EXPORT), &(wasmtime_extern_t){0});
    return true;
}

void ortet__call_set_fuel(struct executor *self, uint64_t fuel) {
    set_fuel(self->code->home, self->context, fuel);
}

static struct executor *take_parked(const program *code, slot *memory, const globals *saved) {
    struct executor *self = memory->parked;
    memory->parked = NULL;
    if (self && self->code == code && self->parked_size == memory->size && saved)
        return self;
    ortet__executor_free(self);
    return NULL;
}

static void make_store(struct executor *self, program *code, slot *memory) {
    self->code = code;
    self->memory = memory;
    self->wasmtime_store = wasmtime_store_new(code->home->inner, self, NULL);
    self->context = wasmtime_store_context(self->wasmtime_store);
    atomic_fetch_add_explicit(&code->home->executors, 1, memory_order_relaxed);
    wasmtime_store_limiter(self->wasmtime_store, -1, MOST_TABLE_ELEMENTS, 1 + ORTET_MAX_LIBRARIES,
                           MOST_TABLES, -1);
    wasmtime_store_epoch_deadline_callback(self->wasmtime_store, on_epoch, self, NULL);
    wasmtime_context_set_epoch_deadline(self->context, 1);
    ortet__call_set_fuel(self, UINT64_MAX);
}

ortet_status ortet__executor_new(struct executor **out, program *code, slot *memory,
                                 const globals *saved, executor_owner owner, ortet_error *err) {
    *out = NULL;
    struct executor *self = take_parked(code, memory, saved);
    if (!self && !(self = calloc(1, sizeof *self)))
        return FAIL_NOMEM(err);
    self->owner = owner;
    self->serve = NULL;
    ortet_status status = ORTET_OK;
    if (!self->wasmtime_store) {
        make_store(self, code, memory);
        if (!instantiate(self))
            status = self->refusal
                         ? ortet__call_refusal(self, err)
                         : FAIL(err, ORTET_SYSTEM, "cannot start a guest: %s", self->trap_text);
    }
    wasmtime_error_t *cause = !status && saved ? restore_globals(self, saved) : NULL;
    if (cause) {
        status = ORTET_BAD_GUEST;
        ortet__engine_error(err, status, "cannot start a guest", cause);
    }
    if (status)
        ortet__executor_free(self);
    else
        *out = self;
    return status;
}

void ortet__executor_free(struct executor *self) {
    if (!self)
        return;
    if (self->future)
        (void)finish_call(self);
    self->stacks.active = 0;
    if (self->stacks.count)
        ortet__stacks_drop(self);
    wasmtime_store_delete(self->wasmtime_store);
    ortet__buffer_free(&self->placements);
    atomic_fetch_sub_explicit(&self->code->home->executors, 1, memory_order_relaxed);
    free(self);
}

static void free_parked(void *parked) {
    ortet__executor_free(parked);
}

/* A guest can read nothing of an executor but its globals, which the next user sets. */
void ortet__executor_park(struct executor *self) {
    if (!self || self->future || self->failed || self->has_unsaved) {
        ortet__executor_free(self);
        return;
    }
    self->owner = (executor_owner){0};
    self->parked_size = self->memory->size;
    self->memory->parked = self;
    self->memory->free_parked = free_parked;
}

void ortet__call_begin(struct executor *self, const char *name, const uint32_t *args, size_t count,
                       bool has_result, uint64_t fuel) {
    wasmtime_extern_t found;
    (void)wasmtime_instance_export_get(self->context, &self->inner, name, strlen(name), &found);
    self->function = found.of.func;
    for (size_t i = 0; i < count; i++)
        self->args[i] = (wasmtime_val_t){.kind = WASMTIME_I32, .of.i32 = (int32_t)args[i]};
    wasmtime_context_set_epoch_deadline(self->context, 1);
    ortet__call_set_fuel(self, fuel);
    self->future = wasmtime_func_call_async(self->context, &self->function, self->args, count,
                                            &self->result, has_result, &self->trap, &self->error);
}

call_state ortet__call_resume(struct executor *self) {
    ortet__being_created = self;
    ortet__signals_enter();
    bool finished = wasmtime_call_future_poll(self->future);
    while (!finished && self->stacks.next != self->stacks.active) {
        ortet__stacks_swap(self);
        bool must_suspend = self->waiting.must_suspend;
        self->waiting.must_suspend = false;
        finished = !must_suspend && wasmtime_call_future_poll(self->future);
    }
    ortet__signals_leave();
    ortet__being_created = NULL;
    call_state reached = finished ? finish_call(self) : CALL_SUSPENDED;
    return self->refusal ? CALL_REFUSED : reached;
}

void ortet__call_refuse(struct executor *self, int cause) {
    if (!self)
        return;
    self->refusal = cause;
    self->failed = true;
}

ortet_status ortet__call_refusal(const struct executor *self, ortet_error *err) {
    return FAIL_OS(err, self->refusal,
                   "cannot map memory or a stack for a guest (see ulimit -v and vm.max_map_count)");
}

uint32_t ortet__call_result(const struct executor *self) {
    return (uint32_t)self->result.of.i32;
}

const char *ortet__call_trap_text(const struct executor *self) {
    return self->trap_text;
}

trap_kind ortet__call_trap_kind(const struct executor *self) {
    return self->trapped;
}

uint64_t ortet__call_fuel_left(struct executor *self) {
    self->failed |= self->future != NULL;
    if (self->future)
        (void)finish_call(self);
    return ortet__call_fuel(self);
}

uint64_t ortet__call_fuel(struct executor *self) {
    return fuel_in(self->context);
}
