/* The real fork, whose child starts on an empty native stack. */
#include "system.h"

__asm__(".globaltype __stack_pointer, i32");

static void (*child_start)(void);

static void *stack_pointer(void) {
    void *top = NULL;
    __asm__ volatile("global.get __stack_pointer\nlocal.set %0" : "=r"(top));
    return top;
}

int __fork_to(void (*resume)(void)) {
    __signals_publish();
    child_start = resume;
    uintptr_t depth = (uintptr_t)stack_pointer();
    long result = from_ortet(ortet_fork(depth, depth));
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

/* The parent's frames stay in memory, since the child may hold pointers into them. */
ORTET_EXPORT(ortet_forked) void ortet_forked(uint32_t argument) {
    __asm__ volatile("local.get %0\nglobal.set __stack_pointer" : : "r"(argument));
    __fork_depth = (void *)argument;
    child_start();
    __builtin_trap();
}
