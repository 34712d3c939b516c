/* The calls on processes, for lib/children.js, lib/signals.js and lib/command.js. A failure is a
 * negative errno. */
#include <wasi/api.h>

#include "../../thread_abi.h"
#include "guest.h"

static int32_t number(JSContext *ctx, JSValueConst value) {
    int32_t result = 0;
    JS_ToInt32(ctx, &result, value);
    return result;
}

/* (folder, path, args, env, descriptors, group): all but the last are bytes. */
NATIVE(launch) {
    const uint8_t *parts[5];
    size_t sizes[5];
    for (size_t i = 0; i < COUNT(parts); i++) {
        parts[i] = JS_GetUint8Array(ctx, &sizes[i], argv[i]);
        if (JS_HasException(ctx))
            return JS_EXCEPTION;
    }
    ortet_command command = {(uintptr_t)parts[1], sizes[1], (uintptr_t)parts[2], sizes[2],
                             (uintptr_t)parts[3], sizes[3]};
    int32_t result = ortet_chdir(ORTET_CWD, (const char *)parts[0], sizes[0]);
    if (result == 0)
        result = ortet_launch(&command, number(ctx, argv[5]), (const void *)parts[4], sizes[4] / 4);
    return JS_NewInt32(ctx, result);
}

static JSValue pair(JSContext *ctx, int32_t first, int32_t second) {
    JSValue list = JS_NewArray(ctx);
    JS_SetPropertyUint32(ctx, list, 0, JS_NewInt32(ctx, first));
    JS_SetPropertyUint32(ctx, list, 1, JS_NewInt32(ctx, second));
    return list;
}

/* (end): the two ends, of which that one does not block. */
NATIVE(make_pipe) {
    int32_t ends[2];
    int32_t result = ortet_pipe(ends, 0);
    if (result < 0)
        return pair(ctx, result, result);
    (void)__wasi_fd_fdstat_set_flags(ends[number(ctx, argv[0]) != 0], __WASI_FDFLAGS_NONBLOCK);
    return pair(ctx, ends[0], ends[1]);
}

/* (pid, options): the result and the status. */
NATIVE(wait_for_child) {
    int32_t status = 0;
    int32_t result = ortet_waitpid(number(ctx, argv[0]), &status, number(ctx, argv[1]));
    return pair(ctx, result, status);
}

NATIVE(send_signal) {
    return JS_NewInt32(ctx, ortet_kill(number(ctx, argv[0]), number(ctx, argv[1])));
}

static uint64_t caught;

static void set_signals(bool blocks) {
    ortet_signal_state state = {guest_is_command() ? IGNORED_SIGNALS & ~caught : 0, caught,
                                blocks ? caught : 0};
    (void)ortet_signal_swap(&state, NULL);
}

/* (mask): those signals wait for awaitSignals. */
NATIVE(catch_signals) {
    uint64_t wanted = (uint32_t)number(ctx, argv[0]);
    if (caught & ~wanted) /* one that has come for a listener must not take its default action */
        (void)ortet_signal_swap(&(ortet_signal_state){caught & ~wanted, wanted, wanted}, NULL);
    caught = wanted;
    set_signals(true);
    return JS_UNDEFINED;
}

/* (milliseconds, takesAnswer, to read): waits for one of those or a signal, and returns the mask of
 * the signals that have come. */
NATIVE(await_signals) {
    double timeout;
    if (JS_ToFloat64(ctx, &timeout, argv[0]) < 0)
        return JS_EXCEPTION;
    __wasi_subscription_t wanted[3] = {0};
    __wasi_event_t events[3];
    __wasi_size_t count = 0;
    if (timeout < 1e12)
        wanted[count++].u.u.clock = (__wasi_subscription_clock_t){
            .id = __WASI_CLOCKID_MONOTONIC,
            .timeout = timeout > 0 ? (uint64_t)(timeout * 1e6) + 1 : 0};
    if (JS_ToBool(ctx, argv[1]) || !count)
        wanted[count++].u.tag = ORTET_POLL_ANSWER;
    int32_t fd = number(ctx, argv[2]);
    if (fd >= 0)
        wanted[count++].u = (__wasi_subscription_u_t){__WASI_EVENTTYPE_FD_READ, {.fd_read = {fd}}};
    set_signals(false);
    bool is_cut = __wasi_poll_oneoff(wanted, events, count, &count) == __WASI_ERRNO_INTR;
    uint32_t arrived = 0;
    for (int32_t signal; (signal = ortet_signal_take()) > 0;)
        arrived |= 1U << (signal - 1);
    set_signals(true);
    if (!is_cut || arrived)
        return JS_NewUint32(ctx, arrived);
    engine_stop |= STOP_INTERRUPTED;
    return engine_throw_stop(ctx);
}

/* (to write, to read, to read, milliseconds): waits for one of them. Any may be negative. */
NATIVE(await_pipes) {
    enum { PIPES = 3 };
    __wasi_subscription_t wanted[PIPES + 1] = {0};
    __wasi_event_t events[PIPES + 1];
    __wasi_size_t count = 0;
    for (int i = 0; i <= PIPES; i++) {
        int32_t given = number(ctx, argv[i]);
        if (given < 0)
            continue;
        __wasi_subscription_u_t *each = &wanted[count++].u;
        if (i < PIPES) {
            each->tag = i ? __WASI_EVENTTYPE_FD_READ : __WASI_EVENTTYPE_FD_WRITE;
            each->u.fd_read.file_descriptor = given;
        } else {
            each->u.clock.id = __WASI_CLOCKID_MONOTONIC;
            each->u.clock.timeout = (uint64_t)given * 1000000;
        }
    }
    return JS_NewInt32(ctx, -__wasi_poll_oneoff(wanted, events, count, &count));
}

NATIVE(process_id) {
    return JS_NewInt32(ctx, ortet_process_id(0, number(ctx, argv[0])));
}

NATIVE(working_folder) {
    char path[4096];
    int32_t length = ortet_getcwd(path, sizeof path);
    return JS_NewStringLen(ctx, path, length > 0 ? length : 0);
}

/* (isEnvironment): the strings one after another, each with its NUL. */
NATIVE(command_line) {
    bool is_environment = JS_ToBool(ctx, argv[0]);
    __wasi_size_t count = 0, size = 0;
    (void)(is_environment ? __wasi_environ_sizes_get : __wasi_args_sizes_get)(&count, &size);
    uint8_t **pointers = (uint8_t **)js_malloc(ctx, count * sizeof *pointers + size + 1);
    if (!pointers)
        return JS_EXCEPTION;
    uint8_t *text = (uint8_t *)(pointers + count);
    (void)(is_environment ? __wasi_environ_get : __wasi_args_get)(pointers, text);
    JSValue result = JS_NewStringLen(ctx, (const char *)text, size);
    js_free(ctx, (void *)pointers);
    return result;
}

int add_children(JSContext *ctx, JSValueConst native) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("launch", 6, launch),
        JS_CFUNC_DEF("pipe", 1, make_pipe),
        JS_CFUNC_DEF("waitpid", 2, wait_for_child),
        JS_CFUNC_DEF("kill", 2, send_signal),
        JS_CFUNC_DEF("catchSignals", 1, catch_signals),
        JS_CFUNC_DEF("awaitSignals", 3, await_signals),
        JS_CFUNC_DEF("awaitPipes", 4, await_pipes),
        JS_CFUNC_DEF("processId", 1, process_id),
        JS_CFUNC_DEF("workingFolder", 0, working_folder),
        JS_CFUNC_DEF("commandLine", 1, command_line),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
