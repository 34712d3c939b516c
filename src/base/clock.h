/* The host's clocks in nanoseconds, with arithmetic that saturates. */
#ifndef ORTET_BASE_CLOCK_H
#define ORTET_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

static inline uint64_t clock_read(clockid_t id) {
    struct timespec now = {0};
    (void)clock_gettime(id, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_now(void) {
    return clock_read(CLOCK_MONOTONIC);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t time_add(uint64_t a, uint64_t b) {
    return b > NEVER - a ? NEVER : a + b;
}

static inline uint64_t time_until(uint64_t then, uint64_t now) {
    return then > now ? then - now : 0;
}

/* NaN and negative numbers give 0. */
static inline uint64_t time_from_seconds(double seconds) {
    if (seconds >= 1.8e10)
        return NEVER;
    return seconds > 0 ? (uint64_t)(seconds * 1e9) : 0;
}

static inline double time_to_seconds(uint64_t time) {
    return (double)time / 1e9;
}

#endif
