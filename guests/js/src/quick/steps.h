/* Instructions on the values for which QuickJS would leave its loop. `top` is the stack pointer. */

ALWAYS_INLINE JSValue call_any(JSContext *ctx, JSValueConst function, JSValueConst self, int count,
                               JSValueConst *arguments) {
    JSObject *callee = object_or_null(function);
    if (!callee || callee->class_id != JS_CLASS_C_FUNCTION || engine_stop)
        return JS_CallInternal(ctx, function, self, JS_UNDEFINED, count, arguments, 0);
    double number;
    if (callee->u.cfunc.cproto == JS_CFUNC_f_f && count == 1 &&
        js_arith_to_float64(arguments[0], &number))
        return js_number(callee->u.cfunc.c_function.f_f(number));
    return js_call_c_function(ctx, function, self, count, arguments, 0);
}

ALWAYS_INLINE bool are_equal_strings(JSString *a, JSString *b) {
    return a == b ||
           (a->len == b->len &&
            (a->atom_type != JS_ATOM_TYPE_STRING || b->atom_type != JS_ATOM_TYPE_STRING) &&
            js_string_eq(a, b));
}

#define COMPARE(op, a, b)                                 \
    ((op) == OP_lt                           ? (a) < (b)  \
     : (op) == OP_lte                        ? (a) <= (b) \
     : (op) == OP_gt                         ? (a) > (b)  \
     : (op) == OP_gte                        ? (a) >= (b) \
     : (op) == OP_eq || (op) == OP_strict_eq ? (a) == (b) \
                                             : (a) != (b))

/* Takes the values and gives 0 or 1, or declines with -1. */
ALWAYS_INLINE int compare_simply(JSContext *ctx, int op, JSValue a, JSValue b) {
    if (likely(JS_VALUE_IS_BOTH_INT(a, b)))
        return COMPARE(op, JS_VALUE_GET_INT(a), JS_VALUE_GET_INT(b));
    double x, y;
    if (js_arith_to_float64(a, &x) && js_arith_to_float64(b, &y))
        return COMPARE(op, x, y);
    bool is_strict = op == OP_strict_eq || op == OP_strict_neq, are_equal;
    if (!is_strict && op != OP_eq && op != OP_neq)
        return -1;
    if (JS_VALUE_GET_TAG(a) == JS_TAG_STRING && JS_VALUE_GET_TAG(b) == JS_TAG_STRING)
        are_equal = are_equal_strings(JS_VALUE_GET_STRING(a), JS_VALUE_GET_STRING(b));
    else if (is_strict && (JS_IsObject(b) || JS_IsUndefined(b) || JS_IsNull(b)))
        are_equal = a == b;
    else
        return -1;
    JS_FreeValue(ctx, a);
    JS_FreeValue(ctx, b);
    return COMPARE(op, are_equal, true);
}

/* A result of `>>> 0` or of a product is often a double. */
ALWAYS_INLINE bool combine_bits(JSValue *top, int op) {
    double x, y;
    if (!js_arith_to_float64(top[-2], &x) || !js_arith_to_float64(top[-1], &y) ||
        !(fabs(x) + fabs(y) < 0x1p63))
        return false;
    uint32_t a = (int64_t)x, b = (int64_t)y;
    top[-2] = op == OP_shr   ? js_uint32(a >> b % 32)
              : op == OP_sar ? js_int32((int32_t)a >> b % 32)
              : op == OP_shl ? js_int32((int32_t)(a << b % 32))
                             : js_int32((int32_t)(op == OP_and  ? a & b
                                                  : op == OP_or ? a | b
                                                                : a ^ b));
    return true;
}

/* The remainder is an int if it can be, since it is likely to be an index. */
ALWAYS_INLINE bool divide_numbers(JSValue *top) {
    double a, b;
    if (!js_arith_to_float64(top[-2], &a) || !js_arith_to_float64(top[-1], &b))
        return false;
    top[-2] = js_number(remainder_of(a, b));
    return true;
}

/* Takes the value. */
ALWAYS_INLINE int truth_of(JSContext *ctx, JSValue value) {
    if (!JS_IsObject(value))
        return JS_ToBoolFree(ctx, value);
    JS_FreeValue(ctx, value);
    return true;
}

/* The first object in which to look for a name, or NULL to take the long way. */
ALWAYS_INLINE JSObject *first_holder(JSContext *ctx, JSValueConst value, JSAtom name) {
    if (likely(JS_IsObject(value))) {
        __builtin_assume(JS_VALUE_GET_OBJ(value) != NULL);
        return JS_VALUE_GET_OBJ(value);
    }
    bool is_inherited = JS_IsString(value) && name != JS_ATOM_length && !__JS_AtomIsTaggedInt(name);
    return is_inherited ? JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_STRING]) : NULL;
}

static no_inline bool has_usual_length(JSContext *ctx, JSObject *typed_array) {
    return !find_own_property1(typed_array, JS_ATOM_length) &&
           IS_BUILT_IN(ctx, peek(typed_array->shape->proto, JS_ATOM_length, JS_PROP_GETSET),
                       js_typed_array_get_length, 0);
}

ALWAYS_INLINE bool replace_with_length(JSContext *ctx, JSValue *slot) {
    JSObject *object = object_or_null(*slot);
    JSValue length;
    if (object && object->class_id == JS_CLASS_ARRAY)
        length = object->prop[0].u.value;
    else if (JS_VALUE_GET_TAG(*slot) == JS_TAG_STRING)
        length = js_int32(JS_VALUE_GET_STRING(*slot)->len);
    else if (object && is_typed_array(object->class_id) && has_usual_length(ctx, object))
        length = js_int32((int32_t)object->u.array.count);
    else
        return false;
    set_value(ctx, slot, length);
    return true;
}

/* Takes the key. */
ALWAYS_INLINE JSValue get_item(JSContext *ctx, JSValueConst holder, JSValue key) {
    if (JS_VALUE_GET_TAG(holder) == JS_TAG_STRING && JS_VALUE_GET_TAG(key) == JS_TAG_INT &&
        (uint32_t)JS_VALUE_GET_INT(key) < JS_VALUE_GET_STRING(holder)->len)
        return js_new_string_char(ctx,
                                  string_get(JS_VALUE_GET_STRING(holder), JS_VALUE_GET_INT(key)));
    JSString *text = JS_VALUE_GET_STRING(key);
    bool is_atom = JS_VALUE_GET_TAG(key) == JS_TAG_STRING && text->atom_type == JS_ATOM_TYPE_STRING;
    if (JS_IsObject(holder) && (is_atom || key <= JS_ATOM_MAX_INT)) {
        JSAtom name = is_atom ? js_get_atom_index(ctx->rt, text) : __JS_AtomFromUInt32(key);
        JSProperty *slot;
        JSShapeProperty *found = find_own_property(&slot, JS_VALUE_GET_OBJ(holder), name);
        if (found && !(found->flags & JS_PROP_TMASK)) {
            JS_FreeValue(ctx, key);
            return js_dup(slot->u.value);
        }
    }
    return JS_GetPropertyValue(ctx, holder, key);
}

ALWAYS_INLINE JSValue literal(JSContext *ctx, JSAtom text) {
    JSString *string = ctx->rt->atom_array[__JS_AtomIsTaggedInt(text) ? JS_ATOM_NULL : text];
    return string->atom_type == JS_ATOM_TYPE_STRING ? js_dup(JS_MKPTR(JS_TAG_STRING, string))
                                                    : JS_AtomToValue(ctx, text);
}

ALWAYS_INLINE bool put_number(JSObject *array, uint32_t index, JSValueConst value) {
    if (!is_typed_array(array->class_id) || index >= array->u.array.count ||
        typed_array_is_immutable(array))
        return false;
    if (array->class_id == JS_CLASS_FLOAT64_ARRAY)
        return js_arith_to_float64(value, &array->u.array.u.double_ptr[index]);
    if (JS_VALUE_GET_TAG(value) != JS_TAG_INT)
        return false;
    if (array->class_id == JS_CLASS_UINT8_ARRAY)
        array->u.array.u.uint8_ptr[index] = JS_VALUE_GET_INT(value);
    else if (array->class_id == JS_CLASS_INT32_ARRAY || array->class_id == JS_CLASS_UINT32_ARRAY)
        array->u.array.u.int32_ptr[index] = JS_VALUE_GET_INT(value);
    else
        return false;
    return true;
}

/* ---- What an addition's result is about to replace. */

static JSValue *writable_slot(JSValueConst holder, JSAtom name) {
    JSProperty *slot;
    JSShapeProperty *found =
        JS_IsObject(holder) ? find_own_property(&slot, JS_VALUE_GET_OBJ(holder), name) : NULL;
    int kind = found ? found->flags & (JS_PROP_TMASK | JS_PROP_WRITABLE) : 0;
    return kind == JS_PROP_WRITABLE ? &slot->u.value : NULL;
}

/* The local variable that an instruction sets, or NULL. */
static JSValue *local_set_by(const uint8_t *pc, JSValue *locals) {
    if (*pc >= OP_put_loc0 && *pc <= OP_set_loc3)
        return &locals[(*pc - OP_put_loc0) % 4];
    if (*pc == OP_put_loc8 || *pc == OP_set_loc8)
        return &locals[pc[1]];
    return *pc == OP_put_loc_check ? &locals[get_u16(pc + 1)] : NULL;
}

/* How many references to the left operand the next two instructions replace. The second is for the
 * value of a script's latest statement. */
static int count_doomed(JSContext *ctx, const uint8_t *pc, JSValue *top, JSValue *locals,
                        JSVarRef **captured) {
    pc += *pc == OP_dup || (*pc == OP_insert2 && pc[1] == OP_put_field);
    JSValue *first = local_set_by(pc, locals);
    if (*pc == OP_put_var_ref_check || *pc == OP_put_var_ref)
        first = captured[get_u16(pc + 1)]->pvalue;
    else if (*pc == OP_put_field)
        first = writable_slot(top[-3], get_u32(pc + 1));
    else if (*pc == OP_put_var)
        first =
            writable_slot(find_own_property1(JS_VALUE_GET_OBJ(ctx->global_var_obj), get_u32(pc + 1))
                              ? ctx->global_var_obj
                              : ctx->global_obj,
                          get_u32(pc + 1));
    if (!first || *first != top[-2])
        return 0;
    JSValue *second = local_set_by(pc + short_opcode_info(*pc).size, locals);
    return 1 + (second && second != first && *second == top[-2]);
}

/* ---- Compiling. */

/* If all paths end with the same statement, the values of the others are never the script's. */
static void drop_early_values(JSFunctionDef *script) {
    uint8_t *code = script->byte_code.buf, *end = code + script->byte_code.size, *last = code;
    if (dbuf_error(&script->byte_code))
        return;
    for (uint8_t *pc = code; pc < end; pc += opcode_info[*pc].size) {
        bool is_of_value = (*pc == OP_put_loc || *pc == OP_get_loc) &&
                           (int)get_u16(pc + 1) == script->eval_ret_idx;
        if (is_of_value && *pc == OP_get_loc)
            return;
        last = is_of_value ? pc : *pc == OP_label ? code : last;
    }
    for (uint8_t *pc = code; pc < last; pc += opcode_info[*pc].size)
        if (*pc == OP_put_loc && (int)get_u16(pc + 1) == script->eval_ret_idx)
            memcpy(pc, (uint8_t[]){OP_drop, OP_nop, OP_nop}, 3);
}

/* QuickJS shortens `i++;` and `x = y;` for a `var`, but not for a `let`. If this writes the short
 * form of what starts at `at`, `code` tells where that ends. */
static bool fuse_checked_store(CodeContext *code, int at, DynBuf *out, JSFunctionDef *function,
                               int line, int column) {
    int op = code->bc_buf[at];
    if (op == OP_dup &&
        code_match(code, at + 1, M2(OP_put_loc_check, OP_put_var_ref_check), -1, OP_drop, -1)) {
        add_pc2line_info(function, out->size, line, column);
        put_short_code(out, code->op, code->idx);
        return true;
    }
    int index = op == OP_get_loc_check ? (int)get_u16(code->bc_buf + at + 1) : INT_MAX;
    if (index > UINT8_MAX || (!code_match(code, at + 3, M2(OP_post_dec, OP_post_inc),
                                          OP_put_loc_check, index, OP_drop, -1) &&
                              !code_match(code, at + 3, M2(OP_dec, OP_inc), OP_dup,
                                          OP_put_loc_check, index, OP_drop, -1)))
        return false;
    add_pc2line_info(function, out->size, line, column);
    dbuf_putc(out, code->op == OP_inc || code->op == OP_post_inc ? OP_inc_loc : OP_dec_loc);
    dbuf_putc(out, index);
    return true;
}
