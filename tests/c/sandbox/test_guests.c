/* Loading guests, hostile ones above all, and the cache of their code. */
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/prepare.h"
#include "runtime/catalogue.h"
#include "support.h"

#define IMPORTS                                                         \
    "(import 'ortet' 'take' (func $take (param i32 i32)))"              \
    "(import 'ortet' 'reply' (func $reply (param i32 i32)))"            \
    "(import 'ortet' 'display' (func $display (param i32 i32)))"        \
    "(import 'ortet' 'call' (func $call (param i32 i32) (result i32)))" \
    "(import 'wasi_snapshot_preview1' 'proc_exit' (func $exit (param i32)))"
#define INIT "(func (export 'ortet_init') (result i32) (i32.const 0))"
#define EVAL(body) "(func (export 'ortet_eval') (param $length i32) (param $flags i32) " body ")"
#define MEMORY "(memory 1)"

/* Counts its runs in a global and replies with the count. The first letter of the code, which is
 * at byte 20 of a request, makes it misbehave first. */
#define ON(letter, action) \
    "(if (i32.eq (i32.load8_u (i32.const 1044)) (i32.const " #letter ")) (then " action "))"
static const char counter[] =
    "(module" IMPORTS MEMORY INIT "(global $count (mut i64) (i64.const 0)) (tag $oops)"
    "(data (i32.const 16) 'M\\01\\00\\00\\00S\\05\\00\\00\\00value\\00I')"
    "(func $start (global.set $count (i64.const 100))) (start $start)"
    "(func $deep (result i32) (i32.add (call $deep) (i32.const 1)))"
    "(func $wide (param i32) (if (local.get 0) (then"
    "  (call $wide (i32.sub (local.get 0) (i32.const 1)))"
    "  (call $wide (i32.sub (local.get 0) (i32.const 1))))))" EVAL(
        "(call $take (i32.const 1024) (local.get $length))"
        "(global.set $count (i64.add (global.get $count) (i64.const 1)))"
        "(i64.store (i32.const 33) (global.get $count))" ON(97, "unreachable") ON(
            98, "(drop (i32.load (i32.const 65536)))") ON(99, "(drop (call $deep))")
            ON(100, "(call $wide (i32.const 90))") ON(101, "(loop $again (br $again))") ON(
                102, "(call $exit (i32.const 3))")
                ON(103, "(call $reply (i32.const 16) (i32.const 24)) return") ON(
                    104, "(call $reply (i32.const 65530) (i32.const 7))") ON(105, "return")
                    ON(106, "(call $display (i32.const 16) (i32.const 25))") ON(
                        107, "(loop $again (drop (call $call (i32.const 16) (i32.const 25))) (br "
                             "$again))") ON(108, "(loop $again (br_if $again (i32.gt_s "
                                                 "(memory.grow (i32.const 64)) (i32.const 0))))"
                                                 "unreachable") ON(109, "(throw $oops)")
                        ON(110, "(block $caught (try_table (catch $oops $caught) (throw $oops)))")
                            ON(111,
                               "(drop (memory.grow (i32.const 4)))"
                               "(memory.fill (i32.const 2048) (i32.const 77) (i32.const 300000))")
                                ON(112, "(i64.store (i32.const 33) (i64.load (i32.const 4096)))")
                                    ON(113, "(drop (memory.grow (i32.const 4)))"
                                            "(i64.store (i32.const 33) (i64.load (i32.const "
                                            "200000)))") "(call $reply (i32.const 16) (i32.const "
                                                         "25))") ")";

static int64_t value_of(ortet_sandbox *box, const char *code) {
    ortet_result *result = run_code(box, "wat", code);
    REQUIRE(result->ok, "%s", result->error->report.data);
    int64_t value = result->value->as.integer;
    ortet_result_free(result);
    return value;
}

static void *misbehave(void *runtime) {
    static const struct {
        const char *code;
        ortet_failure_kind kind;
        const char *report;
    } cases[] = {{"a", ORTET_FAILED_TRAP, "unreachable"},
                 {"b", ORTET_FAILED_TRAP, "out of bounds"},
                 {"c", ORTET_FAILED_TRAP, "call stack exhausted"},
                 {"d", ORTET_FAILED_TIMEOUT, "time limit"},
                 {"e", ORTET_FAILED_TIMEOUT, "time limit"},
                 {"f", ORTET_FAILED_EXIT, "status 3"},
                 {"g", ORTET_FAILED_TRAP, "no well-formed reply"},
                 {"h", ORTET_FAILED_TRAP, "out of bounds"},
                 {"i", ORTET_FAILED_TRAP, "no well-formed reply"},
                 {"j", ORTET_FAILED_TRAP, "ortet_display"},
                 {"k", ORTET_FAILED_LIMIT, "limits on calls"},
                 {"l", ORTET_FAILED_MEMORY, "512 MiB"},
                 {"m", ORTET_FAILED_TRAP, "exception"}};
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(value_of(box, "n"), 101 + i);
        ortet_request request = {.size = sizeof request,
                                 .language = "wat",
                                 .code = ortet_text(cases[i].code),
                                 .timeout = cases[i].kind == ORTET_FAILED_TIMEOUT ? 0.02 : 60};
        ortet_result *result = NULL;
        OK(ortet_run(&result, box, &request, ERR));
        REQUIRE(result->error, "%s did not fail", cases[i].code);
        assert_contains(result->error->report.data, cases[i].report);
        assert_int_equal(result->error->kind, cases[i].kind);
        assert_true(result->rolled_back);
        ortet_result_free(result);
    }
    ortet_sandbox_free(box);
    return NULL;
}

static void a_misbehaving_guest_is_rolled_back_even_on_a_small_stack(void **state) {
    (void)state;
    ortet_runtime *runtime = new_runtime(wat_guest(counter));
    OK(ortet_runtime_prepare(runtime, "wat", NULL, ERR));
    pthread_attr_t small;
    pthread_t thread;
    assert_false(pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 128 << 10));
    assert_false(pthread_create(&thread, &small, misbehave, runtime) || pthread_join(thread, NULL));
    assert_false(pthread_attr_destroy(&small));
    ortet_runtime_free(runtime);
}

static void no_sandbox_finds_what_another_left(void **state) {
    (void)state;
    ortet_runtime *runtime = new_runtime(wat_guest(counter));
    ortet_sandbox *parent = new_sandbox(runtime, NULL);
    assert_int_equal(value_of(parent, "z"), 101);
    for (int round = 0; round < 300; round++) {
        ortet_sandbox *box = round % 2 ? new_sandbox(runtime, NULL) : NULL;
        if (!box)
            OK(ortet_sandbox_fork(&box, parent, NULL, ERR));
        assert_int_equal(value_of(box, "p"), 0);
        ortet_result *past_the_end = run_code(box, "wat", "b");
        assert_true(past_the_end->error && past_the_end->error->kind == ORTET_FAILED_TRAP);
        ortet_result_free(past_the_end);
        assert_int_equal(value_of(box, "q"), 0);
        (void)value_of(box, "o");
        assert_int_not_equal(value_of(box, "p"), 0);
        ortet_sandbox_free(box);
    }
    ortet_sandbox_free(parent);
    ortet_runtime_free(runtime);
}

static void modules_whose_state_would_escape_are_refused(void **state) {
    (void)state;
#define WITH(parts) "(module " parts INIT EVAL("") ")"
    static const char *const cases[][2] = {
        {WITH("(memory i64 1)"), "64-bit"},
        {WITH("(memory 1 1 shared)"), "shared"},
        {WITH("(memory 1) (memory 1)"), "exactly one memory"},
        {WITH(""), "no memory"},
        {WITH("(import 'a' 'b' (memory 1))"), "other than a function"},
        {WITH("(import 'env' 'system' (func))" MEMORY), "env::system"},
        {WITH(MEMORY "(data 'passive')"), "passive"},
        {WITH(MEMORY "(data (i32.const 65535) 'ab')"), "outside its memory"},
        {WITH(MEMORY "(global (mut funcref) (ref.null func))"), "no number"},
        {WITH(MEMORY "(table 1 funcref) (func (table.set (i32.const 0) (ref.null func)))"),
         "table"},
        {WITH(MEMORY "(table 1 funcref) (func (drop (table.grow (ref.null func) (i32.const 1))))"),
         "table"},
        {WITH(MEMORY "(table 100000000 funcref)"), "table"},
        {WITH(MEMORY "(type (struct (field i32)))"), "refused"},
        {WITH(MEMORY "(func (drop (i32.atomic.load (i32.const 0))))"), "threads"},
        {"(component)", "not a core"},
        {"(module" MEMORY INIT ")", "ortet_eval"},
        {"(module" MEMORY EVAL("") ")", "ortet_init"},
        {"(module" MEMORY EVAL("") "(func (export 'ortet_init') (result i32) unreachable))",
         "ortet_init: wasm trap"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ortet_runtime *runtime = new_runtime(wat_guest(cases[i][0]));
        assert_int_not_equal(ortet_runtime_prepare(runtime, "wat", NULL, ERR), ORTET_OK);
        assert_contains(last_error.message, cases[i][1]);
        ortet_runtime_free(runtime);
    }
}

static void a_mutated_module_is_refused_or_prepared_within_bounds(void **state) {
    (void)state;
    buffer wasm = assemble(counter);
    uint64_t seed = 2;
    size_t refused = 0;
    for (int round = 0; round < 20000; round++) {
        size_t length = round % 8 ? wasm.length : 1 + next_random(&seed, wasm.length);
        char *mutant = malloc(length);
        REQUIRE(mutant, "no memory");
        memcpy(mutant, wasm.data, length);
        mutant[next_random(&seed, length)] = (char)next_random(&seed, 256);
        prepared module;
        refused += ortet__prepare(&module, (ortet_span){mutant, length}, NULL) != ORTET_OK;
        const data_segment *segment = (const void *)module.segments.data;
        if (segment)
            assert_true(segment->address + segment->bytes.length <= module.memory_size);
        ortet__prepared_free(&module);
        free(mutant);
    }
    assert_in_range(refused, 1000, 19000);
    ortet__buffer_free(&wasm);
}

static void a_bad_manifest_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"abi\": 2, \"name\": \"a\", \"module\": \"m\"}", "needs guest ABI 2"},
        {"{\"abi\": 1, \"name\": \"../a\", \"module\": \"m\"}", "\"name\" must be"},
        {"{\"abi\": 1, \"name\": \"a\", \"module\": \"/etc/m\"}", "\"module\" must be"},
        {"{\"abi\": 1, \"name\": \"a\", \"module\": \"m\", \"aliases\": [1]}", "list of strings"},
        {"{\"abi\": 1,", "line 1"},
        {"[]", "\"abi\" must be"}};
    const char *folder = wat_guest(counter);
    ortet_runtime_options options = {.size = sizeof options, .guests = &folder, .guest_count = 1};
    ortet_runtime *runtime = NULL;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_host_file(path_in(folder, "guest.json"), ortet_text(cases[i][0]));
        assert_fails(ortet_runtime_new(&runtime, &options, ERR), ORTET_BAD_GUEST, cases[i][1]);
    }
    write_host_file(
        path_in(folder, "guest.json"),
        ortet_text("\xef\xbb\xbf{\"abi\": 1,\r\n\"name\": \"wat\", \"module\": \"guest.wasm\","
                   "\"module_sha256\": \"00000000000000000000000000000000"
                   "00000000000000000000000000000000\"}\r\n"));
    runtime = new_runtime(folder);
    assert_fails(ortet_runtime_prepare(runtime, "WAT", NULL, ERR), ORTET_BAD_GUEST,
                 "module_sha256 is wrong");
    assert_fails(ortet_runtime_prepare(runtime, "cobol", NULL, ERR), ORTET_NO_GUEST,
                 "ortet guests build");
    ortet_runtime_free(runtime);
}

/* Its code would go into the cache under the first module's hash. */
static void no_variant_is_made_of_a_module_that_has_changed(void **state) {
    (void)state;
    const char *folder = wat_guest(counter);
    ortet_runtime *runtime = new_runtime(folder);
    guest *found = NULL;
    OK(ortet_runtime_prepare(runtime, "wat", NULL, ERR));
    OK(ortet__guest_find(&found, runtime, "wat", ERR));
    buffer other = assemble("(module" MEMORY INIT EVAL("") ")");
    write_host_file(path_in(folder, "guest.wasm"), buffer_span(&other));
    ortet__buffer_free(&other);
    for (int unwinds = 0; unwinds < 2; unwinds++)
        assert_fails(found->loaded.loader->load(&found->loaded, !unwinds, unwinds, ERR),
                     ORTET_BAD_GUEST, "has changed since it was loaded");
    ortet_runtime_free(runtime);
}

static void use_guest(const char *folder) {
    ortet_runtime *runtime = new_runtime(folder);
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    ortet_runtime_free(runtime);
    assert_int_equal(value_of(box, "z"), 101);
    ortet_sandbox_free(box);
}

/* The one entry of the guest's cache with this ending. */
static const char *entry_path(const char *folder, const char *ending) {
    DIR *listing = opendir(path_in(folder, "cache"));
    REQUIRE(listing, "no cache in %s", folder);
    const char *found = NULL;
    for (const struct dirent *each; (each = readdir(listing));) {
        const char *dot = strrchr(each->d_name, '.');
        if (dot && !strcmp(dot, ending)) {
            assert_null(found);
            found = path_in(path_in(folder, "cache"), each->d_name);
        }
    }
    assert_false(closedir(listing));
    REQUIRE(found, "no %s entry", ending);
    return found;
}

static struct stat status_of(const char *path) {
    struct stat info;
    assert_false(lstat(path, &info));
    return info;
}

static void a_damaged_or_untrusted_cache_entry_is_made_again(void **state) {
    (void)state;
    const char *folder = wat_guest(counter);
    use_guest(folder);
    assert_int_equal(status_of(path_in(folder, "cache")).st_mode & 0777, 0700);
    for (int damage = 0; damage < 10; damage++) {
        char path[4096];
        (void)snprintf(path, sizeof path, "%s",
                       entry_path(folder, damage % 2 ? ".code" : ".image"));
        buffer good = read_host_file(path);
        /* A second name keeps the old file's number from being used again. */
        const char *kept = path_in(temporary_folder(), "kept");
        assert_false(link(path, kept));
        if (damage / 2 == 1)
            assert_false(truncate(path, (off_t)good.length - 1));
        if (damage / 2 == 2) {
            good.data[33] ^= 4;
            write_host_file(path, buffer_span(&good));
            good.data[33] ^= 4;
        }
        if (damage / 2 == 3)
            assert_false(chmod(path, 0666));
        if (damage / 2 == 4)
            assert_false(unlink(path) || symlink(kept, path));
        use_guest(folder);
        struct stat now = status_of(path);
        assert_true(S_ISREG(now.st_mode) && !(now.st_mode & 022));
        assert_int_equal(now.st_ino == status_of(kept).st_ino, damage / 2 == 0);
        buffer made = read_host_file(path);
        assert_int_equal(made.length, good.length);
        ortet__buffer_free(&made);
        ortet__buffer_free(&good);
    }
}

static void a_cache_folder_that_others_can_write_is_not_used(void **state) {
    (void)state;
    const char *folder = wat_guest(counter);
    assert_false(mkdir(path_in(folder, "cache"), 0700) || chmod(path_in(folder, "cache"), 0777));
    use_guest(folder);
    assert_false(rmdir(path_in(folder, "cache")));
}

/* These are forked children of a process that has compiled, in which compiling must not hang. */
static void processes_may_race_on_an_empty_cache(void **state) {
    (void)state;
    const char *folder = wat_guest(counter);
    use_guest(wat_guest(counter));
    for (int i = 0; i < 4; i++)
        if (fork() == 0) {
            assert_false(setenv("CMOCKA_TEST_ABORT", "1", 1));
            use_guest(folder);
            _exit(0);
        }
    for (int i = 0, status = -1; i < 4; i++)
        assert_true(wait(&status) > 0 && status == 0);
    assert_true(status_of(entry_path(folder, ".code")).st_size > 0);
    use_guest(folder);
}

static void golden_images_are_the_same_each_time(void **state) {
    (void)state;
    buffer images[2];
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        const char *folder = wat_guest(counter);
        ortet_runtime *runtime = new_runtime(folder);
        OK(ortet_runtime_prepare(runtime, "js", NULL, ERR));
        ortet_runtime_free(runtime);
        images[i] = read_host_file(entry_path(folder, ".image"));
    }
    /* The hints that follow the memory depend on the system. */
    size_t memory = images[0].length / WASM_PAGE * WASM_PAGE;
    assert_true(memory > 0 && images[1].length > memory);
    assert_false(memcmp(images[0].data, images[1].data, memory));
    ortet__buffer_free(&images[0]);
    ortet__buffer_free(&images[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_misbehaving_guest_is_rolled_back_even_on_a_small_stack),
        cmocka_unit_test(no_sandbox_finds_what_another_left),
        cmocka_unit_test(modules_whose_state_would_escape_are_refused),
        cmocka_unit_test(a_mutated_module_is_refused_or_prepared_within_bounds),
        cmocka_unit_test(a_bad_manifest_is_named),
        cmocka_unit_test(no_variant_is_made_of_a_module_that_has_changed),
        cmocka_unit_test(a_damaged_or_untrusted_cache_entry_is_made_again),
        cmocka_unit_test(a_cache_folder_that_others_can_write_is_not_used),
        cmocka_unit_test(processes_may_race_on_an_empty_cache),
        cmocka_unit_test(golden_images_are_the_same_each_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
