/* Executors, and calls into them on fibers. */
#include <stdlib.h>

#include "engine/aot/aot.h"
#include "engine/unwind/unwind.h"

void ortet__executor_globals(globals *out, struct executor *self) {
    if (self->code->aot)
        ortet__aot_globals(out, self);
    else
        ortet__wasmtime_globals(out, self);
}

void ortet__executor_set_parking(struct executor *self) {
    wasmtime_extern_t found;
    if (!self->code->aot &&
        ortet__wasmtime_export(&found, self, PARKING_EXPORT, WASMTIME_EXTERN_GLOBAL))
        ortet__global_set(self->context, &found.of.global, 1);
}

static trap_kind kind_of(wasmtime_trap_code_t code) {
    if (code == WASMTIME_TRAP_CODE_INTEGER_DIVISION_BY_ZERO)
        return TRAP_DIVISION;
    return code == WASMTIME_TRAP_CODE_UNREACHABLE_CODE_REACHED ? TRAP_UNREACHABLE : TRAP_OTHER;
}

static call_state finish_call(struct executor *self) {
    ortet__stack_end(self, self->call);
    self->call = NULL;
    if (self->stacks.count && !self->stacks.are_kept)
        ortet__stacks_drop(self);
    if (!self->trap && !self->error)
        return CALL_RETURNED;
    self->failed = true;
    wasmtime_trap_code_t code = 0;
    if (self->trap && wasmtime_trap_code(self->trap, &code))
        self->trapped = kind_of(code);
    ortet__take_cause(self->trap_text, sizeof self->trap_text, self->trap, self->error);
    self->trap = NULL;
    self->error = NULL;
    return code == WASMTIME_TRAP_CODE_OUT_OF_FUEL ? CALL_OUT_OF_FUEL : CALL_TRAPPED;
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

static ortet_status start_in_wasmtime(struct executor *self, const globals *saved,
                                      ortet_error *err) {
    wasmtime_error_t *cause = self->wasmtime_store ? NULL : ortet__wasmtime_start(self, self->code);
    if (cause) {
        ortet__take_cause(self->trap_text, sizeof self->trap_text, NULL, cause);
        return self->refusal ? ortet__call_refusal(self, err)
                             : FAIL(err, ORTET_SYSTEM, "cannot start a guest: %s", self->trap_text);
    }
    for (uint32_t i = 0; saved && i < saved->count; i++) {
        wasmtime_global_t global;
        if (!ortet__wasmtime_global(&global, self, i))
            return FAIL(err, ORTET_BAD_GUEST, UNFIT_GLOBALS_TEXT);
        ortet__global_set(self->context, &global, saved->bits[i]);
    }
    return ORTET_OK;
}

ortet_status ortet__executor_new(struct executor **out, program *code, slot *memory,
                                 const globals *saved, executor_owner owner, ortet_error *err) {
    *out = NULL;
    struct executor *self = take_parked(code, memory, saved);
    if (!self) {
        if (!(self = calloc(1, sizeof *self)))
            return FAIL_NOMEM(err);
        self->code = code;
        self->memory = memory;
        atomic_fetch_add_explicit(&code->home->executors, 1, memory_order_relaxed);
    }
    self->owner = owner;
    ortet_status status =
        code->aot ? ortet__aot_start(self, saved, err) : start_in_wasmtime(self, saved, err);
    if (status)
        ortet__executor_free(self);
    else
        *out = self;
    return status;
}

void ortet__executor_free(struct executor *self) {
    if (!self)
        return;
    if (self->call)
        (void)finish_call(self);
    self->stacks.active = 0;
    if (self->stacks.count)
        ortet__stacks_drop(self);
    if (self->wasmtime_store)
        wasmtime_store_delete(self->wasmtime_store);
    if (self->code->aot)
        ortet__stack_give(self->stack);
    free(self->twin);
    FREE_BUFFERS(&self->twin_slots, &self->placements);
    atomic_fetch_sub_explicit(&self->code->home->executors, 1, memory_order_relaxed);
    free(self);
}

static void free_parked(void *parked) {
    ortet__executor_free(parked);
}

/* A guest can read nothing of an executor but its globals, which the next user sets. */
void ortet__executor_park(struct executor *self) {
    if (!self || self->call || self->failed || self->has_unsaved) {
        ortet__executor_free(self);
        return;
    }
    self->owner = (executor_owner){0};
    self->parked_size = self->memory->size;
    self->memory->parked = self;
    self->memory->free_parked = free_parked;
}

void ortet__stack_begin(struct executor *self, const char *name, const uint32_t *args, size_t count,
                        bool has_result) {
    if (self->code->aot) {
        self->call = ortet__fiber_begin(self, name, args, count, has_result);
        return;
    }
    wasmtime_extern_t found;
    (void)ortet__wasmtime_export(&found, self, name, WASMTIME_EXTERN_FUNC);
    wasmtime_func_t *function = self->stacks.active ? &self->stacks.entry : &self->function;
    *function = found.of.func;
    for (size_t i = 0; i < count; i++)
        self->args[i] = (wasmtime_val_t){.kind = WASMTIME_I32, .of.i32 = (int32_t)args[i]};
    self->call = wasmtime_func_call_async(self->context, function, self->args, count, &self->result,
                                          has_result, &self->trap, &self->error);
}

/* A fiber that was refused its stack is NULL, and counts as ended. */
static bool poll_stack(struct executor *self) {
    if (self->code->aot)
        return !self->call || ortet__fiber_poll(self->call);
    return wasmtime_call_future_poll(self->call);
}

void ortet__stack_end(const struct executor *self, void *call) {
    if (!self->code->aot)
        wasmtime_call_future_delete(call);
    else if (call)
        ortet__fiber_end(call);
}

void ortet__call_begin(struct executor *self, const char *name, const uint32_t *args, size_t count,
                       bool has_result, uint64_t fuel) {
    if (self->wasmtime_store)
        wasmtime_context_set_epoch_deadline(self->context, 1);
    self->trapped = TRAP_OTHER;
    ortet__call_set_fuel(self, fuel);
    ortet__stack_begin(self, name, args, count, has_result);
}

call_state ortet__call_resume(struct executor *self) {
    ortet__being_created = self;
    self->is_resumed = true;
    ortet__signals_enter();
    bool finished = poll_stack(self);
    while (!finished && self->stacks.next != self->stacks.active) {
        ortet__stacks_swap(self);
        bool must_suspend = self->waiting.must_suspend;
        self->waiting.must_suspend = false;
        finished = !must_suspend && poll_stack(self);
    }
    ortet__signals_leave();
    self->is_resumed = false;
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
    self->failed |= self->call != NULL;
    if (self->call)
        (void)finish_call(self);
    return ortet__call_fuel(self);
}

uint64_t ortet__call_fuel(struct executor *self) {
    return self->wasmtime_store ? fuel_in(self->context) : 0;
}
