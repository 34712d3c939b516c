/* What the interpreter offers to native libraries; see guests/python/symbols.py. */
#ifndef ORTET_PYTHON_SYMBOLS_H
#define ORTET_PYTHON_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct native_symbol {
    const char *name;
    const void *address;
    bool is_only_ours; /* its flags or structs are not Emscripten's */
} native_symbol;

/* Generated, and sorted by name. */
extern const native_symbol native_symbols[];
extern const size_t native_symbol_count;

/* Each ends with zeros. A wheel's library gets these in place of those above; one that was built
 * against this interpreter's own headers does not. The builder finds the names by the macros. */
extern const native_symbol api314_symbols[], emscripten_symbols[];

#define OFFER(name) {#name, (const void *)&(name)}
#define OFFER_AS(name, ours) {#name, (const void *)&(ours)}
#define OFFER_SHIM(name) {#name, (const void *)&shim_##name}

/* dlopen and the rest. */
void *native_dlopen(const char *path, int flags);
void *native_dlsym(void *handle, const char *name);
int native_dlclose(void *handle);
char *native_dlerror(void);

#endif
