/* HTTP to servers in the sandbox, for lib/web/loopback.js. */
#include <errno.h>

#include "../../socket_abi.h"
#include "guest.h"

/* (message): a descriptor, or a negative errno; undefined if the request is one for the host. */
NATIVE(begin_local) {
    wire_writer out = {0};
    bool ok = message_to_wire(ctx, &out, argv[0]);
    int32_t fd = ok ? ortet_http_begin(out.data, out.length) : 0;
    free(out.data);
    if (!ok)
        return JS_EXCEPTION;
    return fd == -ECONNREFUSED ? JS_UNDEFINED : JS_NewInt32(ctx, fd);
}

/* (descriptor, message): the answer, or a negative errno; undefined until there is one. */
NATIVE(finish_local) {
    int32_t fd = 0, length = 1 << 14, capacity = 0;
    wire_writer out = {0};
    uint8_t *answer = NULL;
    bool ok = JS_ToInt32(ctx, &fd, argv[0]) == 0 && message_to_wire(ctx, &out, argv[1]);
    while (ok && length > capacity) {
        js_free(ctx, answer);
        capacity = length;
        ok = (answer = js_malloc(ctx, (size_t)capacity));
        length = ok ? ortet_http_finish(fd, out.data, out.length, answer, (uint32_t)capacity) : 0;
    }
    free(out.data);
    JSValue result = ok ? JS_UNDEFINED : JS_EXCEPTION;
    if (ok && length != -EAGAIN)
        result = length < 0 ? JS_NewInt32(ctx, length) : answer_from_wire(ctx, answer);
    js_free(ctx, answer);
    return result;
}

int add_loopback(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("beginLocal", 1, begin_local),
        JS_CFUNC_DEF("finishLocal", 2, finish_local),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
