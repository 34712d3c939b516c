/* Finding what a process asks to run. */
#ifndef ORTET_SANDBOX_COMMANDS_H
#define ORTET_SANDBOX_COMMANDS_H

#include "runtime/runtime.h"

/* For the kernel's `find_program`. */
program_finder ortet__find_program;

#endif
