/* Matching. PCRE2 has no compiler here, so it sees only the lines that hold a word which every
 * match must have. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <assert.h>
#include <ctype.h>
#include <err.h>
#include <pcre2.h>
#include <wasm_simd128.h>
#include <wctype.h>

#include "rg.h"

enum { MOST_WORDS = 12, LONGEST_WORD = 24, CASE_BIT = 0x20, LANES = 16 };

typedef struct word {
    char text[LONGEST_WORD];
    int length;
    const char *next; /* its next place in this file, once that is known */
} word;

/* Every match holds one of these. With none, nothing is known. */
typedef struct word_set {
    word words[MOST_WORDS];
    int count;
} word_set;

static word_set needed;
static bool folds;
static pcre2_code *for_unicode, *for_ascii; /* the second is quicker, and may be NULL */
static pcre2_match_data *groups;

/* ---- The words that a pattern needs. */

static int worth(const word_set *set) {
    int shortest = set->count ? LONGEST_WORD : 0;
    for (int i = 0; i < set->count; i++)
        shortest = set->words[i].length < shortest ? set->words[i].length : shortest;
    return shortest;
}

static void keep_better(word_set *best, const word_set *other) {
    if (worth(other) > worth(best))
        *best = *other;
}

static const char *past_class(const char *at) {
    at += 1 + (at[1] == '^');
    for (at += *at == ']'; *at && *at != ']';)
        at = *at == '[' && (!with.is_perl || at[1] == ':') ? past_class(at)
                                                           : at + 1 + (*at == '\\' && at[1]);
    return at + (*at == ']');
}

static word_set words_of(const char **at, bool *is_lost);

/* Moves past one character, escape, class or group. Returns the character, if it is a plain one. */
static char read_atom(word_set *inner, const char **at, bool *is_lost) {
    const char *start = (*at)++;
    if (*start == '[') {
        *at = past_class(start);
    } else if (strncmp(start, "(?i)", 4) == 0) {
        folds = true; /* the patterns are compiled by now */
        *at += 3;
    } else if (*start == '(') {
        bool is_plain = strncmp(start, "(?:", 3) == 0;
        *is_lost |= !is_plain && (start[1] == '?' || start[1] == '*');
        *at += is_plain ? 2 : 0;
        *inner = words_of(at, is_lost);
        *at += **at == ')';
    } else if (*start == '\\' && start[1]) {
        *is_lost |= isalnum(start[1]) && !strchr("bBdDsSwWAzntr", start[1]);
        return isalnum(*(*at)++) ? 0 : start[1];
    } else if (*start & 0x80) { /* a repetition would apply to all of its bytes */
        while ((**at & 0xc0) == 0x80)
            ++*at;
    } else if (!strchr(".^$", *start)) {
        return *start;
    }
    return 0;
}

static word_set words_of_sequence(const char **at, bool *is_lost) {
    word_set best = {0}, run = {.count = 1};
    while (**at && **at != '|' && **at != ')') {
        word_set inner = {0};
        char plain = read_atom(&inner, at, is_lost);
        bool is_optional = false, repeats = false;
        for (; **at && strchr("*+?{", **at); ++*at, repeats = true) {
            is_optional |= **at != '+';
            if (**at == '{') {
                *at += strspn(*at + 1, "0123456789, ");
                *is_lost |= (*at)[1] != '}';
                *at += (*at)[1] == '}';
            }
        }
        if (plain && !is_optional && run.words->length < LONGEST_WORD)
            run.words->text[run.words->length++] = plain;
        keep_better(&best, &run);
        if (!is_optional)
            keep_better(&best, &inner);
        if (!plain || repeats)
            run.words->length = 0;
    }
    return best;
}

static word_set words_of(const char **at, bool *is_lost) {
    word_set all = {0};
    for (bool is_known = true;; ++*at) {
        word_set one = words_of_sequence(at, is_lost);
        is_known &= one.count && all.count + one.count <= MOST_WORDS;
        for (int i = 0; i < one.count && is_known; i++)
            all.words[all.count++] = one.words[i];
        if (**at != '|')
            return is_known ? all : (word_set){0};
    }
}

/* May take other bytes for the word's, if case is ignored. */
static bool is_word_at(const word *self, const char *at, char fold) {
    int same = 0;
    while (same < self->length && (at[same] | fold) == (self->text[same] | fold))
        same++;
    return same == self->length;
}

static const char *find_word(const word *self, span text) {
    char fold = folds ? CASE_BIT : 0;
    int last = self->length - 1;
    v128_t bit = wasm_i8x16_splat(fold), head = wasm_i8x16_splat((char)(*self->text | fold));
    v128_t tail = wasm_i8x16_splat((char)(self->text[last] | fold));
    const char *at = text.start;
    for (; text.end - at >= last + LANES; at += LANES) {
        v128_t heads = wasm_i8x16_eq(wasm_v128_or(wasm_v128_load(at), bit), head);
        v128_t tails = wasm_i8x16_eq(wasm_v128_or(wasm_v128_load(at + last), bit), tail);
        for (uint32_t hits = wasm_i8x16_bitmask(wasm_v128_and(heads, tails)); hits;
             hits &= hits - 1)
            if (is_word_at(self, at + __builtin_ctz(hits), fold))
                return at + __builtin_ctz(hits);
    }
    for (; text.end - at > last; at++)
        if (is_word_at(self, at, fold))
            return at;
    return text.end;
}

void start_scan(void) {
    for (int i = 0; i < needed.count; i++)
        needed.words[i].next = NULL;
}

const char *next_candidate(span text) {
    const char *first = needed.count || !for_unicode ? text.end : text.start;
    for (word *each = needed.words; each < needed.words + needed.count; each++) {
        if (each->next < text.start)
            each->next = find_word(each, text);
        first = each->next < first ? each->next : first;
    }
    return first;
}

/* ---- Compiling. */

static bool has_capital(const char *pattern) {
    for (const char *at = pattern; *at;) {
        wchar_t letter = 0;
        int length = mbtowc(&letter, at, MB_CUR_MAX);
        if (iswupper(letter))
            return true;
        if (!with.is_fixed && *at == '\\' && at[1])
            length = at[2] == '{' && strchr("pPx", at[1]) ? (int)strcspn(at, "}") : 2;
        at += length > 0 ? length : 1;
    }
    return false;
}

static void add_translated(wire_writer *out, const char *pattern) {
    for (const char *at = pattern; *at; at++) {
        bool is_escape = !with.is_fixed && *at == '\\' && at[1];
        if (!with.is_multiline && !with.is_perl && (*at == '\n' || (is_escape && at[1] == 'n')))
            errx(TROUBLE, "the literal \"\\n\" is not allowed in a regex\n\n"
                          "Consider enabling multiline mode with the --multiline flag (or -U).");
        if (!with.is_fixed && !with.is_perl && *at == '[') {
            wire_append(out, at, past_class(at) - at);
            at = past_class(at) - 1;
        } else if (is_escape && !with.is_perl && strchr("<>", at[1])) {
            text_add(out, *++at == '<' ? "\\b(?=\\w)" : "\\b(?<=\\w)");
        } else {
            text_add(out, with.is_fixed && ispunct(*at) ? "\\" : "");
            wire_append(out, at, 1 + is_escape);
            at += is_escape;
        }
    }
}

static pcre2_code *compile(const char *pattern, uint32_t options, bool must_work) {
    int problem = 0;
    size_t offset = 0;
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    pcre2_set_newline(context, with.has_crlf ? PCRE2_NEWLINE_ANYCRLF : PCRE2_NEWLINE_LF);
    pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ASCII_POSIX);
    options |= PCRE2_MULTILINE | (folds ? PCRE2_CASELESS : 0) |
               (with.is_multiline && with.dot_matches_all ? PCRE2_DOTALL : 0) |
               (with.is_perl ? 0 : PCRE2_ALT_EXTENDED_CLASS);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, strlen(pattern), options, &problem, &offset, context);
    pcre2_compile_context_free(context);
    if (!code && must_work) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(problem, message, sizeof message);
        errx(TROUBLE, "regex parse error:\n    %s\nerror: %s", pattern, (char *)message);
    }
    return code;
}

static bool is_ascii(span text) {
    char all = 0;
    for (const char *at = text.start; at < text.end; at++)
        all |= *at;
    return !(all & 0x80);
}

void compile_patterns(void) {
    static const char *const bounds[][2] = {{"", ""}, {"(?<!\\w)(?:", ")(?!\\w)"}, {"^(?:", ")$"}};
    uint32_t unicode = with.is_ascii ? 0 : PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF;
    wire_writer joined = {0}, whole = {0};
    folds = with.letter_case != CASE_MATTERS;
    for (size_t i = 0; i < with.patterns.count; i++) {
        folds &= with.letter_case != CASE_SMART || !has_capital(with.patterns.items[i]);
        text_add(&joined, i ? "|(?:" : "(?:");
        uint32_t start = joined.length;
        add_translated(&joined, with.patterns.items[i]);
        pcre2_code_free(compile(text_end(&joined) + start, unicode, true));
        text_add(&joined, ")");
    }
    if (!with.patterns.count)
        return;
    const char *at = text_end(&joined);
    text_add(&whole, bounds[with.bounds][0]);
    text_add(&whole, at);
    text_add(&whole, bounds[with.bounds][1]);
    for_unicode = compile(text_end(&whole), unicode, true);
    if (is_ascii((span){at, at + joined.length}))
        for_ascii = compile(text_end(&whole), 0, false);
    groups = pcre2_match_data_create_from_pattern(for_unicode, NULL) ?: (abort(), NULL);
    bool is_lost = false;
    needed = words_of(&at, &is_lost);
    needed.count = is_lost || *at ? 0 : needed.count;
    free(joined.data);
    free(whole.data);
}

/* ---- Matching. */

static bool match_from(const pcre2_code *code, span text, size_t offset) {
    int result =
        pcre2_match(code, (PCRE2_SPTR)text.start, text.end - text.start, offset, 0, groups, NULL);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(result, message, sizeof message);
        errx(TROUBLE, "error matching: %s", (char *)message);
    }
    return result >= 0;
}

void find_matches(span_list *out, span text, bool only_first) {
    assert(text.start);
    const pcre2_code *code = for_ascii && is_ascii(text) ? for_ascii : for_unicode;
    const char *last = NULL;
    for (const char *at = text.start; code && at <= text.end;) {
        if (!match_from(code, text, at - text.start))
            return;
        const size_t *found = pcre2_get_ovector_pointer(groups);
        span match = {text.start + found[0], text.start + found[1]};
        if (match.end != last)
            APPEND(*out, match);
        if (only_first)
            return;
        at = last = match.end;
        if (match.start == match.end)
            for (at++; at < text.end && (*at & 0xc0) == 0x80;)
                at++;
    }
}

/* $1, $name, ${name} and $$. */
void add_replacement(wire_writer *out, span text, span match) {
    bool has_groups =
        strchr(with.replacement, '$') && match_from(for_unicode, text, match.start - text.start);
    const size_t *found = pcre2_get_ovector_pointer(groups);
    for (const char *at = with.replacement; *at;) {
        bool is_braced = at[0] == '$' && at[1] == '{';
        const char *start = at + 1 + is_braced, *end = start;
        while (*at == '$' && (isalnum(*end) || *end == '_'))
            end++;
        if (end == start || (is_braced && *end != '}')) {
            wire_put_tag(out, *at);
            at += 1 + (at[0] == '$' && at[1] == '$');
            continue;
        }
        char name[64], *rest = NULL;
        (void)snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
        long group = strtol(name, &rest, 10);
        if (*rest)
            group = pcre2_substring_number_from_name(for_unicode, (PCRE2_SPTR)name);
        if (has_groups && group >= 0 && group < (long)pcre2_get_ovector_count(groups) &&
            found[2 * group] != PCRE2_UNSET)
            wire_append(out, text.start + found[2 * group],
                        found[2 * group + 1] - found[2 * group]);
        at = end + is_braced;
    }
}
