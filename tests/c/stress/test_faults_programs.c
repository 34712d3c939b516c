/* Sweeps of faults over processes, plain modules and compilers. */
#include "sweep.h"

static const char *js = TEST_GUESTS "/js", *shell = TEST_GUESTS "/shell";

/* ---- Processes. */

/* A fault may reach any command, which the shell passes on as a status. */
static void pipelines(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL), *child = NULL;
    assert_runs(box, "bash", "set -o pipefail; n=0; exec 3>log", NULL);
    try_code(box, "bash", "a=$(echo one | cat) && echo $a >f && cat <f && : $((++n))", "one\n");
    TRY(ortet_sandbox_fork(&child, box, NULL, ERR));
    try_code(child, "bash", "(echo $n >&3) && echo $n", "1\n");
    DO(ortet_sandbox_free(child));
    DO(ortet_sandbox_free(box));
}

static void installed_commands(ortet_runtime *runtime) {
    buffer wasm =
        assemble("(module (import 'wasi_snapshot_preview1' 'proc_exit' (func (param i32)))"
                 "(memory 1) (func (export '_start') (call 0 (i32.const 7))))");
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    TRY(ortet_sandbox_install(box, "seven", buffer_span(&wasm), ERR));
    try_code(box, "js",
             "const done = require('child_process').spawnSync('seven');"
             "if (done.status != 7) throw done.error ?? new Error(done.signal); 7",
             "7");
    ortet__buffer_free(&wasm);
    DO(ortet_sandbox_free(box));
}

/* ---- Plain modules. */

static const char counter[] =
    "(module (import \"env\" \"hook\" (func $hook (result i32)))"
    " (import \"env\" \"memory\" (memory 1))"
    " (import \"wasi_snapshot_preview1\" \"fd_write\""
    "  (func $write (param i32 i32 i32 i32) (result i32)))"
    " (data (i32.const 0) \"hi\") (data (i32.const 16) \"\\00\\00\\00\\00\\02\")"
    " (global $count (export \"count\") (mut i32) (i32.const 0))"
    " (func (export \"bump\") (result i32)"
    "  (global.set $count (i32.add (call $hook) (global.get $count))) (global.get $count))"
    " (func (export \"grow\") (result i32) (memory.grow (i32.const 1)))"
    " (func (export \"_start\")"
    "  (drop (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 24)))))";

static bool give_one(ortet_value *results, ortet_instance *inst, const ortet_function *function,
                     const ortet_value *args, ortet_error *err, void *user) {
    (void)inst, (void)function, (void)args, (void)err, (void)user;
    results[0] = (ortet_value){ORTET_INT, 0, {.integer = 1}};
    return true;
}

static int64_t try_call(ortet_instance *inst, const ortet_module *module, const char *name) {
    const ortet_function *function = NULL;
    ortet_value result;
    TRY(ortet_module_function(&function, module, name, ERR));
    TRY(ortet_instance_call(&result, inst, function, NULL, 0, ERR));
    return result.as.integer;
}

static void plain_modules(ortet_runtime *runtime) {
    ortet_value *files = json("{'d/f': 'given'}"), *args = json("['a']");
    const ortet_import *hook = &(ortet_import){sizeof *hook, "env", "hook", .call = give_one};
    ortet_instance_options options = {sizeof options, .files = files, .args = args,
                                      .imports = &hook, .import_count = 1};
    ortet_module *module = NULL;
    ortet_instance *first = NULL, *second = NULL, *third = NULL;
    ortet_instance_snapshot *saved = NULL, *stored = NULL;
    ortet_result *result = NULL;
    ortet_buffer bytes;
    TRY(ortet_module_new(&module, runtime, ortet_text(counter), NULL, ERR));
    TRY(ortet_module_run(&result, module, &options, ERR));
    expect_text("a command", result->out.data, "hi");
    TRY(ortet_instance_new(&first, module, &options, ERR));
    assert_int_equal(try_call(first, module, "bump"), 1);
    assert_true(try_call(first, module, "grow") == 1 || planned_fault.call);
    TRY(ortet_instance_fork(&second, first, NULL, ERR));
    assert_int_equal(try_call(second, module, "bump"), 2);
    TRY(ortet_instance_save(&saved, second, ERR));
    TRY(ortet_instance_snapshot_to_bytes(&bytes, saved, NULL, ERR));
    TRY(ortet_instance_snapshot_from_bytes(&stored, module, span_of(bytes), NULL, ERR));
    options.files = NULL;
    TRY(ortet_instance_snapshot_fork(&third, stored, &options, ERR));
    assert_int_equal(try_call(third, module, "bump"), 3);
    assert_int_equal(try_call(first, module, "bump"), 2);
    try_reading(ortet_instance_files(third), "d/f", "given");
    ortet_buffer_free(&bytes);
    ortet_result_free(result);
    ortet_instance_snapshot_free(saved);
    ortet_instance_snapshot_free(stored);
    DO(ortet_instance_free(first));
    DO(ortet_instance_free(second));
    DO(ortet_instance_free(third));
    DO(ortet_module_free(module));
    ortet_value_free(files);
    ortet_value_free(args);
}

/* ---- Compilers. */

static void a_compiler_of_the_users(ortet_runtime *unused) {
    (void)unused;
    static const char code[] =
        "const text = require('fs').readFileSync(`${root}/${entries[0]}`, 'utf8');"
        "({code: text, diagnostics: [{file: `${root}/a`, line: 1, severity: 'warning',"
        " message: text}]})";
    const char *folder = empty_folder(), *entry = "a";
    write_host_file(path_in(folder, "a"), ortet_text("text"));
    ortet_runtime *runtime = bare_runtime(js, NULL);
    ortet_compiler wanted = {sizeof wanted, "reader", ORTET_CHECKER, .language = "js",
                             .code = ortet_text(code)};
    ortet_task task = {sizeof task, "reader", &entry, .entry_count = 1};
    ortet_value *names = NULL;
    ortet_report *report = NULL;
    TRY(ortet_compiler_add(runtime, &wanted, ERR));
    TRY(ortet_compiler_names(&names, runtime, ORTET_CHECKER, ERR));
    expect_json(names, "['reader']");
    TRY(ortet_check(&report, runtime, &(ortet_project){sizeof(ortet_project), .root = folder},
                    &task, ERR));
    expect_text("a check", report->count ? report->diagnostics[0]->message : NULL, "text");
    ortet_report_free(report);
    DO(ortet_runtime_free(runtime));
}

SWEEP(pipelines, shell)
SWEEP(installed_commands, js)
SWEEP(plain_modules, js)
SWEEP(a_compiler_of_the_users, js)

int main(void) {
    prepare_sweeps();
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_in_pipelines),
                                       cmocka_unit_test(faults_in_installed_commands),
                                       cmocka_unit_test(faults_in_plain_modules),
                                       cmocka_unit_test(faults_in_a_compiler_of_the_users)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
