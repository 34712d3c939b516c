/* Policies, tools' schemas, and the checking of calls and of HTTP requests, which does no I/O. An
 * input is a list of values, in the order below. */
#include "base/value.h"
#include "harness.h"
#include "http/private.h"
#include "policy/catalogue.h"

enum { POLICY, NARROW, NAME, SCHEMA, RETURNS, FIRST_CALL };

static const char *const examples[] = {
    "[{'$comment':'x','tools':{'refund':{'args':{'properties':{'amount':{'maximum':500,"
    "'exclusiveMinimum':0,'multipleOf':0.01},'order':{'pattern':'^o-[0-9]{1,3}(a|b\\\\d)*$'}}},"
    "'max_calls':2,'approve':true},'l*k':{}}},{'tools':{'*':{'max_calls':1}}},'refund',"
    "{'type':'object','properties':{'order':{'type':'string','minLength':1,'maxLength':9,"
    "'description':'An id.'},'amount':{'type':['number','null'],'default':1}},"
    "'required':['order'],'additionalProperties':false},{'type':'boolean'},"
    "{'order':'o-1','amount':19.99},['o-22b7'],['x',501],{'amonut':1}]",

    "[null,{'tools':{'files_read':{'args':{'if':{'required':['limit']},'then':{'properties':"
    "{'limit':{'minimum':1,'exclusiveMaximum':100000000000000000000}}},'else':{'not':"
    "{'const':{}}}}}}},'files/read',{'$defs':{'node':{'type':'object','title':'Node','properties':"
    "{'next':{'anyOf':[{'$ref':'#/$defs/node'},{'type':'null'}]}}}},'properties':{'tree':"
    "{'$ref':'#/$defs/node'},'limit':{'type':'integer'},'rest':{'type':'array','x-rest':true,"
    "'items':{'enum':[1,'a',null,[2.5]]}}}},{'$ref':'#/definitions/a','definitions':{'a':true}},"
    "[{'next':{'next':null}},5.0,1,'a'],{'limit':1e30},{'tree':{'next':7}}]",

    "[{'tools':{'café':{'args':{'patternProperties':{'^[^\\\\W_]+?.\\\\b':{'oneOf':[{'type':"
    "'array','uniqueItems':true,'minItems':1,'maxItems':4,'contains':{'const':1},'minContains':1,"
    "'maxContains':2},{'type':'string','contentEncoding':'base64'}]}},'propertyNames':"
    "{'maxLength':5},'dependentRequired':{'ab':['cd']},'minProperties':1,'maxProperties':3}}}},"
    "null,'café',{'allOf':[{'properties':{'ab':{'prefixItems':[{'type':'integer'},false],"
    "'deprecated':true},'cd':{'format':'binary','type':'string','examples':['x']},"
    "'ef':{'items':[true],'additionalItems':{'pattern':'(?:\\\\u0041|[\\\\x42-\\\\u{43}]){2,}'}}}}]"
    "},"
    "{'type':'array','items':{'type':'object','additionalProperties':{'type':'string'}}},"
    "{'ab':[1],'cd':'@bytes'},{'cd':'aGk=','ef':[1,'AB']},{'ab':[1,1.0]}]",

    "[{'http':{'allow':['GET,POST https://*.example.com:*/v1/*','http://10.0.0.7:8080',"
    "{'url':'https://[2001:db8::1]/users/*/name.json','methods':['PUT']},'https://*'],"
    "'max_request_bytes':9,'max_response_bytes':99}},{'http':{'allow':['https://*:*']}},"
    "'import',null,null,"
    "{'method':'post','url':'https://API.example.com:443/v1/%2e%2e/v1/a%2Fb?q=é#f','headers':"
    "[['Accept','*/*'],['Cookie','a']],'body':'@abc','redirect':true,'to':'//b.example.com/v1/..'},"
    "{'method':'PUT','url':'https://[2001:DB8:0::1]/users/7/name.json','to':'../x?y'},"
    "{'method':'GET','url':'http://10.0.0.7:8080/..;/','to':'http://[::ffff:127.0.0.1]/'}]"};

void fuzz_set_up(void) {
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        buffer seed = {0};
        add_json(&seed, examples[i]);
        add_seed(&seed);
    }
}

/* Frees the denial, which must give a cause just if the call was refused. */
static bool verdict(bool allowed, denial *why) {
    assert_false(why->message.failed);
    assert_int_equal(why->type == NULL, allowed);
    assert_int_equal(why->message.length == 0, allowed);
    assert_utf8(buffer_span(&why->message));
    ortet__buffer_free(&why->message);
    *why = (denial){0};
    return allowed;
}

static bool allows_call(authority *granted, const char *name, const ortet_value *call) {
    denial why = {0};
    ortet_value *args = NULL;
    bool needs_approval = false, is_named = call->type == ORTET_MAP;
    const granted_tool *tool = ortet__authority_tool(&why, granted, ortet_text(name));
    if (tool)
        OK(ortet__authority_bind(&args, &why, tool, is_named ? call : NULL, is_named ? NULL : call,
                                 ERR));
    bool allowed =
        verdict(args && ortet__authority_check(&needs_approval, &why, granted, tool, args), &why);
    /* The check has seen to it that the budgets have room. */
    if (allowed)
        assert_true(verdict(ortet__authority_spend(&why, granted, tool), &why));
    ortet_value_free(args);
    return allowed;
}

/* What is fetched is the text, so that must read as the URL that was checked. */
static void check_normal_form(const http_url *url) {
    http_url again = {0};
    const char *problem = ortet__url_parse(&again, buffer_span(&url->text), NULL);
    REQUIRE(!problem, "%s: %s", url->text.data, problem);
    assert_string_equal(again.text.data, url->text.data);
    assert_true(url_same_origin(&again, url) && again.path_end == url->path_end);
    url_free(&again);
}

static bool allows_request(const authority *granted, const ortet_value *message) {
    denial why = {0};
    http_request request = {0};
    bool allowed = verdict(
        ortet__http_request_read(&why, &request, ortet__authority_http(granted), message), &why);
    if (allowed) {
        buffer lines = {0};
        check_normal_form(&request.url);
        ortet__http_request_lines(&lines, &request);
        for (size_t i = 0; i < lines.length; i++)
            assert_false(lines.data[i] == '\r' || lines.data[i] == '\n');
        ortet__buffer_free(&lines);
        if (verdict(ortet__http_request_redirect(&why, &request, 302, value_text(message, "to")),
                    &why))
            check_normal_form(&request.url);
    }
    url_free(&request.url);
    return allowed;
}

static bool allows(authority *granted, const char *name, const ortet_value *call) {
    return ortet_value_get(call, "url") ? allows_request(granted, call)
                                        : allows_call(granted, name, call);
}

/* Any text will do as a query, and the tools' names must find some. */
static void check_search(authority *granted, ortet_span text) {
    ortet_value query = value_of_span(ORTET_STRING, ortet__utf8_cut(text, 1000));
    ortet_value pair[] = {ortet_string("positional"), {ORTET_LIST, 1, {.items = &query}}};
    buffer answer = {0};
    denial why = {0};
    ortet_value *matches = NULL;
    ortet__catalogue_search(&answer, &why, granted, &(ortet_value){ORTET_MAP, 1, {.items = pair}});
    assert_null(why.type);
    assert_int_equal(ortet__wire_finish(&matches, &answer, NULL), ORTET_OK);
    assert_true(matches->length > 0 || !text.length);
    ortet_value_free(matches);
}

static void check_descriptions(authority *granted) {
    buffer text = {0}, catalogue = {0};
    ortet_value *tools = NULL, *spent = NULL;
    authority *loaded = NULL;
    (void)ortet__catalogue_name(&text, granted, 100);
    check_search(granted, buffer_span(&text));
    (void)ortet__catalogue_declare(&text, granted, TOOLS_IN_PYTHON);
    (void)ortet__catalogue_declare(&text, granted, TOOLS_IN_TYPESCRIPT);
    ortet__catalogue_declare_search(&text, granted);
    const http_access *access = ortet__authority_http(granted);
    for (size_t i = 0; i < access->rule_count; i++)
        ortet__http_rules_describe(&text, access->rules[i]);
    assert_utf8(buffer_span(&text));
    ortet__catalogue_write(&catalogue, granted);
    OK(ortet__wire_finish(&tools, &catalogue, ERR));
    OK(ortet__authority_spent(&spent, granted, ERR));
    OK(ortet__authority_load(&loaded, spent, ERR));
    ortet__authority_release(loaded);
    ortet_value_free(spent);
    ortet_value_free(tools);
    ortet__buffer_free(&text);
}

static const ortet_value *part(const ortet_value *all, size_t index) {
    return all->as.items[index].type == ORTET_NONE ? NULL : &all->as.items[index];
}

static bool try_policy(const ortet_value *all) {
    const char *name = value_span(&all->as.items[NAME]).data;
    const ortet_tool *tools[] = {&(ortet_tool){sizeof(ortet_tool), name, name, part(all, SCHEMA),
                                               .returns = part(all, RETURNS)},
                                 &(ortet_tool){sizeof(ortet_tool), .name = "look"}};
    ortet_grants_options options = {sizeof options, tools, COUNT_OF(tools),
                                    .policy = part(all, POLICY)};
    ortet_grants *grants = NULL;
    authority *wide = NULL, *narrow = NULL;
    bool is_read =
        tolerate(ortet_grants_new(&grants, &options, ERR)) &&
        tolerate(ortet__authority_derive(&wide, NULL, NULL, grants, NULL, false, ERR)) &&
        tolerate(ortet__authority_derive(&narrow, wide, wide, NULL, part(all, NARROW), true, ERR));
    for (size_t i = FIRST_CALL; is_read && i < all->length; i++) {
        const ortet_value *call = &all->as.items[i];
        authority *unspent = NULL;
        if (!value_has_items(call))
            continue;
        OK(ortet__authority_derive(&unspent, wide, wide, NULL, NULL, true, ERR));
        REQUIRE(!allows(narrow, name, call) || allows(unspent, name, call), "narrowing widened");
        ortet__authority_release(unspent);
    }
    if (is_read)
        check_descriptions(narrow);
    ortet__authority_release(narrow);
    ortet__authority_release(wide);
    ortet_grants_free(grants);
    return is_read;
}

bool fuzz_one(ortet_span input) {
    buffer message = unfold(input, frame_value);
    ortet_value *all = NULL;
    bool is_read = tolerate(ortet__wire_read(&all, buffer_span(&message), ERR)) &&
                   all->type == ORTET_LIST && all->length >= FIRST_CALL &&
                   all->as.items[NAME].type == ORTET_STRING && try_policy(all);
    ortet_value_free(all);
    ortet__buffer_free(&message);
    return is_read;
}
