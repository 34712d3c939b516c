/* One thread that sleeps until the nearest alarm, and then gets a running guest's attention. */
#ifndef ORTET_ENGINE_WATCHDOG_H
#define ORTET_ENGINE_WATCHDOG_H

#include "engine/aot/stops.h"
#include "engine/plain.h"

typedef struct alarm_clock {
    atomic_bool ringing; /* an executor's attention flag */
    uint64_t when;
    engine *target;       /* NULL unless armed */
    guest_thread *thread; /* that armed it, and must disarm it */
    struct alarm_clock *previous, *next;
} alarm_clock;

/* A single nudge, which any number of calls may count on. */
typedef struct reminder {
    _Atomic(uint64_t) when; /* 0 unless it is set */
    atomic_uint generation;
    engine *target;
} reminder;

typedef struct watchdog {
    lock guard;
    alarm_clock *armed;
    reminder reminders[PLAIN_KINDS];
    uint64_t wakes_at;
    pthread_t thread;
    unsigned thread_generation; /* 0 until it is started */
    bool closing;
} watchdog;

void ortet__watchdog_init(watchdog *self);
void ortet__watchdog_destroy(watchdog *self);

ortet_status ortet__alarm_arm(watchdog *self, alarm_clock *item, engine *target, uint64_t when,
                              ortet_error *err);
void ortet__alarm_disarm(watchdog *self, alarm_clock *item);

/* From any thread: rings now, if the alarm is armed. */
void ortet__alarm_ring(watchdog *self, alarm_clock *item);

/* Makes sure that `target`, which must be the same for each `which`, is nudged once between now and
 * `when`. Mostly an earlier call has seen to that, and this takes no lock. */
ortet_status ortet__watchdog_remind(watchdog *self, engine *target, size_t which, uint64_t when,
                                    ortet_error *err);

#endif
