/* The part of an unwinder that Rust's panics need, so that they load no C++ runtime. It is built
 * into libunwind.so, with setjmp. */
#include <stdint.h>

typedef struct exception {
    uint64_t kind;
    void (*clean_up)(int reason, struct exception *self);
} exception;

enum { CXX_TAG = 0, CAUGHT_ELSEWHERE = 1 };

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int _Unwind_RaiseException(exception *self) {
    __builtin_wasm_throw(CXX_TAG, self);
}

void _Unwind_DeleteException(exception *self) {
    if (self->clean_up)
        self->clean_up(CAUGHT_ELSEWHERE, self);
}
/* NOLINTEND(bugprone-reserved-identifier) */
