/* Reading and rewriting a plain module: a user's own, which may use all that wasm has.
 *
 * A memory, table or tag that it imports becomes its own, and a start function becomes an export.
 * If all its state can be saved, its data moves to the host and its mutable globals are exported,
 * as for a guest. The input is hostile, and is to be validated apart from this. */
#ifndef ORTET_ENGINE_PLAIN_READ_H
#define ORTET_ENGINE_PLAIN_READ_H

#include "base/arena.h"
#include "engine/prepare.h"

/* The number of a mutable global follows, counted from 0. */
#define PLAIN_GLOBAL_EXPORT "ortet.global."

/* The most parameters, and the most results, of a function that crosses to the host. */
enum { MAX_PLAIN_VALUES = 64 };

typedef struct plain_function {
    ortet_function shown; /* first, so that a pointer to it leads here */
    uint32_t index;       /* among the imports, or the exports */
    uint32_t parameter_count, result_count;
    bool has_references, returns_vector;
    bool can_cross; /* all its types can, and there are not too many */
} plain_function;

typedef struct plain_shape {
    prepared module;         /* `memory_size` is that of the first memory */
    plain_function *imports; /* in the module's order */
    plain_function *exports; /* in order of name; the start function is START_EXPORT */
    uint32_t import_count, export_count;
    uint32_t memory_count, table_count, global_count; /* the last: those that a snapshot holds */
    uint64_t all_memory;                              /* bytes that its memories start with */
    bool has_memory64;
    const char *unsaveable; /* why it cannot be forked, or NULL */
    buffer unlinkable;      /* names an import that no host can give; or empty */
    arena memory;           /* of the functions, and their names and types */
} plain_shape;

/* The segments point into `wasm`. The caller frees `out` either way. */
ortet_status ortet__plain_read(plain_shape *out, ortet_span wasm, ortet_error *err);
void ortet__plain_shape_free(plain_shape *self);

/* The module for signal-free code, which lacks wasmtime's Spectre guard on tables: here each index
 * is first cut down to the table's size, with no branch. Only for a module that can be saved. */
void ortet__plain_clamp_tables(buffer *out, const plain_shape *self);

/* NULL if there is none. */
const plain_function *ortet__plain_export(const plain_shape *self, const char *name);

#endif
