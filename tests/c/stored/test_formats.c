/* The stored formats are promised for good. Each release must open the files in fixtures/, which
 * embed their own guest.
 *
 *   test_formats                    the tests
 *   test_formats write FOLDER       makes fixtures of today's formats, to add beside the old ones
 */
#include <inttypes.h>

#include "base/value.h"
#include "stored_support.h"

#define FIXTURES TEST_SOURCE "/tests/c/fixtures"
#define KEY "the fixtures' key"
#define ONE_BUDGET "{'tools':{'refund':{'approve':true,'max_calls':2}}}"

static ortet_sandbox *with_overlay(ortet_runtime *runtime, const char *record) {
    const char *folder = temporary_folder();
    write_host_file(path_in(folder, "in"), ortet_text("from the host"));
    const ortet_mount *mount =
        &(ortet_mount){sizeof(ortet_mount), folder, NULL, "/mnt", ORTET_MOUNT_OVERLAY};
    ortet_value *env = json("{'COLOUR':'green'}");
    ortet_sandbox *box = sandbox_with(
        runtime, OPTIONS(.grants = grants_for(NULL, ONE_BUDGET), .seed = &(uint64_t){7}, .env = env,
                         .limits = LIMITS(.timeout = 2), .mounts = &mount, .mount_count = 1,
                         .record = record));
    ortet_value_free(env);
    return box;
}

static void save_as(ortet_sandbox *box, const char *path, const char *key) {
    ortet_snapshot *snapshot = snapshot_of(box);
    OK(ortet_snapshot_save(snapshot, path, SAVING(.portable = true, .key = ortet_text(key)), ERR));
    printf("%s %s\n", path, take_hash(snapshot).text);
}

static void play(ortet_sandbox *box, const char *code, double timeout) {
    ortet_request request = {sizeof request, "wat", ortet_text(code), .timeout = timeout};
    ortet_result *result = NULL;
    OK(ortet_run(&result, box, &request, ERR));
    ortet_result_free(result);
}

/* One history, which has each kind of section and of record. */
static void write_fixtures(const char *folder) {
    ortet_runtime *runtime = bare_runtime(tally_guest(31), NO_PINS);
    ortet_sandbox *box = with_overlay(runtime, path_in(folder, "1.journal"));
    ortet_files *files = ortet_sandbox_files(box);
    OK(ortet_files_write(files, "notes/a.txt", ortet_text("kept for good"), ERR));
    OK(ortet_files_write(files, "/mnt/new/b.txt", ortet_text("in the overlay"), ERR));
    play(box, "ab?>+<.", 0);
    save_as(box, path_in(folder, "1-plain.snapshot"), NULL);
    save_as(box, path_in(folder, "1-keyed.snapshot"), KEY);
    ortet_sandbox *child = take_fork(
        snapshot_of(box), OPTIONS(.seed = &(uint64_t){8}, .mounts = &(const ortet_mount *){NULL}));
    play(child, ".>+~", 0.05);
    play(child, ".#", 0);
    play(child, "?.", 0);
    ortet_sandbox_free(child);
    play(box, "!.@?>!.", 0);
    ortet_result_free(decide_first(box, true));
    save_as(box, path_in(folder, "1-paused.snapshot"), NULL);
    OK(ortet_sandbox_fork(&child, box, NULL, ERR));
    ortet_result_free(decide_first(child, false));
    ortet_result_free(decide_first(box, true));
    ortet_sandbox_free(child);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

/* ---- Opening the fixtures. What they are expected to give must never be edited. */

static ortet_snapshot *open_fixture(ortet_runtime *runtime, const char *name, const char *key) {
    ortet_snapshot *snapshot = NULL;
    OK(ortet_snapshot_load(&snapshot, runtime, path_in(FIXTURES, name),
                           LOADING(.embedded_guests = true, .key = ortet_text(key)), ERR));
    return snapshot;
}

static void snapshots_of_format_1_open(void **state) {
    const char *names[] = {"1-plain.snapshot", "1-keyed.snapshot"}, *keys[] = {NULL, KEY};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(take_hash(open_fixture(*state, names[i], keys[i])).text,
                            "5035c5c0721ef762cbd7ce80e3a6f342");
        ortet_sandbox *box = take_fork(open_fixture(*state, names[i], keys[i]), NULL);
        ortet_files *files = ortet_sandbox_files(box);
        ortet_file_info info;
        assert_file(files, "notes/a.txt", "kept for good");
        assert_true(ortet_sandbox_limits(box)->timeout == 2);
        assert_int_equal((uint64_t)tally(box, "?>"), UINT64_C(0xcb648fa568f8d980));
        OK(ortet_files_stat(&info, files, "/tmp/log", ERR));
        assert_int_equal(info.length, 16);
        ortet_sandbox_free(box);

        const char *folder = temporary_folder();
        write_host_file(path_in(folder, "in"), ortet_text("from the host"));
        const ortet_mount *mount =
            &(ortet_mount){sizeof(ortet_mount), folder, NULL, "/mnt", ORTET_MOUNT_OVERLAY};
        box = take_fork(open_fixture(*state, names[i], keys[i]),
                        OPTIONS(.mounts = &mount, .mount_count = 1));
        assert_file(ortet_sandbox_files(box), "/mnt/new/b.txt", "in the overlay");
        uint64_t before = (uint64_t)tally(box, "");
        assert_int_equal((uint64_t)tally(box, "<") - before * 31, 'o' | 'm' << 8);
        ortet_sandbox_free(box);
    }
}

static void a_pause_of_format_1_resumes(void **state) {
    buffer seen = {0};
    assert_string_equal(take_hash(open_fixture(*state, "1-paused.snapshot", NULL)).text,
                        "45c7937f18a2209d4b7426e84470c26f");
    ortet_sandbox *box = take_fork(open_fixture(*state, "1-paused.snapshot", NULL),
                                   OPTIONS(.grants = grants_for(&seen, ONE_BUDGET)));
    assert_int_equal(ortet_sandbox_pending(box).items[0]->id, 2);
    ortet_result *result = decide_first(box, true);
    assert_true(result->ok && result->calls.count == 2);
    assert_string_equal(result->out.data, "qa");
    assert_string_equal(seen.data, "refund{\"amount\":0}");
    ortet_result_free(result);
    result = run_code(box, "wat", "!");
    assert_int_equal(result->denied.count, 1);
    ortet_result_free(result);
    ortet__buffer_free(&seen);
    ortet_sandbox_free(box);
}

static void a_journal_of_format_1_replays(void **state) {
    ortet_replay *replay = NULL;
    const ortet_replayed *each = NULL;
    buffer story = {0};
    OK(ortet_replay_open(&replay, *state, FIXTURES "/1.journal", LOADING(.embedded_guests = true),
                         ERR));
    for (;;) {
        OK(ortet_replay_next(&each, replay, ERR));
        if (!each)
            break;
        ortet__buffer_format(&story, "%" PRIu64 " %s %d %s;", each->sandbox, each->code.data,
                             each->result->exit_code, each->result->out.data);
        ortet_result_free(each->result);
    }
    assert_string_equal(story.data, "1 ab?>+<. 0 d;2 .>+~ 124 n;2 .# 134 b;2 ?. 0 r;"
                                    "1 !.@?>!. 0 ;1 !.@?>!. 0 q;3 !.@?>!. 0 qw;1 !.@?>!. 0 qa;");
    assert_true(ortet_replay_is_complete(replay));
    ortet_replay_free(replay);
    ortet__buffer_free(&story);
}

static void an_embedded_guest_must_be_the_one_that_is_named(void **state) {
    (void)state;
    buffer file = read_host_file(FIXTURES "/1-plain.snapshot");
    ortet_runtime *runtime = bare_runtime(NULL, NO_PINS);
    ortet_snapshot *snapshot = NULL;
    file.data[SNAPSHOT_HEADER + SECTION_HEAD] ^= 1;
    reseal_snapshot(file.data, file.length);
    assert_fails(ortet_snapshot_from_bytes(&snapshot, runtime, buffer_span(&file),
                                           LOADING(.embedded_guests = true), ERR),
                 ORTET_BAD_SNAPSHOT, "the wat guest in the file is damaged");
    ortet_runtime_free(runtime);
    ortet__buffer_free(&file);
}

static int set_up_no_guests(void **state) {
    *state = bare_runtime(NULL, NO_PINS);
    return 0;
}

int main(int count, char **arguments) {
    leave_home();
    if (count == 3 && !strcmp(arguments[1], "write")) {
        write_fixtures(arguments[2]);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(snapshots_of_format_1_open), cmocka_unit_test(a_pause_of_format_1_resumes),
        cmocka_unit_test(a_journal_of_format_1_replays),
        cmocka_unit_test(an_embedded_guest_must_be_the_one_that_is_named)};
    return cmocka_run_group_tests(tests, set_up_no_guests, tear_down_runtime);
}
