/* One thread that sleeps until the nearest alarm, and then gets a running guest's attention. */
#ifndef ORTET_ENGINE_WATCHDOG_H
#define ORTET_ENGINE_WATCHDOG_H

#include "engine/engine.h"

typedef struct alarm_clock {
    atomic_bool ringing; /* an instance's attention flag */
    uint64_t when;
    engine *target; /* NULL unless armed */
    struct alarm_clock *previous, *next;
} alarm_clock;

typedef struct watchdog {
    lock guard;
    alarm_clock *armed;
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

#endif
