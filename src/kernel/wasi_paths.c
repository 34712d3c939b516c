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
    return failure ? failure : ortet__resolve(out, self, fd, caller_span(self, path), follow);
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
    *out = node_at(self, &found);
    if (!out->number)
        return found.fd < 0 ? ENOENT : EINVAL;
    return 0;
}

static int path_open(struct kernel *self, const uint64_t *args) {
    enum { NO_ACCESS = 3 };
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
        return EFAULT;
    int failure = check_rights(self, args[0],
                               RIGHT_OPEN | (args[4] & OPEN_CREATE ? RIGHT_MAKE_FILE : 0U) |
                                   (args[4] & OPEN_TRUNCATE ? RIGHT_TRUNCATE_PATH : 0U));
    if (!failure)
        failure = ortet__open(&fd, self, args[0], caller_span(self, args + 2), flags, 0644);
    if (failure)
        return failure;
    /* One such as /dev/stdout was open before, and stays as it is. */
    open_file *file = caller_file(self, fd);
    if (file->users == 1 && (args[7] & SYNC_FLAGS) && is_revised(self))
        file->sync_flags = args[7] & SYNC_FLAGS;
    if (file->users == 1 && is_stock(self))
        ortet__grant_rights(self, file, caller_file(self, args[0]), args[5], args[6]);
    return copy_out_u32(self, args[8], fd);
}

static int path_filestat_get(struct kernel *self, const uint64_t *args) {
    location found;
    int failure =
        resolve(&found, self, args[0], RIGHT_STAT_PATH, args + 2, args[1] & LOOKUP_FOLLOW);
    if (failure)
        return failure;
    if (found.fd >= 0)
        return ortet__describe_file(self, caller_file(self, (uint64_t)found.fd), args[4]);
    return found.at.node.number ? ortet__write_filestat(self, found.at.node, args[4]) : ENOENT;
}

static int path_filestat_set_times(struct kernel *self, const uint64_t *args) {
    vnode node;
    int failure = find(&node, self, args[0], RIGHT_DATE_PATH, args + 2, args[1] & LOOKUP_FOLLOW);
    return failure ? failure : ortet__set_times(self, node, args + 4);
}

static int path_chmod(struct kernel *self, const uint64_t *args) {
    vnode node;
    int failure = find(&node, self, args[0], RIGHT_DATE_PATH, args + 1, true);
    return failure ? failure : ortet__set_mode(self, node, args[3]);
}

static int path_create_directory(struct kernel *self, const uint64_t *args) {
    int failure = check_rights(self, args[0], RIGHT_MAKE_FOLDER);
    return failure ? failure : ortet__make(self, args[0], caller_span(self, args + 1), true, 0755);
}

static int remove_path(struct kernel *self, const uint64_t *args, bool as_folder) {
    location found;
    int failure = resolve_name(&found, self, args[0],
                               as_folder ? RIGHT_REMOVE_FOLDER : RIGHT_REMOVE_FILE, args + 1);
    return failure ? failure : ortet__vfs_remove(&self->state.files, &found.at, as_folder);
}

static int path_remove_directory(struct kernel *self, const uint64_t *args) {
    return remove_path(self, args, true);
}

static int path_unlink_file(struct kernel *self, const uint64_t *args) {
    return remove_path(self, args, false);
}

static int path_rename(struct kernel *self, const uint64_t *args) {
    location from, to;
    int failure = resolve_name(&from, self, args[0], RIGHT_RENAME_FROM, args + 1);
    if (!failure)
        failure = resolve_name(&to, self, args[3], RIGHT_RENAME_TO, args + 4);
    return failure ? failure : ortet__vfs_rename(&self->state.files, &from.at, &to.at);
}

static int path_link(struct kernel *self, const uint64_t *args) {
    vnode existing;
    location to;
    int failure =
        find(&existing, self, args[0], RIGHT_LINK_FROM, args + 2, args[1] & LOOKUP_FOLLOW);
    if (!failure)
        failure = resolve_name(&to, self, args[4], RIGHT_LINK_TO, args + 5);
    return failure ? failure : ortet__vfs_link(&self->state.files, existing, &to.at);
}

static int path_symlink(struct kernel *self, const uint64_t *args) {
    ortet_span target = caller_span(self, args);
    location link;
    int failure =
        target.data ? resolve_name(&link, self, args[2], RIGHT_SYMLINK, args + 3) : EFAULT;
    if (!failure && is_stock(self) && target.length && target.data[0] == '/')
        failure = NOT_CAPABLE;
    if (!failure)
        failure = ortet__vfs_symlink(&self->state.files, &link.at, target);
    return failure ? failure : ortet__note_made(self, &link);
}

static int path_readlink(struct kernel *self, const uint64_t *args) {
    vfs *files = &self->state.files;
    char *to = guest_range(caller_memory(self), args[3], args[4]);
    vnode node;
    int failure = to && guest_range(caller_memory(self), args[5], 4)
                      ? find(&node, self, args[0], RIGHT_READ_LINK, args + 1, false)
                      : EFAULT;
    if (failure || vfs_inode(files, node)->type != INODE_LINK)
        return failure ? failure : EINVAL;
    size_t length = args[4];
    failure = ortet__vfs_read(files, node, 0, to, &length);
    return failure ? failure : copy_out_u32(self, args[5], length);
}

const import ortet__path_imports[] = {
    {WASI, "path_open", "iiiiiIIii", true, true, ON_PATH, path_open},
    {WASI, "path_filestat_get", "iiiii", true, true, ON_PATH, path_filestat_get},
    {WASI, "path_filestat_set_times", "iiiiIIi", true, true, ON_PATH, path_filestat_set_times},
    {WASI, "path_create_directory", "iii", true, true, ON_PATH, path_create_directory},
    {WASI, "path_remove_directory", "iii", true, true, ON_PATH, path_remove_directory},
    {WASI, "path_unlink_file", "iii", true, true, ON_PATH, path_unlink_file},
    {WASI, "path_rename", "iiiiii", true, true, ON_PATH, path_rename},
    {WASI, "path_link", "iiiiiii", true, true, ON_PATH, path_link},
    {WASI, "path_symlink", "iiiii", true, true, ON_PATH, path_symlink},
    {WASI, "path_readlink", "iiiiii", true, true, ON_PATH, path_readlink},
    {"ortet", "path_chmod", "iiii", true, true, ON_PATH, path_chmod},
    {0}};
