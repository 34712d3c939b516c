/* What a replay gives again. */
#include <arpa/inet.h>
#include <pthread.h>
#include <sys/socket.h>

#include "replay_support.h"

static ortet_sandbox *fork_of(ortet_sandbox *box, const ortet_options *options) {
    ortet_sandbox *child = NULL;
    OK(ortet_sandbox_fork(&child, box, options, ERR));
    return child;
}

static void time_randomness_inputs_and_the_hosts_writes(void **state) {
    take self = new_take();
    ortet_value *env = json("{'COLOUR':'green'}"), *inputs = json("{'given':[1,2]}");
    ortet_sandbox *box = new_sandbox(*state, OPTIONS(.record = self.path, .env = env));
    ortet_files *files = ortet_sandbox_files(box);
    OK(ortet_files_write(files, "data/a", ortet_text("first"), ERR));
    OK(ortet_files_write(files, "b", ortet_text("second"), ERR));
    act(&self, box, "python",
        "import os, random, sys, time, uuid\n"
        "kept = open('b'); time.sleep(0.002); print(time.time_ns(), time.monotonic_ns())\n"
        "print(uuid.uuid4(), file=sys.stderr)\n"
        "random.random(), os.urandom(9), os.stat('b').st_mtime_ns, os.environ['COLOUR']");
    OK(ortet_files_remove(files, "b", false, ERR));
    OK(ortet_files_write(files, "data/a", ortet_text("changed"), ERR));
    act(&self, box, "js", "await new Promise(r => setTimeout(r, 2)); [Date.now(), Math.random()]");
    act_failing(&self, box, "python", "1 / 0", ORTET_FAILED_EXCEPTION, false);

    ortet_request request = {
        sizeof request,
        "python",
        ortet_text("sys.stdin.read(), given, kept.read(), open('data/a').read()"),
        ortet_text("typed, "),
        inputs,
        .stream_input = true};
    int pieces = 0;
    ortet_event event = {0};
    OK(ortet_start(box, &request, ERR));
    while (event.kind != ORTET_EVENT_DONE) {
        OK(ortet_step(&event, box, 0, ERR));
        if (event.kind == ORTET_EVENT_INPUT)
            OK(ortet_give_input(box, ortet_text(pieces++ ? "" : "streamed"), ERR));
    }
    assert_json(event.result->value, "['typed, streamed',[1,2],'second','changed']");
    tell(&self.story, event.result);
    OK(ortet_files_write(files, "last", ortet_text("after every run"), ERR));
    assert_replays(&self, *state, box);
    ortet_value_free(env);
    ortet_value_free(inputs);
}

/* Answers nothing until it holds three calls, and then answers them last first. */
static void answer_backwards(ortet_sandbox *box, const ortet_call *call, void *user) {
    uint32_t *count = user;
    for (uint32_t i = 0; *count % 3 == 2 && i < 3; i++) {
        ortet_value value = {ORTET_INT, 0, {.integer = call->id - i}};
        OK(i == 1 ? ortet_answer_error(box, call->id - i, "KeyError", "no such key", ERR)
                  : ortet_answer(box, call->id - i, &value, ERR));
    }
    ++*count;
}

static void concurrent_tools_in_the_order_of_their_answers(void **state) {
    take self = new_take();
    uint32_t calls = 0;
    const ortet_tool *tool =
        &(ortet_tool){sizeof(ortet_tool), "slow", .call = answer_backwards, .user = &calls};
    ortet_grants *grants = NULL;
    OK(ortet_grants_new(
        &grants, &(ortet_grants_options){sizeof(ortet_grants_options), &tool, .tool_count = 1},
        ERR));
    ortet_sandbox *box = sandbox_with(*state, OPTIONS(.record = self.path, .grants = grants));
    act(&self, box, "js",
        "const order = [];"
        "await Promise.allSettled([1, 2, 3].map(n => tools.slow({n}).finally(() => "
        "order.push(n))));"
        "order");
    assert_contains(self.story.data, "[3,2,1]");
    act(&self, box, "python",
        "import asyncio\n"
        "await asyncio.gather(*(tools.slow.aio(n=n) for n in range(3)), return_exceptions=True)");
    act_failing(&self, box, "python", "tools.absent()", ORTET_FAILED_EXCEPTION, false);
    assert_replays(&self, *state, box);
    assert_int_equal(calls, 6);
}

static void pauses_and_their_forks(void **state) {
    take self = new_take();
    ortet_sandbox *box =
        sandbox_with(*state, OPTIONS(.record = self.path, .grants = grants_for(NULL, APPROVALS)));
    act(&self, box, "python", "print(tools.look(n=1)); [tools.refund(n=2), tools.refund(n=3)]");
    ortet_sandbox *other = fork_of(box, NULL), *dropped = fork_of(box, NULL);
    tell(&self.story, decide_first(other, false));
    tell(&self.story, decide_first(box, true));
    tell(&self.story, decide_first(box, true));
    ortet_sandbox_free(other);
    ortet_sandbox_free(dropped);
    assert_contains(self.story.data, "[{\"n\":2},{\"n\":3}]");
    assert_replays(&self, *state, box);

    /* A journal may start from a pause, and end in one. */
    box = sandbox_with(*state, OPTIONS(.grants = grants_for(NULL, APPROVALS)));
    ortet_result_free(
        run_code(box, "js", "await tools.refund({n: 1}); await tools.refund({n: 2})"));
    other = fork_of(box, OPTIONS(.record = self.path));
    ortet_sandbox_free(box);
    tell(&self.story, decide_first(other, true));
    assert_replays(&self, *state, other);
}

static void forks_with_settings_of_their_own(void **state) {
    take self = new_take();
    ortet_value *env = json("{'WHO':'child'}");
    ortet_sandbox *box = new_sandbox(*state, OPTIONS(.record = self.path));
    const char *draw = "x += 1; x, random.random(), os.environ.get('WHO')";
    act(&self, box, "python", "import os, random; x = 0");
    ortet_snapshot *base = snapshot_of(box);
    act(&self, box, "python", draw);
    ortet_sandbox *forks[] = {fork_of(box, NULL), fork_of(box, OPTIONS(.env = env)),
                              fork_of(box, OPTIONS(.seed = &(uint64_t){7}, .fresh = true)),
                              take_fork(base, OPTIONS(.limits = LIMITS(.output = 4))), NULL};
    forks[4] = fork_of(forks[2], NULL);
    for (size_t i = 0; i < 2 * COUNT_OF(forks); i++)
        act(&self, forks[i % COUNT_OF(forks)], "python", i == 3 ? "print('too long')" : draw);
    for (size_t i = 0; i < COUNT_OF(forks); i++)
        ortet_sandbox_free(forks[i]);
    act(&self, box, "python", draw);
    assert_replays(&self, *state, box);
    ortet_value_free(env);
}

static void forks_on_many_threads_share_a_journal(void **state) {
    enum { COUNT = 300 };
    (void)state;
    take self = new_take();
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    (void)tally(box, "a>");
    ortet_snapshot *base = snapshot_of(box);
    const ortet_request request = {sizeof request, "wat", .code = ortet_text("?@>")},
                        *requests[COUNT];
    ortet_result *results[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        requests[i] = &request;
    OK(ortet_snapshot_map(results, base, requests, COUNT,
                          OPTIONS(.record = self.path, .portable_record = true), 4, ERR));
    ortet_value *facts = NULL;
    OK(ortet_inspect(&facts, self.path, NULL, ERR));
    assert_true(
        ortet_value_get(ortet_value_get(facts, "guests")->as.items, "embedded")->as.boolean);
    ortet_value_free(facts);
    uint64_t sum = 0;
    for (size_t i = 0; i < COUNT; i++) {
        sum += (uint64_t)results[i]->value->as.integer;
        ortet_result_free(results[i]);
    }
    ortet_replay *replay = open_replay(runtime, self.path);
    const ortet_replayed *each = NULL;
    for (size_t i = 1; i <= COUNT; i++) {
        OK(ortet_replay_next(&each, replay, ERR));
        assert_true(each && each->number == i && each->sandbox > 1 && each->parent == 1);
        sum -= (uint64_t)each->result->value->as.integer;
        ortet_result_free(each->result);
    }
    OK(ortet_replay_next(&each, replay, ERR));
    assert_true(!each && !sum && ortet_replay_is_complete(replay));
    ortet_replay_free(replay);
    ortet_snapshot_free(base);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

static void timeouts_and_rollbacks(void **state) {
    take self = new_take();
    ortet_sandbox *box =
        new_sandbox(*state, OPTIONS(.record = self.path, .limits = LIMITS(.memory = 20 << 20)));
    act(&self, box, "python", "import os; n = 0; log = open('log', 'w')");
    act(&self, box, "js", "let turns = 0");
    for (int i = 0; i < 2; i++) {
        act_failing(&self, box, "python", "print('begun')\nwhile True: n += 1; log.write('x')",
                    ORTET_FAILED_TIMEOUT, false);
        act(&self, box, "python", "n, log.tell()");
    }
    act_failing(&self, box, "js", "for (;;) turns++", ORTET_FAILED_TIMEOUT, false);
    ortet_sandbox *child = fork_of(box, NULL);
    act_failing(&self, child, "python", "while True: n += 1", ORTET_FAILED_TIMEOUT, false);
    act(&self, child, "python", "n");
    ortet_sandbox_free(child);
    act_failing(&self, box, "python",
                "while True:\n try:\n  while True: n += 1\n except BaseException: os.getcwd(); "
                "sum(iter(int, 1))",
                ORTET_FAILED_TIMEOUT, true);
    act_failing(&self, box, "python", "n = 0; print('full'); bytes(1) * 2**30", ORTET_FAILED_MEMORY,
                true);
    act_failing(&self, box, "python", "n = 0; os.abort()", ORTET_FAILED_TRAP, true);
    act(&self, box, "python", "n");
    act(&self, box, "js", "turns");
    assert_replays(&self, *state, box);
}

static void random_histories(void **state) {
    (void)state;
    static const char *const codes[] = {"a@", "?.", ">+", "!.", "!>!", "b#", ">~", "!~", "!#"};
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NULL);
    for (uint64_t round = 0, seed = 1; round < 20; round++) {
        take self = new_take();
        const char *policy = round % 2 ? "{'tools':{'refund':{'approve':true}}}" : NULL;
        ortet_sandbox *boxes[4] = {
            sandbox_with(runtime, OPTIONS(.record = self.path, .grants = grants_for(NULL, policy),
                                          .seed = round % 3 ? NULL : &round,
                                          .limits = LIMITS(.fuel = round % 5 ? 0 : 20000)))};
        for (int step = 0; step < 60; step++) {
            ortet_sandbox *box = boxes[next_random(&seed, COUNT_OF(boxes))];
            uint64_t choice = next_random(&seed, COUNT_OF(codes) + 4);
            if (!box || choice > COUNT_OF(codes) + 1) {
                ortet_sandbox *child = take_fork(snapshot_of(box ? box : boxes[0]), NULL);
                size_t place = 1 + next_random(&seed, COUNT_OF(boxes) - 1);
                ortet_sandbox_free(boxes[place]);
                boxes[place] = child;
            } else if (ortet_sandbox_pending(box).count) {
                tell(&self.story, decide_first(box, choice % 2));
            } else if (choice >= COUNT_OF(codes)) {
                OK(choice % 2 ? ortet_files_write(ortet_sandbox_files(box), "/tmp/log",
                                                  ortet_text("host"), ERR)
                              : ortet_files_mkdir(ortet_sandbox_files(box), "a/b", ERR));
            } else {
                ortet_request request = {sizeof request, "wat", ortet_text(codes[choice]),
                                         .timeout = 0.003};
                ortet_result *result = NULL;
                OK(ortet_run(&result, box, &request, ERR));
                tell(&self.story, result);
            }
        }
        for (size_t i = 1; i < COUNT_OF(boxes); i++)
            ortet_sandbox_free(boxes[i]);
        assert_replays(&self, runtime, boxes[0]);
    }
    ortet_runtime_free(runtime);
}

#define TOKEN "token-5f1c9d7e2b"

/* Answers one request with that request as the body. */
static void *echo_one_request(void *listener) {
    char request[4096] = {0};
    int peer = accept(*(int *)listener, NULL, NULL);
    ssize_t length = 0;
    for (ssize_t got = 1; got > 0 && !strstr(request, "\r\n\r\n"); length += got)
        got = read(peer, request + length, sizeof request - 1 - (size_t)length);
    (void)dprintf(peer, "HTTP/1.1 200 OK\r\nContent-Length: %zd\r\n\r\n%s", length, request);
    (void)close(peer);
    return strstr(request, "Bearer " TOKEN) ? listener : NULL;
}

static void http_without_the_server_or_the_secret(void **state) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    pthread_t server;
    REQUIRE(listener >= 0 && !bind(listener, (struct sockaddr *)&address, sizeof address) &&
                !getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) &&
                !listen(listener, 1) && !pthread_create(&server, NULL, echo_one_request, &listener),
            "cannot listen");
    char origin[32], text[128];
    (void)snprintf(origin, sizeof origin, "http://127.0.0.1:%d", ntohs(address.sin_port));
    (void)snprintf(text, sizeof text, "{'http':{'allow':['%s/*']}}", origin);
    ortet_value *policy = json(text);
    const ortet_secret *secret =
        &(ortet_secret){sizeof(ortet_secret), origin, "Authorization", "Bearer " TOKEN};
    ortet_grants_options granted = {sizeof granted, .policy = policy, .secrets = &secret,
                                    .secret_count = 1};
    ortet_grants *grants = NULL;
    OK(ortet_grants_new(&grants, &granted, ERR));
    take self = new_take();
    ortet_sandbox *box = sandbox_with(*state, OPTIONS(.record = self.path, .grants = grants));
    (void)snprintf(text, sizeof text, "await (await fetch('%s/items')).text()", origin);
    act(&self, box, "js", text);
    void *saw_token = NULL;
    assert_true(!pthread_join(server, &saw_token) && saw_token && !close(listener));
    assert_contains(self.story.data, "GET /items");
    assert_replays(&self, *state, box);

    /* Answers are stored uncompressed, so the secret would show as the rest of this one does. */
    buffer file = read_host_file(self.path);
    assert_non_null(memmem(file.data, file.length, "Authorization: ***", 18));
    assert_null(memmem(file.data, file.length, TOKEN, strlen(TOKEN)));
    ortet__buffer_free(&file);
    ortet_value_free(policy);
}

static void mounts_without_the_hosts_files(void **state) {
    const char *folders[] = {temporary_folder(), temporary_folder(), temporary_folder()};
    const ortet_mount *mounts[] = {
        &(ortet_mount){sizeof(ortet_mount), folders[0], NULL, "/ro", ORTET_MOUNT_READ_ONLY},
        &(ortet_mount){sizeof(ortet_mount), folders[1], NULL, "/over", ORTET_MOUNT_OVERLAY},
        &(ortet_mount){sizeof(ortet_mount), folders[2], NULL, "/rw", ORTET_MOUNT_WRITABLE}};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        write_host_file(path_in(folders[i], "a"), ortet_text("first"));
    take self = new_take();
    ortet_sandbox *box =
        new_sandbox(*state, OPTIONS(.record = self.path, .mounts = mounts, .mount_count = 2));
    act(&self, box, "python",
        "import os; held = open('/ro/a', 'rb', 0); print('more', file=open('/over/a', 'a'))\n"
        "held.read(2), os.listdir('/ro'), os.stat('/ro/a').st_mtime_ns, os.path.exists('/ro/b')");
    write_host_file(path_in(folders[0], "a"), ortet_text("second"));
    OK(ortet_files_write(ortet_sandbox_files(box), "/over/b", ortet_text("given"), ERR));
    act_failing(&self, box, "python", "os.rename('/over/b', '/over/c')\nwhile True: held.tell()",
                ORTET_FAILED_TIMEOUT, false);
    act(&self, box, "python", "held.read(), open('/over/a').read(), open('/over/c').read()");
    assert_contains(self.story.data, "(b'cond', 'firstmore\\n', 'given')");
    ortet_sandbox *child = fork_of(box, OPTIONS(.mounts = mounts, .mount_count = 3));
    act(&self, child, "python", "os.rename('/rw/a', '/rw/b'); open('/rw/b').read()");
    ortet_sandbox_free(child);
    OK(ortet_files_apply(ortet_sandbox_files(box), NULL, ERR));
    act(&self, box, "python", "held.close(); sorted(os.listdir('/over'))");

    assert_true(!unlink(path_in(folders[0], "a")) && !rmdir(folders[0]));
    assert_int_equal(rename(path_in(folders[2], "b"), path_in(folders[2], "a")), 0);
    assert_replays(&self, *state, box);
    assert_int_equal(access(path_in(folders[2], "b"), F_OK), -1);
}

static void a_replay_can_stop_at_any_run_and_be_forked(void **state) {
    take self = new_take();
    ortet_sandbox *box =
        sandbox_with(*state, OPTIONS(.record = self.path, .grants = grants_for(NULL, APPROVALS)));
    const char *codes[] = {"import random; x = random.random(); n = 1", "n = 2",
                           "tools.refund(n=n)"};
    ortet_hash hashes[COUNT_OF(codes)];
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        ortet_result_free(run_code(box, "python", codes[i]));
        hashes[i] = take_hash(snapshot_of(box));
    }
    ortet_result_free(decide_first(box, false));
    ortet_sandbox_free(box);

    ortet_replay *replay = open_replay(*state, self.path);
    const ortet_replayed *each = NULL;
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        OK(ortet_replay_next(&each, replay, ERR));
        assert_string_equal(each->code.data, codes[i]);
        assert_string_equal(each->language, "python");
        ortet_result_free(each->result);
        assert_same_state(take_hash(state_of(replay)), hashes[i]);
        box = take_fork(state_of(replay), OPTIONS(.grants = grants_for(NULL, APPROVALS)));
        ortet_result *result =
            i < 2 ? run_code(box, "python", "n *= 10; n") : decide_first(box, true);
        assert_json(result->value, ((const char *[]){"10", "20", "{'n':2}"})[i]);
        ortet_result_free(result);
        ortet_sandbox_free(box);
    }
    OK(ortet_replay_next(&each, replay, ERR));
    assert_true(each->resumed && !each->applied && each->result->error);
    ortet_result_free(each->result);
    ortet_replay_free(replay);
}

int main(void) {
    leave_home();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_randomness_inputs_and_the_hosts_writes),
        cmocka_unit_test(concurrent_tools_in_the_order_of_their_answers),
        cmocka_unit_test(pauses_and_their_forks),
        cmocka_unit_test(forks_with_settings_of_their_own),
        cmocka_unit_test(forks_on_many_threads_share_a_journal),
        cmocka_unit_test(timeouts_and_rollbacks),
        cmocka_unit_test(random_histories),
        cmocka_unit_test(http_without_the_server_or_the_secret),
        cmocka_unit_test(mounts_without_the_hosts_files),
        cmocka_unit_test(a_replay_can_stop_at_any_run_and_be_forked)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
