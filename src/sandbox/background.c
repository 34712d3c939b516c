#include "sandbox/background.h"

#include "base/value.h"
#include "sandbox/private.h"
#include "world/parked.h"

/* The spec keeps the names, so a rollback repeats the run only once. */
ortet_status ortet__repeat_to_park(ortet_sandbox *box, ortet_error *err) {
    struct kernel *kernel = box->kernel;
    run_spec *spec = box->run.spec;
    event_log *log = ortet__gate_log(box->gate);
    uint64_t fuel = ortet__job_fuel_used(kernel);
    call_table calls = table_empty();
    spec->unwound = buffer_take(&ortet__job_report(kernel)->unwound);
    ortet__buffer_free(&spec->events);
    spec->events = ortet__log_take(log);
    if (!ortet__table_copy(&calls, ortet__gate_table(box->gate))) {
        ortet__table_clear(&calls);
        return FAIL_NOMEM(err);
    }
    ortet__roll_back(box);
    ortet_status status = ortet__settle(box, err);
    if (!status && !ortet__log_continue(log, buffer_span(&spec->events), true))
        status = FAIL_NOMEM(err);
    spec->is_first_repeat = true;
    if (!status)
        status = ortet__spec_repeat(box, spec, JOB_RETURNED, err);
    spec->is_first_repeat = false;
    ortet__gate_take_table(box->gate, &calls);
    ortet__job_set_fuel_used(kernel, fuel);
    ortet__buffer_free(&spec->events);
    return status;
}

static ortet_status list_processes(ortet_value **out, ortet_sandbox *box, ortet_error *err) {
    if (box->run.spec && !box->run.is_paused)
        return FAIL(err, ORTET_BUSY, "the sandbox is in the middle of a run");
    ortet_status status = box->run.spec ? ORTET_OK : ortet__settle(box, err);
    if (status)
        return status;
    buffer list = {0};
    ortet__parked_list(&list, box->run.spec ? &ortet__history_start(box)->state
                                            : ortet__kernel_world(box->kernel));
    return ortet__wire_finish(out, &list, err);
}

ortet_status ortet_sandbox_processes(ortet_value **out, ortet_sandbox *box, ortet_error *err) {
    *out = NULL;
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    status = list_processes(out, box, err);
    ortet__leave(box);
    return status;
}
