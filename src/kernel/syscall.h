/* What the handlers of imports share. Each checks every address before it has any effect.
 *
 * A handler returns 0 or an errno value of the host's, as does any function here that returns an
 * int. ortet__dispatch turns that into what the guest is told. */
#ifndef ORTET_KERNEL_SYSCALL_H
#define ORTET_KERNEL_SYSCALL_H

#include <errno.h>

#include "engine/memory.h"
#include "kernel/private.h"
#include "vfs/resolve.h"

#define WASI "wasi_snapshot_preview1"

extern const import ortet__process_imports[], ortet__file_imports[], ortet__path_imports[],
    ortet__guest_imports[], ortet__lock_imports[];

/* These pass as errno values. ENOMEM is the host's own lack, and ends the job. */
enum {
    NOT_CAPABLE = -1,       /* only WASI has it */
    PAST_OWN_LIMIT = -2,    /* EFBIG, for which the sandbox's limit on disk is not to be blamed */
    PAST_MEMORY_LIMIT = -3, /* the guest's ENOMEM */
    BLOCKED = -4,           /* the caller is suspended, and its handler is called anew */
    ABORTED = -5            /* the call ends, and the job's state says why */
};

/* The `traits` of an import. */
enum {
    SIGNED = 1,        /* a failure reaches the guest negated, as WASI's does not */
    ON_DESCRIPTOR = 2, /* the handler is not called unless its first argument is an open one */
    ON_SOCKET = 4,     /* the same, and a socket */
    ON_FILE = 8,       /* the same, and it may reach the host's files through that */
    ON_PATH = 16,      /* it may reach them by a path */
    ON_MESSAGE = 32, /* the caller traps unless the first two are a message's address and length */
    DEFERRED = 64    /* see ortet__defer */
};

/* Calls the import's handler, and returns what an executor's `serve` does. */
int64_t ortet__dispatch(struct kernel *self, const import *called, const uint64_t *args);

/* For a handler that succeeds: has its import return `value` in place of 0. */
static inline int give(struct kernel *self, int64_t value) {
    self->job.caller->waits.value = value;
    return 0;
}

static inline process *caller_process(const struct kernel *self) {
    return self->job.caller->owner;
}

static inline const slot *caller_memory(const struct kernel *self) {
    return self->job.caller->live->memory;
}

/* `args` are an address and a length. `data` is NULL unless all of that is in bounds. */
static inline ortet_span caller_span(const struct kernel *self, const uint64_t *args) {
    return (ortet_span){guest_range(caller_memory(self), args[0], args[1]), args[1]};
}

static inline int copy_out(const struct kernel *self, uint64_t address, const void *from,
                           size_t size) {
    return guest_write(caller_memory(self), address, from, size) ? 0 : EFAULT;
}

static inline int copy_out_u32(const struct kernel *self, uint64_t address, uint64_t value) {
    return copy_out(self, address, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static inline open_file *caller_file(const struct kernel *self, uint64_t fd) {
    return descriptor_file(&self->state, caller_process(self), fd);
}

static inline bool is_folder(const struct kernel *self, const open_file *file) {
    return !file->device && vfs_inode(&self->state.files, file->node)->type == INODE_FOLDER;
}

/* Ask before doing what a journal of format 1 may not have recorded; see EVENT_REVISION. */
static inline bool is_revised(struct kernel *self) {
    return ortet__log_is_revised(self->log);
}

/* Notes which limit a failure comes from. If it is the host's fault, or the event log has diverged,
 * this ends the job and returns ABORTED; otherwise it returns `failure`. */
int ortet__note_failure(struct kernel *self, int failure);

int ortet__wasi_errno(int failure);

/* If the gate has blocked, the job is left waiting. */
int ortet__gate_result(struct kernel *self, gate_outcome outcome);

/* Ends the job with the host's fault, which is in `self->fault`. */
static inline int end_with_fault(struct kernel *self) {
    self->job.state = JOB_FAULTED;
    return ABORTED;
}

/* Ends the caller with a trap that is its own fault; if it is the resident, the job too. */
PRINTF_LIKE(2) int ortet__trap(struct kernel *self, const char *format, ...);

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
int ortet__defer(struct kernel *self, const uint64_t *args, import_handler *handler);
void ortet__serve_deferred(struct kernel *self);

/* Also keeps the time with which files are stamped. It fails only if the event log diverges. */
int ortet__read_clock(uint64_t *out, struct kernel *self, bool realtime);

/* Makes the next piece of streamed input the job's unread input. */
gate_outcome ortet__take_input(struct kernel *self);

/* Adds a process's environment, as a command_line has it. */
void ortet__add_environment(buffer *out, const struct kernel *self, const runner *who);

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

/* A place whose `fd` is not -1 stands for that descriptor of the caller's, as /dev/fd/N does. */
typedef struct location {
    place at;
    int fd;
    bool is_guessed; /* a stock program's path was taken to start at "/", and may not */
} location;

int ortet__working_folder(vnode *out, struct kernel *self);

/* Adds the path of any process's working directory. */
int ortet__folder_path(buffer *out, struct kernel *self, const process *owner);

/* `folder` is a descriptor, or ORTET_CWD. `path` may be one that caller_span found out of bounds.
 */
int ortet__resolve(location *out, struct kernel *self, uint64_t folder, ortet_span path,
                   bool follow);

/* The file that a place holds or stands for. Its number is 0 if there is none, or for a stream. */
static inline vnode node_at(const struct kernel *self, const location *found) {
    return found->fd < 0 ? found->at.node : caller_file(self, (uint64_t)found->fd)->node;
}

/* EACCES if permission bits bind the caller, and the owner's lack any of `bits`. */
int ortet__check_access(const struct kernel *self, vnode node, unsigned bits);

/* With the flags of ortet_open. */
int ortet__open(uint32_t *fd, struct kernel *self, uint64_t folder, ortet_span path, uint32_t flags,
                uint32_t mode);

/* Before the caller reads or changes a file: has the host take the locks that it gave up when the
 * last run ended. */
int ortet__renew_locks(struct kernel *self, const open_file *file);

/* Makes a folder, or else a FIFO. */
int ortet__make(struct kernel *self, uint64_t folder, ortet_span path, bool as_folder,
                uint32_t mode);

/* Makes a FIFO or a socket's file. */
int ortet__make_device(struct kernel *self, location *found, device kind, uint32_t mode);

/* For calls that take either a descriptor or a path. */
int ortet__write_filestat(struct kernel *self, vnode node, uint64_t address);
int ortet__describe_file(struct kernel *self, const open_file *file, uint64_t address);
int ortet__set_times(struct kernel *self, vnode node, const uint64_t *times_and_flags);
int ortet__set_mode(struct kernel *self, vnode node, uint64_t mode);

/* 0 stands for a standard stream. */
uint8_t ortet__wasi_filetype(unsigned type);
enum { FILETYPE_SOCKET = 6 };

#endif
