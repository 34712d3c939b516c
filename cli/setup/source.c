/* Programs as people save them: reading, encodings, and telling the language. */
#include "cli.h"

#include <errno.h>
#include <fnmatch.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_SOURCE = 64 << 20, MAX_WORD = 40 };

static const char utf8_bom[] = "\xef\xbb\xbf";

static bool starts_with(ortet_span text, const char *prefix, size_t length) {
    return text.length >= length && memcmp(text.data, prefix, length) == 0;
}

static const char *name_of(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

ortet_span file_read(const char *path) {
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(path, "rb");
    if (!file)
        quit(EXIT_USAGE, "cannot open %s: %s", path, strerror(errno));
    /* Only the part that is filled takes any memory. */
    char *data = resize(NULL, MAX_SOURCE + 1);
    size_t length = fread(data, 1, MAX_SOURCE + 1, file);
    if (ferror(file))
        quit(EXIT_USAGE, "cannot read %s: %s", name_of(path), strerror(errno));
    if (length > MAX_SOURCE)
        quit(EXIT_USAGE, "%s is larger than %d MiB", name_of(path), MAX_SOURCE >> 20);
    if (!is_stdin)
        fclose(file);
    data[length] = '\0';
    return (ortet_span){resize(data, length + 1), length};
}

const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* By the byte order mark, or else by the zeros around a first character that is ASCII. */
static const char *wide_encoding(ortet_span text) {
    const char *byte = text.data;
    if (starts_with(text, "\xff\xfe\0\0", 4) ||
        (text.length >= 4 && byte[0] && !byte[1] && !byte[2] && !byte[3]))
        return "UTF-32LE";
    if (starts_with(text, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    if (starts_with(text, "\xff\xfe", 2) || (text.length >= 4 && byte[0] && !byte[1] && byte[2]))
        return "UTF-16LE";
    if (starts_with(text, "\xfe\xff", 2) || (text.length >= 4 && !byte[0] && byte[1] && !byte[2]))
        return "UTF-16BE";
    return NULL;
}

/* Python's declaration: a comment in the first two lines that holds "coding: NAME". */
static bool declared_encoding(char name[MAX_WORD], const char *text) {
    for (int line = 0; line < 2; line++) {
        text += strspn(text, " \t\f");
        size_t length = strcspn(text, "\n");
        const char *found = *text == '#' ? memmem(text, length, "coding", 6) : NULL;
        if (found && sscanf(found + 6, "%*1[:=] %39[-_.0-9A-Za-z]", name) == 1) {
            if (strncasecmp(name, "utf-8", 5) == 0 || strncasecmp(name, "utf_8", 5) == 0)
                return false;
            /* iconv spells latin-1 as latin1, and iso_8859_1 with hyphens. */
            if (strncasecmp(name, "latin", 5) == 0 && (name[5] == '-' || name[5] == '_'))
                memmove(name + 5, name + 6, strlen(name + 5));
            if (strncasecmp(name, "iso", 3) == 0 || strncasecmp(name, "euc", 3) == 0) {
                for (char *at = name; (at = strchr(at, '_'));)
                    *at = '-';
            }
            return true;
        }
        text += length + (text[length] != '\0');
    }
    return false;
}

static size_t line_at(const char *text, const char *at) {
    size_t line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

static ortet_span convert_to_utf8(ortet_span text, const char *encoding, const char *name) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        quit(EXIT_USAGE, "%s is in %s, which this system cannot read; save it as UTF-8", name,
             encoding);
    size_t room = 4 * text.length;
    char *converted = resize(NULL, room + 1), *from = (char *)text.data, *to = converted;
    if (iconv(converter, &from, &text.length, &to, &room) == (size_t)-1)
        quit(EXIT_USAGE, "%s is not valid %s at line %zu; save it as UTF-8", name, encoding,
             line_at(converted, to));
    iconv_close(converter);
    *to = '\0';
    return (ortet_span){converted, (size_t)(to - converted)};
}

static bool is_ascii(ortet_span text) {
    for (size_t i = 0; i < text.length; i++) {
        if ((unsigned char)text.data[i] > 0x7f)
            return false;
    }
    return true;
}

ortet_span source_read(const char *path) {
    ortet_span bytes = file_read(path);
    char declared[MAX_WORD];
    const char *encoding = wide_encoding(bytes);
    if (!encoding && is_ascii(bytes))
        return bytes;
    if (!encoding)
        encoding = declared_encoding(declared, bytes.data) ? declared : "UTF-8";
    return convert_to_utf8(bytes, encoding, name_of(path));
}

/* A language that has no guest is known all the same, so that it is not mistaken for Python. */
static const struct language {
    const char *name;
    const char *extensions[4];
    const char *programs[7]; /* patterns for the words of a #! line */
} languages[] = {
    {"python", {"py", "pyw"}, {"python*", "pypy*", "py"}},
    {"js", {"js", "mjs", "cjs"}, {"node", "nodejs", "qjs", "deno", "bun", "javascript"}},
    {"ts", {"ts", "mts", "cts"}, {"tsx", "ts-node", "typescript"}},
    {"shell", {"sh", "bash"}, {"sh", "bash", "dash"}},
};

static bool matches_any(const char *word, const char *const *patterns) {
    for (; *patterns; patterns++) {
        if (fnmatch(*patterns, word, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static const char *language_of_word(const ortet_runtime *runtime, const char *word,
                                    bool extension) {
    for (size_t i = 0; i < COUNT_OF(languages); i++) {
        if (matches_any(word, extension ? languages[i].extensions : languages[i].programs))
            return languages[i].name;
    }
    const ortet_guest_info *guest;
    for (size_t i = 0; (guest = ortet_runtime_guest(runtime, i)); i++) {
        if (strcasecmp(word, guest->name) == 0)
            return guest->name;
    }
    return NULL;
}

static const char *language_of_first_line(const ortet_runtime *runtime, ortet_span code) {
    size_t at = starts_with(code, utf8_bom, 3) ? 3 : 0;
    if (code.length - at < 2 || memcmp(code.data + at, "#!", 2) != 0)
        return NULL;
    char line[256];
    snprintf(line, sizeof line, "%s", code.data + at + 2);
    line[strcspn(line, "\r\n")] = '\0';
    char *rest = line;
    for (const char *word; (word = strsep(&rest, " \t"));) {
        const char *language = language_of_word(runtime, file_name(word), false);
        if (language)
            return language;
    }
    return NULL;
}

const char *language_named(const ortet_runtime *runtime, const char *word) {
    const char *language = language_of_word(runtime, word, true);
    if (!language)
        language = language_of_word(runtime, word, false);
    return language ? language : word;
}

const char *source_language(const ortet_runtime *runtime, const char *path, ortet_span code) {
    const char *dot = path ? strrchr(path, '.') : NULL;
    const char *language = dot ? language_of_word(runtime, dot + 1, true) : NULL;
    if (!language)
        language = language_of_first_line(runtime, code);
    return language ? language : "python";
}
