"""Edits of QuickJS for speed alone. What they call is in src/quick/ and src/regexp.c."""

from builder.edits import Change, Edit, after, before, replace

from .patches import at_start, in_engine


def _try_first(signature: str, attempt: str) -> Change:
    return at_start(signature, f"RETURN_UNLESS_DECLINED({attempt});")


def _method(name: str, *, magic: str = "") -> str:
    """The end of a built-in method's signature, as QuickJS lays it out."""
    indent = " " * len(f"static JSValue {name}(")
    rest = f", int {magic})" if magic else ")"
    return (
        f"{name}(JSContext *ctx, JSValueConst this_val,\n{indent}int argc, JSValueConst *argv{rest}"
    )


# A jump is skipped while a stop is asked for, since that is where a stop is noticed.
_COMPARISON = """\
int holds = compare_simply(ctx, opcode, op1, op2);
if (likely(holds >= 0)) {
    sp -= 2;
    if (*pc == OP_if_false8 && !engine_attention.any) pc += holds ? 2 : 1 + (int8_t)pc[1];
    else if (*pc == OP_if_false && !engine_attention.any)
        pc += holds ? 5 : 1 + (int32_t)get_u32(pc + 1);
    else *sp++ = js_bool(holds);
    BREAK;
}
""".replace("\n", " ")

_STEPS = [
    after("op2 = sp[-1];                                   ", _COMPARISON),
    replace("res = JS_ToBoolFree(ctx, op1);", "res = truth_of(ctx, op1);", 5),
    replace(
        "if (js_binary_logic_slow(ctx, sp, opcode))",
        "if (!combine_bits(sp, opcode) && js_binary_logic_slow(ctx, sp, opcode))",
        5,
    ),
    replace("if (js_shr_slow(ctx, sp))", "if (!combine_bits(sp, OP_shr) && js_shr_slow(ctx, sp))"),
    before(
        "{\n                    goto binary_arith_slow;\n                }\n            }\n"
        "            BREAK;\n        CASE(OP_pow):",
        "if (divide_numbers(sp)) sp--; else ",
    ),
    after("CASE(OP_get_length):", " if (replace_with_length(ctx, &sp[-1])) BREAK;"),
    replace(
        "pc += 4;\n\n                obj = sp[-1];\n"
        "                if (likely(JS_VALUE_GET_TAG(obj) == JS_TAG_OBJECT)) {\n"
        "                    p = JS_VALUE_GET_OBJ(obj);",
        "pc += 4; obj = sp[-1]; if (likely(p = first_holder(ctx, obj, atom))) {",
        2,
    ),
    replace(
        "(unlikely(p->is_exotic)) {\n                            /* XXX: should avoid the slow",
        "(p->is_exotic && (p->class_id != JS_CLASS_ARRAY || __JS_AtomIsTaggedInt(atom))) { /*",
        2,
    ),
    replace("JS_GetPropertyValue(ctx, sp[-2], sp[-1]);", "get_item(ctx, sp[-2], sp[-1]);", 2),
    after(
        "p = JS_VALUE_GET_OBJ(sp[-3]);",
        " if (put_number(p, idx, val)) { JS_FreeValue(ctx, sp[-3]); sp -= 3; BREAK; }",
    ),
    replace(
        "JS_CallInternal(ctx, call_argv[-1], call_argv[-2],\n"
        "                                          JS_UNDEFINED, call_argc,\n"
        "                                          vc(call_argv), 0);",
        "call_any(ctx, call_argv[-1], call_argv[-2], call_argc, call_argv);",
    ),
    *(
        before(f"{name}(JSContext *ctx, ", "inline __attribute__((always_inline)) ")
        for name in ("JSValue JS_GetGlobalVar", "bool js_get_fast_array_element")
    ),
    replace("*sp++ = JS_AtomToValue(ctx, get_u32(pc));", "*sp++ = literal(ctx, get_u32(pc));"),
    replace("d = v8_pow(a, b);", "d = b == 2 ? a * a : v8_pow(a, b);"),
]

_FUSE = """
        if (fuse_checked_store(&cc, pos, &bc_out, s, line_num, col_num)) {
            pos_next = cc.pos;
            continue;
        }"""

_REPEAT = """\
case REOP_repeat: {
    const repeat *loop = (const repeat *)(pc - 1);
    const uint8_t *earliest;
    if (!(cptr = start_repeat(s, loop, cptr, &earliest))) goto no_match;
    pc += loop->length - 1;
    if (!loop->is_lazy && cptr == earliest) break;
    CHECK_STACK_SPACE(6);
    if (!loop->is_lazy) PUSH_STATE(pc, earliest, RE_EXEC_STATE_SPLIT);
    PUSH_STATE(loop, cptr, RE_EXEC_STATE_REPEAT);
    break;
}
"""

_RETRY = """\
if (type == RE_EXEC_STATE_REPEAT) {
    const repeat *loop = (const repeat *)pc;
    if (!(cptr = retry_repeat(s, loop, cptr, loop->is_lazy ? NULL : sp[-2].ptr))) continue;
    PUSH_STATE(loop, cptr, RE_EXEC_STATE_REPEAT);
    pc += loop->length;
}
"""

_PUSH_STATE = """\
#define PUSH_STATE(code, place, kind) (sp[0].ptr = (uint8_t *)(code), \
sp[1].ptr = (uint8_t *)(place), \
sp[2].bp.val = bp - s->stack_buf, sp[2].bp.type = kind, bp = sp += 3)
"""

EDITS = [
    in_engine(
        "short ways",
        "The edits below call what this declares.",
        before(
            "static void JS_FreeAtomStruct(JSRuntime *rt, JSAtomStruct *p);",
            '#include "quick/quick.h"\n',
        ),
    ),
    in_engine(
        "inlined release",
        "Releasing a value is the commonest step of the interpreter.",
        after(
            "void JS_FreeValue(JSContext *ctx, JSValue v)\n{\n    JS_FreeValueRT(ctx->rt, v);\n}",
            "\n#define JS_FreeValue(ctx, v) release_value(ctx, v)",
        ),
    ),
    in_engine(
        "reused blocks",
        "A loop that makes and drops a block would otherwise make and drop its page of blocks too.",
        at_start(
            "void *js_malloc_rt(JSRuntime *rt, size_t size)",
            "void *reused = reuse_block(rt, size); if (likely(reused)) return reused;",
        ),
        at_start("void js_free_rt(JSRuntime *rt, void *ptr)", "if (keep_block(rt, ptr)) return;"),
    ),
    in_engine(
        "kept shapes",
        "Objects are made a property at a time. See src/quick/objects.h.",
        replace(
            "*add_property(JSContext *ctx,\n"
            "                                JSObject *p, JSAtom prop, int prop_flags)\n{",
            "*add_property_slowly(JSContext *ctx, JSObject *p, JSAtom prop, int prop_flags) {",
        ),
        replace(
            "return JS_EXCEPTION;\n    }\n"
            "    return JS_NewObjectFromShape(ctx, sh, class_id, NULL);",
            "return JS_EXCEPTION;\nkeep_empty_shape(ctx->rt, sh); }\n"
            "return JS_NewObjectFromShape(ctx, sh, class_id, NULL);",
        ),
        at_start("void JS_RunGC(JSRuntime *rt)", "forget_transitions(rt);"),
        replace(
            "max_int(count, sh->prop_size * 3 / 2);", "max_int(count, (sh->prop_size + 1) * 3 / 2);"
        ),
    ),
    in_engine(
        "new properties",
        "Literals and built-in functions define each property and item by the general rules.",
        before(
            "return JS_DefineProperty(ctx, this_obj, prop, val, JS_UNDEFINED, JS_UNDEFINED,\n",
            "if (is_new_property(this_obj, prop, flags))"
            " return define_new(ctx, this_obj, prop, js_dup(val), flags);\n",
        ),
        after(
            "JSAtom atom;\n    uint32_t tag;\n    tag = JS_VALUE_GET_TAG(val);\n",
            "if (tag == JS_TAG_STRING)"
            " return JS_NewAtomStr(ctx, JS_VALUE_GET_STRING(js_dup(val)));\n"
            "if (JS_TAG_IS_FLOAT64(tag))"
            " tag = JS_VALUE_GET_TAG(val = js_number(JS_VALUE_GET_FLOAT64(val)));\n",
        ),
        _try_first("int flags, int kind)", "list_record(ctx, obj1, flags, kind)"),
    ),
    in_engine("simple steps", "See src/quick/steps.h.", *_STEPS),
    in_engine(
        "steps of a let",
        "Nearly every counter is one.",
        before(
            "\n        switch(op) {\n        case OP_source_loc:\n            /* line number info",
            _FUSE,
        ),
        *(
            after(
                f"{name}_loc_slow:\n",
                "if (JS_IsUninitialized(op1)) {"
                " JS_ThrowReferenceErrorUninitialized2(ctx, b, idx, false); goto exception; }\n",
            )
            for name in ("inc", "dec")
        ),
    ),
    in_engine(
        "unused values of statements",
        "Each statement at the top level stores its value, also in a loop.",
        before(
            "if (has_using_be) {\n        int label_catch = fd->scopes[fd->body_scope]",
            "drop_early_values(fd);\n",
        ),
    ),
    in_engine(
        "every opcode",
        "With a case for each byte, the jump to an instruction needs no check.",
        replace(
            "CASE(OP_invalid):\n        DEFAULT:",
            "DEFAULT: __builtin_unreachable(); case OP_COUNT ... 254: abort();\n"
            "case 255: __builtin_trap(); CASE(OP_invalid):",
        ),
    ),
    in_engine(
        "loops over arrays",
        "They need no iterator. `yield*`, which drops the mark of a loop, does.",
        after(
            "CASE(OP_for_of_start):",
            " if (*pc != OP_drop && start_array_loop(ctx, sp))"
            " { sp++; *sp++ = JS_NewCatchOffset(ctx, 0); BREAK; }",
        ),
        replace(
            "if (js_for_of_next(ctx, sp, offset))",
            "if (is_array_loop(sp + offset) ? step_array_loop(ctx, sp + offset, sp)"
            " : js_for_of_next(ctx, sp, offset))",
        ),
        after(
            "JSValue method, ret, ex_obj;\n    int res;\n",
            "if (is_array_loop(&enum_obj)) return -is_exception_pending;\n",
        ),
    ),
    in_engine(
        "dense arrays",
        "Their methods would go through properties. `splice` and `unshift` would leave a hole for "
        "a moment, after which an array is a hash table for good.",
        before(
            "if (p->class_id == JS_CLASS_ARRAY ||\n"
            "                    p->class_id == JS_CLASS_ARGUMENTS ||",
            "if (p->class_id == JS_CLASS_ARRAY && idx + 1 == p->u.array.count) {"
            " JS_FreeValue(ctx, p->u.array.u.values[--p->u.array.count]); return true; }\n",
        ),
        after(
            "int64_t from_pos, int64_t count, int dir)\n{\n",
            "if (dir < 0 && lengthen(ctx, obj, to_pos + count) < 0) return -1;\n",
        ),
        replace("old_size + old_size/2;", "old_size ? old_size + old_size / 2 + 3 : 0;"),
        _try_first("JSValueConst len_val)", "new_array_like(ctx, obj, len_val)"),
        _try_first(_method("js_array_pop", magic="shift"), "pop_item(this_val, shift)"),
        before(
            "    len_val = JS_GetProperty(ctx, obj, JS_ATOM_length);\n"
            "    if (JS_IsException(len_val)) {\n        *pres = 0;\n        return -1;\n    }\n",
            "if (as_dense_array(obj))"
            " { *pres = JS_VALUE_GET_OBJ(obj)->u.array.count; return 0; }\n",
            2,
        ),
        after(
            "l = min_int64(l, to + 1);\n",
            "if (to > from) move_items(ctx, p->u.array.u.values, to - l + 1, from - l + 1, l);"
            " else\n",
        ),
        after(
            "l = min_int64(l, len - to);\n",
            "if (to < from) move_items(ctx, p->u.array.u.values, to, from, l); else\n",
        ),
        after(
            "prop_flags = JS_PROP_C_W_E | JS_PROP_THROW;\n",
            "if (expand_fast_array(ctx, JS_VALUE_GET_OBJ(obj), capture_count)) goto fail;\n",
        ),
    ),
    in_engine(
        "growing strings",
        "`text += more` would copy the text each time. See src/quick/strings.h.",
        after(
            "add_slow_case:\n                    sf->cur_pc = pc;\n",
            "if (JS_VALUE_GET_TAG(op1) == JS_TAG_STRING && !JS_IsObject(op2)) {\n"
            "sp[-2] = append_string(ctx, op1, op2, count_doomed(ctx, pc, sp, var_buf, var_refs));\n"
            "if (JS_IsException((--sp)[-1])) goto exception;\nBREAK; }\n",
        ),
        replace(
            "JS_ConcatString(ctx, js_dup(*pv), op1)", "append_string(ctx, js_dup(*pv), op1, 1)"
        ),
        _try_first(_method("js_string_concat"), "join_template(ctx, this_val, argc, argv)"),
    ),
    in_engine(
        "letters",
        "Programs walk through text a character at a time.",
        at_start(
            "js_new_string_char(JSContext *ctx, uint16_t c)",
            "if (c < countof(letters) && letters[c]) return js_dup(letters[c]);",
        ),
        before(
            "if (len > (JS_STRING_SLICE_LEN_MAX >> p->is_wide_char)) {",
            "if (len == 1) return js_new_string_char(ctx, string_get(p, start));\n",
        ),
        replace(
            "for (pos = 0; pos < len; pos++) {\n            count +=",
            "for (pos = skip_ascii(src, len); pos < len; pos++) { count +=",
        ),
        _try_first(
            "JSValueConst *argv, int to_lower)", "change_ascii_case(ctx, this_val, to_lower)"
        ),
    ),
    in_engine(
        "searching strings",
        "indexOf and includes would try each position in turn. See src/quick/search.h.",
        at_start(
            "string_indexof_char(JSString *p, int c, int from)",
            "from = skip_to_character(p, c, from);",
        ),
        replace(
            "if (len >= v_len && inc * (stop - start) >= 0) {",
            "if (!lastIndexOf) ret = string_indexof(p, p1, start);\n"
            "else if (start >= 0 && len >= v_len) {",
        ),
        replace(
            "if (start >= 0 && start <= stop) {",
            "if (magic == 0) ret = string_indexof(p, p1, start) >= 0;\n"
            "else if (start >= 0 && start <= stop) {",
        ),
    ),
    in_engine(
        "hashes of keys",
        "Small integers and addresses differ little in the bits that pick a Map's bucket. A record "
        "that keeps its hash spares a look at each key in the bucket.",
        replace(
            "(u.u32[0] ^ u.u32[1]) * 3163;", "(u.u64 ^ u.u64 >> 32) * 0x9e3779b97f4a7c15 >> 32;"
        ),
        replace("GET_PTR(key) * 3163;", "GET_PTR(key) * 0x9e3779b97f4a7c15ull >> 32;"),
        after("    struct list_head hash_link;", " uint32_t hash;"),
        replace(
            "h = map_hash_key(ctx, key) & (s->hash_size - 1);\n    list_for_each(",
            "uint32_t hash = map_hash_key(ctx, key); h = hash & (s->hash_size - 1); list_for_each(",
        ),
        replace(
            "if (js_same_value_zero(ctx, mr->key, key))",
            "if (mr->hash == hash && (mr->key == key || js_same_value_zero(ctx, mr->key, key)))",
        ),
        replace("h = map_hash_key(ctx, key) &", "h = (mr->hash = map_hash_key(ctx, key)) &"),
        replace("h = map_hash_key(ctx, mr->key) &", "h = mr->hash &"),
        replace("threshold = new_hash_size * 2;", "threshold = new_hash_size;"),
    ),
    in_engine(
        "short numbers",
        "See src/quick/numbers.h.",
        replace(
            "js_float64(strtod((const char *)p_start, NULL))",
            "js_number(parse_decimal((const char *)p_start, 10, 0))",
        ),
        replace(
            "js_atod(buf, NULL, radix, is_float ? 0 : JS_ATOD_INT_ONLY,\n"
            "                        &atod_mem);",
            "parse_decimal(buf, radix, is_float ? 0 : JS_ATOD_INT_ONLY);",
        ),
        _try_first(
            "double d, int radix, int n_digits, int flags)",
            "format_decimal(ctx, d, radix, n_digits, flags)",
        ),
        replace("mn = fmod(m, 12);", "mn = remainder_of(m, 12);"),
        before(
            "y = fields[0];\n    mon = fields[1];",
            "if (fmt == 2) RETURN_UNLESS_DECLINED(format_iso_date(ctx, fields));\n",
        ),
    ),
    in_engine(
        "plain JSON",
        "See src/quick/json.h.",
        before(
            "if (JS_IsObject(val)) {\n        p = JS_VALUE_GET_OBJ(val);\n"
            "        cl = p->class_id;",
            "if (write_plain_json(jsc, val, indent))"
            " { JS_FreeValue(ctx, val); return jsc->b->error_status; }\n",
        ),
    ),
    in_engine(
        "unchanged patterns",
        "See src/quick/patterns.h.",
        replace(
            "bc = js_compile_regexp(ctx, pattern, flags);\n    if (JS_IsException(bc))\n"
            "        goto fail;\n    JS_FreeValue(ctx, flags);",
            "bc = compile_pattern(ctx, pattern, flags); if (JS_IsException(bc)) goto fail;"
            " JS_FreeValue(ctx, flags);",
        ),
        _try_first(_method("js_regexp_test"), "test_pattern(ctx, this_val, argv[0])"),
        _try_first(_method("js_regexp_Symbol_match"), "match_pattern(ctx, this_val, argv[0])"),
        before(
            "// [Symbol.split](", "RETURN_UNLESS_DECLINED(split_by_pattern(ctx, this_val, argv));"
        ),
        before(
            "// [Symbol.replace](", "RETURN_UNLESS_DECLINED(replace_pattern(ctx, this_val, argv));"
        ),
    ),
    Edit(
        "loops over one character",
        "See src/regexp.c. One step of a match can now be long, so each looks for a stop.",
        {
            "libregexp-opcode.h": [before("#endif /* DEF */", "DEF(repeat, sizeof(repeat))\n")],
            "libregexp.c": [
                before(
                    "{\n                bool need_capture_init, add_zero_advance_check;",
                    "if (!emit_repeat(s, last_atom_start, quant_min, quant_max, greedy)) ",
                ),
                before(
                    "        default:\n            /* safe behavior",
                    "case REOP_repeat: if (((const repeat *)(bc_buf + pos))->least > 0) break;\n",
                ),
                replace(
                    "re_emit_op_u32(s, REOP_split_goto_first, 1 + 5);\n"
                    "        re_emit_op(s, REOP_any);\n"
                    "        re_emit_op_u32(s, REOP_goto, -(5 + 1 + 5));",
                    "re_emit_op(s, REOP_any); emit_repeat(s, RE_HEADER_LEN, 0, INT32_MAX, false);",
                ),
                before(
                    "register_count = compute_register_count(",
                    "find_followers(s->byte_code.buf + RE_HEADER_LEN,"
                    " s->byte_code.buf + s->byte_code.size, s->is_unicode);\n",
                ),
                after("RE_EXEC_STATE_NEGATIVE_LOOKAHEAD,\n", "RE_EXEC_STATE_REPEAT,\n"),
                before("#define CHECK_STACK_SPACE(n)", _PUSH_STATE),
                before("case REOP_lookahead_match:\n            /* pop all", _REPEAT),
                before("if (type != RE_EXEC_STATE_LOOKAHEAD)", _RETRY),
                replace("unlikely(--s->interrupt_counter <= 0)", "unlikely(engine_attention.any)"),
            ],
        },
    ),
]
