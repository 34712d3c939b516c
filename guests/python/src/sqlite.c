/* SQLite's part in stops, forks and locking. */
#include "runtime.h"

#include <fcntl.h>
#include <stdarg.h>

#include <sqlite3.h>

#define STEPS_PER_CHECK 4000

/* WASI has no record locks. These are the numbers that SQLite gives them there. */
enum { LOCK_IS_FREE = 2, GET_LOCK = 12, SET_LOCK = 13, AWAIT_LOCK = 14 };

static bool is_used;

/* A query runs no bytecode, so it has to look for a stop by itself. */
static int should_stop(void *Py_UNUSED(ignored)) {
    return stop_is_pending();
}

static int watch_connection(sqlite3 *connection, char **Py_UNUSED(message),
                            const sqlite3_api_routines *Py_UNUSED(api)) {
    is_used = true;
    sqlite3_progress_handler(connection, STEPS_PER_CHECK, should_stop, NULL);
    return SQLITE_OK;
}

/* Record locks only keep other processes out: SQLite arbitrates between its own connections. Its
 * default for WASI, a lock folder, would let one connection's transaction shut out all readers. */
static int fcntl_granting_locks(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    int result = 0;
    if (command == GET_LOCK)
        va_arg(rest, struct flock *)->l_type = LOCK_IS_FREE;
    else if (command != SET_LOCK && command != AWAIT_LOCK)
        result = fcntl(descriptor, command, va_arg(rest, int));
    va_end(rest);
    return result;
}

int sqlite_setup(void) {
    sqlite3_vfs *files = sqlite3_vfs_find("unix");
    if (files && sqlite3_vfs_register(files, 1) == SQLITE_OK &&
        files->xSetSystemCall(files, "fcntl", (sqlite3_syscall_ptr)fcntl_granting_locks) ==
            SQLITE_OK &&
        sqlite3_auto_extension((void (*)(void))watch_connection) == SQLITE_OK)
        return 0;
    PyErr_SetString(PyExc_RuntimeError, "cannot set up SQLite");
    return -1;
}

void sqlite_reseed(void) {
    if (is_used)
        sqlite3_randomness(0, NULL);
}
