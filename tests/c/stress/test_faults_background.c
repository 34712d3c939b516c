/* Sweeps of faults over processes that outlive a run. */
#include "background_support.h"
#include "engine/prepare.h"
#include "engine/unwind/unwind.h"
#include "sweep.h"

static const char *folder;
static prepared module;

static void try_work(ortet_sandbox *box, const char *input, const char *expected) {
    ortet_result *result = try_request(box, WORK(input));
    expect_text(input, result->out.data, expected);
    expect_text(input, result->err.data, "");
    ortet_result_free(result);
}

static void a_server_in_forks_and_files(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL), *child = NULL, *copy = NULL;
    ortet_snapshot *saved = NULL, *stored = NULL;
    ortet_value *list = NULL;
    ortet_buffer bytes;
    try_work(box, "s.", "");
    try_work(box, "a\1", "\1");
    TRY(ortet_sandbox_fork(&child, box, NULL, ERR));
    try_work(child, "a\2", "!");
    TRY(ortet_sandbox_snapshot(&saved, child, ERR));
    TRY(ortet_snapshot_to_bytes(&bytes, saved, NULL, ERR));
    TRY(ortet_snapshot_from_bytes(&stored, runtime, span_of(bytes), NULL, ERR));
    TRY(ortet_snapshot_fork(&copy, stored, NULL, ERR));
    TRY(ortet_sandbox_processes(&list, copy, ERR));
    expect_json(list, "[{'pid':3,'command':'bash'}]");
    try_work(copy, "a\2", "\1\4");
    try_work(box, "a\3", "\"");
    ortet_buffer_free(&bytes);
    ortet_snapshot_free(saved);
    ortet_snapshot_free(stored);
    DO(ortet_sandbox_free(copy));
    DO(ortet_sandbox_free(child));
    DO(ortet_sandbox_free(box));
}

static ortet_status make_variant(buffer *out) {
    ortet__buffer_free(out);
    return ortet__make_unwindable(out, buffer_span(&module.wasm), ERR);
}

/* A runtime does this only once for a guest, so the other sweep does not reach it. */
static void making_a_module_unwindable(ortet_runtime *unused) {
    (void)unused;
    buffer made = {0}, expected = {0};
    TRY(make_variant(&made));
    OK(make_variant(&expected));
    assert_int_equal(ortet__span_compare(buffer_span(&made), buffer_span(&expected)), 0);
    ortet__buffer_free(&made);
    ortet__buffer_free(&expected);
}

SWEEP(making_a_module_unwindable, folder)
SWEEP(a_server_in_forks_and_files, folder)

int main(void) {
    prepare_sweeps();
    folder = worker_guest(WORKER);
    buffer wasm = read_host_file(path_in(folder, "guest.wasm"));
    OK(ortet__prepare(&module, buffer_span(&wasm), ERR));
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_in_a_server_in_forks_and_files),
                                       cmocka_unit_test(faults_in_making_a_module_unwindable)};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    ortet__prepared_free(&module);
    ortet__buffer_free(&wasm);
    return failed;
}
