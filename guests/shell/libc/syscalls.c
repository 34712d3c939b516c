/* The door for musl's system calls: restarts, signal delivery and error numbers. */
#include <sys/syscall.h>

#include "system.h"

borrowed_child __borrowed;

long __from_wasi(int error) {
    /* clang-format off */
    static const uint8_t numbers[] = {
        0, E2BIG, EACCES, EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EAGAIN, EALREADY, EBADF, EBADMSG,
        EBUSY, ECANCELED, ECHILD, ECONNABORTED, ECONNREFUSED, ECONNRESET, EDEADLK, EDESTADDRREQ,
        EDOM, EDQUOT, EEXIST, EFAULT, EFBIG, EHOSTUNREACH, EIDRM, EILSEQ, EINPROGRESS, EINTR,
        EINVAL, EIO, EISCONN, EISDIR, ELOOP, EMFILE, EMLINK, EMSGSIZE, EMULTIHOP, ENAMETOOLONG,
        ENETDOWN, ENETRESET, ENETUNREACH, ENFILE, ENOBUFS, ENODEV, ENOENT, ENOEXEC, ENOLCK, ENOLINK,
        ENOMEM, ENOMSG, ENOPROTOOPT, ENOSPC, ENOSYS, ENOTCONN, ENOTDIR, ENOTEMPTY, ENOTRECOVERABLE,
        ENOTSOCK, ENOTSUP, ENOTTY, ENXIO, EOVERFLOW, EOWNERDEAD, EPERM, EPIPE, EPROTO,
        EPROTONOSUPPORT, EPROTOTYPE, ERANGE, EROFS, ESPIPE, ESRCH, ESTALE, ETIMEDOUT, ETXTBSY,
        EXDEV, EPERM};
    /* clang-format on */
    return (size_t)error < sizeof numbers ? -(long)numbers[error] : -EIO;
}

static long dispatch(long number, const long *args) {
    long result = __borrowed.intercept ? __borrowed.intercept(number, args) : NOT_MINE;
    if (result == NOT_MINE)
        result = __file_call(number, args);
    if (result == NOT_MINE)
        result = __process_call(number, args);
    if (result == NOT_MINE)
        result = __time_call(number, args);
    return result == NOT_MINE ? -ENOSYS : result;
}

/* Sleeps and polls end with EINTR whatever the handler asked for. */
static bool can_restart(long number) {
    return number != SYS_clock_nanosleep_time64 && number != SYS_ppoll_time64 &&
           number != SYS_pselect6_time64;
}

static bool moves_data(long number) {
    return number == SYS_read || number == SYS_readv || number == SYS_write || number == SYS_writev;
}

long __linux_call(long number, long a, long b, long c, long d, long e, long f) {
    const long args[] = {a, b, c, d, e, f};
    long result = __signal_call(number, args);
    if (result != NOT_MINE)
        return result;
    do {
        if (__signals_changed)
            __signals_publish();
        result = dispatch(number, args);
    } while (result == -EINTR && __signals_deliver() && can_restart(number));
    if (number == SYS_kill || number == SYS_tkill || (moves_data(number) && __signals_expected()))
        __signals_deliver();
    return result;
}
