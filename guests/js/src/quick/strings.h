/* Building strings. */

enum {
    LONGEST_GROWN = 1 << 22, /* beyond it, ropes need less memory */
    LONGEST_TAIL = 1 << 12,
    MOST_TEMPLATE_PARTS = 32,
};

/* Indexing a string gives one of these, so it allocates nothing, and comparing it is quick. */
static void make_letters(JSContext *ctx) {
    for (size_t c = 0; c < countof(letters); c++)
        letters[c] = JS_AtomToString(ctx, JS_NewAtomLen(ctx, &(char){(char)c}, 1));
}

/* Takes both values. `doomed` references to `text` are about to be replaced with the result, so if
 * there are no others it can grow in place. */
static JSValue append_string(JSContext *ctx, JSValue text, JSValue tail, int doomed) {
    if (JS_IsNumber(tail) && JS_IsException(tail = JS_ToString(ctx, tail))) {
        JS_FreeValue(ctx, text);
        return tail;
    }
    JSString *head = JS_VALUE_GET_STRING(text), *end = JS_VALUE_GET_STRING(tail);
    if (doomed == 0 || JS_VALUE_GET_TAG(text) != JS_TAG_STRING ||
        JS_VALUE_GET_TAG(tail) != JS_TAG_STRING || JS_REF_COUNT(head) != 1 + doomed ||
        head->atom_type || head->kind != JS_STRING_KIND_NORMAL || head->len > LONGEST_GROWN ||
        end->len == 0 || end->len > LONGEST_TAIL)
        return JS_ConcatString(ctx, text, tail);
    int is_wide = head->is_wide_char, length = head->len + end->len;
    int room = (int)(js_malloc_usable_size(ctx, head) - sizeof *head - !is_wide) >> is_wide;
    StringBuffer out = {ctx, head, head->len, room, is_wide};
    if (length > room || end->is_wide_char > is_wide) {
        string_buffer_init2(ctx, &out, length + length / 4, is_wide | end->is_wide_char);
        string_buffer_concat_value_free(&out, text);
    }
    string_buffer_concat_value_free(&out, tail);
    out.size = out.len; /* or the rest would be given back */
    return string_buffer_end(&out);
}

/* A template is joined in one step if its parts are strings, so this converts its numbers first. */
static JSValue join_template(JSContext *ctx, JSValueConst first, int count, JSValueConst *rest) {
    bool has_numbers = false;
    for (int i = 0; i < count; i++)
        has_numbers |= JS_IsNumber(rest[i]);
    if (!has_numbers || count > MOST_TEMPLATE_PARTS)
        return DECLINED;
    JSValue parts[MOST_TEMPLATE_PARTS];
    bool failed = false;
    for (int i = 0; i < count; i++) {
        parts[i] = JS_IsNumber(rest[i]) ? JS_ToString(ctx, rest[i]) : js_dup(rest[i]);
        failed |= JS_IsException(parts[i]);
    }
    JSValue joined = failed ? JS_EXCEPTION : js_string_concat(ctx, first, count, parts);
    for (int i = 0; i < count; i++)
        JS_FreeValue(ctx, parts[i]);
    return joined;
}

static JSValue change_ascii_case(JSContext *ctx, JSValueConst value, bool to_lower) {
    JSString *text = JS_VALUE_GET_STRING(value);
    if (JS_VALUE_GET_TAG(value) != JS_TAG_STRING || text->is_wide_char)
        return DECLINED;
    const uint8_t *from = str8(text), first = to_lower ? 'A' : 'a';
    int length = text->len;
    uint8_t all_bits = 0, changes = 0;
    for (int i = 0; i < length; i++) {
        all_bits |= from[i];
        changes |= (uint8_t)(from[i] - first) < 26;
    }
    if (all_bits > 127 || !changes)
        return all_bits > 127 ? DECLINED : js_dup(value);
    JSValue changed = js_new_string8_len(ctx, (const char *)from, length);
    if (JS_IsException(changed))
        return changed;
    uint8_t *to = str8(JS_VALUE_GET_STRING(changed));
    for (int i = 0; i < length; i++)
        to[i] ^= (uint8_t)(to[i] - first) < 26 ? 'a' - 'A' : 0;
    return changed;
}
