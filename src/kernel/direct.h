/* A process whose code runs outside the kernel: a plain module, on its caller's stack. It has the
 * WASI of any other, but is alone in its job. */
#ifndef ORTET_KERNEL_DIRECT_H
#define ORTET_KERNEL_DIRECT_H

#include "kernel/kernel.h"

/* NULL unless it is one of WASI's. */
const import *ortet__wasi_import(const char *module, const char *name);

/* Begins a job with no export. `memory` is NULL if it has none, and `args` are as in a
 * command_line. The job must be ended, also after a failure. */
ortet_status ortet__direct_begin(struct kernel *self, struct executable *module, slot *memory,
                                 const job_spec *spec, ortet_span args, ortet_error *err);

/* JOB_RETURNED once `*result` is the import's, and the report's `fresh` is what it wrote. Before
 * that the state says what to wait for, after which the import is to be served again; or else why
 * the call is over. */
job_state ortet__direct_serve(int32_t *result, struct kernel *self, const import *called,
                              const uint64_t *args);

void ortet__direct_end(struct kernel *self);

#endif
