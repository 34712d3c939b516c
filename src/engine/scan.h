/* WebAssembly's binary format: walking its numbers, types and instructions, and writing it. */
#ifndef ORTET_ENGINE_SCAN_H
#define ORTET_ENGINE_SCAN_H

#include "base/buffer.h"

#define WASM_HEADER "\0asm\1\0\0\0"
#define MALFORMED "it is malformed or cut short"

enum {
    SECTION_CUSTOM,
    SECTION_TYPE,
    SECTION_IMPORT,
    SECTION_FUNCTION,
    SECTION_TABLE,
    SECTION_MEMORY,
    SECTION_GLOBAL,
    SECTION_EXPORT,
    SECTION_START,
    SECTION_ELEMENT,
    SECTION_CODE,
    SECTION_DATA,
    SECTION_DATA_COUNT,
    SECTION_TAG,
    SECTION_KINDS
};
enum { KIND_FUNCTION, KIND_TABLE, KIND_MEMORY, KIND_GLOBAL, KIND_TAG };
enum { TYPE_F64 = 0x7c, TYPE_I32 = 0x7f, FUNCTION_FORM = 0x60 };
enum { LIMITS_HAVE_MOST = 1, LIMITS_SHARED = 2, LIMITS_64 = 4, LIMITS_PAGE_SIZE = 8 };
enum { WASM_HEADER_SIZE = 8, OP_END = 0x0b, OP_I32_CONST = 0x41 };

uint64_t ortet__read_leb(reader *in);
uint64_t ortet__read_signed_leb(reader *in);

static inline ortet_span read_sized(reader *in) {
    return reader_take(in, ortet__read_leb(in));
}

/* Returns the type's first byte. */
uint8_t ortet__skip_type(reader *in);
void ortet__skip_expression(reader *in);

/* A reader of a function's instructions, which follow its locals. */
reader ortet__function_code(ortet_span body);

/* Of a memory or a table. `most` is UINT64_MAX if there is none. */
typedef struct wasm_limits {
    uint8_t flags;
    uint64_t least, most;
} wasm_limits;

wasm_limits ortet__read_limits(reader *in);

/* Returns the reason why a snapshot could not follow the instruction, or NULL. */
const char *ortet__skip_operands(reader *in, uint8_t opcode);

/* The reason why a snapshot could not follow this function body, or NULL. */
const char *ortet__scan_function(ortet_span body);

void ortet__add_leb(buffer *out, uint64_t value);
void ortet__add_signed_leb(buffer *out, int64_t value);
void ortet__add_name(buffer *out, ortet_span name);
void ortet__add_export(buffer *out, const char *name, uint8_t kind, uint64_t index);
void ortet__add_section(buffer *out, uint8_t id, const ortet_span *parts, size_t count);

static inline void emit(buffer *out, uint8_t opcode, uint64_t operand) {
    buffer_add_u8(out, opcode);
    ortet__add_leb(out, operand);
}

static inline void emit_constant(buffer *out, uint32_t value) {
    buffer_add_u8(out, OP_I32_CONST);
    ortet__add_signed_leb(out, (int32_t)value);
}

/* ---- Whole modules. */

static inline bool is_wasm(ortet_span file) {
    return file.length >= WASM_HEADER_SIZE && !memcmp(file.data, WASM_HEADER, WASM_HEADER_SIZE);
}

/* Finds each section by its id. Of the custom ones it keeps only that named `custom`, which may be
 * NULL. False if the module is malformed. */
bool ortet__find_sections(ortet_span out[SECTION_KINDS], ortet_span wasm, const char *custom);

/* A module's sections, and entries to add to them. Exports go after the module's own, and all
 * others before. */
typedef struct wasm_edit {
    ortet_span sections[SECTION_KINDS];
    buffer added[SECTION_KINDS];
    uint64_t counts[SECTION_KINDS];
} wasm_edit;

void ortet__edit_export(wasm_edit *self, const char *name, uint8_t kind, uint64_t index);

/* Writes the module without its start section, and without its data unless it `keeps_data`. */
void ortet__edit_write(buffer *out, wasm_edit *self, bool keeps_data);
void ortet__edit_free(wasm_edit *self);

#endif
