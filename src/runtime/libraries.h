/* The native libraries that a runtime has: side modules, which it converts and pins.
 *
 * Each lives as long as the runtime. Having one gives no sandbox the right to it; see
 * sandbox/libraries.h. All of this is safe from any thread. */
#ifndef ORTET_RUNTIME_LIBRARIES_H
#define ORTET_RUNTIME_LIBRARIES_H

#include "base/sections.h"
#include "runtime/runtime.h"

#define MAX_LIBRARY_BYTES ((size_t)256 << 20)

typedef struct library {
    /* The SHA-256 of its module. For one of a pack, it is made from where that lies. */
    digest id;
    ortet_span module;
    buffer copy, description;
    guest *pack; /* whose files hold it, so that it needs no pin; or NULL */
    /* It came only from a stored file, by a consent that must not carry over to a pin. */
    atomic_bool is_embedded;
    _Atomic(program *) programs[2]; /* plain, and counting fuel */
    struct library *next;
} library;

/* For bytes that the embedder has given, or that the host has fetched from a registry that it was
 * granted: never a guest's. Checks all that compiling would, but compiles nothing. The message of
 * ORTET_BAD_GUEST is a reason that starts with "it". */
ortet_status ortet__library_add(library **out, ortet_runtime *runtime, ortet_span module,
                                ortet_error *err);

/* The library in one of a loaded guest's own files. */
ortet_status ortet__library_of_pack(library **out, ortet_runtime *runtime, guest *pack,
                                    uint64_t file, ortet_error *err);

/* Adds all of those to the runtime's list. */
ortet_status ortet__pack_libraries(ortet_runtime *runtime, guest *pack, ortet_error *err);

/* The id that these bytes would have. */
digest ortet__library_id(const ortet_runtime *runtime, ortet_span module);

/* The first looks among those that the runtime has, and may give NULL. The second also looks among
 * the pinned ones and those of loaded guests, and fails with ORTET_BAD_SNAPSHOT. */
library *ortet__library_known(const ortet_runtime *runtime, digest id);
ortet_status ortet__library_find(library **out, ortet_runtime *runtime, digest id,
                                 ortet_error *err);

ortet_status ortet__library_pin(const ortet_runtime *runtime, const library *self,
                                ortet_error *err);

/* The section that embeds a library. Without consent, or with no runtime, those are passed over. */
void ortet__library_embed(packer *out, const library *self);
void ortet__embedded_libraries_unpack(unpacker *in, ortet_runtime *runtime, bool consent);

void ortet__libraries_free(library *list);

#endif
