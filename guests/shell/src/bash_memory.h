/* The resident shell's heap, which outlives each call. */
#ifndef ORTET_SHELL_BASH_MEMORY_H
#define ORTET_SHELL_BASH_MEMORY_H

#include <stdbool.h>

/* For xmalloc, when malloc has failed: whether it is worth another try. */
int borrow_memory(void);

/* Frees what bash has lost, if that is due. No variable on the stack may be all that points to a
 * block. Returns whether another call would have room. */
bool tidy_heap(void);

#endif
