/* A run's rich outputs, each shown in the best form that it offers. */
#include "cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A guest must not be able to fill the user's folder with files. */
enum { MAX_FILES = 1000 };

/* In order of preference. The guest chooses neither a file's name nor its extension. */
static const struct form {
    const char *type;
    const char *extension; /* NULL: printed */
} forms[] = {
    {"image/png", "png"},       {"image/jpeg", "jpg"},    {"image/gif", "gif"},
    {"image/webp", "webp"},     {"image/svg+xml", "svg"}, {"application/pdf", "pdf"},
    {"text/plain", NULL},       {"text/markdown", NULL},  {"text/latex", NULL},
    {"application/json", NULL}, {"text/html", "html"},
};

static const ortet_value *best_form(const ortet_value *display, const char **extension) {
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const ortet_value *data = ortet_value_get(display, forms[i].type);
        *extension = forms[i].extension;
        if (data)
            return data;
    }
    *extension = "bin";
    return display->type == ORTET_MAP && display->length > 0 ? &display->as.items[1] : NULL;
}

/* "plots/sales.py" gives "FOLDER/sales". */
static char *name_stem(const char *folder, const char *path) {
    const char *name = path ? file_name(path) : "display";
    const char *dot = strrchr(name, '.');
    int length = (int)(dot && dot != name ? (size_t)(dot - name) : strlen(name));
    return format_new("%s/%.*s", folder, length, name);
}

/* Takes the next number whose file does not exist, so that nothing is overwritten. */
static bool save(const char *stem, unsigned *number, const char *extension, ortet_span data) {
    char *name = NULL;
    FILE *file;
    do {
        free(name);
        name = format_new("%s-%u.%s", stem, ++*number, extension);
        file = fopen(name, "wbx");
    } while (!file && errno == EEXIST);
    bool saved = write_and_close(file, data);
    if (saved)
        notice("saved %s", name);
    else
        notice("cannot save %s: %s", name, strerror(errno));
    if (file && !saved)
        unlink(name);
    free(name);
    return saved;
}

bool displays_end_with(const ortet_value *displays, ortet_span text) {
    const ortet_value *last = displays->length ? &displays->as.items[displays->length - 1] : NULL;
    const ortet_value *plain = ortet_value_get(last, "text/plain");
    return plain && text.data && plain->type == ORTET_STRING && plain->length == text.length &&
           memcmp(plain->as.data, text.data, text.length) == 0;
}

bool show_value(const ortet_result *result) {
    enum { MOST_TEXT = 8 << 20 }; /* that a guest gives, whatever the limit on output */
    if (!displays_end_with(result->displays, result->text))
        output_line(ORTET_STDOUT, result->text);
    if (result->text.length >= MOST_TEXT)
        notice("the value was cut at 8 MiB; print it to have it all");
    return result->text.length < MOST_TEXT;
}

bool displays_show(const ortet_value *displays, const char *folder, const char *path,
                   bool print_text) {
    char *stem = folder ? name_stem(folder, path) : NULL;
    unsigned number = 0, files = 0;
    bool saved = true;
    for (uint32_t i = 0; saved && i < displays->length; i++) {
        const char *extension;
        const ortet_value *form = best_form(&displays->as.items[i], &extension);
        if (!form || (form->type != ORTET_STRING && form->type != ORTET_BYTES))
            continue;
        ortet_span data = {form->as.data, form->length};
        if (extension && folder && files++ < MAX_FILES) {
            mkdir(folder, 0777); /* If it is still missing, saving says so. */
            saved = save(stem, &number, extension, data);
        } else if (!extension && print_text) {
            output_write(ORTET_STDOUT, data);
            output_write(ORTET_STDOUT, ortet_text("\n"));
        }
    }
    if (files > MAX_FILES)
        notice("only the first %d of %u displays were saved", MAX_FILES, files);
    free(stem);
    return saved;
}
