/* Loading a guest: its native code, its files and its golden image. */
#ifndef ORTET_RUNTIME_LOAD_H
#define ORTET_RUNTIME_LOAD_H

#include "runtime/runtime.h"

/* Whether the cache has, or has pruned, native code for a program whose `module_hash` is set. */
bool ortet__program_is_cached(ortet_runtime *self, guest *wanted);

/* Makes `found->loaded` ready to run, with or without counting fuel. Safe from any thread. */
ortet_status ortet__guest_load(ortet_runtime *self, guest *found, bool counts_fuel,
                               ortet_error *err);

/* For a guest that is ready: adds that variant to its programs, or notes that it can have none. */
ortet_status ortet__guest_load_unwindable(guest *found, bool counts_fuel, ortet_error *err);

/* For a guest that is ready: gives its program the twin that it may lack. */
ortet_status ortet__guest_load_twin(guest *found, ortet_error *err);

/* The module of a guest that has a folder, as its file has it now. */
ortet_status ortet__module_read(buffer *out, const guest *self, ortet_error *err);

#endif
