/* `ortet run`. */
#include "cli.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: ortet run [FILE | -c CODE | -] [OPTION...] [ARG...] [-- ARG...]\n"
    "\n"
    "Runs a program in a sandbox, and passes on its input, output and exit status.\n"
    "The language comes from the file's name or its #! line, and is Python otherwise.\n"
    "\n"
    "Options:\n"
    "  -c, --code CODE     run CODE; `-` reads the program from standard input\n"
    "  -l, --lang NAME     python, js, or another that `ortet guests` lists\n"
    "  -p, --print         also print the last expression, as a REPL would\n"
    "      --check         for TypeScript: check the types, and run nothing if they are wrong\n"
    "      --json          print the whole result as one JSON object\n"
    "      --displays DIR  where pictures are saved (default: the current folder)\n"
    "      --diff          afterwards, print what has changed in the overlays\n"
    "      --apply         if the program succeeds, write those changes to your folders\n"
    "      --ignored       with either, include the untracked files that .gitignore names\n"
    "      --git-config    let --apply change git's hooks and configuration\n"
    "\n"
    "%s"
    "\n"
    "Exit status: the program's own; 124 for a timeout or fuel, 130 for Ctrl-C, 134 for a\n"
    "trap, 137 for memory, 125 for a fault of Ortet's own, and 2 for a wrong call.\n"
    "\n"
    "Examples:\n"
    "  ortet run analysis.py --timeout 5s --memory 256M < sales.csv\n"
    "  ortet run report.js -- --year 2026\n"
    "  ortet run fix.py --mount ./project:/project:overlay --diff\n"
    "  ortet run --session work.ortet -c 'x = 6' && ortet run --session work.ortet -pc 'x * 7'\n"
    "  echo 'sum(range(101))' | ortet run - --json\n";

static struct {
    const char *path, *code, *language, *displays;
    bool json, print, diff, apply, ignored, git_config, check;
    ortet_value args;
} given = {.args.type = ORTET_LIST};

static void take_language(const option_row *row, char *value) {
    for (char *letter = value; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    take_text(row, value);
}

static bool has_overlay(void) {
    for (size_t i = 0; i < setup.options.mount_count; i++) {
        if (setup.mounts[i]->mode == ORTET_MOUNT_OVERLAY)
            return true;
    }
    return false;
}

static void parse_command_line(int argc, char **argv) {
    const option_row rows[] = {
        OPTION("--code", 'c', take_text, &given.code),
        OPTION("--lang", 'l', take_language, &given.language),
        OPTION("--displays", 0, take_text, &given.displays),
        FLAG("--print", 'p', &given.print),
        FLAG("--json", 0, &given.json),
        FLAG("--check", 0, &given.check),
        FLAG("--diff", 0, &given.diff),
        FLAG("--apply", 0, &given.apply),
        FLAG("--ignored", 0, &given.ignored),
        FLAG("--git-config", 0, &given.git_config),
        SANDBOX_OPTIONS,
        HELP(format_new(help, sandbox_options_help)),
        WORDS(take_item, &given.args),
    };
    take_options(argc, argv, rows);
    if ((given.diff || given.apply) && !has_overlay())
        quit(EXIT_USAGE, "--diff and --apply need a --mount HOST:GUEST:overlay");
    if (given.ignored && !given.diff && !given.apply)
        quit(EXIT_USAGE, "--ignored needs --diff or --apply");
    if (given.git_config && !given.apply)
        quit(EXIT_USAGE, "--git-config needs --apply");
    if (setup.key.length && setup.options.record && !setup.session)
        quit(EXIT_USAGE, "--key-file authenticates a --session, and no journal");
    if (given.code)
        return;
    if (!given.args.length && isatty(STDIN_FILENO))
        quit(EXIT_USAGE, "give a FILE, -c CODE, or - to type the program; see `ortet run --help`");
    given.path = "-";
    if (given.args.length) {
        given.path = given.args.as.items->as.data;
        given.args.as.items++;
        given.args.length--;
    }
}

/* Returns true if all could be shown. */
static bool report(const char *file, const ortet_result *result, ortet_span diff) {
    const char *folder = given.displays || given.json ? given.displays : ".";
    bool saved = displays_show(result->displays, folder, file, !given.json);
    if (given.json) {
        ortet_value before = {0};
        map_set(&before, "diff", value_of_span(diff));
        json_print_result(result, given.diff ? &before : NULL);
        return saved;
    }
    bool is_whole = !given.print || show_value(result);
    output_write(ORTET_STDOUT, diff);
    return saved && is_whole;
}

/* The overlay ends with this command, so its user should know what was not taken from it. */
static void report_ignored(ortet_files *files) {
    ortet_value *changes = NULL;
    if (ortet_files_ignored(&changes, files, NULL, NULL) == ORTET_OK && changes->length)
        notice("left out %u changes that .gitignore names; --ignored includes them",
               (unsigned)changes->length);
    ortet_value_free(changes);
}

/* Every step is tried whatever became of the others, so that as little as possible is lost. */
static int finish(const char *file, ortet_sandbox *box, const ortet_result *result) {
    ortet_buffer diff = {0};
    ortet_files *files = ortet_sandbox_files(box);
    int fault = 0;
    unsigned flags =
        (given.ignored ? ORTET_WITH_IGNORED : 0) | (given.git_config ? ORTET_WITH_GIT_CONFIG : 0);
    if ((given.diff || given.apply) && !given.ignored)
        report_ignored(files);
    if (given.diff)
        fault |= told(ortet_files_diff_with(&diff, files, NULL, flags, &last_error));
    if (given.apply && result->ok)
        fault |= told(ortet_files_apply_with(files, NULL, flags, &last_error));
    /* Before the report, which may wait on a slow reader. */
    if (setup.session)
        fault |= session_save_sandbox(setup.session, box);
    fault |= told(ortet_record_finish(box, &last_error));
    fault |= !report(file, result, span_of(diff));
    int status = status_of_run(result, given.json);
    return fault ? EXIT_FAULT : status;
}

int command_run(int argc, char **argv) {
    parse_command_line(argc, argv);
    ortet_span code = given.code ? ortet_text(given.code) : source_read(given.path);
    ortet_runtime *runtime = new_runtime(NULL);
    const char *file = given.path && strcmp(given.path, "-") != 0 ? given.path : NULL;
    ortet_request request = {
        .size = sizeof request,
        .language = given.language ? given.language : source_language(runtime, file, code),
        .code = code,
        .args = &given.args,
        .name = file,
        .stream_output = !given.json,
        .stream_input = file || given.code,
        .check_types = given.check,
        .flags = streams_all() ? ORTET_STREAM_ALL : 0,
    };
    ortet_sandbox *box = session_sandbox(runtime);
    ortet_result *result = NULL;
    int status = told(drive(&result, box, &request));
    if (!status)
        status = finish(file, box, result);
    ortet_sandbox_free(box); /* which ends its journal */
    return status;
}
