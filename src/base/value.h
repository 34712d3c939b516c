/* Values, and their wire form (guests/abi.h). */
#ifndef ORTET_BASE_VALUE_H
#define ORTET_BASE_VALUE_H

#include "abi.h"
#include "base/buffer.h"
#include "base/ref.h"

/* A string that is also a number, so that the keywords for both apply. Only a check against a
 * schema sees one; see schema/numeral.h. */
#define VALUE_NUMERAL ((ortet_type)(ORTET_MAP + 1))

extern const ortet_value ortet__none;

static inline ortet_span value_span(const ortet_value *value) {
    return (ortet_span){value->length ? value->as.data : "", value->length};
}

static inline ortet_value value_of_span(ortet_type type, ortet_span span) {
    return (ortet_value){.type = type, .length = (uint32_t)span.length, .as.data = span.data};
}

static inline bool value_has_items(const ortet_value *value) {
    return value->type == ORTET_LIST || value->type == ORTET_MAP;
}

static inline size_t value_item_count(const ortet_value *value) {
    if (!value_has_items(value))
        return 0;
    return (size_t)value->length * (value->type == ORTET_MAP ? 2 : 1);
}

static inline bool value_is_list_of_strings(const ortet_value *list) {
    for (size_t i = 0; list->type == ORTET_LIST && i < list->length; i++)
        if (list->as.items[i].type != ORTET_STRING)
            return false;
    return list->type == ORTET_LIST;
}

/* `list` is NULL or a list of strings. */
static inline bool value_lists(const ortet_value *list, ortet_span text) {
    for (size_t i = 0; list && i < list->length; i++)
        if (!ortet__span_compare(value_span(&list->as.items[i]), text))
            return true;
    return false;
}

/* The value under `key`, if it has that type. */
static inline const ortet_value *value_field(const ortet_value *map, const char *key,
                                             ortet_type type) {
    const ortet_value *found = ortet_value_get(map, key);
    return found && found->type == type ? found : NULL;
}

/* The string under `key`, or an empty span. */
static inline ortet_span value_text(const ortet_value *map, const char *key) {
    const ortet_value *found = value_field(map, key, ORTET_STRING);
    return found ? value_span(found) : (ortet_span){"", 0};
}

/* Visits a value and all that it holds in document order, without recursion. */
typedef struct value_walk {
    const ortet_value *root;
    const ortet_value *value;  /* the one now visited */
    const ortet_value *parent; /* NULL for the root */
    size_t index;              /* among the parent's items */
    bool leaving;              /* a list or map is visited again after its items */
    bool too_deep;
    uint32_t depth;
    struct {
        const ortet_value *value;
        size_t next;
    } open[ORTET_WIRE_MAX_DEPTH];
} value_walk;

void ortet__walk_start(value_walk *walk, const ortet_value *root);
bool ortet__walk_next(value_walk *walk);

/* Writers. A list or map is its head and then its items. */
void ortet__wire_head(buffer *out, enum ortet_wire_tag tag, size_t count);
void ortet__wire_span(buffer *out, enum ortet_wire_tag tag, ortet_span span);
void ortet__wire_string(buffer *out, const char *text);
void ortet__wire_int(buffer *out, int64_t value);

/* A string of `text` as ortet__add_repaired gives it. */
void ortet__wire_repaired(buffer *out, ortet_span text);

/* Writes a caller's value, refusing one that is malformed or too large. `what` names it. */
ortet_status ortet__wire_value(buffer *out, const ortet_value *value, const char *what,
                               ortet_error *err);

/* Reads one whole message, which may be hostile, into one block that shares nothing with it. */
ortet_status ortet__wire_read(ortet_value **out, ortet_span message, ortet_error *err);

/* The same, but its strings and bytes stay in `message`, which must outlive it. */
ortet_status ortet__wire_view(ortet_value **out, ortet_span message, ortet_error *err);

/* As ortet__wire_read, for a message that was just written, which is then freed. */
ortet_status ortet__wire_finish(ortet_value **out, buffer *message, ortet_error *err);

ortet_status ortet__value_copy(ortet_value **out, const ortet_value *value, const char *what,
                               ortet_error *err);

typedef struct shared_value {
    refcount refs;
    ortet_value *value;
} shared_value;

/* Takes `value`, even if it fails for lack of memory. */
shared_value *ortet__shared_value(ortet_value *value);
void ortet__shared_value_release(shared_value *self);

/* Refuses a value in which any map has a key twice. */
ortet_status ortet__value_check_keys(const ortet_value *value, ortet_error *err);

#endif
