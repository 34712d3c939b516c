/* Plain modules and object stores through the C API. The Python tests have the many cases. */
#include "support.h"

#include <errno.h>
#include <pthread.h>
#include <ucontext.h>

#include "store/s3_text.h"

#define INT(number) ((ortet_value){ORTET_INT, 0, {.integer = (number)}})

static const char everything[] =
    "(module (import \"env\" \"hook\" (func $hook (param i32) (result i32)))"
    " (import \"ortet\" \"get\" (func $get (param i32 i32) (result i64)))"
    " (import \"ortet\" \"put\" (func $put (param i32 i32 i32 i32) (result i32)))"
    " (import \"ortet\" \"list\" (func $list (param i32 i32) (result i64)))"
    " (import \"wasi_snapshot_preview1\" \"fd_write\""
    "  (func $write (param i32 i32 i32 i32) (result i32)))"
    " (memory 1) (data (i32.const 0) \"key\") (data (i32.const 16) \"\\00\\00\\00\\00\\03\")"
    " (global $count (mut i32) (i32.const 0)) (table 1 funcref) (elem (i32.const 0) $bump)"
    " (func $bump (export \"bump\") (result i32)"
    "  (global.set $count (i32.add (global.get $count) (i32.const 1))) (global.get $count))"
    " (func $start (drop (call $bump))) (start $start)"
    " (func (export \"alloc\") (param i32) (result i32) (i32.const 64))"
    " (func (export \"hook\") (param i32) (result i32) (call $hook (local.get 0)))"
    " (func $dive (export \"dive\") (call $dive))"
    " (func (export \"spin\") (loop (br 0)))"
    " (func (export \"_start\")"
    "  (drop (call $put (i32.const 0) (i32.const 3) (i32.const 0) (i32.const 2)))"
    "  (drop (call $list (i32.const 0) (i32.const 0)))"
    "  (i32.store (i32.const 20) (i32.wrap_i64 (call $get (i32.const 0) (i32.const 3))))"
    "  (drop (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 24)))))";

typedef struct fixture {
    ortet_module *module;
    ortet_store *store;
    ortet_limits limits;
    ortet_options sandbox;
    ortet_import hook;
    const ortet_import *imports[1];
    ortet_instance_options options;
    const char *stack; /* an address on the stack of the last hook */
} fixture;

static ortet_status call(ortet_value *result, ortet_instance *inst, const fixture *with,
                         const char *name, const ortet_value *arg) {
    const ortet_function *function;
    ortet_status status = ortet_module_function(&function, with->module, name, ERR);
    return status ? status : ortet_instance_call(result, inst, function, arg, arg != NULL, ERR);
}

enum { HOOK_BUMPS, HOOK_FAILS, HOOK_FREES, HOOK_DIVES, HOOK_DIVES_IN_A_COROUTINE };

static struct {
    ortet_instance *inst;
    const fixture *with;
    ortet_status status;
} coroutine;

static void dive(void) {
    coroutine.status = call(NULL, coroutine.inst, coroutine.with, "dive", NULL);
}

static ortet_status dive_in_a_coroutine(ortet_instance *inst, const fixture *with) {
    static char stack[256 << 10];
    ucontext_t here, there;
    coroutine.inst = inst;
    coroutine.with = with;
    assert_false(getcontext(&there));
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    there.uc_link = &here;
    makecontext(&there, dive, 0);
    assert_false(swapcontext(&here, &there));
    return coroutine.status;
}

static bool hook(ortet_value *results, ortet_instance *inst, const ortet_function *function,
                 const ortet_value *args, ortet_error *err, void *user) {
    (void)function;
    fixture *with = user;
    with->stack = __builtin_frame_address(0);
    results[0] = INT(0);
    if (args[0].as.integer == HOOK_FREES)
        ortet_instance_free(inst);
    else if (args[0].as.integer == HOOK_FAILS)
        strcpy(err->message, "as asked");
    else if (args[0].as.integer == HOOK_DIVES)
        results[0] = INT(call(NULL, inst, with, "dive", NULL));
    else if (args[0].as.integer == HOOK_DIVES_IN_A_COROUTINE)
        results[0] = INT(dive_in_a_coroutine(inst, with));
    else
        return !call(results, inst, with, "bump", NULL);
    return args[0].as.integer != HOOK_FAILS;
}

static ortet_status set_up(fixture *out, ortet_runtime *runtime) {
    *out = (fixture){.limits = {.size = sizeof out->limits, .timeout = 120},
                     .sandbox = {.size = sizeof out->sandbox, .limits = &out->limits},
                     .hook = {sizeof out->hook, "env", "hook", "i", "i", hook, out},
                     .imports = {&out->hook},
                     .options = {.size = sizeof out->options,
                                 .sandbox = &out->sandbox,
                                 .imports = out->imports,
                                 .import_count = 1}};
    ortet_status status = ortet_store_new_memory(&out->store, 0, ERR);
    out->sandbox.store = out->store;
    return status ? status
                  : ortet_module_new(&out->module, runtime, ortet_text(everything), NULL, ERR);
}

static void tear_down(fixture *self) {
    ortet_module_free(self->module);
    ortet_store_free(self->store);
}

static void imports_nest_fail_and_may_free_their_instance(void **state) {
    fixture with;
    ortet_instance *inst;
    ortet_value result;
    OK(set_up(&with, *state));
    OK(ortet_instance_new(&inst, with.module, &with.options, ERR));
    OK(call(&result, inst, &with, "hook", &INT(HOOK_BUMPS)));
    assert_int_equal(result.as.integer, 2);
    OK(call(&result, inst, &with, "hook", &INT(HOOK_DIVES_IN_A_COROUTINE)));
    assert_int_equal(result.as.integer, ORTET_INVALID);
    assert_fails(call(&result, inst, &with, "hook", &INT(HOOK_FAILS)), ORTET_TRAP,
                 "the import env.hook failed: as asked");
    assert_fails(call(NULL, inst, &with, "bump", NULL), ORTET_INVALID, "results are NULL");
    assert_fails(
        ortet_instance_call(&result, inst, ortet_module_import(with.module, 0), &INT(0), 1, ERR),
        ORTET_INVALID, "not an export");
    assert_fails(call(&result, inst, &with, "hook", &INT(HOOK_FREES)), ORTET_INTERRUPTED,
                 "interrupted");
    with.hook.parameters = "I";
    assert_fails(ortet_instance_new(&inst, with.module, &with.options, ERR), ORTET_BAD_IMPORT,
                 "env.hook as (i32) -> i32, but it is (i64) -> i32");
    with.sandbox.record = "journal";
    assert_fails(ortet_instance_new(&inst, with.module, &with.options, ERR), ORTET_INVALID,
                 "journal");
    tear_down(&with);
}

static bool count_down(void *user) {
    return --*(int *)user == 0;
}

static void the_caller_can_cancel(void **state) {
    fixture with;
    ortet_instance *inst;
    int asks_left = 2;
    OK(set_up(&with, *state));
    with.options.should_stop = count_down;
    with.options.user = &asks_left;
    OK(ortet_instance_new(&inst, with.module, &with.options, ERR));
    assert_int_equal(call(NULL, inst, &with, "spin", NULL), ORTET_INTERRUPTED);
    assert_int_equal(asks_left, 0);
    ortet_instance_free(inst);
    tear_down(&with);
}

enum { SMALL_STACK = 256 << 10 };

static void *dive_on_a_small_stack(void *argument) {
    fixture *with = argument;
    ortet_instance *inst;
    ortet_value result = {0};
    const char *top = __builtin_frame_address(0);
    bool as_expected = !ortet_instance_new(&inst, with->module, &with->options, ERR) &&
                       call(NULL, inst, with, "dive", NULL) == ORTET_TRAP &&
                       !call(&result, inst, with, "hook", &INT(HOOK_DIVES)) &&
                       result.as.integer == ORTET_TRAP &&
                       (uintptr_t)top - (uintptr_t)with->stack < SMALL_STACK;
    ortet_instance_free(inst);
    return as_expected ? with : NULL;
}

static void callbacks_stay_on_a_stack_that_is_too_small_for_the_module(void **state) {
    fixture with;
    pthread_attr_t attributes;
    pthread_t thread;
    void *outcome = NULL;
    OK(set_up(&with, *state));
    assert_false(pthread_attr_init(&attributes) ||
                 pthread_attr_setstacksize(&attributes, SMALL_STACK) ||
                 pthread_create(&thread, &attributes, dive_on_a_small_stack, &with) ||
                 pthread_join(thread, &outcome) || pthread_attr_destroy(&attributes));
    assert_ptr_equal(outcome, &with);
    tear_down(&with);
}

/* Runs a command, and takes an instance through a fork and through bytes in a folder. */
static ortet_status use_everything(fixture *with, ortet_runtime *runtime, const char *folder) {
    ortet_result *result = NULL;
    ortet_instance *first = NULL, *second = NULL;
    ortet_instance_snapshot *saved = NULL, *loaded = NULL;
    ortet_store *files = NULL, *granted = NULL;
    ortet_buffer bytes = {0}, stored = {0};
    ortet_value count = {0}, all = ortet_string(""), prefixes = {ORTET_LIST, 1, {.items = &all}};
    ortet_status status;
    if (!(status = set_up(with, runtime)) &&
        !(status = ortet_module_run(&result, with->module, &with->options, ERR)) &&
        !(status = ortet_instance_new(&first, with->module, &with->options, ERR)) &&
        !(status = call(NULL, first, with, "_start", NULL)) &&
        !(status = ortet_instance_save(&saved, first, ERR)) &&
        !(status = ortet_instance_snapshot_to_bytes(&bytes, saved, NULL, ERR)) &&
        !(status = ortet_store_new_folder(&files, folder, ERR)) &&
        !(status = ortet_store_grant(&granted, files, &prefixes, &prefixes, ERR)) &&
        !(status = ortet_store_put(granted, "a/b", (ortet_span){bytes.data, bytes.length}, ERR)) &&
        !(status = ortet_store_get(&stored, granted, "a/b", ERR)) &&
        !(status = ortet_instance_snapshot_from_bytes(
              &loaded, with->module, (ortet_span){stored.data, stored.length}, NULL, ERR)) &&
        !(status = ortet_instance_snapshot_fork(&second, loaded, &with->options, ERR)) &&
        !(status = call(&count, second, with, "bump", NULL))) {
        assert_string_equal(result->out.data, "ke");
        assert_int_equal(result->calls.count, 3);
        assert_int_equal(count.as.integer, 2);
    }
    /* Each keeps alive what it needs. */
    tear_down(with);
    ortet_store_free(files);
    ortet_store_free(granted);
    ortet_instance_snapshot_free(saved);
    ortet_instance_snapshot_free(loaded);
    ortet_instance_free(first);
    ortet_instance_free(second);
    ortet_result_free(result);
    ortet_buffer_free(&bytes);
    ortet_buffer_free(&stored);
    return status;
}

static void each_allocation_may_fail(void **state) {
    const char *folder = temporary_folder();
    fixture with;
    OK(use_everything(&with, *state, folder));
    for (long nth = 0;; nth++) {
        fail_allocation(nth);
        ortet_status status = use_everything(&with, *state, folder);
        bool failed = allocation_failed();
        REQUIRE(!status || (failed && status == ORTET_NOMEM), "allocation %ld: %s", nth,
                last_error.message);
        if (!failed)
            break;
    }
}

/* What still compiles must start, or be refused, without harm. */
static void a_damaged_module_is_refused_or_runs(void **state) {
    fixture with;
    OK(set_up(&with, *state));
    with.limits.timeout = 0.05;
    buffer wasm = assemble(everything);
    uint64_t random = 1;
    size_t started = 0, refused = 0;
    for (int round = 0; round < 1500; round++) {
        size_t at = next_random(&random, wasm.length);
        char kept = wasm.data[at];
        wasm.data[at] = (char)(round % 2 ? kept + 1 : (int)next_random(&random, 256));
        ortet_module *module;
        ortet_instance *inst = NULL;
        ortet_span bytes = {wasm.data, round % 16 ? wasm.length : at};
        ortet_status status = ortet_module_new(&module, *state, bytes, NULL, ERR);
        REQUIRE(!status || status == ORTET_BAD_MODULE || status == ORTET_MEMORY64, "%s",
                last_error.message);
        refused += status != ORTET_OK;
        started += !status && !ortet_instance_new(&inst, module, &with.options, ERR);
        ortet_instance_free(inst);
        ortet_module_free(module);
        wasm.data[at] = kept;
    }
    assert_true(started > 20 && refused > 500);
    ortet__buffer_free(&wasm);
    tear_down(&with);
}

/* ---- Stores. */

static bool get_in_pieces(const char *key, ortet_bytes_fn *give, void *sink, ortet_error *err,
                          void *user) {
    (void)err;
    (void)user;
    for (size_t i = 0; key[0] == 'k' && key[i]; i++)
        give((ortet_span){key + i, 1}, sink);
    return key[0] != '!';
}

static void note_release(void *user) {
    ++*(int *)user;
}

static void the_host_serves_a_store(void **state) {
    (void)state;
    int releases = 0;
    ortet_store_source source = {
        .size = sizeof source, .get = get_in_pieces, .release = note_release, .user = &releases};
    ortet_store *store, *nothing;
    ortet_buffer value;
    OK(ortet_store_new(&store, &source, ERR));
    OK(ortet_store_get(&value, store, "key", ERR));
    assert_string_equal(value.data, "key");
    ortet_buffer_free(&value);
    OK(ortet_store_get(&value, store, "absent", ERR));
    assert_null(value.data);
    assert_fails(ortet_store_get(&value, store, "!", ERR), ORTET_STORE_ERROR, "the store failed");
    assert_fails(ortet_store_put(store, "key", ortet_text(""), ERR), ORTET_STORE_ERROR,
                 "cannot be written");
    OK(ortet_store_grant(&nothing, store, NULL, NULL, ERR));
    ortet_store_free(store);
    assert_fails(ortet_store_get(&value, nothing, "key", ERR), ORTET_STORE_ERROR, "not granted");
    assert_int_equal(last_error.os_error, EACCES);
    assert_int_equal(releases, 0);
    ortet_store_free(nothing);
    assert_int_equal(releases, 1);
}

static void a_snapshot_goes_through_a_store(void **state) {
    ortet_store *store;
    ortet_snapshot *saved, *loaded;
    ortet_buffer note;
    ortet_sandbox *box = new_sandbox(*state, NULL);
    OK(ortet_files_write(ortet_sandbox_files(box), "note", ortet_text("kept"), ERR));
    OK(ortet_sandbox_snapshot(&saved, box, ERR));
    OK(ortet_store_new_memory(&store, 0, ERR));
    assert_fails(ortet_snapshot_get(&loaded, *state, store, "one", NULL, ERR), ORTET_BAD_SNAPSHOT,
                 "no snapshot under \"one\"");
    OK(ortet_snapshot_put(saved, store, "one", NULL, ERR));
    OK(ortet_snapshot_get(&loaded, *state, store, "one", NULL, ERR));
    OK(ortet_files_read(&note, ortet_snapshot_files(loaded), "note", ERR));
    assert_string_equal(note.data, "kept");
    ortet_buffer_free(&note);
    ortet_snapshot_free(loaded);
    ortet_snapshot_free(saved);
    ortet_sandbox_free(box);
    ortet_store_free(store);
}

/* As text only: nothing is sent. */
static void each_form_of_url_finds_its_bucket(void **state) {
    (void)state;
    static const struct {
        const char *url, *endpoint, *origin, *path, *bucket;
        bool may_be_by_host;
    } cases[] = {
        {"s3://b/p q", "", "https://s3.r-1.amazonaws.com", "b/p q/", "b/", false},
        {"s3://b/p", "http://gw.s3.example.test/", "http://gw.s3.example.test", "b/p/", "b/",
         false},
        {"s3://b/p", "http://example.test/a/s3", "http://example.test", "a/s3/b/p/", "a/s3/b/",
         false},
        {"https://b.s3.eu-west-1.amazonaws.com", "", "https://b.s3.eu-west-1.amazonaws.com", "", "",
         false},
        {"https://b.s3.amazonaws.com/p/", "", "https://b.s3.amazonaws.com", "p/", "", false},
        {"https://b.s3.example.test/p/q", "", "https://b.s3.example.test", "p/q/", "p/", true},
        {"HTTP://example.test:9000/b/", "http://other.test", "http://example.test:9000", "b/", "b/",
         false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        s3_place place;
        OK(ortet__s3_place(&place, cases[i].url, ortet_text(cases[i].endpoint), ortet_text("r-1"),
                           ERR));
        assert_string_equal(place.origin.data, cases[i].origin);
        assert_string_equal(buffer_span(&place.path).data, cases[i].path);
        assert_int_equal(place.bucket_length, strlen(cases[i].bucket));
        assert_int_equal(place.may_be_by_host, cases[i].may_be_by_host);
        ortet__s3_place_free(&place);
    }
}

static void only_the_hosts_of_aws_change_with_the_region(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"https://s3.us-east-1.amazonaws.com", "us-east-1", "https://s3.a-b-2.amazonaws.com"},
        {"https://b.s3.amazonaws.com", "", "https://b.s3.a-b-2.amazonaws.com"},
        {"https://b.s3-eu-west-1.amazonaws.com", "eu-west-1", "https://b.s3.a-b-2.amazonaws.com"},
        {"https://s3.dualstack.cn-north-1.amazonaws.com.cn", "cn-north-1",
         "https://s3.dualstack.a-b-2.amazonaws.com.cn"},
        {"https://b.s3-accelerate.amazonaws.com", ""},
        {"https://s3.us-east-1.amazonaws.com.example.test", ""},
        {"http://127.0.0.1:9000", ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer moved = {0};
        ortet__s3_origin_in(&moved, ortet_text(cases[i][0]), ortet_text("a-b-2"));
        assert_true(span_equals(ortet__s3_region_of(ortet_text(cases[i][0])), cases[i][1]));
        assert_string_equal(moved.data, cases[i][2] ? cases[i][2] : cases[i][0]);
        ortet__buffer_free(&moved);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(imports_nest_fail_and_may_free_their_instance),
        cmocka_unit_test(the_caller_can_cancel),
        cmocka_unit_test(callbacks_stay_on_a_stack_that_is_too_small_for_the_module),
        cmocka_unit_test(each_allocation_may_fail),
        cmocka_unit_test(a_damaged_module_is_refused_or_runs),
        cmocka_unit_test(the_host_serves_a_store),
        cmocka_unit_test(a_snapshot_goes_through_a_store),
        cmocka_unit_test(each_form_of_url_finds_its_bucket),
        cmocka_unit_test(only_the_hosts_of_aws_change_with_the_region),
    };
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
