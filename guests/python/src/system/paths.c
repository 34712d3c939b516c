/* The working directory, and the paths that start from it. These replace the C library's, which
 * keep ".." and links in getcwd(), take "" for ".", and fail once descriptor 3 is closed.
 *
 * The directory is kept as a path, so it lasts through a change of mounts. */
#include "../runtime.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wasi/api.h>
#include <wasi/libc-find-relpath.h>

#include "paths.h"
#include "process_abi.h"
#include "wasi_import.h"

WASI_IMPORT(fd_fdstat_get)
int32_t plain_status(int fd, __wasi_fdstat_t *out);

/* NOLINTBEGIN(bugprone-reserved-identifier): the C library's names */
extern char *__wasilibc_cwd; /* what getcwd() gives */

int chdir(const char *path) {
    static char current[PATH_MAX];
    char real[PATH_MAX];
    struct stat status;
    if (stat(path, &status) < 0 || !realpath(path, real))
        return -1;
    if (!S_ISDIR(status.st_mode)) {
        errno = ENOTDIR;
        return -1;
    }
    __wasilibc_cwd = memcpy(current, real, strlen(real) + 1);
    return 0;
}

/* Every call on a path comes here for a descriptor, and the path to give the host with it. */
int __wasilibc_find_relpath_alloc(const char *path, const char **abs, char **relative,
                                  size_t *relative_len, int can_realloc) {
    size_t start = *path == '/' ? 0 : strlen(__wasilibc_cwd) + 1, size = strlen(path) + 1;
    if (!*path || (start + size > *relative_len && !can_realloc)) {
        errno = *path ? ERANGE : ENOENT;
        return -1;
    }
    if (start + size > *relative_len) {
        char *grown = realloc(*relative, start + size);
        if (!grown)
            return -1;
        *relative = grown;
        *relative_len = start + size;
    }
    if (start) {
        start = start == sizeof "/" ? 1 : start;
        memcpy(*relative, __wasilibc_cwd, start - 1);
        (*relative)[start - 1] = '/';
    }
    memcpy(*relative + start, path, size);
    *abs = "";
    return ORTET_CWD;
}

/* Before it opens a path, the C library asks which rights the folder can pass on. */
int32_t __imported_wasi_snapshot_preview1_fd_fdstat_get(int fd, __wasi_fdstat_t *out) {
    if (fd != ORTET_CWD)
        return plain_status(fd, out);
    *out = (__wasi_fdstat_t){.fs_filetype = __WASI_FILETYPE_DIRECTORY,
                             .fs_rights_inheriting = UINT64_MAX};
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* The linker would take the C library's chdir for a file that named it before this one. */
int paths_setup(void) {
    return chdir("/home/user");
}

void paths_tell_host(void) {
    (void)ortet_chdir(ORTET_CWD, __wasilibc_cwd, strlen(__wasilibc_cwd));
}
