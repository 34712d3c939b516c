#include "base/hostfile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/draft.h"
#include "base/text.h"

int ortet__map_descriptor(ortet_span *out, int fd) {
    *out = (ortet_span){"", 0};
    struct stat info;
    if (fstat(fd, &info))
        return errno;
    if (!S_ISREG(info.st_mode))
        return S_ISDIR(info.st_mode) ? EISDIR : EINVAL;
    if (info.st_size == 0)
        return 0;
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return errno;
    *out = (ortet_span){data, (size_t)info.st_size};
    return 0;
}

int ortet__map_file(ortet_span *out, const char *path) {
    *out = (ortet_span){"", 0};
    /* Without O_NONBLOCK, a FIFO in the file's place would hang the open. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno;
    int failure = ortet__map_descriptor(out, fd);
    (void)close(fd);
    return failure;
}

int ortet__map_joined(ortet_span *out, const int fds[2], bool copies) {
    *out = (ortet_span){"", 0};
    struct stat info[2];
    if (fstat(fds[0], &info[0]) || fstat(fds[1], &info[1]))
        return errno;
    size_t lengths[] = {(size_t)info[0].st_size, (size_t)info[1].st_size};
    size_t total = lengths[0] + lengths[1];
    char *data = mmap(NULL, total, copies ? PROT_READ | PROT_WRITE : PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return errno;
    int failure = 0;
    for (size_t i = 0; i < 2 && !failure; i++) {
        char *part = data + i * lengths[0];
        if (copies)
            failure = ortet__read_at(fds[i], part, lengths[i], 0);
        else if (mmap(part, lengths[i], PROT_READ, MAP_PRIVATE | MAP_FIXED, fds[i], 0) != part)
            failure = errno;
    }
    *out = (ortet_span){data, total};
    if (failure)
        ortet__unmap_file(out);
    return failure;
}

void ortet__unmap_file(ortet_span *mapping) {
    if (mapping->length)
        (void)munmap((void *)mapping->data, mapping->length);
    *mapping = (ortet_span){"", 0};
}

/* Stops early only at the end of the file. */
static int read_most(size_t *done, int fd, char *to, size_t length, uint64_t offset) {
    for (ssize_t got = 1; got && *done < length;) {
        got = pread(fd, to + *done, length - *done, (off_t)(offset + *done));
        if (got < 0 && errno != EINTR)
            return errno;
        *done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

int ortet__read_at(int fd, void *to, size_t length, uint64_t offset) {
    size_t done = 0;
    int failure = read_most(&done, fd, to, length, offset);
    return failure || done == length ? failure : ESTALE;
}

int ortet__read_into(buffer *out, int fd, uint64_t offset, uint64_t length) {
    size_t start = out->length, done = 0;
    char *to = ortet__buffer_extend(out, length);
    int failure = to ? read_most(&done, fd, to, length, offset) : ENOMEM;
    ortet__buffer_cut(out, start + done);
    return failure;
}

int ortet__read_whole(buffer *out, int fd, uint64_t most) {
    struct stat info;
    if (fstat(fd, &info))
        return errno;
    uint64_t size = (uint64_t)info.st_size;
    return size > most ? EFBIG : ortet__read_into(out, fd, 0, size);
}

held_signals ortet__hold_write_signals(void) {
    held_signals held;
    sigset_t both;
    (void)sigemptyset(&both);
    (void)sigaddset(&both, SIGXFSZ);
    (void)sigaddset(&both, SIGPIPE);
    (void)pthread_sigmask(SIG_BLOCK, &both, &held.before);
    return held;
}

/* One that the host had blocked itself is left for the host to take. */
static void discard_signal(const held_signals *held, int number) {
    sigset_t only, pending;
    if (sigismember(&held->before, number) || sigpending(&pending) ||
        !sigismember(&pending, number))
        return;
    (void)sigemptyset(&only);
    (void)sigaddset(&only, number);
#ifdef __APPLE__
    (void)sigwait(&only, &(int){0});
#else
    (void)sigtimedwait(&only, NULL, &(struct timespec){0});
#endif
}

int ortet__release_write_signals(const held_signals *held, int failure) {
    if (failure) {
        discard_signal(held, SIGXFSZ);
        discard_signal(held, SIGPIPE);
    }
    (void)pthread_sigmask(SIG_SETMASK, &held->before, NULL);
    return failure;
}

/* `offset` is NULL for the descriptor's own position. */
static int write_whole(int fd, ortet_span data, const uint64_t *offset) {
    held_signals held = ortet__hold_write_signals();
    int failure = 0;
    for (size_t done = 0; done < data.length && !failure;) {
        ssize_t wrote =
            offset ? pwrite(fd, data.data + done, data.length - done, (off_t)(*offset + done))
                   : write(fd, data.data + done, data.length - done);
        failure = wrote < 0 && errno != EINTR ? errno : 0;
        done += wrote > 0 ? (size_t)wrote : 0;
    }
    return ortet__release_write_signals(&held, failure);
}

int ortet__write_at(int fd, const void *data, size_t length, uint64_t offset) {
    return write_whole(fd, (ortet_span){data, length}, &offset);
}

int ortet__write_all(int fd, ortet_span data) {
    return write_whole(fd, data, NULL);
}

int ortet__resize_file(int fd, uint64_t size) {
    held_signals held = ortet__hold_write_signals();
    return ortet__release_write_signals(&held, ftruncate(fd, (off_t)size) ? errno : 0);
}

/* Makes a draft like the file `name`, whose state is `old`. */
static int inherit(int draft, int folder, const char *name, const struct stat *old) {
    int from = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    int failure = from < 0 ? errno : ortet__draft_inherit(draft, from);
    close_if_open(from);
    if (ortet__is_host_trouble(failure))
        return failure;
    mode_t mode = old->st_mode & 0777;
    /* Another user's file becomes ours, and a group that it did not have gets no more than all. */
    if (failure && fchown(draft, (uid_t)-1, old->st_gid))
        mode &= ~(mode_t)S_IRWXG | mode << 3;
    /* Some file systems have no modes. */
    return fchmod(draft, mode) && ortet__is_host_trouble(errno) ? errno : 0;
}

/* `old` may be NULL. */
static int replace(int folder, const char *name, unsigned mode, const struct stat *old,
                   const ortet_span *parts, size_t count) {
    char draft[PATH_MAX];
    int failure = ortet__draft_path(draft, name);
    if (failure)
        return failure;
    int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (mode_t)mode);
    if (fd < 0)
        return errno;
    uint64_t offset = 0;
    for (size_t i = 0; i < count && !failure; offset += parts[i++].length)
        failure = ortet__write_at(fd, parts[i].data, parts[i].length, offset);
    if (!failure && old)
        failure = inherit(fd, folder, name, old);
    if (!failure && fsync(fd))
        failure = errno;
    if (close(fd) && !failure)
        failure = errno;
    if (!failure && renameat(folder, draft, folder, name))
        failure = errno;
    if (failure)
        (void)unlinkat(folder, draft, 0);
    return failure;
}

int ortet__replace_file(int folder, const char *name, unsigned mode, const ortet_span *parts,
                        size_t count) {
    return replace(folder, name, mode, NULL, parts, count);
}

int ortet__rewrite_file(int folder, const char *name, file_privacy privacy, const ortet_span *parts,
                        size_t count) {
    struct stat old;
    int failure = fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) ? errno : 0;
    if (failure && failure != ENOENT)
        return failure;
    if (failure || !S_ISREG(old.st_mode))
        return replace(folder, name, privacy ? 0600 : 0666, NULL, parts, count);
    if (privacy == NEVER_PUBLIC && old.st_mode & S_IRWXO)
        old.st_mode &= S_IRWXU;
    return replace(folder, name, 0600, &old, parts, count);
}

int ortet__make_folders(const char *path, unsigned mode) {
    char partial[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof partial)
        return ENAMETOOLONG;
    int failure = length ? 0 : ENOENT;
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        memcpy(partial, path, end);
        partial[end] = 0;
        /* What is missing below a folder that could not be made is not the cause. */
        if (!mkdir(partial, (mode_t)mode) || errno == EEXIST)
            failure = 0;
        else if (!failure || errno != ENOENT)
            failure = errno;
    }
    return failure;
}

bool ortet__user_folder(buffer *out, const char *variable, const char *fallback, const char *tail) {
    const char *chosen = getenv(variable), *home = getenv("HOME");
    if (chosen && chosen[0] == '/')
        ortet__buffer_format(out, "%s/%s", chosen, tail);
    else if (home && home[0] == '/')
        ortet__buffer_format(out, "%s/%s/%s", home, fallback, tail);
    else
        return false;
    return true;
}

bool ortet__is_private_file(int fd) {
    struct stat info;
    return !fstat(fd, &info) && info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH));
}

bool ortet__is_host_trouble(int failure) {
    return failure == ENOMEM || failure == EMFILE || failure == ENFILE || failure == EIO;
}

/* realpath refuses a path whose last link leads to a file that is still to be made. */
static int follow_last_links(char *path) {
    enum { MOST_LINKS = 40 };
    for (int i = 0; i <= MOST_LINKS; i++) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(AT_FDCWD, path, target, sizeof target);
        if (length < 0)
            return ortet__is_host_trouble(errno) ? errno : 0;
        size_t kept = *target == '/' ? 0 : (size_t)(base_name(ortet_text(path)).data - path);
        if (kept + (size_t)length >= PATH_MAX)
            return ENAMETOOLONG;
        memcpy(path + kept, target, (size_t)length);
        path[kept + (size_t)length] = 0;
    }
    return ELOOP;
}

int ortet__follow_links(char *real, const char *path) {
    /* Only this call learns whether the system forbids following another user's link in /tmp. */
    bool exists = !stat(path, &(struct stat){0});
    if (exists && realpath(path, real))
        return 0;
    if (exists ? ortet__is_host_trouble(errno) : errno != ENOENT)
        return errno;
    if (snprintf(real, PATH_MAX, "%s", path) >= PATH_MAX)
        return ENAMETOOLONG;
    return exists ? 0 : follow_last_links(real);
}

int ortet__entropy(void *to, size_t length) {
    enum { MOST_AT_ONCE = 256 };
    for (size_t done = 0; done < length; done += MOST_AT_ONCE)
        if (getentropy((char *)to + done,
                       length - done < MOST_AT_ONCE ? length - done : MOST_AT_ONCE))
            return errno;
    return 0;
}
