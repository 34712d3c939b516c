/* Plain modules from C, beside wasmtime's own C API with its default settings, which have no time
 * or memory limit. Prints a Markdown table. */
#include "bench.h"

#include <string.h>
#include <wasmtime.h>

/* The second has what a compiler gives any module: a table, data, and a stack in memory. */
#define ADD \
    "(func (export \"add\") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))"
static const char bare[] = "(module " ADD ")";
static const char usual[] =
    "(module (memory 17) (global $stack (mut i32) (i32.const 1048576)) (table 8 funcref)"
    " (data (i32.const 1048576) \"\\00\\00\\00\\00 and some text\")"
    " (func (export \"add\") (param i32 i32) (result i32)"
    "  (i32.store (i32.sub (global.get $stack) (i32.const 4)) (i32.add (local.get 0) (local.get "
    "1)))"
    "  (i32.add (i32.load (i32.sub (global.get $stack) (i32.const 4))) (i32.load (global.get "
    "$stack)))))";
/* It computes for a while: a sieve of the numbers below 2^18. */
static const char sieve[] =
    "(module (memory 4) (func (export \"add\") (param i32 i32) (result i32) (local $n i32) (local "
    "$m i32)"
    " (memory.fill (i32.const 0) (i32.const 0) (i32.const 262144)) (local.set $n (i32.const 2))"
    " (loop $numbers (if (i32.eqz (i32.load8_u (local.get $n))) (then (local.set $m (local.get $n))"
    "   (loop $multiples (i32.store8 (local.get $m) (i32.const 1)) (br_if $multiples (i32.lt_u"
    "    (local.tee $m (i32.add (local.get $m) (local.get $n))) (i32.const 262144))))))"
    "  (br_if $numbers (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const "
    "262144))))"
    " (i32.add (local.get 0) (local.get 1))))";

struct subject {
    int repeats;
    ortet_module *module;
    const ortet_function *add;
    ortet_instance *live;

    wasm_engine_t *engine;
    wasmtime_module_t *their_module;
    wasmtime_store_t *their_live;
    wasmtime_func_t their_add;
};

static void our_add(ortet_instance *instance, const ortet_function *add) {
    ortet_value args[] = {{ORTET_INT, 0, {.integer = 2}}, {ORTET_INT, 0, {.integer = 40}}}, sum;
    check(ortet_instance_call(&sum, instance, add, args, 2, &err));
    require(sum.as.integer == 42, "wrong answer");
}

static void our_calls(const subject *of) {
    for (int i = 0; i < of->repeats; i++)
        our_add(of->live, of->add);
}

static void our_instance(const subject *of) {
    ortet_instance *instance;
    check(ortet_instance_new(&instance, of->module, NULL, &err));
    our_add(instance, of->add);
    ortet_instance_free(instance);
}

static void their_add(wasmtime_store_t *store, const wasmtime_func_t *add) {
    wasmtime_val_t args[] = {{WASMTIME_I32, {.i32 = 2}}, {WASMTIME_I32, {.i32 = 40}}}, sum;
    wasm_trap_t *trap = NULL;
    require(!wasmtime_func_call(wasmtime_store_context(store), add, args, 2, &sum, 1, &trap) &&
                !trap && sum.of.i32 == 42,
            "wrong answer");
}

static void their_calls(const subject *of) {
    for (int i = 0; i < of->repeats; i++)
        their_add(of->their_live, &of->their_add);
}

static wasmtime_store_t *their_start(wasmtime_func_t *add, const subject *of) {
    wasmtime_store_t *store = wasmtime_store_new(of->engine, NULL, NULL);
    wasmtime_context_t *context = wasmtime_store_context(store);
    wasmtime_instance_t instance;
    wasmtime_extern_t found;
    wasm_trap_t *trap = NULL;
    require(!wasmtime_instance_new(context, of->their_module, NULL, 0, &instance, &trap) && !trap &&
                wasmtime_instance_export_get(context, &instance, "add", 3, &found),
            "wasmtime cannot start the module");
    *add = found.of.func;
    return store;
}

static void their_instance(const subject *of) {
    wasmtime_func_t add;
    wasmtime_store_t *store = their_start(&add, of);
    their_add(store, &add);
    wasmtime_store_delete(store);
}

static subject set_up(ortet_runtime *runtime, const char *text, int repeats) {
    subject made = {.repeats = repeats, .engine = wasm_engine_new()};
    check(ortet_module_new(&made.module, runtime, ortet_text(text), NULL, &err));
    check(ortet_module_function(&made.add, made.module, "add", &err));
    check(ortet_instance_new(&made.live, made.module, NULL, &err));
    wasm_byte_vec_t wasm;
    require(
        !wasmtime_wat2wasm(text, strlen(text), &wasm) &&
            !wasmtime_module_new(made.engine, (uint8_t *)wasm.data, wasm.size, &made.their_module),
        "wasmtime cannot compile the module");
    wasm_byte_vec_delete(&wasm);
    made.their_live = their_start(&made.their_add, &made);
    return made;
}

static void tear_down(subject *of) {
    ortet_instance_free(of->live);
    ortet_module_free(of->module);
    wasmtime_store_delete(of->their_live);
    wasmtime_module_delete(of->their_module);
    wasm_engine_delete(of->engine);
}

int main(void) {
    static const struct {
        const char *title, *text;
        int repeats; /* of a call, which may be shorter than a look at the clock; or 0 */
    } rows[] = {{"a call", bare, 1000},
                {"a call that uses memory", usual, 1000},
                {"a call that computes", sieve, 1},
                {"new instance, call, free", usual, 0},
                {"the same with no memory", bare, 0}};
    ortet_runtime *runtime;
    check(ortet_runtime_new(&runtime, NULL, &err));
    puts("| job | Ortet, wall / CPU | wasmtime | times faster |\n| --- | --- | --- | --- |");
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        subject of = set_up(runtime, rows[i].text, rows[i].repeats);
        cost ours = measure(of.repeats ? our_calls : our_instance, &of);
        cost theirs = measure(of.repeats ? their_calls : their_instance, &of);
        double each = of.repeats ? of.repeats : 1;
        printf("| %s | %.3g / %.3g µs | %.3g / %.3g µs | %.2fx / %.2fx |\n", rows[i].title,
               ours.wall / each, ours.cpu / each, theirs.wall / each, theirs.cpu / each,
               theirs.wall / ours.wall, theirs.cpu / ours.cpu);
        tear_down(&of);
    }
    ortet_runtime_free(runtime);
    return 0;
}
