/* What the extension modules share, beside the parts of the C++ runtime that recipe.py rebuilds. */
#include <cstdlib>
#include <new>

extern "C" {
int ortet_float_flags;
}

/* The WebAssembly tags that `throw` and longjmp raise. */
#define DEFINE_TAG(name) __asm__(".globl " #name "\n.tagtype " #name " i32\n" #name ":")
DEFINE_TAG(__cpp_exception);
DEFINE_TAG(__c_longjmp);

/* zig's libc++ is built without exceptions, and would abort. This ends as a MemoryError. */
void *operator new(std::size_t size) {
    void *block = std::malloc(size ? size : 1);
    if (!block)
        throw std::bad_alloc();
    return block;
}

void *operator new(std::size_t size, const std::nothrow_t &) noexcept {
    return std::malloc(size ? size : 1);
}

void *operator new[](std::size_t size, const std::nothrow_t &) noexcept {
    return std::malloc(size ? size : 1);
}

/* What pandas calls in place of libc's allocator. The host rolls the run back. */
static void *or_trap(void *block) {
    if (!block)
        __builtin_trap();
    return block;
}

extern "C" void *__wrap_malloc(std::size_t size) {
    return or_trap(std::malloc(size));
}

extern "C" void *__wrap_calloc(std::size_t count, std::size_t size) {
    return or_trap(std::calloc(count, size));
}

extern "C" void *__wrap_realloc(void *block, std::size_t size) {
    return or_trap(std::realloc(block, size));
}
