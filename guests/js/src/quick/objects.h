/* Making objects, and listing what plain ones hold.
 *
 * QuickJS frees a shape with its last object, so each `{a, b, c}` would make and free the shapes of
 * `{}`, `{a}` and `{a, b}`. This table keeps the steps between shapes until the next collection. A
 * shape with two references never changes, so a step stays true. */

enum {
    TRANSITION_BITS = 9,
    MOST_KEPT_PROPERTIES = 24, /* a larger object is likely a dictionary */
    UNKEPT_STEPS = 256,        /* a short run is spared the table's page */
};

typedef struct transition {
    JSShape *from, *to; /* `from` is NULL for an empty shape */
} transition;

static transition transitions[1 << TRANSITION_BITS];

static inline transition *transition_at(const JSShape *from, JSAtom name) {
    return &transitions[((uintptr_t)from + name) * 0x9e3779b1U >> (32 - TRANSITION_BITS)];
}

static inline bool keeps_transitions(void) {
    if (likely(hot.shape_steps == UNKEPT_STEPS))
        return true;
    hot.shape_steps++;
    return false;
}

static void forget_transition(JSRuntime *rt, transition *step) {
    transition old = *step;
    *step = (transition){0};
    js_free_shape_null(rt, old.from);
    js_free_shape_null(rt, old.to);
}

static void forget_transitions(JSRuntime *rt) {
    for (size_t i = 0; hot.shape_steps == UNKEPT_STEPS && i < countof(transitions); i++)
        if (transitions[i].to)
            forget_transition(rt, &transitions[i]);
}

static void keep_empty_shape(JSRuntime *rt, JSShape *shape) {
    if (!keeps_transitions())
        return;
    transition *step = transition_at(shape, JS_ATOM_NULL);
    forget_transition(rt, step);
    step->to = js_dup_shape(shape);
}

static no_inline JSProperty *learn_transition(JSContext *ctx, JSObject *object, JSAtom name,
                                              int flags, transition *step) {
    JSRuntime *rt = ctx->rt;
    forget_transition(rt, step);
    /* QuickJS looks at this only when it makes an empty shape. */
    if (2 * (rt->shape_hash_count + 1) > rt->shape_hash_size)
        resize_shape_hash(rt, rt->shape_hash_bits + 1);
    JSShape *from = js_dup_shape(object->shape);
    JSProperty *added = add_property_slowly(ctx, object, name, flags);
    if (added)
        *step = (transition){from, js_dup_shape(object->shape)};
    else
        js_free_shape(rt, from);
    return added;
}

static inline JSProperty *add_property(JSContext *ctx, JSObject *p, JSAtom prop, int prop_flags) {
    JSShape *from = p->shape;
    int count = from->prop_count;
    if (!from->is_hashed || count >= MOST_KEPT_PROPERTIES || p->is_prototype ||
        !keeps_transitions())
        return add_property_slowly(ctx, p, prop, prop_flags);
    transition *step = transition_at(from, prop);
    JSShape *to = step->to;
    if (step->from != from || get_shape_prop(to)[count].atom != prop ||
        get_shape_prop(to)[count].flags != prop_flags)
        return learn_transition(ctx, p, prop, prop_flags, step);
    if (to->prop_size != from->prop_size) {
        JSProperty *larger = js_realloc(ctx, p->prop, to->prop_size * sizeof *larger);
        if (!larger)
            return NULL;
        p->prop = larger;
    }
    JS_REF_COUNT(from)--; /* the table has another */
    p->shape = js_dup_shape(to);
    return &p->prop[count];
}

/* Whether defining it only adds a value: to an ordinary object, or at the end of an array. */
ALWAYS_INLINE bool is_new_property(JSValueConst object, JSAtom name, int flags) {
    if (!JS_IsObject(object) || (flags & ~(JS_PROP_C_W_E | JS_PROP_THROW)))
        return false;
    JSObject *p = JS_VALUE_GET_OBJ(object);
    if (!p->is_exotic)
        return p->extensible && !find_own_property1(p, name);
    return p->class_id == JS_CLASS_ARRAY && p->fast_array && p->extensible &&
           name == __JS_AtomFromUInt32(p->u.array.count) &&
           (flags & JS_PROP_C_W_E) == JS_PROP_C_W_E;
}

ALWAYS_INLINE int define_new(JSContext *ctx, JSValueConst object, JSAtom name, JSValue value,
                             int flags) {
    JSObject *p = JS_VALUE_GET_OBJ(object);
    if (p->is_exotic)
        return add_fast_array_element(ctx, p, value, flags);
    JSProperty *added = add_property(ctx, p, name, flags & JS_PROP_C_W_E);
    if (!added) {
        JS_FreeValue(ctx, value);
        return -1;
    }
    added->u.value = value;
    return true;
}

/* A record's properties are all values with names, so its shape lists them in their order. */
static JSObject *as_record(JSContext *ctx, JSValueConst value) {
    JSObject *object = object_or_null(value);
    if (!object || object->class_id != JS_CLASS_OBJECT)
        return NULL;
    JSShapeProperty *properties = get_shape_prop(object->shape);
    for (int i = 0; i < object->shape->prop_count; i++) {
        uint32_t index;
        if (properties[i].atom != JS_ATOM_NULL &&
            ((properties[i].flags & JS_PROP_TMASK) ||
             JS_AtomIsArrayIndex(ctx, &index, properties[i].atom)))
            return NULL;
    }
    return object;
}

/* The name of a record's property, or NULL if Object.keys leaves it out. */
static inline JSString *listed_name(JSContext *ctx, JSObject *record, int position) {
    const JSShapeProperty *property = &get_shape_prop(record->shape)[position];
    JSString *name = ctx->rt->atom_array[property->atom];
    bool is_listed = property->flags & JS_PROP_ENUMERABLE && name->atom_type == JS_ATOM_TYPE_STRING;
    return is_listed ? name : NULL;
}

/* Object.keys, values and entries. */
static JSValue list_record(JSContext *ctx, JSValueConst value, int flags, int kind) {
    JSObject *record = as_record(ctx, value);
    if (!record || flags != (JS_GPN_ENUM_ONLY | JS_GPN_STRING_MASK))
        return DECLINED;
    JSValue list = new_array(ctx, record->shape->prop_count);
    for (int i = 0; i < record->shape->prop_count && !JS_IsException(list); i++) {
        JSString *name = listed_name(ctx, record, i);
        if (!name)
            continue;
        JSValueConst entry[] = {JS_MKPTR(JS_TAG_STRING, name), record->prop[i].u.value};
        list = pushed(ctx, list,
                      kind == JS_ITERATOR_KIND_KEY_AND_VALUE
                          ? js_create_array(ctx, 2, entry)
                          : js_dup(entry[kind == JS_ITERATOR_KIND_VALUE]));
    }
    return list;
}

/* ---- structuredClone. */

typedef struct cloning {
    JSValueConst copies; /* a Map from each object that was met */
    JSValueConst copy_other;
} cloning;

/* A copy that holds the very values of a plain object or array. */
static JSValue shallow_copy(JSContext *ctx, JSValueConst value) {
    JSObject *array = as_dense_array(value), *record = as_record(ctx, value);
    if (array && array->shape == ctx->array_shape)
        return js_create_array(ctx, (int)array->u.array.count, array->u.array.u.values);
    if (!record || record->shape->proto != JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_OBJECT]))
        return DECLINED;
    JSValue copy = JS_NewObject(ctx);
    for (int i = 0; i < record->shape->prop_count && !JS_IsException(copy); i++)
        if (listed_name(ctx, record, i) &&
            define_new(ctx, copy, get_shape_prop(record->shape)[i].atom,
                       js_dup(record->prop[i].u.value), JS_PROP_C_W_E) < 0)
            set_value(ctx, &copy, JS_EXCEPTION);
    return copy;
}

static JSValue clone_value(JSContext *ctx, const cloning *job, JSValueConst value) {
    if (!JS_IsObject(value) && !JS_IsSymbol(value))
        return js_dup(value);
    if (js_check_stack_overflow(ctx->rt, 0))
        return JS_ThrowStackOverflow(ctx);
    JSMapState *copies = JS_GetOpaque2(ctx, job->copies, JS_CLASS_MAP);
    if (!copies || js_poll_interrupts(ctx))
        return JS_EXCEPTION;
    JSMapRecord *known = map_find_record(ctx, copies, value);
    if (known)
        return js_dup(known->value);
    JSValue copy = shallow_copy(ctx, value);
    if (copy == DECLINED)
        return JS_Call(ctx, job->copy_other, JS_UNDEFINED, 2, (JSValueConst[]){value, job->copies});
    if (JS_IsException(copy) || !(known = map_add_record(ctx, copies, value))) {
        JS_FreeValue(ctx, copy);
        return JS_EXCEPTION;
    }
    known->value = copy; /* no program can reach it before the whole is done */
    JSObject *object = JS_VALUE_GET_OBJ(copy);
    int count = object->fast_array ? (int)object->u.array.count : object->shape->prop_count;
    for (int i = 0; i < count; i++) {
        JSValue *slot =
            object->fast_array ? &object->u.array.u.values[i] : &object->prop[i].u.value;
        JSValue item = clone_value(ctx, job, *slot);
        if (JS_IsException(item))
            return item;
        set_value(ctx, slot, item);
    }
    return js_dup(copy);
}

/* (value, copies, copyOther): copies plain objects and arrays, and has lib/ copy the rest. */
static JSValue native_clone(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
    return clone_value(ctx, &(cloning){argv[1], argv[2]}, argv[0]);
}
