/* JSON Schema: its verdicts, the stricter ones of a policy, its reasons and its bounds. */
#include "policy_support.h"

#include "schema/schema.h"

typedef struct loaded {
    arena memory;
    ortet_value *source;
    const schema *root;
    schema_role role;
    ortet_error err;
    char reason[2048];
} loaded;

static ortet_status try_load(loaded *self, const char *json, schema_role role) {
    *self = (loaded){.source = value_of(json), .role = role};
    return ortet__schema_read(&self->root, &self->memory, self->source, role, "s", &self->err);
}

static void load(loaded *self, const char *json, schema_role role) {
    if (try_load(self, json, role))
        fail_msg("%s: %s", json, self->err.message);
}

static void unload(loaded *self) {
    ortet__arena_free(&self->memory);
    ortet_value_free(self->source);
}

static bool passes(loaded *self, const ortet_value *value) {
    buffer why = {0};
    const schema *declared = self->role == SCHEMA_OF_POLICY ? NULL : self->root;
    bool passed = ortet__schema_check(&why, self->root, declared, value);
    assert_int_equal(passed, why.length == 0);
    (void)snprintf(self->reason, sizeof self->reason, "%s", buffer_span(&why).data);
    ortet__buffer_free(&why);
    return passed;
}

/* Each of `good` and `bad` is a list of values. */
static void expect_as(schema_role role, const char *json, const char *good, const char *bad) {
    loaded self;
    load(&self, json, role);
    for (int wanted = 0; wanted < 2; wanted++) {
        ortet_value *values = value_of(wanted ? good : bad);
        for (size_t i = 0; i < values->length; i++)
            if (passes(&self, &values->as.items[i]) != wanted)
                fail_msg("%s is wrong on item %zu of %s: %s", json, i, wanted ? good : bad,
                         self.reason);
        ortet_value_free(values);
    }
    unload(&self);
}

static void expect(const char *json, const char *good, const char *bad) {
    expect_as(SCHEMA_OF_TOOL, json, good, bad);
}

static void expect_policy(const char *json, const char *good, const char *bad) {
    expect_as(SCHEMA_OF_POLICY, json, good, bad);
}

static void expect_refusal(schema_role role, const char *json, const char *words) {
    loaded self;
    assert_int_equal(try_load(&self, json, role), ORTET_BAD_POLICY);
    expect_within(self.err.message, words);
    unload(&self);
}

static void expect_reason(const char *json, const char *given, const char *reason) {
    loaded self;
    load(&self, json, SCHEMA_OF_POLICY);
    ortet_value *value = value_of(given);
    assert_false(passes(&self, value));
    assert_string_equal(self.reason, reason);
    ortet_value_free(value);
    unload(&self);
}

TEST(types) {
    expect("true", "[1, null, '@bytes']", "[]");
    expect("false", "[]", "[1, null, {}]");
    expect("{'type': 'integer'}", "[1, 1.0, 1e30, 99999999999999999999999]",
           "[true, 1.5, '1', '@nan', '@inf', null]");
    expect("{'type': 'number'}", "[1, 1.5, '@inf']", "[true, '1']");
    expect("{'type': ['string', 'null']}", "['', null]", "['@bytes', 0, []]");
    expect("{'type': 'string', 'format': 'binary', 'maxLength': 6}", "['@bytes', 'x']", "[1]");
    expect("{'type': 'string', 'contentEncoding': 'base64', 'maxLength': 5}", "[]", "['@bytes']");
    expect_policy("{'contentEncoding': 'base64'}", "['@bytes', 'aGk=', '']", "['a', 'a=b=', 1]");
}

TEST(equality) {
    expect("{'const': 1}", "[1, 1.0]", "[true, '1', [1]]");
    expect("{'const': {'a': [1], 'b': 2}}", "[{'b': 2.0, 'a': [1]}]", "[{'a': [true], 'b': 2}]");
    expect("{'enum': [0, 1, 2, 3, 4, 5, 6, 7, 'x', {'a': 1, 'b': 2}, 18446744073709551616]}",
           "[-0.0, 7.0, 'x', {'b': 2, 'a': 1}, 1.8446744073709552e19]",
           "[false, 8, 'y', 18446744073709551617]");
    expect(
        "{'uniqueItems': true}", "[[], [0, false], [1, 2, 3, 4, 5, 6, 7, 8, 9, '1']]",
        "[[1, 1.0], ['@nan', '@nan'], [{'a': 1, 'b': 2}, 2, 3, 4, 5, 6, 7, 8, {'b': 2, 'a': 1}]]");
}

TEST(a_numeral_equals_its_text_among_many_values_too) {
    loaded self;
    ortet_value *list = value_of("['5', 'a', 'b', 'c', 'd', 'e', 'f', 'g', '5.0', '5']");
    ortet_value *items = (ortet_value *)list->as.items;
    items[0].type = VALUE_NUMERAL;
    load(&self, "{'not': {'enum': [['1'], ['2'], ['3'], ['4'], ['5'], 6, 7, 8, 9]}}",
         SCHEMA_OF_POLICY);
    assert_false(passes(&self, &(ortet_value){ORTET_LIST, 1, {.items = items}}));
    unload(&self);
    load(&self, "{'uniqueItems': true}", SCHEMA_OF_POLICY);
    assert_false(passes(&self, list));
    assert_true(passes(&self, &(ortet_value){ORTET_LIST, 9, {.items = items + 1}}));
    unload(&self);
    ortet_value_free(list);
}

TEST(numbers_compare_exactly) {
    expect("{'maximum': 500}", "[500, 500.0, -1e300, -99999999999999999999999, '900']",
           "[501, 500.00000000000006, 99999999999999999999999, '@nan', '@inf', '@-inf']");
    expect("{'maximum': 9007199254740992.0}", "[9007199254740992]", "[9007199254740993]");
    expect("{'exclusiveMinimum': 9223372036854775807}", "[9.223372036854776e18]",
           "[9223372036854775807]");
    expect("{'minimum': -1e30}", "[-1000000000000000019884624838656]",
           "[-1000000000000000019884624838657]");
    expect("{'minimum': -0.5, 'exclusiveMaximum': 0.5}", "[0, -0.5]", "[-1, 1, 0.5]");
    expect("{'multipleOf': 0.01}", "[19.99, 0.07, 0, -3, 1e300]", "[19.999, 1e-300, '@inf']");
    expect("{'multipleOf': 3}", "[9.0, -300000000000000000000003]",
           "[1.5, 300000000000000000000001, -9223372036854775808]");
    expect("{'multipleOf': 1.5}", "[3, 4.5]", "[1, 0.15]");
}

TEST(strings_count_code_points) {
    expect("{'minLength': 2, 'maxLength': 2}", "['ab', '\\ud83d\\ude00\\u00e9', 'a\\u0000']",
           "['\\ud83d\\ude00', 'abc']");
}

TEST(patterns) {
    expect("{'pattern': 'b+'}", "['abbc']", "['', 'ac']");
    expect("{'pattern': '^c[0-9]{1,3}$'}", "['c1', 'c123']", "['c', 'c1234', 'c1\\n', 'x\\nc1']");
    expect("{'pattern': '^a|b$|(?:cd)+e'}", "['ax', 'xb', 'xcdcdex']", "['xa', 'bx', 'ce']");
    expect("{'pattern': '^[\\\\w-.]+@[^\\\\s@]+$'}", "['a-b.c@d']", "['a,b@c', 'a@b c', 'a@']");
    expect("{'pattern': '^.$'}", "['\\ud83d\\ude00']", "['\\n', '\\u2028', 'ab']");
    expect("{'pattern': '\\\\bis\\\\b'}", "['it is', 'is']", "['this']");
    expect("{'pattern': '^(?<x>a*)*?\\\\u00e9{2,}$'}", "['aa\\u00e9\\u00e9']", "['a\\u00e9']");
    static const char *const refused[][2] = {{"(a", "missing closing parenthesis"},
                                             {"a)", "unmatched"},
                                             {"[a", "missing terminating ]"},
                                             {"[z-a]", "out of order"},
                                             {"a**", "quantifier"},
                                             {"a{2,1}", "out of order"},
                                             {"a\\\\", "at end"},
                                             {"\\\\R", "escape"},
                                             {"\\\\x4", "escape"},
                                             {"\\\\p{Nothing}", "property"},
                                             {"(*UCP)a", "unknown kind"},
                                             {"(?R)", "unknown kind"},
                                             {"(?x)a", "unknown kind"},
                                             {"((a|b){999}){999}", "compiled"}};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        char json[100];
        (void)snprintf(json, sizeof json, "{'pattern': '%s'}", refused[i][0]);
        expect_refusal(SCHEMA_OF_TOOL, json, refused[i][1]);
    }
}

static void expect_pattern(const char *source, const char *good, const char *bad) {
    char json[200];
    (void)snprintf(json, sizeof json, "{'pattern': '%s'}", source);
    expect(json, good, bad);
    expect_policy(json, good, bad);
}

TEST(patterns_mean_what_they_do_in_javascript) {
    expect_pattern("^(?!\\\\.)(?=.*b)[a-z.]+(?<!c{1,2})$", "['a.b']", "['.b', 'a', 'bc']");
    expect_pattern("^(?<q>[ab])(c)?x\\\\k<q>\\\\2$", "['axa', 'bcxbc']", "['axb', 'acxa']");
    expect_pattern("^\\\\s[\\\\s]\\\\v$", "['\\u00a0\\ufeff\\u000b']",
                   "['\\u0085 \\u000b', ' \\u180e\\u000b', '  \\n']");
    expect_pattern("^\\\\S[^\\\\S]$", "['\\u0085\\u2029', '\\ud83d\\ude00 ']",
                   "['\\u3000 ', 'aa']");
    expect_pattern("^\\\\d\\\\w$", "['1_']", "['\\u0661a', '1\\u00e9']");
    expect_pattern("^\\\\p{Letter}\\\\P{gc=Lu}\\\\p{Script=Greek}$", "['\\u00e9a\\u03b1']",
                   "['1a\\u03b1', 'aA\\u03b1', 'aaa']");
    expect_pattern("^[\\\\ud83d\\\\ude00-\\\\u{1f602}]$", "['\\ud83d\\ude01']", "['a']");
    expect_pattern("^[^][.a.][+--]$|[]", "['\\n.,']", "['', 'ab+']");
    expect_pattern(".*a|.*?b", "['\\na', 'xb']", "['c']");
    expect_pattern("\\\\A(?i)a(?s:.).[[:digit:]]\\\\Z", "['A\\nx1']", "['ax\\n1', 'axx1\\n']");
    expect("{'format': 'binary', 'pattern': '^.bytes$'}", "['@bytes']", "['x']");
}

static void expect_on_long_text(const char *source, const char *reason) {
    static char letters[200000];
    char json[200];
    loaded self;
    (void)snprintf(json, sizeof json, "{'pattern': '%s'}", source);
    load(&self, json, SCHEMA_OF_TOOL);
    ortet_value text = {
        ORTET_STRING, sizeof letters, {.data = memset(letters, 'a', sizeof letters)}};
    assert_int_equal(passes(&self, &text), !*reason);
    expect_within(self.reason, reason);
    unload(&self);
}

TEST(a_match_takes_bounded_time_and_memory) {
    expect_on_long_text("^(?:[a-z]{4})*(?:[a-z]{2}==)?$", "");
    expect_on_long_text(".*[xy]", "must match");
    expect_on_long_text("(?=[a-z]*[01])a", "too intricate");
    expect_on_long_text("(a*)*\\\\1[bc]", "too intricate");
}

TEST(a_tool_may_have_what_generators_write) {
    expect("{'type': 'string', 'enum': ['a'], 'nullable': true}", "['a', null]", "['b', 1]");
    expect("{'allOf': [{'type': 'string'}], 'nullable': true}", "['a', null]", "[1]");
    expect("{'type': 'string', 'nullable': false}", "['a']", "[null]");
    expect("{'minimum': 1, 'exclusiveMinimum': true, 'maximum': 3, 'exclusiveMaximum': false}",
           "[2, 3]", "[1, 4]");
    expect("{'format': 'odd', 'id': 'x', 'note': 1, 'ge': 5, 'then': false, 'maximum': '@inf'}",
           "[1]", "[]");
    expect("{'items': [], 'additionalItems': false}", "[[]]", "[[1]]");
    expect("{'anyOf': []}", "[]", "[1]");
    expect_refusal(SCHEMA_OF_TOOL, "{'maxmum': 1}", "did you mean \"maximum\"?");
    expect_refusal(SCHEMA_OF_POLICY, "{'nullable': true}", "s.nullable");
}

TEST(unevaluated_members) {
    expect("{'allOf': [{'properties': {'a': {}}}], 'patternProperties': {'^x': {}}, 'anyOf': "
           "[{'properties': {'b': {'const': 1}}}, true], 'unevaluatedProperties': false}",
           "[{'a': 1, 'b': 1, 'x1': 1}, 1]", "[{'c': 1}, {'b': 2}]");
    expect("{'if': {'properties': {'k': {'const': 1}}}, 'then': {'properties': {'a': {}}}, "
           "'unevaluatedProperties': {'type': 'string'}}",
           "[{'k': 1, 'a': 1}, {'k': 'x', 'a': 'x'}]", "[{'k': 2}, {'k': 'x', 'a': 1}]");
    expect("{'allOf': [{'unevaluatedProperties': true}], 'unevaluatedProperties': false}",
           "[{'a': 1}]", "[]");
    expect("{'prefixItems': [{}], 'contains': {'const': 2}, 'unevaluatedItems': false}", "[[1, 2]]",
           "[[1, 2, 3]]");
}

TEST(references_by_name) {
    expect("{'$id': 'https://a.test/root', 'prefixItems': [{'$ref': 'inner'}, {'$ref': '#one'}, "
           "{'$ref': 'https://a.test/root#/$defs/n'}], '$defs': {'n': {'$anchor': 'one', 'const': "
           "1}, 'i': {'$id': 'https://a.test/inner', '$ref': '#/$defs/n', '$defs': {'n': "
           "{'const': 2}}}}}",
           "[[2, 1, 1]]", "[[1], [2, 2], [2, 1, 2]]");
}

TEST(arrays) {
    expect("{'prefixItems': [{'type': 'string'}], 'items': {'type': 'integer'}, 'minItems': 1, "
           "'maxItems': 3}",
           "[['a'], ['a', 1, 2]]", "[[], [1], ['a', 'b'], ['a', 1, 2, 3]]");
    expect("{'items': [{'const': 1}], 'additionalItems': false}", "[[], [1]]", "[[2], [1, 1]]");
    expect("{'contains': {'const': 1}}", "[[2, 1]]", "[[], [2]]");
    expect("{'contains': {'const': 1}, 'minContains': 0, 'maxContains': 1}", "[[], [1, 2]]",
           "[[1, 1]]");
}

TEST(objects) {
    expect("{'properties': {'a': {'type': 'integer'}}, 'patternProperties': {'^x': {'const': 1}}, "
           "'additionalProperties': false, 'required': ['a']}",
           "[{'a': 1}, {'a': 1, 'x1': 1}]", "[{}, {'a': 'b'}, {'a': 1, 'b': 1}, {'a': 1, 'x': 2}]");
    expect("{'propertyNames': {'maxLength': 1}, 'minProperties': 1, 'maxProperties': 2}",
           "[{'a': 1}]", "[{}, {'ab': 1}, {'a': 1, 'b': 1, 'c': 1}]");
    expect("{'dependentRequired': {'a': ['b']}}", "[{}, {'b': 1}, {'a': 1, 'b': 1}]", "[{'a': 1}]");
    expect("{'additionalProperties': {'const': 2}}", "[{'@1': 2}]", "[{'@1': 3}]");
    expect("{'properties': {'1': {'const': 2}}}", "[]", "[{'@1': 3}]");
}

TEST(logic) {
    expect("{'allOf': [{'minimum': 1}, {'maximum': 2}]}", "[1, 2]", "[0, 3]");
    expect("{'anyOf': [{'maximum': 1}, {'minimum': 3}]}", "[1, 3]", "[2]");
    expect("{'oneOf': [{'multipleOf': 2}, {'multipleOf': 3}]}", "[2, 3]", "[1, 6]");
    expect("{'not': {'type': 'string'}}", "[1]", "['a']");
    expect("{'if': {'minimum': 10}, 'then': {'multipleOf': 10}, 'else': {'minimum': 5}}", "[5, 20]",
           "[4, 11]");
}

TEST(references) {
    expect("{'$ref': '#/$defs/a~1b%20c', '$defs': {'a/b c': {'type': 'object', 'properties': "
           "{'next': {'anyOf': [{'$ref': '#'}, {'type': 'null'}]}}}}}",
           "[{'next': {'next': null}}]", "[{'next': {'next': 1}}]");
    expect("{'prefixItems': [{'const': 1}, {'$ref': '#/prefixItems/0'}]}", "[[1, 1]]", "[[1, 2]]");
    expect_refusal(SCHEMA_OF_TOOL, "{'$ref': '#'}", "loop");
    expect_refusal(SCHEMA_OF_TOOL, "{'$defs': {'a': {'not': {'$ref': '#/$defs/a'}}}}", "loop");
    expect_refusal(SCHEMA_OF_TOOL, "{'$ref': '#/$defs/a'}", "s.$ref: there is no schema");
    expect_refusal(SCHEMA_OF_TOOL, "{'$ref': '#/const', 'const': {}}", "there is no schema");
    expect_refusal(SCHEMA_OF_TOOL, "{'$ref': 'other.json#/a'}", "only references");
}

TEST(a_policy_denies_other_types) {
    expect_policy("{'maximum': 500}", "[500]", "['900', '1', [900], true, null, {}]");
    expect_policy("{'maximum': 500, 'type': ['number', 'null']}", "[1, null]", "[900, '1']");
    expect_policy("{'pattern': '^a'}", "['a']", "[['b'], 1, '@bytes']");
    expect_policy("{'items': {'maximum': 1}}", "[[1]]", "[5, '[5]', ['5']]");
    expect_policy("{'properties': {'a': {'maximum': 1}}}", "[{'a': 1}]", "[[{'a': 5}], 'x', {}]");
}

TEST(negation_lets_no_doubt_through) {
    const char *bad = "[900, '900', '@nan', '@inf', [900]]";
    expect_policy("{'not': {'minimum': 500}}", "[1]", bad);
    expect_policy("{'not': {'not': {'maximum': 500}}}", "[1]", bad);
    expect_policy("{'if': {'minimum': 500}, 'then': false}", "[1]", bad);
    expect_policy("{'oneOf': [true, {'minimum': 500}]}", "[1]", bad);
    expect_policy("{'contains': {'minimum': 500}, 'minContains': 0, 'maxContains': 0}", "[[1]]",
                  "[[900], ['900'], ['@nan']]");
    expect_policy("{'anyOf': [{'maximum': 5}, {'const': 'all'}]}", "[1, 'all']", "[6, '1']");
    expect_policy("{'if': {'required': ['a']}, 'then': {'properties': {'a': {'maximum': 1}}}}",
                  "[{}, {'a': 1}]", "[{'a': 2}]");
}

TEST(what_is_not_enforced_is_refused) {
    static const char *const refused[][2] = {
        {"{'properties': {'a': {'maxmum': 1}}}",
         "s.properties.a.maxmum: this keyword is not enforced; did you mean \"maximum\"?"},
        {"{'anyOf': [true, {'unevaluatedProperties': false}]}", "s.anyOf[1].unevaluatedProperties"},
        {"{'$defs': {'a b': {'dependentSchemas': {}}}}", "s.$defs[\"a b\"].dependentSchemas"},
        {"{'format': 'email'}", "s.format"},
        {"{'readOnly': true}", "s.readOnly"},
        {"{'contentEncoding': 'hex'}", "s.contentEncoding"},
        {"{'items': {'$id': 'x'}}", "s.items.$id"},
        {"{'type': 'int'}", "did you mean \"integer\"?"},
        {"{'maximum': '500'}", "finite number"},
        {"{'maximum': '@nan'}", "finite number"},
        {"{'exclusiveMaximum': true}", "finite number"},
        {"{'multipleOf': 0}", "above 0"},
        {"{'maxLength': -1}", "whole number"},
        {"{'maxItems': 1.5}", "whole number"},
        {"{'required': true}", "list of names"},
        {"{'enum': 'a'}", "must be a list"},
        {"{'allOf': []}", "one or more"},
        {"{'then': false}", "without \"if\""},
        {"{'maxContains': 1}", "without \"contains\""},
        {"{'properties': {'a': 500}}", "s.properties.a: a schema must be"}};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        expect_refusal(SCHEMA_OF_POLICY, refused[i][0], refused[i][1]);
    expect("{'format': 'email', 'title': 't', 'x-order': 1, 'discriminator': {}}", "['a']", "[]");
    expect_refusal(SCHEMA_OF_TOOL, "{'dependentSchemas': {}}", "s.dependentSchemas");
}

TEST(reasons) {
    expect_reason("{'properties': {'a': {'items': {'properties': {'b c': {'enum': [1, 'x']}}}}}}",
                  "{'a': [{'b c': 1}, {'b c': 2}]}",
                  "a[1][\"b c\"] is 2, but must be one of [1, \"x\"] "
                  "(rule s.properties.a.items.properties[\"b c\"].enum)");
    expect_reason(
        "{'properties': {'a': {'maximum': 5}}}", "{'a': '9'}",
        "a is \"9\", but must be a number and be at most 5 (rule s.properties.a.maximum)");
    expect_reason("{'properties': {'a': {'anyOf': [{'type': 'integer'}, {'type': 'null'}]}}}",
                  "{'a': '@nan'}",
                  "a is NaN, but must be an integer or null (rule s.properties.a.anyOf)");
    expect_reason("{'required': ['a']}", "{}", "a is missing, but must be given (rule s.required)");
}

TEST(large_values_are_checked_in_proportion) {
    enum { COUNT = 300000 };
    loaded self;
    ortet_value *items = calloc(COUNT, sizeof *items);
    assert_non_null(items);
    for (int i = 0; items && i < COUNT; i++)
        items[i] = (ortet_value){.type = ORTET_INT, .as.integer = i};
    load(&self, "{'uniqueItems': true, 'items': {'minimum': 0}}", SCHEMA_OF_TOOL);
    assert_true(passes(&self, &(ortet_value){ORTET_LIST, COUNT, {.items = items}}));
    unload(&self);

    /* A matcher that backtracks would never finish this. */
    ortet_value text = {ORTET_STRING, COUNT, {.data = items ? memset(items, 'a', COUNT) : NULL}};
    load(&self, "{'pattern': '^(a|aa)+(a*)*b$'}", SCHEMA_OF_TOOL);
    assert_false(passes(&self, &text));
    expect_within(self.reason, "aaa\"..., but must match the pattern");
    assert_true(strlen(self.reason) < 200);
    unload(&self);
    free(items);
}

TEST(work_is_bounded_and_never_passes_for_failure) {
    ortet_value nested[100] = {{.type = ORTET_BOOL}};
    for (size_t i = 1; i < COUNT_OF(nested); i++)
        nested[i] = (ortet_value){ORTET_LIST, 1, {.items = &nested[i - 1]}};
    loaded self;
    load(&self,
         "{'not': {'$ref': '#/$defs/a'}, '$defs': {'a': {'type': 'array', 'anyOf': "
         "[{'items': {'$ref': '#/$defs/a'}}, {'items': {'$ref': '#/$defs/a'}}]}}}",
         SCHEMA_OF_TOOL);
    assert_true(passes(&self, &nested[5]));
    assert_false(passes(&self, &nested[99]));
    expect_within(self.reason, "too large or too intricate");
    unload(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types),
        cmocka_unit_test(equality),
        cmocka_unit_test(a_numeral_equals_its_text_among_many_values_too),
        cmocka_unit_test(numbers_compare_exactly),
        cmocka_unit_test(strings_count_code_points),
        cmocka_unit_test(patterns),
        cmocka_unit_test(patterns_mean_what_they_do_in_javascript),
        cmocka_unit_test(a_match_takes_bounded_time_and_memory),
        cmocka_unit_test(a_tool_may_have_what_generators_write),
        cmocka_unit_test(unevaluated_members),
        cmocka_unit_test(references_by_name),
        cmocka_unit_test(arrays),
        cmocka_unit_test(objects),
        cmocka_unit_test(logic),
        cmocka_unit_test(references),
        cmocka_unit_test(a_policy_denies_other_types),
        cmocka_unit_test(negation_lets_no_doubt_through),
        cmocka_unit_test(what_is_not_enforced_is_refused),
        cmocka_unit_test(reasons),
        cmocka_unit_test(large_values_are_checked_in_proportion),
        cmocka_unit_test(work_is_bounded_and_never_passes_for_failure)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
