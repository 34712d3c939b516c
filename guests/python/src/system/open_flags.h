/* The flags of open() and of F_GETFL. Programs and wheels have Linux's numbers, and the C library
 * has WASI's. A flag that only one side knows is dropped. */
#ifndef ORTET_PYTHON_OPEN_FLAGS_H
#define ORTET_PYTHON_OPEN_FLAGS_H

#include <fcntl.h>

enum { LINUX_O_ACCMODE = 3, LINUX_O_CREAT = 0100, LINUX_O_CLOEXEC = 02000000 };

static const struct open_flag {
    int on_linux, on_wasi;
} open_flags[] = {
    {LINUX_O_CREAT, O_CREAT}, {0200, O_EXCL},        {01000, O_TRUNC},
    {02000, O_APPEND},        {04000, O_NONBLOCK},   {010000, O_DSYNC},
    {0200000, O_DIRECTORY},   {0400000, O_NOFOLLOW}, {04000000, O_SYNC},
};

static inline int wasi_flags(int flags) {
    static const int access_modes[] = {O_RDONLY, O_WRONLY, O_RDWR, O_RDWR};
    int result = access_modes[flags & LINUX_O_ACCMODE];
    for (unsigned i = 0; i < sizeof open_flags / sizeof *open_flags; i++)
        result |= flags & open_flags[i].on_linux ? open_flags[i].on_wasi : 0;
    return result;
}

static inline int linux_flags(int flags) {
    int result = (flags & O_RDWR) == O_RDWR ? 2 : (flags & O_WRONLY) != 0;
    for (unsigned i = 0; i < sizeof open_flags / sizeof *open_flags; i++)
        result |= flags & open_flags[i].on_wasi ? open_flags[i].on_linux : 0;
    return result;
}

#endif
