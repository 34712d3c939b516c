/* The border with wasmtime: its version, and what is copied into a guest's memory. */
#include <dlfcn.h>

#include "engine/release.h"
#include "kernel/private.h"
#include "sandbox/private.h"
#include "stored_support.h"

static bool feigns_another_release;

/* It stands before the library's own, and can make that pass for another major version. */
wasmtime_error_t *wasmtime_module_serialize(const wasmtime_module_t *module, wasm_byte_vec_t *ret) {
    wasmtime_error_t *(*real)(const wasmtime_module_t *, wasm_byte_vec_t *) = NULL;
    void *symbol = dlsym(RTLD_NEXT, "wasmtime_module_serialize");
    memcpy((void *)&real, (const void *)&symbol, sizeof symbol);
    wasmtime_error_t *error = real(module, ret);
    if (!error && feigns_another_release)
        memcpy(ret->data + 66, (char[]){'1', '7'}, 2);
    return error;
}

static void another_release_of_wasmtime_is_refused(void **state) {
    (void)state;
    const char *refusal = "built for wasmtime " WASMTIME_VERSION ", but has loaded wasmtime 17";
    ortet_runtime *runtime = new_runtime(tally_guest(31));
    ortet_module *module = NULL;
    feigns_another_release = true;
    assert_fails(ortet_runtime_prepare(runtime, "wat", NULL, ERR), ORTET_SYSTEM, refusal);
    assert_fails(ortet_module_new(&module, runtime, ortet_text("(module)"), NULL, ERR),
                 ORTET_SYSTEM, refusal);
    feigns_another_release = false;
    OK(ortet_runtime_prepare(runtime, "wat", NULL, ERR));
    ortet_runtime_free(runtime);
}

static void an_allocator_may_grow_memory_inside_an_import(void **state) {
    static const char text[] =
        "(module (import \"ortet\" \"get\" (func $get (param i32 i32) (result i64)))"
        " (memory 1) (data (i32.const 0) \"key\")"
        " (func (export \"alloc\") (param i32) (result i32)"
        "  (i32.shl (memory.grow (i32.const 1)) (i32.const 16)))"
        " (func (export \"fetch\") (result i64) (call $get (i32.const 0) (i32.const 3))))";
    ortet_store *store = NULL;
    ortet_module *module = NULL;
    ortet_instance *inst = NULL;
    const ortet_function *fetch = NULL;
    ortet_value result;
    char copied[6] = "";
    OK(ortet_store_new_memory(&store, 0, ERR));
    OK(ortet_store_put(store, "key", ortet_text("value"), ERR));
    OK(ortet_module_new(&module, *state, ortet_text(text), NULL, ERR));
    ortet_instance_options options = {
        sizeof options, .sandbox = OPTIONS(.store = store, .limits = LIMITS(.timeout = 120))};
    OK(ortet_instance_new(&inst, module, &options, ERR));
    OK(ortet_module_function(&fetch, module, "fetch", ERR));
    OK(ortet_instance_call(&result, inst, fetch, NULL, 0, ERR));
    OK(ortet_instance_read(copied, inst, 1 << 16, 5, ERR));
    assert_string_equal(copied, "value");
    ortet_instance_free(inst);
    ortet_module_free(module);
    ortet_store_free(store);
}

/* `make valgrind` also runs this with a byte that is not defined, which must be reported. */
static bool gives_a_stray_byte;

static void all_that_reaches_a_guest_is_defined(void **state) {
    const char *folder = temporary_folder();
    write_host_file(path_in(folder, "a"), ortet_text("text"));
    assert_false(symlink("a", path_in(folder, "l")));
    const ortet_mount *shown =
        &(ortet_mount){sizeof *shown, folder, NULL, "/m", ORTET_MOUNT_OVERLAY};
    ortet_value *env = json("{'A':'b'}"), *inputs = json("{'x':[1,2.5,null,true,{'k':'v'}]}");
    ortet_store *store = NULL;
    OK(ortet_store_new_memory(&store, 0, ERR));
    ortet_sandbox *box =
        sandbox_with(*state, OPTIONS(.env = env, .grants = grants_for(NULL, NULL), .store = store,
                                     .mounts = &shown, .mount_count = 1));
    char *input = malloc(2);
    REQUIRE(input, "out of memory");
    memset(input, 'i', gives_a_stray_byte ? 1 : 2);
    ortet_request request = {
        sizeof request,
        "js",
        ortet_text("var fs = require('fs'); store.put('k', 'v');"
                   "var kept = [fs.readFileSync(0), await tools.look({x}), store.get('k'),"
                   " store.list(''), await tools.absent().catch(error => error), process.env.A,"
                   " fs.readdirSync('/m'), fs.statSync('/m/a'), fs.readlinkSync('/m/l'),"
                   " fs.readFileSync('/m/l'), process.cwd(), Math.random(), Date.now()];"
                   "kept.length"),
        {input, 2},
        inputs,
        .timeout = 600};
    ortet_result *result = NULL;
    OK(ortet_run(&result, box, &request, ERR));
    REQUIRE(result->ok, "%s", result->error->report.data);
    assert_int_equal(result->value->as.integer, 13);
    assert_defined(box->kernel->bodies->memory->memory, box->kernel->bodies->memory->size);
    free(input);
    ortet_result_free(result);
    ortet_value_free(env);
    ortet_value_free(inputs);
    ortet_sandbox_free(box);
    ortet_store_free(store);
}

int main(int count, char **arguments) {
    gives_a_stray_byte = count > 1 && !strcmp(arguments[1], "stray");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_release_of_wasmtime_is_refused),
        cmocka_unit_test(an_allocator_may_grow_memory_inside_an_import),
        cmocka_unit_test(all_that_reaches_a_guest_is_defined)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
