/* The POSIX calls that WASI's libc lacks or only stubs, built on the imports of abi.h.
 *
 * Give this file to the compiler with -include, and link posix.c. It includes nothing, so that a
 * program's feature macros still come before the first system header. */
#ifndef ORTET_GUEST_POSIX_H
#define ORTET_GUEST_POSIX_H

/* libc defines these beside functions that we keep, so ours need other names. */
#pragma redefine_extname open ortet_open
#pragma redefine_extname openat ortet_openat
#pragma redefine_extname mkdir ortet_mkdir
#pragma redefine_extname mkdirat ortet_mkdirat
#pragma redefine_extname chmod ortet_chmod
#pragma redefine_extname fchmod ortet_fchmod
#pragma redefine_extname fchmodat ortet_fchmodat

#define F_DUPFD 0
#define F_DUPFD_CLOEXEC 1030

#ifdef __cplusplus
extern "C" {
#endif

int dup(int fd);
int dup2(int fd, int to);
unsigned umask(unsigned mask);

/* There is one user, "user", in a group of the same name. */
unsigned getuid(void);
unsigned geteuid(void);
unsigned getgid(void);
unsigned getegid(void);
int getppid(void);

#ifdef __cplusplus
}
#endif

#endif
