/* What one sandbox may reach: its grants, the policies that narrow them, and the budgets spent.
 *
 * An authority is immutable but for its budgets, and is shared by forks on any thread. NULL is the
 * authority of a sandbox with no grants, and every function here accepts it. */
#ifndef ORTET_POLICY_AUTHORITY_H
#define ORTET_POLICY_AUTHORITY_H

#include "base/denial.h"
#include "http/http.h"

typedef struct authority authority;

typedef struct granted_tool {
    const char *name;
    const char *spelling; /* an identifier for all guests; often the name itself */
    uint64_t letters;     /* of both; or all there are, if those differ */
    size_t index;
    ortet_call_fn *call;
    void *user;
    const char *description;
    const char *signature;               /* in Python, from the opening bracket on */
    const struct schema *args, *returns; /* each may be NULL */
    const struct schema *parameters;     /* the part of `args` that lists them; may be NULL */
    size_t rest;                         /* the index of the first with "x-rest", or SIZE_MAX */
    bool names_types;                    /* `args` has an "x-type" */
    ortet_value *args_source, *returns_source;
} granted_tool;

typedef struct granted_step {
    const char *name;
    const char *tools; /* a name in which * matches anything */
    bool is_approver;
    ortet_call_fn *check;
    void *user;
} granted_step;

/* Of a new sandbox or a fork. `grants` and `narrow` may be NULL. Narrowing policies stay in force
 * whatever else is given. Only `fresh` starts budgets anew: a rule of a new policy goes on with the
 * count that `parent` has under its key. Tools are refused while a guard that a loaded `parent` was
 * saved under is missing. `other` is `parent`, or stands in for it in a fork that leaves `parent`
 * behind but for the guards that it owes. With nothing to change, `*out` is `other`, shared. */
ortet_status ortet__authority_derive(authority **out, const authority *parent, authority *other,
                                     ortet_grants *grants, const ortet_value *narrow, bool fresh,
                                     ortet_error *err);
authority *ortet__authority_share(authority *self);
void ortet__authority_release(authority *self);

/* What is stored of it: the budgets spent, as a map from rule to count, and the kinds of guard that
 * it is under. From that comes an authority with no grants. `spent` may be hostile. */
ortet_status ortet__authority_spent(ortet_value **out, authority *self, ortet_error *err);
ortet_status ortet__authority_load(authority **out, const ortet_value *spent, ortet_error *err);

/* To tell whether two authorities have the same tools and chain. May be NULL. */
ortet_grants *ortet__authority_grants(const authority *self);
bool ortet__authority_is_narrowed(const authority *self);

/* True if any call could become pending: there are steps, or a rule says "approve". */
bool ortet__authority_may_pause(const authority *self);

/* By its name or its safe spelling. NULL, with `why` filled in, if there is none. */
const granted_tool *ortet__authority_tool(denial *why, const authority *self, ortet_span name);

/* One map of arguments from a guest's `named` map and `positional` list, either of which may be
 * NULL, with defaults filled in. `*out` is NULL if `why` was filled in. Fails only for memory. */
ortet_status ortet__authority_bind(ortet_value **out, denial *why, const granted_tool *tool,
                                   const ortet_value *named, const ortet_value *positional,
                                   ortet_error *err);

/* Checks the tool's own schema, then every policy, then that the budgets have room. It spends
 * nothing, and returns false if it filled in `why`. */
bool ortet__authority_check(bool *needs_approval, denial *why, authority *self,
                            const granted_tool *tool, const ortet_value *args);

/* Spends one call from every budget that applies, or from none. */
bool ortet__authority_spend(denial *why, authority *self, const granted_tool *tool);

/* Takes back what was just spent, for a call that was not made after all. */
void ortet__authority_refund(authority *self, const granted_tool *tool);

/* Spends for a call that was made elsewhere, whether or not there is room. */
void ortet__authority_charge(authority *self, ortet_span tool);

/* The first step from `*index` on that stands before the tool, and its index. NULL past the last.
 */
const granted_step *ortet__authority_step(size_t *index, const authority *self,
                                          const granted_tool *tool);

/* Valid as long as the authority is. */
const http_access *ortet__authority_http(const authority *self);

/* Adds a line to the audit log, if there is one. Returns an errno value. */
bool ortet__authority_is_audited(const authority *self);
int ortet__authority_audit(const authority *self, ortet_span line);

#endif
