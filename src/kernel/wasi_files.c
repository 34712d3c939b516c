/* WASI: calls on descriptors. */
#include "base/clock.h"
#include "kernel/machine/machine.h"
#include "kernel/net/net.h"
#include "kernel/stock.h"
#include "vfs/contents.h"
#include "vfs/mirror.h"
#include "vfs/resolve.h"

enum { MOST_VECTORS = 1024, DIRENT_SIZE = 24, WASI_ENOSPC = 51 };

typedef struct vectors {
    size_t count;
    uint64_t total;
    ortet_span each[MOST_VECTORS]; /* in the guest's memory, which reads may write */
} vectors;

/* Copied out once, since a read may overwrite the list that describes it. */
static int read_vectors(vectors *out, const slot *memory, uint64_t address, uint64_t count) {
    if (count > MOST_VECTORS)
        return EINVAL;
    const char *list = guest_range(memory, address, count * 8);
    if (!list)
        return EFAULT;
    out->count = count;
    out->total = 0;
    for (size_t i = 0; i < count; i++) {
        out->each[i].length = get_field(list, 8 * i + 4, 4);
        out->each[i].data = guest_range(memory, get_field(list, 8 * i, 4), out->each[i].length);
        if (!out->each[i].data)
            return EFAULT;
        out->total += out->each[i].length;
    }
    return out->total > UINT32_MAX ? EINVAL : 0;
}

/* Gives the open file, unless the descriptor is closed or lacks the right. */
static int find_file(open_file **out, const struct kernel *self, uint64_t fd, uint32_t right) {
    *out = caller_file(self, fd);
    return *out ? check_rights(self, fd, right) : EBADF;
}

/* `args` are a descriptor, the vectors and their count. */
static int check_transfer(vectors *out, struct kernel *self, const uint64_t *args,
                          uint64_t result_address, bool writing) {
    const open_file *file = caller_file(self, args[0]);
    if (!file || !(writing ? file->writable : file->readable))
        return EBADF;
    if (is_folder(self, file))
        return EISDIR;
    if (!guest_range(caller_memory(self), result_address, 4))
        return EFAULT;
    int failure = read_vectors(out, caller_memory(self), args[1], args[2]);
    if (!failure)
        failure = check_rights(self, args[0], writing ? RIGHT_WRITE : RIGHT_READ);
    return failure || !file->version ? failure : ortet__renew_locks(self, file);
}

/* Returns 0 once there is input, or its end. */
static int64_t await_input(struct kernel *self) {
    struct job *job = &self->job;
    if (job->unread.length || !job->spec.streams_input)
        return 0;
    if (is_interrupted(self, job->caller))
        return ortet__wasi_result(self, EINTR);
    if (job->others.has_formed)
        return ortet__block(self, WAIT_INPUT, 0);
    gate_outcome outcome = ortet__gate_input(&job->streamed, self->gate);
    if (outcome)
        return ortet__gate_result(self, outcome, JOB_NEEDS_INPUT);
    job->unread = buffer_span(&job->streamed);
    job->spec.streams_input = job->unread.length > 0;
    return ortet__wasi_result(self, job->streamed.failed ? ENOMEM : 0);
}

/* Lowers `*length` if there is less. Returns what a handler does. */
static int64_t read_piece(struct kernel *self, const open_file *file, uint64_t offset, char *to,
                          size_t *length) {
    ortet_span *unread = &self->job.unread;
    switch (file->device) {
    case DEVICE_NONE:
        return ortet__wasi_result(
            self, ortet__vfs_read(&self->state.files, file->node, offset, to, length));
    case DEVICE_ZERO:
    case DEVICE_FULL:
        memset(to, 0, *length);
        return 0;
    case DEVICE_RANDOM:
        if (ortet__gate_random(self->gate, to, *length))
            return ortet__gate_result(self, GATE_FAILED, JOB_WAITING);
        return 0;
    case DEVICE_STDIN:
        *length = min_u64(*length, unread->length);
        if (*length) {
            memcpy(to, unread->data, *length);
            *unread = (ortet_span){unread->data + *length, unread->length - *length};
        }
        return 0;
    default:
        *length = 0;
        return 0;
    }
}

static int64_t use_channel(struct kernel *self, const open_file *file, const vectors *list,
                           bool writing, uint64_t result_address) {
    uint64_t done = 0;
    int64_t result = 0;
    if (file->device == DEVICE_SOCKET)
        result = (writing ? ortet__socket_write : ortet__socket_read)(&done, self, file, list->each,
                                                                      list->count);
    else
        result = (writing ? ortet__pipe_write : ortet__pipe_read)(&done, self, file, list->each,
                                                                  list->count);
    if (!result)
        (void)guest_write_u32(caller_memory(self), result_address, (uint32_t)done);
    return result;
}

/* `position` is NULL to use and move the file's own offset. */
static int64_t read_file(struct kernel *self, const uint64_t *args, const uint64_t *position,
                         uint64_t result_address) {
    vectors list;
    int failure = check_transfer(&list, self, args, result_address, false);
    open_file *file = caller_file(self, args[0]);
    if (failure || (position && is_stream(file)))
        return ortet__wasi_result(self, failure ? failure : ESPIPE);
    if (file->device == DEVICE_PIPE || file->device == DEVICE_SOCKET)
        return use_channel(self, file, &list, false, result_address);
    int64_t unready = file->device == DEVICE_STDIN && list.total ? await_input(self) : 0;
    if (unready)
        return unready;
    /* Vectors may overlap, so one call could otherwise do far more work than there is memory. */
    uint64_t most = file->device == DEVICE_RANDOM ? RANDOM_PIECE : caller_memory(self)->size;
    uint64_t offset = position ? *position : file->offset, done = 0;
    for (size_t i = 0; i < list.count; i++) {
        size_t got = min_u64(list.each[i].length, most - done);
        int64_t refusal =
            read_piece(self, file, time_add(offset, done), (char *)list.each[i].data, &got);
        if (refusal)
            return refusal;
        done += got;
        if (got < list.each[i].length)
            break;
    }
    if (!position && !file->device)
        file->offset += done;
    (void)guest_write_u32(caller_memory(self), result_address, (uint32_t)done);
    return 0;
}

static int64_t fd_read(void *owner, const uint64_t *args) {
    return read_file(owner, args, NULL, args[3]);
}

static int64_t fd_pread(void *owner, const uint64_t *args) {
    return read_file(owner, args, &args[3], args[4]);
}

static void cut_vectors(vectors *list, uint64_t most) {
    list->total = min_u64(list->total, most);
    for (size_t i = 0, left = list->total; i < list->count; left -= list->each[i++].length)
        list->each[i].length = min_u64(list->each[i].length, left);
}

/* Makes all the vectors the job's fresh output. Only overlapping ones can add up to more than the
 * guest's memory, and that write is a short one. */
static int gather_output(struct kernel *self, vectors *list) {
    struct job *job = &self->job;
    ortet__buffer_free(&job->fresh_copy);
    job->fresh = list->each[0];
    if (list->count == 1)
        return 0;
    cut_vectors(list, caller_memory(self)->size);
    for (size_t i = 0; i < list->count; i++)
        ortet__buffer_add(&job->fresh_copy, list->each[i].data, list->each[i].length);
    job->fresh = buffer_span(&job->fresh_copy);
    return job->fresh_copy.failed ? ENOMEM : 0;
}

/* Output past the limit is not kept, and the guest is not told. */
static int write_output(struct kernel *self, ortet_stream stream, vectors *list) {
    struct job *job = &self->job;
    buffer *kept = &job->report.streams[stream - ORTET_STDOUT];
    size_t before = kept->length;
    bool overflows = job->spec.streams_all && list->total > job->output_left;
    if (overflows && gather_output(self, list))
        return ENOMEM;
    for (size_t i = 0; i < list->count; i++) {
        size_t length = min_u64(list->each[i].length, job->output_left);
        ortet__buffer_add(kept, list->each[i].data, length);
        job->output_left -= length;
        job->report.truncated |= length < list->each[i].length;
    }
    if (kept->failed)
        return ENOMEM;
    size_t added = kept->length - before;
    bool is_repeat = log_is_playing(self->log);
    job->fresh_stream = stream;
    if (!overflows)
        job->fresh = (ortet_span){buffer_span(kept).data + before, added};
    else if (is_repeat)
        job->fresh = (ortet_span){job->fresh.data + added, job->fresh.length - added};
    if (job->fresh.length &&
        (is_repeat ? overflows && job->spec.shows_overflow : job->spec.streams_output)) {
        job->state = JOB_OUTPUT;
        ortet__call_pause(job->caller->live->executor);
    }
    return 0;
}

/* Lowers the vectors' total if the host took only part of them. */
static int write_contents(struct kernel *self, open_file *file, const uint64_t *position,
                          vectors *list) {
    uint64_t offset = file->appends ? HOST_AT_END : file->offset;
    /* As on Linux, a position does not undo appending. */
    if (position && !(file->appends && is_revised(self)))
        offset = min_u64(*position, HOST_AT_END - 1);
    int failure = ortet__vfs_write(&list->total, &self->state.files, file->node, &offset,
                                   list->each, list->count);
    if (list->total && !position)
        file->offset = offset;
    if (!failure && (file->sync_flags & (FLAG_DSYNC | FLAG_SYNC)))
        return ortet__vfs_sync(&self->state.files, file->node);
    return list->total && failure != ENOMEM && !log_has_diverged(self->log) ? 0 : failure;
}

/* Cuts a write short at the caller's own limit on the size of files. False if nothing is left. */
static bool fit_size_limit(struct kernel *self, const open_file *file, const uint64_t *position,
                           vectors *list) {
    uint64_t limit = soft_limit(&caller_process(self)->limits, ORTET_RLIMIT_FSIZE);
    if (limit == ORTET_RLIMIT_NONE || !list->total)
        return true;
    uint64_t offset = position ? *position : file->offset;
    if (file->appends)
        offset = vfs_inode(&self->state.files, file->node)->size;
    cut_vectors(list, time_until(limit, offset));
    return list->total > 0;
}

static int64_t write_file(struct kernel *self, const uint64_t *args, const uint64_t *position,
                          uint64_t result_address) {
    vectors list;
    int failure = check_transfer(&list, self, args, result_address, true);
    open_file *file = caller_file(self, args[0]);
    if (failure || (position && is_stream(file)))
        return ortet__wasi_result(self, failure ? failure : ESPIPE);
    if (file->device == DEVICE_PIPE || file->device == DEVICE_SOCKET)
        return use_channel(self, file, &list, true, result_address);
    if (file->device == DEVICE_FULL)
        return WASI_ENOSPC; /* no limit's doing */
    if (!file->device && !fit_size_limit(self, file, position, &list))
        return ortet__refuse_file_size(self);
    if (file->device == DEVICE_STDOUT || file->device == DEVICE_STDERR)
        failure =
            write_output(self, file->device == DEVICE_STDOUT ? ORTET_STDOUT : ORTET_STDERR, &list);
    else if (!file->device)
        failure = write_contents(self, file, position, &list);
    if (!failure)
        (void)guest_write_u32(caller_memory(self), result_address, (uint32_t)list.total);
    return ortet__wasi_result(self, failure);
}

static int64_t fd_write(void *owner, const uint64_t *args) {
    return write_file(owner, args, NULL, args[3]);
}

static int64_t fd_pwrite(void *owner, const uint64_t *args) {
    return write_file(owner, args, &args[3], args[4]);
}

static int seek(struct kernel *self, uint64_t fd, int64_t distance, uint64_t whence,
                uint64_t address) {
    open_file *file = caller_file(self, fd);
    if (!file || is_stream(file) || is_folder(self, file))
        return file && is_stream(file) ? ESPIPE : EBADF;
    enum { FROM_HERE = 1, FROM_END = 2 };
    int failure =
        check_rights(self, fd, whence == FROM_HERE && !distance ? RIGHT_TELL : RIGHT_SEEK);
    if (!failure && whence == FROM_END)
        failure = ortet__vfs_refresh(&self->state.files, file->node);
    if (failure)
        return failure;
    uint64_t origins[] = {0, file->offset, vfs_inode(&self->state.files, file->node)->size};
    int64_t target = 0;
    if (whence >= COUNT_OF(origins) ||
        __builtin_add_overflow((int64_t)origins[whence], distance, &target) || target < 0)
        return EINVAL;
    if (!guest_write_u64(caller_memory(self), address, (uint64_t)target))
        return EFAULT;
    file->offset = (uint64_t)target;
    return 0;
}

static int64_t fd_seek(void *owner, const uint64_t *args) {
    return ortet__wasi_result(owner, seek(owner, args[0], (int64_t)args[1], args[2], args[3]));
}

static int64_t fd_tell(void *owner, const uint64_t *args) {
    return ortet__wasi_result(owner, seek(owner, args[0], 0, 1, args[1]));
}

static int64_t fd_close(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    return ortet__wasi_result(self,
                              ortet__descriptor_close(&self->state, caller_process(self), args[0]));
}

static int64_t fd_dup2(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    return ortet__wasi_result(
        self, ortet__descriptor_copy(&self->state, caller_process(self), args[0], args[1]));
}

static int64_t fd_renumber(void *owner, const uint64_t *args) {
    if (!caller_file(owner, args[1]))
        return ortet__wasi_result(owner, EBADF);
    int64_t result = fd_dup2(owner, args);
    return result || args[0] == args[1] ? result : fd_close(owner, args);
}

static int64_t fd_dup(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    if (!caller_file(self, args[0]) || args[1] >= MAX_DESCRIPTORS)
        return ortet__wasi_result(self, caller_file(self, args[0]) ? EINVAL : EBADF);
    uint32_t fd = ortet__descriptor_vacant(caller_process(self), (uint32_t)args[1]);
    if (fd == MAX_DESCRIPTORS || !guest_write_u32(caller_memory(self), args[2], fd))
        return ortet__wasi_result(self, fd == MAX_DESCRIPTORS ? EMFILE : EFAULT);
    return fd_dup2(self, (uint64_t[]){args[0], fd});
}

static int64_t synchronize(struct kernel *self, uint64_t fd, uint32_t right) {
    open_file *file = NULL;
    int failure = find_file(&file, self, fd, right);
    return ortet__wasi_result(self,
                              failure ? failure : ortet__vfs_sync(&self->state.files, file->node));
}

static int64_t fd_sync(void *owner, const uint64_t *args) {
    return synchronize(owner, args[0], RIGHT_SYNC);
}

static int64_t fd_datasync(void *owner, const uint64_t *args) {
    return synchronize(owner, args[0], RIGHT_DATASYNC);
}

static int64_t fd_advise(void *owner, const uint64_t *args) {
    enum { KINDS_OF_ADVICE = 6 };
    open_file *file = NULL;
    int failure = find_file(&file, owner, args[0], RIGHT_ADVISE);
    return ortet__wasi_result(
        owner, !failure && is_stock(owner) && args[3] >= KINDS_OF_ADVICE ? EINVAL : failure);
}

static int64_t fd_fdstat_get(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    const open_file *file = caller_file(self, args[0]);
    if (!file)
        return ortet__wasi_result(self, EBADF);
    rights granted = ortet__rights_of(self, file);
    char record[24] = {0};
    unsigned type = is_stream(file) ? 0 : vfs_inode(&self->state.files, file->node)->type;
    put_field(record, 0,
              file->device == DEVICE_SOCKET ? FILETYPE_SOCKET : ortet__wasi_filetype(type), 1);
    put_field(record, 2,
              (file->appends ? FLAG_APPEND : 0U) | (file->nonblocking ? FLAG_NONBLOCK : 0U) |
                  file->sync_flags,
              2);
    put_field(record, 8, granted.base, 8);
    put_field(record, 16, granted.inheriting, 8);
    return ortet__wasi_result(
        self, guest_write(caller_memory(self), args[1], record, sizeof record) ? 0 : EFAULT);
}

/* Linux lets only an opening choose whether writes are synced. */
static int64_t fd_fdstat_set_flags(void *owner, const uint64_t *args) {
    open_file *file = NULL;
    int failure = find_file(&file, owner, args[0], RIGHT_SET_FLAGS);
    if (!failure) {
        file->appends = args[1] & FLAG_APPEND;
        file->nonblocking = args[1] & FLAG_NONBLOCK;
        file->sync_flags = is_stock(owner) ? args[1] & SYNC_FLAGS : file->sync_flags;
    }
    return ortet__wasi_result(owner, failure);
}

static int64_t fd_fdstat_set_rights(void *owner, const uint64_t *args) {
    open_file *file = caller_file(owner, args[0]);
    if (!file || !is_stock(owner))
        return ortet__wasi_result(owner, file ? ENOSYS : EBADF);
    return ortet__wasi_result(owner, ortet__narrow_rights(owner, file, args[1], args[2]));
}

static int64_t fd_filestat_get(void *owner, const uint64_t *args) {
    open_file *file = NULL;
    int failure = find_file(&file, owner, args[0], RIGHT_STAT);
    return ortet__wasi_result(owner,
                              failure ? failure : ortet__describe_file(owner, file, args[1]));
}

static int64_t fd_filestat_set_times(void *owner, const uint64_t *args) {
    open_file *file = NULL;
    int failure = find_file(&file, owner, args[0], RIGHT_DATE);
    return ortet__wasi_result(owner,
                              failure ? failure : ortet__set_times(owner, file->node, args + 1));
}

static int64_t fd_chmod(void *owner, const uint64_t *args) {
    const open_file *file = caller_file(owner, args[0]);
    return ortet__wasi_result(owner, file ? ortet__set_mode(owner, file->node, args[1]) : EBADF);
}

static int resize(struct kernel *self, uint64_t fd, uint64_t size, bool may_shrink) {
    const open_file *file = caller_file(self, fd);
    if (!file || !file->writable || file->device)
        return file ? EINVAL : EBADF;
    vfs *files = &self->state.files;
    int failure = check_rights(self, fd, may_shrink ? RIGHT_TRUNCATE : RIGHT_ALLOCATE);
    if (!failure)
        failure = ortet__renew_locks(self, file);
    if (!failure && !may_shrink)
        failure = ortet__vfs_refresh(files, file->node);
    if (failure || (!may_shrink && size <= vfs_inode(files, file->node)->size))
        return failure;
    return ortet__vfs_resize(files, file->node, size);
}

static int64_t resize_within_limit(struct kernel *self, uint64_t fd, uint64_t size,
                                   bool may_shrink) {
    const open_file *file = caller_file(self, fd);
    if (file && file->writable && !file->device &&
        size > soft_limit(&caller_process(self)->limits, ORTET_RLIMIT_FSIZE) &&
        size > vfs_inode(&self->state.files, file->node)->size)
        return ortet__refuse_file_size(self);
    return ortet__wasi_result(self, resize(self, fd, size, may_shrink));
}

static int64_t fd_filestat_set_size(void *owner, const uint64_t *args) {
    return resize_within_limit(owner, args[0], args[1], true);
}

/* Its errors are those of Linux's fallocate, which differ from ftruncate's. */
static int64_t fd_allocate(void *owner, const uint64_t *args) {
    const open_file *file = caller_file(owner, args[0]);
    if (file && (!file->writable || is_stream(file) || !args[2]) && is_revised(owner))
        return ortet__wasi_result(owner, !file->writable ? EBADF : (args[2] ? ESPIPE : EINVAL));
    return resize_within_limit(owner, args[0], time_add(args[1], args[2]), false);
}

static int64_t write_preopen(struct kernel *self, const uint64_t *args, const char *data,
                             size_t length) {
    const open_file *file = caller_file(self, args[0]);
    if (!file || !file->preopened)
        return ortet__wasi_result(self, EBADF);
    return ortet__wasi_result(self,
                              guest_write(caller_memory(self), args[1], data, length) ? 0 : EFAULT);
}

static int64_t fd_prestat_get(void *owner, const uint64_t *args) {
    static const char folder_with_name_of_one_byte[8] = {0, 0, 0, 0, 1, 0, 0, 0};
    return write_preopen(owner, args, folder_with_name_of_one_byte, 8);
}

static int64_t fd_prestat_dir_name(void *owner, const uint64_t *args) {
    return args[2] ? write_preopen(owner, args, "/", 1) : ortet__wasi_result(owner, ENAMETOOLONG);
}

/* The entry that follows the file's cursor; "." and ".." come first. */
static int next_entry(folder_entry *out, vfs *files, const open_file *file) {
    ortet_span last = {file->cursor, file->cursor_length};
    if (file->offset >= 2) {
        int failure = ortet__vfs_next(out, files, file->node, file->offset > 2 ? &last : NULL);
        if (!failure && out->identity && out->type == INODE_DEVICE && !file->node.mount) {
            uint8_t kind = ortet__tree_inode(&files->own, out->identity)->device;
            out->type = kind == DEVICE_PIPE || kind == DEVICE_SOCKET ? 0 : out->type;
        }
        return failure;
    }
    vnode found = file->node;
    found.number = file->offset ? vfs_inode(files, found)->parent : found.number;
    entry_set(out, ortet_text(file->offset ? ".." : "."), INODE_FOLDER, vfs_identity(files, found));
    return 0;
}

static void pass_entry(open_file *file, ortet_span name) {
    file->offset++;
    file->cursor_length = (uint8_t)name.length;
    memcpy(file->cursor, name.data, name.length);
}

static int64_t fd_readdir(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    open_file *file = caller_file(self, args[0]);
    if (!file || !is_folder(self, file))
        return ortet__wasi_result(self, file ? ENOTDIR : EBADF);
    if (check_rights(self, args[0], RIGHT_LIST))
        return ortet__wasi_result(self, NOT_CAPABLE);
    char *to = guest_range(caller_memory(self), args[1], args[2]);
    if (!to || !guest_range(caller_memory(self), args[4], 4))
        return ortet__wasi_result(self, EFAULT);
    if (args[3] < file->offset)
        file->offset = 0;
    size_t used = 0;
    while (used < args[2]) {
        folder_entry entry;
        int failure = next_entry(&entry, &self->state.files, file);
        if (failure)
            return ortet__wasi_result(self, failure);
        if (!entry.identity)
            break;
        ortet_span name = entry_name(&entry);
        if (file->offset >= args[3]) {
            char record[DIRENT_SIZE + MAX_NAME] = {0};
            put_field(record, 0, file->offset + 1, 8);
            put_field(record, 8, entry.identity, 8);
            put_field(record, 16, name.length, 4);
            put_field(record, 20, ortet__wasi_filetype(entry.type), 1);
            memcpy(record + DIRENT_SIZE, name.data, name.length);
            size_t fitting = min_u64(DIRENT_SIZE + name.length, args[2] - used);
            memcpy(to + used, record, fitting);
            used += fitting;
            if (fitting < DIRENT_SIZE + name.length)
                break; /* the guest will ask for this one again */
        }
        pass_entry(file, name);
    }
    (void)guest_write_u32(caller_memory(self), args[4], (uint32_t)used);
    return 0;
}

FILE_CALL(fd_read, false)
FILE_CALL(fd_write, false)
FILE_CALL(fd_pread, false)
FILE_CALL(fd_pwrite, false)
FILE_CALL(fd_seek, false)
FILE_CALL(fd_sync, false)
FILE_CALL(fd_datasync, false)
FILE_CALL(fd_allocate, false)
FILE_CALL(fd_filestat_get, false)
FILE_CALL(fd_filestat_set_size, false)
FILE_CALL(fd_filestat_set_times, false)
FILE_CALL(fd_readdir, false)
FILE_CALL(fd_chmod, false)

const import ortet__file_imports[] = {
    {WASI, "fd_read", "iiii", true, true, fd_read_import},
    {WASI, "fd_write", "iiii", true, true, fd_write_import},
    {WASI, "fd_pread", "iiiIi", true, true, fd_pread_import},
    {WASI, "fd_pwrite", "iiiIi", true, true, fd_pwrite_import},
    {WASI, "fd_seek", "iIii", true, true, fd_seek_import},
    {WASI, "fd_tell", "ii", true, true, fd_tell},
    {WASI, "fd_close", "i", true, true, fd_close},
    {WASI, "fd_renumber", "ii", true, true, fd_renumber},
    {WASI, "fd_sync", "i", true, true, fd_sync_import},
    {WASI, "fd_datasync", "i", true, true, fd_datasync_import},
    {WASI, "fd_advise", "iIIi", true, false, fd_advise},
    {WASI, "fd_allocate", "iII", true, true, fd_allocate_import},
    {WASI, "fd_fdstat_get", "ii", true, true, fd_fdstat_get},
    {WASI, "fd_fdstat_set_flags", "ii", true, true, fd_fdstat_set_flags},
    {WASI, "fd_fdstat_set_rights", "iII", true, false, fd_fdstat_set_rights},
    {WASI, "fd_filestat_get", "ii", true, true, fd_filestat_get_import},
    {WASI, "fd_filestat_set_size", "iI", true, true, fd_filestat_set_size_import},
    {WASI, "fd_filestat_set_times", "iIIi", true, true, fd_filestat_set_times_import},
    {WASI, "fd_prestat_get", "ii", true, false, fd_prestat_get},
    {WASI, "fd_prestat_dir_name", "iii", true, false, fd_prestat_dir_name},
    {WASI, "fd_readdir", "iiiIi", true, true, fd_readdir_import},
    {"ortet", "fd_dup", "iii", true, true, fd_dup},
    {"ortet", "fd_dup2", "ii", true, true, fd_dup2},
    {"ortet", "fd_chmod", "ii", true, true, fd_chmod_import},
    {0}};
