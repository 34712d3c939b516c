/* `iconv`: glibc's command, over GNU libiconv's encodings. */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <iconv.h>
#include <locale.h>
#include <stdio.h>
#include <strings.h>

#include "gate.h"

#define CODE_POINTS "UTF-32LE"
#define FAILED ((size_t)-1)
enum { BATCH = 4096, BYTE_ORDER_MARK = 0xfeff };

static const struct replacement {
    uint32_t code;
    const char *choices; /* with a newline between them */
} replacements[] = {
#include "replacements.inc"
};

/* Those that libiconv lacks, such as EBCDIC, are read from here. */
static const struct code_page {
    const char *const *names;
    uint16_t codes[256];
} code_pages[] = {
#include "code_pages.inc"
};
enum { CODE_PAGE_COUNT = sizeof code_pages / sizeof *code_pages, NO_CODE = 0xffff };

static bool skips, transliterates;

/* ---- Names. glibc has most of them with and without hyphens. */

static bool is_same_name(const char *one, const char *other) {
    for (;; one++, other++) {
        one += strspn(one, "-_");
        other += strspn(other, "-_");
        if (toupper(*one) != toupper(*other) || !*one)
            return !*one && !*other;
    }
}

static int look_up(unsigned count, const char *const *names, void *wanted) {
    for (unsigned i = 0; i < count; i++)
        if (is_same_name(names[i], *(const char **)wanted)) {
            *(const char **)wanted = names[i];
            return 1;
        }
    return 0;
}

static int show_names(unsigned count, const char *const *names, void *unused) {
    (void)unused;
    for (unsigned i = 0; i < count; i++)
        printf("%s//\n", names[i]);
    return 0;
}

/* Where a name gives no byte order, glibc takes the machine's. */
static const char *name_for(const char *given, bool *is_marked) {
    static const char *const others[][2] = {{"UTF-16", "UTF-16LE"},
                                            {"UTF-32", "UTF-32LE"},
                                            {"UNICODE", "UCS-2LE"},
                                            {"UCS-2", "UCS-2LE"},
                                            {"WINDOWS-31J", "CP932"},
                                            {"SJIS-WIN", "CP932"},
                                            {"MS932", "CP932"},
                                            {"MAC-CENTRALEUROPE", "MACCENTRALEUROPE"},
                                            {"LATIN9", "LATIN-9"},
                                            {"UJIS", "EUC-JP"},
                                            {"", "UTF-8"}};
    *is_marked = false;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (is_same_name(given, others[i][0])) {
            *is_marked = i < 3;
            return others[i][1];
        }
    iconvlist(look_up, &given);
    return given;
}

static void show_all_names(void) {
    iconvlist(show_names, NULL);
    for (const struct code_page *page = code_pages; page < code_pages + CODE_PAGE_COUNT; page++)
        for (const char *const *name = page->names; *name; name++) {
            const char *known = *name;
            iconvlist(look_up, (void *)&known);
            show_names(known == *name, name, NULL);
        }
}

/* ---- Codecs, between an encoding and code points. */

typedef struct codec {
    iconv_t library; /* or -1 */
    const uint16_t *codes;
    bool encodes;
} codec;

static bool is_open(codec self) {
    return (intptr_t)self.library != -1 || self.codes;
}

static codec open_codec(const char *name, bool encodes) {
    codec self = {encodes ? iconv_open(name, CODE_POINTS) : iconv_open(CODE_POINTS, name), NULL,
                  encodes};
    for (int i = 0; i < CODE_PAGE_COUNT && !is_open(self); i++)
        for (const char *const *each = code_pages[i].names; *each; each++)
            self.codes = is_same_name(*each, name) ? code_pages[i].codes : self.codes;
    return self;
}

static void close_codec(codec self) {
    if (!self.codes)
        iconv_close(self.library);
}

/* As iconv(). */
static size_t run(codec self, const char **from, size_t *left, char **to, size_t *room) {
    if (!self.codes)
        return iconv(self.library, from, left, to, room);
    size_t taken = self.encodes ? 4 : 1, made = self.encodes ? 1 : 4;
    for (; from && *left; *from += taken, *left -= taken, *to += made, *room -= made) {
        uint32_t given = 0, result = 0;
        memcpy(&given, *from, taken);
        while (self.encodes && result < 256 && self.codes[result] != given)
            result++;
        result = self.encodes ? result : self.codes[given];
        if (*room < made ||
            (self.encodes ? result == 256 || given == NO_CODE : result == NO_CODE)) {
            errno = *room < made ? E2BIG : EILSEQ;
            return FAILED;
        }
        memcpy(*to, &result, made);
    }
    return 0;
}

/* ---- Writing. */

/* Returns how many characters the encoding had a place for. With NULL, ends a shift state. */
static size_t encode(codec encoder, const uint32_t *codes, size_t count, bool writes) {
    static char bytes[16 * BATCH];
    const char *from = (const char *)codes;
    char *to = bytes;
    size_t left = count * sizeof *codes, room = sizeof bytes;
    (void)run(encoder, codes ? &from : NULL, &left, &to, &room);
    if (writes)
        (void)fwrite(bytes, 1, to - bytes, stdout);
    return count - left / sizeof *codes;
}

static int by_code(const void *code, const void *row) {
    return (int)*(const uint32_t *)code - (int)((const struct replacement *)row)->code;
}

/* `trial` is a second encoder, so that a choice that fails leaves no shift state. */
static void replace(codec encoder, codec trial, uint32_t code) {
    const struct replacement *row = bsearch(
        &code, replacements, sizeof replacements / sizeof *replacements, sizeof *row, by_code);
    for (const char *at = row ? row->choices : NULL; at; at = *at ? at + 1 : NULL) {
        uint32_t codes[32];
        size_t count = 0;
        for (wchar_t one = 0; *at && *at != '\n'; codes[count++] = one)
            at += mbtowc(&one, at, MB_CUR_MAX);
        if (encode(trial, codes, count, false) == count) {
            encode(encoder, codes, count, true);
            return;
        }
    }
    encode(encoder, &(uint32_t){'?'}, 1, true);
}

/* ---- Reading. */

typedef struct input {
    codec decoder;
    const char *at;
    size_t left;
    int problem; /* of the last call */
} input;

static size_t decode(input *self, uint32_t *codes, size_t most) {
    char *to = (char *)codes;
    size_t room = most * sizeof *codes;
    bool failed = run(self->decoder, &self->at, &self->left, &to, &room) == FAILED;
    self->problem = failed && errno != E2BIG ? errno : 0;
    if (!failed && run(self->decoder, NULL, NULL, &to, &room) == FAILED)
        self->problem = E2BIG; /* a letter that was held back for an accent is still to come */
    return most - room / sizeof *codes;
}

static input start_reading(const char *name, const wire_writer *text) {
    bool is_marked = false;
    const char *encoding = name_for(name, &is_marked);
    input self = {.at = (char *)text->data, .left = text->length};
    size_t width = strstr(encoding, "32") ? 4 : 2;
    if (is_marked && self.left >= width) {
        bool is_big = memcmp(self.at, &"\0\0\xfe\xff"[4 - width], width) == 0;
        size_t mark = is_big || memcmp(self.at, "\xff\xfe\0\0", width) == 0 ? width : 0;
        encoding = !is_big ? encoding : width == 4 ? "UTF-32BE" : "UTF-16BE";
        self.at += mark;
        self.left -= mark;
    }
    self.decoder = open_codec(encoding, false);
    return self;
}

static _Noreturn void stop_at(const input *self, const wire_writer *text) {
    (void)fflush(stdout);
    if (self->problem == EINVAL)
        errx(1, "incomplete character or shift sequence at end of buffer");
    errx(1, "illegal input sequence at position %zu", text->length - self->left);
}

static _Noreturn void stop_at_character(const char *from, const wire_writer *text, size_t index) {
    static uint32_t codes[BATCH];
    input again = start_reading(from, text);
    for (size_t done = 1; index && done; index -= done)
        done = decode(&again, codes, index < BATCH ? index : BATCH);
    again.problem = EILSEQ;
    stop_at(&again, text);
}

static void convert(const char *from, const char *to, const wire_writer *text) {
    static uint32_t codes[BATCH];
    bool is_marked = false;
    const char *target = name_for(to, &is_marked);
    codec encoder = open_codec(target, true), trial = open_codec(target, true);
    input in = start_reading(from, text);
    if (!is_open(in.decoder))
        errx(1, "conversion from `%s' is not supported", from);
    if (!is_open(encoder) || !is_open(trial))
        errx(1, "conversion to `%s' is not supported", to);
    if (is_marked && in.left)
        encode(encoder, &(uint32_t){BYTE_ORDER_MARK}, 1, true);
    for (size_t index = 0; in.left || in.problem == E2BIG;) {
        size_t count = decode(&in, codes, BATCH);
        for (size_t at = 0; (at += encode(encoder, codes + at, count - at, true)) < count; at++)
            if (transliterates)
                replace(encoder, trial, codes[at]);
            else if (!skips)
                stop_at_character(from, text, index + at);
        index += count;
        if (in.problem == EINVAL || (in.problem == EILSEQ && !skips))
            stop_at(&in, text);
        if (in.problem == EILSEQ) {
            size_t unit = strcasestr(from, "UTF") && strstr(from, "16") && in.left > 1 ? 2 : 1;
            in.at += unit;
            in.left -= unit;
        }
    }
    encode(encoder, NULL, 0, true);
    close_codec(in.decoder);
    close_codec(encoder);
    close_codec(trial);
}

int main(int argc, char **argv) {
    static const struct option known[] = {{"from-code", 1, 0, 'f'},
                                          {"to-code", 1, 0, 't'},
                                          {"output", 1, 0, 'o'},
                                          {"list", 0, 0, 'l'},
                                          {"silent", 0, 0, 's'},
                                          {"version", 0, 0, 'V'},
                                          {0}};
    const char *from = "UTF-8", *to = "UTF-8", *output = NULL;
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    for (int option = 0; (option = getopt_long(argc, argv, "f:t:o:clsV", known, NULL)) >= 0;) {
        if (option == '?')
            errx(64,
                 "usage: iconv [-cl] [-f FROM] [-t TO[//TRANSLIT][//IGNORE]] [-o OUT] [FILE...]");
        if (option == 'l')
            show_all_names();
        if (option == 'V')
            puts("iconv (Ortet, with GNU libiconv)");
        if (option == 'l' || option == 'V')
            return 0;
        char *suffix = option == 'f' || option == 't' ? strchr(optarg, '/') : NULL;
        skips |= option == 'c' || (option == 't' && suffix && strcasestr(suffix, "IGNORE"));
        transliterates |= option == 't' && suffix && strcasestr(suffix, "TRANSLIT");
        if (suffix)
            *suffix = '\0';
        if (strchr("fto", option))
            *(option == 'f' ? &from : option == 't' ? &to : &output) = optarg;
    }
    /* All is read first, since the output may be one of the inputs. */
    int count = optind < argc ? argc - optind : 1;
    wire_writer *texts = calloc(count, sizeof *texts) ?: (abort(), NULL);
    for (int i = 0; i < count; i++)
        if (!append_file(&texts[i], argv[optind + i] ?: "-"))
            err(1, "cannot open input file `%s'", argv[optind + i] ?: "-");
    if (output && strcmp(output, "-") != 0 && !freopen(output, "w", stdout))
        err(1, "cannot open output file");
    for (int i = 0; i < count; i++) {
        convert(from, to, &texts[i]);
        free(texts[i].data);
    }
    free(texts);
    if (ferror(stdout) || fflush(stdout) != 0)
        err(1, "cannot write");
    return 0;
}
