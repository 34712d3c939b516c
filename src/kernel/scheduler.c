/* Turns. Processes run in order of birth, each until it blocks, so the order follows from the
 * program alone. All that depends on the clock or the host is in turns.c, and in the event log.
 *
 * That includes taking the turn from a busy loop. Between two imports a process touches nothing but
 * its own memory, so for the others it is as if it had stopped right after its last import. The
 * event log names that step, and a repeat stops it there. */
#include "base/clock.h"
#include "kernel/background/background.h"
#include "kernel/machine/machine.h"
#include "kernel/processes.h"

#define TICK (5 * MILLISECOND)

/* How long a turn may last while another process is ready, and while a timer or answer is. Ticks
 * are counted as they are seen, so a host that is kept off its CPU does not change the order. */
enum { TICKS_IN_TURN = 4, TICKS_BEFORE_WAKING = 2 };

bool ortet__crowd_form(struct kernel *self) {
    struct job *job = &self->job;
    if (job->others.has_formed)
        return false;
    runner *root = &job->root;
    job->others = (crowd){.has_formed = true,
                          .first = root,
                          .count = 1,
                          .next_tick = clock_now() + TICK,
                          .first_call = ortet__gate_next_call(self->gate)};
    root->fuel_mark = job->spec.fuel;
    root->in_import = true;
    /* Unless it is bytecode, an answer lies in the gate, where the next one will replace it. */
    if (root->message.data && root->message.data != root->answer.data) {
        ortet__buffer_cut(&root->answer, 0);
        ortet__buffer_add(&root->answer, root->message.data, root->message.length);
        root->message = root->answer.failed ? (ortet_span){0} : buffer_span(&root->answer);
    }
    return true;
}

int ortet__block(struct kernel *self, wait_kind kind, uint32_t subject) {
    if (!ortet__crowd_form(self)) {
        self->job.caller->waits.kind = kind;
        self->job.caller->waits.subject = subject;
        if (kind == WAIT_PIPES)
            self->job.caller->waits.seen = self->state.pipe_changes;
        self->job.others.running = NULL;
    }
    return BLOCKED;
}

int ortet__await(struct kernel *self, wait_kind kind, uint32_t subject) {
    return is_interrupted(self, self->job.caller) ? EINTR : ortet__block(self, kind, subject);
}

int ortet__await_or_fail(struct kernel *self, bool waits, wait_kind kind, uint32_t subject) {
    if (waits)
        return ortet__await(self, kind, subject);
    ortet__yield(self);
    return EAGAIN;
}

void ortet__yield(struct kernel *self) {
    self->job.caller->waits.gives_way = self->job.others.count > 1;
}

void ortet__timer_set(struct kernel *self, countdown *which, uint64_t length) {
    *which = (countdown){.is_set = true, .length = length};
    if (!log_is_playing(self->log))
        which->due = time_add(clock_now(), length);
}

/* For time that is not to count. */
static void delay_timers(struct kernel *self, uint64_t time) {
    for (runner *each = self->job.others.first; each; each = each->next)
        for (size_t i = 0; i < PARKED_TIMERS; i++)
            if (timer_at(each, i)->due)
                timer_at(each, i)->due = time_add(timer_at(each, i)->due, time);
}

void ortet__note_loading(struct kernel *self, uint64_t time) {
    self->job.report.loading += time;
    if (time)
        delay_timers(self, time);
}

bool ortet__is_ready(const struct kernel *self, const runner *who) {
    const wait_state *waits = &who->waits;
    if (who->is_doomed || who->is_stopped ||
        (self->job.others.stage && !ortet__stage_admits(self, who)))
        return who->is_doomed;
    if (waits->timed_out || waits->answered || is_stopping(self, who) ||
        (waits->kind != WAIT_ANSWER && is_interrupted(self, who)))
        return true;
    const pipe_state *pipes = self->state.pipes;
    switch (waits->kind) {
    case WAIT_NOTHING:
        return true;
    case WAIT_CHILD:
        return who->has_news;
    case WAIT_DATA:
        return pipe_is_readable(&pipes[waits->subject]);
    case WAIT_ROOM:
        return pipe_is_writable(&pipes[waits->subject]);
    case WAIT_PEER:
        return pipes[waits->subject].openings != waits->seen;
    case WAIT_PIPES:
        return self->state.pipe_changes != waits->seen;
    case WAIT_INPUT:
        return self->job.unread.length || !self->job.spec.streams_input;
    case WAIT_OUTPUT: {
        const runner *holder = ortet__runner_find(self, waits->subject);
        return !holder || !ortet__is_awaited(self, holder);
    }
    default:
        return false;
    }
}

uint32_t ortet__others_ready(const struct kernel *self) {
    uint32_t count = 0;
    for (const runner *each = self->job.others.first; each; each = each->next)
        count += each != self->job.caller && ortet__is_ready(self, each);
    return count;
}

/* In a repeat: true if the turn was taken away at this step. */
static bool was_preempted(struct kernel *self) {
    return log_unplayed(self->log).length && ortet__turn_ahead(self) == TURN_PREEMPT &&
           ortet__turn_play(self);
}

int64_t ortet__serve(void *owner, const import *called, const uint64_t *args) {
    struct kernel *self = owner;
    if (!self->job.others.has_formed || !called->may_suspend)
        return ortet__dispatch(self, called, args);
    runner *me = self->job.caller;
    int64_t outcome = 0;
    if (me->live->is_unwindable && ortet__frames_intercept(&outcome, self, called))
        return outcome;
    me->waits.kind = WAIT_NOTHING;
    if (self->job.others.stage && !me->in_import && ortet__holds_back(self, called)) {
        (void)ortet__block(self, WAIT_NOTHING, 0);
        outcome = IMPORT_BLOCKED;
    } else {
        outcome = ortet__dispatch(self, called, args);
    }
    me->in_import = outcome == IMPORT_BLOCKED || me->is_doomed;
    if (me->in_import || outcome == IMPORT_TRAP)
        return outcome == IMPORT_TRAP ? outcome : IMPORT_BLOCKED;
    if (me->waits.gives_way || me->is_stopped)
        self->job.others.running = NULL;
    me->waits = (wait_state){0};
    self->job.others.steps++;
    if (me->stay.frames.bytes && ortet__note_failure(self, ortet__frames_rewind(me)))
        return IMPORT_TRAP;
    if (!self->job.others.running || was_preempted(self))
        ortet__call_pause(me->live->executor);
    return outcome;
}

static runner *next_ready_of(const struct kernel *self, bool is_background) {
    const crowd *all = &self->job.others;
    const runner *last = is_background ? all->last_behind : all->last;
    runner *start = last ? last->next : NULL;
    for (runner *each = start; each; each = each->next)
        if (each->stay.is_background == is_background && ortet__is_ready(self, each))
            return each;
    for (runner *each = all->first; each != start; each = each->next)
        if (each->stay.is_background == is_background && ortet__is_ready(self, each))
            return each;
    return NULL;
}

static runner *next_ready(const struct kernel *self) {
    const crowd *all = &self->job.others;
    runner *found = next_ready_of(self, all->shares_turn);
    return found || !all->has_background ? found : next_ready_of(self, !all->shares_turn);
}

static void give_turn(crowd *all, runner *chosen) {
    all->running = *(chosen->stay.is_background ? &all->last_behind : &all->last) = chosen;
    all->unshared_ticks = chosen->stay.is_background ? 0 : all->unshared_ticks;
    all->shares_turn = false;
    all->ticks = 0;
    all->steps++;
}

static void count_fuel(struct kernel *self, runner *me) {
    uint64_t left = ortet__call_fuel(me->live->executor);
    self->job.others.fuel_used += time_until(me->fuel_mark, left);
    me->fuel_mark = left;
}

/* Fuel is one supply for all. An executor that was stopped between two imports keeps its count in a
 * register, so it is left with what it had. */
static bool refuel(struct kernel *self, runner *me) {
    count_fuel(self, me); /* what the resident used while it was alone */
    uint64_t left = time_until(self->job.spec.fuel, self->job.others.fuel_used);
    if (me->in_import) {
        ortet__call_set_fuel(me->live->executor, left);
        me->fuel_mark = left;
    }
    return left > 0;
}

static bool run_errand(struct kernel *self, runner *me) {
    struct job *job = &self->job;
    me->waits.kind = WAIT_NOTHING;
    if (!ortet__note_failure(self, job->spec.errand(self))) {
        ortet__runner_retire(self, me);
        (void)ortet__note_failure(self, ortet__process_close_all(&self->state, me->owner));
    }
    return job->state == JOB_PREEMPTED;
}

static int signal_for_trap(struct kernel *self, const runner *who) {
    trap_kind kind = ortet__call_trap_kind(who->live->executor);
    if (kind == TRAP_OTHER || !is_revised(self))
        return SIGNAL_SEGV;
    return kind == TRAP_UNREACHABLE ? SIGNAL_ABORT : SIGNAL_ARITHMETIC;
}

/* Runs one process until it is suspended. True if that leaves nothing to tell the host. */
static bool run_turn(struct kernel *self, runner *me) {
    struct job *job = &self->job;
    crowd *all = &job->others;
    job->caller = me;
    if (me == &job->root && job->errand)
        return run_errand(self, me);
    if (me->is_doomed && !me->live->executor) {
        ortet__runner_end(self, me, me->status);
        return job->state == JOB_PREEMPTED;
    }
    if (me->stay.is_other_resident ? !me->stay.has_run : !me->live->executor)
        if (ortet__note_failure(self, ortet__runner_wake(self, me)))
            return false;
    me->stay.has_run = true;
    if (job->report.loading)
        return false;
    if (!me->in_import && was_preempted(self))
        return true;
    all->is_marked = me->live->is_weighed = false;
    all->must_weigh |= me->owner->inherited != 0;
    if (job->spec.fuel && !refuel(self, me)) {
        job->state = JOB_OUT_OF_FUEL;
        return false;
    }
    call_state reached = me->is_doomed ? CALL_SUSPENDED : ortet__runner_resume(self, me);
    if (job->spec.fuel)
        count_fuel(self, me);
    if (reached == CALL_REFUSED) {
        ortet__note_refusal(self, me->live->executor);
        return false;
    }
    if (me->waits.deferred && !me->is_doomed) {
        ortet__serve_deferred(self);
        return job->state == JOB_PREEMPTED && !job->report.loading;
    }
    if (job->state == JOB_FAULTED || job->report.is_overrun ||
        table_is_flooded(ortet__gate_table(self->gate)))
        return false;
    if (reached == CALL_OUT_OF_FUEL) {
        job->state = JOB_OUT_OF_FUEL;
    } else if (me == &job->root && reached == CALL_TRAPPED) {
        ortet__note_trap(self);
    } else if (me->is_doomed || reached == CALL_TRAPPED) {
        job->state = JOB_PREEMPTED;
        ortet__runner_end(self, me, me->is_doomed ? me->status : signal_for_trap(self, me));
    } else if (reached == CALL_RETURNED && me->owner->is_in_preamble) {
        me->owner->is_in_preamble = false;
        ortet__call_begin(me->live->executor, "_start", NULL, 0, false, me->fuel_mark);
        return true;
    } else if (reached == CALL_RETURNED && is_resident(self, me)) {
        ortet__runner_retire(self, me);
    } else if (reached == CALL_RETURNED) {
        ortet__runner_end(self, me, 0);
    }
    return job->state == JOB_PREEMPTED && !all->running;
}

/* Any one process may recurse until it overflows. The native stacks of the others count as memory,
 * or a small limit could cost the host gigabytes. */
static bool stacks_fit(const struct kernel *self) {
    uint64_t total = 0, deepest = 0;
    for (const runner *each = self->job.others.first; each; each = each->next) {
        uint64_t used = each->live->executor ? ortet__executor_stack_used(each->live->executor) : 0;
        total += used;
        deepest = max_u64(deepest, used);
    }
    return total == deepest ||
           total - deepest + ortet__kernel_memory_size(self, true) <= self->limits->memory;
}

static job_state end_overweight(struct kernel *self) {
    runner *victim = NULL;
    if (!log_is_playing(self->log)) {
        victim = ortet__heaviest(self);
        ortet__turn_record(self, TURN_MEMORY, victim ? victim->pid : 0);
    }
    ortet__end_overweight(self, victim);
    self->job.others.is_overweight = victim && !(ortet__copies_fit(self) && stacks_fit(self));
    return self->job.state;
}

static void on_tick(struct kernel *self) {
    crowd *all = &self->job.others;
    runner *me = all->running;
    all->must_look = true;
    all->asked_for_input = false;
    bool is_too_deep = all->count > 1 && !stacks_fit(self);
    all->is_overweight |= is_too_deep;
    if (is_too_deep && !self->job.spec.supervises) {
        self->job.report.hit_memory = true;
        (void)ortet__trap(self, "its processes' stacks passed the memory limit");
        return;
    }
    bool must_close = ortet__closing_tick(self) || all->is_overweight;
    if (!me || me->in_import || (++all->ticks < TICKS_BEFORE_WAKING && !must_close))
        return;
    self->job.caller = me;
    if (must_close || (all->ticks >= TICKS_IN_TURN && ortet__others_ready(self)) ||
        ortet__turns_look(self, true)) {
        ortet__turn_record(self, TURN_PREEMPT, me->pid);
        if (!self->job.was_preempted)
            self->job.preempted_at = all->steps;
        self->job.was_preempted = true;
        all->running = NULL;
    }
}

/* Leaves the job to wait for the host or the clock. */
static job_state rest(struct kernel *self) {
    crowd *all = &self->job.others;
    outlook ahead = ortet__outlook(self);
    /* A pause may follow, and a copy of it must come to rest at this very step. */
    if (ahead.awaits_answer && table_in_stage(ortet__gate_table(self->gate), STAGE_PENDING) &&
        !all->is_marked)
        ortet__turn_record(self, TURN_IDLE, 0);
    ortet__gate_set_wait(self->gate, ahead.earliest, ahead.awaits_answer);
    all->idle_since = clock_now();
    return ahead.awaits_input ? JOB_NEEDS_INPUT : JOB_WAITING;
}

static job_state diverge(struct kernel *self) {
    log_diverge(self->log);
    (void)ortet__gate_result(self, GATE_FAILED);
    return JOB_FAULTED;
}

/* Chooses whose turn it is. Returns JOB_PREEMPTED unless there is something to tell the host. */
static job_state choose(struct kernel *self) {
    crowd *all = &self->job.others;
    event_log *log = self->log;
    for (turn_kind kind; (kind = ortet__turn_ahead(self));) {
        if (kind == TURN_PREEMPT || !ortet__turn_play(self))
            return diverge(self);
        if (kind == TURN_MEMORY)
            return self->job.state;
        if (kind == TURN_IDLE && !log_is_playing(log))
            return rest(self);
    }
    if (all->is_overweight)
        return end_overweight(self);
    bool is_live = !log_is_playing(log);
    runner *chosen = is_live && all->must_look ? NULL : next_ready(self);
    if (!chosen && is_live && all->stage != PARKING) {
        all->must_look = false;
        (void)ortet__turns_look(self, false);
    }
    bool has_changed = is_live && ortet__closing_look(self);
    if (all->stage == PARKING)
        return ortet__copies_fit(self) ? ortet__crowd_park(self) : end_overweight(self);
    if (!chosen || has_changed)
        chosen = next_ready(self);
    if (chosen) {
        give_turn(all, chosen);
        return JOB_PREEMPTED;
    }
    outlook ahead = ortet__outlook(self);
    bool has_hope = ahead.has_timer || ahead.awaits_answer || ahead.awaits_input;
    if (!has_hope && ortet__break_deadlock(self))
        return self->job.state;
    return is_live ? rest(self) : diverge(self);
}

/* Takes in the time that has passed since the job was last resumed. True to ask for input. */
static bool catch_up(struct kernel *self) {
    crowd *all = &self->job.others;
    uint64_t now = clock_now();
    if (all->idle_since) {
        /* The gate forgets its wait at the end of a pause, during which timers stand still. */
        if (!ortet__gate_wake_at(self->gate))
            delay_timers(self, now - all->idle_since);
        all->idle_since = 0;
        ortet__gate_set_wait(self->gate, 0, false);
        all->must_look = all->asked_for_input = true;
        all->next_tick = now + TICK;
    }
    if (now >= all->next_tick) {
        all->is_overweight |= !ortet__copies_fit(self);
        all->next_tick = clock_now() + TICK; /* weighing may take longer than a tick */
        if (!log_is_playing(self->log))
            on_tick(self);
        else if (all->is_overweight)
            (void)end_overweight(self);
    }
    /* Nor may a busy process keep another from its input. */
    if (all->asked_for_input || log_is_playing(self->log))
        return false;
    all->asked_for_input = true;
    return !ortet__gate_has_input(self->gate) && ortet__outlook(self).awaits_input;
}

static void show_notes(struct job *job) {
    ortet__buffer_free(&job->fresh_copy);
    job->fresh_copy = buffer_take(&job->unshown);
    job->state = JOB_OUTPUT;
    job->report.fresh_stream = ORTET_STDERR;
    job->report.fresh = buffer_span(&job->fresh_copy);
}

job_state ortet__crowd_resume(struct kernel *self) {
    struct job *job = &self->job;
    crowd *all = &job->others;
    if (job->state != JOB_FAULTED) {
        /* A host that takes a tick to come back would be asked at each step, and nothing run. */
        bool has_just_asked = job->state == JOB_NEEDS_INPUT;
        job->state = JOB_PREEMPTED;
        if (catch_up(self) && !has_just_asked && job->state == JOB_PREEMPTED)
            job->state = JOB_NEEDS_INPUT;
    }
    while (job->state == JOB_PREEMPTED) {
        if (job->unshown.length)
            show_notes(job);
        else if (!all->count)
            job->state = JOB_RETURNED;
        else if (!all->running)
            job->state = *self->setup.attention ? JOB_PREEMPTED : choose(self);
        if (job->state != JOB_PREEMPTED || (all->running && !run_turn(self, all->running)) ||
            *self->setup.attention)
            break;
    }
    /* Memory is given out between imports, where a repeat runs the processes in another order from
     * the step of the first preemption on. */
    if (job->was_preempted && job->was_short_of_memory && job->short_at >= job->preempted_at)
        ortet__log_abandon(self->log);
    return job->state;
}
