/* A table is a u32 count of mounts. A string is a u32 length and its bytes. Each mount has
 *
 *   u8 kind, u8 1 if it is mounted, string guest path
 *
 * and, unless it is a guest's archive, goes on with
 *
 *   u64 next inode number, u64 clock, the root's attributes
 *   claims:  u8 1, string path, u8 type, u64 size, u64 modified; and at last u8 0
 *   nodes:   u64 number, u64 folder, string name and, unless that number has come before,
 *            attributes and the contents of a file or link that is no mirror; and at last u64 0
 *
 * In a difference, a file's contents are items as in tree_state.h.
 *
 * A folder comes before its entries. Folder 0 holds what is open but has no name. Attributes are
 * u8 type, u8 1 for a mirror, u32 mode, and u64 size, identity, accessed, modified and changed. */
#include "vfs/mount_state.h"

#include <errno.h>

#include "base/clock.h"
#include "vfs/contents.h"
#include "vfs/private.h"
#include "vfs/tree_state.h"

#define MOST_NUMBER (UINT64_C(1) << 52)

static void write_string(buffer *out, ortet_span text) {
    buffer_add_u32(out, (uint32_t)text.length);
    ortet__buffer_add(out, text.data, text.length);
}

static ortet_span read_string(reader *in) {
    return reader_take(in, reader_u32(in));
}

static void write_attributes(buffer *out, const inode *file) {
    buffer_add_u8(out, file->type);
    buffer_add_u8(out, file->mirrors);
    buffer_add_u32(out, file->mode);
    uint64_t numbers[] = {file->size, file->identity, file->accessed, file->modified,
                          file->changed};
    ortet__buffer_add(out, numbers, sizeof numbers);
}

/* What the contents in a mount are differences from; NULL if they are whole. */
static const tree *earlier_view(const vfs *before, uint32_t number) {
    static const tree nothing = {0};
    if (!before)
        return NULL;
    return number <= vfs_mount_count(before) ? &vfs_mount(before, number)->view : &nothing;
}

static bool is_difference(const inode *file, const tree *earlier) {
    return earlier && file->type == INODE_FILE && !file->mirrors;
}

typedef struct writing {
    buffer *out;
    const tree *view, *earlier;
    buffer folders;   /* whose entries are still to write */
    map_node *linked; /* the files with several names that have been written */
} writing;

static void write_node(writing *self, uint64_t number, uint64_t folder, ortet_span name) {
    const inode *file = ortet__tree_inode(self->view, number);
    buffer_add_u64(self->out, number);
    buffer_add_u64(self->out, folder);
    write_string(self->out, name);
    if (ortet__map_find(self->linked, NUMBER_KEY(number)))
        return;
    if (file->links > 1 && !ortet__map_edit(&self->linked, NUMBER_KEY(number), 0))
        self->out->failed = true;
    write_attributes(self->out, file);
    if (is_difference(file, self->earlier)) {
        ortet__contents_save(self->out, self->view, self->earlier, number);
        return;
    }
    char *to = file->mirrors ? NULL : ortet__buffer_extend(self->out, file->size);
    if (to)
        (void)ortet__tree_read(self->view, number, 0, to, file->size);
    if (file->type == INODE_FOLDER)
        buffer_add_u64(&self->folders, number);
}

static void write_nodes(buffer *out, const tree *view, const tree *earlier) {
    writing self = {.out = out, .view = view, .earlier = earlier};
    buffer_add_u64(&self.folders, ROOT_INODE);
    for (size_t i = 0; i < ITEM_COUNT(uint64_t, &self.folders); i++) {
        uint64_t folder = *ITEM_AT(uint64_t, &self.folders, i);
        EACH_LEAF (entry, tree_leaf(view, folder)->inner)
            write_node(&self, entry_number(entry), folder, leaf_key(entry));
    }
    EACH_LEAF (leaf, view->inodes)
        if (!inode_of(leaf)->links)
            write_node(&self, ortet__leaf_number(leaf), 0, ortet_text(""));
    buffer_add_u64(out, 0);
    out->failed |= FREE_BUFFERS(&self.folders);
    ortet__map_release(self.linked);
}

static void write_claims(buffer *out, const map_node *claims) {
    EACH_LEAF (leaf, claims) {
        const claim *original = leaf_value(leaf);
        buffer_add_u8(out, 1);
        write_string(out, leaf_key(leaf));
        buffer_add_u8(out, (uint8_t)original->type);
        buffer_add_u64(out, original->size);
        buffer_add_u64(out, original->modified);
    }
    buffer_add_u8(out, 0);
}

bool ortet__mounts_hold_changes(const vfs *files) {
    for (uint32_t i = 1; i <= vfs_mount_count(files); i++)
        if (vfs_mount(files, i)->claims || vfs_mount(files, i)->view.used > INODE_COST)
            return true;
    return false;
}

void ortet__mounts_write(buffer *out, const vfs *files, const vfs *before) {
    buffer_add_u32(out, vfs_mount_count(files));
    for (uint32_t i = 1; i <= vfs_mount_count(files); i++) {
        const mount *each = vfs_mount(files, i);
        buffer_add_u8(out, (uint8_t)each->kind);
        buffer_add_u8(out, each->covers != 0);
        write_string(out, ortet_text(each->path));
        if (each->kind == MOUNT_ARCHIVE)
            continue;
        buffer_add_u64(out, each->view.next_number);
        /* A view's clock catches up at any edit, such as holding a file again after a load. */
        buffer_add_u64(out, max_u64(each->view.now, files->own.now));
        write_attributes(out, ortet__tree_inode(&each->view, ROOT_INODE));
        write_claims(out, each->claims);
        write_nodes(out, &each->view, earlier_view(before, i));
    }
}

/* ---- Reading. Each node is checked against those before it, so the view is always whole. */

typedef struct reading {
    vfs *files;
    const vfs *before;
    reader *in;
    uint32_t number; /* of the mount */
    mount *home;
    uint64_t mirror_bytes;
} reading;

static bool read_attributes(inode *out, reader *in) {
    *out = (inode){.type = reader_u8(in)};
    uint8_t mirrors = reader_u8(in);
    uint32_t mode = reader_u32(in);
    out->mirrors = mirrors;
    out->mode = (uint16_t)mode;
    out->size = reader_u64(in);
    out->identity = reader_u64(in);
    out->accessed = reader_u64(in);
    out->modified = reader_u64(in);
    out->changed = reader_u64(in);
    return !in->failed && out->type >= INODE_FILE && out->type <= INODE_LINK && mirrors <= 1 &&
           mode <= 07777 && out->size <= (out->type == INODE_FOLDER ? 0 : INT64_MAX);
}

static int read_claims(reading *self) {
    int failure = 0;
    while (!failure && reader_u8(self->in)) {
        ortet_span path = read_string(self->in);
        claim original = {.type = reader_u8(self->in)};
        original.size = reader_u64(self->in);
        original.modified = reader_u64(self->in);
        if (self->home->kind != MOUNT_OVERLAY || !self->home->covers ||
            !ortet__is_clean_path(path) || original.type > INODE_LINK)
            return EINVAL;
        failure = ortet__claim_add(self->home, path, original);
    }
    return failure;
}

static int read_contents(reading *self, uint64_t number, const inode *stored) {
    tree *view = &self->home->view;
    if (!tree_has_room(view, INODE_COST))
        return ENOSPC;
    view->used += INODE_COST;
    const tree *earlier = earlier_view(self->before, self->number);
    if (is_difference(stored, earlier)) {
        int failure = ortet__tree_resize(view, number, stored->size);
        return failure ? failure : ortet__contents_restore(view, earlier, number, self->in);
    }
    ortet_span contents = reader_take(self->in, stored->size);
    if (self->in->failed ||
        (stored->type == INODE_LINK && (!contents.length || contents.length >= MAX_PATH ||
                                        memchr(contents.data, 0, contents.length))))
        return EINVAL;
    return ortet__tree_write(view, number, 0, contents);
}

static int add_inode(reading *self, uint64_t number, inode stored) {
    inode *file = ortet__tree_edit(&self->home->view, number);
    if (!file || (stored.mirrors && !ortet__map_edit(&self->home->paths, NUMBER_KEY(number), 1)))
        return ENOMEM;
    file->type = stored.type;
    int failure = stored.mirrors ? 0 : read_contents(self, number, &stored);
    /* The attributes come last, since writing dates a file anew. */
    stored.parent = number;
    *file = stored;
    return failure;
}

static int add_name(reading *self, uint64_t number, uint64_t folder, ortet_span name) {
    tree *view = &self->home->view;
    const inode *holder = ortet__tree_inode(view, folder);
    bool mirrors = ortet__tree_inode(view, number)->mirrors;
    if (!holder || holder->type != INODE_FOLDER || !holder->links || !ortet__is_name(name) ||
        ortet__tree_lookup(view, folder, name) || (mirrors && !holder->mirrors))
        return EINVAL;
    mount_path path;
    if (holder->mirrors &&
        (ortet__mirror_child_path(&path, self->files, (vnode){self->number, folder}, name) ||
         (!mirrors && !ortet__claim_find(self->home, path.text))))
        return EINVAL;
    if (mirrors) {
        self->mirror_bytes += strlen(path.text);
        return ortet__mirror_enter(self->home, folder, path.text, number);
    }
    if (!tree_has_room(view, ENTRY_COST + name.length))
        return ENOSPC;
    view->used += ENTRY_COST + name.length;
    inode *file = ortet__tree_enter(view, folder, name, number);
    if (file)
        file->links++;
    return file ? 0 : ENOMEM;
}

static int read_node(reading *self, uint64_t number) {
    uint64_t folder = reader_u64(self->in);
    ortet_span name = read_string(self->in);
    const inode *known = ortet__tree_inode(&self->home->view, number);
    inode stored = {0};
    if (known && (known->mirrors || known->type == INODE_FOLDER || !known->links || !folder))
        return EINVAL;
    if (!known && (number >= self->home->view.next_number || !read_attributes(&stored, self->in)))
        return EINVAL;
    self->mirror_bytes += stored.mirrors ? INODE_COST : 0;
    if (self->mirror_bytes > MOST_MIRROR_BYTES)
        return ENOSPC;
    int failure = known ? 0 : add_inode(self, number, stored);
    return failure || !folder ? failure : add_name(self, number, folder, name);
}

static int read_view(reading *self) {
    tree *view = &self->home->view;
    view->next_number = reader_u64(self->in);
    uint64_t now = reader_u64(self->in);
    inode root;
    if (!read_attributes(&root, self->in) || root.type != INODE_FOLDER || !root.mirrors ||
        view->next_number <= ROOT_INODE || view->next_number >= MOST_NUMBER)
        return EINVAL;
    root.links = 1;
    root.parent = ROOT_INODE;
    int failure = ortet__map_put(&view->inodes, NUMBER_KEY(ROOT_INODE), &root, sizeof root);
    if (!failure)
        failure = read_claims(self);
    for (uint64_t number; !failure && (number = reader_u64(self->in));)
        failure = read_node(self, number);
    view->now = now;
    self->home->cached = 0;
    return failure;
}

/* A guest that starts again makes its folder anew. */
static int remove_cover(tree *own, uint64_t number, const char *guest_name) {
    ortet_span first;
    if (ortet__tree_next(own, number, NULL, &first))
        return 0;
    return ortet__tree_unlink(own, ortet__tree_inode(own, number)->parent, ortet_text(guest_name));
}

static int read_mount(reading *self, archive_finder *find, void *user) {
    uint8_t kind = reader_u8(self->in), is_mounted = reader_u8(self->in);
    ortet_span text = read_string(self->in);
    char path[MAX_MOUNT_PATH] = {0};
    if (kind < MOUNT_ARCHIVE || kind > MOUNT_OVERLAY || is_mounted > 1 || text.length < 2 ||
        text.length >= sizeof path || text.data[0] != '/' ||
        !ortet__is_clean_path((ortet_span){text.data + 1, text.length - 1}))
        return EINVAL;
    memcpy(path, text.data, text.length);
    const char *guest_name = kind == MOUNT_ARCHIVE ? ortet__path_below(path, "/opt") : NULL;
    if (kind == MOUNT_ARCHIVE && (!guest_name || strchr(guest_name, '/') || !is_mounted))
        return EINVAL;
    uint64_t covers = 0;
    if (is_mounted && (ortet__vfs_mount_at(self->files, path) ||
                       ortet__mount_point(&covers, self->files, path, false)))
        return EINVAL;
    if (guest_name && !find)
        return remove_cover(&self->files->own, covers, guest_name);
    archive *contents = guest_name ? find(guest_name, user) : NULL;
    if (guest_name && !contents)
        return EINVAL;
    self->home = ortet__mount_start(self->files, ++self->number, path, kind, covers);
    if (!self->home)
        return ENOMEM;
    self->home->files = contents;
    return guest_name ? 0 : read_view(self);
}

/* Finding a name in a host's folder can lead only to another mount that the host serves. */
static bool hides_archive(const vfs *files) {
    for (uint32_t outer = 1; outer <= vfs_mount_count(files); outer++)
        for (uint32_t i = 1; i <= vfs_mount_count(files); i++)
            if (vfs_mount(files, i)->kind == MOUNT_ARCHIVE && ortet__inner_mount(files, outer, i))
                return true;
    return false;
}

int ortet__mounts_read(vfs *files, reader *in, const vfs *before, archive_finder *find,
                       void *user) {
    reading self = {.files = files, .before = before, .in = in};
    uint32_t count = reader_u32(in);
    int failure = count > MAX_MOUNTS ? EINVAL : 0;
    for (; !failure && count; count--)
        failure = read_mount(&self, find, user);
    return !failure && (in->failed || hides_archive(files)) ? EINVAL : failure;
}

int ortet__mounts_reopen(vfs *files, vnode node) {
    if (!node.mount || node.mount > vfs_mount_count(files))
        return EINVAL;
    archive *contents = vfs_mount(files, node.mount)->files;
    ortet_status status = contents ? ortet__archive_index(contents, NULL) : ORTET_OK;
    if (status)
        return status == ORTET_NOMEM ? ENOMEM : EINVAL;
    return vfs_inode(files, node) ? ortet__vfs_hold(files, node) : EINVAL;
}
