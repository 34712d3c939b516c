/* Bytecode that the host keeps for all the sandboxes of a Python guest. */
#ifndef ORTET_BYTECODE_ABI_H
#define ORTET_BYTECODE_ABI_H

#include "abi.h"

#define ORTET_MAX_COMPILED_SOURCE (1u << 20)

#ifdef __wasm__
/* Returns the length of the marshalled code of a module's source, which the guest then takes with
 * ortet_take. The code's file name is empty. Returns 0 if the guest must compile the source itself,
 * as for one with an error or a warning, or one that is too long.
 *
 * A new sandbox of the same guest makes the code, so the answer does not depend on the caller or on
 * what is in the cache. */
ORTET_IMPORT(bytecode) uint32_t ortet_bytecode(const void *source, uint32_t length);
#endif

#endif
