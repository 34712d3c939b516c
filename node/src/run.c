/* A run, a stretch at a time. lib/run.js holds the loop.
 *
 * The host's replies and its interrupt come with the next stretch, so no other thread touches the
 * sandbox. A stretch replies with a list of events, which ends with a result or a time to wait. */
#include <stdlib.h>

#include "operations.h"
#include "threads.h"

/* Seconds for which a stretch holds its thread; and for which it goes on once it has an event,
 * since each return to JavaScript costs more than a line of output does. */
#define SLICE 0.01
#define GATHERING 0.0005

static void put_call(writer *out, const ortet_call *call) {
    (void)put_head(out, ORTET_LIST, 8);
    put_number(out, call->id);
    put_text(out, call->tool);
    put_typed(out, call->args, call->types);
    put_number(out, call->kind);
    put_text(out, ortet_call_status_name(call->status));
    put_text(out, call->step);
    put_text(out, call->error_type);
    put_text(out, call->error_message);
}

void put_calls(writer *out, ortet_calls calls) {
    (void)put_head(out, ORTET_LIST, calls.count);
    for (size_t i = 0; i < calls.count; i++)
        put_call(out, calls.items[i]);
}

static void put_output(writer *out, ortet_span text) {
    put_span(out, TAG_TEXT, text.data ? text : ortet_text(""));
}

static void put_failure(writer *out, const ortet_failure *failure) {
    if (!failure) {
        put_value(out, NULL);
        return;
    }
    (void)put_head(out, ORTET_LIST, 6);
    put_text(out, ortet_failure_name(failure->kind));
    put_output(out, failure->type);
    put_output(out, failure->message);
    put_output(out, failure->traceback);
    put_number(out, failure->line);
    put_output(out, failure->report);
}

/* The JSON, and then each picture's type and bytes. */
static ortet_status put_summary(task *self, const ortet_result *result) {
    writer *out = &self->reply;
    size_t most = (size_t)number_of(ortet_value_get(self->args, "summarize"));
    if (!most) {
        put_value(out, NULL);
        return ORTET_OK;
    }
    ortet_summary summary;
    ortet_status status = ortet_result_summarize(&summary, result, most, self->err);
    if (status)
        return status;
    (void)put_head(out, ORTET_LIST, 1 + summary.picture_count);
    (void)take_buffer(out, status, TAG_TEXT, &summary.json);
    for (size_t i = 0; i < summary.picture_count; i++) {
        (void)put_head(out, ORTET_LIST, 2);
        put_text(out, ortet_picture_type(summary.pictures[i]));
        put_span(out, ORTET_BYTES, summary.pictures[i]);
    }
    return ORTET_OK;
}

/* In the order in which lib/result.js reads it. */
static ortet_status put_result(task *self, const ortet_result *result) {
    writer *out = &self->reply;
    (void)put_head(out, ORTET_LIST, 17);
    put_number(out, ORTET_EVENT_DONE);
    put_bool(out, result->ok);
    put_span(out, TAG_TEXT, result->text);
    put_output(out, result->out);
    put_output(out, result->err);
    put_bool(out, result->truncated);
    put_number(out, result->exit_code);
    put_failure(out, result->error);
    put_bool(out, result->rolled_back);
    put_number(out, result->stats.duration);
    put_number(out, result->cpu);
    put_number(out, (double)result->stats.peak_memory);
    put_number(out, (double)result->stats.fuel);
    put_number(out, (double)result->stats.tool_calls);
    put_typed(out, result->value, result->value_types);

    size_t lists = put_head(out, TAG_SEALED, 0);
    put_value(out, NULL);
    (void)put_head(out, ORTET_LIST, 5);
    put_value(out, result->displays);
    put_value(out, result->changes);
    put_calls(out, result->calls);
    put_calls(out, result->denied);
    put_calls(out, result->pending);
    end_sealed(out, lists);
    return put_summary(self, result);
}

static void put_event(writer *out, const ortet_event *event) {
    (void)put_head(out, ORTET_LIST, 3);
    put_number(out, event->kind);
    if (event->kind == ORTET_EVENT_OUTPUT) {
        put_number(out, event->stream);
        put_span(out, ORTET_BYTES, event->data);
    } else {
        put_number(out, (double)event->call->index);
        put_call(out, event->call);
    }
}

static void put_wait(writer *out, ortet_event_kind kind, double seconds) {
    (void)put_head(out, ORTET_LIST, 3);
    put_number(out, kind);
    put_number(out, seconds);
    put_number(out, monotonic_seconds());
}

/* Steps a run that can have no result to its end, so that the sandbox is usable again. */
static void abandon(ortet_sandbox *box) {
    ortet_interrupt(box);
    ortet_event event;
    while (!ortet_step(&event, box, 0, NULL) && event.kind != ORTET_EVENT_DONE)
        if (event.kind == ORTET_EVENT_SLEEP)
            ortet_sleep(box, event.wait);
    ortet_result_free(event.result);
}

static ortet_status advance(task *self) {
    ortet_sandbox *box = self->objects[0].pointer;
    writer *out = &self->reply;
    if (flag_in(self->args, "interrupt"))
        ortet_interrupt(box);
    size_t head = put_head(out, ORTET_LIST, 0), count = 1;
    ortet_event event;
    for (double left = SLICE, end = 0;; count++) {
        ortet_status status = ortet_step(&event, box, left, self->err);
        if (status)
            return status;
        if (event.kind != ORTET_EVENT_OUTPUT && !event.call)
            break;
        put_event(out, &event);
        double now = monotonic_seconds();
        end = end > 0 ? end : now + GATHERING;
        left = end - now;
        if (left <= 0) {
            event = (ortet_event){.kind = ORTET_EVENT_YIELD};
            count++;
            break;
        }
    }
    set_count(out, head, count);
    if (event.kind == ORTET_EVENT_DONE) {
        ortet_status status = put_result(self, event.result);
        ortet_result_free(event.result);
        return status;
    }
    put_wait(out, event.kind, event.kind == ORTET_EVENT_SLEEP ? event.wait : 0);
    if (out->failed)
        abandon(box);
    return ORTET_OK;
}

/* JavaScript sends a value that may have types as a list of the two. */
static const ortet_value *plain_of(const ortet_value *pair) {
    return pair ? &pair->as.items[0] : NULL;
}

static const ortet_value *types_of(const ortet_value *pair) {
    return pair && pair->as.items[1].type != ORTET_NONE ? &pair->as.items[1] : NULL;
}

static ortet_status start(task *self) {
    const ortet_value *args = self->args, *inputs = ortet_value_get(args, "inputs");
    ortet_request request = {.size = sizeof request,
                             .language = string_in(args, "language"),
                             .code = span_in(args, "code"),
                             .input = span_in(args, "stdin"),
                             .inputs = plain_of(inputs),
                             .input_types = types_of(inputs),
                             .args = ortet_value_get(args, "args"),
                             .name = string_in(args, "name"),
                             .stream_output = flag_in(args, "streams"),
                             .check_types = flag_in(args, "check"),
                             .http = ortet_value_get(args, "http")};
    double began = monotonic_seconds();
    if (read_duration(&request.timeout, args, "timeout", self->err) ||
        ortet_start(self->objects[0].pointer, &request, self->err))
        return self->err->status;
    if (monotonic_seconds() - began < SLICE)
        return advance(self);
    /* The caller may have given up while the guest was being compiled. */
    (void)put_head(&self->reply, ORTET_LIST, 1);
    put_wait(&self->reply, ORTET_EVENT_YIELD, 0);
    return ORTET_OK;
}

static uint32_t id_of(const ortet_value *reply) {
    return (uint32_t)number_of(ortet_value_get(reply, "id"));
}

static const void *read_answer(void *room, const ortet_value *item) {
    const ortet_value *answer = ortet_value_get(item, "answer");
    *(ortet_pending_answer *)room =
        (ortet_pending_answer){.size = sizeof(ortet_pending_answer),
                               .id = id_of(item),
                               .value = plain_of(answer),
                               .types = types_of(answer),
                               .error_type = string_in(item, "type"),
                               .error_message = string_in(item, "message")};
    return room;
}

static ortet_status resume(task *self) {
    const ortet_value *given = ortet_value_get(self->args, "decisions");
    ortet_decision *decisions = calloc(given->length + 1, sizeof *decisions);
    if (!decisions)
        return fail_for_memory(self->err);
    for (size_t i = 0; i < given->length; i++) {
        const ortet_value *each = &given->as.items[i];
        decisions[i] = (ortet_decision){id_of(each), flag_in(each, "approved")};
    }
    pointers answers = {0};
    ortet_status status =
        read_list(&answers, self, "answers", sizeof(ortet_pending_answer), read_answer);
    const ortet_request request = {.size = sizeof request,
                                   .stream_output = flag_in(self->args, "streams"),
                                   .answers = (const ortet_pending_answer *const *)answers.array,
                                   .answer_count = answers.count};
    if (!status)
        status = ortet_start_resume(self->objects[0].pointer, decisions, given->length, &request,
                                    self->err);
    free(decisions);
    free(answers.array);
    return status ? status : advance(self);
}

static ortet_status give_reply(ortet_sandbox *box, const ortet_value *reply, ortet_error *err) {
    uint32_t id = id_of(reply);
    const ortet_value *answer = ortet_value_get(reply, "answer");
    const ortet_value *verdict = ortet_value_get(reply, "verdict");
    const char *message = string_in(reply, "message");
    if (verdict)
        return ortet_decide(box, id, (ortet_verdict)number_of(verdict), message, err);
    if (!answer)
        return ortet_answer_error(box, id, string_in(reply, "type"), message, err);
    ortet_error cause;
    if (ortet_answer_typed(box, id, plain_of(answer), types_of(answer), &cause))
        return ortet_answer_error(box, id, "TypeError", cause.message, err);
    return ORTET_OK;
}

/* The time since the run was `due` was spent in queues, and is not the run's own. */
static ortet_status go_on(task *self) {
    ortet_sandbox *box = self->objects[0].pointer;
    const ortet_value *replies = ortet_value_get(self->args, "replies");
    double queued = monotonic_seconds() - number_of(ortet_value_get(self->args, "due"));
    ortet_status status = queued > 0 ? ortet_exclude_time(box, queued, self->err) : ORTET_OK;
    for (size_t i = 0; i < replies->length && !status; i++)
        status = give_reply(box, &replies->as.items[i], self->err);
    if (!status)
        return advance(self);
    abandon(box);
    return status;
}

const operation run_operations[] = {{"start", start}, {"resume", resume}, {"goOn", go_on}, {0}};
