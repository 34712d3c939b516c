/* A module's sections, read into lists; and writing it again with other entries.
 *
 * The input is hostile. Reading checks only that it is well formed and that each function has a
 * type and a body. Every span points into the input. */
#ifndef ORTET_ENGINE_OUTLINE_H
#define ORTET_ENGINE_OUTLINE_H

#include "base/arena.h"
#include "engine/scan.h"

/* Its value types as they are written, most in one byte each. A GC type has none. */
typedef struct wasm_type {
    ortet_span parameters, results;
    uint32_t parameter_count;
} wasm_type;

typedef struct wasm_import {
    ortet_span module, name;
    uint8_t kind;
    ortet_span description; /* all that follows the kind */
    uint32_t type;          /* the index of a function's or a tag's; the first byte of others' */
    wasm_limits limits;     /* of a memory or a table */
} wasm_import;

typedef struct wasm_function {
    uint32_t type;
    ortet_span body; /* empty if it is imported */
} wasm_function;

typedef struct wasm_global {
    uint8_t type; /* its first byte */
    bool is_number, is_mutable;
    ortet_span value; /* an expression; empty if it is imported */
} wasm_global;

typedef struct wasm_export {
    ortet_span name;
    uint8_t kind;
    uint32_t index; /* in range, for a function or a global */
} wasm_export;

typedef struct wasm_segment {
    ortet_span place; /* an expression; empty if the segment is passive */
    bool is_constant; /* that is a single number, which is `address` */
    uint64_t memory, address;
    ortet_span bytes;
} wasm_segment;

/* Among functions, memories and globals the imported ones come first, as in their numbering. */
typedef struct outline {
    ortet_span sections[SECTION_KINDS];
    wasm_type *types;
    wasm_import *imports;
    wasm_function *functions;
    wasm_limits *memories;
    wasm_global *globals;
    wasm_export *exports;
    wasm_segment *segments;
    uint32_t type_count, import_count, function_count, memory_count, global_count, export_count;
    uint32_t segment_count, imported_functions;
    uint32_t start; /* the function, if there is such a section */
    bool has_gc_types;
    arena memory;
    bool lacks_memory;
    buffer added[SECTION_KINDS];
    uint32_t added_counts[SECTION_KINDS];
} outline;

/* Of the custom sections it keeps only that named `custom`, which may be NULL. The caller frees
 * `out` either way, and looks at the result of that before it reports a refusal. */
refusal ortet__outline_read(outline *out, ortet_span wasm, const char *custom);

/* True if anything that was done with it failed for lack of memory. */
bool ortet__outline_free(outline *self);

/* A zeroed array that lasts as long as the outline. NULL for lack of memory. */
void *ortet__outline_array(outline *self, size_t count, size_t each);

/* A reader of a section's entries, of which there are none if it is absent. */
reader ortet__outline_entries(uint32_t *count, const outline *self, uint8_t id);

/* The reason why a snapshot could not follow the module's code, or NULL. */
refusal ortet__outline_scan(const outline *self);

/* ---- Editing. It changes what is written, and leaves the lists as they were read. */

/* Leaves the section with none of its own entries. */
static inline void outline_empty(outline *self, uint8_t id) {
    self->sections[id] = (ortet_span){"\0", 1};
}

/* Returns where to write one more entry. A table, memory or tag goes before the module's own, where
 * an imported one has its number. Any other entry goes after them. */
static inline buffer *outline_add(outline *self, uint8_t id) {
    self->added_counts[id]++;
    return &self->added[id];
}

/* Returns where to write the import's description. */
buffer *ortet__outline_import(outline *self, ortet_span module, ortet_span name, uint8_t kind);
void ortet__outline_export(outline *self, ortet_span name, uint8_t kind, uint64_t index);

/* Adds a function's body, and frees that. */
void ortet__outline_code(outline *self, buffer *body);

/* Writes the module without its start section, and without its data unless it `keeps_data`. */
void ortet__outline_write(buffer *out, outline *self, bool keeps_data);

#endif
