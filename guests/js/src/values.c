/* JavaScript values to and from the messages of abi.h. */
#include <math.h>
#include <stdio.h>

#include "guest.h"

#define MAX_SAFE_INTEGER 9007199254740991

static JSValue bigint_from_hex(JSContext *ctx, wire_item item) {
    JSValue digits = JS_NewStringLen(ctx, item.as.data, item.count);
    JSValue value = JS_IsException(digits) ? digits : call_hook("bigintFromHex", 1, &digits);
    JS_FreeValue(ctx, digits);
    return value;
}

const uint8_t *types_of_item(item_types *all, uint32_t position) {
    for (; all->left > 0; all->left--) {
        const uint8_t *types = all->next;
        wire_item found = wire_next(&types);
        if (found.tag != ORTET_WIRE_INT || found.as.integer > position)
            break;
        if (found.as.integer == position)
            return types;
        all->next = types;
        wire_skip(&all->next);
    }
    return NULL;
}

const uint8_t *open_types(item_types *out, const uint8_t *types) {
    *out = (item_types){0};
    if (!types || *types != ORTET_WIRE_LIST)
        return types;
    uint32_t count = wire_next(&types).count;
    if (count == 0)
        return NULL;
    *out = (item_types){types, (count - 1) / 2};
    wire_skip(&out->next);
    return types;
}

static JSValue list_from_wire(JSContext *ctx, const uint8_t **at, uint32_t count,
                              item_types *types) {
    JSValue list = JS_NewArray(ctx);
    for (uint32_t i = 0; i < count && !JS_IsException(list); i++) {
        JSValue item = value_from_wire(ctx, at, types_of_item(types, i));
        if (JS_IsException(item) ||
            JS_DefinePropertyValueUint32(ctx, list, i, item, JS_PROP_C_W_E) < 0) {
            JS_FreeValue(ctx, list);
            return JS_EXCEPTION;
        }
    }
    return list;
}

/* Gives an object, or a Map if any key is no string. */
static JSValue map_from_wire(JSContext *ctx, const uint8_t **at, uint32_t count,
                             item_types *types) {
    JSValue items = JS_UNDEFINED;
    const uint8_t *key = *at;
    for (uint32_t i = 0; i < count && JS_IsUndefined(items); i++) {
        if (*key != ORTET_WIRE_STRING) {
            items = list_from_wire(ctx, at, 2 * count, types);
        } else if (i + 1 < count) {
            wire_skip(&key);
            wire_skip(&key);
        }
    }
    if (!JS_IsUndefined(items)) {
        JSValue map = JS_IsException(items) ? items : call_hook("mapFromItems", 1, &items);
        JS_FreeValue(ctx, items);
        return map;
    }
    JSValue object = JS_NewObject(ctx);
    for (uint32_t i = 0; i < count && !JS_IsException(object); i++) {
        wire_item name = wire_next(at);
        JSAtom atom = JS_NewAtomLen(ctx, name.as.data, name.count);
        JSValue item = atom == JS_ATOM_NULL
                           ? JS_EXCEPTION
                           : value_from_wire(ctx, at, types_of_item(types, 2 * i + 1));
        /* Defining, unlike setting, keeps "__proto__" as data. */
        if (JS_IsException(item) ||
            JS_DefinePropertyValue(ctx, object, atom, item, JS_PROP_C_W_E) < 0) {
            JS_FreeValue(ctx, object);
            object = JS_EXCEPTION;
        }
        JS_FreeAtom(ctx, atom);
    }
    return object;
}

static JSValue plain_from_wire(JSContext *ctx, const uint8_t **at, item_types *types) {
    wire_item item = wire_next(at);
    switch (item.tag) {
    case ORTET_WIRE_FALSE:
    case ORTET_WIRE_TRUE:
        return JS_NewBool(ctx, item.tag == ORTET_WIRE_TRUE);
    case ORTET_WIRE_INT:
        if (item.as.integer < -MAX_SAFE_INTEGER || item.as.integer > MAX_SAFE_INTEGER)
            return JS_NewBigInt64(ctx, item.as.integer);
        return JS_NewInt64(ctx, item.as.integer);
    case ORTET_WIRE_BIGINT:
        return bigint_from_hex(ctx, item);
    case ORTET_WIRE_FLOAT:
        return JS_NewFloat64(ctx, item.as.real);
    case ORTET_WIRE_STRING:
        return JS_NewStringLen(ctx, item.as.data, item.count);
    case ORTET_WIRE_BYTES:
        return JS_NewUint8ArrayCopy(ctx, (const uint8_t *)item.as.data, item.count);
    case ORTET_WIRE_LIST:
        return list_from_wire(ctx, at, item.count, types);
    case ORTET_WIRE_MAP:
        return map_from_wire(ctx, at, item.count, types);
    default:
        return JS_NULL;
    }
}

JSValue value_from_wire(JSContext *ctx, const uint8_t **at, const uint8_t *types) {
    item_types inner;
    const uint8_t *head = open_types(&inner, types);
    JSValue parts[] = {plain_from_wire(ctx, at, &inner), JS_UNDEFINED};
    if (!head || *head == ORTET_WIRE_NONE || JS_IsException(parts[0]))
        return parts[0];
    parts[1] = value_from_wire(ctx, &head, NULL);
    JSValue whole = JS_IsException(parts[1]) ? JS_EXCEPTION : call_hook("join", 2, parts);
    JS_FreeValues(ctx, parts[0], parts[1]);
    return whole;
}

JSValue answer_from_wire(JSContext *ctx, const uint8_t *message) {
    const uint8_t *types = wire_find(message, "value_types");
    const uint8_t *value = types ? wire_find(message, "value") : NULL;
    if (!value)
        return value_from_wire(ctx, &message, NULL);
    const uint8_t *id = wire_find(message, "id");
    JSValue answer = JS_NewObject(ctx);
    JSValue whole = JS_IsException(answer) ? JS_EXCEPTION : value_from_wire(ctx, &value, types);
    if (!JS_IsException(whole) &&
        JS_DefinePropertyValueStr(ctx, answer, "value", whole, JS_PROP_C_W_E) >= 0 &&
        JS_DefinePropertyValueStr(ctx, answer, "id", value_from_wire(ctx, &id, NULL),
                                  JS_PROP_C_W_E) >= 0)
        return answer;
    JS_FreeValue(ctx, answer);
    return JS_EXCEPTION;
}

/* A result must be data. For a call, an instance stands for its toJSON() or its own properties, and
 * undefined properties are left out. */
typedef enum value_use { FOR_RESULT, FOR_CALL } value_use;

typedef struct encoder {
    JSContext *ctx;
    wire_writer *out;
    value_use use;
    uint32_t nodes, depth;
    JSValue types; /* of the value just put, until its container takes them; mostly undefined */
    void *parents[ORTET_VALUE_MAX_DEPTH];
} encoder;

static bool put_value(encoder *e, JSValueConst value);

static bool refuse(const encoder *e, const char *what) {
    JS_ThrowTypeError(e->ctx, "Cannot send %s to the host", what);
    return false;
}

/* Takes `value`, which may be an exception. */
static bool put_and_free(encoder *e, JSValue value) {
    bool ok = !JS_IsException(value) && put_value(e, value);
    JS_FreeValue(e->ctx, value);
    return ok;
}

static bool put_span(encoder *e, uint8_t tag, const void *data, size_t length) {
    if (length > ORTET_VALUE_MAX_BYTES - e->out->length)
        return refuse(e, "more than 128 MiB");
    wire_put_span(e->out, tag, data, (uint32_t)length);
    return true;
}

static bool put_text(encoder *e, uint8_t tag, JSValueConst string) {
    size_t length;
    const char *utf8 = JS_ToCStringLen(e->ctx, &length, string);
    bool ok = utf8 && put_span(e, tag, utf8, length);
    JS_FreeCString(e->ctx, utf8);
    return ok;
}

/* `value` is a BigInt or a whole number. */
static bool put_large_integer(encoder *e, JSValueConst value) {
    JSValue form = call_hook("integerForWire", 1, &value);
    int64_t small = 0;
    bool ok = JS_IsString(form) ? put_text(e, ORTET_WIRE_BIGINT, form)
                                : !JS_IsException(form) && !JS_ToBigInt64(e->ctx, &small, form);
    if (ok && !JS_IsString(form))
        wire_put_int(e->out, small);
    JS_FreeValue(e->ctx, form);
    return ok;
}

static bool put_number(encoder *e, JSValueConst value) {
    double number = 0;
    JS_ToFloat64(e->ctx, &number, value);
    if (!isfinite(number) || number != trunc(number))
        wire_put_float(e->out, number);
    else if (fabs(number) <= MAX_SAFE_INTEGER)
        wire_put_int(e->out, (int64_t)number);
    else
        return put_large_integer(e, value);
    return true;
}

static bool set_item(const encoder *e, JSValueConst list, uint32_t index, JSValue item) {
    return JS_DefinePropertyValueUint32(e->ctx, list, index, item, JS_PROP_C_W_E) >= 0;
}

static JSValue take_types(encoder *e) {
    JSValue types = e->types;
    e->types = JS_UNDEFINED;
    return types;
}

/* Moves the types of the item just put into `*all`, those of its container. */
static bool collect_types(encoder *e, JSValue *all, uint32_t position) {
    if (JS_IsUndefined(e->types))
        return true;
    if (JS_IsUndefined(*all))
        *all = JS_NewArrayFrom(e->ctx, 1, (JSValue[]){JS_NULL});
    int64_t length = 0;
    return !JS_IsException(*all) && JS_GetLength(e->ctx, *all, &length) == 0 &&
           set_item(e, *all, (uint32_t)length, JS_NewUint32(e->ctx, position)) &&
           set_item(e, *all, (uint32_t)length + 1, take_types(e));
}

/* Takes `types`, those of the container just put. */
static bool leave_types(encoder *e, JSValue types, bool ok) {
    JS_FreeValue(e->ctx, e->types);
    e->types = types;
    return ok;
}

/* Takes `head`, the own type of the value just put. */
static bool name_type(encoder *e, JSValue head) {
    if (JS_IsException(head))
        return false;
    return JS_IsUndefined(e->types) ? leave_types(e, head, true) : set_item(e, e->types, 0, head);
}

static bool put_items(encoder *e, JSValueConst list, uint8_t tag) {
    int64_t count;
    if (JS_GetLength(e->ctx, list, &count) < 0)
        return false;
    if (count > ORTET_VALUE_MAX_NODES)
        return refuse(e, "so many items");
    uint32_t head = e->out->length;
    wire_put_count(e->out, tag, (uint32_t)(tag == ORTET_WIRE_MAP ? count / 2 : count));
    JSValue types = JS_UNDEFINED;
    bool ok = true, has_wide_key = false;
    for (uint32_t i = 0; ok && i < count; i++) {
        uint32_t start = e->out->length;
        ok = put_and_free(e, JS_GetPropertyUint32(e->ctx, list, i)) && collect_types(e, &types, i);
        has_wide_key |=
            ok && tag == ORTET_WIRE_MAP && i % 2 == 0 &&
            (e->out->data[start] == ORTET_WIRE_LIST || e->out->data[start] == ORTET_WIRE_MAP);
    }
    if (!leave_types(e, types, ok) || !has_wide_key)
        return ok;
    e->out->data[head] = ORTET_WIRE_LIST;
    memcpy(e->out->data + head + 1, &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
    return name_type(e, JS_NewString(e->ctx, "dict"));
}

/* Its numbers stay floats, also where they are whole. */
static bool put_floats(encoder *e, JSValueConst array) {
    int64_t count;
    if (JS_GetLength(e->ctx, array, &count) < 0)
        return false;
    if (count > (ORTET_VALUE_MAX_BYTES - e->out->length) / 9 ||
        (e->nodes += (uint32_t)count) > ORTET_VALUE_MAX_NODES)
        return refuse(e, "so many items");
    wire_put_count(e->out, ORTET_WIRE_LIST, (uint32_t)count);
    for (uint32_t i = 0; i < count; i++) {
        double number = NAN;
        JS_ToFloat64(e->ctx, &number, JS_GetPropertyUint32(e->ctx, array, i));
        wire_put_float(e->out, number);
    }
    return true;
}

/* Adds the types of a message's field as a further one. */
static bool put_types(encoder *e, const char *key) {
    char name[32];
    (void)snprintf(name, sizeof name, "%s_types", key);
    wire_put_string(e->out, name);
    return put_and_free(e, take_types(e));
}

static bool put_properties(encoder *e, JSValueConst object) {
    JSPropertyEnum *keys;
    uint32_t count, written = 0;
    if (JS_GetOwnPropertyNames(e->ctx, &keys, &count, object,
                               JS_GPN_STRING_MASK | JS_GPN_ENUM_ONLY))
        return false;
    uint32_t start = e->out->length;
    wire_put_count(e->out, ORTET_WIRE_MAP, 0);
    JSValue types = JS_UNDEFINED;
    bool ok = true, is_message = e->use == FOR_CALL && e->depth == 1;
    for (uint32_t i = 0; ok && i < count; i++) {
        JSValue item = JS_GetProperty(e->ctx, object, keys[i].atom);
        if (e->use == FOR_CALL && JS_IsUndefined(item))
            continue;
        uint32_t key = e->out->length;
        ok = !JS_IsException(item) && put_and_free(e, JS_AtomToString(e->ctx, keys[i].atom)) &&
             put_value(e, item);
        JS_FreeValue(e->ctx, item);
        if (ok && is_message && !JS_IsUndefined(e->types)) {
            const uint8_t *name = e->out->data + key;
            ok = put_types(e, wire_next(&name).as.data);
            written++;
        }
        ok = ok && collect_types(e, &types, 2 * written + 1);
        written++;
    }
    if (ok && !e->out->failed)
        memcpy(e->out->data + start + 1, &written, sizeof written);
    JS_FreePropertyEnum(e->ctx, keys, count);
    return leave_types(e, types, ok);
}

static bool put_typed(encoder *e, JSValueConst object) {
    JSValue parts = call_hook("split", 1, &object);
    bool ok = !JS_IsException(parts) && put_and_free(e, JS_GetPropertyUint32(e->ctx, parts, 0)) &&
              name_type(e, JS_GetPropertyUint32(e->ctx, parts, 1));
    JS_FreeValue(e->ctx, parts);
    return ok;
}

static bool put_object(encoder *e, JSValueConst object) {
    JSContext *ctx = e->ctx;
    int element_type = JS_GetTypedArrayType(object);
    if (engine_is_plain_object(ctx, object))
        return put_properties(e, object);
    if (element_type == JS_TYPED_ARRAY_UINT8 || JS_IsArrayBuffer(object)) {
        size_t size = 0;
        const uint8_t *data = element_type < 0 ? JS_GetArrayBuffer(ctx, &size, object)
                                               : JS_GetUint8Array(ctx, &size, object);
        return (data || !JS_HasException(ctx)) && put_span(e, ORTET_WIRE_BYTES, data, size);
    }
    if (element_type >= JS_TYPED_ARRAY_FLOAT16)
        return put_floats(e, object);
    if (JS_IsArray(object) || element_type >= 0)
        return put_items(e, object, ORTET_WIRE_LIST);
    if (JS_IsMap(object)) {
        JSValue items = engine_map_items(ctx, object);
        bool ok = !JS_IsException(items) && put_items(e, items, ORTET_WIRE_MAP);
        JS_FreeValue(ctx, items);
        return ok;
    }
    if (JS_IsDate(object) || JS_IsSet(object))
        return put_typed(e, object);
    if (e->use == FOR_RESULT)
        return refuse(e, "an instance of a class");
    return put_and_free(e, call_hook("dataOf", 1, &object));
}

static bool put_nested(encoder *e, JSValueConst object) {
    for (uint32_t i = 0; i < e->depth; i++)
        if (e->parents[i] == JS_VALUE_GET_PTR(object))
            return refuse(e, "a circular structure");
    if (e->depth == ORTET_VALUE_MAX_DEPTH)
        return refuse(e, "a value nested more than 200 deep");
    e->parents[e->depth++] = JS_VALUE_GET_PTR(object);
    bool ok = put_object(e, object);
    e->depth--;
    return ok;
}

static bool put_value(encoder *e, JSValueConst value) {
    bool ok = true;
    if (engine_stop) {
        engine_throw_stop(e->ctx);
        return false;
    }
    if (++e->nodes > ORTET_VALUE_MAX_NODES)
        return refuse(e, "so many items");
    if (e->out->length > ORTET_VALUE_MAX_BYTES - 16)
        return refuse(e, "more than 128 MiB");
    if (JS_IsNumber(value))
        ok = put_number(e, value);
    else if (JS_IsString(value))
        ok = put_text(e, ORTET_WIRE_STRING, value);
    else if (JS_IsObject(value))
        ok = put_nested(e, value);
    else if (JS_IsBool(value))
        wire_put_tag(e->out, JS_VALUE_GET_BOOL(value) ? ORTET_WIRE_TRUE : ORTET_WIRE_FALSE);
    else if (JS_IsBigInt(value))
        ok = put_large_integer(e, value);
    else if (JS_IsSymbol(value))
        return refuse(e, "a symbol");
    else
        wire_put_tag(e->out, ORTET_WIRE_NONE);
    if (ok && e->out->failed) {
        JS_ThrowOutOfMemory(e->ctx);
        return false;
    }
    return ok;
}

static void begin(encoder *e, JSContext *ctx, wire_writer *out, value_use use) {
    e->ctx = ctx;
    e->out = out;
    e->use = use;
    e->nodes = e->depth = 0;
    e->types = JS_UNDEFINED;
}

bool message_to_wire(JSContext *ctx, wire_writer *out, JSValueConst message) {
    encoder e;
    begin(&e, ctx, out, FOR_CALL);
    return leave_types(&e, JS_UNDEFINED, put_value(&e, message));
}

int result_to_wire(JSContext *ctx, wire_writer *out, const char *key, JSValueConst value) {
    encoder e;
    begin(&e, ctx, out, FOR_RESULT);
    wire_put_string(out, key);
    int pairs = !put_value(&e, value) ? 0 : JS_IsUndefined(e.types) ? 1 : 2 * put_types(&e, key);
    JS_FreeValue(ctx, e.types);
    return pairs;
}
