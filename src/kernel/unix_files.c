/* Paths as a process sees them: its working directory, its umask, /dev/fd and permission bits. */
#include "base/text.h"
#include "kernel/machine/machine.h"
#include "kernel/stock.h"
#include "vfs/contents.h"
#include "vfs/resolve.h"
#include "vfs/versions.h"

enum { ACCESS_READ, ACCESS_WRITE, ACCESS_BOTH };

int ortet__working_folder(vnode *out, struct kernel *self) {
    uint32_t entry = caller_process(self)->folder;
    *out = entry ? self->state.open[entry - 1].node : ROOT_VNODE;
    vnode home;
    int failure = entry ? ENOENT
                        : ortet__vfs_find(&home, &self->state.files, ROOT_VNODE,
                                          ortet_text(HOME_FOLDER), true);
    if (!failure && vfs_inode(&self->state.files, home)->type == INODE_FOLDER)
        *out = home;
    return failure == ENOMEM ? ENOMEM : 0;
}

/* The working directory, unless the path's first name is in "/" and not there. */
static int guess_folder(vnode *out, bool *is_guess, struct kernel *self, ortet_span path) {
    vfs *files = &self->state.files;
    ortet_span rest = path, first = span_take_until(&rest, "/");
    vnode found;
    int failure = ortet__working_folder(out, self);
    if (!failure)
        failure = ortet__vfs_find(&found, files, *out, first, false);
    if (failure == ENOENT &&
        !(failure = ortet__vfs_find(&found, files, ROOT_VNODE, first, false))) {
        *out = ROOT_VNODE;
        *is_guess = is_stock(self) && !ortet__is_given_as_absolute(self, path);
    }
    return failure == ENOMEM ? ENOMEM : 0;
}

/* The descriptor that a place stands for, or -1. A resident interpreter has the run's own streams
 * behind /dev/stdout, whatever it has done to its descriptors. */
static int descriptor_at(const struct kernel *self, const place *at) {
    const tree *own = &self->state.files.own;
    if (at->folder.mount || !ortet__tree_inode(own, at->folder.number)->fixed)
        return -1;
    if (at->node.number) {
        unsigned which = at->node.mount ? 0 : ortet__tree_inode(own, at->node.number)->device;
        bool is_own =
            self->job.caller != &self->job.root || caller_process(self)->executable->is_unix;
        return is_own && which >= DEVICE_STDIN && which <= DEVICE_STDERR ? (int)which - DEVICE_STDIN
                                                                         : -1;
    }
    uint64_t devices = ortet__tree_lookup(own, ROOT_INODE, ortet_text("dev"));
    if (!devices || at->name_length > 4 ||
        at->folder.number != ortet__tree_lookup(own, devices, ortet_text("fd")))
        return -1;
    return (int)ortet__number_in(place_name(at));
}

/* A shell brings /dev/fd. Without one, it is made when a path first leads there. */
static int resolve_with_devices(place *out, struct kernel *self, vnode start, ortet_span path,
                                bool follow) {
    vfs *files = &self->state.files;
    int failure = ortet__proc_resolve(out, self, start, path, follow);
    if ((failure && failure != ENOENT) || out->node.number || out->folder.mount ||
        !span_equals(place_name(out), "fd") ||
        out->folder.number != ortet__tree_lookup(&files->own, ROOT_INODE, ortet_text("dev")) ||
        !is_revised(self))
        return failure;
    failure = ortet__add_to_devices(files, "fd", DEVICE_NONE);
    return failure ? failure : ortet__proc_resolve(out, self, start, path, follow);
}

int ortet__resolve(location *out, struct kernel *self, uint64_t folder, ortet_span path,
                   bool follow) {
    const open_file *given = caller_file(self, folder);
    if (!path.data)
        return folder == (uint32_t)ORTET_CWD || given ? EFAULT : EBADF;
    vnode start = given ? given->node : ROOT_VNODE;
    bool is_absolute = path.length && path.data[0] == '/';
    int failure = 0;
    out->is_guessed = given && given->is_guessed;
    if (folder == (uint32_t)ORTET_CWD)
        failure = is_absolute ? 0 : ortet__working_folder(&start, self);
    else if (!given || given->device)
        failure = given ? ENOTDIR : EBADF;
    else if (!(failure = ortet__check_stock_path(self, given, path)) && given->preopened &&
             caller_process(self)->guesses_paths)
        failure = guess_folder(&start, &out->is_guessed, self, path);
    if (!failure)
        failure = resolve_with_devices(&out->at, self, start, path, follow);
    out->fd = failure ? -1 : descriptor_at(self, &out->at);
    return out->fd >= 0 && !caller_file(self, (uint64_t)out->fd) ? ENOENT : failure;
}

int ortet__check_access(const struct kernel *self, vnode node, unsigned bits) {
    const vfs *files = &self->state.files;
    if (!caller_process(self)->executable->is_unix || (vfs_inode(files, node)->mode & bits) == bits)
        return 0;
    /* That nothing can be written there is the more useful thing to know. */
    int failure = bits & 0200 ? ortet__vfs_check_writable(files, node) : 0;
    return failure ? failure : EACCES;
}

/* ---- Opening and making. */

static int open_existing(struct kernel *self, const location *found, uint32_t flags,
                         open_file *file) {
    vfs *files = &self->state.files;
    vnode node = found->at.node;
    inode_type type = vfs_inode(files, node)->type;
    bool changes = file->writable || (flags & ORTET_OPEN_TRUNCATE);
    if ((flags & ORTET_OPEN_CREATE) && (flags & ORTET_OPEN_EXCLUSIVE))
        return EEXIST;
    if (type == INODE_LINK)
        return ELOOP;
    if (vfs_inode(files, node)->device == DEVICE_SOCKET)
        return ENXIO;
    if (type == INODE_FOLDER && (changes || (flags & ORTET_OPEN_CREATE)))
        return EISDIR;
    if (type != INODE_FOLDER && (flags & ORTET_OPEN_FOLDER))
        return ENOTDIR;
    int failure =
        ortet__check_access(self, node, (file->readable ? 0400 : 0) | (changes ? 0200 : 0));
    if (failure || type != INODE_FILE || !changes)
        return failure;
    bool is_doubtful = false;
    failure = file->appends && !(flags & ORTET_OPEN_TRUNCATE)
                  ? ortet__find_doubt(&is_doubtful, self, found)
                  : ortet__check_guess(self, found);
    /* Appending loses nothing, so long as that is all that can be done. */
    file->withheld.base = is_doubtful ? RIGHT_TRUNCATE | RIGHT_SET_FLAGS : 0;
    if (!failure)
        failure = ortet__vfs_may_write(files, node);
    if (!failure && (flags & ORTET_OPEN_TRUNCATE))
        failure = ortet__vfs_resize(files, node, 0);
    return failure;
}

static int create(struct kernel *self, location *found, inode_type type, uint32_t mode) {
    place *at = &found->at;
    int failure = at->node.number ? EEXIST : ortet__check_access(self, at->folder, 0200);
    if (!failure)
        failure = ortet__vfs_create(&self->state.files, at, type,
                                    mode & 07777 & ~caller_process(self)->umask);
    return failure ? failure : ortet__note_made(self, found);
}

/* Ties the open file to the host's file that is there now, or that the descriptor has. */
static int pin(struct kernel *self, open_file *file, location *found) {
    vfs *files = &self->state.files;
    const inode *node = vfs_inode(files, found->at.node);
    if (!node->mirrors || node->type != INODE_FILE || !(file->readable || file->writable))
        return 0;
    if (found->fd < 0)
        return ortet__vfs_pin(&file->version, files, &found->at, file->readable, file->writable);
    file->version = caller_file(self, (uint64_t)found->fd)->version;
    return 0;
}

static int open_place(struct kernel *self, uint32_t fd, location *found, uint32_t flags,
                      uint32_t mode) {
    place *at = &found->at;
    uint32_t access = flags & ORTET_OPEN_ACCESS;
    open_file file = {.readable = access == ACCESS_READ || access == ACCESS_BOTH,
                      .writable = access == ACCESS_WRITE || access == ACCESS_BOTH,
                      .appends = flags & ORTET_OPEN_APPEND,
                      .nonblocking = flags & ORTET_OPEN_NONBLOCK};
    if ((flags & (ORTET_OPEN_DSYNC | ORTET_OPEN_SYNC)) && is_revised(self))
        file.sync_flags = FLAG_DSYNC | (flags & ORTET_OPEN_SYNC ? FLAG_SYNC : 0);
    int failure = 0;
    if (at->node.number)
        failure = open_existing(self, found, flags, &file);
    else if (!(flags & ORTET_OPEN_CREATE))
        failure = ENOENT;
    else if (at->must_be_folder || (flags & ORTET_OPEN_FOLDER))
        failure = EISDIR;
    else
        failure = create(self, found, INODE_FILE, mode);
    if (!failure)
        failure = pin(self, &file, found);
    if (!failure)
        failure = ortet__proc_open(self, at);
    if (failure)
        return failure;
    file.node = at->node;
    file.device = vfs_inode(&self->state.files, at->node)->device;
    file.is_guessed = found->is_guessed && is_folder(self, &file);
    if (file.device == DEVICE_PIPE)
        return file.readable || file.writable ? ortet__fifo_open(self, fd, &file) : EINVAL;
    return ortet__descriptor_open(&self->state, caller_process(self), fd, &file, false);
}

static int open_path(struct kernel *self, uint32_t fd, uint64_t folder, ortet_span path,
                     uint32_t flags, uint32_t mode) {
    bool exclusive = (flags & ORTET_OPEN_CREATE) && (flags & ORTET_OPEN_EXCLUSIVE);
    location found;
    int failure =
        ortet__resolve(&found, self, folder, path, !(flags & ORTET_OPEN_NOFOLLOW) && !exclusive);
    if (failure || fd == MAX_DESCRIPTORS)
        return failure ? failure : EMFILE;
    if (found.fd < 0)
        return open_place(self, fd, &found, flags, mode);
    /* As on Linux, a file or folder is opened anew, with an offset and a mode of its own. */
    if (!caller_file(self, (uint64_t)found.fd)->device && is_revised(self)) {
        found.at.node = node_at(self, &found);
        found.is_guessed = false;
        return open_place(self, fd, &found, flags, mode);
    }
    if (exclusive)
        return EEXIST;
    if ((flags & ORTET_OPEN_FOLDER) && !is_folder(self, caller_file(self, (uint64_t)found.fd)))
        return ENOTDIR;
    return ortet__descriptor_copy(&self->state, caller_process(self), (uint64_t)found.fd, fd);
}

int ortet__open(uint32_t *fd, struct kernel *self, uint64_t folder, ortet_span path, uint32_t flags,
                uint32_t mode) {
    *fd = ortet__descriptor_vacant(caller_process(self), 0);
    int failure = self->job.caller->waits.held ? ortet__fifo_open(self, *fd, NULL)
                                               : open_path(self, *fd, folder, path, flags, mode);
    if (!failure)
        set_closes_on_exec(caller_process(self), *fd, flags & ORTET_OPEN_CLOEXEC);
    return failure;
}

static int open_call(struct kernel *self, const uint64_t *args) {
    uint32_t fd = 0;
    int failure = ortet__open(&fd, self, args[0], caller_span(self, args + 1), (uint32_t)args[3],
                              (uint32_t)args[4]);
    return failure ? failure : give(self, fd);
}

/* It lives in the sandbox's own tree: the host's folders and overlays hold no devices. */
int ortet__make_device(struct kernel *self, location *found, device kind, uint32_t mode) {
    if (found->at.folder.mount && !found->at.node.number)
        return EPERM;
    int failure = create(self, found, INODE_DEVICE, mode);
    if (failure)
        return failure;
    inode *made = ortet__tree_edit(&self->state.files.own, found->at.node.number);
    if (made)
        made->device = (uint8_t)kind;
    return made ? 0 : ENOMEM;
}

int ortet__make(struct kernel *self, uint64_t folder, ortet_span path, bool as_folder,
                uint32_t mode) {
    location found;
    int failure = ortet__resolve(&found, self, folder, path, false);
    if (failure)
        return failure;
    return as_folder ? create(self, &found, INODE_FOLDER, mode)
                     : ortet__make_device(self, &found, DEVICE_PIPE, mode);
}

static int path_make(struct kernel *self, const uint64_t *args) {
    uint64_t kind = args[3] & ~(uint64_t)07777;
    if (kind != ORTET_MAKE_FOLDER && kind != ORTET_MAKE_FIFO)
        return EINVAL;
    return ortet__make(self, args[0], caller_span(self, args + 1), kind == ORTET_MAKE_FOLDER,
                       (uint32_t)args[3]);
}

/* ---- The working directory. */

static int change_folder(struct kernel *self, const uint64_t *args) {
    location found;
    int failure = ortet__resolve(&found, self, args[0], caller_span(self, args + 1), true);
    proc_view_outdate(&self->job.proc_view);
    if (failure || !found.at.node.number)
        return failure ? failure : ENOENT;
    if (vfs_inode(&self->state.files, found.at.node)->type != INODE_FOLDER)
        return ENOTDIR;
    process *me = caller_process(self);
    uint32_t before = me->folder;
    failure = ortet__check_access(self, found.at.node, 0100);
    if (!failure)
        failure = ortet__file_add(&me->folder, &self->state, &(open_file){.node = found.at.node});
    return failure ? failure : ortet__file_drop(&self->state, before);
}

static int name_in_parent(folder_entry *out, vnode *folder, vfs *files) {
    uint64_t identity = vfs_identity(files, *folder);
    int failure = vfs_inode(files, *folder)->links
                      ? ortet__vfs_find(folder, files, *folder, ortet_text(".."), false)
                      : ENOENT;
    if (!failure)
        failure = ortet__vfs_next(out, files, *folder, NULL);
    while (!failure && out->identity && (out->identity != identity || out->type != INODE_FOLDER)) {
        ortet_span last = entry_name(out);
        failure = ortet__vfs_next(out, files, *folder, &last);
    }
    return failure || out->identity ? failure : ENOENT;
}

/* The path is written from its end, and starts at `*start`. */
static int path_of(char *path, size_t *start, vfs *files, vnode folder) {
    for (bool is_done = false; !is_done;) {
        folder_entry entry;
        ortet_span part = ortet_text(folder.mount ? vfs_mount(files, folder.mount)->path : "");
        is_done = folder.number == ROOT_INODE;
        int failure = is_done ? 0 : name_in_parent(&entry, &folder, files);
        if (failure)
            return failure;
        part = is_done ? part : entry_name(&entry);
        if (part.length >= *start)
            return ENAMETOOLONG;
        *start -= part.length;
        memcpy(path + *start, part.data, part.length);
        if (!is_done || *start == MAX_PATH)
            path[--*start] = '/';
    }
    return 0;
}

int ortet__folder_path(buffer *out, struct kernel *self, const process *owner) {
    char path[MAX_PATH];
    size_t start = sizeof path;
    int failure = owner->folder ? path_of(path, &start, &self->state.files,
                                          self->state.open[owner->folder - 1].node)
                                : 0;
    if (!owner->folder)
        buffer_add_text(out, HOME_FOLDER);
    else if (!failure)
        ortet__buffer_add(out, path + start, sizeof path - start);
    return out->failed ? ENOMEM : failure;
}

static int name_folder(struct kernel *self, const uint64_t *args) {
    char path[MAX_PATH];
    size_t start = sizeof path;
    vnode folder;
    int failure = guest_range(caller_memory(self), args[0], args[1])
                      ? ortet__working_folder(&folder, self)
                      : EFAULT;
    if (!failure)
        failure = path_of(path, &start, &self->state.files, folder);
    size_t length = sizeof path - start;
    if (!failure)
        failure = length > args[1] ? ERANGE : copy_out(self, args[0], path + start, length);
    return failure ? failure : give(self, (int64_t)length);
}

static int swap_mask(struct kernel *self, const uint64_t *args) {
    process *me = caller_process(self);
    uint32_t before = me->umask;
    me->umask = args[0] & 0777;
    return give(self, before);
}

static int swap_cloexec(struct kernel *self, const uint64_t *args) {
    bool before = closes_on_exec(caller_process(self), args[0]);
    if ((int32_t)args[1] != -1)
        set_closes_on_exec(caller_process(self), args[0], args[1] & 1);
    return give(self, before);
}

const import ortet__unix_imports[] = {
    {"ortet", "open", "iiiii", true, true, SIGNED | ON_PATH, open_call},
    {"ortet", "path_make", "iiii", true, true, SIGNED | ON_PATH, path_make},
    {"ortet", "chdir", "iii", true, true, SIGNED | ON_PATH, change_folder},
    {"ortet", "getcwd", "ii", true, true, SIGNED | ON_PATH, name_folder},
    {"ortet", "pipe", "ii", true, true, SIGNED, ortet__pipe_import},
    {"ortet", "umask", "i", true, false, 0, swap_mask},
    {"ortet", "fd_cloexec", "ii", true, false, SIGNED | ON_DESCRIPTOR, swap_cloexec},
    {0}};
