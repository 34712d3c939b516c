/* Turns whole floats into integers where a schema asks for those. */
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

void ortet__schema_coerce(effort *work, const schema *node, ortet_value *value, arena *memory) {
    if (!node || node->is_any || !effort_enter(work))
        return;
    if (value_is_whole_float(value) && (node->kinds & KIND_NUMBER) == KIND_INTEGER)
        make_integer(work, value, memory);
    if (value_has_items(value)) {
        ortet_value *items = (ortet_value *)value->as.items;
        for (size_t i = 0; i < value->length && effort_spend(work, 1); i++)
            ortet__schema_coerce(work, ortet__schema_for_item(work, node, value, i),
                                 &items[value->type == ORTET_MAP ? 2 * i + 1 : i], memory);
        ortet__schema_coerce(work, node->target, value, memory);
        for (size_t i = 0; i < node->all_of.count; i++)
            ortet__schema_coerce(work, node->all_of.items[i], value, memory);
        ortet__schema_coerce(work, ortet__schemas_fitting(work, &node->any_of, value), value,
                             memory);
        ortet__schema_coerce(work, ortet__schemas_fitting(work, &node->one_of, value), value,
                             memory);
    }
    work->depth--;
}
