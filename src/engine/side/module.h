/* Converting a side module, as in a wheel for Emscripten, into a library of guests/library_abi.h.
 *
 * The input is hostile; wasmtime validates the output. Time and memory grow as its length does. */
#ifndef ORTET_ENGINE_SIDE_MODULE_H
#define ORTET_ENGINE_SIDE_MODULE_H

#include "base/buffer.h"
#include "library_abi.h"

/* Raise this when the code that is made changes. Its use of memory and slots must never. */
#define CONVERTER_VERSION "library-1"

/* A library imports only these, and "__stack_pointer", "__memory_base" and "__table_base". */
#define LIBRARY_IMPORTS "env"
#define MEMORY_EXPORT "memory"
#define TABLE_EXPORT "__indirect_function_table"
#define EXCEPTION_TAG "__cpp_exception"
#define LONGJMP_TAG "__c_longjmp"

/* Adds the library's description, and its module unless `code` is NULL. Only then are instructions
 * looked at. The message of ORTET_BAD_GUEST is a reason that starts with "it". */
ortet_status ortet__side_module_convert(buffer *description, buffer *code, ortet_span wasm,
                                        ortet_error *err);

/* The parts of a description that ortet__side_module_convert has made. */
typedef struct library_view {
    const ortet_library *is;
    const ortet_symbol *imports, *exports, *needed;
    const char *names;
} library_view;

static inline library_view library_view_of(ortet_span description) {
    const ortet_library *is = (const void *)description.data;
    const ortet_symbol *imports = (const void *)(is + 1), *exports = imports + is->imports;
    return (library_view){is, imports, exports, exports + is->exports,
                          description.data + ortet_library_names(is)};
}

#endif
