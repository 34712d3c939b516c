/* Rewriting the functions of a side module. */
#ifndef ORTET_ENGINE_SIDE_CODE_H
#define ORTET_ENGINE_SIDE_CODE_H

#include "base/buffer.h"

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

typedef struct side_rewriter {
    const side_global *globals;
    const side_call *calls;
    size_t global_count, call_count;
    uint32_t handler_word;
    uint32_t handler_type; /* takes an i32 */
    uint32_t caught_type;  /* gives an i32 and an exnref */
    buffer tries, catches, open, body;
} side_rewriter;

/* Adds a function to a code section: legacy exceptions become try_table, and imports go through
 * memory. Returns the reason for refusing it, or NULL. Lack of memory shows in `out`. */
const char *ortet__side_function(buffer *out, side_rewriter *self, ortet_span function,
                                 uint32_t parameters);

/* Adds the function that takes an import's index. It calls what the import's word names, or else
 * the handler if that is its own `slot`. */
void ortet__side_stand_in(buffer *out, side_rewriter *self, side_call called, uint32_t parameters,
                          uint32_t slot);

void ortet__side_rewriter_free(side_rewriter *self);

#endif
