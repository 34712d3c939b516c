/* llhttp, for lib/bindings/http_parser.js. */
#include <llhttp.h>

#include "guest.h"

/* The call of `parseHttp` that is in progress. */
typedef struct parsing {
    JSContext *ctx;
    JSValueConst listener;
    const char *start;
} parsing;

/* The listener gets an event's number and two more, and answers as llhttp's callbacks do. */
static int report(llhttp_t *parser, int event, int32_t first, int32_t second) {
    parsing *call = parser->data;
    JSContext *ctx = call->ctx;
    JSValue values[] = {JS_NewInt32(ctx, event), JS_NewInt32(ctx, first), JS_NewInt32(ctx, second)};
    JSValue answer = JS_Call(ctx, call->listener, JS_UNDEFINED, COUNT(values), values);
    int32_t status = JS_IsException(answer) ? -1 : number_argument(ctx, answer);
    JS_FreeValue(ctx, answer);
    return status;
}

#define ON_EVENT(name, event)               \
    static int name(llhttp_t *parser) {     \
        return report(parser, event, 0, 0); \
    }
#define ON_SPAN(name, event)                                           \
    static int name(llhttp_t *parser, const char *at, size_t length) { \
        int32_t start = at - ((parsing *)parser->data)->start;         \
        return report(parser, event, start, start + (int32_t)length);  \
    }

ON_EVENT(on_begin, 0)
ON_SPAN(on_target, 1)
ON_SPAN(on_name, 2)
ON_SPAN(on_value, 3)
ON_EVENT(on_header, 4)
ON_SPAN(on_body, 6)
ON_EVENT(on_end, 7)

static int on_head(llhttp_t *parser) {
    int32_t facts = parser->http_major | parser->http_minor << 4 | (parser->upgrade != 0) << 8 |
                    (llhttp_should_keep_alive(parser) != 0) << 9;
    return report(parser, 5, facts,
                  parser->type == HTTP_REQUEST ? parser->method : parser->status_code);
}

static void release_parser(void *resource) {}

/* (type, isLenient) */
NATIVE(new_parser) {
    static const llhttp_settings_t settings = {
        .on_message_begin = on_begin,
        .on_url = on_target,
        .on_status = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_header_value_complete = on_header,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    JSValue owner;
    llhttp_t *parser = new_resource(ctx, &owner, sizeof *parser, release_parser);
    if (!parser)
        return JS_EXCEPTION;
    llhttp_init(parser, number_argument(ctx, argv[0]), &settings);
    llhttp_set_lenient_headers(parser, JS_ToBool(ctx, argv[1]));
    llhttp_set_lenient_chunked_length(parser, JS_ToBool(ctx, argv[1]));
    llhttp_set_lenient_optional_cr_before_lf(parser, JS_ToBool(ctx, argv[1]));
    return owner;
}

/* (parser, bytes or undefined at the end, listener): the size parsed, or [size, code, reason]. */
NATIVE(parse) {
    byte_range given = bytes_argument(ctx, argv[1]);
    llhttp_t *parser = resource_of(ctx, argv[0], release_parser);
    /* A copy, since the listener runs code that could detach the bytes. */
    char *text = parser ? js_strndup(ctx, (const char *)given.data, given.size) : NULL;
    if (!text)
        return JS_EXCEPTION;
    parsing call = {ctx, argv[2], text};
    void *outer = parser->data;
    parser->data = &call;
    llhttp_errno_t error = outer                     ? HPE_OK
                           : JS_IsUndefined(argv[1]) ? llhttp_finish(parser)
                                                     : llhttp_execute(parser, text, given.size);
    parser->data = outer;
    size_t parsed =
        error && given.size ? (size_t)(llhttp_get_error_pos(parser) - text) : given.size;
    js_free(ctx, text);
    if (JS_HasException(ctx))
        return JS_EXCEPTION;
    if (error == HPE_PAUSED_UPGRADE)
        llhttp_resume_after_upgrade(parser);
    if (error == HPE_OK || error == HPE_PAUSED_UPGRADE)
        return JS_NewUint32(ctx, parsed);
    const char *reason = llhttp_get_error_reason(parser);
    JSValue parts[] = {JS_NewUint32(ctx, parsed), JS_NewString(ctx, llhttp_errno_name(error)),
                       JS_NewString(ctx, reason ? reason : "")};
    return JS_NewArrayFrom(ctx, COUNT(parts), parts);
}

/* The names of the methods, by their numbers. */
NATIVE(list_methods) {
    JSValue list = JS_NewObject(ctx);
#define ADD_METHOD(number, name, text) \
    JS_SetPropertyUint32(ctx, list, number, JS_NewString(ctx, #text));
    HTTP_METHOD_MAP(ADD_METHOD)
    return list;
}

int add_http(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("newHttpParser", 2, new_parser),
        JS_CFUNC_DEF("parseHttp", 3, parse),
        JS_CFUNC_DEF("httpMethods", 0, list_methods),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
