#include "engine/side/module.h"

#include <stdlib.h>

#include "engine/outline.h"
#include "engine/side/code.h"

enum { MOST_MEMORY = 1 << 30, MOST_ALIGNMENT_BITS = 16, MOST_SLOTS = 1 << 19 };
enum { MOST_IMPORTED_PARAMETERS = 128, MOST_WORDS = 1 << 18, MOST_NAME_BYTES = 16 << 10 };
enum { DYLINK_MEMORY = 1, DYLINK_NEEDED, DYLINK_IMPORTS = 4, DYLINK_FOLDERS, BINDING_WEAK = 1 };

#define NO_SIDE_MODULE "it is no side module of WebAssembly's dynamic linking"
#define HAS_THREADS "it is built for threads"

typedef struct symbol {
    ortet_span name;
    uint16_t kind;
    uint32_t value;
} symbol;

typedef struct converter {
    outline module;
    side_imports imports;
    ortet_library head;
    uint32_t data_size, first_stand_in;
    uint32_t *slot_of;                            /* for each function, its first slot if any */
    buffer slots;                                 /* of the indices of functions */
    buffer words, exports, needed, folders, weak; /* of symbol */
} converter;

static bool is_name(ortet_span name) {
    return name.length <= MOST_NAME_BYTES && !memchr(name.data, 0, name.length);
}

static void add_symbol(buffer *list, ortet_span name, uint16_t kind, uint32_t value) {
    ortet__buffer_add(list, &(symbol){name, kind, value}, sizeof(symbol));
}

static int compare_symbols(const void *a, const void *b) {
    return ortet__span_compare(((const symbol *)a)->name, ((const symbol *)b)->name);
}

static const symbol *find_symbol(const buffer *sorted, ortet_span name) {
    return sorted->length ? bsearch(&(symbol){.name = name}, sorted->data,
                                    ITEM_COUNT(symbol, sorted), sizeof(symbol), compare_symbols)
                          : NULL;
}

/* Returns its offset in the library's memory. */
static uint32_t add_word(converter *self, ortet_span name, uint16_t kind, uint32_t value) {
    size_t index = ITEM_COUNT(symbol, &self->words);
    add_symbol(&self->words, name, kind, value);
    return self->head.offset_table + (uint32_t)(index * sizeof(uint32_t));
}

/* ---- Reading. */

static void read_names(buffer *list, reader *in) {
    for (uint32_t left = ortet__read_count(in); left > 0 && !in->failed; left--) {
        ortet_span name = read_sized(in);
        in->failed |= !is_name(name);
        add_symbol(list, name, 0, 0);
    }
}

static void read_import_flags(converter *self, reader *in) {
    for (uint32_t left = ortet__read_count(in); left > 0; left--) {
        (void)read_sized(in);
        ortet_span name = read_sized(in);
        if (ortet__read_leb(in) & BINDING_WEAK)
            add_symbol(&self->weak, name, 0, 0);
    }
}

static refusal read_dylink(converter *self) {
    reader in = reader_of(self->module.sections[SECTION_CUSTOM]);
    (void)read_sized(&in); /* the section's name */
    while (in.left) {
        uint8_t kind = reader_u8(&in);
        reader part = reader_of(read_sized(&in));
        if (kind == DYLINK_MEMORY && !in.failed) {
            self->data_size = ortet__read_below(&part, MOST_MEMORY);
            if (part.failed)
                return "it asks for 1 GiB of memory or more";
            self->head.alignment = 1U << ortet__read_below(&part, MOST_ALIGNMENT_BITS + 1);
        } else if (kind == DYLINK_NEEDED || kind == DYLINK_FOLDERS) {
            read_names(kind == DYLINK_NEEDED ? &self->needed : &self->folders, &part);
        } else if (kind == DYLINK_IMPORTS) {
            read_import_flags(self, &part);
        }
        in.failed |= part.failed;
    }
    ortet__buffer_sort(&self->weak, sizeof(symbol), compare_symbols);
    self->head.offset_table = (self->data_size + 3) & ~3U;
    self->imports.handler.word = add_word(self, ortet_text(""), ORTET_SYMBOL_HANDLER, 0);
    return in.failed ? MALFORMED : NULL;
}

static uint32_t parameters_of(const converter *self, uint32_t function) {
    return self->module.types[self->module.functions[function].type].parameter_count;
}

static refusal import_function(converter *self, const wasm_import *each) {
    uint32_t index = self->imports.call_count++;
    self->imports.calls[index] =
        (side_call){each->type, add_word(self, each->name, ORTET_SYMBOL_CALLED, index)};
    return parameters_of(self, index) > MOST_IMPORTED_PARAMETERS
               ? "it imports a function with more than 128 parameters"
               : NULL;
}

static refusal import_global(converter *self, const wasm_import *each) {
    if (each->type != TYPE_I32)
        return "it is built for 64-bit addresses, or imports a global that is no i32";
    bool is_data = span_equals(each->module, "GOT.mem");
    side_global fresh = {GLOBAL_CONSTANT, NO_BASE, 0};
    if (is_data || span_equals(each->module, "GOT.func")) {
        fresh.kind = GLOBAL_WORD;
        fresh.value =
            add_word(self, each->name, is_data ? ORTET_SYMBOL_DATA : ORTET_SYMBOL_FUNCTION, 0);
    } else if (span_equals(each->name, "__stack_pointer")) {
        fresh.kind = GLOBAL_STACK_POINTER;
    } else if (span_equals(each->name, "__memory_base")) {
        fresh.base = MEMORY_BASE;
    } else if (span_equals(each->name, "__table_base")) {
        fresh.base = TABLE_BASE;
    } else {
        return "it imports a global that dynamic linking does not define";
    }
    self->imports.globals[self->imports.global_count++] = fresh;
    return NULL;
}

static refusal import_tag(const converter *self, const wasm_import *each) {
    const wasm_type *type = &self->module.types[each->type];
    bool takes_i32 = type->parameter_count == 1 && type->parameters.data[0] == TYPE_I32;
    if (!takes_i32 || type->results.length ||
        !(span_equals(each->name, LONGJMP_TAG) || span_equals(each->name, EXCEPTION_TAG)))
        return "it has exceptions of another kind than those of C++, Rust and longjmp";
    return NULL;
}

/* The output imports one memory and one table, so code that names a second is not valid. */
static refusal read_import(converter *self, const wasm_import *each) {
    if (!is_name(each->module) || !is_name(each->name) ||
        (each->kind == KIND_TABLE && each->type != TYPE_FUNCTION))
        return MALFORMED;
    if (each->kind == KIND_FUNCTION)
        return import_function(self, each);
    if (each->kind == KIND_GLOBAL)
        return import_global(self, each);
    if (each->kind == KIND_TAG)
        return import_tag(self, each);
    if (each->limits.flags & LIMITS_64)
        return "it is built for 64-bit addresses";
    return each->limits.flags & LIMITS_SHARED ? HAS_THREADS : NULL;
}

/* False unless it is a sum of numbers and at most one base. */
static bool read_constant(side_global *sum, const converter *self, ortet_span expression) {
    *sum = (side_global){GLOBAL_CONSTANT, NO_BASE, 0};
    reader in = reader_of(expression);
    int terms = 0;
    for (uint8_t opcode; (opcode = reader_u8(&in)) != OP_END && !in.failed;) {
        side_global term = {GLOBAL_CONSTANT, NO_BASE, 0};
        if (opcode == OP_I32_CONST) {
            term.value = (uint32_t)ortet__read_signed_leb(&in);
        } else if (opcode == OP_GLOBAL_GET) {
            uint32_t index = ortet__read_below(&in, self->imports.global_count);
            term = in.failed ? term : self->imports.globals[index];
        } else {
            in.failed |= opcode != OP_I32_ADD;
        }
        terms += opcode == OP_I32_ADD ? -1 : 1;
        in.failed |= terms < 1 || terms > 2 || term.kind != GLOBAL_CONSTANT ||
                     (term.base != NO_BASE && sum->base != NO_BASE);
        sum->base = term.base == NO_BASE ? sum->base : term.base;
        sum->value += term.value;
    }
    return !in.failed && terms == 1;
}

static refusal read_global(converter *self, const wasm_global *each) {
    static const uint16_t kinds[] = {[MEMORY_BASE] = ORTET_SYMBOL_OWN_DATA,
                                     [TABLE_BASE] = ORTET_SYMBOL_OWN_SLOT,
                                     [NO_BASE] = ORTET_SYMBOL_NUMBER};
    side_global fresh;
    if (each->type != TYPE_I32)
        return "it has a global that is no i32";
    if (!read_constant(&fresh, self, each->value))
        return MALFORMED;
    if (each->is_mutable)
        fresh = (side_global){GLOBAL_WORD, NO_BASE,
                              add_word(self, ortet_text(""), kinds[fresh.base], fresh.value)};
    self->imports.globals[self->imports.global_count++] = fresh;
    return NULL;
}

static uint32_t slot_count(const converter *self) {
    return (uint32_t)ITEM_COUNT(uint32_t, &self->slots);
}

static void add_slot(converter *self, uint32_t function) {
    if (self->slot_of[function] == ORTET_NO_SLOT)
        self->slot_of[function] = slot_count(self);
    buffer_add_u32(&self->slots, function);
}

/* Gives the function a slot if it has none. */
static uint32_t need_slot(converter *self, uint32_t function) {
    if (self->slot_of[function] == ORTET_NO_SLOT)
        add_slot(self, function);
    return self->slot_of[function];
}

static refusal read_elements(converter *self) {
    uint32_t count = 0;
    reader in = ortet__outline_entries(&count, &self->module, SECTION_ELEMENT);
    for (; count > 0; count--) {
        side_global start;
        bool is_active = ortet__read_leb(&in) == 0;
        if (!read_constant(&start, self, ortet__read_expression(&in)))
            return MALFORMED;
        if (!is_active || start.base != TABLE_BASE || start.value != slot_count(self))
            return "it does not fill its part of the table in order";
        for (uint32_t left = ortet__read_count(&in); left > 0; left--) {
            uint32_t function = ortet__read_below(&in, self->module.function_count);
            if (!in.failed)
                add_slot(self, function);
        }
    }
    return in.failed || in.left ? MALFORMED : NULL;
}

static refusal read_export(converter *self, const wasm_export *each) {
    const side_global *globals = self->imports.globals;
    if (each->kind == KIND_FUNCTION)
        add_symbol(&self->exports, each->name, ORTET_SYMBOL_FUNCTION, need_slot(self, each->index));
    else if (each->kind == KIND_GLOBAL && globals[each->index].kind == GLOBAL_CONSTANT)
        add_symbol(&self->exports, each->name, ORTET_SYMBOL_DATA, globals[each->index].value);
    return is_name(each->name) ? NULL : MALFORMED;
}

/* Makes its `address` an offset in the library's memory. */
static refusal place_segment(const converter *self, wasm_segment *each) {
    side_global start;
    if (!each->place.length || each->memory)
        return HAS_THREADS;
    if (!read_constant(&start, self, each->place))
        return MALFORMED;
    each->address = start.value;
    if (start.base != MEMORY_BASE || start.value + each->bytes.length > self->data_size)
        return "it has data outside its own memory";
    return NULL;
}

static refusal read_outline(converter *self, ortet_span wasm) {
    outline *module = &self->module;
    if (!is_wasm(wasm))
        return "it is not WebAssembly";
    if (wasm.length >= MOST_MEMORY)
        return "it has 1 GiB or more";
    refusal reason = ortet__outline_read(module, wasm, "dylink.0");
    if (reason)
        return reason;
    if (module->sections[SECTION_TAG].data)
        return "it defines a kind of exception of its own";
    if (!module->sections[SECTION_CUSTOM].data || module->sections[SECTION_MEMORY].data ||
        module->sections[SECTION_TABLE].data)
        return NO_SIDE_MODULE;
    self->imports.globals = ortet__outline_array(module, module->global_count, sizeof(side_global));
    self->imports.calls = ortet__outline_array(module, module->import_count, sizeof(side_call));
    self->slot_of = ortet__outline_array(module, module->function_count, sizeof(uint32_t));
    if (module->lacks_memory)
        return MALFORMED;
    for (uint32_t i = 0; i < module->function_count; i++)
        self->slot_of[i] = ORTET_NO_SLOT;
    return module->has_gc_types ? HAS_GC_TYPES : NULL;
}

static uint32_t exported_slot(const converter *self, const char *name) {
    const symbol *found = find_symbol(&self->exports, ortet_text(name));
    return found && found->kind == ORTET_SYMBOL_FUNCTION ? found->value : ORTET_NO_SLOT;
}

/* The order of these steps is that of the library's words and slots. */
static refusal read_module(converter *self) {
    const outline *module = &self->module;
    refusal reason = read_dylink(self);
    for (uint32_t i = 0; i < module->import_count && !reason; i++)
        reason = read_import(self, &module->imports[i]);
    for (uint32_t i = self->imports.global_count; i < module->global_count && !reason; i++)
        reason = read_global(self, &module->globals[i]);
    reason = reason ? reason : read_elements(self);
    for (uint32_t i = 0; i < module->export_count && !reason; i++)
        reason = read_export(self, &module->exports[i]);
    for (uint32_t i = 0; i < module->segment_count && !reason; i++)
        reason = place_segment(self, &module->segments[i]);
    if (reason)
        return reason;
    ortet__buffer_sort(&self->exports, sizeof(symbol), compare_symbols);
    bool has_start = module->sections[SECTION_START].data;
    self->head.initializers[0] = has_start ? need_slot(self, module->start) : ORTET_NO_SLOT;
    self->head.initializers[1] = exported_slot(self, "__wasm_apply_data_relocs");
    self->head.initializers[2] = exported_slot(self, "__wasm_call_ctors");
    self->first_stand_in = slot_count(self);
    for (uint32_t i = 0; i < module->imported_functions; i++)
        add_slot(self, i);
    self->head.slots = slot_count(self);
    if (self->head.slots > MOST_SLOTS || ITEM_COUNT(symbol, &self->words) > MOST_WORDS)
        return "it has too many functions or imports";
    return NULL;
}

/* ---- Writing. */

static void write_description(buffer *out, converter *self) {
    const buffer *lists[] = {&self->words, &self->exports, &self->needed, &self->folders};
    const wasm_segment *segments = self->module.segments;
    ortet_library *head = &self->head;
    uint32_t *counts[] = {&head->imports, &head->exports, &head->needed, &head->folders};
    buffer symbols = {0}, names = {0};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        *counts[i] = (uint32_t)ITEM_COUNT(symbol, lists[i]);
        EACH_ITEM (symbol, each, lists[i]) {
            bool is_called = i == 0 && each->kind == ORTET_SYMBOL_CALLED;
            ortet_symbol stored = {(uint32_t)names.length, each->kind,
                                   find_symbol(&self->weak, each->name) != NULL,
                                   each->value + (is_called ? self->first_stand_in : 0)};
            ortet__buffer_add(&symbols, &stored, sizeof stored);
            buffer_add_terminated(&names, each->name);
        }
    }
    head->memory_size = head->offset_table + head->imports * (uint32_t)sizeof(uint32_t);
    head->segments = self->module.segment_count;
    head->names_size = (uint32_t)names.length;
    ortet__buffer_add(out, head, sizeof *head);
    ortet__buffer_absorb(out, &symbols);
    for (uint32_t i = 0; i < head->segments; i++) {
        ortet_segment stored = {(uint32_t)segments[i].address, (uint32_t)segments[i].bytes.length};
        ortet__buffer_add(out, &stored, sizeof stored);
    }
    EACH_ITEM (uint32_t, function, &self->slots) {
        uint32_t count = parameters_of(self, *function);
        buffer_add_u8(out, count < UINT8_MAX ? (uint8_t)count : UINT8_MAX);
    }
    ortet__buffer_absorb(out, &names);
    for (uint32_t i = 0; i < head->segments; i++)
        buffer_add_span(out, segments[i].bytes);
}

static void write_types(outline *made, converter *self) {
    static const uint8_t handler[] = {FUNCTION_FORM, 1, TYPE_I32, 0};
    static const uint8_t caught[] = {FUNCTION_FORM, 0, 2, TYPE_I32, TYPE_EXCEPTION};
    made->sections[SECTION_TYPE] = self->module.sections[SECTION_TYPE];
    ortet__buffer_add(outline_add(made, SECTION_TYPE), handler, sizeof handler);
    ortet__buffer_add(outline_add(made, SECTION_TYPE), caught, sizeof caught);
    self->imports.handler.type = self->module.type_count;
    self->imports.caught_type = self->module.type_count + 1;
}

static void write_imports(outline *made, const converter *self) {
    static const struct {
        const char *name;
        uint8_t kind, length, type[3];
    } shared[] = {{MEMORY_EXPORT, KIND_MEMORY, 2, {0, 0}},
                  {TABLE_EXPORT, KIND_TABLE, 3, {TYPE_FUNCTION, 0, 0}},
                  {"__stack_pointer", KIND_GLOBAL, 2, {TYPE_I32, true}},
                  {"__memory_base", KIND_GLOBAL, 2, {TYPE_I32, false}},
                  {"__table_base", KIND_GLOBAL, 2, {TYPE_I32, false}}};
    ortet_span from = ortet_text(LIBRARY_IMPORTS);
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        buffer *out = ortet__outline_import(made, from, ortet_text(shared[i].name), shared[i].kind);
        ortet__buffer_add(out, shared[i].type, shared[i].length);
    }
    for (uint32_t i = 0; i < self->module.import_count; i++) {
        const wasm_import *each = &self->module.imports[i];
        if (each->kind == KIND_TAG)
            emit(ortet__outline_import(made, from, each->name, KIND_TAG), 0, each->type);
    }
}

static void write_elements(buffer *out, const converter *self) {
    static const uint8_t at_table_base[] = {0, OP_GLOBAL_GET, TABLE_BASE, OP_END};
    ortet__buffer_add(out, at_table_base, sizeof at_table_base);
    ortet__add_leb(out, self->head.slots);
    EACH_ITEM (uint32_t, function, &self->slots)
        ortet__add_leb(out, *function);
}

static refusal write_function(outline *made, const converter *self, uint32_t index) {
    const side_imports *imports = &self->imports;
    const wasm_function *each = &self->module.functions[index];
    uint32_t parameters = parameters_of(self, index);
    buffer body = {0};
    refusal reason = NULL;
    if (index < imports->call_count)
        ortet__side_stand_in(&body, imports, imports->calls[index], parameters,
                             self->first_stand_in + index);
    else
        reason = ortet__side_function(&body, imports, each->body, parameters);
    ortet__add_leb(outline_add(made, SECTION_FUNCTION), each->type);
    ortet__outline_code(made, &body);
    return reason;
}

static refusal write_code(buffer *out, converter *self) {
    outline made = {0};
    refusal reason = NULL;
    write_types(&made, self);
    write_imports(&made, self);
    write_elements(outline_add(&made, SECTION_ELEMENT), self);
    outline_empty(&made, SECTION_FUNCTION);
    outline_empty(&made, SECTION_CODE);
    for (uint32_t i = 0; i < self->module.function_count && !reason; i++)
        reason = write_function(&made, self, i);
    ortet__outline_write(out, &made, false);
    out->failed |= ortet__outline_free(&made);
    return reason;
}

ortet_status ortet__side_module_convert(buffer *description, buffer *code, ortet_span wasm,
                                        ortet_error *err) {
    converter self = {.head = {.alignment = 1}};
    refusal reason = read_outline(&self, wasm);
    reason = reason ? reason : read_module(&self);
    if (!reason) {
        write_description(description, &self);
        reason = code ? write_code(code, &self) : NULL;
    }
    bool failed = FREE_BUFFERS(&self.slots, &self.words, &self.exports, &self.needed, &self.folders,
                               &self.weak);
    if (ortet__outline_free(&self.module) || failed || description->failed ||
        (code && code->failed))
        return FAIL_NOMEM(err);
    return reason ? FAIL(err, ORTET_BAD_GUEST, "%s", reason) : ORTET_OK;
}
