/* Turns whole floats into integers where a schema asks for those. */
#include "schema/checker.h"

/* What a big integer's digits cost in effort, which thereby bounds their memory too. */
enum { STEPS_PER_DIGIT = 8 };

static void make_integer(checker *run, ortet_value *value, arena *memory) {
    integer_room room;
    ortet_value integer = ortet__integer_of(&room, value->as.real);
    if (integer.type == ORTET_BIGINT) {
        if (!effort_spend(&run->work, (size_t)integer.length * STEPS_PER_DIGIT))
            return;
        integer.as.data = ortet__arena_copy(memory, value_span(&integer));
        run->work.out_of_memory |= !integer.as.data;
    }
    if (!run->work.out_of_memory)
        *value = integer;
}

static const schema *fitting_branch(checker *run, const schema_list *branches,
                                    const ortet_value *value) {
    for (size_t i = 0; i < branches->count; i++)
        if (ortet__try_branch(run, branches->items[i], value, NULL) == FITS)
            return branches->items[i];
    return NULL;
}

static void coerce(checker *run, const schema *node, ortet_value *value, arena *memory) {
    if (!node || node->is_any || !checker_enter(run))
        return;
    if (value_is_whole_float(value) && (node->kinds & KIND_NUMBER) == KIND_INTEGER)
        make_integer(run, value, memory);
    if (value_has_items(value)) {
        ortet_value *items = (ortet_value *)value->as.items;
        for (size_t i = 0; i < value->length && effort_spend(&run->work, 1); i++)
            coerce(run, ortet__schema_for_item(&run->work, node, value, i),
                   &items[value->type == ORTET_MAP ? 2 * i + 1 : i], memory);
        coerce(run, node->target, value, memory);
        for (size_t i = 0; i < node->all_of.count; i++)
            coerce(run, node->all_of.items[i], value, memory);
        coerce(run, fitting_branch(run, &node->any_of, value), value, memory);
        coerce(run, fitting_branch(run, &node->one_of, value), value, memory);
    }
    run->depth--;
}

void ortet__schema_coerce(effort *work, ortet_value *args, const schema *self, arena *memory) {
    checker run = {.work = *work};
    coerce(&run, self, args, memory);
    *work = run.work;
}
