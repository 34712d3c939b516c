/* The inside of ortet_grants. */
#ifndef ORTET_POLICY_GRANTS_H
#define ORTET_POLICY_GRANTS_H

#include "policy/authority.h"
#include "policy/policy.h"

typedef struct tool_name {
    ortet_span name;
    const granted_tool *tool;
} tool_name;

/* Which rules of one policy apply to each tool: for tool `i`, those whose indexes are in
 * rules[starts[i]] up to rules[starts[i + 1]]. */
typedef struct coverage {
    const uint32_t *starts, *rules;
} coverage;

struct ortet_grants {
    refcount references;
    arena memory;
    granted_tool *tools;
    size_t tool_count;
    tool_name *names; /* names and spellings, sorted */
    size_t name_count;
    granted_step *steps;
    size_t step_count;
    bool waives_steps;
    policy *rules; /* may be NULL */
    coverage covered;
    http_credentials *credentials;
    registry *registries;      /* may be NULL */
    int audit_log;             /* -1 if there is none */
    atomic_bool audit_is_torn; /* it ends in the middle of a line */
};

/* How many parameters that many positional arguments are for. */
static inline size_t parameters_filled(const granted_tool *tool, size_t positional) {
    return positional > tool->rest ? tool->rest + 1 : positional;
}

/* `self` may be NULL. */
const granted_tool *ortet__grants_find(const ortet_grants *self, ortet_span name);

/* True if the tool's name or its spelling matches. */
bool ortet__tool_matches(const granted_tool *tool, const char *wildcard);

/* The tools that match, in turn. `*cursor` starts at 0. NULL past the last. */
const granted_tool *ortet__next_match(size_t *cursor, const ortet_grants *self,
                                      const char *wildcard);

/* Also refuses the rules that ortet__check_rules does. */
ortet_status ortet__grants_cover(coverage *out, arena *memory, const ortet_grants *self,
                                 const policy *rules, ortet_error *err);

/* True if the policy lets no call to the tool of that index pass. */
bool ortet__policy_shuts(const policy *rules, coverage covered, size_t tool);

/* ---- typos.c */

/* These refuse a rule or a step that would leave a tool open because a name in it is misspelt. */
ortet_status ortet__check_rules(const ortet_grants *self, const policy *rules, coverage covered,
                                ortet_error *err);
ortet_status ortet__check_steps(const ortet_grants *self, ortet_error *err);

#endif
