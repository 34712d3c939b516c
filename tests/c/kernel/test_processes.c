/* What the model of test_process_model.c leaves out: time, programs, and faults of the host. */
#include "process_support.h"
#include "sandbox/sandbox.h"
#include "stored_support.h"

enum { E_INTR = 27, E_NFILE = 41, E_NXIO = 60, E_PERM = 63, ALARM = 14, KILL = 9 };

/* A command that ends with status 7. */
static const char seven[] =
    "(module (import 'wasi_snapshot_preview1' 'proc_exit' (func (param i32)))"
    "(memory 1) (func (export '_start') (call 0 (i32.const 7))))";

/* Each call is followed by the next in the list, unless it says otherwise. */
static ortet_status try_calls(ortet_result **out, ortet_sandbox *box, scripted_call *list,
                              size_t count) {
    for (size_t i = 0; i < count; i++)
        list[i].next = list[i].next ? list[i].next : (uint32_t)address_of(i + 1, 0);
    return follow_calls(out, box, list, count);
}

static ortet_result *run_calls(ortet_sandbox *box, scripted_call *list, size_t count) {
    ortet_result *result = NULL;
    OK(try_calls(&result, box, list, count));
    return result;
}

/* The first record that was printed for the call at `index`. No call may have read anything. */
static scripted_call printed(const ortet_result *result, size_t index) {
    scripted_call call = {0};
    for (size_t at = 0; at + sizeof call <= result->out.length; at += sizeof call) {
        memcpy(&call, result->out.data + at, sizeof call);
        if (call.next == (uint32_t)address_of(index + 1, 0))
            return call;
    }
    fail_msg("call %zu did not return", index);
    return call;
}

static int set_up(void **state) {
    leave_home();
    *state = new_runtime(scripted_guest());
    return 0;
}

static void an_alarm_ends_a_busy_loop_and_interrupts_a_wait(void **state) {
    scripted_call list[] = {
        {.op = OP_FORK, .args = {address_of(8, 0)}},
        {.op = OP_WAIT, .args = {-1, FIELD(1, out)}},
        {.op = OP_SIGNALS, .args = {FIELD(2, in)}, .in.signals.caught = 1 << (ALARM - 1)},
        {.op = OP_ALARM, .args = {2000000000}},
        {.op = OP_ALARM, .args = {1000000, FIELD(4, out)}},
        {.op = OP_PAUSE},
        {.op = OP_TAKE},
        {.op = OP_RETURN},
        {.op = OP_ALARM, .args = {1000000}},
        {.op = OP_SPIN}};
    ortet_sandbox *box = new_sandbox(*state, NULL);
    ortet_result *result = run_calls(box, list, COUNT_OF(list));
    assert_true(result->ok);
    assert_int_equal(printed(result, 1).out[0], ALARM);
    assert_in_range(printed(result, 4).out[0], 1, 2000000000);
    assert_int_equal(printed(result, 5).result, -E_INTR);
    assert_int_equal(printed(result, 6).result, ALARM);
    ortet_result_free(result);
    ortet_sandbox_free(box);
}

/* Each child spins between its writes, for longer than a turn, and one never stops. */
static void turns_that_the_clock_took_away_are_repeated(void **state) {
    enum { WRITES = 4, FIRST = 9, LENGTH = 2 * WRITES + 1, ENDLESS = FIRST + 2 * LENGTH };
    scripted_call list[ENDLESS + 1] = {
        {.op = OP_OPEN,
         .args = {ORTET_CWD, FIELD(0, in), 1, 1 | ORTET_OPEN_CREATE, 0644},
         .in.text = "f"},
        {.op = OP_FORK, .args = {address_of(ENDLESS, 0)}},
        {.op = OP_FORK, .args = {address_of(FIRST, 0)}},
        {.op = OP_FORK, .args = {address_of(FIRST + LENGTH, 0)}},
        {.op = OP_WAIT, .args = {-1}},
        {.op = OP_WAIT, .args = {-1}},
        {.op = OP_KILL, .args = {3, KILL}},
        {.op = OP_WAIT, .args = {3, FIELD(7, out)}},
        [ENDLESS] = {.op = OP_SPIN}};
    for (size_t i = 0; i < (size_t)2 * WRITES; i++) {
        size_t at = FIRST + i / WRITES * LENGTH + i % WRITES * 2;
        list[at] = (scripted_call){.op = OP_SPIN, .args = {60}};
        list[at + 1] = (scripted_call){.op = OP_WRITE,
                                       .args = {3, FIELD(at + 1, vector), 1, 16},
                                       .vector = {PATTERN + 'a' + (uint32_t)(i / WRITES), 1}};
    }
    const char *path = path_in(temporary_folder(), "journal");
    ortet_limits patient = {.size = sizeof patient, .timeout = 300}; /* the spins count work */
    ortet_sandbox *box = new_sandbox(
        *state,
        &(ortet_options){.size = sizeof(ortet_options), .record = path, .limits = &patient});
    ortet_result *result = run_calls(box, list, COUNT_OF(list));
    assert_int_equal(printed(result, 7).out[0], KILL);
    ortet_buffer order;
    OK(ortet_files_read(&order, ortet_sandbox_files(box), "f", ERR));
    assert_contains(order.data, "ba");
    ortet_sandbox_free(box);

    ortet_replay *replay = NULL;
    const ortet_replayed *again = NULL;
    OK(ortet_replay_open(&replay, *state, path, NULL, ERR));
    OK(ortet_replay_next(&again, replay, ERR));
    assert_false(again->applied);
    assert_memory_equal(again->result->out.data, result->out.data, result->out.length);
    ortet_result_free(again->result);
    /* This checks the state's hash. */
    OK(ortet_replay_next(&again, replay, ERR));
    assert_true(!again && ortet_replay_is_complete(replay));
    ortet_replay_free(replay);
    ortet_buffer_free(&order);
    ortet_result_free(result);
}

static void pipes_are_bounded_and_a_fifo_needs_its_reader(void **state) {
    static scripted_call list[MOST_RECORDS] = {{0}};
    enum { FILLED = 4, LAST = FILLED + 1 + MAX_PIPES / 4 };
    list[0] = (scripted_call){OP_MAKE, .args = {ORTET_CWD, FIELD(0, in), 1, ORTET_MAKE_FIFO | 0600},
                              .in.text = "p"};
    list[1] = (scripted_call){.op = OP_OPEN,
                              .args = {ORTET_CWD, FIELD(0, in), 1, 1 | ORTET_OPEN_NONBLOCK}};
    /* Five children each make a quarter of all that there may be, and then wait. */
    size_t count = LAST + 1;
    for (size_t i = FILLED; i < LAST - 1; i++)
        list[i] = (scripted_call){.op = OP_PIPE, .args = {FIELD(i, out)}};
    list[LAST - 1] = (scripted_call){.op = OP_PAUSE};
    list[1].next = (uint32_t)address_of(count, 0);
    for (int i = 0; i < 5; i++)
        list[count++] = (scripted_call){.op = OP_FORK, .args = {address_of(FILLED, 0)}};
    ortet_sandbox *box = new_sandbox(*state, NULL);
    ortet_result *result = run_calls(box, list, count + 1);
    size_t made = 0, refused = 0;
    for (size_t at = 0; at < result->out.length; at += sizeof *list) {
        scripted_call call;
        memcpy(&call, result->out.data + at, sizeof call);
        made += call.op == OP_PIPE && call.result == 0;
        refused += call.op == OP_PIPE && call.result == -E_NFILE;
        assert_true(call.op != OP_OPEN || call.result == -E_NXIO);
    }
    assert_true(made == MAX_PIPES && refused == MAX_PIPES / 4);
    assert_contains(result->err.data, "killed 5 processes");
    ortet_result_free(result);
    ortet_sandbox_free(box);
}

/* ---- Programs. */

enum { START_CALLS = 4 };

static void start_seven(scripted_call *list, operation how) {
    static const char path[] = "/usr/local/bin/seven";
    list[0] = (scripted_call){.op = how,
                              .args = {FIELD(0, in), -1},
                              .in.command = {(uint32_t)FIELD(3, in), sizeof path - 1}};
    list[1] = (scripted_call){.op = OP_WAIT, .args = {-1, FIELD(1, out)}};
    list[2] = list[3] = (scripted_call){.op = OP_RETURN};
    memcpy(list[3].in.text, path, sizeof path);
}

static void install_seven(ortet_sandbox *box) {
    buffer wasm = assemble(seven);
    OK(ortet_sandbox_install(box, "seven", buffer_span(&wasm), ERR));
    ortet__buffer_free(&wasm);
}

static void a_resident_that_execs_ends_its_run_and_begins_anew(void **state) {
    scripted_call enter[] = {
        {.op = OP_CHDIR, .args = {ORTET_CWD, FIELD(0, in), 4}, .in.text = "/tmp"},
        {.op = OP_RETURN}};
    scripted_call ask[] = {{.op = OP_GETCWD, .args = {FIELD(0, in), 20}}, {.op = OP_RETURN}},
                  list[START_CALLS];
    ortet_sandbox *box = new_sandbox(*state, NULL);
    install_seven(box);
    ortet_result_free(run_calls(box, enter, COUNT_OF(enter)));
    start_seven(list, OP_EXEC);
    ortet_result *result = run_calls(box, list, COUNT_OF(list));
    assert_true(result->exit_code == 7 && !result->rolled_back && !result->out.length);
    ortet_result_free(result);
    result = run_calls(box, ask, COUNT_OF(ask));
    assert_string_equal(printed(result, 0).in.text, "/home/user");
    ortet_result_free(result);
    ortet_sandbox_free(box);
}

static void another_cache_runs_an_installed_module_only_with_consent(void **state) {
    const char *path = path_in(temporary_folder(), "journal");
    scripted_call list[START_CALLS];
    start_seven(list, OP_SPAWN);
    ortet_sandbox *box =
        new_sandbox(*state, &(ortet_options){.size = sizeof(ortet_options), .record = path});
    install_seven(box);
    ortet_result *result = run_calls(box, list, COUNT_OF(list));
    assert_int_equal(printed(result, 1).out[0], 7 << 8);
    ortet_result_free(result);
    ortet_buffer saved = bytes_of(box, NULL);
    ortet_sandbox_free(box);

    ortet_runtime *other = new_runtime(scripted_guest());
    box = take_fork(loaded(other, span_of(saved), NULL), NULL);
    result = run_calls(box, list, COUNT_OF(list));
    assert_int_equal(printed(result, 0).result, -E_PERM);
    for (int consent = 0; consent < 2; consent++) {
        ortet_replay *replay = NULL;
        const ortet_replayed *again = NULL;
        ortet_load_options options = {.size = sizeof options, .embedded_guests = consent};
        OK(ortet_replay_open(&replay, other, path, &options, ERR));
        if (consent)
            OK(ortet_replay_next(&again, replay, ERR));
        else
            assert_fails(ortet_replay_next(&again, replay, ERR), ORTET_BAD_SNAPSHOT, "consent");
        ortet_result_free(again ? again->result : NULL);
        ortet_replay_free(replay);
    }
    ortet_result_free(result);
    ortet_sandbox_free(box);
    ortet_runtime_free(other);
    ortet_buffer_free(&saved);
}

/* ---- Faults. */

/* It leaves a working directory, a pipe with data and a child that nobody has waited for. */
static ortet_status try_family(ortet_sandbox *box) {
    enum { CHILD = 8 };
    scripted_call list[CHILD + 2] = {
        [START_CALLS] = {.op = OP_CHDIR,
                         .args = {ORTET_CWD, FIELD(START_CALLS, in), 4},
                         .in.text = "/tmp"},
        {.op = OP_PIPE, .args = {FIELD(START_CALLS + 1, out)}},
        {.op = OP_FORK, .args = {address_of(CHILD, 0)}},
        [CHILD] = {
            .op = OP_WRITE, .args = {4, FIELD(CHILD, vector), 1, 16}, .vector = {PATTERN, 9}}};
    start_seven(list, OP_SPAWN);
    list[1].next = (uint32_t)address_of(START_CALLS, 0);
    ortet_result *result = NULL;
    ortet_status status = try_calls(&result, box, list, COUNT_OF(list));
    assert_true(status || (result->ok && result->out.length == 6 * sizeof *list));
    ortet_result_free(result);
    return status;
}

static void each_allocation_may_fail_and_the_sandbox_lives_on(void **state) {
    bool failed = true;
    for (long nth = 0; failed; nth++) {
        ortet_sandbox *box = new_sandbox(*state, NULL);
        ortet_snapshot *snapshot = NULL, *copy = NULL;
        ortet_buffer bytes = {0};
        install_seven(box);
        fail_allocation(nth);
        ortet_status status = try_family(box);
        if (!status)
            status = ortet_sandbox_snapshot(&snapshot, box, ERR);
        if (!status)
            status = ortet_snapshot_to_bytes(&bytes, snapshot, NULL, ERR);
        if (!status)
            status = ortet_snapshot_from_bytes(&copy, *state, span_of(bytes), NULL, ERR);
        failed = allocation_failed();
        REQUIRE(status == ORTET_OK || (failed && status == ORTET_NOMEM), "allocation %ld: %s", nth,
                last_error.message);
        OK(try_family(box));
        ortet_buffer_free(&bytes);
        ortet_snapshot_free(copy);
        ortet_snapshot_free(snapshot);
        ortet_sandbox_free(box);
    }
}

static void a_stored_state_that_could_not_be_is_refused(void **state) {
    enum { WAYS = 6 };
    for (int way = 0; way < WAYS; way++) {
        ortet_sandbox *box = new_sandbox(*state, NULL);
        install_seven(box);
        OK(try_family(box));
        ortet_snapshot *snapshot = snapshot_of(box), *copy = NULL;
        world *saved = &snapshot->saved->state;
        process *resident = &saved->processes[0];
        if (way == 0)
            saved->open[resident->descriptors[3] - 1].offset = MAX_PIPES;
        else if (way == 1)
            saved->open[resident->descriptors[3] - 1].readable = false;
        else if (way < 4)
            resident->folder = way == 2 ? resident->descriptors[3] : saved->open_count + 1;
        else if (way == 4)
            resident->umask = 01000;
        else
            set_closes_on_exec(resident, 900, true);
        ortet_buffer bytes;
        OK(ortet_snapshot_to_bytes(&bytes, snapshot, NULL, ERR));
        assert_fails(ortet_snapshot_from_bytes(&copy, *state, span_of(bytes), NULL, ERR),
                     ORTET_BAD_SNAPSHOT, way < 2 ? "pipes" : "UNIX");
        ortet_buffer_free(&bytes);
        ortet_snapshot_free(snapshot);
        ortet_sandbox_free(box);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_alarm_ends_a_busy_loop_and_interrupts_a_wait),
        cmocka_unit_test(turns_that_the_clock_took_away_are_repeated),
        cmocka_unit_test(pipes_are_bounded_and_a_fifo_needs_its_reader),
        cmocka_unit_test(a_resident_that_execs_ends_its_run_and_begins_anew),
        cmocka_unit_test(another_cache_runs_an_installed_module_only_with_consent),
        cmocka_unit_test(each_allocation_may_fail_and_the_sandbox_lives_on),
        cmocka_unit_test(a_stored_state_that_could_not_be_is_refused)};
    return cmocka_run_group_tests(tests, set_up, tear_down_runtime);
}
