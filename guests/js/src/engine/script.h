/* A run's code as a script that behaves like an entry in a REPL. */

/* What a name meant before the current run declared it with `let`, `const` or `class`. */
typedef struct earlier_binding {
    JSAtom name;
    int flags;
    JSValue value;      /* uninitialised if it was no lexical variable */
    JSVarRef *imported; /* in place of the value */
} earlier_binding;

static struct {
    JSFunctionBytecode *starting; /* the script whose declarations are being made */
    earlier_binding *earlier;
    int earlier_count, earlier_capacity;
} script;

static int skip_until(JSParseState *s, int token) {
    while (s->token.val != token) {
        if (s->token.val == TOK_EOF)
            return js_parse_error(s, "Unexpected end of input");
        if (next_token(s))
            return -1;
    }
    return next_token(s);
}

/* Moves an import statement to `imports`, where the module parser checks it. */
static int lift_import(JSParseState *s) {
    struct script_source *source = s->script;
    const uint8_t *start = s->token.ptr;
    int gap = max_int(s->token.line_num - 1 - source->imports_lines, 0);
    if (skip_until(s, TOK_STRING) || (s->token.val == TOK_WITH && skip_until(s, '}')))
        return -1;
    size_t length = s->last_ptr - start;
    char *grown = js_realloc(s->ctx, source->imports, source->imports_length + gap + length + 2);
    if (!grown)
        return -1;
    char *at = grown + source->imports_length;
    memset(at, '\n', gap);
    memcpy(at + gap, start, length);
    memcpy(at + gap + length, ";", 2);
    for (; *at; at++)
        source->imports_lines += *at == '\n';
    source->imports = grown;
    source->imports_length += gap + length + 1;
    return js_parse_expect_semi(s);
}

static int parse_top_level(JSParseState *s) {
    if (s->script && s->token.val == TOK_IMPORT) {
        int next = peek_token(s, false);
        if (next != '(' && next != '.')
            return lift_import(s);
    }
    /* Later runs see every declaration, so `export` has nothing to add. */
    if (s->script && s->token.val == TOK_EXPORT) {
        if (next_token(s))
            return -1;
        if (s->token.val == '{')
            return skip_until(s, '}') || js_parse_expect_semi(s) ? -1 : 0;
        if (s->token.val == TOK_DEFAULT) {
            if (next_token(s))
                return -1;
            bool is_named = peek_token(s, false) != '(' && peek_token(s, false) != '{';
            if (s->token.val == '{' || !is_named) {
                if (js_parse_assign_expr(s))
                    return -1;
                emit_op(s, OP_drop);
                return js_parse_expect_semi(s);
            }
        }
    }
    return js_parse_source_element(s);
}

static JSValue compile_as(JSContext *ctx, const char *code, size_t length, const char *name,
                          int kind) {
    compiling = (struct script_source){0};
    return JS_Eval(ctx, code, length, name, JS_EVAL_FLAG_COMPILE_ONLY | EVAL_FLAG_SCRIPT | kind);
}

bool engine_compile(JSContext *ctx, engine_script *out, const char *code, size_t length,
                    const char *name) {
    /* Only the parser can tell whether an "await" is one at the top level. */
    bool may_await = memmem(code, length, "await", 5) != NULL;
    JSValue function = compile_as(ctx, code, length, name, may_await ? JS_EVAL_FLAG_ASYNC : 0);
    if (may_await && !JS_IsException(function) && !compiling.awaits) {
        JS_FreeValue(ctx, function);
        js_free(ctx, compiling.imports);
        function = compile_as(ctx, code, length, name, 0);
    }
    struct script_source source = compiling;
    JSValue imports = JS_UNDEFINED;
    if (source.imports && !JS_IsException(function))
        imports = JS_Eval(ctx, source.imports, source.imports_length, name,
                          JS_EVAL_TYPE_MODULE | JS_EVAL_FLAG_COMPILE_ONLY);
    js_free(ctx, source.imports);
    if (JS_IsException(function) || JS_IsException(imports)) {
        JS_FreeValue(ctx, function);
        return false;
    }
    if (!JS_IsUndefined(imports))
        forget_module(ctx, JS_VALUE_GET_PTR(imports));
    *out = (engine_script){function, imports, source.awaits};
    return true;
}

JSValue engine_call_script(JSContext *ctx, JSValueConst function) {
    JSFunctionBytecode *code = JS_VALUE_GET_PTR(function);
    /* The closure is never seen, so it goes without the properties and prototype of a function. */
    JSValue closure = JS_NewObjectProtoClass(ctx, JS_NULL, func_kind_to_class_id[code->func_kind]);
    if (!JS_IsException(closure))
        closure = js_closure2(ctx, closure, JS_VALUE_GET_PTR(js_dup(function)), NULL, NULL);
    if (JS_IsException(closure))
        return closure;
    script.starting = code;
    JSValue result = JS_CallFree(ctx, closure, ctx->global_obj, 0, NULL);
    script.starting = NULL;
    return result;
}

static bool is_script_frame(JSContext *ctx) {
    return JS_GetFunctionBytecode(ctx->rt->current_stack_frame->cur_func) == script.starting;
}

static int remove_lexical(JSContext *ctx, JSAtom name) {
    return delete_property(ctx, JS_VALUE_GET_OBJ(ctx->global_var_obj), name) < 0 ? -1 : 0;
}

/* Functions find global variables by name, so those of earlier runs see the new binding. */
static int redeclare(JSContext *ctx, JSAtom name, int flags) {
    if (!(flags & DEFINE_GLOBAL_LEX_VAR))
        return remove_lexical(ctx, name);
    if (name == JS_ATOM_undefined) {
        JS_ThrowSyntaxErrorVarRedeclaration(ctx, name);
        return -1;
    }
    if (js_resize_array(ctx, (void **)&script.earlier, sizeof *script.earlier,
                        &script.earlier_capacity, script.earlier_count + 1))
        return -1;
    JSProperty *slot;
    JSShapeProperty *old = find_own_property(&slot, JS_VALUE_GET_OBJ(ctx->global_var_obj), name);
    earlier_binding *saved = &script.earlier[script.earlier_count++];
    *saved = (earlier_binding){JS_DupAtom(ctx, name), old ? old->flags : 0, JS_UNINITIALIZED};
    if (saved->flags & JS_PROP_TMASK) {
        saved->imported = slot->u.var_ref;
        JS_REF_COUNT(saved->imported)++;
    } else if (old) {
        saved->value = js_dup(slot->u.value);
    }
    return remove_lexical(ctx, name);
}

/* Takes `value`. */
static int put_lexical(JSContext *ctx, JSAtom name, JSValue value, int flags) {
    JSProperty *slot = NULL;
    if (remove_lexical(ctx, name) == 0)
        slot = add_property(ctx, JS_VALUE_GET_OBJ(ctx->global_var_obj), name, flags);
    if (!slot) {
        JS_FreeValue(ctx, value);
        return -1;
    }
    slot->u.value = value;
    return 0;
}

static int put_import(JSContext *ctx, JSAtom name, JSVarRef *variable) {
    JSProperty *slot = NULL;
    if (remove_lexical(ctx, name) == 0)
        slot = add_property(ctx, JS_VALUE_GET_OBJ(ctx->global_var_obj), name,
                            JS_PROP_VARREF | JS_PROP_ENUMERABLE | JS_PROP_CONFIGURABLE);
    if (!slot)
        return -1;
    /* An assignment looks at the value's tag, which lies beside the pointer, before it refuses. */
    slot->u.value = JS_UNDEFINED;
    slot->u.var_ref = variable;
    JS_REF_COUNT(variable)++;
    return 0;
}

void engine_end_script(JSContext *ctx) {
    while (script.earlier_count > 0) {
        earlier_binding old = script.earlier[--script.earlier_count];
        JSProperty *slot;
        if (find_own_property(&slot, JS_VALUE_GET_OBJ(ctx->global_var_obj), old.name) &&
            !JS_IsUninitialized(slot->u.value))
            JS_FreeValue(ctx, old.value);
        else if (old.imported)
            put_import(ctx, old.name, old.imported);
        else if (JS_IsUninitialized(old.value))
            remove_lexical(ctx, old.name);
        else
            put_lexical(ctx, old.name, old.value, old.flags);
        free_var_ref(ctx->rt, old.imported);
        JS_FreeAtom(ctx, old.name);
    }
}

int engine_set_variable(JSContext *ctx, JSAtom name, JSValue value) {
    if (remove_lexical(ctx, name) < 0) {
        JS_FreeValue(ctx, value);
        return -1;
    }
    return JS_SetProperty(ctx, ctx->global_obj, name, value) < 0 ? -1 : 0;
}

int engine_bind_imports(JSContext *ctx, JSValueConst module) {
    JSModuleDef *definition = JS_VALUE_GET_PTR(module);
    JSObject *function = JS_VALUE_GET_OBJ(definition->func_obj);
    for (int i = 0; i < definition->import_entries_count; i++) {
        int index = definition->import_entries[i].var_idx;
        if (put_import(ctx, function->u.func.function_bytecode->closure_var[index].var_name,
                       function->u.func.var_refs[index]) < 0)
            return -1;
    }
    return 0;
}
