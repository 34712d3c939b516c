/* Further sets of globals, for node:vm, and the hook by which promises carry a context. */
#include "guest.h"

static void release_realm(void *resource) {
    JSContext **realm = resource;
    if (*realm)
        JS_FreeContext(*realm);
}

NATIVE(new_realm) {
    JSValue owner;
    JSContext **realm = new_resource(ctx, &owner, sizeof(JSContext *), release_realm);
    if (realm && !(*realm = JS_NewContext(JS_GetRuntime(ctx)))) {
        JS_FreeValue(ctx, owner);
        return JS_ThrowOutOfMemory(ctx);
    }
    return owner;
}

/* (realm or undefined, source, name, first line, onlyChecks): the value of a script. */
NATIVE(evaluate_in) {
    JSContext **realm = JS_IsUndefined(argv[0]) ? &ctx : resource_of(ctx, argv[0], release_realm);
    size_t length;
    const char *code = realm ? JS_ToCStringLen(ctx, &length, argv[1]) : NULL;
    JSEvalOptions options = {
        .version = JS_EVAL_OPTIONS_VERSION,
        .eval_flags = JS_ToBool(ctx, argv[4]) ? JS_EVAL_FLAG_COMPILE_ONLY : 0,
        .filename = code ? JS_ToCString(ctx, argv[2]) : NULL,
        .line_num = number_argument(ctx, argv[3]),
    };
    JSValue result = options.filename ? JS_Eval2(*realm, code, length, &options) : JS_EXCEPTION;
    JS_FreeCString(ctx, options.filename);
    JS_FreeCString(ctx, code);
    if (!options.eval_flags || JS_IsException(result))
        return result;
    JS_FreeValue(ctx, result);
    return JS_UNDEFINED;
}

NATIVE(run_jobs_in) {
    JSContext **realm = resource_of(ctx, argv[0], release_realm);
    return realm && engine_run_jobs_of(*realm) == 0 ? JS_UNDEFINED : JS_EXCEPTION;
}

/* (milliseconds, function): calls it, and says whether the time ran out first. */
NATIVE(times_out) {
    double limit = 0;
    bool has_timed_out = false;
    JSValue result =
        JS_ToFloat64(ctx, &limit, argv[0]) < 0
            ? JS_EXCEPTION
            : engine_call_within(ctx, &has_timed_out, argv[1], (uint64_t)(limit * 1e6));
    JS_FreeValue(ctx, result);
    return JS_IsException(result) ? JS_EXCEPTION : JS_NewBool(ctx, has_timed_out);
}

static JSValue wrapper;

static JSValue wrap_reaction(JSContext *ctx, JSValueConst handler) {
    if (!JS_IsFunction(ctx, handler))
        return JS_DupValue(ctx, handler);
    JSValue wrapped = JS_Call(ctx, wrapper, JS_UNDEFINED, 1, &handler);
    if (!JS_IsException(wrapped))
        return wrapped;
    /* A stop, which the next call raises again. */
    JS_FreeValue(ctx, JS_GetException(ctx));
    return JS_DupValue(ctx, handler);
}

/* (function): from now on, each handler of a promise is replaced by what this makes of it. */
NATIVE(wrap_reactions) {
    if (!engine_wrap_reaction)
        wrapper = JS_DupValue(ctx, argv[0]);
    engine_wrap_reaction = wrap_reaction;
    return JS_UNDEFINED;
}

int add_realms(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("newRealm", 0, new_realm),
        JS_CFUNC_DEF("evaluateIn", 5, evaluate_in),
        JS_CFUNC_DEF("runJobsIn", 1, run_jobs_in),
        JS_CFUNC_DEF("timesOut", 2, times_out),
        JS_CFUNC_DEF("wrapReactions", 1, wrap_reactions),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
