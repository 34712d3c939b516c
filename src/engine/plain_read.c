#include "engine/plain_read.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/outline.h"

typedef struct reading {
    plain_shape *out;
    outline module;
    plain_function *types; /* what the functions of each type have in common */
    refusal refused;
} reading;

static void cannot_save(reading *self, refusal reason) {
    if (!self->out->unsaveable)
        self->out->unsaveable = reason;
}

static void cannot_link(reading *self, const wasm_import *each, const char *why) {
    if (!self->out->unlinkable.length)
        ortet__buffer_format(&self->out->unlinkable, "%.*s.%.*s, %s",
                             (int)min_u64(each->module.length, 100), each->module.data,
                             (int)min_u64(each->name.length, 100), each->name.data, why);
}

/* ---- Functions. */

static const char *keep_text(reading *self, ortet_span text) {
    const char *copy = ortet__arena_copy(&self->out->memory, text);
    self->module.lacks_memory |= !copy;
    return copy ? copy : "";
}

static char read_letter(reader *in) {
    enum { EXTERNREF = 0x6f, NULLABLE = 0x63 };
    bool is_long_externref = in->left >= 2 && in->at[0] == NULLABLE && in->at[1] == EXTERNREF;
    uint8_t first = ortet__skip_type(in);
    if (first >= TYPE_V128 && first <= TYPE_I32)
        return "vFfIi"[first - TYPE_V128];
    return first == EXTERNREF || is_long_externref ? 'x' : '?';
}

static const char *keep_letters(reading *self, ortet_span types) {
    char *letters = ortet__arena_array(&self->out->memory, types.length + 1, 1), *next = letters;
    for (reader in = reader_of(types); letters && in.left;)
        *next++ = read_letter(&in);
    self->module.lacks_memory |= !letters;
    return letters ? letters : "";
}

/* A type is worked out only once, since a long one may serve very many functions. */
static plain_function describe(reading *self, uint32_t type, ortet_span name) {
    plain_function *each = &self->types[type];
    if (!each->shown.parameters) {
        const char *parameters = keep_letters(self, self->module.types[type].parameters);
        const char *results = keep_letters(self, self->module.types[type].results);
        *each = (plain_function){.shown = {.parameters = parameters, .results = results},
                                 .parameter_count = (uint32_t)strlen(parameters),
                                 .result_count = (uint32_t)strlen(results),
                                 .has_references = strchr(parameters, 'x') || strchr(results, 'x'),
                                 .returns_vector = strchr(results, 'v')};
        each->can_cross = !strchr(parameters, '?') && !strchr(results, '?') &&
                          max_u64(each->parameter_count, each->result_count) <= MAX_PLAIN_VALUES;
    }
    each->shown.name = keep_text(self, name);
    return *each;
}

static bool holds_nul(ortet_span name) {
    return memchr(name.data, 0, name.length);
}

static void import_function(reading *self, const wasm_import *each) {
    plain_function *function = &self->out->imports[self->out->import_count];
    *function = describe(self, each->type, each->name);
    function->shown.module = keep_text(self, each->module);
    function->index = self->out->import_count++;
    if (holds_nul(each->module) || holds_nul(each->name))
        cannot_link(self, each, "whose name holds a NUL");
    if (!function->can_cross)
        cannot_link(self, each, "whose type cannot cross to the host");
}

static void read_imports(reading *self) {
    static const uint8_t own_section[] = {
        [KIND_TABLE] = SECTION_TABLE, [KIND_MEMORY] = SECTION_MEMORY, [KIND_TAG] = SECTION_TAG};
    outline *module = &self->module;
    module->sections[SECTION_IMPORT] = (ortet_span){0};
    for (uint32_t i = 0; i < module->import_count; i++) {
        const wasm_import *each = &module->imports[i];
        if (each->kind == KIND_FUNCTION)
            import_function(self, each);
        if (each->kind == KIND_GLOBAL)
            cannot_link(self, each, "which is a global; the host gives only functions");
        buffer *entry = own_section[each->kind]
                            ? outline_add(module, own_section[each->kind])
                            : ortet__outline_import(module, each->module, each->name, each->kind);
        buffer_add_span(entry, each->description);
    }
    (void)ortet__outline_entries(&self->out->table_count, module, SECTION_TABLE);
    self->out->table_count += module->added_counts[SECTION_TABLE];
}

static int compare_functions(const void *a, const void *b) {
    return strcmp(((const ortet_function *)a)->name, ((const ortet_function *)b)->name);
}

static void export_function(reading *self, uint32_t index, ortet_span name) {
    self->out->exports[self->out->export_count++] =
        describe(self, self->module.functions[index].type, name);
}

static void read_exports(reading *self) {
    outline *module = &self->module;
    plain_shape *out = self->out;
    for (uint32_t i = 0; i < module->export_count; i++) {
        ortet_span name = module->exports[i].name;
        if (span_equals(name, START_EXPORT) ||
            (name.length >= sizeof PLAIN_GLOBAL_EXPORT &&
             !memcmp(name.data, PLAIN_GLOBAL_EXPORT, sizeof PLAIN_GLOBAL_EXPORT - 1)))
            self->refused =
                "it exports " START_EXPORT " or " PLAIN_GLOBAL_EXPORT "*, which are reserved";
        if (module->exports[i].kind == KIND_FUNCTION && !holds_nul(name))
            export_function(self, module->exports[i].index, name);
    }
    if (module->sections[SECTION_START].data) {
        export_function(self, module->start, ortet_text(START_EXPORT));
        ortet__outline_export(module, ortet_text(START_EXPORT), KIND_FUNCTION, module->start);
    }
    qsort(out->exports, out->export_count, sizeof *out->exports, compare_functions);
    for (uint32_t i = 0; i < out->export_count; i++)
        out->exports[i].index = i;
}

/* ---- State. What cannot be followed here is left in the module, which then cannot be saved. */

static void read_memory(reading *self, wasm_limits limits) {
    plain_shape *out = self->out;
    uint64_t size = min_u64(limits.least, UINT64_MAX / WASM_PAGE) * WASM_PAGE;
    if (limits.flags & LIMITS_SHARED)
        self->refused = "it has a shared memory, which is for threads";
    out->has_memory64 |= limits.flags & LIMITS_64;
    out->all_memory = time_add(out->all_memory, size);
    if (out->memory_count++)
        cannot_save(self, "it has several memories, and a snapshot holds one");
    else
        out->module.memory_size = size;
}

static void read_global(reading *self, uint32_t index) {
    const wasm_global *each = &self->module.globals[index];
    if (each->is_mutable && !each->is_number) {
        cannot_save(self, GLOBAL_IS_NO_NUMBER);
    } else if (each->is_mutable) {
        char name[sizeof PLAIN_GLOBAL_EXPORT + 10];
        (void)snprintf(name, sizeof name, PLAIN_GLOBAL_EXPORT "%u", self->out->global_count++);
        ortet__outline_export(&self->module, ortet_text(name), KIND_GLOBAL, index);
    }
}

/* No code uses a passive segment, or the module would be unsaveable already. */
static void read_segment(reading *self, const wasm_segment *each) {
    if (!each->place.length)
        return;
    if (!each->is_constant)
        cannot_save(self, DATA_IS_NOT_CONSTANT);
    else if (!ortet__prepared_add(&self->out->module, (data_segment){each->address, each->bytes}))
        self->refused = DATA_IS_OUTSIDE;
}

static void read_state(reading *self) {
    const outline *module = &self->module;
    plain_shape *out = self->out;
    if (module->has_gc_types)
        cannot_save(self, HAS_GC_TYPES);
    for (uint32_t i = 0; i < module->memory_count; i++)
        read_memory(self, module->memories[i]);
    cannot_save(self, ortet__outline_scan(module));
    for (uint32_t i = 0; i < module->global_count && !out->unsaveable; i++)
        if (module->globals[i].value.length)
            read_global(self, i);
    for (uint32_t i = 0; i < module->segment_count && !out->unsaveable; i++)
        read_segment(self, &module->segments[i]);
    if (out->unsaveable)
        ortet__buffer_free(&out->module.segments);
}

/* ---- The shape. */

static void read_shape(reading *self) {
    outline *module = &self->module;
    plain_shape *out = self->out;
    self->types = ortet__outline_array(module, module->type_count, sizeof(plain_function));
    out->imports = ortet__arena_array(&out->memory, module->import_count, sizeof(plain_function));
    out->exports =
        ortet__arena_array(&out->memory, module->export_count + 1, sizeof(plain_function));
    if (!self->types || !out->imports || !out->exports) {
        module->lacks_memory = true;
        return;
    }
    read_imports(self);
    read_state(self);
    read_exports(self);
    ortet__outline_write(&out->module.wasm, module, out->unsaveable);
}

ortet_status ortet__plain_read(plain_shape *out, ortet_span wasm, ortet_error *err) {
    *out = (plain_shape){0};
    reading self = {.out = out};
    if (wasm.length >= WASM_HEADER_SIZE && wasm.data[6] == 1)
        self.refused = "it is a component, and only core modules run; build for wasm32-wasip1";
    else if (!(self.refused = ortet__outline_read(&self.module, wasm, "name")))
        read_shape(&self);
    if (ortet__outline_free(&self.module) || out->module.wasm.failed ||
        out->module.segments.failed || out->unlinkable.failed)
        return FAIL_NOMEM(err);
    return self.refused ? FAIL(err, ORTET_BAD_MODULE, "the module is refused: %s", self.refused)
                        : ORTET_OK;
}

void ortet__plain_shape_free(plain_shape *self) {
    ortet__prepared_free(&self->module);
    ortet__buffer_free(&self->unlinkable);
    ortet__arena_free(&self->memory);
}

/* ---- Clamping indices. */

/* Wasm has an unsigned minimum only for vectors. An index that was too large still is. */
static void add_clamp(buffer *out, uint64_t table) {
    static const uint8_t splat_then_size[] = {0xfd, 17, 0xfc, 16};
    static const uint8_t splat_min_extract[] = {0xfd, 17, 0xfd, 0xb7, 1, 0xfd, 27, 0};
    ortet__buffer_add(out, splat_then_size, sizeof splat_then_size);
    ortet__add_leb(out, table);
    ortet__buffer_add(out, splat_min_extract, sizeof splat_min_extract);
}

static void clamp_function(outline *module, ortet_span body) {
    enum { OP_TABLE_GET = 0x25 };
    buffer out = {0};
    reader in = ortet__function_code(body);
    buffer_add_span(&out, reader_since(reader_of(body), &in));
    while (in.left) {
        instruction each = read_instruction(&in);
        reader operands = reader_of(each.operands);
        if (calls_through_table(each.opcode))
            (void)ortet__read_leb(&operands); /* the type */
        if (calls_through_table(each.opcode) || each.opcode == OP_TABLE_GET)
            add_clamp(&out, ortet__read_leb(&operands));
        emit_copy(&out, each);
    }
    ortet__outline_code(module, &out);
}

void ortet__plain_clamp_tables(buffer *out, const plain_shape *self) {
    outline module;
    if (!ortet__outline_read(&module, buffer_span(&self->module.wasm), "name")) {
        module.sections[SECTION_CODE] = (ortet_span){0};
        for (uint32_t i = module.imported_functions; i < module.function_count; i++)
            clamp_function(&module, module.functions[i].body);
        ortet__outline_write(out, &module, false);
    }
    out->failed |= ortet__outline_free(&module);
}

const plain_function *ortet__plain_export(const plain_shape *self, const char *name) {
    ortet_function key = {.name = name};
    return bsearch(&key, self->exports, self->export_count, sizeof *self->exports,
                   compare_functions);
}
