/* Options, and their values: durations, sizes, lists and counts. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool take_flag(void *to, const char *name, char *value) {
    (void)name, (void)value;
    return *(bool *)to = true;
}

bool take_text(void *to, const char *name, char *value) {
    (void)name;
    return (*(const char **)to = value);
}

bool take_path(void *to, const char *name, char *value) {
    if (!*value)
        notice("%s needs a file's name", name);
    return *value && take_text(to, name, value);
}

bool take_only_word(void *to, const char *name, char *value) {
    const char *first = *(const char **)to;
    if (first)
        notice("give one file, not both '%s' and '%s'", first, value);
    return !first && take_text(to, name, value);
}

void list_add(ortet_value *list, ortet_value item) {
    ortet_value *items = resize((void *)list->as.items, (list->length + 1) * sizeof *items);
    items[list->length] = item;
    *list = (ortet_value){ORTET_LIST, list->length + 1, {.items = items}};
}

bool take_item(void *to, const char *name, char *value) {
    (void)name;
    list_add(to, ortet_string(value));
    return true;
}

void list_free(ortet_value *list) {
    free((void *)list->as.items);
}

bool is_accepted(ortet_status status, const ortet_error *err) {
    if (status != ORTET_OK)
        notice("%s", err->message);
    return status == ORTET_OK;
}

bool take_duration(void *to, const char *name, char *value) {
    ortet_error err;
    return is_accepted(ortet_parse_duration(to, name, value, &err), &err);
}

bool take_size(void *to, const char *name, char *value) {
    ortet_error err;
    return is_accepted(ortet_parse_size(to, name, value, &err), &err);
}

bool parse_count(uint64_t *out, const char *name, const char *text, uint64_t lowest,
                 uint64_t highest) {
    char *rest;
    errno = 0;
    *out = strtoull(text, &rest, 10);
    if (isdigit((unsigned char)*text) && !*rest && !errno && *out >= lowest && *out <= highest)
        return true;
    notice("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, lowest,
           highest, text);
    return false;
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

int take_option(int argc, char **argv, const option_row *rows) {
    static bool past_options;
    const char *word = argv[optind];
    int found = past_options ? -1 : next_option(argc, argv, rows);
    past_options = found == -1;
    if (past_options && optind == argc)
        return 0;
    if (found == NO_VALUE)
        notice("%s needs a value", word);
    else if (found == WRONG)
        notice("unknown option %s; see `ortet %s --help`%s", word, argv[0],
               strcmp(argv[0], "run") != 0 && strcmp(argv[0], "wasm") != 0
                   ? ""
                   : ", and put the program's own options after --");
    if (found == NO_VALUE || found == WRONG)
        return -1;
    const option_row *row = rows;
    while (row->name && row - rows != found - FIRST_ROW)
        row++;
    return row->take(row->to, row->name, past_options ? argv[optind++] : optarg) ? 1 : -1;
}

bool take_options(int argc, char **argv, const option_row *rows) {
    int taken;
    while ((taken = take_option(argc, argv, rows)) > 0) {
    }
    return taken == 0;
}
