/* The imports of guests/library_abi.h, and giving a new executor its process's libraries. */
#ifndef ORTET_KERNEL_LINKING_CALLS_H
#define ORTET_KERNEL_LINKING_CALLS_H

#include "kernel/private.h"

extern const import ortet__library_imports[];

/* An executor that was parked may have libraries that the process lacks, and is then `*is_stale`.
 * Any other gets the rest of the process's. */
ortet_status ortet__relink(bool *is_stale, struct kernel *self, const process *owner,
                           struct executor *executor, ortet_error *err);

#endif
