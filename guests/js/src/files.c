/* WASI's file calls for lib/fs.js. Paths are relative to "/". A failure is a negative errno. */
#include <wasi/api.h>

#include "guest.h"

#define ROOT 3
#define FOLLOW __WASI_LOOKUPFLAGS_SYMLINK_FOLLOW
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
};

/* Among the parameters p is a path, n a number, and b bytes, which come last. */
static const struct {
    const char *name, *parameters;
} calls[] = {
    [CALL_OPEN] = {"open", "pnnn"},       [CALL_CLOSE] = {"close", "n"},
    [CALL_READ] = {"read", "nnb"},        [CALL_WRITE] = {"write", "nnb"},
    [CALL_STAT] = {"stat", "pnb"},        [CALL_FSTAT] = {"fstat", "nb"},
    [CALL_READDIR] = {"readdir", "nnb"},  [CALL_MKDIR] = {"mkdir", "p"},
    [CALL_RMDIR] = {"rmdir", "p"},        [CALL_UNLINK] = {"unlink", "p"},
    [CALL_RENAME] = {"rename", "pp"},     [CALL_LINK] = {"link", "pp"},
    [CALL_SYMLINK] = {"symlink", "pp"},   [CALL_READLINK] = {"readlink", "pb"},
    [CALL_TRUNCATE] = {"truncate", "nn"}, [CALL_CHMOD] = {"chmod", "pn"},
    [CALL_UTIMES] = {"utimes", "pnn"},
};

static __wasi_errno_t open_file(const arguments *a, __wasi_size_t *out) {
    enum { MAY_READ = 1, MAY_WRITE = 2 };
    const __wasi_rights_t writing = __WASI_RIGHTS_FD_WRITE | __WASI_RIGHTS_FD_DATASYNC |
                                    __WASI_RIGHTS_FD_ALLOCATE | __WASI_RIGHTS_FD_FILESTAT_SET_SIZE;
    const __wasi_rights_t reading = __WASI_RIGHTS_FD_READ | __WASI_RIGHTS_FD_READDIR;
    __wasi_rights_t rights = (1u << 28) - 1;
    if (!(a->numbers[3] & MAY_READ))
        rights &= ~reading;
    if (!(a->numbers[3] & MAY_WRITE))
        rights &= ~writing;
    return __wasi_path_open(ROOT, FOLLOW, a->paths[0], (__wasi_oflags_t)a->numbers[1], rights,
                            rights, (__wasi_fdflags_t)a->numbers[2], (__wasi_fd_t *)out);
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
        return open_file(a, out);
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
        return __wasi_path_create_directory(ROOT, path);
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
    default:
        return __wasi_path_filestat_set_times(ROOT, FOLLOW, path, (uint64_t)second,
                                              (uint64_t)a->numbers[2],
                                              __WASI_FSTFLAGS_ATIM | __WASI_FSTFLAGS_MTIM);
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
