/* Programs as people save them: reading, encodings, and telling the language. */
#include "cli.h"

#include <errno.h>
#include <fnmatch.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_SOURCE = 64 << 20, MAX_WORD = 40 };

static const char utf8_bom[] = "\xef\xbb\xbf";

static bool starts_with(ortet_span text, const char *prefix, size_t length) {
    return text.length >= length && memcmp(text.data, prefix, length) == 0;
}

static int read_all(ortet_buffer *out, FILE *file, const char *name) {
    for (size_t capacity = 1 << 16; !feof(file); capacity *= 2) {
        out->data = resize(out->data, capacity + 2);
        out->length += fread(out->data + out->length, 1, capacity + 1 - out->length, file);
        out->data[out->length] = '\0';
        if (ferror(file))
            return fail(EXIT_USAGE, "cannot read %s: %s", name, strerror(errno));
        if (out->length > MAX_SOURCE)
            return fail(EXIT_USAGE, "%s is larger than %d MiB", name, MAX_SOURCE >> 20);
    }
    return 0;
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

static int convert_to_utf8(ortet_buffer *text, const char *encoding, const char *name) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return fail(EXIT_USAGE, "%s is in %s, which this system cannot read; save it as UTF-8",
                    name, encoding);
    size_t left = text->length, room = 4 * left;
    char *converted = resize(NULL, room + 1), *from = text->data, *to = converted;
    bool valid = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    iconv_close(converter);
    free(text->data);
    *to = '\0';
    *text = (ortet_buffer){converted, (size_t)(to - converted)};
    if (!valid)
        return fail(EXIT_USAGE, "%s is not valid %s at line %zu; save it as UTF-8", name, encoding,
                    line_at(converted, to));
    return 0;
}

static bool is_ascii(ortet_span text) {
    for (size_t i = 0; i < text.length; i++) {
        if ((unsigned char)text.data[i] > 0x7f)
            return false;
    }
    return true;
}

static int decode(ortet_buffer *text, const char *name) {
    ortet_span bytes = {text->data, text->length};
    char declared[MAX_WORD];
    const char *encoding = wide_encoding(bytes);
    if (!encoding && is_ascii(bytes))
        return 0;
    if (!encoding)
        encoding = declared_encoding(declared, text->data) ? declared : "UTF-8";
    return convert_to_utf8(text, encoding, name);
}

static const char *name_of(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

int file_read(ortet_buffer *out, const char *path) {
    *out = (ortet_buffer){0};
    if (strcmp(path, "-") == 0)
        return read_all(out, stdin, name_of(path));
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail(EXIT_USAGE, "cannot open %s: %s", path, strerror(errno));
    int status = read_all(out, file, name_of(path));
    fclose(file);
    return status;
}

int source_read(ortet_buffer *out, const char *path) {
    int status = file_read(out, path);
    return status || !out->data ? status : decode(out, name_of(path));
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
        const char *slash = strrchr(word, '/');
        const char *language = language_of_word(runtime, slash ? slash + 1 : word, false);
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
