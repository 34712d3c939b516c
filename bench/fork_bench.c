/* Ortet from C, beside a fork that copies the guest's whole memory. Prints a Markdown table.
 *
 * The full copy is the least that such a fork could cost: new pages, one memcpy, the same run in a
 * live sandbox, and the release. It is not charged for an instance. */
#include <ortet.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BATCHES = 15, RECORDS = 10000 };
static const double batch_seconds = 0.05;

typedef struct subject {
    const char *title, *language, *load, *count;
    ortet_runtime *runtime;
    ortet_sandbox *live;
    ortet_snapshot *snapshot;
    char *image;
    size_t image_size;
} subject;

typedef struct cost {
    double wall, cpu;
} cost;

static ortet_error err;

static void require(bool condition, const char *otherwise) {
    if (!condition) {
        fprintf(stderr, "fork_bench: %s\n", otherwise);
        exit(1);
    }
}

static void check(ortet_status status) {
    require(status == ORTET_OK, err.message);
}

/* Returns the bytes of guest memory. */
static size_t run(const subject *of, ortet_sandbox *box, const char *code, int64_t answer) {
    ortet_request request = {
        .size = sizeof request, .language = of->language, .code = ortet_text(code)};
    ortet_result *result;
    check(ortet_run(&result, box, &request, &err));
    require(result->value->type == ORTET_INT && result->value->as.integer == answer,
            "wrong answer");
    size_t memory = result->stats.peak_memory;
    ortet_result_free(result);
    return memory;
}

static void live_run(const subject *of) {
    run(of, of->live, "1+1", 2);
}

static void new_sandbox(const subject *of) {
    ortet_sandbox *box;
    check(ortet_sandbox_new(&box, of->runtime, NULL, &err));
    run(of, box, "1+1", 2);
    ortet_sandbox_free(box);
}

static void fork_with(const subject *of, bool fresh) {
    ortet_sandbox *box;
    ortet_options options = {.size = sizeof options, .fresh = fresh};
    check(ortet_snapshot_fork(&box, of->snapshot, &options, &err));
    run(of, box, of->count, RECORDS);
    ortet_sandbox_free(box);
}

static void warm_fork(const subject *of) {
    fork_with(of, false);
}

static void fresh_fork(const subject *of) {
    fork_with(of, true);
}

static void full_copy(const subject *of) {
    char *copy =
        mmap(NULL, of->image_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(copy != MAP_FAILED, "out of memory");
    memcpy(copy, of->image, of->image_size);
    run(of, of->live, of->count, RECORDS);
    munmap(copy, of->image_size);
}

static double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int by_wall(const void *left, const void *right) {
    double a = ((const cost *)left)->wall, b = ((const cost *)right)->wall;
    return (a > b) - (a < b);
}

/* Microseconds for each call, in the median batch. */
static cost measure(void (*operation)(const subject *), const subject *of) {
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

static void print_row(const subject *of, const char *job, cost took, double baseline) {
    printf("| %s | %s | %.1f | %.1f | ", of->title, job, took.wall, took.cpu);
    if (baseline > 0)
        printf("%.0fx", baseline / took.wall);
    puts(" |");
}

static void benchmark(subject *of) {
    check(ortet_runtime_new(&of->runtime, NULL, &err));
    check(ortet_sandbox_new(&of->live, of->runtime, NULL, &err));
    of->image_size = run(of, of->live, of->load, RECORDS);
    check(ortet_sandbox_snapshot(&of->snapshot, of->live, &err));
    of->image = malloc(of->image_size);
    require(of->image != NULL, "out of memory");
    memset(of->image, 1, of->image_size);

    print_row(of, "`1+1` in a live sandbox", measure(live_run, of), 0);
    print_row(of, "new sandbox, `1+1`, free", measure(new_sandbox, of), 0);
    cost copy = measure(full_copy, of);
    char job[80];
    snprintf(job, sizeof job, "full copy of %.1f MB, run, free", (double)of->image_size / 1e6);
    print_row(of, job, copy, 0);
    print_row(of, "fork 10,000 records, run, free", measure(warm_fork, of), copy.wall);
    print_row(of, "the same as a new tenant", measure(fresh_fork, of), copy.wall);

    free(of->image);
    ortet_snapshot_free(of->snapshot);
    ortet_sandbox_free(of->live);
    ortet_runtime_free(of->runtime);
}

int main(void) {
    puts("| guest | job | wall µs | CPU µs | against the full copy |\n|---|---|--:|--:|--:|");
    benchmark(&(subject){
        .title = "Python",
        .language = "python",
        .load = "rows = [{'id': i, 'name': 'user' + str(i)} for i in range(10000)]\nlen(rows)",
        .count = "len(rows)",
    });
    benchmark(&(subject){
        .title = "JavaScript",
        .language = "js",
        .load = "var rows = Array.from({length: 10000}, (_, i) => ({id: i, name: 'user' + i}));\n"
                "rows.length",
        .count = "rows.length",
    });
    return 0;
}
