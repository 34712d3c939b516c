/* `ortet check` and `ortet bundle`. */
#include "cli.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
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

static struct {
    bool bundles, json;
    const char *compiler, *root, *output;
    ortet_value options, externals;
    const char **paths; /* absolute, once they are located, as is the root */
    size_t path_count;
} given = {.options.type = ORTET_MAP};

/* The bundler knows an option by its name without the dashes. */
static void pass_on(const option_row *row, char *value) {
    map_set(&given.options, row->name + 2, value ? ortet_string(value) : value_of_bool(true));
}

static void take_external(const option_row *row, char *value) {
    take_item(row, value);
    map_set(&given.options, row->name + 2, given.externals);
}

static void take_word(const option_row *row, char *value) {
    (void)row;
    given.paths[given.path_count++] = value;
}

static void parse_command_line(int argc, char **argv) {
    enum { ONLY_FOR_BUNDLES = 7 }; /* the first rows */
    const option_row rows[] = {
        OPTION("--format", 0, pass_on, NULL),
        OPTION("--platform", 0, pass_on, NULL),
        OPTION("--target", 0, pass_on, NULL),
        OPTION("--external", 0, take_external, &given.externals),
        {"--minify", 0, no_argument, pass_on, NULL},
        {"--sourcemap", 0, no_argument, pass_on, NULL},
        OPTION("--output", 'o', take_text, &given.output),
        OPTION(given.bundles ? "--bundler" : "--checker", 0, take_text, &given.compiler),
        OPTION("--root", 0, take_text, &given.root),
        OPTION("--timeout", 0, take_duration, &setup.limits.timeout),
        OPTION("--memory", 0, take_size, &setup.limits.memory),
        FLAG("--json", 0, &given.json),
        HELP(given.bundles ? bundle_help : check_help),
        WORDS(take_word, NULL),
    };
    given.paths = resize(NULL, (size_t)argc * sizeof *given.paths);
    take_options(argc, argv, given.bundles ? rows : rows + ONLY_FOR_BUNDLES);
    if (!given.path_count && given.bundles)
        quit(EXIT_USAGE, "give an ENTRY; see `ortet bundle --help`");
    if (!given.path_count)
        given.paths[given.path_count++] = given.root ? given.root : ".";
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
    const char *name = file_name(path);
    const char *folder = real_folder(format_new("%.*s.", (int)(name - path), path));
    return folder ? format_new("%s/%s", folder, name) : NULL;
}

static bool has_config(const char *folder) {
    return access(format_new("%s/tsconfig.json", folder), F_OK) == 0;
}

static const char *choose_root(void) {
    char *common = format_new("%s", given.paths[0]);
    if (!is_folder(common))
        go_up(common);
    for (size_t i = 1; i < given.path_count; i++)
        while (!holds(common, given.paths[i]))
            go_up(common);
    char *above = format_new("%s", common);
    while (*above && !has_config(above))
        go_up(above);
    if (!has_config(above))
        above = given.path_count == 1 && is_folder(given.paths[0]) ? NULL : real_folder(".");
    return above && holds(above, common) ? above : common;
}

static void locate_all(void) {
    for (size_t i = 0; i < given.path_count; i++) {
        const char *located = locate(given.paths[i]);
        if (!located)
            quit(EXIT_USAGE, "cannot open %s: %s", given.paths[i], strerror(errno));
        if (is_same_path(given.output, given.paths[i]))
            quit(EXIT_USAGE, "the bundle would overwrite the entry %s", given.paths[i]);
        given.paths[i] = located;
    }
    const char *root = given.root ? real_folder(given.root) : choose_root();
    if (!root || !is_folder(root))
        quit(EXIT_USAGE, "--root takes a folder, not '%s'", given.root);
    given.root = root;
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

static ortet_value value_of_finding(const ortet_diagnostic *found) {
    ortet_value fields = {0};
    map_set(&fields, "file", ortet_string(found->file));
    map_set(&fields, "line", value_of_int(found->line));
    map_set(&fields, "column", value_of_int(found->column));
    map_set(&fields, "severity", ortet_string(found->severity));
    map_set(&fields, "code", ortet_string(found->code));
    map_set(&fields, "message", ortet_string(found->message));
    map_set(&fields, "checker", ortet_string(found->checker));
    return fields;
}

/* Only the first report can hold a bundle. */
static int print_reports(const ortet_report *first, const ortet_report *second) {
    const ortet_report *reports[] = {first, second};
    ortet_value findings = {.type = ORTET_LIST}, whole = {0};
    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        for (size_t j = 0; j < reports[i]->count; j++) {
            const ortet_diagnostic *found = reports[i]->diagnostics[j];
            if (given.json)
                list_add(&findings, value_of_finding(found));
            else
                print_finding(given.bundles ? ORTET_STDERR : ORTET_STDOUT, found);
        }
    }
    bool ok = first->ok && second->ok;
    if (given.output && ok && !write_and_close(fopen(given.output, "wb"), first->code))
        quit(EXIT_FAULT, "cannot write %s: %s", given.output, strerror(errno));
    map_set(&whole, "code", value_of_span(first->code));
    map_set(&whole, "diagnostics", findings);
    if (given.json)
        json_print(given.bundles ? &whole : &findings);
    else if (!given.output)
        output_write(ORTET_STDOUT, first->code);
    return !ok;
}

/* ---- The work. */

static bool goes_to_python(const char *path) {
    return !given.bundles && !given.compiler && !is_folder(path) &&
           (fnmatch("*.py", path, FNM_CASEFOLD) == 0 || fnmatch("*.pyi", path, FNM_CASEFOLD) == 0);
}

/* The report is empty if no path is for that compiler. */
static const ortet_report *compile_part(ortet_runtime *runtime, bool is_python) {
    static ortet_report empty = {.ok = true};
    const char **entries = resize(NULL, given.path_count * sizeof *entries);
    const ortet_project project = {.size = sizeof project, .root = *given.root ? given.root : "/"};
    ortet_task task = {.size = sizeof task,
                       .compiler = is_python ? "python" : given.compiler,
                       .entries = entries,
                       .options = &given.options,
                       .limits = &setup.limits};
    for (size_t i = 0; i < given.path_count; i++)
        if (goes_to_python(given.paths[i]) == is_python)
            entries[task.entry_count++] = *given.paths[i] ? given.paths[i] : "/";
    ortet_report *report = &empty;
    if (task.entry_count)
        must((given.bundles ? ortet_bundle : ortet_check)(&report, runtime, &project, &task,
                                                          &last_error));
    return report;
}

int command_check(int argc, char **argv) {
    parse_command_line(argc, argv);
    locate_all();
    const ortet_runtime_options options = {.size = sizeof options, .pool = ORTET_POOL_NONE};
    ortet_runtime *runtime = new_runtime(&options);
    const ortet_report *others = compile_part(runtime, false);
    return print_reports(others, compile_part(runtime, true));
}

int command_bundle(int argc, char **argv) {
    given.bundles = true;
    return command_check(argc, argv);
}
