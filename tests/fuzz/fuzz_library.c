/* Converting side modules, as from a wheel. wasmtime's validator is the judge of the output. */
#include "engine/side/link.h"
#include "engine/side/module.h"
#include "wasm_groups.h"

static engine *judge;

#define SHARED                                                                               \
    "(import 'env' 'memory' (memory 1)) (import 'env' '__indirect_function_table' (table 0 " \
    "funcref)) (import 'env' '__stack_pointer' (global $sp (mut i32)))"                      \
    "(import 'env' '__memory_base' (global $memory i32))"                                    \
    "(import 'env' '__table_base' (global $table i32))"                                      \
    "(import 'env' '__cpp_exception' (tag $cxx (param i32)))"                                \
    "(import 'env' '__c_longjmp' (tag $jump (param i32)))"

static const char *const modules[] = {
    "(module (@dylink.0 (mem-info (memory 9 2) (table 2 0)) (needed 'a.so' 'b.so')"
    " (import-info 'env' 'weak' binding-weak) (runtime-path '$ORIGIN'))" SHARED
    "(import 'env' 'weak' (func $weak (param i32 f64) (result i64)))"
    "(import 'GOT.mem' 'datum' (global $datum (mut i32)))"
    "(import 'GOT.func' 'function' (global $function (mut i32)))"
    "(global (export 'own') i32 (i32.const 4)) (global $word (mut i32) (global.get $table))"
    "(global (mut i32) (i32.add (global.get $memory) (i32.const 8)))"
    "(func $start (global.set $word (global.get $datum)) (global.set $sp (global.get $function)))"
    "(func $f (export 'PyInit_f') (param i32) (result i64) (local f32 i64)"
    " (drop (call $weak (global.get 5) (f64.const 1))) (call $start)"
    " (return_call $weak (local.get 0) (f64.const 2)))"
    "(func (export '__wasm_call_ctors')) (start $start)"
    "(elem (global.get $table) $f $weak) (data (global.get $memory) 'text'))",

    "(module (@dylink.0 (mem-info))" SHARED "(func (param i32) (result i32)"
    " try (result i32) try try local.get 0 throw $cxx delegate 1"
    "  catch $jump drop try rethrow 1 catch_all rethrow 0 end end i32.const 1"
    " catch $cxx block local.get 0 br_table 0 0 end loop local.get 0 br_if 0 end"
    " catch_all try local.get 0 if br 1 else rethrow 2 end delegate 1 i32.const 2 end))",

    "(module (@dylink.0 (mem-info))" SHARED "(func (param v128) (result i32)"
    " (block (drop (block (result i32)"
    "  (try_table (catch $cxx 0) (catch_all 1) (throw $jump (i32.const 1))) (i32.const 0))))"
    " (memory.copy (i32.const 0) (i32.const 1) (i32.load offset=4 (global.get $memory)))"
    " (call_indirect (result i32) (i8x16.extract_lane_s 2 (local.get 0)))))"};

void fuzz_set_up(void) {
    OK(ortet__engine_new(&judge, false, &(const import *){NULL}, ERR));
    for (size_t i = 0; i < COUNT_OF(modules); i++)
        add_module(modules[i]);
}

/* The guest's loader takes all of this on trust. */
static void check_description(ortet_span description) {
    library_view view = library_view_of(description);
    const ortet_library *is = view.is;
    uint64_t size = ortet_library_names(is) + is->names_size;
    assert_true(size <= description.length);
    assert_int_equal(is->memory_size, is->offset_table + 4 * (uint64_t)is->imports);
    assert_int_equal(view.imports[0].kind, ORTET_SYMBOL_HANDLER);
    for (uint64_t i = 0; i < ortet_library_symbols(is); i++) {
        const ortet_symbol *each = &view.imports[i];
        bool is_export = each >= view.exports && each < view.needed;
        assert_true(each->name < is->names_size && each->kind <= ORTET_SYMBOL_HANDLER);
        assert_non_null(memchr(view.names + each->name, 0, is->names_size - each->name));
        if (is_export && each > view.exports)
            assert_true(strcmp(view.names + each[-1].name, view.names + each->name) <= 0);
        if (is_export ? each->kind == ORTET_SYMBOL_FUNCTION
                      : i < is->imports && each->kind == ORTET_SYMBOL_CALLED)
            assert_true(each->value < is->slots);
    }
    const ortet_segment *segments = (const void *)(view.imports + ortet_library_symbols(is));
    for (uint32_t i = 0; i < is->segments; size += segments[i++].size)
        assert_true((uint64_t)segments[i].offset + segments[i].size <= is->offset_table);
    assert_int_equal(size, description.length);
    for (size_t i = 0; i < COUNT_OF(is->initializers); i++)
        assert_true(is->initializers[i] < is->slots || is->initializers[i] == ORTET_NO_SLOT);
}

/* It must hold no state, and change no table. */
static void check_code(ortet_span wasm) {
    static const uint8_t ids[] = {SECTION_TYPE, SECTION_IMPORT, SECTION_FUNCTION, SECTION_ELEMENT,
                                  SECTION_CODE};
    reader in = reader_of(wasm), body = in;
    (void)reader_take(&in, WASM_HEADER_SIZE);
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        assert_int_equal(reader_u8(&in), ids[i]);
        body = reader_of(read_sized(&in));
    }
    assert_int_equal(in.left, 0);
    for (uint64_t left = ortet__read_leb(&body); left; left--)
        assert_null(ortet__scan_function(read_sized(&body)));
}

bool fuzz_one(ortet_span input) {
    enum { MOST_GROWTH = 256, SLACK = 1024 };
    buffer wasm = unfold(input, frame_module), description = {0}, code = {0};
    bool is_valid =
        tolerate(ortet__side_module_convert(&description, &code, buffer_span(&wasm), ERR));
    if (is_valid) {
        check_description(buffer_span(&description));
        assert_true(description.length + code.length <= MOST_GROWTH * wasm.length + SLACK);
        is_valid = tolerate(ortet__validate(judge, buffer_span(&code), ERR));
    }
    if (is_valid)
        check_code(buffer_span(&code));
    ortet__buffer_free(&wasm);
    ortet__buffer_free(&description);
    ortet__buffer_free(&code);
    return is_valid;
}
