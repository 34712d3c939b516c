/* The calls on files and sockets. Paths are relative to "/". A failure is a negative errno. */
#include <wasi/api.h>

#include "../../socket_abi.h"
#include "guest.h"

#define ROOT 3
#define FOLLOW __WASI_LOOKUPFLAGS_SYMLINK_FOLLOW
#define BOTH_TIMES (__WASI_FSTFLAGS_ATIM | __WASI_FSTFLAGS_MTIM)
#define MAX_ARGUMENTS 5

typedef struct arguments {
    const char *paths[MAX_ARGUMENTS];
    int64_t numbers[MAX_ARGUMENTS];
    uint8_t *bytes;
    size_t size;
} arguments;

enum {
    CALL_OPEN,
    CALL_CLOSE,
    CALL_READ,
    CALL_WRITE,
    CALL_STAT,
    CALL_FSTAT,
    CALL_READDIR,
    CALL_MKDIR,
    CALL_RMDIR,
    CALL_UNLINK,
    CALL_RENAME,
    CALL_LINK,
    CALL_SYMLINK,
    CALL_READLINK,
    CALL_TRUNCATE,
    CALL_CHMOD,
    CALL_UTIMES,
    CALL_FCHMOD,
    CALL_FUTIMES,
    CALL_SYNC,
    CALL_UMASK,
    CALL_UNBLOCK,
    CALL_SOCKET,
    CALL_BIND,
    CALL_LISTEN,
    CALL_CONNECT,
    CALL_ACCEPT,
    CALL_SHUTDOWN,
    CALL_SOCKET_NAME,
    CALL_OPTION,
    CALL_SET_OPTION,
    CALL_SEND,
    CALL_RECEIVE,
};

/* Among the parameters p is a path, n a number, and b bytes, which come last. */
static const struct {
    const char *name, *parameters;
} calls[] = {
    [CALL_OPEN] = {"open", "pnn"},
    [CALL_CLOSE] = {"close", "n"},
    [CALL_READ] = {"read", "nnb"},
    [CALL_WRITE] = {"write", "nnb"},
    [CALL_STAT] = {"stat", "pnb"},
    [CALL_FSTAT] = {"fstat", "nb"},
    [CALL_READDIR] = {"readdir", "nnb"},
    [CALL_MKDIR] = {"mkdir", "pn"},
    [CALL_RMDIR] = {"rmdir", "p"},
    [CALL_UNLINK] = {"unlink", "p"},
    [CALL_RENAME] = {"rename", "pp"},
    [CALL_LINK] = {"link", "pp"},
    [CALL_SYMLINK] = {"symlink", "pp"},
    [CALL_READLINK] = {"readlink", "pb"},
    [CALL_TRUNCATE] = {"truncate", "nn"},
    [CALL_CHMOD] = {"chmod", "pn"},
    [CALL_UTIMES] = {"utimes", "pnnn"},
    [CALL_FCHMOD] = {"fchmod", "nn"},
    [CALL_FUTIMES] = {"futimes", "nnn"},
    [CALL_SYNC] = {"sync", "n"},
    [CALL_UMASK] = {"umask", "n"},
    [CALL_UNBLOCK] = {"unblock", "n"},
    [CALL_SOCKET] = {"socket", "nn"},
    [CALL_BIND] = {"bind", "nb"},
    [CALL_LISTEN] = {"listen", "n"},
    [CALL_CONNECT] = {"connect", "nb"},
    [CALL_ACCEPT] = {"accept", "n"},
    [CALL_SHUTDOWN] = {"shutdown", "n"},
    [CALL_SOCKET_NAME] = {"socketName", "nnb"},
    [CALL_OPTION] = {"option", "nnn"},
    [CALL_SET_OPTION] = {"setOption", "nnnn"},
    [CALL_SEND] = {"sendTo", "nnb"},
    [CALL_RECEIVE] = {"receiveFrom", "nb"},
};

/* For the imports that return a result or a negated errno. */
static __wasi_errno_t split(int32_t result, __wasi_size_t *out) {
    *out = result < 0 ? 0 : (__wasi_size_t)result;
    return result < 0 ? (__wasi_errno_t)-result : 0;
}

/* The bytes of a datagram start with room for its address, which is used if it has a size. */
static int32_t pass_datagram(int call, const arguments *a) {
    if (a->size < ORTET_ADDRESS_MAX)
        return -__WASI_ERRNO_INVAL;
    ortet_message message = {.data = (uintptr_t)a->bytes + ORTET_ADDRESS_MAX,
                             .data_size = a->size - ORTET_ADDRESS_MAX,
                             .address = (uintptr_t)a->bytes,
                             .address_size =
                                 call == CALL_SEND ? (uint32_t)a->numbers[1] : ORTET_ADDRESS_MAX};
    int32_t fd = (int32_t)a->numbers[0];
    return call == CALL_SEND ? ortet_socket_send(fd, &message, 0)
                             : ortet_socket_receive(fd, &message, 0);
}

static int32_t socket_call(int call, const arguments *a) {
    int32_t fd = (int32_t)a->numbers[0], second = (int32_t)a->numbers[1];
    switch (call) {
    case CALL_SOCKET:
        return ortet_socket(fd, second, 0);
    case CALL_BIND:
        return ortet_socket_bind(fd, a->bytes, a->size);
    case CALL_LISTEN:
        return ortet_socket_listen(fd);
    case CALL_CONNECT:
        return ortet_socket_connect(fd, a->bytes, a->size);
    case CALL_ACCEPT:
        return ortet_socket_accept(fd, ORTET_OPEN_NONBLOCK);
    case CALL_SHUTDOWN:
        return ortet_socket_shutdown(fd, 1);
    case CALL_SOCKET_NAME:
        return ortet_socket_name(fd, (uint32_t)second, a->bytes, a->size);
    case CALL_OPTION:
        return ortet_socket_option(fd, second, (int32_t)a->numbers[2]);
    case CALL_SET_OPTION:
        return ortet_socket_set_option(fd, second, (int32_t)a->numbers[2], (int32_t)a->numbers[3]);
    default:
        return pass_datagram(call, a);
    }
}

/* A negative position stands for the descriptor's own. */
static __wasi_errno_t perform(int call, const arguments *a, __wasi_size_t *out) {
    const char *path = a->paths[0] ? a->paths[0] : "";
    __wasi_fd_t fd = (__wasi_fd_t)a->numbers[0];
    int64_t second = a->numbers[1];
    __wasi_iovec_t into = {a->bytes, a->size};
    __wasi_ciovec_t from = {a->bytes, a->size};
    __wasi_filestat_t *status = (__wasi_filestat_t *)a->bytes;
    switch (call) {
    case CALL_OPEN:
        return split(
            ortet_open(ROOT, path, strlen(path), (uint32_t)second, (uint32_t)a->numbers[2]), out);
    case CALL_CLOSE:
        return __wasi_fd_close(fd);
    case CALL_READ:
        return second < 0 ? __wasi_fd_read(fd, &into, 1, out)
                          : __wasi_fd_pread(fd, &into, 1, (uint64_t)second, out);
    case CALL_WRITE:
        return second < 0 ? __wasi_fd_write(fd, &from, 1, out)
                          : __wasi_fd_pwrite(fd, &from, 1, (uint64_t)second, out);
    case CALL_STAT:
        return __wasi_path_filestat_get(ROOT, second ? FOLLOW : 0, path, status);
    case CALL_FSTAT:
        return __wasi_fd_filestat_get(fd, status);
    case CALL_READDIR:
        return __wasi_fd_readdir(fd, a->bytes, a->size, (uint64_t)second, out);
    case CALL_MKDIR:
        return split(
            ortet_path_make(ROOT, path, strlen(path), ORTET_MAKE_FOLDER | (uint32_t)second), out);
    case CALL_RMDIR:
        return __wasi_path_remove_directory(ROOT, path);
    case CALL_UNLINK:
        return __wasi_path_unlink_file(ROOT, path);
    case CALL_RENAME:
        return __wasi_path_rename(ROOT, path, ROOT, a->paths[1]);
    case CALL_LINK:
        return __wasi_path_link(ROOT, 0, path, ROOT, a->paths[1]);
    case CALL_SYMLINK:
        return __wasi_path_symlink(path, ROOT, a->paths[1]);
    case CALL_READLINK:
        return __wasi_path_readlink(ROOT, path, a->bytes, a->size, out);
    case CALL_TRUNCATE:
        return __wasi_fd_filestat_set_size(fd, (uint64_t)second);
    case CALL_CHMOD:
        return (__wasi_errno_t)ortet_path_chmod(ROOT, path, strlen(path), (uint32_t)second);
    case CALL_UTIMES:
        return __wasi_path_filestat_set_times(ROOT, a->numbers[3] ? FOLLOW : 0, path,
                                              (uint64_t)second, (uint64_t)a->numbers[2],
                                              BOTH_TIMES);
    case CALL_FCHMOD:
        return (__wasi_errno_t)ortet_fd_chmod((int32_t)fd, (uint32_t)second);
    case CALL_FUTIMES:
        return __wasi_fd_filestat_set_times(fd, (uint64_t)second, (uint64_t)a->numbers[2],
                                            BOTH_TIMES);
    case CALL_SYNC:
        return __wasi_fd_sync(fd);
    case CALL_UMASK:
        return split(ortet_umask(fd), out);
    case CALL_UNBLOCK:
        return __wasi_fd_fdstat_set_flags(fd, __WASI_FDFLAGS_NONBLOCK);
    default:
        return split(socket_call(call, a), out);
    }
}

static JSValue file_call(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv,
                         int call) {
    const char *signature = calls[call].parameters;
    arguments a = {0};
    for (int i = 0; signature[i] && !JS_HasException(ctx); i++) {
        if (signature[i] == 'p')
            a.paths[i] = JS_ToCString(ctx, argv[i]);
        else if (signature[i] == 'n')
            JS_ToInt64Ext(ctx, &a.numbers[i], argv[i]);
        else
            a.bytes = JS_GetUint8Array(ctx, &a.size, argv[i]);
    }
    JSValue result = JS_EXCEPTION;
    if (!JS_HasException(ctx)) {
        __wasi_size_t count = 0;
        __wasi_errno_t error = perform(call, &a, &count);
        result = JS_NewInt64(ctx, error ? -(int64_t)error : count);
    }
    for (int i = 0; i < MAX_ARGUMENTS; i++)
        JS_FreeCString(ctx, a.paths[i]);
    return result;
}

/* (descriptor, string): the short way for console output. */
NATIVE(print) {
    size_t length;
    const char *text = to_valid_utf8(ctx, &length, argv[1]);
    if (!text)
        return JS_EXCEPTION;
    __wasi_size_t count = 1;
    for (size_t done = 0; done < length && count > 0; done += count) {
        __wasi_ciovec_t rest = {(const uint8_t *)text + done, length - done};
        __wasi_errno_t error = __wasi_fd_write(JS_VALUE_GET_INT(argv[0]), &rest, 1, &count);
        /* A command that nobody reads any more ends as SIGPIPE would end it. */
        if (error == __WASI_ERRNO_PIPE && guest_is_command())
            __wasi_proc_exit(141);
        if (error != 0)
            break;
    }
    JS_FreeCString(ctx, text);
    return JS_UNDEFINED;
}

int add_files(JSContext *ctx, JSValueConst native) {
    for (int call = 0; call < (int)COUNT(calls); call++) {
        const char *name = calls[call].name;
        JSValue function =
            JS_NewCFunctionMagic(ctx, file_call, name, MAX_ARGUMENTS, JS_CFUNC_generic_magic, call);
        if (JS_SetPropertyStr(ctx, native, name, function) < 0)
            return -1;
    }
    return JS_SetPropertyStr(ctx, native, "print", JS_NewCFunction(ctx, print, "print", 2));
}
