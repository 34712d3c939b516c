/* Precompiled guests run on x86-64 Linux. Elsewhere none fits, and wasmtime runs them all. */
#include "engine/aot/fiber.h"

/* TSan holds signals back until its own code runs, which in a guest's loop is never. */
#if defined(__SANITIZE_THREAD__)
#define DEFERS_SIGNALS
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define DEFERS_SIGNALS
#endif
#endif

#if defined(__x86_64__) && defined(__linux__) && !defined(DEFERS_SIGNALS)

#include <cpuid.h>
#include <sys/auxv.h>
#include <ucontext.h>

enum { RED_ZONE = 128, CALLEE_SAVED = 6, KERNEL_ALLOWS_FSGSBASE = 2 };

static bool has_bits(unsigned leaf, unsigned wanted_b, unsigned wanted_c) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid_count(leaf, 0, &a, &b, &c, &d) && (b & wanted_b) == wanted_b &&
           (c & wanted_c) == wanted_c;
}

/* All of x86-64-v3. The test for AVX2 also asks whether the kernel saves its registers. */
bool ortet__machine_fits(void) {
    return (getauxval(AT_HWCAP2) & KERNEL_ALLOWS_FSGSBASE) && __builtin_cpu_supports("avx2") &&
           has_bits(1, 0, bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT | bit_SSE4_2) &&
           has_bits(7, bit_FSGSBASE | bit_BMI | bit_BMI2, 0) && has_bits(0x80000001, 0, bit_LZCNT);
}

#define FUNCTION(name) \
    ".globl " #name "\n.hidden " #name "\n.type " #name ", @function\n" #name ":\n"

void ortet__machine_preempted(void);

/* A guest has no registers in use but the general ones, the flags and those of AVX. */
__asm__(".pushsection .text\n" FUNCTION(ortet__machine_switch) /**/
        "  .irp r, rbp, rbx, r12, r13, r14, r15; push %\\r; .endr\n"
        "  mov %rsp, (%rdi)\n"
        "  mov %rsi, %rsp\n"
        "  .irp r, r15, r14, r13, r12, rbx, rbp; pop %\\r; .endr\n"
        "  vzeroupper\n"
        "  ret\n" FUNCTION(ortet__machine_preempted) /**/
        "  lea -136(%rsp), %rsp\n" /* past the red zone and a word for the way back */
        "  pushfq\n"
        "  .irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbp; push %\\r; .endr\n"
        "  mov %rsp, %rbp\n"
        "  sub $512, %rsp\n"
        "  and $-32, %rsp\n"
        "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; vmovdqa %ymm\\n, 32*\\n(%rsp); .endr\n"
        "  call ortet__on_preemption\n"
        "  mov %rax, 88(%rbp)\n"
        "  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; vmovdqa 32*\\n(%rsp), %ymm\\n; .endr\n"
        "  mov %rbp, %rsp\n"
        "  .irp r, rbp, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax; pop %\\r; .endr\n"
        "  popfq\n"
        "  ret $128\n"
        ".popsection");

void *ortet__machine_frames(void *top, void (*entry)(void)) {
    uintptr_t *words = (uintptr_t *)(void *)((char *)top - (uintptr_t)top % 16) - CALLEE_SAVED - 2;
    memset(words, 0, (CALLEE_SAVED + 2) * sizeof *words);
    words[CALLEE_SAVED] = (uintptr_t)entry;
    return words;
}

uintptr_t ortet__machine_segment(uintptr_t base) {
    uintptr_t before = 0;
    __asm__ volatile("rdgsbase %0; wrgsbase %1" : "=&r"(before) : "r"(base) : "memory");
    return before;
}

uintptr_t ortet__machine_instruction(const void *context) {
    return (uintptr_t)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

void ortet__machine_preempt(void *context) {
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = (greg_t)ortet__machine_preempted;
}

void ortet__machine_divert(void *context, void (*end)(void)) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_RSP] = ((registers[REG_RSP] - RED_ZONE) & -16) - 8;
    registers[REG_RIP] = (greg_t)end;
}

#else

#include <stdlib.h>

bool ortet__machine_fits(void) {
    return false;
}

/* No fiber is ever made, so nothing calls the rest. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* clang-format off */
void ortet__machine_switch(void **save, void *other) { abort(); }
void *ortet__machine_frames(void *top, void (*entry)(void)) { abort(); }
uintptr_t ortet__machine_segment(uintptr_t base) { abort(); }
uintptr_t ortet__machine_instruction(const void *context) { abort(); }
void ortet__machine_preempt(void *context) { abort(); }
void ortet__machine_divert(void *context, void (*end)(void)) { abort(); }
/* clang-format on */

#endif
