/* Rewriting the functions of a side module. */
#ifndef ORTET_ENGINE_SIDE_CODE_H
#define ORTET_ENGINE_SIDE_CODE_H

#include "engine/scan.h"

/* All the globals of a library, which it imports. */
enum { STACK_POINTER, MEMORY_BASE, TABLE_BASE, NO_BASE };

/* What a global of the input has become. */
typedef struct side_global {
    enum { GLOBAL_CONSTANT, GLOBAL_WORD, GLOBAL_STACK_POINTER } kind;
    uint32_t base;  /* that is added to a constant */
    uint32_t value; /* or else the word's offset in the library's memory */
} side_global;

/* An imported function. */
typedef struct side_call {
    uint32_t type, word;
} side_call;

typedef struct side_imports {
    side_global *globals;
    side_call *calls;
    uint32_t global_count, call_count;
    side_call handler;    /* takes an i32 */
    uint32_t caught_type; /* gives an i32 and an exnref */
} side_imports;

/* Writes a function's body: legacy exceptions become try_table, and imports go through memory. Lack
 * of memory shows in `out`. */
refusal ortet__side_function(buffer *out, const side_imports *imports, ortet_span body,
                             uint32_t parameters);

/* Writes the function that takes an import's index. It calls what the import's word names, or else
 * the handler if that is its own `slot`. */
void ortet__side_stand_in(buffer *out, const side_imports *imports, side_call called,
                          uint32_t parameters, uint32_t slot);

#endif
