/* Cycles of fork, run and free on four threads, with interrupts at random moments, must keep
 * memory, descriptors and mappings flat. `make soak` gives the number of cycles as the argument. */
#include <pthread.h>
#include <stdatomic.h>

#include "stored_support.h"

enum { THREADS = 4, ROUNDS = 10, WARM_ROUNDS = 2 };

/* The pools come and go within these bounds. */
enum { SPARE_BLOCKS = 300, SPARE_MAPPINGS = 200, SPARE_DESCRIPTORS = 2, SPARE_KIB = 48 << 10 };

static long cycles = 10000;
static atomic_long interrupted, rolled_back;

typedef struct worker {
    pthread_t thread;
    pthread_mutex_t guard; /* an interrupt must not race with freeing */
    ortet_sandbox *box;
    ortet_snapshot *start;
    uint64_t seed;
    ortet_error failure;
} worker;

static void expose(worker *self, ortet_sandbox *box) {
    (void)pthread_mutex_lock(&self->guard);
    self->box = box;
    (void)pthread_mutex_unlock(&self->guard);
}

/* Code that succeeds gives 1001, which it can only in a state that no other cycle has touched. */
static const char *choose_code(uint64_t *seed) {
    static const char *const rare[] = {
        "for (let i = 0; i < 5e4; i++) {} ++n",
        "++n; await new Promise(wake => setTimeout(wake, 3600e3))",
        "++n; new Uint8Array(1e9)",
        "globalThis.big = new Uint8Array(2 << 20).fill(1); ++n",
        "fs.appendFileSync('f', 'x'.repeat(1000)); console.log(n); fs.statSync('f').size + 1",
        "try { (function dive() { dive() })() } catch {} ++n"};
    uint64_t choice = next_random(seed, 1000);
    return choice < COUNT_OF(rare) ? rare[choice] : "++n";
}

static ortet_status run_one(worker *self, ortet_sandbox *box) {
    const char *code = choose_code(&self->seed);
    ortet_request request = {sizeof request, "js", ortet_text(code), .timeout = 600};
    ortet_result *result = NULL;
    expose(self, box);
    ortet_status status = ortet_run(&result, box, &request, &self->failure);
    expose(self, NULL);
    if (status)
        return status;
    bool was_stopped = result->error && result->error->kind == ORTET_FAILED_INTERRUPTED;
    interrupted += was_stopped;
    rolled_back += result->rolled_back;
    if (result->ok ? result->value->as.integer != 1001 : !was_stopped && !strstr(code, "1e9"))
        status = FAIL(&self->failure, ORTET_INVALID, "%s gave %s", code,
                      result->error ? result->error->report.data : result->text.data);
    ortet_result_free(result);
    return status;
}

static void *work(void *argument) {
    worker *self = argument;
    for (long cycle = 0; cycle < cycles / ROUNDS / THREADS && !self->failure.status; cycle++) {
        ortet_sandbox *box = NULL, *child = NULL;
        bool is_fresh = !next_random(&self->seed, 16), forks_on = !next_random(&self->seed, 64);
        if (!ortet_snapshot_fork(&box, self->start, OPTIONS(.fresh = is_fresh), &self->failure) &&
            !run_one(self, box) && forks_on)
            (void)ortet_sandbox_fork(&child, box, NULL, &self->failure);
        ortet_sandbox_free(box);
        ortet_sandbox_free(child);
    }
    return NULL;
}

static atomic_bool is_over;

static void *pester(void *argument) {
    worker *workers = argument;
    for (uint64_t seed = 1; !is_over; (void)usleep((useconds_t)next_random(&seed, 2000))) {
        worker *victim = &workers[next_random(&seed, THREADS)];
        (void)pthread_mutex_lock(&victim->guard);
        ortet_interrupt(victim->box);
        (void)pthread_mutex_unlock(&victim->guard);
    }
    return NULL;
}

typedef struct usage {
    long kib, blocks, mappings, descriptors;
} usage;

static usage measure(void) {
    buffer status = read_host_file("/proc/self/status");
    const char *line = strstr(status.data, "RssAnon:");
    REQUIRE(line, "the kernel does not tell the memory in use");
    long kib = strtol(line + strlen("RssAnon:"), NULL, 10);
    ortet__buffer_free(&status);
    return (usage){kib, current_holdings().blocks, (long)count_mappings(),
                   (long)count_descriptors()};
}

static void expect_flat(usage now, usage warm) {
    assert_true(now.blocks <= warm.blocks + SPARE_BLOCKS);
    assert_true(now.descriptors <= warm.descriptors + SPARE_DESCRIPTORS);
    /* A sanitizer holds back freed memory, and maps its own as it goes. */
#ifndef TEST_SANITIZED
    assert_true(now.kib <= warm.kib + SPARE_KIB);
    assert_true(now.mappings <= warm.mappings + SPARE_MAPPINGS);
#endif
}

static void cycles_keep_memory_descriptors_and_mappings_flat(void **state) {
    ortet_sandbox *box = new_sandbox(*state, NULL);
    assert_runs(box, "js", "var n = 1000, fs = require('fs')", NULL);
    ortet_snapshot *start = snapshot_of(box);
    ortet_sandbox_free(box);
    static worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        workers[i] = (worker){.guard = PTHREAD_MUTEX_INITIALIZER, .start = start, .seed = i};
    pthread_t pest;
    assert_false(pthread_create(&pest, NULL, pester, workers));
    usage warm = {0};
    print_message("   cycles interrupted rolled back     KiB blocks mappings descriptors\n");
    for (long round = 1; round <= ROUNDS; round++) {
        for (size_t i = 0; i < THREADS; i++)
            assert_false(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
        for (size_t i = 0; i < THREADS; i++)
            assert_false(pthread_join(workers[i].thread, NULL));
        for (size_t i = 0; i < THREADS; i++)
            REQUIRE(!workers[i].failure.status, "%s", workers[i].failure.message);
        usage now = measure();
        print_message("%9ld %11ld %11ld %7ld %6ld %8ld %11ld\n", cycles / ROUNDS * round,
                      (long)interrupted, (long)rolled_back, now.kib, now.blocks, now.mappings,
                      now.descriptors);
        warm = round <= WARM_ROUNDS ? now : warm;
        expect_flat(now, warm);
    }
    is_over = true;
    assert_false(pthread_join(pest, NULL));
    assert_true(interrupted > cycles / 1000 && rolled_back > 0);
    ortet_snapshot_free(start);
}

int main(int count, char **arguments) {
    if (count > 1)
        cycles = strtol(arguments[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cycles_keep_memory_descriptors_and_mappings_flat)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
