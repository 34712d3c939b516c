#include "engine/outline.h"

#include "base/clock.h"

/* wasmtime allows no more, and an entry takes far more of our memory than of the file. */
enum { MOST_ENTRIES = 1000000 };

/* ---- Each of these reads one entry. */

static ortet_span read_value_types(uint32_t *count, reader *in) {
    *count = ortet__read_count(in);
    reader start = *in;
    for (uint32_t i = 0; i < *count; i++)
        (void)ortet__skip_type(in);
    return reader_since(start, in);
}

static void read_type(outline *self, reader *in, uint8_t form) {
    enum { ARRAY = 0x5e, STRUCT = 0x5f, SUBTYPE = 0x50, FINAL_SUBTYPE = 0x4f };
    if (form == SUBTYPE || form == FINAL_SUBTYPE) {
        for (uint32_t left = ortet__read_count(in); left > 0; left--)
            (void)ortet__read_leb(in);
        form = reader_u8(in);
    }
    wasm_type *each = &self->types[self->type_count++];
    in->failed |= self->type_count > MOST_ENTRIES;
    if (form == FUNCTION_FORM) {
        each->parameters = read_value_types(&each->parameter_count, in);
        each->results = read_value_types(&(uint32_t){0}, in);
        return;
    }
    self->has_gc_types = true;
    in->failed |= form != ARRAY && form != STRUCT;
    for (uint32_t fields = form == STRUCT ? ortet__read_count(in) : 1; fields > 0; fields--) {
        (void)ortet__skip_type(in);
        (void)reader_u8(in);
    }
}

static void read_type_group(outline *self, reader *in) {
    enum { GROUP = 0x4e };
    uint8_t form = reader_u8(in);
    if (form != GROUP)
        read_type(self, in, form);
    for (uint32_t left = form == GROUP ? ortet__read_count(in) : 0; left && !in->failed; left--)
        read_type(self, in, reader_u8(in));
}

static void read_function(outline *self, reader *in) {
    self->functions[self->function_count++].type = ortet__read_below(in, self->type_count);
}

static void read_memory(outline *self, reader *in) {
    self->memories[self->memory_count++] = ortet__read_limits(in);
}

static wasm_global *read_global_type(outline *self, reader *in) {
    wasm_global *each = &self->globals[self->global_count++];
    each->type = ortet__skip_type(in);
    each->is_number = each->type >= TYPE_F64 && each->type <= TYPE_I32;
    each->is_mutable = reader_u8(in);
    return each;
}

static void read_global(outline *self, reader *in) {
    wasm_global *each = read_global_type(self, in);
    each->value = ortet__read_expression(in);
}

static void read_import(outline *self, reader *in) {
    wasm_import *each = &self->imports[self->import_count++];
    each->module = read_sized(in);
    each->name = read_sized(in);
    each->kind = reader_u8(in);
    reader start = *in;
    if (each->kind == KIND_FUNCTION) {
        read_function(self, in);
        each->type = self->functions[self->imported_functions++].type;
    } else if (each->kind == KIND_GLOBAL) {
        each->type = read_global_type(self, in)->type;
    } else if (each->kind == KIND_MEMORY) {
        each->limits = self->memories[self->memory_count++] = ortet__read_limits(in);
    } else if (each->kind == KIND_TABLE) {
        each->type = ortet__skip_type(in);
        each->limits = ortet__read_limits(in);
    } else {
        in->failed |= each->kind != KIND_TAG || reader_u8(in);
        each->type = ortet__read_below(in, self->type_count);
    }
    each->description = reader_since(start, in);
}

static void read_export(outline *self, reader *in) {
    wasm_export *each = &self->exports[self->export_count++];
    each->name = read_sized(in);
    each->kind = reader_u8(in);
    each->index = ortet__read_below(in, UINT32_MAX);
    in->failed |= (each->kind == KIND_FUNCTION && each->index >= self->function_count) ||
                  (each->kind == KIND_GLOBAL && each->index >= self->global_count);
}

static void read_segment(outline *self, reader *in) {
    enum { PASSIVE = 1, NAMES_MEMORY, MODES };
    wasm_segment *each = &self->segments[self->segment_count++];
    uint32_t mode = ortet__read_below(in, MODES);
    each->memory = mode == NAMES_MEMORY ? ortet__read_leb(in) : 0;
    if (mode != PASSIVE)
        each->place = ortet__read_expression(in);
    each->bytes = read_sized(in);
    reader place = reader_of(each->place);
    uint8_t opcode = reader_u8(&place);
    uint64_t number = ortet__read_signed_leb(&place);
    each->address = opcode == OP_I32_CONST ? (uint32_t)number : number;
    each->is_constant = (opcode == OP_I32_CONST || opcode == OP_I64_CONST) && place.left == 1;
}

/* ---- Reading a module. */

static bool find_sections(outline *self, ortet_span wasm, const char *custom) {
    reader in = reader_of(wasm);
    (void)reader_take(&in, WASM_HEADER_SIZE);
    while (in.left) {
        uint8_t id = reader_u8(&in);
        ortet_span body = read_sized(&in);
        reader named = reader_of(body);
        if (in.failed || id >= SECTION_KINDS || (id != SECTION_CUSTOM && self->sections[id].data))
            return false;
        if (id != SECTION_CUSTOM || (custom && span_equals(read_sized(&named), custom)))
            self->sections[id] = body;
    }
    return is_wasm(wasm);
}

reader ortet__outline_entries(uint32_t *count, const outline *self, uint8_t id) {
    reader in = reader_of(self->sections[id]);
    *count = in.at ? ortet__read_count(&in) : 0;
    return in;
}

void *ortet__outline_array(outline *self, size_t count, size_t each) {
    void *array = ortet__arena_array(&self->memory, count, each);
    self->lacks_memory |= !array;
    return array;
}

static size_t room_for(const outline *self, uint8_t id) {
    uint32_t count = 0;
    (void)ortet__outline_entries(&count, self, id);
    return min_u64(count, MOST_ENTRIES);
}

static bool make_lists(outline *self) {
    /* A group of types counts as one entry, but no type takes less than two bytes. */
    size_t types = min_u64(self->sections[SECTION_TYPE].length / 2, MOST_ENTRIES) + 1;
    size_t imports = room_for(self, SECTION_IMPORT);
    self->types = ortet__outline_array(self, types, sizeof(wasm_type));
    self->imports = ortet__outline_array(self, imports, sizeof(wasm_import));
    self->functions = ortet__outline_array(self, imports + room_for(self, SECTION_FUNCTION),
                                           sizeof(wasm_function));
    self->memories =
        ortet__outline_array(self, imports + room_for(self, SECTION_MEMORY), sizeof(wasm_limits));
    self->globals =
        ortet__outline_array(self, imports + room_for(self, SECTION_GLOBAL), sizeof(wasm_global));
    self->exports = ortet__outline_array(self, room_for(self, SECTION_EXPORT), sizeof(wasm_export));
    self->segments = ortet__outline_array(self, room_for(self, SECTION_DATA), sizeof(wasm_segment));
    return !self->lacks_memory;
}

refusal ortet__outline_read(outline *out, ortet_span wasm, const char *custom) {
    static const struct {
        uint8_t id;
        void (*read)(outline *, reader *);
    } lists[] = {{SECTION_TYPE, read_type_group},   {SECTION_IMPORT, read_import},
                 {SECTION_FUNCTION, read_function}, {SECTION_MEMORY, read_memory},
                 {SECTION_GLOBAL, read_global},     {SECTION_EXPORT, read_export},
                 {SECTION_DATA, read_segment}};
    *out = (outline){0};
    if (!find_sections(out, wasm, custom) || !make_lists(out))
        return MALFORMED;
    uint32_t count = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        reader in = ortet__outline_entries(&count, out, lists[i].id);
        if (count > MOST_ENTRIES)
            return "it has a section with more than a million entries";
        for (; count > 0 && !in.failed; count--)
            lists[i].read(out, &in);
        if (in.failed || in.left)
            return MALFORMED;
    }
    reader start = reader_of(out->sections[SECTION_START]);
    out->start = start.at ? ortet__read_below(&start, out->function_count) : 0;
    reader code = ortet__outline_entries(&count, out, SECTION_CODE);
    code.failed |= out->imported_functions + count != out->function_count;
    for (uint32_t i = out->imported_functions; i < out->function_count; i++)
        out->functions[i].body = read_sized(&code);
    return start.failed || code.failed || code.left ? MALFORMED : NULL;
}

bool ortet__outline_free(outline *self) {
    for (size_t i = 0; i < SECTION_KINDS; i++)
        self->lacks_memory |= FREE_BUFFERS(&self->added[i]);
    ortet__arena_free(&self->memory);
    return self->lacks_memory;
}

refusal ortet__outline_scan(const outline *self) {
    refusal reason = NULL;
    for (uint32_t i = self->imported_functions; i < self->function_count && !reason; i++)
        reason = ortet__scan_function(self->functions[i].body);
    return reason;
}

/* ---- Editing. */

buffer *ortet__outline_import(outline *self, ortet_span module, ortet_span name, uint8_t kind) {
    buffer *out = outline_add(self, SECTION_IMPORT);
    ortet__add_sized(out, module);
    ortet__add_sized(out, name);
    buffer_add_u8(out, kind);
    return out;
}

void ortet__outline_export(outline *self, ortet_span name, uint8_t kind, uint64_t index) {
    buffer *out = outline_add(self, SECTION_EXPORT);
    ortet__add_sized(out, name);
    emit(out, kind, index);
}

void ortet__outline_code(outline *self, buffer *body) {
    ortet__add_sized(outline_add(self, SECTION_CODE), buffer_span(body));
    self->lacks_memory |= FREE_BUFFERS(body);
}

static void write_longer_section(buffer *out, const outline *self, uint8_t id) {
    uint32_t count = 0;
    reader in = ortet__outline_entries(&count, self, id);
    ortet_span own = reader_take(&in, in.left), added = buffer_span(&self->added[id]);
    bool goes_first = id == SECTION_TABLE || id == SECTION_MEMORY || id == SECTION_TAG;
    buffer head = {0};
    ortet__add_leb(&head, (uint64_t)count + self->added_counts[id]);
    emit(out, id, head.length + own.length + added.length);
    ortet__buffer_absorb(out, &head);
    buffer_add_span(out, goes_first ? added : own);
    buffer_add_span(out, goes_first ? own : added);
}

void ortet__outline_write(buffer *out, outline *self, bool keeps_data) {
    static const uint8_t order[] = {
        SECTION_TYPE, SECTION_IMPORT, SECTION_FUNCTION, SECTION_TABLE,   SECTION_MEMORY,
        SECTION_TAG,  SECTION_GLOBAL, SECTION_EXPORT,   SECTION_ELEMENT, SECTION_DATA_COUNT,
        SECTION_CODE, SECTION_DATA,   SECTION_CUSTOM};
    if (!keeps_data)
        self->sections[SECTION_DATA] = self->sections[SECTION_DATA_COUNT] = (ortet_span){0};
    ortet__buffer_add(out, WASM_HEADER, WASM_HEADER_SIZE);
    for (const uint8_t *id = order; id < order + COUNT_OF(order); id++) {
        if (self->added_counts[*id]) {
            write_longer_section(out, self, *id);
        } else if (self->sections[*id].data) {
            buffer_add_u8(out, *id);
            ortet__add_sized(out, self->sections[*id]);
        }
    }
}
