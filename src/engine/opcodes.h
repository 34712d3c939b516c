/* The types and instructions that rewriting a module needs by name. */
#ifndef ORTET_ENGINE_OPCODES_H
#define ORTET_ENGINE_OPCODES_H

#include "engine/scan.h"

enum { TYPE_V128 = 0x7b, TYPE_F32 = 0x7d, TYPE_I64 = 0x7e, TYPE_FUNCTION = 0x70 };
enum { TYPE_EXCEPTION = 0x69, TYPE_EMPTY = 0x40 };

enum {
    OP_UNREACHABLE = 0x00,
    OP_BLOCK = 0x02,
    OP_LOOP = 0x03,
    OP_IF = 0x04,
    OP_ELSE = 0x05,
    OP_THROW = 0x08,
    OP_THROW_REF = 0x0a,
    OP_BR = 0x0c,
    OP_BR_IF = 0x0d,
    OP_BR_TABLE = 0x0e,
    OP_RETURN = 0x0f,
    OP_CALL = 0x10,
    OP_CALL_INDIRECT = 0x11,
    OP_RETURN_CALL = 0x12,
    OP_RETURN_CALL_INDIRECT = 0x13,
    OP_DROP = 0x1a,
    OP_SELECT = 0x1b,
    OP_TYPED_SELECT = 0x1c,
    OP_TRY_TABLE = 0x1f,
    OP_LOCAL_GET = 0x20,
    OP_LOCAL_SET = 0x21,
    OP_LOCAL_TEE = 0x22,
    OP_GLOBAL_GET = 0x23,
    OP_GLOBAL_SET = 0x24,
    OP_I32_ADD = 0x6a,
    OP_REF_NULL = 0xd0,
    OP_REF_FUNC = 0xd2
};

#endif
