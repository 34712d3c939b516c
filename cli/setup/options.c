/* Options, and their values: durations, sizes, lists and counts. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *wanted_help;

void take_flag(const option_row *row, char *value) {
    (void)value;
    *(bool *)row->to = true;
}

void take_text(const option_row *row, char *value) {
    *(const char **)row->to = value;
}

void take_path(const option_row *row, char *value) {
    if (!*value)
        quit(EXIT_USAGE, "%s needs a file's name", row->name);
    take_text(row, value);
}

void take_only_word(const option_row *row, char *value) {
    const char *first = *(const char **)row->to;
    if (first)
        quit(EXIT_USAGE, "give one file, not both '%s' and '%s'", first, value);
    take_text(row, value);
}

void take_item(const option_row *row, char *value) {
    list_add(row->to, ortet_string(value));
}

void take_duration(const option_row *row, char *value) {
    must(ortet_parse_duration(row->to, row->name, value, &last_error));
}

void take_size(const option_row *row, char *value) {
    must(ortet_parse_size(row->to, row->name, value, &last_error));
}

void take_help(const option_row *row, char *value) {
    (void)value;
    wanted_help = row->to;
}

uint64_t parse_count(const char *name, const char *text, uint64_t lowest, uint64_t highest) {
    char *rest;
    errno = 0;
    uint64_t count = strtoull(text, &rest, 10);
    if (!isdigit((unsigned char)*text) || *rest || errno || count < lowest || count > highest)
        quit(EXIT_USAGE, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name,
             lowest, highest, text);
    return count;
}

bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

enum { WORD = 1, WRONG = '?', NO_VALUE = ':', FIRST_ROW = 256, MOST_ROWS = 64 };

/* getopt_long over the rows. An option is FIRST_ROW plus its index. */
static int next_option(int argc, char **argv, const option_row *rows) {
    /* The "-" hands over other words in order, whatever POSIXLY_CORRECT says. */
    char letters[2 * MOST_ROWS] = "-:", *end = letters + strlen(letters);
    struct option names[MOST_ROWS] = {0};
    for (int i = 0; rows[i].name; i++) {
        names[i] = (struct option){rows[i].name + 2, rows[i].has_value, NULL, FIRST_ROW + i};
        if (rows[i].letter)
            end = stpcpy(end, (char[]){rows[i].letter, rows[i].has_value ? ':' : 0, 0});
    }
    const char *word = argv[optind];
    int found = getopt_long(argc, argv, letters, names, NULL);
    if (found == -1 || found == WORD)
        return found;
    /* getopt takes any unique prefix of a name. A script that relied on that would break on the day
     * that another option is added. */
    bool is_long = strncmp(word, "--", 2) == 0;
    size_t length = strcspn(word, "=");
    for (int i = 0; found != WRONG && rows[i].name; i++) {
        if (is_long ? strlen(rows[i].name) == length && !strncmp(word, rows[i].name, length)
                    : rows[i].letter == (found == NO_VALUE ? optopt : found))
            return found == NO_VALUE ? found : FIRST_ROW + i;
    }
    return WRONG;
}

bool take_option(int argc, char **argv, const option_row *rows) {
    static bool past_options;
    const char *word = argv[optind];
    int found = past_options ? -1 : next_option(argc, argv, rows);
    past_options = found == -1;
    if (past_options && optind == argc) {
        if (!wanted_help)
            return false;
        fputs(wanted_help, stdout);
        end_program(0);
    }
    if (found == NO_VALUE)
        quit(EXIT_USAGE, "%s needs a value", word);
    if (found == WRONG)
        quit(EXIT_USAGE, "unknown option %s; see `ortet %s --help`%s", word, argv[0],
             strcmp(argv[0], "run") != 0 && strcmp(argv[0], "wasm") != 0
                 ? ""
                 : ", and put the program's own options after --");
    const option_row *row = rows;
    while (row->name && row - rows != found - FIRST_ROW)
        row++;
    row->take(row, past_options ? argv[optind++] : optarg);
    return true;
}

void take_options(int argc, char **argv, const option_row *rows) {
    while (take_option(argc, argv, rows)) {
    }
}
