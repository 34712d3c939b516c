/* Precompiled guests that link libraries, which only wasmtime can run.
 *
 * Such an executor also gets an instance of its guest's *twin*: the same module, as wasmtime
 * compiles it, on the same memory. The libraries are linked to that. When precompiled code calls a
 * slot beyond its own table, the call goes into the twin's store, and the globals go with it. What
 * a library calls in turn is the twin's, so no call ever comes back the other way, and no exception
 * has to cross. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/aot/fiber.h"
#include "engine/side/module.h"

/* A slot that has been called, with the type that it was found to have. */
typedef struct known_slot {
    const char *type;
    wasmtime_func_t function;
} known_slot;

struct twin {
    wasmtime_memory_t memory;
    wasmtime_table_t table;
    wasmtime_global_t globals[MAX_GLOBALS];
    wasmtime_valkind_t kinds[MAX_GLOBALS];
    size_t memory_size; /* as wasmtime knows it */
    size_t known_count;
    known_slot known[]; /* by their numbers, from the first that is a library's */
};

static void catch_up_with_memory(struct executor *self) {
    if (self->twin->memory_size == self->memory->size)
        return;
    /* After any growth, even by nothing, wasmtime asks for the size again. */
    uint64_t before = 0;
    wasmtime_error_t *cause = wasmtime_memory_grow(self->context, &self->twin->memory, 0, &before);
    if (cause)
        wasmtime_error_delete(cause);
    self->twin->memory_size = self->memory->size;
}

wasmtime_error_t *ortet__twin_start(struct executor *self) {
    if (self->twin) {
        catch_up_with_memory(self);
        return NULL;
    }
    wasmtime_error_t *cause = ortet__wasmtime_start(self, self->code->aot->twin);
    wasmtime_extern_t memory, table;
    if (cause)
        return cause;
    if (!ortet__wasmtime_export(&memory, self, MEMORY_EXPORT, WASMTIME_EXTERN_MEMORY) ||
        !ortet__wasmtime_export(&table, self, TABLE_EXPORT, WASMTIME_EXTERN_TABLE))
        return wasmtime_error_new(NO_LINKING_TEXT);
    struct twin *fresh = self->twin = calloc(1, sizeof *fresh);
    if (!fresh) {
        ortet__call_refuse(self, ENOMEM);
        return wasmtime_error_new("out of memory");
    }
    fresh->memory = memory.of.memory;
    fresh->table = table.of.table;
    for (uint32_t i = 0; i < self->values.count; i++) {
        wasmtime_val_t value;
        (void)ortet__wasmtime_global(&fresh->globals[i], self, i);
        wasmtime_global_get(self->context, &fresh->globals[i], &value);
        fresh->kinds[i] = value.kind;
    }
    return NULL;
}

/* Polls the call, with the globals in the store for that long. */
static bool poll(fiber *self) {
    struct executor *user = self->user;
    catch_up_with_memory(user);
    for (uint32_t i = 0; i < user->values.count; i++)
        (void)wasmtime_global_set(
            user->context, &user->twin->globals[i],
            &(wasmtime_val_t){user->twin->kinds[i], {.i64 = (int64_t)self->context.globals[i]}});
    bool has_ended = wasmtime_call_future_poll(self->twin_call);
    for (uint32_t i = 0; i < user->values.count; i++) {
        wasmtime_val_t value;
        wasmtime_global_get(user->context, &user->twin->globals[i], &value);
        self->context.globals[i] = global_bits(&value);
    }
    return has_ended;
}

/* Numbers only: no library's function can be given a reference by precompiled code. */
static const char letters[] = "iIfFv";
static const wasmtime_valkind_t kinds[] = {WASMTIME_I32, WASMTIME_I64, WASMTIME_F32, WASMTIME_F64,
                                           WASMTIME_V128};

static bool has_letters(const wasm_valtype_vec_t *types, const char *text, size_t count) {
    bool is_alike = types->size == count;
    for (size_t i = 0; i < count && is_alike; i++) {
        wasm_valtype_t *wanted = ortet__value_type(text[i]);
        is_alike = strchr(letters, text[i]) && wasmtime_wasm_valtype_equal(types->data[i], wanted);
        wasm_valtype_delete(wanted);
    }
    return is_alike;
}

static bool has_type(struct executor *self, const wasmtime_func_t *function, const char *type) {
    wasm_functype_t *found = wasmtime_func_type(self->context, function);
    const char *results = strchr(type, ':') + 1;
    bool is_alike = has_letters(wasm_functype_params(found), type, (size_t)(results - type) - 1) &&
                    has_letters(wasm_functype_results(found), results, strlen(results));
    wasm_functype_delete(found);
    return is_alike;
}

/* Only saves work, so it may fail. */
static void remember(struct executor *self, size_t place, known_slot found) {
    size_t count = self->twin->known_count;
    if (place >= count) {
        size_t more = max_u64(place + 1 - count, count);
        struct twin *grown = realloc(self->twin, sizeof *grown + (count + more) * sizeof found);
        if (!grown)
            return;
        memset(grown->known + count, 0, more * sizeof found);
        grown->known_count += more;
        self->twin = grown;
    }
    self->twin->known[place] = found;
}

/* Returns the trap that the call is, or NULL. */
static const char *find(wasmtime_func_t *out, struct executor *self, uint32_t index,
                        const char *type) {
    static const char empty[] = "wasm trap: uninitialized element",
                      mismatch[] = "wasm trap: indirect call type mismatch";
    const ortet_aot_module *module = self->code->aot->module;
    if (index < module->slot_count)
        return module->slots[index].type ? mismatch : empty;
    size_t place = index - module->slot_count;
    if (self->twin && place < self->twin->known_count && self->twin->known[place].type == type) {
        *out = self->twin->known[place].function;
        return NULL;
    }
    wasmtime_val_t entry;
    if (!self->twin || !wasmtime_table_get(self->context, &self->twin->table, index, &entry))
        return "wasm trap: undefined element: out of bounds table access";
    *out = entry.of.funcref;
    if (wasmtime_funcref_is_null(out))
        return empty;
    if (!has_type(self, out, type))
        return mismatch;
    remember(self, place, (known_slot){type, *out});
    return NULL;
}

void ortet__twin_call(uint32_t index, const char *type, ortet_aot_value *values) {
    fiber *self = ortet__leave_guest();
    struct executor *user = self->user;
    wasmtime_func_t function;
    const char *trap = find(&function, user, index, type);
    if (trap)
        ortet__fiber_trap(self, TRAP_OTHER, trap);
    wasmtime_val_t crossing[ORTET_AOT_MOST_VALUES];
    size_t taken = strcspn(type, ":"), given = strlen(type + taken + 1);
    for (size_t i = 0; i < taken; i++) {
        crossing[i].kind = kinds[strchr(letters, type[i]) - letters];
        memcpy(&crossing[i].of, &values[i], sizeof *values);
    }
    self->lowest_frame = crossing;
    self->twin_call = wasmtime_func_call_async(user->context, &function, crossing, taken,
                                               crossing + taken, given, &user->trap, &user->error);
    while (!poll(self))
        ortet__fiber_suspend(self);
    wasmtime_call_future_delete(self->twin_call);
    self->twin_call = NULL;
    if (user->trap || user->error)
        ortet__fiber_fail(self);
    for (size_t i = 0; i < given; i++)
        memcpy(&values[i], &crossing[taken + i].of, sizeof *values);
    enter_guest(self);
}
