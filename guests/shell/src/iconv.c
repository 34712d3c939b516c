/* `iconv`: converts text between the encodings that musl knows. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <iconv.h>
#include <stdio.h>
#include <strings.h>

#include "gate.h"

/* One character at a time: musl writes '*' for one that has no place in the target, and only
 * counts it. */
static void convert(iconv_t codec, const wire_writer *text, bool skips) {
    for (size_t at = 0, length = 1; at < text->length;) {
        char out[32], *from = (char *)text->data + at, *to = out;
        size_t left = length, room = sizeof out;
        size_t lost = iconv(codec, &from, &left, &to, &room);
        if (lost == (size_t)-1 && errno == EINVAL && at + length < text->length) {
            length++;
            continue;
        }
        if (lost && !skips)
            errx(1, "illegal input sequence at position %zu", at);
        if (!lost)
            (void)fwrite(out, 1, to - out, stdout);
        at += lost == (size_t)-1 ? 1 : length;
        length = 1;
    }
}

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"from-code", 1, 0, 'f'}, {"to-code", 1, 0, 't'}, {"output", 1, 0, 'o'}, {0}};
    const char *from = "UTF-8", *to = "UTF-8", *output = NULL;
    bool skips = false;
    for (int option = 0; (option = getopt_long(argc, argv, "f:t:o:c", known, NULL)) >= 0;) {
        if (option == '?')
            errx(1, "usage: iconv [-c] [-f FROM] [-t TO[//IGNORE]] [-o OUTPUT] [FILE...]");
        char *suffix = option == 't' ? strstr(optarg, "//") : NULL;
        if (suffix && strcasecmp(suffix, "//IGNORE") != 0)
            errx(1, "%s is not supported in this sandbox", suffix);
        if (suffix)
            *suffix = '\0';
        skips |= suffix || option == 'c';
        if (option != 'c')
            *(option == 'f' ? &from : option == 't' ? &to : &output) = optarg;
    }
    wire_writer text = {0};
    for (int i = optind; i < argc || i == optind; i++)
        if (!append_file(&text, i < argc ? argv[i] : "-"))
            err(1, "cannot read %s", i < argc ? argv[i] : "standard input");
    /* Without a byte order musl means big-endian, and glibc little-endian with a mark. */
    bool is_marked = strcasecmp(to, "UTF-16") == 0 || strcasecmp(to, "UTF16") == 0;
    iconv_t codec = iconv_open(is_marked ? "UTF-16LE" : to, from);
    if (codec == (iconv_t)-1)
        errx(1, "conversion from `%s' to `%s' is not supported", from, to);
    if (output && !freopen(output, "w", stdout))
        err(1, "cannot write %s", output);
    (void)fputs(is_marked && text.length ? "\xff\xfe" : "", stdout);
    convert(codec, &text, skips);
    free(text.data);
    if (ferror(stdout) || fflush(stdout) != 0)
        err(1, "cannot write");
    return 0;
}
