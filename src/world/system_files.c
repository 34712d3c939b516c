/* What a guest adds to the file tree: its own files, its links, and the devices of a shell. */
#include <errno.h>

#include "base/value.h"
#include "vfs/mounts.h"
#include "vfs/resolve.h"
#include "world/world.h"

struct executable *ortet__mounted_executable(const vfs *files, uint32_t mount_number) {
    archive *shown = vfs_mount(files, mount_number)->files;
    return shown ? (struct executable *)(void *)((char *)shown - offsetof(struct executable, files))
                 : NULL;
}

static int add_link(vfs *files, ortet_span path, ortet_span target) {
    ortet_span folder = path;
    while (folder.length && folder.data[folder.length - 1] != '/')
        folder.length--;
    vnode made;
    place at;
    int failure = ortet__vfs_make_folders(&made, files, ROOT_VNODE, folder);
    if (!failure)
        failure = ortet__vfs_resolve(&at, files, ROOT_VNODE, path, false);
    return failure ? failure : ortet__vfs_symlink(files, &at, target);
}

int ortet__add_to_devices(vfs *files, const char *name, device which) {
    tree *own = ortet__vfs_edit(files, 0);
    uint64_t folder = ortet__tree_lookup(own, ROOT_INODE, ortet_text("dev")), made = 0;
    if (!folder || ortet__tree_inode(own, folder)->type != INODE_FOLDER ||
        ortet__tree_lookup(own, folder, ortet_text(name)))
        return 0;
    uint64_t limit = own->limit;
    own->limit = UINT64_MAX;
    int failure = ortet__add_fixed(&made, own, folder, name, which);
    own->limit = limit;
    return failure;
}

/* The host is left out of this: a link is never made in one of its folders. A path that is taken,
 * or that cannot be reached, stays as it is. */
static int furnish(vfs *files, const struct executable *executable) {
    host_line *line = files->line;
    uint64_t limit = files->own.limit;
    files->line = NULL;
    files->own.limit = UINT64_MAX;
    bool failed = ortet__add_to_devices(files, "full", DEVICE_FULL) ||
                  ortet__add_to_devices(files, "fd", DEVICE_NONE);
    for (size_t i = 0; !failed && executable->links && i < value_item_count(executable->links);
         i += 2)
        failed = add_link(files, value_span(&executable->links->as.items[i]),
                          value_span(&executable->links->as.items[i + 1])) == ENOMEM;
    files->line = line;
    files->own.limit = limit;
    return failed ? ENOMEM : 0;
}

int ortet__executable_mount(world *self, struct executable *executable) {
    if (!executable->files.bytes.length)
        return 0;
    for (uint32_t i = 1; i <= vfs_mount_count(&self->files); i++)
        if (vfs_mount(&self->files, i)->files == &executable->files)
            return 0;
    int failure = ortet__vfs_mount(&self->files, executable->name, &executable->files);
    return failure || !executable->is_unix ? failure : furnish(&self->files, executable);
}
