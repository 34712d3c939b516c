/* Sweeps of faults over runtimes, sandboxes, stored files, tools and processes. */
#include <sys/stat.h>

#include "sweep.h"

static const char *js = TEST_GUESTS "/js", *wat;

/* ---- Runtimes and the cache. */

static const char *tiny;

static void start_and_run(const char *cache, const char *installs_to) {
    ortet_runtime *runtime = NULL;
    ortet_sandbox *box = NULL;
    ortet_runtime_options options = {sizeof options, cache, &tiny, 1, .pool = ORTET_POOL_NONE};
    TRY(ortet_runtime_new(&runtime, &options, ERR));
    expect_text("the catalogue", ortet_runtime_guest(runtime, 0)->name, "wat");
    if (installs_to)
        TRY(ortet_runtime_prepare(runtime, "wat", installs_to, ERR));
    TRY(ortet_sandbox_new(&box, runtime, NULL, ERR));
    ortet_result *result = try_request(box, REQUEST("wat", "", .timeout = 0));
    assert_int_equal(result->value->as.integer, 42);
    ortet_result_free(result);
    DO(ortet_sandbox_free(box));
    DO(ortet_runtime_free(runtime));
}

static void a_cold_cache_and_then_a_warm_one(ortet_runtime *unused) {
    (void)unused;
    const char *folder = empty_folder();
    start_and_run(path_in(folder, "cache"), NULL);
    start_and_run(path_in(folder, "cache"), path_in(folder, "cache"));
}

static void finding_guests(ortet_runtime *unused) {
    (void)unused;
    const char *folder = empty_folder();
    assert_false(symlink(tiny, path_in(folder, "one")) || symlink(js, path_in(folder, "two")));
    ortet_runtime *runtime = NULL;
    TRY(ortet_runtime_new(
        &runtime,
        &(ortet_runtime_options){sizeof(ortet_runtime_options), NULL, &folder, .guest_count = 1},
        ERR));
    assert_non_null(ortet_runtime_guest(runtime, 1));
    ortet_runtime_free(runtime);
}

/* ---- Sandboxes. */

static void runs_forks_and_rollbacks(ortet_runtime *runtime) {
    ortet_sandbox *box = NULL, *child = NULL, *stranger = NULL;
    ortet_snapshot *snapshot = NULL;
    ortet_result *results[2];
    ortet_value *env = NULL;
    ortet_buffer text;
    TRY(ortet_value_from_json(&env, ortet_text("{\"A\": \"b\"}"), ERR));
    TRY(ortet_value_to_json(&text, env, ERR));
    ortet_buffer_free(&text);
    TRY(ortet_sandbox_new(&box, runtime, OPTIONS(.env = env), ERR));
    ortet_result_free(try_request(
        box, REQUEST("js", "var n = 0, fs = require('fs'); console.error(A)", .inputs = env)));
    try_code(box, "js", "fs.appendFileSync('f', 'x'); Math.random(); Date.now(); ++n", "1");
    TRY(ortet_run(results, box, REQUEST("js", "n = 9; new Uint8Array(1e9)", .timeout = 0), ERR));
    assert_true(results[0]->rolled_back);
    ortet_result_free(results[0]);
    TRY(ortet_sandbox_fork(&child, box, OPTIONS(.seed = &(uint64_t){1}), ERR));
    try_code(child, "js", "fs.readFileSync('f') + process.env.A + ++n", "'xb2'");
    TRY(ortet_sandbox_snapshot(&snapshot, child, ERR));
    DO(ortet_sandbox_free(child));
    TRY(ortet_snapshot_fork(&stranger, snapshot, OPTIONS(.fresh = true), ERR));
    try_code(stranger, "js", "new Uint8Array(3 << 20).length + n", "3145730");
    const ortet_request *ask = REQUEST("js", "n * 2", .timeout = 0), *requests[] = {ask, ask};
    TRY(ortet_snapshot_map(results, snapshot, requests, 2, NULL, 2, ERR));
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        expect_text("a map", results[i]->text.data, "4");
        ortet_result_free(results[i]);
    }
    try_code(box, "js", "n", "1");
    DO(ortet_sandbox_free(stranger));
    DO(ortet_snapshot_free(snapshot));
    DO(ortet_sandbox_free(box));
    ortet_value_free(env);
}

/* A failed step ends the run, so it is the whole run that is tried again. */
static ortet_status run_in_steps(ortet_result **out, ortet_sandbox *box) {
    const char *code = "console.log(require('fs').readFileSync(0, 'utf8')); ++n";
    ortet_status status =
        ortet_start(box, REQUEST("js", code, .stream_output = true, .stream_input = true), ERR);
    ortet_event event = {0};
    for (int pieces = 0; !status && event.kind != ORTET_EVENT_DONE;) {
        status = ortet_step(&event, box, 0, ERR);
        if (!status && event.kind == ORTET_EVENT_INPUT) {
            TRY(ortet_give_input(box, ortet_text(pieces ? "" : "given"), ERR));
            pieces++;
        }
    }
    *out = event.result;
    return status;
}

static void steps_and_fuel(ortet_runtime *runtime) {
    ortet_sandbox *box = NULL;
    ortet_result *result = NULL;
    TRY(ortet_sandbox_new(&box, runtime, NULL, ERR));
    try_code(box, "js", "var n = 5; n", "5");
    TRY(run_in_steps(&result, box));
    REQUIRE(result, "the run gave no result");
    expect_text("steps", result->out.data, "given\n");
    ortet_result_free(result);
    try_code(box, "js", "n", "6");
    DO(ortet_sandbox_free(box));

    TRY(ortet_sandbox_new(&box, runtime, OPTIONS(.limits = LIMITS(.fuel = 10000)), ERR));
    TRY(ortet_run(&result, box, REQUEST("wat", "~", .timeout = 0), ERR));
    assert_int_equal(result->error->kind, ORTET_FAILED_FUEL);
    ortet_result_free(result);
    assert_int_equal(tally(box, ""), 0);
    DO(ortet_sandbox_free(box));
}

static int64_t try_tally(ortet_sandbox *box, const char *code) {
    ortet_result *result = try_request(box, REQUEST("wat", code, .timeout = 0));
    int64_t sum = result->value->as.integer;
    ortet_result_free(result);
    return sum;
}

/* The guest does not check that it got the memory, so a repeat that was refused would differ. */
static void repeating_earlier_runs(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    int64_t sum = try_tally(box, "a+?>");
    ortet_result_free(run_code(box, "wat", "#"));
    assert_int_equal(try_tally(box, ""), sum);
    ortet_sandbox_free(box);
}

/* Restoring an image this often gives it a base of its own. */
static void flattening(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    char growth[102] = "a";
    memset(growth + 1, '+', sizeof growth - 2);
    int64_t sum = tally(box, growth);
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_hash before = take_hash(snapshot_of(box));
    ortet_sandbox_free(box);
    for (int round = 0; round < 8; round++) {
        OK(ortet_snapshot_fork(&box, snapshot, OPTIONS(.fresh = true), ERR));
        assert_int_equal(round < 2 ? tally(box, "") : try_tally(box, ""), sum);
        ortet_sandbox_free(box);
    }
    assert_same_state(take_hash(snapshot), before);
}

/* ---- Stored snapshots and journals. */

static void saving_and_loading(ortet_runtime *runtime) {
    const char *path = path_in(empty_folder(), "saved");
    ortet_span key = ortet_text("a key of sixteen bytes and more");
    ortet_sandbox *box = new_sandbox(runtime, NULL), *copy = NULL;
    (void)tally(box, "a>+");
    ortet_snapshot *base = snapshot_of(box), *first = NULL, *second = NULL;
    OK(ortet_files_write(ortet_sandbox_files(box), "d/note", ortet_text("hello"), ERR));
    int64_t sum = tally(box, "b>");
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_hash expected = take_hash(snapshot_of(box)), hash;
    ortet_buffer bytes;
    ortet_value *summary = NULL;
    struct stat info;
    assert_false(symlink("target", path));
    write_host_file(path, ortet_text("old"));
    TRY(ortet_snapshot_save(snapshot, path, SAVING(.key = key), ERR));
    assert_true(!lstat(path, &info) && S_ISLNK(info.st_mode));
    TRY(ortet_inspect(&summary, path, LOADING(.key = key), ERR));
    TRY(ortet_snapshot_load(&first, runtime, path, LOADING(.key = key), ERR));
    TRY(ortet_snapshot_to_bytes(&bytes, first, SAVING(.base = base), ERR));
    TRY(ortet_snapshot_from_bytes(&second, runtime, span_of(bytes), LOADING(.base = base), ERR));
    TRY(ortet_snapshot_hash(&hash, second, ERR));
    assert_same_state(hash, expected);
    TRY(ortet_snapshot_fork(&copy, second, NULL, ERR));
    assert_int_equal(try_tally(copy, ""), sum);
    ortet_value_free(summary);
    ortet_buffer_free(&bytes);
    ortet_snapshot *all[] = {base, snapshot, first, second};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        ortet_snapshot_free(all[i]);
    ortet_sandbox_free(copy);
    ortet_sandbox_free(box);
}

static void open_without_the_guest(ortet_buffer bytes, const char *pins) {
    ortet_runtime *runtime = bare_runtime(NULL, pins);
    ortet_snapshot *snapshot = NULL;
    TRY(ortet_snapshot_from_bytes(&snapshot, runtime, span_of(bytes),
                                  LOADING(.embedded_guests = true), ERR));
    ortet_sandbox *box = take_fork(snapshot, NULL);
    assert_int_equal(try_tally(box, ""), 42);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
    ortet_buffer_free(&bytes);
}

static void pinned_and_embedded_guests(ortet_runtime *unused) {
    (void)unused;
    const char *pins = empty_folder();
    ortet_runtime *runtime = bare_runtime(tiny, pins);
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    (void)tally(box, "");
    ortet_snapshot *snapshot = snapshot_of(box);
    ortet_buffer pinned, portable;
    TRY(ortet_snapshot_to_bytes(&pinned, snapshot, NULL, ERR));
    TRY(ortet_snapshot_to_bytes(&portable, snapshot, SAVING(.portable = true), ERR));
    ortet_snapshot_free(snapshot);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
    open_without_the_guest(pinned, pins);
    open_without_the_guest(portable, NO_PINS);
}

static void answer_with_the_arguments(ortet_sandbox *box, const ortet_call *call, void *made) {
    ++*(int *)made;
    TRY(ortet_answer(box, call->id, call->args, ERR));
}

/* Replays a journal to its end, and counts its runs. */
static ortet_status replay_all(size_t *runs, ortet_runtime *runtime, const char *path) {
    ortet_replay *replay = NULL;
    ortet_snapshot *last = NULL;
    const ortet_replayed *each = NULL;
    ortet_status status = ortet_replay_open(&replay, runtime, path, NULL, ERR);
    for (*runs = 0; !status && !(status = ortet_replay_next(&each, replay, ERR)) && each; ++*runs)
        ortet_result_free(each->result);
    if (!status)
        status = ortet_replay_snapshot(&last, replay, ERR);
    ortet_snapshot_free(last);
    ortet_replay_free(replay);
    return status;
}

static ortet_status record_all(ortet_runtime *runtime, const char *path) {
    ortet_sandbox *box = NULL, *child = NULL;
    ortet_snapshot *snapshot = NULL;
    ortet_result *results[5] = {0};
    bool was_on = planned_fault.is_on;
    planned_fault.is_on = false;
    ortet_grants *grants = grants_for(NULL, APPROVALS);
    static const char *folder;
    folder = folder ? folder : temporary_folder();
    const ortet_mount *overlay = &(ortet_mount){.size = sizeof(ortet_mount),
                                                .host_path = folder,
                                                .guest_path = "/w",
                                                .mode = ORTET_MOUNT_OVERLAY};
    const ortet_options *options =
        OPTIONS(.record = path, .grants = grants, .mounts = &overlay, .mount_count = 1);
    planned_fault.is_on = was_on;
    ortet_status status;
    (void)((status = ortet_sandbox_new(&box, runtime, options, ERR)) ||
           (status = ortet_files_write(ortet_sandbox_files(box), "/w/a", ortet_text("a"), ERR)) ||
           (status = ortet_run(&results[0], box, REQUEST("wat", "a>+@?.", .timeout = 0), ERR)) ||
           (status = ortet_files_write(ortet_sandbox_files(box), "/w/a", ortet_text("b"), ERR)) ||
           (status = ortet_run(&results[1], box, REQUEST("wat", ">#", .timeout = 0), ERR)) ||
           (status = ortet_sandbox_snapshot(&snapshot, box, ERR)) ||
           (status = ortet_snapshot_fork(&child, snapshot, OPTIONS(.seed = &(uint64_t){1}), ERR)) ||
           (status = ortet_run(&results[2], child, REQUEST("wat", "?!", .timeout = 0), ERR)) ||
           (status =
                ortet_resume(&results[3], child,
                             &(ortet_decision){ortet_sandbox_pending(child).items[0]->id, false}, 1,
                             NULL, ERR)) ||
           (status = ortet_record_finish(child, ERR)) || (status = ortet_record_finish(box, ERR)));
    size_t ended = 0;
    int64_t results_sum = results[0] ? results[0]->value->as.integer : 0;
    for (; results[ended]; ended++)
        ortet_result_free(results[ended]);
    ortet_snapshot_free(snapshot);
    ortet_sandbox_free(child);
    ortet_grants_free(grants);
    planned_fault.is_on = false;
    /* Whatever became of the journal, the sandbox goes on, and what was written replays. */
    if (box) {
        (void)ortet_record_finish(box, NULL);
        assert_int_equal(tally(box, ""), ended ? results_sum : 0);
        size_t runs = 0;
        ortet_error cause = last_error;
        OK(replay_all(&runs, runtime, path));
        last_error = cause;
        assert_true(status ? runs <= ended : runs == 4);
    }
    ortet_sandbox_free(box);
    return status;
}

static void recording(ortet_runtime *runtime) {
    const char *path = path_in(empty_folder(), "journal");
    ortet_sandbox_free(new_sandbox(runtime, OPTIONS(.record = path)));
    TRY(record_all(runtime, path));
}

/* A failure keeps the records before it. */
static void a_busy_journal(ortet_runtime *runtime) {
    const char *path = path_in(empty_folder(), "journal");
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.record = path));
    for (int round = 0; round < 29; round++)
        (void)tally(box, "");
    ortet_result *results[2] = {0};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        DO((void)ortet_run(&results[i], box, REQUEST("wat", "?", .timeout = 0), ERR));
    ortet_status status = ORTET_OK;
    DO(status = ortet_record_finish(box, ERR));
    size_t runs = 0, ended = 29U + (results[0] != NULL) + (results[1] != NULL);
    OK(replay_all(&runs, runtime, path));
    assert_true(status ? runs >= 29 && runs <= ended : runs == ended);
    ortet_result_free(results[0]);
    ortet_result_free(results[1]);
    ortet_sandbox_free(box);
}

static void replaying(ortet_runtime *runtime) {
    const char *path = path_in(empty_folder(), "journal");
    size_t runs = 0;
    ortet_value *summary = NULL;
    OK(record_all(runtime, path));
    TRY(replay_all(&runs, runtime, path));
    assert_int_equal(runs, 4);
    char copy[300];
    (void)snprintf(copy, sizeof copy, "%s.portable", path);
    TRY(ortet_journal_make_portable(runtime, path, copy, NULL, ERR));
    TRY(ortet_inspect(&summary, copy, NULL, ERR));
    assert_int_equal(ortet_value_get(summary, "runs")->as.integer, 4);
    ortet_value_free(summary);
}

/* ---- Tools. */

static void refuse(ortet_sandbox *box, const ortet_call *call, void *user) {
    (void)user;
    TRY(ortet_answer_error(box, call->id, "KeyError", "no such key", ERR));
}

static void let_pass(ortet_sandbox *box, const ortet_call *call, void *user) {
    (void)user;
    TRY(ortet_decide(box, call->id, ORTET_PASS, NULL, ERR));
}

static size_t count_in(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static ortet_grants *try_grants(int *made, const char *log) {
    ortet_value *schema = json(
        "{'type':'object','required':['amount'],'$defs':{'id':{'pattern':'^(o|p)-[0-9]{1,3}$'}},"
        " 'properties':{'amount':{'type':'number','multipleOf':0.5},'order':{'$ref':'#/$defs/id'},"
        "  'tags':{'type':'array','uniqueItems':true,'items':{'enum':['a','b',{'c':[1]}]}},"
        "  'note':{'anyOf':[{'type':'string'},{'type':'null'}],'default':'none'}},"
        " 'patternProperties':{'^x':{'not':{'const':1}}},'additionalProperties':false}");
    ortet_value *policy = json("{'tools':{'*':{'max_calls':50},'refund':{'approve':true},"
                               " 'pay':{'args':{'properties':{'amount':{'maximum':500}}}}}}");
    const ortet_tool *tools[] = {&(ortet_tool){sizeof(ortet_tool), "pay", "Pays.", schema, schema,
                                               answer_with_the_arguments, made},
                                 &(ortet_tool){sizeof(ortet_tool), "refund",
                                               .call = answer_with_the_arguments, .user = made},
                                 &(ortet_tool){sizeof(ortet_tool), "files/read", .call = refuse}};
    const ortet_chain_step *step = &(ortet_chain_step){sizeof *step, "trace", "p*", let_pass, NULL};
    ortet_grants_options options = {sizeof options, tools, COUNT_OF(tools), policy,
                                    &step,          1,     .audit_log = log};
    ortet_grants *grants = NULL;
    TRY(ortet_grants_new(&grants, &options, ERR));
    ortet_value_free(schema);
    ortet_value_free(policy);
    return grants;
}

/* No call may be made that the log does not show. */
static void expect_logged(const char *log, int made) {
    buffer lines = read_host_file(log);
    assert_true(count_in(lines.data, "\"allowed\"") >= (size_t)made);
    assert_int_equal(count_in(lines.data, "{\"time\""), count_in(lines.data, "}\n"));
    ortet__buffer_free(&lines);
}

static void tools_under_a_policy(ortet_runtime *runtime) {
    const char *log = path_in(empty_folder(), "audit");
    int made = 0;
    ortet_grants *grants = try_grants(&made, log);
    ortet_value *narrow = json("{'tools':{'*':{},'pay':{'args':{'required':['order']}}}}");
    ortet_sandbox *box = NULL;
    ortet_buffer prompt;
    TRY(ortet_sandbox_new(&box, runtime, OPTIONS(.grants = grants, .narrow = narrow), ERR));
    TRY(ortet_sandbox_describe(&prompt, box, ERR));
    assert_contains(prompt.data, "files_read");
    try_code(box, "js", "(await tools.pay(1.5, 'o-1', ['a', {c: [1]}])).note", "'none'");
    int allowed = made;
    try_code(box, "js",
             "const fails = (call, name) => call.then(() => 'passed', e => {"
             "  if (e.name != name) throw e; return 'ok' });"
             "[await fails(tools.pay(900, 'o-1'), 'ToolDenied'),"
             " await fails(tools.pay(1), 'ToolDenied'),"
             " await fails(tools.pay(1, 'q-1'), 'TypeError'),"
             " await fails(tools.pay(1, 'o-1', ['a', 'a']), 'TypeError'),"
             " await fails(tools.pay({amount: 1, order: 'o-1', x: 1}), 'TypeError'),"
             " await fails(tools.pey(), 'ToolNotFound')].join()",
             "'ok,ok,ok,ok,ok,ok'");
    try_code(box, "js", "await fails(tools.files_read(), 'KeyError')", "'ok'");
    assert_int_equal(made, allowed);
    expect_logged(log, made);
    ortet_buffer_free(&prompt);
    ortet_value_free(narrow);
    DO(ortet_sandbox_free(box));
    DO(ortet_grants_free(grants));
}

static void approvals(ortet_runtime *runtime) {
    const char *log = path_in(empty_folder(), "audit");
    int made = 0;
    fault_plan plan = planned_fault;
    planned_fault.left = LONG_MAX;
    ortet_grants *grants = try_grants(&made, log);
    planned_fault = plan;
    ortet_sandbox *box = new_sandbox(runtime, OPTIONS(.grants = grants)), *copy = NULL;
    ortet_snapshot *paused = NULL, *stored = NULL;
    ortet_buffer bytes;
    int64_t sum = tally(box, "a");
    ortet_result *result = try_request(box, REQUEST("wat", "@!", .timeout = 0));
    /* A call that cannot be logged is denied. */
    bool is_pending = result->pending.count;
    assert_true(is_pending || planned_fault.call);
    /* A run that has lost its journal cannot be copied, but it can go on. */
    if (is_pending && planned_fault.call && ortet_sandbox_snapshot(&paused, box, ERR)) {
        assert_contains(last_error.message, "the host ran out of memory");
        ortet_result_free(decide_first(box, true));
        assert_int_equal(made, 1);
    } else if (is_pending) {
        ortet_decision yes = {result->pending.items[0]->id, true};
        if (!paused)
            TRY(ortet_sandbox_snapshot(&paused, box, ERR));
        TRY(ortet_snapshot_to_bytes(&bytes, paused, NULL, ERR));
        TRY(ortet_snapshot_from_bytes(&stored, runtime, span_of(bytes), NULL, ERR));
        TRY(ortet_snapshot_fork(&copy, stored, OPTIONS(.grants = grants), ERR));
        ortet_result_free(result);
        attempt resume = begin_attempt("ortet_resume");
        bool failed = must_retry(&resume, ortet_resume(&result, copy, &yes, 1, NULL, ERR));
        /* The run is still paused, or else it has been rolled back. */
        if (failed && ortet_sandbox_pending(copy).count)
            OK(ortet_resume(&result, copy, &yes, 1, NULL, ERR));
        else if (failed)
            assert_int_equal(tally(copy, ""), sum);
        assert_true(made == 1 || (made == 0 && planned_fault.call));
        assert_int_equal(ortet_sandbox_pending(box).count, 1);
        ortet_buffer_free(&bytes);
    }
    expect_logged(log, made);
    ortet_result_free(result);
    ortet_snapshot_free(paused);
    ortet_snapshot_free(stored);
    ortet_sandbox_free(copy);
    ortet_sandbox_free(box);
    ortet_grants_free(grants);
}

SWEEP(a_cold_cache_and_then_a_warm_one, tiny)
SWEEP(finding_guests, tiny)
SWEEP(runs_forks_and_rollbacks, js)
SWEEP(steps_and_fuel, js, wat)
SWEEP(repeating_earlier_runs, wat)
SWEEP(flattening, wat)
SWEEP(saving_and_loading, wat)
SWEEP(pinned_and_embedded_guests, tiny)
SWEEP(recording, wat)
SWEEP(a_busy_journal, wat)
SWEEP(replaying, wat)
SWEEP(tools_under_a_policy, js)
SWEEP(approvals, wat)

int main(void) {
    prepare_sweeps();
    wat = tally_guest(31);
    tiny = wat_guest("(module (import 'ortet' 'reply' (func $reply (param i32 i32))) (memory 1)"
                     "(data (i32.const 0) 'M\\01\\00\\00\\00S\\05\\00\\00\\00value\\00I*')"
                     "(func (export 'ortet_init') (result i32) (i32.const 0))"
                     "(func (export 'ortet_eval') (param i32 i32)"
                     " (call $reply (i32.const 0) (i32.const 25))))");
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_in_a_cold_cache_and_then_a_warm_one),
                                       cmocka_unit_test(faults_in_finding_guests),
                                       cmocka_unit_test(faults_in_runs_forks_and_rollbacks),
                                       cmocka_unit_test(faults_in_steps_and_fuel),
                                       cmocka_unit_test(faults_in_repeating_earlier_runs),
                                       cmocka_unit_test(faults_in_flattening),
                                       cmocka_unit_test(faults_in_saving_and_loading),
                                       cmocka_unit_test(faults_in_pinned_and_embedded_guests),
                                       cmocka_unit_test(faults_in_recording),
                                       cmocka_unit_test(faults_in_a_busy_journal),
                                       cmocka_unit_test(faults_in_replaying),
                                       cmocka_unit_test(faults_in_tools_under_a_policy),
                                       cmocka_unit_test(faults_in_approvals)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
