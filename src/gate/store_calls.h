/* A guest's calls to its store: {kind: "store", verb, key, value} in guests/abi.h. */
#ifndef ORTET_GATE_STORE_CALLS_H
#define ORTET_GATE_STORE_CALLS_H

#include "store/store.h"

/* What one run may do with a store. */
typedef struct store_access {
    ortet_store *store; /* may be NULL */
    uint64_t written;   /* bytes that the run has put */
} store_access;

/* "store.get" and so on. */
ortet_span ortet__store_call_name(const ortet_value *message);

/* What the list of calls shows: the key or prefix, and the size of a value. NULL for lack of
 * memory. */
ortet_value *ortet__store_call_args(const ortet_value *message);

/* Checks the message, which is hostile, against grants and limits, and does no I/O. False if it
 * filled in `why`. */
bool ortet__store_call_check(denial *why, store_access *access, const ortet_limits *limits,
                             const ortet_value *message);

/* For a message that passed the check, and outlives the operation. NULL for lack of memory. */
store_operation *ortet__store_call_begin(const store_access *access, const ortet_limits *limits,
                                         const ortet_value *message);

/* Moves it on, and never waits for the network. False while it is under way. Else it adds the wire
 * form of the answer's value to `answer`, or fills in `why`. */
bool ortet__store_call_outcome(buffer *answer, denial *why, store_operation *operation);

/* Accepts NULL. */
void ortet__store_call_free(store_operation *operation);

#endif
