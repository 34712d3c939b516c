/* Looks inside values without running any of the user's code. */

bool engine_is_plain_object(JSContext *ctx, JSValueConst value) {
    if (JS_GetClassID(value) != JS_CLASS_OBJECT)
        return false;
    JSObject *prototype = JS_VALUE_GET_OBJ(value)->shape->proto;
    return !prototype || prototype == JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_OBJECT]);
}

bool engine_is_handled(JSValueConst promise) {
    return ((JSPromiseData *)JS_GetOpaque(promise, JS_CLASS_PROMISE))->is_handled;
}

/* Takes `list` and `item`, and returns the list or an exception. */
static JSValue appended(JSContext *ctx, JSValue list, JSValue item) {
    if (JS_IsException(list) || JS_IsException(item))
        JS_FreeValue(ctx, item);
    else if (add_fast_array_element(ctx, JS_VALUE_GET_OBJ(list), item, 0) >= 0)
        return list;
    JS_FreeValue(ctx, list);
    return JS_EXCEPTION;
}

static JSValue items_after(JSContext *ctx, JSMapState *map, struct list_head *link) {
    JSValue items = JS_NewArray(ctx);
    for (link = link->next; link != &map->records; link = link->next) {
        JSMapRecord *record = list_entry(link, JSMapRecord, link);
        if (!record->empty) {
            items = appended(ctx, items, js_dup(record->key));
            items = appended(ctx, items, js_dup(record->value));
        }
    }
    return items;
}

JSValue engine_map_items(JSContext *ctx, JSValueConst map) {
    JSMapState *state = JS_VALUE_GET_OBJ(map)->u.map_state;
    return items_after(ctx, state, &state->records);
}

/* The engine's class of a value: "Map", "Arguments", "Set Iterator", "Proxy" and so on. */
static JSValue reflect_class(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    JSClassID id = JS_GetClassID(argv[0]);
    if (id == JS_INVALID_CLASS_ID)
        return JS_UNDEFINED;
    if (id == JS_CLASS_PROXY || id == JS_CLASS_MODULE_NS)
        return JS_AtomToString(ctx, id == JS_CLASS_PROXY ? JS_ATOM_Proxy : JS_ATOM_Module);
    return JS_AtomToString(ctx, ctx->rt->class_array[id].class_name);
}

/* [state, result], where the state is 0 (pending), 1 (fulfilled) or 2 (rejected). */
static JSValue reflect_promise(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    JSValue parts[] = {js_int32(JS_PromiseState(ctx, argv[0])), JS_PromiseResult(ctx, argv[0])};
    return JS_NewArrayFrom(ctx, 2, parts);
}

static JSValue reflect_target(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    JSProxyData *proxy = JS_GetOpaque(argv[0], JS_CLASS_PROXY);
    return proxy && !proxy->is_revoked ? js_dup(proxy->target) : JS_NULL;
}

/* [kind, keys and values in turn] of what an iterator over a Map or Set has yet to give. The kind
 * is 0 (keys), 1 (values) or 2 (entries). */
static JSValue reflect_iterator(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    JSClassID id = JS_GetClassID(argv[0]);
    if (id != JS_CLASS_MAP_ITERATOR && id != JS_CLASS_SET_ITERATOR)
        return JS_ThrowTypeErrorInvalidClass(ctx, JS_CLASS_MAP_ITERATOR);
    JSMapIteratorData *iterator = JS_GetOpaque(argv[0], id);
    JSValue parts = appended(ctx, JS_NewArray(ctx), js_int32(iterator->kind));
    if (JS_IsUndefined(iterator->obj))
        return appended(ctx, parts, JS_NewArray(ctx));
    JSMapState *map = JS_VALUE_GET_OBJ(iterator->obj)->u.map_state;
    JSMapRecord *current = iterator->cur_record;
    return appended(ctx, parts, items_after(ctx, map, current ? &current->link : &map->records));
}

/* The own keys that are no indices, at a cost that does not grow with an array's length. */
static JSValue reflect_named_keys(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    if (!JS_IsObject(argv[0]))
        return JS_ThrowTypeErrorNotAnObject(ctx);
    JSValue keys = JS_NewArray(ctx);
    JSShape *shape = JS_VALUE_GET_OBJ(argv[0])->shape;
    for (int i = 0; i < shape->prop_count; i++) {
        JSAtom atom = get_shape_prop(shape)[i].atom;
        uint32_t index;
        if (atom != JS_ATOM_NULL && !JS_AtomIsArrayIndex(ctx, &index, atom) &&
            JS_AtomGetKind(ctx, atom) != JS_ATOM_KIND_PRIVATE)
            keys = appended(ctx, keys, JS_AtomToValue(ctx, atom));
    }
    return keys;
}

static void put_frames(JSContext *ctx, DynBuf *out, JSValueConst above);
static JSValue string_from(JSContext *ctx, DynBuf *text, size_t start);

/* The lines of the user's stack, as they would follow an error's heading. */
static JSValue reflect_frames(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    DynBuf text;
    js_dbuf_init(ctx, &text);
    put_frames(ctx, &text, JS_UNDEFINED);
    JSValue frames = string_from(ctx, &text, 0);
    dbuf_free(&text);
    return frames;
}

static JSValue reflect_heap(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    return js_uint32(ctx->rt->malloc_state.malloc_size);
}

int engine_add_reflection(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("classOf", 1, reflect_class),
        JS_CFUNC_DEF("clone", 3, native_clone),
        JS_CFUNC_DEF("promiseParts", 1, reflect_promise),
        JS_CFUNC_DEF("proxyTarget", 1, reflect_target),
        JS_CFUNC_DEF("iteratorParts", 1, reflect_iterator),
        JS_CFUNC_DEF("namedKeys", 1, reflect_named_keys),
        JS_CFUNC_DEF("frames", 0, reflect_frames),
        JS_CFUNC_DEF("heapUsed", 0, reflect_heap),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, countof(functions));
}
