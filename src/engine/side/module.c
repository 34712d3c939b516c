#include "engine/side/module.h"

#include <stdlib.h>

#include "engine/opcodes.h"
#include "engine/side/code.h"

enum { MOST_MEMORY = 1 << 30, MOST_ALIGNMENT_BITS = 16, MOST_SLOTS = 1 << 19 };
enum { MOST_IMPORTED_PARAMETERS = 128, MOST_WORDS = 1 << 18, MOST_NAME_BYTES = 16 << 10 };
enum { DYLINK_MEMORY = 1, DYLINK_NEEDED, DYLINK_IMPORTS = 4, DYLINK_FOLDERS, BINDING_WEAK = 1 };

#define NO_SIDE_MODULE "it is no side module of WebAssembly's dynamic linking"
#define HAS_THREADS "it is built for threads"

/* Each step returns the reason for refusing the module, or NULL. */
typedef const char *refusal;

typedef struct symbol {
    ortet_span name;
    uint16_t kind;
    uint32_t value;
} symbol;

typedef struct function {
    uint32_t type, slot;
} function;

typedef struct type_shape {
    uint32_t parameters;
    bool fits_tag;
} type_shape;

typedef struct converter {
    ortet_span sections[SECTION_KINDS];
    ortet_library head;
    uint32_t data_size, first_stand_in, tag_count;
    buffer types, functions, globals, calls; /* of type_shape, function, side_global, side_call */
    buffer words, exports, needed, folders, weak; /* of symbol */
    buffer slots;                                 /* of the indices of functions */
    buffer segments, data;
    buffer tags; /* entries for the import section */
} converter;

#define COUNT_IN(list, type) ((list).length / sizeof(type))
#define ITEMS_OF(list, type) ((type *)(void *)(list).data)

static bool lacks_memory(const converter *self) {
    return self->types.failed || self->functions.failed || self->globals.failed ||
           self->calls.failed || self->words.failed || self->exports.failed ||
           self->needed.failed || self->folders.failed || self->weak.failed || self->slots.failed ||
           self->segments.failed || self->data.failed || self->tags.failed;
}

static void free_converter(converter *self) {
    FREE_BUFFERS(&self->types, &self->functions, &self->globals, &self->calls, &self->words,
                 &self->exports, &self->needed, &self->folders, &self->weak, &self->slots,
                 &self->segments, &self->data, &self->tags);
}

/* Reads a vector. */
static refusal read_each(converter *self, reader *in, refusal (*read)(converter *, reader *)) {
    refusal reason = NULL;
    for (uint64_t left = ortet__read_leb(in);
         left > 0 && !in->failed && !reason && !lacks_memory(self); left--)
        reason = read(self, in);
    return reason;
}

/* 0 if it fails. */
static uint32_t read_below(reader *in, size_t bound) {
    uint64_t number = ortet__read_leb(in);
    in->failed |= number >= bound;
    return in->failed ? 0 : (uint32_t)number;
}

static ortet_span read_name(reader *in) {
    ortet_span name = read_sized(in);
    in->failed |= name.length > MOST_NAME_BYTES || memchr(name.data, 0, name.length);
    return name;
}

static void add_symbol(buffer *list, ortet_span name, uint16_t kind, uint32_t value) {
    ortet__buffer_add(list, &(symbol){name, kind, value}, sizeof(symbol));
}

static int compare_symbols(const void *a, const void *b) {
    return ortet__span_compare(((const symbol *)a)->name, ((const symbol *)b)->name);
}

static void sort_symbols(buffer *list) {
    if (list->length)
        qsort(list->data, COUNT_IN(*list, symbol), sizeof(symbol), compare_symbols);
}

static const symbol *find_symbol(const buffer *sorted, ortet_span name) {
    return sorted->length ? bsearch(&(symbol){.name = name}, sorted->data,
                                    COUNT_IN(*sorted, symbol), sizeof(symbol), compare_symbols)
                          : NULL;
}

/* Returns its offset in the library's memory. */
static uint32_t add_word(converter *self, ortet_span name, uint16_t kind, uint32_t value) {
    size_t index = COUNT_IN(self->words, symbol);
    add_symbol(&self->words, name, kind, value);
    return self->head.offset_table + (uint32_t)(index * sizeof(uint32_t));
}

/* ---- Reading. */

static refusal read_needed(converter *self, reader *in) {
    add_symbol(&self->needed, read_name(in), 0, 0);
    return NULL;
}

static refusal read_folder(converter *self, reader *in) {
    add_symbol(&self->folders, read_name(in), 0, 0);
    return NULL;
}

static refusal read_import_flags(converter *self, reader *in) {
    (void)read_sized(in);
    ortet_span name = read_sized(in);
    if (ortet__read_leb(in) & BINDING_WEAK)
        add_symbol(&self->weak, name, 0, 0);
    return NULL;
}

static refusal read_dylink(converter *self, reader *in) {
    (void)read_sized(in); /* the section's name */
    while (in->left) {
        uint8_t kind = reader_u8(in);
        reader part = reader_of(read_sized(in));
        if (kind == DYLINK_MEMORY) {
            self->data_size = read_below(&part, MOST_MEMORY);
            if (part.failed)
                return "it asks for 1 GiB of memory or more";
            self->head.alignment = 1U << read_below(&part, MOST_ALIGNMENT_BITS + 1);
        } else if (kind == DYLINK_NEEDED || kind == DYLINK_FOLDERS) {
            (void)read_each(self, &part, kind == DYLINK_NEEDED ? read_needed : read_folder);
        } else if (kind == DYLINK_IMPORTS) {
            (void)read_each(self, &part, read_import_flags);
        }
        in->failed |= part.failed;
    }
    sort_symbols(&self->weak);
    self->head.offset_table = (self->data_size + 3) & ~3U;
    (void)add_word(self, ortet_text(""), ORTET_SYMBOL_HANDLER, 0);
    return NULL;
}

static refusal read_type(converter *self, reader *in) {
    if (reader_u8(in) != FUNCTION_FORM)
        return "it uses GC types, which a snapshot cannot hold";
    uint32_t counts[2];
    uint8_t last = 0;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        counts[i] = read_below(in, in->left);
        for (uint32_t left = counts[i]; left > 0; left--)
            last = ortet__skip_type(in);
    }
    type_shape shape = {counts[0], counts[0] == 1 && !counts[1] && last == TYPE_I32};
    ortet__buffer_add(&self->types, &shape, sizeof shape);
    return NULL;
}

static refusal read_function(converter *self, reader *in) {
    function fresh = {read_below(in, COUNT_IN(self->types, type_shape)), ORTET_NO_SLOT};
    if (!in->failed)
        ortet__buffer_add(&self->functions, &fresh, sizeof fresh);
    return NULL;
}

static uint32_t parameters_of(const converter *self, size_t index) {
    uint32_t type = ITEMS_OF(self->functions, function)[index].type;
    return ITEMS_OF(self->types, type_shape)[type].parameters;
}

static refusal import_function(converter *self, reader *in, ortet_span name) {
    size_t index = COUNT_IN(self->functions, function);
    (void)read_function(self, in);
    if (in->failed || self->functions.failed)
        return NULL;
    side_call call = {ITEMS_OF(self->functions, function)[index].type,
                      add_word(self, name, ORTET_SYMBOL_CALLED, (uint32_t)index)};
    ortet__buffer_add(&self->calls, &call, sizeof call);
    return parameters_of(self, index) > MOST_IMPORTED_PARAMETERS
               ? "it imports a function with more than 128 parameters"
               : NULL;
}

static refusal import_global(converter *self, reader *in, ortet_span module, ortet_span name) {
    if (reader_u8(in) != TYPE_I32)
        return "it is built for 64-bit addresses, or imports a global that is no i32";
    (void)reader_u8(in);
    bool is_data = span_equals(module, "GOT.mem");
    side_global fresh = {GLOBAL_CONSTANT, NO_BASE, 0};
    if (is_data || span_equals(module, "GOT.func")) {
        fresh.kind = GLOBAL_WORD;
        fresh.value = add_word(self, name, is_data ? ORTET_SYMBOL_DATA : ORTET_SYMBOL_FUNCTION, 0);
    } else if (span_equals(name, "__stack_pointer")) {
        fresh.kind = GLOBAL_STACK_POINTER;
    } else if (span_equals(name, "__memory_base")) {
        fresh.base = MEMORY_BASE;
    } else if (span_equals(name, "__table_base")) {
        fresh.base = TABLE_BASE;
    } else {
        return "it imports a global that dynamic linking does not define";
    }
    ortet__buffer_add(&self->globals, &fresh, sizeof fresh);
    return NULL;
}

static void add_import(buffer *out, const char *name, uint8_t kind) {
    ortet__add_name(out, ortet_text(LIBRARY_IMPORTS));
    ortet__add_name(out, ortet_text(name));
    buffer_add_u8(out, kind);
}

static refusal import_tag(converter *self, reader *in, ortet_span name) {
    (void)reader_u8(in);
    uint32_t type = read_below(in, COUNT_IN(self->types, type_shape));
    bool is_longjmp = span_equals(name, LONGJMP_TAG);
    if (in->failed || !ITEMS_OF(self->types, type_shape)[type].fits_tag ||
        !(is_longjmp || span_equals(name, EXCEPTION_TAG)))
        return "it has exceptions of another kind than those of C++, Rust and longjmp";
    add_import(&self->tags, is_longjmp ? LONGJMP_TAG : EXCEPTION_TAG, KIND_TAG);
    buffer_add_u8(&self->tags, 0);
    ortet__add_leb(&self->tags, type);
    self->tag_count++;
    return NULL;
}

/* The output imports one memory and one table, so code that names a second is not valid. */
static refusal read_import(converter *self, reader *in) {
    ortet_span module = read_name(in), name = read_name(in);
    uint8_t kind = reader_u8(in);
    if (kind == KIND_FUNCTION)
        return import_function(self, in, name);
    if (kind == KIND_GLOBAL)
        return import_global(self, in, module, name);
    if (kind == KIND_TAG)
        return import_tag(self, in, name);
    in->failed |= kind != KIND_MEMORY && (kind != KIND_TABLE || reader_u8(in) != TYPE_FUNCTION);
    uint8_t flags = ortet__read_limits(in).flags;
    if (flags & LIMITS_64)
        return "it is built for 64-bit addresses";
    return flags & LIMITS_SHARED ? HAS_THREADS : NULL;
}

/* A sum of numbers and at most one base. */
static side_global read_constant(const converter *self, reader *in) {
    side_global sum = {GLOBAL_CONSTANT, NO_BASE, 0};
    int terms = 0;
    for (uint8_t opcode; (opcode = reader_u8(in)) != OP_END && !in->failed;) {
        side_global term = {GLOBAL_CONSTANT, NO_BASE, 0};
        if (opcode == OP_I32_CONST) {
            term.value = (uint32_t)ortet__read_signed_leb(in);
        } else if (opcode == OP_GLOBAL_GET) {
            uint32_t index = read_below(in, COUNT_IN(self->globals, side_global));
            term = in->failed ? term : ITEMS_OF(self->globals, side_global)[index];
        } else {
            in->failed |= opcode != OP_I32_ADD;
        }
        terms += opcode == OP_I32_ADD ? -1 : 1;
        in->failed |= terms < 1 || terms > 2 || term.kind != GLOBAL_CONSTANT ||
                      (term.base != NO_BASE && sum.base != NO_BASE);
        sum.base = term.base == NO_BASE ? sum.base : term.base;
        sum.value += term.value;
    }
    in->failed |= terms != 1;
    return sum;
}

static refusal read_global(converter *self, reader *in) {
    static const uint16_t kinds[] = {[MEMORY_BASE] = ORTET_SYMBOL_OWN_DATA,
                                     [TABLE_BASE] = ORTET_SYMBOL_OWN_SLOT,
                                     [NO_BASE] = ORTET_SYMBOL_NUMBER};
    if (reader_u8(in) != TYPE_I32)
        return "it has a global that is no i32";
    bool is_mutable = reader_u8(in);
    side_global fresh = read_constant(self, in);
    if (is_mutable)
        fresh = (side_global){GLOBAL_WORD, NO_BASE,
                              add_word(self, ortet_text(""), kinds[fresh.base], fresh.value)};
    ortet__buffer_add(&self->globals, &fresh, sizeof fresh);
    return NULL;
}

static uint32_t add_slot(converter *self, uint32_t index) {
    uint32_t slot = (uint32_t)COUNT_IN(self->slots, uint32_t);
    function *each = &ITEMS_OF(self->functions, function)[index];
    each->slot = each->slot == ORTET_NO_SLOT ? slot : each->slot;
    buffer_add_u32(&self->slots, index);
    return slot;
}

static refusal read_element(converter *self, reader *in) {
    uint32_t index = read_below(in, COUNT_IN(self->functions, function));
    if (!in->failed)
        (void)add_slot(self, index);
    return NULL;
}

static refusal read_elements(converter *self, reader *in) {
    bool is_active = ortet__read_leb(in) == 0;
    side_global start = read_constant(self, in);
    if (!is_active || start.base != TABLE_BASE || start.value != COUNT_IN(self->slots, uint32_t))
        return "it does not fill its part of the table in order";
    return read_each(self, in, read_element);
}

/* Reads a function's index, and gives the function a slot if it has none. */
static uint32_t read_slot(converter *self, reader *in) {
    uint32_t index = read_below(in, COUNT_IN(self->functions, function));
    uint32_t slot = in->failed ? 0 : ITEMS_OF(self->functions, function)[index].slot;
    return slot == ORTET_NO_SLOT ? add_slot(self, index) : slot;
}

static refusal read_export(converter *self, reader *in) {
    ortet_span name = read_name(in);
    uint8_t kind = reader_u8(in);
    if (kind == KIND_FUNCTION) {
        add_symbol(&self->exports, name, ORTET_SYMBOL_FUNCTION, read_slot(self, in));
        return NULL;
    }
    uint32_t index =
        read_below(in, kind == KIND_GLOBAL ? COUNT_IN(self->globals, side_global) : UINT32_MAX);
    const side_global *all = ITEMS_OF(self->globals, side_global);
    if (kind == KIND_GLOBAL && !in->failed && all[index].kind == GLOBAL_CONSTANT)
        add_symbol(&self->exports, name, ORTET_SYMBOL_DATA, all[index].value);
    return NULL;
}

static refusal read_segment(converter *self, reader *in) {
    if (ortet__read_leb(in) != 0)
        return HAS_THREADS;
    side_global start = read_constant(self, in);
    ortet_span contents = read_sized(in);
    if (start.base != MEMORY_BASE || start.value + contents.length > self->data_size)
        return "it has data outside its own memory";
    ortet__buffer_add(&self->segments, &(ortet_segment){start.value, (uint32_t)contents.length},
                      sizeof(ortet_segment));
    ortet__buffer_add(&self->data, contents.data, contents.length);
    return NULL;
}

static refusal find_sections(converter *self, ortet_span wasm) {
    if (!is_wasm(wasm))
        return "it is not WebAssembly";
    if (wasm.length >= MOST_MEMORY)
        return "it has 1 GiB or more";
    if (!ortet__find_sections(self->sections, wasm, "dylink.0"))
        return MALFORMED;
    if (self->sections[SECTION_TAG].data)
        return "it defines a kind of exception of its own";
    bool has_own = self->sections[SECTION_MEMORY].data || self->sections[SECTION_TABLE].data;
    return self->sections[SECTION_CUSTOM].data && !has_own ? NULL : NO_SIDE_MODULE;
}

/* In the order in which they must be read. */
static const struct {
    uint8_t id;
    refusal (*read)(converter *, reader *);
} vectors[] = {{SECTION_TYPE, read_type},         {SECTION_IMPORT, read_import},
               {SECTION_FUNCTION, read_function}, {SECTION_GLOBAL, read_global},
               {SECTION_ELEMENT, read_elements},  {SECTION_EXPORT, read_export},
               {SECTION_DATA, read_segment}};

static uint32_t exported_slot(const converter *self, const char *name) {
    const symbol *found = find_symbol(&self->exports, ortet_text(name));
    return found && found->kind == ORTET_SYMBOL_FUNCTION ? found->value : ORTET_NO_SLOT;
}

static refusal read_module(converter *self, ortet_span wasm) {
    refusal reason = find_sections(self, wasm);
    reader in = reader_of(self->sections[SECTION_CUSTOM]);
    reason = reason ? reason : read_dylink(self, &in);
    for (size_t i = 0; i < COUNT_OF(vectors) && !reason && !in.failed && !in.left; i++) {
        in = reader_of(self->sections[vectors[i].id]);
        reason = in.at ? read_each(self, &in, vectors[i].read) : NULL;
    }
    if (reason || in.failed || in.left || lacks_memory(self))
        return in.failed || !reason ? MALFORMED : reason;
    in = reader_of(self->sections[SECTION_START]);
    sort_symbols(&self->exports);
    self->head.initializers[0] = in.at ? read_slot(self, &in) : ORTET_NO_SLOT;
    self->head.initializers[1] = exported_slot(self, "__wasm_apply_data_relocs");
    self->head.initializers[2] = exported_slot(self, "__wasm_call_ctors");
    self->first_stand_in = (uint32_t)COUNT_IN(self->slots, uint32_t);
    for (uint32_t i = 0; i < COUNT_IN(self->calls, side_call); i++)
        (void)add_slot(self, i);
    if (COUNT_IN(self->slots, uint32_t) > MOST_SLOTS || COUNT_IN(self->words, symbol) > MOST_WORDS)
        return "it has too many functions or imports";
    return in.failed ? MALFORMED : NULL;
}

/* ---- Writing. */

static void write_description(buffer *out, converter *self) {
    const buffer *lists[] = {&self->words, &self->exports, &self->needed, &self->folders};
    ortet_library *head = &self->head;
    uint32_t *counts[] = {&head->imports, &head->exports, &head->needed, &head->folders};
    buffer symbols = {0}, names = {0};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        *counts[i] = (uint32_t)COUNT_IN(*lists[i], symbol);
        for (uint32_t at = 0; at < *counts[i]; at++) {
            symbol each = ITEMS_OF(*lists[i], symbol)[at];
            bool is_called = i == 0 && each.kind == ORTET_SYMBOL_CALLED;
            ortet_symbol stored = {(uint32_t)names.length, each.kind,
                                   find_symbol(&self->weak, each.name) != NULL,
                                   each.value + (is_called ? self->first_stand_in : 0)};
            ortet__buffer_add(&symbols, &stored, sizeof stored);
            buffer_add_terminated(&names, each.name);
        }
    }
    head->memory_size = head->offset_table + head->imports * (uint32_t)sizeof(uint32_t);
    head->segments = (uint32_t)COUNT_IN(self->segments, ortet_segment);
    head->slots = (uint32_t)COUNT_IN(self->slots, uint32_t);
    head->names_size = (uint32_t)names.length;
    ortet__buffer_add(out, head, sizeof *head);
    ortet__buffer_add(out, symbols.data, symbols.length);
    ortet__buffer_add(out, self->segments.data, self->segments.length);
    for (uint32_t i = 0; i < head->slots; i++) {
        uint32_t count = parameters_of(self, ITEMS_OF(self->slots, uint32_t)[i]);
        buffer_add_u8(out, count < UINT8_MAX ? (uint8_t)count : UINT8_MAX);
    }
    ortet__buffer_add(out, names.data, names.length);
    ortet__buffer_add(out, self->data.data, self->data.length);
    out->failed |= FREE_BUFFERS(&symbols, &names);
}

/* Empties `body`. */
static void end_section(buffer *out, uint8_t id, buffer *body) {
    ortet__add_section(out, id, &(ortet_span){buffer_span(body).data, body->length}, 1);
    out->failed |= body->failed;
    ortet__buffer_cut(body, 0);
}

static void write_types(buffer *body, const converter *self) {
    static const uint8_t handler[] = {FUNCTION_FORM, 1, TYPE_I32, 0};
    static const uint8_t caught[] = {FUNCTION_FORM, 0, 2, TYPE_I32, TYPE_EXCEPTION};
    reader entries = reader_of(self->sections[SECTION_TYPE]);
    ortet__add_leb(body, ortet__read_leb(&entries) + 2);
    ortet__buffer_add(body, entries.at, entries.left);
    ortet__buffer_add(body, handler, sizeof handler);
    ortet__buffer_add(body, caught, sizeof caught);
}

static void write_imports(buffer *body, const converter *self) {
    static const struct {
        const char *name;
        uint8_t kind, length, type[3];
    } shared[] = {{MEMORY_EXPORT, KIND_MEMORY, 2, {0, 0}},
                  {TABLE_EXPORT, KIND_TABLE, 3, {TYPE_FUNCTION, 0, 0}},
                  {"__stack_pointer", KIND_GLOBAL, 2, {TYPE_I32, true}},
                  {"__memory_base", KIND_GLOBAL, 2, {TYPE_I32, false}},
                  {"__table_base", KIND_GLOBAL, 2, {TYPE_I32, false}}};
    ortet__add_leb(body, COUNT_OF(shared) + self->tag_count);
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        add_import(body, shared[i].name, shared[i].kind);
        ortet__buffer_add(body, shared[i].type, shared[i].length);
    }
    ortet__buffer_add(body, self->tags.data, self->tags.length);
}

static void write_elements(buffer *body, const converter *self) {
    static const uint8_t one_segment[] = {1, 0, OP_GLOBAL_GET, TABLE_BASE, OP_END};
    ortet__buffer_add(body, one_segment, sizeof one_segment);
    ortet__add_leb(body, COUNT_IN(self->slots, uint32_t));
    for (size_t i = 0; i < COUNT_IN(self->slots, uint32_t); i++)
        ortet__add_leb(body, ITEMS_OF(self->slots, uint32_t)[i]);
}

static refusal write_functions(buffer *body, const converter *self) {
    uint32_t types = (uint32_t)COUNT_IN(self->types, type_shape);
    side_rewriter rewriter = {.globals = ITEMS_OF(self->globals, side_global),
                              .calls = ITEMS_OF(self->calls, side_call),
                              .global_count = COUNT_IN(self->globals, side_global),
                              .call_count = COUNT_IN(self->calls, side_call),
                              .handler_word = self->head.offset_table,
                              .handler_type = types,
                              .caught_type = types + 1};
    size_t count = COUNT_IN(self->functions, function);
    reader in = reader_of(self->sections[SECTION_CODE]);
    refusal reason =
        (in.at ? ortet__read_leb(&in) : 0) == count - rewriter.call_count ? NULL : MALFORMED;
    ortet__add_leb(body, count);
    for (uint32_t i = 0; i < count && !reason && !body->failed; i++) {
        if (i < rewriter.call_count)
            ortet__side_stand_in(body, &rewriter, rewriter.calls[i], parameters_of(self, i),
                                 self->first_stand_in + i);
        else
            reason = ortet__side_function(body, &rewriter, read_sized(&in), parameters_of(self, i));
    }
    ortet__side_rewriter_free(&rewriter);
    return reason ? reason : in.left || in.failed ? MALFORMED : NULL;
}

static refusal write_code(buffer *out, const converter *self) {
    buffer body = {0};
    ortet__buffer_add(out, WASM_HEADER, WASM_HEADER_SIZE);
    write_types(&body, self);
    end_section(out, SECTION_TYPE, &body);
    write_imports(&body, self);
    end_section(out, SECTION_IMPORT, &body);
    ortet__add_leb(&body, COUNT_IN(self->functions, function));
    for (size_t i = 0; i < COUNT_IN(self->functions, function); i++)
        ortet__add_leb(&body, ITEMS_OF(self->functions, function)[i].type);
    end_section(out, SECTION_FUNCTION, &body);
    write_elements(&body, self);
    end_section(out, SECTION_ELEMENT, &body);
    refusal reason = write_functions(&body, self);
    end_section(out, SECTION_CODE, &body);
    ortet__buffer_free(&body);
    return reason;
}

ortet_status ortet__side_module_convert(buffer *description, buffer *code, ortet_span wasm,
                                        ortet_error *err) {
    converter self = {.head = {.alignment = 1}};
    refusal reason = read_module(&self, wasm);
    bool failed = lacks_memory(&self);
    if (!reason && !failed) {
        write_description(description, &self);
        reason = code ? write_code(code, &self) : NULL;
    }
    free_converter(&self);
    if (failed || description->failed || (code && code->failed))
        return FAIL_NOMEM(err);
    return reason ? FAIL(err, ORTET_BAD_GUEST, "%s", reason) : ORTET_OK;
}
