/* Modules' bytecode, from the host's cache; see guests/bytecode_abi.h. */
#ifndef ORTET_PYTHON_BYTECODE_H
#define ORTET_PYTHON_BYTECODE_H

#include "runtime.h"

/* Has the loader of source files ask the host. */
int bytecode_setup(void);

#endif
