/* Running a job with no caller to report to, as when a guest starts or a run is repeated. */
#ifndef ORTET_KERNEL_DRIVE_H
#define ORTET_KERNEL_DRIVE_H

#include "engine/watchdog.h"
#include "kernel/kernel.h"

/* The job that has a guest run the request in `message`. */
job_spec ortet__eval_job(ortet_span message, bool reseeds);

/* Resumes the kernel's job until it has something to report, or `deadline` comes. */
ortet_status ortet__drive(job_state *out, struct kernel *kernel, watchdog *timer,
                          alarm_clock *alarm, uint64_t deadline, ortet_error *err);

#endif
