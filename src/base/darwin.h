/* What the library takes from glibc and macOS lacks. There, every source starts with this file. */
#ifndef ORTET_BASE_DARWIN_H
#define ORTET_BASE_DARWIN_H

#define _XOPEN_SOURCE 700 /* for ucontext.h */
#define _DARWIN_C_SOURCE

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <xlocale.h> /* after those whose functions it adds to */

#define st_mtim st_mtimespec
#define st_ctim st_ctimespec

/* Zig's headers for macOS lack sys/xattr.h. */
ssize_t flistxattr(int fd, char *to, size_t size, int options);
ssize_t fgetxattr(int fd, const char *name, void *to, size_t size, uint32_t at, int options);
int fsetxattr(int fd, const char *name, const void *from, size_t size, uint32_t at, int options);
int fremovexattr(int fd, const char *name, int options);
#define flistxattr(fd, to, size) flistxattr(fd, to, size, 0)
#define fgetxattr(fd, name, to, size) fgetxattr(fd, name, to, size, 0, 0)
#define fsetxattr(fd, name, from, size, flags) fsetxattr(fd, name, from, size, 0, flags)
#define fremovexattr(fd, name) fremovexattr(fd, name, 0)

static inline void *memrchr(const void *data, int byte, size_t length) {
    for (const char *at = (const char *)data + length; at > (const char *)data;)
        if (*--at == (char)byte)
            return (void *)at;
    return NULL;
}

/* Another thread's exec may come between the calls. */
static inline int pipe_with_flags(int ends[2], int flags) {
    if (pipe(ends))
        return -1;
    for (int i = 0; i < 2; i++) {
        (void)fcntl(ends[i], F_SETFD, flags & O_CLOEXEC ? FD_CLOEXEC : 0);
        (void)fcntl(ends[i], F_SETFL, flags & O_NONBLOCK);
    }
    return 0;
}
#define pipe2 pipe_with_flags

#endif
