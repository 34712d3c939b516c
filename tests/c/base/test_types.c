/* The types that go beside plain values, through the public interface. */
#include <math.h>

#include "schema/numeral.h"
#include "sweep.h"

static void echo(ortet_sandbox *box, const ortet_call *call, void *user) {
    (void)user;
    TRY(ortet_answer_typed(box, call->id, call->args, call->types, ERR));
}

static ortet_grants *try_grants(void) {
    ortet_value *schema = json("{'properties':{'day':{'type':'string','x-type':'date'},"
                               " 'price':{'type':'integer'},'name':{'type':'string'},'any':{}}}");
    ortet_value *policy =
        json("{'tools':{'echo':{'args':{'properties':{'any':{'items':{'maximum':5}}}}}}}");
    const ortet_tool *tool = &(ortet_tool){sizeof *tool, "echo", NULL, schema, NULL, echo, NULL};
    ortet_grants_options options = {
        .size = sizeof options, .tools = &tool, .tool_count = 1, .policy = policy};
    ortet_grants *grants = NULL;
    TRY(ortet_grants_new(&grants, &options, ERR));
    ortet_value_free(schema);
    ortet_value_free(policy);
    return grants;
}

static void a_typed_call(ortet_runtime *runtime) {
    ortet_value *inputs = json("{'day':'2026-01-02','big':'-1E+20','few':['1.5','1/3']}");
    ortet_value *types = json("[null,1,'date',3,'decimal',5,['set',0,'decimal',1,'fraction']]");
    ortet_request request = {.size = sizeof request,
                             .code = ortet_text("tools.echo(day, big, name=day, any=few)"),
                             .inputs = inputs,
                             .input_types = types};
    ortet_grants *grants = try_grants();
    ortet_sandbox *box = NULL;
    ortet_result *result = NULL;
    TRY(ortet_sandbox_new(&box, runtime, OPTIONS(.grants = grants), ERR));
    TRY(ortet_run(&result, box, &request, ERR));
    REQUIRE(result->ok, "%s", result->error->report.data);
    assert_json(result->value, "{'day':'2026-01-02','price':-100000000000000000000,"
                               "'name':'2026-01-02','any':['1/3','1.5']}");
    assert_json(result->value_types, "[null,1,'date',7,['set',0,'fraction',1,'decimal']]");
    assert_json(result->calls.items[0]->types,
                "[null,1,'date',7,['set',0,'fraction',1,'decimal']]");
    ortet_result_free(result);
    ortet_sandbox_free(box);
    ortet_grants_free(grants);
    ortet_value_free(inputs);
    ortet_value_free(types);
}

SWEEP(a_typed_call, TEST_GUESTS "/python")

static void a_numeral_is_on_the_right_side_of_each_bound(void **state) {
    (void)state;
    static const struct {
        const char *text, *bound;
        int order;
        bool is_rough;
    } cases[] = {{"19.990", "19.99", 0, false},
                 {"-0.00", "0", 0, false},
                 {"+.05e2", "5", 0, false},
                 {"1/8", "0.125", 0, false},
                 {"-9223372036854775808", "-9223372036854775808", 0, false},
                 {"9223372036854775808", "9223372036854775807", 1, false},
                 {"1E+37", "10000000000000000000000000000000000000", 0, false},
                 {"0.1000000000000000000000000000000000000000000000001", "0.1", 1, true},
                 {"-0.09999999999999999999999", "-0.1", 1, true},
                 {"499999999999999999/1000000000000000", "500", -1, true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        numeral read;
        ortet__numeral_read(&read, ortet_text(cases[i].text));
        ortet_value *bound = json(cases[i].bound);
        REQUIRE(read.is_number && read.is_rough == cases[i].is_rough &&
                    ortet__number_compare(&read.number, bound) == cases[i].order,
                "%s", cases[i].text);
        ortet_value_free(bound);
    }
    static const char *const others[] = {"", ".", "1e", "1/0", "1/2/3", "9_0", " 1", "0x10", "--1"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        numeral read;
        ortet__numeral_read(&read, ortet_text(others[i]));
        REQUIRE(!read.is_number && isnan(read.number.as.real), "%s", others[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_numeral_is_on_the_right_side_of_each_bound),
        cmocka_unit_test(faults_in_a_typed_call)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
