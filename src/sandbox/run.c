/* Runs: starting, stepping and stopping them. */
#include "base/clock.h"
#include "sandbox/sandbox.h"

/* A guest that was asked to stop gets this much CPU time to do so, within this much real time. The
 * first keeps a busy machine from costing the guest its state. */
#define GRACE_CPU (150 * MILLISECOND)
#define GRACE_REAL (2 * SECOND)

/* No shorter run can have reached far down its stack. */
#define LONG_RUN (200 * MICROSECOND)

static void abandon(ortet_sandbox *box) {
    ortet__roll_back(box);
    ortet__script_free(box->current.asked);
    box->current = (run){0};
}

static ortet_status start(ortet_sandbox *box, const ortet_request *request, ortet_error *err) {
    if (box->current.asked)
        return FAIL(err, ORTET_BUSY, "the sandbox is in the middle of a run");
    if (!(request->timeout >= 0))
        return FAIL(err, ORTET_INVALID, "the timeout must be a number of seconds above 0");
    box->interrupted = false;
    const settings *chosen = &box->chosen;
    guest *target = NULL;
    script *asked = NULL;
    ortet_status status = ortet__guest_find(&target, chosen->runtime,
                                            request->language ? request->language : "python", err);
    if (!status)
        status = ortet__guest_load(chosen->runtime, target, chosen->limits.fuel != 0, err);
    if (!status)
        status = ortet__settle(box, err);
    if (!status)
        status = ortet__take_checkpoint(box, false, err);
    if (!status)
        status = ortet__script_new(&asked, box, target, request, err);
    if (status)
        return status;
    run *current = &box->current;
    *current = (run){.asked = asked,
                     .timeout = request->timeout > 0 ? request->timeout : chosen->limits.timeout};
    status = ortet__script_begin(box, asked, request->stream_output, err);
    if (status) {
        abandon(box);
        return status;
    }
    current->began = clock_now();
    current->deadline = time_add(current->began, time_from_seconds(current->timeout));
    ortet__gate_start_clock(&box->machine.door, current->began);
    return ORTET_OK;
}

static ortet_status finish(ortet_event *out, ortet_sandbox *box, job_state state,
                           ortet_error *err) {
    run *current = &box->current;
    kernel *machine = &box->machine;
    ortet_status status = state == JOB_FAULTED
                              ? FAIL(err, machine->fault.status, "%s", machine->fault.message)
                              : ortet__result_new(&out->result, box, state, err);
    if (status)
        return status;
    out->kind = ORTET_EVENT_DONE;
    if (out->result->rolled_back) {
        ortet__job_end(machine, current->busy > LONG_RUN);
        abandon(box);
        return ORTET_OK;
    }
    ortet__history_add(box, current->asked, current->busy);
    ortet__job_end(machine, current->busy > LONG_RUN);
    *current = (run){0};
    return ORTET_OK;
}

/* Asks the guest to stop if that is due. True once it has had its chance. */
static bool must_kill(ortet_sandbox *box, uint64_t now) {
    run *current = &box->current;
    if (!current->stop && (box->interrupted || now >= current->deadline)) {
        current->stop = box->interrupted ? ORTET_FAILED_INTERRUPTED : ORTET_FAILED_TIMEOUT;
        /* A guest that has not begun would clear the request. */
        bool can_ask = current->busy && ortet__job_stop(&box->machine);
        current->grace_left = can_ask ? GRACE_CPU : 0;
        current->kill_at = now + GRACE_REAL;
    }
    return current->stop && (!current->grace_left || now >= current->kill_at);
}

/* Lets the guest run until `until` at the latest, and moves `*now` on. */
static ortet_status advance(job_state *out, ortet_sandbox *box, uint64_t *now, uint64_t until,
                            ortet_error *err) {
    run *current = &box->current;
    kernel *machine = &box->machine;
    watchdog *timer = &box->chosen.runtime->timer;
    uint64_t cpu = current->stop ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;
    until = min_u64(until, current->stop ? *now + current->grace_left : current->deadline);
    ortet_status status = ortet__alarm_arm(timer, &box->alarm, kernel_engine(machine), until, err);
    if (status)
        return status;
    /* An interrupt that came before the alarm was armed has rung nothing. */
    *out = !current->stop && box->interrupted ? JOB_PREEMPTED : ortet__job_resume(machine);
    ortet__alarm_disarm(timer, &box->alarm);
    uint64_t before = *now;
    *now = clock_now();
    current->busy += *now - before;
    if (current->stop)
        current->grace_left =
            time_until(current->grace_left, clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu);
    return ORTET_OK;
}

static void report_wait(ortet_event *out, const ortet_sandbox *box, job_state state, uint64_t now) {
    uint64_t until = box->current.deadline;
    if (state == JOB_WAITING)
        until = min_u64(until, box->machine.door.wake_at);
    out->kind = state == JOB_WAITING ? ORTET_EVENT_SLEEP : ORTET_EVENT_INPUT;
    out->wait = box->interrupted ? 0 : time_to_seconds(time_until(until, now));
}

static ortet_status step_until_event(ortet_event *out, ortet_sandbox *box, double slice,
                                     ortet_error *err) {
    uint64_t now = clock_now();
    uint64_t slice_end = slice > 0 ? time_add(now, time_from_seconds(slice)) : NEVER;
    do {
        job_state state = JOB_PREEMPTED;
        if (must_kill(box, now))
            return finish(out, box, state, err);
        ortet_status status = advance(&state, box, &now, slice_end, err);
        if (status || job_is_over(state))
            return status ? status : finish(out, box, state, err);
        if (state == JOB_OUTPUT) {
            out->kind = ORTET_EVENT_OUTPUT;
            out->stream = box->machine.task.fresh_stream;
            out->data = box->machine.task.fresh;
            return ORTET_OK;
        }
        if (state != JOB_PREEMPTED) {
            report_wait(out, box, state, now);
            return ORTET_OK;
        }
    } while (now < slice_end);
    out->kind = ORTET_EVENT_YIELD;
    return ORTET_OK;
}

static ortet_status step(ortet_event *out, ortet_sandbox *box, double slice, ortet_error *err) {
    *out = (ortet_event){0};
    if (!box->current.asked)
        return FAIL(err, ORTET_INVALID, "no run is in progress");
    ortet_status status = step_until_event(out, box, slice, err);
    if (status)
        abandon(box);
    return status;
}

static ortet_status enter_with(ortet_request *out, ortet_sandbox *box, const ortet_request *request,
                               ortet_error *err) {
    if (!request)
        return FAIL(err, ORTET_INVALID, "the request is NULL");
    ortet_status status = ortet__read_options(out, sizeof *out, request, "ortet_request", err);
    return status ? status : ortet__enter(box, err);
}

ortet_status ortet_start(ortet_sandbox *box, const ortet_request *request, ortet_error *err) {
    ortet_request asked;
    ortet_status status = enter_with(&asked, box, request, err);
    if (status)
        return status;
    status = start(box, &asked, err);
    ortet__leave(box);
    return status;
}

ortet_status ortet_step(ortet_event *out, ortet_sandbox *box, double slice, ortet_error *err) {
    *out = (ortet_event){0};
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    status = step(out, box, slice, err);
    ortet__leave(box);
    return status;
}

ortet_status ortet_run(ortet_result **out, ortet_sandbox *box, const ortet_request *request,
                       ortet_error *err) {
    *out = NULL;
    ortet_request asked;
    ortet_status status = enter_with(&asked, box, request, err);
    if (status)
        return status;
    asked.stream_output = asked.on_output != NULL;
    asked.stream_input = false;
    status = start(box, &asked, err);
    ortet_event event = {0};
    while (!status && event.kind != ORTET_EVENT_DONE) {
        if (event.kind == ORTET_EVENT_OUTPUT && asked.on_output && !ortet__is_doomed(box))
            asked.on_output(event.stream, event.data, asked.user);
        else if (event.kind == ORTET_EVENT_SLEEP)
            ortet_sleep(box, event.wait);
        if (ortet__is_doomed(box))
            box->interrupted = true;
        status = step(&event, box, 0, err);
    }
    *out = event.result;
    ortet__leave(box);
    return status;
}

ortet_status ortet_give_input(ortet_sandbox *box, ortet_span data, ortet_error *err) {
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    gate *door = &box->machine.door;
    if (!box->current.asked || box->machine.task.state != JOB_NEEDS_INPUT || door->has_input) {
        status = FAIL(err, ORTET_INVALID, "the guest is not waiting for input");
    } else {
        ortet__buffer_add(&door->input, data.data, data.length);
        door->has_input = !door->input.failed;
        if (door->input.failed) {
            ortet__buffer_free(&door->input);
            status = FAIL_NOMEM(err);
        }
    }
    ortet__leave(box);
    return status;
}

void ortet_sleep(ortet_sandbox *box, double seconds) {
    if (!box)
        return;
    lock *guard = &box->chosen.runtime->guard;
    uint64_t until = time_add(clock_now(), time_from_seconds(seconds));
    lock_take(guard);
    while (!box->roused && clock_now() < until)
        ortet__lock_wait(guard, until);
    box->roused = false;
    lock_release(guard);
}

void ortet_interrupt(ortet_sandbox *box) {
    if (!box)
        return;
    ortet_runtime *runtime = box->chosen.runtime;
    box->interrupted = true;
    ortet__alarm_ring(&runtime->timer, &box->alarm);
    lock_take(&runtime->guard);
    box->roused = true;
    lock_wake(&runtime->guard);
    lock_release(&runtime->guard);
}
