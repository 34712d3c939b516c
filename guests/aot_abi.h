/* Precompiled guests: what a shared object from guests/aot and the host know of each other.
 *
 * The object is for x86-64-v3. It links no library and has no state of its own. The base of the GS
 * segment is the guest's memory, and all else is in a context at the top of the stack. */
#ifndef ORTET_AOT_ABI_H
#define ORTET_AOT_ABI_H

#include <stddef.h>
#include <stdint.h>

/* Raise this with any change to this file. */
#define ORTET_AOT_VERSION 1

/* The one symbol, an ortet_aot_module. */
#define ORTET_AOT_SYMBOL "ortet_aot"

/* A stack ends at a multiple of ORTET_AOT_STACK_ALIGNMENT, so the stack pointer alone tells where
 * the context is, and whether less than ORTET_AOT_STACK_SIZE is in use. */
#define ORTET_AOT_STACK_ALIGNMENT 0x8000000
#define ORTET_AOT_STACK_SIZE 0x6000000

/* So much beyond the first 4 GiB of the segment must fault. */
#define ORTET_AOT_GUARD 0x2000000

#define ORTET_AOT_GLOBALS 16

enum ortet_aot_trap {
    ORTET_AOT_OOB,
    ORTET_AOT_INT_OVERFLOW,
    ORTET_AOT_DIV_BY_ZERO,
    ORTET_AOT_INVALID_CONVERSION,
    ORTET_AOT_UNREACHABLE,
    ORTET_AOT_NULL_REF,
    ORTET_AOT_UNCAUGHT,
    ORTET_AOT_EXHAUSTION
};

/* A parameter or a result of any type, in its first bytes. */
typedef struct ortet_aot_value {
    uint64_t bits[2];
} ortet_aot_value;

/* A function's type is written as its parameters, a colon and its results. The letters are i, I, f,
 * F and v, for i32, i64, f32, f64 and v128. Types that are equal have one address. */
typedef struct ortet_aot_host {
    void (*trap)(enum ortet_aot_trap cause); /* does not return */
    uint32_t (*call_import)(uint32_t number, const uint64_t *args);
    /* For an indirect call that the object's own table cannot serve. Results replace `values`,
     * which has as many as the type has characters. */
    void (*call_slot)(uint32_t slot, const char *type, ortet_aot_value *values);
    uint32_t (*grow)(uint32_t pages);
    void (*copy)(uint32_t to, uint32_t from, uint32_t length);
    void (*fill)(uint32_t to, uint32_t byte, uint32_t length);
} ortet_aot_host;

typedef struct ortet_aot_exception {
    const void *tag;
    uint32_t size;
    char data[36];
} ortet_aot_exception;

typedef struct ortet_aot_context {
    uint64_t globals[ORTET_AOT_GLOBALS]; /* the mutable ones */
    const size_t *memory_size;
    const ortet_aot_host *host;
    uint32_t slot; /* on its way to `call_slot` */
    void *handler; /* of the innermost try_table, or NULL */
    ortet_aot_exception thrown;
} ortet_aot_context;

typedef struct ortet_aot_import {
    const char *module, *name, *type;
} ortet_aot_import;

typedef struct ortet_aot_export {
    const char *name, *type;
    void (*function)(void);
} ortet_aot_export;

typedef struct ortet_aot_slot {
    void (*function)(void);
    uint64_t type; /* 0 if the slot is empty */
} ortet_aot_slot;

typedef struct ortet_aot_module {
    uint32_t version;
    char module_sha256[65];
    const char *code, *code_end;
    uint32_t least_pages, most_pages;
    uint32_t import_count, export_count, slot_count, global_count;
    const ortet_aot_import *imports;
    const ortet_aot_export *exports;
    const ortet_aot_slot *slots;
    uint64_t globals[ORTET_AOT_GLOBALS]; /* as they start */
    uint8_t global_sizes[ORTET_AOT_GLOBALS];
} ortet_aot_module;

#endif
