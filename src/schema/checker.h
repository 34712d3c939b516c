/* What check.c, which judges a value, shares with reasons.c, which says why. */
#ifndef ORTET_SCHEMA_CHECKER_H
#define ORTET_SCHEMA_CHECKER_H

#include "schema/schema.h"

/* The way from the arguments to a value, last step first. NULL is the arguments themselves. */
typedef struct trail {
    const struct trail *before;
    const ortet_value *key; /* NULL in a list */
    size_t index;
} trail;

typedef struct checker {
    effort work;
    const schema *declared; /* the tool's own schema; may be NULL */
    const ortet_value *args;
    const trail *absent; /* the key whose default is being checked in its place, or NULL */
    buffer *why;         /* NULL inside a branch that may fail without harm */
} checker;

/* The tool's own schema for the value at `path`, or NULL if that is not certain. */
const schema *ortet__declared_at(checker *run, const trail *path);

/* The start of `path` at which a default that may be a secret stands, or NULL. */
const trail *ortet__secret_on(checker *run, const trail *path);

/* Adds "amount is 900, but must ". A NULL value is absent. Returns NULL if no reason is wanted. */
buffer *ortet__begin_reason(checker *run, const ortet_value *value, const trail *path);

/* `key` is KEY_COUNT for the schema as a whole. */
void ortet__name_rule(const checker *run, const schema *node, keyword key);

#endif
