/* The way of a call through the gate. */
#include "gate/calls.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "gate/private.h"
#include "http/registry/registry.h"
#include "policy/catalogue.h"
#include "policy/types.h"

/* A refusal spends no budget, so refusals have a bound of their own. */
enum { MOST_REFUSALS = 100000, MOST_KEPT_MESSAGE = 4096 };
/* The event log holds what the guest is told, so only a run's first refusals are told at length. */
enum { LONG_REFUSALS = 1000, LONG_REFUSAL = 8192, SHORT_REFUSAL = 200 };
enum { CALL_COST = 4096 }; /* of an open call itself: its record, and the host's task for it */
enum { MOST_STORE_OPERATIONS = 8 }; /* at once; each may hold a connection */
#define LEAST_OPEN_BYTES ((uint64_t)256 << 20)

static void set_text(struct calls *self, buffer *field, ortet_span text) {
    ortet__buffer_cut(field, 0);
    ortet__add_repaired(field, text);
    self->failed |= field->failed;
}

static void move(struct calls *self, call_record *record, call_stage stage) {
    call_table *table = &self->table;
    ortet__table_move(table, record, stage);
    ortet__record_refresh(record);
    self->failed |= table->queued.items.failed || table->answered.items.failed;
}

/* The record's answer is written, but for its id. */
static void conclude(struct calls *self, call_record *record, ortet_call_status status) {
    call_table *table = &self->table;
    record->shown.status = status;
    ortet__answer_address(&record->answer,
                          table->first_guest_id + record->shown.id - table->first_id);
    self->failed |= record->answer.failed;
    table->open_bytes += record->answer.length;
    move(self, record, STAGE_ANSWERED);
    if (record->was_made)
        (void)ortet__audit(self, record, status == ORTET_CALL_OK ? "ok" : "failed");
}

/* Cuts "OutOfStock(ValueError)" down to its name, and returns its base. That is empty for a type in
 * any other form. */
static ortet_span split_type(ortet_span *type) {
    const char *open = memchr(type->data, '(', type->length);
    if (!open || open == type->data || type->data[type->length - 1] != ')')
        return ortet_text("");
    ortet_span base = {open + 1, type->length - (size_t)(open - type->data) - 2};
    type->length -= base.length + 2;
    return base;
}

static void fail(struct calls *self, call_record *record, ortet_span type, ortet_span message) {
    ortet_span base = split_type(&type);
    if (!record->was_made)
        message = ortet__utf8_cut(message, self->table.denied < LONG_REFUSALS ? LONG_REFUSAL
                                                                              : SHORT_REFUSAL);
    set_text(self, &record->error_type, type);
    set_text(self, &record->error_message, message);
    buffer *answer = &record->answer;
    ortet__buffer_cut(answer, 0);
    ortet__answer_begin(answer, "error");
    ortet__wire_head(answer, ORTET_WIRE_MAP, base.length ? 3 : 2);
    if (base.length) {
        ortet__wire_string(answer, "base");
        ortet__wire_span(answer, ORTET_WIRE_STRING, base);
    }
    ortet__wire_string(answer, "type");
    ortet__wire_span(answer, ORTET_WIRE_STRING, buffer_span(&record->error_type));
    ortet__wire_string(answer, "message");
    ortet__wire_span(answer, ORTET_WIRE_STRING, buffer_span(&record->error_message));
    if (record->error_message.length > MOST_KEPT_MESSAGE) {
        ortet__buffer_free(&record->error_message);
        set_text(self, &record->error_message, ortet__utf8_cut(message, MOST_KEPT_MESSAGE));
    }
    conclude(self, record, record->was_made ? ORTET_CALL_FAILED : ORTET_CALL_DENIED);
    if (!record->was_made) {
        (void)ortet__audit(self, record, "denied");
        ortet__table_deny(&self->table, record);
    }
}

/* Fails the call if `why` holds a denial, which is then freed. */
static bool refuse(struct calls *self, call_record *record, denial *why) {
    if (why->type)
        fail(self, record, ortet_text(why->type), buffer_span(&why->message));
    self->failed |= FREE_BUFFERS(&why->message);
    return why->type != NULL;
}

static uint64_t most_open_bytes(const struct calls *self) {
    return max_u64(self->limits->memory, LEAST_OPEN_BYTES);
}

static uint64_t open_bytes(const call_table *table) {
    size_t open =
        table_count(table) - table->in_stage[STAGE_CLOSED] - table->in_stage[STAGE_ANSWERED];
    return table->open_bytes + open * CALL_COST;
}

static bool has_room(denial *why, struct calls *self) {
    uint64_t most = most_open_bytes(self);
    if (open_bytes(&self->table) <= most)
        return true;
    DENY(why, "LimitError",
         "the open calls and their answers are larger than the limit of %s of the host's memory",
         ortet__size_text(most).text);
    self->table.hit_limit = true;
    return false;
}

static void check_limits(denial *why, struct calls *self) {
    call_table *table = &self->table;
    if (table->timed_out)
        DENY(why, "ToolTimeout", "this run has used up its time for waiting on the host");
    else if (table->made >= self->limits->tool_calls)
        DENY(why, "LimitError", "this run has made its limit of %" PRIu32 " tool calls",
             self->limits->tool_calls);
    else
        (void)has_room(why, self);
    table->hit_limit |= why->type && !table->timed_out;
}

/* The record's answer is written. Many calls may be made before the first is answered, so answers
 * that the guest does not take need a bound too. */
static void succeed(struct calls *self, call_record *record) {
    uint64_t most = most_open_bytes(self);
    if (self->table.open_bytes <= most || self->table.open_bytes - most <= most / 2) {
        conclude(self, record, ORTET_CALL_OK);
        return;
    }
    ortet__buffer_free(&record->answer);
    self->table.hit_limit = true;
    fail(self, record, ortet_text("LimitError"),
         ortet_text("the call was made, but its answer was dropped: the answers that wait to be "
                    "taken are larger than the limit"));
}

/* Takes `args`, which are NULL for lack of memory. */
static void keep_arguments(struct calls *self, call_record *record, ortet_value *args) {
    self->failed |= !ortet__record_set_arguments(record, args);
}

/* Queues a call that has just been checked, unless `why` holds a denial or a limit stands in its
 * way. */
static void enqueue(struct calls *self, call_record *record, denial *why) {
    if (!why->type)
        check_limits(why, self);
    if (!refuse(self, record, why))
        move(self, record, STAGE_QUEUED);
}

/* On a tool call's arrival and, with no `message`, again when it is resumed. */
static void check_call(denial *why, struct calls *self, call_record *record,
                       const ortet_value *message) {
    if (self->failed) /* and so the call may have lost its arguments */
        return;
    settled fitted;
    self->failed |= !ortet__types_settle(&fitted, why, record->tool, &record->shown, message);
    if (fitted.kept && !self->failed) {
        keep_arguments(self, record, fitted.kept);
        fitted.kept = NULL;
    }
    if (!self->failed && !why->type)
        (void)ortet__authority_check(&record->needs_approval, why, self->granted, record->tool,
                                     fitted.view ? fitted.view : record->shown.args);
    ortet__settled_free(&fitted);
}

static bool is_search(const struct calls *self, const ortet_value *message) {
    ortet_span kind = value_text(message, "kind"), name = value_text(message, "name");
    return span_equals(kind, "search") ||
           (span_equals(kind, "tool") &&
            span_skip(&(ortet_span){name.data, name.length}, "search") &&
            span_equals(name, ortet__catalogue_search_name(self->granted).text));
}

static void open_tool_call(struct calls *self, call_record *record, const ortet_value *message) {
    denial why = {0};
    ortet_value *args = NULL;
    const ortet_value *named = ortet_value_get(message, "args");
    const ortet_value *positional = ortet_value_get(message, "positional");
    if ((named && named->type != ORTET_MAP) || (positional && positional->type != ORTET_LIST))
        DENY(&why, "TypeError", "a call's args must be a map, and its positional a list");
    else
        record->tool = ortet__authority_tool(&why, self->granted, value_text(message, "name"));
    if (record->tool)
        set_text(self, &record->name, ortet_text(record->tool->name));
    /* Binding makes a copy, so a call that is too large is refused first. */
    if (record->tool && has_room(&why, self))
        self->failed |=
            ortet__authority_bind(&args, &why, record->tool, named, positional, NULL) != 0;
    if (args) {
        keep_arguments(self, record, args);
        check_call(&why, self, record, message);
        enqueue(self, record, &why);
        return;
    }
    /* What the guest asked for belongs in the list of denials. */
    if (named && named->type == ORTET_MAP && record->cost <= MOST_DENIED_BYTES &&
        !ortet__value_copy(&args, named, "args", NULL))
        keep_arguments(self, record, args);
    (void)refuse(self, record, &why);
}

static const http_access *access_of(struct calls *self) {
    self->access = *ortet__authority_http(self->granted);
    self->access.links = &self->links;
    return &self->access;
}

/* A call that reaches nothing outside is not listed, and spends no budget. */
static void answer_at_once(struct calls *self, call_record *record, const ortet_value *message) {
    ortet_span kind = value_text(message, "kind");
    denial why = {0};
    ortet__answer_begin(&record->answer, "value");
    if (is_search(self, message))
        ortet__catalogue_search(&record->answer, &why, self->granted, message);
    else if (span_equals(kind, "tools"))
        ortet__catalogue_write(&record->answer, self->granted);
    else if (span_equals(kind, "registries"))
        ortet__registries_write(&record->answer, access_of(self)->registries);
    else
        DENY(&why, "TypeError", "this host knows no such kind of call");
    if (!refuse(self, record, &why))
        conclude(self, record, ORTET_CALL_OK);
}

/* Takes `message`. */
static void open_request(struct calls *self, call_record *record, ortet_value *message) {
    enum { MOST_SHOWN_BYTES = 8192 };
    record->request = message;
    ortet_value pairs[] = {ortet_string("method"), {0}, ortet_string("url"), {0}};
    for (size_t i = 0; i < COUNT_OF(pairs); i += 2)
        pairs[i + 1] = value_of_span(
            ORTET_STRING, ortet__utf8_cut(value_text(message, pairs[i].as.data), MOST_SHOWN_BYTES));
    ortet_value *args = NULL;
    (void)ortet__value_copy(&args, &(ortet_value){ORTET_MAP, 2, {.items = pairs}}, "args", NULL);
    keep_arguments(self, record, args);
    denial why = {0};
    (void)ortet__http_check(&why, access_of(self), message);
    enqueue(self, record, &why);
}

/* Takes `message`. */
static void open_store_call(struct calls *self, call_record *record, ortet_value *message) {
    record->request = message;
    /* Only its key is listed, and the values of a run's puts have a limit of their own. */
    const ortet_value *value = value_field(message, "value", ORTET_BYTES);
    size_t apart = value ? ortet__value_cost(value) : 0;
    self->table.open_bytes -= apart;
    record->cost -= apart;
    record->weight = min_u64(record->weight, MAX_KEY);
    keep_arguments(self, record, ortet__store_call_args(message));
    denial why = {0};
    ortet__store_call_check(&why, self, message);
    self->table.hit_limit |= why.type && !strcmp(why.type, "LimitError");
    enqueue(self, record, &why);
}

static call_record *add_record(call_table *table, const ortet_value *message) {
    ortet_span kind = value_text(message, "kind");
    if (span_equals(kind, "store"))
        return ortet__table_add(table, ORTET_CALL_STORE, ortet__store_call_name(message));
    if (span_equals(kind, "http"))
        return ortet__table_add(table, ORTET_CALL_HTTP, kind);
    return ortet__table_add(table, ORTET_CALL_TOOL, value_text(message, "name"));
}

bool ortet__calls_are_flooded(const struct calls *self, bool halfway) {
    const call_table *table = &self->table;
    uint64_t share = halfway ? 2 : 1, most = most_open_bytes(self);
    return time_until(table_count(table), self->limits->tool_calls) >= MOST_REFUSALS / share ||
           time_until(table->open_bytes, most) > most / share;
}

bool ortet__calls_open(struct calls *self, uint32_t guest_id, ortet_span bytes) {
    call_table *table = &self->table;
    if (!table_count(table))
        table->first_guest_id = guest_id;
    table->flooded = ortet__calls_are_flooded(self, false);
    if (table->flooded || guest_id - table->first_guest_id != table_count(table))
        return false;
    ortet_value *message = NULL;
    ortet_status status = ortet__wire_read(&message, bytes, NULL);
    self->failed |= status == ORTET_NOMEM;
    if (status)
        return false;
    call_record *record = add_record(table, message);
    if (!record) {
        self->failed = true;
        ortet_value_free(message);
        return true;
    }
    record->weight = bytes.length;
    record->cost = ortet__value_cost(message);
    table->open_bytes += record->cost;
    if (record->shown.kind == ORTET_CALL_HTTP) {
        open_request(self, record, message);
        return true;
    }
    if (record->shown.kind == ORTET_CALL_STORE) {
        open_store_call(self, record, message);
        return true;
    }
    if (span_equals(value_text(message, "kind"), "tool") && !is_search(self, message))
        open_tool_call(self, record, message);
    else
        answer_at_once(self, record, message);
    ortet_value_free(message);
    return true;
}

static void make_pending(struct calls *self, call_record *record) {
    self->failed |= !record->once && !ortet__record_take_ticket(record);
    record->has_place = true;
    ortet__buffer_free(&record->approved);
    record->shown.status = ORTET_CALL_PENDING;
    move(self, record, STAGE_PENDING);
    (void)ortet__audit(self, record, "pending");
}

/* True if the host's approval is for a step of that name. It counts once. */
static bool uses_approval(call_record *record, const char *step) {
    bool is_for_it = span_equals(buffer_span(&record->approved), step);
    if (is_for_it)
        ortet__buffer_free(&record->approved);
    return is_for_it;
}

/* A call from another chain knows only the name of the step at which it waited. If several steps
 * have that name, all are asked, and the approval is for the first that would make it wait. */
static bool is_approval_ambiguous(const struct calls *self, const call_record *record) {
    if (record->has_place || !record->approved.length)
        return false;
    size_t namesakes = 0;
    const granted_step *step = NULL;
    for (size_t i = 0; (step = ortet__authority_step(&i, self->granted, record->tool)); i++)
        namesakes += !strcmp(step->name, record->approved.data);
    return namesakes > 1;
}

/* False once the call has passed its whole chain. One that needs approval and has met no approver,
 * as when a narrowing policy came after it had gone by, waits at the end. */
static bool stop_at_step(struct calls *self, call_record *record) {
    const granted_step *step = NULL;
    for (; (step = ortet__authority_step(&record->next_step, self->granted, record->tool));
         record->next_step++) {
        if (step->is_approver && !record->needs_approval)
            continue;
        record->met_approver |= step->is_approver;
        record->shown.index = record->next_step;
        if (is_approval_ambiguous(self, record) || !uses_approval(record, step->name))
            break;
    }
    if (!step &&
        (!record->needs_approval || record->met_approver || uses_approval(record, APPROVAL_STEP)))
        return false;
    set_text(self, &record->step, ortet_text(step ? step->name : APPROVAL_STEP));
    if (step)
        move(self, record, step->is_approver ? STAGE_APPROVING : STAGE_CHECKING);
    else
        make_pending(self, record);
    return true;
}

/* The last checks, which have effects: after these the call counts as made. */
static bool commit(struct calls *self, call_record *record, const char *event) {
    denial why = {0};
    ortet__buffer_cut(&record->step, 0);
    check_limits(&why, self);
    bool claimed = !why.type && record->once && !atomic_exchange(&record->once->used, true);
    if (!why.type && record->once && !claimed)
        DENY(&why, "ToolDenied", "this call to %s was already approved and made in another fork",
             record->shown.tool);
    bool spent =
        !why.type && record->tool && ortet__authority_spend(&why, self->granted, record->tool);
    /* A call that cannot be logged is not made. */
    int failure = why.type ? 0 : ortet__audit(self, record, event);
    if (failure)
        DENY(&why, "ToolDenied", "the host cannot write its audit log: %s", strerror(failure));
    if (why.type && spent)
        ortet__authority_refund(self->granted, record->tool);
    if (why.type && claimed)
        record->once->used = false;
    if (refuse(self, record, &why))
        return false;
    record->was_made = record->is_listed = true;
    self->table.made++;
    return true;
}

static void show_wheel(denial *why, struct calls *self, const call_record *record) {
    ortet_span file = ortet__http_index_file(record->transfer);
    ortet_span url = value_text(record->request, "url"),
               last = base_name(span_take_until(&url, "?#"));
    if (!file.length || !self->take_wheel)
        return;
    char name[256];
    (void)snprintf(name, sizeof name, "%.*s", (int)last.length, last.data);
    ortet_span stem = ortet_text(name);
    if (!span_drop_end(&stem, ".whl") || !strchr(name, '-') || span_drop_end(&stem, "-any"))
        return;
    ortet_error err;
    ortet_status status = self->take_wheel(self->owner, name, file, &err);
    self->failed |= status == ORTET_NOMEM;
    if (status)
        DENY(why, "HTTPFailed", "%s", err.message);
}

/* Concludes the call if its transfer or its store has finished. */
static bool finish_transfer(struct calls *self, call_record *record) {
    denial why = {0};
    if (!record->answer.length)
        ortet__answer_begin(&record->answer, "value");
    if (record->operation ? !ortet__store_call_outcome(&record->answer, &why, record->operation)
                          : !ortet__http_outcome(&record->answer, &why, record->transfer))
        return false;
    if (record->transfer && !why.type)
        show_wheel(&why, self, record);
    ortet__record_end_transfer(record);
    if (!refuse(self, record, &why))
        succeed(self, record);
    return true;
}

static void await_transfer(struct calls *self, call_record *record) {
    ortet__buffer_add(&self->fetching, (const void *)&record, sizeof(call_record *));
    self->failed |= self->fetching.failed;
    move(self, record, STAGE_FETCHING);
}

/* Most stores answer at once. */
static void start_store_call(struct calls *self, call_record *record) {
    record->operation = ortet__store_call_begin(self, record->request);
    self->failed |= !record->operation;
    if (record->operation && (self->fetching.length || !finish_transfer(self, record)))
        await_transfer(self, record);
}

static void start_transfer(struct calls *self, call_record *record) {
    denial why = {0};
    record->transfer = ortet__http_begin(&why, &self->client, access_of(self), record->request);
    if (!refuse(self, record, &why))
        await_transfer(self, record);
}

bool ortet__calls_event(ortet_event *out, struct calls *self, double time_left) {
    for (call_record *record; !self->failed && self->table.in_stage[STAGE_QUEUED] &&
                              (record = ortet__table_next(&self->table, STAGE_QUEUED));) {
        if (record->shown.kind == ORTET_CALL_HTTP) {
            if (commit(self, record, "allowed"))
                start_transfer(self, record);
            continue;
        }
        if (record->shown.kind == ORTET_CALL_STORE) {
            if (commit(self, record, "allowed"))
                start_store_call(self, record);
            return false; /* it may have taken long, so the run's clock gets its turn */
        }
        bool at_step = stop_at_step(self, record);
        if (at_step ? record->stage == STAGE_PENDING : !commit(self, record, "allowed"))
            continue;
        if (!at_step) {
            record->shown.index = record->tool->index;
            move(self, record, STAGE_RUNNING);
        }
        record->shown.time_left =
            record->stage == STAGE_APPROVING ? time_to_seconds(NEVER) : time_left;
        out->kind = at_step ? ORTET_EVENT_CHECK : ORTET_EVENT_CALL;
        out->call = &record->shown;
        return !self->failed;
    }
    return false;
}

bool ortet__calls_invoke(const struct calls *self, ortet_sandbox *box, const ortet_event *event) {
    const call_record *record = (const call_record *)event->call;
    size_t index = record->shown.index;
    const granted_step *step = event->kind == ORTET_EVENT_CHECK
                                   ? ortet__authority_step(&index, self->granted, record->tool)
                                   : NULL;
    ortet_call_fn *callback = step ? step->check : record->tool->call;
    if (callback)
        callback(box, event->call, step ? step->user : record->tool->user);
    return callback != NULL;
}

static void deny_at_step(struct calls *self, call_record *record, ortet_span reason) {
    denial why = {0};
    if (span_equals(buffer_span(&record->step), APPROVAL_STEP))
        DENY(&why, "ToolDenied", "the call to %s was not approved", record->shown.tool);
    else
        DENY(&why, "ToolDenied", "the call to %s was denied by the step \"%s\"", record->shown.tool,
             buffer_span(&record->step).data);
    ortet__buffer_format(&why.message, "%s%s", reason.length ? ": " : "", reason.data);
    (void)refuse(self, record, &why);
}

static void take_reply(struct calls *self, host_reply *reply) {
    call_record *record = table_record(&self->table, reply->id - self->table.first_id);
    bool is_asked = record && (record->stage == STAGE_CHECKING || record->stage == STAGE_APPROVING);
    if (!record || (reply->verdict ? !is_asked : record->stage != STAGE_RUNNING))
        return;
    if (reply->verdict == ORTET_PASS ||
        (reply->verdict == ORTET_WAIT && uses_approval(record, record->shown.step))) {
        record->next_step++;
        move(self, record, STAGE_QUEUED);
    } else if (reply->verdict == ORTET_WAIT) {
        make_pending(self, record);
    } else if (reply->verdict) {
        deny_at_step(self, record, buffer_span(&reply->message));
    } else if (reply->answer.length) {
        record->answer = reply->answer;
        reply->answer = (buffer){0};
        succeed(self, record);
    } else {
        fail(self, record, buffer_span(&reply->type), buffer_span(&reply->message));
    }
}

static bool poll_transfers(struct calls *self) {
    bool moved = self->client && ortet__http_advance(self->client);
    call_record **records = (call_record **)(void *)self->fetching.data;
    size_t kept = 0, operations = 0;
    for (size_t i = 0; i < ITEM_COUNT(call_record *, &self->fetching); i++) {
        bool is_store = records[i]->operation;
        if ((is_store && ++operations > MOST_STORE_OPERATIONS) ||
            !finish_transfer(self, records[i]))
            records[kept++] = records[i];
        else
            moved |= is_store;
    }
    ortet__buffer_cut(&self->fetching, kept * sizeof(call_record *));
    return moved;
}

bool ortet__calls_poll(struct calls *self) {
    for (host_reply *each = ortet__replies_take(self); each; each = ortet__reply_free(each))
        take_reply(self, each);
    return self->fetching.length && poll_transfers(self);
}

void ortet__calls_time_out(struct calls *self) {
    self->table.timed_out = true;
    ortet__buffer_cut(&self->fetching, 0);
    for (size_t i = 0; i < table_count(&self->table) && table_under_way(&self->table); i++) {
        call_record *record = table_record(&self->table, i);
        if (!record || (record->stage != STAGE_CHECKING && record->stage != STAGE_RUNNING &&
                        record->stage != STAGE_FETCHING))
            continue;
        denial why = {0};
        DENY(&why, "ToolTimeout",
             "%s did not answer within this run's time for waiting on the host",
             record->shown.tool);
        ortet__record_end_transfer(record);
        (void)refuse(self, record, &why);
    }
}

static call_record *find_pending(const struct calls *self, uint32_t id) {
    call_record *record = table_record(&self->table, id - self->table.first_id);
    return record && record->stage == STAGE_PENDING ? record : NULL;
}

static ortet_status check_decided(struct calls *self, uint8_t *seen, uint32_t id,
                                  ortet_error *err) {
    if (!find_pending(self, id))
        return FAIL(err, ORTET_INVALID, "no pending call has the id %" PRIu32, id);
    if (seen[id - self->table.first_id]++)
        return FAIL(err, ORTET_INVALID, "the call %" PRIu32 " is decided twice", id);
    return ORTET_OK;
}

static void take_decision(struct calls *self, ortet_decision decision) {
    call_record *record = find_pending(self, decision.id);
    if (!decision.approved) {
        deny_at_step(self, record, ortet_text(""));
        return;
    }
    record->shown.status = ORTET_CALL_OPEN;
    set_text(self, &record->approved, buffer_span(&record->step));
    (void)ortet__audit(self, record, "approved");
    denial why = {0};
    record->tool = ortet__authority_tool(&why, self->granted, buffer_span(&record->name));
    if (record->tool)
        check_call(&why, self, record, NULL);
    enqueue(self, record, &why);
}

/* No tool runs, so the rest of the chain has nothing to guard, each fork may have an answer of its
 * own, and a host that only answers need not have the tool. One that has it keeps to its policy. */
static void take_answer(struct calls *self, host_reply *reply) {
    call_record *record = find_pending(self, reply->id);
    record->shown.status = ORTET_CALL_OPEN;
    denial absent = {0};
    record->tool = ortet__authority_tool(&absent, self->granted, buffer_span(&record->name));
    ortet__buffer_free(&absent.message);
    denial why = {0};
    if (record->tool)
        check_call(&why, self, record, NULL);
    if (refuse(self, record, &why) || self->failed)
        return;
    ortet__record_drop_ticket(record);
    if (commit(self, record, "answered")) {
        move(self, record, STAGE_RUNNING);
        take_reply(self, reply);
    }
}

ortet_status ortet__calls_decide(struct calls *self, const ortet_decision *decisions, size_t count,
                                 const ortet_request *request, ortet_error *err) {
    uint8_t *seen = calloc(table_count(&self->table) + 1, 1);
    ortet_status status = seen ? ORTET_OK : FAIL_NOMEM(err);
    for (size_t i = 0; i < count && !status; i++)
        status = check_decided(self, seen, decisions[i].id, err);
    host_reply *answers = NULL, **end = &answers;
    for (size_t i = 0; i < request->answer_count && !status; i++) {
        status = ortet__reply_of(end, request->answers[i], err);
        if (*end) {
            status = check_decided(self, seen, (*end)->id, err);
            end = &(*end)->next;
        }
    }
    free(seen);
    for (size_t i = 0; i < count && !status; i++)
        take_decision(self, decisions[i]);
    for (host_reply *each = answers; each; each = ortet__reply_free(each))
        if (!status)
            take_answer(self, each);
    return status;
}

void ortet__calls_reset(struct calls *self) {
    for (host_reply *each = ortet__replies_take(self); each;)
        each = ortet__reply_free(each);
    self->failed = false;
    if (!self->table.records.data && !self->table.records.failed)
        return;
    /* Every call gets its line, even one that the run's end cut off before it was decided. */
    bool is_audited = self->table.records.data && ortet__authority_is_audited(self->granted);
    for (size_t i = 0; is_audited && i < table_count(&self->table); i++) {
        const call_record *record = table_record(&self->table, i);
        if (record && record->stage < STAGE_ANSWERED && record->stage != STAGE_PENDING)
            (void)ortet__audit(self, record, "abandoned");
    }
    ortet__audit_omissions(self);
    ortet__table_clear(&self->table);
    self->put_bytes = 0;
    ortet__http_client_free(self->client);
    self->client = NULL;
    ortet__registry_links_clear(&self->links);
    FREE_BUFFERS(&self->fetching, &self->delivered);
}

bool ortet__calls_are_fetching(const struct calls *self) {
    return self->fetching.length;
}

void ortet__calls_await(wait_set *out, const struct calls *self) {
    size_t operations = 0;
    EACH_ITEM (call_record *, each, &self->fetching)
        if ((*each)->operation && ++operations <= MOST_STORE_OPERATIONS)
            ortet__store_await(out, (*each)->operation);
    if (self->fetching.length && self->client)
        ortet__http_await(out, self->client);
}

void ortet__calls_grant(struct calls *self, authority *granted) {
    self->granted = granted;
}
