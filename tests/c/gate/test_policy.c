/* Grants, policies and budgets, driven as the gate drives them. No guest runs here. */
#include "policy_support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "policy/catalogue.h"
#include "policy/types.h"

typedef struct tool_spec {
    const char *name, *schema, *description, *returns;
} tool_spec;

static const tool_spec shop[] = {
    {"refund",
     "{'type': 'object', 'additionalProperties': false, 'required': ['order', 'amount'], "
     "'properties': {'order': {'type': 'string', 'description': 'Its id'}, 'amount': {'type': "
     "'number', 'minimum': 0}, 'note': {'anyOf': [{'type': 'string'}, {'type': 'null'}], "
     "'default': null}}}",
     "Refunds an order.", "{'type': 'boolean'}"},
    {"orders",
     "{'properties': {'limit': {'type': 'integer', 'default': 1000}, 'since': {}, 'filter': "
     "{'$ref': '#/$defs/F'}}, '$defs': {'F': {'type': 'object', 'properties': {'ids': {'type': "
     "'array', 'items': {'anyOf': [{'type': 'integer'}, {'type': 'null'}]}}, 'page': {'default': "
     "1}, 'state': {'enum': ['open', 'paid']}}}}}",
     NULL, NULL},
    {"get-any", NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL}};

static ortet_error err;

static ortet_status try_grants(ortet_grants **out, const tool_spec *specs, const char *policy,
                               ortet_grants_options options) {
    ortet_tool tools[16];
    const ortet_tool *pointers[16];
    size_t count = 0;
    for (; specs[count].name; count++) {
        tools[count] = (ortet_tool){.size = sizeof *tools,
                                    .name = specs[count].name,
                                    .description = specs[count].description,
                                    .schema = value_of(specs[count].schema),
                                    .returns = value_of(specs[count].returns)};
        pointers[count] = &tools[count];
    }
    options.size = sizeof options;
    options.tools = pointers;
    options.tool_count = count;
    options.policy = value_of(policy);
    ortet_status status = ortet_grants_new(out, &options, &err);
    ortet_value_free((ortet_value *)options.policy);
    for (size_t i = 0; i < count; i++) {
        ortet_value_free((ortet_value *)tools[i].schema);
        ortet_value_free((ortet_value *)tools[i].returns);
    }
    return status;
}

static ortet_grants *grants_of(const tool_spec *specs, const char *policy) {
    ortet_grants *grants = NULL;
    if (try_grants(&grants, specs, policy, (ortet_grants_options){0}))
        fail_msg("%s", err.message);
    return grants;
}

/* What a test derives is released when it ends. */
static authority *held[100];
static size_t held_count;

static int release_all(void **state __attribute__((unused))) {
    while (held_count)
        ortet__authority_release(held[--held_count]);
    return 0;
}

/* Takes `grants`. */
static authority *derive(authority *parent, ortet_grants *grants, const char *narrow, bool fresh) {
    ortet_value *value = value_of(narrow);
    if (ortet__authority_derive(&held[held_count], parent, parent, grants, value, fresh, &err))
        fail_msg("%s", err.message);
    ortet_value_free(value);
    ortet_grants_free(grants);
    return held[held_count++];
}

static authority *shop_under(const char *policy) {
    return derive(NULL, grants_of(shop, policy), NULL, false);
}

/* "ok" or "approve" and the JSON that the tool would get; or else "Type: message". */
static const char *call(authority *self, const char *name, const char *named,
                        const char *positional) {
    static char text[4096];
    denial why = {0};
    buffer outcome = {0};
    bool approve = false;
    ortet_value *map = value_of(named), *list = value_of(positional), *args = NULL;
    const granted_tool *tool = ortet__authority_tool(&why, self, ortet_text(name));
    if (tool)
        assert_int_equal(ortet__authority_bind(&args, &why, tool, map, list, &err), ORTET_OK);
    ortet_value_free(map);
    ortet_value_free(list);
    if (args && ortet__authority_check(&approve, &why, self, tool, args) &&
        ortet__authority_spend(&why, self, tool)) {
        assert_null(why.type);
        buffer_add_text(&outcome, approve ? "approve " : "ok ");
        assert_int_equal(ortet__json_write(&outcome, args, &err), ORTET_OK);
    } else {
        ortet__buffer_format(&outcome, "%s: %s", why.type, why.message.data);
    }
    (void)snprintf(text, sizeof text, "%s", outcome.data);
    ortet__buffer_free(&outcome);
    ortet__buffer_free(&why.message);
    ortet_value_free(args);
    return text;
}

static bool allows(authority *self, const char *name, const char *named) {
    const char *outcome = call(self, name, named, NULL);
    if (strncmp(outcome, "ok ", 3) != 0)
        expect_within(outcome, "ToolDenied: ");
    return !strncmp(outcome, "ok ", 3);
}

/* Spends all that is left. */
static int calls_left(authority *self, const char *name) {
    int count = 0;
    while (count < 100 && allows(self, name, NULL))
        count++;
    return count;
}

TEST(arguments_are_bound) {
    authority *self = shop_under(NULL);
    assert_string_equal(call(self, "refund", "{'amount': 5.0}", "['o1']"),
                        "ok {\"order\":\"o1\",\"amount\":5.0,\"note\":null}");
    assert_string_equal(
        call(self, "orders", "{'filter': {'ids': [2.0, null, 1e20]}}", "[7.0, 3.0]"),
        "ok {\"limit\":7,\"since\":3.0,\"filter\":{\"ids\":[2,null,"
        "100000000000000000000]}}");
    assert_string_equal(call(self, "get_any", "{'x': {'@1': '@bytes'}}", NULL),
                        "ok {\"x\":{\"1\":\"QGJ5dGVz\"}}");
    static const char *const wrong[][4] = {
        {"refund", "{'order': 'o'}", "['o', 1]", "\"order\" is given both by position and by name"},
        {"refund", NULL, "['o', 1, null, 4]", "at most 3 positional arguments, but got 4"},
        {"get-any", NULL, "[1]", "takes 0 positional arguments"},
        {"get-any", "{'@1': 1}", NULL, "names must be strings"},
        {"get-any", "{'a': 1, '@a': 2}", NULL, "the key \"a\" is given twice"},
        {"get-any", "{'x': [{'a': 1, '@a': 2}]}", NULL, "the key \"a\" is given twice"},
        {"refund", NULL, "['o']", "amount is missing"},
        {"refund", NULL, "['o', '900']", "refund(): amount is \"900\", but must be a number"},
        {"refund", "{'amuont': 1}", "['o']", "order, amount, note; did you mean \"amount\"?"}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        const char *outcome = call(self, wrong[i][0], wrong[i][1], wrong[i][2]);
        expect_within(outcome, "TypeError: ");
        expect_within(outcome, wrong[i][3]);
    }
}

TEST(a_whole_float_becomes_an_integer_under_any_keyword) {
#define INTEGER "{'type': 'integer'}"
#define BY_KIND "{'if': {'required': ['k']}, 'then': {'properties': {'n': " INTEGER "}}"
    static const char *const cases[][3] = {
        {BY_KIND "}", "{'k': 1.0, 'n': 2.0}", "{\"k\":1.0,\"n\":2}"},
        {BY_KIND "}", "{'n': 2.0}", "{\"n\":2.0}"},
        {BY_KIND ", 'else': {'additionalProperties': " INTEGER "}}", "{'m': 2.0}", "{\"m\":2}"},
        {"{'additionalProperties': {'anyOf': [{'type': 'null'}, {'type': 'number', 'if': "
         "{'minimum': 2}, 'then': " INTEGER "}]}}",
         "{'a': 1.0, 'b': 2.0}", "{\"a\":1.0,\"b\":2}"},
        {"{'additionalProperties': {'anyOf': [" INTEGER ", {'type': 'number'}]}}", "{'a': 1.0}",
         "{\"a\":1.0}"},
        {"{'allOf': [{'properties': {'a': {}}}], 'unevaluatedProperties': " INTEGER "}",
         "{'a': 1.0, 'b': 2.0}", "{\"a\":1.0,\"b\":2}"},
        {"{'additionalProperties': {'prefixItems': [{}], 'unevaluatedItems': " INTEGER "}}",
         "{'a': [1.0, 2.0]}", "{\"a\":[1.0,2]}"},
        {"{'properties': {'n': {}}, 'patternProperties': {'.': {}, '^n': " INTEGER "}}",
         "{'a': 1.0, 'n': 2.0, 'no': 3.0}", "{\"a\":1.0,\"n\":2,\"no\":3}"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const tool_spec tools[] = {{"f", cases[i][0], NULL, NULL}, {0}};
        authority *self = derive(NULL, grants_of(tools, NULL), NULL, false);
        assert_string_equal(call(self, "f", cases[i][1], NULL) + strlen("ok "), cases[i][2]);
    }
}

/* A snapshot may hold any types for a pending call, and the host would build what they name. */
TEST(a_stored_call_cannot_give_its_map_of_arguments_a_type) {
    static const char *const forged[] = {"'set'", "['set']", "{'type': 'set'}"};
    denial why = {0};
    const granted_tool *tool = ortet__authority_tool(&why, shop_under(NULL), ortet_text("get-any"));
    for (size_t i = 0; i < COUNT_OF(forged); i++) {
        ortet_value *args = value_of("{'x': 1}"), *types = value_of(forged[i]);
        ortet_call stored = {.args = args, .types = types};
        settled fitted;
        assert_true(ortet__types_settle(&fitted, &why, tool, &stored, NULL));
        assert_true(fitted.kept && fitted.kept->type == ORTET_MAP);
        ortet__settled_free(&fitted);
        ortet_value_free(args);
        ortet_value_free(types);
    }
}

TEST(a_tool_accepts_its_own_default) {
    const tool_spec tools[] = {
        {"f", "{'properties': {'n': {'type': 'integer', 'default': null}}}", NULL, NULL}, {0}};
    authority *self = derive(NULL, grants_of(tools, NULL), NULL, false);
    assert_string_equal(call(self, "f", NULL, NULL), "ok {\"n\":null}");
    expect_within(call(self, "f", NULL, "['x']"), "TypeError");
}

TEST(every_matching_entry_applies) {
    authority *self = shop_under(
        "{'tools': {'refund': {'approve': true}, 'r*d': {'args': {'properties': {'amount': "
        "{'maximum': 500}}}}, 'get_*': {}}}");
    expect_within(call(self, "refund", NULL, "['o', 500]"), "approve {");
    assert_string_equal(
        call(self, "refund", NULL, "['o', 900]"),
        "ToolDenied: the policy denies this call to refund: amount is 900, but must "
        "be at most 500 (rule tools[\"r*d\"].args.properties.amount.maximum)");
    assert_true(allows(self, "get-any", NULL));
    assert_string_equal(call(self, "orders", NULL, NULL),
                        "ToolDenied: the policy denies this call to orders: no entry under "
                        "\"tools\" matches it; the tools allowed are refund, get_any");
    assert_false(allows(shop_under("{'tools': {}}"), "orders", NULL));
    assert_true(allows(shop_under("{}"), "orders", NULL));
}

static authority *constrained(const char *tools, const char *properties) {
    char policy[500];
    (void)snprintf(policy, sizeof policy, "{'tools': {'%s': {'args': {'properties': %s}}}}", tools,
                   properties);
    return shop_under(policy);
}

TEST(defaults_and_absent_keys) {
    authority *self = constrained("orders", "{'limit': {'maximum': 100}}");
    expect_within(call(self, "orders", NULL, NULL), "limit is 1000, but must be at most 100");
    assert_true(allows(self, "orders", "{'limit': 100}"));

    self = constrained("orders", "{'since': {'minimum': 5}}");
    expect_within(call(self, "orders", NULL, NULL), "since is missing, but must be given");
    assert_false(allows(self, "orders", "{'since': '9'}"));
    assert_false(allows(self, "orders", "{'since': null}"));

    self = constrained("refund", "{'note': {'maxLength': 3}}");
    assert_true(allows(self, "refund", "{'order': 'o', 'amount': 1}"));
    assert_false(allows(self, "refund", "{'order': 'o', 'amount': 1, 'note': 'four'}"));

    self = constrained("orders", "{'filter': {'properties': {'page': {'maximum': 1}}}}");
    assert_true(allows(self, "orders", "{'filter': {}}"));
    self = constrained("orders", "{'filter': {'properties': {'page': {'minimum': 2}}}}");
    assert_false(allows(self, "orders", "{'filter': {}}"));
    self = constrained("orders", "{'filter': {'properties': {'state': {'const': 'open'}}}}");
    assert_false(allows(self, "orders", "{'filter': {}}"));

    self = constrained("orders", "{'limit': false, 'since': false}");
    assert_true(allows(self, "orders", NULL));
    assert_false(allows(self, "orders", "{'limit': 1}"));

    self = constrained("*", "{'amount': {'maximum': 5}}");
    assert_true(allows(self, "orders", NULL));
    assert_false(allows(self, "orders", "{'amount': 6}"));
    assert_false(allows(self, "get_any", NULL));

    self = shop_under("{'tools': {'orders': {'args': {'properties': {'limit': {}, 'filter': {}}, "
                      "'additionalProperties': {'maximum': 5}}}}}");
    assert_false(allows(self, "orders", NULL));
    assert_true(allows(self, "orders", "{'since': 5}"));
}

TEST(bad_policies_are_refused_with_their_place) {
    static const char *const refused[][2] = {
        {"[]", "must be an object"},
        {"{'tool': {}}", "tool: unknown key; a policy has \"tools\" and \"http\"; did you mean"},
        {"{'tools': ['refund']}", "tools: must be an object"},
        {"{'tools': {'refund': true}}", "tools.refund: must be an object"},
        {"{'tools': {'a\\u0000*': {}}}", "control character"},
        {"{'tools': {'a': {}, '@a': {}}}", "appears twice"},
        {"{'tools': {'refund': {'maxCalls': 1}}}", "did you mean \"max_calls\"?"},
        {"{'tools': {'refund': {'max_calls': -1}}}", "tools.refund.max_calls"},
        {"{'tools': {'refund': {'max_calls': true}}}", "tools.refund.max_calls"},
        {"{'tools': {'refund': {'approve': 'yes'}}}", "tools.refund.approve"},
        {"{'tools': {'refund': {'args': {'amount': {}}}}}", "tools.refund.args.amount"},
        {"{'tools': {'refund': {'args': {'properties': {'amonut': {}}}}}}",
         "tools.refund.args.properties.amonut: the tool has no such argument; did you mean "
         "\"amount\"?"},
        {"{'tools': {'orders': {'args': {'not': {'properties': {'filter': {'properties': {'id': "
         "{}}}}}}}}}",
         "not.properties.filter.properties.id: the tool has no such"},
        {"{'http': {'alow': []}}", "http"}};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        ortet_grants *grants = NULL;
        assert_int_equal(try_grants(&grants, shop, refused[i][0], (ortet_grants_options){0}),
                         ORTET_BAD_POLICY);
        assert_null(grants);
        expect_within(err.message, refused[i][1]);
        authority *parent = shop_under(NULL), *narrowed = NULL;
        ortet_value *narrow = value_of(refused[i][0]);
        assert_int_equal(
            ortet__authority_derive(&narrowed, parent, parent, NULL, narrow, false, &err),
            ORTET_BAD_POLICY);
        expect_within(err.message, refused[i][1]);
        ortet_value_free(narrow);
    }
}

TEST(names_get_safe_spellings) {
    static const char *const pairs[][2] = {
        {"files/read.v2", "files_read_v2"}, {"import", "import_"}, {"2fa", "tool_2fa"},
        {"_hidden", "tool_hidden"},         {"then", "then_"},     {"delete", "delete"},
        {"caf\xc3\xa9", "cafu00e9"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        const tool_spec tools[] = {{.name = pairs[i][0]}, {0}};
        authority *self = derive(NULL, grants_of(tools, NULL), NULL, false);
        assert_true(allows(self, pairs[i][0], NULL));
        assert_true(allows(self, pairs[i][1], NULL));
    }
    ortet_grants *grants = NULL;
    const tool_spec clash[] = {{.name = "a-b"}, {.name = "a_b"}, {0}};
    assert_int_equal(try_grants(&grants, clash, NULL, (ortet_grants_options){0}), ORTET_INVALID);
    expect_within(err.message, "would both be called as tools.a_b");

    authority *self = shop_under("{'tools': {'*': {}, 'orders': {'max_calls': 0}}}");
    assert_string_equal(
        call(self, "refnud", NULL, NULL),
        "ToolNotFound: there is no tool named \"refnud\"; did you mean \"refund\"?");
    expect_within(call(self, "order", NULL, NULL), "the tools allowed are refund, get_any");
    expect_within(call(NULL, "order", NULL, NULL), "may call no tools");
}

static const char *const budgets =
    "{'tools': {'*': {'max_calls': 5}, 'orders': {'max_calls': 2, 'args': {'maxProperties': 1}}}}";

TEST(budgets_are_spent_together_or_not_at_all) {
    authority *self = shop_under(budgets);
    assert_false(allows(self, "orders", "{'since': 1}"));
    assert_int_equal(calls_left(self, "orders"), 2);
    expect_within(call(self, "orders", NULL, NULL),
                  "its budget of 2 calls is spent (rule tools.orders.max_calls)");
    assert_int_equal(calls_left(self, "get_any"), 3);
    assert_int_equal(calls_left(shop_under("{'tools': {'*': {'max_calls': 0}}}"), "orders"), 0);
}

TEST(forks_share_budgets_and_tenants_do_not) {
    authority *self = shop_under(budgets), *same = NULL;
    assert_int_equal(calls_left(derive(self, NULL, NULL, false), "get_any"), 5);
    assert_int_equal(calls_left(self, "get_any"), 0);
    assert_int_equal(calls_left(derive(self, NULL, NULL, true), "get_any"), 5);
    assert_int_equal(calls_left(derive(self, grants_of(shop, budgets), NULL, false), "get_any"), 0);
    assert_int_equal(ortet__authority_derive(&same, self, self, ortet__authority_grants(self), NULL,
                                             false, &err),
                     ORTET_OK);
    assert_int_equal(calls_left(same, "get_any"), 0);
    ortet__authority_release(same);
}

TEST(narrowing_only_takes_away) {
    authority *self = shop_under(budgets);
    const char *narrow = "{'tools': {'get*': {'max_calls': 2}}}";
    authority *child = derive(self, NULL, narrow, false);
    expect_within(call(child, "orders", NULL, NULL), "the narrowed policy denies");
    assert_int_equal(calls_left(child, "get_any"), 2);
    assert_int_equal(calls_left(derive(child, NULL, "{'tools': {'*': {}}}", false), "get_any"), 0);
    assert_int_equal(calls_left(derive(child, grants_of(shop, NULL), NULL, false), "get_any"), 0);
    authority *tenant = derive(child, NULL, NULL, true);
    assert_int_equal(calls_left(tenant, "get_any"), 2);
    assert_int_equal(calls_left(tenant, "orders"), 0);
    assert_int_equal(
        calls_left(derive(self, NULL, "{'tools': {'*': {'max_calls': 99}}}", false), "get_any"), 3);

    authority *early = derive(NULL, NULL, narrow, false);
    assert_int_equal(calls_left(derive(early, grants_of(shop, NULL), NULL, false), "get_any"), 2);

    assert_false(ortet__authority_may_pause(self));
    child = derive(shop_under(NULL), NULL, "{'tools': {'*': {'approve': true}}}", false);
    child = derive(child, NULL, "{'tools': {'*': {'approve': false}}}", false);
    assert_true(ortet__authority_may_pause(child));
    expect_within(call(child, "get_any", NULL, NULL), "approve {");
}

TEST(narrowing_cannot_turn_http_on) {
    const char *http = "{'http': {'allow': ['https://api.example.com/*']}}";
    authority *on = shop_under(http);
    assert_int_equal(ortet__authority_http(NULL)->rule_count, 0);
    assert_int_equal(ortet__authority_http(derive(shop_under("{}"), NULL, http, false))->rule_count,
                     0);
    assert_int_equal(ortet__authority_http(derive(on, NULL, "{}", false))->rule_count, 1);
    assert_int_equal(ortet__authority_http(derive(on, NULL, http, false))->rule_count, 2);
}

static authority *reloaded(authority *self) {
    ortet_value *spent = NULL;
    assert_int_equal(ortet__authority_spent(&spent, self, &err), ORTET_OK);
    assert_int_equal(ortet__authority_load(&held[held_count], spent, &err), ORTET_OK);
    ortet_value_free(spent);
    return held[held_count++];
}

TEST(saving_refunds_nothing) {
    const char *narrow = "{'tools': {'*': {'max_calls': 2}}}";
    authority *child = derive(shop_under(budgets), NULL, narrow, false);
    assert_true(allows(child, "get_any", NULL));
    authority *loaded = reloaded(derive(reloaded(child), NULL, narrow, false));
    assert_int_equal(calls_left(derive(loaded, grants_of(shop, budgets), narrow, false), "get_any"),
                     1);
    for (int i = 0; i < 3; i++) {
        authority *again = derive(loaded, grants_of(shop, budgets), "{}", i == 2);
        assert_int_equal(calls_left(again, "get_any"), ((int[]){3, 0, 5})[i]);
    }
    static const char *const malformed[] = {"[]", "{'a': -1}", "{'a': 1.5}", "{'@1': 1}",
                                            "{'a': 1, '@a': 2}"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        ortet_value *spent = value_of(malformed[i]);
        assert_int_equal(ortet__authority_load(&loaded, spent, &err), ORTET_BAD_SNAPSHOT);
        ortet_value_free(spent);
    }
}

TEST(a_spent_budget_tells_of_a_policy_where_no_guards_are_stored) {
    ortet_value *spent = value_of("{'tools.*': 1}");
    authority *loaded = NULL, *fork = NULL;
    assert_int_equal(ortet__authority_load(&loaded, spent, &err), ORTET_OK);
    ortet_grants *unguarded = grants_of(shop, NULL);
    assert_int_equal(ortet__authority_derive(&fork, loaded, loaded, unguarded, NULL, false, &err),
                     ORTET_INVALID);
    ortet_grants_free(unguarded);
    assert_int_equal(calls_left(derive(loaded, grants_of(shop, budgets), NULL, false), "get_any"),
                     4);
    ortet__authority_release(loaded);
    ortet_value_free(spent);
}

TEST(calls_made_elsewhere_are_charged) {
    authority *self = shop_under(budgets);
    for (int i = 0; i < 3; i++)
        ortet__authority_charge(self, ortet_text("orders"));
    ortet__authority_charge(self, ortet_text("http"));
    assert_int_equal(calls_left(self, "orders"), 0);
    assert_int_equal(calls_left(self, "get_any"), 2);
}

static atomic_int granted_calls;

static void *spend_all(void *self) {
    denial why = {0};
    const granted_tool *tool = ortet__authority_tool(&why, self, ortet_text("orders"));
    while (ortet__authority_spend(&why, self, tool))
        granted_calls++;
    ortet__buffer_free(&why.message);
    return NULL;
}

TEST(threads_cannot_overspend) {
    authority *self = shop_under("{'tools': {'*': {'max_calls': 200000}}}");
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        authority *child = derive(self, NULL, "{'tools': {'*': {'max_calls': 90000}}}", false);
        assert_int_equal(pthread_create(&threads[i], NULL, spend_all, child), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(granted_calls, 200000);
}

TEST(steps_and_the_audit_log) {
    char folder[] = "/tmp/ortet-audit-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    (void)snprintf(path, sizeof path, "%s/log", folder);
    const ortet_chain_step trace = {.size = sizeof trace, .name = "trace", .tools = "ref*"};
    const ortet_chain_step approve = {.size = sizeof approve, .name = "approve"};
    const ortet_chain_step *steps[] = {&trace, &approve};
    ortet_grants_options options = {.steps = steps, .step_count = 2, .audit_log = path};
    authority *self = NULL;
    for (int i = 0; i < 2; i++) {
        ortet_grants *grants = NULL;
        assert_int_equal(try_grants(&grants, shop, NULL, options), ORTET_OK);
        self = derive(NULL, grants, NULL, false);
        assert_int_equal(ortet__authority_audit(self, ortet_text("{}\n")), 0);
    }
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);
    assert_int_equal(info.st_size, 6);
    assert_int_equal(unlink(path) | rmdir(folder), 0);
    ortet_grants *grants = NULL;
    assert_int_equal(try_grants(&grants, shop, NULL, options), ORTET_SYSTEM);

    denial why = {0};
    size_t index = 0;
    const granted_tool *refund = ortet__authority_tool(&why, self, ortet_text("refund"));
    const granted_tool *orders = ortet__authority_tool(&why, self, ortet_text("orders"));
    assert_string_equal(ortet__authority_step(&index, self, refund)->name, "trace");
    assert_true(ortet__authority_step(&index, self, orders)->is_approver);
    assert_int_equal(index++, 1);
    assert_null(ortet__authority_step(&index, self, orders));
}

static void expect_declarations(authority *self, tool_language language, const char *wanted) {
    buffer text = {0};
    (void)ortet__catalogue_declare(&text, self, language);
    assert_string_equal(text.data, wanted);
    ortet__buffer_free(&text);
}

TEST(declarations) {
    authority *self = shop_under("{'tools': {'ref*': {'max_calls': 3, 'approve': true, 'args': "
                                 "{'properties': {'amount': {'maximum': 500}, 'x': false}}}}}");
    expect_within(call(self, "refund", NULL, "['o', 1]"), "approve {");
    expect_declarations(self, TOOLS_IN_PYTHON,
                        "# Refunds an order.\n"
                        "# order: Its id\n"
                        "# amount must be at least 0.\n"
                        "# Policy: amount must be at most 500.\n"
                        "# Calls left: 2 of 3, shared by all tools that match ref*.\n"
                        "# Each call waits for approval, and may be refused.\n"
                        "def refund(order: str, amount: float, note: str | None = None) -> bool: "
                        "...\n");
    expect_declarations(shop_under("{'tools': {'orders': {}}}"), TOOLS_IN_TYPESCRIPT,
                        "  orders(args?: { limit?: number; since?: any; filter?: { ids?: "
                        "Array<number | null>; page?: any; state?: \"open\" | \"paid\" } }): "
                        "Promise<any>;\n");
    const tool_spec odd[] = {
        {"a.b",
         "{'properties': {'from': {}, 'tree': {'type': 'array', 'items': {'$ref': "
         "'#/properties/tree'}}}, 'required': ['from']}",
         "one\r```\xe2\x80\xa8"
         "def evil(): \"\"\" */",
         "{'type': 'string', 'format': 'binary'}"},
        {0}};
    expect_declarations(derive(NULL, grants_of(odd, NULL), NULL, false), TOOLS_IN_PYTHON,
                        "# one\n# ```\n# def evil(): \"\"\" */\n"
                        "# from is a required argument; Python passes it as **{\"from\": value}.\n"
                        "def a_b(*, tree: list[Any] = ..., **kwargs: Any) -> bytes: ...\n");
}

TEST(the_catalogue_hides_what_is_denied) {
    buffer wire = {0};
    ortet_value *list = NULL;
    ortet__catalogue_write(&wire, shop_under("{'tools': {'get-any': {}}}"));
    assert_int_equal(ortet__wire_finish(&list, &wire, &err), ORTET_OK);
    assert_int_equal(list->length, 1);
    assert_string_equal(value_text(list->as.items, "name").data, "get_any");
    assert_string_equal(value_text(list->as.items, "signature").data, "(**kwargs: Any) -> Any");
    ortet_value_free(list);
}

TEST(a_sandbox_describes_itself) {
    ortet_runtime *runtime = NULL;
    ortet_sandbox *box = NULL, *bare = NULL;
    ortet_buffer text = {0};
    ortet_limits limits = {.size = sizeof limits, .timeout = 2.5, .memory = 64 << 20};
    ortet_options options = {.size = sizeof options, .limits = &limits};
    options.grants = grants_of(
        shop, "{'tools': {'refund': {}}, 'http': {'allow': ['https://api.example.com/v1/*']}}");
    assert_int_equal(ortet_runtime_new(&runtime, NULL, &err), ORTET_OK);
    assert_int_equal(ortet_sandbox_new(&box, runtime, &options, &err), ORTET_OK);
    assert_int_equal(ortet_files_write(ortet_sandbox_files(box), "a\n# b", ortet_text(""), &err),
                     ORTET_OK);
    assert_int_equal(ortet_sandbox_describe(&text, box, &err), ORTET_OK);
    expect_within(text.data, "2.5 seconds");
    expect_within(text.data, "64 MiB of memory");
    expect_within(text.data, "holds \"a\\n# b\".");
    expect_within(text.data, "https://api.example.com/v1/*");
    expect_within(text.data, "def refund(order: str");
    expect_without(text.data, "orders");
    ortet_buffer_free(&text);
    assert_int_equal(ortet_sandbox_new(&bare, runtime, NULL, &err), ORTET_OK);
    assert_int_equal(ortet_sandbox_describe(&text, bare, &err), ORTET_OK);
    expect_within(text.data, "There is no network");
    expect_without(text.data, "tools");
    ortet_buffer_free(&text);
    ortet_sandbox_free(bare);
    ortet_sandbox_free(box);
    ortet_grants_free(options.grants);
    ortet_runtime_free(runtime);
}

#define CASE(name) cmocka_unit_test_teardown(name, release_all)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(arguments_are_bound),
        CASE(a_whole_float_becomes_an_integer_under_any_keyword),
        CASE(a_stored_call_cannot_give_its_map_of_arguments_a_type),
        CASE(a_tool_accepts_its_own_default),
        CASE(every_matching_entry_applies),
        CASE(defaults_and_absent_keys),
        CASE(bad_policies_are_refused_with_their_place),
        CASE(names_get_safe_spellings),
        CASE(budgets_are_spent_together_or_not_at_all),
        CASE(forks_share_budgets_and_tenants_do_not),
        CASE(narrowing_only_takes_away),
        CASE(narrowing_cannot_turn_http_on),
        CASE(saving_refunds_nothing),
        CASE(a_spent_budget_tells_of_a_policy_where_no_guards_are_stored),
        CASE(calls_made_elsewhere_are_charged),
        CASE(threads_cannot_overspend),
        CASE(steps_and_the_audit_log),
        CASE(declarations),
        CASE(the_catalogue_hides_what_is_denied),
        CASE(a_sandbox_describes_itself)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
