/* What the files of this folder share. As in Linux, a call returns a result or a negated errno. */
#ifndef ORTET_SHELL_SYSTEM_H
#define ORTET_SHELL_SYSTEM_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "../../process_abi.h"
#include "include/ortet_libc.h"
#include "wasi.h"

enum { USER_ID = 1000, NANOSECONDS = 1000000000 };

/* Says that a group of calls does not know the number. No call returns it. */
#define NOT_MINE (-4096L)

/* 0 or a negated errno of Linux, for one of WASI. */
long __from_wasi(int error);

static inline long from_ortet(int32_t result) {
    return result < 0 ? __from_wasi(-result) : result;
}

long __file_call(long number, const long *args);
long __time_call(long number, const long *args);
long __process_call(long number, const long *args);
long __signal_call(long number, const long *args);

struct flock;
long __lock_record(int fd, int command, struct flock *asked);
long __flock(int fd, int operation);

/* ---- Signals. */

/* Changes of the signal state reach the host late, before the next call that could show them. */
extern bool __signals_changed;
void __signals_publish(void);

/* True if a signal other than SIGCHLD has a handler. */
bool __signals_expected(void);

/* Runs the handlers of pending signals. True if there were some, and all asked for a restart. */
bool __signals_deliver(void);

/* Remember and put back dispositions and mask, around a borrowed child. */
void __signals_save(void);
void __signals_restore(void);

/* ---- A borrowed child: the time between vfork and exec, in which this process plays its child. */

typedef struct borrowed_child {
    /* Sees each call first, and returns NOT_MINE to let it go on. */
    long (*intercept)(long number, const long *args);
} borrowed_child;

/* Its function is NULL at all other times. */
extern borrowed_child __borrowed;

/* Replaces the program, or with `spawn` starts a child in `group` and returns its id. */
long __run_program(const char *path, char *const *args, char *const *env, bool spawn, pid_t group);

#endif
