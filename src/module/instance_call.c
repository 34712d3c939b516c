/* Calls into an instance, and their limits.
 *
 * Arming an alarm would be half of a small call's cost. So a call only makes sure that the engine
 * is nudged by its deadline, and arms its alarm if it is still running when any nudge comes. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/cpu_time.h"
#include "base/text.h"
#include "module/instance.h"
#include "sandbox/result.h"

#define ASKING_INTERVAL (50 * MILLISECOND)

/* Each level takes the embedder's frames from a stack that may be small. */
enum { MOST_NESTED_CALLS = 16, MOST_QUOTED_BYTES = 200 };

static engine *engine_of(const ortet_instance *self) {
    return self->outer->runtime->plain_engines[self->kind];
}

/* ---- Stopping. */

void ortet_instance_interrupt(ortet_instance *inst) {
    if (!inst)
        return;
    ortet_interrupt(inst->box);
    /* The instance may be moving from one to another. */
    for (size_t i = 0; i < PLAIN_KINDS; i++) {
        engine *each = inst->module->runtime->plain_engines[i];
        if (each)
            ortet__engine_nudge(each);
    }
}

static bool arm(ortet_instance *self) {
    instance_call *call = &self->call;
    watchdog *timer = &self->outer->runtime->timer;
    if (call->is_armed && !self->alarm->ringing)
        return true;
    if (call->is_armed)
        ortet__alarm_disarm(timer, self->alarm);
    uint64_t when = *self->interrupted ? 0 : min_u64(call->deadline, call->asks_at);
    call->is_armed = !ortet__alarm_arm(timer, self->alarm, engine_of(self), when, &self->failure);
    return call->is_armed;
}

bool ortet__instance_attend(ortet_instance *self) {
    instance_call *call = &self->call;
    uint64_t now = clock_now();
    if (now >= call->asks_at && !*self->interrupted) {
        ortet__plain_distrust(self->executor);
        if (self->settings.should_stop(self->settings.user))
            ortet_interrupt(self->box);
        call->asks_at = now + ASKING_INTERVAL;
    }
    /* Also when it is to stop: an import may catch the failure of a nested call. */
    if (!arm(self))
        return false;
    if (*self->interrupted)
        (void)FAIL(&self->failure, ORTET_INTERRUPTED, "the call was interrupted");
    else if (now >= call->deadline)
        (void)FAIL(&self->failure, ORTET_TIMEOUT, "the call passed its time limit of %g s",
                   self->outer->limits.timeout);
    return !self->failure.status;
}

static bool attend(void *owner) {
    return ortet__instance_attend(owner);
}

static bool admit(void *owner, uint64_t more) {
    ortet_instance *self = owner;
    bool fits = more <= self->outer->limits.memory - self->memory_used;
    self->memory_used += fits ? more : 0;
    self->call.hit_memory |= !fits;
    return fits;
}

const plain_hooks ortet__instance_hooks = {admit, ortet__instance_serve, attend};

/* ---- The outermost call. */

static ortet_status begin_call(ortet_instance *self, ortet_error *err) {
    const ortet_limits *limits = &self->outer->limits;
    uint64_t now = clock_now();
    self->call =
        (instance_call){.began = now,
                        .deadline = time_add(now, time_from_seconds(limits->timeout)),
                        .asks_at = self->settings.should_stop ? now + ASKING_INTERVAL : NEVER};
    self->changed = true;
    if (limits->fuel)
        ortet__plain_refuel(self->executor, limits->fuel);
    /* In this order, an interrupt is either forgotten or has its nudge heard. */
    ortet__plain_listen(self->executor);
    if (*self->interrupted)
        *self->interrupted = false;
    return ortet__watchdog_remind(&self->outer->runtime->timer, engine_of(self), self->kind,
                                  min_u64(self->call.deadline, self->call.asks_at), err);
}

static void end_call(ortet_instance *self) {
    if (self->call.is_armed)
        ortet__alarm_disarm(&self->outer->runtime->timer, self->alarm);
    if (self->call.in_kernel)
        ortet__direct_end(ortet__kernel_of(self->box));
}

static ortet_status explain(ortet_instance *self, ortet_status status, ortet_error *err) {
    const ortet_limits *limits = &self->outer->limits;
    if (self->failure.status) {
        *err = self->failure;
        self->failure.status = ORTET_OK;
    } else if (status == ORTET_TIMEOUT) {
        (void)FAIL(err, status, "the call used up its fuel limit of %" PRIu64, limits->fuel);
    }
    return err->status;
}

ortet_status ortet__instance_invoke(ortet_instance *self, const plain_function *function,
                                    plain_value *values, ortet_error *err) {
    instance_call *call = &self->call;
    if (call->depth == MOST_NESTED_CALLS)
        return FAIL(err, ORTET_TRAP, "calls between the module and the host nest more than %d deep",
                    MOST_NESTED_CALLS);
    bool was_in_import = call->in_import;
    call->in_import = false;
    call->depth++;
    ortet_status status = ortet__plain_call(self->executor, function, values, err);
    call->depth--;
    call->in_import = was_in_import;
    return status ? explain(self, status, err) : ORTET_OK;
}

/* Adds what else is known of a trap or an exit. A panic's own words are on standard error. */
static void add_context(const ortet_instance *self, bool quotes_stderr, ortet_error *err) {
    if (err->status != ORTET_TRAP && err->status != ORTET_EXITED)
        return;
    buffer text = {0};
    buffer_add_text(&text, err->message);
    if (self->call.hit_memory)
        ortet__buffer_format(&text, " (its memory limit of %s refused it more)",
                             ortet__size_text(self->outer->limits.memory).text);
    ortet_span said = buffer_span(&ortet__job_report(ortet__kernel_of(self->box))->streams[1]);
    if (quotes_stderr && self->call.in_kernel && said.length) {
        while (said.length > 1 && said.data[said.length - 1] == '\n')
            said.length--;
        buffer_add_text(&text, "; its stderr: ");
        ortet__add_repaired(&text, ortet__utf8_cut(said, MOST_QUOTED_BYTES));
    }
    if (!text.failed) {
        ortet_span fitted = ortet__utf8_cut(buffer_span(&text), sizeof err->message - 1);
        memcpy(err->message, fitted.data, fitted.length);
        err->message[fitted.length] = 0;
    }
    ortet__buffer_free(&text);
}

static bool exited_well(const ortet_error *err) {
    return err->status == ORTET_EXITED && !err->os_error;
}

static ortet_status keep_vectors(ortet_value *results, ortet_instance *self,
                                 const plain_value *values, const plain_function *function,
                                 ortet_error *err) {
    ortet__buffer_free(&self->vectors);
    ortet__buffer_add(&self->vectors, values, function->result_count * sizeof *values);
    if (self->vectors.failed)
        return FAIL_NOMEM(err);
    ortet__values_to_host(results, (const void *)self->vectors.data, function->shown.results);
    return ORTET_OK;
}

static ortet_status check_call(const ortet_instance *self, const plain_function *function,
                               size_t arg_count, bool has_room, ortet_error *err) {
    const plain_shape *shape = &self->module->shape;
    if (!function || function->index >= shape->export_count ||
        function != &shape->exports[function->index])
        return FAIL(err, ORTET_INVALID, "the function is not an export of this module");
    const ortet_function *shown = &function->shown;
    if (!function->can_cross)
        return FAIL(err, ORTET_INVALID, "the host cannot call %.100s, whose type is %s",
                    shown->name, ortet__type_text(shown->parameters, shown->results).text);
    if (arg_count != function->parameter_count)
        return FAIL(err, ORTET_INVALID, "%.100s%s takes %u argument%s, not %zu", shown->name,
                    ortet__type_text(shown->parameters, shown->results).text,
                    function->parameter_count, function->parameter_count == 1 ? "" : "s",
                    arg_count);
    return has_room || !function->result_count ? ORTET_OK
                                               : FAIL(err, ORTET_INVALID, "the results are NULL");
}

static ortet_status call(ortet_value *results, ortet_instance *self, const plain_function *function,
                         const ortet_value *args, ortet_error *err) {
    plain_value values[MAX_PLAIN_VALUES];
    bool is_outermost = !self->call.depth;
    ortet_status status = ortet__values_to_guest(values, args, function->shown.parameters,
                                                 &function->shown, "argument", err);
    if (!status && is_outermost)
        ortet__variant_choose(self, function);
    if (status || (is_outermost && (status = begin_call(self, err))))
        return status;
    status = ortet__instance_invoke(self, function, values, err);
    if (status && is_outermost && !function->result_count && exited_well(err))
        status = ORTET_OK;
    if (status && is_outermost)
        add_context(self, true, err);
    if (is_outermost) {
        end_call(self);
        ortet__variant_count(self, function);
    }
    if (!status && function->returns_vector)
        return keep_vectors(results, self, values, function, err);
    if (!status)
        ortet__values_to_host(results, values, function->shown.results);
    return status;
}

ortet_status ortet_instance_call(ortet_value *results, ortet_instance *inst,
                                 const ortet_function *function, const ortet_value *args,
                                 size_t arg_count, ortet_error *err) {
    ortet_error unread;
    err = err ? err : &unread;
    const plain_function *called = (const plain_function *)function;
    ortet_status status = ortet__instance_enter(inst, true, err);
    if (status)
        return status;
    status = check_call(inst, called, args ? arg_count : 0, results != NULL, err);
    if (!status)
        status = call(results, inst, called, args, err);
    ortet__instance_leave(inst);
    return status;
}

/* ---- Starting, and commands. */

static ortet_status initialize(ortet_instance *self, ortet_error *err) {
    const plain_function *steps[] = {self->module->start, self->module->initialize};
    ortet_status status = ORTET_OK;
    for (size_t i = 0; i < COUNT_OF(steps) && !status; i++)
        if (steps[i])
            status = ortet__instance_invoke(self, steps[i], &(plain_value){0}, err);
    return status;
}

/* The caller does not have the instance yet, so a callback that frees it only stops it. */
static void leave_unborn(ortet_instance *self) {
    self->is_doomed = false;
    ortet__instance_leave(self);
}

ortet_status ortet__instance_start(ortet_instance *self, ortet_error *err) {
    ortet_error cause;
    (void)ortet__instance_enter(self, false, NULL);
    ortet_status status = begin_call(self, &cause);
    if (!status && (status = initialize(self, &cause)))
        add_context(self, true, &cause);
    end_call(self);
    leave_unborn(self);
    if (status && err) {
        (void)FAIL(err, status, "while the module started: %s", cause.message);
        err->os_error = cause.os_error;
    }
    return status;
}

static ortet_failure_kind kind_of(const ortet_instance *self, ortet_status status) {
    if (status == ORTET_INTERRUPTED)
        return ORTET_FAILED_INTERRUPTED;
    if (status == ORTET_TIMEOUT)
        return clock_now() < self->call.deadline ? ORTET_FAILED_FUEL : ORTET_FAILED_TIMEOUT;
    if (status != ORTET_TRAP && status != ORTET_EXITED)
        return 0;
    if (table_is_flooded(ortet__gate_table(ortet__gate_of(self->box))))
        return ORTET_FAILED_LIMIT;
    if (self->call.hit_memory)
        return ORTET_FAILED_MEMORY;
    return status == ORTET_TRAP ? ORTET_FAILED_TRAP : ORTET_FAILED_EXIT;
}

static ortet_status run_command(ortet_result **out, ortet_instance *self,
                                const plain_function *entry, ortet_error *err) {
    ortet_error cause = {0};
    cpu_timer cpu = ortet__cpu_timer_start(clock_now());
    ortet_status status = ortet__instance_wake_kernel(self) ? initialize(self, &cause)
                                                            : explain(self, ORTET_OK, &cause);
    if (!status)
        status = ortet__instance_invoke(self, entry, &(plain_value){0}, &cause);
    if (exited_well(&cause))
        status = ORTET_OK;
    ortet_failure_kind kind = kind_of(self, status);
    if (status && !kind) {
        if (err)
            *err = cause;
        return status;
    }
    add_context(self, false, &cause);
    status = ortet__command_result(out, self->box, kind, cause.os_error, cause.message, err);
    if (status)
        return status;
    uint64_t fuel = self->outer->limits.fuel;
    (*out)->stats.duration = time_to_seconds(clock_now() - self->call.began);
    (*out)->cpu = time_to_seconds(ortet__cpu_timer_read(cpu, clock_now()));
    (*out)->stats.peak_memory = self->memory_used;
    (*out)->stats.fuel = fuel ? fuel - ortet__plain_fuel_left(self->executor) : 0;
    return ORTET_OK;
}

ortet_status ortet_module_run(ortet_result **out, ortet_module *module,
                              const ortet_instance_options *options, ortet_error *err) {
    *out = NULL;
    const ortet_function *entry = NULL;
    ortet_instance *self = NULL;
    ortet_instance_options given;
    ortet_status status =
        ortet__read_options(&given, sizeof given, options, "ortet_instance_options", err);
    if (status || (status = ortet_module_function(&entry, module, "_start", err)))
        return status;
    if (*entry->parameters || *entry->results)
        return FAIL(err, ORTET_INVALID, "the module is no WASI command: its _start is %s",
                    ortet__type_text(entry->parameters, entry->results).text);
    status = ortet__instance_create(&self, module, NULL, options, err);
    if (status)
        return status;
    (void)ortet__instance_enter(self, false, NULL);
    ortet__variant_choose(self, (const plain_function *)entry);
    status = begin_call(self, err);
    self->call.input = given.input;
    if (!status)
        status = run_command(out, self, (const plain_function *)entry, err);
    end_call(self);
    leave_unborn(self);
    ortet_instance_free(self);
    return status;
}
