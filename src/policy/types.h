/* The types that come beside a call's plain arguments (guests/abi.h).
 *
 * A guest chooses them, so they may not show a tool anything that its schema or a policy would have
 * refused. A type is kept only where the schema names it, or takes anything; and where it gives a
 * plain form another meaning, the checks see that meaning too. */
#ifndef ORTET_POLICY_TYPES_H
#define ORTET_POLICY_TYPES_H

#include "base/arena.h"
#include "policy/authority.h"

/* Zero, if the arguments are to be checked and kept as they are. */
typedef struct settled {
    ortet_value *kept; /* the arguments; or a list of those and their types */
    ortet_value *view; /* the arguments as they are to be checked */
    arena memory;
} settled;

/* Fits a call's arguments and their types to the tool's schema. `message` is the guest's, if the
 * arguments have just been bound from it, and otherwise NULL. False for lack of memory. Either way
 * the caller frees `out`. */
bool ortet__types_settle(settled *out, denial *why, const granted_tool *tool,
                         const ortet_call *call, const ortet_value *message);
void ortet__settled_free(settled *self);

#endif
