/* The sandbox's part in keeping processes beyond a run. */
#ifndef ORTET_SANDBOX_BACKGROUND_H
#define ORTET_SANDBOX_BACKGROUND_H

#include "sandbox/spec.h"

/* After JOB_MUST_REPEAT: brings the run in progress to JOB_RETURNED, by repeating it with the
 * processes that the kernel names in a form that can be parked. On failure the sandbox must be
 * rolled back. */
ortet_status ortet__repeat_to_park(ortet_sandbox *box, ortet_error *err);

#endif
