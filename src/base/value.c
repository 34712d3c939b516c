#include "base/value.h"

#include <stdlib.h>

#include "base/text.h"

const ortet_value ortet__none = {.type = ORTET_NONE};

ortet_value ortet_string(const char *text) {
    return value_of_span(ORTET_STRING, ortet_text(text));
}

const ortet_value *ortet_value_get(const ortet_value *map, const char *key) {
    if (!map || map->type != ORTET_MAP || !key)
        return NULL;
    for (size_t i = 0; i < map->length; i++) {
        const ortet_value *pair = &map->as.items[2 * i];
        if (pair->type == ORTET_STRING && span_equals(value_span(pair), key))
            return pair + 1;
    }
    return NULL;
}

void ortet_value_free(ortet_value *value) {
    free(value);
}

shared_value *ortet__shared_value(ortet_value *value) {
    shared_value *self = malloc(sizeof *self);
    if (self)
        *self = (shared_value){1, value};
    else
        free(value);
    return self;
}

void ortet__shared_value_release(shared_value *self) {
    if (self && ref_drop(&self->refs)) {
        free(self->value);
        free(self);
    }
}

void ortet__walk_start(value_walk *walk, const ortet_value *root) {
    walk->root = root;
    walk->value = walk->parent = NULL;
    walk->index = 0;
    walk->depth = 0;
    walk->leaving = walk->too_deep = false;
}

bool ortet__walk_next(value_walk *walk) {
    if (!walk->value) {
        walk->value = walk->root;
        return true;
    }
    if (!walk->leaving && value_has_items(walk->value)) {
        walk->too_deep = walk->depth == ORTET_WIRE_MAX_DEPTH;
        if (walk->too_deep)
            return false;
        walk->open[walk->depth].value = walk->value;
        walk->open[walk->depth++].next = 0;
    }
    if (walk->depth == 0)
        return false;
    const ortet_value *inner = walk->open[walk->depth - 1].value;
    size_t index = walk->open[walk->depth - 1].next++;
    walk->leaving = index == value_item_count(inner);
    if (walk->leaving) {
        walk->value = inner;
        walk->depth--;
    } else {
        walk->value = &inner->as.items[index];
        walk->parent = inner;
        walk->index = index;
    }
    return true;
}

static ortet_span key_bytes(const ortet_value *key) {
    switch (key->type) {
    case ORTET_NONE:
        return (ortet_span){"", 0};
    case ORTET_BOOL:
        return (ortet_span){"1", key->as.boolean};
    case ORTET_INT:
    case ORTET_FLOAT:
        return (ortet_span){(const char *)&key->as, sizeof key->as.integer};
    default:
        return value_span(key);
    }
}

static int compare_keys(const void *left, const void *right) {
    const ortet_value *a = left, *b = right;
    if (a->type != b->type)
        return a->type < b->type ? -1 : 1;
    return ortet__span_compare(key_bytes(a), key_bytes(b));
}

static ortet_status check_map(const ortet_value *map, buffer *scratch, ortet_error *err) {
    ortet__buffer_cut(scratch, 0);
    ortet_value *keys = (void *)ortet__buffer_extend(scratch, map->length * sizeof *keys);
    if (!keys)
        return FAIL_NOMEM(err);
    for (size_t i = 0; i < map->length; i++)
        keys[i] = map->as.items[2 * i];
    qsort(keys, map->length, sizeof *keys, compare_keys);
    for (size_t i = 1; i < map->length; i++) {
        if (compare_keys(&keys[i - 1], &keys[i]))
            continue;
        if (keys[i].type != ORTET_STRING)
            return FAIL(err, ORTET_INVALID, "a map has one key twice");
        ortet_span name = ortet__utf8_cut(value_span(&keys[i]), 80);
        return FAIL(err, ORTET_INVALID, "the key \"%.*s\" appears twice", (int)name.length,
                    name.data);
    }
    return ORTET_OK;
}

ortet_status ortet__value_check_keys(const ortet_value *value, ortet_error *err) {
    ortet_status status = ORTET_OK;
    buffer scratch = {0};
    value_walk walk;
    for (ortet__walk_start(&walk, value); !status && ortet__walk_next(&walk);)
        if (!walk.leaving && walk.value->type == ORTET_MAP && walk.value->length > 1)
            status = check_map(walk.value, &scratch, err);
    ortet__buffer_free(&scratch);
    return status;
}
