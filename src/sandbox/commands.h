/* Finding what a process asks to run. */
#ifndef ORTET_SANDBOX_COMMANDS_H
#define ORTET_SANDBOX_COMMANDS_H

#include "runtime/runtime.h"

/* For the kernel's `find_program`. */
program_finder ortet__find_program;

/* The nth guest that a run's events say it started a command of, or NULL. */
guest *ortet__guest_in_events(ortet_runtime *runtime, ortet_span events, size_t index);

#endif
