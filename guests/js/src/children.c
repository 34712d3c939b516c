/* The calls on processes, for lib/. A failure is a negative errno. */
#include <wasi/api.h>

#include "../../socket_abi.h"
#include "guest.h"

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
        result = ortet_launch(&command, number_argument(ctx, argv[5]), (const void *)parts[4],
                              sizes[4] / 4);
    return JS_NewInt32(ctx, result);
}

static JSValue pair(JSContext *ctx, int32_t first, int32_t second) {
    JSValue list = JS_NewArray(ctx);
    JS_SetPropertyUint32(ctx, list, 0, JS_NewInt32(ctx, first));
    JS_SetPropertyUint32(ctx, list, 1, JS_NewInt32(ctx, second));
    return list;
}

/* (end, isDuplex): the two ends, of which that one does not block. */
NATIVE(make_pipe) {
    int32_t ends[2];
    int32_t result = JS_ToBool(ctx, argv[1])
                         ? ortet_socket_pair(ORTET_AF_UNIX, ORTET_SOCK_STREAM, 0, ends)
                         : ortet_pipe(ends, 0);
    if (result < 0)
        return pair(ctx, result, result);
    (void)__wasi_fd_fdstat_set_flags(ends[number_argument(ctx, argv[0]) != 0],
                                     __WASI_FDFLAGS_NONBLOCK);
    return pair(ctx, ends[0], ends[1]);
}

/* (pid, options): the result and the status. */
NATIVE(wait_for_child) {
    int32_t status = 0;
    int32_t result =
        ortet_waitpid(number_argument(ctx, argv[0]), &status, number_argument(ctx, argv[1]));
    return pair(ctx, result, status);
}

NATIVE(send_signal) {
    return JS_NewInt32(ctx,
                       ortet_kill(number_argument(ctx, argv[0]), number_argument(ctx, argv[1])));
}

NATIVE(process_id) {
    return JS_NewInt32(ctx, ortet_process_id(0, number_argument(ctx, argv[0])));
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
        JS_CFUNC_DEF("pipe", 2, make_pipe),
        JS_CFUNC_DEF("waitpid", 2, wait_for_child),
        JS_CFUNC_DEF("kill", 2, send_signal),
        JS_CFUNC_DEF("processId", 1, process_id),
        JS_CFUNC_DEF("workingFolder", 0, working_folder),
        JS_CFUNC_DEF("commandLine", 1, command_line),
    };
    return JS_SetPropertyFunctionList(ctx, native, functions, COUNT(functions));
}
