/* Turns whole floats into integers where a schema asks for those. */
#include <stdlib.h>

#include "schema/schema.h"

/* What a big integer's digits cost in effort, which thereby bounds their memory too. */
enum { STEPS_PER_DIGIT = 8 };

static void make_integer(effort *work, ortet_value *value, arena *memory) {
    integer_room room;
    ortet_value integer = ortet__integer_of(&room, value->as.real);
    if (integer.type == ORTET_BIGINT) {
        if (!effort_spend(work, (size_t)integer.length * STEPS_PER_DIGIT))
            return;
        integer.as.data = ortet__arena_copy(memory, value_span(&integer));
        work->out_of_memory |= !integer.as.data;
    }
    if (!work->out_of_memory)
        *value = integer;
}

static void coerce_members(effort *work, const schema *node, ortet_value *value, arena *memory) {
    const schema *rest = rule_for_rest(node, value);
    bool *is_evaluated = rest ? ortet__schema_evaluated(work, node, value) : NULL;
    bool is_map = value->type == ORTET_MAP;
    for (size_t i = 0; i < value->length && effort_spend(work, 1); i++) {
        ortet_value *member = (ortet_value *)&value->as.items[is_map ? 2 * i + 1 : i];
        const schema *own =
            is_evaluated && !is_evaluated[i] ? rest : ortet__schema_for_item(work, node, value, i);
        ortet__schema_coerce(work, own, member, memory);
        const ortet_value *key = is_map ? member - 1 : &ortet__none;
        for (size_t j = 0; key->type == ORTET_STRING && j < node->patterns.count; j++) {
            const schema_member *each = &node->patterns.items[j];
            if (each->rule != own && ortet__pattern_matches(work, each->names, key))
                ortet__schema_coerce(work, each->rule, member, memory);
        }
    }
    free(is_evaluated);
}

/* A float stays one where a union has a choice, as `int | float` does. */
static const schema *branch_for(effort *work, const schema_list *list, const ortet_value *value) {
    const schema *only = NULL;
    if (value_has_items(value))
        return ortet__schemas_fitting(work, list, value);
    (void)effort_spend(work, list->count);
    return ortet__schemas_admitting(&only, list, KIND_NUMBER) == 1 ? only : NULL;
}

static const schema *consequence(effort *work, const schema *node, const ortet_value *value) {
    const schema *condition = node->condition;
    schema_list test = {.items = &condition, .count = condition != NULL};
    return ortet__schemas_fitting(work, &test, value) ? node->then : node->otherwise;
}

void ortet__schema_coerce(effort *work, const schema *node, ortet_value *value, arena *memory) {
    bool may_change = value_has_items(value) || value_is_whole_float(value);
    if (!node || node->is_any || !may_change || !effort_enter(work))
        return;
    if (value_has_items(value))
        coerce_members(work, node, value, memory);
    else if ((node->kinds & KIND_NUMBER) == KIND_INTEGER)
        make_integer(work, value, memory);
    ortet__schema_coerce(work, node->target, value, memory);
    for (size_t i = 0; i < node->all_of.count; i++)
        ortet__schema_coerce(work, node->all_of.items[i], value, memory);
    ortet__schema_coerce(work, branch_for(work, &node->any_of, value), value, memory);
    ortet__schema_coerce(work, branch_for(work, &node->one_of, value), value, memory);
    ortet__schema_coerce(work, consequence(work, node, value), value, memory);
    work->depth--;
}
