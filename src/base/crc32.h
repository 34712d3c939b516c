#ifndef ORTET_BASE_CRC32_H
#define ORTET_BASE_CRC32_H

#include "ortet.h"

/* Goes on from `sum`, which is 0 at first. */
uint32_t ortet__crc32(uint32_t sum, ortet_span data);

#endif
