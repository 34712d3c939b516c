/* The event loop's wait for time, descriptors, answers and signals. */
#include <wasi/api.h>

#include "../../background_abi.h"
#include "../../thread_abi.h"
#include "guest.h"

enum { TAKES_ANSWER = 1, TAKES_SIGNALS = 2, IS_PUT_OFF = 4 };

static uint64_t caught;

/* Not on the stack, which a wait that was put off may lose. */
static struct {
    __wasi_subscription_t *wanted;
    __wasi_event_t *events; /* in the same block */
    size_t count;
} waiting;

static void set_signals(bool blocks) {
    ortet_signal_state state = {guest_is_command() ? IGNORED_SIGNALS & ~caught : 0, caught,
                                blocks ? caught : 0};
    (void)ortet_signal_swap(&state, NULL);
}

/* (mask): those signals wait for `poll`. */
NATIVE(catch_signals) {
    uint64_t wanted = (uint32_t)number_argument(ctx, argv[0]);
    if (caught & ~wanted) /* one that has come for a listener must not take its default action */
        (void)ortet_signal_swap(&(ortet_signal_state){caught & ~wanted, wanted, wanted}, NULL);
    caught = wanted;
    set_signals(true);
    return JS_UNDEFINED;
}

static bool subscribe(JSContext *ctx, double timeout, bool takes_answer, const int32_t *watches,
                      size_t count) {
    js_free(ctx, waiting.wanted);
    __wasi_subscription_t *next = waiting.wanted =
        js_mallocz(ctx, (count + 2) * (sizeof *waiting.wanted + sizeof *waiting.events));
    if (!next)
        return false;
    waiting.events = (__wasi_event_t *)(next + count + 2);
    for (size_t i = 0; i < count; i++)
        *next++ = (__wasi_subscription_t){
            i + 1,
            {watches[i] & 1 ? __WASI_EVENTTYPE_FD_WRITE : __WASI_EVENTTYPE_FD_READ,
             {.fd_read = {watches[i] >> 1}}}};
    if (timeout < 1e12)
        next++->u.u.clock = (__wasi_subscription_clock_t){
            .id = __WASI_CLOCKID_MONOTONIC,
            .timeout = timeout > 0 ? (uint64_t)(timeout * 1e6) + 1 : 0};
    if (takes_answer || next == waiting.wanted)
        next++->u.tag = ORTET_POLL_ANSWER;
    waiting.count = (size_t)(next - waiting.wanted);
    return true;
}

void await_events(void) {
    __wasi_size_t count;
    if (caught)
        set_signals(false);
    ortet_restartable();
    (void)__wasi_poll_oneoff(waiting.wanted, waiting.events, waiting.count, &count);
}

/* (milliseconds, flags, watches): waits, and returns the mask of the signals that have come. Each
 * watch is an int32 of twice a descriptor, plus one for writing. Those that are ready become -1. */
NATIVE(await_any) {
    double timeout = 0;
    JS_ToFloat64(ctx, &timeout, argv[0]);
    int32_t flags = number_argument(ctx, argv[1]);
    byte_range list = bytes_argument(ctx, argv[2]);
    int32_t *watches = (int32_t *)list.data;
    if (JS_HasException(ctx) ||
        !subscribe(ctx, timeout, flags & TAKES_ANSWER, watches, list.size / sizeof *watches))
        return JS_EXCEPTION;
    if (flags & IS_PUT_OFF)
        return JS_NewInt32(ctx, 0);
    bool takes_signals = caught && (flags & TAKES_SIGNALS);
    if (takes_signals)
        set_signals(false);
    __wasi_size_t count = 0;
    __wasi_errno_t error =
        __wasi_poll_oneoff(waiting.wanted, waiting.events, waiting.count, &count);
    for (size_t i = 0; i < count && !error; i++)
        if (waiting.events[i].userdata)
            watches[waiting.events[i].userdata - 1] = -1;
    uint32_t arrived = 0;
    for (int32_t signal; takes_signals && (signal = ortet_signal_take()) > 0;)
        arrived |= 1U << (signal - 1);
    if (takes_signals)
        set_signals(true);
    if (!error || arrived)
        return JS_NewUint32(ctx, arrived);
    if (error != __WASI_ERRNO_INTR)
        return JS_ThrowPlainError(ctx, "The event loop cannot wait (WASI error %d)", error);
    engine_stop |= STOP_INTERRUPTED;
    return engine_throw_stop(ctx);
}

int add_poll(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("catchSignals", 1, catch_signals),
        JS_CFUNC_DEF("poll", 3, await_any),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
