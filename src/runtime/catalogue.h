/* The guests that a runtime knows, and finding one by its name. */
#ifndef ORTET_RUNTIME_CATALOGUE_H
#define ORTET_RUNTIME_CATALOGUE_H

#include "runtime/runtime.h"

ortet_status ortet__catalogue_read(ortet_runtime *self, const ortet_runtime_options *options,
                                   ortet_error *err);

/* Takes `manifest`, which may be hostile. */
ortet_status ortet__guest_new(guest **out, ortet_value *manifest, const char *folder,
                              ortet_error *err);
void ortet__guest_free(guest *self);
bool ortet__is_plain_name(ortet_span name);

/* True if the list under `key` in the guest's manifest holds `name`. */
bool ortet__guest_lists(const guest *self, const char *key, const char *name);

/* By name or alias, in any letter case. */
ortet_status ortet__guest_find(guest **out, const ortet_runtime *self, const char *language,
                               ortet_error *err);

/* Among those that are loaded, as all are that a file names; or NULL. */
guest *ortet__guest_with_id(const ortet_runtime *self, ortet_span id);

/* As ortet__guest_find, except that `state` keeps the guest that it has a process or the files of.
 */
ortet_status ortet__guest_for(guest **out, const ortet_runtime *self, const world *state,
                              const char *language, ortet_error *err);

/* A program with a copy of `module`, which has that hash. NULL for lack of memory. */
guest *ortet__command_new(ortet_span module, digest hash);

/* The nth guest that `state` has a process or the files of, or NULL. One may come twice. */
guest *ortet__guest_in(const world *state, size_t index);

#endif
