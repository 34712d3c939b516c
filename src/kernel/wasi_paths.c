/* WASI: calls on paths. */
#include "base/clock.h"
#include "kernel/syscall.h"

enum { LOOKUP_FOLLOW = 1 };
enum { OPEN_CREATE = 1, OPEN_FOLDER = 2, OPEN_EXCLUSIVE = 4, OPEN_TRUNCATE = 8 };

/* `path` points at two arguments: an address and a length. */
static int resolve(place *out, kernel *self, uint64_t fd, const uint64_t *path, bool follow) {
    const open_file *start = caller_file(self, fd);
    if (!start || start->device)
        return start ? ENOTDIR : EBADF;
    const char *text = guest_range(caller_memory(self), path[0], path[1]);
    if (!text)
        return EFAULT;
    return ortet__vfs_resolve(out, &self->state.files, start->node, (ortet_span){text, path[1]},
                              follow);
}

static int find(vnode *out, kernel *self, uint64_t fd, const uint64_t *path, bool follow) {
    place at;
    int failure = resolve(&at, self, fd, path, follow);
    if (failure)
        return failure;
    *out = at.node;
    return at.node.number ? 0 : ENOENT;
}

static int open_existing(kernel *self, vnode node, uint64_t flags, bool writable) {
    vfs *files = &self->state.files;
    inode_type type = vfs_inode(files, node)->type;
    bool changes = writable || (flags & OPEN_TRUNCATE);
    if ((flags & OPEN_CREATE) && (flags & OPEN_EXCLUSIVE))
        return EEXIST;
    if (type == INODE_LINK)
        return ELOOP;
    if (type == INODE_FOLDER)
        return changes || (flags & OPEN_CREATE) ? EISDIR : 0;
    if (flags & OPEN_FOLDER)
        return ENOTDIR;
    if (type == INODE_DEVICE || !changes)
        return 0;
    int failure = ortet__vfs_may_write(files, node);
    if (!failure && (flags & OPEN_TRUNCATE))
        failure = ortet__vfs_resize(files, node, 0);
    return failure;
}

static int open_path(kernel *self, const uint64_t *args) {
    uint64_t flags = args[4], rights = args[5];
    bool exclusive = (flags & OPEN_CREATE) && (flags & OPEN_EXCLUSIVE);
    uint32_t fd = ortet__descriptor_vacant(kernel_process(self), 0);
    if (!guest_range(caller_memory(self), args[8], 4))
        return EFAULT;
    place at;
    int failure = resolve(&at, self, args[0], args + 2, (args[1] & LOOKUP_FOLLOW) && !exclusive);
    if (failure || fd == MAX_DESCRIPTORS)
        return failure ? failure : EMFILE;
    if (at.node.number)
        failure = open_existing(self, at.node, flags, rights & RIGHT_WRITE);
    else if (!(flags & OPEN_CREATE))
        failure = ENOENT;
    else if (at.must_be_folder || (flags & OPEN_FOLDER))
        failure = EISDIR;
    else
        failure = ortet__vfs_create(&self->state.files, &at, INODE_FILE, 0644);
    if (failure)
        return failure;
    open_file file = {.device = vfs_inode(&self->state.files, at.node)->device,
                      .readable = rights & RIGHT_READ,
                      .writable = rights & RIGHT_WRITE,
                      .appends = args[7] & FLAG_APPEND,
                      .nonblocking = args[7] & FLAG_NONBLOCK,
                      .node = at.node};
    (void)guest_write_u32(caller_memory(self), args[8], fd);
    return ortet__descriptor_open(&self->state, kernel_process(self), fd, &file);
}

static int64_t path_open(void *owner, const uint64_t *args) {
    return ortet__wasi_result(owner, open_path(owner, args));
}

static int64_t path_filestat_get(void *owner, const uint64_t *args) {
    vnode node;
    int failure = find(&node, owner, args[0], args + 2, args[1] & LOOKUP_FOLLOW);
    return ortet__wasi_result(owner,
                              failure ? failure : ortet__write_filestat(owner, node, args[4]));
}

static int64_t path_filestat_set_times(void *owner, const uint64_t *args) {
    vnode node;
    int failure = find(&node, owner, args[0], args + 2, args[1] & LOOKUP_FOLLOW);
    return ortet__wasi_result(owner, failure ? failure : ortet__set_times(owner, node, args + 4));
}

static int64_t path_chmod(void *owner, const uint64_t *args) {
    vnode node;
    int failure = find(&node, owner, args[0], args + 1, true);
    return ortet__wasi_result(owner, failure ? failure : ortet__set_mode(owner, node, args[3]));
}

static int64_t path_create_directory(void *owner, const uint64_t *args) {
    kernel *self = owner;
    place at;
    int failure = resolve(&at, self, args[0], args + 1, false);
    return ortet__wasi_result(
        self, failure ? failure : ortet__vfs_create(&self->state.files, &at, INODE_FOLDER, 0755));
}

static int64_t remove_path(kernel *self, const uint64_t *args, bool is_folder) {
    place at;
    int failure = resolve(&at, self, args[0], args + 1, false);
    return ortet__wasi_result(
        self, failure ? failure : ortet__vfs_remove(&self->state.files, &at, is_folder));
}

static int64_t path_remove_directory(void *owner, const uint64_t *args) {
    return remove_path(owner, args, true);
}

static int64_t path_unlink_file(void *owner, const uint64_t *args) {
    return remove_path(owner, args, false);
}

static int64_t path_rename(void *owner, const uint64_t *args) {
    kernel *self = owner;
    place from, to;
    int failure = resolve(&from, self, args[0], args + 1, false);
    if (!failure)
        failure = resolve(&to, self, args[3], args + 4, false);
    return ortet__wasi_result(self, failure ? failure
                                            : ortet__vfs_rename(&self->state.files, &from, &to));
}

static int64_t path_link(void *owner, const uint64_t *args) {
    kernel *self = owner;
    vnode existing;
    place at;
    int failure = find(&existing, self, args[0], args + 2, args[1] & LOOKUP_FOLLOW);
    if (!failure)
        failure = resolve(&at, self, args[4], args + 5, false);
    return ortet__wasi_result(self, failure ? failure
                                            : ortet__vfs_link(&self->state.files, existing, &at));
}

static int64_t path_symlink(void *owner, const uint64_t *args) {
    kernel *self = owner;
    ortet_span target = {guest_range(caller_memory(self), args[0], args[1]), args[1]};
    place at;
    int failure = target.data ? resolve(&at, self, args[2], args + 3, false) : EFAULT;
    return ortet__wasi_result(self, failure ? failure
                                            : ortet__vfs_symlink(&self->state.files, &at, target));
}

static int64_t path_readlink(void *owner, const uint64_t *args) {
    kernel *self = owner;
    vfs *files = &self->state.files;
    char *to = guest_range(caller_memory(self), args[3], args[4]);
    vnode node;
    int failure = to && guest_range(caller_memory(self), args[5], 4)
                      ? find(&node, self, args[0], args + 1, false)
                      : EFAULT;
    if (failure || vfs_inode(files, node)->type != INODE_LINK)
        return ortet__wasi_result(self, failure ? failure : EINVAL);
    size_t length = args[4];
    failure = ortet__vfs_read(files, node, 0, to, &length);
    (void)guest_write_u32(caller_memory(self), args[5], (uint32_t)length);
    return ortet__wasi_result(self, failure);
}

FILE_CALL(path_open, true)
FILE_CALL(path_filestat_get, true)
FILE_CALL(path_filestat_set_times, true)
FILE_CALL(path_create_directory, true)
FILE_CALL(path_remove_directory, true)
FILE_CALL(path_unlink_file, true)
FILE_CALL(path_rename, true)
FILE_CALL(path_link, true)
FILE_CALL(path_symlink, true)
FILE_CALL(path_readlink, true)
FILE_CALL(path_chmod, true)

const import ortet__path_imports[] = {
    {WASI, "path_open", "iiiiiIIii", true, true, path_open_import},
    {WASI, "path_filestat_get", "iiiii", true, true, path_filestat_get_import},
    {WASI, "path_filestat_set_times", "iiiiIIi", true, true, path_filestat_set_times_import},
    {WASI, "path_create_directory", "iii", true, true, path_create_directory_import},
    {WASI, "path_remove_directory", "iii", true, true, path_remove_directory_import},
    {WASI, "path_unlink_file", "iii", true, true, path_unlink_file_import},
    {WASI, "path_rename", "iiiiii", true, true, path_rename_import},
    {WASI, "path_link", "iiiiiii", true, true, path_link_import},
    {WASI, "path_symlink", "iiiii", true, true, path_symlink_import},
    {WASI, "path_readlink", "iiiiii", true, true, path_readlink_import},
    {"ortet", "path_chmod", "iiii", true, true, path_chmod_import},
    {0}};
