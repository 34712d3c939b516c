/* Precompiled guests that link libraries, which only wasmtime can run.
 *
 * Such an executor also gets an instance of its guest's *twin*: the same module, as wasmtime
 * compiles it, on the same memory. The libraries are linked to that. When precompiled code calls a
 * slot beyond its own table, the call goes into the twin's store, and the globals go with it. What
 * a library calls in turn is the twin's, so no call ever comes back the other way, and no exception
 * has to cross.
 *
 * A call through a future costs 300 ns, most of it for wasmtime's fiber. So the first call of a
 * turn starts a *server*: a host function that stays on that fiber, and switches between the
 * precompiled code and plain calls of the libraries. It returns when the turn ends, since wasmtime
 * must see each suspension. Its C API does not promise that a plain call may reach an import that
 * suspends, so an upgrade of wasmtime must pass the precompiled tests of libraries. */
#include <errno.h>
#include <stdlib.h>

#include "engine/aot/fiber.h"
#include "engine/side/module.h"

/* A slot that has been called, with the type that it was found to have. An executor's `twin_slots`
 * has one for each number, from the first that is a library's. */
typedef struct known_slot {
    const char *type;
    wasmtime_func_t function;
} known_slot;

struct crossing {
    wasmtime_func_t function;
    ortet_aot_value *values;
    size_t room;
};

_Static_assert(sizeof(ortet_aot_value) == sizeof(wasmtime_val_raw_t), "values cross as they are");

struct twin {
    wasmtime_func_t server;
    wasmtime_memory_t memory;
    wasmtime_table_t table;
    wasmtime_global_t globals[MAX_GLOBALS];
    wasmtime_val_t values[MAX_GLOBALS]; /* as they were last seen */
    size_t memory_size;                 /* as wasmtime knows it */
};

static void catch_up_with_memory(struct executor *self) {
    if (self->twin->memory_size == self->memory->size)
        return;
    /* After any growth, even by nothing, wasmtime asks for the size again. */
    uint64_t before = 0;
    ignore_error(wasmtime_memory_grow(self->context, &self->twin->memory, 0, &before));
    self->twin->memory_size = self->memory->size;
}

static void hand_over(const fiber *self) {
    struct executor *user = self->user;
    catch_up_with_memory(user);
    for (uint32_t i = 0; i < user->values.count; i++) {
        wasmtime_val_t *value = &user->twin->values[i];
        if (global_bits(value) == self->context.globals[i])
            continue;
        value->of.i64 = (int64_t)self->context.globals[i];
        (void)wasmtime_global_set(user->context, &user->twin->globals[i], value);
    }
}

static void take_back(fiber *self) {
    struct executor *user = self->user;
    for (uint32_t i = 0; i < user->values.count; i++) {
        wasmtime_global_get(user->context, &user->twin->globals[i], &user->twin->values[i]);
        self->context.globals[i] = global_bits(&user->twin->values[i]);
    }
}

static wasm_trap_t *serve(void *argument, wasmtime_caller_t *caller, wasmtime_val_raw_t *none,
                          size_t zero) {
    (void)caller, (void)none, (void)zero;
    struct executor *user = argument;
    fiber *self = user->call;
    while (self->crossing) {
        struct crossing *call = self->crossing;
        wasm_trap_t *trap = NULL;
        hand_over(self);
        wasmtime_error_t *cause = wasmtime_func_call_unchecked(
            user->context, &call->function, (void *)call->values, call->room, &trap);
        if (cause) {
            char text[sizeof user->trap_text];
            ortet__take_cause(text, sizeof text, NULL, cause);
            return wasmtime_trap_new(text, strlen(text));
        }
        if (trap)
            return trap;
        take_back(self);
        self->crossing = NULL;
        ortet__machine_switch(&self->host_frames, self->own_frames);
    }
    return NULL;
}

void ortet__twin_serve(fiber *self) {
    struct executor *user = self->user;
    if (self->server)
        hand_over(self); /* the call's other stacks may have run meanwhile */
    else
        self->server = wasmtime_func_call_async(user->context, &user->twin->server, NULL, 0, NULL,
                                                0, &user->trap, &user->error);
    bool has_returned = wasmtime_call_future_poll(self->server);
    if (self->crossing)
        take_back(self);
    if (!has_returned)
        return;
    wasmtime_call_future_delete(self->server);
    self->server = NULL;
    self->has_ended |= user->trap || user->error;
}

wasmtime_error_t *ortet__twin_start(struct executor *self) {
    if (self->twin) {
        catch_up_with_memory(self);
        return NULL;
    }
    wasmtime_error_t *cause = ortet__wasmtime_start(self, self->code->twin);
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
        (void)ortet__wasmtime_global(&fresh->globals[i], self, i);
        wasmtime_global_get(self->context, &fresh->globals[i], &fresh->values[i]);
    }
    wasm_functype_t *type = ortet__function_type("", "");
    wasmtime_func_new_unchecked(self->context, type, serve, self, NULL, &fresh->server);
    wasm_functype_delete(type);
    return NULL;
}

static bool has_type(struct executor *self, const wasmtime_func_t *function, const char *type) {
    wasm_functype_t *found = wasmtime_func_type(self->context, function);
    size_t count = strcspn(type, ":");
    bool is_alike = ortet__has_type(found, (ortet_span){type, count}, type + count + 1);
    wasm_functype_delete(found);
    return is_alike;
}

/* Only saves work, so it may fail. */
static void remember(buffer *slots, size_t place, known_slot found) {
    while (ITEM_COUNT(known_slot, slots) <= place && !slots->failed)
        ortet__buffer_add(slots, &(known_slot){0}, sizeof(known_slot));
    if (!slots->failed)
        *ITEM_AT(known_slot, slots, place) = found;
}

/* Returns the trap that the call is, or NULL. */
static const char *find(wasmtime_func_t *out, struct executor *self, uint32_t index,
                        const char *type) {
    static const char empty[] = "wasm trap: uninitialized element",
                      mismatch[] = "wasm trap: indirect call type mismatch";
    const ortet_aot_module *module = self->code->aot;
    if (index < module->slot_count)
        return module->slots[index].type ? mismatch : empty;
    size_t place = index - module->slot_count;
    const known_slot *known = ITEM_AT(known_slot, &self->twin_slots, place);
    if (known && known->type == type) {
        *out = known->function;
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
    remember(&self->twin_slots, place, (known_slot){type, *out});
    return NULL;
}

void ortet__twin_call(uint32_t index, const char *type, ortet_aot_value *values) {
    fiber *self = ortet__leave_guest();
    struct crossing call = {.values = values, .room = strlen(type)};
    const char *trap = find(&call.function, self->user, index, type);
    if (trap)
        ortet__fiber_trap(self, TRAP_OTHER, trap);
    self->crossing = &call;
    ortet__fiber_suspend(self);
    enter_guest(self);
}
