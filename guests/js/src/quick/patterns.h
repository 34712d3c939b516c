/* The methods of a regular expression that nobody has changed. The standard has them ask for each
 * flag, make an array for each match, and in `split` compile the pattern again. */

enum { MOST_CAPTURES = 64, KEPT_PATTERNS = 16, LONGEST_KEPT_PATTERN = 500 };

/* `new RegExp` and `matchAll` are often in a loop. */
static JSValue compile_pattern(JSContext *ctx, JSValueConst source, JSValueConst flags) {
    static struct {
        JSValue source, flags, bytecode;
    } kept[KEPT_PATTERNS];
    static unsigned count;
    if (JS_VALUE_GET_STRING(source)->len > LONGEST_KEPT_PATTERN ||
        (JS_VALUE_GET_TAG(flags) != JS_TAG_STRING && !JS_IsUndefined(flags)))
        return js_compile_regexp(ctx, source, flags);
    for (int i = 0; i < KEPT_PATTERNS; i++)
        if (js_strict_eq(ctx, kept[i].source, source) && js_strict_eq(ctx, kept[i].flags, flags))
            return js_dup(kept[i].bytecode);
    JSValue bytecode = js_compile_regexp(ctx, source, flags);
    if (!JS_IsException(bytecode) && JS_VALUE_GET_STRING(bytecode)->len < UINT16_MAX) {
        unsigned oldest = count++ % KEPT_PATTERNS;
        set_value(ctx, &kept[oldest].source, js_dup(source));
        set_value(ctx, &kept[oldest].flags, js_dup(flags));
        set_value(ctx, &kept[oldest].bytecode, js_dup(bytecode));
    }
    return bytecode;
}

typedef struct search {
    JSContext *ctx;
    JSObject *regexp;
    JSString *text;
    const uint8_t *bytecode;
    int flags;
    int start, end; /* of the latest match */
    uint8_t *captures[MOST_CAPTURES];
} search;

static bool begin_search(search *s, JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    JSObject *object = object_or_null(regexp);
    if (!object || object->shape != ctx->regexp_shape || object->class_id != JS_CLASS_REGEXP ||
        object->prop[0].u.value > INT32_MAX || /* lastIndex must be a whole number */
        JS_VALUE_GET_TAG(subject) != JS_TAG_STRING ||
        !IS_BUILT_IN(ctx, peek(object->shape->proto, JS_ATOM_exec, JS_PROP_NORMAL), js_regexp_exec,
                     0))
        return false;
    s->ctx = ctx;
    s->regexp = object;
    s->text = JS_VALUE_GET_STRING(subject);
    s->bytecode = str8(object->u.regexp.bytecode);
    s->flags = lre_get_flags(s->bytecode);
    return lre_get_alloc_count(s->bytecode) <= MOST_CAPTURES;
}

/* For the methods that read the flags as properties, and go through the whole text. */
static bool begin_sweep(search *s, JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    return begin_search(s, ctx, regexp, subject) && !(s->flags & LRE_FLAG_STICKY) &&
           IS_BUILT_IN(ctx, peek(s->regexp, JS_ATOM_flags, JS_PROP_GETSET), js_regexp_get_flags,
                       0) &&
           IS_BUILT_IN(ctx, peek(s->regexp, JS_ATOM_global, JS_PROP_GETSET), js_regexp_get_flag,
                       LRE_FLAG_GLOBAL);
}

static int position_of(const search *s, int capture) {
    return (int)(s->captures[capture] - str8(s->text)) >> s->text->is_wide_char;
}

/* 1 for a match, 0 for none, and -1 with an exception pending. */
static int find_match(search *s, int from) {
    JSString *text = s->text;
    if (from > (int)text->len)
        return 0;
    if (js_poll_interrupts(s->ctx))
        return -1;
    int found =
        lre_exec(s->captures, s->bytecode, str8(text), from, text->len, text->is_wide_char, s->ctx);
    if (found == LRE_RET_TIMEOUT)
        JS_ThrowInterrupted(s->ctx);
    else if (found < 0)
        JS_ThrowOutOfMemory(s->ctx);
    if (found <= 0)
        return max_int(found, -1);
    note_match(s->ctx, text, s->captures, lre_get_capture_count(s->bytecode));
    s->start = position_of(s, 0);
    s->end = position_of(s, 1);
    return 1;
}

static int after_character(const search *s, int at) {
    return (int)string_advance_index(s->text, at,
                                     s->flags & (LRE_FLAG_UNICODE | LRE_FLAG_UNICODE_SETS));
}

static int find_next_match(search *s) {
    if (!(s->flags & LRE_FLAG_GLOBAL))
        return 0;
    return find_match(s, s->end > s->start ? s->end : after_character(s, s->end));
}

static JSValue group_of(const search *s, int group) {
    if (!s->captures[2 * group] || !s->captures[2 * group + 1])
        return JS_UNDEFINED;
    return js_sub_string(s->ctx, s->text, position_of(s, 2 * group), position_of(s, 2 * group + 1));
}

static JSValue with_groups(const search *s, JSValue array, int first) {
    for (int i = first; i < lre_get_capture_count(s->bytecode) && !JS_IsException(array); i++)
        array = pushed(s->ctx, array, group_of(s, i));
    return array;
}

static JSValue test_pattern(JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    search s;
    if (!begin_search(&s, ctx, regexp, subject))
        return DECLINED;
    JSValue *last_index = &s.regexp->prop[0].u.value;
    bool goes_on = s.flags & (LRE_FLAG_GLOBAL | LRE_FLAG_STICKY);
    int found = find_match(&s, goes_on ? JS_VALUE_GET_INT(*last_index) : 0);
    if (found >= 0 && goes_on)
        *last_index = js_int32(found ? s.end : 0);
    return found < 0 ? JS_EXCEPTION : js_bool(found);
}

static JSValue match_pattern(JSContext *ctx, JSValueConst regexp, JSValueConst subject) {
    search s;
    if (!begin_sweep(&s, ctx, regexp, subject))
        return DECLINED;
    if (!(s.flags & LRE_FLAG_GLOBAL))
        return js_regexp_exec(ctx, regexp, 1, &subject);
    s.regexp->prop[0].u.value = js_int32(0);
    int found = find_match(&s, 0);
    JSValue matches = found > 0 ? JS_NewArray(ctx) : JS_NULL;
    for (; found > 0 && !JS_IsException(matches); found = find_next_match(&s))
        matches = pushed(ctx, matches, group_of(&s, 0));
    if (found < 0)
        set_value(ctx, &matches, JS_EXCEPTION);
    return matches;
}

/* (text, limit) */
static JSValue split_by_pattern(JSContext *ctx, JSValueConst regexp, JSValueConst *arguments) {
    search s;
    if (!begin_sweep(&s, ctx, regexp, arguments[0]) || !JS_IsUndefined(arguments[1]) ||
        s.text->len == 0 ||
        peek(s.regexp, JS_ATOM_constructor, JS_PROP_NORMAL) != ctx->regexp_ctor ||
        !IS_BUILT_IN(
            ctx, peek(JS_VALUE_GET_OBJ(ctx->regexp_ctor), JS_ATOM_Symbol_species, JS_PROP_GETSET),
            js_get_this, 0))
        return DECLINED;
    JSValue parts = JS_NewArray(ctx);
    int done = 0, length = s.text->len;
    for (int from = 0; from < length && !JS_IsException(parts);) {
        int found = find_match(&s, from);
        if (found < 0)
            set_value(ctx, &parts, JS_EXCEPTION);
        if (found <= 0 || s.start == length)
            break;
        if (s.end == done) {
            from = after_character(&s, from);
            continue;
        }
        parts = with_groups(&s, pushed(ctx, parts, js_sub_string(ctx, s.text, done, s.start)), 1);
        from = done = s.end;
    }
    return JS_IsException(parts) ? parts
                                 : pushed(ctx, parts, js_sub_string(ctx, s.text, done, length));
}

/* `rule` is a function, or a string with a `$`. */
static JSValue replacement_for(const search *s, JSValueConst rule) {
    JSContext *ctx = s->ctx;
    JSValue text = JS_MKPTR(JS_TAG_STRING, s->text), start = js_int32(s->start);
    int count = lre_get_capture_count(s->bytecode);
    JSValue groups = with_groups(s, new_array(ctx, count + 2), 0);
    if (JS_IsException(groups))
        return groups;
    JSValue *values = JS_VALUE_GET_OBJ(groups)->u.array.u.values, result;
    if (JS_IsString(rule)) {
        JSValueConst parts[] = {values[0], text, start, groups, JS_UNDEFINED, rule};
        result = js_string___GetSubstitution(ctx, JS_UNDEFINED, countof(parts), parts);
    } else {
        values[count] = start;
        values[count + 1] = text;
        result = JS_ToStringFree(ctx, JS_Call(ctx, rule, JS_UNDEFINED, count + 2, values));
    }
    JS_FreeValue(ctx, groups);
    return result;
}

/* (text, replacement) */
static JSValue replace_pattern(JSContext *ctx, JSValueConst regexp, JSValueConst *arguments) {
    search s;
    JSValueConst rule = arguments[1];
    bool is_string = JS_VALUE_GET_TAG(rule) == JS_TAG_STRING;
    if (!begin_sweep(&s, ctx, regexp, arguments[0]) || (s.flags & LRE_FLAG_NAMED_GROUPS) ||
        (!is_string && !JS_IsFunction(ctx, rule)))
        return DECLINED;
    if (s.flags & LRE_FLAG_GLOBAL)
        s.regexp->prop[0].u.value = js_int32(0);
    int found = find_match(&s, 0), done = 0;
    if (found <= 0)
        return found ? JS_EXCEPTION : js_dup(arguments[0]);
    bool is_literal = is_string && string_indexof_char(JS_VALUE_GET_STRING(rule), '$', 0) < 0;
    /* The function could compile another pattern into the object. */
    JSValue held = js_dup(JS_MKPTR(JS_TAG_STRING, s.regexp->u.regexp.bytecode));
    StringBuffer out;
    string_buffer_init(ctx, &out, s.text->len);
    while (found > 0) {
        string_buffer_concat(&out, s.text, done, s.start);
        done = s.end;
        JSValue piece = is_literal ? js_dup(rule) : replacement_for(&s, rule);
        found = string_buffer_concat_value_free(&out, piece) < 0 ? -1 : find_next_match(&s);
    }
    JS_FreeValue(ctx, held);
    if (found < 0)
        string_buffer_set_error(&out);
    else
        string_buffer_concat(&out, s.text, done, s.text->len);
    return string_buffer_end(&out);
}
