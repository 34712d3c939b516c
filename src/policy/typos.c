/* Finds rules and steps that a misspelt name makes void.
 *
 * One policy may serve several sets of tools, so a name that matches nothing is no fault by itself.
 * It is one if it restricts, and nearly spells a tool or an argument that goes unrestricted. */
#include <stdio.h>

#include "base/text.h"
#include "base/wording.h"
#include "policy/grants.h"

enum { MAX_COMPARISONS = 1 << 16, MAX_DEPTH = 32 };

static const ortet_span no_key = {"", 0};

/* ---- Names of tools ------------------------------------------------------------------------ */

/* Also sees through "tools.refund", and "refund, pay" or "refund|pay" for a list. */
static bool nearly_names(const char *written, const granted_tool *tool) {
    ortet_span name = ortet_text(tool->name), spelling = ortet_text(tool->spelling);
    while (*written) {
        if (starts_with(written, "tools."))
            written += strlen("tools.");
        ortet_span part = {written, strcspn(written, ",|")};
        written += part.length;
        written += strspn(written, ",| ");
        if (ortet__is_slip(part, name) ||
            (ortet__span_compare(name, spelling) && ortet__is_slip(part, spelling)))
            return true;
    }
    return false;
}

/* The letters that `written` needs of a tool for that. A list needs none. */
static uint64_t letters_needed(const char *written) {
    return strpbrk(written, ",|") || starts_with(written, "tools.")
               ? 0
               : ortet__letters_of(ortet_text(written));
}

static bool constrains_arguments(const tool_rule *rule) {
    return rule->args && !rule->args->is_any;
}

/* True if the rules for a tool restrict it in each way that `stray` would. A rule for all tools
 * shows no thought for this one, so it counts only where it is at least as strict. */
static bool is_restricted_like(const tool_rule *stray, const policy *rules, coverage covered,
                               size_t tool) {
    bool approve = !stray->approve, budget = stray->max_calls == NO_BUDGET;
    bool args = !constrains_arguments(stray);
    for (size_t i = covered.starts[tool]; i < covered.starts[tool + 1]; i++) {
        const tool_rule *rule = &rules->rules[covered.rules[i]];
        bool is_own = strcmp(rule->tools, "*") != 0;
        approve |= rule->approve;
        budget |= rule->max_calls <= stray->max_calls || (is_own && rule->max_calls != NO_BUDGET);
        args |= is_own && constrains_arguments(rule);
    }
    return approve && budget && args;
}

static ortet_status refuse_name(const char *place, const granted_tool *tool, ortet_error *err) {
    near_names near = {.count = 1, .best = {ortet_text(tool->name)}};
    return REFUSE(err, place, no_key,
                  "this matches no tool, and nearly spells one that it leaves unrestricted", &near);
}

/* ---- Names of arguments -------------------------------------------------------------------- */

/* A name in a rule's schema, in the place of one tool's schema that it is applied to. */
typedef struct sighting {
    const ortet_value *name;
    const char *place;
    ortet_span near; /* an argument that it nearly spells; without one, the tool has the name */
} sighting;

typedef struct comparison {
    bool is_exact; /* the rule is for one tool alone, so any name that the tool lacks is a fault */
    size_t left;   /* schemas may refer to themselves, so the search ends when this does */
    buffer *seen;  /* of sightings */
    ortet_error *err;
} comparison;

static void sight(comparison *self, const schema *rule, const schema *shape,
                  const ortet_value *name, const char *place) {
    sighting found = {name, place, {0}};
    bool is_there = ortet__schema_property(shape, value_span(name));
    for (size_t i = 0; !is_there && !found.near.data && i < shape->properties.count; i++) {
        ortet_span own = value_span(shape->properties.items[i].name);
        if (!ortet__schema_property(rule, own) && ortet__is_slip(value_span(name), own))
            found.near = own;
    }
    if (is_there || found.near.data)
        ortet__buffer_add(self->seen, &found, sizeof found);
}

static void sight_names(comparison *self, const schema *rule, const schema *shape) {
    const ortet_value *required = rule->given[KEY_REQUIRED];
    const ortet_value *dependent = rule->given[KEY_DEPENDENT_REQUIRED];
    for (size_t i = 0; i < rule->properties.count; i++)
        sight(self, rule, shape, rule->properties.items[i].name,
              rule->properties.items[i].rule->place);
    for (size_t i = 0; required && i < required->length; i++)
        sight(self, rule, shape, &required->as.items[i], rule->place);
    for (size_t i = 0; dependent && i < dependent->length; i++)
        sight(self, rule, shape, &dependent->as.items[2 * i], rule->place);
}

static ortet_status compare(comparison *self, const schema *rule, const schema *declared,
                            unsigned depth);

/* Holds one part of a rule against each way in which the tool lays the value out. */
static ortet_status compare_layouts(comparison *self, const schema *rule, const schema *declared,
                                    unsigned depth) {
    if (!declared || !self->left)
        return ORTET_OK;
    self->left--;
    sight_names(self, rule, declared);
    ortet_status status = ORTET_OK;
    for (size_t i = 0; !status && i < rule->properties.count; i++) {
        const schema_member *member = &rule->properties.items[i];
        const schema_member *own = ortet__schema_property(declared, value_span(member->name));
        status = compare(self, member->rule, own ? own->rule : declared->additional, depth + 1);
    }
    for (size_t i = 0; !status && i < rule->prefix.count; i++)
        status = compare(self, rule->prefix.items[i],
                         i < declared->prefix.count ? declared->prefix.items[i] : declared->items,
                         depth + 1);
    const schema *pairs[][2] = {{rule->items, declared->items},
                                {rule->contains, declared->items},
                                {rule->additional, declared->additional}};
    for (size_t i = 0; !status && i < COUNT_OF(pairs); i++)
        status = compare(self, pairs[i][0], pairs[i][1], depth + 1);
    /* What one branch of a union lacks, another may have. */
    bool is_exact = self->is_exact;
    self->is_exact &= ortet__schema_shape(declared, KIND_OBJECT) != NULL;
    const schema *part = NULL;
    for (size_t i = 0; !status && (part = ortet__schema_part(declared, i)); i++)
        status = compare_layouts(self, rule, part, depth);
    self->is_exact = is_exact;
    return status;
}

static ortet_status compare(comparison *self, const schema *rule, const schema *declared,
                            unsigned depth) {
    if (!rule || !declared || depth == MAX_DEPTH || !self->left)
        return ORTET_OK;
    const schema *shape = ortet__schema_shape(declared, KIND_OBJECT);
    for (size_t i = 0; self->is_exact && shape && i < rule->properties.count; i++) {
        const schema_member *member = &rule->properties.items[i];
        near_names near = {.wanted = value_span(member->name)};
        if (!ortet__schema_lacks(shape, near.wanted))
            continue;
        for (size_t j = 0; j < shape->properties.count; j++)
            ortet__near_consider(&near, value_span(shape->properties.items[j].name));
        return REFUSE(self->err, member->rule->place, no_key, "the tool has no such argument",
                      &near);
    }
    ortet_status status = compare_layouts(self, rule, declared, depth);
    const schema *part = NULL;
    for (size_t i = 0; !status && (part = ortet__schema_part(rule, i)); i++)
        status = compare(self, part, declared, depth + 1);
    return status;
}

/* By name, and for each name first those in which a tool has it. */
static int order_sightings(const void *left, const void *right) {
    const sighting *a = left, *b = right;
    if (a->name != b->name)
        return (uintptr_t)a->name < (uintptr_t)b->name ? -1 : 1;
    return ortet__span_compare(a->near.data ? a->near : no_key, b->near.data ? b->near : no_key);
}

/* Refuses a name that no tool of its rule has, and that nearly spells one. */
static ortet_status judge_sightings(buffer *seen, ortet_error *err) {
    if (seen->failed)
        return FAIL_NOMEM(err);
    ortet__buffer_sort(seen, sizeof(sighting), order_sightings);
    const sighting *all = (void *)seen->data;
    for (size_t i = 0; i < ITEM_COUNT(sighting, seen); i++) {
        if (!all[i].near.data || (i && all[i - 1].name == all[i].name))
            continue;
        buffer problem = {0};
        buffer_add_text(&problem, "no tool that the entry matches has the argument ");
        ortet__show(&problem, all[i].name, BRIEFLY, AS_JSON);
        ortet__refuse_policy(err, all[i].place, no_key, buffer_span(&problem).data,
                             &(near_names){.count = 1, .best = {all[i].near}});
        ortet__buffer_free(&problem);
        return ORTET_BAD_POLICY;
    }
    return ORTET_OK;
}

/* ---- Rules and steps ----------------------------------------------------------------------- */

static ortet_status check_arguments(const ortet_grants *self, const tool_rule *rule,
                                    ortet_error *err) {
    buffer seen = {0};
    ortet_status status = ORTET_OK;
    const granted_tool *tool = NULL;
    for (size_t at = 0;
         !status && rule->args && (tool = ortet__next_match(&at, self, rule->tools));) {
        comparison one = {!strchr(rule->tools, '*'), MAX_COMPARISONS, &seen, err};
        status = compare(&one, rule->args, tool->args, 0);
    }
    if (!status)
        status = judge_sightings(&seen, err);
    ortet__buffer_free(&seen);
    return status;
}

static bool matches_some(const ortet_grants *self, const char *wildcard) {
    return ortet__next_match(&(size_t){0}, self, wildcard);
}

ortet_status ortet__check_rules(const ortet_grants *self, const policy *rules, coverage covered,
                                ortet_error *err) {
    ortet_status status = ORTET_OK;
    for (size_t i = 0; !status && i < rules->rule_count; i++) {
        const tool_rule *rule = &rules->rules[i];
        if (matches_some(self, rule->tools)) {
            status = check_arguments(self, rule, err);
            continue;
        }
        uint64_t letters = letters_needed(rule->tools);
        for (size_t tool = 0; !status && tool < self->tool_count; tool++)
            if (may_be_slip(letters, self->tools[tool].letters) &&
                !ortet__policy_shuts(rules, covered, tool) &&
                !is_restricted_like(rule, rules, covered, tool) &&
                nearly_names(rule->tools, &self->tools[tool]))
                status = refuse_name(rule->place, &self->tools[tool], err);
    }
    return status;
}

/* True if a step of the same name is meant for this tool too. */
static bool has_twin_for(const ortet_grants *self, const granted_step *stray,
                         const granted_tool *tool) {
    for (const granted_step *step = self->steps; step < self->steps + self->step_count; step++)
        if (!strcmp(step->name, stray->name) && strcmp(step->tools, "*") != 0 &&
            ortet__tool_matches(tool, step->tools))
            return true;
    return false;
}

ortet_status ortet__check_steps(const ortet_grants *self, ortet_error *err) {
    for (const granted_step *step = self->steps; step < self->steps + self->step_count; step++) {
        /* A call that no approver is asked about waits. */
        if (step->is_approver || matches_some(self, step->tools))
            continue;
        uint64_t letters = letters_needed(step->tools);
        for (size_t i = 0; i < self->tool_count; i++) {
            const granted_tool *tool = &self->tools[i];
            if (!may_be_slip(letters, tool->letters) || !nearly_names(step->tools, tool) ||
                has_twin_for(self, step, tool) ||
                (self->rules && ortet__policy_shuts(self->rules, self->covered, i)))
                continue;
            char place[2 * MAX_NAME + 32];
            (void)snprintf(place, sizeof place, "the step \"%s\" for \"%s\"", step->name,
                           step->tools);
            return refuse_name(place, tool, err);
        }
    }
    return ORTET_OK;
}
