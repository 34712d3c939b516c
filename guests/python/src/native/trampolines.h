/* Replaces the macros through which CPython calls a method, a getter or a setter.
 *
 * A call through a pointer of the wrong type traps in WebAssembly. Pyodide lets these callbacks
 * declare too few parameters, so wheels do. The loader knows how many each of their functions has.
 */
#ifndef ORTET_PYTHON_TRAMPOLINES_H
#define ORTET_PYTHON_TRAMPOLINES_H

#include <stdint.h>

typedef struct library_calls {
    uintptr_t first_slot; /* of the table; all before it is the interpreter's own */
    void *(*call)(void *function, void *a, void *b, void *c);
} library_calls;

extern library_calls ortet_library_calls;

#define TRAMPOLINE(function, a, b, c, ...)                                           \
    (__builtin_expect((uintptr_t)(function) < ortet_library_calls.first_slot, 1)     \
         ? (function)(__VA_ARGS__)                                                   \
         : (__typeof__((function)(__VA_ARGS__)))(uintptr_t)ortet_library_calls.call( \
               (void *)(function), (a), (b), (c)))

#undef _PyCFunction_TrampolineCall
#undef _PyCFunctionWithKeywords_TrampolineCall
#undef descr_get_trampoline_call
#undef descr_set_trampoline_call
#define _PyCFunction_TrampolineCall(f, a, b) TRAMPOLINE(f, a, b, NULL, a, b)
#define _PyCFunctionWithKeywords_TrampolineCall(f, a, b, c) TRAMPOLINE(f, a, b, c, a, b, c)
#define descr_get_trampoline_call _PyCFunction_TrampolineCall
#define descr_set_trampoline_call _PyCFunctionWithKeywords_TrampolineCall

#endif
