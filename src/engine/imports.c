/* Calls from a guest into the host. */
#include "engine/private.h"

static struct executor *executor_of(wasmtime_caller_t *caller) {
    return wasmtime_context_get_data(wasmtime_caller_context(caller));
}

static wasm_trap_t *new_trap(void) {
    return wasmtime_trap_new(HOST_TRAP_TEXT, strlen(HOST_TRAP_TEXT));
}

static wasm_trap_t *call_plain(void *argument, wasmtime_caller_t *caller,
                               wasmtime_val_raw_t *values, size_t count) {
    (void)count;
    const import *called = argument;
    uint64_t args[MAX_IMPORT_ARGUMENTS];
    for (size_t i = 0; called->parameters[i]; i++)
        args[i] = called->parameters[i] == 'i' ? (uint32_t)values[i].i32 : (uint64_t)values[i].i64;
    const executor_owner *owner = &executor_of(caller)->owner;
    int64_t outcome = owner->serve(owner->self, called, args);
    if (outcome == IMPORT_TRAP)
        return new_trap();
    if (called->has_result)
        values[0].i32 = (int32_t)outcome;
    return NULL;
}

/* Polled once when the import is called, and again at each resume, until it returns true. */
static bool advance(void *argument) {
    struct executor *self = argument;
    const import *called = self->waiting.called;
    if (called) {
        int64_t outcome = self->owner.serve(self->owner.self, called, self->waiting.args);
        if (outcome == IMPORT_BLOCKED)
            return false;
        self->waiting.called = NULL;
        if (outcome == IMPORT_TRAP)
            *self->waiting.trap = new_trap();
        else if (called->has_result)
            *self->waiting.result = (wasmtime_val_t){WASMTIME_I32, {.i32 = (int32_t)outcome}};
    }
    return !must_suspend_after_import(self);
}

static void call_suspending(void *argument, wasmtime_caller_t *caller, const wasmtime_val_t *args,
                            size_t count, wasmtime_val_t *results, size_t result_count,
                            wasm_trap_t **trap, wasmtime_async_continuation_t *continuation) {
    (void)result_count;
    struct executor *self = executor_of(caller);
    self->waiting.called = argument;
    for (size_t i = 0; i < count; i++)
        self->waiting.args[i] =
            args[i].kind == WASMTIME_I32 ? (uint32_t)args[i].of.i32 : (uint64_t)args[i].of.i64;
    self->waiting.result = results;
    self->waiting.trap = trap;
    *continuation = (wasmtime_async_continuation_t){advance, self, NULL};
}

void ortet__call_pause(struct executor *self) {
    self->waiting.must_suspend = true;
}

static wasm_valtype_t *value_type(char letter) {
    static const char numbers[] = "iIfF"; /* in the order of wasm_valkind_t */
    if (letter == 'v')
        return wasmtime_wasm_valtype_v128();
    const char *found = strchr(numbers, letter);
    return wasm_valtype_new(found ? (wasm_valkind_t)(found - numbers) : WASM_EXTERNREF);
}

static wasm_valtype_vec_t types_of(const char *letters) {
    wasm_valtype_vec_t types;
    wasm_valtype_vec_new_uninitialized(&types, strlen(letters));
    for (size_t i = 0; letters[i]; i++)
        types.data[i] = value_type(letters[i]);
    return types;
}

wasm_functype_t *ortet__function_type(const char *parameters, const char *results) {
    wasm_valtype_vec_t taken = types_of(parameters), given = types_of(results);
    return wasm_functype_new(&taken, &given);
}

/* Numbers only: no function can be given a reference by the host or by precompiled code. */
static bool has_letters(const wasm_valtype_vec_t *types, ortet_span letters) {
    bool is_alike = types->size == letters.length;
    for (size_t i = 0; i < letters.length && is_alike; i++) {
        wasm_valtype_t *wanted = value_type(letters.data[i]);
        is_alike =
            strchr("iIfFv", letters.data[i]) && wasmtime_wasm_valtype_equal(types->data[i], wanted);
        wasm_valtype_delete(wanted);
    }
    return is_alike;
}

bool ortet__has_type(const wasm_functype_t *type, ortet_span parameters, const char *results) {
    return has_letters(wasm_functype_params(type), parameters) &&
           has_letters(wasm_functype_results(type), ortet_text(results));
}

wasmtime_error_t *ortet__define_import(wasmtime_linker_t *linker, const import *each) {
    wasm_functype_t *type = ortet__function_type(each->parameters, each->has_result ? "i" : "");
    size_t module_length = strlen(each->module), name_length = strlen(each->name);
    wasmtime_error_t *cause =
        each->may_suspend
            ? wasmtime_linker_define_async_func(linker, each->module, module_length, each->name,
                                                name_length, type, call_suspending, (void *)each,
                                                NULL)
            : wasmtime_linker_define_func_unchecked(linker, each->module, module_length, each->name,
                                                    name_length, type, call_plain, (void *)each,
                                                    NULL);
    wasm_functype_delete(type);
    return cause;
}
