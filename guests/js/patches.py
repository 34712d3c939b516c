"""The edits that connect quickjs.c to the functions of src/engine/."""

from builder import words
from builder.edits import Change, Edit, after, before, replace


def in_engine(name: str, reason: str, *changes: Change) -> Edit:
    return Edit(name, reason, {"quickjs.c": changes})


def at_start(signature: str, statement: str) -> Change:
    """Makes `statement` the first of the function whose definition ends with `signature`."""
    return after(signature + "\n{\n", f"    {statement}\n")


MATCH_PARTS = {
    "0": "lastMatch $&",
    **{f"{group}": f"${group}" for group in range(1, 10)},
    "MATCH_LAST_GROUP": "lastParen $+",
    "MATCH_BEFORE": "leftContext $`",
    "MATCH_AFTER": "rightContext $'",
    "MATCH_INPUT": "input $_",
}

MATH = words("""acos acosh asin asinh atan atanh cbrt cos cosh exp expm1 log log10 log1p log2 sin
sinh tan tanh""")

EDITS = [
    in_engine(
        "fixed places",
        "The runtime and the context lie beside what else every run writes, so that it "
        "dirties few pages.",
        replace("mf->js_calloc(opaque, 1, sizeof(JSRuntime))", "place_runtime()"),
        replace("ms.malloc_size += rt->mf.js_malloc_usable_size(rt) + MALLOC_OVERHEAD;", ""),
        replace("js_mallocz_rt(rt, sizeof(JSContext))", "place_context()"),
    ),
    in_engine(
        "nursery",
        "A short run's small blocks should dirty few pages.",
        before(
            "block_size = arena_block_sizes[block_size_idx];\n        head =",
            "void *young = nursery_take(block_size_idx); if (young) return young;\n",
        ),
        at_start("js_arena_free(JSRuntime *rt, void *ptr)", "if (nursery_give(ptr)) return;"),
    ),
    in_engine(
        "golden objects",
        "The collector must not write to the pages that all sandboxes share.",
        *(
            at_start(f"{name}(JSRuntime *rt, JSGCObjectHeader *p)", "if (is_golden(p)) return;")
            for name in ("gc_decref_child", "gc_scan_incref_child", "gc_scan_incref_child2")
        ),
    ),
    in_engine(
        "memory stop",
        "Running out of memory stops the run, even if the script catches the error.",
        at_start("JSValue JS_ThrowOutOfMemory(JSContext *ctx)", "engine_stop |= STOP_MEMORY;"),
    ),
    in_engine(
        "collections",
        "One that has freed much lets the run borrow spare memory again.",
        replace("JS_RunGC(rt);\n        rt->malloc_gc", "collect_garbage(rt); rt->malloc_gc"),
    ),
    in_engine(
        "failed settling",
        "A failed allocation can make the settling of an async function's promise fail.",
        replace("abort(); /* BUG */", "is_success = false;"),
    ),
    in_engine(
        "many arguments",
        "V8 takes about 125,000 arguments, and programs spread long arrays into Math.max and push.",
        replace(
            "uint16_t arg_count;\n    bool is_strict_mode;", "int arg_count; bool is_strict_mode;"
        ),
        replace(
            "if (len > JS_MAX_LOCAL_VARS) {",
            "if (len > 250000) { JS_ThrowStackOverflow(ctx); return NULL; } if (false) {",
        ),
    ),
    in_engine(
        "switch dispatch",
        "WebAssembly has no computed goto.",
        replace("#define DIRECT_DISPATCH  1", "#define DIRECT_DISPATCH  0"),
    ),
    in_engine(
        "stops",
        "A flag asks for a stop, which must find a generator inside its frame, or not at all. "
        "See src/engine/stops.h.",
        replace("unlikely(--ctx->interrupt_counter <= 0)", "unlikely(engine_attention.any)"),
        replace(
            "if (js_poll_interrupts(caller_ctx))",
            "if (!(flags & JS_CALL_FLAG_GENERATOR) && js_poll_interrupts(caller_ctx))",
        ),
    ),
    in_engine(
        "seeding",
        "Each fork draws its own random numbers.",
        before("v = xorshift64star(&ctx->random_state);", "seed_if_needed(ctx); "),
    ),
    in_engine(
        "local time",
        "lib/intl/local.js knows the zone. Its offsets may have seconds, and near a change they "
        "depend on whether the time is local.",
        replace(
            "tz = -getTimezoneOffset(d);\n            d += tz * 60000;",
            "double offset = guest_zone_offset(d, false); if (isnan(offset)) return -1;\n"
            "tz = offset / 60000; d += offset;",
        ),
        replace("getTimezoneOffset(ti) * 60000;", "-guest_zone_offset(ti, true);"),
        replace(
            "js_int64(getTimezoneOffset((int64_t)trunc(v)))",
            "isnan(v = guest_zone_offset(v, false)) ? JS_EXCEPTION : js_int64(-v / 60000)",
        ),
    ),
    in_engine(
        "pending promises",
        "Stops need to know whether any promise is pending. See src/engine/stops.h.",
        after("s->promise_state = JS_PROMISE_PENDING;", " count_pending(1);"),
        after("s->promise_state = JS_PROMISE_FULFILLED + is_reject;", " count_pending(-1);"),
        after(
            "JS_FreeValueRT(rt, s->promise_result);",
            " if (s->promise_state == JS_PROMISE_PENDING) count_pending(-1);",
        ),
    ),
    in_engine(
        "asynchronous context",
        "AsyncLocalStorage follows a chain of promises.",
        replace(
            "rd->handler = js_dup(handler);",
            "rd->handler = engine_wrap_reaction ? engine_wrap_reaction(ctx, handler)"
            " : js_dup(handler);",
        ),
    ),
    in_engine(
        "V8's errors",
        "Programs and models expect the types, messages and stacks of node's errors.",
        replace(
            'JS_ThrowInternalError(ctx, "string too long")',
            'JS_ThrowRangeError(ctx, "invalid string length")',
        ),
        at_start(
            "int line_num, int col_num, int backtrace_flags)",
            "if (capture_stack(ctx, error_val, filter_func, filename, line_num, col_num,"
            " backtrace_flags)) return;",
        ),
        before(
            "if (has_prepare) {\n            js_new_callsite_data(ctx, &csd[i], sf);",
            "if (has_prepare && i && !is_users(ctx, b)) continue; ",
        ),
        replace(
            "build_backtrace(ctx, obj, JS_UNDEFINED, NULL, 0, 0, JS_BACKTRACE_FLAG_SKIP_FIRST",
            "build_backtrace(ctx, obj, new_target, NULL, 0, 0, JS_BACKTRACE_FLAG_SKIP_FIRST",
        ),
        before(
            "vsnprintf(buf, sizeof(buf), fmt, ap);\n    return JS_MakeError2",
            "fmt = v8_wording(fmt); ",
        ),
        before(
            "JS_ThrowError2(ctx, JS_SYNTAX_ERROR, false, fmt, ap);",
            "if (s->token.val == TOK_EOF) fmt = wording_at_the_end(fmt); ",
        ),
        replace(
            'unexpected_eof:\n    js_parse_error(s, "unexpected end of string");',
            'unexpected_eof:\n    js_parse_error(s, "Unexpected end of input");',
        ),
        before(
            "if (needs_backtrace(rt->current_exception)",
            "if (can_store_error_stack(rt->current_exception))"
            " name_culprit(ctx, b, pc, sp > stack_buf ? sp[-1] : JS_UNDEFINED);\n",
        ),
        replace(
            'obj = JS_ParseJSON_internal(ctx, str, len, "<input>", ',
            "obj = parse_json(ctx, argv[0], str, len, ",
            2,
        ),
        *(
            replace(
                f'return js_parse_error(s, "invalid redefinition of {what}");',
                "return refuse_redeclaration(s, name);",
                times,
            )
            for what, times in (
                ("lexical identifier", 2),
                ("a variable", 1),
                ("global identifier", 1),
            )
        ),
        replace(
            'JS_ThrowSyntaxError(ctx, "%s", error_msg);',
            'JS_ThrowSyntaxError(ctx, "Invalid regular expression: %s", error_msg);',
        ),
        before(
            "JS_DefinePropertyValueConst(ctx, obj, JS_ATOM_errors, errors,",
            "JS_DefinePropertyValue(ctx, obj, JS_ATOM_message,"
            ' JS_NewString(ctx, "All promises were rejected"),'
            " JS_PROP_WRITABLE | JS_PROP_CONFIGURABLE); ",
        ),
    ),
    in_engine(
        "prepared stacks",
        "An error's stack is its own property, also when Error.prepareStackTrace has made it.",
        replace(
            "if (has_filter_func) {\n        /* Error.captureStackTrace(target",
            "if (has_filter_func || (has_prepare && can_store_error_stack(error_obj))) { /*",
        ),
    ),
    in_engine(
        "line of a stop",
        "A stop is noticed after a jump, and a frame's line is that of the byte before its "
        "position.",
        after("unlikely(js_poll_interrupts(ctx))", " && ++pc", 7),
    ),
    in_engine(
        "lines of errors",
        "QuickJS would blame an earlier line for an error in these places.",
        *(
            after(f"\n    case TOK_{loop}:\n        {{", " emit_source_loc(s);")
            for loop in ("WHILE", "FOR", "DO")
        ),
        before(
            "emit_op(s, OP_get_field);\n                    emit_atom(s, s->token.u.ident.atom);",
            "emit_source_loc(s); ",
        ),
        at_start(
            "bool allow_initializer,\n                                          bool export_flag)",
            "emit_source_loc(s);",
        ),
    ),
    in_engine(
        "source positions",
        "Errors in translated code must point into the source that the user wrote.",
        before("fun_obj = js_create_function(ctx, fd);", "compiling.parser = s; "),
        at_start("void compute_pc2line_info(JSFunctionDef *s)", "take_source_positions(s);"),
        replace(
            "build_backtrace(ctx, ctx->rt->current_exception, JS_UNDEFINED, s->filename,\n"
            "                    s->token.line_num, err_col_num,",
            "int line = s->token.line_num; find_source_position(s, &line, &err_col_num);\n"
            "build_backtrace(ctx, ctx->rt->current_exception, JS_UNDEFINED, s->filename,"
            " line, err_col_num,",
        ),
    ),
    in_engine(
        "deep JSON",
        "The check for cycles takes time with the square of the depth.",
        after(
            "prop = JS_UNDEFINED;\n\n    if (js_check_stack_overflow(ctx->rt, 0)",
            " || JS_VALUE_GET_OBJ(jsc->stack)->u.array.count > 5000",
        ),
    ),
    in_engine(
        "stack overflows",
        "Runaway recursion must raise a RangeError here too.",
        before(
            "/* in case the function expects one argument */",
            "if (js_check_stack_overflow(ctx->rt, 0)) { JS_ThrowStackOverflow(ctx); goto fail; }\n",
        ),
        after(
            "if (!re_bytecode_buf) {\n",
            'if (!strcmp(error_msg, "stack overflow")) return JS_ThrowStackOverflow(ctx);\n',
        ),
    ),
    in_engine(
        "scripts",
        "The runs of a sandbox share their globals, and each may await, return, read "
        "import.meta and declare a name again.",
        replace(
            "/* XXX: should handle JS_PROP_TMASK properties */",
            "if (unlikely(prs->flags & JS_PROP_TMASK)) return js_dup(*pr->u.var_ref->pvalue);",
        ),
        after("bool is_module; /* parsing a module */", "\n    struct script_source *script;"),
        after(
            "s->is_module = (m != NULL);",
            " s->script = flags & EVAL_FLAG_SCRIPT ? &compiling : NULL;",
        ),
        after(
            "m->has_tla = fd->has_await;", "\n    if (s->script) s->script->awaits = fd->has_await;"
        ),
        replace(
            "if (js_parse_source_element(s))\n            return -1;",
            "if (parse_top_level(s)) return -1;",
        ),
        replace(
            'if (s->cur_func->is_eval) {\n            js_parse_error(s, "return not',
            'if (s->cur_func->is_eval && !s->script) {\n            js_parse_error(s, "return not',
        ),
        replace(
            'if (!s->is_module)\n                return js_parse_error(s, "import.meta',
            "if (!s->is_module && !s->script)\n"
            '                return js_parse_error(s, "import.meta',
        ),
        replace(
            'JS_ThrowTypeError(ctx, "import.meta not supported in this context");',
            "return guest_import_meta(ctx);",
        ),
        # A script that awaits wraps its last value. This key tells that from what `return` gave.
        replace(
            "emit_op(s, OP_put_field);\n                emit_atom(s, JS_ATOM_value);",
            "emit_op(s, OP_put_field); emit_atom(s, s->script ? JS_ATOM__ret_ : JS_ATOM_value);",
            2,
        ),
        at_start(
            "JS_CheckDefineGlobalVar(JSContext *ctx, JSAtom prop, int flags)",
            "if (is_script_frame(ctx)) return redeclare(ctx, prop, flags);",
        ),
    ),
    in_engine(
        "new modules",
        "src/engine/modules.h keeps track of what is loaded.",
        after("list_add_tail(&m->link, &ctx->loaded_modules);", " note_new_module();"),
    ),
    in_engine(
        "failed imports",
        "Others of its cycle may point to a module whose import has failed. The sweep frees it.",
        replace(
            "unresolved dependencies */\n    if (m)\n        js_free_module_def(ctx, m);",
            "*/ if (m) forget_module(ctx, m);",
        ),
    ),
    in_engine(
        "foreign modules",
        "CommonJS runs in its turn among the imports. See src/engine/foreign.h.",
        after("JSModuleInitFunc *init_func;", " bool is_open;"),
        before(
            "me = find_export_entry(ctx, m, export_name);\n    if (me) {",
            "if (add_foreign_export(ctx, m, export_name) < 0) return JS_RESOLVE_RES_EXCEPTION;\n",
        ),
        at_start(
            "js_build_module_ns(JSContext *ctx, JSModuleDef *m)",
            "if (m->status == JS_MODULE_STATUS_EVALUATED && close_foreign(ctx, m) < 0)"
            " return JS_EXCEPTION;",
        ),
        replace(
            "if (js_resolve_module(ctx, m1) < 0)\n            return -1;\n    }\n    return 0;",
            "if (js_resolve_module(ctx, m1) < 0) return -1; } return close_star_sources(ctx, m);",
        ),
    ),
    in_engine(
        "V8's Math",
        "Packages' tests compare results to the last digit. See src/engine/math.h.",
        *(replace(f"{{ return {name}(d); }}", f"{{ return v8_{name}(d); }}") for name in MATH),
        replace("{ return atan2(a, b); }", "{ return v8_atan2(a, b); }"),
        replace("d = pow(a, b);", "d = v8_pow(a, b);"),
        replace('"hypot", 2, js_math_hypot', '"hypot", 2, v8_hypot'),
    ),
    in_engine(
        "native functions as text",
        "Programs compare it with V8's, which is one line.",
        replace(r'"() {\n    [native code]\n}"', '"() { [native code] }"'),
    ),
    in_engine(
        "import assertions",
        "node 20 takes `assert` as well as `with`.",
        replace("s->token.val != TOK_WITH)\n        return 0;", "!starts_attributes(s)) return 0;"),
    ),
    in_engine(
        "V8's sort",
        "The order of ties shows when a comparator never returns 0. See src/engine/sort.h.",
        replace("return (ap->pos > bp->pos) - (ap->pos < bp->pos);", "return 0;"),
        replace(
            "rqsort(array, pos, sizeof(*array), js_array_cmp_generic,", "sort_slots(array, pos,"
        ),
        replace("cmp = (a_idx > b_idx) - (a_idx < b_idx);", ""),
        replace(
            "rqsort(array_idx, len, sizeof(array_idx[0]),\n                   js_TA_cmp_generic,",
            "sort_indices(array_idx, len,",
        ),
    ),
    in_engine(
        "V8's dates",
        "Programs use Date.parse to read odd dates, and to tell dates from other text.",
        before("JSValue s, rv;\n    int fields[9];", "return parse_date(ctx, argv[0]);\n"),
    ),
    in_engine(
        "latest match",
        "Old programs read RegExp.$1. See src/engine/matches.h.",
        replace(
            "if (rc != 1) {\n        if (rc >= 0) {",
            "if (rc == 1) note_match(ctx, str, capture, capture_count);\n"
            "if (rc != 1) { if (rc >= 0) {",
        ),
        before(
            "last_index = end;\n        if (next_src_pos < start) {",
            "note_match(ctx, str, capture, lre_get_capture_count(re_bytecode));\n",
        ),
        after(
            'JS_CFUNC_DEF("escape", 1, js_regexp_escape ),',
            "".join(
                f'JS_CGETSET_MAGIC_DEF("{name}", get_match_part, ignore_match_part, {part}),'
                for part, names in MATCH_PARTS.items()
                for name in names.split()
            ),
        ),
    ),
    in_engine(
        "large BigInts",
        "V8 allows 2^30 bits.",
        replace("JS_BIGINT_MAX_SIZE ((1024 * 1024) /", "JS_BIGINT_MAX_SIZE ((1 << 30) /"),
        replace("(n_digits * 27 + 7) / 8", "(n_digits * 27LL + 7) / 8"),
        replace(
            "n_digits1 > JS_BIGINT_MAX_SIZE * JS_LIMB_BITS",
            "n_digits1 > JS_BIGINT_MAX_SIZE * JS_LIMB_BITS / 4",
        ),
    ),
    in_engine(
        "indexed declarations",
        "Searching a list for each name takes time with the square of their number. Our index "
        "takes the place of QuickJS's own index of variables.",
        after("    int global_var_count;", " struct name_index global_index, variable_index;"),
        after("js_free(ctx, fd->global_vars);", " js_free(ctx, fd->global_index.entries);"),
        after(
            "js_free(ctx, s->global_vars);",
            " js_free(ctx, s->global_index.entries); s->global_index = (struct name_index){0};",
        ),
        at_start(
            "*find_global_var(JSFunctionDef *fd, JSAtom name)",
            "int at; if (find_indexed_global(&at, fd, name))"
            " return at < 0 ? NULL : &fd->global_vars[at];",
        ),
        at_start("update_var_htab(JSContext *ctx, JSFunctionDef *fd)", "return 0;"),
        replace("js_free(ctx, fd->vars_htab);", "js_free(ctx, fd->variable_index.entries);", 2),
        at_start(
            "int find_var(JSContext *ctx, JSFunctionDef *fd, JSAtom name)",
            "int at; if (find_indexed_variable(&at, fd, name))"
            " return at < 0 ? find_arg(ctx, fd, name) : at;",
        ),
        at_start(
            "find_var_in_child_scope(JSContext *ctx, JSFunctionDef *fd,\n"
            "                                   JSAtom name, int scope_level)",
            "int at; if (find_indexed_variable(&at, fd, name) && at < 0) return -1;",
        ),
    ),
]
