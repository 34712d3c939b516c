/* vfork and posix_spawn. This process plays the child until it execs: what the child changes is
 * noted first, the real child inherits it through ortet_spawn, and then it is all put back. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "process/fdop.h"
#include "syscall.h"
#include "system.h"

/* Copies are kept from HIDDEN_FROM up, clear of the numbers that programs name. */
enum { MOST_CHANGES = 64, HIDDEN_FROM = 300, CLOSED = -1 };

static struct {
    struct {
        int fd, copy, closes_on_exec;
    } changes[MOST_CHANGES];
    int change_count;
    int folder; /* the working directory, if the child has left it */
    mode_t mask;
    pid_t group;
    bool returns_from_exec; /* posix_spawn needs no jump */
    long result;
    jmp_buf parent;
} child;

static long call(long number, long a, long b, long c) {
    return __file_call(number, (long[6]){a, b, c});
}

/* `was_closed` is for a descriptor that the child has just opened. */
static long note(int fd, bool was_closed) {
    for (int i = 0; i < child.change_count; i++)
        if (child.changes[i].fd == fd)
            return 0;
    if (child.change_count == MOST_CHANGES)
        return -EMFILE;
    long flag = was_closed ? CLOSED : call(SYS_fcntl64, fd, F_GETFD, 0);
    long copy = flag < 0 ? CLOSED : call(SYS_fcntl64, fd, F_DUPFD_CLOEXEC, HIDDEN_FROM);
    if (flag >= 0 && copy < 0)
        return copy;
    child.changes[child.change_count++] = (__typeof__(*child.changes)){fd, copy, flag};
    return 0;
}

static void put_back(void) {
    __borrowed.intercept = NULL;
    while (child.change_count > 0) {
        __typeof__(*child.changes) change = child.changes[--child.change_count];
        if (change.copy != CLOSED)
            call(SYS_dup3, change.copy, change.fd, change.closes_on_exec ? O_CLOEXEC : 0);
        call(SYS_close, change.copy != CLOSED ? change.copy : change.fd, 0, 0);
    }
    if (child.folder != CLOSED) {
        call(SYS_fchdir, child.folder, 0, 0);
        call(SYS_close, child.folder, 0, 0);
    }
    ortet_umask(child.mask);
    __signals_restore();
}

static long note_folder(void) {
    if (child.folder != CLOSED)
        return 0;
    long fd = call(SYS_openat, AT_FDCWD, (long)".", O_RDONLY);
    if (fd < 0)
        return fd;
    long copy = call(SYS_fcntl64, fd, F_DUPFD_CLOEXEC, HIDDEN_FROM);
    call(SYS_close, fd, 0, 0);
    child.folder = copy < 0 ? CLOSED : copy;
    return copy < 0 ? copy : 0;
}

static long opened(long fd) {
    return fd < 0 ? fd : note(fd, true) ?: fd;
}

static long finish(long result) {
    put_back();
    child.result = result;
    if (!child.returns_from_exec)
        longjmp(child.parent, 1);
    errno = 0; /* which ends a search of PATH */
    return result;
}

/* The parent expects a child to wait for, so a shell stands in for one that only exits. */
static long exit_child(int status) {
    char command[16];
    (void)snprintf(command, sizeof command, "exit %d", status & 255);
    return finish(__run_program("/bin/sh", (char *[]){"sh", "-c", command, NULL}, NULL, true, -1));
}

static long intercept(long number, const long *a) {
    long pid = 0;
    switch (number) {
    case SYS_close:
        return note(a[0], false) ?: NOT_MINE;
    case SYS_dup3:
        return note(a[1], false) ?: NOT_MINE;
    case SYS_fcntl64:
        if (a[1] == F_DUPFD || a[1] == F_DUPFD_CLOEXEC)
            return opened(__file_call(number, a));
        return a[1] == F_SETFD ? note(a[0], false) ?: NOT_MINE : NOT_MINE;
    case SYS_dup:
    case SYS_openat:
        return opened(__file_call(number, a));
    case SYS_chdir:
    case SYS_fchdir:
        return note_folder() ?: NOT_MINE;
    case SYS_setpgid:
        child.group = a[1];
        return 0;
    case SYS_setsid:
        child.group = 0;
        return 0;
    case SYS_execve:
        pid = __run_program((char *)a[0], (char **)a[1], (char **)a[2], true, child.group);
        return pid >= 0 || pid == -EAGAIN ? finish(pid) : pid;
    case SYS_exit_group:
        return exit_child(a[0]);
    default:
        return NOT_MINE;
    }
}

static void begin(bool returns_from_exec) {
    __signals_save();
    child.folder = CLOSED;
    child.group = -1;
    child.returns_from_exec = returns_from_exec;
    ortet_umask(child.mask = ortet_umask(0));
    __borrowed.intercept = intercept;
}

void *__vfork_buffer(void) {
    static jmp_buf unused;
    return __borrowed.intercept ? unused : child.parent;
}

int __vfork_begin(void) {
    if (__borrowed.intercept) /* a borrowed child can have none of its own */
        return __syscall_ret(-ENOSYS);
    begin(false);
    return 0;
}

int __vfork_result(void) {
    return __syscall_ret(child.result);
}

static int apply_action(const struct fdop *action) {
    int fd = -1;
    switch (action->cmd) {
    case FDOP_CLOSE:
        close(action->fd);
        return 0;
    case FDOP_DUP2:
        return action->srcfd == action->fd ? fcntl(action->fd, F_SETFD, 0)
                                           : dup2(action->srcfd, action->fd);
    case FDOP_OPEN:
        fd = open(action->path, action->oflag, action->mode);
        return fd < 0 || fd == action->fd ? fd : dup2(fd, action->fd) < 0 ? -1 : close(fd);
    case FDOP_CHDIR:
        return chdir(action->path);
    default:
        return fchdir(action->fd);
    }
}

static void apply_attributes(const posix_spawnattr_t *attributes) {
    if (attributes->__flags & POSIX_SPAWN_SETPGROUP)
        child.group = attributes->__pgrp;
    if (attributes->__flags & POSIX_SPAWN_SETSIGMASK)
        sigprocmask(SIG_SETMASK, &attributes->__mask, NULL);
    for (int number = 1; number < _NSIG; number++)
        if ((attributes->__flags & POSIX_SPAWN_SETSIGDEF) &&
            sigismember(&attributes->__def, number))
            (void)signal(number, SIG_DFL);
}

int posix_spawn(pid_t *restrict pid, const char *restrict path,
                const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *restrict attributes, char *const args[restrict],
                char *const env[restrict]) {
    if (__borrowed.intercept)
        return ENOSYS;
    begin(true);
    if (attributes)
        apply_attributes(attributes);
    const struct fdop *action = actions ? actions->__actions : NULL; /* newest first */
    while (action && action->next)
        action = action->next;
    int result = 0;
    for (; action && result >= 0; action = action->prev)
        result = apply_action(action);
    /* posix_spawnp passes the function that searches PATH. */
    int (*run)(const char *, char *const *, char *const *) =
        attributes && attributes->__fn ? attributes->__fn : (void *)execve;
    if (result >= 0)
        result = run(path, args, env);
    if (!__borrowed.intercept)
        result = __syscall_ret(child.result);
    int error = result < 0 ? errno : 0;
    if (__borrowed.intercept)
        put_back();
    if (!error && pid)
        *pid = result;
    return error;
}
