#include "sandbox/result.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/value.h"
#include "sandbox/files.h"
#include "sandbox/private.h"

enum { MOST_FIELD_BYTES = 16 << 20 };

typedef struct outcome {
    ortet_result shown; /* first, so that the caller's pointer is ours */
    ortet_failure failure;
    ortet_value *reply, *displays, *changes;
    buffer sent; /* which `reply` points into */
    buffer streams[2], type, message, traceback, report;
} outcome;

static const struct {
    const char *name, *type;
    int exit_code;
} kinds[] = {[ORTET_FAILED_EXCEPTION] = {"exception", "Error", 1},
             [ORTET_FAILED_EXIT] = {"exit", "Exit", 1},
             [ORTET_FAILED_TIMEOUT] = {"timeout", "TimeoutError", 124},
             [ORTET_FAILED_MEMORY] = {"memory", "MemoryError", 137},
             [ORTET_FAILED_FUEL] = {"fuel", "OutOfFuel", 124},
             [ORTET_FAILED_LIMIT] = {"limit", "LimitError", 1},
             [ORTET_FAILED_INTERRUPTED] = {"interrupted", "Interrupted", 130},
             [ORTET_FAILED_TRAP] = {"trap", "Trap", 134}};

const char *ortet_failure_name(ortet_failure_kind kind) {
    return kind > 0 && (size_t)kind < COUNT_OF(kinds) ? kinds[kind].name : "unknown";
}

void ortet_result_free(ortet_result *result) {
    outcome *self = (outcome *)result;
    if (!self)
        return;
    FREE_BUFFERS(&self->streams[0], &self->streams[1], &self->type, &self->message,
                 &self->traceback, &self->report, &self->sent);
    ortet_value_free(self->reply);
    ortet_value_free(self->displays);
    ortet_value_free(self->changes);
    ortet__call_list_free(&result->calls);
    ortet__call_list_free(&result->denied);
    ortet__call_list_free(&result->pending);
    free(self);
}

/* A guest may report only what it can know of itself, and a limit only if one refused it. */
static ortet_failure_kind kind_from_guest(const ortet_value *error, const job_report *report,
                                          const call_table *table) {
    ortet_span name = value_text(error, "kind");
    if (span_equals(name, "exit"))
        return ORTET_FAILED_EXIT;
    if (span_equals(name, "memory"))
        return ORTET_FAILED_MEMORY;
    if (span_equals(name, "limit") && (report->hit_disk || report->hit_descriptors ||
                                       report->hit_processes || table_hit_limit(table)))
        return ORTET_FAILED_LIMIT;
    if (table_timed_out(table) && strstr(value_text(error, "type").data, "ToolTimeout"))
        return ORTET_FAILED_TIMEOUT;
    return ORTET_FAILED_EXCEPTION;
}

static ortet_failure_kind classify(const outcome *self, const ortet_sandbox *box, job_state state) {
    const job_report *report = ortet__job_report(box->kernel);
    const ortet_value *error = value_field(self->reply, "error", ORTET_MAP);
    if (box->run.stop || box->run.is_paused)
        return box->run.stop;
    if (table_is_flooded(ortet__gate_table(box->gate)) || report->is_overrun)
        return ORTET_FAILED_LIMIT;
    if (state == JOB_OUT_OF_FUEL)
        return ORTET_FAILED_FUEL;
    if (self->reply)
        return error ? kind_from_guest(error, report, ortet__gate_table(box->gate)) : 0;
    if (report->hit_memory)
        return ORTET_FAILED_MEMORY;
    if (state == JOB_EXITED)
        return report->exit_code ? ORTET_FAILED_EXIT : 0;
    return ORTET_FAILED_TRAP;
}

/* Writes what the host knows of the failure, if it has anything to add to the guest's word. */
static void write_cause(buffer *out, const outcome *self, const ortet_sandbox *box,
                        job_state state) {
    const job_report *report = ortet__job_report(box->kernel);
    const ortet_limits *limits = &box->settings.limits;
    ortet_failure_kind kind = self->failure.kind;
    if (kind == ORTET_FAILED_TIMEOUT && box->run.stop && !run_cpu_left(&box->run, limits))
        ortet__buffer_format(out, "the run passed its limit of %g s of CPU time", limits->cpu);
    else if (kind == ORTET_FAILED_TIMEOUT && box->run.stop)
        ortet__buffer_format(out, "the run passed its time limit of %g s", box->run.left.timeout);
    else if (kind == ORTET_FAILED_TIMEOUT)
        ortet__buffer_format(out, "a run may wait %g s for the host",
                             tool_wait_of(limits, box->run.left.timeout));
    else if (kind == ORTET_FAILED_LIMIT && table_is_flooded(ortet__gate_table(box->gate)))
        buffer_add_text(out, "the code went on calling the host far past the limits on calls");
    else if (kind == ORTET_FAILED_INTERRUPTED)
        buffer_add_text(out, "the run was interrupted");
    else if (kind == ORTET_FAILED_FUEL)
        ortet__buffer_format(out, "the run used up its fuel limit of %" PRIu64, limits->fuel);
    else if (kind == ORTET_FAILED_MEMORY)
        ortet__buffer_format(out, "out of memory; the sandbox's memory limit is %s",
                             ortet__size_text(limits->memory).text);
    else if (kind == ORTET_FAILED_LIMIT && report->hit_processes)
        ortet__buffer_format(out, "the sandbox's limit is %" PRIu32 " processes",
                             limits->processes);
    else if (kind == ORTET_FAILED_LIMIT && report->hit_disk)
        ortet__buffer_format(out, "the sandbox's disk limit is %s",
                             ortet__size_text(limits->disk).text);
    else if (kind == ORTET_FAILED_LIMIT && report->hit_descriptors)
        ortet__buffer_format(out, "the limit of open files is %d", MAX_DESCRIPTORS);
    else if (kind == ORTET_FAILED_TRAP)
        ortet__buffer_format(out, "the interpreter crashed: %s",
                             state == JOB_TRAPPED ? report->trap : "it gave no well-formed reply");
    else if (state == JOB_EXITED)
        ortet__buffer_format(out, "the interpreter exited with status %d", self->shown.exit_code);
    else
        (void)ortet__gate_explain_missing(out, box->gate);
}

/* Where the last line that starts with `type` begins: there a traceback names its error. */
static size_t find_last_line(ortet_span traceback, ortet_span type) {
    for (size_t at = traceback.length; type.length && at-- > 0;)
        if ((at == 0 || traceback.data[at - 1] == '\n') && type.length <= traceback.length - at &&
            !memcmp(traceback.data + at, type.data, type.length))
            return at;
    return traceback.length;
}

static void end_line(buffer *out) {
    if (out->length && out->data[out->length - 1] != '\n')
        buffer_add_u8(out, '\n');
}

/* The guest stopped by raising an error of its own, whose line gives way to the real cause. */
static void replace_error_line(outcome *self, ortet_span traceback, ortet_span guest_type) {
    size_t start = find_last_line(traceback, ortet__utf8_cut(guest_type, 64));
    const char *end = memchr(traceback.data + start, '\n', traceback.length - start);
    buffer_add_span(&self->traceback, (ortet_span){traceback.data, start});
    end_line(&self->traceback);
    ortet__buffer_format(&self->traceback, "%s: %s", buffer_span(&self->type).data,
                         buffer_span(&self->message).data);
    if (end)
        buffer_add_span(&self->traceback,
                        (ortet_span){end, (size_t)(traceback.data + traceback.length - end)});
}

static void write_report(outcome *self, ortet_span added_cause) {
    buffer *report = &self->report;
    buffer_add_span(report, buffer_span(&self->traceback));
    if (!report->length) {
        buffer_add_span(report, buffer_span(&self->type));
        buffer_add_text(report, self->message.length ? ": " : "");
        buffer_add_span(report, buffer_span(&self->message));
    } else if (added_cause.length) {
        end_line(report);
        ortet__buffer_format(report, "(%s)", added_cause.data);
    }
    if (self->shown.rolled_back) {
        end_line(report);
        buffer_add_text(report, "The sandbox is back in its state before this run.");
    }
    while (report->length && report->data[report->length - 1] == '\n')
        ortet__buffer_cut(report, report->length - 1);
}

/* False for lack of memory. */
static bool describe_failure(outcome *self, ortet_span cause, bool was_stopped) {
    const ortet_value *error = value_field(self->reply, "error", ORTET_MAP);
    const ortet_value *line = value_field(error, "line", ORTET_INT);
    ortet_span type = ortet__utf8_cut(value_text(error, "type"), 1024);
    ortet_span message = ortet__utf8_cut(value_text(error, "message"), MOST_FIELD_BYTES);
    ortet_span traceback = ortet__utf8_cut(value_text(error, "traceback"), MOST_FIELD_BYTES);
    ortet_failure *failure = &self->failure;
    buffer_add_span(&self->type,
                    type.length && !was_stopped ? type : ortet_text(kinds[failure->kind].type));
    buffer_add_span(&self->message, was_stopped || !message.length ? cause : message);
    if (!was_stopped && message.length && cause.length)
        ortet__buffer_format(&self->message, " (%s)", cause.data);
    if (was_stopped && traceback.length)
        replace_error_line(self, traceback, type);
    else
        buffer_add_span(&self->traceback, traceback);
    write_report(self, was_stopped ? ortet_text("") : cause);
    if (line && line->as.integer > 0 && line->as.integer <= UINT32_MAX)
        failure->line = (uint32_t)line->as.integer;
    failure->type = buffer_span(&self->type);
    failure->message = buffer_span(&self->message);
    failure->traceback = buffer_span(&self->traceback);
    failure->report = buffer_span(&self->report);
    self->shown.error = failure;
    return !(self->type.failed || self->message.failed || self->traceback.failed ||
             self->report.failed);
}

/* A reply that is malformed counts as none. */
static bool read_messages(outcome *self, struct kernel *kernel, job_state state) {
    job_report *report = ortet__job_report(kernel);
    /* A paused job goes on, and keeps what it has sent. */
    if (state == JOB_WAITING)
        buffer_add_span(&self->sent, buffer_span(&report->reply));
    else
        self->sent = buffer_take(&report->reply);
    if (state == JOB_WAITING && self->sent.failed)
        return false;
    if (state == JOB_RETURNED &&
        ortet__wire_view(&self->reply, buffer_span(&self->sent), NULL) == ORTET_NOMEM)
        return false;
    if (self->reply && self->reply->type != ORTET_MAP) {
        ortet_value_free(self->reply);
        self->reply = NULL;
    }
    if (!report->display_count)
        return true;
    buffer list = {0};
    ortet__wire_head(&list, ORTET_WIRE_LIST, report->display_count);
    buffer_add_span(&list, buffer_span(&report->displays));
    return !ortet__wire_finish(&self->displays, &list, NULL);
}

static int exit_code_of(const outcome *self, const job_report *report, job_state state) {
    const ortet_value *reported = value_field(self->reply, "exit", ORTET_INT);
    ortet_failure_kind kind = self->failure.kind;
    if (kind == ORTET_FAILED_EXIT && (reported || state == JOB_EXITED)) {
        int code = (int)((reported ? (uint64_t)reported->as.integer : report->exit_code) & 255);
        return code ? code : 1;
    }
    return kinds[kind].exit_code;
}

/* What any job leaves. A paused one keeps its streams too. */
static void take_output(outcome *self, ortet_sandbox *box) {
    static const ortet_value no_items = {ORTET_LIST, 0, {0}};
    job_report *report = ortet__job_report(box->kernel);
    ortet_result *shown = &self->shown;
    shown->truncated = report->truncated;
    shown->displays_truncated = report->lost_display;
    shown->value = &ortet__none;
    shown->displays = self->displays ? self->displays : &no_items;
    shown->changes = &no_items;
    for (size_t i = 0; i < COUNT_OF(self->streams); i++) {
        if (box->run.is_paused)
            buffer_add_span(&self->streams[i], buffer_span(&report->streams[i]));
        else
            self->streams[i] = buffer_take(&report->streams[i]);
    }
    shown->out = buffer_span(&self->streams[0]);
    shown->err = buffer_span(&self->streams[1]);
    shown->stats.tool_calls = table_made(ortet__gate_table(box->gate));
}

static void fill_in(outcome *self, ortet_sandbox *box, job_state state) {
    const job_report *report = ortet__job_report(box->kernel);
    ortet_result *shown = &self->shown;
    self->failure.kind = classify(self, box, state);
    bool is_paused = box->run.is_paused;
    take_output(self, box);
    shown->ok = !self->failure.kind && !is_paused;
    /* Linear memory never shrinks, so only a rollback gives a full sandbox room again. That holds
     * even if a stop came as the guest was reporting its lack. */
    bool is_full = span_equals(value_text(ortet_value_get(self->reply, "error"), "kind"), "memory");
    shown->rolled_back = !is_paused && (!self->reply || is_full);
    const ortet_value *is_unsound = value_field(self->reply, "rollback", ORTET_BOOL);
    shown->rolled_back |= self->failure.kind && is_unsound && is_unsound->as.boolean;
    shown->exit_code = exit_code_of(self, report, state);
    const ortet_value *value = ortet_value_get(self->reply, "value");
    const ortet_value *text = value_field(self->reply, "text", ORTET_STRING);
    if (value && shown->ok) {
        shown->value = value;
        shown->value_types = ortet_value_get(self->reply, "value_types");
    }
    if (text && shown->ok)
        shown->text = value_span(text);
    shown->stats.duration = time_to_seconds(clock_now() - box->run.began);
    shown->cpu = time_to_seconds(box->run.left.cpu_used);
    shown->stats.peak_memory = ortet__job_peak_memory(box->kernel);
    if (!is_paused)
        shown->stats.fuel = ortet__job_fuel_used(box->kernel);
}

static bool list_calls(ortet_result *shown, const ortet_sandbox *box) {
    const call_table *table = ortet__gate_table(box->gate);
    return !table_count(table) ||
           (ortet__table_list(&shown->calls, table, CALLS_MADE) &&
            ortet__table_list(&shown->denied, table, CALLS_DENIED) &&
            (!box->run.is_paused || ortet__table_list(&shown->pending, table, CALLS_PENDING)));
}

bool ortet__result_list_changes(ortet_result *result, const file_watch *watch, const vfs *now) {
    outcome *self = (outcome *)result;
    file_fates fates;
    ortet__watch_read(&fates, watch, now);
    result->changes_truncated = fates.is_cut;
    if (!fates.paths)
        return !fates.failed;
    buffer list = {.failed = fates.failed};
    ortet__wire_changes(&list, fates.paths);
    ortet__map_release(fates.paths);
    if (ortet__wire_finish(&self->changes, &list, NULL))
        return false;
    result->changes = self->changes;
    return true;
}

/* Takes `self` and `cause`. Memory was lacking unless it is `whole` so far. */
static ortet_status hand_over(ortet_result **out, outcome *self, bool whole, buffer *cause,
                              const ortet_sandbox *box, ortet_error *err) {
    whole = whole && !self->streams[0].failed && !self->streams[1].failed && !cause->failed &&
            list_calls(&self->shown, box) &&
            (!self->failure.kind || describe_failure(self, buffer_span(cause), box->run.stop));
    ortet__buffer_free(cause);
    if (!whole) {
        ortet_result_free(&self->shown);
        return FAIL_NOMEM(err);
    }
    *out = &self->shown;
    return ORTET_OK;
}

ortet_status ortet__result_new(ortet_result **out, ortet_sandbox *box, job_state state,
                               ortet_error *err) {
    *out = NULL;
    outcome *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    bool whole = read_messages(self, box->kernel, state);
    if (whole)
        fill_in(self, box, state);
    buffer cause = {0};
    if (self->failure.kind)
        write_cause(&cause, self, box, state);
    const vfs *now = self->shown.rolled_back ? NULL : &ortet__kernel_world(box->kernel)->files;
    whole = whole && ortet__result_list_changes(&self->shown, &box->watch, now);
    return hand_over(out, self, whole, &cause, box, err);
}

ortet_span ortet__result_reply(const ortet_result *result) {
    return buffer_span(&((const outcome *)result)->sent);
}

ortet_status ortet__command_result(ortet_result **out, ortet_sandbox *box, ortet_failure_kind kind,
                                   int status, const char *message, ortet_error *err) {
    *out = NULL;
    outcome *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    take_output(self, box);
    self->failure.kind = kind;
    self->shown.ok = !kind;
    self->shown.exit_code =
        kind == ORTET_FAILED_EXIT && status & 255 ? status & 255 : kinds[kind].exit_code;
    buffer cause = {0};
    if (kind)
        buffer_add_text(&cause, message);
    return hand_over(out, self, true, &cause, box, err);
}
