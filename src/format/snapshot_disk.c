#include "format/snapshot_disk.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hostfile.h"

/* Makes the renaming last. Some file systems cannot, and the file is whole either way. */
static void sync_folder_of(const char *path) {
    char folder[PATH_MAX];
    const char *slash = strrchr(path, '/');
    (void)snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash - path) + 1 : 0, path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        (void)fsync(fd);
        (void)close(fd);
    }
}

ortet_status ortet__replace_stored(const char *path, ortet_span data, ortet_error *err) {
    char target[PATH_MAX];
    struct stat old;
    int failure = ortet__follow_links(target, path);
    bool exists = !failure && !stat(target, &old);
    if (!failure && !exists && ortet__is_host_trouble(errno))
        failure = errno;
    if (exists && !S_ISREG(old.st_mode))
        return FAIL_OS(err, S_ISDIR(old.st_mode) ? EISDIR : EINVAL,
                       "cannot save to %.300s, which is not a regular file", path);
    if (!failure)
        failure = ortet__rewrite_file(AT_FDCWD, target, PRIVATE_IF_NEW, &data, 1);
    if (failure)
        return FAIL_OS(err, failure, "cannot save to %.300s", path);
    sync_folder_of(target);
    return ORTET_OK;
}

ortet_status ortet__open_stored(int *fd, uint64_t *size, const char *path, ortet_error *err) {
    if (!path)
        return FAIL(err, ORTET_INVALID, "the path is NULL");
    struct stat info;
    /* Without O_NONBLOCK, a FIFO in the file's place would hang the open. */
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0)
        return FAIL_OS(err, errno, "cannot open %.300s", path);
    int failure = fstat(*fd, &info) ? errno : 0;
    if (!failure && S_ISREG(info.st_mode)) {
        *size = (uint64_t)info.st_size;
        return ORTET_OK;
    }
    (void)close(*fd);
    *fd = -1;
    if (!failure)
        failure = S_ISDIR(info.st_mode) ? EISDIR : EINVAL;
    return FAIL_OS(err, failure, "cannot open %.300s as a regular file", path);
}

/* Read, not mapped: another process could change a mapping between its check and its use. */
ortet_status ortet__read_stored(buffer *out, int fd, uint64_t offset, uint64_t length,
                                ortet_error *err) {
    int failure = ortet__read_into(out, fd, offset, length);
    if (out->failed)
        return FAIL_NOMEM(err);
    return failure ? FAIL_OS(err, failure, "cannot read the file") : ORTET_OK;
}

ortet_status ortet__read_snapshot_file(buffer *out, const char *path, ortet_error *err) {
    int fd = -1;
    uint64_t size = 0;
    ortet_status status = ortet__open_stored(&fd, &size, path, err);
    if (status)
        return status;
    status = ortet__read_stored(out, fd, 0, min_u64(size, MAGIC_SIZE), err);
    if (!status && has_magic(buffer_span(out), SNAPSHOT_MAGIC))
        status = ortet__read_stored(out, fd, out->length, size - out->length, err);
    (void)close(fd);
    return status;
}
