/* What the clock and the host decide in a crowded job: that a timer has run out, that an answer or
 * input has come, or that a turn has lasted too long. Each is an event that names its step. */
#include "base/clock.h"
#include "kernel/background/background.h"
#include "kernel/machine/machine.h"
#include "thread_abi.h"

/* The step, the process and the kind. */
enum { TURN_SIZE = 13 };

void ortet__turn_record(struct kernel *self, turn_kind kind, uint32_t pid) {
    char event[TURN_SIZE];
    put_field(event, 0, self->job.others.steps, 8);
    put_field(event, 8, pid, 4);
    put_field(event, 12, kind, 1);
    ortet__log_record(self->log, EVENT_TURN, event, sizeof event);
    self->job.others.is_marked = kind == TURN_IDLE;
}

turn_kind ortet__turn_ahead(const struct kernel *self) {
    reader in = reader_of(log_unplayed(self->log));
    if (!in.left || reader_u8(&in) != EVENT_TURN || reader_u32(&in) != TURN_SIZE ||
        reader_u64(&in) != self->job.others.steps)
        return 0;
    (void)reader_u32(&in);
    return reader_u8(&in);
}

static bool take_input(struct kernel *self) {
    gate_outcome outcome = ortet__take_input(self);
    (void)ortet__note_failure(self, self->job.streamed.failed ? ENOMEM : 0);
    return outcome == GATE_DONE;
}

static bool awaits_answer(const wait_state *waits) {
    return waits->kind == WAIT_ANSWER || waits->takes_answer;
}

static const turn_kind timed_turns[] = {TURN_TIMER, TURN_ALARM, TURN_BELL};

/* NULL unless a timer causes such a turn. */
static countdown *timer_for(runner *who, turn_kind kind) {
    if (kind == TURN_TIMER)
        return &who->waits.limit;
    if (kind == TURN_ALARM)
        return &who->alarm;
    return kind == TURN_BELL ? &who->bell : NULL;
}

static void run_out(runner *who, turn_kind kind) {
    *timer_for(who, kind) = (countdown){0};
    if (kind == TURN_TIMER)
        who->waits.timed_out = true;
    else if (kind == TURN_ALARM)
        ortet__signal_post(who, SIGNAL_ALARM);
    else if (who->owner->signals.caught & signal_bit(ORTET_SIGNAL_BELL))
        ortet__signal_post(who, ORTET_SIGNAL_BELL);
}

/* An event log may be hostile, so this checks that the process does wait for such a thing. */
static bool carry_out(struct kernel *self, turn_kind kind, runner *who) {
    crowd *all = &self->job.others;
    all->is_marked = kind == TURN_IDLE;
    if (is_taking_up(kind))
        return ortet__take_up_again(self, kind);
    if (kind >= TURN_SETTLE && kind <= TURN_SHARE)
        return ortet__closing_turn(self, kind);
    if (kind == TURN_MEMORY)
        ortet__end_overweight(self, who);
    if (kind == TURN_IDLE || kind == TURN_MEMORY || !who)
        return kind == TURN_IDLE || kind == TURN_MEMORY;
    wait_state *waits = &who->waits;
    if (kind == TURN_PREEMPT && who == all->running)
        all->running = NULL;
    else if (timer_for(who, kind) && timer_for(who, kind)->is_set)
        run_out(who, kind);
    else if (kind == TURN_CPU)
        return ortet__enforce_cpu_limit(who);
    else if (kind == TURN_ANSWER && awaits_answer(waits))
        waits->answered = true;
    else if (kind == TURN_INPUT && waits->kind == WAIT_INPUT && !self->job.unread.length)
        return take_input(self);
    else
        return false;
    return true;
}

bool ortet__turn_play(struct kernel *self) {
    char event[TURN_SIZE];
    event_log *log = self->log;
    if (!ortet__log_play_into(log, EVENT_TURN, event, sizeof event) ||
        !carry_out(self, (turn_kind)get_field(event, 12, 1),
                   ortet__runner_find(self, (uint32_t)get_field(event, 8, 4))))
        log_diverge(log);
    return !log_has_diverged(log);
}

static bool is_caller(const struct kernel *self, const runner *who, uint32_t id) {
    const crowd *all = &self->job.others;
    if (id < all->first_call)
        return who == &self->job.root;
    size_t at = (size_t)(id - all->first_call) * sizeof who->pid;
    return at < all->callers.length && get_field(all->callers.data, at, 4) == who->pid;
}

uint32_t ortet__answer_for(struct kernel *self, const runner *who) {
    call_table *table = ortet__gate_table(self->gate);
    uint32_t id = who->waits.subject;
    if (id)
        return ortet__table_stage(table, id) == STAGE_ANSWERED && is_caller(self, who, id) ? id : 0;
    for (size_t cursor = 0; ortet__table_next_answer(&id, table, &cursor);)
        if (is_caller(self, who, id))
            return id;
    return 0;
}

/* A wait without a limit also ends if there is no call that it could be for. */
static bool has_answer(struct kernel *self, const runner *who) {
    const wait_state *waits = &who->waits;
    if (!awaits_answer(waits) || waits->answered || waits->timed_out)
        return false;
    if (ortet__answer_for(self, who))
        return true;
    call_stage stage = ortet__table_stage(ortet__gate_table(self->gate), waits->subject);
    bool is_open = waits->subject ? stage != STAGE_CLOSED && is_caller(self, who, waits->subject)
                                  : who->open_calls > 0;
    return !is_open && !waits->limit.is_set && waits->kind == WAIT_ANSWER;
}

static uint64_t due_of(struct kernel *self, countdown *which) {
    if (which->is_set && !which->due)
        ortet__timer_set(self, which, which->length);
    return which->is_set ? which->due : NEVER;
}

static bool awaits_input(const struct kernel *self, const runner *who) {
    return who->waits.kind == WAIT_INPUT && !self->job.unread.length &&
           self->job.spec.streams_input;
}

outlook ortet__outlook(struct kernel *self) {
    outlook ahead = {.earliest = NEVER};
    for (runner *each = self->job.others.first; each; each = each->next) {
        ahead.awaits_answer |= awaits_answer(&each->waits) && each->open_calls;
        ahead.awaits_input |= awaits_input(self, each);
        /* A wait for no call is about to end. */
        ahead.has_timer |= each->waits.kind == WAIT_ANSWER && !each->waits.answered;
        for (size_t i = 0; i < COUNT_OF(timed_turns); i++) {
            countdown *timer = timer_for(each, timed_turns[i]);
            ahead.has_timer |= timer->is_set;
            ahead.earliest = min_u64(ahead.earliest, due_of(self, timer));
        }
    }
    return ahead;
}

static void announce(struct kernel *self, turn_kind kind, runner *who) {
    ortet__turn_record(self, kind, who->pid);
    (void)carry_out(self, kind, who);
}

void ortet__ring_alarms(struct kernel *self) {
    runner *me = self->job.caller;
    if (!me->alarm.is_set && !me->bell.is_set)
        return;
    if (log_is_playing(self->log)) {
        turn_kind kind = ortet__turn_ahead(self);
        if (kind == TURN_ALARM || kind == TURN_BELL)
            (void)ortet__turn_play(self);
        return;
    }
    uint64_t alarm = due_of(self, &me->alarm), bell = due_of(self, &me->bell);
    if (min_u64(alarm, bell) <= clock_now())
        announce(self, alarm <= bell ? TURN_ALARM : TURN_BELL, me);
}

bool ortet__turns_look(struct kernel *self, bool only_asks) {
    bool found = false;
    runner *earliest = NULL;
    turn_kind timed = TURN_TIMER;
    uint64_t due = NEVER;
    for (runner *each = self->job.others.first; each; each = each->next) {
        bool is_answered = has_answer(self, each);
        if (is_answered || (ortet__gate_has_input(self->gate) && awaits_input(self, each))) {
            if (only_asks)
                return true;
            announce(self, is_answered ? TURN_ANSWER : TURN_INPUT, each);
            found = true;
        }
        if (ortet__has_passed_cpu_limit(each)) {
            due = 0;
            timed = TURN_CPU;
            earliest = each;
        }
        for (size_t i = 0; i < COUNT_OF(timed_turns); i++) {
            turn_kind kind = timed_turns[i];
            bool is_moot = kind == TURN_TIMER && each->waits.answered;
            uint64_t time = is_moot ? NEVER : due_of(self, timer_for(each, kind));
            if (time < due) {
                due = time;
                timed = kind;
                earliest = each;
            }
        }
    }
    /* One timer at a time: however late the host is, sleepers go on in the order of their times. */
    if (!earliest || due > clock_now())
        return found;
    if (!only_asks)
        announce(self, timed, earliest);
    return true;
}
