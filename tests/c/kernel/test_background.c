/* Processes that outlive a run, in a guest that is small enough to run thousands of times. */
#include "background_support.h"
#include "engine/unwind/unwind.h"
#include "replay_support.h"

static ortet_runtime *runtime;

static int set_up(void **state) {
    (void)state;
    leave_home();
    runtime = bare_runtime(worker_guest(WORKER), NULL);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    ortet_runtime_free(runtime);
    return 0;
}

static ortet_result *work(ortet_sandbox *box, char letter, uint8_t byte) {
    ortet_result *result = NULL;
    const char input[] = {letter, (char)byte};
    OK(ortet_run(&result, box, WORK(input), ERR));
    REQUIRE(result->ok || letter == 'x', "%s", result->error->report.data);
    assert_int_equal(result->rolled_back, letter == 'x');
    assert_string_equal(result->err.data, "");
    return result;
}

static void ask(ortet_sandbox *box, char letter) {
    ortet_result_free(work(box, letter, 0));
}

static uint32_t add(ortet_sandbox *box, char letter, uint8_t byte) {
    uint32_t total = 0;
    ortet_result *result = work(box, letter, byte);
    assert_int_equal(result->out.length, sizeof total);
    memcpy(&total, result->out.data, sizeof total);
    ortet_result_free(result);
    return total;
}

static void assert_processes(ortet_sandbox *box, const char *expected) {
    ortet_value *list = NULL;
    OK(ortet_sandbox_processes(&list, box, ERR));
    assert_json(list, expected);
    ortet_value_free(list);
}

static ortet_sandbox *through_bytes(ortet_sandbox *box, ortet_snapshot *base) {
    ortet_buffer bytes = bytes_of(box, SAVING(.base = base));
    ortet_sandbox *copy = take_fork(loaded(runtime, span_of(bytes), LOADING(.base = base)), NULL);
    assert_same_state(take_hash(snapshot_of(copy)), take_hash(snapshot_of(box)));
    ortet_buffer_free(&bytes);
    return copy;
}

static void forks_files_and_rollbacks_of_a_server_match_a_model(void **state) {
    (void)state;
    enum { LIVE = 5 };
    struct model {
        ortet_sandbox *box;
        uint32_t total;
    } models[LIVE] = {{new_sandbox(runtime, NULL), 0}};
    ask(models->box, 's');
    assert_processes(models->box, "[{'pid':3,'command':'bash'}]");
    ortet_snapshot *base = snapshot_of(models->box);
    for (size_t i = 1; i < LIVE; i++)
        OK(ortet_snapshot_fork(&models[i].box, base, NULL, ERR));
    uint64_t seed = 7;
    for (int round = 0; round < 1500; round++) {
        struct model *one = &models[next_random(&seed, LIVE)];
        struct model copy = models[next_random(&seed, LIVE)];
        uint8_t byte = (uint8_t)next_random(&seed, 256);
        uint64_t action = next_random(&seed, 12);
        if (action >= 3) {
            uint32_t total = next_total(one->total, byte);
            assert_int_equal(add(one->box, action < 6 ? 'x' : 'a', byte), total);
            one->total = action < 6 ? one->total : total;
            continue;
        }
        if (action)
            copy.box = through_bytes(copy.box, action == 1 ? base : NULL);
        else
            OK(ortet_sandbox_fork(&copy.box, copy.box, NULL, ERR));
        ortet_sandbox_free(one->box);
        *one = copy;
    }
    for (size_t i = 0; i < LIVE; i++)
        ortet_sandbox_free(models[i].box);
    ortet_snapshot_free(base);
}

static void a_rollback_keeps_the_server_that_the_last_run_started(void **state) {
    (void)state;
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    ask(box, 's');
    assert_int_equal(add(box, 'x', 9), 9);
    assert_int_equal(add(box, 'a', 1), 1);
    ortet_sandbox_free(box);
}

static void end_computation(ortet_sandbox *box) {
    ortet_result *result = work(box, 'e', 0);
    assert_int_equal(result->out.length, 16);
    assert_memory_equal(result->out.data, result->out.data + 8, 8);
    ortet_result_free(result);
}

static void a_computation_gives_the_same_result_wherever_it_is_parked(void **state) {
    (void)state;
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    ask(box, 's');
    ask(box, 'c');
    for (int round = 0; round < 30; round++) {
        (void)add(box, round % 4 ? 'a' : 'x', 0);
        ortet_sandbox *copy = through_bytes(box, NULL);
        ortet_sandbox_free(box);
        box = copy;
    }
    assert_processes(box, "[{'pid':3,'command':'bash'},{'pid':4,'command':'bash'}]");
    end_computation(box);
    assert_processes(box, "[{'pid':3,'command':'bash'}]");
    ortet_sandbox_free(box);
}

static void a_replay_parks_each_process_at_the_same_place(void **state) {
    (void)state;
    take film = new_take();
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.record = film.path));
    for (const char *each = "sacaaxaa"; *each; each++)
        tell(&film.story, work(box, *each, 3));
    assert_replays(&film, runtime, box);
}

static void a_parked_process_does_not_grow_with_its_age(void **state) {
    (void)state;
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    size_t sizes[2];
    ask(box, 's');
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (int round = 0; round < (i ? 2000 : 1); round++)
            (void)add(box, 'a', 1);
        ortet_buffer bytes = bytes_of(box, NULL);
        sizes[i] = bytes.length;
        ortet_buffer_free(&bytes);
    }
    assert_in_range(sizes[1], 1, sizes[0] + 32);
    ortet_sandbox_free(box);
}

static void background_processes_count_against_the_limits_of_a_load(void **state) {
    (void)state;
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    ortet_snapshot *refused = NULL;
    ask(box, 's');
    ortet_buffer bytes = bytes_of(box, NULL);
    assert_fails(ortet_snapshot_from_bytes(&refused, runtime, span_of(bytes),
                                           LOADING(.limits = LIMITS(.processes = 1)), ERR),
                 ORTET_BAD_SNAPSHOT, "limit of 1 processes");
    ortet_snapshot_free(loaded(runtime, span_of(bytes), LOADING(.files_only = true)));
    ortet_buffer_free(&bytes);
    ortet_sandbox_free(box);
}

static void fuel_is_counted_once_for_a_run_that_is_repeated(void **state) {
    (void)state;
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.limits = LIMITS(.fuel = 100000)));
    ortet_result *result = work(box, 's', 0);
    assert_in_range(result->stats.fuel, 1, 400);
    ortet_result_free(result);
    assert_int_equal(add(box, 'a', 4), 4);
    ortet_sandbox_free(box);
}

/* A function that keeps 4,000 operands across each of its calls. */
static ortet_status unwind_deep_operands(int calls) {
    enum { OPERANDS = 4000 };
    buffer text = {0}, variant = {0};
    buffer_add_text(&text, "(module (import \"a\" \"b\" (func)) (memory 1) (func");
    for (int i = 0; i < OPERANDS + calls; i++)
        buffer_add_text(&text, i < OPERANDS ? " i32.const 0" : " call 0");
    buffer_add_text(&text, " return))");
    buffer wasm = assemble(text.data);
    ortet_status status = ortet__make_unwindable(&variant, buffer_span(&wasm), ERR);
    FREE_BUFFERS(&text, &wasm, &variant);
    return status;
}

static void a_function_whose_variant_would_be_vast_is_refused(void **state) {
    (void)state;
    OK(unwind_deep_operands(100));
    assert_fails(unwind_deep_operands(200000), ORTET_BAD_GUEST, "would grow past 16 MiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forks_files_and_rollbacks_of_a_server_match_a_model),
        cmocka_unit_test(a_rollback_keeps_the_server_that_the_last_run_started),
        cmocka_unit_test(a_computation_gives_the_same_result_wherever_it_is_parked),
        cmocka_unit_test(a_replay_parks_each_process_at_the_same_place),
        cmocka_unit_test(a_parked_process_does_not_grow_with_its_age),
        cmocka_unit_test(background_processes_count_against_the_limits_of_a_load),
        cmocka_unit_test(a_function_whose_variant_would_be_vast_is_refused),
        cmocka_unit_test(fuel_is_counted_once_for_a_run_that_is_repeated)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
