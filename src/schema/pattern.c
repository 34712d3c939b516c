/* PCRE2's own match limit starts anew at each place in the text, and does not count what a repeat
 * scans. So a callout before each item of the pattern charges the check's effort as well. */
#include "schema/pattern.h"

#include <pcre2.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "schema/pattern_syntax.h"

enum {
    MAX_COMPILED_BYTES = 1 << 20,
    MAX_LOOKBEHIND = 1000,
    MAX_HEAP_KIB = 64 << 10,
    BRIEF_HEAP_KIB = 1 << 10, /* and BRIEF_STEPS: of backtracking, if the automaton can take over */
    BRIEF_STEPS = 10000,
    WORKSPACE = 1800, /* the automaton has a state for each six of these */
    BYTES_PER_STEP = 8
};

struct pattern {
    const pcre2_code *code;
    const char *text; /* as it was compiled */
    bool needs_backtracking;
};

/* ---- Compiling ----------------------------------------------------------------------------- */

static void *allocate(size_t size, void *memory) {
    return ortet__arena_array(memory, size, 1);
}

static void leave_to_arena(void *block, void *memory) {
    (void)block;
    (void)memory;
}

ortet_status ortet__pattern_compile(const pattern **out, arena *memory, ortet_span source,
                                    ortet_error *err) {
    translation translated = ortet__pattern_translate(source);
    size_t length = translated.text.length;
    const char *text = ortet__arena_take(memory, &translated.text);
    pattern *self = ortet__arena_array(memory, 1, sizeof *self);
    pcre2_general_context *general = pcre2_general_context_create(allocate, leave_to_arena, memory);
    pcre2_compile_context *context = general ? pcre2_compile_context_create(general) : NULL;
    if (!text || !self || !context)
        return FAIL_NOMEM(err);
    if (translated.problem)
        return FAIL(err, ORTET_BAD_POLICY, "%s", translated.problem);
    (void)pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALT_BSUX |
                                                       PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
    (void)pcre2_set_max_pattern_compiled_length(context, MAX_COMPILED_BYTES);
    (void)pcre2_set_max_varlookbehind(context, MAX_LOOKBEHIND);
    uint32_t options = PCRE2_UTF | PCRE2_NO_UTF_CHECK | PCRE2_DOLLAR_ENDONLY | PCRE2_DUPNAMES |
                       PCRE2_ALLOW_EMPTY_CLASS | PCRE2_MATCH_UNSET_BACKREF | PCRE2_AUTO_CALLOUT |
                       (translated.has_backreference ? 0 : PCRE2_NO_AUTO_CAPTURE);
    int cause = 0;
    size_t offset = 0;
    *self = (pattern){pcre2_compile((PCRE2_SPTR)text, length, options, &cause, &offset, context),
                      text, translated.has_backreference || translated.has_lookbehind};
    *out = self;
    if (self->code || cause == PCRE2_ERROR_HEAP_FAILED)
        return self->code ? ORTET_OK : FAIL_NOMEM(err);
    PCRE2_UCHAR words[120] = "";
    (void)pcre2_get_error_message(cause, words, sizeof words);
    return FAIL(err, ORTET_BAD_POLICY, "the pattern cannot be compiled: %s", words);
}

/* ---- Matching ------------------------------------------------------------------------------ */

typedef struct meter {
    effort *work;
    const char *text; /* of the pattern */
    size_t position;
} meter;

/* How far the next item may read and then fail, which no later callout would see: the least count
 * of a repeat, or the length of what a backreference compares. */
static size_t unseen_reach(const pcre2_callout_block *at, const char *item) {
    const char *brace = *item == ')' ? NULL : memrchr(item, '{', at->next_item_length);
    size_t reach = brace && brace > item && brace[-1] != 'u' ? strtoul(brace + 1, NULL, 10) : 0;
    for (size_t group = 1; (*item == '\\' || *item == '(') && group < at->capture_top; group++)
        reach = max_u64(reach, at->offset_vector[2 * group + 1] - at->offset_vector[2 * group]);
    return min_u64(reach, at->subject_length - at->current_position);
}

static int charge(pcre2_callout_block *at, void *user) {
    meter *self = user;
    size_t read = at->current_position - min_u64(self->position, at->current_position);
    self->position = at->current_position;
    if (at->next_item_length > 1)
        read += unseen_reach(at, self->text + at->pattern_position);
    size_t steps = 1 + at->capture_top / 8 + read / BYTES_PER_STEP;
    return effort_spend(self->work, steps) ? 0 : PCRE2_ERROR_CALLOUT;
}

/* Backtracking is the faster, but some patterns make it take exponential time, or memory for each
 * turn of a group. PCRE2's automaton then follows all the alternatives at once. */
static int search(const pattern *self, ortet_span text, pcre2_match_data *data,
                  pcre2_match_context *context) {
    PCRE2_SPTR subject = (PCRE2_SPTR)text.data;
    bool is_brief = !self->needs_backtracking;
    uint64_t steps = is_brief ? BRIEF_STEPS + 2 * (uint64_t)text.length : UINT32_MAX;
    (void)pcre2_set_match_limit(context, (uint32_t)min_u64(steps, UINT32_MAX));
    (void)pcre2_set_heap_limit(context, is_brief ? BRIEF_HEAP_KIB : MAX_HEAP_KIB);
    int outcome =
        pcre2_match(self->code, subject, text.length, 0, PCRE2_NO_UTF_CHECK, data, context);
    if (!is_brief || (outcome != PCRE2_ERROR_MATCHLIMIT && outcome != PCRE2_ERROR_HEAPLIMIT))
        return outcome;
    int workspace[WORKSPACE];
    (void)pcre2_set_match_limit(context, UINT32_MAX);
    return pcre2_dfa_match(self->code, subject, text.length, 0,
                           PCRE2_NO_UTF_CHECK | PCRE2_DFA_SHORTEST, data, context, workspace,
                           WORKSPACE);
}

bool ortet__pattern_matches(effort *work, const pattern *self, const ortet_value *text) {
    enum { STEPS_TO_START = 16 };
    if (!effort_spend(work, STEPS_TO_START + text->length / BYTES_PER_STEP))
        return false;
    buffer widened = {0};
    if (text->type == ORTET_BYTES)
        ortet__add_latin1(&widened, value_span(text));
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    meter charged = {work, self->text, 0};
    int outcome = PCRE2_ERROR_NOMEMORY;
    if (data && context && !widened.failed) {
        (void)pcre2_set_callout(context, charge, &charged);
        outcome =
            search(self, widened.length ? buffer_span(&widened) : value_span(text), data, context);
    }
    pcre2_match_context_free(context);
    pcre2_match_data_free(data);
    ortet__buffer_free(&widened);
    work->out_of_memory |= outcome == PCRE2_ERROR_NOMEMORY;
    work->exhausted |= outcome < 0 && outcome != PCRE2_ERROR_NOMATCH;
    return outcome >= 0;
}
