/* A job's report as bytes: all that the result of a run is made from, for a run that a replay
 * cannot repeat. See docs/formats.md. */
#ifndef ORTET_KERNEL_REPORT_STATE_H
#define ORTET_KERNEL_REPORT_STATE_H

#include "base/sections.h"
#include "kernel/kernel.h"

/* The streams and `reply` are those of `result`, which has taken them. `stop` is why the run was
 * told to stop, or 0. */
void ortet__report_write(buffer *out, const struct kernel *kernel, job_state state,
                         ortet_failure_kind stop, const ortet_result *result, ortet_span reply);

/* Gives a kernel that has run nothing the report in `in`, which is hostile. */
job_state ortet__report_read(ortet_failure_kind *stop_out, struct kernel *kernel, unpacker *in);

#endif
