/* Calls through the gate: tools, chains, approvals, budgets and the audit log. */
#include <pthread.h>
#include <stdio.h>

#include "base/value.h"
#include "support.h"

/* What the host's callbacks have seen, as words: tools by name, steps with a question mark. */
typedef struct host {
    buffer seen;
    ortet_verdict verdicts[3];
    uint32_t held[4];
    size_t held_count;
} host;

static void note(host *self, const char *name, const char *mark) {
    ortet__buffer_format(&self->seen, "%s%s%s", self->seen.length ? " " : "", name, mark);
}

static void assert_seen(host *self, const char *expected) {
    assert_string_equal(buffer_span(&self->seen).data, expected);
    ortet__buffer_free(&self->seen);
}

static void echo(ortet_sandbox *box, const ortet_call *call, void *user) {
    note(user, call->tool, "");
    OK(ortet_answer(box, call->id, call->args, ERR));
}

static void broken(ortet_sandbox *box, const ortet_call *call, void *user) {
    note(user, call->tool, "");
    OK(ortet_answer_error(box, call->id, "KeyError", "no such \xff key", ERR));
}

/* Answers nothing until it holds three calls, and then answers them last first. */
static void gather(ortet_sandbox *box, const ortet_call *call, void *user) {
    host *self = user;
    self->held[self->held_count++] = call->id;
    for (bool is_full = self->held_count == 3; is_full && self->held_count > 0;) {
        ortet_value place = {ORTET_INT, 0, {.integer = (int64_t)--self->held_count}};
        OK(ortet_answer(box, self->held[self->held_count], &place, ERR));
    }
}

static void check(ortet_sandbox *box, const ortet_call *call, void *user) {
    host *self = user;
    note(self, call->step, "?");
    OK(ortet_decide(box, call->id, self->verdicts[call->index], "because", ERR));
}

static ortet_grants *new_grants(host *self, const char *policy, size_t step_count,
                                const char *log) {
    ortet_value *schema = json("{'type':'object','properties':{'amount':{'type':'number'},"
                               "'note':{'type':'string','default':'none'}},'required':['amount']}");
    ortet_value *rules = policy ? json(policy) : NULL;
    const ortet_tool *tools[] = {
        &(ortet_tool){sizeof(ortet_tool), "echo", .call = echo, .user = self},
        &(ortet_tool){sizeof(ortet_tool), "refund", .schema = schema, .call = echo, .user = self},
        &(ortet_tool){sizeof(ortet_tool), "broken", .call = broken, .user = self},
        &(ortet_tool){sizeof(ortet_tool), "gather", .call = gather, .user = self}};
    const ortet_chain_step *steps[] = {
        &(ortet_chain_step){sizeof(ortet_chain_step), "trace", NULL, check, self},
        &(ortet_chain_step){sizeof(ortet_chain_step), "code", "ref*", check, self},
        &(ortet_chain_step){sizeof(ortet_chain_step), "approve", NULL, check, self}};
    ortet_grants_options options = {sizeof options, tools,      COUNT_OF(tools), rules,
                                    steps,          step_count, .audit_log = log};
    ortet_grants *grants = NULL;
    OK(ortet_grants_new(&grants, &options, ERR));
    ortet_value_free(schema);
    ortet_value_free(rules);
    return grants;
}

/* Takes `grants`. */
static ortet_sandbox *granted(ortet_runtime *runtime, ortet_grants *grants,
                              const ortet_limits *limits) {
    ortet_sandbox *box = new_sandbox(
        runtime, &(ortet_options){sizeof(ortet_options), .limits = limits, .grants = grants});
    ortet_grants_free(grants);
    return box;
}

static ortet_sandbox *fork_with(ortet_sandbox *box, ortet_options options) {
    ortet_sandbox *child = NULL;
    options.size = sizeof options;
    OK(ortet_sandbox_fork(&child, box, &options, ERR));
    ortet_grants_free(options.grants);
    return child;
}

/* Frees `result`. */
static void assert_failed(ortet_result *result, ortet_failure_kind kind, const char *report) {
    REQUIRE(result->error, "the run did not fail with %s", report);
    assert_contains(result->error->report.data, report);
    assert_int_equal(result->error->kind, kind);
    ortet_result_free(result);
}

static void assert_denied(ortet_sandbox *box, const char *code, const char *report) {
    assert_failed(run_code(box, "python", code), ORTET_FAILED_EXCEPTION, report);
}

/* Frees `result`, and gives the id of its one pending call. */
static uint32_t pending_at(ortet_result *result, const char *step) {
    assert_true(!result->ok && !result->error && result->pending.count == 1);
    assert_string_equal(result->pending.items[0]->step, step);
    uint32_t id = result->pending.items[0]->id;
    ortet_result_free(result);
    return id;
}

static ortet_result *decide(ortet_sandbox *box, uint32_t id, bool approved) {
    ortet_result *result = NULL;
    OK(ortet_resume(&result, box, &(ortet_decision){id, approved}, 1, NULL, ERR));
    return result;
}

#define NEEDS_APPROVAL "{'tools':{'echo':{},'refund':{'approve':true}}}"

static void tools_answer_fail_and_overlap(void **state) {
    host self = {0};
    ortet_sandbox *box = granted(*state, new_grants(&self, NULL, 0, NULL), NULL);
    assert_runs(box, "python", "tools.refund(5)", "{'amount': 5, 'note': 'none'}");
    assert_runs(box, "python", "v = [2**70, b'\\0', 'é', {1: None}]; tools.echo(v=v) == {'v': v}",
                "True");
    assert_runs(box, "python", "try: tools.broken()\nexcept KeyError as e: m = e.args[0]\nm",
                "'no such \xef\xbf\xbd key'");
    assert_runs(box, "js", "await Promise.all([1, 2, 3].map(() => tools.gather({})))",
                "[ 0, 1, 2 ]");
    assert_runs(box, "python",
                "import asyncio; await asyncio.gather(*(tools.gather.aio() for _ in range(3)))",
                "[0, 1, 2]");
    assert_denied(box, "tools.refund('900')", "TypeError");
    assert_seen(&self, "refund echo broken");
    ortet_sandbox_free(box);

    box = new_sandbox(*state, NULL);
    assert_denied(box, "tools.echo()", "echo");
    ortet_sandbox_free(box);
}

static void a_rollback_neither_repeats_calls_nor_refunds_them(void **state) {
    host self = {0};
    ortet_sandbox *box =
        granted(*state, new_grants(&self, "{'tools':{'refund':{'max_calls':3}}}", 0, NULL), NULL);
    assert_runs(box, "python", "import os; kept = tools.refund(1)", NULL);
    ortet_result *result = run_code(box, "python", "kept = tools.refund(2); os.abort()");
    assert_true(result->rolled_back && result->calls.count == 1 && result->stats.tool_calls == 1);
    assert_json(result->calls.items[0]->args, "{'amount':2,'note':'none'}");
    assert_int_equal(result->calls.items[0]->status, ORTET_CALL_OK);
    ortet_result_free(result);
    assert_runs(box, "python", "kept['amount']", "1");
    assert_seen(&self, "refund refund");

    ortet_sandbox *sibling = fork_with(box, (ortet_options){0});
    ortet_sandbox *tenant = fork_with(box, (ortet_options){.fresh = true});
    assert_runs(sibling, "python", "tools.refund(3)", NULL);
    result = run_code(box, "python", "tools.refund(4)");
    assert_true(result->calls.count == 0 && result->denied.count == 1);
    assert_failed(result, ORTET_FAILED_EXCEPTION, "ToolDenied");
    assert_runs(tenant, "python", "[tools.refund(i) for i in range(3)] and None", NULL);
    assert_seen(&self, "refund refund refund refund");
    ortet_sandbox_free(box);
    ortet_sandbox_free(sibling);
    ortet_sandbox_free(tenant);
}

static void a_run_has_a_limit_of_calls_and_of_waiting(void **state) {
    host self = {0};
    ortet_limits limits = {.size = sizeof limits, .tool_calls = 2, .tool_wait = 0.5};
    ortet_sandbox *box = granted(*state, new_grants(&self, NULL, 0, NULL), &limits);
    assert_failed(run_code(box, "python", "while True: tools.echo()"), ORTET_FAILED_LIMIT,
                  "2 tool calls");
    assert_seen(&self, "echo echo");
    assert_failed(run_code(box, "python", "x = 1; tools.gather()"), ORTET_FAILED_TIMEOUT, "0.5 s");

    /* The answer to that call comes late, and must not be taken for another's. */
    ortet_request request = {sizeof request, .code = ortet_text("tools.gather()")};
    ortet_event event = {0};
    OK(ortet_start(box, &request, ERR));
    while (event.kind != ORTET_EVENT_CALL)
        OK(ortet_step(&event, box, 0, ERR));
    OK(ortet_answer(box, self.held[0], NULL, ERR));
    OK(ortet_step(&event, box, 0, ERR));
    ortet_interrupt(box);
    while (event.kind != ORTET_EVENT_DONE)
        OK(ortet_step(&event, box, 0, ERR));
    REQUIRE(event.result && event.result->calls.count == 1, "the call is not listed");
    assert_int_not_equal(event.result->calls.items[0]->status, ORTET_CALL_OK);
    assert_false(event.result->ok || event.result->rolled_back);
    ortet_result_free(event.result);
    assert_runs(box, "python", "x", "1");
    ortet_sandbox_free(box);
}

static void each_step_of_a_chain_may_pass_deny_or_wait(void **state) {
    host self = {.verdicts = {ORTET_PASS, ORTET_PASS, ORTET_PASS}};
    ortet_sandbox *box = granted(*state, new_grants(&self, NEEDS_APPROVAL, 3, NULL), NULL);
    assert_runs(box, "python", "tools.echo(); tools.refund(1)", NULL);
    assert_seen(&self, "trace? echo trace? code? approve? refund");
    self.verdicts[1] = ORTET_DENY;
    assert_denied(box, "tools.refund(1)", "step \"code\": because");
    assert_denied(box, "tools.broken()", "ToolDenied");
    assert_seen(&self, "trace? code?");

    self.verdicts[1] = self.verdicts[2] = ORTET_WAIT;
    uint32_t id = pending_at(run_code(box, "python", "tools.refund(1)"), "code");
    assert_int_equal(pending_at(decide(box, id, true), "approve"), id);
    assert_seen(&self, "trace? code? approve?");

    /* Under other grants the call starts its chain again. */
    self.verdicts[1] = ORTET_DENY;
    ortet_sandbox *other =
        fork_with(box, (ortet_options){.grants = new_grants(&self, NEEDS_APPROVAL, 2, NULL)});
    assert_failed(decide(other, id, true), ORTET_FAILED_EXCEPTION, "step \"code\"");
    assert_failed(decide(box, id, false), ORTET_FAILED_EXCEPTION, "not approved");
    assert_seen(&self, "trace? code?");
    ortet_sandbox_free(other);
    ortet_sandbox_free(box);
}

static void a_narrowing_may_ask_for_approval_of_a_call_that_is_past_the_approver(void **state) {
    host self = {.verdicts = {ORTET_DENY, ORTET_WAIT}};
    const ortet_tool *tool = &(ortet_tool){sizeof *tool, "echo", .call = echo, .user = &self};
    const ortet_chain_step *steps[] = {
        &(ortet_chain_step){sizeof(ortet_chain_step), "approve", NULL, check, &self},
        &(ortet_chain_step){sizeof(ortet_chain_step), "code", NULL, check, &self}};
    ortet_grants_options options = {sizeof options, &tool, 1, .steps = steps, .step_count = 2};
    ortet_grants *grants = NULL;
    OK(ortet_grants_new(&grants, &options, ERR));
    ortet_sandbox *box = granted(*state, grants, NULL);
    uint32_t id = pending_at(run_code(box, "python", "tools.echo()"), "code");
    ortet_value *asks = json("{'tools':{'echo':{'approve':true}}}");
    ortet_sandbox *narrowed = fork_with(box, (ortet_options){.narrow = asks});
    assert_int_equal(pending_at(decide(narrowed, id, true), "approve"), id);
    assert_seen(&self, "code?");
    ortet_result_free(decide(narrowed, id, true));
    assert_seen(&self, "echo");
    ortet_value_free(asks);
    ortet_sandbox_free(narrowed);
    ortet_sandbox_free(box);
}

static void a_paused_run_forks_and_its_call_is_made_once(void **state) {
    static const char *const codes[][2] = {
        {"python", "import os; n = tools.echo(n=os.urandom(2).hex())['n']; print(n)\n"
                   "tools.refund(7, n)['note'] == n"},
        {"js", "const {n} = await tools.echo({n: crypto.randomUUID()}); console.log(n);\n"
               "(await tools.refund({amount: 7, note: n})).note === n"}};
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        host self = {0};
        ortet_sandbox *box = granted(*state, new_grants(&self, NEEDS_APPROVAL, 0, NULL), NULL);
        assert_runs(box, codes[i][0], "1", NULL);
        uint32_t id = pending_at(run_code(box, codes[i][0], codes[i][1]), "approve");
        ortet_result *result = NULL;
        assert_fails(ortet_run(&result, box, &(ortet_request){.size = sizeof(ortet_request)}, ERR),
                     ORTET_BUSY, "paused");
        assert_fails(ortet_resume(&result, box, &(ortet_decision){id + 1, true}, 1, NULL, ERR),
                     ORTET_INVALID, "no pending call");
        OK(ortet_resume(&result, box, NULL, 0, NULL, ERR));
        assert_int_equal(pending_at(result, "approve"), id);

        ortet_value *tighter =
            json("{'tools':{'refund':{'args':{'properties':{'amount':{'maximum':5}}}}}}");
        ortet_sandbox *narrowed = fork_with(box, (ortet_options){.narrow = tighter});
        ortet_sandbox *first = fork_with(box, (ortet_options){0});
        ortet_sandbox *second = fork_with(first, (ortet_options){.fresh = true});
        ortet_value_free(tighter);
        assert_int_equal(ortet_sandbox_pending(second).items[0]->id, id);
        assert_failed(decide(narrowed, id, true), ORTET_FAILED_EXCEPTION, "maximum");
        result = decide(second, id, true);
        assert_true(result->ok && result->value->as.boolean && result->out.length > 0);
        assert_int_equal(result->calls.count, 2);
        ortet_result_free(result);
        assert_failed(decide(first, id, true), ORTET_FAILED_EXCEPTION, "another fork");
        assert_failed(decide(box, id, true), ORTET_FAILED_EXCEPTION, "another fork");
        assert_seen(&self, "echo refund");

        /* A rollback repeats the resumed run from its whole journal. */
        ortet_result_free(run_code(second, "python", "import os; os.abort()"));
        assert_runs(second, codes[i][0], "n", NULL);
        assert_seen(&self, "");
        ortet_sandbox *all[] = {box, narrowed, first, second};
        for (size_t each = 0; each < COUNT_OF(all); each++)
            ortet_sandbox_free(all[each]);
    }
}

static void the_host_may_answer_a_pending_call_itself(void **state) {
    host self = {0};
    ortet_sandbox *box = granted(*state, new_grants(&self, NEEDS_APPROVAL, 0, NULL), NULL);
    uint32_t id = pending_at(run_code(box, "python", "tools.refund(7)"), "approve");
    ortet_value value = ortet_string("later");
    ortet_pending_answer answer = {sizeof answer, id, .value = &value, .error_type = "KeyError"};
    const ortet_request request = {.size = sizeof request,
                                   .answers = (const ortet_pending_answer *[]){&answer},
                                   .answer_count = 1};
    ortet_result *result = NULL;
    assert_fails(ortet_resume(&result, box, NULL, 0, &request, ERR), ORTET_INVALID, "either");
    answer.error_type = NULL;
    assert_fails(ortet_resume(&result, box, &(ortet_decision){id, true}, 1, &request, ERR),
                 ORTET_INVALID, "twice");
    OK(ortet_resume(&result, box, NULL, 0, &request, ERR));
    assert_string_equal(result->value->as.data, "later");
    ortet_result_free(result);
    assert_fails(ortet_run(&result, box, &request, ERR), ORTET_INVALID, "none is paused");
    ortet_sandbox_free(box);
}

static void the_audit_log_has_a_line_for_all_that_befalls_a_call(void **state) {
    host self = {0};
    const char *path = path_in(temporary_folder(), "audit.jsonl");
    ortet_sandbox *box = granted(*state, new_grants(&self, NEEDS_APPROVAL, 0, path), NULL);
    assert_denied(box, "tools.echo(text='a\\n\"b'); tools.broken()", "ToolDenied");
    ortet_result_free(
        decide(box, pending_at(run_code(box, "python", "tools.refund(1)"), "approve"), true));
    ortet_sandbox_free(box);
    assert_seen(&self, "echo refund");
    buffer log = read_host_file(path);
    char *rest = NULL;
    for (char *text = strtok_r(log.data, "\n", &rest); text; text = strtok_r(NULL, "\n", &rest)) {
        ortet_value *line = NULL;
        OK(ortet_value_from_json(&line, ortet_text(text), ERR));
        if (text == log.data)
            assert_json(ortet_value_get(line, "args"), "{'text':'a\\n\\'b'}");
        note(&self, value_text(line, "tool").data, ":");
        buffer_add_text(&self.seen, value_text(line, "event").data);
        ortet_value_free(line);
    }
    assert_seen(&self, "echo:allowed echo:ok broken:denied refund:pending refund:approved "
                       "refund:allowed refund:ok");
    ortet__buffer_free(&log);

    box = granted(*state, new_grants(&self, NULL, 0, "/dev/full"), NULL);
    assert_denied(box, "tools.echo()", "audit log");
    assert_seen(&self, "");
    ortet_sandbox_free(box);
}

typedef struct late_answer {
    ortet_sandbox *box;
    uint32_t id;
    pthread_t thread;
} late_answer;

static void *answer_from_afar(void *argument) {
    const late_answer *self = argument;
    (void)nanosleep(&(struct timespec){.tv_sec = 1, .tv_nsec = 200000000}, NULL);
    ortet_value done = ortet_string("done");
    (void)ortet_answer(self->box, self->id, &done, NULL);
    return NULL;
}

static void start_thread(ortet_sandbox *box, const ortet_call *call, void *user) {
    late_answer *self = user;
    *self = (late_answer){.box = box, .id = call->id};
    assert_true(call->time_left > 50 && call->time_left <= 60);
    assert_false(pthread_create(&self->thread, NULL, answer_from_afar, self));
}

static void another_thread_may_answer_and_the_timeout_stands_still(void **state) {
    late_answer self;
    const ortet_tool *tool =
        &(ortet_tool){sizeof(ortet_tool), "slow", .call = start_thread, .user = &self};
    ortet_grants *grants = NULL;
    OK(ortet_grants_new(
        &grants,
        &(ortet_grants_options){sizeof(ortet_grants_options), .tools = &tool, .tool_count = 1},
        ERR));
    ortet_sandbox *box = granted(
        *state, grants, &(ortet_limits){sizeof(ortet_limits), .timeout = 1, .tool_wait = 60});
    assert_runs(box, "js", "await tools.slow({})", "'done'");
    assert_false(pthread_join(self.thread, NULL));
    ortet_sandbox_free(box);
}

static void answer_anyhow(ortet_sandbox *box, const ortet_call *call, void *user) {
    ++*(int *)user;
    while (ortet_answer(box, call->id, call->args, NULL)) {
    }
}

static void each_allocation_of_a_call_may_fail(void **state) {
    int made = 0;
    ortet_value *policy = json("{'tools':{'a':{'max_calls':1000000,'approve':true}}}");
    const ortet_tool *tool =
        &(ortet_tool){sizeof(ortet_tool), "a", .call = answer_anyhow, .user = &made};
    ortet_grants_options options = {sizeof options, .tools = &tool, .tool_count = 1,
                                    .policy = policy};
    ortet_request request = {
        sizeof request, "js",
        .code = ortet_text("await tools.a({x: 1}); await tools.b({}).catch(() => 7)")};
    bool failed = true;
    for (long nth = 0; failed; nth++) {
        ortet_grants *grants = NULL;
        OK(ortet_grants_new(&grants, &options, ERR));
        ortet_sandbox *box = granted(*state, grants, NULL), *child = NULL;
        ortet_result *paused = NULL, *result = NULL;
        assert_runs(box, "js", "1", NULL);
        made = 0;
        fail_allocation(nth);
        ortet_status status = ortet_run(&paused, box, &request, ERR);
        if (!status)
            status = ortet_sandbox_fork(&child, box, NULL, ERR);
        if (!status && paused->pending.count)
            status =
                ortet_resume(&result, child, &(ortet_decision){paused->pending.items[0]->id, true},
                             1, NULL, ERR);
        failed = allocation_failed();
        REQUIRE(status ? failed : result && result->ok && result->value->as.integer == 7,
                "allocation %ld gave status %d", nth, status);
        assert_true(made == 1 || (status && made == 0));
        ortet_result_free(paused);
        ortet_result_free(result);
        ortet_sandbox_free(child);
        ortet_sandbox_free(box);
    }
    ortet_value_free(policy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tools_answer_fail_and_overlap),
        cmocka_unit_test(a_rollback_neither_repeats_calls_nor_refunds_them),
        cmocka_unit_test(a_run_has_a_limit_of_calls_and_of_waiting),
        cmocka_unit_test(each_step_of_a_chain_may_pass_deny_or_wait),
        cmocka_unit_test(a_narrowing_may_ask_for_approval_of_a_call_that_is_past_the_approver),
        cmocka_unit_test(a_paused_run_forks_and_its_call_is_made_once),
        cmocka_unit_test(the_host_may_answer_a_pending_call_itself),
        cmocka_unit_test(the_audit_log_has_a_line_for_all_that_befalls_a_call),
        cmocka_unit_test(another_thread_may_answer_and_the_timeout_stands_still),
        cmocka_unit_test(each_allocation_of_a_call_may_fail)};
    return cmocka_run_group_tests(tests, set_up_runtime, tear_down_runtime);
}
