/* CMakeLists.txt has the linker wrap each function that a WRAP or a DECLARE here names. */
#include "faults.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

_Thread_local fault_plan planned_fault;
_Thread_local void (*after_free)(uintptr_t block);

/* Counted with relaxed order, so that counting hides no race from TSan. */
static atomic_long blocks, mapped_bytes;

static void count(atomic_long *total, long change) {
    atomic_fetch_add_explicit(total, change, memory_order_relaxed);
}

holdings current_holdings(void) {
    return (holdings){blocks, mapped_bytes};
}

void fail_allocation(long nth) {
    planned_fault = (fault_plan){.is_on = true, .spares_io = true, .left = nth};
}

bool allocation_failed(void) {
    planned_fault.is_on = false;
    return planned_fault.call;
}

static bool must_fail(const char *call, int cause) {
    fault_plan *plan = &planned_fault;
    if (!plan->is_on || (plan->call ? !plan->persists : plan->left-- > 0))
        return false;
    if (!plan->call) {
        plan->call = call;
        plan->cause = cause;
    }
    errno = cause;
    return true;
}

static bool io_must_fail(const char *call, int cause) {
    return !planned_fault.spares_io && must_fail(call, cause);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists. */
#define DECLARE(type, name, parameters)                      \
    type real_##name parameters __asm__("__real_" #name);    \
    type wrapped_##name parameters __asm__("__wrap_" #name); \
    type wrapped_##name parameters

#define WRAP(type, name, failed, cause, parameters, arguments)                \
    DECLARE(type, name, parameters) {                                         \
        return io_must_fail(#name, cause) ? (failed) : real_##name arguments; \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- The heap. */

static void *counted(void *block) {
    count(&blocks, block != NULL);
    return block;
}

DECLARE(void *, malloc, (size_t size)) {
    return must_fail("malloc", ENOMEM) ? NULL : counted(real_malloc(size));
}

DECLARE(void *, calloc, (size_t items, size_t size)) {
    return must_fail("calloc", ENOMEM) ? NULL : counted(real_calloc(items, size));
}

DECLARE(void *, realloc, (void *old, size_t size)) {
    if (must_fail("realloc", ENOMEM))
        return NULL;
    return old ? real_realloc(old, size) : counted(real_realloc(NULL, size));
}

DECLARE(char *, strdup, (const char *text)) {
    return must_fail("strdup", ENOMEM) ? NULL : counted(real_strdup(text));
}

DECLARE(void, free, (void *block)) {
    count(&blocks, -(block != NULL));
    real_free(block);
    if (block && after_free)
        after_free((uintptr_t)block);
}

DECLARE(char *, realpath, (const char *path, char *to)) {
    if (io_must_fail("realpath", EIO))
        return NULL;
    return to ? real_realpath(path, to) : counted(real_realpath(path, NULL));
}

/* ---- Mappings. Unmapping a whole one cannot fail. */

DECLARE(void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset)) {
    if (io_must_fail("mmap", ENOMEM))
        return MAP_FAILED;
    void *start = real_mmap(at, size, access, flags, fd, offset);
    if (start != MAP_FAILED && !(flags & MAP_FIXED))
        count(&mapped_bytes, (long)size);
    return start;
}

DECLARE(int, munmap, (void *at, size_t size)) {
    count(&mapped_bytes, -(long)size);
    return real_munmap(at, size);
}

WRAP(int, mprotect, -1, ENOMEM, (void *at, size_t size, int access), (at, size, access))
WRAP(int, madvise, -1, EAGAIN, (void *at, size_t size, int advice), (at, size, advice))
WRAP(int, mincore, -1, EAGAIN, (void *at, size_t size, unsigned char *to), (at, size, to))
WRAP(int, memfd_create, -1, EMFILE, (const char *name, unsigned flags), (name, flags))

/* ---- Files. */

static mode_t mode_in(va_list more, int flags) {
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0;
}

DECLARE(int, open, (const char *path, int flags, ...)) {
    va_list more;
    va_start(more, flags);
    mode_t mode = mode_in(more, flags);
    va_end(more);
    return io_must_fail("open", EMFILE) ? -1 : real_open(path, flags, mode);
}

DECLARE(int, openat, (int folder, const char *path, int flags, ...)) {
    va_list more;
    va_start(more, flags);
    mode_t mode = mode_in(more, flags);
    va_end(more);
    return io_must_fail("openat", EMFILE) ? -1 : real_openat(folder, path, flags, mode);
}

/* As in the C library, an argument that was not passed is read all the same, and not used. */
static long next_word(va_list *more) {
    return va_arg(*more, long);
}

/* The library asks it for openat2 alone. */
DECLARE(long, syscall, (long number, ...)) {
    va_list more;
    va_start(more, number);
    long words[4];
    for (int i = 0; i < 4; i++)
        words[i] = next_word(&more);
    va_end(more);
    return io_must_fail("openat2", EMFILE)
               ? -1
               : real_syscall(number, words[0], words[1], words[2], words[3]);
}

DECLARE(int, fcntl, (int fd, int command, ...)) {
    va_list more;
    va_start(more, command);
    long word = next_word(&more);
    va_end(more);
    return io_must_fail("fcntl", EMFILE) ? -1 : real_fcntl(fd, command, word);
}

DECLARE(int, ioctl, (int fd, unsigned long request, ...)) {
    va_list more;
    va_start(more, request);
    long word = next_word(&more);
    va_end(more);
    return io_must_fail("ioctl", ENOMEM) ? -1 : real_ioctl(fd, request, word);
}

/* Linux gives the descriptor up even when it reports a failure. */
DECLARE(int, close, (int fd)) {
    int result = real_close(fd);
    return io_must_fail("close", EIO) ? -1 : result;
}

/* A sweep would spend most of its time waiting for the disk. */
DECLARE(int, fsync, (int fd)) {
    if (io_must_fail("fsync", EIO))
        return -1;
    return planned_fault.is_on ? 0 : real_fsync(fd);
}

WRAP(ssize_t, read, -1, EIO, (int fd, void *to, size_t size), (fd, to, size))
WRAP(ssize_t, pread, -1, EIO, (int fd, void *to, size_t size, off_t at), (fd, to, size, at))
WRAP(ssize_t, write, -1, ENOSPC, (int fd, const void *from, size_t size), (fd, from, size))
WRAP(ssize_t, pwrite, -1, ENOSPC, (int fd, const void *from, size_t size, off_t at),
     (fd, from, size, at))
WRAP(off_t, lseek, -1, EIO, (int fd, off_t by, int whence), (fd, by, whence))
WRAP(int, ftruncate, -1, ENOSPC, (int fd, off_t size), (fd, size))
WRAP(int, flock, -1, ENOLCK, (int fd, int how), (fd, how))
WRAP(int, mkostemp, -1, EMFILE, (char *path, int flags), (path, flags))
WRAP(int, access, -1, EIO, (const char *path, int how), (path, how))
WRAP(int, stat, -1, EIO, (const char *path, struct stat *to), (path, to))
WRAP(int, fstat, -1, EIO, (int fd, struct stat *to), (fd, to))
WRAP(int, fstatat, -1, EIO, (int folder, const char *path, struct stat *to, int flags),
     (folder, path, to, flags))
WRAP(int, fstatfs, -1, EIO, (int fd, struct statfs *to), (fd, to))
WRAP(int, chmod, -1, EIO, (const char *path, mode_t mode), (path, mode))
WRAP(int, fchmod, -1, EIO, (int fd, mode_t mode), (fd, mode))
WRAP(int, fchmodat, -1, EIO, (int folder, const char *path, mode_t mode, int flags),
     (folder, path, mode, flags))
WRAP(int, utimensat, -1, EIO,
     (int folder, const char *path, const struct timespec *times, int flags),
     (folder, path, times, flags))

WRAP(FILE *, fdopen, NULL, ENOMEM, (int fd, const char *mode), (fd, mode))
WRAP(int, fseek, -1, EIO, (FILE * file, long by, int whence), (file, by, whence))

DECLARE(size_t, fread, (void *to, size_t size, size_t items, FILE *file)) {
    if (!io_must_fail("fread", EIO))
        return real_fread(to, size, items, file);
    file->_flags |= _IO_ERR_SEEN;
    return 0;
}

/* ---- Folders. */

WRAP(DIR *, opendir, NULL, EMFILE, (const char *path), (path))
WRAP(DIR *, fdopendir, NULL, ENOMEM, (int fd), (fd))
WRAP(struct dirent *, readdir, NULL, EIO, (DIR * listing), (listing))
WRAP(int, mkdir, -1, ENOSPC, (const char *path, mode_t mode), (path, mode))
WRAP(int, mkdirat, -1, ENOSPC, (int folder, const char *path, mode_t mode), (folder, path, mode))
WRAP(int, rename, -1, EIO, (const char *from, const char *to), (from, to))
WRAP(int, renameat, -1, EIO, (int here, const char *from, int there, const char *to),
     (here, from, there, to))
WRAP(int, linkat, -1, ENOSPC, (int here, const char *from, int there, const char *to, int flags),
     (here, from, there, to, flags))
WRAP(int, symlinkat, -1, ENOSPC, (const char *target, int folder, const char *path),
     (target, folder, path))
WRAP(ssize_t, readlinkat, -1, EIO, (int folder, const char *path, char *to, size_t size),
     (folder, path, to, size))
WRAP(int, unlink, -1, EIO, (const char *path), (path))
WRAP(int, unlinkat, -1, EIO, (int folder, const char *path, int flags), (folder, path, flags))

/* ---- The rest. */

WRAP(int, socket, -1, EMFILE, (int family, int type, int protocol), (family, type, protocol))
WRAP(int, getentropy, -1, EIO, (void *to, size_t size), (to, size))

/* ---- Threads. */

_Thread_local fault_plan fault_for_threads;
static atomic_long hit_threads;

long threads_that_met_a_fault(void) {
    return hit_threads;
}

typedef struct planned_thread {
    fault_plan plan;
    void *(*body)(void *), *argument;
} planned_thread;

static void *follow_plan(void *given) {
    planned_thread self = *(planned_thread *)given;
    real_free(given);
    planned_fault = self.plan;
    void *result = self.body(self.argument);
    count(&hit_threads, planned_fault.call != NULL);
    return result;
}

DECLARE(int, pthread_create,
        (pthread_t * thread, const pthread_attr_t *how, void *(*body)(void *), void *argument)) {
    if (io_must_fail("pthread_create", EAGAIN))
        return EAGAIN;
    planned_thread *start = fault_for_threads.is_on ? real_malloc(sizeof *start) : NULL;
    if (!start)
        return real_pthread_create(thread, how, body, argument);
    *start = (planned_thread){fault_for_threads, body, argument};
    return real_pthread_create(thread, how, follow_plan, start);
}
