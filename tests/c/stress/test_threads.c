/* What threads may share, used by several at once. `make tsan` is the judge of most of this. */
#include <pthread.h>
#include <stdatomic.h>

#include "stored_support.h"

enum { THREADS = 4 };

typedef struct crew {
    void (*body)(void *shared, int number);
    void *shared;
    pthread_barrier_t ready;
    atomic_int next;
} crew;

static void *join_crew(void *argument) {
    crew *self = argument;
    int number = self->next++;
    (void)pthread_barrier_wait(&self->ready);
    self->body(self->shared, number);
    return NULL;
}

/* Off the test's own thread, a failed check ends the program. */
static void together(void (*body)(void *shared, int number), void *shared) {
    crew self = {.body = body, .shared = shared};
    pthread_t threads[THREADS];
    assert_false(pthread_barrier_init(&self.ready, NULL, THREADS));
    for (size_t i = 0; i < THREADS; i++)
        assert_false(pthread_create(&threads[i], NULL, join_crew, &self));
    for (size_t i = 0; i < THREADS; i++)
        assert_false(pthread_join(threads[i], NULL));
    assert_false(pthread_barrier_destroy(&self.ready));
}

static const char *wat;

/* ---- The first use of a guest, and the last use of a runtime. */

static void use_and_free(void *boxes, int number) {
    ortet_sandbox *box = ((ortet_sandbox **)boxes)[number];
    assert_int_equal(tally(box, "a"), 'a');
    assert_runs(box, "js", "6 * 7", "42");
    for (int round = 0; round < 5; round++)
        ortet_sandbox_free(take_fork(snapshot_of(box), OPTIONS(.fresh = true)));
    ortet_sandbox_free(box);
}

static void threads_load_a_guest_and_the_last_closes_the_runtime(void **state) {
    (void)state;
    const char *folders[] = {wat, TEST_GUESTS "/js"};
    for (int round = 0; round < 4; round++) {
        ortet_runtime *runtime = NULL;
        OK(ortet_runtime_new(
            &runtime,
            &(ortet_runtime_options){sizeof(ortet_runtime_options), NULL, folders, 2, .pool = 2},
            ERR));
        ortet_sandbox *boxes[THREADS];
        for (size_t i = 0; i < THREADS; i++)
            boxes[i] = new_sandbox(runtime, NULL);
        ortet_runtime_free(runtime);
        together(use_and_free, (void *)boxes);
    }
}

/* ---- One snapshot. */

typedef struct family {
    ortet_runtime *runtime;
    ortet_snapshot *snapshot;
    int64_t sum;
} family;

static void fork_and_save(void *shared, int number) {
    const family *self = shared;
    for (int round = 0; round < 40; round++) {
        ortet_sandbox *box = NULL;
        OK(ortet_snapshot_fork(&box, self->snapshot, OPTIONS(.fresh = (round + number) % 2), ERR));
        assert_int_equal(tally(box, ""), self->sum);
        (void)tally(box, ">+!");
        ortet_result_free(run_code(box, "wat", ">#"));
        if (round % 8 == 0) {
            ortet_buffer bytes = bytes_of(box, SAVING(.base = self->snapshot));
            assert_same_state(
                take_hash(loaded(self->runtime, span_of(bytes), LOADING(.base = self->snapshot))),
                take_hash(snapshot_of(box)));
            assert_file(ortet_snapshot_files(self->snapshot), "note", "shared");
            ortet_buffer_free(&bytes);
        }
        ortet_sandbox_free(box);
    }
}

/* The image is large enough to be flattened while the threads restore it. */
static void threads_fork_flatten_and_save_one_snapshot(void **state) {
    (void)state;
    family self = {.runtime = bare_runtime(wat, NULL)};
    ortet_sandbox *box = sandbox_with(
        self.runtime, OPTIONS(.grants = grants_for(NULL, "{'tools':{'*':{'max_calls':999}}}")));
    OK(ortet_files_write(ortet_sandbox_files(box), "note", ortet_text("shared"), ERR));
    self.sum = tally(box, "a>++++++++++++++++++++++++");
    self.snapshot = snapshot_of(box);
    ortet_sandbox_free(box);
    together(fork_and_save, &self);
    ortet_snapshot_free(self.snapshot);
    ortet_runtime_free(self.runtime);
}

/* ---- One sandbox, whose run other threads stop. */

typedef struct stage {
    ortet_sandbox *box;
    atomic_bool has_begun;
    atomic_int bystanders;
} stage;

static void note_beginning(ortet_stream stream, ortet_span data, void *shared) {
    (void)stream;
    (void)data;
    ((stage *)shared)->has_begun = true;
}

/* The others find it busy, and the last of them then frees it while it runs. */
static void run_or_disturb(void *shared, int number) {
    stage *self = shared;
    ortet_result *result = NULL;
    const char *code = "for (;;) { console.log(1); await new Promise(go => setTimeout(go, 1)) }";
    ortet_request request = {
        sizeof request, "js", ortet_text(code), .timeout = 600, .on_output = note_beginning,
        .user = self};
    if (number == 0) {
        OK(ortet_run(&result, self->box, &request, ERR));
        assert_int_equal(result->error->kind, ORTET_FAILED_INTERRUPTED);
        ortet_result_free(result);
        return;
    }
    while (!self->has_begun)
        (void)usleep(100);
    ortet_sandbox *child = NULL;
    assert_fails(ortet_run(&result, self->box, &request, ERR), ORTET_BUSY, "in use");
    assert_fails(ortet_sandbox_fork(&child, self->box, NULL, ERR), ORTET_BUSY, "in use");
    OK(ortet_answer(self->box, 99, NULL, ERR));
    if (++self->bystanders == THREADS - 1)
        ortet_sandbox_free(self->box);
}

static void a_sandbox_is_closed_while_another_thread_runs_it(void **state) {
    for (int round = 0; round < 20; round++)
        together(run_or_disturb, &(stage){.box = new_sandbox(*state, NULL)});
}

/* ---- One plain module and one store. */

typedef struct workshop {
    ortet_module *module;
    ortet_instance_snapshot *start;
    ortet_instance *spinner;
    ortet_store *store;
    atomic_bool has_stopped;
} workshop;

static ortet_status call(ortet_value *result, const workshop *self, ortet_instance *inst,
                         const char *name) {
    const ortet_function *function = NULL;
    OK(ortet_module_function(&function, self->module, name, ERR));
    return ortet_instance_call(result, inst, function, NULL, 0, ERR);
}

static void call_or_interrupt(void *shared, int number) {
    workshop *self = shared;
    ortet_value result;
    if (number == 0) {
        for (int round = 0; round < 10; round++)
            assert_int_equal(call(&result, self, self->spinner, "spin"), ORTET_INTERRUPTED);
        self->has_stopped = true;
    }
    for (int round = 0; round < 20 || !self->has_stopped; round++) {
        ortet_instance *inst = NULL;
        ortet_buffer value;
        OK(ortet_instance_snapshot_fork(&inst, self->start, NULL, ERR));
        OK(call(&result, self, inst, "bump"));
        assert_int_equal(result.as.integer, 1);
        ortet_instance_free(inst);
        OK(ortet_store_put(self->store, "key", ortet_text(round % 2 ? "odd" : "even"), ERR));
        OK(ortet_store_get(&value, self->store, "key", ERR));
        assert_true(!strcmp(value.data, "odd") || !strcmp(value.data, "even"));
        ortet_buffer_free(&value);
        ortet_instance_interrupt(self->spinner);
    }
}

static void threads_share_a_module_and_a_store(void **state) {
    static const char counter[] =
        "(module (memory 1) (func (export \"spin\") (loop (br 0)))"
        " (func (export \"bump\") (result i32)"
        "  (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))"
        "  (i32.load (i32.const 0))))";
    workshop self = {0};
    ortet_instance_options options = {sizeof options,
                                      .sandbox = OPTIONS(.limits = LIMITS(.timeout = 600))};
    OK(ortet_module_new(&self.module, *state, ortet_text(counter), NULL, ERR));
    OK(ortet_instance_new(&self.spinner, self.module, &options, ERR));
    OK(ortet_instance_save(&self.start, self.spinner, ERR));
    OK(ortet_store_new_memory(&self.store, 0, ERR));
    together(call_or_interrupt, &self);
    ortet_store_free(self.store);
    ortet_instance_snapshot_free(self.start);
    ortet_instance_free(self.spinner);
    ortet_module_free(self.module);
}

int main(void) {
    leave_home();
    wat = tally_guest(31);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_load_a_guest_and_the_last_closes_the_runtime),
        cmocka_unit_test(threads_fork_flatten_and_save_one_snapshot),
        cmocka_unit_test(a_sandbox_is_closed_while_another_thread_runs_it),
        cmocka_unit_test(threads_share_a_module_and_a_store)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
