/* System calls on descriptors and paths. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "../../machine_abi.h"
#include "dirent/__dirent.h"
#include "system.h"

enum { PIPE_CAPACITY = 65536, RENAME_KEEPS_EXISTING = 1 };

/* The two arguments by which the host takes a path. */
#define PATH(address) (const char *)(address), strlen((const char *)(address))

_Static_assert(AT_FDCWD == ORTET_CWD && O_CLOEXEC == ORTET_OPEN_CLOEXEC &&
                   O_DIRECTORY == ORTET_OPEN_FOLDER && O_NOFOLLOW == ORTET_OPEN_NOFOLLOW,
               "flags pass as they are");

static int64_t wide(const long *halves) {
    return (int64_t)((uint64_t)(uint32_t)halves[1] << 32 | (uint32_t)halves[0]);
}

static long counted(int error, const size_t *done) {
    return error ? __from_wasi(error) : (long)*done;
}

static mode_t type_bits(uint8_t type) {
    static const mode_t bits[] = {S_IFIFO, S_IFBLK,  S_IFCHR,  S_IFDIR,
                                  S_IFREG, S_IFSOCK, S_IFSOCK, S_IFLNK};
    return bits[type % 8];
}

static struct timespec to_timespec(int64_t time) {
    int64_t rest = (time % NANOSECONDS + NANOSECONDS) % NANOSECONDS;
    return (struct timespec){.tv_sec = (time - rest) / NANOSECONDS, .tv_nsec = (long)rest};
}

static long examine(wasi_filestat *out, int at, const char *path, int flags) {
    if (!*path && (flags & AT_EMPTY_PATH))
        return __from_wasi(wasi_fd_filestat_get(at, out));
    int lookup = flags & AT_SYMLINK_NOFOLLOW ? 0 : WASI_FOLLOW;
    return __from_wasi(wasi_path_filestat_get(at, lookup, PATH(path), out));
}

int __fstatat(int at, const char *restrict path, struct stat *restrict out, int flags) {
    wasi_filestat found;
    long result = examine(&found, at, path, flags);
    if (result < 0) {
        errno = -result;
        return -1;
    }
    /* As on most disks, a file takes whole blocks of 4 KiB. */
    blkcnt_t blocks = S_ISLNK(type_bits(found.type)) ? 0 : (blkcnt_t)(found.size + 4095) / 4096 * 8;
    *out = (struct stat){.st_dev = found.device,
                         .st_ino = found.inode,
                         .st_mode = type_bits(found.type) | (found.permissions & 07777),
                         .st_nlink = found.links,
                         .st_uid = USER_ID,
                         .st_gid = USER_ID,
                         .st_size = (off_t)found.size,
                         .st_blksize = 4096,
                         .st_blocks = blocks,
                         .st_atim = to_timespec(found.accessed),
                         .st_mtim = to_timespec(found.modified),
                         .st_ctim = to_timespec(found.changed)};
    return 0;
}
weak_alias(__fstatat, fstatat);

int statx(int at, const char *restrict path, int flags, unsigned mask, struct statx *restrict out) {
    (void)mask;
    struct stat found;
    if (__fstatat(at, path, &found, flags) < 0)
        return -1;
    *out = (struct statx){.stx_mask = STATX_BASIC_STATS,
                          .stx_blksize = found.st_blksize,
                          .stx_nlink = found.st_nlink,
                          .stx_uid = found.st_uid,
                          .stx_gid = found.st_gid,
                          .stx_mode = found.st_mode,
                          .stx_ino = found.st_ino,
                          .stx_size = found.st_size,
                          .stx_blocks = found.st_blocks,
                          .stx_atime = {found.st_atim.tv_sec, found.st_atim.tv_nsec, 0},
                          .stx_ctime = {found.st_ctim.tv_sec, found.st_ctim.tv_nsec, 0},
                          .stx_mtime = {found.st_mtim.tv_sec, found.st_mtim.tv_nsec, 0},
                          .stx_dev_major = major(found.st_dev),
                          .stx_dev_minor = minor(found.st_dev)};
    return 0;
}

/* True if the stream's buffer holds a whole entry. The host cuts the last one short. */
static bool next_entry(wasi_dirent *out, const DIR *folder) {
    size_t left = folder->buf_end - folder->buf_pos;
    if (left < sizeof *out)
        return false;
    memcpy(out, folder->buf + folder->buf_pos, sizeof *out);
    return left - sizeof *out >= out->name_length;
}

/* The end of the stream's buffer holds the entry that is handed out. */
struct dirent *readdir(DIR *folder) {
    enum { ROOM = sizeof folder->buf - sizeof(struct dirent) };
    wasi_dirent entry;
    if (!next_entry(&entry, folder)) {
        size_t done = 0;
        int error = wasi_fd_readdir(folder->fd, folder->buf, ROOM, folder->tell, &done);
        folder->buf_pos = 0;
        folder->buf_end = (int)done;
        if (error && __from_wasi(error) != -ENOENT)
            errno = -__from_wasi(error);
        if (error || !next_entry(&entry, folder))
            return NULL;
    }
    struct dirent *out = (struct dirent *)(folder->buf + ROOM);
    size_t length = entry.name_length < NAME_MAX ? entry.name_length : NAME_MAX;
    out->d_ino = entry.inode;
    out->d_off = folder->tell = (off_t)entry.next;
    out->d_reclen = sizeof *out;
    out->d_type = entry.type ? IFTODT(type_bits(entry.type)) : DT_UNKNOWN;
    memcpy(out->d_name, folder->buf + folder->buf_pos + sizeof entry, length);
    out->d_name[length] = '\0';
    folder->buf_pos += (int)(sizeof entry + entry.name_length);
    return out;
}

/* musl maps time zones and locales, and never writes to them. */
const unsigned char *__map_file(const char *path, size_t *size) {
    struct stat status;
    int error = errno, fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_file = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    unsigned char *content = is_file ? malloc(status.st_size) : NULL;
    if (content && read(fd, content, status.st_size) == status.st_size) {
        *size = status.st_size;
    } else {
        free(content);
        content = NULL;
    }
    if (fd >= 0)
        close(fd);
    errno = error;
    return content;
}

int __munmap(void *content, size_t size) {
    (void)size;
    free(content);
    return 0;
}
weak_alias(__munmap, munmap); /* mmap itself always fails */

/* There is no name service: an empty answer makes musl go by /etc alone. */
FILE *__nscd_query(int32_t request, const char *key, int32_t *answer, size_t size, int *swap) {
    (void)request, (void)key;
    memset(answer, 0, size);
    *swap = 0;
    return fopen("/dev/null", "re");
}

static long check_access(int at, const char *path, int wanted, int flags) {
    wasi_filestat found;
    long result = examine(&found, at, path, flags & AT_SYMLINK_NOFOLLOW);
    return result < 0 ? result : wanted & ~(found.permissions >> 6) & 7 ? -EACCES : 0;
}

static long change_owner(int at, const char *path, long user, long group, int flags) {
    wasi_filestat found;
    long result = examine(&found, at, path, flags);
    bool stays = (user == -1 || user == USER_ID) && (group == -1 || group == USER_ID);
    return result < 0 ? result : stays ? 0 : -EPERM;
}

/* `times` has seconds and nanoseconds of the access and then of the change, or is NULL for now. */
static long set_times(int at, const char *path, const int64_t *times, int flags) {
    const int64_t latest = INT64_MAX / NANOSECONDS - 1;
    int64_t given[2] = {0};
    int which = 0;
    for (int i = 0; i < 2; i++) {
        int64_t rest = times ? times[2 * i + 1] : UTIME_NOW;
        if (rest == UTIME_NOW) {
            which |= WASI_TIME_NOW << 2 * i;
        } else if (rest != UTIME_OMIT) {
            if (rest < 0 || rest >= NANOSECONDS || llabs(times[2 * i]) > latest)
                return -EINVAL;
            which |= WASI_TIME_GIVEN << 2 * i;
            given[i] = times[2 * i] * NANOSECONDS + rest;
        }
    }
    if (!path)
        return __from_wasi(wasi_fd_filestat_set_times(at, given[0], given[1], which));
    int lookup = flags & AT_SYMLINK_NOFOLLOW ? 0 : WASI_FOLLOW;
    return __from_wasi(
        wasi_path_filestat_set_times(at, lookup, PATH(path), given[0], given[1], which));
}

static long duplicate(int fd, int lowest, bool closes_on_exec) {
    int32_t copy = -1;
    int error = ortet_fd_dup(fd, lowest, &copy);
    if (!error && closes_on_exec)
        ortet_fd_cloexec(copy, 1);
    return error ? __from_wasi(error) : copy;
}

static long duplicate_to(int fd, int to, int flags) {
    long result = fd == to ? -EINVAL : __from_wasi(ortet_fd_dup2(fd, to));
    if (result == 0 && (flags & O_CLOEXEC))
        ortet_fd_cloexec(to, 1);
    return result < 0 ? result : to;
}

static long status_flags(int fd) {
    wasi_fdstat status;
    int error = wasi_fd_fdstat_get(fd, &status);
    if (error)
        return __from_wasi(error);
    int access = !(status.rights & WASI_RIGHT_WRITE) ? O_RDONLY
                 : status.rights & WASI_RIGHT_READ   ? O_RDWR
                                                     : O_WRONLY;
    return access | (status.flags & WASI_APPEND ? O_APPEND : 0) |
           (status.flags & WASI_NONBLOCK ? O_NONBLOCK : 0) |
           (status.flags & WASI_DSYNC ? O_DSYNC : 0) | (status.flags & WASI_SYNC ? O_SYNC : 0);
}

/* `result`, if the descriptor is open. */
static long if_open(int fd, long result) {
    return ortet_fd_cloexec(fd, -1) < 0 ? -EBADF : result;
}

static long control(int fd, int command, long argument) {
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return duplicate(fd, argument, command == F_DUPFD_CLOEXEC);
    case F_GETFD:
        return from_ortet(ortet_fd_cloexec(fd, -1));
    case F_SETFD:
        return ortet_fd_cloexec(fd, argument & FD_CLOEXEC) < 0 ? -EBADF : 0;
    case F_GETFL:
        return status_flags(fd);
    case F_SETFL:
        return __from_wasi(
            wasi_fd_fdstat_set_flags(fd, (argument & O_APPEND ? WASI_APPEND : 0) |
                                             (argument & O_NONBLOCK ? WASI_NONBLOCK : 0)));
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return __lock_record(fd, command, (struct flock *)argument);
    case F_GETPIPE_SZ:
        return if_open(fd, PIPE_CAPACITY);
    default:
        return if_open(fd, -EINVAL);
    }
}

static long rename_path(const long *args) {
    wasi_filestat found;
    if (args[4] & ~RENAME_KEEPS_EXISTING)
        return -EINVAL;
    if (args[4] && examine(&found, args[2], (char *)args[3], AT_SYMLINK_NOFOLLOW) == 0)
        return -EEXIST;
    return __from_wasi(wasi_path_rename(args[0], PATH(args[1]), args[2], PATH(args[3])));
}

static long change_mode(int at, const char *path, mode_t mode, int flags) {
    wasi_filestat found;
    if (flags && examine(&found, at, path, flags) == 0 && S_ISLNK(type_bits(found.type)))
        return -EOPNOTSUPP;
    return __from_wasi(ortet_path_chmod(at, PATH(path), mode & 07777));
}

/* All mounts show the sandbox's disk limit. */
static long measure_disk(int at, const char *path, int flags, struct statfs *out) {
    enum { BLOCK = 4096 };
    wasi_filestat found;
    ortet_capacity all = {0};
    long result = examine(&found, at, path, flags) ?: from_ortet(ortet_get_capacity(&all));
    uint64_t blocks = all.disk / BLOCK, spare = (all.disk - all.disk_used) / BLOCK;
    *out = (struct statfs){.f_bsize = BLOCK,
                           .f_frsize = BLOCK,
                           .f_blocks = blocks,
                           .f_bfree = spare,
                           .f_bavail = spare,
                           .f_files = blocks,
                           .f_ffree = spare,
                           .f_namelen = NAME_MAX};
    return result;
}

static long working_folder(char *to, size_t capacity) {
    long length = capacity ? from_ortet(ortet_getcwd(to, capacity - 1)) : -ERANGE;
    if (length >= 0)
        to[length++] = '\0';
    return length;
}

static long path_call(long number, const long *a) {
    size_t done = 0;
    switch (number) {
    case SYS_openat:
        if ((a[2] & O_TMPFILE) == O_TMPFILE)
            return -EOPNOTSUPP;
        return from_ortet(ortet_open(a[0], PATH(a[1]), a[2], a[3] & 07777));
    case SYS_mkdirat:
        return from_ortet(ortet_path_make(a[0], PATH(a[1]), ORTET_MAKE_FOLDER | (a[2] & 07777)));
    case SYS_mknodat:
        return S_ISFIFO(a[2]) ? from_ortet(ortet_path_make(a[0], PATH(a[1]), a[2])) : -EPERM;
    case SYS_unlinkat:
        return __from_wasi(a[2] & AT_REMOVEDIR ? wasi_path_remove_directory(a[0], PATH(a[1]))
                                               : wasi_path_unlink_file(a[0], PATH(a[1])));
    case SYS_renameat2:
        return rename_path(a);
    case SYS_linkat:
        return __from_wasi(wasi_path_link(a[0], a[4] & AT_SYMLINK_FOLLOW ? WASI_FOLLOW : 0,
                                          PATH(a[1]), a[2], PATH(a[3])));
    case SYS_symlinkat:
        return __from_wasi(wasi_path_symlink(PATH(a[0]), a[1], PATH(a[2])));
    case SYS_readlinkat:
        return counted(wasi_path_readlink(a[0], PATH(a[1]), (char *)a[2], a[3], &done), &done);
    case SYS_faccessat:
    case SYS_faccessat2:
        return check_access(a[0], (char *)a[1], a[2], number == SYS_faccessat ? 0 : a[3]);
    case SYS_fchmodat:
    case SYS_fchmodat2:
        return change_mode(a[0], (char *)a[1], a[2], number == SYS_fchmodat ? 0 : a[3]);
    case SYS_fchownat:
        return change_owner(a[0], (char *)a[1], a[2], a[3], a[4]);
    case SYS_utimensat_time64:
        return set_times(a[0], (char *)a[1], (int64_t *)a[2], a[3]);
    case SYS_statfs64:
        return measure_disk(AT_FDCWD, (char *)a[0], 0, (struct statfs *)a[2]);
    case SYS_fstatfs64:
        return measure_disk(a[0], "", AT_EMPTY_PATH, (struct statfs *)a[2]);
    case SYS_chdir:
        return from_ortet(ortet_chdir(ORTET_CWD, PATH(a[0])));
    case SYS_fchdir:
        return from_ortet(ortet_chdir(a[0], PATH(".")));
    case SYS_getcwd:
        return working_folder((char *)a[0], a[1]);
    case SYS_umask:
        return ortet_umask(a[0] & 0777);
    default:
        return NOT_MINE;
    }
}

long __file_call(long number, const long *a) {
    struct iovec part = {(void *)a[1], a[2]};
    size_t done = 0;
    switch (number) {
    case SYS_read:
        return counted(wasi_fd_read(a[0], &part, 1, &done), &done);
    case SYS_write:
        return counted(wasi_fd_write(a[0], &part, 1, &done), &done);
    case SYS_readv:
        return counted(wasi_fd_read(a[0], (struct iovec *)a[1], a[2], &done), &done);
    case SYS_writev:
        return counted(wasi_fd_write(a[0], (struct iovec *)a[1], a[2], &done), &done);
    case SYS_pread64:
        return counted(wasi_fd_pread(a[0], &part, 1, wide(a + 3), &done), &done);
    case SYS_pwrite64:
        return counted(wasi_fd_pwrite(a[0], &part, 1, wide(a + 3), &done), &done);
    case SYS__llseek:
        return __from_wasi(wasi_fd_seek(a[0], wide((long[]){a[2], a[1]}), a[4], (int64_t *)a[3]));
    case SYS_close:
        return __from_wasi(wasi_fd_close(a[0]));
    case SYS_dup:
        return duplicate(a[0], 0, false);
    case SYS_dup3:
        return duplicate_to(a[0], a[1], a[2]);
    case SYS_fcntl64:
        return control(a[0], a[1], a[2]);
    case SYS_flock:
        return __flock(a[0], a[1]);
    case SYS_ioctl:
        return if_open(a[0], -ENOTTY);
    case SYS_pipe2:
        return from_ortet(ortet_pipe((int32_t *)a[0], a[1]));
    case SYS_ftruncate64:
        return __from_wasi(wasi_fd_filestat_set_size(a[0], wide(a + 1)));
    case SYS_fchmod:
        return __from_wasi(ortet_fd_chmod(a[0], a[1] & 07777));
    case SYS_fchown:
        return change_owner(a[0], "", a[1], a[2], AT_EMPTY_PATH);
    case SYS_fsync:
    case SYS_fdatasync:
        return __from_wasi(wasi_fd_sync(a[0]));
    case SYS_splice: /* tells the caller to read and write */
        return -EINVAL;
    case SYS_sync:
        return 0;
    default:
        return path_call(number, a);
    }
}
