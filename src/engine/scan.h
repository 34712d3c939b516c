/* WebAssembly's binary format: walking its numbers, types and instructions, and writing it. */
#ifndef ORTET_ENGINE_SCAN_H
#define ORTET_ENGINE_SCAN_H

#include "base/buffer.h"

#define WASM_HEADER "\0asm\1\0\0\0"

/* The reason for refusing a module, which starts with "it"; or NULL. */
typedef const char *refusal;
#define MALFORMED "it is malformed or cut short"
#define HAS_GC_TYPES "it uses GC types, which a snapshot cannot hold"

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
enum { TYPE_V128 = 0x7b, TYPE_F64, TYPE_F32, TYPE_I64, TYPE_I32 };
enum { TYPE_EMPTY = 0x40, FUNCTION_FORM = 0x60, TYPE_EXCEPTION = 0x69, TYPE_FUNCTION = 0x70 };
enum { LIMITS_HAVE_MOST = 1, LIMITS_SHARED = 2, LIMITS_64 = 4, LIMITS_PAGE_SIZE = 8 };
enum { WASM_HEADER_SIZE = 8 };

enum {
    OP_UNREACHABLE = 0x00,
    OP_BLOCK = 0x02,
    OP_LOOP = 0x03,
    OP_IF = 0x04,
    OP_ELSE = 0x05,
    OP_TRY = 0x06,
    OP_CATCH = 0x07,
    OP_THROW = 0x08,
    OP_RETHROW = 0x09,
    OP_THROW_REF = 0x0a,
    OP_END = 0x0b,
    OP_BR = 0x0c,
    OP_BR_IF = 0x0d,
    OP_BR_TABLE = 0x0e,
    OP_RETURN = 0x0f,
    OP_CALL = 0x10,
    OP_CALL_INDIRECT = 0x11,
    OP_RETURN_CALL = 0x12,
    OP_RETURN_CALL_INDIRECT = 0x13,
    OP_DELEGATE = 0x18,
    OP_DROP = 0x1a,
    OP_SELECT = 0x1b,
    OP_TYPED_SELECT = 0x1c,
    OP_TRY_TABLE = 0x1f,
    OP_LOCAL_GET = 0x20,
    OP_LOCAL_SET = 0x21,
    OP_LOCAL_TEE = 0x22,
    OP_GLOBAL_GET = 0x23,
    OP_GLOBAL_SET = 0x24,
    OP_I32_CONST = 0x41,
    OP_I64_CONST = 0x42,
    OP_I32_ADD = 0x6a,
    OP_REF_NULL = 0xd0,
    OP_REF_FUNC = 0xd2
};

static inline bool is_wasm(ortet_span file) {
    return file.length >= WASM_HEADER_SIZE && !memcmp(file.data, WASM_HEADER, WASM_HEADER_SIZE);
}

uint64_t ortet__read_leb(reader *in);
uint64_t ortet__read_signed_leb(reader *in);

/* Both give 0 if they fail. The second reads the length of a list, which the input bounds. */
uint32_t ortet__read_below(reader *in, uint32_t bound);
uint32_t ortet__read_count(reader *in);

static inline ortet_span read_sized(reader *in) {
    return reader_take(in, ortet__read_leb(in));
}

/* Returns the type's first byte. */
uint8_t ortet__skip_type(reader *in);

/* Of a memory or a table. `most` is UINT64_MAX if there is none. */
typedef struct wasm_limits {
    uint8_t flags;
    uint64_t least, most;
} wasm_limits;

wasm_limits ortet__read_limits(reader *in);

/* If a snapshot could not follow it, `obstacle` says why, and the reader may have lost its place.
 */
typedef struct instruction {
    uint8_t opcode;
    ortet_span operands;
    refusal obstacle;
} instruction;

refusal ortet__skip_operands(reader *in, uint8_t opcode);

static inline instruction read_instruction(reader *in) {
    uint8_t opcode = reader_u8(in);
    reader start = *in;
    refusal obstacle = ortet__skip_operands(in, opcode);
    return (instruction){opcode, reader_since(start, in), obstacle};
}

static inline uint64_t first_number(ortet_span operands) {
    reader in = reader_of(operands);
    return ortet__read_leb(&in);
}

static inline bool opens_construct(uint8_t opcode) {
    return opcode == OP_BLOCK || opcode == OP_LOOP || opcode == OP_IF || opcode == OP_TRY_TABLE;
}

static inline bool calls_through_table(uint8_t opcode) {
    return opcode == OP_CALL_INDIRECT || opcode == OP_RETURN_CALL_INDIRECT;
}

/* A constant expression, with its `end`. */
ortet_span ortet__read_expression(reader *in);

/* A reader of a function's instructions, which follow its locals. */
reader ortet__function_code(ortet_span body);

/* The reason why a snapshot could not follow this function body, or NULL. */
refusal ortet__scan_function(ortet_span body);

void ortet__add_leb(buffer *out, uint64_t value);
void ortet__add_signed_leb(buffer *out, int64_t value);
void ortet__add_sized(buffer *out, ortet_span bytes);

static inline bool has_labels(uint8_t opcode) {
    return (opcode >= OP_BR && opcode <= OP_BR_TABLE) || opcode == OP_TRY_TABLE;
}

/* Copies an instruction that has labels, with what `move` gives in place of each. */
void ortet__add_relabelled(buffer *out, instruction each,
                           uint64_t (*move)(void *user, uint64_t label), void *user);

static inline void emit(buffer *out, uint8_t opcode, uint64_t operand) {
    buffer_add_u8(out, opcode);
    ortet__add_leb(out, operand);
}

static inline void emit_copy(buffer *out, instruction each) {
    char *to = ortet__buffer_extend(out, 1 + each.operands.length);
    if (to) {
        *to = (char)each.opcode;
        memcpy(to + 1, each.operands.data, each.operands.length);
    }
}

static inline void emit_constant(buffer *out, uint32_t value) {
    buffer_add_u8(out, OP_I32_CONST);
    ortet__add_signed_leb(out, (int32_t)value);
}

#endif
