/* setjmp and longjmp, which the compiler turns into exceptions and calls to these functions. */
#include <setjmp.h>
#include <signal.h>

#include "system.h"

typedef struct jump {
    void *frame; /* an address in the frame that called setjmp */
    uint32_t label;
    struct {
        void *buffer;
        int value;
    } thrown;
} jump;

__asm__(".globl __c_longjmp\n.tagtype __c_longjmp i32\n__c_longjmp:\n");

void *__lost_jump, *__lost_target, *__fork_depth;

void __wasm_setjmp(jump *buffer, uint32_t label, void *frame) {
    buffer->frame = frame;
    buffer->label = label;
}

uint32_t __wasm_setjmp_test(const jump *buffer, const void *frame) {
    return buffer->frame == frame ? buffer->label : 0;
}

_Noreturn void __wasm_longjmp(jump *buffer, int value) {
    if (__fork_depth && buffer->frame >= __fork_depth) {
        __lost_target = buffer;
        buffer = __lost_jump;
    }
    buffer->thrown.buffer = buffer;
    buffer->thrown.value = value ? value : 1;
    __builtin_wasm_throw(1, &buffer->thrown); /* 1 stands for the tag __c_longjmp */
    __builtin_unreachable();
}

void *__save_signal_mask(struct __jmp_buf_tag *buffer, int wanted) {
    buffer->__fl = wanted;
    if (wanted)
        sigprocmask(SIG_BLOCK, NULL, (sigset_t *)buffer->__ss);
    return buffer;
}

_Noreturn void siglongjmp(sigjmp_buf buffer, int value) {
    if (buffer->__fl)
        sigprocmask(SIG_SETMASK, (sigset_t *)buffer->__ss, NULL);
    __wasm_longjmp((jump *)buffer, value);
}
