/* JSON.parse without a reviver, and JSON.stringify of plain data. */
#include <wasm_simd128.h>

/* The end of a run of ASCII that JSON writes as it is. */
static inline const uint8_t *skip_plain_text(const uint8_t *at, const uint8_t *end) {
    for (; end - at >= 16; at += 16) {
        v128_t some = wasm_v128_load(at);
        v128_t marks = wasm_v128_or(wasm_i8x16_eq(some, wasm_i8x16_splat('"')),
                                    wasm_i8x16_eq(some, wasm_i8x16_splat('\\')));
        uint32_t found =
            wasm_i8x16_bitmask(wasm_v128_or(marks, wasm_i8x16_lt(some, wasm_i8x16_splat(' '))));
        if (found)
            return at + ctz32(found);
    }
    while (at < end && (int8_t)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* ---- Reading. The text ends with a NUL, and parse_json words the errors. */

/* These functions use only the host's stack, which QuickJS does not watch. */
enum { DEEPEST_JSON = 40000 };

static JSValue read_json(JSParseState *s, JSValueConst model, int depth);

static JSValue refuse_json(JSParseState *s) {
    return JS_ThrowSyntaxError(s->ctx, "invalid JSON");
}

static inline int next_json_byte(JSParseState *s) {
    const uint8_t *at = s->buf_ptr;
    while (*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    s->buf_ptr = at;
    return *at;
}

static inline bool take_json_byte(JSParseState *s, int wanted) {
    bool is_there = next_json_byte(s) == wanted;
    s->buf_ptr += is_there;
    return is_there;
}

/* These two start after the opening quote. */
static JSValue read_json_string(JSParseState *s) {
    const uint8_t *start = s->buf_ptr, *end = skip_plain_text(start, s->buf_end);
    if (*end != '"')
        return json_parse_string(s, &s->buf_ptr) ? JS_EXCEPTION : s->token.u.str.str;
    s->buf_ptr = end + 1;
    return js_new_string8_len(s->ctx, (const char *)start, (int)(end - start));
}

static JSAtom read_json_name(JSParseState *s, JSAtom expected) {
    const uint8_t *start = s->buf_ptr, *end = skip_plain_text(start, s->buf_end);
    if (*end != '"') {
        JSValue name = read_json_string(s);
        return JS_IsException(name) ? JS_ATOM_NULL
                                    : JS_NewAtomStr(s->ctx, JS_VALUE_GET_STRING(name));
    }
    s->buf_ptr = end + 1;
    JSString *name = s->ctx->rt->atom_array[__JS_AtomIsTaggedInt(expected) ? 0 : expected];
    if (name->atom_type == JS_ATOM_TYPE_STRING && (int)name->len == end - start &&
        !name->is_wide_char && !memcmp(str8(name), start, name->len))
        return JS_DupAtom(s->ctx, expected);
    return JS_NewAtomLen(s->ctx, (const char *)start, end - start);
}

/* Takes `object`, and gives one with only its first properties. */
static JSValue cut_object(JSContext *ctx, JSValue object, int count) {
    JSObject *whole = JS_VALUE_GET_OBJ(object);
    JSValue part = JS_NewObject(ctx);
    for (int i = 0; i < count && !JS_IsException(part); i++)
        if (define_new(ctx, part, get_shape_prop(whole->shape)[i].atom,
                       js_dup(whole->prop[i].u.value), JS_PROP_C_W_E) < 0)
            set_value(ctx, &part, JS_EXCEPTION);
    JS_FreeValue(ctx, object);
    return part;
}

/* An object starts out with the shape of its model, and keeps it if it has the same names. */
static JSValue read_json_object(JSParseState *s, JSObject *model, int depth) {
    JSContext *ctx = s->ctx;
    if (model && (model->class_id != JS_CLASS_OBJECT || !model->shape->is_hashed ||
                  model->shape->prop_count > 2 * MOST_KEPT_PROPERTIES))
        model = NULL;
    JSValue object =
        model ? JS_NewObjectFromShape(ctx, js_dup_shape(model->shape), JS_CLASS_OBJECT, NULL)
              : JS_NewObject(ctx);
    if (JS_IsException(object))
        return object;
    int count = 0, expected_count = model ? model->shape->prop_count : 0;
    for (int i = 0; i < expected_count; i++)
        JS_VALUE_GET_OBJ(object)->prop[i].u.value = JS_UNDEFINED;
    for (; !take_json_byte(s, '}'); count++) {
        if ((count > 0 && !take_json_byte(s, ',')) || !take_json_byte(s, '"')) {
            refuse_json(s);
            goto failed;
        }
        JSAtom expected =
            count < expected_count ? get_shape_prop(model->shape)[count].atom : JS_ATOM_NULL;
        JSAtom name = read_json_name(s, expected);
        if (name == JS_ATOM_NULL)
            goto failed;
        JSValue value =
            !take_json_byte(s, ':')
                ? refuse_json(s)
                : read_json(s, name == expected ? model->prop[count].u.value : JS_NULL, depth);
        bool ok = !JS_IsException(value);
        if (ok && name == expected) {
            JS_VALUE_GET_OBJ(object)->prop[count].u.value = value;
        } else if (ok) {
            if (count < expected_count)
                object = cut_object(ctx, object, count);
            expected_count = 0;
            ok = JS_DefinePropertyValue(ctx, object, name, value, JS_PROP_C_W_E) >= 0;
        }
        JS_FreeAtom(ctx, name);
        if (!ok)
            goto failed;
    }
    return count < expected_count ? cut_object(ctx, object, count) : object;
failed:
    JS_FreeValue(ctx, object);
    return JS_EXCEPTION;
}

/* Each item is the model of the next. */
static JSValue read_json_array(JSParseState *s, JSObject *model, int depth) {
    uint32_t likely_count = model && model->class_id == JS_CLASS_ARRAY ? model->u.array.count : 0;
    JSValue array = new_array(s->ctx, min_uint32(likely_count, 4));
    JSValueConst item = likely_count > 0 ? model->u.array.u.values[0] : JS_NULL;
    for (bool is_first = true; !JS_IsException(array) && !take_json_byte(s, ']');
         is_first = false) {
        item = is_first || take_json_byte(s, ',') ? read_json(s, item, depth) : refuse_json(s);
        array = pushed(s->ctx, array, item);
    }
    return array;
}

static JSValue read_json_word(JSParseState *s, const char *word, JSValue value) {
    for (; *word; word++)
        if (*s->buf_ptr++ != *word)
            return refuse_json(s);
    return value;
}

/* `model` is an earlier value that this one probably resembles. */
static JSValue read_json(JSParseState *s, JSValueConst model, int depth) {
    if (depth > DEEPEST_JSON)
        return JS_ThrowStackOverflow(s->ctx);
    int first = next_json_byte(s);
    if (first == '-' || is_digit(first))
        return json_parse_number(s, &s->buf_ptr) ? JS_EXCEPTION : s->token.u.num.val;
    s->buf_ptr++;
    switch (first) {
    case '"':
        return read_json_string(s);
    case '{':
        return read_json_object(s, object_or_null(model), depth + 1);
    case '[':
        return read_json_array(s, object_or_null(model), depth + 1);
    case 't':
        return read_json_word(s, "rue", JS_TRUE);
    case 'f':
        return read_json_word(s, "alse", JS_FALSE);
    case 'n':
        return read_json_word(s, "ull", JS_NULL);
    default:
        return refuse_json(s);
    }
}

static JSValue read_whole_json(JSContext *ctx, const char *text, size_t length) {
    JSParseState s;
    js_parse_init(ctx, &s, text, length, "<input>", 1);
    JSValue value = read_json(&s, JS_NULL, 0);
    if (!JS_IsException(value) && (next_json_byte(&s) != 0 || s.buf_ptr != s.buf_end))
        set_value(ctx, &value, refuse_json(&s));
    return value;
}

/* ---- Writing. It runs no code, so what it has written can be dropped and written the long way. */

enum { DEEPEST_PLAIN_JSON = 64, DEEPEST_ATTEMPT = 3 };

typedef struct json_writer {
    JSContext *ctx;
    StringBuffer *out;
    JSValueConst indent, gap;
    bool has_lines;
    int depth;
    JSObject *open[DEEPEST_PLAIN_JSON];
} json_writer;

static inline void put_json_byte(StringBuffer *out, char c) {
    if (likely(out->len < out->size && !out->is_wide_char))
        ((char *)&out->str[1])[out->len++] = c;
    else
        string_buffer_putc8(out, c);
}

static void put_json_string(StringBuffer *out, JSValueConst value) {
    JSString *text = JS_VALUE_GET_STRING(value);
    if (JS_VALUE_GET_TAG(value) == JS_TAG_STRING && !text->is_wide_char &&
        skip_plain_text(str8(text), str8(text) + text->len) == str8(text) + text->len) {
        put_json_byte(out, '"');
        string_buffer_write8(out, str8(text), text->len);
        put_json_byte(out, '"');
    } else {
        string_buffer_concat_value_free(out, JS_ToQuotedString(out->ctx, value));
    }
}

static void put_json_line(const json_writer *w) {
    if (!w->has_lines)
        return;
    put_json_byte(w->out, '\n');
    string_buffer_concat_value(w->out, w->indent);
    for (int i = 0; i < w->depth; i++)
        string_buffer_concat_value(w->out, w->gap);
}

static bool put_json(json_writer *w, JSValueConst value);

static bool put_json_container(json_writer *w, JSValueConst value) {
    JSObject *array = as_dense_array(value), *object = array ? array : as_record(w->ctx, value);
    if (!object || w->depth == DEEPEST_PLAIN_JSON || w->out->error_status ||
        !JS_IsUndefined(peek(object, JS_ATOM_toJSON, JS_PROP_NORMAL)))
        return false;
    for (int i = 0; i < w->depth; i++)
        if (w->open[i] == object)
            return false;
    w->open[w->depth++] = object;
    put_json_byte(w->out, array ? '[' : '{');
    int count = array ? (int)array->u.array.count : object->shape->prop_count, written = 0;
    for (int i = 0; i < count; i++) {
        JSValueConst item = array ? array->u.array.u.values[i] : object->prop[i].u.value;
        JSString *name = array ? NULL : listed_name(w->ctx, object, i);
        if (!array && (!name || JS_IsUndefined(item)))
            continue;
        if (written++ > 0)
            put_json_byte(w->out, ',');
        put_json_line(w);
        if (name) {
            put_json_string(w->out, JS_MKPTR(JS_TAG_STRING, name));
            put_json_byte(w->out, ':');
            if (w->has_lines)
                put_json_byte(w->out, ' ');
        }
        if (!put_json(w, item))
            return false;
    }
    w->depth--;
    if (written > 0)
        put_json_line(w);
    put_json_byte(w->out, array ? ']' : '}');
    return true;
}

static bool put_json(json_writer *w, JSValueConst value) {
    double number;
    if (JS_IsObject(value))
        return !engine_stop && put_json_container(w, value);
    if (JS_IsString(value))
        put_json_string(w->out, value);
    else if (js_arith_to_float64(value, &number) ? isfinite(number) : JS_IsBool(value))
        string_buffer_concat_value(w->out, value);
    else if (JS_IsNumber(value) || JS_IsNull(value) || JS_IsUndefined(value))
        string_buffer_puts8(w->out, "null");
    else
        return false;
    return true;
}

/* Only the outer levels try, or data that fails deep down would be written once for each level. */
static bool write_plain_json(JSONStringifyContext *job, JSValueConst value, JSValueConst indent) {
    if (!JS_IsUndefined(job->replacer_func) || !JS_IsUndefined(job->property_list) ||
        JS_VALUE_GET_OBJ(job->stack)->u.array.count > DEEPEST_ATTEMPT)
        return false;
    json_writer w;
    w.ctx = job->b->ctx;
    w.out = job->b;
    w.indent = indent;
    w.gap = job->gap;
    w.has_lines = !JS_IsEmptyString(job->gap);
    w.depth = 0;
    int start = w.out->len;
    if (put_json(&w, value) || w.out->error_status)
        return true;
    w.out->len = start;
    return false;
}
