#include "vfs/tree_state.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "vfs/names.h"

#define MOST_INODE_NUMBER (UINT64_C(1) << 62)
#define FLAW(err, text) FAIL(err, ORTET_BAD_SNAPSHOT, "its file tree is malformed: " text)

static size_t without_zeros(const map_leaf *chunk) {
    size_t length = chunk->value_size;
    while (length && !chunk->bytes[length - 1])
        length--;
    return length;
}

/* ---- Saving. */

/* An entry of a folder or a chunk of a file. With a length of 0 it is taken away. */
static void save_item(buffer *out, const map_leaf *item, size_t length) {
    buffer_add_u8(out, (uint8_t)item->key_length);
    ortet__buffer_add(out, leaf_key(item).data, item->key_length);
    buffer_add_u32(out, (uint32_t)length);
    ortet__buffer_add(out, item->bytes, length);
}

static void save_items(buffer *out, const map_leaf *leaf, const map_node *old_items) {
    EACH_UNSHARED_LEAF (item, old_items, leaf->inner)
        if (!ortet__map_find(leaf->inner, leaf_key(item)))
            save_item(out, item, 0);
    EACH_UNSHARED_LEAF (item, leaf->inner, old_items) {
        size_t length =
            inode_of(leaf)->type == INODE_FOLDER ? item->value_size : without_zeros(item);
        if (length || old_items)
            save_item(out, item, length);
    }
    buffer_add_u8(out, 0);
}

static void save_inode(buffer *out, const map_leaf *leaf, const map_node *old_items) {
    const inode *node = inode_of(leaf);
    buffer_add_u64(out, ortet__leaf_number(leaf));
    ortet__buffer_add(out, (uint8_t[]){node->type, node->device, node->fixed}, 3);
    ortet__buffer_add(out, &node->mode, sizeof node->mode);
    uint64_t numbers[] = {node->size, node->accessed, node->modified, node->changed};
    ortet__buffer_add(out, numbers, sizeof numbers);
    save_items(out, leaf, old_items);
}

void ortet__tree_save(buffer *out, const tree *now, const tree *before) {
    const map_node *earlier = before ? before->inodes : NULL;
    buffer_add_u64(out, now->next_number);
    buffer_add_u64(out, now->now);
    EACH_UNSHARED_LEAF (leaf, earlier, now->inodes)
        if (!ortet__map_find(now->inodes, leaf_key(leaf)))
            buffer_add_u64(out, ortet__leaf_number(leaf));
    buffer_add_u64(out, 0);
    EACH_UNSHARED_LEAF (leaf, now->inodes, earlier) {
        const map_leaf *old = ortet__map_find(earlier, leaf_key(leaf));
        bool is_alike = old && inode_of(old)->type == inode_of(leaf)->type;
        save_inode(out, leaf, is_alike ? old->inner : NULL);
    }
    buffer_add_u64(out, 0);
}

/* ---- Reading. */

typedef struct allowance {
    uint64_t spent, most;
} allowance;

static ortet_status charge(allowance *room, uint64_t bytes, ortet_error *err) {
    room->spent = time_add(room->spent, bytes);
    if (room->spent <= room->most && room->spent <= INT64_MAX)
        return ORTET_OK;
    return FAIL(err, ORTET_BAD_SNAPSHOT,
                "its files pass the disk limit of %s; load it with a higher limit",
                ortet__size_text(room->most).text);
}

static bool item_fits(const inode *node, ortet_span key, size_t length) {
    if (node->type == INODE_FOLDER)
        return ortet__is_name(key) && (!length || length == sizeof(uint64_t));
    if (key.length != sizeof(number_key))
        return false;
    reader in = reader_of(key);
    uint64_t index = __builtin_bswap64(reader_u64(&in));
    return !length || (length <= CHUNK_SIZE && index <= node->size / CHUNK_SIZE);
}

static ortet_status read_items(map_leaf *leaf, reader *in, allowance *room, ortet_error *err) {
    for (ortet_span key; (key = reader_take(in, reader_u8(in))).length;) {
        ortet_span value = reader_take(in, reader_u32(in));
        if (!item_fits(inode_of(leaf), key, value.length))
            return FLAW(err, "a name or a piece of a file is impossible");
        if (!ortet__map_remove(&leaf->inner, key))
            return FAIL_NOMEM(err);
        if (!value.length)
            continue;
        if (inode_of(leaf)->type == INODE_FOLDER && charge(room, ENTRY_COST + key.length, err))
            return ORTET_BAD_SNAPSHOT;
        if (ortet__map_put(&leaf->inner, key, value.data, value.length))
            return FAIL_NOMEM(err);
    }
    return ORTET_OK;
}

static bool is_possible(const inode *node) {
    if (node->mode > 07777 || node->device > DEVICE_SOCKET ||
        (node->type == INODE_DEVICE) != (node->device != DEVICE_NONE))
        return false;
    if (node->type == INODE_LINK)
        return node->size > 0 && node->size < MAX_PATH;
    if (node->type == INODE_FOLDER || node->type == INODE_DEVICE)
        return node->size == 0;
    return node->type == INODE_FILE;
}

static ortet_status read_inode(tree *self, uint64_t number, reader *in, allowance *room,
                               ortet_error *err) {
    inode node = {.type = reader_u8(in)};
    node.device = reader_u8(in);
    node.fixed = reader_u8(in);
    node.mode = (uint16_t)reader_number(in, sizeof node.mode);
    node.size = reader_u64(in);
    node.accessed = reader_u64(in);
    node.modified = reader_u64(in);
    node.changed = reader_u64(in);
    if (!is_possible(&node))
        return FLAW(err, "a file's attributes are impossible");
    if (charge(room, time_add(INODE_COST, node.size), err))
        return ORTET_BAD_SNAPSHOT;
    map_leaf *leaf = tree_edit_leaf(self, number);
    if (!leaf)
        return FAIL_NOMEM(err);
    if (inode_of(leaf)->type != node.type) {
        ortet__map_release(leaf->inner);
        leaf->inner = NULL;
    }
    memcpy(leaf->bytes, &node, sizeof node);
    return read_items(leaf, in, room, err);
}

/* ---- Working out what is not stored. */

typedef struct tally {
    uint64_t number, parent;
    uint32_t links, opens;
    const map_leaf *leaf;
    struct tally *next_folder; /* among those still to visit */
} tally;

static int compare_tally(const void *key, const void *item) {
    uint64_t number = *(const uint64_t *)key, other = ((const tally *)item)->number;
    return (number > other) - (number < other);
}

static tally *find_tally(const buffer *all, uint64_t number) {
    size_t count = all->length / sizeof(tally);
    return count ? bsearch(&number, all->data, count, sizeof(tally), compare_tally) : NULL;
}

/* A folder is entered by its one name, so the walk ends whatever the entries say. */
static ortet_status count_links(const buffer *all, allowance *room, ortet_error *err) {
    tally *waiting = find_tally(all, ROOT_INODE);
    if (!waiting || inode_of(waiting->leaf)->type != INODE_FOLDER)
        return FLAW(err, "it has no root");
    waiting->links = 1;
    while (waiting) {
        const tally *folder = waiting;
        waiting = folder->next_folder;
        EACH_LEAF (entry, folder->leaf->inner) {
            tally *target = find_tally(all, entry_number(entry));
            if (!target)
                return FLAW(err, "a name leads to no file");
            if (charge(room, ENTRY_COST + entry->key_length, err))
                return ORTET_BAD_SNAPSHOT;
            target->links++;
            target->parent = folder->number;
            if (inode_of(target->leaf)->type != INODE_FOLDER)
                continue;
            if (target->links > 1)
                return FLAW(err, "a folder has two names, or holds itself");
            target->next_folder = waiting;
            waiting = target;
        }
    }
    return ORTET_OK;
}

static bool holds_nothing_past_its_size(const map_leaf *leaf) {
    uint64_t size = inode_of(leaf)->size;
    ortet_span last = NUMBER_KEY(size / CHUNK_SIZE);
    const map_leaf *edge = ortet__map_find(leaf->inner, last);
    return !ortet__map_next(leaf->inner, &last) &&
           (!edge || without_zeros(edge) <= size % CHUNK_SIZE);
}

static ortet_status apply_tally(tree *self, const tally *counted, allowance *room,
                                ortet_error *err) {
    const inode *node = inode_of(counted->leaf);
    bool is_folder = node->type == INODE_FOLDER;
    if (counted->number >= self->next_number)
        return FLAW(err, "a file's number has yet to be given out");
    if (is_folder && !counted->links && counted->leaf->inner)
        return FLAW(err, "a folder is cut off from the root");
    if (!is_folder && !holds_nothing_past_its_size(counted->leaf))
        return FLAW(err, "a file holds more than its size");
    if (!counted->links && !counted->opens)
        return ortet__map_remove(&self->inodes, NUMBER_KEY(counted->number)) ? ORTET_OK
                                                                             : FAIL_NOMEM(err);
    if (charge(room, INODE_COST + node->size, err))
        return ORTET_BAD_SNAPSHOT;
    uint64_t parent = is_folder || !node->parent ? counted->parent : node->parent;
    if (node->links == counted->links && node->opens == counted->opens && node->parent == parent)
        return ORTET_OK;
    inode *edited = ortet__tree_edit(self, counted->number);
    if (!edited)
        return FAIL_NOMEM(err);
    edited->links = counted->links;
    edited->opens = counted->opens;
    edited->parent = parent;
    return ORTET_OK;
}

static ortet_status recount(tree *self, const uint64_t *opened, size_t count, allowance *room,
                            ortet_error *err) {
    buffer all = {0};
    EACH_LEAF (leaf, self->inodes) {
        uint64_t number = ortet__leaf_number(leaf);
        ortet__buffer_add(&all, &(tally){.number = number, .parent = number, .leaf = leaf},
                          sizeof(tally));
    }
    ortet_status status = all.failed ? FAIL_NOMEM(err) : count_links(&all, room, err);
    for (size_t i = 0; i < count && !status; i++) {
        tally *held = find_tally(&all, opened[i]);
        if (held)
            held->opens++;
        else
            status = FLAW(err, "an open file does not exist");
    }
    for (size_t i = 0; i < ITEM_COUNT(tally, &all) && !status; i++)
        status = apply_tally(self, ITEM_AT(tally, &all, i), room, err);
    ortet__buffer_free(&all);
    self->used = room->spent;
    return status;
}

ortet_status ortet__tree_restore(tree *self, reader *in, const uint64_t *opened, size_t count,
                                 uint64_t most_bytes, ortet_error *err) {
    self->next_number = reader_u64(in);
    self->now = reader_u64(in);
    if (self->next_number > MOST_INODE_NUMBER)
        return FLAW(err, "its numbers have run out");
    for (uint64_t number; (number = reader_u64(in));)
        if (!ortet__map_remove(&self->inodes, NUMBER_KEY(number)))
            return FAIL_NOMEM(err);
    allowance room = {.most = most_bytes};
    for (uint64_t number; (number = reader_u64(in));) {
        ortet_status status = read_inode(self, number, in, &room, err);
        if (status)
            return status;
    }
    if (in->failed)
        return FLAW(err, "it is cut short");
    return recount(self, opened, count, &(allowance){.most = most_bytes}, err);
}

/* ---- One file's contents. */

static map_node *chunks_in(const tree *earlier, uint64_t number) {
    const map_leaf *leaf = tree_leaf(earlier, number);
    return leaf && inode_of(leaf)->type == INODE_FILE && !inode_of(leaf)->mirrors ? leaf->inner
                                                                                  : NULL;
}

void ortet__contents_save(buffer *out, const tree *now, const tree *earlier, uint64_t number) {
    save_items(out, tree_leaf(now, number), chunks_in(earlier, number));
}

int ortet__contents_restore(tree *self, const tree *earlier, uint64_t number, reader *in) {
    map_leaf *leaf = tree_edit_leaf(self, number);
    if (!leaf)
        return ENOMEM;
    leaf->inner = map_share(chunks_in(earlier, number));
    ortet_status status = read_items(leaf, in, NULL, NULL);
    if (status == ORTET_NOMEM)
        return ENOMEM;
    return status || in->failed || !holds_nothing_past_its_size(leaf) ? EINVAL : 0;
}
