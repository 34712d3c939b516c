#include "sandbox/pause.h"

#include <stdlib.h>

#include "base/clock.h"
#include "sandbox/private.h"

void ortet__pause_leave(struct run *self) {
    ortet__pause_release(self->frozen);
    ortet__call_list_free(&self->pending);
    self->frozen = NULL;
    self->is_paused = false;
}

void ortet__pause_release(paused_run *self) {
    if (self && ref_drop(&self->refs)) {
        ortet__spec_free(self->spec);
        ortet__table_clear(&self->table);
        free(self);
    }
}

/* Copies them all. NULL for lack of memory. */
static paused_run *new_pause(const run_spec *spec, const buffer *events, const call_table *table,
                             allowance left) {
    paused_run *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (paused_run){.refs = 1, .left = left};
    self->spec = ortet__spec_copy(spec, buffer_span(&spec->request), buffer_span(events));
    if (self->spec && ortet__table_copy(&self->table, table))
        return self;
    ortet__pause_release(self);
    return NULL;
}

ortet_status ortet__pause_freeze(ortet_sandbox *box, ortet_error *err) {
    struct run *run = &box->run;
    const event_log *log = ortet__gate_log(box->gate);
    if (run->frozen)
        return ORTET_OK;
    if (log_has_gap(log))
        return FAIL(err, ORTET_LIMIT,
                    "this paused run cannot be forked or saved: its journal of answers passed the "
                    "limit of 256 MiB, the host ran out of memory, or its busy processes met the "
                    "memory limit in an order that cannot be repeated");
    run->frozen = new_pause(run->spec, log_events(log), ortet__gate_table(box->gate), run->left);
    return run->frozen ? ORTET_OK : FAIL_NOMEM(err);
}

bool ortet__pause_list(ortet_sandbox *box) {
    struct run *run = &box->run;
    const call_table *table = run->frozen ? &run->frozen->table : ortet__gate_table(box->gate);
    return !run->is_paused || run->pending.count ||
           ortet__table_list(&run->pending, table, CALLS_PENDING);
}

/* Fuel is counted by other code, so the run has one supply of it from its start to its end. */
static void allow_limits(run_spec *spec, const ortet_limits *limits) {
    bounds *most = &spec->ceiling;
    *most =
        (bounds){max_u64(most->output, limits->output), max_u64(most->memory, limits->memory),
                 max_u64(most->disk, limits->disk), max_u64(most->processes, limits->processes)};
    spec->fuel = limits->fuel ? max_u64(spec->fuel, limits->fuel) : 0;
}

void ortet__pause_rebound(ortet_sandbox *box) {
    struct run *self = &box->run;
    const ortet_limits *limits = &box->settings.limits;
    spec_begin_under(self->spec, limits);
    spec_begin_under(self->frozen->spec, limits);
}

ortet_status ortet__pause_adopt(ortet_sandbox *box, const ortet_snapshot *from, ortet_error *err) {
    paused_run *frozen = from->paused;
    const ortet_grants *grants = ortet__authority_grants(from->settings.granted);
    /* A place in one chain means nothing in another, in this fork or in any of its own. */
    if (grants && grants == ortet__authority_grants(box->settings.granted))
        ref_take(&frozen->refs);
    else if ((frozen =
                  new_pause(frozen->spec, &frozen->spec->events, &frozen->table, frozen->left)))
        ortet__table_restart_chains(&frozen->table);
    else
        return FAIL_NOMEM(err);
    run_spec *spec =
        ortet__spec_copy(frozen->spec, buffer_span(&frozen->spec->request), ortet_text(""));
    box->run =
        (struct run){.spec = spec, .left = frozen->left, .is_paused = true, .frozen = frozen};
    if (spec)
        allow_limits(spec, &box->settings.limits);
    return spec && ortet__pause_list(box) ? ORTET_OK : FAIL_NOMEM(err);
}

/* The limit that kept the repeat from being the same run, if one did. */
static const char *limit_in_the_way(const ortet_sandbox *box, ortet_status status) {
    const struct kernel *kernel = box->kernel;
    if (status && status != ORTET_DIVERGED)
        return NULL;
    const char *lowered = ortet__job_shortfall(kernel);
    if (lowered || !status || log_has_diverged(ortet__gate_log(box->gate)))
        return lowered;
    if (ortet__job_state(kernel) == JOB_OUT_OF_FUEL)
        return "fuel";
    return ortet__job_state(kernel) == JOB_PREEMPTED ? "timeout" : NULL;
}

ortet_status ortet__pause_reach(ortet_sandbox *box, ortet_error *err) {
    const paused_run *frozen = box->run.frozen;
    call_table *table = ortet__gate_table(box->gate);
    /* The run goes on recording after what it plays, so its event log stays whole. */
    if (!ortet__log_continue(ortet__gate_log(box->gate), buffer_span(&frozen->spec->events),
                             false) ||
        !ortet__table_copy(table, &frozen->table))
        return FAIL_NOMEM(err);
    ortet_status status = ortet__spec_repeat(box, box->run.spec, JOB_WAITING, err);
    const char *limit = limit_in_the_way(box, status);
    if (limit)
        return FAIL(err, ORTET_LIMIT,
                    "the paused run cannot be repeated within the limit on %s; load it with the "
                    "limits that it ran with",
                    limit);
    if (!status && (!ortet__gate_awaits_answer(box->gate) || table_in_stage(table, STAGE_QUEUED)))
        return FAIL(err, ORTET_DIVERGED, "the paused run did not come to its pending calls again");
    return status;
}

ortet_calls ortet_sandbox_pending(ortet_sandbox *box) {
    if (ortet__enter(box, NULL))
        return (ortet_calls){0};
    (void)ortet__pause_list(box);
    ortet_calls pending = ortet__is_doomed(box) ? (ortet_calls){0} : box->run.pending;
    ortet__leave(box);
    return pending;
}
