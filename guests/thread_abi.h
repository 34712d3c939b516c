/* What a guest needs to run threads that take turns. It adds to process_abi.h. */
#ifndef ORTET_THREAD_ABI_H
#define ORTET_THREAD_ABI_H

#include "process_abi.h"

/* One more type of subscription for poll_oneoff. It fires once ortet_wait has an answer to give. */
#define ORTET_POLL_ANSWER 3

/* What ortet_bell raises. Linux's C library keeps this number from programs. */
#define ORTET_SIGNAL_BELL 32

/* wasmtime allows a store 64, and linking a library takes one. */
#define ORTET_MOST_STACKS 60u

#ifdef __wasm__
/* Where each native stack but the first begins. It must not return. */
ORTET_EXPORT(ortet_stack_main) void ortet_stack_main(void);

/* Leaves this native stack for stack `number`, and returns when another does so for this one. The
 * host's call runs on stack 0, and the number after the last makes a new stack. All end when that
 * call does. Globals are shared, so the guest sets its own stack pointer. A bad number traps, as
 * do stacks that pass the limit on memory. */
ORTET_IMPORT(stack_switch) void ortet_stack_switch(uint32_t number);

/* A second alarm, for the guest's scheduler: raises ORTET_SIGNAL_BELL after so many nanoseconds,
 * or never if 0. The signal is dropped unless it is caught. */
ORTET_IMPORT(bell) int32_t ortet_bell(uint64_t delay);
#endif

#endif
