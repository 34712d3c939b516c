/* Checks arguments against a schema.
 *
 * There are three verdicts. A bound says nothing about NaN, nor, in a policy, about a string or a
 * key that is absent. Calling that a failure would let it through "not", "if" and "oneOf", so it
 * stays UNSURE through all of them, and only FITS lets a call go ahead. */
#include <stdlib.h>

#include "base/text.h"
#include "base/wording.h"
#include "schema/checker.h"
#include "schema/numeral.h"

typedef enum verdict { FAILS, UNSURE, FITS } verdict;

/* One schema on one value. */
typedef struct visit {
    checker *run;
    const schema *node;
    const ortet_value *value;
    const trail *path;
    verdict result;
} visit;

static verdict check(checker *run, const schema *node, const ortet_value *value, const trail *path);

static unsigned plain_kind(const ortet_value *value) {
    static const unsigned kinds[] = {
        [ORTET_NONE] = KIND_NULL,      [ORTET_BOOL] = KIND_BOOLEAN,   [ORTET_INT] = KIND_INTEGER,
        [ORTET_BIGINT] = KIND_INTEGER, [ORTET_FLOAT] = KIND_FRACTION, [ORTET_STRING] = KIND_STRING,
        [ORTET_BYTES] = KIND_BYTES,    [ORTET_LIST] = KIND_ARRAY,     [ORTET_MAP] = KIND_OBJECT};
    return value_is_whole_float(value) ? KIND_INTEGER : kinds[value->type];
}

/* A numeral takes much room, so what reads one is kept out of the frames of the recursion. */
#define APART __attribute__((noinline))

APART static unsigned numeral_kind(effort *work, const ortet_value *value) {
    numeral read;
    ortet__numeral_read(&read,
                        effort_spend(work, value->length) ? value_span(value) : ortet_text(""));
    return KIND_STRING | plain_kind(&read.number);
}

static unsigned kind_of(effort *work, const ortet_value *value) {
    return value->type == VALUE_NUMERAL ? numeral_kind(work, value) : plain_kind(value);
}

/* Checks without giving a reason. */
static verdict try_branch(checker *run, const schema *node, const ortet_value *value,
                          const trail *path) {
    buffer *why = run->why;
    run->why = NULL;
    verdict result = check(run, node, value, path);
    run->why = why;
    return result;
}

/* False once the visit is settled. In a branch, a later failure may still outweigh a doubt. */
static bool note(visit *at, verdict part) {
    if (part < at->result)
        at->result = part;
    if (effort_failed(&at->run->work))
        return false;
    return at->result == FITS || (at->result == UNSURE && !at->run->why);
}

/* ---- Verdicts ------------------------------------------------------------------------------ */

static bool judge(visit *at, keyword key, verdict part) {
    buffer *out = part == FITS ? NULL : ortet__begin_reason(at->run, at->value, at->path);
    if (out) {
        ortet__keyword_in_words(out, at->node, key, AT_LENGTH);
        if (part == UNSURE && key >= KEY_CONTAINS)
            buffer_add_text(out, ", which cannot be told of a value that is absent, not finite or "
                                 "of another type");
        ortet__name_rule(at->run, at->node, key);
    }
    return note(at, part);
}

static bool demand(visit *at, keyword key, bool holds) {
    return judge(at, key, holds ? FITS : FAILS);
}

/* For a value that the keyword says nothing about. */
static bool doubt(visit *at, keyword key, const char *needed) {
    buffer *out = ortet__begin_reason(at->run, at->value, at->path);
    if (out) {
        ortet__buffer_format(out, "be %s and ", needed);
        ortet__keyword_in_words(out, at->node, key, AT_LENGTH);
        ortet__name_rule(at->run, at->node, key);
    }
    return note(at, UNSURE);
}

static bool wrong_kind(visit *at, keyword key, unsigned kinds) {
    buffer *out = ortet__begin_reason(at->run, at->value, at->path);
    if (out) {
        buffer_add_text(out, "be ");
        ortet__kinds_in_words(out, kinds);
        ortet__name_rule(at->run, at->node, key);
    }
    return note(at, FAILS);
}

/* ---- What the tool declares ---------------------------------------------------------------- */

static const ortet_value *default_at(checker *run, const trail *path) {
    const schema *declared = path && path->key ? ortet__declared_at(run, path) : NULL;
    return declared ? declared->fallback : NULL;
}

static bool is_default(checker *run, const ortet_value *value, const trail *path) {
    const ortet_value *fallback = default_at(run, path);
    return fallback && ortet__values_equal(&run->work, fallback, value);
}

/* A policy's rule for a key that was left out, for which the tool will use some default. */
static verdict check_absent(checker *run, const schema *rule, const trail *path) {
    if (rule->is_any || rule->is_never)
        return FITS;
    const ortet_value *fallback = default_at(run, path);
    if (fallback) {
        const trail *outer = run->absent;
        run->absent = outer && ortet__secret_on(run, NULL) ? outer : path;
        verdict result = check(run, rule, fallback, path);
        run->absent = outer;
        return result;
    }
    const schema *shape = ortet__schema_shape(ortet__declared_at(run, path->before), KIND_OBJECT);
    if (ortet__schema_lacks(shape, value_span(path->key)))
        return FITS;
    buffer *out = ortet__begin_reason(run, NULL, path);
    if (out) {
        buffer_add_text(out, "be given, as the tool states no default for it, and must fit ");
        ortet__show(out, rule->source, AT_LENGTH, AS_JSON);
        ortet__name_rule(run, rule, KEY_COUNT);
    }
    return UNSURE;
}

/* ---- Keywords for one kind ----------------------------------------------------------------- */

static int compare_count(size_t count, const ortet_value *limit) {
    ortet_value number = {.type = ORTET_INT, .as.integer = (int64_t)count};
    return ortet__number_compare(&number, limit);
}

/* The keyword after `least` is the one for the most. */
static bool check_count(visit *at, keyword least, size_t count) {
    const ortet_value *low = at->node->given[least], *high = at->node->given[least + 1];
    return (!low || demand(at, least, compare_count(count, low) >= 0)) &&
           (!high || demand(at, least + 1, compare_count(count, high) <= 0));
}

static bool number_meets(visit *at, const ortet_value *number, keyword key) {
    const ortet_value *given = at->node->given[key];
    if (key == KEY_MULTIPLE_OF)
        return ortet__is_multiple(&at->run->work, number, given);
    int order = ortet__number_compare(number, given);
    if (!order)
        return key == KEY_MINIMUM || key == KEY_MAXIMUM;
    return (order > 0) == (key == KEY_MINIMUM || key == KEY_EXCLUSIVE_MINIMUM);
}

APART static bool check_number(visit *at) {
    numeral read;
    read.number = *at->value;
    read.is_rough = false;
    if (at->value->type == VALUE_NUMERAL)
        ortet__numeral_read(&read, value_span(at->value));
    for (keyword key = KEY_MINIMUM; key <= KEY_MULTIPLE_OF; key++) {
        const ortet_value *given = at->node->given[key];
        if (!given)
            continue;
        if (!value_is_finite(&read.number) && at->value->type != VALUE_NUMERAL)
            return doubt(at, key, "finite");
        if (read.is_rough && (!value_is_finite(&read.number) || key == KEY_MULTIPLE_OF ||
                              !ortet__number_compare(&read.number, given)))
            return doubt(at, key, "a number of at most 15 digits");
        if (!demand(at, key, number_meets(at, &read.number, key)))
            return false;
    }
    return true;
}

static size_t length_of(effort *work, const ortet_value *text) {
    size_t length = text->length;
    if (text->type == ORTET_STRING && effort_spend(work, length / 4))
        for (size_t i = 0; i < text->length; i++)
            length -= (text->as.data[i] & 0xc0) == 0x80;
    return length;
}

static bool is_base64(effort *work, ortet_span text) {
    if (text.length % 4 || !effort_spend(work, text.length))
        return false;
    for (int i = 0; i < 2 && text.length && text.data[text.length - 1] == '='; i++)
        text.length--;
    return span_is_alnum_or(text, "+/");
}

static bool check_text(visit *at) {
    const schema *node = at->node;
    effort *work = &at->run->work;
    bool is_bytes = at->value->type == ORTET_BYTES;
    if ((node->given[KEY_MIN_LENGTH] || node->given[KEY_MAX_LENGTH]) &&
        !check_count(at, KEY_MIN_LENGTH, length_of(work, at->value)))
        return false;
    if (node->given[KEY_CONTENT_ENCODING] && !is_bytes &&
        !demand(at, KEY_CONTENT_ENCODING, is_base64(work, value_span(at->value))))
        return false;
    if (!node->expression)
        return true;
    if (is_bytes && !node->is_binary)
        return doubt(at, KEY_PATTERN, "a string");
    return demand(at, KEY_PATTERN, ortet__pattern_matches(work, node->expression, at->value));
}

static bool check_contains(visit *at) {
    const ortet_value *least = at->node->given[KEY_MIN_CONTAINS];
    const ortet_value *most = at->node->given[KEY_MAX_CONTAINS];
    size_t sure = 0, possible = 0;
    for (size_t i = 0; i < at->value->length && !effort_failed(&at->run->work); i++) {
        trail step = {at->path, NULL, i};
        verdict one = try_branch(at->run, at->node->contains, &at->value->as.items[i], &step);
        sure += one == FITS;
        possible += one != FAILS;
    }
    if (least ? compare_count(sure, least) < 0 : !sure) {
        bool may_do = least ? compare_count(possible, least) >= 0 : possible > 0;
        if (!judge(at, least ? KEY_MIN_CONTAINS : KEY_CONTAINS, may_do ? UNSURE : FAILS))
            return false;
    }
    if (most && compare_count(possible, most) > 0)
        return judge(at, KEY_MAX_CONTAINS, compare_count(sure, most) > 0 ? FAILS : UNSURE);
    return true;
}

static bool check_array(visit *at) {
    const schema *node = at->node;
    const ortet_value *list = at->value, *unique = node->given[KEY_UNIQUE_ITEMS];
    if (!check_count(at, KEY_MIN_ITEMS, list->length))
        return false;
    for (size_t i = 0; i < list->length && (i < node->prefix.count || node->items); i++) {
        const schema *rule = i < node->prefix.count ? node->prefix.items[i] : node->items;
        if (!note(at, check(at->run, rule, &list->as.items[i], &(trail){at->path, NULL, i})))
            return false;
    }
    if (unique && unique->as.boolean &&
        !demand(at, KEY_UNIQUE_ITEMS, !ortet__find_repeat(&at->run->work, list)))
        return false;
    return !node->contains || check_contains(at);
}

static bool has_key(visit *at, const ortet_value *name) {
    for (size_t i = 0; i < at->value->length && !at->run->work.exhausted; i++)
        if (ortet__values_equal(&at->run->work, &at->value->as.items[2 * i], name))
            return true;
    return false;
}

static bool check_required(visit *at, keyword key, const ortet_value *names) {
    for (size_t i = 0; i < names->length; i++) {
        if (has_key(at, &names->as.items[i]))
            continue;
        buffer *out =
            ortet__begin_reason(at->run, NULL, &(trail){at->path, &names->as.items[i], 0});
        if (out) {
            buffer_add_text(out, "be given");
            ortet__name_rule(at->run, at->node, key);
        }
        return note(at, FAILS);
    }
    return true;
}

static bool unknown_key(visit *at, const ortet_value *value, const trail *path) {
    buffer *out = ortet__begin_reason(at->run, value, path);
    if (out) {
        const schema_members *known = &at->node->properties;
        near_names near = {.wanted = {"", 0}};
        if (path->key->type == ORTET_STRING && !ortet__secret_on(at->run, path))
            near.wanted = value_span(path->key);
        buffer_add_text(out, "be left out");
        size_t end = out->length + AT_LENGTH;
        for (size_t i = 0; i < known->count; i++) {
            ortet__near_consider(&near, value_span(known->items[i].name));
            if (out->length >= end)
                continue;
            buffer_add_text(out, i ? ", " : ", as the known names are ");
            ortet__show_key(out, value_span(known->items[i].name), true);
            if (out->length >= end && i + 1 < known->count)
                buffer_add_text(out, ", ...");
        }
        ortet__name_rule(at->run, at->node, KEY_ADDITIONAL_PROPERTIES);
        ortet__near_suggest(out, &near);
    }
    return note(at, FAILS);
}

/* A NULL value is absent. */
static bool apply(visit *at, const schema *rule, const ortet_value *value, const trail *path) {
    checker *run = at->run;
    if (!value)
        return note(at, check_absent(run, rule, path));
    /* A policy that forbids a key forbids setting it: its default is there regardless. */
    if (rule->is_never && rule->is_policy && is_default(run, value, path))
        return true;
    /* A tool accepts the defaults that are filled in for it, as in `limit: int = None`. */
    if (!rule->is_policy && !at->path && rule->fallback &&
        ortet__values_equal(&run->work, rule->fallback, value))
        return true;
    if (rule->is_never && rule == at->node->additional)
        return unknown_key(at, value, path);
    return note(at, check(run, rule, value, path));
}

static bool check_member(visit *at, const ortet_value *key, const ortet_value *value) {
    const schema *node = at->node;
    trail step = {at->path, key, 0};
    bool is_named = false;
    if (!effort_spend(&at->run->work, STEPS_PER_SCHEMA))
        return false;
    if (key->type == ORTET_STRING) {
        const schema_member *member = ortet__schema_property(node, value_span(key));
        is_named = member != NULL;
        if (member && !apply(at, member->rule, value, &step))
            return false;
        for (size_t i = 0; i < node->patterns.count; i++) {
            if (!ortet__pattern_matches(&at->run->work, node->patterns.items[i].names, key))
                continue;
            is_named = true;
            if (!apply(at, node->patterns.items[i].rule, value, &step))
                return false;
        }
    }
    return is_named || !node->additional || apply(at, node->additional, value, &step);
}

static bool check_key(visit *at, const ortet_value *key) {
    const schema *node = at->node;
    /* As JSON, the key would become a string that no rule had seen. */
    bool is_unnamed = key->type != ORTET_STRING && (node->properties.count || node->patterns.count);
    verdict result = is_unnamed ? UNSURE : FITS;
    if (!is_unnamed && node->names)
        result = try_branch(at->run, node->names, key, &(trail){at->path, NULL, 0});
    buffer *out = result == FITS ? NULL : ortet__begin_reason(at->run, at->value, at->path);
    if (out) {
        if (is_unnamed)
            buffer_add_text(out, "have only strings as keys");
        else
            ortet__keyword_in_words(out, node, KEY_PROPERTY_NAMES, AT_LENGTH);
        if (!ortet__secret_on(at->run, at->path)) {
            buffer_add_text(out, ", unlike ");
            ortet__show(out, key, BRIEFLY, AS_JSON);
        }
        ortet__name_rule(at->run, node, is_unnamed ? KEY_COUNT : KEY_PROPERTY_NAMES);
    }
    return note(at, result);
}

static bool check_absent_members(visit *at) {
    const schema *node = at->node;
    for (size_t i = 0; i < node->properties.count; i++) {
        const ortet_value *name = node->properties.items[i].name;
        if (!has_key(at, name) && !check_member(at, name, NULL))
            return false;
    }
    if (!node->additional && !node->patterns.count)
        return true;
    const schema *shape = ortet__schema_shape(ortet__declared_at(at->run, at->path), KIND_OBJECT);
    for (size_t i = 0; shape && i < shape->properties.count; i++) {
        const ortet_value *name = shape->properties.items[i].name;
        if (!ortet__schema_property(node, value_span(name)) && !has_key(at, name) &&
            !check_member(at, name, NULL))
            return false;
    }
    return true;
}

static bool check_object(visit *at) {
    const schema *node = at->node;
    const ortet_value *map = at->value, *required = node->given[KEY_REQUIRED];
    const ortet_value *dependent = node->given[KEY_DEPENDENT_REQUIRED];
    if (!check_count(at, KEY_MIN_PROPERTIES, map->length))
        return false;
    for (size_t i = 0; i < map->length; i++) {
        const ortet_value *pair = &map->as.items[2 * i];
        if (!check_key(at, pair) || !check_member(at, pair, pair + 1))
            return false;
    }
    if (required && !check_required(at, KEY_REQUIRED, required))
        return false;
    for (size_t i = 0; dependent && i < dependent->length; i++) {
        const ortet_value *pair = &dependent->as.items[2 * i];
        if (has_key(at, pair) && !check_required(at, KEY_DEPENDENT_REQUIRED, pair + 1))
            return false;
    }
    return !node->is_policy || check_absent_members(at);
}

/* In a policy with no "type", a keyword for one kind implies that kind. */
static bool check_implied_kind(visit *at, unsigned kind) {
    const schema *node = at->node;
    unsigned family =
        kind | (kind & KIND_NUMBER ? KIND_NUMBER : 0U) | (kind & KIND_TEXT ? KIND_TEXT : 0U);
    if (!(node->about & ~family) || (kind == KIND_NULL && is_default(at->run, at->value, at->path)))
        return true;
    keyword key = KEY_MINIMUM;
    while (!node->given[key] || !(ortet__keywords[key].kinds & ~family))
        key++;
    unsigned needed = ortet__keywords[key].kinds;
    return doubt(at, key,
                 needed == KIND_NUMBER  ? "a number"
                 : needed == KIND_TEXT  ? "a string"
                 : needed == KIND_ARRAY ? "an array"
                                        : "an object");
}

/* ---- Keywords for all kinds ---------------------------------------------------------------- */

static bool check_union(visit *at, keyword key, const schema_list *branches, unsigned kind) {
    const schema *candidate = NULL;
    (void)effort_spend(&at->run->work, branches->count);
    /* Where the types leave one branch, as in an optional argument, it gives the better reason. */
    if (ortet__schemas_admitting(&candidate, branches, kind) <= 1)
        return candidate ? note(at, check(at->run, candidate, at->value, at->path))
                         : wrong_kind(at, key, branches->kinds);
    size_t sure = 0, possible = 0, enough = key == KEY_ANY_OF ? 1 : 2;
    for (size_t i = 0; i < branches->count && sure < enough; i++) {
        if (!(branches->items[i]->kinds & kind))
            continue;
        verdict one = try_branch(at->run, branches->items[i], at->value, at->path);
        sure += one == FITS;
        possible += one != FAILS;
    }
    if (!possible || sure > 1)
        return judge(at, key, FAILS);
    return judge(at, key, sure && (key == KEY_ANY_OF || possible == 1) ? FITS : UNSURE);
}

static bool check_condition(visit *at) {
    const schema *node = at->node;
    verdict test = try_branch(at->run, node->condition, at->value, at->path);
    if (test != UNSURE) {
        const schema *taken = test == FITS ? node->then : node->otherwise;
        return !taken || note(at, check(at->run, taken, at->value, at->path));
    }
    verdict one = node->then ? try_branch(at->run, node->then, at->value, at->path) : FITS;
    verdict other =
        node->otherwise ? try_branch(at->run, node->otherwise, at->value, at->path) : FITS;
    return judge(at, KEY_IF, one == other ? one : UNSURE);
}

static bool check_logic(visit *at, unsigned kind) {
    const schema *node = at->node;
    if (node->target && !note(at, check(at->run, node->target, at->value, at->path)))
        return false;
    for (size_t i = 0; i < node->all_of.count; i++)
        if (!note(at, check(at->run, node->all_of.items[i], at->value, at->path)))
            return false;
    if (node->any_of.count && !check_union(at, KEY_ANY_OF, &node->any_of, kind))
        return false;
    if (node->one_of.count && !check_union(at, KEY_ONE_OF, &node->one_of, kind))
        return false;
    if (node->negated) {
        verdict inner = try_branch(at->run, node->negated, at->value, at->path);
        if (!judge(at, KEY_NOT, inner == UNSURE ? UNSURE : inner == FITS ? FAILS : FITS))
            return false;
    }
    return !node->condition || check_condition(at);
}

/* ---- What no keyword has evaluated --------------------------------------------------------- */

const schema *ortet__schema_for_item(effort *work, const schema *node, const ortet_value *container,
                                     size_t index) {
    if (container->type == ORTET_LIST)
        return index < node->prefix.count ? node->prefix.items[index] : node->items;
    const ortet_value *key = &container->as.items[2 * index];
    if (key->type != ORTET_STRING)
        return node->additional;
    const schema_member *member = ortet__schema_property(node, value_span(key));
    for (size_t i = 0; !member && i < node->patterns.count; i++)
        if (ortet__pattern_matches(work, node->patterns.items[i].names, key))
            member = &node->patterns.items[i];
    return member ? member->rule : node->additional;
}

/* Marks the members that `node` evaluates, by itself or through the schemas that it applies and
 * that the value fits. */
static void mark_evaluated(bool *marks, const visit *at, const schema *node) {
    checker *run = at->run;
    const ortet_value *value = at->value;
    if (!node || !effort_spend(&run->work, STEPS_PER_SCHEMA + value->length))
        return;
    for (size_t i = 0; i < value->length; i++)
        marks[i] = marks[i] || (node != at->node && rule_for_rest(node, value)) ||
                   ortet__schema_for_item(&run->work, node, value, i) ||
                   (value->type == ORTET_LIST && node->contains &&
                    try_branch(run, node->contains, &value->as.items[i], NULL) == FITS);
    mark_evaluated(marks, at, node->target);
    const schema_list *lists[] = {&node->all_of, &node->any_of, &node->one_of};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++)
            if (!i || try_branch(run, lists[i]->items[j], value, at->path) == FITS)
                mark_evaluated(marks, at, lists[i]->items[j]);
    if (!node->condition)
        return;
    bool holds = try_branch(run, node->condition, value, at->path) == FITS;
    mark_evaluated(marks, at, holds ? node->condition : NULL);
    mark_evaluated(marks, at, holds ? node->then : node->otherwise);
}

static bool *find_evaluated(const visit *at) {
    bool *marks = calloc((size_t)at->value->length + 1, sizeof *marks);
    at->run->work.out_of_memory |= !marks;
    if (marks)
        mark_evaluated(marks, at, at->node);
    return marks;
}

bool *ortet__schema_evaluated(effort *work, const schema *node, const ortet_value *container) {
    checker run = {.work = *work};
    bool *marks = find_evaluated(&(visit){.run = &run, .node = node, .value = container});
    *work = run.work;
    return marks;
}

static bool check_unevaluated(visit *at) {
    const schema *rule = rule_for_rest(at->node, at->value);
    if (!rule)
        return true;
    bool *marks = find_evaluated(at), goes_on = marks != NULL;
    for (size_t i = 0; goes_on && i < at->value->length; i++) {
        const ortet_value *key = at->value->type == ORTET_MAP ? &at->value->as.items[2 * i] : NULL;
        if (!marks[i])
            goes_on = note(at, check(at->run, rule, key ? key + 1 : &at->value->as.items[i],
                                     &(trail){at->path, key, i}));
    }
    free(marks);
    return goes_on;
}

/* ---- One schema ---------------------------------------------------------------------------- */

/* `key` is "enum" or "const". */
APART static bool check_listed(visit *at, keyword key) {
    effort *work = &at->run->work;
    if (at->value->type != VALUE_NUMERAL)
        return demand(at, key, ortet__schema_lists(work, at->node, key, at->value));
    ortet_value text = value_of_span(ORTET_STRING, value_span(at->value));
    if (ortet__schema_lists(work, at->node, key, &text))
        return demand(at, key, true);
    numeral read;
    ortet__numeral_read(&read, value_span(&text));
    if (value_is_finite(&read.number) && !ortet__schema_lists(work, at->node, key, &read.number))
        return demand(at, key, false);
    return judge(at, key, read.is_rough ? UNSURE : FITS);
}

static bool check_keywords(visit *at) {
    const schema *node = at->node;
    unsigned kind = kind_of(&at->run->work, at->value), relevant = node->about & kind;
    if (node->is_nullable && kind == KIND_NULL)
        return true;
    if (!(node->types & kind))
        return wrong_kind(at, node->is_never ? KEY_COUNT : KEY_TYPE, node->types);
    if ((node->given[KEY_ENUM] && !check_listed(at, KEY_ENUM)) ||
        (node->given[KEY_CONST] && !check_listed(at, KEY_CONST)))
        return false;
    if (node->is_policy && !node->given[KEY_TYPE] && !check_implied_kind(at, kind))
        return false;
    if ((relevant & KIND_NUMBER && !check_number(at)) ||
        (relevant & KIND_TEXT && !check_text(at)) || (relevant & KIND_ARRAY && !check_array(at)) ||
        (relevant & KIND_OBJECT && !check_object(at)))
        return false;
    return (!node->has_logic || check_logic(at, kind)) &&
           (!(relevant & (KIND_ARRAY | KIND_OBJECT)) || check_unevaluated(at));
}

static verdict check(checker *run, const schema *node, const ortet_value *value,
                     const trail *path) {
    if (!effort_enter(&run->work))
        return UNSURE;
    visit at = {run, node, value, path, FITS};
    if (!node->is_any)
        (void)check_keywords(&at);
    run->work.depth--;
    return at.result;
}

bool ortet__schema_check(buffer *why, const schema *self, const schema *declared,
                         const ortet_value *args) {
    checker run = {.work = effort_for(args), .declared = declared, .args = args, .why = why};
    size_t start = why->length;
    verdict result = check(&run, self, args, NULL);
    if (!effort_failed(&run.work))
        return result == FITS;
    why->failed |= run.work.out_of_memory;
    ortet__buffer_cut(why, start);
    buffer_add_text(why, "the arguments are too large or too intricate to check");
    ortet__name_rule(&run, self, KEY_COUNT);
    return false;
}

const schema *ortet__schemas_fitting(effort *work, const schema_list *list,
                                     const ortet_value *value) {
    checker run = {.work = *work};
    const schema *found = NULL;
    for (size_t i = 0; !found && i < list->count; i++)
        if (check(&run, list->items[i], value, NULL) == FITS)
            found = list->items[i];
    *work = run.work;
    return found;
}
