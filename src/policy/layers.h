/* The inside of an authority: the policies in force, and the rules that they have for a tool. */
#ifndef ORTET_POLICY_LAYERS_H
#define ORTET_POLICY_LAYERS_H

#include "policy/grants.h"
#include "policy/ledger.h"

/* One policy in force, for one set of tools and one tenant. */
typedef struct layer {
    refcount references;
    arena memory;
    policy *rules;
    size_t rank;         /* 0 for the grants' own policy; narrowing ones count from 1 */
    coverage covered;    /* unset while there are no grants */
    account *accounts[]; /* for each rule; NULL where it has no budget */
} layer;

struct authority {
    refcount references;
    ortet_grants *grants; /* may be NULL */
    ledger *tenant;
    bool is_loaded; /* and has no grants yet: all its forks share `tenant` itself */
    unsigned owed;  /* the guards that it was saved under, and has not been given again */
    http_access http;
    size_t layer_count, narrowings;
    layer *layers[]; /* by rank; room for the pointers of `http` follows */
};

/* Start with `within` and `tool` set. */
typedef struct rule_walk {
    const authority *within;
    const granted_tool *tool;
    size_t layer_index, next;
    const layer *from;
    const tool_rule *rule;
    account *budget; /* NULL if the rule has none */
} rule_walk;

static inline bool next_rule(rule_walk *walk) {
    for (; walk->layer_index < walk->within->layer_count; walk->layer_index++, walk->next = 0) {
        const layer *from = walk->within->layers[walk->layer_index];
        const uint32_t *starts = &from->covered.starts[walk->tool->index];
        if (walk->next == starts[1] - starts[0])
            continue;
        uint32_t index = from->covered.rules[starts[0] + walk->next++];
        walk->from = from;
        walk->rule = &from->rules->rules[index];
        walk->budget = from->accounts[index];
        return true;
    }
    return false;
}

/* False if no call to the tool could ever pass. */
static inline bool is_offered(const authority *self, const granted_tool *tool) {
    for (size_t i = 0; i < self->layer_count; i++)
        if (ortet__policy_shuts(self->layers[i]->rules, self->layers[i]->covered, tool->index))
            return false;
    return true;
}

static inline size_t tool_count(const authority *self) {
    return self && self->grants ? self->grants->tool_count : 0;
}

/* The first tool from `*index` on that is offered, which `*index` is then past. */
static inline const granted_tool *next_offered(size_t *index, const authority *self) {
    while (*index < tool_count(self)) {
        const granted_tool *tool = &self->grants->tools[(*index)++];
        if (is_offered(self, tool))
            return tool;
    }
    return NULL;
}

/* Puts the head of a list or map before its items, and frees those. */
static inline void add_counted(buffer *out, enum ortet_wire_tag tag, size_t count, buffer *items) {
    ortet__wire_head(out, tag, count);
    ortet__buffer_absorb(out, items);
}

#endif
