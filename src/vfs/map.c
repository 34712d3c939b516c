#include "vfs/map.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

typedef struct branch {
    map_node node;
    map_node *child[2];
} branch;

enum { SAME_KEY = 0x10000 };

static unsigned byte_at(ortet_span key, size_t index) {
    return index < key.length ? (uint8_t)key.data[index] : 0;
}

static unsigned bit_at(ortet_span key, unsigned position) {
    return byte_at(key, position / 8) >> (7 - position % 8) & 1;
}

static unsigned first_difference(ortet_span a, ortet_span b) {
    unsigned i = 0;
    while (i + 8 <= a.length && i + 8 <= b.length && !memcmp(a.data + i, b.data + i, 8))
        i += 8;
    for (; i < a.length || i < b.length; i++) {
        unsigned different = byte_at(a, i) ^ byte_at(b, i);
        if (different)
            return i * 8 + (unsigned)__builtin_clz(different) - 24;
    }
    return SAME_KEY;
}

static const map_node *child_of(const map_node *node, unsigned side) {
    return ((const branch *)node)->child[side];
}

static map_node **link_toward(map_node *node, ortet_span key) {
    return &((branch *)node)->child[bit_at(key, node->position)];
}

/* The only leaf that can hold `key`. */
static const map_leaf *closest(const map_node *node, ortet_span key) {
    while (node && !node->is_leaf)
        node = child_of(node, bit_at(key, node->position));
    return (const map_leaf *)node;
}

void ortet__map_release(map_node *map) {
    /* A dead branch waits on this list, through its first link, until its second is released. */
    branch *waiting = NULL;
    while (map || waiting) {
        map_node *dead = NULL;
        if (!map) {
            dead = &waiting->node;
            map = waiting->child[1];
            waiting = (branch *)waiting->child[0];
        } else if (!ref_drop(&map->refs)) {
            map = NULL;
        } else if (map->is_leaf) {
            dead = map;
            map = ((map_leaf *)map)->inner;
        } else {
            branch *fork = (branch *)map;
            map = fork->child[0];
            fork->child[0] = (map_node *)waiting;
            waiting = fork;
        }
        free(dead);
    }
}

const map_leaf *ortet__map_find(const map_node *map, ortet_span key) {
    const map_leaf *leaf = closest(map, key);
    return leaf && !ortet__span_compare(leaf_key(leaf), key) ? leaf : NULL;
}

const map_leaf *ortet__map_at(const map_node *map, uint64_t number) {
    while (map && !map->is_leaf)
        map = child_of(map, (unsigned)(number << map->position % 64 >> 63));
    const map_leaf *leaf = (const map_leaf *)map;
    return leaf && ortet__leaf_number(leaf) == number ? leaf : NULL;
}

const map_leaf *ortet__map_next(const map_node *map, const ortet_span *key) {
    const map_node *node = map;
    if (map && key) {
        unsigned position = first_difference(leaf_key(closest(map, *key)), *key);
        const map_node *later = NULL;
        while (!node->is_leaf && node->position < position) {
            unsigned side = bit_at(*key, node->position);
            later = side ? later : child_of(node, 1);
            node = child_of(node, side);
        }
        /* All of `node` lies on one side of the key. */
        if (position == SAME_KEY || bit_at(*key, position))
            node = later;
    }
    while (node && !node->is_leaf)
        node = child_of(node, 0);
    return (const map_leaf *)node;
}

/* The highest node on the way to `key` that both maps have, or NULL. */
static const map_node *shared_above(const map_node *mine, const map_node *theirs, ortet_span key) {
    while (theirs && mine != theirs && !(mine->is_leaf && theirs->is_leaf)) {
        bool mine_first = theirs->is_leaf || (!mine->is_leaf && mine->position < theirs->position);
        const map_node **higher = mine_first ? &mine : &theirs;
        *higher = child_of(*higher, bit_at(key, (*higher)->position));
    }
    return mine == theirs ? mine : NULL;
}

static const map_leaf *next_leaf(const map_node *map, const map_leaf *leaf) {
    ortet_span key = leaf_key(leaf);
    return ortet__map_next(map, &key);
}

const map_leaf *ortet__map_after(const map_node *map, const map_node *other, const map_leaf *leaf) {
    leaf = leaf ? next_leaf(map, leaf) : ortet__map_next(map, NULL);
    for (const map_node *shared; leaf && (shared = shared_above(map, other, leaf_key(leaf)));) {
        while (!shared->is_leaf)
            shared = child_of(shared, 1);
        leaf = next_leaf(map, (const map_leaf *)shared);
    }
    return leaf;
}

static branch *new_branch(unsigned position, map_node *left, map_node *right) {
    branch *fork = malloc(sizeof *fork);
    if (fork)
        *fork = (branch){{1, (uint16_t)position, false}, {left, right}};
    return fork;
}

static map_leaf *new_leaf(ortet_span key, size_t value_size, const map_leaf *old) {
    map_leaf *leaf = malloc(sizeof *leaf + value_size + key.length);
    if (!leaf)
        return NULL;
    *leaf = (map_leaf){{1, 0, true},
                       old ? map_share(old->inner) : NULL,
                       (uint32_t)value_size,
                       (uint32_t)key.length};
    size_t kept = old ? old->value_size : 0;
    if (old)
        memcpy(leaf->bytes, old->bytes, kept);
    memset(leaf->bytes + kept, 0, value_size - kept);
    memcpy(leaf->bytes + value_size, key.data, key.length);
    return leaf;
}

static bool own_branch(map_node **link) {
    branch *shared = (branch *)*link;
    if (ref_is_sole(&shared->node.refs))
        return true;
    branch *copy = new_branch(shared->node.position, shared->child[0], shared->child[1]);
    if (!copy)
        return false;
    ref_take(&copy->child[0]->refs);
    ref_take(&copy->child[1]->refs);
    ortet__map_release(*link);
    *link = &copy->node;
    return true;
}

static map_leaf *own_leaf(map_node **link, size_t value_size) {
    map_leaf *old = (map_leaf *)*link;
    if (value_size < old->value_size)
        value_size = old->value_size;
    if (value_size == old->value_size && ref_is_sole(&old->node.refs))
        return old;
    map_leaf *copy = new_leaf(leaf_key(old), value_size, old);
    if (copy) {
        ortet__map_release(*link);
        *link = &copy->node;
    }
    return copy;
}

map_leaf *ortet__map_edit(map_node **map, ortet_span key, size_t value_size) {
    if (!*map) {
        map_leaf *first = new_leaf(key, value_size, NULL);
        *map = (map_node *)first;
        return first;
    }
    map_node **link = map;
    while (!(*link)->is_leaf && ref_is_sole(&(*link)->refs))
        link = link_toward(*link, key);
    unsigned position = first_difference(leaf_key(closest(*link, key)), key);
    /* A key that is there needs no second walk over what is already this map's own. */
    link = position == SAME_KEY ? link : map;
    for (; !(*link)->is_leaf && (*link)->position < position; link = link_toward(*link, key))
        if (!own_branch(link))
            return NULL;
    if (position == SAME_KEY)
        return own_leaf(link, value_size);
    map_leaf *leaf = new_leaf(key, value_size, NULL);
    branch *fork = leaf ? new_branch(position, *link, *link) : NULL;
    if (!fork) {
        free(leaf);
        return NULL;
    }
    fork->child[bit_at(key, position)] = &leaf->node;
    *link = &fork->node;
    return leaf;
}

int ortet__map_put(map_node **map, ortet_span key, const void *value, size_t size) {
    map_leaf *leaf = ortet__map_edit(map, key, size);
    if (leaf)
        memcpy(leaf->bytes, value, size);
    return leaf ? 0 : ENOMEM;
}

bool ortet__map_remove(map_node **map, ortet_span key) {
    if (!*map || !ortet__map_find(*map, key))
        return true;
    map_node **link = map, **parent = NULL;
    for (; !(*link)->is_leaf; link = link_toward(*link, key)) {
        if (!own_branch(link))
            return false;
        parent = link;
    }
    ortet__map_release(*link);
    *link = NULL;
    if (parent) {
        branch *fork = (branch *)*parent;
        *parent = fork->child[0] ? fork->child[0] : fork->child[1];
        free(fork);
    }
    return true;
}

uint64_t ortet__leaf_number(const map_leaf *leaf) {
    number_key key;
    memcpy(&key, leaf_key(leaf).data, sizeof key);
    return __builtin_bswap64(key.big_endian);
}
