/* RegExp.$1 and its kin, which describe the latest match. */

/* What lib/ matches, as it does to print a value, must not show. */
static bool is_called_by_library(JSRuntime *rt) {
    for (JSStackFrame *frame = rt->current_stack_frame; frame; frame = frame->prev_frame) {
        JSFunctionBytecode *code = JS_GetFunctionBytecode(frame->cur_func);
        if (!code)
            continue;
        JSString *file = rt->atom_array[__JS_AtomIsTaggedInt(code->filename) ? 0 : code->filename];
        return !file->is_wide_char && file->len > 5 && !memcmp(str8(file), "node:", 5);
    }
    return false;
}

static void note_match(JSContext *ctx, JSString *text, uint8_t **captures, int count) {
    if (is_called_by_library(ctx->rt))
        return;
    JS_REF_COUNT(text)++;
    if (hot.match.text)
        JS_FreeValue(ctx, JS_MKPTR(JS_TAG_STRING, hot.match.text));
    hot.match.text = text;
    hot.match.count = min_int(count, MATCH_LAST_GROUP);
    memcpy(hot.match.groups, captures, hot.match.count * sizeof hot.match.groups[0]);
    hot.match.groups[MATCH_LAST_GROUP][0] = count > 1 ? captures[2 * count - 2] : NULL;
    hot.match.groups[MATCH_LAST_GROUP][1] = captures[2 * count - 1];
}

static JSValue get_match_part(JSContext *ctx, JSValueConst self, int part) {
    JSString *text = hot.match.text;
    uint8_t **group = hot.match.groups[part <= MATCH_LAST_GROUP ? part : 0];
    if (!text || (part >= hot.match.count && part < MATCH_LAST_GROUP) || !group[0] || !group[1])
        return js_empty_string(ctx->rt);
    int start = (int)(group[0] - str8(text)) >> text->is_wide_char;
    int end = (int)(group[1] - str8(text)) >> text->is_wide_char;
    if (part <= MATCH_LAST_GROUP)
        return js_sub_string(ctx, text, start, end);
    return js_sub_string(ctx, text, part == MATCH_AFTER ? end : 0,
                         part == MATCH_BEFORE ? start : (int)text->len);
}

static JSValue ignore_match_part(JSContext *ctx, JSValueConst self, JSValueConst value, int part) {
    return JS_UNDEFINED;
}
