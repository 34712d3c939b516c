#include "base/huge_pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

void ortet__prefer_huge_pages(void *start, size_t size) {
#ifdef MADV_HUGEPAGE
    /* Rounding inwards would split a large block's mapping, which realloc then has to copy. */
    size_t before = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    (void)madvise((char *)start - before, before + size, MADV_HUGEPAGE);
#else
    (void)start;
    (void)size;
#endif
}
