/* Record locks and flock. */
#include <fcntl.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "system.h"

_Static_assert(F_RDLCK == ORTET_LOCK_READ && F_WRLCK == ORTET_LOCK_WRITE &&
                   F_UNLCK == ORTET_LOCK_NONE,
               "types pass as they are");

/* Nothing tells of the end of a lock that the host holds, so that one is polled. */
static long ask(int fd, uint32_t action, ortet_lock *lock) {
    static const struct timespec pause = {.tv_nsec = NANOSECONDS / 100};
    for (;;) {
        long result = from_ortet(ortet_fd_lock(fd, action, lock));
        if (result != -EAGAIN || action != ORTET_LOCK_WAIT)
            return result;
        if (clock_nanosleep(CLOCK_MONOTONIC, 0, &pause, NULL))
            return -EINTR;
    }
}

static long find_origin(int64_t *out, int fd, int whence) {
    wasi_filestat found = {0};
    *out = 0;
    if (whence == SEEK_CUR)
        return __from_wasi(wasi_fd_seek(fd, 0, SEEK_CUR, out));
    if (whence != SEEK_END)
        return whence == SEEK_SET ? 0 : -EINVAL;
    long result = __from_wasi(wasi_fd_filestat_get(fd, &found));
    *out = (int64_t)found.size;
    return result;
}

long __lock_record(int fd, int command, struct flock *asked) {
    int64_t start;
    long result = find_origin(&start, fd, asked->l_whence);
    if (result < 0)
        return result;
    if (__builtin_add_overflow(start, asked->l_start, &start))
        return -EOVERFLOW;
    bool goes_back = asked->l_len < 0;
    if (start < 0 || (goes_back && start + asked->l_len < 0))
        return -EINVAL;
    bool is_of_file = command == F_OFD_GETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW;
    ortet_lock lock = {.start = goes_back ? start + asked->l_len : start,
                       .length = goes_back ? -asked->l_len : asked->l_len,
                       .kind = is_of_file ? ORTET_LOCK_OF_FILE : ORTET_LOCK_OF_PROCESS,
                       .type = asked->l_type};
    if (command == F_SETLK || command == F_OFD_SETLK)
        return ask(fd, ORTET_LOCK_TRY, &lock);
    if (command == F_SETLKW || command == F_OFD_SETLKW)
        return ask(fd, ORTET_LOCK_WAIT, &lock);
    result = ask(fd, ORTET_LOCK_TEST, &lock);
    if (result == 0 && lock.type == ORTET_LOCK_NONE)
        asked->l_type = F_UNLCK;
    else if (result == 0)
        *asked = (struct flock){(short)lock.type, SEEK_SET, (off_t)lock.start, (off_t)lock.length,
                                lock.pid};
    return result;
}

long __flock(int fd, int operation) {
    int which = operation & ~LOCK_NB;
    ortet_lock lock = {.kind = ORTET_LOCK_FLOCK,
                       .type = which == LOCK_SH   ? ORTET_LOCK_READ
                               : which == LOCK_EX ? ORTET_LOCK_WRITE
                                                  : ORTET_LOCK_NONE};
    if (lock.type == ORTET_LOCK_NONE && which != LOCK_UN)
        return -EINVAL;
    return ask(fd, operation & LOCK_NB ? ORTET_LOCK_TRY : ORTET_LOCK_WAIT, &lock);
}
