/* TypeScript: a language with no guest of its own. A compiler translates each run before it starts,
 * and the answer goes to the js guest as part of the request. From there on it is a run like any
 * other, so rolling back and replaying need no compiler.
 *
 * src/check/dialect.c defines these. They are declared here because includes point one way. */
#ifndef ORTET_SANDBOX_DIALECT_H
#define ORTET_SANDBOX_DIALECT_H

#include "sandbox/sandbox.h"

#define DIALECT "ts"
#define DIALECT_HOST "js"

typedef struct translation {
    guest *translator; /* NULL for a language that has a guest */
    ortet_value *answer;
    uint64_t spent; /* of the run's time */
} translation;

/* The guest that runs the request's language. */
ortet_status ortet__target_of(guest **out, translation *needed, ortet_sandbox *box,
                              const ortet_request *request, ortet_error *err);

/* The compiler for `language`, or NULL if that is no dialect or its pack is missing. */
guest *ortet__translator_of(const ortet_runtime *runtime, const char *language);

/* The same, or else the installed guest of compilers that has this name. */
guest *ortet__compiler_guest(const ortet_runtime *runtime, const char *name);

/* Wrong code is an answer that makes the guest raise. After a timeout or an interrupt, which the
 * run then meets at its first step, the answer is empty. `box` must be settled. */
ortet_status ortet__translate(translation *self, ortet_sandbox *box, const ortet_request *request,
                              double timeout, ortet_error *err);

#endif
