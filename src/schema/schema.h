/* JSON Schema, compiled. A schema is immutable, and borrows the value that it was read from. */
#ifndef ORTET_SCHEMA_SCHEMA_H
#define ORTET_SCHEMA_SCHEMA_H

#include "schema/pattern.h"

/* Each value has one kind. A type is a set of them: "number" is an integer or a fraction. */
enum {
    KIND_NULL = 1,
    KIND_BOOLEAN = 2,
    KIND_INTEGER = 4,
    KIND_FRACTION = 8,
    KIND_STRING = 16,
    KIND_BYTES = 32,
    KIND_ARRAY = 64,
    KIND_OBJECT = 128,
    KIND_NUMBER = KIND_INTEGER | KIND_FRACTION,
    KIND_TEXT = KIND_STRING | KIND_BYTES,
    KIND_ANY = 255
};

typedef enum keyword {
    /* Those whose argument is used as it is written, from `given`. */
    KEY_TYPE,
    KEY_ENUM,
    KEY_CONST,
    KEY_MINIMUM,
    KEY_EXCLUSIVE_MINIMUM,
    KEY_MAXIMUM,
    KEY_EXCLUSIVE_MAXIMUM,
    KEY_MULTIPLE_OF,
    KEY_MIN_LENGTH,
    KEY_MAX_LENGTH,
    KEY_PATTERN,
    KEY_CONTENT_ENCODING,
    KEY_MIN_ITEMS,
    KEY_MAX_ITEMS,
    KEY_UNIQUE_ITEMS,
    KEY_MIN_CONTAINS,
    KEY_MAX_CONTAINS,
    KEY_MIN_PROPERTIES,
    KEY_MAX_PROPERTIES,
    KEY_REQUIRED,
    KEY_DEPENDENT_REQUIRED,
    /* Those that hold other schemas. */
    KEY_ITEMS,
    KEY_PREFIX_ITEMS,
    KEY_ADDITIONAL_ITEMS,
    KEY_CONTAINS,
    KEY_PROPERTIES,
    KEY_PATTERN_PROPERTIES,
    KEY_ADDITIONAL_PROPERTIES,
    KEY_PROPERTY_NAMES,
    KEY_UNEVALUATED_ITEMS,
    KEY_UNEVALUATED_PROPERTIES,
    KEY_REF,
    KEY_ALL_OF,
    KEY_ANY_OF,
    KEY_ONE_OF,
    KEY_NOT,
    KEY_IF,
    KEY_THEN,
    KEY_ELSE,
    KEY_COUNT
} keyword;

typedef struct keyword_info {
    const char *name;
    unsigned kinds;             /* that it constrains; 0 if it is for all */
    const char *before, *after; /* words around its argument, that follow "must" */
} keyword_info;

extern const keyword_info ortet__keywords[KEY_COUNT];

typedef struct schema schema;

typedef struct schema_list {
    const schema **items;
    size_t count;
    unsigned kinds; /* of a union: those that can pass at least one */
} schema_list;

typedef struct schema_member {
    const ortet_value *name;
    const pattern *names; /* of "patternProperties" */
    const schema *rule;
} schema_member;

typedef struct schema_members {
    schema_member *items; /* as they were written */
    schema_member *sorted;
    size_t count;
} schema_members;

struct schema {
    const ortet_value *source;
    const char *place;
    bool is_policy;      /* it is part of a policy, and so is checked more strictly */
    bool is_never;       /* the schema `false` */
    bool is_any;         /* it has no keyword that constrains */
    bool is_binary;      /* it describes bytes */
    bool is_rest;        /* as a parameter, it takes all further positional arguments */
    bool is_nullable;    /* null passes, whatever else it says */
    bool fills_defaults; /* of a tool's arguments: those left out are given their defaults */
    bool has_logic;      /* it applies other schemas to the same value */
    unsigned types;      /* the kinds that its own "type" allows */
    unsigned kinds;      /* that can pass, going by the types of all the schemas that it applies */
    unsigned about;      /* the kinds that its keywords constrain */
    const ortet_value *given[KEY_COUNT];
    const ortet_value *fallback; /* its "default" */
    hashed_value *choices;
    const pattern *expression;
    schema_members properties, patterns;
    schema_list prefix, all_of, any_of, one_of;
    const schema *items, *contains, *additional, *names, *target, *negated;
    const schema *condition, *then, *otherwise, *unevaluated_items, *unevaluated_properties;
    const schema *resource; /* the nearest around it that has an "$id", or the root */
    unsigned height;        /* of the schemas that it applies to the same value, itself included */
};

typedef enum schema_role {
    SCHEMA_OF_TOOL,
    SCHEMA_OF_POLICY, /* it may hold no keyword that looks like a constraint and is none */
    SCHEMA_OF_ANSWER  /* only shown, so what cannot be enforced is passed over */
} schema_role;

/* `source` has passed the wire's checks, and has no key twice. `place` is borrowed too. */
ortet_status ortet__schema_read(const schema **out, arena *memory, const ortet_value *source,
                                schema_role role, const char *place, ortet_error *err);

const schema_member *ortet__schema_property(const schema *self, ortet_span name);

/* The `index`th of the schemas that it applies to the same value. NULL past the last. */
const schema *ortet__schema_part(const schema *self, size_t index);

/* How many of the schemas a value of `kind` can pass, and the last of those. */
size_t ortet__schemas_admitting(const schema **last, const schema_list *list, unsigned kind);

/* Whether its "enum" or "const", which is `key`, has the value. */
bool ortet__schema_lists(effort *work, const schema *self, keyword key, const ortet_value *value);

/* The one schema that lays out values of `kind`, an object or an array, found through references
 * and unions. NULL if `self` is, or if there is no single one. */
const schema *ortet__schema_shape(const schema *self, unsigned kind);

/* True if `shape`, which may be NULL, lists its properties and leaves no sign of having `name`. */
bool ortet__schema_lacks(const schema *shape, ortet_span name);

/* True if the schema has a default that may be a secret: one with any text that its "enum" or
 * "const" does not tell already. */
bool ortet__schema_hides_default(const schema *self);

/* Adds "an integer or null" and the like. */
void ortet__kinds_in_words(buffer *out, unsigned kinds);

/* Adds what a keyword demands, in words that follow "must". */
void ortet__keyword_in_words(buffer *out, const schema *self, keyword key, size_t limit);

/* False if it added the reason to `why`, or made it fail for lack of memory. `declared` is the
 * tool's own schema, and may be NULL. `args` has no key twice. */
bool ortet__schema_check(buffer *why, const schema *self, const schema *declared,
                         const ortet_value *args);

/* The first of these parts of a tool's schema that the value fits, or NULL. */
const schema *ortet__schemas_fitting(effort *work, const schema_list *list,
                                     const ortet_value *value);

/* A schema's own rule for an item of a list, or for the value of a map's pair, or NULL. */
const schema *ortet__schema_for_item(effort *work, const schema *node, const ortet_value *container,
                                     size_t index);

/* Its rule for the members of a list or map that no keyword evaluates, or NULL. */
static inline const schema *rule_for_rest(const schema *node, const ortet_value *container) {
    return container->type == ORTET_LIST ? node->unevaluated_items : node->unevaluated_properties;
}

/* Whether it evaluates each of the members. The caller frees that. NULL for lack of memory. */
bool *ortet__schema_evaluated(effort *work, const schema *node, const ortet_value *container);

/* Turns whole floats into integers where the schema allows no fraction. All of `value` must be
 * writable. Big integers borrow from `memory`. */
void ortet__schema_coerce(effort *work, const schema *node, ortet_value *value, arena *memory);

#endif
