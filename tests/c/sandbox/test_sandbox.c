/* Sandboxes through the public API, with the real guests. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "support.h"

static ortet_sandbox *fork_of(ortet_sandbox *box) {
    ortet_sandbox *child = NULL;
    OK(ortet_sandbox_fork(&child, box, NULL, ERR));
    return child;
}

static ortet_request request_for(const char *language, const char *code) {
    return (ortet_request){sizeof(ortet_request), .language = language, .code = ortet_text(code)};
}

enum { CELLS = 8, LIVE = 5 };

typedef struct model {
    ortet_sandbox *box;
    int cells[CELLS], js, written, host, unread;
} model;

static void check_model(const model *self) {
    buffer expected = {0};
    buffer_add_text(&expected, "(");
    for (size_t i = 0; i < CELLS; i++)
        ortet__buffer_format(&expected, "%d, ", self->cells[i]);
    ortet__buffer_format(&expected, "%d, %d, %d, %d)", self->written, self->written, self->host,
                         self->unread);
    assert_runs(self->box, "python",
                "(*(len(c) // 3000 for c in cells), log.tell(), os.path.getsize('log'),"
                " os.path.getsize('host'), len(far.recv(99999, socket.MSG_PEEK)))",
                expected.data);
    ortet__buffer_cut(&expected, 0);
    ortet__buffer_format(&expected, "%d", self->js);
    assert_runs(self->box, "js", "globalThis.n ?? 0", expected.data);
    ortet__buffer_free(&expected);
}

static void change_model(model *self, model *other, uint64_t *seed) {
    static const char filler[100];
    char code[200];
    int cell = (int)next_random(seed, CELLS), amount = (int)next_random(seed, sizeof filler);
    uint64_t action = next_random(seed, 7);
    if (action == 0) {
        model copy = *other;
        copy.box = fork_of(other->box);
        ortet_sandbox_free(self->box);
        *self = copy;
    } else if (action == 1) {
        (void)snprintf(code, sizeof code, "globalThis.n = %d", self->js = amount);
        assert_runs(self->box, "js", code, NULL);
    } else if (action == 2) {
        self->host = amount;
        OK(ortet_files_write(ortet_sandbox_files(self->box), "host",
                             (ortet_span){filler, (size_t)amount}, ERR));
    } else {
        bool aborts = action == 3;
        (void)snprintf(code, sizeof code,
                       "cells[%d] = os.urandom(%d) * 3000; log.write(bytes(%d));"
                       "near.send(bytes(%d)); far.recv(%d)%s",
                       cell, amount, amount, amount, amount / 2, aborts ? "; os.abort()" : "");
        ortet_result *result = run_code(self->box, "python", code);
        assert_int_equal(result->rolled_back, aborts);
        ortet_result_free(result);
        self->cells[cell] = aborts ? self->cells[cell] : amount;
        self->written += aborts ? 0 : amount;
        self->unread += aborts ? 0 : amount - amount / 2;
    }
}

static void forks_writes_and_rollbacks_match_a_full_copy_model(void **state) {
    model models[LIVE] = {{.box = new_sandbox(*state, NULL), .unread = 1}};
    assert_runs(
        models->box, "python",
        "import os; cells = [b''] * 8; log = open('log', 'wb', 0); open('host', 'w').close()\n"
        "import socket; server = socket.create_server(('', 80))\n"
        "near = socket.create_connection(('localhost', 80)); far = server.accept()[0]; "
        "near.send(b'.')",
        NULL);
    for (size_t i = 1; i < LIVE; i++)
        models[i] = (model){.box = fork_of(models->box), .unread = 1};
    uint64_t seed = 4;
    for (int round = 0; round < 700; round++) {
        model *one = &models[next_random(&seed, LIVE)];
        change_model(one, &models[next_random(&seed, LIVE)], &seed);
        if (round % 3 == 0)
            check_model(&models[next_random(&seed, LIVE)]);
    }
    for (size_t i = 0; i < LIVE; i++) {
        check_model(&models[i]);
        ortet_sandbox_free(models[i].box);
    }
}

static void a_rollback_keeps_the_times_and_numbers_that_earlier_runs_saw(void **state) {
    ortet_sandbox *box = new_sandbox(*state, NULL);
    assert_runs(box, "python", "import os, time; seen = []", NULL);
    for (int round = 0; round < 30; round++) {
        ortet_result *before =
            run_code(box, "python", "seen.append((time.time_ns(), os.urandom(4))); seen");
        ortet_result *crash = run_code(box, "python", "seen.clear(); os.abort()");
        assert_true(before->ok && crash->rolled_back);
        assert_runs(box, "python", "seen", before->text.data);
        ortet_result_free(before);
        ortet_result_free(crash);
    }
    ortet_sandbox_free(box);
}

/* Steps to the next event that is neither a yield nor a sleep, and counts those in `*passed`. */
static ortet_event next_event(ortet_sandbox *box, unsigned *passed) {
    for (;;) {
        ortet_event event;
        OK(ortet_step(&event, box, 0.001, ERR));
        if (event.kind != ORTET_EVENT_YIELD && event.kind != ORTET_EVENT_SLEEP)
            return event;
        *passed |= 1U << event.kind;
        ortet_sleep(box, event.wait);
    }
}

static void steps_report_output_input_sleeps_and_slices(void **state) {
    ortet_sandbox *box = new_sandbox(*state, NULL), *child = NULL;
    ortet_request request = request_for("python", "import os, sys, time\n"
                                                  "os.write(2, b'ready')\n"
                                                  "text = sys.stdin.read()\n"
                                                  "time.sleep(0.5)\n"
                                                  "while True: pass");
    request.input = ortet_text("a");
    request.stream_input = request.stream_output = true;
    unsigned passed = 0;
    OK(ortet_start(box, &request, ERR));
    ortet_event event = next_event(box, &passed);
    assert_true(event.kind == ORTET_EVENT_OUTPUT && event.stream == ORTET_STDERR);
    assert_true(span_equals(event.data, "ready"));
    assert_fails(ortet_start(box, &request, ERR), ORTET_BUSY, "middle of a run");
    assert_fails(ortet_sandbox_fork(&child, box, NULL, ERR), ORTET_BUSY, "middle of a run");
    assert_fails(ortet_files_mkdir(ortet_sandbox_files(box), "a", ERR), ORTET_BUSY,
                 "middle of a run");
    for (int piece = 0; piece < 2; piece++) {
        assert_int_equal(next_event(box, &passed).kind, ORTET_EVENT_INPUT);
        OK(ortet_give_input(box, ortet_text(piece ? "" : "b"), ERR));
    }
    while (event.kind != ORTET_EVENT_SLEEP)
        OK(ortet_step(&event, box, 0.001, ERR));
    assert_true(event.wait <= 0.5);
    ortet_sleep(box, event.wait);
    while (event.kind != ORTET_EVENT_YIELD)
        OK(ortet_step(&event, box, 0.001, ERR));
    ortet_interrupt(box);
    ortet_result *result = next_event(box, &passed).result;
    REQUIRE(result && result->error, "the run did not fail");
    assert_int_equal(result->error->kind, ORTET_FAILED_INTERRUPTED);
    assert_string_equal(result->err.data, "ready");
    ortet_result_free(result);
    assert_runs(box, "python", "text", "'ab'");
    assert_fails(ortet_step(&event, box, 0, ERR), ORTET_INVALID, "no run");

    ortet_value *get = json("{'method':'GET','url':'http://localhost:8000/'}");
    assert_fails(ortet_start(box, &(ortet_request){sizeof request, .flags = 64, .http = get}, ERR),
                 ORTET_INVALID, "newer Ortet");
    assert_fails(
        ortet_start(box, &(ortet_request){sizeof request, .input.length = 1, .http = get}, ERR),
        ORTET_INVALID, "no data");
    ortet_value_free(get);

    /* Freeing abandons a run. */
    OK(ortet_start(box, &request, ERR));
    assert_int_equal(next_event(box, &passed).kind, ORTET_EVENT_OUTPUT);
    ortet_sandbox_free(box);
}

static void reenter(ortet_stream stream, ortet_span data, void *user) {
    (void)stream;
    (void)data;
    ortet_request request = request_for("js", "1");
    ortet_result *result = NULL;
    assert_fails(ortet_run(&result, user, &request, ERR), ORTET_BUSY, "in use");
    ortet_sandbox_free(user);
}

static void a_callback_may_not_run_its_sandbox_but_may_free_it(void **state) {
    ortet_request request = request_for("js", "for (;;) console.log(1)");
    request.on_output = reenter;
    request.user = new_sandbox(*state, NULL);
    ortet_result *result = NULL;
    OK(ortet_run(&result, request.user, &request, ERR));
    assert_true(result->error && result->error->kind == ORTET_FAILED_INTERRUPTED);
    ortet_result_free(result);
}

typedef struct pest {
    ortet_sandbox *box;
    atomic_bool done;
} pest;

static void *pester(void *argument) {
    pest *self = argument;
    for (uint64_t seed = 8; !self->done; ortet_interrupt(self->box))
        (void)usleep((useconds_t)next_random(&seed, 600));
    return NULL;
}

static void an_interrupt_at_any_point_keeps_or_restores_a_whole_state(void **state) {
    pest self = {.box = new_sandbox(*state, NULL)};
    assert_runs(self.box, "python", "done = []", NULL);
    pthread_t thread;
    assert_false(pthread_create(&thread, NULL, pester, &self));
    char code[100];
    int fates[400], stopped = 0;
    for (int round = 0; round < (int)COUNT_OF(fates); round++) {
        (void)snprintf(code, sizeof code, "done.append(%d)\n%s", round,
                       round % 4 ? "sum(range(3000))" : "while True: pass");
        ortet_result *result = run_code(self.box, "python", code);
        assert_true(result->ok || result->error->kind == ORTET_FAILED_INTERRUPTED);
        fates[round] = result->ok - result->rolled_back;
        stopped += !result->ok;
        ortet_result_free(result);
    }
    self.done = true;
    assert_false(pthread_join(thread, NULL));
    assert_true(stopped >= 100);
    assert_runs(self.box, "python", "done == sorted(set(done))", "True");
    for (int round = 0; round < (int)COUNT_OF(fates); round++) {
        (void)snprintf(code, sizeof code, "%d in done", round);
        if (fates[round])
            assert_runs(self.box, "python", code, fates[round] > 0 ? "True" : "False");
    }
    ortet_sandbox_free(self.box);
}

static void threads_share_a_snapshot_and_leave_nothing_behind(void **state) {
    enum { COUNT = 500 };
    static char codes[COUNT][32];
    static ortet_request requests[COUNT];
    const ortet_request *pointers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        (void)snprintf(codes[i], sizeof codes[i], "n += %d", i);
        requests[i] = request_for("js", codes[i]);
        pointers[i] = &requests[i];
    }
    ortet_sandbox *box = new_sandbox(*state, NULL);
    ortet_snapshot *snapshot = NULL;
    assert_runs(box, "js", "var n = 1000", NULL);
    OK(ortet_sandbox_snapshot(&snapshot, box, ERR));
    ortet_sandbox_free(box);
    ortet_result *results[COUNT];
    size_t mappings = 0, descriptors = 0;
    for (int round = 0; round < 8; round++) {
        ortet_options options = {.size = sizeof options, .fresh = round % 2};
        OK(ortet_snapshot_map(results, snapshot, pointers, COUNT, &options, 4, ERR));
        for (int i = 0; i < COUNT; i++) {
            assert_int_equal(results[i]->value->as.integer, 1000 + i);
            ortet_result_free(results[i]);
        }
        if (round == 1) {
            mappings = count_mappings();
            descriptors = count_descriptors();
        }
    }
    /* The pools come and go within their bounds; a leak would be thousands. */
    assert_true(count_mappings() < mappings + 300);
    assert_true(count_descriptors() <= descriptors + 1);
    requests[77].language = "cobol";
    assert_fails(ortet_snapshot_map(results, snapshot, pointers, COUNT, NULL, 0, ERR),
                 ORTET_NO_GUEST, "cobol");
    assert_null(results[0]);
    ortet_snapshot_free(snapshot);
}

static void the_cap_refuses_new_sandboxes_and_spares_the_rest(void **state) {
    (void)state;
    const char *folder = TEST_GUESTS "/js";
    ortet_runtime_options options = {.size = sizeof options,
                                     .guests = &folder,
                                     .guest_count = 1,
                                     .max_live = 2,
                                     .pool = ORTET_POOL_NONE};
    ortet_runtime *runtime = NULL;
    OK(ortet_runtime_new(&runtime, &options, ERR));
    ortet_sandbox *first = new_sandbox(runtime, NULL), *second = fork_of(first), *third = NULL;
    assert_fails(ortet_sandbox_fork(&third, first, NULL, ERR), ORTET_LIMIT, "cap of 2");
    assert_runs(second, "js", "1 + 1", "2");
    ortet_sandbox_free(second);
    ortet_sandbox_free(fork_of(first));
    ortet_runtime_free(runtime);
    ortet_sandbox_free(first);
}

static void assert_glob(ortet_files *files, const char *pattern, const char *expected) {
    ortet_value *found = NULL;
    OK(ortet_files_glob(&found, files, pattern, ERR));
    assert_json(found, expected);
    ortet_value_free(found);
}

static void the_host_reads_and_changes_files(void **state) {
    ortet_limits limits = {.size = sizeof limits, .disk = 16384};
    ortet_sandbox *box =
        new_sandbox(*state, &(ortet_options){sizeof(ortet_options), .limits = &limits});
    ortet_files *files = ortet_sandbox_files(box);
    static const char *const paths[] = {"a.txt", "d/b.txt", "d/e/c.csv", "/tmp/t.txt"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        OK(ortet_files_write(files, paths[i], ortet_text(paths[i]), ERR));
    assert_runs(box, "python", "import os; os.symlink('..', 'd/up')", NULL);
    assert_glob(files, "**/*.txt", "['a.txt','d/b.txt']");
    assert_glob(files, "d/**", "['d','d/b.txt','d/e','d/e/c.csv','d/up']");
    assert_glob(files, "/t?p/[s-u].*", "['/tmp/t.txt']");
    assert_glob(files, "*/", "['d']");
    assert_glob(files, "a.txt/*", "[]");

    static const char too_much[20000];
    ortet_buffer data;
    ortet_snapshot *snapshot = NULL;
    assert_fails(ortet_files_write(files, "a.txt", (ortet_span){too_much, sizeof too_much}, ERR),
                 ORTET_LIMIT, "disk limit is 16 KiB");
    assert_fails(ortet_files_read(&data, files, "d", ERR), ORTET_FILE_ERROR, "d: ");
    assert_int_equal(last_error.os_error, EISDIR);
    assert_fails(ortet_files_remove(files, "d", false, ERR), ORTET_FILE_ERROR, "not empty");
    OK(ortet_sandbox_snapshot(&snapshot, box, ERR));
    OK(ortet_files_remove(files, "d", true, ERR));
    assert_glob(files, "**", "['a.txt']");
    ortet_sandbox_free(box);
    OK(ortet_files_read(&data, ortet_snapshot_files(snapshot), "d/up/a.txt", ERR));
    assert_string_equal(data.data, "a.txt");
    ortet_buffer_free(&data);
    assert_fails(ortet_files_mkdir(ortet_snapshot_files(snapshot), "x", ERR), ORTET_FILE_ERROR,
                 "Read-only");
    ortet_snapshot_free(snapshot);
}

static ortet_status try_run(ortet_sandbox *box, const char *language, const char *code) {
    ortet_request request = request_for(language, code);
    ortet_result *result = NULL;
    ortet_status status = ortet_run(&result, box, &request, ERR);
    assert_int_equal(result == NULL, status != ORTET_OK);
    ortet_result_free(result);
    return status;
}

static void each_allocation_may_fail_and_the_sandbox_lives_on(void **state) {
    ortet_value *env = json("{'A':'b'}");
    bool failed = true;
    for (long nth = 0; failed; nth++) {
        ortet_sandbox *box = new_sandbox(*state, NULL), *child = NULL;
        ortet_snapshot *snapshot = NULL;
        ortet_value *names = NULL;
        assert_runs(box, "js", "var n = 0, fs = require('fs')", NULL);
        int counted = 0;
        fail_allocation(nth);
        ortet_status status = try_run(box, "js", "fs.appendFileSync('f', 'x'); console.log(++n)");
        counted += !status;
        if (!status)
            status = try_run(box, "python", "import os; os.remove('f'); os.abort()");
        if (!status)
            status = ortet_files_write(ortet_sandbox_files(box), "d/g", ortet_text("data"), ERR);
        if (!status)
            status = ortet_files_glob(&names, ortet_sandbox_files(box), "**", ERR);
        if (!status)
            status = ortet_sandbox_snapshot(&snapshot, box, ERR);
        if (!status)
            status = ortet_snapshot_fork(&child, snapshot,
                                         &(ortet_options){sizeof(ortet_options), .env = env}, ERR);
        if (!status)
            status = try_run(child, "js", "throw new Error(process.env.A)");
        failed = allocation_failed();
        REQUIRE(status == ORTET_OK || (failed && status == ORTET_NOMEM), "allocation %ld: %s", nth,
                last_error.message);
        assert_runs(box, "js", "n + Number(fs.existsSync('f'))", counted ? "2" : "0");
        ortet_value_free(names);
        ortet_snapshot_free(snapshot);
        ortet_sandbox_free(child);
        ortet_sandbox_free(box);
        assert_true(failed || nth > 50);
    }
    ortet_value_free(env);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forks_writes_and_rollbacks_match_a_full_copy_model),
        cmocka_unit_test(a_rollback_keeps_the_times_and_numbers_that_earlier_runs_saw),
        cmocka_unit_test(steps_report_output_input_sleeps_and_slices),
        cmocka_unit_test(a_callback_may_not_run_its_sandbox_but_may_free_it),
        cmocka_unit_test(an_interrupt_at_any_point_keeps_or_restores_a_whole_state),
        cmocka_unit_test(threads_share_a_snapshot_and_leave_nothing_behind),
        cmocka_unit_test(the_cap_refuses_new_sandboxes_and_spares_the_rest),
        cmocka_unit_test(the_host_reads_and_changes_files),
        cmocka_unit_test(each_allocation_may_fail_and_the_sandbox_lives_on)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
