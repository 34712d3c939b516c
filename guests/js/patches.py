"""The edits that connect quickjs.c to the functions of src/engine/."""

from typing import NamedTuple

from builder import sources


class Patch(NamedTuple):
    """Replaces `old`, which must occur exactly `times` times. In `new`, "@" stands for `old`."""

    old: str
    new: str
    times: int = 1


def prepend(signature: str, statement: str) -> Patch:
    """Makes `statement` the first of the function whose definition ends with `signature`."""
    return Patch(signature + "\n{\n", f"@    {statement}\n")


HEAP = [
    Patch("mf->js_calloc(opaque, 1, sizeof(JSRuntime))", "place_runtime()"),
    Patch("ms.malloc_size += rt->mf.js_malloc_usable_size(rt) + MALLOC_OVERHEAD;", ""),
    Patch("js_mallocz_rt(rt, sizeof(JSContext))", "place_context()"),
    Patch(
        "block_size = arena_block_sizes[block_size_idx];\n        head =",
        "void *young = nursery_take(block_size_idx); if (young) return young;\n@",
    ),
    prepend("js_arena_free(JSRuntime *rt, void *ptr)", "if (nursery_give(ptr)) return;"),
    *(
        prepend(f"{name}(JSRuntime *rt, JSGCObjectHeader *p)", "if (is_golden(p)) return;")
        for name in ("gc_decref_child", "gc_scan_incref_child", "gc_scan_incref_child2")
    ),
    prepend("JSValue JS_ThrowOutOfMemory(JSContext *ctx)", "engine_stop |= STOP_MEMORY;"),
    Patch("JS_RunGC(rt);\n        rt->malloc_gc", "collect_garbage(rt); rt->malloc_gc"),
    # A failed allocation can make the settling of an async function's promise fail.
    Patch("abort(); /* BUG */", "is_success = false;"),
]

INTERPRETER = [
    # V8 takes about 125,000 arguments, and programs spread long arrays into Math.max and push.
    Patch("uint16_t arg_count;\n    bool is_strict_mode;", "int arg_count; bool is_strict_mode;"),
    Patch(
        "if (len > JS_MAX_LOCAL_VARS) {",
        "if (len > 250000) { JS_ThrowStackOverflow(ctx); return NULL; } if (false) {",
    ),
    # The one argument for which this libm's exp is visibly off.
    Patch("{ return exp(d); }", "{ return d == 1 ? M_E : exp(d); }"),
    Patch("#define DIRECT_DISPATCH  1", "#define DIRECT_DISPATCH  0"),
    Patch("unlikely(--ctx->interrupt_counter <= 0)", "unlikely(engine_stop != 0)"),
    # A stop must find a generator inside its frame, or not at all: see src/engine/stops.h.
    Patch(
        "if (js_poll_interrupts(caller_ctx))",
        "if (!(flags & JS_CALL_FLAG_GENERATOR) && js_poll_interrupts(caller_ctx))",
    ),
    Patch("v = xorshift64star(&ctx->random_state);", "seed_if_needed(ctx); @"),
    Patch("static int getTimezoneOffset(int64_t time) {", "@ return 0; /* always UTC */"),
]

# See src/engine/stops.h.
PROMISES = [
    Patch("s->promise_state = JS_PROMISE_PENDING;", "@ count_pending(1);"),
    Patch("s->promise_state = JS_PROMISE_FULFILLED + is_reject;", "@ count_pending(-1);"),
    Patch(
        "JS_FreeValueRT(rt, s->promise_result);",
        "@ if (s->promise_state == JS_PROMISE_PENDING) count_pending(-1);",
    ),
]

ERRORS = [
    Patch(
        'JS_ThrowInternalError(ctx, "string too long")',
        'JS_ThrowRangeError(ctx, "invalid string length")',
        1,
    ),
    prepend(
        "int line_num, int col_num, int backtrace_flags)",
        "if (capture_stack(ctx, error_val, filter_func, filename, line_num, col_num,"
        " backtrace_flags)) return;",
    ),
    Patch(
        "build_backtrace(ctx, obj, JS_UNDEFINED, NULL, 0, 0, JS_BACKTRACE_FLAG_SKIP_FIRST_LEVEL);",
        "build_backtrace(ctx, obj, new_target, NULL, 0, 0, JS_BACKTRACE_FLAG_SKIP_FIRST_LEVEL);",
    ),
    Patch(
        "vsnprintf(buf, sizeof(buf), fmt, ap);\n    return JS_MakeError2",
        "fmt = v8_wording(fmt); @",
    ),
    Patch(
        "JS_ThrowError2(ctx, JS_SYNTAX_ERROR, false, fmt, ap);",
        "if (s->token.val == TOK_EOF) fmt = wording_at_the_end(fmt); @",
    ),
    Patch(
        'unexpected_eof:\n    js_parse_error(s, "unexpected end of string");',
        'unexpected_eof:\n    js_parse_error(s, "Unexpected end of input");',
    ),
    Patch(
        "if (needs_backtrace(rt->current_exception)",
        "if (can_store_error_stack(rt->current_exception))"
        " name_culprit(ctx, b, pc, sp > stack_buf ? sp[-1] : JS_UNDEFINED);\n@",
    ),
    Patch(
        'obj = JS_ParseJSON_internal(ctx, str, len, "<input>", ',
        "obj = parse_json(ctx, argv[0], str, len, ",
        2,
    ),
    *(
        Patch(
            f'return js_parse_error(s, "invalid redefinition of {what}");',
            "return refuse_redeclaration(s, name);",
            times,
        )
        for what, times in (("lexical identifier", 2), ("a variable", 1), ("global identifier", 1))
    ),
    Patch(
        'JS_ThrowSyntaxError(ctx, "%s", error_msg);',
        'JS_ThrowSyntaxError(ctx, "Invalid regular expression: %s", error_msg);',
    ),
    Patch(
        "JS_DefinePropertyValueConst(ctx, obj, JS_ATOM_errors, errors,",
        "JS_DefinePropertyValue(ctx, obj, JS_ATOM_message,"
        ' JS_NewString(ctx, "All promises were rejected"),'
        " JS_PROP_WRITABLE | JS_PROP_CONFIGURABLE); @",
    ),
]

# Where QuickJS would blame an earlier line for an error.
LINES = [
    # A stop is noticed after a jump, and a frame's line is that of the byte before its position.
    Patch("unlikely(js_poll_interrupts(ctx))", "@ && ++pc", 7),
    *(
        Patch(f"\n    case TOK_{loop}:\n        {{", "@ emit_source_loc(s);")
        for loop in ("WHILE", "FOR", "DO")
    ),
    Patch(
        "emit_op(s, OP_get_field);\n                    emit_atom(s, s->token.u.ident.atom);",
        "emit_source_loc(s); @",
    ),
    prepend(
        "bool allow_initializer,\n                                          bool export_flag)",
        "emit_source_loc(s);",
    ),
]

POSITIONS = [
    Patch("fun_obj = js_create_function(ctx, fd);", "compiling.parser = s; @"),
    prepend("void compute_pc2line_info(JSFunctionDef *s)", "take_source_positions(s);"),
    Patch(
        "build_backtrace(ctx, ctx->rt->current_exception, JS_UNDEFINED, s->filename,\n"
        "                    s->token.line_num, err_col_num,",
        "int line = s->token.line_num; find_source_position(s, &line, &err_col_num);\n"
        "build_backtrace(ctx, ctx->rt->current_exception, JS_UNDEFINED, s->filename,"
        " line, err_col_num,",
    ),
]

RECURSION = [
    # The check for cycles takes time with the square of the depth.
    Patch(
        "prop = JS_UNDEFINED;\n\n    if (js_check_stack_overflow(ctx->rt, 0)",
        "@ || JS_VALUE_GET_OBJ(jsc->stack)->u.array.count > 5000",
    ),
    Patch(
        "/* in case the function expects one argument */",
        "if (js_check_stack_overflow(ctx->rt, 0)) { JS_ThrowStackOverflow(ctx); goto fail; }\n@",
    ),
    Patch(
        "if (!re_bytecode_buf) {\n",
        '@if (!strcmp(error_msg, "stack overflow")) return JS_ThrowStackOverflow(ctx);\n',
    ),
]

SCRIPTS = [
    Patch(
        "/* XXX: should handle JS_PROP_TMASK properties */",
        "if (unlikely(prs->flags & JS_PROP_TMASK)) return js_dup(*pr->u.var_ref->pvalue);",
    ),
    Patch("bool is_module; /* parsing a module */", "@\n    struct script_source *script;"),
    Patch(
        "s->is_module = (m != NULL);",
        "@ s->script = flags & EVAL_FLAG_SCRIPT ? &compiling : NULL;",
    ),
    Patch(
        "m->has_tla = fd->has_await;", "@\n    if (s->script) s->script->awaits = fd->has_await;"
    ),
    Patch(
        "if (js_parse_source_element(s))\n            return -1;",
        "if (parse_top_level(s)) return -1;",
    ),
    Patch(
        'if (s->cur_func->is_eval) {\n            js_parse_error(s, "return not',
        'if (s->cur_func->is_eval && !s->script) {\n            js_parse_error(s, "return not',
    ),
    Patch(
        'if (!s->is_module)\n                return js_parse_error(s, "import.meta',
        'if (!s->is_module && !s->script)\n                return js_parse_error(s, "import.meta',
    ),
    Patch(
        'JS_ThrowTypeError(ctx, "import.meta not supported in this context");',
        "return guest_import_meta(ctx);",
    ),
    # A script that awaits wraps its last value. This key tells the wrapper from what `return` gave.
    Patch(
        "emit_op(s, OP_put_field);\n                emit_atom(s, JS_ATOM_value);",
        "emit_op(s, OP_put_field); emit_atom(s, s->script ? JS_ATOM__ret_ : JS_ATOM_value);",
        2,
    ),
    prepend(
        "JS_CheckDefineGlobalVar(JSContext *ctx, JSAtom prop, int flags)",
        "if (is_script_frame(ctx)) return redeclare(ctx, prop, flags);",
    ),
]

# See src/engine/modules.h.
MODULES = [
    Patch("list_add_tail(&m->link, &ctx->loaded_modules);", "@ note_new_module();"),
    # Others of its cycle may point to one whose import has failed. The sweep frees it.
    Patch(
        "unresolved dependencies */\n    if (m)\n        js_free_module_def(ctx, m);",
        "*/ if (m) forget_module(ctx, m);",
    ),
]

DECLARATIONS = [
    Patch("    int global_var_count;", "@ struct name_index global_index, variable_index;"),
    Patch("js_free(ctx, fd->global_vars);", "@ js_free(ctx, fd->global_index.entries);"),
    Patch(
        "js_free(ctx, s->global_vars);",
        "@ js_free(ctx, s->global_index.entries); s->global_index = (struct name_index){0};",
    ),
    prepend(
        "*find_global_var(JSFunctionDef *fd, JSAtom name)",
        "int at; if (find_indexed_global(&at, fd, name))"
        " return at < 0 ? NULL : &fd->global_vars[at];",
    ),
    # Ours takes the place of QuickJS's own index of variables.
    prepend("update_var_htab(JSContext *ctx, JSFunctionDef *fd)", "return 0;"),
    Patch("js_free(ctx, fd->vars_htab);", "js_free(ctx, fd->variable_index.entries);", 2),
    prepend(
        "int find_var(JSContext *ctx, JSFunctionDef *fd, JSAtom name)",
        "int at; if (find_indexed_variable(&at, fd, name))"
        " return at < 0 ? find_arg(ctx, fd, name) : at;",
    ),
    prepend(
        "find_var_in_child_scope(JSContext *ctx, JSFunctionDef *fd,\n"
        "                                   JSAtom name, int scope_level)",
        "int at; if (find_indexed_variable(&at, fd, name) && at < 0) return -1;",
    ),
]

# Releasing a value is the commonest step of the interpreter, and a call costs an epoch check.
INLINING = [
    Patch(
        "void JS_FreeValue(JSContext *ctx, JSValue v)\n{\n    JS_FreeValueRT(ctx->rt, v);\n}",
        "@\n#define JS_FreeValue(ctx, v) release_value(ctx, v)",
    ),
]


def apply(source: str) -> str:
    patches = HEAP + INTERPRETER + PROMISES + ERRORS + LINES + POSITIONS + RECURSION + SCRIPTS
    patches += MODULES + DECLARATIONS + INLINING
    changes = ((old, new.replace("@", old), times) for old, new, times in patches)
    return sources.edit(source, "quickjs.c", *changes)
