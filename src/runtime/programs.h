/* The commands that the host installs, and finding the program of a stored process. */
#ifndef ORTET_RUNTIME_PROGRAMS_H
#define ORTET_RUNTIME_PROGRAMS_H

#include "runtime/runtime.h"

extern const executable_loader ortet__executable_loader;

/* Without consent only a module whose code is or was in the cache is taken, as an earlier consent
 * put it there. Else `*out` is NULL. */
ortet_status ortet__command_adopt(guest **out, ortet_runtime *runtime, ortet_span module,
                                  bool consent, ortet_error *err);

#endif
