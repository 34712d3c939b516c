/* What the event loop stands on: jobs, rejections, the clock, randomness and calls to the host. */
#include <math.h>
#include <wasi/api.h>

#include "../../machine_abi.h"
#include "guest.h"

static struct {
    JSValue *promises;
    uint32_t count, capacity;
} rejected;

static void track_rejection(JSContext *ctx, JSValueConst promise, JSValueConst reason,
                            bool is_handled, void *opaque) {
    if (is_handled) {
        /* Mostly it is the latest. take_rejections passes over any other. */
        if (rejected.count > 0 && rejected.promises[rejected.count - 1] == promise)
            JS_FreeValue(ctx, rejected.promises[--rejected.count]);
        return;
    }
    if (rejected.count == rejected.capacity) {
        uint32_t capacity = 2 * rejected.capacity + 8;
        JSValue *grown = realloc(rejected.promises, capacity * sizeof *grown);
        if (!grown)
            return;
        rejected.promises = grown;
        rejected.capacity = capacity;
    }
    rejected.promises[rejected.count++] = JS_DupValue(ctx, promise);
}

bool has_rejections(void) {
    return rejected.count > 0;
}

void drop_rejections(JSContext *ctx) {
    while (rejected.count > 0)
        JS_FreeValue(ctx, rejected.promises[--rejected.count]);
}

/* Runs jobs until none is left. */
NATIVE(run_jobs) {
    JSContext *job_context;
    int status = 1;
    while (status > 0 && !engine_stop)
        status = JS_ExecutePendingJob(JS_GetRuntime(ctx), &job_context);
    if (engine_stop)
        return engine_throw_stop(ctx);
    return status < 0 ? JS_EXCEPTION : JS_UNDEFINED;
}

/* The promises still rejected without a handler, or undefined. */
NATIVE(take_rejections) {
    JSValue list = has_rejections() ? JS_NewArray(ctx) : JS_UNDEFINED;
    uint32_t length = 0;
    for (uint32_t i = 0; i < rejected.count && JS_IsObject(list); i++)
        if (!engine_is_handled(rejected.promises[i]))
            JS_DefinePropertyValueUint32(ctx, list, length++,
                                         JS_DupValue(ctx, rejected.promises[i]), JS_PROP_C_W_E);
    drop_rejections(ctx);
    return list;
}

/* The monotonic clock, in milliseconds. */
NATIVE(now) {
    __wasi_timestamp_t time = 0;
    if (__wasi_clock_time_get(__WASI_CLOCKID_MONOTONIC, 1, &time) != 0)
        return JS_ThrowPlainError(ctx, "The clock is not available");
    return JS_NewFloat64(ctx, (double)time / 1e6);
}

NATIVE(fill_random) {
    size_t size = 0;
    uint8_t *data = JS_GetUint8Array(ctx, &size, argv[0]);
    if (!data && JS_HasException(ctx))
        return JS_EXCEPTION;
    if (size > 0 && __wasi_random_get(data, size) != 0)
        return JS_ThrowPlainError(ctx, "Randomness is not available");
    return JS_DupValue(ctx, argv[0]);
}

/* Sends a message of ortet_call, and returns the call's id. */
NATIVE(start_call) {
    wire_writer out = {0};
    bool ok = message_to_wire(ctx, &out, argv[0]);
    JSValue id = ok ? JS_NewUint32(ctx, ortet_call(out.data, out.length)) : JS_EXCEPTION;
    free(out.data);
    return id;
}

/* (id, milliseconds): as ortet_wait. Returns the answer, or undefined if none came. */
NATIVE(await_answer) {
    uint32_t id;
    double timeout;
    if (JS_ToUint32(ctx, &id, argv[0]) < 0 || JS_ToFloat64(ctx, &timeout, argv[1]) < 0)
        return JS_EXCEPTION;
    int64_t nanoseconds = timeout <= 0 ? 0 : timeout < 1e12 ? (int64_t)(timeout * 1e6) + 1 : -1;
    int32_t length = ortet_wait(id, nanoseconds);
    if (length == ORTET_WAIT_STOPPED) {
        engine_stop |= STOP_INTERRUPTED;
        return engine_throw_stop(ctx);
    }
    if (length == ORTET_WAIT_IDLE)
        return JS_ThrowPlainError(ctx, "The host has dropped a call");
    if (length == ORTET_WAIT_TIMEOUT)
        return JS_UNDEFINED;
    uint8_t *message = js_malloc(ctx, (size_t)length);
    if (!message)
        return JS_EXCEPTION;
    ortet_take(message, (uint32_t)length);
    JSValue answer = answer_from_wire(ctx, message);
    js_free(ctx, message);
    return answer;
}

NATIVE(memory_size) {
    return JS_NewFloat64(ctx, 65536.0 * (double)__builtin_wasm_memory_size(0));
}

static JSValue list_of(JSContext *ctx, const uint64_t figures[4]) {
    JSValue items[4];
    for (size_t i = 0; i < COUNT(items); i++)
        items[i] = JS_NewFloat64(ctx, (double)figures[i]);
    return JS_NewArrayFrom(ctx, COUNT(items), items);
}

/* These two give the fields of machine_abi.h's structs. */
NATIVE(get_usage) {
    ortet_usage all = {0};
    (void)ortet_get_usage(&all);
    return list_of(ctx, (uint64_t[]){all.cpu, all.children_cpu, all.memory, all.children_memory});
}

NATIVE(get_capacity) {
    ortet_capacity all = {0};
    (void)ortet_get_capacity(&all);
    return list_of(ctx, (uint64_t[]){all.memory, all.memory_used, all.disk, all.disk_used});
}

/* NULL while local time is UTC, which then costs a Date no call. */
static JSContext *zoned;

NATIVE(use_zone) {
    zoned = JS_ToBool(ctx, argv[0]) ? ctx : NULL;
    return JS_UNDEFINED;
}

double guest_zone_offset(double time, bool is_local) {
    if (!zoned)
        return 0;
    JSValue arguments[] = {JS_NewFloat64(zoned, time), JS_NewBool(zoned, is_local)};
    double offset = NAN;
    JSValue result = call_hook("zoneOffset", COUNT(arguments), arguments);
    return JS_IsException(result) || JS_ToFloat64(zoned, &offset, result) < 0 ? NAN : offset;
}

int add_host(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("runJobs", 0, run_jobs),
        JS_CFUNC_DEF("takeRejections", 0, take_rejections),
        JS_CFUNC_DEF("now", 0, now),
        JS_CFUNC_DEF("fillRandom", 1, fill_random),
        JS_CFUNC_DEF("startCall", 1, start_call),
        JS_CFUNC_DEF("awaitAnswer", 2, await_answer),
        JS_CFUNC_DEF("memorySize", 0, memory_size),
        JS_CFUNC_DEF("usage", 0, get_usage),
        JS_CFUNC_DEF("capacity", 0, get_capacity),
        JS_CFUNC_DEF("useZone", 1, use_zone),
    };
    JS_SetHostPromiseRejectionTracker(JS_GetRuntime(ctx), track_rejection, NULL);
    if (add_compression(ctx, native) < 0 || add_crypto(ctx, native) < 0 ||
        add_http(ctx, native) < 0 || add_keys(ctx, native) < 0 || add_poll(ctx, native) < 0 ||
        add_realms(ctx, native) < 0)
        return -1;
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
