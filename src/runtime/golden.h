/* Golden images: a guest's memory once it has started. */
#ifndef ORTET_RUNTIME_GOLDEN_H
#define ORTET_RUNTIME_GOLDEN_H

#include "runtime/runtime.h"

digest ortet__golden_hash(ortet_span memory, const globals *start);

/* Each fills in the guest's golden image. `make` also stores it, if `folder` is not -1. */
bool ortet__golden_read(guest *self, const cache_entry *entry);
ortet_status ortet__golden_make(ortet_runtime *runtime, guest *self, const prepared *module,
                                int folder, cache_key key, ortet_error *err);

#endif
