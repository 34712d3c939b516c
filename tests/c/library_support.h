/* A tiny guest that loads native libraries, and a wheel for it. */
#ifndef ORTET_TESTS_LIBRARY_SUPPORT_H
#define ORTET_TESTS_LIBRARY_SUPPORT_H

#include "stored_support.h"

#define COUNTER_PATH "/opt/packages/counter.so"
#define COUNTER_WHEEL "counter-1-py3-none-any.whl"

/* Its language is python, and its code a path. It opens that library, links it unless it has one,
 * and replies with what the first function returns; or with the errno of the opening, negated. The
 * codes r, l and t call ortet_library_read, _link and _trap with what is not there. */
static inline const char *loading_guest(void) {
    const char *folder = wat_guest(
        "(module (import 'ortet' 'take' (func $take (param i32 i32)))"
        "(import 'ortet' 'reply' (func $reply (param i32 i32)))"
        "(import 'ortet' 'library_open' (func $open (param i32 i32) (result i32)))"
        "(import 'ortet' 'library_read' (func $read (param i32 i32 i32 i32)))"
        "(import 'ortet' 'library_link' (func $link (param i32 i32) (result i32)))"
        "(import 'ortet' 'library_trap' (func $trap (param i32 i32)))"
        "(memory (export 'memory') 1) (table (export '__indirect_function_table') 1 funcref)"
        "(global $stack (mut i32) (i32.const 0)) (global $slot (mut i32) (i32.const 0))"
        "(data (i32.const 16) 'M\\01\\00\\00\\00S\\05\\00\\00\\00value\\00I')"
        "(func (export 'ortet_init') (result i32) (i32.const 0))"
        "(func $is (param i32) (result i32) (i32.eq (i32.load8_u (i32.const 1044)) (local.get 0)))"
        "(func $run (result i32) (local $number i32)"
        " (if (call $is (i32.const 114))"
        "  (then (call $read (i32.const 0) (i32.const -1) (i32.const 0) (i32.const 2))))"
        " (if (call $is (i32.const 116)) (then (call $trap (i32.const -1) (i32.const 9))))"
        " (if (call $is (i32.const 108)) (then (return (call $link (i32.const 0) (i32.const 0)))))"
        " (local.set $number (call $open (i32.const 1044) (i32.load (i32.const 1040))))"
        " (if (i32.lt_s (local.get $number) (i32.const 0)) (then (return (local.get $number))))"
        " (if (i32.eqz (global.get $slot))"
        "  (then (global.set $slot (call $link (local.get $number) (i32.const 512)))))"
        " (call_indirect (result i32) (global.get $slot)))"
        "(func (export 'ortet_eval') (param i32 i32) (call $take (i32.const 1024) (local.get 0))"
        " (i64.store (i32.const 33) (i64.extend_i32_s (call $run)))"
        " (call $reply (i32.const 16) (i32.const 25))))");
    write_host_file(path_in(folder, "guest.json"),
                    ortet_text("{\"abi\": 1, \"name\": \"python\", \"module\": \"guest.wasm\","
                               "\"extension_suffixes\": [\".so\"]}"));
    return folder;
}

/* A folder with counter.so, whose function counts by `step`, and with a wheel of that. */
static inline const char *counter_folder(int step) {
    buffer text = {0};
    const char *folder = temporary_folder();
    ortet__buffer_format(
        &text,
        "(module (@dylink.0 (mem-info)) (global $n (mut i32) (i32.const 0))"
        "(func (export 'next') (result i32)"
        " (global.set $n (i32.add (global.get $n) (i32.const %d))) (global.get $n)))",
        step);
    buffer wasm = assemble(text.data);
    write_host_file(path_in(folder, "counter.so"), buffer_span(&wasm));
    ortet__buffer_cut(&text, 0);
    ortet__buffer_format(&text, "cd %s && python3 -m zipfile -c " COUNTER_WHEEL " counter.so",
                         folder);
    assert_int_equal(system(text.data), 0); // NOLINT(cert-env33-c, bugprone-command-processor)
    ortet__buffer_free(&text);
    ortet__buffer_free(&wasm);
    return folder;
}

#endif
