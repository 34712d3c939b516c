/* The contract between Ortet and programs that run as processes, version 1. It adds to abi.h.
 *
 * ---- The manifest. A guest that brings commands has two more keys in guest.json:
 *
 *   "programs": [{"name": "grep", "module": "libexec/grep.wasm", "module_sha256": "..."}, ...],
 *   "links": {"/bin": "/opt/shell/bin", "/etc/passwd": "/opt/shell/etc/passwd", ...}
 *
 * A program is a module in the guest's `files` that exports `_start`. It runs from its own initial
 * memory or, if it exports ortet_init, from the memory that this leaves. Each is compiled and
 * cached on its own, when first used. `links` are symbolic links that the host makes, with their
 * folders, when it mounts the guest's files; a path that exists is left alone.
 *
 * ---- Executable files. A file with an execute bit runs according to how it starts:
 *
 *   ORTET_COMMAND_MAGIC, a name, '\n'   The program of that name. Failing that, the guest of that
 *                                       language: `_start` on its golden image.
 *   "\0asm"                             A plain WASI command that the host has installed.
 *   "#!"                                The interpreter that the line names, as on Linux.
 *
 * Anything else is ENOEXEC. The magic and a name may also stand in place of a path. Programs, and
 * guests that have programs, get no preopened folder: they pass ORTET_CWD or an open folder to any
 * call that takes a path, and the path may be absolute. The owner's permission bits bind them. Any
 * other process has "/" as descriptor 3. All read their arguments and environment through WASI.
 * /dev has null, zero, full, random, urandom, stdin, stdout, stderr and fd/N; opening one of the
 * last four duplicates the descriptor. A pipe or FIFO has WASI's file type "unknown".
 *
 * ---- The resident shell is a guest as in abi.h. Each run is one ortet_eval, which returns, so an
 * idle shell is only memory. As a run begins the host points descriptors 0 to 2 at its streams;
 * other descriptors, the working directory, the umask and the signal state last. The shell waits
 * for the jobs that hold its output before it replies with `exit`, and with an `error` of kind
 * "exit" unless that is 0. The run ends as background_abi.h says. If all are blocked for good, the
 * host kills those that keep it from ending, but not the shell, and says so on standard error. To
 * stop a run it kills all that the run has started, sets the stop
 * flags and makes the shell's blocking calls fail with EINTR. If the shell itself exits or is
 * killed, the run ends with that status and the next one starts a new shell.
 */
#ifndef ORTET_PROCESS_ABI_H
#define ORTET_PROCESS_ABI_H

#include "abi.h"

#define ORTET_COMMAND_MAGIC "\177ortet "

/* In place of a folder's descriptor: the working directory. */
#define ORTET_CWD (-100)

/* Flags of ortet_open, with Linux's values. Others are ignored. */
#define ORTET_OPEN_ACCESS 03u /* 0 to read, 1 to write, 2 for both */
#define ORTET_OPEN_CREATE 0100u
#define ORTET_OPEN_EXCLUSIVE 0200u
#define ORTET_OPEN_TRUNCATE 01000u
#define ORTET_OPEN_APPEND 02000u
#define ORTET_OPEN_NONBLOCK 04000u
#define ORTET_OPEN_DSYNC 010000u
#define ORTET_OPEN_FOLDER 0200000u
#define ORTET_OPEN_NOFOLLOW 0400000u
#define ORTET_OPEN_CLOEXEC 02000000u
#define ORTET_OPEN_SYNC 04000000u

/* Kinds for ortet_path_make, ORed with the permission bits. */
#define ORTET_MAKE_FIFO 0010000u
#define ORTET_MAKE_FOLDER 0040000u

/* Options of ortet_waitpid, with Linux's values. */
#define ORTET_WAIT_NOHANG 1u
#define ORTET_WAIT_UNTRACED 2u
#define ORTET_WAIT_CONTINUED 8u

enum ortet_id_kind { ORTET_ID_PROCESS, ORTET_ID_PARENT, ORTET_ID_GROUP };

/* Signals have Linux's numbers, 1 to 64, and default actions. Signal n is bit n - 1. A new program
 * inherits `ignored` and `blocked`. A write to a pipe that has no reader raises SIGPIPE, and a trap
 * ends a process as SIGSEGV would; `unreachable` as SIGABRT, and a division by zero as SIGFPE. */
typedef struct ortet_signal_state {
    uint64_t ignored, caught, blocked;
} ortet_signal_state;

/* What to run. Pointers are 32-bit addresses. Each list is its strings one after another, each
 * with its NUL; the sizes are in bytes. */
typedef struct ortet_command {
    uint32_t path, path_size;
    uint32_t args, args_size; /* from argv[0] */
    uint32_t env, env_size;
} ortet_command;

/* Locks are advisory, and behave as Linux's: a process's record locks (F_SETLK), which end when it
 * closes any descriptor of the file; an open file's (F_OFD_SETLK); and flock's, which are the open
 * file's too, cover all of it, and do not meet the other two. */
enum ortet_lock_kind { ORTET_LOCK_OF_PROCESS, ORTET_LOCK_OF_FILE, ORTET_LOCK_FLOCK };
enum ortet_lock_type { ORTET_LOCK_READ, ORTET_LOCK_WRITE, ORTET_LOCK_NONE };
enum ortet_lock_action { ORTET_LOCK_TRY, ORTET_LOCK_WAIT, ORTET_LOCK_TEST };

typedef struct ortet_lock {
    uint64_t start, length; /* a length of 0 has no end */
    uint16_t kind, type;
    int32_t pid; /* set by a test: the holder, or -1 for an open file or the host */
} ortet_lock;

/* Whether the host can change a file, and where a guest's changes to it go. */
enum ortet_sharing {
    ORTET_UNSHARED,
    ORTET_SHARED_READ_ONLY,
    ORTET_SHARED_OVERLAY,
    ORTET_SHARED_WRITABLE
};

#ifdef __wasm__
/* ---- Exports. */

/* Where a child of ortet_fork starts. It ends by proc_exit or ortet_exec. */
ORTET_EXPORT(ortet_forked) void ortet_forked(uint32_t argument);

/* ---- Imports. Each returns a result from 0 up, or a negated WASI errno. One that blocks, as
 * fd_read, fd_write and poll_oneoff also may, fails with EINTR if it has done nothing yet and a
 * caught signal is pending and not blocked. ortet_call and ortet_wait serve any process. */

/* Makes a child with a copy of this process's memory and state, and returns its id. No native stack
 * is copied: the child is a new instance, in which the host calls ortet_forked(argument). Globals
 * and the memory below `live_from`, the unused part of the stack, may hold anything there. */
ORTET_IMPORT(fork) int32_t ortet_fork(uint32_t argument, uint32_t live_from);

/* Replaces the program, and returns only on failure. */
ORTET_IMPORT(exec) int32_t ortet_exec(const ortet_command *command);

/* A fork and an exec in one, which copies no memory. Returns the child's id. `group` is a process
 * group to join, 0 for a new one, or -1 for the caller's. */
ORTET_IMPORT(spawn) int32_t ortet_spawn(const ortet_command *command, int32_t group);

/* The same, but the child's descriptor n is the caller's `descriptors[n]`, or closed if that is
 * negative. It has no others. No signal is blocked, and SIGPIPE and SIGXFSZ are not ignored. */
ORTET_IMPORT(launch)
int32_t ortet_launch(const ortet_command *command, int32_t group, const int32_t *descriptors,
                     uint32_t count);

/* As Linux's waitpid, with its encoding of `status`. */
ORTET_IMPORT(waitpid) int32_t ortet_waitpid(int32_t pid, int32_t *status, uint32_t options);

/* An id of process `pid`, or of the caller if that is 0. */
ORTET_IMPORT(process_id) int32_t ortet_process_id(int32_t pid, uint32_t kind);
ORTET_IMPORT(setpgid) int32_t ortet_setpgid(int32_t pid, int32_t group);
ORTET_IMPORT(kill) int32_t ortet_kill(int32_t pid, int32_t signal);

/* Stores the state in `old` and then takes it from `to`; either may be NULL. A pending signal that
 * is no longer blocked or caught takes its action. */
ORTET_IMPORT(signal_state)
int32_t ortet_signal_swap(const ortet_signal_state *to, ortet_signal_state *old);

/* Takes the lowest pending signal that is caught and not blocked, or returns 0. Handlers are the
 * guest's to run, so a program that catches signals asks now and then. */
ORTET_IMPORT(signal_take) int32_t ortet_signal_take(void);

/* Blocks until it can fail with EINTR. */
ORTET_IMPORT(pause) int32_t ortet_pause(void);

/* Raises SIGALRM after so many nanoseconds, or never if 0, and stores what was left of the last
 * alarm. An exec keeps the alarm, and a child has none. */
ORTET_IMPORT(alarm) int32_t ortet_alarm(uint64_t delay, uint64_t *left);

/* Returns the lowest free descriptor. The umask applies to `mode`. Opening a FIFO may block. */
ORTET_IMPORT(open)
int32_t ortet_open(int32_t folder, const char *path, uint32_t length, uint32_t flags,
                   uint32_t mode);

/* Makes a folder or a FIFO. The umask applies. */
ORTET_IMPORT(path_make)
int32_t ortet_path_make(int32_t folder, const char *path, uint32_t length, uint32_t mode);

/* Stores the end to read and the end to write. `flags` may have NONBLOCK and CLOEXEC. */
ORTET_IMPORT(pipe) int32_t ortet_pipe(int32_t ends[2], uint32_t flags);

/* Returns the close-on-exec flag, and then sets it unless `to` is -1. A duplicate has it clear. */
ORTET_IMPORT(fd_cloexec) int32_t ortet_fd_cloexec(int32_t fd, int32_t to);

ORTET_IMPORT(chdir) int32_t ortet_chdir(int32_t folder, const char *path, uint32_t length);

/* Stores the path without a NUL and returns its length, or fails with ERANGE or ENOENT. */
ORTET_IMPORT(getcwd) int32_t ortet_getcwd(char *to, uint32_t capacity);

/* Returns the old mask. */
ORTET_IMPORT(umask) int32_t ortet_umask(uint32_t mask);

/* Takes, changes or gives up a lock. A test overwrites `lock` with one that is in its way, or sets
 * its type to NONE. Only the sandbox's own locks are waited for: one of the host's is EAGAIN.
 *
 * On a writable mount the host holds the lock too, until the run ends or pauses. It is taken there
 * again when its owner next reads, writes or locks the file, which fails with EAGAIN if it cannot
 * be. On other mounts the host is only asked whether it has a write lock. */
ORTET_IMPORT(fd_lock) int32_t ortet_fd_lock(int32_t fd, uint32_t action, ortet_lock *lock);

/* Opens a file's shadow, which stands in for shared memory: a file without a name, the same for all
 * who ask, that starts empty and lasts while any has it open. The host cannot see it, so on a
 * writable mount it comes with a write lock there on the whole file, or fails with EAGAIN. */
ORTET_IMPORT(fd_shadow) int32_t ortet_fd_shadow(int32_t fd);

/* Returns an ortet_sharing. */
ORTET_IMPORT(fd_sharing) int32_t ortet_fd_sharing(int32_t fd);
#endif

#endif
