/* A thread's CPU clock takes a system call to read, which would be a tenth of a small run. So a
 * recent reading stands for the start, and a short stretch counts as its real time. */
#include "base/cpu_time.h"

#include "base/clock.h"

#define RECENT (500 * MICROSECOND)
#define SHORT (100 * MICROSECOND)

static _Thread_local cpu_timer last_reading;

static uint64_t read_clock(uint64_t now) {
    last_reading = (cpu_timer){now, clock_read(CLOCK_THREAD_CPUTIME_ID)};
    return last_reading.cpu;
}

cpu_timer ortet__cpu_timer_start(uint64_t now) {
    return (cpu_timer){now, now - last_reading.began < RECENT ? last_reading.cpu : read_clock(now)};
}

uint64_t ortet__cpu_timer_read(cpu_timer timer, uint64_t now) {
    uint64_t elapsed = now - timer.began;
    return elapsed < SHORT ? elapsed : min_u64(elapsed, read_clock(now) - timer.cpu);
}
