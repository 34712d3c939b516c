/* A plain module's signal-free variant, against its usual one. Which of them a call gets follows
 * from the clock, so these tests set the counts themselves. */
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "module/instance.h"
#include "support.h"

static const char text[] =
    "(module (memory 1 3) (global $count (mut i64) (i64.const 0)) (tag $oops)"
    " (type $unary (func (param i32) (result i32)))"
    " (table $other 1 funcref) (table $own 4 funcref)"
    " (elem (table $own) (i32.const 0) func $count $divide $nothing)"
    " (func $nothing)"
    " (func $count (export \"count\") (param i32) (result i32)"
    "  (global.set $count (i64.add (global.get $count) (i64.const 1)))"
    "  (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (local.get 0)))"
    "  (i32.add (i32.wrap_i64 (global.get $count)) (i32.load (i32.const 8))))"
    " (func $divide (export \"divide\") (param i32) (result i32)"
    "  (i32.div_s (i32.const 0x80000000) (local.get 0)))"
    " (func (export \"load\") (param i32) (result i32) (i32.load offset=2 (local.get 0)))"
    " (func (export \"far\") (param i32) (result i32) (i32.load offset=4294967295 (local.get 0)))"
    " (func (export \"fill\") (param i32) (result i32)"
    "  (memory.fill (local.get 0) (i32.const 7) (i32.const 4)) (i32.const 0))"
    " (func (export \"grow\") (param i32) (result i32) (memory.grow (local.get 0)))"
    " (func (export \"pick\") (param i32) (result i32) (local f64 v128)"
    "  (call_indirect $own (type $unary) (i32.const 5) (local.get 0)))"
    " (func (export \"tail\") (param i32) (result i32)"
    "  (return_call_indirect $own (type $unary) (i32.const 0) (local.get 0)))"
    " (func (export \"null\") (param i32) (result i32) (ref.is_null (table.get $own (local.get "
    "0))))"
    " (func (export \"throw\") (param i32) (result i32)"
    "  (block $caught (try_table (catch $oops $caught) (throw $oops)))"
    "  (if (local.get 0) (then unreachable)) (throw $oops))"
    " (func $dive (export \"dive\") (param i32) (result i32)"
    "  (i32.add (call $dive (local.get 0)) (i32.const 1)))"
    " (func (export \"spin\") (param i32) (result i32) (loop $again (br $again)) (i32.const 0)))";

static ortet_module *new_module(ortet_runtime *runtime) {
    ortet_module *module = NULL;
    OK(ortet_module_new(&module, runtime, ortet_text(text), NULL, ERR));
    return module;
}

static const plain_function *export_of(const ortet_instance *inst, const char *name) {
    return ortet__plain_export(&inst->module->shape, name);
}

typedef struct outcome {
    ortet_error err;
    ortet_value value;
} outcome;

static outcome call_in(plain_kind kind, ortet_instance *inst, const char *name, int32_t argument) {
    const plain_function *function = export_of(inst, name);
    inst->module->variant.export_gains[function->index] = kind == PLAIN_SIGNAL_FREE;
    inst->gain = INT64_MAX / 2;
    outcome got = {0};
    (void)ortet_instance_call(&got.value, inst, &function->shown,
                              &(ortet_value){ORTET_INT, 0, {.integer = argument}}, 1, &got.err);
    assert_int_equal(inst->kind, kind);
    return got;
}

static void an_instance_that_moves_gives_the_same_answers_and_traps(void **state) {
    static const char *const names[] = {"count", "divide", "load", "far",  "fill",
                                        "grow",  "pick",   "tail", "null", "throw"};
    static const int32_t arguments[] = {0,  1,     2,     3,     4,      5,
                                        -1, 65530, 65531, 65533, 196602, INT32_MIN};
    ortet_module *module = new_module(*state);
    ortet_instance *still = NULL, *moving = NULL;
    OK(ortet__module_program(&(program *){0}, module, PLAIN_SIGNAL_FREE, ERR));
    OK(ortet_instance_new(&still, module, NULL, ERR));
    OK(ortet_instance_new(&moving, module, NULL, ERR));
    uint64_t seed = 3;
    int traps = 0;
    for (int round = 0; round < 600; round++) {
        const char *name = round % 300 ? names[next_random(&seed, COUNT_OF(names))] : "dive";
        int32_t argument = arguments[next_random(&seed, COUNT_OF(arguments))];
        plain_kind kind = round % 7 == 6 ? PLAIN_USUAL : PLAIN_SIGNAL_FREE;
        outcome wanted = call_in(PLAIN_USUAL, still, name, argument),
                got = call_in(kind, moving, name, argument);
        assert_string_equal(got.err.message, wanted.err.message);
        assert_int_equal(got.value.as.integer, wanted.value.as.integer);
        traps += got.err.status == ORTET_TRAP;
    }
    assert_in_range(traps, 100, 500);
    assert_int_equal(ortet_instance_memory_size(moving), 3 << 16);
    ortet_instance_free(still);
    ortet_instance_free(moving);
    ortet_module_free(module);
}

static void end_process(int number) {
    _exit(number);
}

static void signal_free_code_needs_no_handler_and_still_stops(void **state) {
    static const int numbers[] = {SIGSEGV, SIGILL, SIGFPE};
    static const char *const names[] = {"far", "throw", "divide", "dive", "pick"};
    ortet_module *module = new_module(*state);
    ortet_instance *inst = NULL;
    ortet_limits limits = {.size = sizeof limits, .timeout = 60};
    ortet_options outer = {.size = sizeof outer, .limits = &limits};
    ortet_instance_options options = {.size = sizeof options, .sandbox = &outer};
    OK(ortet__module_program(&(program *){0}, module, PLAIN_SIGNAL_FREE, ERR));
    OK(ortet_instance_new(&inst, module, &options, ERR));
    (void)call_in(PLAIN_SIGNAL_FREE, inst, "count", 0);
    struct sigaction before[COUNT_OF(numbers)], now;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_false(
            sigaction(numbers[i], &(struct sigaction){.sa_handler = end_process}, &before[i]));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(call_in(PLAIN_SIGNAL_FREE, inst, names[i], -1).err.status, ORTET_TRAP);
    assert_false(sigaction(SIGSEGV, NULL, &now));
    assert_true(now.sa_handler == end_process);
    assert_int_equal(call_in(PLAIN_USUAL, inst, "far", -1).err.status, ORTET_TRAP);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_false(sigaction(numbers[i], &before[i], NULL));
    ortet_instance_free(inst);

    limits.timeout = 0.02;
    OK(ortet_instance_new(&inst, module, &options, ERR));
    assert_int_equal(call_in(PLAIN_SIGNAL_FREE, inst, "spin", 0).err.status, ORTET_TIMEOUT);
    ortet_instance_free(inst);
    ortet_module_free(module);
}

/* As a call that took so long, and made so many callbacks. */
static void pretend(ortet_instance *inst, const char *name, uint64_t time, uint64_t callbacks) {
    ortet__variant_choose(inst, export_of(inst, name));
    inst->call = (instance_call){.began = clock_now() - time, .callbacks = callbacks};
    ortet__variant_count(inst, export_of(inst, name));
}

static void only_exports_whose_checks_cost_most_get_the_variant(void **state) {
    enum { MANY = 100000000 };
    ortet_module *module = new_module(*state);
    ortet_instance *inst = NULL;
    OK(ortet_instance_new(&inst, module, NULL, ERR));
    for (int i = 0; i < 100; i++)
        pretend(inst, "load", SECOND, 0);
    assert_int_equal(module->variant.asked_in, 0);
    for (uint64_t end = clock_now() + 120 * SECOND; inst->kind == PLAIN_USUAL; usleep(100)) {
        REQUIRE(clock_now() < end, "the variant was never built");
        pretend(inst, "count", 0, MANY);
    }
    pretend(inst, "load", SECOND, 0);
    assert_int_equal(inst->kind, PLAIN_USUAL);
    pretend(inst, "count", 0, MANY);
    pretend(inst, "count", 0, MANY);
    ortet_instance_free(inst);
    OK(ortet_instance_new(&inst, module, NULL, ERR));
    assert_int_equal(inst->kind, PLAIN_SIGNAL_FREE);
    pretend(inst, "count", SECOND, 0);
    pretend(inst, "count", SECOND, 0);
    assert_int_equal(inst->kind, PLAIN_USUAL);
    ortet_instance_free(inst);
    ortet_module_free(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_instance_that_moves_gives_the_same_answers_and_traps),
        cmocka_unit_test(signal_free_code_needs_no_handler_and_still_stops),
        cmocka_unit_test(only_exports_whose_checks_cost_most_get_the_variant)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
