/* A tool round trip from C with a policy on, beside a trivial run. Prints a Markdown table. */
#include "bench.h"

enum { CALLS = 1000 };

struct subject {
    const char *title, *language, *define, *loop;
    ortet_sandbox *box;
};

static void increment(ortet_sandbox *box, const ortet_call *call, void *user) {
    (void)user;
    ortet_value next = {.type = ORTET_INT,
                        .as.integer = ortet_value_get(call->args, "n")->as.integer + 1};
    check(ortet_answer(box, call->id, &next, &err));
}

static ortet_grants *make_grants(void) {
    static const char schema_text[] =
        "{\"type\": \"object\", \"properties\": {\"n\": {\"type\": \"integer\"}},"
        " \"required\": [\"n\"], \"additionalProperties\": false}";
    static const char policy_text[] =
        "{\"tools\": {\"inc\": {\"args\": {\"properties\": {\"n\": {\"maximum\": 1000000}}},"
        " \"max_calls\": 1000000000000}}}";
    ortet_value *schema, *policy;
    check(ortet_value_from_json(&schema, ortet_text(schema_text), &err));
    check(ortet_value_from_json(&policy, ortet_text(policy_text), &err));
    const ortet_tool *tool =
        &(ortet_tool){.size = sizeof *tool, .name = "inc", .schema = schema, .call = increment};
    ortet_grants_options options = {
        .size = sizeof options, .tools = &tool, .tool_count = 1, .policy = policy};
    ortet_grants *grants;
    check(ortet_grants_new(&grants, &options, &err));
    ortet_value_free(schema);
    ortet_value_free(policy);
    return grants;
}

static void trivial_run(const subject *of) {
    run_for(of->box, of->language, "1+1", 2);
}

static void loop_of_calls(const subject *of) {
    run_for(of->box, of->language, of->loop, CALLS);
}

static void benchmark(subject *of, ortet_runtime *runtime, ortet_grants *grants) {
    ortet_options options = {.size = sizeof options, .grants = grants};
    check(ortet_sandbox_new(&of->box, runtime, &options, &err));
    run_for(of->box, of->language, of->define, 0);
    cost run = measure(trivial_run, of), calls = measure(loop_of_calls, of);
    cost call = {calls.wall / CALLS, calls.cpu / CALLS};
    printf("| %s | %.2f / %.2f | %.2f / %.2f | %.2fx / %.2fx |\n", of->title, call.wall, call.cpu,
           run.wall, run.cpu, call.wall / run.wall, call.cpu / run.cpu);
    ortet_sandbox_free(of->box);
}

int main(void) {
    ortet_runtime *runtime;
    check(ortet_runtime_new(&runtime, NULL, &err));
    ortet_grants *grants = make_grants();
    puts("| guest | round trip, wall / CPU µs | `1+1`, wall / CPU µs | ratio |");
    puts("|---|--:|--:|--:|");
    benchmark(&(subject){.title = "Python",
                         .language = "python",
                         .define = "def calls():\n n = 0\n for _ in range(1000): n = tools.inc(n)\n"
                                   " return n\n0",
                         .loop = "calls()"},
              runtime, grants);
    benchmark(&(subject){.title = "JavaScript",
                         .language = "js",
                         .define = "async function calls() { let n = 0;\n"
                                   "for (let i = 0; i < 1000; i++) n = await tools.inc({n});\n"
                                   "return n }; 0",
                         .loop = "await calls()"},
              runtime, grants);
    ortet_grants_free(grants);
    ortet_runtime_free(runtime);
    return 0;
}
