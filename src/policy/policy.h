/* One policy document, read. It is immutable, and knows nothing of any sandbox. */
#ifndef ORTET_POLICY_POLICY_H
#define ORTET_POLICY_POLICY_H

#include "base/ref.h"
#include "http/http.h"
#include "schema/schema.h"

enum { MAX_TOOLS = 10000, MAX_RULES = 10000, MAX_NAME = 256 };

#define NO_BUDGET UINT64_MAX

/* One entry of the "tools" section. */
typedef struct tool_rule {
    const char *tools;  /* a name in which * matches anything */
    const char *place;  /* as messages name it */
    const schema *args; /* may be NULL */
    uint64_t max_calls; /* or NO_BUDGET */
    bool approve;
} tool_rule;

typedef struct policy {
    refcount references;
    arena memory;
    ortet_value *source;
    uint64_t checksum; /* of the source */
    bool lists_tools;  /* it has a "tools" section, and so denies those that no rule matches */
    bool asks_approval;
    tool_rule *rules;
    size_t rule_count;
    http_rules *http; /* NULL without that section */
} policy;

ortet_status ortet__policy_read(policy **out, const ortet_value *source, ortet_error *err);
void ortet__policy_release(policy *self);

/* A copy of a caller's document that is well formed and has no key twice. */
ortet_status ortet__document_copy(ortet_value **out, const ortet_value *source, const char *what,
                                  ortet_error *err);

/* From 1 to MAX_NAME bytes of UTF-8, with no control character. */
bool ortet__is_fit_name(ortet_span name);

#endif
