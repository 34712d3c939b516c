/* What numeric, memory and vector instructions do to the operand stack. */
#include "engine/unwind/private.h"

/* It holds for the opcodes after the previous row's, up to `last`. */
typedef struct row {
    uint16_t last;
    effect does;
} row;

/* clang-format off */
#define I32(taken) {taken, 1, TYPE_I32}
#define I64(taken) {taken, 1, TYPE_I64}
#define F32(taken) {taken, 1, TYPE_F32}
#define F64(taken) {taken, 1, TYPE_F64}
#define V128(taken) {taken, 1, TYPE_V128}
#define NOTHING(taken) {taken, 0, TYPE_EMPTY}
#define UNKNOWN {0, 0, 0}

static const row plain[] = {
    {0x00, UNKNOWN}, {0x01, NOTHING(0)}, {0x19, UNKNOWN}, {0x1a, NOTHING(1)}, {0x20, UNKNOWN},
    {0x21, NOTHING(1)}, {0x22, NOTHING(0)}, {0x23, UNKNOWN}, {0x24, NOTHING(1)}, {0x27, UNKNOWN},
    /* Loads, stores, the memory's size and constants. */
    {0x28, I32(1)}, {0x29, I64(1)}, {0x2a, F32(1)}, {0x2b, F64(1)}, {0x2f, I32(1)}, {0x35, I64(1)},
    {0x3e, NOTHING(2)}, {0x3f, I32(0)}, {0x40, I32(1)},
    {0x41, I32(0)}, {0x42, I64(0)}, {0x43, F32(0)}, {0x44, F64(0)},
    /* Comparisons and arithmetic. */
    {0x45, I32(1)}, {0x4f, I32(2)}, {0x50, I32(1)}, {0x66, I32(2)}, {0x69, I32(1)}, {0x78, I32(2)},
    {0x7b, I64(1)}, {0x8a, I64(2)}, {0x91, F32(1)}, {0x98, F32(2)}, {0x9f, F64(1)}, {0xa6, F64(2)},
    /* Conversions. */
    {0xab, I32(1)}, {0xb1, I64(1)}, {0xb6, F32(1)}, {0xbb, F64(1)}, {0xbc, I32(1)}, {0xbd, I64(1)},
    {0xbe, F32(1)}, {0xbf, F64(1)}, {0xc1, I32(1)}, {0xc4, I64(1)},
    {0xd0, UNKNOWN}, {0xd1, I32(1)}, {0xd2, {0, 1, TYPE_FUNCTION}}};

static const row bulk[] = {
    {3, I32(1)}, {7, I64(1)}, {9, UNKNOWN}, {11, NOTHING(3)}, {15, UNKNOWN}, {16, I32(0)},
    {18, UNKNOWN}, {20, {4, 2, TYPE_I64}}, {22, {2, 2, TYPE_I64}}};

static const row vector[] = {
    {10, V128(1)}, {11, NOTHING(2)}, {12, V128(0)}, {14, V128(2)}, {20, V128(1)},
    /* Lanes. */
    {22, I32(1)}, {23, V128(2)}, {25, I32(1)}, {26, V128(2)}, {27, I32(1)}, {28, V128(2)},
    {29, I64(1)}, {30, V128(2)}, {31, F32(1)}, {32, V128(2)}, {33, F64(1)},
    /* Comparisons, bits, and loads and stores of lanes. */
    {76, V128(2)}, {77, V128(1)}, {81, V128(2)}, {82, V128(3)}, {83, I32(1)}, {87, V128(2)},
    {91, NOTHING(2)},
    /* Arithmetic and conversions. */
    {98, V128(1)}, {100, I32(1)}, {102, V128(2)}, {106, V128(1)}, {115, V128(2)}, {117, V128(1)},
    {121, V128(2)}, {122, V128(1)}, {123, V128(2)}, {129, V128(1)}, {130, V128(2)}, {132, I32(1)},
    {134, V128(2)}, {138, V128(1)}, {147, V128(2)}, {148, V128(1)}, {159, V128(2)}, {162, V128(1)},
    {164, I32(1)}, {170, V128(1)}, {191, V128(2)}, {194, V128(1)}, {196, I32(1)}, {202, V128(1)},
    {223, V128(2)}, {227, V128(1)}, {235, V128(2)}, {239, V128(1)}, {247, V128(2)}, {255, V128(1)},
    /* The relaxed instructions. */
    {256, V128(2)}, {260, V128(1)}, {268, V128(3)}, {274, V128(2)}, {275, V128(3)}};
/* clang-format on */

static bool look_up(effect *out, const row *rows, size_t count, uint64_t code) {
    for (size_t i = 0; i < count; i++)
        if (code <= rows[i].last) {
            *out = rows[i].does;
            return out->type;
        }
    return false;
}

bool ortet__effect_of(effect *out, uint8_t opcode, reader operands) {
    enum { BULK_PREFIX = 0xfc, VECTOR_PREFIX = 0xfd };
    if (opcode == BULK_PREFIX)
        return look_up(out, bulk, COUNT_OF(bulk), ortet__read_leb(&operands));
    if (opcode == VECTOR_PREFIX)
        return look_up(out, vector, COUNT_OF(vector), ortet__read_leb(&operands));
    return look_up(out, plain, COUNT_OF(plain), opcode);
}
