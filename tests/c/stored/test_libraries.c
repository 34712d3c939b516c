/* Which native libraries a sandbox may use, and what its stored form says of them. */
#include "engine/side/module.h"
#include "library_support.h"
#include "sandbox/libraries.h"

enum { BAD_NUMBER = -8, LINKED_ALREADY = -20, ABSENT = -44, NO_LIBRARY = -45, NOT_PERMITTED = -63 };

static int64_t answer(ortet_sandbox *box, const char *code) {
    ortet_result *result = run_code(box, "python", code);
    REQUIRE(result->ok, "%s: %s", code, result->error->report.data);
    int64_t number = result->value->as.integer;
    ortet_result_free(result);
    return number;
}

static void the_offer_of_a_wheel_lasts_once_its_library_is_opened(void **state) {
    (void)state;
    const char *guest_folder = loading_guest(), *pins = temporary_folder();
    const char *folder = counter_folder(3);
    buffer wheel = read_host_file(path_in(folder, COUNTER_WHEEL));
    buffer module = read_host_file(path_in(folder, "counter.so"));
    ortet_runtime *runtime = bare_runtime(guest_folder, pins);
    ortet_sandbox *box = new_sandbox(runtime, NULL), *sibling = NULL;
    OK(ortet_files_write(ortet_sandbox_files(box), "/tmp/c.so", buffer_span(&module), ERR));
    assert_int_equal(answer(box, "/tmp/c.so"), NOT_PERMITTED);
    OK(ortet_sandbox_fork(&sibling, box, NULL, ERR));

    assert_fails(ortet__offer_wheel(box, "c-1-cp313-cp313-win32.whl", buffer_span(&wheel), ERR),
                 ORTET_INVALID, "another platform");
    OK(ortet__offer_wheel(box, COUNTER_WHEEL, buffer_span(&wheel), ERR));
    assert_int_equal(answer(box, "/tmp/c.so"), 3);
    assert_int_equal(answer(sibling, "/tmp/c.so"), NOT_PERMITTED);

    ortet_buffer bytes = bytes_of(box, NULL);
    ortet_runtime *later = bare_runtime(guest_folder, pins);
    ortet_sandbox *restored = take_fork(loaded(later, span_of(bytes), NULL), NULL);
    assert_int_equal(answer(restored, "/tmp/c.so"), 6);
    ortet_sandbox_free(restored);
    ortet_sandbox_free(sibling);
    ortet_sandbox_free(box);
    ortet_runtime_free(later);
    ortet_runtime_free(runtime);
    ortet_buffer_free(&bytes);
    ortet__buffer_free(&module);
    ortet__buffer_free(&wheel);
}

static void assert_traps(ortet_sandbox *box, const char *code, const char *part) {
    ortet_result *result = run_code(box, "python", code);
    assert_int_equal(result->error->kind, ORTET_FAILED_TRAP);
    assert_contains(result->error->report.data, part);
    ortet_result_free(result);
}

static void a_guest_that_misuses_the_imports_harms_only_its_run(void **state) {
    (void)state;
    const char *folder = counter_folder(1);
    ortet_runtime *runtime = bare_runtime(loading_guest(), NO_PINS);
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.packages = &folder, .package_count = 1));
    assert_traps(box, "r", "no library");
    assert_int_equal(answer(box, "l"), BAD_NUMBER);
    assert_int_equal(answer(box, "/opt/packages/absent.so"), ABSENT);
    assert_int_equal(answer(box, "/opt/packages"), NO_LIBRARY);
    assert_int_equal(answer(box, "/dev/zero"), NO_LIBRARY);
    assert_int_equal(answer(box, COUNTER_PATH), 1);
    assert_traps(box, "r", "out of bounds");
    assert_traps(box, "t", "");
    assert_int_equal(answer(box, "l"), LINKED_ALREADY);
    assert_int_equal(answer(box, "/opt/packages/./counter.so"), 2);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

/* Stored processes hold libraries that were laid out so. */
static void the_layout_of_a_library_stays_as_it_is(void **state) {
    (void)state;
    buffer description = {0},
           wasm = assemble(
               "(module (@dylink.0 (mem-info (memory 5 3)))"
               "(import 'env' '__table_base' (global $table i32)) (import 'env' 'f' (func $f))"
               "(import 'GOT.mem' 'd' (global (mut i32))) (global (mut i32) (i32.const 7))"
               "(func $listed) (func (export 'e')) (func $start) (start $start)"
               "(elem (global.get $table) $listed))");
    OK(ortet__side_module_convert(&description, NULL, buffer_span(&wasm), ERR));
    library_view view = library_view_of(buffer_span(&description));
    const ortet_library head = {.memory_size = 24,
                                .alignment = 8,
                                .offset_table = 8,
                                .imports = 4,
                                .exports = 1,
                                .slots = 4,
                                .names_size = 8,
                                .initializers = {2, ORTET_NO_SLOT, ORTET_NO_SLOT}};
    const ortet_symbol symbols[] = {{0, ORTET_SYMBOL_HANDLER, 0, 0},
                                    {1, ORTET_SYMBOL_CALLED, 0, 3},
                                    {3, ORTET_SYMBOL_DATA, 0, 0},
                                    {5, ORTET_SYMBOL_NUMBER, 0, 7},
                                    {6, ORTET_SYMBOL_FUNCTION, 0, 1}};
    assert_memory_equal(view.is, &head, sizeof head);
    assert_memory_equal(view.imports, symbols, sizeof symbols);
    ortet__buffer_free(&description);
    ortet__buffer_free(&wasm);
}

int main(void) {
    leave_home();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_offer_of_a_wheel_lasts_once_its_library_is_opened),
        cmocka_unit_test(a_guest_that_misuses_the_imports_harms_only_its_run),
        cmocka_unit_test(the_layout_of_a_library_stays_as_it_is)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
