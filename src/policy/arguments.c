/* Turns what a guest passed into the one map that is checked, and that the tool then receives. */
#include <stdlib.h>

#include "base/wording.h"
#include "policy/grants.h"

typedef struct footprint {
    size_t nodes, bytes;
    bool has_whole_float;
} footprint;

static bool has_data(const ortet_value *value) {
    return value->type == ORTET_BIGINT || value->type == ORTET_STRING || value->type == ORTET_BYTES;
}

static footprint measure(const ortet_value *value) {
    footprint size = {0};
    value_walk walk;
    for (ortet__walk_start(&walk, value); ortet__walk_next(&walk);) {
        size.nodes += !walk.leaving;
        size.bytes += has_data(walk.value) ? (size_t)walk.value->length + 1 : 0;
        size.has_whole_float |= value_is_whole_float(walk.value);
    }
    return size;
}

/* A copy in one block, whose nodes come first. They serve as the queue of what is left to copy. */
static ortet_value *pack(const ortet_value *value, footprint size) {
    ortet_value *nodes = malloc((size.nodes + 1) * sizeof *nodes + size.bytes);
    if (!nodes)
        return NULL;
    char *data = (char *)(nodes + size.nodes);
    nodes[0] = *value;
    for (size_t done = 0, used = 1; done < used; done++) {
        ortet_value *node = &nodes[done];
        if (has_data(node)) {
            node->as.data = memcpy(data, value_span(node).data, node->length);
            data += node->length;
            *data++ = 0;
        } else if (value_has_items(node)) {
            size_t count = value_item_count(node);
            if (count)
                memcpy(nodes + used, node->as.items, count * sizeof *nodes);
            node->as.items = nodes + used;
            used += count;
        }
    }
    return nodes;
}

static const ortet_value *find_key(const ortet_value *map, const ortet_value *name) {
    for (size_t i = 0; i < map->length; i++) {
        const ortet_value *pair = &map->as.items[2 * i];
        if (pair->length == name->length &&
            !ortet__span_compare(value_span(pair), value_span(name)))
            return pair + 1;
    }
    return NULL;
}

static bool deny_for(denial *why, const tool_entry *tool, const char *before,
                     const ortet_value *value, const char *after) {
    DENY(why, "TypeError", "%s(): %s", tool->spelling, before);
    ortet__show(&why->message, value, BRIEFLY, AS_JSON);
    buffer_add_text(&why->message, after);
    return false;
}

static bool check_form(denial *why, const tool_entry *tool, const ortet_value *named,
                       const ortet_value *positional) {
    size_t most = tool->parameters ? tool->parameters->properties.count : 0;
    if (named->type != ORTET_MAP)
        return deny_for(why, tool, "the named arguments are ", named, ", but must be an object");
    if (positional->type != ORTET_LIST)
        return deny_for(why, tool, "the positional arguments are ", positional,
                        ", but must be an array");
    for (size_t i = 0; i < named->length; i++)
        if (named->as.items[2 * i].type != ORTET_STRING)
            return deny_for(why, tool, "an argument is named ", &named->as.items[2 * i],
                            ", but names must be strings");
    if (positional->length > most) {
        DENY(why, "TypeError", "%s() takes %s%zu positional argument%s, but got %u; it is %s%s",
             tool->spelling, most ? "at most " : "", most, most == 1 ? "" : "s", positional->length,
             tool->spelling, tool->signature);
        return false;
    }
    for (size_t i = 0; i < positional->length; i++) {
        const ortet_value *name = tool->parameters->properties.items[i].name;
        if (find_key(named, name))
            return deny_for(why, tool, "the argument ", name,
                            " is given both by position and by name");
    }
    return true;
}

/* Fills `pairs` with borrowed arguments: positional, then named, then defaults. */
static ortet_value gather(ortet_value *pairs, const schema_members *parameters, bool fills_defaults,
                          const ortet_value *named, const ortet_value *positional) {
    size_t used = 0;
    for (size_t i = 0; i < positional->length && i < parameters->count; i++) {
        pairs[used++] = *parameters->items[i].name;
        pairs[used++] = positional->as.items[i];
    }
    for (size_t i = 0; i < value_item_count(named); i++)
        pairs[used++] = named->as.items[i];
    for (size_t i = positional->length; fills_defaults && i < parameters->count; i++) {
        const schema_member *parameter = &parameters->items[i];
        if (parameter->rule->fallback && !find_key(named, parameter->name)) {
            pairs[used++] = *parameter->name;
            pairs[used++] = *parameter->rule->fallback;
        }
    }
    return (ortet_value){.type = ORTET_MAP, .length = (uint32_t)(used / 2), .as.items = pairs};
}

/* Of a key that a map has twice, a check might see one value and the tool the other. */
static const ortet_value *find_repeated_key(effort *work, const ortet_value *nodes, size_t count) {
    const ortet_value *repeat = NULL;
    for (size_t i = 0; !repeat && i < count && !effort_failed(work); i++)
        if (nodes[i].type == ORTET_MAP)
            repeat = ortet__find_repeat(work, &nodes[i]);
    return repeat;
}

/* Puts the positional arguments from the parameter with "x-rest" on into one list. False for lack
 * of memory. `*room` is the caller's to free. */
static bool fold_rest(ortet_value *positional, ortet_value **room, const schema *parameters) {
    size_t at = ortet__schema_rest(parameters);
    if (positional->type != ORTET_LIST || at >= positional->length)
        return true;
    *room = malloc((at + 1) * sizeof **room);
    if (!*room)
        return false;
    memcpy(*room, positional->as.items, at * sizeof **room);
    (*room)[at] = (ortet_value){
        ORTET_LIST, positional->length - (uint32_t)at, {.items = positional->as.items + at}};
    *positional = (ortet_value){ORTET_LIST, (uint32_t)at + 1, {.items = *room}};
    return true;
}

static void make_integers(ortet_value **args, effort *work, const schema *declared) {
    arena digits = {0};
    ortet__schema_coerce(work, declared, *args, &digits);
    if (digits.last && !effort_failed(work)) {
        ortet_value *whole = pack(*args, measure(*args));
        work->out_of_memory = !whole;
        free(*args);
        *args = whole;
    }
    ortet__arena_free(&digits);
}

static ortet_status bind_all(ortet_value **out, denial *why, const tool_entry *entry,
                             const ortet_value *named, const ortet_value *positional,
                             ortet_error *err) {
    static const schema_members no_parameters = {0};
    if (!check_form(why, entry, named, positional))
        return ORTET_OK;
    const schema_members *parameters =
        entry->parameters ? &entry->parameters->properties : &no_parameters;
    ortet_value few[32];
    size_t room = 2 * (parameters->count + named->length);
    ortet_value *pairs = room <= COUNT_OF(few) ? few : malloc(room * sizeof *pairs);
    if (!pairs)
        return FAIL_NOMEM(err);
    bool fills_defaults = entry->args && entry->args->fills_defaults;
    ortet_value view = gather(pairs, parameters, fills_defaults, named, positional);
    footprint size = measure(&view);
    ortet_value *args = pack(&view, size);
    if (pairs != few)
        free(pairs);
    if (!args)
        return FAIL_NOMEM(err);
    effort work = effort_for(args);
    const ortet_value *repeat = find_repeated_key(&work, args, size.nodes);
    if (repeat)
        (void)deny_for(why, entry, "the key ", repeat, " is given twice");
    else if (size.has_whole_float && entry->args)
        make_integers(&args, &work, entry->args);
    if (!repeat && work.exhausted)
        DENY(why, "TypeError", "%s(): the arguments are too large or too intricate to check",
             entry->spelling);
    if (repeat || effort_failed(&work))
        free(args);
    else
        *out = args;
    return work.out_of_memory ? FAIL_NOMEM(err) : ORTET_OK;
}

ortet_status ortet__authority_bind(ortet_value **out, denial *why, const granted_tool *tool,
                                   const ortet_value *named, const ortet_value *positional,
                                   ortet_error *err) {
    static const ortet_value no_map = {.type = ORTET_MAP}, no_list = {.type = ORTET_LIST};
    const tool_entry *entry = entry_of(tool);
    ortet_value folded = positional ? *positional : no_list, *room = NULL;
    *out = NULL;
    ortet_status status = fold_rest(&folded, &room, entry->parameters)
                              ? bind_all(out, why, entry, named ? named : &no_map, &folded, err)
                              : FAIL_NOMEM(err);
    free(room);
    return status;
}
