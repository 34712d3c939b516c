/* What the benchmarks in C share: checked runs, and timing. */
#ifndef ORTET_BENCH_H
#define ORTET_BENCH_H

#include <ortet.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BATCHES = 9 };
static const double batch_seconds = 0.05;

/* Each benchmark defines its own. */
typedef struct subject subject;

typedef struct cost {
    double wall, cpu;
} cost;

static ortet_error err;

static inline void require(bool condition, const char *otherwise) {
    if (!condition) {
        fprintf(stderr, "benchmark: %s\n", otherwise);
        exit(1);
    }
}

static inline void check(ortet_status status) {
    require(status == ORTET_OK, err.message);
}

/* Returns the bytes of guest memory. */
static inline size_t run_for(ortet_sandbox *box, const char *language, const char *code,
                             int64_t answer) {
    ortet_request request = {
        .size = sizeof request, .language = language, .code = ortet_text(code)};
    ortet_result *result;
    check(ortet_run(&result, box, &request, &err));
    require(result->value->type == ORTET_INT && result->value->as.integer == answer,
            "wrong answer");
    size_t memory = result->stats.peak_memory;
    ortet_result_free(result);
    return memory;
}

static inline double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline int by_wall(const void *left, const void *right) {
    double a = ((const cost *)left)->wall, b = ((const cost *)right)->wall;
    return (a > b) - (a < b);
}

/* Microseconds for each call, in the median batch. */
static inline cost measure(void (*operation)(const subject *), const subject *of) {
    cost batches[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID), start = seconds(CLOCK_MONOTONIC), wall;
        int calls = 0;
        do {
            operation(of);
            calls++;
        } while ((wall = seconds(CLOCK_MONOTONIC) - start) < batch_seconds);
        cpu = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
        batches[i] = (cost){wall / calls * 1e6, cpu / calls * 1e6};
    }
    qsort(batches, BATCHES, sizeof *batches, by_wall);
    return batches[BATCHES / 2];
}

#endif
