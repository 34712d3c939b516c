/* BM25F over a tool's name, description and parameters. There is no index, so that grants cost no
 * more to make for a search that few runs need. */
#include "policy/ranking.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

enum { MOST_TERMS = 32, MOST_LETTERS = 32, LEAST_STEM = 3 };
enum field { NAME, DESCRIPTION, PARAMETERS, FIELD_COUNT };

static const double field_weights[FIELD_COUNT] = {3, 1, 0.5};
static const double saturation = 1.2, length_share = 0.5; /* BM25's k1 and b */

/* ---- Words --------------------------------------------------------------------------------- */

typedef struct word {
    size_t length;
    uint32_t letters[MOST_LETTERS]; /* in lower case; a longer word is known by its start */
} word;

typedef enum letter_kind { SEPARATOR, SMALL, CAPITAL, DIGIT, IDEOGRAPH } letter_kind;

/* The same on every host, as the C library's case mapping is not: Latin-1, Greek and Cyrillic. */
static uint32_t lower_case(uint32_t code) {
    if ((code >= 'A' && code <= 'Z') || (code >= 0xc0 && code <= 0xde) ||
        (code >= 0x391 && code <= 0x3a9) || (code >= 0x410 && code <= 0x42f))
        return code + 0x20;
    return code >= 0x400 && code <= 0x40f ? code + 0x50 : code;
}

static letter_kind kind_of(uint32_t code) {
    if (code >= '0' && code <= '9')
        return DIGIT;
    if (lower_case(code) != code)
        return CAPITAL;
    if ((code < 0xc0 && (code < 'a' || code > 'z')) || (code >= 0x2000 && code < 0x3040) ||
        (code >= 0xff00 && code < 0xff21))
        return SEPARATOR;
    return code >= 0x3040 && code < 0xa000 ? IDEOGRAPH : SMALL;
}

/* Takes the first character, or gives 0 at the end. */
static uint32_t take_character(ortet_span *text) {
    uint32_t code = text->length ? (uint8_t)text->data[0] : 0;
    size_t length = code < 0x80 ? text->length > 0 : max_u64(ortet__utf8_step(*text, true), 1);
    if (length > 1)
        code = utf8_code((ortet_span){text->data, length});
    (void)span_take(text, length);
    return code;
}

/* Words also part as in getHTTPStatus2, and each ideograph is one. `rest` follows `next`. */
static bool parts_between(letter_kind last, letter_kind next, ortet_span rest) {
    if (next == SEPARATOR || last == IDEOGRAPH || next == IDEOGRAPH ||
        (last == DIGIT) != (next == DIGIT))
        return true;
    if (next != CAPITAL || last == SMALL)
        return next == CAPITAL;
    letter_kind second = kind_of(take_character(&rest));
    return second == SMALL && kind_of(take_character(&rest)) == SMALL; /* but "URLs" is one */
}

static bool take_word(word *out, ortet_span *text) {
    out->length = 0;
    for (letter_kind last = SEPARATOR; text->length;) {
        ortet_span rest = *text;
        uint32_t code = take_character(&rest);
        letter_kind kind = kind_of(code);
        if (last != SEPARATOR && parts_between(last, kind, rest))
            break;
        if (kind != SEPARATOR && out->length < MOST_LETTERS)
            out->letters[out->length++] = lower_case(code);
        last = kind;
        *text = rest;
    }
    return out->length > 0;
}

/* From 0 to 1. Endings may differ, as in "cities" and "city", which stands in for a stemmer of each
 * language. */
static double likeness(const word *one, const word *other) {
    size_t shorter = min_u64(one->length, other->length), shared = 0;
    while (shared < shorter && one->letters[shared] == other->letters[shared])
        shared++;
    size_t longer = one->length + other->length - shorter;
    if (shared == longer)
        return 1;
    if (shared < LEAST_STEM || shorter - shared > (shared > 4 ? 2U : 1U) ||
        kind_of(one->letters[0]) == DIGIT)
        return 0;
    double share = (double)shared / (double)longer;
    return share * share;
}

/* ---- Scores -------------------------------------------------------------------------------- */

typedef struct terms {
    size_t count;
    word words[MOST_TERMS];
} terms;

/* Of one field of one tool. */
typedef struct tally {
    double words;
    float matches[MOST_TERMS];
} tally;

static void count_words(tally *self, const terms *wanted, ortet_span text) {
    for (word each; take_word(&each, &text); self->words++)
        for (size_t i = 0; i < wanted->count; i++)
            if (each.letters[0] == wanted->words[i].letters[0])
                self->matches[i] += (float)likeness(&each, &wanted->words[i]);
}

static void count_tool(tally fields[FIELD_COUNT], const terms *wanted, const granted_tool *tool) {
    count_words(&fields[NAME], wanted, ortet_text(tool->name));
    count_words(&fields[DESCRIPTION], wanted, ortet_text(tool->description));
    for (size_t i = 0; tool->parameters && i < tool->parameters->properties.count; i++) {
        const schema_member *each = &tool->parameters->properties.items[i];
        count_words(&fields[PARAMETERS], wanted, value_span(each->name));
        count_words(&fields[PARAMETERS], wanted, value_text(each->rule->source, "description"));
    }
}

static double frequency(const tally fields[FIELD_COUNT], const double *usual_words, size_t term) {
    double sum = 0;
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (fields[i].matches[term] > 0)
            sum += field_weights[i] * fields[i].matches[term] /
                   (1 - length_share + length_share * fields[i].words / usual_words[i]);
    return sum;
}

static void add_scores(ranked_tool *tools, size_t count, tally (*tallies)[FIELD_COUNT],
                       size_t term_count) {
    double usual_words[FIELD_COUNT] = {0};
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < FIELD_COUNT; j++)
            usual_words[j] += tallies[i][j].words / (double)count;
    for (size_t term = 0; term < term_count; term++) {
        double holders = 0;
        for (size_t i = 0; i < count; i++)
            holders += frequency(tallies[i], usual_words, term) > 0;
        double rarity = log(1 + ((double)count - holders + 0.5) / (holders + 0.5));
        for (size_t i = 0; i < count; i++) {
            double often = frequency(tallies[i], usual_words, term);
            tools[i].score += rarity * often / (saturation + often);
        }
    }
}

static int compare_ranks(const void *left, const void *right) {
    const ranked_tool *one = left, *other = right;
    if (one->score != other->score)
        return one->score > other->score ? -1 : 1;
    return (one->tool > other->tool) - (one->tool < other->tool);
}

bool ortet__rank_tools(ranked_tool *tools, size_t *count, ortet_span query) {
    terms wanted = {0};
    for (ortet_span rest = query;
         wanted.count < MOST_TERMS && take_word(&wanted.words[wanted.count], &rest);)
        wanted.count++;
    if (!wanted.count || !*count)
        return true;
    tally(*tallies)[FIELD_COUNT] = calloc(*count, sizeof *tallies);
    if (!tallies)
        return false;
    for (size_t i = 0; i < *count; i++) {
        const granted_tool *tool = tools[i].tool;
        count_tool(tallies[i], &wanted, tool);
        if (span_equals(query, tool->spelling) || span_equals(query, tool->name))
            tools[i].score = INFINITY;
    }
    add_scores(tools, *count, tallies, wanted.count);
    free(tallies);
    qsort(tools, *count, sizeof *tools, compare_ranks);
    while (*count && tools[*count - 1].score == 0)
        --*count;
    return true;
}
