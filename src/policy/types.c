#include "policy/types.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/wording.h"
#include "policy/grants.h"
#include "schema/numeral.h"

enum {
    DATE_LENGTH = 10,
    MOST_DIGITS = 4300,
    MOST_EXPONENT_BYTES = 5,
    MOST_EXPONENT_BYTES_OF_FRACTION = 3
};

/* The number of items for which `types` has an entry. */
static size_t entry_count(const ortet_value *types) {
    return types && types->type == ORTET_LIST && types->length ? (types->length - 1) / 2 : 0;
}

/* SIZE_MAX if it is no position. */
static size_t entry_position(const ortet_value *types, size_t entry) {
    const ortet_value *position = &types->as.items[1 + 2 * entry];
    bool is_sound = position->type == ORTET_INT && (uint64_t)position->as.integer <= UINT32_MAX;
    return is_sound ? (size_t)position->as.integer : SIZE_MAX;
}

static const ortet_value *entry_types(const ortet_value *types, size_t entry) {
    return &types->as.items[2 + 2 * entry];
}

/* Entries that are out of order, or past the end of `items`, are dropped with all that follow. */
static size_t sound_entries(const ortet_value *types, size_t items) {
    size_t count = 0;
    while (count < entry_count(types) && entry_position(types, count) < items &&
           (!count || entry_position(types, count) > entry_position(types, count - 1)))
        count++;
    return count;
}

/* What is known of one node of the arguments. */
typedef struct marking {
    const ortet_value *head; /* its type, or NULL */
    bool is_recast;          /* a string is checked as a numeral, or a list as a map */
} marking;

typedef struct settler {
    ortet_value *nodes; /* in one block, of which the first is the map of arguments */
    marking *marks;     /* for each of them */
    arena *memory;
    effort work;
    const ortet_value *misspelt;
    const char *expected;
} settler;

static marking *mark_of(const settler *self, const ortet_value *node) {
    return &self->marks[node - self->nodes];
}

static ortet_value *item_of(const ortet_value *container, size_t position) {
    return (ortet_value *)&container->as.items[position];
}

static ortet_span name_of(const ortet_value *head) {
    return head && head->type == ORTET_STRING ? value_span(head) : value_text(head, "type");
}

static bool is_numeric(ortet_span name) {
    return span_equals(name, "decimal") || span_equals(name, "fraction");
}

/* From a node's plain form to the one that is checked, or back. */
static void turn(ortet_value *node) {
    if (value_has_items(node))
        node->length = node->type == ORTET_LIST ? node->length / 2 : node->length * 2;
    node->type = node->type == ORTET_LIST     ? ORTET_MAP
                 : node->type == ORTET_MAP    ? ORTET_LIST
                 : node->type == ORTET_STRING ? VALUE_NUMERAL
                                              : ORTET_STRING;
}

static void recast(settler *self, ortet_value *node, bool is_wanted) {
    if (mark_of(self, node)->is_recast != is_wanted)
        turn(node);
    mark_of(self, node)->is_recast = is_wanted;
}

/* Making an integer of a numeral takes time with the square of its digits, counting those that its
 * exponent stands for. */
static bool is_vast(ortet_span text, size_t exponent_bytes) {
    for (size_t i = 0; text.length <= MOST_DIGITS && i + 1 + exponent_bytes < text.length; i++)
        if (text.data[i] == 'e' || text.data[i] == 'E')
            return true;
    return text.length > MOST_DIGITS;
}

static void refuse(settler *self, const ortet_value *node, const char *expected) {
    if (expected && !self->misspelt) {
        self->misspelt = node;
        self->expected = expected;
    }
}

static const char *const short_number = "a number of fewer digits";

/* Other text must not pass for a number, whatever type it comes with. */
__attribute__((noinline)) static bool is_numeral(settler *self, const ortet_value *node) {
    numeral read;
    ortet__numeral_read(&read, value_span(node));
    refuse(self, node, is_vast(value_span(node), MOST_EXPONENT_BYTES) ? short_number : NULL);
    return read.is_number;
}

static void attach(settler *self, ortet_value *node, const ortet_value *types, bool is_key) {
    const ortet_value *head = types->type == ORTET_LIST && types->length ? types->as.items : types;
    ortet_span name = name_of(head);
    if (name.length)
        mark_of(self, node)->head = head;
    if (node->type == ORTET_STRING && is_numeric(name) && !is_numeral(self, node))
        mark_of(self, node)->head = NULL;
    else if (node->type == ORTET_STRING
                 ? is_numeric(name) && !is_key
                 : node->type == ORTET_LIST && node->length % 2 == 0 && span_equals(name, "dict"))
        recast(self, node, true);
    for (size_t i = 0, count = sound_entries(types, value_item_count(node)); i < count; i++) {
        size_t position = entry_position(types, i);
        attach(self, item_of(node, position), entry_types(types, i),
               node->type == ORTET_MAP && position % 2 == 0);
    }
}

/* The map of arguments starts with the `given` positional ones. Their names take no type. */
static void attach_arguments(settler *self, const granted_tool *tool, const ortet_value *by_name,
                             const ortet_value *by_place, size_t given) {
    for (size_t i = 0, count = sound_entries(by_place, given); i < count; i++) {
        size_t position = entry_position(by_place, i);
        ortet_value *node = item_of(self->nodes, 2 * min_u64(position, tool->rest) + 1);
        attach(self, position < tool->rest ? node : item_of(node, position - tool->rest),
               entry_types(by_place, i), false);
    }
    size_t first = 2 * parameters_filled(tool, given);
    size_t items = value_item_count(self->nodes) - first;
    for (size_t i = 0, count = sound_entries(by_name, items); i < count; i++)
        if (entry_position(by_name, i) % 2)
            attach(self, item_of(self->nodes, first + entry_position(by_name, i)),
                   entry_types(by_name, i), false);
}

/* Copies the digits among `text` into the places of '#' in `form`. False unless they fill them. */
static bool respell(settler *self, ortet_value *node, ortet_span text, const char *form) {
    char spelt[40];
    size_t used = 0;
    bool takes_hex = strlen(form) > DATE_LENGTH;
    for (size_t i = 0; i < text.length; i++) {
        int digit = tolower((uint8_t)text.data[i]);
        if (digit == '-')
            continue;
        if (!form[used] || !(takes_hex ? isxdigit(digit) : isdigit(digit)))
            return false;
        if (form[used] == '-')
            spelt[used++] = '-';
        spelt[used++] = (char)digit;
    }
    if (form[used])
        return false;
    const char *copy = ortet__arena_copy(self->memory, (ortet_span){spelt, used});
    self->work.out_of_memory |= !copy;
    if (copy)
        *node = value_of_span(ORTET_STRING, (ortet_span){copy, used});
    return true;
}

static ortet_span without(ortet_span text, const char *before, const char *after) {
    size_t left = strlen(before), right = strlen(after);
    bool has_both = text.length >= left + right && !memcmp(text.data, before, left) &&
                    !memcmp(text.data + text.length - right, after, right);
    return has_both ? (ortet_span){text.data + left, text.length - left - right} : text;
}

/* Gives a date or a UUID its one spelling, so that a rule on its text cannot be dodged by another.
 * JavaScript has only midnight for a date. Returns what the text should have been, or NULL. */
static const char *spell(settler *self, ortet_value *node, ortet_span name) {
    ortet_span text = value_span(node);
    bool is_written_out = span_equals(name, "fraction");
    if (is_numeric(name))
        return is_vast(text, is_written_out ? MOST_EXPONENT_BYTES_OF_FRACTION : MOST_EXPONENT_BYTES)
                   ? short_number
                   : NULL;
    if (span_equals(name, "uuid")) {
        text = without(without(text, "urn:uuid:", ""), "{", "}");
        return respell(self, node, text, "########-####-####-####-############") ? NULL : "a UUID";
    }
    if (!span_equals(name, "date"))
        return NULL;
    text = without(without(without(text, "", "Z"), "", ".000"), "", "T00:00:00");
    bool has_form = text.length == DATE_LENGTH ? text.data[4] == '-' && text.data[7] == '-'
                                               : text.length == DATE_LENGTH - 2;
    return has_form && respell(self, node, text, "####-##-##") ? NULL : "a date, as in 2026-01-31";
}

/* For a schema that takes numbers and no text. What has no such form stays text, and is refused. */
__attribute__((noinline)) static void make_number(settler *self, ortet_value *node,
                                                  unsigned kinds) {
    numeral read;
    ortet__numeral_read(&read, value_span(node));
    if (!(kinds & KIND_FRACTION) && read.number.type == ORTET_FLOAT)
        return;
    if (kinds & KIND_FRACTION) {
        if (!isnan(read.nearest) || span_equals(value_span(node), "NaN"))
            *node = (ortet_value){.type = ORTET_FLOAT, .as.real = read.nearest};
        return;
    }
    if (read.number.type == ORTET_BIGINT)
        read.number.as.data = ortet__arena_copy(self->memory, value_span(&read.number));
    self->work.out_of_memory |= read.number.type == ORTET_BIGINT && !read.number.as.data;
    if (!self->work.out_of_memory)
        *node = read.number;
}

static ortet_span declared_name(const schema *rule) {
    return value_text(rule->source, "x-type");
}

static bool is_declared(const settler *self, const schema *rule, const ortet_value *node) {
    ortet_span given = name_of(mark_of(self, node)->head), wanted = declared_name(rule);
    return given.length && (!ortet__span_compare(given, wanted) ||
                            (span_equals(given, "records") && span_equals(wanted, "array")));
}

static bool says_nothing_of_keys(const schema *rule) {
    return !rule->given[KEY_PROPERTIES] && !rule->patterns.count && !rule->names &&
           (!rule->additional || ortet_value_get(rule->source, "x-keys"));
}

/* `is_sole` is false if text could also have been for another member of a union. */
static void apply_own_type(settler *self, const schema *rule, ortet_value *node, bool is_sole) {
    marking *mark = mark_of(self, node);
    ortet_span name = declared_name(rule);
    if (!rule->given[KEY_TYPE] && !rule->given[KEY_ENUM] && !rule->given[KEY_CONST])
        return;
    if (mark->is_recast && node->type == ORTET_MAP && says_nothing_of_keys(rule) &&
        rule->types & KIND_OBJECT && !name.length)
        return;
    bool was_numeral = node->type == VALUE_NUMERAL;
    if (!is_declared(self, rule, node))
        mark->head = NULL;
    recast(self, node, false);
    if (node->type != ORTET_STRING)
        return;
    const char *expected = spell(self, node, name);
    refuse(self, node, is_sole ? expected : NULL);
    if (is_numeric(name))
        recast(self, node, is_sole || mark->head);
    else if (was_numeral && !(rule->types & KIND_STRING))
        make_number(self, node, rule->types);
}

static void declare(settler *self, const schema *rule, ortet_value *node, bool is_sole);

static void declare_union(settler *self, const schema_list *members, ortet_value *node,
                          bool is_sole) {
    const schema *chosen = NULL;
    size_t take_text = 0; /* those for exact numbers count as one */
    bool has_exact = false;
    for (size_t i = 0; i < members->count; i++) {
        bool is_exact = is_numeric(declared_name(members->items[i]));
        take_text += members->items[i]->kinds & KIND_STRING && !(is_exact && has_exact);
        has_exact |= is_exact;
        if (!chosen && is_declared(self, members->items[i], node))
            chosen = members->items[i];
    }
    if (!chosen)
        chosen = ortet__schemas_fitting(&self->work, members, node);
    declare(self, chosen, node, is_sole && take_text <= 1);
}

/* The schemas that `rule` has for the node's items, and those that it applies to the node. */
static void declare_parts(settler *self, const schema *rule, ortet_value *node, bool is_sole) {
    bool is_map = node->type == ORTET_MAP, names_keys = is_map && !says_nothing_of_keys(rule);
    ortet_span keys = value_text(rule->source, "x-keys");
    bool names_type = keys.length && !span_equals(keys, "any");
    for (size_t i = 0; value_has_items(node) && i < node->length; i++) {
        if (!effort_spend(&self->work, 1))
            break;
        marking *key = is_map ? mark_of(self, item_of(node, 2 * i)) : NULL;
        if (key && (names_keys || (names_type && ortet__span_compare(keys, name_of(key->head)))))
            key->head = NULL;
        declare(self, ortet__schema_for_item(&self->work, rule, node, i),
                item_of(node, is_map ? 2 * i + 1 : i), true);
    }
    declare(self, rule->target, node, is_sole);
    for (size_t i = 0; i < rule->all_of.count; i++)
        declare(self, rule->all_of.items[i], node, is_sole);
    declare_union(self, &rule->any_of, node, is_sole);
    declare_union(self, &rule->one_of, node, is_sole);
}

static void declare(settler *self, const schema *rule, ortet_value *node, bool is_sole) {
    if (!rule || rule->is_any || !effort_enter(&self->work))
        return;
    apply_own_type(self, rule, node, is_sole);
    /* The schemas that a named type applies only tell its forms. */
    if (!declared_name(rule).length || value_has_items(node) || !rule->given[KEY_TYPE])
        declare_parts(self, rule, node, is_sole);
    self->work.depth--;
}

/* Adds nothing for a node in which no type is left. */
static ortet_status write_types(buffer *out, const settler *self, const ortet_value *node) {
    const ortet_value *head = mark_of(self, node)->head;
    if (!value_has_items(node))
        return head ? ortet__wire_value(out, head, "types", NULL) : ORTET_OK;
    size_t start = out->length;
    uint32_t length = 1;
    ortet__wire_head(out, ORTET_WIRE_LIST, 0);
    ortet_status status = ortet__wire_value(out, head ? head : &ortet__none, "types", NULL);
    for (size_t i = 0; !status && i < value_item_count(node); i++) {
        size_t entry = out->length;
        ortet__wire_int(out, (int64_t)i);
        size_t inner = out->length;
        status = write_types(out, self, item_of(node, i));
        if (out->length == inner)
            ortet__buffer_cut(out, entry);
        else
            length += 2;
    }
    if (!out->failed)
        memcpy(out->data + start + 1, &length, sizeof length);
    if (!head && length == 1)
        ortet__buffer_cut(out, start);
    return out->failed ? ORTET_NOMEM : status;
}

static void turn_all(settler *self, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (self->marks[i].is_recast)
            turn(&self->nodes[i]);
}

static ortet_status keep(ortet_value **out, settler *self, size_t count) {
    buffer message = {0};
    ortet_value *types = NULL;
    ortet_status status = write_types(&message, self, self->nodes);
    if (!status && message.length)
        status = ortet__wire_finish(&types, &message, NULL);
    ortet__buffer_free(&message);
    turn_all(self, count);
    const ortet_value both[] = {*self->nodes, types ? *types : ortet__none};
    const ortet_value pair = {ORTET_LIST, 2, {.items = both}};
    if (!status)
        status = ortet__value_copy(out, types ? &pair : both, "args", NULL);
    turn_all(self, count);
    ortet_value_free(types);
    return status;
}

static size_t count_nodes(const ortet_value *value) {
    size_t count = 0;
    value_walk walk;
    for (ortet__walk_start(&walk, value); ortet__walk_next(&walk);)
        count += !walk.leaving;
    return count;
}

bool ortet__types_settle(settled *out, denial *why, const granted_tool *tool,
                         const ortet_call *call, const ortet_value *message) {
    const ortet_value *args = call->args, *positional = ortet_value_get(message, "positional");
    const ortet_value *by_name = message ? ortet_value_get(message, "args_types") : call->types;
    const ortet_value *by_place = ortet_value_get(message, "positional_types");
    *out = (settled){0};
    /* Types that the call already has may be a snapshot's, so they are always written anew. */
    if (!call->types && !entry_count(by_name) && !entry_count(by_place) && !tool->names_types)
        return true;
    size_t count = count_nodes(args);
    settler self = {.memory = &out->memory, .work = effort_for(args)};
    ortet_status status = ortet__value_copy(&out->view, args, "args", NULL);
    self.nodes = out->view;
    self.marks = status ? NULL : ortet__arena_array(self.memory, count, sizeof *self.marks);
    if (self.marks) {
        attach_arguments(&self, tool, by_name, by_place, positional ? positional->length : 0);
        declare(&self, tool->args, self.nodes, true);
        status = self.work.exhausted ? ORTET_LIMIT : keep(&out->kept, &self, count);
    }
    if (status == ORTET_NOMEM || self.work.out_of_memory || (!status && !self.marks))
        return false;
    if (status) {
        DENY(why, "TypeError", "%s(): the arguments are too large or too intricate to check",
             tool->spelling);
    } else if (self.misspelt) {
        DENY(why, "TypeError", "%s(): the value ", tool->spelling);
        ortet__show(&why->message, self.misspelt, BRIEFLY, AS_JSON);
        ortet__buffer_format(&why->message, " must be %s", self.expected);
    }
    return true;
}

void ortet__settled_free(settled *self) {
    ortet_value_free(self->kept);
    ortet_value_free(self->view);
    ortet__arena_free(&self->memory);
}
