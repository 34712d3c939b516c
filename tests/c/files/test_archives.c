/* Tar files and AgentFS databases: against GNU tar, and when they are damaged. */
#include "archive/database.h"
#include "mount_support.h"

#define TREE                                                                                  \
    "L=$(printf 'n%.0s' $(seq 200)); mkdir -p tree/empty \"tree/$L/caf\303\251 x\"; cd tree;" \
    "seq 30000 > \"$L/$L\"; touch none; echo run > run; chmod 751 run; chmod 700 empty;"      \
    "ln run again; ln \"$L/$L\" long; ln -s \"$L/$L\" link; ln -s /nowhere dangling;"         \
    "find . -exec touch -h -d @1234567890.123456789 {} +; cd ..;"

static ortet_status import(ortet_sandbox *box, const char *path, ortet_archive_format format) {
    return ortet_files_import(ortet_sandbox_files(box), "in", path, format, ERR);
}

static ortet_status export(ortet_sandbox *box, const char *path, ortet_archive_format format) {
    return ortet_files_export(ortet_sandbox_files(box), "in", path, format, ERR);
}

static void assert_unpacks_to_the_tree(const char *base, const char *file, const char *more) {
    char script[128];
    (void)snprintf(script, sizeof script, "rm -rf out; mkdir out; tar -xpf %s -C out", file);
    shell(base, script);
    assert_same_text(describe_folder(path_in(base, "out"), more),
                     describe_folder(path_in(base, "tree"), more));
}

static void test_a_tree_comes_back_from_each_format(void **state) {
    const char *base =
        folder_from(TREE "tar -cf gnu.tar --format=gnu -C tree . ./run;"
                         "tar -cf pax.tar --format=pax -C tree .;"
                         "{ head -c 700 pax.tar | gzip; tail -c +701 pax.tar | gzip; } > two.gz");
    static const char *const inputs[] = {"gnu.tar", "pax.tar", "two.gz"};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        ortet_sandbox *box = new_sandbox(*state, NULL), *other = new_sandbox(*state, NULL);
        OK(import(box, path_in(base, inputs[i]), ORTET_TAR));
        OK(import(box, path_in(base, inputs[i]), ORTET_TAR));
        OK(export(box, path_in(base, "files?.db"), ORTET_AGENTFS));
        OK(import(other, path_in(base, "files?.db"), ORTET_AGENTFS));
        OK(export(other, path_in(base, i % 2 ? "back.tar" : "back.tgz"), ORTET_TAR));
        assert_unpacks_to_the_tree(base, i % 2 ? "back.tar" : "back.tgz", i ? "%n %T@" : "%n %Ts");
        ortet_sandbox_free(other);
        ortet_sandbox_free(box);
    }
    shell(base, "gzip -t back.tgz");
}

static void test_mounts_are_exported_and_the_system_is_not(void **state) {
    const char *base = folder_from(TREE);
    ortet_sandbox *box = mounted(*state, path_in(base, "tree"), ORTET_MOUNT_WRITABLE);
    ortet_files *files = ortet_sandbox_files(box);
    assert_runs(box, "python", "import os; open('s', 'w').close(); os.chmod('s', 0o4755)", NULL);
    OK(ortet_files_export(files, "/m", path_in(base, "m.tar"), ORTET_TAR, ERR));
    assert_unpacks_to_the_tree(base, "m.tar", "%n %T@");
    OK(ortet_files_export(files, "/", path_in(base, "all.tar"), ORTET_TAR, ERR));
    shell(base, "test \"$(tar -tf all.tar | grep -v ^m/ | xargs)\" = 'home/ home/user/ home/user/s "
                "tmp/ var/ var/tmp/';"
                "tar -tvf all.tar home/user/s | grep ^-rwxr-xr-x");
    assert_fails(ortet_files_import(files, "/m", path_in(base, "all.tar"), ORTET_TAR, ERR),
                 ORTET_FILE_ERROR, "can be undone");
    ortet_sandbox_free(box);
}

static void test_a_failed_export_leaves_the_old_file(void **state) {
    const char *base = folder_from("echo old > files.db");
    ortet_sandbox *box = new_sandbox(*state, NULL);
    put(box, "in/a", "fine");
    put(box, "in/\xff", "its name is not");
    assert_fails(export(box, path_in(base, "files.db"), ORTET_AGENTFS), ORTET_INVALID, "not UTF-8");
    assert_fails(export(box, path_in(base, "no/x"), ORTET_TAR), ORTET_FILE_ERROR, "no/x: No such");
    assert_fails(export(box, base, ORTET_AGENTFS), ORTET_FILE_ERROR, "Is a directory");
    shell(base, "test \"$(ls) $(cat files.db)\" = 'files.db old'");
    ortet_sandbox_free(box);
}

/* Returns how many were refused. Either all of an archive arrives, or nothing. */
static size_t import_damaged(ortet_runtime *runtime, const char *base, const char *name,
                             ortet_archive_format format) {
    buffer whole = read_host_file(path_in(base, name));
    ortet_limits limits = {.size = sizeof limits, .disk = 1 << 20};
    uint64_t seed = 1;
    size_t refused = 0;
    for (int round = 0; round < 400; round++) {
        size_t at = next_random(&seed, whole.length);
        uint8_t *byte = (uint8_t *)whole.data + at, kept = *byte;
        *byte ^= (uint8_t)(1 + next_random(&seed, 255));
        write_host_file(path_in(base, "damaged"),
                        (ortet_span){whole.data, round % 4 ? whole.length : at});
        *byte = kept;
        ortet_sandbox *box = new_sandbox(
            runtime, &(ortet_options){.size = sizeof(ortet_options), .limits = &limits});
        ortet_status status = import(box, path_in(base, "damaged"), format);
        assert_int_not_equal(status, ORTET_NOMEM);
        assert_lists(box, ".", status ? "[]" : "['in']");
        if (!status && strstr(name, "gz"))
            assert_holds(box, "in/d/f", "text\n");
        refused += status != ORTET_OK;
        ortet_sandbox_free(box);
    }
    ortet__buffer_free(&whole);
    return refused;
}

static const char *small_archives(ortet_runtime *runtime) {
    const char *base = folder_from("mkdir d; echo text > d/f; ln d/f d/h; ln -s f d/l;"
                                   "tar -cf s.tar -b1 --format=pax d; gzip -k s.tar");
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    OK(import(box, path_in(base, "s.tar"), ORTET_TAR));
    OK(export(box, path_in(base, "s.db"), ORTET_AGENTFS));
    ortet_sandbox_free(box);
    return base;
}

static void test_a_damaged_archive_is_refused_whole(void **state) {
    const char *base = small_archives(*state);
    assert_in_range(import_damaged(*state, base, "s.tar", ORTET_TAR), 150, 399);
    assert_in_range(import_damaged(*state, base, "s.tar.gz", ORTET_TAR), 350, 400);
    assert_in_range(import_damaged(*state, base, "s.db", ORTET_AGENTFS), 80, 399);
}

static void test_a_database_takes_any_number_of_statements(void **state) {
    (void)state;
    database db;
    ortet__database_open(&db, &(transfer){0}, path_in(folder_from(": > s.db"), "s.db"), true);
    for (int i = 0; i < 100; i++)
        assert_true(ortet__database_step(&db, ortet__database_prepare(&db, "SELECT 1", NULL)));
    assert_int_equal(ortet__database_close(&db), 0);
}

static void test_any_allocation_may_fail(void **state) {
    const char *base = small_archives(*state);
    shell(base, "mkdir p; cp -a d p; cd p; python3 -m zipfile -c w.whl d");
    const char *package = strdup(path_in(base, "p"));
    ortet_options options = {.size = sizeof options, .packages = &package, .package_count = 1};
    for (long nth = 0;; nth++) {
        ortet_sandbox *box = NULL;
        fail_allocation(nth);
        ortet_status status = ortet_sandbox_new(&box, *state, &options, ERR);
        if (!status && !(status = import(box, path_in(base, "s.tar.gz"), ORTET_TAR)) &&
            !(status = import(box, path_in(base, "s.db"), ORTET_AGENTFS)) &&
            !(status = export(box, path_in(base, "o.tgz"), ORTET_TAR)))
            status = export(box, path_in(base, "o.db"), ORTET_AGENTFS);
        bool failed = allocation_failed();
        ortet_sandbox_free(box);
        REQUIRE(!status || (failed && status == ORTET_NOMEM), "%ld: %s", nth, last_error.message);
        if (!failed)
            break;
    }
    free((void *)package);
    shell(base, "test -z \"$(find . -name '*.tmp')\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_tree_comes_back_from_each_format),
        cmocka_unit_test(test_mounts_are_exported_and_the_system_is_not),
        cmocka_unit_test(test_a_failed_export_leaves_the_old_file),
        cmocka_unit_test(test_a_damaged_archive_is_refused_whole),
        cmocka_unit_test(test_a_database_takes_any_number_of_statements),
        cmocka_unit_test(test_any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
