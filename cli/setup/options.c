/* Options, and their values: durations, sizes, mounts and counts. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_accepted(ortet_status status, const ortet_error *err) {
    if (status != ORTET_OK)
        notice("%s", err->message);
    return status == ORTET_OK;
}

bool parse_duration(double *out, const char *option, const char *text) {
    ortet_error err;
    return is_accepted(ortet_parse_duration(out, option, text, &err), &err);
}

bool parse_size(uint64_t *out, const char *option, const char *text) {
    ortet_error err;
    return is_accepted(ortet_parse_size(out, option, text, &err), &err);
}

bool parse_mount(ortet_mount *out, const char *option, char *text) {
    ortet_error err;
    *out = (ortet_mount){.size = sizeof *out};
    return is_accepted(ortet_parse_mount(out, option, text, &err), &err);
}

bool parse_count(uint64_t *out, const char *option, const char *text, uint64_t lowest,
                 uint64_t highest) {
    char *rest;
    errno = 0;
    *out = strtoull(text, &rest, 10);
    if (isdigit((unsigned char)*text) && !*rest && !errno && *out >= lowest && *out <= highest)
        return true;
    notice("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option, lowest,
           highest, text);
    return false;
}

bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

/* getopt takes any unique prefix of a name. A script that relied on that would break on the day
 * that another option is added. */
static bool is_abbreviated(const char *word, const struct option *names) {
    if (strncmp(word, "--", 2) != 0)
        return false;
    size_t length = strcspn(word + 2, "=");
    for (; names->name; names++) {
        if (strlen(names->name) == length && strncmp(word + 2, names->name, length) == 0)
            return false;
    }
    return true;
}

int next_option(int argc, char **argv, const char *letters, const struct option *names) {
    static bool past_options;
    if (!past_options) {
        const char *word = argv[optind];
        char format[32];
        /* The "-" hands over other words in order, whatever POSIXLY_CORRECT says. */
        snprintf(format, sizeof format, "-:%s", letters);
        int option = getopt_long(argc, argv, format, names, NULL);
        if (option != -1 && is_abbreviated(word, names))
            option = OPTION_WRONG;
        if (option == ':')
            notice("%s needs a value", word);
        else if (option == OPTION_WRONG)
            notice("unknown option %s; see `ortet %s --help`%s", word, argv[0],
                   strcmp(argv[0], "run") != 0 && strcmp(argv[0], "wasm") != 0
                       ? ""
                       : ", and put the program's own options after --");
        if (option != -1)
            return option == ':' ? OPTION_WRONG : option;
        past_options = true;
    }
    if (optind == argc)
        return -1;
    optarg = argv[optind++];
    return OPTION_WORD;
}

bool take_only_word(const char **out, const char *word) {
    if (*out) {
        notice("give one file, not both '%s' and '%s'", *out, word);
        return false;
    }
    *out = word;
    return true;
}
