#include "engine/plain_read.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "engine/opcodes.h"

enum { OP_I64_CONST = 0x42 };

/* A function while `text` may still move. */
typedef struct draft {
    size_t module, name;
    uint64_t type;
} draft;

typedef struct reading {
    plain_shape *out;
    wasm_edit edit;
    buffer types;            /* of size_t: where its parameters, and then results, are in text */
    buffer functions;        /* of uint64_t: each one's type */
    buffer imports, exports; /* of draft */
    uint64_t globals_seen;
    const char *refusal;
} reading;

static void cannot_save(reading *self, const char *reason) {
    if (!self->out->unsaveable)
        self->out->unsaveable = reason;
}

static size_t add_text(reading *self, ortet_span text) {
    size_t at = self->out->text.length;
    buffer_add_terminated(&self->out->text, text);
    return at;
}

static void add_entry(reading *self, uint8_t section, ortet_span entry) {
    ortet__buffer_add(&self->edit.added[section], entry.data, entry.length);
    self->edit.counts[section]++;
}

/* ---- Types. */

static char read_letter(reader *in) {
    enum { V128 = 0x7b, EXTERNREF = 0x6f, NULLABLE = 0x63 };
    bool is_long_externref = in->left >= 2 && in->at[0] == NULLABLE && in->at[1] == EXTERNREF;
    uint8_t first = ortet__skip_type(in);
    if (first >= V128 && first <= TYPE_I32)
        return "vFfIi"[first - V128];
    return first == EXTERNREF || is_long_externref ? 'x' : '?';
}

static void read_type(reading *self, reader *in, uint8_t form) {
    enum { ARRAY = 0x5e, STRUCT = 0x5f, SUBTYPE = 0x50, FINAL_SUBTYPE = 0x4f };
    buffer *text = &self->out->text;
    if (form == SUBTYPE || form == FINAL_SUBTYPE) {
        for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--)
            (void)ortet__read_leb(in);
        form = reader_u8(in);
    }
    ortet__buffer_add(&self->types, &text->length, sizeof text->length);
    for (int list = 0; list < 2; list++) {
        for (uint64_t left = form == FUNCTION_FORM ? ortet__read_leb(in) : 0; left && !in->failed;
             left--)
            buffer_add_u8(text, (uint8_t)read_letter(in));
        buffer_add_u8(text, 0);
    }
    if (form == FUNCTION_FORM)
        return;
    in->failed |= form != ARRAY && form != STRUCT;
    cannot_save(self, "it uses GC types, which a snapshot cannot hold");
    for (uint64_t left = form == STRUCT ? ortet__read_leb(in) : 1; left && !in->failed; left--) {
        (void)ortet__skip_type(in);
        (void)reader_u8(in);
    }
}

static void read_type_group(reading *self, reader *in) {
    enum { GROUP = 0x4e };
    uint8_t form = reader_u8(in);
    if (form != GROUP)
        read_type(self, in, form);
    for (uint64_t left = form == GROUP ? ortet__read_leb(in) : 0; left && !in->failed; left--)
        read_type(self, in, reader_u8(in));
}

/* ---- Imports and definitions. Each of these reads one entry. */

static void read_memory(reading *self, reader *in) {
    plain_shape *out = self->out;
    wasm_limits limits = ortet__read_limits(in);
    uint64_t size = min_u64(limits.least, UINT64_MAX / WASM_PAGE) * WASM_PAGE;
    if (limits.flags & LIMITS_SHARED)
        self->refusal = "it has a shared memory, which is for threads";
    out->has_memory64 |= limits.flags & LIMITS_64;
    out->all_memory = time_add(out->all_memory, size);
    if (out->memory_count++)
        cannot_save(self, "it has several memories, and a snapshot holds one");
    else
        out->module.memory_size = size;
}

static void read_function(reading *self, reader *in) {
    buffer_add_u64(&self->functions, ortet__read_leb(in));
}

static void cannot_link(reading *self, ortet_span module, ortet_span name, const char *why) {
    if (!self->out->unlinkable.length)
        ortet__buffer_format(&self->out->unlinkable, "%.*s.%.*s, %s",
                             (int)min_u64(module.length, 100), module.data,
                             (int)min_u64(name.length, 100), name.data, why);
}

static void read_import(reading *self, reader *in) {
    reader entry = *in;
    ortet_span module = read_sized(in), name = read_sized(in);
    uint8_t kind = reader_u8(in);
    reader type = *in;
    if (kind == KIND_FUNCTION) {
        draft function = {add_text(self, module), add_text(self, name), ortet__read_leb(in)};
        ortet__buffer_add(&self->imports, &function, sizeof function);
        buffer_add_u64(&self->functions, function.type);
        if (memchr(module.data, 0, module.length) || memchr(name.data, 0, name.length))
            cannot_link(self, module, name, "whose name holds a NUL");
        add_entry(self, SECTION_IMPORT, reader_since(entry, in));
    } else if (kind == KIND_GLOBAL) {
        (void)ortet__skip_type(in);
        (void)reader_u8(in);
        self->globals_seen++;
        cannot_link(self, module, name, "which is a global; the host gives only functions");
        add_entry(self, SECTION_IMPORT, reader_since(entry, in));
    } else if (kind == KIND_MEMORY) {
        read_memory(self, in);
        add_entry(self, SECTION_MEMORY, reader_since(type, in));
    } else if (kind == KIND_TABLE) {
        (void)ortet__skip_type(in);
        (void)ortet__read_limits(in);
        add_entry(self, SECTION_TABLE, reader_since(type, in));
    } else {
        in->failed |= kind != KIND_TAG || reader_u8(in);
        (void)ortet__read_leb(in);
        add_entry(self, SECTION_TAG, reader_since(type, in));
    }
}

static void note_export(reading *self, reader *in, ortet_span name, uint64_t index) {
    draft function = {.module = SIZE_MAX, .name = add_text(self, name)};
    in->failed |= index >= self->functions.length / sizeof function.type;
    if (!in->failed)
        memcpy(&function.type, self->functions.data + index * sizeof index, sizeof index);
    if (!memchr(name.data, 0, name.length))
        ortet__buffer_add(&self->exports, &function, sizeof function);
}

static void read_export(reading *self, reader *in) {
    ortet_span name = read_sized(in);
    uint8_t kind = reader_u8(in);
    uint64_t index = ortet__read_leb(in);
    if (span_equals(name, START_EXPORT) ||
        (name.length >= sizeof PLAIN_GLOBAL_EXPORT &&
         !memcmp(name.data, PLAIN_GLOBAL_EXPORT, sizeof PLAIN_GLOBAL_EXPORT - 1)))
        self->refusal =
            "it exports " START_EXPORT " or " PLAIN_GLOBAL_EXPORT "*, which are reserved";
    if (kind == KIND_FUNCTION)
        note_export(self, in, name, index);
}

/* ---- State. What cannot be followed here is left in the module, which then cannot be saved. */

static void read_global(reading *self, reader *in) {
    uint64_t index = self->globals_seen++;
    uint8_t type = ortet__skip_type(in);
    bool is_mutable = reader_u8(in);
    ortet__skip_expression(in);
    if (is_mutable && (type < TYPE_F64 || type > TYPE_I32)) {
        cannot_save(self,
                    "it has a mutable global that is no number, which a snapshot cannot hold");
    } else if (is_mutable) {
        char name[sizeof PLAIN_GLOBAL_EXPORT + 10];
        (void)snprintf(name, sizeof name, PLAIN_GLOBAL_EXPORT "%u", self->out->global_count++);
        ortet__edit_export(&self->edit, name, KIND_GLOBAL, index);
    }
}

static void read_code(reading *self, reader *in) {
    const char *reason = ortet__scan_function(read_sized(in));
    if (reason)
        cannot_save(self, reason);
}

/* No code uses a passive segment, or the module would be unsaveable already. */
static void read_data(reading *self, reader *in) {
    enum { PASSIVE = 1, WITH_MEMORY = 2 };
    uint64_t mode = ortet__read_leb(in);
    if (mode == PASSIVE) {
        (void)read_sized(in);
        return;
    }
    if (mode == WITH_MEMORY)
        (void)ortet__read_leb(in);
    uint8_t opcode = reader_u8(in);
    uint64_t address = ortet__read_signed_leb(in), size = self->out->module.memory_size;
    if ((opcode != OP_I32_CONST && opcode != OP_I64_CONST) || reader_u8(in) != OP_END) {
        cannot_save(self, "it has a data segment whose address is not a constant");
        return;
    }
    data_segment segment = {opcode == OP_I32_CONST ? (uint32_t)address : address, read_sized(in)};
    if (segment.address > size || segment.bytes.length > size - segment.address)
        self->refusal = "it has a data segment outside its memory";
    ortet__buffer_add(&self->out->module.segments, &segment, sizeof segment);
}

/* In the order in which they must run. */
static const struct {
    uint8_t id;
    bool is_state;
    void (*read)(reading *, reader *);
} steps[] = {{SECTION_TYPE, false, read_type_group},   {SECTION_IMPORT, false, read_import},
             {SECTION_FUNCTION, false, read_function}, {SECTION_MEMORY, false, read_memory},
             {SECTION_EXPORT, false, read_export},     {SECTION_CODE, true, read_code},
             {SECTION_GLOBAL, true, read_global},      {SECTION_DATA, true, read_data}};

/* False if the module is malformed. */
static bool read_sections(reading *self, ortet_span wasm) {
    if (!ortet__find_sections(self->edit.sections, wasm, "name"))
        return false;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        reader body = reader_of(self->edit.sections[steps[i].id]);
        for (uint64_t left = body.at ? ortet__read_leb(&body) : 0;
             left > 0 && !body.failed && !(steps[i].is_state && self->out->unsaveable); left--)
            steps[i].read(self, &body);
        if (body.failed && !steps[i].is_state)
            return false;
        if (body.failed)
            cannot_save(self, "it has a constant that a snapshot cannot hold");
    }
    reader start = reader_of(self->edit.sections[SECTION_START]);
    if (start.at) {
        uint64_t index = ortet__read_leb(&start);
        note_export(self, &start, ortet_text(START_EXPORT), index);
        ortet__edit_export(&self->edit, START_EXPORT, KIND_FUNCTION, index);
    }
    reader tables = reader_of(self->edit.sections[SECTION_TABLE]);
    self->out->table_count =
        (uint32_t)(self->edit.counts[SECTION_TABLE] + ortet__read_leb(&tables));
    return !start.failed;
}

/* ---- The shape. */

static int compare_functions(const void *a, const void *b) {
    return strcmp(((const ortet_function *)a)->name, ((const ortet_function *)b)->name);
}

/* NULL for lack of memory, or with a refusal. */
static plain_function *finish_functions(uint32_t *count, reading *self, const buffer *list) {
    const draft *drafts = (const void *)list->data;
    const size_t *types = (const void *)self->types.data;
    const char *text = self->out->text.data;
    *count = (uint32_t)(list->length / sizeof *drafts);
    plain_function *functions = calloc(*count + 1, sizeof *functions);
    for (uint32_t i = 0; functions && i < *count; i++) {
        if (drafts[i].type >= self->types.length / sizeof *types) {
            self->refusal = MALFORMED;
            break;
        }
        const char *parameters = text + types[drafts[i].type];
        const char *results = parameters + strlen(parameters) + 1;
        plain_function *each = &functions[i];
        *each = (plain_function){
            .shown = {drafts[i].module == SIZE_MAX ? NULL : text + drafts[i].module,
                      text + drafts[i].name, parameters, results},
            .index = i,
            .parameter_count = (uint32_t)strlen(parameters),
            .result_count = (uint32_t)strlen(results),
            .has_references = strchr(parameters, 'x') || strchr(results, 'x'),
            .returns_vector = strchr(results, 'v')};
        each->can_cross = !strchr(parameters, '?') && !strchr(results, '?') &&
                          max_u64(each->parameter_count, each->result_count) <= MAX_PLAIN_VALUES;
        if (each->shown.module && !each->can_cross)
            cannot_link(self, ortet_text(each->shown.module), ortet_text(each->shown.name),
                        "whose type cannot cross to the host");
    }
    return functions;
}

/* False for lack of memory. */
static bool finish(reading *self) {
    plain_shape *out = self->out;
    out->imports = finish_functions(&out->import_count, self, &self->imports);
    out->exports = finish_functions(&out->export_count, self, &self->exports);
    if (!out->imports || !out->exports || self->refusal)
        return self->refusal != NULL;
    qsort(out->exports, out->export_count, sizeof *out->exports, compare_functions);
    for (uint32_t i = 0; i < out->export_count; i++)
        out->exports[i].index = i;
    self->edit.sections[SECTION_IMPORT] = (ortet_span){0};
    if (out->unsaveable)
        ortet__buffer_free(&out->module.segments);
    ortet__edit_write(&out->module.wasm, &self->edit, out->unsaveable);
    return !out->module.wasm.failed && !out->unlinkable.failed;
}

ortet_status ortet__plain_read(plain_shape *out, ortet_span wasm, ortet_error *err) {
    *out = (plain_shape){0};
    reading self = {.out = out};
    if (wasm.length >= WASM_HEADER_SIZE && wasm.data[6] == 1)
        self.refusal = "it is a component, and only core modules run; build for wasm32-wasip1";
    else if (!read_sections(&self, wasm))
        self.refusal = MALFORMED;
    bool failed = out->text.failed || out->module.segments.failed;
    failed |=
        self.types.failed || self.functions.failed || self.imports.failed || self.exports.failed;
    failed = failed || (!self.refusal && !finish(&self));
    FREE_BUFFERS(&self.types, &self.functions, &self.imports, &self.exports);
    ortet__edit_free(&self.edit);
    if (failed)
        return FAIL_NOMEM(err);
    return self.refusal ? FAIL(err, ORTET_BAD_MODULE, "the module is refused: %s", self.refusal)
                        : ORTET_OK;
}

void ortet__plain_shape_free(plain_shape *self) {
    ortet__prepared_free(&self->module);
    free(self->imports);
    free(self->exports);
    FREE_BUFFERS(&self->unlinkable, &self->text);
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

static void clamp_function(buffer *out, ortet_span body) {
    enum { OP_TABLE_GET = 0x25 };
    reader uncopied = reader_of(body), in = ortet__function_code(body);
    while (in.left && !in.failed) {
        reader before = in;
        uint8_t opcode = reader_u8(&in);
        reader operands = in;
        (void)ortet__skip_operands(&in, opcode);
        if (opcode == OP_CALL_INDIRECT || opcode == OP_RETURN_CALL_INDIRECT)
            (void)ortet__read_leb(&operands); /* the type */
        else if (opcode != OP_TABLE_GET)
            continue;
        ortet__buffer_add(out, uncopied.at, uncopied.left - before.left);
        add_clamp(out, ortet__read_leb(&operands));
        uncopied = before;
    }
    ortet__buffer_add(out, uncopied.at, uncopied.left);
}

static void clamp_code(buffer *out, reader in) {
    buffer function = {0};
    ortet__add_leb(out, ortet__read_leb(&in));
    while (in.left && !in.failed) {
        ortet__buffer_cut(&function, 0);
        clamp_function(&function, read_sized(&in));
        ortet__add_name(out, buffer_span(&function));
        out->failed |= function.failed;
    }
    ortet__buffer_free(&function);
}

void ortet__plain_clamp_tables(buffer *out, const plain_shape *self) {
    reader in = reader_of(buffer_span(&self->module.wasm));
    buffer code = {0};
    ortet__buffer_add(out, reader_take(&in, WASM_HEADER_SIZE).data, WASM_HEADER_SIZE);
    while (in.left && !in.failed) {
        uint8_t id = reader_u8(&in);
        ortet_span body = read_sized(&in);
        if (id == SECTION_CODE) {
            clamp_code(&code, reader_of(body));
            body = buffer_span(&code);
        }
        ortet__add_section(out, id, &body, 1);
    }
    out->failed |= FREE_BUFFERS(&code);
}

const plain_function *ortet__plain_export(const plain_shape *self, const char *name) {
    ortet_function key = {.name = name};
    return bsearch(&key, self->exports, self->export_count, sizeof *self->exports,
                   compare_functions);
}
