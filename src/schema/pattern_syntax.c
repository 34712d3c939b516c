/* Rewrites what the two dialects read differently, and keeps out what is PCRE2's alone.
 *
 * pydantic copies Python's and Rust's expressions into its schemas, so their common spellings are
 * taken too, where ECMA-262 has only a syntax error: (?i), (?P<name>, \A, \z, \Z and [[:alpha:]].
 */
#include "schema/pattern_syntax.h"

#include <stdlib.h>

#include "base/text.h"

enum { MAX_GROUPS = 100 };

#define LINE_ENDS "\\n\\r\\u2028\\u2029"
#define SPACES "\\t-\\r \\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000\\ufeff"
#define NOT_SPACES                                                                            \
    "\\x00-\\x08\\x0e-\\x1f!-\\x9f\\xa1-\\u167f\\u1681-\\u1fff\\u200b-\\u2027\\u202a-\\u202e" \
    "\\u2030-\\u205e\\u2060-\\u2fff\\u3001-\\ufefe\\uff00-\\u{10ffff}"

typedef struct translator {
    translation out;
    ortet_span rest;
    unsigned depth;
    bool dot_is_any[MAX_GROUPS + 1]; /* the flag s, in each open group */
} translator;

static void emit(translator *self, const char *text) {
    buffer_add_text(&self->out.text, text);
}

static bool comes(const translator *self, const char *text) {
    return self->rest.length >= strlen(text) && !memcmp(self->rest.data, text, strlen(text));
}

static bool is_one_of(const translator *self, size_t at, const char *bytes) {
    return at < self->rest.length && self->rest.data[at] && strchr(bytes, self->rest.data[at]);
}

/* The number of bytes from `at` on that are among `bytes`. */
static size_t run_of(const translator *self, size_t at, const char *bytes) {
    size_t count = 0;
    while (is_one_of(self, at + count, bytes))
        count++;
    return count;
}

static bool skip(translator *self, const char *text) {
    bool found = comes(self, text);
    (void)span_take(&self->rest, found ? strlen(text) : 0);
    return found;
}

static void copy(translator *self, size_t length) {
    ortet__buffer_add(&self->out.text, span_take(&self->rest, length).data, length);
}

static void copy_character(translator *self) {
    if (self->rest.length)
        copy(self, ortet__utf8_step(self->rest, true));
}

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define LETTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define HEX "0123456789abcdefABCDEF"

/* PCRE2 knows the general categories only by their short names. */
static ortet_span short_name(ortet_span name) {
    static const char categories[] =
        " Letter=L Cased_Letter=LC Uppercase_Letter=Lu Lowercase_Letter=Ll Titlecase_Letter=Lt"
        " Modifier_Letter=Lm Other_Letter=Lo Mark=M Combining_Mark=M Nonspacing_Mark=Mn"
        " Spacing_Mark=Mc Enclosing_Mark=Me Number=N Decimal_Number=Nd digit=Nd Letter_Number=Nl"
        " Other_Number=No Punctuation=P punct=P Connector_Punctuation=Pc Dash_Punctuation=Pd"
        " Open_Punctuation=Ps Close_Punctuation=Pe Initial_Punctuation=Pi Final_Punctuation=Pf"
        " Other_Punctuation=Po Symbol=S Math_Symbol=Sm Currency_Symbol=Sc Modifier_Symbol=Sk"
        " Other_Symbol=So Separator=Z Space_Separator=Zs Line_Separator=Zl Paragraph_Separator=Zp"
        " Other=C Control=Cc cntrl=Cc Format=Cf Surrogate=Cs Private_Use=Co Unassigned=Cn"
        " Assigned=^Cn";
    for (const char *at = categories; at; at = strchr(at + 1, ' ')) {
        size_t length = strcspn(at + 1, "=");
        if (length == name.length && !memcmp(at + 1, name.data, length))
            return (ortet_span){at + length + 2, strcspn(at + length + 2, " ")};
    }
    return name;
}

/* After \p or \P. */
static void translate_property(translator *self) {
    if (!skip(self, "{"))
        return;
    (void)(skip(self, "General_Category=") || skip(self, "gc="));
    ortet_span name = short_name(span_take(&self->rest, run_of(self, 0, LETTERS "_=")));
    ortet__buffer_format(&self->out.text, "{%.*s", (int)name.length, name.data);
    if (skip(self, "}"))
        emit(self, "}");
}

/* The value of \uXXXX at `at`, or 0. */
static unsigned long code_unit(const translator *self, size_t at) {
    char digits[5] = "";
    if (is_one_of(self, at, "\\") && is_one_of(self, at + 1, "u") && run_of(self, at + 2, HEX) >= 4)
        memcpy(digits, self->rest.data + at + 2, 4);
    return strtoul(digits, NULL, 16);
}

/* At \x or \u. False if it is malformed, which PCRE2 would read as a plain letter. */
static bool translate_code(translator *self) {
    unsigned long high = code_unit(self, 0) - 0xd800, low = code_unit(self, 6) - 0xdc00;
    size_t braced = is_one_of(self, 2, "{") ? run_of(self, 3, HEX) : 0;
    size_t needed = comes(self, "\\x") ? 2 : 4;
    if (high < 0x400 && low < 0x400) {
        ortet__buffer_format(&self->out.text, "\\u{%lx}", 0x10000 + (high << 10) + low);
        (void)span_take(&self->rest, 12);
    } else if (braced && is_one_of(self, 3 + braced, "}")) {
        (void)span_take(&self->rest, 2);
        emit(self, "\\u");
        copy(self, braced + 2);
    } else if (run_of(self, 2, HEX) >= needed) {
        copy(self, 2 + needed);
    } else {
        return false;
    }
    return true;
}

static void translate_escape(translator *self, bool in_class) {
    bool is_known = true;
    if (skip(self, "\\s")) {
        emit(self, in_class ? SPACES : "[" SPACES "]");
    } else if (skip(self, "\\S")) {
        emit(self, in_class ? NOT_SPACES : "[^" SPACES "]");
    } else if (skip(self, "\\v")) {
        emit(self, "\\x0b");
    } else if (skip(self, "\\Z")) {
        emit(self, "\\z");
    } else if (is_one_of(self, 1, "pP")) {
        copy(self, 2);
        translate_property(self);
    } else if (is_one_of(self, 1, "xu")) {
        is_known = translate_code(self);
    } else if (is_one_of(self, 1, "c") && is_one_of(self, 2, LETTERS)) {
        copy(self, 3);
    } else {
        is_known = !is_one_of(self, 1, LETTERS) || is_one_of(self, 1, "dDwWbBfnrtkAz");
        self->out.has_backreference |= is_one_of(self, 1, "123456789k");
        copy(self, 1);
        copy_character(self);
    }
    if (!is_known)
        self->out.problem = "the pattern has an escape that is malformed or unknown";
}

/* The length of [:alpha:] or the like, or 0. */
static size_t posix_class(const translator *self, size_t at) {
    size_t name = run_of(self, at + 2, "^" LOWER);
    bool found = name && is_one_of(self, at, "[") && is_one_of(self, at + 1, ":") &&
                 is_one_of(self, at + 2 + name, ":") && is_one_of(self, at + 3 + name, "]");
    return found ? name + 4 : 0;
}

static bool is_set(const translator *self, size_t at) {
    return posix_class(self, at) ||
           (is_one_of(self, at, "\\") && is_one_of(self, at + 1, "dDwWsSpP"));
}

static void translate_member(translator *self) {
    if (comes(self, "\\")) {
        translate_escape(self, true);
    } else if (posix_class(self, 0)) {
        copy(self, posix_class(self, 0));
    } else {
        emit(self, is_one_of(self, 0, "[-:.=") ? "\\" : "");
        copy_character(self);
    }
}

static void translate_class(translator *self) {
    copy(self, comes(self, "[^") ? 2 : 1);
    while (self->rest.length && !self->out.problem && !comes(self, "]")) {
        bool starts_with_set = is_set(self, 0);
        translate_member(self);
        if (comes(self, "-]") || !skip(self, "-"))
            continue;
        /* Next to a set, as in [\w-.], a hyphen stands for itself. */
        emit(self, starts_with_set || is_set(self, 0) ? "\\-" : "-");
        translate_member(self);
    }
    copy_character(self);
}

static void open_group(translator *self) {
    size_t flags = comes(self, "(?") ? run_of(self, 2, "ims-") : 0;
    bool dot_is_any = self->dot_is_any[self->depth], turns_on = true;
    for (size_t i = 2; i < 2 + flags; i++) {
        turns_on &= self->rest.data[i] != '-';
        dot_is_any = self->rest.data[i] == 's' ? turns_on : dot_is_any;
    }
    bool is_known = flags
                        ? is_one_of(self, 2 + flags, ":)")
                        : !is_one_of(self, 1, "?*") || comes(self, "(?P<") || comes(self, "(?P=") ||
                              (comes(self, "(?") && is_one_of(self, 2, ":=!<"));
    self->out.has_lookbehind |= comes(self, "(?<=") || comes(self, "(?<!");
    self->out.has_backreference |= comes(self, "(?P=");
    if (!is_known || comes(self, "(?<*")) {
        self->out.problem = "the pattern has an unknown kind of group or flag";
    } else if (self->depth == MAX_GROUPS) {
        self->out.problem = "the pattern's groups nest too deeply";
    } else {
        /* Flags with no group of their own hold until the one around them ends. */
        if (flags && is_one_of(self, 2 + flags, ")"))
            self->dot_is_any[self->depth] = dot_is_any;
        self->dot_is_any[++self->depth] = dot_is_any;
        copy(self, 1);
    }
}

/* A pattern may match anywhere, so .* before it changes nothing, and would make the time of a
 * search grow with the square of a line's length. */
static void skip_idle_start(translator *self) {
    if (!self->depth && comes(self, ".*") && !is_one_of(self, 2, "*+{"))
        (void)(skip(self, ".*?") || skip(self, ".*"));
}

translation ortet__pattern_translate(ortet_span source) {
    translator self = {.rest = source};
    skip_idle_start(&self);
    while (self.rest.length && !self.out.problem) {
        if (comes(&self, "\\")) {
            translate_escape(&self, false);
        } else if (comes(&self, "[")) {
            translate_class(&self);
        } else if (comes(&self, "(")) {
            open_group(&self);
        } else if (skip(&self, ".")) {
            emit(&self, self.dot_is_any[self.depth] ? "[^]" : "[^" LINE_ENDS "]");
        } else if (skip(&self, "|")) {
            emit(&self, "|");
            skip_idle_start(&self);
        } else {
            self.depth -= self.depth && comes(&self, ")");
            copy_character(&self);
        }
    }
    return self.out;
}
