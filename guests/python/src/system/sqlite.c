/* SQLite's part in stops, forks and locking. */
#include "../runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

#include <sqlite3.h>

#include "process_abi.h"

#define STEPS_PER_CHECK 4000

/* WASI has no record locks. These are the numbers that SQLite gives them there. */
enum { GET_LOCK = 12, SET_LOCK = 13 };

static bool is_used;

/* To interrupt a write undoes its whole transaction, which may hold the work of earlier runs. */
static bool writes_in_transaction(sqlite3 *connection) {
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(connection, each));)
        if (sqlite3_stmt_busy(each) && !sqlite3_stmt_readonly(each))
            return !sqlite3_get_autocommit(connection);
    return false;
}

/* A query runs no bytecode, so it has to look for a stop by itself. */
static int should_stop(void *connection) {
    return stop_is_pending() && stop_is_due(writes_in_transaction(connection));
}

static int watch_connection(sqlite3 *connection, char **Py_UNUSED(message),
                            const sqlite3_api_routines *Py_UNUSED(api)) {
    is_used = true;
    sqlite3_progress_handler(connection, STEPS_PER_CHECK, should_stop, connection);
    return SQLITE_OK;
}

/* SQLite counts from the start of the file, and numbers the types as ortet_lock_type does. */
static int lock_record(int descriptor, uint32_t action, struct flock *asked) {
    ortet_lock lock = {(uint64_t)asked->l_start, (uint64_t)asked->l_len, ORTET_LOCK_OF_PROCESS,
                       (uint16_t)asked->l_type};
    int32_t result = ortet_fd_lock(descriptor, action, &lock);
    asked->l_type = (short)lock.type;
    if (result < 0)
        errno = -result;
    return result < 0 ? -1 : 0;
}

static int fcntl_with_locks(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    int result =
        command == GET_LOCK || command == SET_LOCK
            ? lock_record(descriptor, command == GET_LOCK ? ORTET_LOCK_TEST : ORTET_LOCK_TRY,
                          va_arg(rest, struct flock *))
            : fcntl(descriptor, command, va_arg(rest, int));
    va_end(rest);
    return result;
}

/* SQLite is built without posix.h, so its own open() knows no umask. */
static int open_with_umask(const char *path, int flags, int Py_UNUSED(mode)) {
    return open(path, flags, 0644);
}

int sqlite_setup(void) {
    sqlite3_vfs *files = sqlite3_vfs_find("unix");
    if (files &&
        files->xSetSystemCall(files, "fcntl", (sqlite3_syscall_ptr)fcntl_with_locks) == SQLITE_OK &&
        files->xSetSystemCall(files, "open", (sqlite3_syscall_ptr)open_with_umask) == SQLITE_OK &&
        sqlite3_auto_extension((void (*)(void))watch_connection) == SQLITE_OK)
        return 0;
    PyErr_SetString(PyExc_RuntimeError, "cannot set up SQLite");
    return -1;
}

void sqlite_reseed(void) {
    if (is_used)
        sqlite3_randomness(0, NULL);
}
