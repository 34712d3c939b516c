/* `rg`: ripgrep's usual options, filters and output, over PCRE2. */
#ifndef ORTET_SHELL_RG_H
#define ORTET_SHELL_RG_H

#include <stdio.h>
#include <sys/stat.h>

#include "json.h"

enum { NO_MATCH = 1, TROUBLE = 2 };

typedef struct span {
    const char *start, *end;
} span;

#define LIST(type)    \
    struct {          \
        type *items;  \
        size_t count; \
    }

/* Lists double in size at each power of two. */
void *with_room(void *items, size_t count, size_t size);
#define APPEND(list, ...)                                                        \
    ((list).items = with_room((list).items, (list).count, sizeof *(list).items), \
     (list).items[(list).count++] = (__VA_ARGS__))

typedef LIST(char *) text_list;
typedef LIST(span) span_list;

/* ---- rg_options.c */

enum { SHOW_LINES, SHOW_JSON, COUNT_LINES, COUNT_MATCHES, FILES_WITH, FILES_WITHOUT, ALL_FILES };
enum { CASE_MATTERS, CASE_IGNORED, CASE_SMART };
enum { ANYWHERE, WHOLE_WORDS, WHOLE_LINES };
enum { UNSAID = -1 };

extern struct options {
    text_list patterns, paths;
    int mode, letter_case, bounds;
    int is_fixed, inverts, is_multiline, dot_matches_all, is_perl, has_crlf, is_ascii;
    int shows_hidden, follows, reads_binary, is_text, needs_no_git;
    int no_ignore, no_git_rules, no_dot_rules, no_parent_rules, no_exclude, no_global_rules;
    int names, numbers, columns, offsets, has_headings, has_color, ends_names_with_nul;
    int only_matches, line_per_match, passes_all, trims, previews, includes_zero;
    int is_quiet, no_messages, has_stats, flushes, sorts_backwards, no_separator;
    long long before, after, context, most_lines, most_columns, most_depth, most_bytes;
    const char *replacement, *separator, *encoding, *sort;
} with;

void parse_options(int argc, char **argv);

/* Reads to the end, into memory that the next call uses again. `start` is NULL on failure. */
span read_all(int fd);

/* ---- rg_filter.c: which files a walk takes. Paths here are absolute. */

typedef struct folder_rules folder_rules;

void add_glob(const char *glob, bool ignores_case);
void add_ignore_file(const char *path);
void define_type(char *definition);
void choose_type(const char *name, bool is_wanted);
void show_types(void);

/* Call these two after the options. The second gives the rules of the folders above `path`. */
void prepare_filters(const char *working_folder);
folder_rules *rules_above(const char *path);

/* `names`, unless NULL, lists the folder, which spares looking for files that it lacks. */
folder_rules *enter_folder(folder_rules *parent, const char *path, const text_list *names);
void leave_folder(folder_rules *self);

bool is_filtered(const folder_rules *rules, const char *path, bool is_folder);

/* ---- rg_pattern.c */

void compile_patterns(void);

/* Call this for each file. */
void start_scan(void);

/* Where the next line that may match has some of its text, or `text.end`. */
const char *next_candidate(span text);

/* Appends the matches in `text`, or with `only_first` at most one. */
void find_matches(span_list *out, span text, bool only_first);

/* Appends the replacement for a match that was found in `text`. */
void add_replacement(wire_writer *out, span text, span match);

/* ---- rg_search.c and rg_print.c */

typedef struct counts {
    unsigned long long matches, lines, files, files_with_matches, bytes, printed;
} counts;

typedef struct search {
    const char *name;
    span text;
    const char *shown;   /* the end of the last line that was printed, or NULL */
    const char *counted; /* the start of line `number` */
    unsigned long long number;
    counts found;
} search;

extern counts totals;

/* A binary file is passed over, unless it was named. */
void search_text(const char *name, span text, bool was_named);

void print_name(const char *name, const char *after);

/* Whole lines, with their matches. `subject` is what those were found in. */
void print_lines(search *self, span lines, bool is_context, span subject, const span_list *matches);
void print_end(search *self);
void print_totals(double seconds);

static inline const char *line_end(const char *at, const char *end) {
    const char *newline = memchr(at, '\n', end - at);
    return newline ? newline + 1 : end;
}

#endif
