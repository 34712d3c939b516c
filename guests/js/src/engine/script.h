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

/* node 20 also takes the older word, `assert`. */
static bool starts_attributes(JSParseState *s) {
    return s->token.val == TOK_WITH ||
           (s->token.val == TOK_IDENT && !s->got_lf && s->buf_ptr - s->token.ptr == 6 &&
            !memcmp(s->token.ptr, "assert", 6));
}

/* Moves an import statement to `imports`, where the module parser checks it. */
static int lift_import(JSParseState *s) {
    struct script_source *source = s->script;
    const uint8_t *start = s->token.ptr;
    int gap = max_int(s->token.line_num - 1 - source->imports_lines, 0);
    if (skip_until(s, TOK_STRING) || (starts_attributes(s) && skip_until(s, '}')))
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

/* Whether a function starts here. `name` gets its name, or none, for the caller to free. */
static bool starts_function(JSAtom *name, JSParseState *s) {
    *name = JS_ATOM_NULL;
    bool is_async =
        token_is_pseudo_keyword(s, JS_ATOM_async) && peek_token(s, true) == TOK_FUNCTION;
    if (!is_async && s->token.val != TOK_FUNCTION)
        return false;
    JSParsePos start;
    js_parse_get_pos(s, &start);
    /* The parser meets any error again. */
    if (!(is_async && next_token(s)) && !next_token(s) && !(s->token.val == '*' && next_token(s)) &&
        token_is_ident(s->token.val))
        *name = JS_DupAtom(s->ctx, s->token.u.ident.atom);
    return !js_parse_seek_token(s, &start);
}

static void keep_as_value(JSParseState *s) {
    emit_op(s, OP_put_loc);
    emit_u16(s, s->cur_func->eval_ret_idx);
}

/* Whether the code from `start` on only makes an anonymous function the script's value. */
static bool is_bare_function(const DynBuf *code, size_t start) {
    static const uint8_t expected[] = {OP_fclosure, OP_set_name, OP_put_loc};
    size_t found = 0;
    for (size_t at = start; at < code->size; at += opcode_info[code->buf[at]].size) {
        if (code->buf[at] == OP_source_loc)
            continue;
        if (found == sizeof expected || code->buf[at] != expected[found])
            return false;
        found++;
    }
    return found == sizeof expected;
}

/* If the script ends here, calls the function of that name, or else the one that is its value. */
static int call_at_the_end(JSParseState *s, JSAtom name) {
    while (s->token.val == ';')
        if (next_token(s))
            return -1;
    if (s->token.val != TOK_EOF || !s->script->may_call)
        return 0;
    emit_op(s, name ? OP_scope_get_var : OP_get_loc);
    if (name)
        emit_atom(s, name);
    emit_u16(s, name ? s->cur_func->scope_level : s->cur_func->eval_ret_idx);
    emit_op(s, OP_call);
    emit_u16(s, 0);
    keep_as_value(s);
    return 0;
}

static int parse_statement(JSParseState *s, bool is_default) {
    bool is_first = s->token.val != TOK_STRING && s->script->statements++ == 0;
    if (!is_first && !is_default)
        return js_parse_source_element(s);
    size_t start = s->cur_func->byte_code.size;
    JSAtom name;
    bool is_function = starts_function(&name, s);
    bool is_named_class = s->token.val == TOK_CLASS && peek_token(s, false) == TOK_IDENT;
    int status;
    if (name || is_named_class || !(is_function || is_default)) {
        status = js_parse_source_element(s);
    } else if ((status = js_parse_assign_expr(s)) == 0) {
        keep_as_value(s);
        status = is_function ? 0 : js_parse_expect_semi(s);
    }
    if (status == 0 &&
        (name ? is_default && is_first : is_bare_function(&s->cur_func->byte_code, start)))
        status = call_at_the_end(s, name);
    JS_FreeAtom(s->ctx, name);
    return status;
}

static int parse_top_level(JSParseState *s) {
    if (!s->script)
        return js_parse_source_element(s);
    if (s->token.val == TOK_IMPORT) {
        int next = peek_token(s, false);
        if (next != '(' && next != '.')
            return lift_import(s);
    }
    if (s->token.val != TOK_EXPORT)
        return parse_statement(s, false);
    /* Later runs see every declaration, so `export` has nothing to add. */
    if (next_token(s))
        return -1;
    if (s->token.val == '{')
        return skip_until(s, '}') || js_parse_expect_semi(s) ? -1 : 0;
    bool is_default = s->token.val == TOK_DEFAULT;
    return is_default && next_token(s) ? -1 : parse_statement(s, is_default);
}

static JSValue compile_as(JSContext *ctx, const char *code, size_t length, const char *name,
                          int flags, int kind) {
    compiling = (struct script_source){.may_call = flags & SCRIPT_MAY_CALL};
    if (flags & SCRIPT_IS_MODULE)
        kind |= JS_EVAL_FLAG_STRICT;
    return JS_Eval(ctx, code, length, name, JS_EVAL_FLAG_COMPILE_ONLY | EVAL_FLAG_SCRIPT | kind);
}

bool engine_compile(JSContext *ctx, engine_script *out, const char *code, size_t length,
                    const char *name, int flags) {
    /* Only the parser can tell whether an "await" is one at the top level. */
    bool may_await = memmem(code, length, "await", 5) != NULL;
    JSValue function =
        compile_as(ctx, code, length, name, flags, may_await ? JS_EVAL_FLAG_ASYNC : 0);
    if (may_await && !JS_IsException(function) && !compiling.awaits) {
        JS_FreeValue(ctx, function);
        js_free(ctx, compiling.imports);
        function = compile_as(ctx, code, length, name, flags, 0);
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
    *out = (engine_script){function, imports, source.awaits, flags & SCRIPT_IS_MODULE};
    return true;
}

JSValue engine_call_script(JSContext *ctx, const engine_script *compiled) {
    JSValueConst function = compiled->function;
    JSFunctionBytecode *code = JS_VALUE_GET_PTR(function);
    /* The closure is never seen, so it goes without the properties and prototype of a function. */
    JSValue closure = JS_NewObjectProtoClass(ctx, JS_NULL, func_kind_to_class_id[code->func_kind]);
    if (!JS_IsException(closure))
        closure = js_closure2(ctx, closure, JS_VALUE_GET_PTR(js_dup(function)), NULL, NULL);
    if (JS_IsException(closure))
        return closure;
    script.starting = code;
    JSValue result =
        JS_CallFree(ctx, closure, compiled->is_module ? JS_UNDEFINED : ctx->global_obj, 0, NULL);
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
