/* Imports of what is no ES module: CommonJS, JSON and the built-in modules.
 *
 * CommonJS must run in its turn, after linking, but only running it tells its names. So such a
 * module exports whatever name is asked of it, and the names are checked once it has run. It is
 * closed, with just the names that it has, when something needs them all.
 *
 * Its private value has the methods `run()`, `get(name)` and `names()`: see lib/modules.js. */

static JSValue ask_foreign(JSContext *ctx, JSModuleDef *module, const char *method, JSAtom name) {
    JSValue function = JS_GetPropertyStr(ctx, module->private_value, method);
    JSValue argument = name == JS_ATOM_NULL ? JS_UNDEFINED : JS_AtomToString(ctx, name);
    JSValue answer = JS_CallFree(ctx, function, module->private_value, 1, vc(&argument));
    JS_FreeValue(ctx, argument);
    return answer;
}

static int add_foreign_export(JSContext *ctx, JSModuleDef *module, JSAtom name) {
    if (!module->is_open || find_export_entry(ctx, module, name))
        return 0;
    JSValue value = ask_foreign(ctx, module, "get", name);
    JSVarRef *variable = JS_IsException(value) ? NULL : js_create_module_var(ctx, false);
    JSExportEntry *entry =
        variable ? add_export_entry2(ctx, NULL, module, JS_ATOM_NULL, name, JS_EXPORT_TYPE_LOCAL)
                 : NULL;
    if (!entry) {
        free_var_ref(ctx->rt, variable);
        JS_FreeValue(ctx, value);
        return -1;
    }
    variable->value = value;
    entry->u.local.var_ref = variable;
    return 0;
}

static int close_foreign(JSContext *ctx, JSModuleDef *module) {
    if (!module->is_open)
        return 0;
    JSValue names = ask_foreign(ctx, module, "names", JS_ATOM_NULL);
    uint32_t count = 0;
    int status = JS_IsException(names) ? -1 : js_get_length32(ctx, &count, names);
    for (uint32_t i = 0; i < count && status == 0; i++) {
        JSValue text = JS_GetPropertyUint32(ctx, names, i);
        JSAtom name = JS_ValueToAtom(ctx, text);
        status = name == JS_ATOM_NULL ? -1 : add_foreign_export(ctx, module, name);
        JS_FreeAtom(ctx, name);
        JS_FreeValue(ctx, text);
    }
    JS_FreeValue(ctx, names);
    module->is_open = status < 0;
    return status;
}

/* `export *` needs the names before anything is linked, so it gets those that show in the text. */
static int close_star_sources(JSContext *ctx, JSModuleDef *module) {
    for (int i = 0; i < module->star_export_entries_count; i++) {
        int index = module->star_export_entries[i].req_module_idx;
        if (close_foreign(ctx, module->req_module_entries[index].module) < 0)
            return -1;
    }
    return 0;
}

/* Importers already hold the namespace, so it takes over the properties of a complete one. */
static int fill_namespace(JSContext *ctx, JSModuleDef *module) {
    JSValue complete =
        close_foreign(ctx, module) < 0 ? JS_EXCEPTION : js_build_module_ns(ctx, module);
    if (JS_IsException(complete))
        return -1;
    JSObject *held = JS_VALUE_GET_OBJ(module->module_ns), *made = JS_VALUE_GET_OBJ(complete);
    JSShape *shape = held->shape;
    JSProperty *values = held->prop;
    held->shape = made->shape;
    held->prop = made->prop;
    made->shape = shape;
    made->prop = values;
    JS_FreeValue(ctx, complete);
    return 0;
}

static int evaluate_foreign(JSContext *ctx, JSModuleDef *module) {
    if (JS_IsException(ask_foreign(ctx, module, "run", JS_ATOM_NULL)))
        return -1;
    for (int i = 0; i < module->export_entries_count; i++) {
        JSValue value = ask_foreign(ctx, module, "get", module->export_entries[i].export_name);
        if (JS_IsException(value))
            return -1;
        set_value(ctx, module->export_entries[i].u.local.var_ref->pvalue, value);
    }
    return JS_IsUndefined(module->module_ns) ? 0 : fill_namespace(ctx, module);
}

JSModuleDef *engine_new_foreign(JSContext *ctx, const char *name, JSValueConst source) {
    JSModuleDef *module = JS_NewCModule(ctx, name, evaluate_foreign);
    if (module) {
        module->private_value = js_dup(source);
        module->is_open = module->func_created = true;
    }
    return module;
}
