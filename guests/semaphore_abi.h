/* Semaphores that processes share. They add to process_abi.h, and return as its imports do.
 *
 * A semaphore is a descriptor, which a child inherits like any other. poll_oneoff finds it readable
 * while its value is above 0. */
#ifndef ORTET_SEMAPHORE_ABI_H
#define ORTET_SEMAPHORE_ABI_H

#include "abi.h"

/* Returns a descriptor that closes on exec. The value starts at 0. */
ORTET_IMPORT(semaphore) int32_t ortet_semaphore(void);

/* Adds `change` to the value, and returns the old one. It never blocks: a value below 0 is refused
 * with EAGAIN, and one above `most` with EOVERFLOW. */
ORTET_IMPORT(semaphore_add) int32_t ortet_semaphore_add(int32_t fd, int32_t change, int32_t most);

#endif
