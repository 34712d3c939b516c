/* What the library gives to event loops, commands and servers. */
#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

static bool is_readable(int fd, int milliseconds) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

/* 0 if it is closed. The pool's thread may open another file under a number that has just come
 * free. */
static ino_t inode_of(int fd) {
    struct stat status;
    return fstat(fd, &status) ? 0 : status.st_ino;
}

static ortet_event step_until(ortet_sandbox *box, ortet_event_kind kind) {
    ortet_event event;
    do
        OK(ortet_step(&event, box, 0, ERR));
    while (event.kind != kind);
    return event;
}

static ortet_sandbox *start_sleeping(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    ortet_request request = {sizeof request, .language = "js", .timeout = 1000,
                             .code = ortet_text("await new Promise(r => setTimeout(r, 1e6))")};
    OK(ortet_start(box, &request, ERR));
    step_until(box, ORTET_EVENT_SLEEP);
    return box;
}

static void *interrupt(void *box) {
    ortet_interrupt(box);
    return NULL;
}

static void a_descriptor_signals_its_own_sandbox_and_lasts_one_wait(void **state) {
    ortet_sandbox *box = start_sleeping(*state), *other = start_sleeping(*state);
    int fd, again, others;
    OK(ortet_wake_descriptor(&fd, box, ERR));
    OK(ortet_wake_descriptor(&again, box, ERR));
    OK(ortet_wake_descriptor(&others, other, ERR));
    assert_true(again == fd && !is_readable(fd, 0));
    ino_t inode = inode_of(fd), others_inode = inode_of(others);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, interrupt, box), 0);
    assert_true(is_readable(fd, 600000) && !is_readable(others, 0));
    assert_int_equal(pthread_join(thread, NULL), 0);
    ortet_result_free(step_until(box, ORTET_EVENT_DONE).result);
    assert_int_not_equal(inode_of(fd), inode);
    assert_fails(ortet_wake_descriptor(&fd, box, ERR), ORTET_INVALID, "no run");
    ortet_sandbox_free(box);
    ortet_sandbox_free(other);
    assert_int_not_equal(inode_of(others), others_inode);
}

static void a_wake_before_the_descriptor_is_seen_once(void **state) {
    const ortet_tool tool = {sizeof tool, .name = "ask"}, *tools[] = {&tool};
    ortet_grants *grants = NULL;
    OK(ortet_grants_new(
        &grants,
        &(ortet_grants_options){sizeof(ortet_grants_options), .tools = tools, .tool_count = 1},
        ERR));
    ortet_sandbox *box =
        new_sandbox(*state, &(ortet_options){sizeof(ortet_options), .grants = grants});
    ortet_request request = {sizeof request, .language = "js",
                             .code = ortet_text("await tools.ask(); await tools.ask()")};
    OK(ortet_start(box, &request, ERR));
    int fd;
    for (int is_early = 1; is_early >= 0; is_early--) {
        uint32_t id = step_until(box, ORTET_EVENT_CALL).call->id;
        step_until(box, ORTET_EVENT_SLEEP);
        if (is_early)
            OK(ortet_answer(box, id, NULL, ERR));
        OK(ortet_wake_descriptor(&fd, box, ERR));
        assert_int_equal(is_readable(fd, 0), is_early);
        if (!is_early)
            OK(ortet_answer(box, id, NULL, ERR));
        assert_true(is_readable(fd, 0));
    }
    ortet_result *result = step_until(box, ORTET_EVENT_DONE).result;
    assert_true(result->ok);
    ortet_result_free(result);
    ortet_sandbox_free(box);
    ortet_grants_free(grants);
}

static ortet_sandbox *start_fetching(ortet_runtime *runtime, int listener) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    REQUIRE(listener >= 0, "there is no socket");
    assert_int_equal(bind(listener, (void *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (void *)&address, &(socklen_t){sizeof address}), 0);
    char text[128];
    ortet_value *policy = NULL;
    ortet_grants *grants = NULL;
    (void)snprintf(text, sizeof text, "{\"http\": {\"allow\": [\"http://127.0.0.1:%d\"]}}",
                   ntohs(address.sin_port));
    OK(ortet_value_from_json(&policy, ortet_text(text), ERR));
    OK(ortet_grants_new(
        &grants, &(ortet_grants_options){sizeof(ortet_grants_options), .policy = policy}, ERR));
    ortet_sandbox *box =
        new_sandbox(runtime, &(ortet_options){sizeof(ortet_options), .grants = grants});
    ortet_grants_free(grants);
    ortet_value_free(policy);
    (void)snprintf(text, sizeof text, "(await fetch('http://127.0.0.1:%d')).status",
                   ntohs(address.sin_port));
    OK(ortet_start(box,
                   &(ortet_request){sizeof(ortet_request), "js", ortet_text(text), .timeout = 1000},
                   ERR));
    return box;
}

static void a_descriptor_signals_a_transfer(void **state) {
    static const char answer[] = "HTTP/1.1 204 No Content\r\n\r\n";
    int listener = socket(AF_INET, SOCK_STREAM, 0), fd;
    ortet_sandbox *box = start_fetching(*state, listener);
    /* A host that has only a timer must come back soon. */
    while (!is_readable(listener, 0))
        assert_true(step_until(box, ORTET_EVENT_SLEEP).wait <= 0.004 && ortet_is_transferring(box));
    int peer = accept(listener, NULL, NULL);
    for (double wait = 0; wait < 1 || !is_readable(peer, 0);) {
        ortet_sleep(box, wait);
        wait = step_until(box, ORTET_EVENT_SLEEP).wait;
    }
    OK(ortet_wake_descriptor(&fd, box, ERR));
    assert_false(is_readable(fd, 0));
    assert_int_equal(write(peer, answer, sizeof answer - 1), sizeof answer - 1);
    assert_true(is_readable(fd, 600000));
    ortet_result *result = step_until(box, ORTET_EVENT_DONE).result;
    assert_true(result->value->as.integer == 204 && !ortet_is_transferring(box));
    ortet_result_free(result);
    ortet_sandbox_free(box);
    assert_int_equal(close(peer) | close(listener), 0);
}

/* The first to come waits until the batch has interrupted it, and only then begins its run. */
static ortet_status run_or_fail(ortet_sandbox *box, size_t index, void *barrier, ortet_error *err) {
    assert_true(index < 2);
    (void)pthread_barrier_wait(barrier);
    if (index)
        return ortet_run(&(ortet_result *){0}, box,
                         &(ortet_request){sizeof(ortet_request), .language = "cobol"}, err);
    ortet_sleep(box, 1000);
    ortet_result *result = NULL;
    OK(ortet_run(
        &result, box,
        &(ortet_request){sizeof(ortet_request), "js", ortet_text("for (;;);"), .timeout = 1000},
        ERR));
    assert_int_equal(result->error->kind, ORTET_FAILED_INTERRUPTED);
    ortet_result_free(result);
    return ORTET_INVALID;
}

static void a_batch_ends_at_its_first_failure(void **state) {
    size_t before = ortet_runtime_live(*state);
    ortet_sandbox *box = new_sandbox(*state, NULL);
    assert_int_equal(ortet_runtime_live(*state), before + 1);
    ortet_snapshot *base = NULL;
    OK(ortet_sandbox_snapshot(&base, box, ERR));
    ortet_sandbox_free(box);
    pthread_barrier_t both;
    assert_int_equal(pthread_barrier_init(&both, NULL, 2), 0);
    ortet_snapshot *parents[] = {base, base, base, base};
    ortet_batch batch = {sizeof batch, parents, 4, .threads = 2, .use = run_or_fail, .user = &both};
    assert_fails(ortet_fork_each(&batch, ERR), ORTET_NO_GUEST, "cobol");
    assert_int_equal(ortet_runtime_live(*state), before);
    ortet_snapshot_free(base);
}

static void a_run_goes_on_when_no_descriptor_is_left(void **state) {
    ortet_sandbox *box = start_sleeping(*state);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max}), 0);
    int fd;
    ortet_status status = ortet_wake_descriptor(&fd, box, ERR);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_fails(status, ORTET_SYSTEM, "descriptor");
    ortet_interrupt(box);
    ortet_result_free(step_until(box, ORTET_EVENT_DONE).result);
    ortet_sandbox_free(box);
}

static void options_are_read_as_users_write_them(void **state) {
    (void)state;
    double seconds;
    uint64_t bytes;
    OK(ortet_parse_duration(&seconds, NULL, "1.5 MIN", ERR));
    OK(ortet_parse_size(&bytes, NULL, ".5KiB", ERR));
    assert_true(seconds == 90 && bytes == 512);
    const char *wrong[] = {"", "0", "-1", "inf", "nan", "0x10", "1e999", "1,5", "5 parsecs"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_fails(ortet_parse_duration(&seconds, "-t", wrong[i], ERR), ORTET_INVALID,
                     "-t takes");
        assert_fails(ortet_parse_size(&bytes, NULL, wrong[i], ERR), ORTET_INVALID, "a size");
    }
    ortet_mount mount = {.size = sizeof mount};
    char good[] = "a:b:/c:RW", bad[] = "a:/b:rx";
    OK(ortet_parse_mount(&mount, NULL, good, ERR));
    assert_string_equal(mount.host_path, "a:b");
    assert_string_equal(mount.guest_path, "/c");
    assert_int_equal(mount.mode, ORTET_MOUNT_WRITABLE);
    assert_fails(ortet_parse_mount(&mount, NULL, bad, ERR), ORTET_INVALID, "'a:/b:rx'");
}

static void shortening_counts_characters(void **state) {
    (void)state;
    const char *texts[] = {"é🌲xé🌲", "é🌲\n[... 2 characters cut ...]\né🌲"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        ortet_buffer shown;
        size_t cut;
        OK(ortet_shorten(&shown, &cut, ortet_text(i ? "é🌲x\xffé🌲" : texts[0]), 5, ERR));
        assert_string_equal(shown.data, texts[i]);
        assert_int_equal(cut, 2 * i);
        ortet_buffer_free(&shown);
    }
}

static const char crowded[] = "for _ in range(60): display({'image/png': b'\\x89PNG', 'text/html': "
                              "'<i>', 'text/plain': 'é' * 999}, raw=True)\n"
                              "print('o' * 999)\n"
                              "list(range(999))";

static ortet_value *read_back(ortet_buffer *text) {
    ortet_value *fields = NULL;
    OK(ortet_value_from_json(&fields, (ortet_span){text->data, text->length}, ERR));
    ortet_buffer_free(text);
    return fields;
}

static void a_summary_leaves_out_what_the_whole_result_has(void **state) {
    ortet_sandbox *box = new_sandbox(*state, NULL);
    ortet_result *result = run_code(box, "python", crowded);
    ortet_buffer text;
    ortet_summary summary;
    OK(ortet_result_to_json(&text, result, ERR));
    OK(ortet_result_summarize(&summary, result, 100, ERR));
    ortet_value *whole = read_back(&text), *cut = read_back(&summary.json);
    assert_int_equal(ortet_value_get(whole, "value")->length, 999);
    assert_int_equal(ortet_value_get(whole, "displays")->length, 60);
    assert_false(ortet_value_get(whole, "truncated")->as.boolean);
    assert_int_equal(ortet_value_get(cut, "value")->type, ORTET_NONE);
    assert_true(ortet_value_get(cut, "truncated")->as.boolean);
    const ortet_value *displays = ortet_value_get(cut, "displays"), *shown = displays->as.items;
    assert_true(displays->length == 50 && summary.picture_count == 16);
    assert_string_equal(ortet_value_get(shown + 15, "image/png")->as.data,
                        "<image 16 of this result>");
    assert_string_equal(ortet_value_get(shown + 16, "image/png")->as.data, "<4 bytes, not sent>");
    assert_string_equal(ortet_value_get(shown, "text/html")->as.data, "<3 bytes, not sent>");
    assert_string_equal(ortet_value_get(cut, "notices")->as.items[2].as.data,
                        "stdout was cut: 900 of its 1000 characters are left out");
    ortet_value_free(whole);
    ortet_value_free(cut);

    bool failed = true;
    for (long nth = 0; failed; nth++) {
        fail_allocation(nth);
        ortet_status status = ortet_result_summarize(&summary, result, 100, ERR);
        failed = allocation_failed();
        assert_int_equal(status, failed ? ORTET_NOMEM : ORTET_OK);
        ortet_buffer_free(&summary.json);
    }
    ortet_result_free(result);
    ortet_sandbox_free(box);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_descriptor_signals_its_own_sandbox_and_lasts_one_wait),
        cmocka_unit_test(a_wake_before_the_descriptor_is_seen_once),
        cmocka_unit_test(a_descriptor_signals_a_transfer),
        cmocka_unit_test(a_batch_ends_at_its_first_failure),
        cmocka_unit_test(a_run_goes_on_when_no_descriptor_is_left),
        cmocka_unit_test(options_are_read_as_users_write_them),
        cmocka_unit_test(shortening_counts_characters),
        cmocka_unit_test(a_summary_leaves_out_what_the_whole_result_has)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
