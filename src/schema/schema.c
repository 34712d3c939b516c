/* The keywords, and questions about a compiled schema. */
#include "schema/schema.h"

#include <stdlib.h>

#include "base/wording.h"

const keyword_info ortet__keywords[KEY_COUNT] = {
    [KEY_TYPE] = {"type", 0, NULL, NULL},
    [KEY_ENUM] = {"enum", 0, "be one of ", ""},
    [KEY_CONST] = {"const", 0, "be ", ""},
    [KEY_MINIMUM] = {"minimum", KIND_NUMBER, "be at least ", ""},
    [KEY_EXCLUSIVE_MINIMUM] = {"exclusiveMinimum", KIND_NUMBER, "be more than ", ""},
    [KEY_MAXIMUM] = {"maximum", KIND_NUMBER, "be at most ", ""},
    [KEY_EXCLUSIVE_MAXIMUM] = {"exclusiveMaximum", KIND_NUMBER, "be less than ", ""},
    [KEY_MULTIPLE_OF] = {"multipleOf", KIND_NUMBER, "be a multiple of ", ""},
    [KEY_MIN_LENGTH] = {"minLength", KIND_TEXT, "have a length of at least ", ""},
    [KEY_MAX_LENGTH] = {"maxLength", KIND_TEXT, "have a length of at most ", ""},
    [KEY_PATTERN] = {"pattern", KIND_TEXT, "match the pattern ", ""},
    [KEY_CONTENT_ENCODING] = {"contentEncoding", KIND_TEXT, "be bytes, or text in ", ""},
    [KEY_MIN_ITEMS] = {"minItems", KIND_ARRAY, "have ", " or more items"},
    [KEY_MAX_ITEMS] = {"maxItems", KIND_ARRAY, "have ", " or fewer items"},
    [KEY_UNIQUE_ITEMS] = {"uniqueItems", KIND_ARRAY, "have no item twice", NULL},
    [KEY_MIN_CONTAINS] = {"minContains", KIND_ARRAY, "have ", " or more items that fit "},
    [KEY_MAX_CONTAINS] = {"maxContains", KIND_ARRAY, "have ", " or fewer items that fit "},
    [KEY_MIN_PROPERTIES] = {"minProperties", KIND_OBJECT, "have ", " or more keys"},
    [KEY_MAX_PROPERTIES] = {"maxProperties", KIND_OBJECT, "have ", " or fewer keys"},
    [KEY_REQUIRED] = {"required", KIND_OBJECT, "have the keys ", ""},
    [KEY_DEPENDENT_REQUIRED] = {"dependentRequired", KIND_OBJECT, NULL, NULL},
    [KEY_ITEMS] = {"items", KIND_ARRAY, NULL, NULL},
    [KEY_PREFIX_ITEMS] = {"prefixItems", KIND_ARRAY, NULL, NULL},
    [KEY_ADDITIONAL_ITEMS] = {"additionalItems", KIND_ARRAY, NULL, NULL},
    [KEY_CONTAINS] = {"contains", KIND_ARRAY, "have an item that fits ", ""},
    [KEY_PROPERTIES] = {"properties", KIND_OBJECT, NULL, NULL},
    [KEY_PATTERN_PROPERTIES] = {"patternProperties", KIND_OBJECT, NULL, NULL},
    [KEY_ADDITIONAL_PROPERTIES] = {"additionalProperties", KIND_OBJECT, NULL, NULL},
    [KEY_PROPERTY_NAMES] = {"propertyNames", KIND_OBJECT, "have only keys that fit ", ""},
    [KEY_UNEVALUATED_ITEMS] = {"unevaluatedItems", KIND_ARRAY, NULL, NULL},
    [KEY_UNEVALUATED_PROPERTIES] = {"unevaluatedProperties", KIND_OBJECT, NULL, NULL},
    [KEY_REF] = {"$ref", 0, NULL, NULL},
    [KEY_ALL_OF] = {"allOf", 0, "fit all of ", ""},
    [KEY_ANY_OF] = {"anyOf", 0, "fit at least one of ", ""},
    [KEY_ONE_OF] = {"oneOf", 0, "fit exactly one of ", ""},
    [KEY_NOT] = {"not", 0, "not fit ", ""},
    [KEY_IF] = {"if", 0, NULL, NULL},
    [KEY_THEN] = {"then", 0, NULL, NULL},
    [KEY_ELSE] = {"else", 0, NULL, NULL}};

static int compare_with_member(const void *name, const void *member) {
    return ortet__span_compare(*(const ortet_span *)name,
                               value_span(((const schema_member *)member)->name));
}

const schema_member *ortet__schema_property(const schema *self, ortet_span name) {
    const schema_members *all = &self->properties;
    return all->count
               ? bsearch(&name, all->sorted, all->count, sizeof *all->sorted, compare_with_member)
               : NULL;
}

const schema *ortet__schema_part(const schema *self, size_t index) {
    const schema *singles[] = {self->target, self->negated, self->condition, self->then,
                               self->otherwise};
    const schema_list *lists[] = {&self->all_of, &self->any_of, &self->one_of};
    for (size_t i = 0; i < COUNT_OF(singles); i++)
        if (singles[i] && !index--)
            return singles[i];
    for (size_t i = 0; i < COUNT_OF(lists); index -= lists[i++]->count)
        if (index < lists[i]->count)
            return lists[i]->items[index];
    return NULL;
}

size_t ortet__schemas_admitting(const schema **last, const schema_list *list, unsigned kind) {
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i]->kinds & kind) {
            *last = list->items[i];
            count++;
        }
    }
    return count;
}

const schema *ortet__schema_shape(const schema *self, unsigned kind) {
    while (self) {
        bool lays_out = kind == KIND_OBJECT ? self->given[KEY_PROPERTIES] || self->additional
                                            : self->items || self->prefix.count;
        if (lays_out || !self->has_logic)
            return self;
        const schema *next = self->target;
        size_t ways = next != NULL;
        ways += ortet__schemas_admitting(&next, &self->all_of, kind);
        ways += ortet__schemas_admitting(&next, &self->any_of, kind);
        ways += ortet__schemas_admitting(&next, &self->one_of, kind);
        self = ways == 1 ? next : NULL;
    }
    return NULL;
}

bool ortet__schema_lacks(const schema *shape, ortet_span name) {
    if (!shape || shape->patterns.count || ortet__schema_property(shape, name))
        return false;
    if (shape->additional)
        return shape->additional->is_never;
    return shape->given[KEY_PROPERTIES] && !shape->has_logic;
}

bool ortet__schema_lists(effort *work, const schema *self, keyword key, const ortet_value *value) {
    const ortet_value *given = self->given[key];
    return key == KEY_ENUM ? ortet__set_has(work, self->choices, given->length, value)
                           : ortet__values_equal(work, given, value);
}

static bool lists_value(const schema *self, const ortet_value *value) {
    while (!self->given[KEY_ENUM] && !self->given[KEY_CONST] && self->target)
        self = self->target;
    effort work = effort_for(value);
    keyword key = self->given[KEY_ENUM] ? KEY_ENUM : KEY_CONST;
    return self->given[key] && ortet__schema_lists(&work, self, key, value) &&
           !effort_failed(&work);
}

bool ortet__schema_hides_default(const schema *self) {
    if (!self || !self->fallback || lists_value(self, self->fallback))
        return false;
    value_walk walk;
    for (ortet__walk_start(&walk, self->fallback); ortet__walk_next(&walk);)
        if ((walk.value->type == ORTET_STRING || walk.value->type == ORTET_BYTES) &&
            walk.value->length)
            return true;
    return false;
}

void ortet__kinds_in_words(buffer *out, unsigned kinds) {
    static const struct {
        unsigned kinds;
        const char *words;
    } names[] = {{KIND_NUMBER, "a number"},  {KIND_INTEGER, "an integer"}, {KIND_BYTES, "bytes"},
                 {KIND_STRING, "a string"},  {KIND_BOOLEAN, "a boolean"},  {KIND_ARRAY, "an array"},
                 {KIND_OBJECT, "an object"}, {KIND_NULL, "null"}};
    if (!kinds)
        buffer_add_text(out, "left out");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if ((kinds & names[i].kinds) != names[i].kinds)
            continue;
        kinds &= ~names[i].kinds;
        ortet__buffer_format(out, "%s%s", names[i].words, kinds ? " or " : "");
    }
}

void ortet__keyword_in_words(buffer *out, const schema *self, keyword key, size_t limit) {
    const keyword_info *info = &ortet__keywords[key];
    notation style = key < KEY_ITEMS ? AS_JSON : AS_SCHEMA;
    if (key == KEY_TYPE) {
        buffer_add_text(out, "be ");
        ortet__kinds_in_words(out, self->types);
    } else if (!info->before) {
        ortet__buffer_format(out, "fit {\"%s\": ", info->name);
        ortet__show(out, self->given[key], limit, style);
        for (keyword part = KEY_THEN; key == KEY_IF && part <= KEY_ELSE; part++) {
            if (!self->given[part])
                continue;
            ortet__buffer_format(out, ", \"%s\": ", ortet__keywords[part].name);
            ortet__show(out, self->given[part], limit, style);
        }
        buffer_add_u8(out, '}');
    } else {
        buffer_add_text(out, info->before);
        if (info->after) {
            ortet__show(out, self->given[key], limit, style);
            buffer_add_text(out, info->after);
        }
        if (key == KEY_MIN_CONTAINS || key == KEY_MAX_CONTAINS)
            ortet__show(out, self->given[KEY_CONTAINS], limit, AS_SCHEMA);
    }
}
