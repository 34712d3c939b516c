#include "vfs/tree.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"

static inode *inode_in(const map_leaf *leaf) {
    return leaf ? (inode *)(void *)leaf->bytes : NULL;
}

/* Programs notice changes by their times, and a float of seconds resolves about a microsecond. */
static void touch(tree *self, inode *node) {
    self->now = time_add(self->now, MICROSECOND);
    node->modified = node->changed = self->now;
}

const inode *ortet__tree_inode(const tree *self, uint64_t number) {
    return inode_in(tree_leaf(self, number));
}

inode *ortet__tree_edit(tree *self, uint64_t number) {
    return inode_in(tree_edit_leaf(self, number));
}

/* It takes the next number. NULL for lack of memory. */
static inode *new_inode(tree *self, inode_type type, unsigned mode) {
    inode *node = ortet__tree_edit(self, self->next_number++);
    if (!node)
        return NULL;
    node->type = (uint8_t)type;
    node->mode = (uint16_t)(mode & 07777);
    touch(self, node);
    node->accessed = node->modified;
    self->used += INODE_COST;
    return node;
}

int ortet__tree_init(tree *self) {
    *self = (tree){.next_number = ROOT_INODE, .limit = UINT64_MAX};
    inode *root = new_inode(self, INODE_FOLDER, 0755);
    if (!root)
        return ENOMEM;
    root->links = 1;
    root->parent = ROOT_INODE;
    return 0;
}

uint64_t ortet__tree_lookup(const tree *self, uint64_t folder, ortet_span name) {
    return entry_number(ortet__map_find(tree_leaf(self, folder)->inner, name));
}

uint64_t ortet__tree_next(const tree *self, uint64_t folder, const ortet_span *after,
                          ortet_span *name) {
    const map_leaf *entry = ortet__map_next(tree_leaf(self, folder)->inner, after);
    if (entry)
        *name = leaf_key(entry);
    return entry_number(entry);
}

inode *ortet__tree_enter(tree *self, uint64_t folder, ortet_span name, uint64_t number) {
    map_leaf *holder = tree_edit_leaf(self, folder);
    if (!holder || ortet__map_put(&holder->inner, name, &number, sizeof number))
        return NULL;
    inode *node = ortet__tree_edit(self, number);
    if (node)
        node->parent = folder;
    return node;
}

int ortet__tree_link(tree *self, uint64_t folder, ortet_span name, uint64_t number) {
    if (!tree_has_room(self, ENTRY_COST + name.length))
        return ENOSPC;
    map_leaf *holder = tree_edit_leaf(self, folder);
    inode *node = ortet__tree_edit(self, number);
    if (!holder || !node || ortet__map_put(&holder->inner, name, &number, sizeof number))
        return ENOMEM;
    touch(self, inode_in(holder));
    self->used += ENTRY_COST + name.length;
    node->links++;
    node->parent = folder;
    node->changed = self->now;
    return 0;
}

int ortet__tree_create(uint64_t *out, tree *self, uint64_t folder, ortet_span name, inode_type type,
                       unsigned mode) {
    if (!tree_has_room(self, INODE_COST + ENTRY_COST + name.length))
        return ENOSPC;
    *out = self->next_number;
    return new_inode(self, type, mode) ? ortet__tree_link(self, folder, name, *out) : ENOMEM;
}

int ortet__tree_create_unnamed(uint64_t *out, tree *self) {
    *out = self->next_number;
    return new_inode(self, INODE_FILE, 0600) ? 0 : ENOMEM;
}

static int drop_if_unused(tree *self, uint64_t number, const inode *node) {
    if (node->links || node->opens || node->mirrors)
        return 0;
    self->used -= INODE_COST + node->size;
    return ortet__map_remove(&self->inodes, NUMBER_KEY(number)) ? 0 : ENOMEM;
}

int ortet__tree_leave(tree *self, uint64_t folder, ortet_span name) {
    map_leaf *holder = tree_edit_leaf(self, folder);
    return holder && ortet__map_remove(&holder->inner, name) ? 0 : ENOMEM;
}

int ortet__tree_unlink(tree *self, uint64_t folder, ortet_span name) {
    uint64_t number = ortet__tree_lookup(self, folder, name);
    map_leaf *holder = tree_edit_leaf(self, folder);
    inode *node = ortet__tree_edit(self, number);
    if (!holder || !node || !ortet__map_remove(&holder->inner, name))
        return ENOMEM;
    touch(self, inode_in(holder));
    self->used -= ENTRY_COST + name.length;
    node->changed = self->now;
    /* A removed folder that is still open must not lead to a parent that may go too. */
    if (--node->links == 0 && node->type == INODE_FOLDER)
        node->parent = number;
    return drop_if_unused(self, number, node);
}

int ortet__tree_open(tree *self, uint64_t number) {
    inode *node = ortet__tree_edit(self, number);
    if (!node)
        return ENOMEM;
    node->opens++;
    return 0;
}

int ortet__tree_close(tree *self, uint64_t number) {
    inode *node = ortet__tree_edit(self, number);
    if (!node)
        return ENOMEM;
    node->opens--;
    return drop_if_unused(self, number, node);
}

/* A chunk may be absent or short, and then reads as zeros. Past the file's size it holds zeros. */
size_t ortet__tree_read(const tree *self, uint64_t number, uint64_t offset, char *to,
                        size_t length) {
    const map_leaf *leaf = tree_leaf(self, number);
    const inode *node = inode_in(leaf);
    length = offset < node->size ? min_u64(length, node->size - offset) : 0;
    if (length && node->borrowed) {
        memcpy(to, node->borrowed + offset, length);
        return length;
    }
    for (size_t done = 0, piece; done < length; done += piece) {
        size_t start = (offset + done) % CHUNK_SIZE;
        piece = min_u64(CHUNK_SIZE - start, length - done);
        const map_leaf *chunk = ortet__map_at(leaf->inner, (offset + done) / CHUNK_SIZE);
        size_t stored =
            chunk && start < chunk->value_size ? min_u64(piece, chunk->value_size - start) : 0;
        if (stored)
            memcpy(to + done, chunk->bytes + start, stored);
        memset(to + done + stored, 0, piece - stored);
    }
    return length;
}

static size_t chunk_capacity(size_t needed) {
    size_t capacity = 64;
    while (capacity < needed)
        capacity *= 2;
    return capacity;
}

/* Holes are charged like data, so a size is as good as a promise of room. */
static int edit_with_size(map_leaf **out, tree *self, uint64_t number, uint64_t size) {
    uint64_t before = ortet__tree_inode(self, number)->size;
    if (size > INT64_MAX)
        return EFBIG;
    if (size > before && !tree_has_room(self, size - before))
        return ENOSPC;
    *out = tree_edit_leaf(self, number);
    if (!*out)
        return ENOMEM;
    self->used = self->used - before + size;
    inode_in(*out)->size = size;
    touch(self, inode_in(*out));
    return 0;
}

int ortet__tree_write(tree *self, uint64_t number, uint64_t offset, ortet_span data) {
    if (data.length == 0)
        return 0;
    uint64_t size = max_u64(ortet__tree_inode(self, number)->size, time_add(offset, data.length));
    map_leaf *leaf = NULL;
    int failure = edit_with_size(&leaf, self, number, size);
    for (size_t done = 0, piece; !failure && done < data.length; done += piece) {
        size_t start = (offset + done) % CHUNK_SIZE;
        piece = min_u64(CHUNK_SIZE - start, data.length - done);
        map_leaf *chunk = ortet__map_edit(&leaf->inner, NUMBER_KEY((offset + done) / CHUNK_SIZE),
                                          chunk_capacity(start + piece));
        if (!chunk)
            return ENOMEM;
        memcpy(chunk->bytes + start, data.data + done, piece);
    }
    return failure;
}

int ortet__tree_resize(tree *self, uint64_t number, uint64_t size) {
    map_leaf *leaf = NULL;
    int failure = edit_with_size(&leaf, self, number, size);
    if (failure)
        return failure;
    if (size == 0) {
        ortet__map_release(leaf->inner);
        leaf->inner = NULL;
        return 0;
    }
    ortet_span last = NUMBER_KEY((size - 1) / CHUNK_SIZE);
    for (const map_leaf *extra; (extra = ortet__map_next(leaf->inner, &last));)
        if (!ortet__map_remove(&leaf->inner, NUMBER_KEY(ortet__leaf_number(extra))))
            return ENOMEM;
    size_t kept = (size - 1) % CHUNK_SIZE + 1;
    const map_leaf *edge = ortet__map_find(leaf->inner, last);
    if (edge && edge->value_size > kept) {
        map_leaf *chunk = ortet__map_edit(&leaf->inner, last, 0);
        if (!chunk)
            return ENOMEM;
        memset(chunk->bytes + kept, 0, chunk->value_size - kept);
    }
    return 0;
}
