/* Native libraries: what a guest needs to load side modules of WebAssembly's dynamic linking.
 *
 * The host rewrites a side module so that its code holds no state and names no symbol. Each of its
 * imports and mutable globals becomes a word of an offset table in linear memory, which the guest
 * fills. So all that the host adds to a process is functions, at the end of its table.
 *
 * Such a guest exports "memory" and a growable "__indirect_function_table", and its first mutable
 * global is the stack pointer. Stored processes hold libraries laid out as described here. */
#ifndef ORTET_LIBRARY_ABI_H
#define ORTET_LIBRARY_ABI_H

#include "abi.h"

#define ORTET_MAX_LIBRARIES 1024u /* that one sandbox may open */
#define ORTET_NO_SLOT 0xffffffffu

enum ortet_symbol_kind {
    ORTET_SYMBOL_CALLED, /* an import; `value` is the slot of a stand-in, for one that is absent */
    ORTET_SYMBOL_FUNCTION, /* of an export, `value` is its slot */
    ORTET_SYMBOL_DATA,     /* of an export, `value` is its offset in the library's memory */
    /* Words that have no name, and start as `value`; or as that from the library's memory, or from
     * its first slot. */
    ORTET_SYMBOL_NUMBER,
    ORTET_SYMBOL_OWN_DATA,
    ORTET_SYMBOL_OWN_SLOT,
    /* The first word. A stand-in calls this function with the address of its own word. */
    ORTET_SYMBOL_HANDLER
};

typedef struct ortet_symbol {
    uint32_t name; /* an offset in the names, each of which ends with a NUL */
    uint16_t kind, is_weak;
    uint32_t value;
} ortet_symbol;

typedef struct ortet_segment {
    uint32_t offset, size; /* in the library's memory */
} ortet_segment;

/* A description is this header and then, with no padding:
 *
 *   ortet_symbol   imports, one for each word of the offset table
 *   ortet_symbol   exports, sorted by name
 *   ortet_symbol   the libraries that it needs, and then the folders in which to look for them
 *   ortet_segment  segments
 *   uint8_t        for each slot, how many parameters its function has
 *   char           names
 *   char           the contents of each segment */
typedef struct ortet_library {
    uint32_t memory_size,
        alignment; /* the memory starts as zeros, and ends with the offset table */
    uint32_t offset_table;
    uint32_t imports, exports, needed, folders, segments, slots, names_size;
    uint32_t initializers[3]; /* slots to call in turn once the offset table is full */
} ortet_library;

static inline uint64_t ortet_library_symbols(const ortet_library *self) {
    return (uint64_t)self->imports + self->exports + self->needed + self->folders;
}

/* Where the names start in the description. */
static inline uint64_t ortet_library_names(const ortet_library *self) {
    return sizeof *self + ortet_library_symbols(self) * sizeof(ortet_symbol) +
           (uint64_t)self->segments * sizeof(ortet_segment) + self->slots;
}

#ifdef __wasm__
/* Returns the sandbox's number for the library in the file at an absolute path, or a negated WASI
 * errno. Equal files have the same number. EPERM says that the host did not give the sandbox that
 * library; from then on it has it, wherever the file goes. */
ORTET_IMPORT(library_open) int32_t ortet_library_open(const char *path, uint32_t length);

/* Copies a part of the library's description. A part that is not there traps. */
ORTET_IMPORT(library_read)
void ortet_library_read(uint32_t number, uint32_t offset, void *to, uint32_t length);

/* Adds its functions to the process's table, once. They take `memory` for their own. Returns the
 * first slot, or a negated WASI errno. */
ORTET_IMPORT(library_link) int32_t ortet_library_link(uint32_t number, void *memory);

/* Traps, with this text as the cause. */
ORTET_IMPORT(library_trap) _Noreturn void ortet_library_trap(const char *text, uint32_t length);
#endif

#endif
