/* The sections of an unwindable module. Two imports are added, which moves every function. */
#include "engine/prepare.h"
#include "engine/unwind/private.h"

/* Each step returns the reason for refusing the module, or NULL. */
typedef const char *refusal;

/* ---- The outline. */

static refusal read_types(module_outline *self, reader *in) {
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--) {
        in->failed |= reader_u8(in) != FUNCTION_FORM;
        signature each = {.parameters = read_sized(in)};
        each.results = read_sized(in);
        ortet__buffer_add(&self->types, &each, sizeof each);
    }
    return in->left ? MALFORMED : NULL;
}

static void add_function(module_outline *self, reader *in) {
    function_entry each = {.type = (uint32_t)ortet__read_leb(in), .may_park = true};
    in->failed |= !outline_type(self, each.type);
    ortet__buffer_add(&self->functions, &each, sizeof each);
}

static refusal read_imports(module_outline *self, reader *in) {
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--) {
        (void)read_sized(in);
        (void)read_sized(in);
        in->failed |= reader_u8(in) != KIND_FUNCTION;
        add_function(self, in);
        self->import_count++;
    }
    return NULL;
}

static refusal read_functions(module_outline *self, reader *in) {
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--)
        add_function(self, in);
    return NULL;
}

static refusal read_tables(module_outline *self, reader *in) {
    if (!ortet__read_leb(in))
        return NULL;
    (void)ortet__skip_type(in);
    wasm_limits limits = ortet__read_limits(in);
    self->own_entries = limits.most == limits.least ? 0 : (uint32_t)limits.least;
    return NULL;
}

static refusal read_globals(module_outline *self, reader *in) {
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--) {
        uint8_t type = ortet__skip_type(in);
        if (type < TYPE_V128)
            return "it has a global that is a reference";
        buffer_add_u8(&self->globals, type);
        (void)reader_u8(in);
        ortet__skip_expression(in);
    }
    return NULL;
}

static refusal read_bodies(module_outline *self, reader *in) {
    uint64_t count = ortet__read_leb(in);
    if (self->import_count + count != self->functions.length / sizeof(function_entry))
        return MALFORMED;
    for (uint64_t i = 0; i < count; i++)
        outline_function(self, self->import_count + i)->body = read_sized(in);
    return NULL;
}

static bool is_short_of_memory(const module_outline *self) {
    return self->types.failed || self->functions.failed || self->globals.failed;
}

static refusal read_outline(module_outline *self, const ortet_span *sections) {
    static const struct {
        uint8_t id;
        refusal (*read)(module_outline *, reader *);
    } steps[] = {{SECTION_TYPE, read_types},         {SECTION_IMPORT, read_imports},
                 {SECTION_FUNCTION, read_functions}, {SECTION_TABLE, read_tables},
                 {SECTION_GLOBAL, read_globals},     {SECTION_CODE, read_bodies}};
    for (size_t i = 0; i < COUNT_OF(steps) && !is_short_of_memory(self); i++) {
        reader in = reader_of(sections[steps[i].id]);
        refusal reason = in.left ? steps[i].read(self, &in) : NULL;
        if (reason || in.failed)
            return reason ? reason : MALFORMED;
    }
    return sections[SECTION_MEMORY].length ? NULL : "it has no memory";
}

/* ---- The variant. */

/* Starts a list that has `added` more entries than the one in `in`, and returns that one's count.
 */
static uint64_t begin_list(buffer *out, reader *in, uint64_t added) {
    uint64_t count = in->left ? ortet__read_leb(in) : 0;
    ortet__add_leb(out, count + added);
    return count;
}

static void copy_list(buffer *out, reader *in, uint64_t added) {
    (void)begin_list(out, in, added);
    buffer_add_span(out, reader_take(in, in->left));
}

static void write_types(buffer *out, reader *in) {
    static const uint8_t added[] = {FUNCTION_FORM, 0, 1,        TYPE_I32, /* the tick's */
                                    FUNCTION_FORM, 1, TYPE_I32, 1,        TYPE_I32};
    copy_list(out, in, ADDED_IMPORTS);
    ortet__buffer_add(out, added, sizeof added);
}

static void write_imports(buffer *out, reader *in, const module_outline *module) {
    static const char *const names[ADDED_IMPORTS] = {TICK_IMPORT, FRAME_IMPORT};
    copy_list(out, in, ADDED_IMPORTS);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ortet__add_name(out, ortet_text(UNWIND_MODULE));
        ortet__add_export(out, names[i], KIND_FUNCTION,
                          module->types.length / sizeof(signature) + i);
    }
}

/* Whether it is parking, and the count until a tick. */
static void write_globals(buffer *out, reader *in) {
    static const uint8_t added[] = {TYPE_I32, 1, OP_I32_CONST, 0, OP_END};
    copy_list(out, in, 2);
    ortet__buffer_add(out, added, sizeof added);
    ortet__buffer_add(out, added, sizeof added);
}

static refusal write_exports(buffer *out, reader *in, const module_outline *module) {
    for (uint64_t left = begin_list(out, in, 1); left > 0 && !in->failed; left--) {
        ortet_span name = read_sized(in);
        if (span_equals(name, UNSAVED_EXPORT))
            return "it has globals that a snapshot cannot hold";
        uint8_t kind = reader_u8(in);
        uint64_t index = ortet__read_leb(in);
        ortet__add_name(out, name);
        buffer_add_u8(out, kind);
        ortet__add_leb(out, kind == KIND_FUNCTION ? moved_function(module, index) : index);
    }
    ortet__add_export(out, PARKING_EXPORT, KIND_GLOBAL, module->globals.length);
    return NULL;
}

static void copy_expression(buffer *out, reader *in, const module_outline *module) {
    reader start = *in;
    ortet__skip_expression(in);
    ortet_span bytes = reader_since(start, in);
    reader inside = reader_of(bytes);
    if (reader_u8(&inside) == OP_REF_FUNC) {
        buffer_add_u8(out, OP_REF_FUNC);
        ortet__add_leb(out, moved_function(module, ortet__read_leb(&inside)));
        bytes = reader_take(&inside, inside.left);
    }
    ortet__buffer_add(out, bytes.data, bytes.length);
}

static void write_elements(buffer *out, reader *in, const module_outline *module) {
    enum { IS_PASSIVE = 1, NAMES_TABLE = 2, HAS_EXPRESSIONS = 4 };
    for (uint64_t left = begin_list(out, in, 0); left > 0 && !in->failed; left--) {
        uint64_t form = ortet__read_leb(in);
        ortet__add_leb(out, form);
        if ((form & (IS_PASSIVE | NAMES_TABLE)) == NAMES_TABLE)
            ortet__add_leb(out, ortet__read_leb(in));
        if (!(form & IS_PASSIVE))
            copy_expression(out, in, module);
        if (form & (IS_PASSIVE | NAMES_TABLE))
            buffer_add_u8(out, reader_u8(in));
        for (uint64_t items = begin_list(out, in, 0); items > 0 && !in->failed; items--) {
            if (form & HAS_EXPRESSIONS)
                copy_expression(out, in, module);
            else
                ortet__add_leb(out, moved_function(module, ortet__read_leb(in)));
        }
    }
}

static refusal write_code(buffer *out, reader *in, const module_outline *module) {
    buffer body = {0};
    refusal reason = NULL;
    uint64_t count = begin_list(out, in, 0);
    for (uint32_t i = 0; i < count && !reason && !body.failed; i++) {
        ortet__buffer_cut(&body, 0);
        reason = ortet__rewrite_function(&body, module, module->import_count + i);
        ortet__add_name(out, buffer_span(&body));
    }
    out->failed |= FREE_BUFFERS(&body);
    return reason;
}

static refusal write_section(buffer *out, uint8_t id, reader *in, const module_outline *module) {
    if (id == SECTION_TYPE)
        write_types(out, in);
    else if (id == SECTION_IMPORT)
        write_imports(out, in, module);
    else if (id == SECTION_GLOBAL)
        write_globals(out, in);
    else if (id == SECTION_EXPORT)
        return write_exports(out, in, module);
    else if (id == SECTION_ELEMENT)
        write_elements(out, in, module);
    else if (id == SECTION_CODE)
        return write_code(out, in, module);
    else
        copy_list(out, in, 0);
    return NULL;
}

static refusal write_sections(buffer *out, const ortet_span *sections,
                              const module_outline *module) {
    static const uint8_t order[] = {
        SECTION_TYPE, SECTION_IMPORT, SECTION_FUNCTION, SECTION_TABLE,   SECTION_MEMORY,
        SECTION_TAG,  SECTION_GLOBAL, SECTION_EXPORT,   SECTION_ELEMENT, SECTION_CODE};
    refusal reason = NULL;
    ortet__buffer_add(out, WASM_HEADER, WASM_HEADER_SIZE);
    for (size_t i = 0; i < COUNT_OF(order) && !reason; i++) {
        buffer body = {0};
        reader in = reader_of(sections[order[i]]);
        reason = write_section(&body, order[i], &in, module);
        reason = !reason && in.failed ? MALFORMED : reason;
        ortet_span part = buffer_span(&body);
        ortet__add_section(out, order[i], &part, 1);
        out->failed |= FREE_BUFFERS(&body);
    }
    return reason;
}

ortet_status ortet__make_unwindable(buffer *out, ortet_span wasm, ortet_error *err) {
    ortet_span sections[SECTION_KINDS] = {{0}};
    module_outline module = {0};
    refusal reason =
        ortet__find_sections(sections, wasm, NULL) ? read_outline(&module, sections) : MALFORMED;
    out->failed |=
        is_short_of_memory(&module) || (!reason && !ortet__find_parking_functions(&module));
    if (!reason && !out->failed)
        reason = write_sections(out, sections, &module);
    FREE_BUFFERS(&module.types, &module.functions, &module.globals);
    if (out->failed)
        return FAIL_NOMEM(err);
    return reason ? FAIL(err, ORTET_BAD_GUEST, "%s", reason) : ORTET_OK;
}
