#include "base/wording.h"

#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_COMPARED = 64, MAX_PLACE = 240 };

static void show_scalar(buffer *out, const ortet_value *value, size_t room, notation style) {
    if (value->type == ORTET_STRING || value->type == VALUE_NUMERAL) {
        ortet_span start = ortet__utf8_cut(value_span(value), room);
        ortet__json_string(out, start);
        if (start.length < value->length)
            buffer_add_text(out, "...");
    } else if (value->type == ORTET_BYTES) {
        ortet__buffer_format(out, "<%u bytes>", value->length);
    } else if (value->type == ORTET_BIGINT && value->length > BRIEFLY) {
        ortet__buffer_format(out, "<an integer of about %.0f digits>", value->length * log10(16));
    } else if (value->type == ORTET_FLOAT && isnan(value->as.real)) {
        buffer_add_text(out, "NaN");
    } else if (value->type == ORTET_FLOAT && isinf(value->as.real)) {
        buffer_add_text(out, value->as.real < 0 ? "-Infinity" : "Infinity");
    } else if (style == AS_PYTHON && value->type == ORTET_NONE) {
        buffer_add_text(out, "None");
    } else if (style == AS_PYTHON && value->type == ORTET_BOOL) {
        buffer_add_text(out, value->as.boolean ? "True" : "False");
    } else if (ortet__json_write(out, value, NULL)) {
        out->failed = true;
    }
}

static bool is_under_default(const value_walk *walk) {
    const ortet_value *key = walk->index % 2 ? walk->value - 1 : NULL;
    return key && walk->parent->type == ORTET_MAP && key->type == ORTET_STRING &&
           span_equals(value_span(key), "default");
}

void ortet__show(buffer *out, const ortet_value *value, size_t limit, notation style) {
    size_t end = out->length + limit;
    value_walk walk;
    for (ortet__walk_start(&walk, value); !out->failed && ortet__walk_next(&walk);) {
        if (walk.leaving) {
            buffer_add_u8(out, walk.value->type == ORTET_LIST ? ']' : '}');
            continue;
        }
        if (walk.index > 0)
            buffer_add_text(out, walk.parent->type == ORTET_MAP && walk.index % 2 ? ": " : ", ");
        if (out->length >= end) {
            buffer_add_text(out, "...");
            return;
        }
        if (style == AS_SCHEMA && is_under_default(&walk)) {
            buffer_add_text(out, "...");
            walk.leaving = true; /* past its items */
        } else if (value_has_items(walk.value)) {
            buffer_add_u8(out, walk.value->type == ORTET_LIST ? '[' : '{');
        } else {
            show_scalar(out, walk.value, end - out->length, style);
        }
    }
}

void ortet__show_key(buffer *out, ortet_span key, bool is_first) {
    if (key.length && key.length <= BRIEFLY && span_is_alnum_or(key, "_$")) {
        ortet__buffer_add(out, ".", !is_first);
        buffer_add_span(out, key);
        return;
    }
    ortet_value text = value_of_span(ORTET_STRING, key);
    ortet__buffer_add(out, "[", !is_first);
    show_scalar(out, &text, BRIEFLY, AS_JSON);
    ortet__buffer_add(out, "]", !is_first);
}

bool ortet__is_identifier(ortet_span name) {
    return name.length && span_is_alnum_or(name, "_") && name.data[0] > '9';
}

bool ortet__is_python_keyword(ortet_span name) {
    static const char *const keywords[] = {
        "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
        "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
        "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
        "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
    return span_is_among(name, keywords, COUNT_OF(keywords));
}

bool ortet__wildcard_matches(const char *pattern, const char *name) {
    const char *after_star = NULL, *retry = NULL;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == 0;
}

/* Edits that turn one into the other, where case is free and a swap of neighbours is one. */
static size_t distance_between(ortet_span a, ortet_span b) {
    uint8_t rows[3][MAX_COMPARED + 1] = {{0}};
    for (size_t i = 0; i <= a.length; i++) {
        uint8_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b.length; j++) {
            uint64_t best = i + j;
            if (i && j) {
                bool differ = (a.data[i - 1] | 0x20) != (b.data[j - 1] | 0x20);
                best = min_u64(min_u64(row[j - 1], above[j]) + 1, (uint64_t)above[j - 1] + differ);
            }
            if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                best = min_u64(best, before[j - 2] + 1U);
            row[j] = (uint8_t)best;
        }
    }
    return rows[a.length % 3][b.length];
}

typedef struct folded_name {
    char text[2 * MAX_COMPARED + 1];
    size_t length, stars, digits;
} folded_name;

/* In lower case, with one underscore for each break between words: "sendMail" and "Send-mail" are
 * both "send_mail". */
static void fold_name(folded_name *out, ortet_span name) {
    out->length = out->stars = out->digits = 0;
    for (size_t i = 0; i < name.length; i++) {
        char byte = name.data[i];
        bool is_upper = byte >= 'A' && byte <= 'Z';
        bool is_break = (uint8_t)byte < 0x80 && !ascii_is_alnum_or(byte, "*");
        bool starts_word = is_upper && i && name.data[i - 1] >= 'a' && name.data[i - 1] <= 'z';
        if ((is_break || starts_word) && (!out->length || out->text[out->length - 1] != '_'))
            out->text[out->length++] = '_';
        if (!is_break)
            out->text[out->length++] = ascii_lower(byte);
        out->stars += byte == '*';
        out->digits += byte >= '0' && byte <= '9';
    }
    out->text[out->length] = 0;
}

typedef struct slip_search {
    const char *name;
    bool whole_words;  /* a star takes no part of a word, or "get*" would be near most names */
    bool keeps_digits; /* "v1" is no slip for "v2" */
    unsigned tries;
} slip_search;

static bool may_edit(const slip_search *self, char byte) {
    return byte && byte != '*' && !(self->keeps_digits && byte >= '0' && byte <= '9');
}

static bool fits_within(slip_search *self, const char *written, const char *name, unsigned edits);

static bool star_fits(slip_search *self, const char *rest, const char *name, unsigned edits) {
    for (const char *end = name;; end++) {
        bool starts_at_break = name == self->name || !*name || *name == '_' || name[-1] == '_';
        bool ends_at_break = end == self->name || !*end || *end == '_' || end[-1] == '_';
        if ((!self->whole_words || (starts_at_break && ends_at_break)) &&
            fits_within(self, rest, end, edits))
            return true;
        if (!*end)
            return false;
    }
}

static bool fits_within(slip_search *self, const char *written, const char *name, unsigned edits) {
    if (!self->tries)
        return false;
    self->tries--;
    for (; *written && *written != '*' && *written == *name; written++)
        name++;
    if (*written == '*' ? star_fits(self, written + 1, name, edits) : !*written && !*name)
        return true;
    if (!edits--)
        return false;
    bool drops = may_edit(self, *written), adds = may_edit(self, *name);
    return (drops && fits_within(self, written + 1, name, edits)) ||
           (adds && fits_within(self, written, name + 1, edits)) ||
           (drops && adds && fits_within(self, written + 1, name + 1, edits)) ||
           (drops && adds && written[0] == name[1] && written[1] == name[0] &&
            fits_within(self, written + 2, name + 2, edits));
}

bool ortet__is_slip(ortet_span written, ortet_span name) {
    if (max_u64(written.length, name.length) > MAX_COMPARED)
        return false;
    folded_name one, other;
    fold_name(&one, written);
    fold_name(&other, name);
    size_t letters = one.stars ? one.length - one.stars : max_u64(one.length, other.length);
    /* Opposites differ at the start: get and set, get and put, encode and decode. */
    bool starts_alike = one.text[0] == other.text[0];
    bool is_accessor = !starts_alike && strspn(one.text, "gs") == 1 &&
                       strspn(other.text, "gs") == 1 && !strncmp(one.text + 1, "et", 2);
    unsigned edits = letters < 3 || is_accessor ? 0 : letters >= 8 && starts_alike ? 2 : 1;
    slip_search search = {other.text, letters < 6 && edits, one.digits && other.digits, 2000};
    return fits_within(&search, one.text, other.text, edits);
}

uint64_t ortet__letters_of(ortet_span name) {
    uint64_t seen = 0;
    for (size_t i = 0; i < name.length; i++) {
        char byte = ascii_lower(name.data[i]);
        if (byte >= '0' && byte <= '9')
            seen |= UINT64_C(1) << (byte - '0');
        if (byte >= 'a' && byte <= 'z') {
            uint64_t first = UINT64_C(1) << (10 + 2 * (byte - 'a'));
            seen |= seen & first ? first << 1 : first;
        }
    }
    return seen;
}

void ortet__near_consider(near_names *self, ortet_span candidate) {
    bool is_shorter = candidate.length < self->wanted.length;
    ortet_span shorter = is_shorter ? candidate : self->wanted;
    ortet_span longer = is_shorter ? self->wanted : candidate;
    if (longer.length > MAX_COMPARED)
        return;
    size_t distance = distance_between(shorter, longer);
    bool is_part =
        shorter.length >= 3 && memmem(longer.data, longer.length, shorter.data, shorter.length);
    if (distance > longer.length / 3 && !is_part)
        return;
    if (!self->count || distance < self->distance) {
        self->count = 0;
        self->distance = distance;
    }
    if (distance == self->distance && self->count < COUNT_OF(self->best))
        self->best[self->count++] = candidate;
}

void ortet__near_suggest(buffer *out, const near_names *self) {
    for (size_t i = 0; i < self->count; i++) {
        buffer_add_text(out, i ? " or " : "; did you mean ");
        ortet__json_string(out, self->best[i]);
    }
    ortet__buffer_add(out, "?", self->count > 0);
}

void ortet__refuse_policy(ortet_error *err, const char *place, ortet_span key, const char *problem,
                          const near_names *near) {
    buffer message = {0};
    ortet_span start = ortet__utf8_cut(ortet_text(place), MAX_PLACE);
    buffer_add_span(&message, start);
    if (start.length < strlen(place))
        buffer_add_text(&message, "...");
    if (key.length)
        ortet__show_key(&message, key, !start.length);
    ortet__buffer_format(&message, "%s%s", message.length ? ": " : "", problem);
    if (near)
        ortet__near_suggest(&message, near);
    ortet_span text = message.failed ? ortet_text(problem) : buffer_span(&message);
    text = ortet__utf8_cut(text, sizeof err->message - 1);
    ortet__set_error(err, ORTET_BAD_POLICY, 0, "%.*s", (int)text.length, text.data);
    ortet__buffer_free(&message);
}

ortet_status ortet__check_policy_keys(const ortet_value *map, const char *place,
                                      const char *const *known, const char *problem,
                                      ortet_error *err) {
    for (size_t i = 0; i < map->length; i++) {
        const ortet_value *key = &map->as.items[2 * i];
        if (key->type != ORTET_STRING)
            return REFUSE(err, place, ortet_text(""), "the keys of a policy must be strings", NULL);
        near_names near = {.wanted = value_span(key)};
        const char *const *each = known;
        while (*each && !span_equals(near.wanted, *each))
            each++;
        if (*each || span_equals(near.wanted, "$comment"))
            continue;
        for (each = known; *each; each++)
            ortet__near_consider(&near, ortet_text(*each));
        return REFUSE(err, place, near.wanted, problem, &near);
    }
    return ORTET_OK;
}
