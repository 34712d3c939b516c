/* The string functions that scripts spend their time in, sixteen bytes at a step. */
#include <stdint.h>
#include <string.h>
#include <wasm_simd128.h>

/* Beyond this size memory.copy and memory.fill repay their call into the host. */
enum { STEP = 16, LONG = 256 };

typedef uint64_t __attribute__((may_alias, aligned(1))) any_u64;
typedef uint32_t __attribute__((may_alias, aligned(1))) any_u32;

#define COPY_ENDS(type)                                                                         \
    do {                                                                                        \
        type head = *(const type *)source, tail = *(const type *)(source + size - sizeof head); \
        *(type *)target = head;                                                                 \
        *(type *)(target + size - sizeof head) = tail;                                          \
    } while (0)

/* Up to 32 bytes. Each is read before any is written, so the two may overlap. */
static inline void move_short(char *target, const char *source, size_t size) {
    if (size >= STEP) {
        v128_t head = wasm_v128_load(source), tail = wasm_v128_load(source + size - STEP);
        wasm_v128_store(target, head);
        wasm_v128_store(target + size - STEP, tail);
    } else if (size >= 8) {
        COPY_ENDS(any_u64);
    } else if (size >= 4) {
        COPY_ENDS(any_u32);
    } else if (size) {
        char first = source[0], middle = source[size / 2], last = source[size - 1];
        target[0] = first;
        target[size / 2] = middle;
        target[size - 1] = last;
    }
}

void *memmove(void *to, const void *from, size_t size) {
    if (size > 2 * STEP)
        return __builtin_memmove(to, from, size);
    move_short(to, from, size);
    return to;
}

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    char *target = to;
    const char *source = from;
    if (size <= 2 * STEP) {
        move_short(target, source, size);
    } else if (size <= LONG) {
        for (size_t at = 0; at < size - STEP; at += STEP)
            wasm_v128_store(target + at, wasm_v128_load(source + at));
        wasm_v128_store(target + size - STEP, wasm_v128_load(source + size - STEP));
    } else {
        __builtin_memcpy(to, from, size);
    }
    return to;
}

void *memset(void *to, int byte, size_t size) {
    char *target = to;
    if (size > LONG)
        return __builtin_memset(to, byte, size);
    if (size >= STEP) {
        for (size_t at = 0; at < size - STEP; at += STEP)
            wasm_v128_store(target + at, wasm_u8x16_splat(byte));
        wasm_v128_store(target + size - STEP, wasm_u8x16_splat(byte));
    } else if (size >= 8) {
        *(any_u64 *)target = *(any_u64 *)(target + size - 8) = 0x0101010101010101U * (uint8_t)byte;
    } else if (size >= 4) {
        *(any_u32 *)target = *(any_u32 *)(target + size - 4) = 0x01010101U * (uint8_t)byte;
    } else if (size) {
        target[0] = target[size / 2] = target[size - 1] = (char)byte;
    }
    return to;
}

/* A bit for each byte of the block that equals `byte`. An aligned block never crosses the end of
 * memory, so it may reach past the string. */
static inline uint32_t matches(uintptr_t block, int byte) {
    return wasm_i8x16_bitmask(wasm_i8x16_eq(wasm_v128_load((void *)block), wasm_u8x16_splat(byte)));
}

size_t strlen(const char *text) {
    uintptr_t start = (uintptr_t)text, block = start & -STEP;
    uint32_t found = matches(block, 0) >> (start - block);
    if (found)
        return __builtin_ctz(found);
    do
        found = matches(block += STEP, 0);
    while (!found);
    return block + __builtin_ctz(found) - start;
}

void *memchr(const void *data, int byte, size_t size) {
    if (size == 0)
        return NULL;
    uintptr_t start = (uintptr_t)data, block = start & -STEP;
    uint32_t found = matches(block, byte) & UINT32_MAX << (start - block);
    while (!found && block + STEP - start < size)
        found = matches(block += STEP, byte);
    uintptr_t at = block + __builtin_ctz(found | 1U << STEP);
    return found && at - start < size ? (void *)at : NULL;
}

void *__memrchr(const void *data, int byte, size_t size) {
    const unsigned char *text = data;
    for (; size >= STEP; size -= STEP) {
        uint32_t found = matches((uintptr_t)text + size - STEP, byte);
        if (found)
            return (void *)(text + size - STEP + 31 - __builtin_clz(found));
    }
    while (size--)
        if (text[size] == (unsigned char)byte)
            return (void *)(text + size);
    return NULL;
}
weak_alias(__memrchr, memrchr);

int memcmp(const void *first, const void *second, size_t size) {
    const unsigned char *a = first, *b = second;
    for (; size >= STEP; a += STEP, b += STEP, size -= STEP) {
        uint32_t differ = wasm_i8x16_bitmask(wasm_i8x16_ne(wasm_v128_load(a), wasm_v128_load(b)));
        if (differ)
            return a[__builtin_ctz(differ)] - b[__builtin_ctz(differ)];
    }
    for (; size; a++, b++, size--)
        if (*a != *b)
            return *a - *b;
    return 0;
}
