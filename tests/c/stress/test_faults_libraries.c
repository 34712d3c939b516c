/* Native libraries, with each allocation and system call failing in turn. */
#include "library_support.h"
#include "sweep.h"

static const char *guest_folder, *packages[2];

static void expect_count(ortet_sandbox *box, const char *expected) {
    ortet_result *result = try_request(box, REQUEST("python", COUNTER_PATH, .timeout = 0));
    buffer text = {0};
    ortet__buffer_format(&text, "%d", (int)result->value->as.integer);
    expect_text(COUNTER_PATH, text.data, expected);
    ortet__buffer_free(&text);
    ortet_result_free(result);
}

/* A runtime keeps its libraries, so each play has its own. */
static void loading_and_storing(ortet_runtime *unused) {
    (void)unused;
    const char *pins = empty_folder();
    ortet_runtime *first = bare_runtime(guest_folder, pins),
                  *later = bare_runtime(guest_folder, pins);
    OK(ortet_runtime_prepare(first, "python", NULL, ERR));
    OK(ortet_runtime_prepare(later, "python", NULL, ERR));
    ortet_sandbox *box = NULL, *restored = NULL;
    ortet_snapshot *snapshot = NULL, *stored = NULL;
    ortet_buffer prompt, bytes;
    TRY(ortet_sandbox_new(&box, first, OPTIONS(.packages = packages, .package_count = 2), ERR));
    TRY(ortet_sandbox_describe(&prompt, box, ERR));
    assert_contains(prompt.data, "import \"counter\", \"user\".");
    expect_count(box, "1");
    TRY(ortet_sandbox_snapshot(&snapshot, box, ERR));
    TRY(ortet_snapshot_to_bytes(&bytes, snapshot, SAVING(.portable = true), ERR));
    TRY(ortet_snapshot_from_bytes(&stored, later, span_of(bytes), LOADING(.embedded_guests = true),
                                  ERR));
    TRY(ortet_snapshot_fork(&restored, stored, OPTIONS(.packages = packages, .package_count = 1),
                            ERR));
    expect_count(restored, "2");
    ortet_buffer_free(&bytes);
    ortet_buffer_free(&prompt);
    ortet_snapshot_free(stored);
    ortet_snapshot_free(snapshot);
    ortet_sandbox_free(restored);
    ortet_sandbox_free(box);
    ortet_runtime_free(later);
    ortet_runtime_free(first);
}

SWEEP(loading_and_storing, guest_folder)

int main(void) {
    prepare_sweeps();
    guest_folder = loading_guest();
    packages[0] = counter_folder(1);
    packages[1] = temporary_folder();
    write_host_file(path_in(packages[1], "foreign.so"), ortet_text("\177ELF"));
    write_host_file(path_in(packages[1], "needy.py"), ortet_text("import foreign"));
    write_host_file(path_in(packages[1], "user.py"), ortet_text("import counter"));
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_in_loading_and_storing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
