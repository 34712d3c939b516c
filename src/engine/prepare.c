#include "engine/prepare.h"

#include "engine/outline.h"

bool ortet__prepared_add(prepared *self, data_segment segment) {
    ortet__buffer_add(&self->segments, &segment, sizeof segment);
    return segment.address <= self->memory_size &&
           segment.bytes.length <= self->memory_size - segment.address;
}

static refusal check_interface(const outline *module) {
    if (module->import_count != module->imported_functions)
        return "it imports something other than a function, such as a memory or a table";
    for (uint32_t i = 0; i < module->export_count; i++) {
        ortet_span name = module->exports[i].name;
        if (name.length >= 6 && !memcmp(name.data, "ortet.", 6))
            return "it exports a name that starts with \"ortet.\", which is reserved";
    }
    return module->sections[SECTION_EXPORT].data ? NULL : "it exports nothing";
}

static refusal take_memory(prepared *out, const outline *module) {
    if (module->memory_count > 1)
        return "it must define exactly one memory";
    wasm_limits memory = module->memory_count ? module->memories[0] : (wasm_limits){0};
    if (memory.flags & LIMITS_64)
        return "it has a 64-bit memory";
    if (memory.flags & LIMITS_SHARED)
        return "it has a shared memory, which is for threads";
    if (memory.least > 65536)
        return "its memory starts with more than 65536 pages";
    out->memory_size = memory.least * WASM_PAGE;
    for (uint32_t i = 0; i < module->segment_count; i++) {
        const wasm_segment *each = &module->segments[i];
        if (!each->place.length || each->memory)
            return "it has a passive data segment, whose state a snapshot cannot hold";
        if (!each->is_constant || each->place.data[0] != OP_I32_CONST)
            return DATA_IS_NOT_CONSTANT;
        if (!ortet__prepared_add(out, (data_segment){each->address, each->bytes}))
            return DATA_IS_OUTSIDE;
    }
    return NULL;
}

/* Returns why they cannot be saved, if so. */
static refusal export_globals(outline *module) {
    uint32_t mutable[MAX_GLOBALS], count = 0;
    for (uint32_t i = 0; i < module->global_count; i++) {
        if (!module->globals[i].is_mutable)
            continue;
        bool is_number = module->globals[i].is_number;
        if (!is_number || count == MAX_GLOBALS) {
            ortet__outline_export(module, ortet_text(UNSAVED_EXPORT), KIND_GLOBAL, i);
            return is_number ? "it has more than 16 mutable globals" : GLOBAL_IS_NO_NUMBER;
        }
        mutable[count++] = i;
    }
    char name[] = GLOBAL_EXPORT;
    for (uint32_t i = 0; i < count; i++, name[sizeof name - 2]++)
        ortet__outline_export(module, ortet_text(name), KIND_GLOBAL, mutable[i]);
    return NULL;
}

static refusal export_state(outline *module) {
    refusal unsaved = export_globals(module);
    if (module->sections[SECTION_START].data)
        ortet__outline_export(module, ortet_text(unsaved ? PREAMBLE_EXPORT : START_EXPORT),
                              KIND_FUNCTION, module->start);
    for (uint32_t i = 0; i < module->export_count; i++)
        if (span_equals(module->exports[i].name, "ortet_init") &&
            (unsaved || !module->memory_count))
            return unsaved ? unsaved : "it defines no memory";
    return NULL;
}

ortet_status ortet__prepare(prepared *out, ortet_span wasm, ortet_error *err) {
    *out = (prepared){0};
    if (!is_wasm(wasm))
        return FAIL(err, ORTET_BAD_GUEST, "the file is not a core WebAssembly module");
    outline module;
    refusal reason = ortet__outline_read(&module, wasm, NULL);
    reason = reason ? reason : check_interface(&module);
    reason = reason ? reason : ortet__outline_scan(&module);
    reason = reason ? reason : take_memory(out, &module);
    reason = reason ? reason : export_state(&module);
    if (!reason)
        ortet__outline_write(&out->wasm, &module, false);
    bool failed = ortet__outline_free(&module) || out->wasm.failed || out->segments.failed;
    if (!reason && !failed)
        return ORTET_OK;
    ortet__prepared_free(out);
    return failed ? FAIL_NOMEM(err)
                  : FAIL(err, ORTET_BAD_GUEST, "the module is refused: %s", reason);
}

void ortet__prepared_free(prepared *self) {
    FREE_BUFFERS(&self->wasm, &self->segments);
}
