/* Paused runs as values. */
#include <stdlib.h>

#include "base/clock.h"
#include "sandbox/sandbox.h"

void ortet__pause_leave(run *self) {
    ortet__pause_release(self->frozen);
    ortet__call_list_free(&self->pending);
    self->frozen = NULL;
    self->is_paused = false;
}

void ortet__run_clear(run *self) {
    ortet__script_free(self->asked);
    ortet__pause_leave(self);
    *self = (run){0};
}

void ortet__pause_release(paused_run *self) {
    if (self && ref_drop(&self->refs)) {
        ortet__script_free(self->asked);
        ortet__table_clear(&self->table);
        free(self);
    }
}

static script *copy_script(const script *from, ortet_span events) {
    script *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = *from;
    self->request = self->events = (buffer){0};
    ortet__buffer_add(&self->request, from->request.data, from->request.length);
    ortet__buffer_add(&self->events, events.data, events.length);
    if (!self->request.failed && !self->events.failed)
        return self;
    ortet__script_free(self);
    return NULL;
}

ortet_status ortet__pause_freeze(paused_run **out, ortet_sandbox *box, ortet_error *err) {
    run *current = &box->current;
    const gate *door = &box->machine.door;
    *out = current->frozen;
    if (*out)
        return ORTET_OK;
    if (door->log.has_gap)
        return FAIL(err, ORTET_LIMIT,
                    "this paused run cannot be forked or saved: its journal of answers passed the "
                    "limit of 256 MiB, or the host ran out of memory");
    paused_run *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    atomic_init(&self->refs, 1);
    self->left = current->left;
    self->asked = copy_script(current->asked, buffer_span(&door->log.events));
    if (!self->asked || !ortet__table_copy(&self->table, &door->asked.table)) {
        ortet__pause_release(self);
        return FAIL_NOMEM(err);
    }
    *out = current->frozen = self;
    return ORTET_OK;
}

bool ortet__pause_list(ortet_sandbox *box) {
    run *current = &box->current;
    const call_table *table =
        current->frozen ? &current->frozen->table : &box->machine.door.asked.table;
    return !current->is_paused || current->pending.count ||
           ortet__table_list(&current->pending, table, CALLS_PENDING);
}

/* Fuel is counted by other code, so the run has one store of it from its start to its end. */
static void allow_limits(script *asked, const ortet_limits *limits) {
    bounds *most = &asked->ceiling;
    *most =
        (bounds){max_u64(most->output, limits->output), max_u64(most->memory, limits->memory),
                 max_u64(most->disk, limits->disk), max_u64(most->processes, limits->processes)};
    asked->fuel = limits->fuel ? max_u64(asked->fuel, limits->fuel) : 0;
}

ortet_status ortet__pause_adopt(ortet_sandbox *box, paused_run *frozen, bool has_same_chain,
                                ortet_error *err) {
    /* A place in one chain means nothing in another, in this fork or in any of its own. */
    paused_run *own = has_same_chain ? frozen : calloc(1, sizeof *own);
    if (!own)
        return FAIL_NOMEM(err);
    ref_take(&own->refs);
    box->current = (run){.asked = copy_script(frozen->asked, ortet_text("")),
                         .left = frozen->left,
                         .is_paused = true,
                         .frozen = own};
    if (box->current.asked)
        allow_limits(box->current.asked, &box->chosen.limits);
    if (own != frozen) {
        own->left = frozen->left;
        own->asked = copy_script(frozen->asked, buffer_span(&frozen->asked->events));
        if (!own->asked || !ortet__table_copy(&own->table, &frozen->table))
            return FAIL_NOMEM(err);
        ortet__table_restart_chains(&own->table);
    }
    return box->current.asked && ortet__pause_list(box) ? ORTET_OK : FAIL_NOMEM(err);
}

/* The limit that kept the repeat from being the same run, if one did. */
static const char *limit_in_the_way(const ortet_sandbox *box, ortet_status status) {
    const kernel *machine = &box->machine;
    if (status && status != ORTET_DIVERGED)
        return NULL;
    const char *lowered = ortet__job_shortfall(machine);
    if (lowered || !status || machine->door.log.diverged)
        return lowered;
    if (machine->task.state == JOB_OUT_OF_FUEL)
        return "fuel";
    return machine->task.state == JOB_PREEMPTED ? "timeout" : NULL;
}

ortet_status ortet__pause_reach(ortet_sandbox *box, ortet_error *err) {
    const paused_run *frozen = box->current.frozen;
    gate *door = &box->machine.door;
    /* The run goes on recording after what it plays, so its journal stays whole. */
    door->log = (journal){.past = buffer_span(&frozen->asked->events)};
    ortet__buffer_add(&door->log.events, door->log.past.data, door->log.past.length);
    if (door->log.events.failed || !ortet__table_copy(&door->asked.table, &frozen->table))
        return FAIL_NOMEM(err);
    ortet_status status = ortet__script_repeat(box, box->current.asked, JOB_WAITING, err);
    const char *limit = limit_in_the_way(box, status);
    if (limit)
        return FAIL(err, ORTET_LIMIT,
                    "the paused run cannot be repeated within the limit on %s; load it with the "
                    "limits that it ran with",
                    limit);
    if (!status && (!door->awaits_answer || door->asked.table.in_stage[STAGE_QUEUED]))
        return FAIL(err, ORTET_DIVERGED, "the paused run did not come to its pending calls again");
    return status;
}

ortet_calls ortet_sandbox_pending(ortet_sandbox *box) {
    if (ortet__enter(box, NULL))
        return (ortet_calls){0};
    (void)ortet__pause_list(box);
    ortet_calls pending = ortet__is_doomed(box) ? (ortet_calls){0} : box->current.pending;
    ortet__leave(box);
    return pending;
}
