/* malloc: wasi-libc's dlmalloc, which takes the rest of the initial memory by itself. */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>

enum { WASM_PAGE = 65536, LEAST_GROWTH = 1 << 20 };

extern char __heap_end;

/* The resident shell reads and clears this. */
int __heap_was_refused;

/* Growing is a system call on the host, so it goes in large steps while those are granted. */
static void *more_heap(intptr_t bytes) {
    static uintptr_t used = (uintptr_t)&__heap_end, end = (uintptr_t)&__heap_end;
    if (bytes < 0 || (uintptr_t)bytes > UINTPTR_MAX - WASM_PAGE - used)
        return (void *)-1;
    if ((uintptr_t)bytes > end - used) {
        size_t pages = (used + bytes - end + WASM_PAGE - 1) / WASM_PAGE;
        if (pages < LEAST_GROWTH / WASM_PAGE)
            pages = LEAST_GROWTH / WASM_PAGE;
        if (__builtin_wasm_memory_grow(0, pages) == SIZE_MAX) {
            __heap_was_refused = 1;
            return (void *)-1;
        }
        end += pages * WASM_PAGE;
    }
    used += bytes;
    return (void *)(used - bytes);
}

#define MORECORE more_heap
#define MORECORE_CANNOT_TRIM 1
#define HAVE_MMAP 0
#define HAVE_MREMAP 0
#define MALLOC_INSPECT_ALL 1 /* for src/bash_memory.c */
#define NO_MALLINFO 1
#define NO_MALLOC_STATS 1
#define LACKS_TIME_H 1
#define MALLOC_ALIGNMENT 16
#define DEFAULT_GRANULARITY 16384
#define malloc_getpagesize 4096
#define ABORT __builtin_trap()
#ifndef __clang_analyzer__ /* not ours to check */
#include <malloc.c>
#else
void *memalign(size_t alignment, size_t size);
#undef weak_alias
#define weak_alias(old, new)
#endif

void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

weak_alias(malloc, __libc_malloc);
weak_alias(calloc, __libc_calloc);
weak_alias(realloc, __libc_realloc);
weak_alias(free, __libc_free);
