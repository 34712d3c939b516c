/* What the handlers of imports share. Each checks every address before it has any effect. */
#ifndef ORTET_KERNEL_SYSCALL_H
#define ORTET_KERNEL_SYSCALL_H

#include <errno.h>

#include "engine/memory.h"
#include "kernel/private.h"
#include "vfs/resolve.h"

#define WASI "wasi_snapshot_preview1"

extern const import ortet__process_imports[], ortet__file_imports[], ortet__path_imports[],
    ortet__guest_imports[], ortet__lock_imports[];

static inline process *caller_process(const struct kernel *self) {
    return self->job.caller->owner;
}

static inline const slot *caller_memory(const struct kernel *self) {
    return self->job.caller->live->memory;
}

static inline open_file *caller_file(const struct kernel *self, uint64_t fd) {
    return ortet__descriptor(&self->state, caller_process(self), fd);
}

static inline bool is_folder(const struct kernel *self, const open_file *file) {
    return !file->device && vfs_inode(&self->state.files, file->node)->type == INODE_FOLDER;
}

static inline bool is_stream(const open_file *file) {
    return (file->device >= DEVICE_STDIN && file->device <= DEVICE_PIPE) ||
           file->device == DEVICE_SOCKET;
}

/* Ask before doing what a journal of format 1 may not have recorded; see EVENT_REVISION. */
static inline bool is_revised(struct kernel *self) {
    return ortet__log_is_revised(self->log);
}

/* Passes as an errno value. Only WASI has it. */
enum { NOT_CAPABLE = -1 };

/* What a handler returns for a host errno value, or 0. ENOMEM is the host's, and ends the job. */
int64_t ortet__wasi_result(struct kernel *self, int failure);

/* What it returns for an outcome of the gate other than GATE_DONE. */
int64_t ortet__gate_result(struct kernel *self, gate_outcome outcome, job_state if_blocked);

/* Ends the caller with a trap that is its own fault; if it is the resident, the job too. */
PRINTF_LIKE(2) int64_t ortet__trap(struct kernel *self, const char *format, ...);

/* Takes the cause of the resident's trap from the engine, unless an import has given one. */
void ortet__note_trap(struct kernel *self);

/* Ends the job with the host's fault, after a call of any process came to CALL_REFUSED. */
void ortet__note_refusal(struct kernel *self, const struct executor *executor);

/* Adds a line of the host's to the run's standard error. */
PRINTF_LIKE(2) void ortet__job_note(struct kernel *self, const char *format, ...);

/* Replies in the resident's name, with an error of that kind unless `code` is 0. */
void ortet__reply_exit(struct kernel *self, int code, const char *kind);

/* Notes that the memory limit has refused the caller. */
void ortet__refuse_memory(struct kernel *self);

/* Gives a body that has memory its executor. */
ortet_status ortet__body_wake(struct kernel *self, process *owner, body *live, ortet_error *err);

/* Has `handler` called off the guest's fiber, and then returns what that did. */
int64_t ortet__defer(struct kernel *self, const uint64_t *args,
                     int64_t (*handler)(void *owner, const uint64_t *args));
void ortet__serve_deferred(struct kernel *self);

/* Also keeps the time with which files are stamped. */
gate_outcome ortet__read_clock(uint64_t *out, struct kernel *self, bool realtime);

/* Byte offsets follow WASI's own structs. */
static inline void put_field(char *record, size_t offset, uint64_t value, size_t width) {
    memcpy(record + offset, &value, width);
}

static inline uint64_t get_field(const char *record, size_t offset, size_t width) {
    uint64_t value = 0;
    memcpy(&value, record + offset, width);
    return value;
}

enum { RANDOM_PIECE = 1 << 20 };
enum { FLAG_APPEND = 1, FLAG_DSYNC = 2, FLAG_NONBLOCK = 4, FLAG_RSYNC = 8, FLAG_SYNC = 16 };
enum { SYNC_FLAGS = FLAG_DSYNC | FLAG_RSYNC | FLAG_SYNC };

/* Serves an import that may reach the host's files. The embedder's callbacks must not run on a
 * guest's fiber, so a call that could lead to one suspends, and ortet__job_resume serves it. Unless
 * it `takes_path`, the call's first argument is the descriptor that it works on. */
int64_t ortet__file_call(struct kernel *self, const uint64_t *args,
                         int64_t (*handler)(void *owner, const uint64_t *args), bool takes_path);

/* Defines `handler`_import, for an import that may suspend. */
#define FILE_CALL(handler, takes_path)                                   \
    static int64_t handler##_import(void *owner, const uint64_t *args) { \
        return ortet__file_call(owner, args, handler, takes_path);       \
    }

/* A place whose `fd` is not -1 stands for that descriptor of the caller's, as /dev/fd/N does. */
typedef struct location {
    place at;
    int fd;
    bool is_guessed; /* a stock program's path was taken to start at "/", and may not */
} location;

/* Returns an errno value. */
int ortet__working_folder(vnode *out, struct kernel *self);

/* Adds the path of any process's working directory. Returns an errno value. */
int ortet__folder_path(buffer *out, struct kernel *self, const process *owner);

/* `folder` is a descriptor, or ORTET_CWD. These return an errno value. */
int ortet__resolve(location *out, struct kernel *self, uint64_t folder, ortet_span path,
                   bool follow);

/* The same for two arguments: an address and a length. */
int ortet__resolve_argument(location *out, struct kernel *self, uint64_t folder,
                            const uint64_t *path, bool follow);

/* EACCES if permission bits bind the caller, and the owner's lack any of `bits`. */
int ortet__check_access(const struct kernel *self, vnode node, unsigned bits);

/* With the flags of ortet_open. Returns what a WASI handler does. */
int64_t ortet__open(uint32_t *fd, struct kernel *self, uint64_t folder, const uint64_t *path,
                    uint32_t flags, uint32_t mode);

/* Before the caller reads or changes a file: has the host take the locks that it gave up when the
 * last run ended. Returns an errno value. */
int ortet__renew_locks(struct kernel *self, const open_file *file);

/* Makes a folder, or else a FIFO. */
int ortet__make(struct kernel *self, uint64_t folder, const uint64_t *path, bool as_folder,
                uint32_t mode);

/* Makes a FIFO or a socket's file. Returns an errno value. */
int ortet__make_device(struct kernel *self, location *found, device kind, uint32_t mode);

/* For calls that take either a descriptor or a path. Each returns an errno value. */
int ortet__write_filestat(struct kernel *self, vnode node, uint64_t address);
int ortet__describe_file(struct kernel *self, const open_file *file, uint64_t address);
int ortet__set_times(struct kernel *self, vnode node, const uint64_t *times_and_flags);
int ortet__set_mode(struct kernel *self, vnode node, uint64_t mode);

/* 0 stands for a standard stream. */
uint8_t ortet__wasi_filetype(unsigned type);
enum { FILETYPE_SOCKET = 6 };

#endif
