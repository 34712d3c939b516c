#include "gate/wording.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_COMPARED = 64, MAX_PLACE = 240 };

static void show_scalar(buffer *out, const ortet_value *value, size_t room, notation style) {
    if (value->type == ORTET_STRING) {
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
        if (value_has_items(walk.value))
            buffer_add_u8(out, walk.value->type == ORTET_LIST ? '[' : '{');
        else
            show_scalar(out, walk.value, end - out->length, style);
    }
}

static bool is_word_byte(char byte) {
    int lower = byte | 0x20;
    return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_';
}

void ortet__show_key(buffer *out, ortet_span key, bool is_first) {
    bool plain = key.length > 0 && key.length <= BRIEFLY;
    for (size_t i = 0; plain && i < key.length; i++)
        plain = is_word_byte(key.data[i]) || key.data[i] == '$';
    if (plain) {
        ortet__buffer_add(out, ".", !is_first);
        ortet__buffer_add(out, key.data, key.length);
        return;
    }
    ortet_value text = value_of_span(ORTET_STRING, key);
    ortet__buffer_add(out, "[", !is_first);
    show_scalar(out, &text, BRIEFLY, AS_JSON);
    ortet__buffer_add(out, "]", !is_first);
}

bool ortet__is_identifier(ortet_span name) {
    for (size_t i = 0; i < name.length; i++)
        if (!is_word_byte(name.data[i]))
            return false;
    return name.length > 0 && name.data[0] > '9';
}

bool ortet__is_python_keyword(ortet_span name) {
    static const char *const keywords[] = {
        "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
        "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
        "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
        "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (span_equals(name, keywords[i]))
            return true;
    return false;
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
    ortet__buffer_add(&message, start.data, start.length);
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
