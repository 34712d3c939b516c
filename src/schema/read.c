/* Compiles a schema, and refuses what looks like a constraint and would not be enforced. The
 * recursion follows the source, whose depth the wire bounds. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/wording.h"
#include "schema/schema.h"

enum { MAX_SCHEMAS = 50000, MAX_NAMED = 1000, MAX_HEIGHT = 64, MEASURING = MAX_HEIGHT + 1 };

typedef struct loader {
    arena *memory;
    const schema *root, *resource;
    schema_role role;
    buffer made;  /* a pointer to every schema */
    buffer named; /* and to those with an "$id" or "$anchor" */
    ortet_error *err;
} loader;

static const ortet_span no_key = {"", 0};

static ortet_status read_schema(const schema **out, loader *self, const ortet_value *source,
                                const char *place);

static ortet_status refuse(loader *self, const schema *node, keyword key, const char *problem) {
    return REFUSE(self->err, node->place, ortet_text(ortet__keywords[key].name), problem, NULL);
}

/* Reads what is under `key`, and under `member` of that if it is a name or an index. */
static ortet_status read_child(const schema **out, loader *self, const schema *parent,
                               const char *key, const ortet_value *member,
                               const ortet_value *source) {
    buffer place = {0};
    ortet_span start = ortet__utf8_cut(ortet_text(parent->place), AT_LENGTH);
    ortet__buffer_format(&place, "%.*s.%s", (int)start.length, start.data, key);
    if (member->type == ORTET_STRING)
        ortet__show_key(&place, value_span(member), false);
    else if (member->type == ORTET_INT)
        ortet__buffer_format(&place, "[%zu]", (size_t)member->as.integer);
    const char *kept = ortet__arena_take(self->memory, &place);
    return kept ? read_schema(out, self, source, kept) : FAIL_NOMEM(self->err);
}

static ortet_status read_list(schema_list *out, loader *self, const schema *node, keyword key) {
    const ortet_value *list = node->given[key];
    if (list->type != ORTET_LIST || !list->length)
        return refuse(self, node, key, "must be a list of one or more schemas");
    out->items = ortet__arena_array(self->memory, list->length, sizeof(const schema *));
    if (!out->items)
        return FAIL_NOMEM(self->err);
    out->count = list->length;
    ortet_status status = ORTET_OK;
    for (size_t i = 0; !status && i < list->length; i++) {
        ortet_value index = {.type = ORTET_INT, .as.integer = (int64_t)i};
        status = read_child(&out->items[i], self, node, ortet__keywords[key].name, &index,
                            &list->as.items[i]);
    }
    return status;
}

static bool has_string_keys(const ortet_value *map) {
    for (size_t i = 0; map->type == ORTET_MAP && i < map->length; i++)
        if (map->as.items[2 * i].type != ORTET_STRING)
            return false;
    return map->type == ORTET_MAP;
}

static int compare_members(const void *left, const void *right) {
    const schema_member *a = left, *b = right;
    return ortet__span_compare(value_span(a->name), value_span(b->name));
}

static ortet_status read_members(schema_members *out, loader *self, const schema *node,
                                 const char *key, const ortet_value *map) {
    if (!has_string_keys(map))
        return REFUSE(self->err, node->place, ortet_text(key),
                      "must be an object from names to schemas", NULL);
    out->items = ortet__arena_array(self->memory, 2 * (size_t)map->length, sizeof *out->items);
    if (!out->items)
        return FAIL_NOMEM(self->err);
    for (size_t i = 0; i < map->length; i++) {
        const ortet_value *pair = &map->as.items[2 * i];
        out->items[i].name = pair;
        ortet_status status =
            read_child(&out->items[i].rule, self, node, key, &pair[0], &map->as.items[2 * i + 1]);
        if (status)
            return status;
    }
    out->count = map->length;
    out->sorted = memcpy(out->items + out->count, out->items, out->count * sizeof *out->items);
    qsort(out->sorted, out->count, sizeof *out->sorted, compare_members);
    return ORTET_OK;
}

static ortet_status read_pattern(const pattern **out, loader *self, const schema *node, keyword key,
                                 const ortet_value *source) {
    if (source->type != ORTET_STRING)
        return refuse(self, node, key, "must be a string");
    if (self->role == SCHEMA_OF_ANSWER)
        return ORTET_OK;
    ortet_error problem;
    ortet_status status = ortet__pattern_compile(out, self->memory, value_span(source), &problem);
    if (status == ORTET_BAD_POLICY)
        return refuse(self, node, key, problem.message);
    return status ? FAIL_NOMEM(self->err) : ORTET_OK;
}

static ortet_status read_pattern_properties(loader *self, schema *node) {
    keyword key = KEY_PATTERN_PROPERTIES;
    ortet_status status =
        read_members(&node->patterns, self, node, ortet__keywords[key].name, node->given[key]);
    for (size_t i = 0; !status && i < node->patterns.count; i++) {
        schema_member *member = &node->patterns.items[i];
        status = read_pattern(&member->names, self, node, key, member->name);
    }
    return status;
}

static ortet_status read_type(loader *self, schema *node) {
    static const struct {
        const char *name;
        unsigned kinds;
    } types[] = {{"null", KIND_NULL},     {"boolean", KIND_BOOLEAN}, {"integer", KIND_INTEGER},
                 {"number", KIND_NUMBER}, {"string", KIND_STRING},   {"array", KIND_ARRAY},
                 {"object", KIND_OBJECT}};
    const ortet_value *given = node->given[KEY_TYPE];
    ortet_value list = {.type = ORTET_LIST, .length = 1, .as.items = given};
    if (given->type == ORTET_LIST)
        list = *given;
    if (!list.length || !value_is_list_of_strings(&list))
        return refuse(self, node, KEY_TYPE, "must be the name of a type, or a list of names");
    node->types = 0;
    for (size_t i = 0; i < list.length; i++) {
        near_names near = {.wanted = value_span(&list.as.items[i])};
        unsigned kinds = 0;
        for (size_t j = 0; j < COUNT_OF(types); j++)
            if (span_equals(near.wanted, types[j].name))
                kinds = types[j].kinds;
        for (size_t j = 0; !kinds && j < COUNT_OF(types); j++)
            ortet__near_consider(&near, ortet_text(types[j].name));
        if (!kinds)
            return REFUSE(self->err, node->place, ortet_text("type"),
                          "the types are null, boolean, integer, number, string, array and object",
                          &near);
        node->types |= kinds;
    }
    return ORTET_OK;
}

static ortet_status read_enum(loader *self, schema *node) {
    const ortet_value *list = node->given[KEY_ENUM];
    if (list->type != ORTET_LIST)
        return refuse(self, node, KEY_ENUM, "must be a list");
    node->choices = ortet__arena_array(self->memory, list->length, sizeof *node->choices);
    if (!node->choices)
        return FAIL_NOMEM(self->err);
    effort unlimited = {.left = SIZE_MAX};
    ortet__set_fill(node->choices, &unlimited, list->as.items, list->length, 1);
    return ORTET_OK;
}

static int compare_with(const ortet_value *number, int64_t other) {
    return ortet__number_compare(number, &(ortet_value){.type = ORTET_INT, .as.integer = other});
}

/* What is wrong with the argument of a keyword that needs no compiling, or NULL. */
static const char *flaw_of(keyword key, const ortet_value *given) {
    bool fine = false;
    switch (key) {
    case KEY_CONST:
        return NULL;
    case KEY_MINIMUM:
    case KEY_EXCLUSIVE_MINIMUM:
    case KEY_MAXIMUM:
    case KEY_EXCLUSIVE_MAXIMUM:
        return value_is_finite(given) ? NULL : "must be a finite number";
    case KEY_MULTIPLE_OF:
        fine = value_is_finite(given) && compare_with(given, 0) > 0 &&
               compare_with(given, INT64_MAX) <= 0;
        return fine ? NULL : "must be a number above 0 and below 2^63";
    case KEY_UNIQUE_ITEMS:
        return given->type == ORTET_BOOL ? NULL : "must be true or false";
    case KEY_REQUIRED:
        return value_is_list_of_strings(given) ? NULL : "must be a list of names";
    case KEY_DEPENDENT_REQUIRED:
        fine = has_string_keys(given);
        for (size_t i = 0; fine && i < given->length; i++)
            fine = value_is_list_of_strings(&given->as.items[2 * i + 1]);
        return fine ? NULL : "must be an object from names to lists of names";
    case KEY_REF:
        return given->type == ORTET_STRING ? NULL : "must be a string";
    default:
        fine = value_is_finite(given) &&
               (given->type != ORTET_FLOAT || value_is_whole_float(given)) &&
               compare_with(given, 0) >= 0;
        return fine ? NULL : "must be a whole number, 0 or more";
    }
}

/* Before 2020, a list under "items" was the prefix and "additionalItems" the rest. */
static bool has_old_tuple(const schema *node) {
    return node->given[KEY_ITEMS] && node->given[KEY_ITEMS]->type == ORTET_LIST;
}

static const char *missing_partner(const schema *node, keyword key) {
    if ((key == KEY_THEN || key == KEY_ELSE) && !node->given[KEY_IF])
        return "has no effect without \"if\"";
    if (key == KEY_IF && !node->given[KEY_THEN] && !node->given[KEY_ELSE])
        return "has no effect without \"then\" or \"else\"";
    if ((key == KEY_MIN_CONTAINS || key == KEY_MAX_CONTAINS) && !node->given[KEY_CONTAINS])
        return "has no effect without \"contains\"";
    if (key == KEY_ADDITIONAL_ITEMS && !has_old_tuple(node))
        return "has no effect unless \"items\" is a list";
    if (key == KEY_PREFIX_ITEMS && has_old_tuple(node))
        return "cannot stand beside a list under \"items\"";
    return NULL;
}

static ortet_status read_keyword(loader *self, schema *node, keyword key) {
    const ortet_value *given = node->given[key];
    const char *flaw = missing_partner(node, key);
    if (flaw)
        return refuse(self, node, key, flaw);
    if (key == KEY_ITEMS && has_old_tuple(node))
        return read_list(&node->prefix, self, node, key);
    const schema **singles[KEY_COUNT] = {[KEY_ITEMS] = &node->items,
                                         [KEY_ADDITIONAL_ITEMS] = &node->items,
                                         [KEY_CONTAINS] = &node->contains,
                                         [KEY_ADDITIONAL_PROPERTIES] = &node->additional,
                                         [KEY_PROPERTY_NAMES] = &node->names,
                                         [KEY_UNEVALUATED_ITEMS] = &node->unevaluated_items,
                                         [KEY_UNEVALUATED_PROPERTIES] =
                                             &node->unevaluated_properties,
                                         [KEY_NOT] = &node->negated,
                                         [KEY_IF] = &node->condition,
                                         [KEY_THEN] = &node->then,
                                         [KEY_ELSE] = &node->otherwise};
    schema_list *lists[KEY_COUNT] = {[KEY_PREFIX_ITEMS] = &node->prefix,
                                     [KEY_ALL_OF] = &node->all_of,
                                     [KEY_ANY_OF] = &node->any_of,
                                     [KEY_ONE_OF] = &node->one_of};
    if (singles[key])
        return read_child(singles[key], self, node, ortet__keywords[key].name, &ortet__none, given);
    if (lists[key])
        return read_list(lists[key], self, node, key);
    switch (key) {
    case KEY_TYPE:
        return read_type(self, node);
    case KEY_ENUM:
        return read_enum(self, node);
    case KEY_PATTERN:
        return read_pattern(&node->expression, self, node, key, given);
    case KEY_CONTENT_ENCODING:
        return node->is_binary ? ORTET_OK : refuse(self, node, key, "only \"base64\" is enforced");
    case KEY_PROPERTIES:
        return read_members(&node->properties, self, node, "properties", given);
    case KEY_PATTERN_PROPERTIES:
        return read_pattern_properties(self, node);
    default:
        flaw = flaw_of(key, given);
        return flaw ? refuse(self, node, key, flaw) : ORTET_OK;
    }
}

/* JSON Schema takes a keyword that it does not know for an annotation, and generators add many. */
static bool is_annotation(const loader *self, const schema *node, ortet_span name) {
    static const char *const in_policies[] = {"title",    "description", "default",   "examples",
                                              "$comment", "$schema",     "deprecated"};
    static const char *const unenforced[] = {"dependentSchemas", "dependencies", "$dynamicRef",
                                             "$recursiveRef"};
    if (self->role == SCHEMA_OF_ANSWER)
        return true;
    if (self->role == SCHEMA_OF_POLICY)
        return span_is_among(name, in_policies, COUNT_OF(in_policies)) ||
               (span_equals(name, "$id") && node == self->root);
    /* Short keywords are near common words, as "not" is near "note". pydantic writes the
     * constraints that it checks by itself in its own spelling, such as "multiple_of". */
    for (keyword key = 0; key < KEY_COUNT && !memchr(name.data, '_', name.length); key++) {
        ortet_span known = ortet_text(ortet__keywords[key].name);
        if (known.length >= sizeof "minimum" - 1 && name.length && *name.data == *known.data &&
            ortet__is_slip(name, known))
            return false;
    }
    return !span_is_among(name, unenforced, COUNT_OF(unenforced));
}

static bool is_enforced(const loader *self, keyword key) {
    if (key == KEY_UNEVALUATED_ITEMS || key == KEY_UNEVALUATED_PROPERTIES)
        return self->role != SCHEMA_OF_POLICY;
    return key != KEY_CONTENT_ENCODING || self->role == SCHEMA_OF_POLICY;
}

/* Files one entry of a schema's map under its keyword. */
static ortet_status sort_entry(loader *self, schema *node, const ortet_value *pair) {
    near_names near = {.wanted = value_span(pair)};
    if (span_equals(near.wanted, "$defs") || span_equals(near.wanted, "definitions"))
        return read_members(&(schema_members){0}, self, node, pair->as.data, pair + 1);
    for (keyword key = 0; key < KEY_COUNT; key++) {
        if (!span_equals(near.wanted, ortet__keywords[key].name))
            continue;
        if (is_enforced(self, key))
            node->given[key] = pair + 1;
        if (is_enforced(self, key) || self->role != SCHEMA_OF_POLICY)
            return ORTET_OK;
    }
    if (is_annotation(self, node, near.wanted))
        return ORTET_OK;
    for (keyword key = 0; key < KEY_COUNT; key++)
        if (is_enforced(self, key))
            ortet__near_consider(&near, ortet_text(ortet__keywords[key].name));
    return REFUSE(self->err, node->place, near.wanted, "this keyword is not enforced", &near);
}

static bool has_flag(const ortet_value *map, const char *key, bool wanted) {
    const ortet_value *flag = value_field(map, key, ORTET_BOOL);
    return flag && flag->as.boolean == wanted;
}

static bool is_empty_list(const ortet_value *value) {
    return value && value->type == ORTET_LIST && !value->length;
}

/* Brings what generators and older drafts write into today's form, and drops what has no effect. */
static void modernize(schema *node) {
    const ortet_value **given = node->given;
    for (keyword key = KEY_MINIMUM; key <= KEY_EXCLUSIVE_MAXIMUM; key++) {
        bool is_exclusive = key == KEY_EXCLUSIVE_MINIMUM || key == KEY_EXCLUSIVE_MAXIMUM;
        if (is_exclusive && given[key] && given[key]->type == ORTET_BOOL)
            given[key] = given[key]->as.boolean ? given[key - 1] : NULL;
        /* JSON.stringify writes an infinity as null. */
        if (given[key] && given[key]->type == ORTET_NONE)
            given[key] = NULL;
        if (given[key] && given[key]->type == ORTET_FLOAT && isinf(given[key]->as.real) &&
            (given[key]->as.real > 0) == (key >= KEY_MAXIMUM))
            given[key] = NULL;
    }
    if (given[KEY_REQUIRED] && given[KEY_REQUIRED]->type == ORTET_BOOL)
        given[KEY_REQUIRED] = NULL;
    if (is_empty_list(given[KEY_PREFIX_ITEMS]))
        given[KEY_PREFIX_ITEMS] = NULL;
    if (is_empty_list(given[KEY_ITEMS]))
        given[KEY_ITEMS] = given[KEY_ADDITIONAL_ITEMS];
    for (keyword key = KEY_ANY_OF; key <= KEY_ONE_OF; key++) {
        if (is_empty_list(given[key])) {
            given[KEY_ENUM] = given[key];
            given[key] = NULL;
        }
    }
    for (keyword key = 0; key < KEY_COUNT; key++)
        if (key != KEY_PREFIX_ITEMS && missing_partner(node, key))
            given[key] = NULL;
}

static ortet_status note_names(loader *self, schema *node) {
    ortet_span id = value_text(node->source, "$id");
    if (!self->resource || (id.length && *id.data != '#'))
        self->resource = node;
    node->resource = self->resource;
    if (!id.length && !value_text(node->source, "$anchor").length)
        return ORTET_OK;
    if (self->named.length == MAX_NAMED * sizeof(schema *))
        return REFUSE(self->err, node->place, no_key,
                      "at most 1,000 parts of a schema may have an \"$id\" or \"$anchor\"", NULL);
    ortet__buffer_add(&self->named, &node, sizeof(schema *));
    return self->named.failed ? FAIL_NOMEM(self->err) : ORTET_OK;
}

static ortet_status read_keywords(loader *self, schema *node) {
    const ortet_value *map = node->source;
    const schema *outer = self->resource;
    ortet_status status = note_names(self, node);
    node->fallback = ortet_value_get(map, "default");
    node->is_rest = has_flag(map, "x-rest", true);
    node->is_nullable = has_flag(map, "nullable", true);
    node->fills_defaults = !has_flag(map, "x-fill-defaults", false);
    node->is_binary = span_equals(value_text(map, "contentEncoding"), "base64") ||
                      span_equals(value_text(map, "format"), "binary");
    for (size_t i = 0; !status && i < map->length; i++)
        status = sort_entry(self, node, &map->as.items[2 * i]);
    if (self->role != SCHEMA_OF_POLICY)
        modernize(node);
    for (keyword key = 0; !status && key < KEY_COUNT; key++) {
        if (!node->given[key])
            continue;
        node->is_any = false;
        node->has_logic |= key >= KEY_REF;
        node->about |= ortet__keywords[key].kinds;
        status = read_keyword(self, node, key);
    }
    if (node->is_binary && node->types & KIND_STRING)
        node->types |= KIND_BYTES;
    if (node->is_nullable)
        node->types |= KIND_NULL;
    self->resource = outer;
    return status;
}

static ortet_status read_schema(const schema **out, loader *self, const ortet_value *source,
                                const char *place) {
    if (source->type != ORTET_BOOL && !has_string_keys(source))
        return REFUSE(self->err, place, no_key, "a schema must be an object, true or false", NULL);
    if (self->made.length == MAX_SCHEMAS * sizeof(schema *))
        return REFUSE(self->err, place, no_key, "a schema may have at most 50,000 parts", NULL);
    schema *node = ortet__arena_array(self->memory, 1, sizeof *node);
    ortet__buffer_add(&self->made, &node, sizeof(schema *));
    if (!node || self->made.failed)
        return FAIL_NOMEM(self->err);
    if (!self->root)
        self->root = node;
    node->source = source;
    node->place = place;
    node->is_policy = self->role == SCHEMA_OF_POLICY;
    node->is_never = source->type == ORTET_BOOL && !source->as.boolean;
    node->is_any = !node->is_never;
    node->types = node->is_never ? 0 : KIND_ANY;
    *out = node;
    return source->type == ORTET_MAP ? read_keywords(self, node) : ORTET_OK;
}

/* ---- References ---------------------------------------------------------------------------- */

/* Takes one step of a JSON pointer in a URI's fragment, with both kinds of escape undone. */
static void take_token(buffer *token, ortet_span *rest) {
    ortet__buffer_cut(token, 0);
    size_t at = 1;
    for (; at < rest->length && rest->data[at] != '/'; at++) {
        const char *next = rest->data + at;
        int byte = (uint8_t)*next;
        if (byte == '~' && at + 1 < rest->length && (next[1] == '0' || next[1] == '1')) {
            byte = next[1] == '0' ? '~' : '/';
            at++;
        } else if (escaped_byte(next, rest->length - at) >= 0) {
            byte = escaped_byte(next, rest->length - at);
            at += 2;
        }
        buffer_add_u8(token, (uint8_t)byte);
    }
    (void)span_take(rest, at);
}

static const ortet_value *follow_pointer(buffer *token, const ortet_value *value, ortet_span rest) {
    while (value && rest.length) {
        take_token(token, &rest);
        const char *name = buffer_span(token).data;
        if (value->type != ORTET_LIST) {
            value = strlen(name) == token->length ? ortet_value_get(value, name) : NULL;
            continue;
        }
        size_t index = strtoul(name, NULL, 10);
        bool is_index = token->length && strspn(name, "0123456789") == token->length;
        value = is_index && index < value->length ? &value->as.items[index] : NULL;
    }
    return value;
}

static int compare_sources(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)(*(schema *const *)left)->source;
    uintptr_t b = (uintptr_t)(*(schema *const *)right)->source;
    return (a > b) - (a < b);
}

/* True if one address is the other, or ends with it after a slash, as a relative one does. */
static bool is_same_address(ortet_span one, ortet_span other) {
    size_t length = min_u64(one.length, other.length);
    ortet_span longer = one.length > length ? one : other;
    return length &&
           !memcmp(one.data + one.length - length, other.data + other.length - length, length) &&
           (longer.length == length || longer.data[longer.length - length - 1] == '/');
}

/* The schema with that "$id"; or, within a resource, the one that "#name" stands for. */
static const schema *find_named(const loader *self, const schema *within, ortet_span name) {
    EACH_ITEM (const schema *, each, &self->named) {
        ortet_span id = value_text((*each)->source, "$id");
        if (!within && is_same_address(id, name))
            return *each;
        ortet_span anchor = value_text((*each)->source, "$anchor");
        if ((*each)->resource == within &&
            (!ortet__span_compare(id, name) ||
             !ortet__span_compare(anchor, (ortet_span){name.data + 1, name.length - 1})))
            return *each;
    }
    return NULL;
}

static ortet_status resolve(loader *self, schema *node) {
    ortet_span text = value_span(node->given[KEY_REF]);
    ortet_span address = {text.data, strcspn(text.data, "#")};
    ortet_span fragment = {text.data + address.length, text.length - address.length};
    const schema *base = address.length ? find_named(self, NULL, address) : node->resource;
    if (!base)
        return refuse(self, node, KEY_REF, "only references within the schema are followed");
    buffer token = {0};
    schema wanted = {0}, *key = &wanted;
    if (fragment.length > 1 && fragment.data[1] != '/') {
        const schema *anchored = find_named(self, base, fragment);
        wanted.source = anchored ? anchored->source : NULL;
    } else {
        ortet_span pointer = {fragment.data + 1, fragment.length ? fragment.length - 1 : 0};
        wanted.source = follow_pointer(&token, base->source, pointer);
        /* Generators copy an "$id" from their user, and still point from the root. */
        if (!wanted.source && !address.length)
            wanted.source = follow_pointer(&token, self->root->source, pointer);
    }
    if (FREE_BUFFERS(&token))
        return FAIL_NOMEM(self->err);
    schema **found = bsearch(&key, self->made.data, ITEM_COUNT(schema *, &self->made),
                             sizeof(schema *), compare_sources);
    if (!found)
        return refuse(self, node, KEY_REF, "there is no schema at that place");
    node->target = *found;
    return ORTET_OK;
}

static unsigned measure_union(schema_list *members) {
    for (size_t i = 0; i < members->count; i++)
        members->kinds |= members->items[i]->kinds;
    return members->count ? members->kinds : KIND_ANY;
}

/* Works out `kinds` and `height`. False if schemas apply each other without end, or too deeply. */
static bool measure(schema *node, unsigned depth) {
    if (node->height || depth == MAX_HEIGHT)
        return node->height && node->height <= MAX_HEIGHT;
    unsigned height = 1;
    node->height = MEASURING;
    const schema *part = NULL;
    for (size_t i = 0; (part = ortet__schema_part(node, i)); i++) {
        /* Every schema is still the loader's to change. */
        if (!measure((schema *)part, depth + 1))
            return false;
        if (part->height >= height)
            height = part->height + 1;
    }
    node->kinds = node->types & (node->target ? node->target->kinds : KIND_ANY) &
                  measure_union(&node->any_of) & measure_union(&node->one_of);
    for (size_t i = 0; i < node->all_of.count; i++)
        node->kinds &= node->all_of.items[i]->kinds;
    if (node->is_nullable)
        node->kinds |= KIND_NULL;
    if (!node->fallback && node->target)
        node->fallback = node->target->fallback;
    node->height = height;
    return height <= MAX_HEIGHT;
}

static ortet_status link_schemas(loader *self) {
    ortet__buffer_sort(&self->made, sizeof(schema *), compare_sources);
    EACH_ITEM (schema *, each, &self->made) {
        ortet_status status = (*each)->given[KEY_REF] ? resolve(self, *each) : ORTET_OK;
        if (status)
            return status;
    }
    EACH_ITEM (schema *, each, &self->made)
        if (!measure(*each, 0))
            return REFUSE(self->err, (*each)->place, no_key,
                          "schemas apply one another to the same value in a loop, or over 64 deep",
                          NULL);
    return ORTET_OK;
}

ortet_status ortet__schema_read(const schema **out, arena *memory, const ortet_value *source,
                                schema_role role, const char *place, ortet_error *err) {
    loader self = {.memory = memory, .role = role, .err = err};
    ortet_status status = read_schema(out, &self, source, place);
    if (!status)
        status = link_schemas(&self);
    FREE_BUFFERS(&self.made, &self.named);
    if (status)
        *out = NULL;
    return status;
}
