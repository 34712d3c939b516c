/* Tree search over a program's states, in C: once with forks, and once by re-execution.
 *
 * A beam search looks for the edits to a list of jobs that bring their total nearest to a budget.
 * With forks a node is a snapshot, and a child costs one step. Without, a child costs the set-up
 * and every step above it.
 *
 *   cc tree_search.c $(pkg-config --cflags --libs ortet) && ./a.out
 */
#include <ortet.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { DEPTH = 4, BEAM = 2, BRANCHES = 4 };

static const char setup[] =
    "jobs = [{'id': n, 'cost': n * 7919 % 1000} for n in range(5000)]\n"
    "prices = {n: n * n % 977 for n in range(200_000)}  # stands for slow loading\n"
    "def miss(): return abs(sum(job['cost'] for job in jobs) - 1_000_000)\n";

static const char *const scripted_steps[BRANCHES] = {
    "del jobs[::3]\nmiss()",
    "jobs = [job for job in jobs if job['cost'] < 900]\nmiss()",
    "del jobs[-100:]\nmiss()",
    "for job in jobs[:500]: job['cost'] = prices[job['id']] // 2\nmiss()",
};

typedef struct node {
    const char *steps[DEPTH];
    int depth;
    int64_t miss;
    ortet_snapshot *state; /* NULL when searching by re-execution */
} node;

static const char *propose_step(const node *parent, int branch) {
    (void)parent;
    return scripted_steps[branch]; /* MODEL CALL: send the parent's steps, return the next */
}

static ortet_error err;

static void check(ortet_status status) {
    if (status != ORTET_OK) {
        fprintf(stderr, "%s: %s\n", ortet_status_name(status), err.message);
        exit(1);
    }
}

/* Returns the code's value. A step that fails gets the worst score. */
static int64_t run(ortet_sandbox *box, const char *code) {
    ortet_request request = {.size = sizeof request, .code = ortet_text(code)};
    ortet_result *result;
    check(ortet_run(&result, box, &request, &err));
    if (result->error)
        fprintf(stderr, "%s\n", result->error->report.data);
    int64_t value = result->value->type == ORTET_INT ? result->value->as.integer : INT64_MAX;
    ortet_result_free(result);
    return value;
}

static ortet_sandbox *reach(ortet_runtime *runtime, const node *at) {
    ortet_sandbox *box;
    if (at->state) {
        check(ortet_snapshot_fork(&box, at->state, NULL, &err));
        return box;
    }
    check(ortet_sandbox_new(&box, runtime, NULL, &err));
    run(box, setup);
    for (int i = 0; i < at->depth; i++)
        run(box, at->steps[i]);
    return box;
}

static node expand(ortet_runtime *runtime, const node *parent, int branch) {
    node child = *parent;
    const char *step = propose_step(parent, branch);
    child.steps[child.depth++] = step;
    ortet_sandbox *box = reach(runtime, parent);
    child.miss = run(box, step);
    if (parent->state)
        check(ortet_sandbox_snapshot(&child.state, box, &err));
    ortet_sandbox_free(box);
    return child;
}

static int by_miss(const void *left, const void *right) {
    int64_t a = ((const node *)left)->miss, b = ((const node *)right)->miss;
    return (a > b) - (a < b);
}

static int64_t search(ortet_runtime *runtime, bool forking) {
    node beam[BEAM] = {0}, children[BEAM * BRANCHES];
    if (forking) {
        ortet_sandbox *box = reach(runtime, &beam[0]);
        check(ortet_sandbox_snapshot(&beam[0].state, box, &err));
        ortet_sandbox_free(box);
    }
    for (size_t level = 0, width = 1; level < DEPTH; level++, width = BEAM) {
        size_t count = 0;
        for (size_t i = 0; i < width; i++) {
            for (int branch = 0; branch < BRANCHES; branch++)
                children[count++] = expand(runtime, &beam[i], branch);
            ortet_snapshot_free(beam[i].state);
        }
        qsort(children, count, sizeof *children, by_miss);
        for (size_t i = 0; i < count; i++) {
            if (i < BEAM)
                beam[i] = children[i];
            else
                ortet_snapshot_free(children[i].state);
        }
    }
    for (size_t i = 0; i < BEAM; i++)
        ortet_snapshot_free(beam[i].state);
    return beam[0].miss;
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(void) {
    ortet_runtime *runtime;
    check(ortet_runtime_new(&runtime, NULL, &err));
    check(ortet_runtime_prepare(runtime, "python", NULL, &err));

    double start = now();
    int64_t forked = search(runtime, true);
    double middle = now();
    int64_t rerun = search(runtime, false);
    double end = now();

    printf("by fork:         off the budget by %lld, in %.2f s\n", (long long)forked,
           middle - start);
    printf("by re-execution: off the budget by %lld, in %.2f s\n", (long long)rerun, end - middle);
    ortet_runtime_free(runtime);
    return forked == rerun ? 0 : 1;
}
