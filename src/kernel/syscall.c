#include "kernel/syscall.h"

#include <stdarg.h>
#include <stdio.h>

#include "abi.h"
#include "base/clock.h"
#include "vfs/contents.h"
#include "vfs/mirror.h"
#include "vfs/resolve.h"

int ortet__wasi_errno(int failure) {
    static const struct {
        int host, wasi;
    } numbers[] = {{0, 0},
                   {ENOENT, 44},
                   {EACCES, 2},
                   {EAGAIN, 6},
                   {EBADF, 8},
                   {EBUSY, 10},
                   {EEXIST, 20},
                   {EFAULT, 21},
                   {EFBIG, 22},
                   {EINTR, 27},
                   {EINVAL, 28},
                   {EISDIR, 31},
                   {ELOOP, 32},
                   {EMFILE, 33},
                   {ENAMETOOLONG, 37},
                   {ENOSPC, 51},
                   {ENOSYS, 52},
                   {ENOTDIR, 54},
                   {ENOTEMPTY, 55},
                   {ENOTSOCK, 57},
                   {EOVERFLOW, 61},
                   {EPERM, 63},
                   {EROFS, 69},
                   {ESPIPE, 70},
                   {EXDEV, 75},
                   {EMLINK, 34},
                   {E2BIG, 1},
                   {ECHILD, 12},
                   {ENFILE, 41},
                   {ENOEXEC, 45},
                   {ENXIO, 60},
                   {EPIPE, 64},
                   {ERANGE, 68},
                   {ESRCH, 71},
                   {ESTALE, 72},
                   {ENOLCK, 46},
                   {EADDRINUSE, 3},
                   {EADDRNOTAVAIL, 4},
                   {EAFNOSUPPORT, 5},
                   {ECONNREFUSED, 14},
                   {ECONNRESET, 15},
                   {EDESTADDRREQ, 17},
                   {EINPROGRESS, 26},
                   {EISCONN, 30},
                   {EMSGSIZE, 35},
                   {ENETUNREACH, 40},
                   {ENOBUFS, 42},
                   {ENOPROTOOPT, 50},
                   {ENOTCONN, 53},
                   {EOPNOTSUPP, 58},
                   {EPROTONOSUPPORT, 66},
                   {EPROTOTYPE, 67},
                   {NOT_CAPABLE, 76},
                   {PAST_OWN_LIMIT, 22},
                   {PAST_MEMORY_LIMIT, 48},
                   {EDQUOT, 51}, /* the host's own disk, or /dev/full: no limit's doing */
                   /* A mount that was not given again is one that the guest may not use. */
                   {ENODEV, 2}};
    enum { WASI_EIO = 29 };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i].host == failure)
            return numbers[i].wasi;
    return WASI_EIO;
}

int ortet__note_failure(struct kernel *self, int failure) {
    if (!failure || failure == BLOCKED || failure == ABORTED)
        return failure;
    if (failure == ENOMEM) {
        (void)FAIL_NOMEM(&self->fault);
        return end_with_fault(self);
    }
    if (log_has_diverged(self->log))
        return ortet__gate_result(self, GATE_FAILED);
    if (failure == ENOSPC || failure == EFBIG)
        self->job.report.hit_disk = self->job.caller->was_full = true;
    if (failure == ENOBUFS || failure == PAST_MEMORY_LIMIT)
        ortet__refuse_memory(self);
    self->job.report.hit_descriptors |= failure == EMFILE;
    return failure;
}

int ortet__gate_result(struct kernel *self, gate_outcome outcome) {
    if (outcome == GATE_DONE)
        return 0;
    if (outcome == GATE_BLOCKED) {
        self->job.state = JOB_WAITING;
        return BLOCKED;
    }
    if (log_has_diverged(self->log))
        (void)FAIL(&self->fault, ORTET_DIVERGED, "a run did not repeat as its journal says");
    else
        (void)FAIL_OS(&self->fault, errno, "the system gives no random bytes");
    return end_with_fault(self);
}

int ortet__trap(struct kernel *self, const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)vsnprintf(self->job.report.trap, sizeof self->job.report.trap, format, args);
    va_end(args);
    self->job.state = JOB_TRAPPED;
    return ABORTED;
}

void ortet__job_note(struct kernel *self, const char *format, ...) {
    enum { MOST_BYTES = 512 };
    struct job *job = &self->job;
    char text[MOST_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    buffer *kept = &job->report.streams[1];
    size_t before = kept->length;
    ortet__buffer_format(kept, "ortet: %s\n", text);
    size_t length = min_u64(kept->length - before, job->output_left);
    job->report.truncated |= before + length < kept->length;
    job->output_left -= length;
    if (job->spec.streams_output && !log_is_playing(self->log) && !kept->failed)
        ortet__buffer_add(&job->unshown, kept->data + before,
                          job->spec.streams_all ? kept->length - before : length);
    kept->failed |= job->unshown.failed;
    if (before + length < kept->length)
        ortet__buffer_cut(kept, before + length);
}

int ortet__defer(struct kernel *self, const uint64_t *args, import_handler *handler) {
    wait_state *waits = &self->job.caller->waits;
    if (waits->has_outcome) {
        waits->has_outcome = false;
        return waits->outcome;
    }
    waits->deferred = handler;
    waits->deferred_args = args;
    return BLOCKED;
}

/* A handler that blocks is asked anew. So is none after an exec, which has another caller. */
void ortet__serve_deferred(struct kernel *self) {
    wait_state *waits = &self->job.caller->waits;
    import_handler *handler = waits->deferred;
    waits->deferred = NULL;
    int outcome = ortet__note_failure(self, handler(self, waits->deferred_args));
    self->job.caller->waits.outcome = outcome;
    self->job.caller->waits.has_outcome = outcome != BLOCKED;
}

static int call_handler(struct kernel *self, const import *called, const uint64_t *args) {
    vfs *files = &self->state.files;
    unsigned traits = called->traits;
    if (traits & ON_MESSAGE) {
        ortet_span message = caller_span(self, args);
        if (!message.data || message.length > ORTET_WIRE_MAX_BYTES)
            return ortet__trap(self, "ortet_%s was given a message that is %s", called->name,
                               message.data ? "too large" : "out of bounds");
    }
    bool uses_files = traits & (ON_FILE | ON_PATH);
    if ((traits & DEFERRED) || (uses_files && self->job.caller->waits.has_outcome))
        return ortet__defer(self, args, called->handler);
    if (uses_files && ortet__vfs_sweep(files, false))
        return ENOMEM;
    /* The embedder's callbacks must not run on a guest's fiber. */
    bool may_call_back = uses_files && ortet__gate_calls_back(self->gate);
    if (traits & (ON_DESCRIPTOR | ON_SOCKET | ON_FILE)) {
        const open_file *file = caller_file(self, args[0]);
        if (!file || ((traits & ON_SOCKET) && file->device != DEVICE_SOCKET))
            return file ? ENOTSOCK : EBADF;
        if (may_call_back && (traits & ON_FILE))
            may_call_back = !file->device && vfs_is_hosted(files, file->node);
    }
    return may_call_back ? ortet__defer(self, args, called->handler) : called->handler(self, args);
}

int64_t ortet__dispatch(struct kernel *self, const import *called, const uint64_t *args) {
    int failure = ortet__note_failure(self, call_handler(self, called, args));
    if (failure == BLOCKED || failure == ABORTED)
        return failure == BLOCKED ? IMPORT_BLOCKED : IMPORT_TRAP;
    if (failure)
        return called->traits & SIGNED ? -ortet__wasi_errno(failure) : ortet__wasi_errno(failure);
    int64_t value = self->job.caller->waits.value;
    self->job.caller->waits.value = 0;
    return value;
}

int ortet__read_clock(uint64_t *out, struct kernel *self, bool realtime) {
    if (ortet__gate_clock(out, self->gate, realtime))
        return EIO;
    tree *own = &self->state.files.own;
    if (realtime)
        own->now = max_u64(own->now, *out);
    return 0;
}

uint8_t ortet__wasi_filetype(unsigned type) {
    /* A standard stream is of unknown type, as a pipe is, so that no guest takes it for a
     * terminal. */
    static const uint8_t types[] = {
        [INODE_FILE] = 4, [INODE_FOLDER] = 3, [INODE_LINK] = 7, [INODE_DEVICE] = 2};
    return types[type];
}

static int write_record(struct kernel *self, vnode node, const inode *file, uint64_t address) {
    char record[64] = {0};
    put_field(record, 0, node.mount + 1, 8);
    put_field(record, 8, file->identity ? file->identity : node.number, 8);
    put_field(record, 16, file->device == DEVICE_PIPE ? 0 : ortet__wasi_filetype(file->type), 1);
    if (file->device == DEVICE_SOCKET)
        put_field(record, 16, FILETYPE_SOCKET, 1);
    put_field(record, ORTET_FILESTAT_MODE_OFFSET, file->mode, 2);
    put_field(record, 24, file->links, 8);
    put_field(record, 32, file->size, 8);
    put_field(record, 40, file->accessed, 8);
    put_field(record, 48, file->modified, 8);
    put_field(record, 56, file->changed, 8);
    return copy_out(self, address, record, sizeof record);
}

int ortet__write_filestat(struct kernel *self, vnode node, uint64_t address) {
    return write_record(self, node, vfs_inode(&self->state.files, node), address);
}

int ortet__describe_file(struct kernel *self, const open_file *file, uint64_t address) {
    if (file->node.number) {
        int failure = ortet__vfs_refresh(&self->state.files, file->node);
        return failure ? failure : ortet__write_filestat(self, file->node, address);
    }
    /* Programs compare these numbers to see whether two descriptors are one file. */
    inode stream = {.mode = 0600, .links = 1};
    /* Programs size their reads by this, as judges give them their input in a file. */
    uint64_t unread = self->job.spec.streams_input ? 0 : self->job.unread.length;
    if (file->device == DEVICE_STDIN && unread &&
        ortet__gate_observe(self->gate, &unread, sizeof unread))
        stream.size = unread;
    vnode place_holder = {0};
    if (file->device == DEVICE_SOCKET) {
        stream = (inode){.device = DEVICE_SOCKET, .mode = 0777, .links = 1};
        return write_record(self, (vnode){MAX_MOUNTS + 2, 1 + file->offset}, &stream, address);
    }
    if (file->device == DEVICE_PIPE || caller_process(self)->executable->is_unix)
        place_holder = (vnode){MAX_MOUNTS + 1, file->device + file->offset};
    return write_record(self, place_holder, &stream, address);
}

int ortet__set_times(struct kernel *self, vnode node, const uint64_t *times_and_flags) {
    enum { BOTH = 3 }; /* two bits for each time: one to set it as given, and one for now */
    uint64_t accessed = times_and_flags[2] & BOTH, modified = times_and_flags[2] >> 2;
    if (accessed == BOTH || modified >= BOTH || !node.number)
        return EINVAL;
    vfs *files = &self->state.files;
    uint64_t now = max_u64(files->own.now, ortet__vfs_tree(files, node)->now);
    const uint64_t *choices[][3] = {{NULL, &times_and_flags[0], &now},
                                    {NULL, &times_and_flags[1], &now}};
    return ortet__vfs_set_times(files, node, choices[0][accessed], choices[1][modified]);
}

int ortet__set_mode(struct kernel *self, vnode node, uint64_t mode) {
    return node.number ? ortet__vfs_set_mode(&self->state.files, node, mode & 07777) : EINVAL;
}
