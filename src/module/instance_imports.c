/* Serving an instance's imports: the host's own, WASI and the store. Whatever must wait does so
 * here, on the caller's stack. A function that returns false has set the instance's `failure`. */
#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "engine/memory.h"
#include "module/instance.h"

#define INPUT_WAIT (100 * MILLISECOND)

enum { ABSENT = -1, STORE_FAILED = -2, INPUT_PIECE = 64 << 10 };

#define END_CALL(self, ...) ((void)FAIL(&(self)->failure, __VA_ARGS__), false)

static bool out_of_memory(ortet_instance *self) {
    return !FAIL_NOMEM(&self->failure);
}

/* ---- The host's. */

static bool serve_host(ortet_instance *self, const binding *bound, const plain_function *called,
                       plain_value *values) {
    const ortet_function *shown = &called->shown;
    ortet_value args[MAX_PLAIN_VALUES], results[MAX_PLAIN_VALUES];
    ortet_error said;
    said.status = ORTET_OK;
    said.message[0] = 0;
    ortet__values_to_host(args, values, shown->parameters);
    for (uint32_t i = 0; i < called->result_count; i++)
        results[i] = (ortet_value){0};
    self->call.in_import = true;
    bool succeeded = bound->call(results, self, shown, args, &said, bound->user);
    self->call.in_import = false;
    self->call.callbacks++;
    ortet__plain_distrust(self->executor);
    /* A result may point at an argument's bytes. */
    plain_value converted[MAX_PLAIN_VALUES];
    if (succeeded &&
        !ortet__values_to_guest(converted, results, shown->results, shown, "result", &said)) {
        for (uint32_t i = 0; i < called->result_count; i++)
            values[i] = converted[i];
        return !*self->interrupted || ortet__instance_attend(self);
    }
    if (said.status == ORTET_TIMEOUT || said.status == ORTET_INTERRUPTED ||
        said.status == ORTET_EXITED) {
        self->failure = said; /* that of a nested call, passed on */
        return false;
    }
    return END_CALL(self, ORTET_TRAP, "the import %.64s.%.64s failed%s%.360s", shown->module,
                    shown->name, said.message[0] ? ": " : "", said.message);
}

/* ---- WASI. */

bool ortet__instance_wake_kernel(ortet_instance *self) {
    if (self->call.in_kernel)
        return true;
    ortet_sandbox *box = self->box;
    job_spec spec = {.input = self->call.input,
                     .streams_input = self->settings.on_input != NULL,
                     .streams_all = self->settings.stream_all && self->settings.on_output};
    if (ortet__settle(box, &self->failure))
        return false;
    ortet__history_leave_gap(box);
    self->call.in_kernel = true;
    return !ortet__direct_begin(ortet__kernel_of(box), &self->module->identity.loaded, self->memory,
                                &spec, buffer_span(&self->settings.words), &self->failure) &&
           ortet__instance_attend(self);
}

static double time_to_wait(const ortet_instance *self, uint64_t until) {
    until = min_u64(until, min_u64(self->call.deadline, self->call.asks_at));
    return time_to_seconds(time_until(until, clock_now()));
}

static bool take_input(ortet_instance *self) {
    struct gate *gate = ortet__gate_of(self->box);
    size_t length = INPUT_PIECE;
    char *to = ortet__gate_input_room(gate, length);
    if (!to)
        return out_of_memory(self);
    /* An interrupt cannot cut the host's wait short. */
    double wait = time_to_wait(self, clock_now() + INPUT_WAIT);
    bool has_input = self->settings.on_input(to, &length, wait, self->settings.user);
    ortet__gate_input_filled(gate, has_input, min_u64(length, INPUT_PIECE));
    ortet__plain_distrust(self->executor);
    return true;
}

static void pass_output(ortet_instance *self) {
    const job_report *report = ortet__job_report(ortet__kernel_of(self->box));
    if (!report->fresh.length || !self->settings.on_output)
        return;
    self->settings.on_output(report->fresh_stream, report->fresh, self->settings.user);
    ortet__plain_distrust(self->executor);
}

static bool end_job(ortet_instance *self, job_state state) {
    const job_report *report = ortet__job_report(ortet__kernel_of(self->box));
    if (state == JOB_FAULTED) {
        (void)ortet__job_fail(ortet__kernel_of(self->box), &self->failure);
    } else if (state == JOB_EXITED) {
        (void)FAIL(&self->failure, ORTET_EXITED, "the module exited with status %u",
                   report->exit_code);
        self->failure.os_error = (int)report->exit_code;
    } else {
        (void)FAIL(&self->failure, ORTET_TRAP, "%s", report->trap);
    }
    return false;
}

static bool serve_wasi(ortet_instance *self, const import *called, plain_value *values) {
    struct kernel *kernel = ortet__kernel_of(self->box);
    uint64_t args[MAX_IMPORT_ARGUMENTS];
    for (size_t i = 0; called->parameters[i]; i++)
        args[i] = called->parameters[i] == 'i' ? (uint32_t)values[i].i32 : (uint64_t)values[i].i64;
    if (ortet__gate_calls_back(ortet__gate_of(self->box)))
        ortet__plain_distrust(self->executor);
    int32_t result = 0;
    for (job_state state;
         (state = ortet__direct_serve(&result, kernel, called, args)) != JOB_RETURNED;) {
        if (job_is_over(state))
            return end_job(self, state);
        if (state == JOB_WAITING)
            ortet_sleep(self->box,
                        time_to_wait(self, ortet__gate_wake_at(ortet__gate_of(self->box))));
        if ((state == JOB_NEEDS_INPUT && !take_input(self)) || !ortet__instance_attend(self))
            return false;
    }
    if (called->has_result)
        values[0].i32 = result;
    pass_output(self);
    return !*self->interrupted || ortet__instance_attend(self);
}

/* ---- The store. */

static bool find_range(ortet_span *out, ortet_instance *self, const plain_function *called,
                       const plain_value *pair, const char *what) {
    out->length = (uint32_t)pair[1].i32;
    out->data = self->memory ? guest_range(self->memory, (uint32_t)pair[0].i32, out->length) : NULL;
    return out->data || END_CALL(self, ORTET_TRAP, "%.64s.%s was given a %s that is out of bounds",
                                 called->shown.module, called->shown.name, what);
}

/* Cut just past their limits, so that the gate refuses them, and no more than that is copied. */
static void write_call(buffer *out, const plain_function *called, ortet_span key,
                       ortet_span value) {
    ortet__wire_head(out, ORTET_WIRE_MAP, value.data ? 4 : 3);
    ortet__wire_string(out, "kind");
    ortet__wire_string(out, "store");
    ortet__wire_string(out, "verb");
    ortet__wire_string(out, called->shown.name);
    ortet__wire_string(out, "key");
    /* A key that is not UTF-8 would make the message malformed. */
    key.length = min_u64(key.length, MAX_KEY + 4);
    ortet__wire_span(
        out, ortet__utf8_prefix(key, true) == key.length ? ORTET_WIRE_STRING : ORTET_WIRE_BYTES,
        key);
    if (value.data) {
        ortet__wire_string(out, "value");
        value.length = min_u64(value.length, ORTET_VALUE_MAX_BYTES + 1);
        ortet__wire_span(out, ORTET_WIRE_BYTES, value);
    }
}

static bool ask_gate(ortet_value **answer, ortet_instance *self, ortet_span message) {
    struct gate *gate = ortet__gate_of(self->box);
    uint32_t id = 0;
    (void)ortet__gate_call(&id, gate, message);
    if (!id && !ortet__gate_has_failed(gate))
        return END_CALL(self, ORTET_TRAP,
                        "the module went on calling its store far past the limits on calls");
    ortet_span given = {0};
    (void)ortet__calls_event(&(ortet_event){0}, ortet__gate_calls(gate), 0);
    for (int32_t length = 0;
         !ortet__gate_has_failed(gate) && ortet__gate_wait(&length, &given, gate, id, -1);) {
        ortet_sleep(self->box, time_to_wait(self, NEVER));
        if (!ortet__instance_attend(self))
            return false;
        (void)ortet__calls_poll(ortet__gate_calls(gate));
    }
    ortet__plain_distrust(self->executor);
    return (!ortet__gate_has_failed(gate) && !ortet__wire_read(answer, given, NULL)) ||
           out_of_memory(self);
}

/* Puts `data` where the module's alloc says, and gives its address and length as one number. */
static bool hand_over(int64_t *out, ortet_instance *self, ortet_span data) {
    plain_value address = {.i64 = (int64_t)data.length};
    ortet_error cause;
    *out = 0;
    if (!data.length)
        return true;
    if (ortet__instance_invoke(self, self->module->alloc, &address, &cause)) {
        self->failure = cause;
        return false;
    }
    uint64_t at = (uint32_t)address.i32;
    if (!at || !guest_write(self->memory, at, data.data, data.length))
        return END_CALL(self, ORTET_TRAP, "alloc(%zu) returned %s", data.length,
                        at ? "an address that is out of bounds" : "0, and so has no room");
    *out = (int64_t)(at << 32 | data.length);
    return true;
}

static bool give_answer(plain_value *out, ortet_instance *self, store_verb verb,
                        const ortet_value *value) {
    out->i64 = value ? 0 : STORE_FAILED;
    if (!value || verb == STORE_PUT)
        return true;
    if (verb == STORE_GET) {
        out->i64 = ABSENT;
        return value->type == ORTET_NONE || hand_over(&out->i64, self, value_span(value));
    }
    buffer keys = {0};
    for (size_t i = 0; i < value->length; i++)
        ortet__buffer_add(&keys, value->as.items[i].as.data, value->as.items[i].length + 1);
    bool succeeded =
        keys.failed ? out_of_memory(self) : hand_over(&out->i64, self, buffer_span(&keys));
    ortet__buffer_free(&keys);
    return succeeded;
}

static bool serve_store(ortet_instance *self, store_verb verb, const plain_function *called,
                        plain_value *values) {
    ortet_span key, value = {0};
    if (!find_range(&key, self, called, values, verb == STORE_LIST ? "prefix" : "key") ||
        (verb == STORE_PUT && !find_range(&value, self, called, values + 2, "value")))
        return false;
    buffer message = {0};
    ortet_value *answer = NULL;
    write_call(&message, called, key, value);
    bool succeeded =
        message.failed ? out_of_memory(self) : ask_gate(&answer, self, buffer_span(&message));
    ortet__buffer_free(&message);
    /* The host's own store may have taken long. */
    succeeded = succeeded && ortet__instance_attend(self) &&
                give_answer(values, self, verb, ortet_value_get(answer, "value"));
    ortet_value_free(answer);
    return succeeded;
}

bool ortet__instance_serve(void *owner, const plain_function *called, plain_value *values) {
    ortet_instance *self = owner;
    const binding *bound = &self->settings.bindings[called->index];
    if (bound->kind == BOUND_TO_HOST)
        return serve_host(self, bound, called, values);
    if (!ortet__instance_wake_kernel(self))
        return false;
    return bound->kind == BOUND_TO_WASI
               ? serve_wasi(self, self->module->system_calls[called->index], values)
               : serve_store(self, bound->verb, called, values);
}
