/* The sections of an unwindable module. Two imports are added, which moves every function. */
#include "engine/prepare.h"
#include "engine/unwind/private.h"

static void add_import(outline *module, const char *name, const uint8_t *type, size_t length) {
    uint32_t index = module->type_count + module->added_counts[SECTION_TYPE];
    ortet__buffer_add(outline_add(module, SECTION_TYPE), type, length);
    ortet__add_leb(
        ortet__outline_import(module, ortet_text(UNWIND_MODULE), ortet_text(name), KIND_FUNCTION),
        index);
}

/* The globals are whether it is parking, and the count until a tick. */
static void add_imports_and_globals(outline *module) {
    static const uint8_t tick[] = {FUNCTION_FORM, 0, 1, TYPE_I32};
    static const uint8_t frame[] = {FUNCTION_FORM, 1, TYPE_I32, 1, TYPE_I32};
    static const uint8_t global[] = {TYPE_I32, true, OP_I32_CONST, 0, OP_END};
    add_import(module, TICK_IMPORT, tick, sizeof tick);
    add_import(module, FRAME_IMPORT, frame, sizeof frame);
    ortet__buffer_add(outline_add(module, SECTION_GLOBAL), global, sizeof global);
    ortet__buffer_add(outline_add(module, SECTION_GLOBAL), global, sizeof global);
}

static refusal move_exports(outline *module) {
    outline_empty(module, SECTION_EXPORT);
    for (uint32_t i = 0; i < module->export_count; i++) {
        wasm_export each = module->exports[i];
        if (span_equals(each.name, UNSAVED_EXPORT))
            return "it has globals that a snapshot cannot hold";
        ortet__outline_export(module, each.name, each.kind,
                              each.kind == KIND_FUNCTION ? moved_function(module, each.index)
                                                         : each.index);
    }
    ortet__outline_export(module, ortet_text(PARKING_EXPORT), KIND_GLOBAL, module->global_count);
    return NULL;
}

static void move_segment(buffer *out, reader *in, const outline *module) {
    enum { IS_PASSIVE = 1, NAMES_TABLE = 2, HAS_EXPRESSIONS = 4 };
    uint64_t form = ortet__read_leb(in);
    ortet__add_leb(out, form);
    if ((form & (IS_PASSIVE | NAMES_TABLE)) == NAMES_TABLE)
        ortet__add_leb(out, ortet__read_leb(in));
    if (!(form & IS_PASSIVE))
        buffer_add_span(out, ortet__read_expression(in));
    if (form & (IS_PASSIVE | NAMES_TABLE))
        buffer_add_u8(out, reader_u8(in));
    uint32_t count = ortet__read_count(in);
    for (ortet__add_leb(out, count); count > 0; count--) {
        if (form & HAS_EXPRESSIONS)
            ortet__unwind_copy(out, module, ortet__read_expression(in));
        else
            ortet__add_leb(out, moved_function(module, ortet__read_leb(in)));
    }
}

static refusal move_elements(outline *module) {
    uint32_t count = 0;
    reader in = ortet__outline_entries(&count, module, SECTION_ELEMENT);
    for (outline_empty(module, SECTION_ELEMENT); count > 0; count--)
        move_segment(outline_add(module, SECTION_ELEMENT), &in, module);
    return in.failed ? MALFORMED : NULL;
}

static refusal rewrite(buffer *out, outline *module) {
    for (uint32_t i = 0; i < module->global_count; i++)
        if (module->globals[i].type < TYPE_V128)
            return "it has a global that is a reference";
    add_imports_and_globals(module);
    refusal reason = module->memory_count ? move_exports(module) : "it has no memory";
    reason = reason ? reason : move_elements(module);
    reason = reason ? reason : ortet__unwind_functions(module);
    if (!reason)
        ortet__outline_write(out, module, false);
    return reason;
}

ortet_status ortet__make_unwindable(buffer *out, ortet_span wasm, ortet_error *err) {
    outline module;
    refusal reason = ortet__outline_read(&module, wasm, NULL);
    reason = reason ? reason : rewrite(out, &module);
    if (ortet__outline_free(&module) || out->failed)
        return FAIL_NOMEM(err);
    return reason ? FAIL(err, ORTET_BAD_GUEST, "%s", reason) : ORTET_OK;
}
