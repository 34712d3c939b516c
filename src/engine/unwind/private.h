/* What the files that make an unwindable module share. */
#ifndef ORTET_ENGINE_UNWIND_PRIVATE_H
#define ORTET_ENGINE_UNWIND_PRIVATE_H

#include "engine/opcodes.h"
#include "engine/unwind/unwind.h"

/* The variant's two imports come after the module's own. */
enum { ADDED_IMPORTS = 2 };

/* Each type is one byte. */
typedef struct signature {
    ortet_span parameters, results;
} signature;

typedef struct function_entry {
    uint32_t type;
    bool may_park; /* it is an import, or has a site */
    ortet_span body;
} function_entry;

typedef struct module_outline {
    buffer types;     /* of signature */
    buffer functions; /* of function_entry, imports first */
    buffer globals;   /* a type for each */
    uint32_t import_count;
    uint32_t own_entries; /* of a table that can grow, where the rest are libraries'; or 0 */
} module_outline;

static inline const signature *outline_type(const module_outline *self, uint64_t index) {
    const signature *all = (const void *)self->types.data;
    return index < self->types.length / sizeof *all ? &all[index] : NULL;
}

static inline function_entry *outline_function(const module_outline *self, uint64_t index) {
    function_entry *all = (void *)self->functions.data;
    return index < self->functions.length / sizeof *all ? &all[index] : NULL;
}

static inline uint64_t moved_function(const module_outline *self, uint64_t index) {
    return index < self->import_count ? index : index + ADDED_IMPORTS;
}

static inline bool opens_construct(uint8_t opcode) {
    return opcode == OP_BLOCK || opcode == OP_LOOP || opcode == OP_IF || opcode == OP_TRY_TABLE;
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

/* Clears `may_park` where it can. False for lack of memory. */
bool ortet__find_parking_functions(module_outline *module);

/* Adds the body of function `index`, without its size. Returns the reason for refusing the module,
 * or NULL. */
const char *ortet__rewrite_function(buffer *out, const module_outline *module, uint32_t index);

#endif
