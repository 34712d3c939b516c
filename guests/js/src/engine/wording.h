/* V8's wording for the commonest errors, since programs print it and models know it. */

/* Each pair has the same conversions in the same order, or the second has fewer. */
static const char *const wordings[][2] = {
    {"cannot read property '%s' of undefined",
     "Cannot read properties of undefined (reading '%s')"},
    {"cannot read property '%s' of null", "Cannot read properties of null (reading '%s')"},
    {"cannot set property '%s' of undefined", "Cannot set properties of undefined (setting '%s')"},
    {"cannot set property '%s' of null", "Cannot set properties of null (setting '%s')"},
    {"%s is not initialized", "Cannot access '%s' before initialization"},
    {"'%s' is read-only", "Cannot assign to read only property '%s' of object '#<Object>'"},
    {"redeclaration of '%s'", "Identifier '%s' has already been declared"},

    {"invalid redefinition of global identifier", "Identifier has already been declared"},
    {"circular reference", "Converting circular structure to JSON"},
    {"BigInt are forbidden in JSON.stringify", "Do not know how to serialize a BigInt"},
    {"BigInt division by zero", "Division by zero"},
    {"BigInt negative exponent", "Exponent must be non-negative"},
    {"cannot convert BigInt to number", "Cannot convert a BigInt value to a number"},
    {"cannot convert to BigInt: not an integer",
     "The number cannot be converted to a BigInt because it is not an integer"},
    {"cannot convert symbol to number", "Cannot convert a Symbol value to a number"},
    {"cannot convert symbol to string", "Cannot convert a Symbol value to a string"},
    {"cannot convert to object", "Cannot convert undefined or null to object"},
    {"bigint argument with unary +", "Cannot convert a BigInt value to a number"},
    {"regexp must have the 'g' flag", "The regular expression must have the 'g' flag"},
    {"unexpected token in expression: '%.*s'", "Unexpected token '%.*s'"},
    {"toPrimitive", "Cannot convert object to primitive value"},
    {"empty array", "Reduce of empty array with no initial value"},
    {"invalid array length", "Invalid array length"},
    {"invalid string length", "Invalid string length"},
    {"invalid repeat count", "Invalid count value"},
    {"Date value is NaN", "Invalid time value"},
    {"invalid 'instanceof' right operand", "Right-hand side of 'instanceof' is not callable"},
    {"malformed UTF-8", "URI malformed"},
    {"expecting hex digit", "URI malformed"},
    {"expecting %%", "URI malformed"},
    {"unexpected end of string", "Invalid or unexpected token"},
    {"Could not find export '%s' in module '%s'",
     "No export named '%s' is provided by the requested module '%s'"},
};

static const char *v8_wording(const char *format) {
    for (size_t i = 0; i < countof(wordings); i++)
        if (*format == *wordings[i][0] && strcmp(format, wordings[i][0]) == 0)
            return wordings[i][1];
    return format;
}

/* For a parser that has run out of text. Its other complaints are about what came before. */
static const char *wording_at_the_end(const char *format) {
    static const char *const starts[] = {"unexpected token", "expecting", "invalid property name"};
    for (size_t i = 0; i < countof(starts); i++)
        if (strncmp(format, starts[i], strlen(starts[i])) == 0)
            return "Unexpected end of input";
    return format;
}

/* The last instructions before a failure, from which the expression at fault is read back. */
#define TRAIL_LENGTH 256
typedef struct trail {
    JSContext *ctx;
    JSFunctionBytecode *code;
    const uint8_t *steps[TRAIL_LENGTH]; /* a ring */
    int first, last;
    JSValueConst top; /* of the operand stack */
    DynBuf text;
} trail;

static const uint8_t *step_at(const trail *t, int index) {
    return t->steps[index % TRAIL_LENGTH];
}

static int argument_count(const uint8_t *step) {
    int format = short_opcode_info(*step).fmt;
    if (format == OP_FMT_npopx)
        return *step - OP_call0;
    return format == OP_FMT_npop || format == OP_FMT_npop_u16 ? (int)get_u16(step + 1) : 0;
}

/* The step that made the value which lies `depth` below the top before step `index`, or -1. */
static int find_maker(const trail *t, int index, int depth, int *output) {
    for (index--; index >= t->first; index--) {
        const uint8_t *step = step_at(t, index);
        const JSOpCode *info = &short_opcode_info(*step);
        if (depth < info->n_push) {
            *output = info->n_push - 1 - depth;
            return index;
        }
        depth += info->n_pop + argument_count(step) - info->n_push;
        /* Inside an expression a jump ends one arm of a conditional, whose value is not there. */
        depth += *step == OP_goto || *step == OP_goto8 || *step == OP_goto16;
    }
    return -1;
}

static JSAtom variable_read_by(const trail *t, const uint8_t *step, int output) {
    const JSVarDef *arguments = t->code->vardefs;
    const JSVarDef *locals = arguments + t->code->arg_count;
    int op = *step;
    if (op == OP_get_var)
        return get_u32(step + 1);
    if (op == OP_get_var_ref || op == OP_get_var_ref_check || op == OP_set_var_ref)
        return t->code->closure_var[get_u16(step + 1)].var_name;
    if (op >= OP_get_var_ref0 && op <= OP_get_var_ref3)
        return t->code->closure_var[op - OP_get_var_ref0].var_name;
    if (!arguments)
        return JS_ATOM_NULL;
    if (op == OP_get_loc || op == OP_get_loc_check || op == OP_set_loc)
        return locals[get_u16(step + 1)].var_name;
    if (op == OP_get_loc8 || op == OP_set_loc8)
        return locals[step[1]].var_name;
    if (op == OP_get_loc0_loc1)
        return locals[output].var_name;
    if (op >= OP_get_loc0 && op <= OP_get_loc3)
        return locals[op - OP_get_loc0].var_name;
    if (op >= OP_set_loc0 && op <= OP_set_loc3)
        return locals[op - OP_set_loc0].var_name;
    if (op == OP_get_arg)
        return arguments[get_u16(step + 1)].var_name;
    if (op >= OP_get_arg0 && op <= OP_get_arg3)
        return arguments[op - OP_get_arg0].var_name;
    if (op == OP_undefined || op == OP_null)
        return op == OP_null ? JS_ATOM_null : JS_ATOM_undefined;
    return JS_ATOM_NULL;
}

static void put_atom(trail *t, const char *prefix, JSAtom atom) {
    char name[ATOM_GET_STR_BUF_SIZE];
    dbuf_printf(&t->text, "%s%s", prefix, JS_AtomGetStr(t->ctx, name, sizeof name, atom));
}

static bool is_call(int op) {
    return op == OP_call || op == OP_call_method || op == OP_tail_call ||
           op == OP_tail_call_method || (op >= OP_call0 && op <= OP_call3);
}

/* Writes the expression that gave the value at `depth` before step `index`. */
static void put_expression(trail *t, int index, int depth) {
    int output = 0;
    index = find_maker(t, index, depth, &output);
    const uint8_t *step = index < 0 ? NULL : step_at(t, index);
    int op = step ? *step : OP_invalid;
    JSAtom variable = step ? variable_read_by(t, step, output) : JS_ATOM_NULL;
    if (variable != JS_ATOM_NULL) {
        put_atom(t, "", variable);
    } else if (op == OP_get_field || op == OP_get_field2 || op == OP_get_length) {
        put_expression(t, index, 0);
        put_atom(t, ".", op == OP_get_length ? JS_ATOM_length : get_u32(step + 1));
    } else if (op == OP_get_array_el || op == OP_get_array_el2) {
        put_expression(t, index, 1);
        dbuf_putc(&t->text, '[');
        put_expression(t, index, 0);
        dbuf_putc(&t->text, ']');
    } else if (is_call(op)) {
        put_expression(t, index, argument_count(step));
        dbuf_putstr(&t->text, "(...)");
    } else if (op == OP_dup) {
        put_expression(t, index, 0);
    } else if (op >= OP_push_0 && op <= OP_push_7) {
        dbuf_printf(&t->text, "%d", op - OP_push_0);
    } else if (op == OP_push_atom_value) {
        put_atom(t, "\"", get_u32(step + 1));
        dbuf_putc(&t->text, '"');
    } else {
        dbuf_putstr(&t->text, "(intermediate value)");
    }
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Fills the trail with the steps that start before `end`. */
static void trace_until(trail *t, const uint8_t *end) {
    t->last = -1;
    for (const uint8_t *at = t->code->byte_code_buf; at < end; at += short_opcode_info(*at).size)
        t->steps[++t->last % TRAIL_LENGTH] = at;
    t->first = max_int(0, t->last - TRAIL_LENGTH + 1);
}

/* A declaration's initialiser comes after its pattern, and ends with a jump back to it. */
static void trace_initialiser(trail *t, const uint8_t *pattern) {
    const uint8_t *end = t->code->byte_code_buf + t->code->byte_code_len;
    for (const uint8_t *at = pattern; at < end; at += short_opcode_info(*at).size) {
        if ((*at == OP_goto8 && at + 1 + (int8_t)at[1] == pattern) ||
            (*at == OP_goto16 && at + 1 + get_i16(at + 1) == pattern)) {
            trace_until(t, at + 1);
            return;
        }
    }
}

static void put_destructuring(trail *t, const uint8_t *next) {
    trace_initialiser(t, next - 1);
    dbuf_putstr(&t->text, "Cannot destructure ");
    if (*next == OP_dup)
        next++;
    if (*next == OP_get_field || *next == OP_get_field2) {
        put_atom(t, "property '", get_u32(next + 1));
        dbuf_putstr(&t->text, "' of ");
    }
    dbuf_putc(&t->text, '\'');
    put_expression(t, t->last, 0);
    dbuf_printf(&t->text, "' as it is %s.", JS_IsNull(t->top) ? "null" : "undefined");
}

static void put_message(trail *t, const char *message) {
    const uint8_t *step = step_at(t, t->last);
    int op = *step;
    bool iterates = op == OP_for_of_start || op == OP_for_await_of_start || op == OP_append;
    if ((is_call(op) || op == OP_apply) && strcmp(message, "not a function") == 0) {
        if (op == OP_apply && t->last > t->first && *step_at(t, t->last - 1) == OP_perm3)
            put_expression(t, t->last - 1, 1);
        else
            put_expression(t, t->last, op == OP_apply ? 2 : argument_count(step));
        dbuf_putstr(&t->text, " is not a function");
    } else if (op == OP_call_constructor && starts_with(message, "not a ")) {
        put_expression(t, t->last, argument_count(step));
        dbuf_putstr(&t->text, " is not a constructor");
    } else if (iterates && (strstr(message, "not iterable") || strstr(message, "'Symbol."))) {
        put_expression(t, t->last, 0);
        dbuf_putstr(&t->text, " is not iterable");
    } else if ((op == OP_put_var || op == OP_throw_error || op == OP_make_var_ref) &&
               starts_with(message, "Cannot assign")) {
        dbuf_putstr(&t->text, "Assignment to constant variable.");
    } else if (op >= OP_mul && op <= OP_pow && starts_with(message, "Cannot convert a BigInt")) {
        dbuf_putstr(&t->text, "Cannot mix BigInt and other types, use explicit conversions");
    } else if (op == OP_put_field && strcmp(message, "object is not extensible") == 0) {
        put_atom(t, "Cannot add property ", get_u32(step + 1));
        dbuf_putstr(&t->text, ", object is not extensible");
    } else if (op == OP_put_field && strcmp(message, "no setter for property") == 0) {
        put_atom(t, "Cannot set property ", get_u32(step + 1));
        dbuf_putstr(&t->text, " of #<Object> which has only a getter");
    } else if (op == OP_to_object) {
        put_destructuring(t, step + 1);
    } else if (starts_with(message, "class constructors must")) {
        const char *name = get_func_name(t->ctx, t->ctx->rt->current_stack_frame->cur_func);
        dbuf_printf(&t->text, "Class constructor %s cannot be invoked without 'new'",
                    name ? name : "");
        JS_FreeCString(t->ctx, name);
    }
}

/* Puts the expression at fault into the error that the instruction before `pc` has just raised. */
static no_inline void name_culprit(JSContext *ctx, JSFunctionBytecode *code, const uint8_t *pc,
                                   JSValueConst top) {
    JSProperty *slot;
    JSShapeProperty *found =
        find_own_property(&slot, JS_VALUE_GET_OBJ(ctx->rt->current_exception), JS_ATOM_message);
    if (!found || (found->flags & JS_PROP_TMASK) || !JS_IsString(slot->u.value) || engine_stop)
        return;
    trail t = {.ctx = ctx, .code = code, .top = top};
    trace_until(&t, pc);
    const char *message = t.last < 0 ? NULL : JS_ToCString(ctx, slot->u.value);
    if (!message)
        return;
    js_dbuf_init(ctx, &t.text);
    put_message(&t, message);
    if (t.text.size > 0)
        set_value(ctx, &slot->u.value, string_from(ctx, &t.text, 0));
    dbuf_free(&t.text);
    JS_FreeCString(ctx, message);
}

static int refuse_redeclaration(JSParseState *s, JSAtom name) {
    char text[ATOM_GET_STR_BUF_SIZE];
    return js_parse_error(s, "Identifier '%s' has already been declared",
                          JS_AtomGetStr(s->ctx, text, sizeof text, name));
}

static JSValue parse_json(JSContext *ctx, JSValueConst text, const char *utf8, size_t length,
                          JSONParseRecord *record) {
    JSValue value = record ? JS_ParseJSON_internal(ctx, utf8, length, "<input>", record)
                           : read_whole_json(ctx, utf8, length);
    JSValue error = ctx->rt->current_exception;
    if (!JS_IsException(value) || !JS_IsError(error) ||
        JS_VALUE_GET_OBJ(error)->shape->proto !=
            JS_VALUE_GET_OBJ(ctx->native_error_proto[JS_SYNTAX_ERROR]))
        return value;
    JS_FreeValue(ctx, JS_GetException(ctx));
    JSValue message = guest_json_message(text);
    const char *words = JS_IsException(message) ? NULL : JS_ToCString(ctx, message);
    if (words)
        JS_ThrowSyntaxError(ctx, "%s", words);
    JS_FreeCString(ctx, words);
    JS_FreeValue(ctx, message);
    return JS_EXCEPTION;
}
