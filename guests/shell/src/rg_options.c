#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <unistd.h>

#include "rg.h"

struct options with = {.names = UNSAID,
                       .numbers = UNSAID,
                       .before = UNSAID,
                       .after = UNSAID,
                       .most_lines = LLONG_MAX,
                       .most_depth = LLONG_MAX,
                       .most_bytes = LLONG_MAX,
                       .separator = "--"};

static bool has_patterns, globs_ignore_case;
static int no_effect, lists_types;

static void add_pattern(char *text) {
    has_patterns = true;
    APPEND(with.patterns, text);
}

static void add_patterns(char *path) {
    span text = read_all(strcmp(path, "-") == 0 ? STDIN_FILENO : open(path, O_RDONLY));
    if (!text.start)
        err(TROUBLE, "%s", path);
    has_patterns = true;
    for (const char *at = text.start, *end = NULL; at < text.end; at = end) {
        end = line_end(at, text.end);
        size_t length = end - at - (end[-1] == '\n');
        add_pattern(strndup(at, length - (length && at[length - 1] == '\r')));
    }
}

static void take_glob(char *glob) {
    add_glob(glob, globs_ignore_case);
}

static void take_caseless_glob(char *glob) {
    add_glob(glob, true);
}

static void take_ignore_file(char *path) {
    add_ignore_file(path);
}

static void take_type(char *name) {
    choose_type(name, true);
}

static void refuse_type(char *name) {
    choose_type(name, false);
}

static void take_color(char *when) {
    with.has_color = strcmp(when, "always") == 0 || strcmp(when, "ansi") == 0;
    if (!with.has_color && strcmp(when, "never") != 0 && strcmp(when, "auto") != 0)
        errx(TROUBLE, "error parsing flag --color: choice '%s' is unrecognized", when);
}

static void take_engine(char *name) {
    with.is_perl = strcmp(name, "pcre2") == 0;
}

static void take_backwards_sort(char *key) {
    with.sort = key;
    with.sorts_backwards = true;
}

static void ignore_value(char *value) {
    (void)value;
}

static void lift_a_filter(void) {
    *(!with.no_ignore      ? &with.no_ignore
      : !with.shows_hidden ? &with.shows_hidden
                           : &with.reads_binary) = true;
}

static void be_pretty(void) {
    with.has_color = with.has_headings = with.numbers = true;
}

static void be_for_vim(void) {
    with.line_per_match = with.columns = with.names = true;
}

static void fold_globs(void) {
    globs_ignore_case = true;
}

static void show_version(void) {
    puts("rg (Ortet): the usual options of ripgrep, over PCRE2");
    exit(0);
}

static void show_help(void);

/* Each has one of the last five. */
typedef struct flag {
    const char *name;
    char letter;
    int value, *sets;
    long long *number;
    const char **text;
    void (*take)(char *);
    void (*run)(void);
} flag;

#define SETS(field, to) .sets = &with.field, .value = (to)
#define ON(field) SETS(field, true)
#define OFF(field) SETS(field, false)

static const flag flags[] = {
    {"regexp", 'e', .take = add_pattern},
    {"file", 'f', .take = add_patterns},
    {"fixed-strings", 'F', ON(is_fixed)},
    {"ignore-case", 'i', SETS(letter_case, CASE_IGNORED)},
    {"smart-case", 'S', SETS(letter_case, CASE_SMART)},
    {"case-sensitive", 's', SETS(letter_case, CASE_MATTERS)},
    {"word-regexp", 'w', SETS(bounds, WHOLE_WORDS)},
    {"line-regexp", 'x', SETS(bounds, WHOLE_LINES)},
    {"invert-match", 'v', ON(inverts)},
    {"multiline", 'U', ON(is_multiline)},
    {"multiline-dotall", 0, ON(dot_matches_all)},
    {"pcre2", 'P', ON(is_perl)},
    {"engine", 0, .take = take_engine},
    {"crlf", 0, ON(has_crlf)},
    {"no-unicode", 0, ON(is_ascii)},
    {"encoding", 'E', .text = &with.encoding},
    {"max-count", 'm', .number = &with.most_lines},
    {"text", 'a', ON(is_text)},
    {"binary", 0, ON(reads_binary)},

    {"glob", 'g', .take = take_glob},
    {"iglob", 0, .take = take_caseless_glob},
    {"glob-case-insensitive", 0, .run = fold_globs},
    {"type", 't', .take = take_type},
    {"type-not", 'T', .take = refuse_type},
    {"type-add", 0, .take = define_type},
    {"type-list", 0, .sets = &lists_types, .value = true},
    {"hidden", '.', ON(shows_hidden)},
    {"no-hidden", 0, OFF(shows_hidden)},
    {"follow", 'L', ON(follows)},
    {"max-depth", 'd', .number = &with.most_depth},
    {"maxdepth", 0, .number = &with.most_depth},
    {"max-filesize", 0, .number = &with.most_bytes},
    {"unrestricted", 'u', .run = lift_a_filter},
    {"ignore-file", 0, .take = take_ignore_file},
    {"no-ignore", 0, ON(no_ignore)},
    {"no-ignore-vcs", 0, ON(no_git_rules)},
    {"no-ignore-dot", 0, ON(no_dot_rules)},
    {"no-ignore-parent", 0, ON(no_parent_rules)},
    {"no-ignore-exclude", 0, ON(no_exclude)},
    {"no-ignore-global", 0, ON(no_global_rules)},
    {"no-require-git", 0, ON(needs_no_git)},
    {"sort", 0, .text = &with.sort},
    {"sortr", 0, .take = take_backwards_sort},

    {"files", 0, SETS(mode, ALL_FILES)},
    {"files-with-matches", 'l', SETS(mode, FILES_WITH)},
    {"files-without-match", 0, SETS(mode, FILES_WITHOUT)},
    {"count", 'c', SETS(mode, COUNT_LINES)},
    {"count-matches", 0, SETS(mode, COUNT_MATCHES)},
    {"include-zero", 0, ON(includes_zero)},
    {"json", 0, SETS(mode, SHOW_JSON)},
    {"quiet", 'q', ON(is_quiet)},
    {"stats", 0, ON(has_stats)},
    {"with-filename", 'H', ON(names)},
    {"no-filename", 'I', OFF(names)},
    {"line-number", 'n', ON(numbers)},
    {"no-line-number", 'N', OFF(numbers)},
    {"column", 0, ON(columns)},
    {"no-column", 0, OFF(columns)},
    {"byte-offset", 'b', ON(offsets)},
    {"heading", 0, ON(has_headings)},
    {"no-heading", 0, OFF(has_headings)},
    {"null", '0', ON(ends_names_with_nul)},
    {"only-matching", 'o', ON(only_matches)},
    {"replace", 'r', .text = &with.replacement},
    {"after-context", 'A', .number = &with.after},
    {"before-context", 'B', .number = &with.before},
    {"context", 'C', .number = &with.context},
    {"context-separator", 0, .text = &with.separator},
    {"no-context-separator", 0, ON(no_separator)},
    {"passthru", 0, ON(passes_all)},
    {"passthrough", 0, ON(passes_all)},
    {"max-columns", 'M', .number = &with.most_columns},
    {"max-columns-preview", 0, ON(previews)},
    {"trim", 0, ON(trims)},
    {"color", 0, .take = take_color},
    {"pretty", 'p', .run = be_pretty},
    {"vimgrep", 0, .run = be_for_vim},
    {"line-buffered", 0, ON(flushes)},
    {"no-messages", 0, ON(no_messages)},
    {"help", 'h', .run = show_help},
    {"version", 'V', .run = show_version},

    {"threads", 'j', .take = ignore_value},
    {"sort-files", 0, .sets = &no_effect},
    {"no-config", 0, .sets = &no_effect},
    {"no-follow", 0, OFF(follows)},
    {"no-ignore-messages", 0, .sets = &no_effect},
    {"block-buffered", 0, OFF(flushes)},
    {"mmap", 0, .sets = &no_effect},
    {"no-mmap", 0, .sets = &no_effect},
};

enum { FLAG_COUNT = sizeof flags / sizeof *flags, FIRST_LONG = 256 };

static bool has_value(const flag *self) {
    return self->number || self->text || self->take;
}

static void show_help(void) {
    puts("Usage: rg [OPTIONS] PATTERN [PATH...]\nThese options of ripgrep are supported:");
    for (const flag *each = flags; each < flags + FLAG_COUNT; each++)
        printf(" %c%c --%s%s\n", each->letter ? '-' : ' ', each->letter ?: ' ', each->name,
               has_value(each) ? " <value>" : "");
    exit(0);
}

static long long number_for(const flag *self, const char *text) {
    static const char units[] = "KMG";
    char *end = NULL;
    long long value = strtoll(text, &end, 10);
    const char *unit = self->number == &with.most_bytes && *end ? strchr(units, *end) : NULL;
    if (end == text || end[unit != NULL] || value < 0 || value > INT32_MAX)
        errx(TROUBLE, "error parsing flag --%s: value is not a valid number: %s", self->name, text);
    return unit ? value << 10 * (unit - units + 1) : value;
}

static void apply(const flag *self, char *value) {
    if (self->sets)
        *self->sets = self->value;
    else if (self->number)
        *self->number = number_for(self, value);
    else if (self->text)
        *self->text = value;
    else if (self->take)
        self->take(value);
    else
        self->run();
}

static void read_flags(int argc, char **argv) {
    struct option known[FLAG_COUNT + 1] = {0};
    char letters[2 * FLAG_COUNT] = "-:", *end = letters + 2;
    for (int i = 0; i < FLAG_COUNT; i++) {
        known[i] = (struct option){flags[i].name, has_value(&flags[i]), NULL, FIRST_LONG + i};
        if (flags[i].letter)
            end += sprintf(end, "%c%s", flags[i].letter, has_value(&flags[i]) ? ":" : "");
    }
    for (int option = 0, at = 1; (option = getopt_long(argc, argv, letters, known, NULL)) >= 0;
         at = optind) {
        const flag *found = option >= FIRST_LONG ? &flags[option - FIRST_LONG] : NULL;
        for (int i = 0; i < FLAG_COUNT && !found; i++)
            found = flags[i].letter == option ? &flags[i] : NULL;
        /* getopt takes the start of a name for the whole: --pre for --pretty. */
        bool is_cut = option >= FIRST_LONG && strcspn(argv[at] + 2, "=") != strlen(found->name);
        if (option == 1)
            APPEND(with.paths, optarg);
        else if (option == ':')
            errx(TROUBLE, "missing value for flag %s", argv[at]);
        else if (!found || is_cut)
            errx(TROUBLE, "unrecognized flag %s; 'rg --help' lists those of this sandbox",
                 argv[at]);
        else
            apply(found,
                  option < FIRST_LONG && optarg && optarg != argv[optind - 1] && *optarg == '='
                      ? optarg + 1
                      : optarg);
    }
    for (; optind < argc; optind++)
        APPEND(with.paths, argv[optind]);
}

void parse_options(int argc, char **argv) {
    read_flags(argc, argv);
    if (lists_types) {
        show_types();
        exit(0);
    }
    if (!has_patterns && with.mode != ALL_FILES) {
        if (!with.paths.count)
            errx(TROUBLE, "ripgrep requires at least one pattern to execute a search");
        add_pattern(with.paths.items[0]);
        memmove(with.paths.items, with.paths.items + 1, --with.paths.count * sizeof(char *));
    }
    with.before = with.passes_all ? 0 : with.before == UNSAID ? with.context : with.before;
    with.after = with.passes_all ? 0 : with.after == UNSAID ? with.context : with.after;
    with.numbers = with.numbers == UNSAID ? with.columns : with.numbers;
    if (with.mode == COUNT_LINES && with.only_matches)
        with.mode = COUNT_MATCHES;
    if (with.mode == COUNT_MATCHES && with.inverts)
        with.mode = COUNT_LINES;
    if (with.sort && strcmp(with.sort, "none") != 0 && strcmp(with.sort, "path") != 0 &&
        strcmp(with.sort, "modified") != 0)
        errx(TROUBLE, "--sort %s is not supported in this sandbox", with.sort);
}
