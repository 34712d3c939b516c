/* The CPU time that a stretch of work takes on the calling thread. */
#ifndef ORTET_BASE_CPU_TIME_H
#define ORTET_BASE_CPU_TIME_H

#include <stdint.h>

typedef struct cpu_timer {
    uint64_t began, cpu;
} cpu_timer;

/* `now` is from clock_now(). Both calls must come from one thread. The answer is never too low. It
 * is too high only if the thread lost its processor meanwhile, and then by under a millisecond. */
cpu_timer ortet__cpu_timer_start(uint64_t now);
uint64_t ortet__cpu_timer_read(cpu_timer timer, uint64_t now);

#endif
