#include "sandbox/run.h"

#include "base/clock.h"
#include "base/cpu_time.h"
#include "runtime/catalogue.h"
#include "runtime/dialect.h"
#include "runtime/load.h"
#include "sandbox/background.h"
#include "sandbox/pause.h"
#include "sandbox/private.h"
#include "sandbox/result.h"
#include "sandbox/translator.h"

/* A guest that was asked to stop gets this much CPU time to do so, within this much real time. The
 * first keeps a busy machine from costing the guest its state. */
#define GRACE_CPU (150 * MILLISECOND)
#define GRACE_REAL (2 * SECOND)

/* For parking background processes, once the run's own time is up. */
#define CLOSING_TIME (10 * SECOND)

#define FIRST_POLL (100 * MICROSECOND)
#define LAST_POLL (4 * MILLISECOND)

/* No shorter run can have reached far down its stack. */
#define LONG_RUN (200 * MICROSECOND)

void ortet__conclude(ortet_sandbox *box) {
    struct run *run = &box->run;
    ortet__watch_end(&box->watch);
    ortet__history_add(box, run->spec, run->busy);
    ortet__job_end(box->kernel, run->busy > LONG_RUN);
    *run = (struct run){0};
}

void ortet__abandon(ortet_sandbox *box) {
    ortet__roll_back(box);
    ortet__run_clear(&box->run);
    ortet__kernel_unbound(box->kernel);
}

void ortet__run_clear(struct run *self) {
    ortet__spec_free(self->spec);
    ortet__pause_leave(self);
    *self = (struct run){0};
}

void ortet__run_take_up(ortet_sandbox *box, run_spec *spec, allowance left) {
    struct run *self = &box->run;
    if (spec)
        self->spec = spec;
    ortet__pause_leave(self);
    self->left = left;
}

void ortet__run_rest(ortet_sandbox *box, bool is_paused, uint64_t busy) {
    box->run.is_paused = is_paused;
    box->run.busy += busy;
}

/* For a run that ends with no result. */
static void abandon(ortet_sandbox *box) {
    recorder_of(box)->abandon(box);
    ortet__abandon(box);
}

static void start_clocks(ortet_sandbox *box) {
    struct run *run = &box->run;
    run->began = clock_now();
    run->deadline = time_add(run->began, run->left.running);
    ortet__gate_start_clock(box->gate, run->began);
}

static void forget_interrupts(ortet_sandbox *box) {
    box->interrupted = false;
    if (box->is_cancelled)
        box->interrupted = true;
}

/* The guest that runs the request's language. */
static ortet_status target_of(guest **out, translation *needed, ortet_sandbox *box,
                              const ortet_request *request, ortet_error *err) {
    const ortet_runtime *runtime = box->settings.runtime;
    const char *language = request->language ? request->language : "python";
    const world *state = ortet__kernel_world(box->kernel);
    /* Such a request calls no guest, so it takes one that is there already. */
    if (request->http && world_resident_count(state))
        language = world_resident(state, 0)->name;
    if (ortet__is_dialect(runtime, language)) {
        needed->translator = ortet__translator_of(runtime, language);
        if (!needed->translator)
            return FAIL(err, ORTET_NO_GUEST, "the language \"%s\" " NEEDS_TYPESCRIPT, language);
        language = DIALECT_HOST;
    } else if (request->check_types) {
        return FAIL(err, ORTET_INVALID, "only a run of " DIALECT " can be checked first");
    }
    return ortet__guest_for(out, runtime, state, language, err);
}

static ortet_status start(ortet_sandbox *box, const ortet_request *request, ortet_error *err) {
    if (box->run.is_paused)
        return FAIL(err, ORTET_BUSY,
                    "a run is paused; resume it, approving or denying its pending calls");
    if (box->run.spec)
        return FAIL(err, ORTET_BUSY, "the sandbox is in the middle of a run");
    if (request->answer_count)
        return FAIL(err, ORTET_INVALID, "answers are for a paused run, and none is paused");
    if (!(request->timeout >= 0))
        return FAIL(err, ORTET_INVALID, "the timeout must be a number of seconds above 0");
    forget_interrupts(box);
    const struct settings *settings = &box->settings;
    double timeout = request->timeout > 0 ? request->timeout : settings->limits.timeout;
    guest *target = box->compiler;
    run_spec *spec = NULL;
    translation dialect = {0};
    ortet_status status = ortet__settle(box, err);
    if (!status && !target)
        status = target_of(&target, &dialect, box, request, err);
    if (!status)
        status = ortet__guest_load(settings->runtime, target, settings->limits.fuel != 0, err);
    if (!status && dialect.translator)
        status = settings->runtime->translator->translate(&dialect, box, request, timeout, err);
    if (!status)
        status = recorder_of(box)->prepare(box, target, err);
    /* A paused run is kept as the checkpoint before it and its event log. */
    if (!status)
        status = ortet__take_checkpoint(box, ortet__authority_may_pause(settings->granted), err);
    recorder_of(box)->lighten(box);
    if (!status)
        status = ortet__spec_new(&spec, box, target, request, dialect.answer, err);
    ortet_value_free(dialect.answer);
    if (status)
        return status;
    box->run =
        (struct run){.spec = spec,
                     .left = {timeout, time_until(time_from_seconds(timeout), dialect.spent),
                              time_from_seconds(tool_wait_of(&settings->limits, timeout)), 0}};
    status = ortet__spec_begin(box, spec, request->stream_output, err);
    if (status) {
        abandon(box);
        return status;
    }
    start_clocks(box);
    box->run.began -= dialect.spent;
    return ORTET_OK;
}

typedef struct decision_list {
    const ortet_decision *items;
    size_t count;
} decision_list;

static ortet_status resume(ortet_sandbox *box, decision_list decided, const ortet_request *request,
                           ortet_error *err) {
    struct run *run = &box->run;
    if (!run->is_paused || (decided.count && !decided.items) ||
        (request->answer_count && !request->answers))
        return FAIL(err, ORTET_INVALID, "%s",
                    run->is_paused ? "the decisions or answers are NULL" : "no run is paused");
    forget_interrupts(box);
    ortet_status status = ortet__settle(box, err);
    if (!status)
        status = recorder_of(box)->prepare(box, run->spec->target, err);
    if (!status)
        status = ortet__calls_decide(ortet__gate_calls(box->gate), decided.items, decided.count,
                                     request, err);
    if (status)
        return status;
    ortet__pause_leave(run);
    ortet__job_take_up(box->kernel, bounds_of(&box->settings.limits),
                       run->spec->seed_epoch != box->settings.random.epoch, request->stream_output);
    ortet__gate_end_pause(box->gate);
    start_clocks(box);
    return ORTET_OK;
}

static ortet_status pause_run(ortet_event *out, ortet_sandbox *box, uint64_t now,
                              ortet_error *err) {
    box->run.is_paused = true;
    ortet__gate_begin_pause(box->gate);
    box->run.left.running = time_until(box->run.deadline, now);
    out->kind = ORTET_EVENT_DONE;
    ortet_status status = ortet__pause_list(box)
                              ? ortet__result_new(&out->result, box, JOB_WAITING, err)
                              : FAIL_NOMEM(err);
    if (!status) {
        recorder_of(box)->result(box, JOB_WAITING, out->result);
        recorder_of(box)->commit(box);
    }
    return status;
}

static ortet_status finish(ortet_event *out, ortet_sandbox *box, job_state state,
                           ortet_error *err) {
    struct run *run = &box->run;
    struct kernel *kernel = box->kernel;
    if (state == JOB_FAULTED)
        return ortet__job_fail(kernel, err);
    ortet_status status = state == JOB_MUST_REPEAT ? ortet__repeat_to_park(box, err) : ORTET_OK;
    state = state == JOB_MUST_REPEAT ? JOB_RETURNED : state;
    if (!status)
        status = ortet__result_new(&out->result, box, state, err);
    if (status)
        return status;
    out->kind = ORTET_EVENT_DONE;
    recorder_of(box)->result(box, state, out->result);
    if (out->result->rolled_back) {
        ortet__job_end(kernel, run->busy > LONG_RUN);
        ortet__abandon(box);
    } else {
        ortet__conclude(box);
    }
    recorder_of(box)->commit(box);
    return ORTET_OK;
}

/* Asks the guest to stop if that is due. True once it has had its chance. */
static bool must_kill(ortet_sandbox *box, uint64_t now) {
    struct run *run = &box->run;
    bool is_late = now >= run->deadline || !run_cpu_left(run, &box->settings.limits);
    /* A run whose own work is done is not late for the time that its background processes take. */
    if (is_late && !run->stop && !run->is_closing && ortet__job_hurry(box->kernel)) {
        run->is_closing = true;
        run->deadline = now + CLOSING_TIME;
        is_late = false;
    }
    if (!run->stop && (box->interrupted || is_late)) {
        run->stop = box->interrupted ? ORTET_FAILED_INTERRUPTED : ORTET_FAILED_TIMEOUT;
        run->grace_left = ortet__job_stop(box->kernel) ? GRACE_CPU : 0;
        run->kill_at = now + GRACE_REAL;
    }
    return run->stop && (!run->grace_left || now >= run->kill_at);
}

/* Lets the guest run until `until` at the latest, and moves `*now` on. */
static ortet_status advance(job_state *out, ortet_sandbox *box, uint64_t *now, uint64_t until,
                            ortet_error *err) {
    struct run *run = &box->run;
    struct kernel *kernel = box->kernel;
    watchdog *timer = &box->settings.runtime->timer;
    cpu_timer cpu = ortet__cpu_timer_start(*now);
    /* CPU time passes no faster than real time, so an alarm for what is left cannot ring late. */
    uint64_t cpu_left = run->stop ? run->grace_left : run_cpu_left(run, &box->settings.limits);
    until = min_u64(until, time_add(*now, cpu_left));
    until = min_u64(until, run->stop ? NEVER : run->deadline);
    until = min_u64(until, ortet__job_next_tick(kernel));
    ortet_status status =
        ortet__alarm_arm(timer, &box->alarm, ortet__job_engine(kernel), until, err);
    if (status)
        return status;
    /* An interrupt that came before the alarm was armed has rung nothing. */
    bool resumes = run->stop || !box->interrupted;
    *out = resumes ? ortet__job_resume(kernel) : JOB_PREEMPTED;
    ortet__alarm_disarm(timer, &box->alarm);
    uint64_t before = *now, loading = resumes ? ortet__job_report(kernel)->loading : 0;
    *now = clock_now();
    run->busy += *now - before - loading;
    /* Compiling a command on its first use is no more the run's time than loading its guest is. */
    run->deadline = time_add(run->deadline, loading);
    if (ortet__job_report(kernel)->left_slots)
        box->settings.owner->left_slots = true;
    uint64_t used = time_until(ortet__cpu_timer_read(cpu, *now), loading);
    run->left.cpu_used = time_add(run->left.cpu_used, used);
    /* Equal limits are one, on CPU time and sleep together, so waiting for a CPU is left out. */
    if (run->left.timeout == box->settings.limits.cpu)
        run->deadline = time_add(run->deadline, time_until(*now - before - loading, used));
    run->grace_left = time_until(run->grace_left, used);
    return ORTET_OK;
}

/* While the guest waits for the host, its own deadline stands still and another runs. */
static void begin_waiting(ortet_sandbox *box, const ortet_event *event, uint64_t now) {
    const call_table *table = ortet__gate_table(box->gate);
    bool asks_person =
        event->kind == ORTET_EVENT_CHECK && !strcmp(event->call->step, APPROVAL_STEP);
    box->run.wait_is_charged = table_under_way(table) && !asks_person;
    if (table_under_way(table) || table_in_stage(table, STAGE_APPROVING))
        box->run.waiting_since = now;
}

static void end_waiting(struct run *run, uint64_t now) {
    uint64_t waited = run->waiting_since ? now - run->waiting_since : 0;
    run->deadline = time_add(run->deadline, waited);
    if (run->wait_is_charged)
        run->left.waiting = time_until(run->left.waiting, waited);
    run->waiting_since = 0;
}

/* Takes in what the host has done. True if `out` holds something more for it to do. */
static bool serve_calls(ortet_event *out, bool *is_busy, ortet_sandbox *box, uint64_t now) {
    struct run *run = &box->run;
    const call_table *table = ortet__gate_table(box->gate);
    if (!table_count(table))
        return false;
    struct calls *calls = ortet__gate_calls(box->gate);
    *is_busy = ortet__calls_poll(calls);
    if (run->stop)
        return false;
    if (!run->left.waiting && (table_under_way(table) || !table_timed_out(table)))
        ortet__calls_time_out(calls);
    if (!ortet__calls_event(out, calls, time_to_seconds(run->left.waiting)))
        return false;
    begin_waiting(box, out, now);
    return true;
}

/* A host that waits on a timer or an input of its own hears nothing of a transfer's sockets. It is
 * told to come back soon, less so as the run goes on. */
static uint64_t time_for_transfers(ortet_sandbox *box, ortet_event_kind kind, uint64_t now) {
    bool hears = box->run.hears_transfers && kind == ORTET_EVENT_SLEEP;
    uint64_t poll = min_u64(FIRST_POLL + (now - box->run.began) / 32, LAST_POLL);
    wait_set transfers;
    wait_init(&transfers, hears ? NEVER : now + poll);
    ortet__calls_await(&transfers, ortet__gate_calls(box->gate));
    return time_until(transfers.deadline, now);
}

static void report_wait(ortet_event *out, ortet_sandbox *box, job_state state, bool is_busy,
                        uint64_t now) {
    const struct run *run = &box->run;
    const struct gate *gate = box->gate;
    out->kind = state == JOB_WAITING ? ORTET_EVENT_SLEEP : ORTET_EVENT_INPUT;
    begin_waiting(box, out, now);
    uint64_t wait = run->waiting_since ? NEVER : time_until(run->deadline, now);
    if (run->wait_is_charged)
        wait = run->left.waiting;
    if (state == JOB_WAITING || ortet__job_is_crowded(box->kernel))
        wait = min_u64(wait, time_until(ortet__gate_wake_at(gate), now));
    if (ortet_is_transferring(box))
        wait = min_u64(wait, time_for_transfers(box, out->kind, now));
    out->wait = box->interrupted || is_busy ? 0 : time_to_seconds(wait);
}

static ortet_status step_until_event(ortet_event *out, ortet_sandbox *box, double slice,
                                     ortet_error *err) {
    const struct gate *gate = box->gate;
    uint64_t now = clock_now();
    uint64_t slice_end = slice > 0 ? time_add(now, time_from_seconds(slice)) : NEVER;
    end_waiting(&box->run, now);
    do {
        job_state state = JOB_PREEMPTED;
        bool is_busy = false, is_killed = must_kill(box, now);
        if (serve_calls(out, &is_busy, box, now))
            return ORTET_OK;
        if (ortet__gate_has_failed(gate))
            return FAIL_NOMEM(err);
        ortet_status status = is_killed ? ORTET_OK : advance(&state, box, &now, slice_end, err);
        if (status || is_killed || job_is_over(state))
            return status ? status : finish(out, box, state, err);
        if (state == JOB_OUTPUT) {
            out->kind = ORTET_EVENT_OUTPUT;
            out->stream = ortet__job_report(box->kernel)->fresh_stream;
            out->data = ortet__job_report(box->kernel)->fresh;
            return ORTET_OK;
        }
        if (state == JOB_PREEMPTED ||
            (table_in_stage(ortet__gate_table(box->gate), STAGE_QUEUED) && !box->run.stop))
            continue;
        if (ortet__gate_must_pause(gate, now))
            return pause_run(out, box, now, err);
        report_wait(out, box, state, is_busy, now);
        return ORTET_OK;
    } while (now < slice_end);
    out->kind = ORTET_EVENT_YIELD;
    return ORTET_OK;
}

ortet_status ortet_step(ortet_event *out, ortet_sandbox *box, double slice, ortet_error *err) {
    *out = (ortet_event){0};
    ortet_status status = ortet__enter_run(box, err);
    if (status)
        return status;
    ortet__wakeup_end_polling(&box->wakeup, &box->settings.runtime->guard);
    status = step_until_event(out, box, slice, err);
    if (status)
        abandon(box);
    ortet__leave(box);
    return status;
}

ortet_status ortet_exclude_time(ortet_sandbox *box, double seconds, ortet_error *err) {
    if (!(seconds >= 0))
        return FAIL(err, ORTET_INVALID, "the time to exclude must be 0 seconds or more");
    ortet_status status = ortet__enter_run(box, err);
    if (status)
        return status;
    struct run *run = &box->run;
    uint64_t queued = time_from_seconds(seconds);
    run->deadline = time_add(run->deadline, queued);
    run->kill_at = time_add(run->kill_at, queued);
    if (run->waiting_since)
        run->waiting_since = min_u64(time_add(run->waiting_since, queued), clock_now());
    ortet__leave(box);
    return ORTET_OK;
}

static ortet_status handle(ortet_sandbox *box, const ortet_event *event,
                           const ortet_request *request, ortet_error *err) {
    if (event->kind == ORTET_EVENT_OUTPUT && request->on_output)
        request->on_output(event->stream, event->data, request->user);
    else if (event->kind == ORTET_EVENT_SLEEP)
        ortet_sleep(box, event->wait);
    else if (event->kind == ORTET_EVENT_INPUT)
        /* A resumed run may have been started in steps. Its input ends here. */
        (void)ortet__gate_give_input(box->gate, ortet_text(""));
    else if (event->call && !ortet__calls_invoke(ortet__gate_calls(box->gate), box, event))
        return FAIL(err, ORTET_INVALID, "%s has no callback, so it needs ortet_step",
                    event->call->step ? event->call->step : event->call->tool);
    return ORTET_OK;
}

static ortet_status run_to_end(ortet_result **out, ortet_sandbox *box, const ortet_request *request,
                               ortet_error *err) {
    ortet_status status = ORTET_OK;
    while (!status && !*out) {
        if (ortet__is_doomed(box))
            box->interrupted = true;
        ortet_event event = {0};
        status = step_until_event(&event, box, 0, err);
        *out = event.result;
        if (!status && !ortet__is_doomed(box))
            status = handle(box, &event, request, err);
    }
    if (status)
        abandon(box);
    return status;
}

/* Starts a run, or resumes the paused one if that is `decided`. With `out`, it goes to its end. */
static ortet_status begin(ortet_result **out, ortet_sandbox *box, const decision_list *decided,
                          const ortet_request *request, ortet_error *err) {
    if (!request && !decided)
        return FAIL(err, ORTET_INVALID, "the request is NULL");
    ortet_request copy;
    ortet_status status = ortet__read_options(&copy, sizeof copy, request, "ortet_request", err);
    if (status || (status = ortet__enter(box, err)))
        return status;
    copy.code = ortet__without_fence(copy.code);
    if (out) {
        copy.stream_output = copy.on_output != NULL;
        copy.stream_input = false;
    }
    status = decided ? resume(box, *decided, &copy, err) : start(box, &copy, err);
    if (!status && out)
        status = run_to_end(out, box, &copy, err);
    ortet__leave(box);
    return status;
}

ortet_status ortet_start(ortet_sandbox *box, const ortet_request *request, ortet_error *err) {
    return begin(NULL, box, NULL, request, err);
}

ortet_status ortet_start_resume(ortet_sandbox *box, const ortet_decision *decisions, size_t count,
                                const ortet_request *request, ortet_error *err) {
    return begin(NULL, box, &(decision_list){decisions, count}, request, err);
}

ortet_status ortet_run(ortet_result **out, ortet_sandbox *box, const ortet_request *request,
                       ortet_error *err) {
    *out = NULL;
    return begin(out, box, NULL, request, err);
}

ortet_status ortet_resume(ortet_result **out, ortet_sandbox *box, const ortet_decision *decisions,
                          size_t count, const ortet_request *request, ortet_error *err) {
    *out = NULL;
    return begin(out, box, &(decision_list){decisions, count}, request, err);
}

ortet_status ortet_give_input(ortet_sandbox *box, ortet_span data, ortet_error *err) {
    ortet_status status = ortet__enter(box, err);
    if (status)
        return status;
    if (!box->run.spec || ortet__job_state(box->kernel) != JOB_NEEDS_INPUT ||
        ortet__gate_has_input(box->gate))
        status = FAIL(err, ORTET_INVALID, "the guest is not waiting for input");
    else if (!ortet__gate_give_input(box->gate, data))
        status = FAIL_NOMEM(err);
    ortet__leave(box);
    return status;
}
