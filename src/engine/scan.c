#include "engine/scan.h"

#define CHANGES_TABLE "it changes a table, which a snapshot cannot hold; link it statically"

static uint64_t read_number(reader *in, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = reader_u8(in);
        value |= (uint64_t)(byte & 127) << shift;
        if (byte & 128)
            continue;
        if (is_signed && (byte & 64) && shift < 57)
            value |= UINT64_MAX << (shift + 7);
        return value;
    }
    in->failed = true;
    return 0;
}

uint64_t ortet__read_leb(reader *in) {
    return read_number(in, false);
}

uint64_t ortet__read_signed_leb(reader *in) {
    return read_number(in, true);
}

uint32_t ortet__read_below(reader *in, uint32_t bound) {
    uint64_t number = ortet__read_leb(in);
    in->failed |= number >= bound;
    return in->failed ? 0 : (uint32_t)number;
}

uint32_t ortet__read_count(reader *in) {
    return ortet__read_below(in, in->left < UINT32_MAX ? (uint32_t)in->left : UINT32_MAX);
}

static void skip_numbers(reader *in, uint64_t count) {
    for (; count > 0 && !in->failed; count--)
        (void)ortet__read_leb(in);
}

/* Also skips a block's type, which may be an index. */
uint8_t ortet__skip_type(reader *in) {
    enum { NULLABLE_REFERENCE = 0x63, REFERENCE = 0x64 };
    uint8_t first = reader_u8(in);
    skip_numbers(in, first == NULLABLE_REFERENCE || first == REFERENCE || first > 127);
    return first;
}

static bool names_tag(uint8_t clause) {
    return clause < 2;
}

/* Flags, a memory if they say so, and an offset. Even the only memory may be named. */
static void skip_access(reader *in) {
    enum { NAMES_MEMORY = 0x40 };
    skip_numbers(in, ortet__read_leb(in) & NAMES_MEMORY ? 2 : 1);
}

static void skip_vector_operands(reader *in) {
    uint64_t code = ortet__read_leb(in);
    bool lane_access = code >= 84 && code <= 91;
    if (code <= 11 || code == 92 || code == 93 || lane_access)
        skip_access(in);
    if (code == 12 || code == 13) /* v128.const, shuffle */
        (void)reader_take(in, 16);
    if ((code >= 21 && code <= 34) || lane_access)
        (void)reader_u8(in);
}

static refusal skip_bulk_operands(reader *in) {
    switch (ortet__read_leb(in)) {
    case 8: /* memory.init */
    case 9: /* data.drop */
        return "it uses a passive data segment, whose state a snapshot cannot hold";
    case 12: /* table.init */
    case 13: /* elem.drop */
    case 14: /* table.copy */
    case 15: /* table.grow */
    case 17: /* table.fill */
        return CHANGES_TABLE;
    case 10: /* memory.copy */
        skip_numbers(in, 2);
        return NULL;
    case 11: /* memory.fill */
    case 16: /* table.size */
        skip_numbers(in, 1);
        return NULL;
    default:
        return NULL;
    }
}

/* How many plain numbers follow the opcode. */
static uint64_t operand_count(uint8_t opcode) {
    if (calls_through_table(opcode))
        return 2;
    return (opcode >= OP_CATCH && opcode <= OP_RETHROW) || opcode == OP_BR || opcode == OP_BR_IF ||
           opcode == OP_CALL || opcode == OP_RETURN_CALL || opcode == 0x14 || opcode == 0x15 ||
           opcode == OP_DELEGATE || (opcode >= OP_LOCAL_GET && opcode <= 0x25) ||
           (opcode >= 0x3f && opcode <= OP_I64_CONST) || opcode == OP_REF_NULL ||
           opcode == OP_REF_FUNC || opcode == 0xd5 || opcode == 0xd6;
}

refusal ortet__skip_operands(reader *in, uint8_t opcode) {
    switch (opcode) {
    case OP_BLOCK:
    case OP_LOOP:
    case OP_IF:
    case OP_TRY:
        (void)ortet__skip_type(in);
        return opcode == OP_TRY ? "it uses the legacy encoding of exceptions" : NULL;
    case OP_BR_TABLE:
        skip_numbers(in, (uint64_t)ortet__read_count(in) + 1);
        return NULL;
    case OP_TYPED_SELECT:
        for (uint32_t left = ortet__read_count(in); left > 0; left--)
            (void)ortet__skip_type(in);
        return NULL;
    case OP_TRY_TABLE:
        (void)ortet__skip_type(in);
        for (uint32_t left = ortet__read_count(in); left > 0; left--)
            skip_numbers(in, names_tag(reader_u8(in)) ? 2 : 1);
        return NULL;
    case 0x26: /* table.set */
        return CHANGES_TABLE;
    case 0x43: /* f32.const */
    case 0x44: /* f64.const */
        (void)reader_take(in, opcode == 0x43 ? 4 : 8);
        return NULL;
    case 0xfb:
        return HAS_GC_TYPES;
    case 0xfc:
        return skip_bulk_operands(in);
    case 0xfd:
        skip_vector_operands(in);
        return NULL;
    case 0xfe:
        return "it uses atomic instructions, which are for threads";
    default:
        if (opcode >= 0x28 && opcode <= 0x3e) /* loads and stores */
            skip_access(in);
        else
            skip_numbers(in, operand_count(opcode));
        return NULL;
    }
}

ortet_span ortet__read_expression(reader *in) {
    enum { GC_PREFIX = 0xfb, ARRAY_NEW_FIXED = 8 };
    reader start = *in;
    for (uint8_t opcode; (opcode = reader_u8(in)) != OP_END && !in->failed;) {
        if (opcode == GC_PREFIX) { /* those that make an object name its type */
            uint64_t code = ortet__read_leb(in);
            skip_numbers(in, code == ARRAY_NEW_FIXED ? 2 : code < ARRAY_NEW_FIXED);
        } else if (ortet__skip_operands(in, opcode)) {
            in->failed = true;
        }
    }
    return reader_since(start, in);
}

wasm_limits ortet__read_limits(reader *in) {
    wasm_limits limits = {.flags = reader_u8(in)};
    limits.least = ortet__read_leb(in);
    limits.most = limits.flags & LIMITS_HAVE_MOST ? ortet__read_leb(in) : UINT64_MAX;
    skip_numbers(in, (limits.flags & LIMITS_PAGE_SIZE) != 0);
    return limits;
}

reader ortet__function_code(ortet_span body) {
    reader in = reader_of(body);
    for (uint32_t groups = ortet__read_count(&in); groups > 0; groups--) {
        skip_numbers(&in, 1);
        (void)ortet__skip_type(&in);
    }
    return in;
}

refusal ortet__scan_function(ortet_span body) {
    reader in = ortet__function_code(body);
    refusal reason = NULL;
    while (in.left && !in.failed && !reason)
        reason = ortet__skip_operands(&in, reader_u8(&in));
    return in.failed ? "it has a malformed function" : reason;
}

void ortet__add_leb(buffer *out, uint64_t value) {
    for (; value > 127; value >>= 7)
        buffer_add_u8(out, (uint8_t)(value | 128));
    buffer_add_u8(out, (uint8_t)value);
}

void ortet__add_signed_leb(buffer *out, int64_t value) {
    for (; value < -64 || value > 63; value = (value - (value & 127)) / 128)
        buffer_add_u8(out, (uint8_t)(value | 128));
    buffer_add_u8(out, (uint8_t)(value & 127));
}

void ortet__add_sized(buffer *out, ortet_span bytes) {
    ortet__add_leb(out, bytes.length);
    buffer_add_span(out, bytes);
}

void ortet__add_relabelled(buffer *out, instruction each,
                           uint64_t (*move)(void *user, uint64_t label), void *user) {
    bool has_clauses = each.opcode == OP_TRY_TABLE;
    reader start = reader_of(each.operands), in = start;
    if (has_clauses)
        (void)ortet__skip_type(&in);
    buffer_add_u8(out, each.opcode);
    buffer_add_span(out, reader_since(start, &in));
    if (has_clauses || each.opcode == OP_BR_TABLE)
        ortet__add_leb(out, ortet__read_leb(&in));
    while (in.left) {
        if (has_clauses) {
            uint8_t clause = reader_u8(&in);
            buffer_add_u8(out, clause);
            if (names_tag(clause))
                ortet__add_leb(out, ortet__read_leb(&in));
        }
        ortet__add_leb(out, move(user, ortet__read_leb(&in)));
    }
}
