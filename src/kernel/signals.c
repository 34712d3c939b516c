/* Signals and alarms. The kernel applies default actions; handlers are the guest's to run. */
#include "base/clock.h"
#include "kernel/processes.h"

enum { SIGNAL_LAST_STOP = 22, SIGNAL_URGENT = 23, SIGNAL_WINDOW = 28, STATUS_CONTINUED = 0xffff };

#define UNTOUCHABLE (signal_bit(SIGNAL_KILL) | signal_bit(SIGNAL_STOP))

void ortet__doom(runner *who, int status) {
    if (!who->is_doomed)
        who->status = status;
    who->is_doomed = true;
}

static void report(runner *who, int status) {
    who->unreported = status;
    ortet__tell_parent(who);
}

static void act_by_default(runner *who, int signal) {
    if (signal >= SIGNAL_STOP && signal <= SIGNAL_LAST_STOP) {
        if (!who->is_stopped)
            report(who, signal << 8 | 127);
        who->is_stopped = true;
    } else if (signal != SIGNAL_CHILD && signal != SIGNAL_CONTINUE && signal != SIGNAL_URGENT &&
               signal != SIGNAL_WINDOW) {
        ortet__doom(who, signal);
    }
}

void ortet__signal_post(runner *to, int signal) {
    signal_sets *signals = &to->owner->signals;
    uint64_t bit = signal_bit(signal);
    if (signal == SIGNAL_CONTINUE && to->is_stopped) {
        to->is_stopped = false;
        report(to, STATUS_CONTINUED);
    }
    if (bit & (signals->blocked | signals->caught) & ~UNTOUCHABLE)
        signals->pending |= bit;
    else if (!(bit & signals->ignored & ~UNTOUCHABLE))
        act_by_default(to, signal);
}

static bool is_addressed(const struct kernel *self, const runner *who, int32_t pid) {
    const runner *me = self->job.caller;
    if (who->stay.is_other_resident || (who == &self->job.root && self->job.errand))
        return who == me && pid == RESIDENT_PID;
    if (pid == RESIDENT_PID && me->stay.is_other_resident)
        return false;
    if (pid > 0)
        return who->pid == (uint32_t)pid;
    return pid == -1 ? who != me : who->group == (pid ? -(uint32_t)pid : me->group);
}

/* Residents share one id and one group, but only those who come from a resident can signal it. */
static bool may_reach(const struct kernel *self, const runner *who) {
    const runner *each = self->job.caller;
    if (who == &self->job.root && self->job.spec.supervises)
        return each == who;
    if (!is_resident(self, who) || !each->stay.is_background)
        return true;
    while (each && each != who)
        each = each->parent;
    return each != NULL;
}

static int send_signal(struct kernel *self, const uint64_t *args) {
    int32_t pid = (int32_t)args[0];
    if (args[1] > SIGNAL_COUNT)
        return EINVAL;
    if (ortet__crowd_form(self))
        return BLOCKED;
    bool found = pid == RESIDENT_PID && self->job.caller->stay.is_background;
    for (runner *each = self->job.others.first; each; each = each->next) {
        if (!is_addressed(self, each, pid))
            continue;
        found = true;
        if (args[1] && may_reach(self, each))
            ortet__signal_post(each, (int)args[1]);
    }
    EACH_ITEM (exit_record, each, &caller_process(self)->ended)
        found |= pid > 0 && each->pid == (uint32_t)pid;
    /* Whoever asks whether a process is still there is waiting for it. */
    if (!args[1])
        ortet__yield(self);
    return found ? 0 : ESRCH;
}

static int swap_state(struct kernel *self, const uint64_t *args) {
    const slot *memory = caller_memory(self);
    signal_sets *signals = &caller_process(self)->signals;
    ortet_signal_state old = {signals->ignored, signals->caught, signals->blocked}, to = old;
    if (args[0] && !guest_read(memory, args[0], &to, sizeof to))
        return EFAULT;
    uint64_t released = signals->pending & ~to.blocked & ~to.caught & ~to.ignored;
    if (released && ortet__crowd_form(self))
        return BLOCKED;
    if (args[1] && !guest_write(memory, args[1], &old, sizeof old))
        return EFAULT;
    signals->ignored = to.ignored & ~UNTOUCHABLE;
    signals->caught = to.caught & ~to.ignored & ~UNTOUCHABLE;
    signals->blocked = to.blocked & ~UNTOUCHABLE;
    signals->pending &= ~released & ~signals->ignored;
    for (; released; released &= released - 1)
        act_by_default(self->job.caller, __builtin_ctzll(released) + 1);
    return 0;
}

static int take_signal(struct kernel *self, const uint64_t *args) {
    (void)args;
    ortet__ring_alarms(self);
    signal_sets *signals = &caller_process(self)->signals;
    uint64_t due = signals->pending & signals->caught & ~signals->blocked;
    signals->pending &= ~(due & -due);
    return give(self, due ? __builtin_ctzll(due) + 1 : 0);
}

static int await_signal(struct kernel *self, const uint64_t *args) {
    (void)args;
    return ortet__await(self, WAIT_SIGNAL, 0);
}

static int set_alarm(struct kernel *self, const uint64_t *args) {
    runner *me = self->job.caller;
    if (args[1] && !guest_range(caller_memory(self), args[1], 8))
        return EFAULT;
    if (args[0] && ortet__crowd_form(self))
        return BLOCKED;
    uint64_t now = 0;
    if ((args[0] || me->alarm.is_set) && ortet__read_clock(&now, self, false))
        return EIO;
    if (args[1])
        (void)guest_write_u64(caller_memory(self), args[1],
                              me->alarm.is_set ? max_u64(time_until(me->alarm_at, now), 1) : 0);
    me->alarm = (countdown){0};
    me->alarm_at = time_add(now, args[0]);
    if (args[0])
        ortet__timer_set(self, &me->alarm, args[0]);
    return 0;
}

static int set_bell(struct kernel *self, const uint64_t *args) {
    if (args[0] && ortet__crowd_form(self))
        return BLOCKED;
    self->job.caller->bell = (countdown){0};
    if (args[0])
        ortet__timer_set(self, &self->job.caller->bell, args[0]);
    return 0;
}

const import ortet__signal_imports[] = {
    {"ortet", "kill", "ii", true, true, SIGNED, send_signal},
    {"ortet", "signal_state", "ii", true, true, SIGNED, swap_state},
    {"ortet", "signal_take", "", true, true, 0, take_signal},
    {"ortet", "pause", "", true, true, SIGNED, await_signal},
    {"ortet", "alarm", "Ii", true, true, SIGNED, set_alarm},
    {"ortet", "bell", "I", true, true, 0, set_bell},
    {0}};
