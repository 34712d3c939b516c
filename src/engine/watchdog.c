#include "engine/watchdog.h"

#include "base/clock.h"

/* Unset before its nudge, so whoever saw it set has yet to be nudged. */
static void remind(watchdog *self, reminder *item, uint64_t now) {
    if (item->when > now) {
        self->wakes_at = min_u64(self->wakes_at, item->when);
    } else if (item->when) {
        item->when = 0;
        ortet__engine_nudge(item->target);
    }
}

static void *watch(void *argument) {
    watchdog *self = argument;
    lock_take(&self->guard);
    while (!self->closing) {
        uint64_t now = clock_now();
        self->wakes_at = NEVER;
        for (alarm_clock *each = self->armed; each; each = each->next) {
            if (each->when <= now) {
                each->ringing = true;
                ortet__engine_nudge(each->target);
                ortet__thread_signal(each->thread);
                /* A nudge that lands while the guest handles another is lost, so it repeats. */
                each->when = now + MILLISECOND;
            }
            self->wakes_at = min_u64(self->wakes_at, each->when);
        }
        for (size_t i = 0; i < COUNT_OF(self->reminders); i++)
            remind(self, &self->reminders[i], now);
        ortet__lock_wait(&self->guard, self->wakes_at);
    }
    lock_release(&self->guard);
    return NULL;
}

void ortet__watchdog_init(watchdog *self) {
    *self = (watchdog){0};
    ortet__lock_init(&self->guard);
}

void ortet__watchdog_destroy(watchdog *self) {
    lock_take(&self->guard);
    self->closing = true;
    lock_wake(&self->guard);
    lock_release(&self->guard);
    if (self->thread_generation == ortet__generation())
        (void)pthread_join(self->thread, NULL);
    ortet__lock_destroy(&self->guard);
}

/* Runs in a row set ever later alarms, so the thread is rarely woken. */
static void wake_by(watchdog *self, uint64_t when) {
    if (when < self->wakes_at) {
        self->wakes_at = when;
        lock_wake(&self->guard);
    }
}

static void set_time(watchdog *self, alarm_clock *item, uint64_t when) {
    item->when = when;
    wake_by(self, when);
}

/* With the lock held. */
static ortet_status need_thread(watchdog *self, ortet_error *err) {
    if (self->thread_generation == ortet__generation())
        return ORTET_OK;
    self->armed = NULL; /* any are of threads that the host's fork left behind */
    int failure = ortet__thread_start(&self->thread, watch, self);
    if (failure)
        return FAIL_OS(err, failure, "cannot start the thread that times runs");
    self->thread_generation = ortet__generation();
    return ORTET_OK;
}

ortet_status ortet__watchdog_remind(watchdog *self, engine *target, size_t which, uint64_t when,
                                    ortet_error *err) {
    reminder *item = &self->reminders[which];
    /* The caller's reading of the engine's epoch comes first. */
    atomic_thread_fence(memory_order_acquire);
    uint64_t set = item->when;
    if (set && set <= when && item->generation == ortet__generation())
        return ORTET_OK;
    lock_take(&self->guard);
    ortet_status status = need_thread(self, err);
    if (!status) {
        item->target = target;
        item->when = item->when ? min_u64(item->when, when) : when;
        item->generation = ortet__generation();
        wake_by(self, when);
    }
    lock_release(&self->guard);
    return status;
}

ortet_status ortet__alarm_arm(watchdog *self, alarm_clock *item, engine *target, uint64_t when,
                              ortet_error *err) {
    lock_take(&self->guard);
    ortet_status status = need_thread(self, err);
    if (!status) {
        item->ringing = false;
        item->target = target;
        item->thread = ortet__guest_thread();
        item->previous = NULL;
        item->next = self->armed;
        if (self->armed)
            self->armed->previous = item;
        self->armed = item;
        set_time(self, item, when);
    }
    lock_release(&self->guard);
    return status;
}

void ortet__alarm_disarm(watchdog *self, alarm_clock *item) {
    lock_take(&self->guard);
    *(item->previous ? &item->previous->next : &self->armed) = item->next;
    if (item->next)
        item->next->previous = item->previous;
    item->target = NULL;
    ortet__thread_settle(item->thread);
    lock_release(&self->guard);
}

void ortet__alarm_ring(watchdog *self, alarm_clock *item) {
    lock_take(&self->guard);
    if (item->target)
        set_time(self, item, 0);
    lock_release(&self->guard);
}
