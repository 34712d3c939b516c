/* Preparing modules, as guests and as plain ones. wasmtime's validator is the judge. */
#include "base/hash.h"
#include "engine/plain.h"
#include "engine/scan.h"
#include "harness.h"
#include "stored_support.h"
#include "wasm_groups.h"

static engine *guest_engine, *plain_engine;
static ortet_runtime *runtime;

static const char *const modules[] = {
    "(module (import 'a' 'b' (func (param i32))) (memory 1 2) (global (mut i32) (i32.const 1))"
    "(global f64 (f64.const 2)) (global (mut i64) (i64.add (i64.const 1) (i64.const -2)))"
    "(func $f (export 'f') (call 0 (global.get 0))) (start $f) (data (i32.const 9) 'text'))",

    "(module (memory 1) (table 1 funcref) (elem (i32.const 0) $f) (tag $t (param i32))"
    "(func $f (export 'f') (param i32) (result i32) (local i64 funcref)"
    " (block (block (br_table 0 1 (local.get 0)))) (drop (f32.const 1)) (drop (ref.func $f))"
    " (drop (select (result i32) (table.size) (memory.size) (i32.load offset=4 (i32.const 0))))"
    " (memory.copy (i32.const 0) (i32.const 1) (i32.const 2))"
    " (memory.fill (i32.const 0) (i32.const 1) (i32.const 2))"
    " (block (drop (block (result i32)"
    "  (try_table (catch $t 0) (catch_all 1) (throw $t (i32.const 1))) (i32.const 0))))"
    " (return_call_indirect (param i32) (result i32) (local.get 0) (i32.const 1))))",

    "(module (memory 1) (global v128 (v128.const i64x2 1 2))"
    "(func (export 'v') (param v128) (result i32)"
    " (v128.store8_lane 3 (i32.const 0) (v128.load32_zero (i32.const 0)))"
    " (drop (drop (i64.mul_wide_s (i64.const 1) (i64.const 2))))"
    " (i8x16.extract_lane_s 2 (i8x16.shuffle 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15"
    "  (local.get 0) (v128.load (i32.const 0))))))",

    "(module (import 'e' 'm' (memory 1)) (import 'e' 't' (table 1 2 funcref))"
    "(import 'e' 'x' (tag)) (import 'wasi_snapshot_preview1' 'proc_exit' (func (param i32)))"
    "(global (export 'g') (mut f32) (f32.const 1))"
    "(func $start (i32.store (i32.const 0) (i32.const 7))) (start $start)"
    "(func (export 'r') (param externref) (result externref) (local.get 0)) (data 'passive'))",

    "(module (import 'e' 'g' (global i32)) (memory i64 1) (data (i64.const 5) 'ab')"
    "(func (export '_initialize')) (func (export 'alloc') (param i32) (result i32) (local.get 0)))",

    "(module (rec (type $s (sub (struct (field (mut i8)) (field (ref null $a)))))"
    " (type $a (array i32))) (type (sub final $s (struct (field (mut i8)) (field (ref null $a)))))"
    "(func (export 'new') (result (ref $s)) (struct.new_default $s)))",

    "(module (type $t (func)) (memory 1) (table 2 funcref) (elem $e func $f) (data $d 'x')"
    "(func $g (param (ref null $t)) (block (call_ref $t (br_on_null 0 (local.get 0)))))"
    "(func $f (export 'f') (memory.init $d (i32.const 0) (i32.const 0) (i32.const 1))"
    " (table.init $e (i32.const 0) (i32.const 0) (i32.const 1))"
    " (drop (i32.atomic.load (i32.const 0)))))",

    "(module (memory 1) (memory 1) (data (memory 1) (i32.add (i32.const 1) (i32.const 2)) 'x')"
    "(global (mut funcref) (ref.null func)) (func (export 'f') (drop (i32.load 1 (i32.const "
    "0)))))"};

void fuzz_set_up(void) {
    OK(ortet__engine_new(&guest_engine, false, &(const import *){NULL}, ERR));
    OK(ortet__plain_engine_new(&plain_engine, false, ERR));
    runtime = fuzz_runtime(NULL, 0);
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        add_module(modules[i]);
}

/* A valid module may be refused for what it does, but is never malformed. */
static void check_refusal(const engine *judge, ortet_span wasm, const char *reason) {
    REQUIRE(!strstr(reason, "malformed") || ortet__validate(judge, wasm, NULL),
            "a valid module is refused: %s", reason);
}

/* A scanner that lost its place would miss a change of a table that follows a function's code. */
static void check_scanner(ortet_span wasm) {
    reader in = reader_of(wasm);
    (void)reader_take(&in, WASM_HEADER_SIZE);
    while (in.left) {
        uint8_t id = reader_u8(&in);
        reader body = reader_of(read_sized(&in));
        for (uint64_t left = id == SECTION_CODE ? ortet__read_leb(&body) : 0; left; left--) {
            ortet_span code = read_sized(&body);
            buffer longer = {0};
            ortet__buffer_add(&longer, code.data, code.length - 1);
            ortet__buffer_add(&longer, "\x26\x00\x0b", 3);
            const char *reason = ortet__scan_function(buffer_span(&longer));
            REQUIRE(reason && strstr(reason, "table"), "the scanner missed a table.set");
            ortet__buffer_free(&longer);
        }
    }
}

/* True if the original is valid. */
static bool check_rewriting(const engine *judge, ortet_span wasm, const prepared *made,
                            bool is_saveable) {
    const data_segment *segments = (const void *)made->segments.data;
    for (size_t i = 0; i < made->segments.length / sizeof *segments; i++) {
        ortet_span bytes = segments[i].bytes;
        assert_true(segments[i].address <= made->memory_size &&
                    bytes.length <= made->memory_size - segments[i].address);
        assert_true(!bytes.length || (bytes.data >= wasm.data &&
                                      bytes.data + bytes.length <= wasm.data + wasm.length));
    }
    if (ortet__validate(judge, wasm, NULL))
        return false;
    OK(ortet__validate(judge, buffer_span(&made->wasm), ERR));
    if (is_saveable)
        check_scanner(buffer_span(&made->wasm));
    return true;
}

static void prepare_as_guest(ortet_span wasm) {
    prepared made;
    if (tolerate(ortet__prepare(&made, wasm, ERR)))
        (void)check_rewriting(guest_engine, wasm, &made, true);
    else
        check_refusal(guest_engine, wasm, last_error.message);
    ortet__prepared_free(&made);
}

static void instantiate(ortet_span wasm) {
    ortet_module *module = NULL;
    ortet_instance *first = NULL, *second = NULL;
    ortet_instance_options options = {sizeof options,
                                      .sandbox = OPTIONS(.limits = LIMITS(.timeout = patience))};
    if (tolerate(ortet_module_new(&module, runtime, wasm,
                                  &(ortet_module_options){sizeof(ortet_module_options), NULL, true},
                                  ERR)) &&
        tolerate(ortet_instance_new(&first, module, &options, ERR)))
        (void)tolerate(ortet_instance_fork(&second, first, NULL, ERR));
    ortet_instance_free(second);
    ortet_instance_free(first);
    ortet_module_free(module);
}

static bool read_as_plain(ortet_span wasm) {
    plain_shape shape;
    bool is_read = tolerate(ortet__plain_read(&shape, wasm, ERR));
    if (!is_read || shape.unsaveable)
        check_refusal(plain_engine, wasm, is_read ? shape.unsaveable : last_error.message);
    bool is_valid =
        is_read && check_rewriting(plain_engine, wasm, &shape.module, !shape.unsaveable);
    for (uint32_t i = 0; is_valid && i < shape.export_count; i++)
        assert_ptr_equal(ortet__plain_export(&shape, shape.exports[i].shown.name),
                         &shape.exports[i]);
    ortet__plain_shape_free(&shape);
    return is_valid;
}

bool fuzz_one(ortet_span input) {
    enum { COMPILES_ONE_IN = 16 }; /* as that takes a hundred times as long as the rest */
    buffer wasm = unfold(input, frame_module);
    prepare_as_guest(buffer_span(&wasm));
    bool is_valid = read_as_plain(buffer_span(&wasm));
    if (is_valid && !(ortet__checksum(wasm.data, wasm.length, 0) % COMPILES_ONE_IN))
        instantiate(buffer_span(&wasm));
    ortet__buffer_free(&wasm);
    return is_valid;
}
