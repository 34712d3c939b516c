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

static void skip_catches(reader *in) {
    for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--) {
        bool names_tag = reader_u8(in) < 2;
        skip_numbers(in, names_tag ? 2 : 1);
    }
}

static void skip_vector_operands(reader *in) {
    uint64_t code = ortet__read_leb(in);
    bool lane_access = code >= 84 && code <= 91;
    if (code <= 11 || code == 92 || code == 93 || lane_access)
        skip_numbers(in, 2);
    if (code == 12 || code == 13) /* v128.const, shuffle */
        (void)reader_take(in, 16);
    if ((code >= 21 && code <= 34) || lane_access)
        (void)reader_u8(in);
}

static const char *skip_bulk_operands(reader *in) {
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
    if (opcode == 0x11 || opcode == 0x13 || (opcode >= 0x28 && opcode <= 0x3e))
        return 2; /* indirect calls, loads and stores */
    return opcode == 0x08 || opcode == 0x0c || opcode == 0x0d || opcode == 0x10 || opcode == 0x12 ||
           opcode == 0x14 || opcode == 0x15 || (opcode >= 0x20 && opcode <= 0x25) ||
           (opcode >= 0x3f && opcode <= 0x42) || opcode == 0xd0 || opcode == 0xd2 ||
           opcode == 0xd5 || opcode == 0xd6;
}

const char *ortet__skip_operands(reader *in, uint8_t opcode) {
    switch (opcode) {
    case 0x02: /* block */
    case 0x03: /* loop */
    case 0x04: /* if */
        (void)ortet__skip_type(in);
        return NULL;
    case 0x06: /* try */
        return "it uses the legacy encoding of exceptions";
    case 0x0e: /* br_table */
        skip_numbers(in, ortet__read_leb(in) + 1);
        return NULL;
    case 0x1c: /* select */
        for (uint64_t left = ortet__read_leb(in); left > 0 && !in->failed; left--)
            (void)ortet__skip_type(in);
        return NULL;
    case 0x1f: /* try_table */
        (void)ortet__skip_type(in);
        skip_catches(in);
        return NULL;
    case 0x26: /* table.set */
        return CHANGES_TABLE;
    case 0x43: /* f32.const */
    case 0x44: /* f64.const */
        (void)reader_take(in, opcode == 0x43 ? 4 : 8);
        return NULL;
    case 0xfb:
        return "it uses GC types, which a snapshot cannot hold";
    case 0xfc:
        return skip_bulk_operands(in);
    case 0xfd:
        skip_vector_operands(in);
        return NULL;
    case 0xfe:
        return "it uses atomic instructions, which are for threads";
    default:
        skip_numbers(in, operand_count(opcode));
        return NULL;
    }
}

void ortet__skip_expression(reader *in) {
    for (uint8_t opcode; (opcode = reader_u8(in)) != OP_END && !in->failed;)
        if (ortet__skip_operands(in, opcode))
            in->failed = true;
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
    for (uint64_t groups = ortet__read_leb(&in); groups > 0 && !in.failed; groups--) {
        skip_numbers(&in, 1);
        (void)ortet__skip_type(&in);
    }
    return in;
}

const char *ortet__scan_function(ortet_span body) {
    reader in = ortet__function_code(body);
    const char *reason = NULL;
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

void ortet__add_name(buffer *out, ortet_span name) {
    ortet__add_leb(out, name.length);
    ortet__buffer_add(out, name.data, name.length);
}

void ortet__add_export(buffer *out, const char *name, uint8_t kind, uint64_t index) {
    ortet__add_name(out, ortet_text(name));
    buffer_add_u8(out, kind);
    ortet__add_leb(out, index);
}

void ortet__add_section(buffer *out, uint8_t id, const ortet_span *parts, size_t count) {
    buffer_add_u8(out, id);
    ortet__add_leb(out, total_length(parts, count));
    for (size_t i = 0; i < count; i++)
        ortet__buffer_add(out, parts[i].data, parts[i].length);
}

bool ortet__find_sections(ortet_span out[SECTION_KINDS], ortet_span wasm, const char *custom) {
    reader in = reader_of(wasm);
    (void)reader_take(&in, WASM_HEADER_SIZE);
    while (in.left) {
        uint8_t id = reader_u8(&in);
        ortet_span body = read_sized(&in);
        reader named = reader_of(body);
        if (in.failed || id >= SECTION_KINDS || (id != SECTION_CUSTOM && out[id].data))
            return false;
        if (id != SECTION_CUSTOM || (custom && span_equals(read_sized(&named), custom)))
            out[id] = body;
    }
    return is_wasm(wasm);
}

void ortet__edit_export(wasm_edit *self, const char *name, uint8_t kind, uint64_t index) {
    ortet__add_export(&self->added[SECTION_EXPORT], name, kind, index);
    self->counts[SECTION_EXPORT]++;
}

static void add_longer_section(buffer *out, const wasm_edit *self, uint8_t id) {
    reader own = reader_of(self->sections[id]);
    buffer count = {0};
    ortet__add_leb(&count, ortet__read_leb(&own) + self->counts[id]);
    ortet_span added = buffer_span(&self->added[id]), rest = {own.at, own.left};
    bool is_last = id == SECTION_EXPORT;
    ortet_span parts[] = {buffer_span(&count), is_last ? rest : added, is_last ? added : rest};
    ortet__add_section(out, id, parts, COUNT_OF(parts));
    out->failed |= count.failed || self->added[id].failed;
    ortet__buffer_free(&count);
}

void ortet__edit_write(buffer *out, wasm_edit *self, bool keeps_data) {
    static const uint8_t order[] = {
        SECTION_TYPE, SECTION_IMPORT, SECTION_FUNCTION, SECTION_TABLE,   SECTION_MEMORY,
        SECTION_TAG,  SECTION_GLOBAL, SECTION_EXPORT,   SECTION_ELEMENT, SECTION_DATA_COUNT,
        SECTION_CODE, SECTION_DATA,   SECTION_CUSTOM};
    if (!keeps_data)
        self->sections[SECTION_DATA] = self->sections[SECTION_DATA_COUNT] = (ortet_span){0};
    ortet__buffer_add(out, WASM_HEADER, WASM_HEADER_SIZE);
    for (const uint8_t *id = order; id < order + COUNT_OF(order); id++) {
        if (self->counts[*id])
            add_longer_section(out, self, *id);
        else if (self->sections[*id].data)
            ortet__add_section(out, *id, &self->sections[*id], 1);
    }
}

void ortet__edit_free(wasm_edit *self) {
    for (size_t i = 0; i < SECTION_KINDS; i++)
        ortet__buffer_free(&self->added[i]);
}
