/* Stack traces in V8's form, with the user's frames only. */

#define MAX_FRAMES 200

static void put_string(JSContext *ctx, DynBuf *out, JSValueConst string) {
    size_t length;
    const char *utf8 = JS_ToCStringLen(ctx, &length, string);
    if (utf8)
        dbuf_put(out, (const uint8_t *)utf8, length);
    JS_FreeCString(ctx, utf8);
}

/* The files of lib/ are compiled under names that start with "node:". */
static bool is_users(JSContext *ctx, const JSFunctionBytecode *code) {
    if (!code || code->filename == JS_ATOM_NULL || __JS_AtomIsTaggedInt(code->filename))
        return code != NULL;
    JSString *file = ctx->rt->atom_array[code->filename];
    return file->is_wide_char || file->len < 5 || memcmp(str8(file), "node:", 5) != 0;
}

static void put_frame(JSContext *ctx, DynBuf *out, JSStackFrame *frame, JSFunctionBytecode *code) {
    const char *function = get_func_name(ctx, frame->cur_func);
    const char *file = JS_AtomToCString(ctx, code->filename);
    bool is_named = function && *function && code->func_name != JS_ATOM__eval_;
    int column = code->col_num;
    int line = code->line_num;
    if (frame->cur_pc)
        line = find_line_num(ctx, code, frame->cur_pc - code->byte_code_buf - 1, &column);
    dbuf_putstr(out, "\n    at ");
    if (is_named)
        dbuf_printf(out, "%s%s (", frame->is_constructor ? "new " : "", function);
    dbuf_printf(out, "%s:%d:%d%s", file ? file : "", line, column, is_named ? ")" : "");
    JS_FreeCString(ctx, function);
    JS_FreeCString(ctx, file);
}

/* Starts below the latest call of `above`, if there is one. */
static void put_frames(JSContext *ctx, DynBuf *out, JSValueConst above) {
    double limit = 0;
    if (JS_IsNumber(ctx->error_stack_trace_limit))
        JS_ToFloat64(ctx, &limit, ctx->error_stack_trace_limit);
    JSStackFrame *first = ctx->rt->current_stack_frame;
    for (JSStackFrame *frame = first; frame && JS_IsObject(above); frame = frame->prev_frame) {
        if (frame->cur_func == above) {
            first = frame->prev_frame;
            break;
        }
    }
    int count = 0;
    for (JSStackFrame *frame = first; frame && count < limit && count < MAX_FRAMES;
         frame = frame->prev_frame) {
        JSFunctionBytecode *code = JS_GetFunctionBytecode(frame->cur_func);
        if (is_users(ctx, code)) {
            put_frame(ctx, out, frame, code);
            count++;
        }
    }
}

static void put_heading(JSContext *ctx, DynBuf *out, JSValueConst error) {
    JSValue name = JS_GetProperty(ctx, error, JS_ATOM_name);
    JSValue message = JS_GetProperty(ctx, error, JS_ATOM_message);
    if (JS_IsString(name))
        put_string(ctx, out, name);
    else
        dbuf_putstr(out, "Error");
    if (JS_IsString(message) && JS_ToBool(ctx, message)) {
        dbuf_putstr(out, out->size ? ": " : "");
        put_string(ctx, out, message);
    }
    JS_FreeValue(ctx, name);
    JS_FreeValue(ctx, message);
}

static JSValue string_from(JSContext *ctx, DynBuf *text, size_t start) {
    if (dbuf_error(text) || start == text->size)
        return js_empty_string(ctx->rt);
    JSValue string = JS_NewStringLen(ctx, (char *)text->buf + start, text->size - start);
    return JS_IsException(string) ? js_empty_string(ctx->rt) : string;
}

/* As in V8, an error keeps only its frames until `stack` is first read. The heading then has the
 * name that a subclass's constructor gave it. */
static JSValue stack_getter, stack_setter;

static JSValue get_stack(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    JSObject *error = object_or_null(self);
    while (error && error->class_id != JS_CLASS_ERROR)
        error = error->class_id == JS_CLASS_PROXY ? object_or_null(error->u.proxy_data->target)
                                                  : error->shape->proto;
    if (!error || !JS_IsString(error->u.object_data))
        return JS_UNDEFINED;
    DynBuf text;
    js_dbuf_init(ctx, &text);
    put_heading(ctx, &text, JS_MKPTR(JS_TAG_OBJECT, error));
    put_string(ctx, &text, error->u.object_data);
    JSValue stack = JS_HasException(ctx) ? JS_EXCEPTION : string_from(ctx, &text, 0);
    dbuf_free(&text);
    if (!JS_IsException(stack))
        JS_DefinePropertyValue(ctx, JS_MKPTR(JS_TAG_OBJECT, error), JS_ATOM_stack, js_dup(stack),
                               JS_PROP_WRITABLE | JS_PROP_CONFIGURABLE);
    return stack;
}

static JSValue set_stack(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    int flags = JS_PROP_WRITABLE | JS_PROP_CONFIGURABLE;
    int status = JS_DefinePropertyValue(ctx, self, JS_ATOM_stack, js_dup(argv[0]), flags);
    return status < 0 ? JS_EXCEPTION : JS_UNDEFINED;
}

static void prepare_stacks(JSContext *ctx) {
    stack_getter = JS_NewCFunction(ctx, get_stack, "stack", 0);
    stack_setter = JS_NewCFunction(ctx, set_stack, "stack", 1);
}

/* Returns false to leave the work to QuickJS, which knows Error.prepareStackTrace. */
static bool capture_stack(JSContext *ctx, JSValueConst error, JSValueConst above, const char *file,
                          int line, int column, int flags) {
    if (ctx->rt->in_build_stack_trace || JS_IsFunction(ctx, ctx->error_prepare_stack))
        return false;
    ctx->rt->in_build_stack_trace = true;
    JSValue pending = JS_GetException(ctx);
    bool is_asked = flags & JS_BACKTRACE_FLAG_FILTER_FUNC; /* by Error.captureStackTrace */
    bool stores = is_asked || can_add_backtrace(error);
    DynBuf text;
    js_dbuf_init(ctx, &text);
    if (stores)
        put_heading(ctx, &text, error);
    size_t heading_length = text.size;
    if (file && strcmp(file, "<input>") != 0)
        dbuf_printf(&text, "\n    at %s:%d:%d", file, line, column);
    put_frames(ctx, &text, above);
    if (stores) {
        JS_DefinePropertyValue(ctx, error, JS_ATOM_stack, string_from(ctx, &text, 0),
                               JS_PROP_WRITABLE | JS_PROP_CONFIGURABLE);
    } else if (can_store_error_stack(error)) {
        JS_VALUE_GET_OBJ(error)->u.object_data = string_from(ctx, &text, 0);
        JS_DefinePropertyGetSet(ctx, error, JS_ATOM_stack, js_dup(stack_getter),
                                js_dup(stack_setter), JS_PROP_CONFIGURABLE);
    }
    if (JS_IsUndefined(ctx->error_back_trace) && error == pending)
        ctx->error_back_trace = string_from(ctx, &text, heading_length);
    dbuf_free(&text);
    JS_Throw(ctx, pending);
    ctx->rt->in_build_stack_trace = false;
    return true;
}

JSValue engine_take_frames(JSContext *ctx) {
    JSValue frames = ctx->error_back_trace;
    ctx->error_back_trace = JS_UNDEFINED;
    return frames;
}

JSValue engine_frames_of(JSValueConst error) {
    return JS_IsError(error) ? js_dup(JS_VALUE_GET_OBJ(error)->u.object_data) : JS_UNDEFINED;
}
