/* Exporting a sandbox's files to a file of the host, and importing them from one. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/transfer.h"
#include "base/draft.h"
#include "base/hostfile.h"
#include "hostfs/closing.h"
#include "sandbox/files.h"
#include "vfs/resolve.h"

typedef struct archive_call {
    file_call call;
    const char *host_path;
    ortet_archive_format format;
} archive_call;

static int conclude(file_call *call, const transfer *work, int failure) {
    call->status = work->status;
    return ortet__blame(call, failure, call->path.data, work->culprit);
}

static int import_tar(transfer *work) {
    int fd = open(work->host_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return ortet__transfer_fail(work, errno);
    int failure = ortet__tar_import(work, fd);
    (void)close(fd);
    return failure;
}

/* Only SQLite may open it: closing a descriptor would drop the locks that this process holds. */
static int check_database(transfer *work) {
    struct stat info;
    int failure = stat(work->host_path, &info) ? errno : 0;
    if (!failure && !S_ISREG(info.st_mode))
        failure = S_ISDIR(info.st_mode) ? EISDIR : ESPIPE;
    return ortet__transfer_fail(work, failure);
}

static int import_database(transfer *work) {
    char real[PATH_MAX];
    int failure = check_database(work);
    if (!failure)
        failure = ortet__transfer_fail(work, ortet__follow_links(real, work->host_path));
    return failure ? failure : ortet__agentfs_import(work, real);
}

static int import_archive(file_call *call) {
    const archive_call *self = (const archive_call *)call;
    transfer work = {.files = call->files, .host_path = self->host_path, .err = call->err};
    int failure = ortet__vfs_make_folders(&work.top, call->files, call->start, call->path);
    if (failure)
        return failure;
    failure = self->format == ORTET_TAR ? import_tar(&work) : import_database(&work);
    return conclude(call, &work, failure);
}

static bool asks_for_gzip(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && (!strcasecmp(dot, ".gz") || !strcasecmp(dot, ".tgz"));
}

static int stream_tar(transfer *work) {
    int fd = open(work->host_path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return ortet__transfer_fail(work, errno);
    int failure = ortet__tar_export(work, fd, asks_for_gzip(work->host_path));
    return close(fd) && !failure ? ortet__transfer_fail(work, errno) : failure;
}

/* SQLite would play the logs that an earlier database left behind into the new one. */
static int remove_logs(const char *path) {
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    buffer name = {0};
    int failure = 0;
    for (size_t i = 0; i < COUNT_OF(suffixes) && !failure; i++) {
        ortet__buffer_cut(&name, 0);
        ortet__buffer_format(&name, "%s%s", path, suffixes[i]);
        if (name.failed || (unlink(name.data) && errno != ENOENT && errno != ENAMETOOLONG))
            failure = name.failed ? ENOMEM : errno;
    }
    ortet__buffer_free(&name);
    return failure;
}

static int inherit(transfer *work, int draft, const char *path, const struct stat *old) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int failure = fd < 0 ? errno : ortet__draft_inherit(draft, fd);
    if (fd >= 0)
        (void)ortet__close_file(fd);
    if (failure == EPERM)
        return ortet__transfer_refuse(work, ORTET_FILE_ERROR,
                                      "its owner or attributes could not be kept; remove it first");
    /* Some file systems have no modes. On any other, a private file must stay so. */
    if (!failure && fchmod(draft, old->st_mode & 0777) && ortet__is_host_trouble(errno))
        failure = errno;
    return ortet__transfer_fail(work, failure);
}

/* SQLite needs a name. A tar file does without until it is whole, so that a kill leaves nothing,
 * and an export into a mounted folder does not meet itself. */
static int open_draft(int *out, bool *is_named, const char *draft, mode_t mode) {
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s", draft);
    int failure = *is_named ? EOPNOTSUPP : ortet__draft_open(out, AT_FDCWD, dirname(folder), mode);
    if (failure != EOPNOTSUPP)
        return failure;
    *is_named = true;
    *out = open(draft, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, mode);
    return *out < 0 ? errno : 0;
}

static int write_draft(transfer *work, ortet_archive_format format, const char *draft,
                       const char *path, const struct stat *old) {
    bool is_named = format == ORTET_AGENTFS;
    int fd = -1, failure = open_draft(&fd, &is_named, draft, old ? 0600 : 0666);
    if (failure)
        return ortet__transfer_fail(work, failure);
    failure = format == ORTET_TAR ? ortet__tar_export(work, fd, asks_for_gzip(work->host_path))
                                  : ortet__agentfs_export(work, draft);
    if (!failure && old)
        failure = inherit(work, fd, path, old);
    if (!failure && fsync(fd))
        failure = ortet__transfer_fail(work, errno);
    if (!failure && !is_named)
        failure = ortet__transfer_fail(work, ortet__draft_name(fd, AT_FDCWD, draft));
    return close(fd) && !failure ? ortet__transfer_fail(work, errno) : failure;
}

/* A failure leaves the old file, whose attributes are `*old` if there is one. */
static int write_archive(transfer *work, ortet_archive_format format, const char *path,
                         const struct stat *old) {
    bool is_database = old && format == ORTET_AGENTFS;
    int failure = is_database ? ortet__agentfs_update(&is_database, work, path) : 0;
    if (failure || is_database)
        return failure;
    char draft[PATH_MAX];
    failure = ortet__draft_path(draft, path);
    if (failure)
        return ortet__transfer_fail(work, failure);
    failure = write_draft(work, format, draft, path, old);
    if (!failure && format == ORTET_AGENTFS)
        failure = ortet__transfer_fail(work, remove_logs(path));
    if (!failure && rename(draft, path))
        failure = ortet__transfer_fail(work, errno);
    if (failure)
        (void)unlink(draft);
    return failure;
}

static int export_archive(file_call *call) {
    const archive_call *self = (const archive_call *)call;
    transfer work = {.files = call->files, .host_path = self->host_path, .err = call->err};
    int failure = ortet__vfs_find(&work.top, call->files, call->start, call->path, true);
    if (failure || vfs_inode(call->files, work.top)->type != INODE_FOLDER)
        return failure ? failure : ENOTDIR;
    struct stat info;
    char real[PATH_MAX];
    bool exists = !stat(self->host_path, &info);
    if (!exists && ortet__is_host_trouble(errno))
        failure = ortet__transfer_fail(&work, errno);
    else if (exists && !S_ISREG(info.st_mode)) /* a pipe or a device is written to, not replaced */
        failure = self->format == ORTET_TAR ? stream_tar(&work) : check_database(&work);
    else if (!(failure = ortet__transfer_fail(&work, ortet__follow_links(real, self->host_path))))
        failure = write_archive(&work, self->format, real, exists ? &info : NULL);
    return conclude(call, &work, failure);
}

static ortet_status serve(ortet_files *files, const char *path, archive_call *call,
                          file_action *act, file_use use, ortet_error *err) {
    if (!call->host_path || (call->format != ORTET_TAR && call->format != ORTET_AGENTFS))
        return FAIL(err, ORTET_INVALID, "an archive needs a host path and a known format");
    return ortet__files_call(files, path, act, &call->call, use, err);
}

ortet_status ortet_files_export(ortet_files *files, const char *path, const char *host_path,
                                ortet_archive_format format, ortet_error *err) {
    archive_call call = {.host_path = host_path, .format = format};
    return serve(files, path, &call, export_archive, FILES_READ, err);
}

ortet_status ortet_files_import(ortet_files *files, const char *path, const char *host_path,
                                ortet_archive_format format, ortet_error *err) {
    archive_call call = {.host_path = host_path, .format = format};
    return serve(files, path, &call, import_archive, FILES_IMPORT, err);
}
