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

static size_t parameter_count(const granted_tool *tool) {
    return tool->parameters ? tool->parameters->properties.count : 0;
}

static bool deny_for(denial *why, const granted_tool *tool, const char *before,
                     const ortet_value *value, const char *after) {
    DENY(why, "TypeError", "%s(): %s", tool->spelling, before);
    ortet__show(&why->message, value, BRIEFLY, AS_JSON);
    buffer_add_text(&why->message, after);
    return false;
}

/* `filled` is the number of parameters that are given by position. */
static bool check_form(denial *why, const granted_tool *tool, const ortet_value *named,
                       size_t filled) {
    size_t most = parameter_count(tool);
    for (size_t i = 0; i < named->length; i++)
        if (named->as.items[2 * i].type != ORTET_STRING)
            return deny_for(why, tool, "an argument is named ", &named->as.items[2 * i],
                            ", but names must be strings");
    if (filled > most) {
        DENY(why, "TypeError", "%s() takes %s%zu positional argument%s, but got %zu; it is %s%s",
             tool->spelling, most ? "at most " : "", most, most == 1 ? "" : "s", filled,
             tool->spelling, tool->signature);
        return false;
    }
    for (size_t i = 0; i < filled; i++) {
        const ortet_value *name = tool->parameters->properties.items[i].name;
        if (find_key(named, name))
            return deny_for(why, tool, "the argument ", name,
                            " is given both by position and by name");
    }
    return true;
}

/* Fills `pairs` with borrowed arguments: positional, then named, then defaults. */
static ortet_value gather(ortet_value *pairs, const granted_tool *tool, const ortet_value *named,
                          const ortet_value *positional) {
    size_t used = 0, filled = parameters_filled(tool, positional->length);
    for (size_t i = 0; i < filled; i++) {
        const ortet_value *given = &positional->as.items[i];
        ortet_value rest = {ORTET_LIST, positional->length - (uint32_t)i, {.items = given}};
        pairs[used++] = *tool->parameters->properties.items[i].name;
        pairs[used++] = i == tool->rest ? rest : *given;
    }
    for (size_t i = 0; i < value_item_count(named); i++)
        pairs[used++] = named->as.items[i];
    for (size_t i = filled; i < parameter_count(tool) && tool->args->fills_defaults; i++) {
        const schema_member *parameter = &tool->parameters->properties.items[i];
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

ortet_status ortet__authority_bind(ortet_value **out, denial *why, const granted_tool *tool,
                                   const ortet_value *named, const ortet_value *positional,
                                   ortet_error *err) {
    *out = NULL;
    named = named ? named : &ortet__none;
    positional = positional ? positional : &ortet__none;
    if (!check_form(why, tool, named, parameters_filled(tool, positional->length)))
        return ORTET_OK;
    ortet_value *pairs = malloc((1 + 2 * (parameter_count(tool) + named->length)) * sizeof *pairs);
    if (!pairs)
        return FAIL_NOMEM(err);
    ortet_value view = gather(pairs, tool, named, positional);
    footprint size = measure(&view);
    ortet_value *args = pack(&view, size);
    free(pairs);
    if (!args)
        return FAIL_NOMEM(err);
    effort work = effort_for(args);
    const ortet_value *repeat = find_repeated_key(&work, args, size.nodes);
    if (repeat)
        (void)deny_for(why, tool, "the key ", repeat, " is given twice");
    else if (size.has_whole_float && tool->args)
        make_integers(&args, &work, tool->args);
    if (!repeat && work.exhausted)
        DENY(why, "TypeError", "%s(): the arguments are too large or too intricate to check",
             tool->spelling);
    if (repeat || effort_failed(&work))
        free(args);
    else
        *out = args;
    return work.out_of_memory ? FAIL_NOMEM(err) : ORTET_OK;
}
