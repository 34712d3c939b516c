/* What the files that make an unwindable module share. */
#ifndef ORTET_ENGINE_UNWIND_PRIVATE_H
#define ORTET_ENGINE_UNWIND_PRIVATE_H

#include "engine/outline.h"
#include "engine/unwind/unwind.h"

/* The variant's two imports come after the module's own. */
enum { ADDED_IMPORTS = 2 };

static inline uint64_t moved_function(const outline *module, uint64_t index) {
    return index < module->imported_functions ? index : index + ADDED_IMPORTS;
}

/* ---- effects.c */

/* What an instruction takes from the operand stack, and how many of which type it leaves. */
typedef struct effect {
    uint8_t taken, given, type;
} effect;

/* For an instruction whose types follow from its opcode. `operands` are not consumed. False for any
 * other. */
bool ortet__effect_of(effect *out, uint8_t opcode, reader operands);

/* ---- code.c */

/* Copies instructions in which only the numbers of functions change. */
void ortet__unwind_copy(buffer *out, const outline *module, ortet_span code);

/* Replaces the bodies of the module's functions. */
refusal ortet__unwind_functions(outline *module);

#endif
