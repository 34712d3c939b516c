/* A run that is stopped at any instruction, and goes on on another thread. */
#include <pthread.h>

#include "support.h"

static const char code[] = "var x = 1, h = 0n, s = 'seed';"
                           "for (let i = 0; i < 150000; i++) {"
                           "  x = Math.sqrt(x + i) * Math.sin(i) ** 2; h = BigInt.asUintN(99, h * "
                           "31n + BigInt(x * 1e9 | 0));"
                           "  s = (s + x).slice(-300).replace('1', 'one'); }"
                           "`${x} ${h} ${s}`";

typedef struct stepping {
    ortet_sandbox *box;
    ortet_event event;
    ortet_status status;
} stepping;

static void *step(void *argument) {
    stepping *self = argument;
    self->status = ortet_step(&self->event, self->box, 100e-6, NULL);
    return NULL;
}

static void each_slice_may_run_on_a_new_thread(void **state) {
    ortet_limits limits = {sizeof limits, .timeout = 600};
    ortet_options options = {sizeof options, .limits = &limits};
    stepping run = {.box = new_sandbox(*state, &options)};
    ortet_result *whole = run_code(run.box, "js", code);
    assert_true(whole->ok);
    OK(ortet_start(run.box, &(ortet_request){sizeof(ortet_request), "js", .code = ortet_text(code)},
                   ERR));
    size_t slices = 0;
    do {
        pthread_t thread;
        assert_false(pthread_create(&thread, NULL, step, &run) || pthread_join(thread, NULL));
        assert_int_equal(run.status, ORTET_OK);
        slices++;
    } while (run.event.kind != ORTET_EVENT_DONE);
    assert_true(slices > 2 && run.event.result->ok);
    assert_string_equal(run.event.result->text.data, whole->text.data);
    ortet_result_free(run.event.result);
    ortet_result_free(whole);
    ortet_sandbox_free(run.box);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_slice_may_run_on_a_new_thread)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
