/* The arguments of `native`'s functions, and the memory of C libraries that objects own. */
#include "guest.h"

typedef struct resource {
    resource_release *release;
    _Alignas(8) uint8_t content[];
} resource;

static JSClassID resource_class;

byte_range bytes_argument(JSContext *ctx, JSValueConst value) {
    static uint8_t nothing[1];
    size_t size = 0;
    uint8_t *data =
        JS_IsUndefined(value) || JS_HasException(ctx) ? NULL : JS_GetUint8Array(ctx, &size, value);
    return data ? (byte_range){data, size} : (byte_range){nothing, 0};
}

int32_t number_argument(JSContext *ctx, JSValueConst value) {
    int32_t result = 0;
    return JS_ToInt32(ctx, &result, value) < 0 ? 0 : result;
}

static void finalize(JSRuntime *rt, JSValueConst owner) {
    resource *self = JS_GetOpaque(owner, resource_class);
    self->release(self->content);
    js_free_rt(rt, self);
}

void *new_resource(JSContext *ctx, JSValue *owner, size_t size, resource_release *release) {
    static const JSClassDef definition = {.class_name = "Resource", .finalizer = finalize};
    JSRuntime *rt = JS_GetRuntime(ctx);
    *owner = JS_EXCEPTION;
    if (!JS_IsRegisteredClass(rt, JS_NewClassID(rt, &resource_class)) &&
        JS_NewClass(rt, resource_class, &definition) < 0) {
        JS_ThrowOutOfMemory(ctx);
        return NULL;
    }
    resource *self = JS_HasException(ctx) ? NULL : js_mallocz(ctx, sizeof *self + size);
    if (self)
        *owner = JS_NewObjectClass(ctx, resource_class);
    if (JS_IsException(*owner)) {
        js_free(ctx, self);
        return NULL;
    }
    self->release = release;
    JS_SetOpaque(*owner, self);
    return self->content;
}

void *resource_of(JSContext *ctx, JSValueConst owner, resource_release *release) {
    resource *self = JS_GetOpaque(owner, resource_class);
    if (!self || self->release != release)
        JS_ThrowTypeError(ctx, "Illegal invocation");
    return JS_HasException(ctx) ? NULL : self->content;
}
