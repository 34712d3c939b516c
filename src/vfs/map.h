/* A persistent ordered map from short byte strings to blocks of bytes: a crit-bit tree whose nodes
 * are shared by count. Copying a map is taking a reference. A change copies only the nodes on its
 * path that are shared, so a map with one owner changes in place.
 *
 * Keys of one map either have one length or hold no NUL. A change that fails for lack of memory
 * leaves the map's contents as they were. */
#ifndef ORTET_VFS_MAP_H
#define ORTET_VFS_MAP_H

#include "base/ref.h"
#include "ortet.h"

/* NULL is the empty map. */
typedef struct map_node {
    refcount refs;
    uint16_t position; /* of the bit that a branch tests */
    bool is_leaf;
} map_node;

typedef struct map_leaf {
    map_node node;
    map_node *inner; /* a map that the leaf owns */
    uint32_t value_size, key_length;
    _Alignas(8) char bytes[]; /* the value, then the key */
} map_leaf;

static inline ortet_span leaf_key(const map_leaf *leaf) {
    return (ortet_span){leaf->bytes + leaf->value_size, leaf->key_length};
}

/* NULL if `leaf` is. */
static inline const void *leaf_value(const map_leaf *leaf) {
    return leaf ? leaf->bytes : NULL;
}

static inline map_node *map_share(map_node *map) {
    if (map)
        ref_take(&map->refs);
    return map;
}

void ortet__map_release(map_node *map);

const map_leaf *ortet__map_find(const map_node *map, ortet_span key);

/* The leaf with the least key above `*key`, or the first of all if `key` is NULL. */
const map_leaf *ortet__map_next(const map_node *map, const ortet_span *key);

/* The leaf after `leaf`, or the first if that is NULL. It passes over what `map` shares with
 * `other`, in time that does not grow with that. */
const map_leaf *ortet__map_after(const map_node *map, const map_node *other, const map_leaf *leaf);

/* The map may change meanwhile, if the leaf at hand is neither removed nor copied. */
#define EACH_LEAF(name, map) EACH_UNSHARED_LEAF (name, map, NULL)
#define EACH_UNSHARED_LEAF(name, map, other) \
    for (const map_leaf *(name) = NULL; ((name) = ortet__map_after(map, other, name));)

/* The leaf for `key`, made if absent, for the caller to change until the map is next shared. Its
 * value has at least `value_size` bytes, and new bytes are zero. NULL for lack of memory. */
map_leaf *ortet__map_edit(map_node **map, ortet_span key, size_t value_size);

/* Copies in the start of the value for `key`. Returns 0 or ENOMEM. */
int ortet__map_put(map_node **map, ortet_span key, const void *value, size_t size);

/* False for lack of memory. An absent key is no failure. */
bool ortet__map_remove(map_node **map, ortet_span key);

/* A number as a key that sorts as numbers do. */
typedef struct number_key {
    uint64_t big_endian;
} number_key;
#define NUMBER_KEY(number) \
    ((ortet_span){(const char *)&(number_key){__builtin_bswap64(number)}, sizeof(number_key)})

uint64_t ortet__leaf_number(const map_leaf *leaf);

/* As ortet__map_find, but quicker, in a map that has only such keys. */
__attribute__((pure)) const map_leaf *ortet__map_at(const map_node *map, uint64_t number);

#endif
