/* The functions that prelude.h declares. A module's glue includes this. */

extern const char __ehdr_start[], etext[]; /* the linker's: the object's code lies between them */

#define PUT(number, value) __builtin_memcpy(values + number, &value, sizeof value)
#define TAKE(number, value) __builtin_memcpy(&value, values + number, sizeof value)

void trap(enum ortet_aot_trap cause) {
    HOST->trap(cause);
    __builtin_trap();
}

/* CHECK_STACK jumps here, with the stack aligned in any way. */
__attribute__((naked, used)) void overflow(void) {
    __asm__("and $-16, %%rsp\n mov %0, %%edi\n call trap" ::"i"(ORTET_AOT_EXHAUSTION));
}

/* The compiler calls these for the object's own structs and arrays, never for a guest's memory. */
void *memcpy(void *restrict to, const void *restrict from, size_t length) {
    for (size_t i = 0; i < length; i++)
        ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int byte, size_t length) {
    for (size_t i = 0; i < length; i++)
        ((volatile char *)to)[i] = (char)byte;
    return to;
}

/* ---- Bulk memory. Most lengths are small, and are served by two accesses that may overlap. The
 * higher store comes first, so nothing is written if the range is out of bounds. */

#define COPY_ENDS(type)                                                                   \
    do {                                                                                  \
        type low = AT(type, (u64)from), high = AT(type, (u64)from + length - sizeof low); \
        AT(type, (u64)to + length - sizeof low) = high;                                   \
        AT(type, (u64)to) = low;                                                          \
    } while (0)

void memory_copy(u32 to, u32 from, u32 length) {
    if (length > 32 || !length)
        HOST->copy(to, from, length);
    else if (length >= 16)
        COPY_ENDS(v128);
    else if (length >= 8)
        COPY_ENDS(u64);
    else if (length >= 4)
        COPY_ENDS(u32);
    else if (length >= 2)
        COPY_ENDS(u16);
    else
        COPY_ENDS(u8);
}

#define FILL_ENDS(type, value) \
    AT(type, (u64)to + length - sizeof(type)) = value, AT(type, (u64)to) = value

void memory_fill(u32 to, u32 byte, u32 length) {
    u64 bytes = (u8)byte * 0x0101010101010101ull;
    if (length > 32 || length < 4)
        HOST->fill(to, byte, length);
    else if (length >= 16)
        FILL_ENDS(v128, simde_wasm_i64x2_splat(bytes));
    else if (length >= 8)
        FILL_ENDS(u64, bytes);
    else
        FILL_ENDS(u32, bytes);
}

/* ---- Exceptions. */

void wasm_rt_load_exception(const void *tag, u32 size, const volatile void *values) {
    ortet_aot_exception *thrown = &CONTEXT->thrown;
    if (size > sizeof thrown->data)
        trap(ORTET_AOT_UNCAUGHT); /* translate.py refuses a module that could come here */
    thrown->tag = tag;
    thrown->size = size;
    memcpy(thrown->data, (const void *)values, size);
}

__attribute__((naked)) int set_jump(WASM_RT_UNWIND_TARGET *target) {
    __asm__("mov %rbx, (%rdi)\n mov %rbp, 8(%rdi)\n mov %r12, 16(%rdi)\n mov %r13, 24(%rdi)\n"
            "mov %r14, 32(%rdi)\n mov %r15, 40(%rdi)\n lea 8(%rsp), %rax\n mov %rax, 48(%rdi)\n"
            "mov (%rsp), %rax\n mov %rax, 56(%rdi)\n xor %eax, %eax\n ret");
}

__attribute__((naked, noinline, noreturn)) void long_jump(WASM_RT_UNWIND_TARGET *target) {
    __asm__("mov (%rdi), %rbx\n mov 8(%rdi), %rbp\n mov 16(%rdi), %r12\n mov 24(%rdi), %r13\n"
            "mov 32(%rdi), %r14\n mov 40(%rdi), %r15\n mov 56(%rdi), %rcx\n mov 48(%rdi), %rsp\n"
            "mov $1, %eax\n jmp *%rcx");
}

void wasm_rt_throw(void) {
    if (!CONTEXT->handler)
        trap(ORTET_AOT_UNCAUGHT);
    long_jump(CONTEXT->handler);
}
