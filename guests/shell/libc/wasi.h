/* The calls of WASI preview 1 that this library makes. Each returns a WASI errno. */
#ifndef ORTET_SHELL_WASI_H
#define ORTET_SHELL_WASI_H

#include <stdint.h>
#include <sys/uio.h>

enum { WASI_FOLLOW = 1 };
enum { WASI_APPEND = 1, WASI_DSYNC = 2, WASI_NONBLOCK = 4, WASI_SYNC = 16 };
enum { WASI_RIGHT_READ = 2, WASI_RIGHT_WRITE = 64 };
enum { WASI_WAIT_CLOCK, WASI_WAIT_READ, WASI_WAIT_WRITE };
enum { WASI_TIME_GIVEN = 1, WASI_TIME_NOW = 2 };
enum { WASI_HANGUP = 1 };

typedef struct wasi_filestat {
    uint64_t device, inode;
    uint8_t type;
    uint16_t permissions; /* at ORTET_FILESTAT_MODE_OFFSET */
    uint64_t links, size;
    int64_t accessed, modified, changed;
} wasi_filestat;

typedef struct wasi_fdstat {
    uint8_t type;
    uint16_t flags;
    uint64_t rights, inherited_rights;
} wasi_fdstat;

typedef struct wasi_dirent {
    uint64_t next, inode;
    uint32_t name_length;
    uint8_t type;
} wasi_dirent;

typedef struct wasi_subscription {
    uint64_t user_data;
    uint8_t kind;
    _Alignas(8) uint32_t subject; /* a clock or a descriptor */
    uint64_t timeout, precision;
    uint16_t is_absolute;
} wasi_subscription;

typedef struct wasi_event {
    uint64_t user_data;
    uint16_t error;
    uint8_t kind;
    uint64_t bytes;
    uint16_t flags;
} wasi_event;

#define WASI(name) \
    __attribute__((import_module("wasi_snapshot_preview1"), import_name(#name))) int wasi_##name

WASI(args_sizes_get)(size_t *count, size_t *bytes);
WASI(args_get)(char **list, char *text);
WASI(environ_sizes_get)(size_t *count, size_t *bytes);
WASI(environ_get)(char **list, char *text);
WASI(clock_time_get)(int clock, uint64_t precision, uint64_t *out);
WASI(random_get)(void *to, size_t length);
WASI(poll_oneoff)(const wasi_subscription *waits, wasi_event *events, size_t count, size_t *fired);
WASI(sched_yield)(void);
WASI(fd_read)(int fd, const struct iovec *parts, size_t count, size_t *done);
WASI(fd_write)(int fd, const struct iovec *parts, size_t count, size_t *done);
WASI(fd_pread)(int fd, const struct iovec *parts, size_t count, uint64_t offset, size_t *done);
WASI(fd_pwrite)(int fd, const struct iovec *parts, size_t count, uint64_t offset, size_t *done);
WASI(fd_seek)(int fd, int64_t offset, int whence, int64_t *out);
WASI(fd_close)(int fd);
WASI(fd_sync)(int fd);
WASI(fd_readdir)(int fd, void *to, size_t capacity, uint64_t cookie, size_t *done);
WASI(fd_fdstat_get)(int fd, wasi_fdstat *out);
WASI(fd_fdstat_set_flags)(int fd, int flags);
WASI(fd_filestat_get)(int fd, wasi_filestat *out);
WASI(fd_filestat_set_size)(int fd, uint64_t size);
WASI(fd_filestat_set_times)(int fd, int64_t accessed, int64_t modified, int flags);
WASI(path_filestat_get)(int at, int lookup, const char *path, size_t length, wasi_filestat *out);
WASI(path_filestat_set_times)(int at, int lookup, const char *path, size_t length, int64_t accessed,
                              int64_t modified, int flags);
WASI(path_remove_directory)(int at, const char *path, size_t length);
WASI(path_unlink_file)(int at, const char *path, size_t length);
WASI(path_rename)(int at, const char *path, size_t length, int to_at, const char *to,
                  size_t to_length);
WASI(path_link)(int at, int lookup, const char *path, size_t length, int to_at, const char *to,
                size_t to_length);
WASI(path_symlink)(const char *target, size_t size, int at, const char *path, size_t length);
WASI(path_readlink)(int at, const char *path, size_t length, char *to, size_t room, size_t *done);

__attribute__((import_module("wasi_snapshot_preview1"), import_name("proc_exit"))) _Noreturn void
wasi_proc_exit(int status);

#endif
