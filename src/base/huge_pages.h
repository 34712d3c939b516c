/* Filling new memory costs mostly page faults, and a huge page takes one in place of 512. */
#ifndef ORTET_BASE_HUGE_PAGES_H
#define ORTET_BASE_HUGE_PAGES_H

#include <stddef.h>

/* A range of this size holds a whole huge page, wherever it starts. */
#define WORTH_HUGE_PAGES ((size_t)4 << 20)

/* A hint for anonymous memory that is about to be filled. It changes no byte. */
void ortet__prefer_huge_pages(void *start, size_t size);

#endif
