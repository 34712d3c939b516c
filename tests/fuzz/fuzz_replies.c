/* A guest's messages: replies, displays and calls. An input is a list of their bytes, each led by a
 * letter that says how it is sent. No policy allows HTTP here, so each request is denied. */
#include "base/json.h"
#include "base/value.h"
#include "relay.h"
#include "stored_support.h"

enum { REPLY = 'r', DISPLAY = 'd', CALL = 'c', CALL_AND_LEAVE = 'l', AS_JSON = 'j' };
enum { MOST_MESSAGES = 12, ANSWER_ROOM = 1024 };

static ortet_runtime *runtime;
static ortet_grants *grants;

static const char *const examples[][4] = {
    {"r{'value':[1,-2.5,null,true,false,'é','@bytes',{'k':[]},-123456789012345678901234567890],"
     "'text':'shown'}",
     "d{'text/html':'<b>','image/png':'@png'}"},
    {"r{'error':{'kind':'exception','type':'KeyError','message':'a','line':3,"
     "'traceback':'Traceback:\\nKeyError: a\\n'}}"},
    {"r{'exit':3,'error':{'kind':'exit'}}", "c{'kind':'tools'}"},
    {"c{'kind':'tool','name':'look','args':{'a':[1.5,'@x']},'positional':[]}",
     "c{'kind':'tool','name':'lok','args':{}}", "l{'kind':'tool','name':'look','args':{}}",
     "r{'error':{'kind':'limit','type':'ToolTimeout'}}"},
    {"c{'kind':'store','verb':'put','key':'a/b','value':'@v'}",
     "c{'kind':'store','verb':'get','key':'a/b'}", "c{'kind':'store','verb':'list','key':'a'}",
     "r{'error':{'kind':'memory'}}"},
    {"c{'kind':'http','method':'GET','url':'https://example.invalid/','headers':[['a','b']],"
     "'body':'@','redirect':false}",
     "c{'kind':'tool','name':'refund','args':{'amount':1}}"}};

void fuzz_set_up(void) {
    runtime = relay_runtime();
    grants = grants_for(NULL, APPROVALS);
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        buffer seed = {0};
        for (size_t k = 0; k < COUNT_OF(*examples) && examples[i][k]; k++) {
            open_group(&seed, examples[i][k][0]);
            add_json(&seed, examples[i][k] + 1);
            close_group(&seed);
        }
        add_group(&seed, AS_JSON,
                  ortet_text("{\"a\":[1e3,\"\\ud83d\\ude00\",-18446744073709551617]}"));
        add_seed(&seed);
    }
}

static void frame(buffer *out, char kind, ortet_span body, size_t children) {
    if (kind < 'a') {
        frame_value(out, kind, body, children);
        return;
    }
    buffer_add_u8(out, (uint8_t)kind);
    buffer_add_u32(out, (uint32_t)body.length);
    ortet__buffer_add(out, body.data, body.length);
}

/* A value has one wire form, and its JSON is text. */
static void check_value(const ortet_value *value, ortet_span form) {
    buffer wire = {0}, text = {0};
    if (tolerate(ortet__wire_value(&wire, value, "the value", ERR)) && form.data)
        assert_int_equal(ortet__span_compare(buffer_span(&wire), form), 0);
    if (tolerate(ortet__json_write(&text, value, ERR))) {
        ortet_value *again = NULL;
        /* Keys of different types may come to the same text. */
        if (!tolerate(ortet_value_from_json(&again, buffer_span(&text), ERR)))
            REQUIRE(strstr(last_error.message, "twice") || strstr(last_error.message, "deep") ||
                        strstr(last_error.message, "digits"),
                    "%s: %s", text.data, last_error.message);
        ortet_value_free(again);
    }
    ortet__buffer_free(&text);
    ortet__buffer_free(&wire);
}

/* True if it is well formed. */
static bool check_message(char how, ortet_span message) {
    ortet_value *value = NULL;
    bool is_read = tolerate(how == AS_JSON ? ortet_value_from_json(&value, message, ERR)
                                           : ortet__wire_read(&value, message, ERR));
    if (is_read)
        check_value(value, how == AS_JSON ? (ortet_span){0} : message);
    ortet_value_free(value);
    return is_read;
}

static void check_result(const ortet_result *result) {
    const ortet_failure *error = result->error;
    assert_int_equal(result->ok, !error && !result->pending.count);
    assert_int_equal(result->exit_code == 0, !error);
    if (error) {
        assert_true(error->type.length && error->report.data[error->report.length] == 0);
        assert_utf8(error->report);
    }
    assert_utf8(result->text.data ? result->text : ortet_text(""));
    check_value(result->value, (ortet_span){0});
    check_value(result->displays, (ortet_span){0});
    const ortet_calls lists[] = {result->calls, result->denied, result->pending};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (size_t k = 0; k < lists[i].count; k++) {
            const ortet_call *call = lists[i].items[k];
            assert_true(call->kind != ORTET_CALL_HTTP || call->status == ORTET_CALL_DENIED);
            assert_true(call->status != ORTET_CALL_DENIED || *call->error_message);
            assert_utf8(ortet_text(call->tool));
            check_value(call->args, (ortet_span){0});
        }
}

/* Whatever was asked, each answer that the guest took is well formed. */
static void check_answers(ortet_span printed, size_t count) {
    for (size_t i = 0; i < count && printed.length; i++) {
        relayed call;
        memcpy(&call, printed.data + i * sizeof call, sizeof call);
        if (call.args[1] == LAST_RESULT && call.result <= ANSWER_ROOM)
            assert_true(check_message(
                CALL, (ortet_span){printed.data + call.args[0], (size_t)call.result}));
    }
}

bool fuzz_one(ortet_span input) {
    buffer messages = unfold(input, frame);
    script plan = {0};
    uint64_t waits = 0;
    bool is_whole = true;
    reader in = reader_of(buffer_span(&messages));
    for (int i = 0; i < MOST_MESSAGES && in.left; i++) {
        char how = (char)reader_u8(&in);
        ortet_span message = reader_take(&in, reader_u32(&in));
        is_whole &= check_message(how, message);
        if (how != AS_JSON)
            RELAY(&plan,
                  how == REPLY     ? "reply"
                  : how == DISPLAY ? "display"
                                   : "call",
                  relay_data(&plan, message), message.length);
        waits += how == CALL;
    }
    /* The rooms come last, so that a long answer runs over no message. */
    for (; waits; waits--) {
        RELAY(&plan, "wait", 0, UINT64_MAX);
        RELAY(&plan, "take", relay_room(&plan, ANSWER_ROOM), LAST_RESULT);
    }
    ortet_store *store = NULL;
    OK(ortet_store_new_memory(&store, 1 << 16, ERR));
    ortet_sandbox *box = new_sandbox(
        runtime, OPTIONS(.grants = grants, .store = store, .limits = LIMITS(.tool_calls = 6)));
    size_t count = plan.count;
    ortet_result *result = relay_run(box, &plan);
    check_result(result);
    if (result->pending.count) {
        assert_saves(box, runtime);
        ortet_result_free(result);
        check_result(result = decide_first(box, true));
    }
    check_answers(result->out, count);
    ortet_result_free(result);
    ortet_sandbox_free(box);
    ortet_store_free(store);
    ortet__buffer_free(&messages);
    return is_whole;
}
