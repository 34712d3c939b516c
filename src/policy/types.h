/* The types that come beside a call's plain arguments (guests/abi.h).
 *
 * A guest chooses them, so they may not show a tool anything that its schema or a policy would have
 * refused. A type is kept only where the schema names it, or takes anything; and where it gives a
 * plain form another meaning, the checks see that meaning too. */
#ifndef ORTET_POLICY_TYPES_H
#define ORTET_POLICY_TYPES_H

#include "base/arena.h"
#include "policy/authority.h"

/* True if any part of a schema, which may be NULL, has an "x-type". */
bool ortet__names_types(const ortet_value *source);

/* The types of the map that ortet__authority_bind makes of a message; NULL if it has none. False
 * for lack of memory. */
bool ortet__types_bind(ortet_value **out, const granted_tool *tool, const ortet_value *message);

/* Zero, if the arguments are to be checked and kept as they are. */
typedef struct settled {
    ortet_value *kept; /* the arguments; or a list of those and their types */
    ortet_value *view; /* the arguments as they are to be checked */
    arena memory;
} settled;

/* Fits the arguments and their types, which may be NULL, to the tool's schema. False for lack of
 * memory. Either way the caller frees `out`. */
bool ortet__types_settle(settled *out, denial *why, const granted_tool *tool,
                         const ortet_value *args, const ortet_value *types);
void ortet__settled_free(settled *self);

#endif
