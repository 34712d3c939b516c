/* The part of an executor that is wasmtime's: a store, with an instance of the guest in it. */
#include "engine/private.h"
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

bool ortet__wasmtime_export(wasmtime_extern_t *out, struct executor *self, const char *name,
                            wasmtime_extern_kind_t kind) {
    return wasmtime_instance_export_get(self->context, &self->inner, name, strlen(name), out) &&
           out->kind == kind;
}

bool ortet__wasmtime_global(wasmtime_global_t *out, struct executor *self, uint32_t index) {
    char name[] = GLOBAL_EXPORT;
    name[sizeof name - 2] = (char)('a' + index);
    wasmtime_extern_t found;
    if (!ortet__wasmtime_export(&found, self, name, WASMTIME_EXTERN_GLOBAL))
        return false;
    *out = found.of.global;
    return true;
}

uint64_t ortet__global_get(wasmtime_context_t *context, const wasmtime_global_t *global) {
    wasmtime_val_t value;
    wasmtime_global_get(context, global, &value);
    return global_bits(&value);
}

void ortet__global_set(wasmtime_context_t *context, const wasmtime_global_t *global,
                       uint64_t bits) {
    wasmtime_val_t value;
    wasmtime_global_get(context, global, &value);
    value.of.i64 = (int64_t)bits;
    ignore_error(wasmtime_global_set(context, global, &value));
}

void ortet__wasmtime_globals(globals *out, struct executor *self) {
    wasmtime_global_t global;
    uint32_t count = 0;
    for (; count < MAX_GLOBALS && ortet__wasmtime_global(&global, self, count); count++)
        out->bits[count] = ortet__global_get(self->context, &global);
    out->count = count;
}

/* Within a call this takes a second stack, and must leave the first as it was. */
void ortet__wasmtime_await(struct executor *self, wasmtime_call_future_t *future) {
    region *stack = self->stack;
    if (!self->is_resumed) {
        ortet__being_created = self;
        ortet__signals_enter();
    }
    while (!wasmtime_call_future_poll(future)) {
    }
    wasmtime_call_future_delete(future);
    if (self->is_resumed) {
        self->spare_stack = self->stack == stack ? self->spare_stack : self->stack;
        self->stack = stack;
    } else {
        ortet__signals_leave();
        ortet__being_created = NULL;
    }
}

/* A prepared module has no start function, so none of the guest's own code runs here. */
wasmtime_error_t *ortet__wasmtime_start(struct executor *self, const program *code) {
    self->wasmtime_store = wasmtime_store_new(code->home->inner, self, NULL);
    self->context = wasmtime_store_context(self->wasmtime_store);
    wasmtime_store_limiter(self->wasmtime_store, -1, MOST_TABLE_ELEMENTS, 1 + ORTET_MAX_LIBRARIES,
                           MOST_TABLES, -1);
    wasmtime_store_epoch_deadline_callback(self->wasmtime_store, on_epoch, self, NULL);
    wasmtime_context_set_epoch_deadline(self->context, 1);
    ortet__call_set_fuel(self, UINT64_MAX);
    wasm_trap_t *trap = NULL;
    wasmtime_error_t *cause = NULL;
    ortet__wasmtime_await(self, wasmtime_instance_pre_instantiate_async(
                                    code->linked, self->context, &self->inner, &trap, &cause));
    if (trap) {
        ortet__take_cause(self->trap_text, sizeof self->trap_text, trap, NULL);
        return wasmtime_error_new(self->trap_text);
    }
    self->has_unsaved = !cause && ortet__wasmtime_export(&(wasmtime_extern_t){0}, self,
                                                         UNSAVED_EXPORT, WASMTIME_EXTERN_GLOBAL);
    return cause;
}
