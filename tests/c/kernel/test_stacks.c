/* Several native stacks in one call, and a process's own limits, with faults swept over both. */
#include "sweep.h"
#include "thread_abi.h"

/* A run's input is a letter and a count:
 *
 *   r  passes a token round that many stacks three times. Each keeps a total in a local, under
 *      calls of its own depth, and the first prints the last total as a byte
 *   n  switches to the stack of that number at once
 *   t  traps on the second stack
 *   e  returns from the second stack
 *   d  waits on each of that many stacks under 300,000 frames
 *   l  limits itself to that many descriptors, and prints the limit that it had */
static const char wat[] =
    "(module (import 'ortet' 'reply' (func $reply (param i32 i32)))"
    "(import 'ortet' 'stack_switch' (func $switch (param i32)))"
    "(import 'ortet' 'rlimit' (func $rlimit (param i32 i32 i32 i32) (result i32)))"
    "(type $io (func (param i32 i32 i32 i32) (result i32)))"
    "(import 'wasi_snapshot_preview1' 'fd_read' (func $read (type $io)))"
    "(import 'wasi_snapshot_preview1' 'fd_write' (func $write (type $io)))"
    "(memory 1) (data (i32.const 0) '\\20\\00\\00\\00\\02\\00\\00\\00') (data (i32.const 64) 'M')"
    "(data (i32.const 8) '\\28\\00\\00\\00\\01\\00\\00\\00')"
    "(func $is (param i32) (result i32) (i32.eq (i32.load8_u (i32.const 32)) (local.get 0)))"
    "(func $count (result i32) (i32.load8_u (i32.const 33)))"
    "(func $relay (param $me i32) (param $depth i32) (local $total i32)"
    " (if (local.get $depth) (then"
    "  (call $relay (local.get $me) (i32.sub (local.get $depth) (i32.const 1))) (unreachable)))"
    " (loop $again"
    "  (i32.store (i32.const 40) (local.tee $total (i32.add (local.get $total) (local.get $me))))"
    "  (call $switch (i32.rem_u (i32.add (local.get $me) (i32.const 1)) (call $count)))"
    "  (br $again)))"
    "(func (export 'ortet_stack_main') (local $me i32)"
    " (if (call $is (i32.const 116)) (then (unreachable)))"
    " (br_if 0 (call $is (i32.const 101)))"
    " (i32.store (i32.const 44) (local.tee $me (i32.add (i32.load (i32.const 44)) (i32.const 1))))"
    " (call $relay (local.get $me)"
    "  (select (i32.const 300000) (local.get $me) (call $is (i32.const 100)))))"
    "(func (export 'ortet_init') (result i32) (i32.const 0))"
    "(func (export 'ortet_eval') (param i32 i32)"
    " (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 16)))"
    " (i32.store (i32.const 44) (i32.const 0))"
    " (if (call $is (i32.const 108)) (then"
    "   (i64.store (i32.const 80) (i64.extend_i32_u (call $count)))"
    "   (i64.store (i32.const 88) (i64.const 1024))"
    "   (drop (call $rlimit (i32.const 0) (i32.const 7) (i32.const 80) (i32.const 96)))"
    "   (i32.store (i32.const 40) (i32.load (i32.const 96))))"
    "  (else (call $switch (select (call $count) (i32.const 1) (call $is (i32.const 110))))"
    "   (call $switch (i32.const 1)) (call $switch (i32.const 1))))"
    " (drop (call $write (i32.const 1) (i32.const 8) (i32.const 1) (i32.const 16)))"
    " (call $reply (i32.const 64) (i32.const 5))))";

static const char *folder;

#define ORDER(letter, count) \
    (&(ortet_request){sizeof(ortet_request), "wat", .input = {(char[]){letter, count}, 2}})

static void try_printing(ortet_sandbox *box, char letter, char count, uint8_t expected) {
    ortet_result *result = try_request(box, ORDER(letter, count));
    assert_int_equal(result->out.length, 1);
    assert_int_equal((uint8_t)result->out.data[0], expected);
    ortet_result_free(result);
}

static void stacks_and_limits(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL), *copy = NULL;
    ortet_snapshot *saved = NULL, *stored = NULL;
    ortet_buffer bytes;
    try_printing(box, 'r', 6, 3 * 5);
    try_printing(box, 'l', 9, 0);
    TRY(ortet_sandbox_snapshot(&saved, box, ERR));
    TRY(ortet_snapshot_to_bytes(&bytes, saved, NULL, ERR));
    TRY(ortet_snapshot_from_bytes(&stored, runtime, span_of(bytes), NULL, ERR));
    TRY(ortet_snapshot_fork(&copy, stored, NULL, ERR));
    try_printing(copy, 'l', 5, 9);
    ortet_buffer_free(&bytes);
    ortet_snapshot_free(saved);
    ortet_snapshot_free(stored);
    DO(ortet_sandbox_free(copy));
    DO(ortet_sandbox_free(box));
}

SWEEP(stacks_and_limits, folder)

static void assert_ends(ortet_sandbox *box, char letter, char count, const char *words) {
    ortet_result *result = NULL;
    OK(ortet_run(&result, box, ORDER(letter, count), ERR));
    assert_non_null(result->error);
    if (!strstr(result->error->message.data, words))
        fail_msg("%c %d: %s", letter, count, result->error->message.data);
    ortet_result_free(result);
    OK(ortet_run(&result, box, ORDER('r', ORTET_MOST_STACKS), ERR));
    assert_null(result->error);
    assert_int_equal((uint8_t)result->out.data[0], 3 * (ORTET_MOST_STACKS - 1));
    ortet_result_free(result);
}

static void a_misused_stack_ends_only_its_run(void **unused) {
    (void)unused;
    ortet_runtime *runtime = new_runtime(folder);
    ortet_limits limits = {sizeof limits, .memory = 24 << 20};
    ortet_sandbox *box =
        new_sandbox(runtime, &(ortet_options){sizeof(ortet_options), .limits = &limits});
    assert_ends(box, 'n', 0, "no stack");
    assert_ends(box, 'n', 2, "no stack");
    assert_ends(box, 'r', ORTET_MOST_STACKS + 1, "no stack");
    assert_ends(box, 't', 0, "unreachable");
    assert_ends(box, 'e', 0, "first stack");
    assert_ends(box, 'd', 9, "memory");
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
}

int main(void) {
    prepare_sweeps();
    folder = wat_guest(wat);
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_misused_stack_ends_only_its_run),
                                       cmocka_unit_test(faults_in_stacks_and_limits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
