/* WASI: calls on descriptors. */
#include "base/clock.h"
#include "base/text.h"
#include "kernel/machine/machine.h"
#include "kernel/net/net.h"
#include "kernel/stock.h"
#include "vfs/contents.h"
#include "vfs/mirror.h"
#include "vfs/resolve.h"

enum { MOST_VECTORS = 1024, DIRENT_SIZE = 24 };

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

/* `args` are a descriptor, the vectors and their count. */
static int check_transfer(vectors *out, struct kernel *self, const uint64_t *args,
                          uint64_t result_address, bool writing) {
    const open_file *file = caller_file(self, args[0]);
    if (!(writing ? file->writable : file->readable))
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

gate_outcome ortet__take_input(struct kernel *self) {
    struct job *job = &self->job;
    gate_outcome outcome = ortet__gate_input(&job->streamed, self->gate);
    if (!outcome) {
        job->unread = buffer_span(&job->streamed);
        job->spec.streams_input = job->unread.length > 0;
    }
    return outcome;
}

/* Returns 0 once there is input, or its end. */
static int await_input(struct kernel *self) {
    struct job *job = &self->job;
    if (job->unread.length || !job->spec.streams_input)
        return 0;
    if (job->others.has_formed || is_interrupted(self, job->caller))
        return ortet__await(self, WAIT_INPUT, 0);
    int failure = ortet__gate_result(self, ortet__take_input(self));
    if (failure == BLOCKED)
        job->state = JOB_NEEDS_INPUT;
    return job->streamed.failed ? ENOMEM : failure;
}

/* Lowers `*length` if there is less. */
static int read_piece(struct kernel *self, const open_file *file, uint64_t offset, char *to,
                      size_t *length) {
    ortet_span *unread = &self->job.unread;
    switch (file->device) {
    case DEVICE_NONE:
        return ortet__vfs_read(&self->state.files, file->node, offset, to, length);
    case DEVICE_ZERO:
    case DEVICE_FULL:
        memset(to, 0, *length);
        return 0;
    case DEVICE_RANDOM:
        return ortet__gate_result(self, ortet__gate_random(self->gate, to, *length));
    case DEVICE_STDIN:
        *length = min_u64(*length, unread->length);
        if (*length)
            memcpy(to, span_take(unread, *length).data, *length);
        return 0;
    default:
        *length = 0;
        return 0;
    }
}

/* For any file but a pipe or a socket. `position` is NULL to use and move its own offset. */
static int read_contents(uint64_t *done, struct kernel *self, open_file *file,
                         const uint64_t *position, const vectors *list) {
    int failure = file->device == DEVICE_STDIN && list->total ? await_input(self) : 0;
    /* Vectors may overlap, so one call could otherwise do far more work than there is memory. */
    uint64_t most = file->device == DEVICE_RANDOM ? RANDOM_PIECE : caller_memory(self)->size;
    uint64_t offset = position ? *position : file->offset;
    for (const ortet_span *each = list->each; each < list->each + list->count && !failure; each++) {
        size_t got = min_u64(each->length, most - *done);
        failure = read_piece(self, file, time_add(offset, *done), (char *)each->data, &got);
        *done += got;
        if (got < each->length)
            break;
    }
    if (!failure && !position && !file->device)
        file->offset += *done;
    return failure;
}

static int read_file(struct kernel *self, const uint64_t *args, const uint64_t *position,
                     uint64_t result_address) {
    vectors list;
    int failure = check_transfer(&list, self, args, result_address, false);
    open_file *file = caller_file(self, args[0]);
    if (failure || (position && is_stream(file)))
        return failure ? failure : ESPIPE;
    uint64_t done = 0;
    if (file->device == DEVICE_SOCKET)
        failure = ortet__socket_read(&done, self, file, list.each, list.count);
    else if (file->device == DEVICE_PIPE)
        failure = ortet__pipe_read(&done, self, file, list.each, list.count);
    else
        failure = read_contents(&done, self, file, position, &list);
    return failure ? failure : copy_out_u32(self, result_address, done);
}

static int fd_read(struct kernel *self, const uint64_t *args) {
    return read_file(self, args, NULL, args[3]);
}

static int fd_pread(struct kernel *self, const uint64_t *args) {
    return read_file(self, args, &args[3], args[4]);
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
    job->report.fresh = list->each[0];
    if (list->count == 1)
        return 0;
    cut_vectors(list, caller_memory(self)->size);
    for (size_t i = 0; i < list->count; i++)
        ortet__buffer_add(&job->fresh_copy, list->each[i].data, list->each[i].length);
    job->report.fresh = buffer_span(&job->fresh_copy);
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
    job->report.fresh_stream = stream;
    if (!overflows)
        job->report.fresh = (ortet_span){buffer_span(kept).data + before, added};
    else if (is_repeat)
        job->report.fresh =
            (ortet_span){job->report.fresh.data + added, job->report.fresh.length - added};
    if (job->report.fresh.length &&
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

static int write_file(struct kernel *self, const uint64_t *args, const uint64_t *position,
                      uint64_t result_address) {
    vectors list;
    int failure = check_transfer(&list, self, args, result_address, true);
    open_file *file = caller_file(self, args[0]);
    if (failure || (position && is_stream(file)))
        return failure ? failure : ESPIPE;
    if (file->device == DEVICE_SOCKET)
        failure = ortet__socket_write(&list.total, self, file, list.each, list.count);
    else if (file->device == DEVICE_PIPE)
        failure = ortet__pipe_write(&list.total, self, file, list.each, list.count);
    else if (file->device == DEVICE_FULL)
        failure = EDQUOT;
    else if (file->device == DEVICE_STDOUT || file->device == DEVICE_STDERR)
        failure =
            write_output(self, file->device == DEVICE_STDOUT ? ORTET_STDOUT : ORTET_STDERR, &list);
    else if (!file->device && !fit_size_limit(self, file, position, &list))
        failure = ortet__refuse_file_size(self);
    else if (!file->device)
        failure = write_contents(self, file, position, &list);
    return failure ? failure : copy_out_u32(self, result_address, list.total);
}

static int fd_write(struct kernel *self, const uint64_t *args) {
    return write_file(self, args, NULL, args[3]);
}

static int fd_pwrite(struct kernel *self, const uint64_t *args) {
    return write_file(self, args, &args[3], args[4]);
}

static int fd_seek(struct kernel *self, const uint64_t *args) {
    enum { FROM_HERE = 1, FROM_END = 2 };
    open_file *file = caller_file(self, args[0]);
    if (is_stream(file) || is_folder(self, file))
        return is_stream(file) ? ESPIPE : EBADF;
    int64_t distance = (int64_t)args[1], target = 0;
    uint64_t whence = args[2];
    int failure =
        check_rights(self, args[0], whence == FROM_HERE && !distance ? RIGHT_TELL : RIGHT_SEEK);
    if (!failure && whence == FROM_END)
        failure = ortet__vfs_refresh(&self->state.files, file->node);
    if (failure)
        return failure;
    uint64_t size = whence == FROM_END ? vfs_inode(&self->state.files, file->node)->size : 0;
    uint64_t origins[] = {0, file->offset, size};
    if (whence >= COUNT_OF(origins) ||
        __builtin_add_overflow((int64_t)origins[whence], distance, &target) || target < 0)
        return EINVAL;
    if (!guest_write_u64(caller_memory(self), args[3], (uint64_t)target))
        return EFAULT;
    file->offset = (uint64_t)target;
    return 0;
}

static int fd_tell(struct kernel *self, const uint64_t *args) {
    return fd_seek(self, (uint64_t[]){args[0], 0, 1, args[1]});
}

static int fd_close(struct kernel *self, const uint64_t *args) {
    return ortet__descriptor_close(&self->state, caller_process(self), args[0]);
}

static int fd_dup2(struct kernel *self, const uint64_t *args) {
    return ortet__descriptor_copy(&self->state, caller_process(self), args[0], args[1]);
}

static int fd_renumber(struct kernel *self, const uint64_t *args) {
    int failure = caller_file(self, args[1]) ? fd_dup2(self, args) : EBADF;
    return failure || args[0] == args[1] ? failure : fd_close(self, args);
}

static int fd_dup(struct kernel *self, const uint64_t *args) {
    if (args[1] >= MAX_DESCRIPTORS)
        return EINVAL;
    uint32_t fd = ortet__descriptor_vacant(caller_process(self), (uint32_t)args[1]);
    int failure = fd == MAX_DESCRIPTORS ? EMFILE : copy_out_u32(self, args[2], fd);
    return failure ? failure : fd_dup2(self, (uint64_t[]){args[0], fd});
}

static int fd_sync(struct kernel *self, const uint64_t *args) {
    int failure = check_rights(self, args[0], RIGHT_SYNC);
    return failure ? failure
                   : ortet__vfs_sync(&self->state.files, caller_file(self, args[0])->node);
}

static int fd_datasync(struct kernel *self, const uint64_t *args) {
    int failure = check_rights(self, args[0], RIGHT_DATASYNC);
    return failure ? failure
                   : ortet__vfs_sync(&self->state.files, caller_file(self, args[0])->node);
}

static int fd_advise(struct kernel *self, const uint64_t *args) {
    enum { KINDS_OF_ADVICE = 6 };
    int failure = check_rights(self, args[0], RIGHT_ADVISE);
    return !failure && is_stock(self) && args[3] >= KINDS_OF_ADVICE ? EINVAL : failure;
}

static int fd_fdstat_get(struct kernel *self, const uint64_t *args) {
    const open_file *file = caller_file(self, args[0]);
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
    return copy_out(self, args[1], record, sizeof record);
}

/* Linux lets only an opening choose whether writes are synced. */
static int fd_fdstat_set_flags(struct kernel *self, const uint64_t *args) {
    open_file *file = caller_file(self, args[0]);
    if (check_rights(self, args[0], RIGHT_SET_FLAGS))
        return NOT_CAPABLE;
    file->appends = args[1] & FLAG_APPEND;
    file->nonblocking = args[1] & FLAG_NONBLOCK;
    file->sync_flags = is_stock(self) ? args[1] & SYNC_FLAGS : file->sync_flags;
    return 0;
}

static int fd_fdstat_set_rights(struct kernel *self, const uint64_t *args) {
    open_file *file = caller_file(self, args[0]);
    return is_stock(self) ? ortet__narrow_rights(self, file, args[1], args[2]) : ENOSYS;
}

static int fd_filestat_get(struct kernel *self, const uint64_t *args) {
    int failure = check_rights(self, args[0], RIGHT_STAT);
    return failure ? failure : ortet__describe_file(self, caller_file(self, args[0]), args[1]);
}

static int fd_filestat_set_times(struct kernel *self, const uint64_t *args) {
    int failure = check_rights(self, args[0], RIGHT_DATE);
    return failure ? failure : ortet__set_times(self, caller_file(self, args[0])->node, args + 1);
}

static int fd_chmod(struct kernel *self, const uint64_t *args) {
    return ortet__set_mode(self, caller_file(self, args[0])->node, args[1]);
}

static int resize(struct kernel *self, uint64_t fd, uint64_t size, bool may_shrink) {
    const open_file *file = caller_file(self, fd);
    vfs *files = &self->state.files;
    if (!file->writable || file->device)
        return EINVAL;
    if (size > soft_limit(&caller_process(self)->limits, ORTET_RLIMIT_FSIZE) &&
        size > vfs_inode(files, file->node)->size)
        return ortet__refuse_file_size(self);
    int failure = check_rights(self, fd, may_shrink ? RIGHT_TRUNCATE : RIGHT_ALLOCATE);
    if (!failure)
        failure = ortet__renew_locks(self, file);
    if (!failure && !may_shrink)
        failure = ortet__vfs_refresh(files, file->node);
    if (failure || (!may_shrink && size <= vfs_inode(files, file->node)->size))
        return failure;
    return ortet__vfs_resize(files, file->node, size);
}

static int fd_filestat_set_size(struct kernel *self, const uint64_t *args) {
    return resize(self, args[0], args[1], true);
}

/* Its errors are those of Linux's fallocate, which differ from ftruncate's. */
static int fd_allocate(struct kernel *self, const uint64_t *args) {
    const open_file *file = caller_file(self, args[0]);
    if ((!file->writable || is_stream(file) || !args[2]) && is_revised(self))
        return !file->writable ? EBADF : (args[2] ? ESPIPE : EINVAL);
    return resize(self, args[0], time_add(args[1], args[2]), false);
}

static int write_preopen(struct kernel *self, const uint64_t *args, const char *data,
                         size_t length) {
    const open_file *file = caller_file(self, args[0]);
    return file && file->preopened ? copy_out(self, args[1], data, length) : EBADF;
}

static int fd_prestat_get(struct kernel *self, const uint64_t *args) {
    static const char folder_with_name_of_one_byte[8] = {0, 0, 0, 0, 1, 0, 0, 0};
    return write_preopen(self, args, folder_with_name_of_one_byte, 8);
}

static int fd_prestat_dir_name(struct kernel *self, const uint64_t *args) {
    return args[2] ? write_preopen(self, args, "/", 1) : ENAMETOOLONG;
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

static int fd_readdir(struct kernel *self, const uint64_t *args) {
    open_file *file = caller_file(self, args[0]);
    if (!is_folder(self, file))
        return ENOTDIR;
    if (check_rights(self, args[0], RIGHT_LIST))
        return NOT_CAPABLE;
    char *to = guest_range(caller_memory(self), args[1], args[2]);
    if (!to || !guest_range(caller_memory(self), args[4], 4))
        return EFAULT;
    if (args[3] < file->offset)
        file->offset = 0;
    size_t used = 0;
    while (used < args[2]) {
        folder_entry entry;
        int failure = next_entry(&entry, &self->state.files, file);
        if (failure)
            return failure;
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
    return copy_out_u32(self, args[4], used);
}

const import ortet__file_imports[] = {
    {WASI, "fd_read", "iiii", true, true, ON_FILE, fd_read},
    {WASI, "fd_write", "iiii", true, true, ON_FILE, fd_write},
    {WASI, "fd_pread", "iiiIi", true, true, ON_FILE, fd_pread},
    {WASI, "fd_pwrite", "iiiIi", true, true, ON_FILE, fd_pwrite},
    {WASI, "fd_seek", "iIii", true, true, ON_FILE, fd_seek},
    {WASI, "fd_tell", "ii", true, true, ON_DESCRIPTOR, fd_tell},
    {WASI, "fd_close", "i", true, true, 0, fd_close},
    {WASI, "fd_renumber", "ii", true, true, 0, fd_renumber},
    {WASI, "fd_sync", "i", true, true, ON_FILE, fd_sync},
    {WASI, "fd_datasync", "i", true, true, ON_FILE, fd_datasync},
    {WASI, "fd_advise", "iIIi", true, false, ON_DESCRIPTOR, fd_advise},
    {WASI, "fd_allocate", "iII", true, true, ON_FILE, fd_allocate},
    {WASI, "fd_fdstat_get", "ii", true, true, ON_DESCRIPTOR, fd_fdstat_get},
    {WASI, "fd_fdstat_set_flags", "ii", true, true, ON_DESCRIPTOR, fd_fdstat_set_flags},
    {WASI, "fd_fdstat_set_rights", "iII", true, false, ON_DESCRIPTOR, fd_fdstat_set_rights},
    {WASI, "fd_filestat_get", "ii", true, true, ON_FILE, fd_filestat_get},
    {WASI, "fd_filestat_set_size", "iI", true, true, ON_FILE, fd_filestat_set_size},
    {WASI, "fd_filestat_set_times", "iIIi", true, true, ON_FILE, fd_filestat_set_times},
    {WASI, "fd_prestat_get", "ii", true, false, 0, fd_prestat_get},
    {WASI, "fd_prestat_dir_name", "iii", true, false, 0, fd_prestat_dir_name},
    {WASI, "fd_readdir", "iiiIi", true, true, ON_FILE, fd_readdir},
    {"ortet", "fd_dup", "iii", true, true, ON_DESCRIPTOR, fd_dup},
    {"ortet", "fd_dup2", "ii", true, true, 0, fd_dup2},
    {"ortet", "fd_chmod", "ii", true, true, ON_FILE, fd_chmod},
    {0}};
