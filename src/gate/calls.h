/* A run's calls to the host, from the guest's message to its answer.
 *
 * A call is checked against schema, policy and budgets, passes its chain of steps, spends its
 * budgets, and only then reaches the host. The host hears of it through an event, never on the
 * guest's fiber, and its reply comes through an inbox that any thread may add to. */
#ifndef ORTET_GATE_CALLS_H
#define ORTET_GATE_CALLS_H

#include "base/value.h"
#include "gate/call_table.h"
#include "policy/authority.h"

#define APPROVAL_STEP "approve"

struct calls;

/* Takes in replies and moves transfers on. True if there is more to do at once. */
bool ortet__calls_poll(struct calls *self);

/* Moves calls along until one needs the host. False if none does. */
bool ortet__calls_event(ortet_event *out, struct calls *self, double time_left);

/* Hands an event to its callback. False if it has none. */
bool ortet__calls_invoke(const struct calls *self, ortet_sandbox *box, const ortet_event *event);

/* Fails each call that is with the host, and refuses all later ones. */
void ortet__calls_time_out(struct calls *self);

/* The decisions, and the answers in `request`, are checked before any takes effect. */
ortet_status ortet__calls_decide(struct calls *self, const ortet_decision *decisions, size_t count,
                                 const ortet_request *request, ortet_error *err);

/* Whether a transfer is under way. The second adds what they wait for. */
bool ortet__calls_are_fetching(const struct calls *self);
void ortet__calls_await(wait_set *out, const struct calls *self);

/* Puts `granted`, which the caller keeps alive, in place of the grants that the gate was given. */
void ortet__calls_grant(struct calls *self, authority *granted);

/* Safe from any thread. With a `verdict`, the reply is a step's, and `error_message` its reason. */
ortet_status ortet__reply_post(struct calls *self, const ortet_pending_answer *given,
                               ortet_verdict verdict, ortet_error *err);

#endif
