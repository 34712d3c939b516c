/* Ortet from C, beside a fork that copies the guest's whole memory. Prints a Markdown table.
 *
 * The full copy is the least that such a fork could cost: new pages, one memcpy, the same run in a
 * live sandbox, and the release. It is not charged for an instance. */
#include "bench.h"

#include <string.h>
#include <sys/mman.h>

enum { RECORDS = 10000 };

struct subject {
    const char *title, *language, *load, *count;
    ortet_runtime *runtime;
    ortet_sandbox *live;
    ortet_snapshot *snapshot;
    char *image;
    size_t image_size;
};

static void live_run(const subject *of) {
    run_for(of->live, of->language, "1+1", 2);
}

static void new_sandbox(const subject *of) {
    ortet_sandbox *box;
    check(ortet_sandbox_new(&box, of->runtime, NULL, &err));
    run_for(box, of->language, "1+1", 2);
    ortet_sandbox_free(box);
}

static void fork_with(const subject *of, bool fresh) {
    ortet_sandbox *box;
    ortet_options options = {.size = sizeof options, .fresh = fresh};
    check(ortet_snapshot_fork(&box, of->snapshot, &options, &err));
    run_for(box, of->language, of->count, RECORDS);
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
    run_for(of->live, of->language, of->count, RECORDS);
    munmap(copy, of->image_size);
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
    of->image_size = run_for(of->live, of->language, of->load, RECORDS);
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
