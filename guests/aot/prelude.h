/* What wasm2c's functions call, in place of its runtime. This and translate.py keep a guest inside
 * its memory, so each definition must be safe for every operand. */
#include <stdbool.h>

#include "aot_abi.h"

#define INFINITY __builtin_inff()
#define SIMDE_X86_AVX_NO_NATIVE /* it has no use for them, and their headers take long to parse */
#define SIMDE_X86_AVX2_NO_NATIVE
#define SIMDE_X86_FMA_NO_NATIVE
#define SIMDE_X86_F16C_NO_NATIVE
#define SIMDE_X86_SSE4_2_NATIVE
#include <simde/wasm/simd128.h>

#pragma GCC visibility push(hidden)

typedef uint8_t u8;
typedef int8_t s8;
typedef uint16_t u16;
typedef int16_t s16;
typedef uint32_t u32;
typedef int32_t s32;
typedef uint64_t u64;
typedef int64_t s64;
typedef float f32;
typedef double f64;
typedef simde_v128_t v128;

#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define INLINE static inline __attribute__((always_inline))
#define wasm_rt_memcpy __builtin_memcpy

/* ---- The context and the stack. */

/* Volatile, so that it is worked out anew and takes no register. */
#define CONTEXT                                                 \
    ({                                                          \
        char *last;                                             \
        __asm__ volatile("mov %%rsp, %0\n or %1, %0"            \
                         : "=r"(last)                           \
                         : "i"(ORTET_AOT_STACK_ALIGNMENT - 1)); \
        (ortet_aot_context *)(last + 1) - 1;                    \
    })
#define HOST CONTEXT->host
#define GLOBAL(type, number) (*(type *)&CONTEXT->globals[number])
#define CONSTANT(type, bits) \
    ((union {                \
         u64 all;            \
         type value;         \
     }){bits}                \
         .value)

__attribute__((noreturn, cold)) void trap(enum ortet_aot_trap cause);
#define TRAP(cause) (trap(ORTET_AOT_##cause), 0)
#define UNREACHABLE trap(ORTET_AOT_UNREACHABLE)

/* The bits of the mask are all clear only in the lowest quarter of an aligned range. */
_Static_assert(ORTET_AOT_STACK_SIZE == ORTET_AOT_STACK_ALIGNMENT / 4 * 3, "the mask is wrong");
#define CHECK_STACK __asm__ volatile("test %0, %%esp\n jz overflow" ::"i"(ORTET_AOT_STACK_SIZE))

/* ---- Memory. An address is 32 bits plus an offset, and what is not memory faults. Each access is
 * volatile: it happens once and in its turn, even if its result is unused or a loop waits on it. */

#define MEMORY_PAGES (u32)(*CONTEXT->memory_size >> 16)
#define wasm_rt_grow_memory(pages) HOST->grow(pages)

/* For any offset of eight digits or more, which might reach past the guard. */
_Static_assert(ORTET_AOT_GUARD > 9999999 + 16, "a plain offset could pass the guard");
#define far_address(base, offset) __builtin_elementwise_min((u64)(base) + (offset), (u64)1 << 32)

#define UNALIGNED(type) typedef volatile type __seg_gs __attribute__((aligned(1))) any_##type
UNALIGNED(u8);
UNALIGNED(s8);
UNALIGNED(u16);
UNALIGNED(s16);
UNALIGNED(u32);
UNALIGNED(s32);
UNALIGNED(u64);
UNALIGNED(f32);
UNALIGNED(f64);
UNALIGNED(v128);
#define AT(type, address) (*(any_##type *)(address))

#define i32_load(at) AT(u32, at)
#define i64_load(at) AT(u64, at)
#define f32_load(at) AT(f32, at)
#define f64_load(at) AT(f64, at)
#define i32_load8_s(at) AT(s8, at)
#define i64_load8_s(at) AT(s8, at)
#define i32_load8_u(at) AT(u8, at)
#define i64_load8_u(at) AT(u8, at)
#define i32_load16_s(at) AT(s16, at)
#define i64_load16_s(at) AT(s16, at)
#define i32_load16_u(at) AT(u16, at)
#define i64_load16_u(at) AT(u16, at)
#define i64_load32_s(at) AT(s32, at)
#define i64_load32_u(at) AT(u32, at)
#define i32_store(at, value) AT(u32, at) = value
#define i64_store(at, value) AT(u64, at) = value
#define f32_store(at, value) AT(f32, at) = value
#define f64_store(at, value) AT(f64, at) = value
#define i32_store8(at, value) AT(u8, at) = value
#define i64_store8(at, value) AT(u8, at) = value
#define i32_store16(at, value) AT(u16, at) = value
#define i64_store16(at, value) AT(u16, at) = value
#define i64_store32(at, value) AT(u32, at) = value

#define WIDEN(how, type, at) simde_wasm_##how(&(type){AT(type, at)})
#define v128_load(at) AT(v128, at)
#define v128_load8_splat(at) WIDEN(v128_load8_splat, u8, at)
#define v128_load16_splat(at) WIDEN(v128_load16_splat, u16, at)
#define v128_load32_splat(at) WIDEN(v128_load32_splat, u32, at)
#define v128_load64_splat(at) WIDEN(v128_load64_splat, u64, at)
#define v128_load32_zero(at) WIDEN(v128_load32_zero, u32, at)
#define v128_load64_zero(at) WIDEN(v128_load64_zero, u64, at)
#define i16x8_load8x8(at) WIDEN(i16x8_load8x8, u64, at)
#define u16x8_load8x8(at) WIDEN(u16x8_load8x8, u64, at)
#define i32x4_load16x4(at) WIDEN(i32x4_load16x4, u64, at)
#define u32x4_load16x4(at) WIDEN(u32x4_load16x4, u64, at)
#define i64x2_load32x2(at) WIDEN(i64x2_load32x2, u64, at)
#define u64x2_load32x2(at) WIDEN(u64x2_load32x2, u64, at)
#define v128_load8_lane(lane, at, into) simde_wasm_i8x16_replace_lane(into, lane, AT(u8, at))
#define v128_load16_lane(lane, at, into) simde_wasm_i16x8_replace_lane(into, lane, AT(u16, at))
#define v128_load32_lane(lane, at, into) simde_wasm_i32x4_replace_lane(into, lane, AT(u32, at))
#define v128_load64_lane(lane, at, into) simde_wasm_i64x2_replace_lane(into, lane, AT(u64, at))
#define v128_store(at, value) AT(v128, at) = value
#define v128_store8_lane(lane, at, from) AT(u8, at) = simde_wasm_i8x16_extract_lane(from, lane)
#define v128_store16_lane(lane, at, from) AT(u16, at) = simde_wasm_i16x8_extract_lane(from, lane)
#define v128_store32_lane(lane, at, from) AT(u32, at) = simde_wasm_i32x4_extract_lane(from, lane)
#define v128_store64_lane(lane, at, from) AT(u64, at) = simde_wasm_i64x2_extract_lane(from, lane)

void memory_copy(u32 to, u32 from, u32 length);
void memory_fill(u32 to, u32 byte, u32 length);

/* ---- Indirect jumps. An index is masked or clamped without a branch, so that a processor which
 * guesses wrong still reads only the table. A slot's type includes its number, which is how an
 * index that the mask has changed is found out. */

#define SWITCH(index, last) switch (__builtin_elementwise_min(index, last))

#define SLOT_TYPE(slot, type) ((u64)(slot) << 32 | (type))
#define CALL_INDIRECT(number, index, ...)                                      \
    (LIKELY(table[index % TABLE_ROOM].type == SLOT_TYPE(index, TYPE_##number)) \
         ? (type_##number *)table[index % TABLE_ROOM].function                 \
         : (CONTEXT->slot = index, elsewhere_##number))(__VA_ARGS__)

/* ---- Exceptions, which wasm2c makes of setjmp and longjmp. */

typedef ortet_aot_exception wasm_rt_exnref_t;
#define wasm_rt_exnref_null_value ((wasm_rt_exnref_t){0})

typedef struct {
    u64 registers[8];
} WASM_RT_UNWIND_TARGET;

__attribute__((returns_twice)) int set_jump(WASM_RT_UNWIND_TARGET *target);
__attribute__((noreturn)) void wasm_rt_throw(void);
void wasm_rt_load_exception(const void *tag, u32 size, const volatile void *values);
#define wasm_rt_try(target) set_jump(&target)
#define wasm_rt_get_unwind_target() CONTEXT->handler
#define wasm_rt_set_unwind_target(target) (CONTEXT->handler = (target))
#define wasm_rt_exception_tag() CONTEXT->thrown.tag
#define wasm_rt_exception_size() CONTEXT->thrown.size
#define wasm_rt_exception() CONTEXT->thrown.data
