/* The registry, projects and reports from C. `make sanitize` builds no typescript pack, so the
 * compilers here are programs of the js guest. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

/* Reports each file's text, or why it cannot be read, and bundles by joining the texts. */
static const char reader_code[] =
    "const fs = require('fs');"
    "const text = (name) => { try { return fs.readFileSync(`${root}/${name}`, 'utf8') }"
    "                         catch (error) { return error.code } };"
    "const names = entries.length ? entries : fs.readdirSync(root);"
    "({code: names.map(text).join('+'), diagnostics: names.map((name, at) =>"
    "  ({file: `${root}/${name}`, line: at, severity: 'warning', message: text(name)}))})";

static void add_reader(ortet_runtime *runtime, const char *name, ortet_role role) {
    ortet_compiler wanted = {.size = sizeof wanted,
                             .name = name,
                             .role = role,
                             .language = "js",
                             .code = ortet_text(reader_code)};
    OK(ortet_compiler_add(runtime, &wanted, ERR));
}

static int set_up(void **state) {
    int failure = set_up_runtime(state);
    add_reader(*state, "reader", ORTET_CHECKER);
    add_reader(*state, "joiner", ORTET_BUNDLER);
    return failure;
}

static ortet_status join(ortet_report **out, ortet_runtime *runtime, const ortet_project *project) {
    const ortet_task task = {.size = sizeof task, .compiler = "joiner"};
    return ortet_bundle(out, runtime, project, &task, ERR);
}

static void assert_joins(ortet_runtime *runtime, const ortet_project *project, const char *code) {
    ortet_report *report = NULL;
    OK(join(&report, runtime, project));
    assert_string_equal(report->code.data, code);
    ortet_report_free(report);
}

static void a_report_is_sorted_and_relative(void **state) {
    ortet_value *map = json("{'./b': 'in /ortet-project/b', 'x/../a': 'first'}");
    const ortet_project project = {.size = sizeof project, .map = map};
    const char *entries[] = {"b", "a"};
    ortet_task task = {
        .size = sizeof task, .compiler = "reader", .entries = entries, .entry_count = 2};
    ortet_report *report = NULL;
    OK(ortet_check(&report, *state, &project, &task, ERR));
    assert_true(report->ok && report->count == 2 && !report->code.length);
    const ortet_diagnostic *a = report->diagnostics[0], *b = report->diagnostics[1];
    assert_string_equal(a->file, "a");
    assert_true(a->line == 1 && a->column == 1 && b->line == 0 && b->column == 0);
    assert_string_equal(b->message, "in b");
    assert_string_equal(b->checker, "reader");
    ortet_report_free(report);

    assert_fails(ortet_bundle(&report, *state, &project, &task, ERR), ORTET_INVALID,
                 "reader is a checker, not a bundler");
    entries[1] = "../a";
    assert_fails(ortet_check(&report, *state, &project, &task, ERR), ORTET_INVALID, "leaves");
    assert_null(report);
    assert_fails(join(&report, *state, NULL), ORTET_INVALID, "a project needs");
    ortet_value_free(map);
}

/* The files a, b, c and d. The real path of b is a, and c and d lead out. */
static int source_read(const char *path, ortet_bytes_fn *give, void *sink, void *user) {
    assert_string_equal(path, "a");
    give(ortet_text("te"), sink);
    give(ortet_text("xt"), sink);
    return *(int *)user;
}

static int source_file_exists(bool *out, const char *path, void *user) {
    (void)user;
    *out = strlen(path) == 1;
    return 0;
}

static int source_folder_exists(bool *out, const char *path, void *user) {
    (void)user;
    *out = !*path;
    return 0;
}

static int source_entries(const char *path, ortet_name_fn *each, void *sink, void *user) {
    (void)path;
    (void)user;
    for (char name[] = "a"; *name <= 'd'; ++*name)
        each(name, sink);
    return 0;
}

static int source_real_path(const char *path, ortet_name_fn *give, void *sink, void *user) {
    static const char *const real[] = {"./a", "/srv/app/a", "x/../../a", "/srv/application/a"};
    (void)user;
    give(real[*path - 'a'], sink);
    return 0;
}

static int read_failure;
static const ortet_project_source source = {
    sizeof source,  source_read,      source_file_exists, source_folder_exists,
    source_entries, source_real_path, &read_failure};
static const ortet_project served = {.size = sizeof served, .source = &source, .root = "/srv/app/"};

static void callbacks_serve_a_project(void **state) {
    assert_joins(*state, &served, "text+text+ENOENT+ENOENT");
    ortet_report *report = NULL;
    read_failure = EACCES;
    assert_fails(join(&report, *state, &served), ORTET_FILE_ERROR, "cannot read \"a\"");
    assert_int_equal(last_error.os_error, EACCES);
    read_failure = 0;
}

static const char *make_folder(void) {
    const char *outer = temporary_folder(), *root = path_in(outer, "root");
    assert_int_equal(mkdir(root, 0700), 0);
    write_host_file(path_in(outer, "secret"), ortet_text("secret"));
    write_host_file(path_in(root, "a"), ortet_text("text"));
    assert_int_equal(symlink("a", path_in(root, "b")), 0);
    assert_int_equal(symlink("../secret", path_in(root, "c")), 0);
    assert_int_equal(symlink("d", path_in(root, "d")), 0);
    return root;
}

static void a_folder_is_not_left(void **state) {
    const ortet_project project = {.size = sizeof project, .root = make_folder()};
    assert_joins(*state, &project, "text+text+ENOENT+ELOOP");
}

static bool on_second_call(void *calls) {
    return ++*(int *)calls == 2;
}

static void a_task_can_be_cancelled(void **state) {
    ortet_compiler endless = {.size = sizeof endless,
                              .name = "endless",
                              .role = ORTET_CHECKER,
                              .language = "js",
                              .code = ortet_text("for (;;) {}")};
    OK(ortet_compiler_add(*state, &endless, ERR));
    int calls = 0;
    const ortet_task task = {
        .size = sizeof task, .compiler = "endless", .is_cancelled = on_second_call, .user = &calls};
    ortet_report *report = NULL;
    assert_fails(ortet_check(&report, *state, &served, &task, ERR), ORTET_LIMIT, "cancelled");
}

/* Whichever allocation fails, the answer is the right one or a failure. */
static void memory_may_run_out_anywhere(void **state) {
    ortet_sandbox *box = new_sandbox(*state, NULL);
    OK(ortet_files_write(ortet_sandbox_files(box), "a", ortet_text("text"), ERR));
    ortet_value *map = json("{'a': 'text'}");
    const ortet_project projects[] = {{.size = sizeof *projects, .map = map},
                                      {.size = sizeof *projects, .files = ortet_sandbox_files(box)},
                                      {.size = sizeof *projects, .root = make_folder()},
                                      served};
    const char *entry = "a";
    const ortet_task task = {
        .size = sizeof task, .compiler = "joiner", .entries = &entry, .entry_count = 1};
    for (size_t i = 0; i < COUNT_OF(projects); i++) {
        for (long nth = 0, has_failed = true; has_failed; nth++) {
            ortet_report *report = NULL;
            fail_allocation(nth);
            ortet_status status = ortet_bundle(&report, *state, &projects[i], &task, ERR);
            has_failed = allocation_failed();
            REQUIRE(status ? has_failed : !strcmp(report->code.data, "text"),
                    "project %zu, allocation %ld: %s", i, nth,
                    status ? last_error.message : report->code.data);
            ortet_report_free(report);
        }
    }
    ortet_value_free(map);
    ortet_sandbox_free(box);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_is_sorted_and_relative),
        cmocka_unit_test(callbacks_serve_a_project),
        cmocka_unit_test(a_folder_is_not_left),
        cmocka_unit_test(a_task_can_be_cancelled),
        cmocka_unit_test(memory_may_run_out_anywhere),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down_runtime);
}
