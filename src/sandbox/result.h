/* How a run ended, put into words. */
#ifndef ORTET_SANDBOX_RESULT_H
#define ORTET_SANDBOX_RESULT_H

#include "kernel/kernel.h"
#include "vfs/watch.h"

/* Describes the run in progress, which is paused or has ended in `state`. */
ortet_status ortet__result_new(ortet_result **out, ortet_sandbox *box, job_state state,
                               ortet_error *err);

/* The guest's reply as it was sent, which a result takes from the job. */
ortet_span ortet__result_reply(const ortet_result *result);

/* Describes a command's job, which failed unless `kind` is 0. `status` is that of an exit. */
ortet_status ortet__command_result(ortet_result **out, ortet_sandbox *box, ortet_failure_kind kind,
                                   int status, const char *message, ortet_error *err);

/* Sets the result's `changes`, if it has none yet. False for lack of memory. */
bool ortet__result_list_changes(ortet_result *result, const file_watch *watch, const vfs *now);

#endif
