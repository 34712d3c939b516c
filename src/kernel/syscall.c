#include "kernel/syscall.h"

#include <stdarg.h>
#include <stdio.h>

#include "abi.h"
#include "base/clock.h"

int64_t ortet__wasi_result(kernel *self, int failure) {
    static const struct {
        int host, wasi;
    } numbers[] = {
        {0, 0},          {ENOENT, 44}, {EACCES, 2},   {EAGAIN, 6},     {EBADF, 8},
        {EBUSY, 10},     {EEXIST, 20}, {EFAULT, 21},  {EFBIG, 22},     {EINTR, 27},
        {EINVAL, 28},    {EISDIR, 31}, {ELOOP, 32},   {EMFILE, 33},    {ENAMETOOLONG, 37},
        {ENOSPC, 51},    {ENOSYS, 52}, {ENOTDIR, 54}, {ENOTEMPTY, 55}, {ENOTSOCK, 57},
        {EOVERFLOW, 61}, {EPERM, 63},  {EROFS, 69},   {ESPIPE, 70},    {EXDEV, 75}};
    enum { WASI_EIO = 29 };
    if (failure == ENOMEM) {
        (void)FAIL_NOMEM(&self->fault);
        self->task.state = JOB_FAULTED;
        return IMPORT_TRAP;
    }
    self->task.hit_disk |= failure == ENOSPC || failure == EFBIG;
    self->task.hit_descriptors |= failure == EMFILE;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i].host == failure)
            return numbers[i].wasi;
    return WASI_EIO;
}

int64_t ortet__gate_result(kernel *self, gate_outcome outcome, job_state if_blocked) {
    if (outcome == GATE_BLOCKED) {
        self->task.state = if_blocked;
        return IMPORT_BLOCKED;
    }
    (void)FAIL(&self->fault, ORTET_SYSTEM, "%s",
               self->door.log.diverged ? "a run did not repeat as its journal says"
                                       : "the system gives no random bytes");
    self->task.state = JOB_FAULTED;
    return IMPORT_TRAP;
}

int64_t ortet__trap(kernel *self, const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)vsnprintf(self->task.trap, sizeof self->task.trap, format, args);
    va_end(args);
    self->task.state = JOB_TRAPPED;
    return IMPORT_TRAP;
}

gate_outcome ortet__read_clock(uint64_t *out, kernel *self, bool realtime) {
    gate_outcome outcome = ortet__gate_clock(out, &self->door, realtime);
    tree *own = &self->state.files.own;
    if (!outcome && realtime)
        own->now = max_u64(own->now, *out);
    return outcome;
}

uint8_t ortet__wasi_filetype(const kernel *self, vnode node) {
    static const uint8_t types[] = {
        [INODE_FILE] = 4, [INODE_FOLDER] = 3, [INODE_LINK] = 7, [INODE_DEVICE] = 2};
    /* A standard stream is of unknown type, as a pipe is, so that no guest takes it for a
     * terminal. */
    return node.number ? types[vfs_inode(&self->state.files, node)->type] : 0;
}

int ortet__write_filestat(kernel *self, vnode node, uint64_t address) {
    static const inode stream = {.mode = 0600, .links = 1};
    const inode *file = node.number ? vfs_inode(&self->state.files, node) : &stream;
    char record[64] = {0};
    put_field(record, 0, node.mount + 1, 8);
    put_field(record, 8, node.number, 8);
    put_field(record, 16, ortet__wasi_filetype(self, node), 1);
    put_field(record, ORTET_FILESTAT_MODE_OFFSET, file->mode, 2);
    put_field(record, 24, file->links, 8);
    put_field(record, 32, file->size, 8);
    put_field(record, 40, file->accessed, 8);
    put_field(record, 48, file->modified, 8);
    put_field(record, 56, file->changed, 8);
    return guest_write(caller_memory(self), address, record, sizeof record) ? 0 : EFAULT;
}

static int edit_attributes(inode **out, kernel *self, vnode node) {
    vfs *files = &self->state.files;
    int failure = node.number ? ortet__vfs_check_writable(files, node) : EINVAL;
    if (failure)
        return failure;
    *out = ortet__tree_edit(&files->own, node.number);
    if (!*out)
        return ENOMEM;
    (*out)->changed = files->own.now;
    return 0;
}

int ortet__set_times(kernel *self, vnode node, const uint64_t *times_and_flags) {
    enum { GIVEN = 1, NOW = 2, BOTH = 3 };
    uint64_t accessed = times_and_flags[2] & BOTH, modified = times_and_flags[2] >> 2;
    if (accessed == BOTH || modified >= BOTH)
        return EINVAL;
    inode *file = NULL;
    int failure = edit_attributes(&file, self, node);
    if (!failure && accessed)
        file->accessed = accessed == GIVEN ? times_and_flags[0] : file->changed;
    if (!failure && modified)
        file->modified = modified == GIVEN ? times_and_flags[1] : file->changed;
    return failure;
}

int ortet__set_mode(kernel *self, vnode node, uint64_t mode) {
    inode *file = NULL;
    int failure = edit_attributes(&file, self, node);
    if (!failure)
        file->mode = (uint16_t)(mode & 07777);
    return failure;
}
