/* The imports by which a guest exchanges messages with the host (guests/abi.h), changes stacks
 * (guests/thread_abi.h) and gets bytecode (guests/bytecode_abi.h). */
#include "base/clock.h"
#include "base/hash.h"
#include "base/value.h"
#include "bytecode_abi.h"
#include "kernel/processes.h"
#include "quick_abi.h"
#include "thread_abi.h"

static int take(struct kernel *self, const uint64_t *args) {
    ortet_span *message = &self->job.caller->message;
    if (!message->data || args[1] != message->length)
        return ortet__trap(self, "ortet_take was given a length other than the one announced");
    if (!guest_write(caller_memory(self), args[0], message->data, message->length))
        return ortet__trap(self, "ortet_take was given an address out of bounds");
    *message = (ortet_span){0};
    return 0;
}

static int reply(struct kernel *self, const uint64_t *args) {
    ortet_span message = caller_span(self, args);
    if (self->job.caller != &self->job.root)
        return 0;
    ortet__buffer_cut(&self->job.report.reply, 0);
    ortet__buffer_add(&self->job.report.reply, message.data, message.length);
    return self->job.report.reply.failed ? ENOMEM : 0;
}

static int reply_insert(struct kernel *self, const uint64_t *args) {
    if (self->job.caller != &self->job.root)
        return 0;
    buffer *whole = &self->job.report.reply;
    size_t length = args[1], offset = args[2], before = whole->length;
    if (offset > before || before + length > ORTET_WIRE_MAX_BYTES)
        return ortet__trap(self, "ortet_reply_insert was given a bad offset, or too many bytes");
    if (!ortet__buffer_extend(whole, length))
        return ENOMEM;
    memmove(whole->data + offset + length, whole->data + offset, before - offset);
    return guest_read(caller_memory(self), args[0], whole->data + offset, length) ? 0 : EFAULT;
}

bool ortet__is_bundle(const ortet_value *value) {
    for (size_t i = 0; i < value_item_count(value); i++) {
        ortet_type type = value->as.items[i].type;
        if (type != ORTET_STRING && (type != ORTET_BYTES || i % 2 == 0))
            return false;
    }
    return value->type == ORTET_MAP;
}

static int display(struct kernel *self, const uint64_t *args) {
    struct job *job = &self->job;
    ortet_span message = caller_span(self, args);
    /* All of a run's displays make one value, so they must fit a value's limits too. */
    bool is_apart = job->spec.streams_all;
    uint64_t room =
        is_apart ? time_until(self->limits->output, job->report.displays.length) : job->output_left;
    if (message.length > room ||
        job->report.displays.length + message.length > (size_t)4 * ORTET_VALUE_MAX_NODES) {
        job->report.truncated = job->report.lost_display = true;
        return 0;
    }
    ortet_value *bundle = NULL;
    ortet_status status = ortet__wire_read(&bundle, message, NULL);
    bool well_formed = !status && ortet__is_bundle(bundle);
    ortet_value_free(bundle);
    if (!well_formed && status != ORTET_NOMEM)
        return ortet__trap(self, "ortet_display needs a map from strings to strings or bytes");
    job->output_left -= is_apart ? 0 : message.length;
    job->report.display_count++;
    ortet__buffer_add(&job->report.displays, message.data, message.length);
    return status || job->report.displays.failed ? ENOMEM : 0;
}

static int start_call(struct kernel *self, const uint64_t *args) {
    ortet_span message = caller_span(self, args);
    if (is_supervised(self, self->job.caller) && ortet__gate_nears_flood(self->gate)) {
        ortet__kill_for(self, self->job.caller, "called the host far past the limits on calls");
        return BLOCKED;
    }
    uint32_t id = 0;
    gate_outcome outcome = ortet__gate_call(&id, self->gate, message);
    if (outcome)
        return ortet__gate_result(self, outcome);
    crowd *all = &self->job.others;
    if (all->has_formed)
        buffer_add_u32(&all->callers, self->job.caller->pid);
    if (ortet__gate_has_failed(self->gate) || all->callers.failed)
        return ENOMEM;
    self->job.caller->open_calls++;
    return id ? give(self, id) : ortet__trap(self, "ortet_call was given a malformed message");
}

/* The scheduler says when an answer has come. It is kept apart, as others may come before the
 * process has taken it. */
static int wait_in_crowd(struct kernel *self, uint32_t id, int64_t timeout) {
    runner *me = self->job.caller;
    if (me->waits.timed_out)
        return give(self, ORTET_WAIT_TIMEOUT);
    if (!me->waits.answered) {
        if (timeout >= 0 && !me->waits.limit.is_set)
            ortet__timer_set(self, &me->waits.limit, (uint64_t)timeout);
        return ortet__block(self, WAIT_ANSWER, id);
    }
    uint32_t answered = log_is_playing(self->log) ? 0 : ortet__answer_for(self, me);
    int32_t length = 0;
    ortet_span answer;
    /* No call has the last id, so for that the gate says that none is open. */
    if (ortet__gate_wait(&length, &answer, self->gate, answered ? answered : UINT32_MAX, -1))
        return ortet__gate_result(self, GATE_FAILED);
    ortet__buffer_cut(&me->answer, 0);
    ortet__buffer_add(&me->answer, answer.data, answer.length);
    me->message = length > 0 ? buffer_span(&me->answer) : (ortet_span){0};
    me->open_calls -= length > 0;
    return me->answer.failed ? ENOMEM : give(self, length);
}

static int wait_for_answer(struct kernel *self, const uint64_t *args) {
    runner *me = self->job.caller;
    if (is_stopping(self, me))
        return give(self, ORTET_WAIT_STOPPED);
    if (self->job.others.has_formed)
        return wait_in_crowd(self, (uint32_t)args[0], (int64_t)args[1]);
    while (is_taking_up(ortet__turn_ahead(self)))
        if (!ortet__turn_play(self))
            return ortet__gate_result(self, GATE_FAILED);
    int32_t length = 0;
    gate_outcome outcome =
        ortet__gate_wait(&length, &me->message, self->gate, (uint32_t)args[0], (int64_t)args[1]);
    me->open_calls -= length > 0;
    return outcome ? ortet__gate_result(self, outcome) : give(self, length);
}

static int switch_stack(struct kernel *self, const uint64_t *args) {
    struct executor *executor = self->job.caller->live->executor;
    if (executor && ortet__call_stacks_held(executor) > self->limits->memory) {
        ortet__refuse_memory(self);
        return ortet__trap(self, "its threads' stacks passed the memory limit");
    }
    int failure = executor && args[0] < ORTET_MOST_STACKS
                      ? ortet__call_switch(executor, (uint32_t)args[0])
                      : EINVAL;
    if (failure == EINVAL)
        return ortet__trap(self, "ortet_stack_switch was given no stack that it can go to");
    return failure;
}

/* It may run another sandbox, which cannot be done on a guest's fiber. */
static int bytecode(struct kernel *self, const uint64_t *args) {
    runner *me = self->job.caller;
    ortet_span source = caller_span(self, args);
    me->message = (ortet_span){0};
    ortet__buffer_cut(&me->answer, 0);
    if (self->setup.find_bytecode && source.length <= ORTET_MAX_COMPILED_SOURCE &&
        self->setup.find_bytecode(&me->answer, self->setup.owner, me->owner->executable, source,
                                  &self->fault))
        return end_with_fault(self);
    if (me->answer.length)
        me->message = buffer_span(&me->answer);
    return give(self, (int64_t)me->answer.length);
}

static int sha256(struct kernel *self, const uint64_t *args) {
    uint32_t state[8];
    char *words = guest_range(caller_memory(self), args[0], sizeof state);
    const void *blocks = guest_range(caller_memory(self), args[1], args[2] * ORTET_SHA256_BLOCK);
    if (!words || !blocks || args[2] > ORTET_MOST_SHA256_BLOCKS)
        return ortet__trap(self, "ortet_sha256 was given too many blocks, or a bad address");
    memcpy(state, words, sizeof state);
    ortet__sha256_blocks(state, blocks, args[2]);
    memcpy(words, state, sizeof state);
    return 0;
}

const import ortet__guest_imports[] = {
    {"ortet", "sha256", "iii", false, false, 0, sha256},
    {"ortet", "bytecode", "ii", true, true, ON_MESSAGE | DEFERRED, bytecode},
    {"ortet", "stack_switch", "i", false, true, 0, switch_stack},
    {"ortet", "take", "ii", false, false, 0, take},
    {"ortet", "reply", "ii", false, false, ON_MESSAGE, reply},
    {"ortet", "reply_insert", "iii", false, false, ON_MESSAGE, reply_insert},
    {"ortet", "display", "ii", false, true, ON_MESSAGE, display},
    {"ortet", "call", "ii", true, true, ON_MESSAGE, start_call},
    {"ortet", "wait", "iI", true, true, 0, wait_for_answer},
    {0}};
