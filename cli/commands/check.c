/* `ortet check` and `ortet bundle`. */
#include "cli.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHARED_HELP                                                                             \
    "      --root DIR      nothing outside it is read, and files are named from it. Default:\n" \
    "                      the nearest folder with a tsconfig.json; else the current one, if\n" \
    "                      it holds the files; else their own\n"                                \
    "      --timeout TIME  such as 30s or 5m (default 2m)\n"                                    \
    "      --memory SIZE   such as 512M (default 2G)\n"                                         \
    "\n"                                                                                        \
    "Exit status: 0, or 1 if there is an error in the code; 2 for a wrong call or a passed\n"   \
    "limit, and 125 for a fault of Ortet's own.\n"

static const char check_help[] =
    "Usage: ortet check [OPTION...] [PATH...]\n"
    "\n"
    "Checks files with all that they import, or whole folders; by default the current one.\n"
    "Each finding is a line such as `entry.ts:2:14 error TS2322 ...`. Nothing is run.\n"
    "\n"
    "Options:\n"
    "      --checker NAME  default: python for *.py, and tsgo for other files and for folders\n"
    "      --json          print the findings as a JSON list\n" SHARED_HELP "\n"
    "Examples:\n"
    "  ortet check src/entry.ts\n"
    "  ortet check --checker python --json scripts\n";

static const char bundle_help[] =
    "Usage: ortet bundle [OPTION...] ENTRY...\n"
    "\n"
    "Joins a program and all that it imports into one file of JavaScript. Findings go to\n"
    "standard error. Types are not checked.\n"
    "\n"
    "Options:\n"
    "  -o, --output FILE   in place of standard output\n"
    "      --bundler NAME  default esbuild\n"
    "      --format NAME   esm (default), cjs or iife\n"
    "      --platform NAME node (default), browser or neutral\n"
    "      --target NAME   es2015 to es2024, or esnext (default es2022)\n"
    "      --external NAME leave imports of NAME as they are; may be repeated\n"
    "      --minify\n"
    "      --sourcemap     add an inline source map\n"
    "      --json          print one object with `code` and `diagnostics`\n" SHARED_HELP "\n"
    "Examples:\n"
    "  ortet bundle src/entry.ts -o out.js\n"
    "  ortet bundle entry.ts | ortet run --lang js -\n";

enum { BUNDLER_OPTIONS = 6 };

typedef struct settings {
    bool bundles, json, help;
    const char *compiler, *given_root, *output;
    ortet_limits limits;
    ortet_value options[2 * BUNDLER_OPTIONS], externals;
    uint32_t option_count;
    char **paths, *root; /* absolute, once they are located */
    size_t path_count;
} settings;

/* For the bundler, which knows it by its name without the dashes. */
static bool set_option(settings *set, const char *name, ortet_value value) {
    ortet_value *pair = set->options, *end = pair + 2 * (size_t)set->option_count;
    while (pair < end && strcmp(pair->as.data, name + 2) != 0)
        pair += 2;
    set->option_count += pair == end;
    pair[0] = ortet_string(name + 2);
    pair[1] = value;
    return true;
}

static bool pass_on(void *to, const char *name, char *value) {
    return set_option(to, name, value ? ortet_string(value) : value_of_bool(true));
}

static bool take_external(void *to, const char *name, char *value) {
    settings *set = to;
    return take_item(&set->externals, name, value) && set_option(set, name, set->externals);
}

static bool take_word(void *to, const char *name, char *value) {
    (void)name;
    settings *set = to;
    set->paths[set->path_count++] = format_new("%s", value);
    return true;
}

static bool parse_command_line(settings *set, int argc, char **argv) {
    enum { ONLY_FOR_BUNDLES = BUNDLER_OPTIONS + 1 }; /* the first rows */
    const option_row rows[] = {
        OPTION("--format", 0, pass_on, set),
        OPTION("--platform", 0, pass_on, set),
        OPTION("--target", 0, pass_on, set),
        OPTION("--external", 0, take_external, set),
        {"--minify", 0, no_argument, pass_on, set},
        {"--sourcemap", 0, no_argument, pass_on, set},
        OPTION("--output", 'o', take_text, &set->output),
        OPTION(set->bundles ? "--bundler" : "--checker", 0, take_text, &set->compiler),
        OPTION("--root", 0, take_text, &set->given_root),
        OPTION("--timeout", 0, take_duration, &set->limits.timeout),
        OPTION("--memory", 0, take_size, &set->limits.memory),
        FLAG("--help", 'h', &set->help),
        FLAG("--json", 0, &set->json),
        WORDS(take_word, set),
    };
    if (!take_options(argc, argv, set->bundles ? rows : rows + ONLY_FOR_BUNDLES))
        return false;
    if (set->path_count || set->help)
        return true;
    if (set->bundles)
        notice("give an ENTRY; see `ortet bundle --help`");
    else
        set->paths[set->path_count++] = format_new("%s", set->given_root ? set->given_root : ".");
    return !set->bundles;
}

/* ---- Finding the root. Here "/" is the empty string, so that a slash can follow any folder. */

static bool is_folder(const char *path) {
    struct stat info;
    return stat(*path ? path : "/", &info) == 0 && S_ISDIR(info.st_mode);
}

static bool holds(const char *folder, const char *path) {
    size_t length = strlen(folder);
    return strncmp(folder, path, length) == 0 && (!path[length] || path[length] == '/');
}

static void go_up(char *path) {
    char *slash = strrchr(path, '/');
    *(slash ? slash : path) = '\0';
}

static char *real_folder(const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) ? format_new("%s", strcmp(real, "/") != 0 ? real : "") : NULL;
}

/* A file that is a link keeps its own name, so that the library decides where it may lead. */
static char *locate(const char *path) {
    if (access(path, F_OK) != 0)
        return NULL;
    if (is_folder(path))
        return real_folder(path);
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char *given = format_new("%.*s.", (int)(name - path), path), *folder = real_folder(given);
    char *located = folder ? format_new("%s/%s", folder, name) : NULL;
    free(given);
    free(folder);
    return located;
}

static bool has_config(const char *folder) {
    char *config = format_new("%s/tsconfig.json", folder);
    bool found = access(config, F_OK) == 0;
    free(config);
    return found;
}

static char *choose_root(const settings *set) {
    char *common = format_new("%s", set->paths[0]);
    if (!is_folder(common))
        go_up(common);
    for (size_t i = 1; i < set->path_count; i++)
        while (!holds(common, set->paths[i]))
            go_up(common);
    char *above = format_new("%s", common);
    while (*above && !has_config(above))
        go_up(above);
    if (!has_config(above)) {
        free(above);
        above = set->path_count == 1 && is_folder(set->paths[0]) ? NULL : real_folder(".");
    }
    bool serves = above && holds(above, common);
    free(serves ? common : above);
    return serves ? above : common;
}

static bool locate_all(settings *set) {
    for (size_t i = 0; i < set->path_count; i++) {
        char *located = locate(set->paths[i]);
        if (!located) {
            notice("cannot open %s: %s", set->paths[i], strerror(errno));
            return false;
        }
        free(set->paths[i]);
        set->paths[i] = located;
    }
    set->root = set->given_root ? real_folder(set->given_root) : choose_root(set);
    if (set->root && is_folder(set->root))
        return true;
    notice("--root takes a folder, not '%s'", set->given_root);
    return false;
}

/* ---- Printing. */

static void print_finding(ortet_stream stream, const ortet_diagnostic *found) {
    char *place = found->line ? format_new("%s:%u:%u ", found->file, found->line, found->column)
                              : format_new("%s%s", found->file, *found->file ? " " : "");
    char *line = format_new("%s%s %s%s%s\n", place, found->severity, found->code,
                            *found->code ? " " : "", found->message);
    output_write(stream, ortet_text(line));
    free(place);
    free(line);
}

static int print_json(ortet_report *const *reports, size_t count, const ortet_span *code) {
    enum { FIELDS = 14 };
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += reports[i]->count;
    ortet_value *items = resize(NULL, total * (1 + FIELDS) * sizeof *items), *next = items + total;
    ortet_value list = {.type = ORTET_LIST, .as.items = items};
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < reports[i]->count; j++, next += FIELDS) {
            const ortet_diagnostic *found = reports[i]->diagnostics[j];
            // clang-format off
            const ortet_value fields[FIELDS] = {
                ortet_string("file"), ortet_string(found->file),
                ortet_string("line"), value_of_int(found->line),
                ortet_string("column"), value_of_int(found->column),
                ortet_string("severity"), ortet_string(found->severity),
                ortet_string("code"), ortet_string(found->code),
                ortet_string("message"), ortet_string(found->message),
                ortet_string("checker"), ortet_string(found->checker),
            };
            // clang-format on
            items[list.length++] = value_of_pairs(memcpy(next, fields, sizeof fields), FIELDS);
        }
    }
    const ortet_value pairs[] = {ortet_string("code"), value_of_span(code ? *code : ortet_text("")),
                                 ortet_string("diagnostics"), list};
    const ortet_value whole = code ? value_of_pairs(pairs, COUNT_OF(pairs)) : list;
    int status = json_print(&whole);
    free(items);
    return status;
}

static int save(const char *path, ortet_span code) {
    FILE *file = fopen(path, "wb");
    bool written = file && fwrite(code.data, 1, code.length, file) == code.length;
    if ((file && fclose(file) != 0) || !written)
        return fail(EXIT_FAULT, "cannot write %s: %s", path, strerror(errno));
    return 0;
}

static int print_reports(const settings *set, ortet_report *const *reports, size_t count) {
    int status = 0;
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        ok = ok && reports[i]->ok;
        for (size_t j = 0; !set->json && j < reports[i]->count; j++)
            print_finding(set->bundles ? ORTET_STDERR : ORTET_STDOUT, reports[i]->diagnostics[j]);
    }
    ortet_span code = count ? reports[0]->code : ortet_text("");
    if (set->output && ok)
        status = save(set->output, code);
    else if (!set->json)
        output_write(ORTET_STDOUT, code);
    if (!status && set->json)
        status = print_json(reports, count, set->bundles ? &code : NULL);
    return status ? status : !ok;
}

/* ---- The work. */

static bool goes_to_python(const settings *set, const char *path) {
    return !set->bundles && !set->compiler && !is_folder(path) &&
           (fnmatch("*.py", path, FNM_CASEFOLD) == 0 || fnmatch("*.pyi", path, FNM_CASEFOLD) == 0);
}

/* Leaves `*out` NULL if no path is for that compiler. */
static int compile_part(ortet_report **out, const settings *set, ortet_runtime *runtime,
                        bool is_python) {
    const char **entries = resize(NULL, set->path_count * sizeof *entries);
    const ortet_value options = {ORTET_MAP, set->option_count, {.items = set->options}};
    const ortet_project project = {.size = sizeof project, .root = *set->root ? set->root : "/"};
    ortet_task task = {.size = sizeof task,
                       .compiler = is_python ? "python" : set->compiler,
                       .entries = entries,
                       .options = &options,
                       .limits = &set->limits};
    for (size_t i = 0; i < set->path_count; i++)
        if (goes_to_python(set, set->paths[i]) == is_python)
            entries[task.entry_count++] = *set->paths[i] ? set->paths[i] : "/";
    ortet_error err;
    bool failed = task.entry_count && (set->bundles ? ortet_bundle : ortet_check)(
                                          out, runtime, &project, &task, &err) != ORTET_OK;
    free(entries);
    return failed ? fail_with(&err) : 0;
}

static int compile(const settings *set) {
    const ortet_runtime_options options = {.size = sizeof options, .pool = ORTET_POOL_NONE};
    ortet_runtime *runtime;
    ortet_error err;
    if (ortet_runtime_new(&runtime, &options, &err) != ORTET_OK)
        return fail(EXIT_FAULT, "%s", err.message);
    ortet_report *reports[2] = {0};
    int status = compile_part(&reports[0], set, runtime, false);
    size_t count = reports[0] != NULL;
    if (!status)
        status = compile_part(&reports[count], set, runtime, true);
    count += reports[count] != NULL;
    if (!status)
        status = print_reports(set, reports, count);
    ortet_report_free(reports[0]);
    ortet_report_free(reports[1]);
    ortet_runtime_free(runtime);
    return status;
}

static int command(bool bundles, int argc, char **argv) {
    settings set = {.bundles = bundles,
                    .limits.size = sizeof set.limits,
                    .paths = resize(NULL, (size_t)argc * sizeof *set.paths)};
    int status = 0;
    if (!parse_command_line(&set, argc, argv))
        status = EXIT_USAGE;
    else if (set.help)
        fputs(bundles ? bundle_help : check_help, stdout);
    else
        status = locate_all(&set) ? compile(&set) : EXIT_USAGE;
    for (size_t i = 0; i < set.path_count; i++)
        free(set.paths[i]);
    free(set.paths);
    list_free(&set.externals);
    free(set.root);
    return status;
}

int command_check(int argc, char **argv) {
    return command(false, argc, argv);
}

int command_bundle(int argc, char **argv) {
    return command(true, argc, argv);
}
