/* Files of compiled code and golden images. Code in them runs natively, so an entry counts only if
 * nobody but this user could have written it, or if it was installed with the library. */
#ifndef ORTET_ENGINE_CACHE_H
#define ORTET_ENGINE_CACHE_H

#include "base/hash.h"
#include "engine/engine.h"

typedef struct cache_key {
    digest hash;
    const char *suffix;
} cache_key;

typedef struct cache_entry {
    int fd;
    ortet_span mapping, contents; /* the contents start the file */
    bool is_leased;
} cache_entry;

/* A descriptor of the user's cache folder, made if need be; -1 if it cannot be had or trusted. */
int ortet__cache_open(const char *path);

/* Replaces `*fd` with a nameless copy of the file, which nobody can cut short under a mapping.
 * Where the system allows no such file, as under `ulimit -f`, it stays. Returns an errno value. */
int ortet__own_copy(int *fd);

/* False if the entry is absent, damaged or not to be trusted. An installed one is mapped where it
 * lies, as the library itself is; any other is such a copy. */
bool ortet__cache_get(cache_entry *out, int folder, cache_key key, bool installed);
void ortet__cache_close(cache_entry *entry);

/* The program in an entry of code, or NULL. Unless that is installed, the engine takes a copy, and
 * the file cannot be cut short meanwhile. */
program *ortet__cache_program(engine *home, int folder, cache_key key, bool installed);

/* Stores up to four parts as one entry, in any folder. Returns an errno value. */
int ortet__cache_install(int folder, cache_key key, const ortet_span *parts, size_t count);

/* The same in the user's cache, which it first prunes, at most once an hour in each process. The
 * entries that have been unused for 30 days go. If the rest pass 2 GiB, so do those unused for one.
 */
int ortet__cache_put(int folder, cache_key key, const ortet_span *parts, size_t count);

/* Compiles `wasm`, and puts the code in the user's cache unless `folder` is -1. */
ortet_status ortet__cache_compile(program **out, engine *home, int folder, cache_key key,
                                  ortet_span wasm, ortet_error *err);

/* Cached code also records that the host agreed to compile its module. So code that was made under
 * ortet__cache_lock leaves an empty file when it is pruned. This finds either, and reads neither.
 */
bool ortet__cache_has_had(int folder, cache_key key);

/* Waits until no other process is making this entry. The lock only saves work, so it may be -1. */
int ortet__cache_lock(int folder, cache_key key);
void ortet__cache_unlock(int held);

#endif
