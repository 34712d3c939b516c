/* wasmtime's C API changes with each major version, and its library has no call that names its own.
 * cmake/check_wasmtime.c includes this too, so it needs nothing else of Ortet. */
#ifndef ORTET_ENGINE_RELEASE_H
#define ORTET_ENGINE_RELEASE_H

#include <stdlib.h>
#include <string.h>
#include <wasmtime.h>

/* The major version of the library that wrote this compiled module, or 0. An ELF header is followed
 * by the engine's section: a zero, and then the version's length and digits. */
static inline long release_of_code(const wasm_byte_vec_t *code) {
    enum { AT = 64 };
    char digits[8] = "";
    if (code->size > AT + 2 + sizeof digits && !code->data[AT] &&
        (unsigned char)code->data[AT + 1] < sizeof digits)
        memcpy(digits, code->data + AT + 2, (unsigned char)code->data[AT + 1]);
    return strtol(digits, NULL, 10);
}

#endif
