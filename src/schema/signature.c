#include "schema/signature.h"

#include <ctype.h>

#include "base/json.h"
#include "base/wording.h"

/* References can make a small schema unfold into a vast type, so the rest is left untyped. */
enum { MAX_NESTING = 16, MAX_PARTS = 1000, MAX_LITERALS = 200 };

typedef struct printer {
    buffer *out;
    bool is_python, has_pandas;
    bool is_answer; /* the type is what arrives, and not all that may be sent */
    size_t parts, depth, sets;
    const schema *open[MAX_NESTING];
} printer;

static void say(printer *self, const char *python, const char *typescript) {
    buffer_add_text(self->out, self->is_python ? python : typescript);
}

/* False for a schema that holds itself, or is too far in. */
static bool descend(printer *self, const schema *node) {
    for (size_t i = 0; i < self->depth; i++)
        if (self->open[i] == node)
            return false;
    if (self->depth == MAX_NESTING || self->parts == MAX_PARTS)
        return false;
    self->parts++;
    self->open[self->depth++] = node;
    return true;
}

static bool is_required(const schema *object, const schema_member *member) {
    return value_lists(object->given[KEY_REQUIRED], value_span(member->name));
}

/* True if an object takes keys besides those that it lists. */
static bool is_open(const schema *object) {
    if (!object || object->patterns.count)
        return true;
    return object->additional ? !object->additional->is_never : !object->given[KEY_PROPERTIES];
}

/* True if a value can be written in full as source code. */
static bool is_literal(const ortet_value *value) {
    size_t size = 0;
    value_walk walk;
    for (ortet__walk_start(&walk, value); size < AT_LENGTH && ortet__walk_next(&walk);) {
        const ortet_value *node = walk.value;
        if (node->type == ORTET_BYTES || (node->type == ORTET_FLOAT && !value_is_finite(node)) ||
            (node->type == ORTET_BIGINT && node->length > BRIEFLY))
            return false;
        size += 4 + (value_has_items(node) ? 0 : node->length);
    }
    return size < AT_LENGTH;
}

/* The values that "const" or "enum" allow, if a type can list them; else NULL. */
static const ortet_value *literals_of(const schema *node, size_t *count) {
    const ortet_value *choices = node->given[KEY_ENUM], *values = node->given[KEY_CONST];
    *count = values != NULL;
    if (!values && choices) {
        values = choices->as.items;
        *count = choices->length;
    }
    for (size_t i = 0; i < *count; i++)
        if (i == MAX_LITERALS || value_has_items(&values[i]) || !is_literal(&values[i]))
            return NULL;
    return *count ? values : NULL;
}

/* ---- Types --------------------------------------------------------------------------------- */

static void print_type(printer *self, const schema *node);

static void print_value(printer *self, const ortet_value *value) {
    ortet__show(self->out, value, IN_FULL, self->is_python ? AS_PYTHON : AS_JSON);
}

/* How a value of a schema's "x-type" arrives. NULL stands for its plain form, and a name that ends
 * with a bracket is followed by the type of its items. */
typedef struct named_type {
    const char *name, *python, *typescript;
    bool needs_pandas;
} named_type;

static const named_type *type_named(ortet_span name) {
    static const named_type types[] = {{"date", "datetime.date", "Date", false},
                                       {"datetime", "datetime.datetime", "Date", false},
                                       {"time", "datetime.time", NULL, false},
                                       {"timedelta", "datetime.timedelta", NULL, false},
                                       {"decimal", "decimal.Decimal", NULL, false},
                                       {"fraction", "fractions.Fraction", NULL, false},
                                       {"complex", "complex", NULL, false},
                                       {"uuid", "uuid.UUID", NULL, false},
                                       {"set", "set[", "Set<", false},
                                       {"frozenset", "frozenset[", "Set<", false},
                                       {"array", "numpy.ndarray", NULL, true},
                                       {"frame", "pandas.DataFrame", NULL, true},
                                       {"series", "pandas.Series", NULL, true}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (span_equals(name, types[i].name))
            return &types[i];
    return NULL;
}

static const char *own_name(const printer *self, const schema *node) {
    const named_type *found = type_named(value_text(node->source, "x-type"));
    if (!found || (found->needs_pandas && !self->has_pandas))
        return NULL;
    return self->is_python ? found->python : found->typescript;
}

static void print_array(printer *self, const schema *node) {
    /* A tuple arrives as a list, unless it is a member of a set. */
    bool is_list = self->is_answer && self->is_python && !self->sets;
    if (!node->prefix.count) {
        say(self, self->sets ? "tuple[" : "list[", "Array<");
        print_type(self, node->items);
        say(self, self->sets ? ", ...]" : "]", ">");
        return;
    }
    say(self, is_list ? "[" : "tuple[", "[");
    for (size_t i = 0; i < node->prefix.count; i++) {
        buffer_add_text(self->out, i ? ", " : "");
        print_type(self, node->prefix.items[i]);
    }
    if (node->items && !node->items->is_never) {
        say(self, is_list ? ", *list[" : ", *tuple[", ", ...Array<");
        print_type(self, node->items);
        say(self, is_list ? "]" : ", ...]", ">");
    }
    buffer_add_u8(self->out, ']');
}

/* "x-keys" names the type of keys that are not strings. In JavaScript those make a Map. */
static void print_dict(printer *self, const schema *node) {
    ortet_span keys = value_text(node->source, "x-keys");
    const named_type *named = type_named(keys);
    bool is_int = span_equals(keys, "integer"), is_float = span_equals(keys, "number");
    bool is_number = is_int || is_float || span_equals(keys, "timedelta");
    bool is_map = self->is_answer && !self->is_python && keys.length && (is_number || !named);
    const char *name = is_int ? "int" : is_float ? "float" : keys.length ? "Any" : "str";
    if (self->is_python)
        ortet__buffer_format(
            self->out, "dict[%s, ",
            named && isalpha(named->python[strlen(named->python) - 1]) ? named->python : name);
    else
        buffer_add_text(self->out, !is_map     ? "Record<string, "
                                   : is_number ? "Map<number, "
                                               : "Map<any, ");
    const schema *values = node->patterns.count ? NULL : node->additional;
    print_type(self, values);
    say(self, "]", ">");
    if (!is_map)
        return;
    /* With no key of another type there is nothing to make it one. */
    buffer_add_text(self->out, " | Record<string, ");
    if (is_number)
        buffer_add_text(self->out, "never");
    else
        print_type(self, values);
    buffer_add_u8(self->out, '>');
}

static void print_object(printer *self, const schema *node) {
    if (!node->properties.count) {
        print_dict(self, node);
        return;
    }
    say(self, "TypedDict[{", "{ ");
    for (size_t i = 0; i < node->properties.count; i++) {
        const schema_member *member = &node->properties.items[i];
        ortet_span name = value_span(member->name);
        bool required = is_required(node, member);
        if (i)
            say(self, ", ", "; ");
        if (!self->is_python && ortet__is_identifier(name))
            ortet__buffer_add(self->out, name.data, name.length);
        else
            ortet__json_string(self->out, name);
        say(self, required ? ": " : ": NotRequired[", required ? ": " : "?: ");
        print_type(self, member->rule);
        say(self, required ? "" : "]", "");
    }
    say(self, "}]", is_open(node) ? "; [key: string]: any }" : " }");
}

static void print_kinds(printer *self, const schema *node, unsigned kinds) {
    static const struct {
        unsigned kinds;
        const char *python, *typescript;
    } names[] = {{KIND_NUMBER, "float", "number"},
                 {KIND_INTEGER, "int", "number"},
                 {KIND_TEXT, "bytes", "Uint8Array"},
                 {KIND_STRING, "str", "string"},
                 {KIND_BOOLEAN, "bool", "boolean"},
                 {KIND_ARRAY, "", ""},
                 {KIND_OBJECT, "", ""},
                 {KIND_NULL, "None", "null"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if ((kinds & names[i].kinds) != names[i].kinds)
            continue;
        if (names[i].kinds == KIND_ARRAY)
            print_array(self, node);
        else if (names[i].kinds == KIND_OBJECT)
            print_object(self, node);
        else
            say(self, names[i].python, names[i].typescript);
        kinds &= ~names[i].kinds;
        buffer_add_text(self->out, kinds ? " | " : "");
    }
}

/* Text comes first among the forms of an argument, which is how the shell knows to send text. */
static void print_forms(printer *self, const schema *node, unsigned kinds) {
    const char *name = own_name(self, node);
    bool is_typed = value_text(node->source, "x-type").length > 0;
    if (!name || !self->is_answer) {
        unsigned text = is_typed && kinds & KIND_NUMBER ? kinds & KIND_STRING : 0;
        if (text)
            say(self, "str | ", "string | ");
        print_kinds(self, node, kinds & ~text);
    }
    if (!name)
        return;
    ortet__buffer_format(self->out, "%s%s", self->is_answer ? "" : " | ", name);
    if (!isalpha(name[strlen(name) - 1])) {
        self->sets++;
        print_type(self, node->items);
        self->sets--;
        say(self, "]", ">");
    }
    if (self->is_answer && kinds & KIND_NULL)
        say(self, " | None", " | null");
}

static const schema_list *union_of(const schema *node) {
    return node->any_of.count ? &node->any_of : &node->one_of;
}

/* True if a schema's type is told by its own keywords, and not by those that it applies. */
static bool has_own_type(const schema *node) {
    return node->properties.count || node->items || node->prefix.count ||
           (node->given[KEY_TYPE] && !node->target);
}

static void print_type(printer *self, const schema *node) {
    if (!node || !descend(self, node)) {
        say(self, "Any", "any");
        return;
    }
    size_t count = 0;
    const ortet_value *literals = literals_of(node, &count);
    const schema_list *branches = union_of(node);
    if (!node->kinds) {
        say(self, "Never", "never");
    } else if (literals) {
        say(self, "Literal[", "");
        for (size_t i = 0; i < count; i++) {
            say(self, i ? ", " : "", i ? " | " : "");
            print_value(self, &literals[i]);
        }
        say(self, "]", "");
    } else if (has_own_type(node)) {
        bool is_untyped = node->kinds == KIND_ANY;
        print_forms(self, node,
                    is_untyped ? node->about & (KIND_ARRAY | KIND_OBJECT) : node->kinds);
    } else if (node->target || !branches->count) {
        print_type(self, node->target || !node->all_of.count ? node->target : *node->all_of.items);
    } else {
        for (size_t i = 0; i < branches->count; i++) {
            buffer_add_text(self->out, i ? " | " : "");
            print_type(self, branches->items[i]);
        }
    }
    if (node->is_nullable && (literals || !has_own_type(node)))
        say(self, " | None", " | null");
    self->depth--;
}

static bool is_python_name(ortet_span name) {
    return ortet__is_identifier(name) && !ortet__is_python_keyword(name);
}

void ortet__python_signature(buffer *out, const schema *args, const schema *returns,
                             bool has_pandas) {
    const schema *parameters = ortet__schema_shape(args, KIND_OBJECT);
    printer self = {.out = out, .is_python = true, .has_pandas = has_pandas};
    bool has_others = is_open(parameters), had_default = false, by_name = false, skipped = false;
    const char *comma = "";
    buffer_add_u8(out, '(');
    for (size_t i = 0; parameters && i < parameters->properties.count; i++) {
        const schema_member *member = &parameters->properties.items[i];
        const ortet_value *fallback = member->rule->fallback;
        if (!is_python_name(value_span(member->name))) {
            has_others = skipped = true;
            continue;
        }
        if (member->rule->is_rest && !by_name && !skipped) {
            ortet__buffer_format(out, "%s*%s: ", comma, member->name->as.data);
            print_type(&self, member->rule->items);
            by_name = true;
            comma = ", ";
            continue;
        }
        bool optional = (fallback && args->fills_defaults) || !is_required(parameters, member);
        if (!by_name && (skipped || (had_default && !optional))) {
            ortet__buffer_format(out, "%s*", comma);
            by_name = true;
            comma = ", ";
        }
        ortet__buffer_format(out, "%s%s: ", comma, member->name->as.data);
        print_type(&self, member->rule);
        if (optional && fallback && is_literal(fallback) &&
            !ortet__schema_hides_default(member->rule)) {
            buffer_add_text(out, " = ");
            print_value(&self, fallback);
        } else if (optional) {
            buffer_add_text(out, " = ...");
        }
        had_default |= optional;
        comma = ", ";
    }
    if (has_others) {
        bool is_taken = parameters && ortet__schema_property(parameters, ortet_text("kwargs"));
        ortet__buffer_format(out, "%s**%s: ", comma, is_taken ? "other_kwargs" : "kwargs");
        print_type(&self, parameters && !skipped && !parameters->patterns.count
                              ? parameters->additional
                              : NULL);
    }
    buffer_add_text(out, ") -> ");
    self.parts = 0;
    self.is_answer = true;
    print_type(&self, returns);
}

/* ---- Declarations -------------------------------------------------------------------------- */

/* The length of a line break at `at`, as any of the languages or a reader might see one; or 0. */
static size_t line_break(ortet_span text, size_t at) {
    static const char *const breaks[] = {"\r\n", "\n", "\r", "\u2028", "\u2029", "\xc2\x85"};
    for (size_t i = 0; i < COUNT_OF(breaks); i++)
        if (text.length - at >= strlen(breaks[i]) &&
            !memcmp(text.data + at, breaks[i], strlen(breaks[i])))
            return strlen(breaks[i]);
    return 0;
}

/* Line comments have no end mark, so no text can close them, or the fence that they stand in. */
static void add_comment(buffer *out, const char *mark, ortet_span text) {
    for (size_t at = 0; at < text.length; at += line_break(text, at)) {
        ortet__buffer_format(out, "%s%s", mark, line_break(text, at) ? "" : " ");
        for (; at < text.length && !line_break(text, at); at++)
            buffer_add_u8(out, (uint8_t)text.data[at] < ' ' ? ' ' : (uint8_t)text.data[at]);
        buffer_add_u8(out, '\n');
    }
}

void ortet__python_declaration(buffer *out, const char *name, const schema *args,
                               const schema *returns, bool has_pandas, ortet_span notes) {
    add_comment(out, "#", notes);
    ortet__buffer_format(out, "def %s", name);
    ortet__python_signature(out, args, returns, has_pandas);
    buffer_add_text(out, ": ...\n");
}

void ortet__typescript_signature(buffer *out, const schema *parameters, const schema *returns) {
    printer self = {.out = out};
    buffer_add_u8(out, '(');
    if (!parameters) {
        buffer_add_text(out, "args?: Record<string, any>");
    } else if (parameters->properties.count || is_open(parameters)) {
        const ortet_value *required = parameters->given[KEY_REQUIRED];
        buffer_add_text(out, required && required->length ? "args: " : "args?: ");
        print_object(&self, parameters);
    }
    buffer_add_text(out, "): Promise<");
    self.parts = 0;
    self.is_answer = true;
    print_type(&self, returns);
    buffer_add_u8(out, '>');
}

void ortet__typescript_declaration(buffer *out, const char *name, const schema *parameters,
                                   const schema *returns, ortet_span notes) {
    add_comment(out, "  //", notes);
    /* Without quotes, "new" would declare a constructor. */
    const char *quote = strcmp(name, "new") != 0 ? "" : "\"";
    ortet__buffer_format(out, "  %s%s%s", quote, name, quote);
    ortet__typescript_signature(out, parameters, returns);
    buffer_add_text(out, ";\n");
}

/* ---- Notes --------------------------------------------------------------------------------- */

typedef struct annotator {
    printer lines;
    buffer path;
    const schema *parameters; /* of the tool that a policy is for */
} annotator;

/* True for a keyword that the types, or the notes on its parts, already tell. Nothing in a
 * policy shows in the types. */
static bool is_told(const schema *node, keyword key) {
    size_t count = 0;
    switch (key) {
    case KEY_PROPERTIES:
    case KEY_REF:
    case KEY_ALL_OF:
    case KEY_THEN:
    case KEY_ELSE:
        return true;
    case KEY_UNIQUE_ITEMS:
        return !node->given[key]->as.boolean;
    case KEY_ITEMS:
        return !node->prefix.count;
    case KEY_CONTAINS:
        return node->given[KEY_MIN_CONTAINS] != NULL;
    case KEY_ENUM:
    case KEY_CONST:
        return !node->is_policy && literals_of(node, &count);
    case KEY_ANY_OF:
    case KEY_ONE_OF:
        return !node->is_policy && !has_own_type(node);
    case KEY_TYPE:
    case KEY_REQUIRED:
    case KEY_ADDITIONAL_PROPERTIES:
        return !node->is_policy;
    default:
        return false;
    }
}

static void begin_note(annotator *self, const schema *node) {
    ortet__buffer_format(self->lines.out, "%s%s", node->is_policy ? "Policy: " : "",
                         self->path.length ? self->path.data : "the arguments");
}

static void note_keywords(annotator *self, const schema *node) {
    buffer *out = self->lines.out;
    ortet_span description = value_text(node->source, "description");
    ortet_span format = value_text(node->source, "format");
    if (description.length && self->path.length) {
        begin_note(self, node);
        buffer_add_text(out, ": ");
        ortet__buffer_add(out, description.data, description.length);
        buffer_add_u8(out, '\n');
    }
    if (format.length && !node->is_binary) {
        begin_note(self, node);
        buffer_add_text(out, " has the format ");
        ortet__json_string(out, format);
        buffer_add_text(out, ".\n");
    }
    if (node->is_never && node->is_policy) {
        begin_note(self, node);
        buffer_add_text(out, " must be left out.\n");
    }
    size_t said = 0;
    for (keyword key = 0; key < KEY_COUNT; key++) {
        if (!node->given[key] || is_told(node, key))
            continue;
        if (!said)
            begin_note(self, node);
        buffer_add_text(out, said++ ? ", and " : " must ");
        if (key == KEY_ADDITIONAL_PROPERTIES && node->additional->is_never &&
            !node->patterns.count) {
            buffer_add_text(out, "set no keys");
            for (size_t i = 0; i < node->properties.count; i++) {
                buffer_add_text(out, i ? ", " : " but ");
                ortet__show_key(out, value_span(node->properties.items[i].name), true);
            }
        } else {
            ortet__keyword_in_words(out, node, key, IN_FULL);
        }
    }
    buffer_add_text(out, said ? ".\n" : "");
}

static void annotate(annotator *self, const schema *node);

static void annotate_properties(annotator *self, const schema *node) {
    size_t length = self->path.length;
    for (size_t i = 0; i < node->properties.count; i++) {
        const schema_member *member = &node->properties.items[i];
        ortet_span name = value_span(member->name);
        if (!length && ortet__schema_lacks(self->parameters, name))
            continue;
        ortet__show_key(&self->path, name, !length);
        if (!length && !node->is_policy && !is_python_name(name)) {
            begin_note(self, node);
            ortet__buffer_format(self->lines.out, " is %s argument; Python passes it as **{",
                                 is_required(node, member) ? "a required" : "an optional");
            ortet__json_string(self->lines.out, name);
            buffer_add_text(self->lines.out, ": value}.\n");
        }
        annotate(self, member->rule);
        ortet__buffer_cut(&self->path, length);
    }
}

static void annotate(annotator *self, const schema *node) {
    if (!node || !descend(&self->lines, node))
        return;
    size_t length = self->path.length;
    note_keywords(self, node);
    annotate(self, node->target);
    for (size_t i = 0; i < node->all_of.count; i++)
        annotate(self, node->all_of.items[i]);
    const schema_list *branches = union_of(node);
    for (size_t i = 0; is_told(node, KEY_ANY_OF) && i < branches->count; i++)
        annotate(self, branches->items[i]);
    annotate_properties(self, node);
    if (!node->prefix.count) {
        buffer_add_text(&self->path, "[*]");
        annotate(self, node->items);
        ortet__buffer_cut(&self->path, length);
    }
    if (!node->is_policy) {
        buffer_add_text(&self->path, length ? ".*" : "any other argument");
        annotate(self, node->additional);
        ortet__buffer_cut(&self->path, length);
    }
    self->lines.depth--;
}

void ortet__schema_notes(buffer *out, const schema *node, const schema *parameters) {
    annotator self = {.lines.out = out, .parameters = parameters};
    annotate(&self, node);
    out->failed |= FREE_BUFFERS(&self.path);
}
