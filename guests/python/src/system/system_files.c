/* /bin, /usr/bin and the files of /etc come with the shell, which the host adds when a process
 * first tries to start a program. Looking for one of them does so too. */
#include "../runtime.h"

#include <wasi/api.h>

#include "paths.h"
#include "process_abi.h"
#include "wasi_import.h"

WASI_IMPORT(path_open)
int32_t plain_open(int fd, int lookup, const char *path, size_t length, int how, uint64_t rights,
                   uint64_t inherited, int flags, int *out);
WASI_IMPORT(path_filestat_get)
int32_t plain_stat(int fd, int lookup, const char *path, size_t length, __wasi_filestat_t *out);
WASI_IMPORT(path_readlink)
int32_t plain_readlink(int fd, const char *path, size_t length, char *to, size_t room,
                       size_t *used);

static void tell_folder(int fd, const char *path, size_t length) {
    if (fd == ORTET_CWD && length > 6 && !memcmp(path, "/proc/", 6) &&
        memmem(path, length, "/cwd", 4))
        paths_tell_host();
}

/* Libraries probe for other files in /etc, and must not pay for the shell. */
static bool is_the_shells(const char *path, size_t length) {
    static const char *const names[] = {
        "bin",       "usr/bin",  "usr/share/zoneinfo", "etc/group",  "etc/hostname",
        "etc/hosts", "etc/mtab", "etc/os-release",     "etc/passwd", "proc/self/exe"};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(names); i++) {
        size_t size = strlen(names[i]);
        if (size <= length && !memcmp(path, names[i], size) &&
            (size == length || path[size] == '/'))
            return true;
    }
    return length >= 3 && length <= 4 && !memcmp(path, "etc/", length);
}

/* Whether a call that had this result is worth making again. With ORTET_CWD, paths are absolute. */
static bool adds_shell(int32_t result, int fd, const char *path, size_t length) {
    static bool has_asked;
    if (result != __WASI_ERRNO_NOENT || fd != ORTET_CWD || has_asked || !guest.runs ||
        !is_the_shells(path + 1, length - 1))
        return false;
    (void)ortet_launch(&(ortet_command){0}, -1, NULL, 0);
    return has_asked = true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): they stand in for the C library's imports */
int32_t __imported_wasi_snapshot_preview1_path_open(int fd, int lookup, const char *path,
                                                    size_t length, int how, uint64_t rights,
                                                    uint64_t inherited, int flags, int *out) {
    int32_t result;
    tell_folder(fd, path, length);
    do
        result = plain_open(fd, lookup, path, length, how, rights, inherited, flags, out);
    while (adds_shell(result, fd, path, length));
    return result;
}

int32_t __imported_wasi_snapshot_preview1_path_filestat_get(int fd, int lookup, const char *path,
                                                            size_t length, __wasi_filestat_t *out) {
    int32_t result;
    tell_folder(fd, path, length);
    do
        result = plain_stat(fd, lookup, path, length, out);
    while (adds_shell(result, fd, path, length));
    return result;
}

int32_t __imported_wasi_snapshot_preview1_path_readlink(int fd, const char *path, size_t length,
                                                        char *to, size_t room, size_t *used) {
    tell_folder(fd, path, length);
    return plain_readlink(fd, path, length, to, room, used);
}
/* NOLINTEND(bugprone-reserved-identifier) */
