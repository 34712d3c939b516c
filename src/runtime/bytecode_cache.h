/* Bytecode on disk, in the "bytecode" folder of a runtime's cache.
 *
 * Guests choose what is compiled, so the size is bounded at each addition: the folder has 256
 * parts, and each keeps the 2 MiB that were used last. All of this is safe from any thread or
 * process, and a failure only costs a compilation. */
#ifndef ORTET_RUNTIME_BYTECODE_CACHE_H
#define ORTET_RUNTIME_BYTECODE_CACHE_H

#include "base/buffer.h"
#include "base/hash.h"

/* `cache_path` may be NULL. `out` is empty, and stays so if the entry is absent, damaged or not to
 * be trusted. An entry may be empty too. */
bool ortet__bytecode_get(buffer *out, const char *cache_path, digest key);
void ortet__bytecode_put(const char *cache_path, digest key, ortet_span code);

#endif
