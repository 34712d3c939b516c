/* The guests of stored processes: naming them by hash, keeping them, and finding them again.
 *
 * A process is a difference from its golden image and runs only on its own module, so a guest's
 * identity covers both. A bundle is a whole guest in one file, but for its native code: it is what
 * is pinned, and what a portable file embeds. */
#ifndef ORTET_RUNTIME_PINS_H
#define ORTET_RUNTIME_PINS_H

#include "base/sections.h"
#include "runtime/runtime.h"

/* It is stored as it lies here, up to the end of the name's letters. */
typedef struct guest_identity {
    digest module_hash, files_hash, golden_hash;
    uint64_t golden_size, golden_clock;
    uint32_t abi, global_count, stop_table;
    char name[65];
    digest id; /* of the stored form */
} guest_identity;

/* The guest's golden image must be loaded. */
digest ortet__guest_id(const guest *self);

/* Makes sure that the runtime's pin folder has the guest; after the first time, cheaply. */
ortet_status ortet__pin(const ortet_runtime *runtime, const guest *self, ortet_error *err);

/* Whether a pin is undamaged. `check` reads it, unless it is unchanged since it last passed. */
typedef bool pin_checker(const char *path, const void *owner);
bool ortet__pin_is_sound(const char *path, pin_checker *check, const void *owner);

/* Writes the section that names a guest and, with `embed`, the one that holds it. */
ortet_status ortet__guest_pack(packer *out, const guest *self, bool embed, ortet_error *err);

/* A guest as a file names it. */
typedef struct named_guest {
    guest_identity identity;
    bool is_embedded;
    section bundle;
} named_guest;

/* False if the next section names no guest. */
bool ortet__guest_unpack(named_guest *out, unpacker *in);

/* Finds and loads that very guest: installed, pinned or, with consent, embedded. NULL on failure.
 * It lives as long as the runtime. */
guest *ortet__guest_resolve(ortet_runtime *runtime, unpacker *in, const named_guest *wanted,
                            bool consent);

#endif
