/* See posix.h. Functions with libc's own names replace whole members of its archive. */
#include "posix.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wasi/api.h>
#include <wasi/libc-find-relpath.h>
#include <wasi/libc-nocwd.h>
#include <wasi/libc.h>

#include "../abi.h"

enum {
    USER_ID = 1000,
    PERMISSION_BITS = 07777,
    /* What the host gives to new entries, as WASI carries no mode. */
    NEW_FILE_MODE = 0644,
    NEW_FOLDER_MODE = 0755,
    STATUS_FLAGS = O_APPEND | O_DSYNC | O_NONBLOCK | O_RSYNC | O_SYNC,
};

static mode_t creation_mask = 022;

static int posix_result(int error) {
    if (error == 0)
        return 0;
    errno = error;
    return -1;
}

/* ---- Descriptors. */

/* From process_abi.h, whose ortet_open is another function than ours. */
ORTET_IMPORT(fd_cloexec) int32_t ortet_fd_cloexec(int32_t fd, int32_t to);

static int swap_cloexec(int fd, int to) {
    int32_t before = ortet_fd_cloexec(fd, to);
    return before < 0 ? posix_result(-before) : before;
}

static int duplicate(int fd, int lowest) {
    int32_t copy = -1;
    return posix_result(ortet_fd_dup(fd, lowest, &copy)) < 0 ? -1 : copy;
}

int dup(int fd) {
    return duplicate(fd, 0);
}

int dup2(int fd, int to) {
    return posix_result(ortet_fd_dup2(fd, to)) < 0 ? -1 : to;
}

static int access_mode(__wasi_rights_t rights) {
    int mode = 0;
    if (rights & (__WASI_RIGHTS_FD_READ | __WASI_RIGHTS_FD_READDIR))
        mode |= O_RDONLY;
    if (rights & __WASI_RIGHTS_FD_WRITE)
        mode |= O_WRONLY;
    return mode ? mode : O_SEARCH;
}

int fcntl(int fd, int command, ...) {
    int argument = 0;
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC || command == F_SETFD ||
        command == F_SETFL) {
        va_list rest;
        va_start(rest, command);
        argument = va_arg(rest, int);
        va_end(rest);
    }
    __wasi_fdstat_t status;
    switch (command) {
    case F_DUPFD:
        return duplicate(fd, argument);
    case F_DUPFD_CLOEXEC:
        fd = duplicate(fd, argument);
        return fd < 0 || swap_cloexec(fd, FD_CLOEXEC) < 0 ? -1 : fd;
    case F_GETFD:
        return swap_cloexec(fd, -1);
    case F_SETFD:
        return swap_cloexec(fd, argument & FD_CLOEXEC) < 0 ? -1 : 0;
    case F_GETFL:
        if (posix_result(__wasi_fd_fdstat_get(fd, &status)) < 0)
            return -1;
        return status.fs_flags | access_mode(status.fs_rights_base);
    case F_SETFL:
        return posix_result(__wasi_fd_fdstat_set_flags(fd, argument & STATUS_FLAGS));
    default:
        return posix_result(EINVAL);
    }
}

/* ---- Modes. */

static struct timespec to_timespec(__wasi_timestamp_t nanoseconds) {
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / 1000000000),
                             .tv_nsec = (long)(nanoseconds % 1000000000)};
}

static mode_t type_bits(__wasi_filetype_t type) {
    switch (type) {
    case __WASI_FILETYPE_REGULAR_FILE:
        return S_IFREG;
    case __WASI_FILETYPE_DIRECTORY:
        return S_IFDIR;
    case __WASI_FILETYPE_SYMBOLIC_LINK:
        return S_IFLNK;
    case __WASI_FILETYPE_CHARACTER_DEVICE:
        return S_IFCHR;
    case __WASI_FILETYPE_BLOCK_DEVICE:
        return S_IFBLK;
    case __WASI_FILETYPE_SOCKET_STREAM:
        return S_IFSOCK;
    default: /* WASI has no type for a pipe */
        return S_IFIFO;
    }
}

static int to_stat(int error, const __wasi_filestat_t *from, struct stat *to) {
    if (error != 0)
        return posix_result(error);
    uint16_t permissions;
    memcpy(&permissions, (const char *)from + ORTET_FILESTAT_MODE_OFFSET, sizeof permissions);
    *to = (struct stat){
        .st_dev = from->dev,
        .st_ino = from->ino,
        .st_nlink = from->nlink,
        .st_mode = type_bits(from->filetype) | (permissions & PERMISSION_BITS),
        .st_uid = USER_ID,
        .st_gid = USER_ID,
        .st_size = (off_t)from->size,
        .st_blksize = 8192,
        .st_blocks = (blkcnt_t)((from->size + 511) / 512),
        .st_atim = to_timespec(from->atim),
        .st_mtim = to_timespec(from->mtim),
        .st_ctim = to_timespec(from->ctim),
    };
    return 0;
}

int fstat(int fd, struct stat *out) {
    __wasi_filestat_t status;
    return to_stat(__wasi_fd_filestat_get(fd, &status), &status, out);
}

int __wasilibc_nocwd_fstatat(int folder, const char *path, struct stat *out, int flags) {
    __wasi_filestat_t status;
    __wasi_lookupflags_t lookup =
        flags & AT_SYMLINK_NOFOLLOW ? 0 : __WASI_LOOKUPFLAGS_SYMLINK_FOLLOW;
    return to_stat(__wasi_path_filestat_get(folder, lookup, path, &status), &status, out);
}

int __wasilibc_nocwd_faccessat(int folder, const char *path, int wanted, int flags) {
    struct stat status;
    if (__wasilibc_nocwd_fstatat(folder, path, &status, flags) < 0)
        return -1;
    mode_t needed = (wanted & R_OK ? S_IRUSR : 0) | (wanted & W_OK ? S_IWUSR : 0) |
                    (wanted & X_OK ? S_IXUSR : 0);
    return posix_result((status.st_mode & needed) == needed ? 0 : EACCES);
}

/* Turns a path as the *at functions take it into a descriptor and a path relative to that. The
 * path lasts until the next call. */
static int resolve(int folder, const char **path) {
    static char *relative;
    static size_t capacity;
    if (folder != AT_FDCWD && **path != '/')
        return folder;
    if (**path == '\0')
        return posix_result(ENOENT);
    const char *prefix;
    /* The lookup is linked with chdir, which CPython uses. */
    folder = __wasilibc_find_relpath_alloc(*path, &prefix, &relative, &capacity, 1);
    *path = relative;
    return folder == -1 ? posix_result(ENOENT) : folder;
}

mode_t umask(mode_t mask) {
    mode_t previous = creation_mask;
    creation_mask = mask & 0777;
    return previous;
}

int fchmod(int fd, mode_t mode) {
    return posix_result(ortet_fd_chmod(fd, mode & PERMISSION_BITS));
}

int fchmodat(int folder, const char *path, mode_t mode, int flags) {
    if ((folder = resolve(folder, &path)) == -1)
        return -1;
    if (flags & AT_SYMLINK_NOFOLLOW) {
        struct stat status;
        if (__wasilibc_nocwd_fstatat(folder, path, &status, flags) < 0)
            return -1;
        if (S_ISLNK(status.st_mode))
            return posix_result(ENOTSUP);
    }
    return posix_result(ortet_path_chmod(folder, path, strlen(path), mode & PERMISSION_BITS));
}

int chmod(const char *path, mode_t mode) {
    return fchmodat(AT_FDCWD, path, mode, 0);
}

static int open_with_mode(int folder, const char *path, int flags, va_list rest) {
    if ((folder = resolve(folder, &path)) == -1)
        return -1;
    if (!(flags & O_ACCMODE)) /* programs count on O_RDONLY being 0, as it is elsewhere */
        flags |= O_RDONLY;
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) & ~creation_mask : NEW_FILE_MODE;
    struct stat status;
    int needs_mode =
        mode != NEW_FILE_MODE && __wasilibc_nocwd_fstatat(folder, path, &status, 0) < 0;
    int fd = __wasilibc_nocwd_openat_nomode(folder, path, flags);
    if (fd >= 0 && needs_mode)
        (void)fchmod(fd, mode); /* a mount may keep no modes, and the file is open all the same */
    return fd;
}

int openat(int folder, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int fd = open_with_mode(folder, path, flags, rest);
    va_end(rest);
    return fd;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int fd = open_with_mode(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int mkdirat(int folder, const char *path, mode_t mode) {
    if ((folder = resolve(folder, &path)) == -1 ||
        __wasilibc_nocwd_mkdirat_nomode(folder, path) < 0)
        return -1;
    mode &= ~creation_mask;
    if (mode != NEW_FOLDER_MODE)
        (void)fchmodat(folder, path, mode, 0);
    return 0;
}

int mkdir(const char *path, mode_t mode) {
    return mkdirat(AT_FDCWD, path, mode);
}

/* For linkat(), which in libc resolves both paths into one buffer. */
int ortet_linkat(int old_folder, const char *old_path, int folder, const char *path, int flags) {
    char *kept = (old_folder = resolve(old_folder, &old_path)) == -1 ? NULL : strdup(old_path);
    int result = -1;
    if (kept && (folder = resolve(folder, &path)) != -1)
        result = __wasilibc_nocwd_linkat(old_folder, kept, folder, path, flags);
    free(kept);
    return result;
}

/* ---- The user. */

static char *no_members[] = {NULL};
static struct group only_group = {"user", "x", USER_ID, no_members};
static struct passwd only_user = {"user", "x", USER_ID, USER_ID, "", "/home/user", "/bin/bash"};

uid_t getuid(void) {
    return USER_ID;
}

uid_t geteuid(void) {
    return USER_ID;
}

gid_t getgid(void) {
    return USER_ID;
}

gid_t getegid(void) {
    return USER_ID;
}

pid_t getppid(void) {
    return 1;
}

struct passwd *getpwuid(uid_t id) {
    return id == USER_ID ? &only_user : NULL;
}

struct passwd *getpwnam(const char *name) {
    return strcmp(name, only_user.pw_name) == 0 ? &only_user : NULL;
}

struct group *getgrgid(gid_t id) {
    return id == USER_ID ? &only_group : NULL;
}

struct group *getgrnam(const char *name) {
    return strcmp(name, only_group.gr_name) == 0 ? &only_group : NULL;
}

/* Listing the users or the groups: each walk meets the one entry. */
static int user_listed, group_listed;

void setpwent(void) {
    user_listed = 0;
}

void endpwent(void) {
    user_listed = 0;
}

struct passwd *getpwent(void) {
    return user_listed++ ? NULL : &only_user;
}

void setgrent(void) {
    group_listed = 0;
}

void endgrent(void) {
    group_listed = 0;
}

struct group *getgrent(void) {
    return group_listed++ ? NULL : &only_group;
}
