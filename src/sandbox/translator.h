/* What a sandbox needs of src/check. A compiler translates each run of a dialect before it starts,
 * and the answer goes to another guest as part of the request. From there on it is a run like any
 * other, so rolling back and replaying need no compiler. */
#ifndef ORTET_SANDBOX_TRANSLATOR_H
#define ORTET_SANDBOX_TRANSLATOR_H

#include "sandbox/sandbox.h"

typedef struct translation {
    guest *translator; /* NULL for a language that has a guest */
    ortet_value *answer;
    uint64_t spent; /* of the run's time */
} translation;

typedef struct translator_methods {
    /* Wrong code is an answer that makes the guest raise. After a timeout or an interrupt, which
     * the run then meets at its first step, the answer is empty. `box` must be settled. */
    ortet_status (*translate)(translation *self, ortet_sandbox *box, const ortet_request *request,
                              double timeout, ortet_error *err);
} translator_methods;

#endif
