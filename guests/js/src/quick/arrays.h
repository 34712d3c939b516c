/* Arrays without holes, and loops over them. */

ALWAYS_INLINE JSObject *as_dense_array(JSValueConst value) {
    JSObject *array = object_or_null(value);
    bool is_dense = array && array->class_id == JS_CLASS_ARRAY && array->fast_array &&
                    array->prop[0].u.value == js_int32((int32_t)array->u.array.count);
    return is_dense ? array : NULL;
}

static JSValue new_array(JSContext *ctx, uint32_t capacity) {
    JSValue array = JS_NewArray(ctx);
    if (capacity > 0 && !JS_IsException(array) &&
        expand_fast_array(ctx, JS_VALUE_GET_OBJ(array), capacity) < 0)
        set_value(ctx, &array, JS_EXCEPTION);
    return array;
}

/* Takes both. `array` is new and no exception, and `item` may be one. */
static inline JSValue pushed(JSContext *ctx, JSValue array, JSValue item) {
    if (JS_IsException(item) || add_fast_array_element(ctx, JS_VALUE_GET_OBJ(array), item, 0) < 0)
        set_value(ctx, &array, JS_EXCEPTION);
    return array;
}

/* The value or the getter that reading a name would find, undefined if there is none, or DECLINED
 * if code would have to say. `kind` is JS_PROP_NORMAL or JS_PROP_GETSET. */
static inline JSValueConst peek(JSObject *object, JSAtom name, int kind) {
    for (; object; object = object->shape->proto) {
        JSProperty *slot;
        JSShapeProperty *found = find_own_property(&slot, object, name);
        if (found && (found->flags & JS_PROP_TMASK) != kind)
            return DECLINED;
        if (found && kind == JS_PROP_GETSET)
            return slot->u.getset.getter ? JS_MKPTR(JS_TAG_OBJECT, slot->u.getset.getter)
                                         : DECLINED;
        if (found)
            return slot->u.value;
        if (object->is_exotic && object->class_id != JS_CLASS_ARRAY)
            return DECLINED;
    }
    return JS_UNDEFINED;
}

#define IS_BUILT_IN(ctx, value, function, magic) \
    JS_IsCFunction(ctx, value, (JSCFunction *)(void (*)(void))(function), magic)

/* ArraySpeciesCreate, for an array of no subclass. */
static JSValue new_array_like(JSContext *ctx, JSValueConst model, JSValueConst length) {
    JSObject *array = as_dense_array(model);
    if (!array || peek(array, JS_ATOM_constructor, JS_PROP_NORMAL) != ctx->array_ctor ||
        !IS_BUILT_IN(
            ctx, peek(JS_VALUE_GET_OBJ(ctx->array_ctor), JS_ATOM_Symbol_species, JS_PROP_GETSET),
            js_get_this, 0) ||
        JS_VALUE_GET_TAG(length) != JS_TAG_INT ||
        (uint32_t)JS_VALUE_GET_INT(length) > array->u.array.count)
        return DECLINED;
    JSValue made = new_array(ctx, JS_VALUE_GET_INT(length));
    if (!JS_IsException(made))
        JS_VALUE_GET_OBJ(made)->prop[0].u.value = length;
    return made;
}

static JSValue pop_item(JSValueConst value, bool is_first) {
    JSObject *array = as_dense_array(value);
    if (!array || array->u.array.count == 0 ||
        !(get_shape_prop(array->shape)->flags & JS_PROP_WRITABLE))
        return DECLINED;
    JSValue *items = array->u.array.u.values;
    uint32_t left = --array->u.array.count;
    array->prop[0].u.value = js_int32((int32_t)left);
    JSValue item = items[is_first ? 0 : left];
    if (is_first)
        memmove(items, items + 1, left * sizeof *items);
    return item;
}

/* For an array whose items are about to move up. All the new places will be written. */
static int lengthen(JSContext *ctx, JSValueConst value, int64_t length) {
    JSObject *array = as_dense_array(value);
    if (!array || array->shape != ctx->array_shape || !array->extensible ||
        !ctx->std_array_prototype)
        return 0;
    while (array->u.array.count < length)
        if (add_fast_array_element(ctx, array, JS_UNDEFINED, 0) < 0)
            return -1;
    return 0;
}

/* Only the items outside the overlap gain or lose a reference. */
static void move_items(JSContext *ctx, JSValue *items, int to, int from, int count) {
    int apart = min_int(abs(to - from), count), overlap = count - apart;
    for (int i = 0; i < apart; i++)
        js_dup(items[from + i + (to < from ? overlap : 0)]);
    for (int i = 0; i < apart; i++)
        JS_FreeValue(ctx, items[to + i + (to < from ? 0 : overlap)]);
    memmove(items + to, items + from, count * sizeof *items);
}

/* 1 for `(a, b) => a - b`, -1 for `b - a`, and 0 for any other comparator. */
static int sign_of_subtraction(JSValueConst function) {
    static const uint8_t rising[] = {OP_get_arg0, OP_get_arg1, OP_sub, OP_return};
    static const uint8_t falling[] = {OP_get_arg1, OP_get_arg0, OP_sub, OP_return};
    JSFunctionBytecode *code = JS_GetFunctionBytecode(function);
    if (!code || code->func_kind != JS_FUNC_NORMAL || code->byte_code_len != sizeof rising)
        return 0;
    return !memcmp(code->byte_code_buf, rising, sizeof rising) -
           !memcmp(code->byte_code_buf, falling, sizeof falling);
}

/* ---- A for-of loop or a destructuring has an iterator and its `next` on the stack. For an array
 * whose iteration nobody has changed, these are an index and the array. */

static bool start_array_loop(JSContext *ctx, JSValue *top) {
    JSObject *array = as_dense_array(top[-1]);
    JSObject *iterators = JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_ARRAY_ITERATOR]);
    if (!array ||
        !IS_BUILT_IN(ctx, peek(array, JS_ATOM_Symbol_iterator, JS_PROP_NORMAL),
                     js_create_array_iterator, JS_ITERATOR_KIND_VALUE) ||
        !IS_BUILT_IN(ctx, peek(iterators, JS_ATOM_next, JS_PROP_NORMAL), js_array_iterator_next,
                     0) ||
        !JS_IsUndefined(peek(iterators, JS_ATOM_return, JS_PROP_NORMAL)))
        return false;
    top[0] = top[-1];
    top[-1] = js_int32(0);
    return true;
}

ALWAYS_INLINE bool is_array_loop(const JSValue *loop) {
    return JS_VALUE_GET_TAG(loop[0]) == JS_TAG_INT;
}

/* At the end of the array, or at a hole that the loop has made. */
static no_inline int step_past_items(JSContext *ctx, JSValue *loop, JSValue *out) {
    uint32_t index = JS_VALUE_GET_INT(loop[0]), length = 0;
    JS_ToUint32(ctx, &length, JS_VALUE_GET_OBJ(loop[1])->prop[0].u.value);
    out[0] = index < length ? JS_GetPropertyUint32(ctx, loop[1], index) : JS_UNDEFINED;
    out[1] = js_bool(index >= length);
    loop[0] =
        index < length && !JS_IsException(out[0]) ? js_int32((int32_t)index + 1) : JS_UNDEFINED;
    return -JS_IsException(out[0]);
}

/* Gives the next value, and whether the loop is done. */
ALWAYS_INLINE int step_array_loop(JSContext *ctx, JSValue *loop, JSValue *out) {
    JSObject *array = JS_VALUE_GET_OBJ(loop[1]);
    uint32_t index = JS_VALUE_GET_INT(loop[0]);
    if (index >= array->u.array.count)
        return step_past_items(ctx, loop, out);
    loop[0] = js_int32((int32_t)index + 1);
    out[0] = js_dup(array->u.array.u.values[index]);
    out[1] = JS_FALSE;
    return 0;
}
