/* Fails unless wasmtime's headers and library are of one major version. */
#include <stdio.h>

#include "../src/engine/release.h"

int main(void) {
    static const uint8_t empty[] = {0, 'a', 's', 'm', 1, 0, 0, 0};
    wasmtime_module_t *module = NULL;
    wasm_byte_vec_t code = {0};
    if (!wasmtime_module_new(wasm_engine_new(), empty, sizeof empty, &module))
        (void)wasmtime_module_serialize(module, &code);
    long release = release_of_code(&code);
    (void)printf("the headers are of wasmtime %s, and the library is of %ld", WASMTIME_VERSION,
                 release);
    return release != WASMTIME_VERSION_MAJOR;
}
