/* Compiles code for lib/, and connects `import` to lib/modules.js. */
#include "guest.h"

static JSValue call_with_names(JSContext *ctx, const char *hook, const char *first,
                               const char *second) {
    JSValue names[] = {first ? JS_NewString(ctx, first) : JS_UNDEFINED,
                       second ? JS_NewString(ctx, second) : JS_UNDEFINED};
    JSValue result = call_hook(hook, 2, names);
    JS_FreeValue(ctx, names[0]);
    JS_FreeValue(ctx, names[1]);
    return result;
}

JSValue guest_import_meta(JSContext *ctx) {
    return call_with_names(ctx, "importMeta", NULL, NULL);
}

static char *resolve(JSContext *ctx, const char *importer, const char *specifier, void *opaque) {
    JSValue name = call_with_names(ctx, "resolveImport", specifier, importer);
    const char *utf8 = JS_IsException(name) ? NULL : JS_ToCString(ctx, name);
    char *copy = utf8 ? js_strdup(ctx, utf8) : NULL;
    JS_FreeCString(ctx, utf8);
    JS_FreeValue(ctx, name);
    return copy;
}

/* Declares the properties of `exports` as the module's exports or, with `set`, gives them values.
 */
static int export_all(JSContext *ctx, JSModuleDef *module, JSValueConst exports, bool set) {
    JSPropertyEnum *keys;
    uint32_t count;
    if (JS_GetOwnPropertyNames(ctx, &keys, &count, exports, JS_GPN_STRING_MASK) < 0)
        return -1;
    int status = 0;
    for (uint32_t i = 0; i < count && status == 0; i++) {
        const char *name = JS_AtomToCString(ctx, keys[i].atom);
        if (!name)
            status = -1;
        else if (set)
            status =
                JS_SetModuleExport(ctx, module, name, JS_GetProperty(ctx, exports, keys[i].atom));
        else
            status = JS_AddModuleExport(ctx, module, name);
        JS_FreeCString(ctx, name);
    }
    JS_FreePropertyEnum(ctx, keys, count);
    return status;
}

static int evaluate_exports(JSContext *ctx, JSModuleDef *module) {
    JSValue exports = JS_GetModulePrivateValue(ctx, module);
    int status = export_all(ctx, module, exports, true);
    JS_FreeValue(ctx, exports);
    return status;
}

static JSValue evaluate(JSContext *ctx, JSValueConst source, const char *name, int flags) {
    size_t length;
    const char *code = JS_ToCStringLen(ctx, &length, source);
    JSValue result = code ? JS_Eval(ctx, code, length, name, flags) : JS_EXCEPTION;
    JS_FreeCString(ctx, code);
    return result;
}

static JSModuleDef *compile_module(JSContext *ctx, const char *name, JSValueConst source) {
    JSValue compiled = evaluate(ctx, source, name, JS_EVAL_TYPE_MODULE | JS_EVAL_FLAG_COMPILE_ONLY);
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

/* lib/ gives either the source of an ES module or an object of ready exports. */
static JSModuleDef *load(JSContext *ctx, const char *name, void *opaque) {
    JSValue found = call_with_names(ctx, "loadImport", name, NULL);
    JSModuleDef *module = NULL;
    if (JS_IsString(found)) {
        module = compile_module(ctx, name, found);
    } else if (!JS_IsException(found)) {
        module = JS_NewCModule(ctx, name, evaluate_exports);
        if (module && (export_all(ctx, module, found, false) < 0 ||
                       JS_SetModulePrivateValue(ctx, module, JS_DupValue(ctx, found)) < 0))
            module = NULL;
    }
    JS_FreeValue(ctx, found);
    return module;
}

/* (source, name): the value of a script. */
NATIVE(evaluate_script) {
    const char *name = JS_ToCString(ctx, argv[1]);
    JSValue result = name ? evaluate(ctx, argv[0], name, JS_EVAL_TYPE_GLOBAL) : JS_EXCEPTION;
    JS_FreeCString(ctx, name);
    return result;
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
        JS_CFUNC_DEF("evaluateScript", 2, evaluate_script),
        JS_CFUNC_DEF("evaluateModule", 1, evaluate_module),
        JS_CFUNC_DEF("forgetModules", 0, forget_modules),
        JS_CFUNC_DEF("readEmbedded", 1, read_embedded),
    };
    JS_SetModuleLoaderFunc(JS_GetRuntime(ctx), resolve, load, NULL);
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
