/* The lifetime of ES modules. QuickJS keeps each for good, even one that has failed. */

/* Modules are found by name, and no file has the empty one. */
static void forget_module(JSContext *ctx, JSModuleDef *module) {
    JS_FreeAtom(ctx, module->module_name);
    module->module_name = JS_ATOM_empty_string;
}

void engine_forget_modules(JSContext *ctx) {
    struct list_head *link;
    list_for_each(link, &ctx->loaded_modules) {
        forget_module(ctx, list_entry(link, JSModuleDef, link));
    }
}

JSValue engine_load_module(JSContext *ctx, const char *name) {
    JSModuleDef *module = js_host_resolve_imported_module(ctx, "", name, JS_UNDEFINED);
    if (!module || js_resolve_module(ctx, module) < 0)
        return JS_EXCEPTION;
    return JS_NewModuleValue(ctx, module);
}

static void note_new_module(void) {
    hot.has_new_modules = true;
}

static bool has_loaded(const JSModuleDef *module) {
    return module->status == JS_MODULE_STATUS_EVALUATED && !module->eval_has_exception;
}

static bool is_forgotten(const JSModuleDef *module) {
    return module->module_name == JS_ATOM_empty_string;
}

static bool has_unfinished_module(JSContext *ctx) {
    struct list_head *link;
    list_for_each(link, &ctx->loaded_modules) {
        const JSModuleDef *module = list_entry(link, JSModuleDef, link);
        if (!is_forgotten(module) && !has_loaded(module))
            return true;
    }
    return false;
}

/* Its `argv` and `stdin` belong to one run, so each run gets exports of its own. */
static bool is_process(JSContext *ctx, const JSModuleDef *module) {
    char name[ATOM_GET_STR_BUF_SIZE];
    return module->init_func &&
           !strcmp(JS_AtomGetStr(ctx, name, sizeof name, module->module_name), "node:process");
}

/* A namespace looks into its module when a property is first read. */
static bool is_held(JSModuleDef *module) {
    return JS_REF_COUNT(module) > 1 || (JS_IsObject(module->module_ns) &&
                                        JS_REF_COUNT(JS_VALUE_GET_PTR(module->module_ns)) > 1);
}

/* Between runs `dfs_index` is free to be the mark, and `stack_prev` to link those not yet followed.
 */
static void keep_module(JSModuleDef **unfollowed, JSModuleDef *module) {
    if (!module || module->dfs_index)
        return;
    module->dfs_index = 1;
    module->stack_prev = *unfollowed;
    *unfollowed = module;
}

void engine_sweep_modules(JSContext *ctx) {
    if (!hot.has_new_modules)
        return;
    hot.has_new_modules = false;
    JSModuleDef *unfollowed = NULL;
    struct list_head *link, *next;
    list_for_each(link, &ctx->loaded_modules) {
        JSModuleDef *module = list_entry(link, JSModuleDef, link);
        if (!has_loaded(module) || is_process(ctx, module))
            forget_module(ctx, module);
        module->dfs_index = 0;
        if (!is_forgotten(module) || is_held(module))
            keep_module(&unfollowed, module);
    }
    while (unfollowed) {
        JSModuleDef *module = unfollowed;
        unfollowed = module->stack_prev;
        keep_module(&unfollowed, module->cycle_root);
        for (int i = 0; i < module->req_module_entries_count; i++)
            keep_module(&unfollowed, module->req_module_entries[i].module);
        for (int i = 0; i < module->async_parent_modules_count; i++)
            keep_module(&unfollowed, module->async_parent_modules[i]);
    }
    list_for_each_safe(link, next, &ctx->loaded_modules) {
        JSModuleDef *module = list_entry(link, JSModuleDef, link);
        if (!module->dfs_index)
            js_free_module_def(ctx, module);
    }
}
