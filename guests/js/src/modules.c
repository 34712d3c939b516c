/* Compiles code for lib/, and connects `import` to lib/modules.js. */
#include "guest.h"

JSValue guest_import_meta(JSContext *ctx) {
    return call_hook("importMeta", 0, NULL);
}

static char *resolve(JSContext *ctx, const char *importer, const char *specifier,
                     JSValueConst attributes, void *opaque) {
    JSValue arguments[] = {JS_NewString(ctx, specifier), JS_NewString(ctx, importer), attributes};
    JSValue name = call_hook("resolveImport", COUNT(arguments), arguments);
    const char *utf8 = JS_IsException(name) ? NULL : JS_ToCString(ctx, name);
    char *copy = utf8 ? js_strdup(ctx, utf8) : NULL;
    JS_FreeCString(ctx, utf8);
    JS_FreeValues(ctx, arguments[0], arguments[1], name);
    return copy;
}

static JSValue evaluate(JSContext *ctx, JSValueConst source, const char *name, int line,
                        int flags) {
    size_t length;
    const char *code = JS_ToCStringLen(ctx, &length, source);
    JSEvalOptions options = {.version = JS_EVAL_OPTIONS_VERSION,
                             .eval_flags = flags,
                             .filename = name,
                             .line_num = line};
    JSValue result = code ? JS_Eval2(ctx, code, length, &options) : JS_EXCEPTION;
    JS_FreeCString(ctx, code);
    return result;
}

static JSModuleDef *compile_module(JSContext *ctx, const char *name, JSValueConst source) {
    JSValue compiled =
        evaluate(ctx, source, name, 1, JS_EVAL_TYPE_MODULE | JS_EVAL_FLAG_COMPILE_ONLY);
    if (JS_IsException(compiled))
        return NULL;
    /* The context's list of modules keeps it. */
    JSModuleDef *module = JS_VALUE_GET_PTR(compiled);
    JS_FreeValue(ctx, compiled);
    JSValue arguments[] = {JS_NewString(ctx, name), JS_GetImportMeta(ctx, module)};
    JSValue meta = call_hook("importMeta", 2, arguments);
    bool failed = JS_IsException(meta);
    JS_FreeValues(ctx, arguments[0], arguments[1], meta);
    return failed ? NULL : module;
}

/* lib/ gives the source of an ES module, or an object that stands for another kind. */
static JSModuleDef *load(JSContext *ctx, const char *name, void *opaque) {
    JSValue argument = JS_NewString(ctx, name), found = call_hook("loadImport", 1, &argument);
    JSModuleDef *module = JS_IsException(found) ? NULL
                          : JS_IsString(found)  ? compile_module(ctx, name, found)
                                                : engine_new_foreign(ctx, name, found);
    JS_FreeValues(ctx, argument, found);
    return module;
}

/* (source, name, the number of its first line): the value of a script. */
NATIVE(evaluate_script) {
    int line;
    const char *name = JS_ToInt32(ctx, &line, argv[2]) < 0 ? NULL : JS_ToCString(ctx, argv[1]);
    JSValue result = name ? evaluate(ctx, argv[0], name, line, JS_EVAL_TYPE_GLOBAL) : JS_EXCEPTION;
    JS_FreeCString(ctx, name);
    return result;
}

/* (source, name): throws if the source is no ES module. */
NATIVE(check_module) {
    const char *name = JS_ToCString(ctx, argv[1]);
    bool ok = name && compile_module(ctx, name, argv[0]);
    JS_FreeCString(ctx, name);
    return ok ? JS_UNDEFINED : JS_EXCEPTION;
}

/* (path): [the promise of an ES module's evaluation, its namespace]. */
NATIVE(evaluate_module) {
    const char *name = JS_ToCString(ctx, argv[0]);
    JSValue module = name ? engine_load_module(ctx, name) : JS_EXCEPTION;
    JS_FreeCString(ctx, name);
    if (JS_IsException(module))
        return module;
    JSModuleDef *definition = JS_VALUE_GET_PTR(module);
    JSValue parts[] = {JS_EvalFunction(ctx, module), JS_EXCEPTION};
    if (!JS_IsException(parts[0]))
        parts[1] = JS_GetModuleNamespace(ctx, definition);
    if (!JS_IsException(parts[1]))
        return JS_NewArrayFrom(ctx, 2, parts);
    JS_FreeValue(ctx, parts[0]);
    return JS_EXCEPTION;
}

NATIVE(forget_modules) {
    engine_forget_modules(ctx);
    return JS_UNDEFINED;
}

/* (name): a copy of an embedded file's bytes, or undefined. */
NATIVE(read_embedded) {
    const char *name = JS_ToCString(ctx, argv[0]);
    if (!name)
        return JS_EXCEPTION;
    const embedded_file *file = embedded_files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    JS_FreeCString(ctx, name);
    return file->name ? JS_NewUint8ArrayCopy(ctx, file->data, file->size) : JS_UNDEFINED;
}

int add_modules(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("evaluateScript", 3, evaluate_script),
        JS_CFUNC_DEF("checkModule", 2, check_module),
        JS_CFUNC_DEF("evaluateModule", 1, evaluate_module),
        JS_CFUNC_DEF("forgetModules", 0, forget_modules),
        JS_CFUNC_DEF("readEmbedded", 1, read_embedded),
    };
    JS_SetModuleLoaderFunc(JS_GetRuntime(ctx), NULL, load, NULL);
    JS_SetModuleNormalizeFunc2(JS_GetRuntime(ctx), resolve);
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
