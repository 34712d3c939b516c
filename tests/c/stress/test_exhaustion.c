/* A process that runs out of something gets a clear error, and its sandboxes go on. The limits are
 * this program's own. */
#include <errno.h>

#include "mount_support.h"
#include "stored_support.h"

static const ortet_request ask = {sizeof ask, "wat", .timeout = 120};

/* Returns the limit as it was. */
static rlim_t set_limit(int resource, rlim_t value) {
    struct rlimit limit;
    assert_false(getrlimit(resource, &limit));
    rlim_t before = limit.rlim_cur;
    limit.rlim_cur = value;
    assert_false(setrlimit(resource, &limit));
    return before;
}

static ortet_sandbox *in_use(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    assert_int_equal(tally(box, "a"), 'a');
    return box;
}

/* It runs, takes a checkpoint and keeps its state. */
static void assert_goes_on(ortet_sandbox *box) {
    int64_t sum = tally(box, ">");
    ortet_snapshot_free(snapshot_of(box));
    assert_int_equal(tally(box, "b"), (int64_t)((uint64_t)sum * 31 + 'b'));
}

static void out_of_descriptors(void **state) {
    const char *folder = temporary_folder(), *path = path_in(folder, "file");
    write_host_file(path, ortet_text("text"));
    ortet_sandbox *box = in_use(*state), *shown = mounted(*state, folder, ORTET_MOUNT_OVERLAY);
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_files *files = ortet_sandbox_files(shown);
    ortet_s3_options bucket = {.size = sizeof bucket, .url = "http://127.0.0.1/never-asked"};
    ortet_request first_use = {sizeof first_use, "js", .timeout = 120};
    const char *guest = TEST_GUESTS "/js";
    ortet_runtime_options options = {sizeof options, .guests = &guest, .guest_count = 1};
    ortet_runtime *other = NULL;
    ortet_result *result = NULL;
    ortet_value *names = NULL;
    ortet_store *store = NULL;
    const char *cause = strerror(EMFILE);

    rlim_t before = set_limit(RLIMIT_NOFILE, 3);
    assert_fails(ortet_runtime_new(&other, &options, ERR), ORTET_SYSTEM, cause);
    assert_fails(ortet_run(&result, box, &first_use, ERR), ORTET_SYSTEM, cause);
    assert_fails(ortet_snapshot_save(snapshot, path, NULL, ERR), ORTET_SYSTEM, cause);
    assert_fails(ortet_files_glob(&names, files, "/m/*", ERR), ORTET_FILE_ERROR, cause);
    assert_fails(ortet_files_import(files, "/in", path, ORTET_AGENTFS, ERR), ORTET_SYSTEM, cause);
    assert_true(ortet_store_new_s3(&store, &bucket, ERR));
    assert_contains(last_error.message, cause);
    assert_goes_on(box);
    ortet_sandbox *child = take_fork(snapshot, OPTIONS(.fresh = true));
    assert_goes_on(child);
    (void)set_limit(RLIMIT_NOFILE, before);

    /* No failure is remembered. */
    assert_runs(box, "js", "6 * 7", "42");
    assert_holds(shown, "/m/file", "text");
    OK(ortet_files_export(files, "/tmp", path, ORTET_AGENTFS, ERR));
    OK(ortet_store_new_s3(&store, &bucket, ERR));
    ortet_store_free(store);
    ortet_sandbox_free(child);
    ortet_sandbox_free(shown);
    ortet_sandbox_free(box);
}

static void out_of_disk(void **state) {
    const char *folder = temporary_folder();
    ortet_sandbox *box = in_use(*state), *other = NULL;
    ortet_sandbox *writer = mounted(*state, folder, ORTET_MOUNT_WRITABLE);
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_files *files = ortet_sandbox_files(writer);
    ortet_error errors[3] = {0};

    /* The test's own output may go to a file too, so the checks come afterwards. */
    limit_file_size(0);
    (void)ortet_snapshot_save(snapshot, path_in(folder, "saved"), NULL, &errors[0]);
    (void)ortet_sandbox_new(&other, *state, OPTIONS(.record = path_in(folder, "log")), &errors[1]);
    (void)ortet_files_write(files, "/m/file", ortet_text("text"), &errors[2]);
    assert_goes_on(box);
    limit_file_size(RLIM_INFINITY);
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        assert_contains(errors[i].message, strerror(EFBIG));
    OK(ortet_snapshot_save(snapshot, path_in(folder, "saved"), NULL, ERR));
    ortet_snapshot_free(snapshot);
    ortet_sandbox_free(writer);
    ortet_sandbox_free(box);
}

/* Starts interpreters until one is refused, and gives back all that they took. */
static void crowd_until(ortet_runtime *runtime, ortet_status refusal, const char *advice) {
    static ortet_sandbox *boxes[32000];
    ortet_sandbox *box = in_use(runtime);
    ortet_status status = ORTET_OK;
    size_t count = 0;
    for (; !status && count < COUNT_OF(boxes); count++) {
        ortet_result *result = NULL;
        boxes[count] = new_sandbox(runtime, NULL);
        status = ortet_run(&result, boxes[count], &ask, ERR);
        assert_true(status || result->ok);
        ortet_result_free(result);
    }
    assert_fails(status, refusal, advice);
    assert_goes_on(box);
    for (size_t i = 0; i + 1 < count; i++)
        ortet_sandbox_free(boxes[i]);
    assert_true(count > 1);
    assert_int_equal(tally(boxes[count - 1], "a"), 'a');
    ortet_sandbox_free(boxes[count - 1]);
    ortet_sandbox_free(box);
}

static ortet_runtime *roomy_runtime(void) {
    const char *folder = tally_guest(31);
    ortet_runtime_options options = {.size = sizeof options,
                                     .guests = &folder,
                                     .guest_count = 1,
                                     .pool = ORTET_POOL_NONE,
                                     .max_live = 100000};
    ortet_runtime *runtime = NULL;
    OK(ortet_runtime_new(&runtime, &options, ERR));
    return runtime;
}

static void out_of_address_space(void **state) {
    (void)state;
    ortet_runtime *runtime = roomy_runtime();
    buffer sizes = read_host_file("/proc/self/statm");
    rlim_t used = strtoull(sizes.data, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE);
    rlim_t before = set_limit(RLIMIT_AS, used + ((rlim_t)42 << 30));
    crowd_until(runtime, ORTET_SYSTEM, "ulimit -v");
    (void)set_limit(RLIMIT_AS, before);
    ortet__buffer_free(&sizes);
    ortet_runtime_free(runtime);
}

/* A sanitizer keeps much of the address space to itself. */
#ifndef TEST_SANITIZED
static void out_of_mappings(void **state) {
    (void)state;
    ortet_runtime *runtime = roomy_runtime();
    crowd_until(runtime, ORTET_LIMIT, "vm.max_map_count");
    ortet_runtime_free(runtime);
}
#endif

static int set_up(void **state) {
    *state = new_runtime(tally_guest(31));
    return 0;
}

int main(void) {
    leave_home();
    const struct CMUnitTest tests[] = {cmocka_unit_test(out_of_descriptors),
                                       cmocka_unit_test(out_of_disk),
#ifndef TEST_SANITIZED
                                       cmocka_unit_test(out_of_mappings),
#endif
                                       cmocka_unit_test(out_of_address_space)};
    return cmocka_run_group_tests(tests, set_up, tear_down_runtime);
}
