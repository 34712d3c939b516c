/* Libraries: further modules in an executor's store, which share its memory and its table. */
#include "engine/side/link.h"

#include "engine/aot/aot.h"
#include "engine/side/module.h"

size_t ortet__executor_links(const struct executor *self) {
    return ITEM_COUNT(placement, &self->placements);
}

bool ortet__executor_has_link(const struct executor *self, size_t index, placement wanted) {
    const placement *found = ITEM_AT(placement, &self->placements, index);
    return found->code == wanted.code && found->address == wanted.address;
}

bool ortet__executor_has_room(struct executor *self, uint32_t slots) {
    if (!self->wasmtime_store)
        return (uint64_t)self->code->aot->slot_count + slots <= MOST_TABLE_ELEMENTS;
    wasmtime_extern_t table;
    return ortet__wasmtime_export(&table, self, TABLE_EXPORT, WASMTIME_EXTERN_TABLE) &&
           wasmtime_table_size(self->context, &table.of.table) + slots <= MOST_TABLE_ELEMENTS;
}

static wasmtime_error_t *make_constant(wasmtime_extern_t *out, struct executor *self,
                                       uint32_t number) {
    wasm_globaltype_t *type = wasm_globaltype_new(wasm_valtype_new(WASM_I32), WASM_CONST);
    wasmtime_val_t value = {.kind = WASMTIME_I32, .of.i32 = (int32_t)number};
    out->kind = WASMTIME_EXTERN_GLOBAL;
    wasmtime_error_t *cause = wasmtime_global_new(self->context, type, &value, &out->of.global);
    wasm_globaltype_delete(type);
    return cause;
}

/* All the libraries of a process share them, so that one catches what another throws. */
static wasmtime_error_t *make_tags(struct executor *self) {
    wasm_tagtype_t *type = wasm_tagtype_new(ortet__function_type("i", ""));
    wasmtime_error_t *cause = NULL;
    for (size_t i = 0; i < COUNT_OF(self->tags) && !cause; i++) {
        self->tags[i].kind = WASMTIME_EXTERN_TAG;
        cause = wasmtime_tag_new(self->context, type, &self->tags[i].of.tag);
    }
    wasm_tagtype_delete(type);
    return cause;
}

static wasmtime_error_t *offer_imports(uint64_t *first_slot, wasmtime_linker_t *linker,
                                       struct executor *self, placement wanted) {
    static const char *const names[] = {MEMORY_EXPORT,   TABLE_EXPORT,   "__stack_pointer",
                                        "__memory_base", "__table_base", EXCEPTION_TAG,
                                        LONGJMP_TAG};
    wasmtime_extern_t items[COUNT_OF(names)];
    if (!ortet__wasmtime_export(&items[0], self, MEMORY_EXPORT, WASMTIME_EXTERN_MEMORY) ||
        !ortet__wasmtime_export(&items[1], self, TABLE_EXPORT, WASMTIME_EXTERN_TABLE) ||
        !ortet__wasmtime_export(&items[2], self, GLOBAL_EXPORT, WASMTIME_EXTERN_GLOBAL))
        return wasmtime_error_new(NO_LINKING_TEXT);
    wasmtime_error_t *cause = ortet__executor_links(self) ? NULL : make_tags(self);
    if (!cause)
        cause = wasmtime_table_grow(self->context, &items[1].of.table, wanted.slots,
                                    &(wasmtime_val_t){.kind = WASMTIME_FUNCREF}, first_slot);
    if (!cause)
        cause = make_constant(&items[3], self, wanted.address);
    if (!cause)
        cause = make_constant(&items[4], self, (uint32_t)*first_slot);
    memcpy(&items[5], self->tags, sizeof self->tags);
    for (size_t i = 0; i < COUNT_OF(names) && !cause; i++)
        cause =
            wasmtime_linker_define(linker, self->context, LIBRARY_IMPORTS, strlen(LIBRARY_IMPORTS),
                                   names[i], strlen(names[i]), &items[i]);
    return cause;
}

/* A library has no start function, so none of its code runs here. A call's fuel stays as it was. */
static wasmtime_error_t *instantiate(struct executor *self, const wasmtime_linker_t *linker,
                                     const program *code) {
    uint64_t fuel = ortet__call_fuel(self);
    ortet__call_set_fuel(self, UINT64_MAX);
    wasmtime_instance_t made;
    wasm_trap_t *trap = NULL;
    wasmtime_error_t *cause = NULL;
    ortet__wasmtime_await(self, wasmtime_linker_instantiate_async(
                                    linker, self->context, code->module, &made, &trap, &cause));
    ortet__call_set_fuel(self, fuel);
    if (!trap)
        return cause;
    wasm_trap_delete(trap);
    return wasmtime_error_new("it does not fit the table");
}

ortet_status ortet__executor_link(uint32_t *first_slot, struct executor *self, placement wanted,
                                  ortet_error *err) {
    uint64_t first = 0;
    wasmtime_linker_t *linker = wasmtime_linker_new(self->code->home->inner);
    wasmtime_error_t *cause = self->code->aot ? ortet__twin_start(self) : NULL;
    if (!cause)
        cause = offer_imports(&first, linker, self, wanted);
    if (!cause)
        cause = instantiate(self, linker, wanted.code);
    wasmtime_linker_delete(linker);
    *first_slot = (uint32_t)first;
    ortet__buffer_add(&self->placements, &wanted, sizeof wanted);
    self->failed |= cause || self->placements.failed;
    if (!cause)
        return self->placements.failed ? FAIL_NOMEM(err) : ORTET_OK;
    ortet_status status =
        ortet__engine_error(err, ORTET_BAD_GUEST, "cannot link a native library", cause);
    return self->refusal ? ortet__call_refusal(self, err) : status;
}
