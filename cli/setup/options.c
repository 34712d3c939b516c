/* Options, and their values: durations, sizes and counts. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct unit {
    const char *names[4];
    double scale;
} unit;

static const unit durations[] = {
    {{"", "s", "sec"}, 1}, {{"ms"}, 1e-3}, {{"m", "min"}, 60}, {{"h"}, 3600}, {{NULL}, 0},
};

static const unit sizes[] = {
    {{"", "b"}, 1},
    {{"k", "kb", "kib"}, 0x1p10},
    {{"m", "mb", "mib"}, 0x1p20},
    {{"g", "gb", "gib"}, 0x1p30},
    {{NULL}, 0},
};

/* A decimal number and a unit. Anything else gives 0, which no caller accepts. */
static double parse_quantity(const char *text, const unit *units) {
    char *rest;
    double number = strtod(text, &rest);
    if (strspn(text, "0123456789.eE+-") < (size_t)(rest - text))
        return 0; /* strtod also reads "inf", "nan" and hex */
    rest += *rest == ' ';
    for (; units->scale > 0; units++) {
        for (const char *const *name = units->names; *name; name++) {
            if (strcasecmp(rest, *name) == 0)
                return number * units->scale;
        }
    }
    return 0;
}

bool parse_duration(double *out, const char *option, const char *text) {
    *out = parse_quantity(text, durations);
    if (*out > 0 && *out <= 1e9)
        return true;
    notice("%s takes a time above 0, such as 500ms, 5s, 2m or 1h, not '%s'", option, text);
    return false;
}

bool parse_size(uint64_t *out, const char *option, const char *text) {
    double size = parse_quantity(text, sizes);
    if (size >= 1 && size < 0x1p63) {
        *out = (uint64_t)size;
        return true;
    }
    notice("%s takes a size above 0, such as 4096, 64K, 256M or 1G, not '%s'", option, text);
    return false;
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
