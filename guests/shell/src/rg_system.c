/* What ripgrep's object needs beyond musl, since Rust compiled it for Emscripten. The functions
 * whose names start with __wrap_ take the place of musl's: see ripgrep.py. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int rust_main(int argc, char **argv) __asm__("main");

/* Rust's programs on Linux end quietly when a write fails with EPIPE. */
int __main_argc_argv(int argc, char **argv) {
    (void)signal(SIGPIPE, SIG_IGN);
    return rust_main(argc, argv);
}

/* ---- Errors. Messages show their numbers, so those stay Linux's, but for two that ripgrep acts on
 * and that Rust knows by WASI's. */

int *__real___errno_location(void);
int __real_strerror_r(int number, char *to, size_t size);
#undef errno
#define errno (*__real___errno_location())

static int swapped(int number) {
    static const int pairs[] = {EINTR, 27, EPIPE, 64};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++)
        if (pairs[i] == number)
            return pairs[i ^ 1];
    return number;
}

int *__wrap___errno_location(void) {
    static int shown;
    shown = swapped(errno);
    return &shown;
}

int __wrap_strerror_r(int number, char *to, size_t size) {
    return __real_strerror_r(swapped(number), to, size);
}

/* ---- Emscripten's struct stat. */

typedef struct their_stat {
    uint32_t device, mode, links, user, group, special;
    int64_t size;
    int32_t block_size, blocks;
    struct timespec accessed, modified, changed;
    uint64_t inode;
} their_stat;

static int describe(their_stat *out, int at, const char *path, int flags) {
    struct stat found;
    if (fstatat(at, path, &found, flags) < 0)
        return -1;
    *out =
        (their_stat){found.st_dev,  found.st_mode, found.st_nlink,   found.st_uid,    found.st_gid,
                     found.st_rdev, found.st_size, found.st_blksize, found.st_blocks, found.st_atim,
                     found.st_mtim, found.st_ctim, found.st_ino};
    return 0;
}

int __wrap_stat(const char *path, their_stat *out) {
    return describe(out, AT_FDCWD, path, 0);
}

int __wrap_lstat(const char *path, their_stat *out) {
    return describe(out, AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);
}

int __wrap_fstat(int fd, their_stat *out) {
    return describe(out, fd, "", AT_EMPTY_PATH);
}

/* ---- Children, for -z and --pre. */

static int start(pid_t *pid, char **args, const char *input, int output, int errors) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t usual;
    sigemptyset(&usual);
    sigaddset(&usual, SIGPIPE);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &usual);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input, O_RDONLY, 0)
                      ?: posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)
                      ?: posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO)
                      ?: posix_spawnp(pid, args[0], &actions, &attributes, args, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Each word ends with a NUL. The last names the file, which is also the child's input. Its errors
 * go to a file, since nothing reads them until it has ended. */
int rg_spawn(char *words, size_t length, int *output, int *errors) {
    char **args = calloc(length + 1, sizeof *args), name[] = "/tmp/rg.XXXXXX";
    size_t count = 0;
    for (char *at = words; args && at < words + length; at += strlen(at) + 1)
        args[count++] = at;
    pid_t pid = -1;
    int ends[2] = {-1, -1};
    *errors = count ? mkostemp(name, O_CLOEXEC) : -1;
    int failure = *errors < 0 || unlink(name) || pipe2(ends, O_CLOEXEC)
                      ? errno
                      : start(&pid, args, args[count - 1], ends[1], *errors);
    free((void *)args);
    (void)close(ends[1]);
    *output = ends[0];
    if (!failure)
        return pid;
    (void)close(*output);
    (void)close(*errors);
    errno = failure;
    return -1;
}

/* Returns its status, and rewinds its errors. */
int rg_wait(int pid, int errors) {
    int status = 0;
    (void)waitpid(pid, &status, 0);
    (void)lseek(errors, 0, SEEK_SET);
    return status;
}

/* ---- A panic, whose message has been printed. Nothing catches it. */

const char exception_class[16] __asm__("_ZTVN10__cxxabiv117__class_type_infoE") = {0};

#pragma clang diagnostic ignored "-Wc23-extensions"

void *__cxa_allocate_exception(size_t) {
    _exit(101);
}

void __cxa_throw(void *, void *, void *) {
    abort();
}

/* ---- With one thread, these have nothing to do. */

#define ALWAYS_SUCCEEDS(name, ...) \
    int name(__VA_ARGS__) {        \
        return 0;                  \
    }
ALWAYS_SUCCEEDS(pthread_mutex_trylock, void *)
ALWAYS_SUCCEEDS(pthread_mutexattr_init, void *)
ALWAYS_SUCCEEDS(pthread_mutexattr_settype, void *, int)
ALWAYS_SUCCEEDS(pthread_mutexattr_destroy, void *)
ALWAYS_SUCCEEDS(pthread_condattr_init, void *)
ALWAYS_SUCCEEDS(pthread_condattr_setclock, void *, int)
ALWAYS_SUCCEEDS(pthread_condattr_destroy, void *)
ALWAYS_SUCCEEDS(pthread_detach, void *)
