/* Loading a guest or a library. Native code and golden images come from the guest's own folder or
 * the cache, or are made. All of this is safe from any thread. */
#ifndef ORTET_RUNTIME_LOAD_H
#define ORTET_RUNTIME_LOAD_H

#include "runtime/libraries.h"

/* Whether the cache has, or has pruned, native code for the module with this hash. */
bool ortet__module_is_cached(ortet_runtime *runtime, digest hash);

/* Makes `found->loaded` ready to run, with or without counting fuel. */
ortet_status ortet__guest_load(ortet_runtime *runtime, guest *found, bool counts_fuel,
                               ortet_error *err);

/* Two methods of an executable_loader, for a guest that is ready. */
ortet_status ortet__load_variant(struct executable *loaded, bool counts_fuel, bool unwinds,
                                 ortet_error *err);
ortet_status ortet__load_twin(struct executable *loaded, ortet_error *err);

/* Takes and loads a guest that is not in the catalogue. Gives it or an equal one, which lives as
 * long as the runtime. The second finds such a guest again, or gives NULL. */
ortet_status ortet__guest_adopt(guest **out, ortet_runtime *runtime, guest *fresh,
                                ortet_error *err);
guest *ortet__guest_adopted(const ortet_runtime *runtime, guest_origin origin, digest id);

/* The guest's module. If it has a file of its own, that is read into `copy`, as it is now. */
ortet_status ortet__module_read(ortet_span *out, buffer *copy, const guest *self, ortet_error *err);

/* Fills in `side->programs[counts_fuel]`. */
ortet_status ortet__library_load(ortet_runtime *runtime, library *side, bool counts_fuel,
                                 ortet_error *err);

#endif
