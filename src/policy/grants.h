/* The inside of ortet_grants. */
#ifndef ORTET_POLICY_GRANTS_H
#define ORTET_POLICY_GRANTS_H

#include "policy/authority.h"
#include "policy/policy.h"

typedef struct tool_entry {
    granted_tool granted; /* first, so that a pointer to it leads here */
    const char *spelling; /* an identifier for all guests; often the name itself */
    const char *description;
    const char *signature;        /* in Python, from the opening bracket on */
    const schema *args, *returns; /* each may be NULL */
    const schema *parameters;     /* the part of `args` that lists them; may be NULL */
    bool names_types;             /* `args` has an "x-type" */
    ortet_value *args_source, *returns_source;
} tool_entry;

typedef struct step_entry {
    granted_step granted;
    const char *tools; /* a name in which * matches anything */
} step_entry;

typedef struct tool_name {
    ortet_span name;
    const tool_entry *tool;
} tool_name;

/* Which rules of one policy apply to each tool: for tool `i`, those whose indexes are in
 * rules[starts[i]] up to rules[starts[i + 1]]. */
typedef struct coverage {
    const uint32_t *starts, *rules;
} coverage;

struct ortet_grants {
    refcount references;
    arena memory;
    tool_entry *tools;
    size_t tool_count;
    tool_name *names; /* names and spellings, sorted */
    size_t name_count;
    step_entry *steps;
    size_t step_count;
    bool waives_steps;
    policy *rules; /* may be NULL */
    coverage covered;
    http_credentials *credentials;
    registry *registries;      /* may be NULL */
    int audit_log;             /* -1 if there is none */
    atomic_bool audit_is_torn; /* it ends in the middle of a line */
};

static inline const tool_entry *entry_of(const granted_tool *tool) {
    return (const tool_entry *)tool;
}

const tool_entry *ortet__grants_find(const ortet_grants *self, ortet_span name);

/* True if the tool's name or its spelling matches. */
bool ortet__tool_matches(const tool_entry *tool, const char *wildcard);

/* Also refuses the rules that ortet__check_rules does. */
ortet_status ortet__grants_cover(coverage *out, arena *memory, const ortet_grants *self,
                                 const policy *rules, ortet_error *err);

/* ---- typos.c */

/* These refuse a rule or a step that would leave a tool open because a name in it is misspelt. */
ortet_status ortet__check_rules(const ortet_grants *self, const policy *rules, coverage covered,
                                ortet_error *err);
ortet_status ortet__check_steps(const ortet_grants *self, ortet_error *err);

#endif
