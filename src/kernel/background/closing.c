/* Who keeps a job going, and the stages by which it closes once nobody does. */
#include "base/clock.h"
#include "kernel/background/background.h"

/* In ticks. An interpreter that is new settles for as long as it keeps looking for files, as it
 * does while it loads a program, if it can be parked without repeating all that. What was in the
 * background already gets only a turn. */
enum {
    SETTLING_OLD = 4,
    SETTLING_NEW = 20,
    SETTLING_QUIET = 100,
    SETTLING_MOST = 400,
    HALTING_COMMAND = 100,
    HALTING_RESIDENT = 400,
    TICKS_BETWEEN_SHARES = 4
};

/* An answer cannot be parked, so the job waits for those of this many more calls to the host. */
enum { LAST_CALLS = 8 };

static bool holds_output(const struct kernel *self, const process *owner) {
    for (uint32_t fd = 0; fd < owner->descriptor_count; fd++) {
        const open_file *file = descriptor_file(&self->state, owner, fd);
        if (file && (file->device == DEVICE_STDOUT || file->device == DEVICE_STDERR))
            return true;
    }
    return false;
}

bool ortet__is_awaited(const struct kernel *self, const runner *who) {
    return who->pid == RESIDENT_PID ||
           (!who->stay.is_background && who->stay.detachment != ORTET_DETACH_ALWAYS &&
            holds_output(self, who->owner));
}

bool ortet__stage_admits(const struct kernel *self, const runner *who) {
    if (who->stay.is_held || self->job.others.stage < HALTING)
        return !who->stay.is_held;
    if (who->stay.is_other_resident)
        return who->stay.has_run;
    return who->owner->executable->can_turn && !who->stay.counts_ticks && !needs_no_stack(who);
}

bool ortet__holds_back(struct kernel *self, const import *called) {
    crowd *all = &self->job.others;
    runner *me = self->job.caller;
    if (!strcmp(called->name, "path_filestat_get"))
        all->last_opening = all->stage_ticks;
    bool is_call = !strcmp(called->name, "call") && !me->stay.is_other_resident;
    me->stay.is_held = (all->stage == HALTING && me->waits.may_restart) ||
                       (is_call && (all->stage == HALTING || all->last_calls++ >= LAST_CALLS));
    return me->stay.is_held;
}

/* ---- When a stage is over. */

static uint32_t ticks_allowed(const struct kernel *self, const runner *who) {
    const crowd *all = &self->job.others;
    const struct executable *own = who->owner->executable;
    if (all->stage == HALTING)
        return who->stay.is_other_resident ? HALTING_RESIDENT : HALTING_COMMAND;
    if (all->is_hurried || self->job.stopping)
        return 0;
    if (who->stay.is_background)
        return SETTLING_OLD;
    return own->can_turn ? (uint32_t)min_u64(all->last_opening + SETTLING_QUIET, SETTLING_MOST)
                         : SETTLING_NEW;
}

static bool prolongs_stage(const struct kernel *self, const runner *who) {
    const crowd *all = &self->job.others;
    if (all->stage == FOREGROUND)
        return ortet__is_awaited(self, who);
    if (who->is_doomed)
        return true;
    if (all->stage == SETTLING && who->open_calls && !who->stay.is_held && !all->is_hurried &&
        !self->job.stopping && (who->waits.kind == WAIT_ANSWER || who->waits.takes_answer))
        return true;
    return all->stage_ticks < ticks_allowed(self, who) && ortet__is_ready(self, who);
}

static bool is_stage_over(const struct kernel *self) {
    for (const runner *each = self->job.others.first; each; each = each->next)
        if (prolongs_stage(self, each))
            return false;
    return true;
}

bool ortet__closing_tick(struct kernel *self) {
    crowd *all = &self->job.others;
    all->stage_ticks++;
    all->unshared_ticks += !all->running || !all->running->stay.is_background;
    return all->stage < PARKING && is_stage_over(self);
}

static bool is_starved(const struct kernel *self) {
    const crowd *all = &self->job.others;
    if (all->unshared_ticks < TICKS_BETWEEN_SHARES || all->shares_turn || self->job.stopping)
        return false;
    for (const runner *each = all->first; each; each = each->next)
        if (each->stay.is_background && ortet__is_ready(self, each))
            return true;
    return false;
}

static void announce(struct kernel *self, turn_kind kind) {
    ortet__turn_record(self, kind, 0);
    (void)ortet__closing_turn(self, kind);
}

bool ortet__closing_look(struct kernel *self) {
    crowd *all = &self->job.others;
    job_stage before = all->stage;
    while (all->stage < PARKING && is_stage_over(self))
        announce(self, (turn_kind)(TURN_SETTLE + all->stage));
    if (all->has_background && all->stage < HALTING && is_starved(self))
        announce(self, TURN_SHARE);
    return all->stage != before || all->shares_turn;
}

/* ---- Deadlock. */

static bool keeps_job_going(const struct kernel *self, const runner *who) {
    return who != &self->job.root && who->stay.detachment == ORTET_DETACH_NEVER &&
           ortet__is_awaited(self, who);
}

static bool is_detachable(const struct kernel *self, const runner *who) {
    return who->stay.detachment == ORTET_DETACH_WHEN_STUCK && ortet__is_awaited(self, who);
}

static uint32_t count_of(const struct kernel *self, runner_test *test) {
    uint32_t count = 0;
    for (const runner *each = self->job.others.first; each; each = each->next)
        count += test(self, each);
    return count;
}

/* The least that may let the job go on. What earlier jobs have left is never touched. */
static runner_test *stuck_ones(const struct kernel *self) {
    static runner_test *const tests[] = {keeps_job_going, is_detachable, is_new};
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (count_of(self, tests[i]))
            return tests[i];
    return NULL;
}

static bool cull(struct kernel *self) {
    runner_test *test = stuck_ones(self);
    for (runner *each = self->job.others.first; each && test == is_detachable; each = each->next)
        if (is_detachable(self, each))
            each->stay.detachment = ORTET_DETACH_ALWAYS;
    if (test && test != is_detachable)
        ortet__crowd_kill(self, test, "would have waited for ever");
    return test != NULL;
}

/* An event log says so only where some process is spared. Without the event, all are killed. */
bool ortet__break_deadlock(struct kernel *self) {
    const crowd *all = &self->job.others;
    runner_test *test = stuck_ones(self);
    if (!test)
        return false;
    uint32_t others = all->count - (all->first == &self->job.root);
    if (!log_is_playing(self->log) && (test == is_detachable || count_of(self, test) < others))
        announce(self, TURN_CULL);
    else
        ortet__crowd_kill(self, is_new, "would have waited for ever");
    return true;
}

/* ---- Turns. */

/* Timers stand still between jobs. What is left of each was measured, so it is an event. */
static bool stop_timers(struct kernel *self) {
    uint64_t now = clock_now();
    for (runner *each = self->job.others.first; each; each = each->next)
        for (size_t i = 0; i < PARKED_TIMERS; i++) {
            countdown *timer = timer_at(each, i);
            timer->length = timer->due ? time_until(timer->due, now) : timer->length;
            timer->due = 0;
            if (timer->is_set && !ortet__gate_observe(self->gate, &timer->length, sizeof(uint64_t)))
                return false;
        }
    return true;
}

bool ortet__closing_turn(struct kernel *self, turn_kind kind) {
    crowd *all = &self->job.others;
    if (kind == TURN_CULL)
        return cull(self);
    if (kind == TURN_SHARE)
        return all->shares_turn = all->has_background;
    if (kind != TURN_SETTLE + all->stage || ortet__runner_find(self, RESIDENT_PID))
        return false;
    all->stage++;
    all->stage_ticks = all->last_opening = 0;
    for (runner *each = all->first; each && all->stage == HALTING; each = each->next)
        if (each->stay.is_other_resident &&
            (each->owner->signals.caught & signal_bit(ORTET_SIGNAL_RECALL)))
            ortet__signal_post(each, ORTET_SIGNAL_RECALL);
    return all->stage != PARKING || stop_timers(self);
}

bool ortet__job_hurry(struct kernel *self) {
    crowd *all = &self->job.others;
    all->is_hurried = all->stage != FOREGROUND;
    return all->is_hurried;
}

/* ---- Imports. */

static int mark_restartable(struct kernel *self, const uint64_t *args) {
    (void)args;
    runner *me = self->job.caller;
    me->waits.may_restart = !is_resident(self, me) && me->owner->executable->can_turn;
    return 0;
}

static int detach(struct kernel *self, const uint64_t *args) {
    if (args[0] > ORTET_DETACH_ALWAYS)
        return EINVAL;
    self->job.caller->stay.detachment = (uint8_t)args[0];
    return 0;
}

static int await_output(struct kernel *self, const uint64_t *args) {
    const runner *who = ortet__runner_find(self, (uint32_t)args[0]);
    return who && ortet__is_awaited(self, who) ? ortet__await(self, WAIT_OUTPUT, who->pid) : 0;
}

static int linger(struct kernel *self, const uint64_t *args) {
    runner *me = self->job.caller;
    if (!is_resident(self, me) || !me->owner->executable->can_turn)
        return EINVAL;
    me->owner->lingers = args[0];
    return give(self, me->stay.is_other_resident && self->job.others.stage >= HALTING);
}

const import ortet__background_imports[] = {
    {"ortet", "restartable", "", false, false, 0, mark_restartable},
    {"ortet", "detach", "i", true, true, SIGNED, detach},
    {"ortet", "await_output", "i", true, true, SIGNED, await_output},
    {"ortet", "linger", "i", true, true, SIGNED, linger},
    {0}};
