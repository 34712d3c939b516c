/* The answer to guests/bytecode_abi.h.
 *
 * No guest's output is ever cached. On a miss the host compiles the source in a new sandbox, which
 * has seen nothing else, and files the code under the hash of the guest and that source. */
#ifndef ORTET_SANDBOX_BYTECODE_H
#define ORTET_SANDBOX_BYTECODE_H

#include "kernel/kernel.h"

/* For a kernel whose owner is a sandbox. */
bytecode_finder ortet__find_bytecode;

#endif
