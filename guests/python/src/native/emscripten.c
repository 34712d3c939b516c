/* Emscripten's libc, where it differs from WASI's. The two agree on errno's numbers, struct
 * timespec, pointers to FILE, va_list, the types of pthreads and a long double of 128 bits. */
#include <Python.h>

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

#include "../system/open_flags.h"
#include "symbols.h"

static int fail_with(int failure) {
    errno = failure;
    return -1;
}

/* ---- Files. Flags are Linux's. What follows `...` in a call arrives as a pointer. */

enum { THEIR_CWD = -100 };

static int shim_openat(int folder, const char *path, int flags, const int *mode) {
    return openat(folder == THEIR_CWD ? AT_FDCWD : folder, path, wasi_flags(flags),
                  flags & LINUX_O_CREAT ? *mode : 0);
}

static int shim_open(const char *path, int flags, const int *mode) {
    return shim_openat(THEIR_CWD, path, flags, mode);
}

static int their_status_flags(int fd) {
    int ours = fcntl(fd, F_GETFL);
    return ours < 0 ? -1 : linux_flags(ours);
}

/* As under Emscripten, a lock is always had, and keeps nobody out. */
static int shim_fcntl(int fd, int command, void *const *argument) {
    enum {
        GET_FD = 1,
        SET_FD,
        GET_FLAGS,
        SET_FLAGS,
        GET_LOCK = 12,
        SET_LOCK,
        AWAIT_LOCK,
        UNLOCKED = 2
    };
    switch (command) {
    case GET_FD:
        return fcntl(fd, F_GETFD);
    case SET_FD:
        return fcntl(fd, F_SETFD, (int)(intptr_t)*argument);
    case GET_FLAGS:
        return their_status_flags(fd);
    case SET_FLAGS:
        return fcntl(fd, F_SETFL, wasi_flags((int)(intptr_t)*argument));
    case GET_LOCK:
        *(short *)*argument = UNLOCKED;
        return 0;
    case SET_LOCK:
    case AWAIT_LOCK:
        return 0;
    default:
        return fail_with(EINVAL);
    }
}

typedef struct their_stat {
    uint32_t device, mode, links, user, group, special;
    int64_t size;
    int32_t block_size, blocks;
    struct timespec accessed, modified, changed;
    uint64_t inode;
} their_stat;

static int convert_stat(int failed, const struct stat *ours, their_stat *out) {
    if (!failed)
        *out = (their_stat){.device = ours->st_dev,
                            .mode = ours->st_mode,
                            .links = ours->st_nlink,
                            .user = ours->st_uid,
                            .group = ours->st_gid,
                            .size = ours->st_size,
                            .block_size = 4096,
                            .blocks = (int32_t)((ours->st_size + 511) / 512),
                            .accessed = ours->st_atim,
                            .modified = ours->st_mtim,
                            .changed = ours->st_ctim,
                            .inode = ours->st_ino};
    return failed;
}

static int shim_stat(const char *path, their_stat *out) {
    struct stat ours;
    return convert_stat(stat(path, &ours), &ours, out);
}

static int shim_lstat(const char *path, their_stat *out) {
    struct stat ours;
    return convert_stat(lstat(path, &ours), &ours, out);
}

static int shim_fstat(int fd, their_stat *out) {
    struct stat ours;
    return convert_stat(fstat(fd, &ours), &ours, out);
}

typedef struct their_entry {
    uint64_t inode, offset;
    uint16_t length;
    uint8_t type;
    char name[256];
} their_entry;

static their_entry *shim_readdir(DIR *listing) {
    static const uint8_t types[] = {[DT_CHR] = 2, [DT_DIR] = 4, [DT_REG] = 8, [DT_LNK] = 10};
    static their_entry last;
    const struct dirent *ours = readdir(listing);
    if (!ours)
        return NULL;
    last = (their_entry){.inode = ours->d_ino,
                         .length = sizeof last,
                         .type = ours->d_type < sizeof types ? types[ours->d_type] : 0};
    (void)strlcpy(last.name, ours->d_name, sizeof last.name);
    return &last;
}

/* There is one user, who owns everything. */
static int shim_fchown(int Py_UNUSED(fd), unsigned user, unsigned group) {
    bool changes = (user != -1U && user != getuid()) || (group != -1U && group != getgid());
    return changes ? fail_with(EPERM) : 0;
}

/* ---- Memory. Only what is anonymous can be mapped, and it goes back only whole. */

typedef struct mapping {
    void *start;
    size_t size;
    struct mapping *next;
} mapping;

static mapping *mappings;

static intptr_t shim_mmap(void *Py_UNUSED(hint), size_t size, int Py_UNUSED(protection), int flags,
                          int Py_UNUSED(fd), int64_t Py_UNUSED(offset)) {
    enum { FIXED = 0x10, ANONYMOUS = 0x20, PAGE_BYTES = 65536 };
    if (!size || (flags & (FIXED | ANONYMOUS)) != ANONYMOUS)
        return fail_with(flags & ANONYMOUS ? EINVAL : ENODEV);
    mapping *fresh = malloc(sizeof *fresh);
    if (!fresh || posix_memalign(&fresh->start, PAGE_BYTES, size)) {
        free(fresh);
        return fail_with(ENOMEM);
    }
    *fresh = (mapping){memset(fresh->start, 0, size), size, mappings};
    mappings = fresh;
    return (intptr_t)fresh->start;
}

static int shim_munmap(void *start, size_t size) {
    mapping **link = &mappings;
    while (*link && ((*link)->start != start || (*link)->size != size))
        link = &(*link)->next;
    mapping *found = *link;
    if (!found)
        return fail_with(EINVAL);
    *link = found->next;
    free(found->start);
    free(found);
    return 0;
}

/* ---- Time. A clock is a number, clock_t has 32 bits, and struct tm lacks WASI's last field. */

#define THEIR_TM_BYTES offsetof(struct tm, __tm_nsec)

static clockid_t our_clock(int id) {
    return id ? CLOCK_MONOTONIC : CLOCK_REALTIME;
}

static int shim_clock_gettime(int id, struct timespec *out) {
    return clock_gettime(our_clock(id), out);
}

static int shim_clock_getres(int id, struct timespec *out) {
    return clock_getres(our_clock(id), out);
}

static int shim_pthread_condattr_setclock(pthread_condattr_t *attributes, int id) {
    return pthread_condattr_setclock(attributes, our_clock(id));
}

static double milliseconds(clockid_t id) {
    struct timespec now = {0};
    (void)clock_gettime(id, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double shim_emscripten_get_now(void) {
    return milliseconds(CLOCK_MONOTONIC);
}

static double shim_emscripten_date_now(void) {
    return milliseconds(CLOCK_REALTIME);
}

static int32_t shim_clock(void) {
    return (int32_t)(int64_t)(milliseconds(CLOCK_MONOTONIC) * 1e3);
}

/* Their struct timeval is laid out as a struct timespec. */
static int shim_gettimeofday(struct timespec *out, void *Py_UNUSED(zone)) {
    int failed = clock_gettime(CLOCK_REALTIME, out);
    out->tv_nsec /= 1000;
    return failed;
}

static int shim_utimes(const char *path, const struct timespec *times) {
    if (!times)
        return utimes(path, NULL);
    return utimes(path, (struct timeval[]){{times[0].tv_sec, times[0].tv_nsec},
                                           {times[1].tv_sec, times[1].tv_nsec}});
}

static void *shim_gmtime_r(const time_t *moment, void *out) {
    struct tm ours;
    return gmtime_r(moment, &ours) ? memcpy(out, &ours, THEIR_TM_BYTES) : NULL;
}

static void *shim_localtime_r(const time_t *moment, void *out) {
    struct tm ours;
    return localtime_r(moment, &ours) ? memcpy(out, &ours, THEIR_TM_BYTES) : NULL;
}

static time_t normalize(time_t (*convert)(struct tm *), void *theirs) {
    struct tm ours = {0};
    time_t moment = convert(memcpy(&ours, theirs, THEIR_TM_BYTES));
    memcpy(theirs, &ours, THEIR_TM_BYTES);
    return moment;
}

static time_t shim_mktime(void *theirs) {
    return normalize(mktime, theirs);
}

static time_t shim_timegm(void *theirs) {
    return normalize(timegm, theirs);
}

/* ---- Signals reach only Python's handlers. */

static int shim_signal(int Py_UNUSED(number), void *Py_UNUSED(handler)) {
    return fail_with(ENOSYS);
}

static int shim_sigaction(int Py_UNUSED(number), const void *Py_UNUSED(wanted),
                          void *Py_UNUSED(before)) {
    return fail_with(ENOSYS);
}

/* ---- What zig's libc leaves out. */

static int shim___signbitl(long double x) {
    return __builtin_signbit(x);
}

static int shim___fpclassifyl(long double x) {
    return __builtin_fpclassify(0, 1, 4, 3, 2, x);
}

const native_symbol emscripten_symbols[] = {
    OFFER_SHIM(__fpclassifyl),
    OFFER_SHIM(__signbitl),
    OFFER_SHIM(clock),
    OFFER_SHIM(clock_getres),
    OFFER_SHIM(clock_gettime),
    OFFER_SHIM(emscripten_date_now),
    OFFER_SHIM(emscripten_get_now),
    OFFER_SHIM(fchown),
    OFFER_SHIM(fcntl),
    OFFER_SHIM(fstat),
    OFFER_SHIM(gettimeofday),
    OFFER_SHIM(gmtime_r),
    OFFER_SHIM(localtime_r),
    OFFER_SHIM(lstat),
    OFFER_SHIM(mktime),
    OFFER_SHIM(mmap),
    OFFER_SHIM(munmap),
    OFFER_SHIM(open),
    OFFER_SHIM(openat),
    OFFER_SHIM(pthread_condattr_setclock),
    OFFER_SHIM(readdir),
    OFFER_SHIM(sigaction),
    OFFER_SHIM(signal),
    OFFER_SHIM(stat),
    OFFER_SHIM(timegm),
    OFFER_SHIM(utimes),
    OFFER_AS(iprintf, printf),
    OFFER_AS(__small_printf, printf),
    OFFER_AS(fiprintf, fprintf),
    OFFER_AS(__small_fprintf, fprintf),
    OFFER_AS(siprintf, sprintf),
    OFFER_AS(__small_sprintf, sprintf),
    OFFER_AS(emscripten_builtin_malloc, malloc),
    OFFER_AS(emscripten_builtin_free, free),
    {0},
};
