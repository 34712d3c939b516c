/* WASI: calls on paths. */
#include "kernel/processes.h"
#include "kernel/stock.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"

enum { LOOKUP_FOLLOW = 1 };
enum { OPEN_CREATE = 1, OPEN_FOLDER = 2, OPEN_EXCLUSIVE = 4, OPEN_TRUNCATE = 8 };

static int resolve(location *out, struct kernel *self, uint64_t fd, uint32_t right,
                   const uint64_t *path, bool follow) {
    int failure = check_rights(self, fd, right);
    return failure ? failure : ortet__resolve_argument(out, self, fd, path, follow);
}

/* For a name that is to be added or taken away. */
static int resolve_name(location *out, struct kernel *self, uint64_t fd, uint32_t right,
                        const uint64_t *path) {
    int failure = resolve(out, self, fd, right, path, false);
    if (!failure && !(right & (RIGHT_LINK_TO | RIGHT_SYMLINK)))
        failure = ortet__check_guess(self, out);
    return failure ? failure : ortet__check_access(self, out->at.folder, 0200);
}

static int find(vnode *out, struct kernel *self, uint64_t fd, uint32_t right, const uint64_t *path,
                bool follow) {
    location found;
    int failure = resolve(&found, self, fd, right, path, follow);
    if (failure)
        return failure;
    *out = found.fd < 0 ? found.at.node : caller_file(self, (uint64_t)found.fd)->node;
    if (!out->number)
        return found.fd < 0 ? ENOENT : EINVAL;
    return 0;
}

static int64_t path_open(void *owner, const uint64_t *args) {
    enum { NO_ACCESS = 3 };
    struct kernel *self = owner;
    const struct {
        uint64_t given;
        uint32_t flag;
    } meanings[] = {{args[4] & OPEN_CREATE, ORTET_OPEN_CREATE},
                    {args[4] & OPEN_FOLDER, ORTET_OPEN_FOLDER},
                    {args[4] & OPEN_EXCLUSIVE, ORTET_OPEN_EXCLUSIVE},
                    {args[4] & OPEN_TRUNCATE, ORTET_OPEN_TRUNCATE},
                    {args[7] & FLAG_APPEND, ORTET_OPEN_APPEND},
                    {args[7] & FLAG_NONBLOCK, ORTET_OPEN_NONBLOCK},
                    {~args[1] & LOOKUP_FOLLOW, ORTET_OPEN_NOFOLLOW}};
    uint32_t flags = args[5] & RIGHT_READ ? 0 : NO_ACCESS, fd = 0;
    if (args[5] & RIGHT_WRITE)
        flags = args[5] & RIGHT_READ ? 2 : 1;
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        flags |= meanings[i].given ? meanings[i].flag : 0;
    if (!guest_range(caller_memory(self), args[8], 4))
        return ortet__wasi_result(self, EFAULT);
    int failure = check_rights(self, args[0],
                               RIGHT_OPEN | (args[4] & OPEN_CREATE ? RIGHT_MAKE_FILE : 0U) |
                                   (args[4] & OPEN_TRUNCATE ? RIGHT_TRUNCATE_PATH : 0U));
    int64_t result = failure ? ortet__wasi_result(self, failure)
                             : ortet__open(&fd, self, args[0], args + 2, flags, 0644);
    if (result)
        return result;
    /* One such as /dev/stdout was open before, and stays as it is. */
    open_file *file = caller_file(self, fd);
    if (file->users == 1 && (args[7] & SYNC_FLAGS) && is_revised(self))
        file->sync_flags = args[7] & SYNC_FLAGS;
    if (file->users == 1 && is_stock(self))
        ortet__grant_rights(self, file, caller_file(self, args[0]), args[5], args[6]);
    (void)guest_write_u32(caller_memory(self), args[8], fd);
    return 0;
}

static int64_t path_filestat_get(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    location found;
    int failure =
        resolve(&found, self, args[0], RIGHT_STAT_PATH, args + 2, args[1] & LOOKUP_FOLLOW);
    if (!failure && found.fd >= 0)
        failure = ortet__describe_file(self, caller_file(self, (uint64_t)found.fd), args[4]);
    else if (!failure)
        failure =
            found.at.node.number ? ortet__write_filestat(self, found.at.node, args[4]) : ENOENT;
    return ortet__wasi_result(self, failure);
}

static int64_t path_filestat_set_times(void *owner, const uint64_t *args) {
    vnode node;
    int failure = find(&node, owner, args[0], RIGHT_DATE_PATH, args + 2, args[1] & LOOKUP_FOLLOW);
    return ortet__wasi_result(owner, failure ? failure : ortet__set_times(owner, node, args + 4));
}

static int64_t path_chmod(void *owner, const uint64_t *args) {
    vnode node;
    int failure = find(&node, owner, args[0], RIGHT_DATE_PATH, args + 1, true);
    return ortet__wasi_result(owner, failure ? failure : ortet__set_mode(owner, node, args[3]));
}

static int64_t path_create_directory(void *owner, const uint64_t *args) {
    int failure = check_rights(owner, args[0], RIGHT_MAKE_FOLDER);
    return ortet__wasi_result(owner, failure ? failure
                                             : ortet__make(owner, args[0], args + 1, true, 0755));
}

static int64_t remove_path(struct kernel *self, const uint64_t *args, bool as_folder) {
    location found;
    int failure = resolve_name(&found, self, args[0],
                               as_folder ? RIGHT_REMOVE_FOLDER : RIGHT_REMOVE_FILE, args + 1);
    return ortet__wasi_result(
        self, failure ? failure : ortet__vfs_remove(&self->state.files, &found.at, as_folder));
}

static int64_t path_remove_directory(void *owner, const uint64_t *args) {
    return remove_path(owner, args, true);
}

static int64_t path_unlink_file(void *owner, const uint64_t *args) {
    return remove_path(owner, args, false);
}

static int64_t path_rename(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    location from, to;
    int failure = resolve_name(&from, self, args[0], RIGHT_RENAME_FROM, args + 1);
    if (!failure)
        failure = resolve_name(&to, self, args[3], RIGHT_RENAME_TO, args + 4);
    return ortet__wasi_result(
        self, failure ? failure : ortet__vfs_rename(&self->state.files, &from.at, &to.at));
}

static int64_t path_link(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    vnode existing;
    location to;
    int failure =
        find(&existing, self, args[0], RIGHT_LINK_FROM, args + 2, args[1] & LOOKUP_FOLLOW);
    if (!failure)
        failure = resolve_name(&to, self, args[4], RIGHT_LINK_TO, args + 5);
    return ortet__wasi_result(
        self, failure ? failure : ortet__vfs_link(&self->state.files, existing, &to.at));
}

static int64_t path_symlink(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    ortet_span target = {guest_range(caller_memory(self), args[0], args[1]), args[1]};
    location link;
    int failure =
        target.data ? resolve_name(&link, self, args[2], RIGHT_SYMLINK, args + 3) : EFAULT;
    if (!failure && is_stock(self) && target.length && target.data[0] == '/')
        failure = NOT_CAPABLE;
    if (!failure)
        failure = ortet__vfs_symlink(&self->state.files, &link.at, target);
    return ortet__wasi_result(self, failure ? failure : ortet__note_made(self, &link));
}

static int64_t path_readlink(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    vfs *files = &self->state.files;
    char *to = guest_range(caller_memory(self), args[3], args[4]);
    vnode node;
    int failure = to && guest_range(caller_memory(self), args[5], 4)
                      ? find(&node, self, args[0], RIGHT_READ_LINK, args + 1, false)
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
