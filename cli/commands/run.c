/* `ortet run`. */
#include "cli.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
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

typedef struct settings {
    setup sandbox;
    const char *path, *code, *language, *displays;
    bool json, print, help, diff, apply, ignored, git_config, check;
    ortet_value args; /* a list */
} settings;

static bool take_language(void *to, const char *name, char *value) {
    for (char *letter = value; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return take_text(to, name, value);
}

static bool has_overlay(const setup *sandbox) {
    for (size_t i = 0; i < sandbox->mount_count; i++) {
        if (sandbox->mounts[i].mode == ORTET_MOUNT_OVERLAY)
            return true;
    }
    return false;
}

static bool parse_command_line(settings *set, int argc, char **argv) {
    const option_row rows[] = {
        OPTION("--code", 'c', take_text, &set->code),
        OPTION("--lang", 'l', take_language, &set->language),
        OPTION("--displays", 0, take_text, &set->displays),
        FLAG("--print", 'p', &set->print),
        FLAG("--help", 'h', &set->help),
        FLAG("--json", 0, &set->json),
        FLAG("--check", 0, &set->check),
        FLAG("--diff", 0, &set->diff),
        FLAG("--apply", 0, &set->apply),
        FLAG("--ignored", 0, &set->ignored),
        FLAG("--git-config", 0, &set->git_config),
        SANDBOX_OPTIONS(&set->sandbox),
        WORDS(take_item, &set->args),
    };
    if (!take_options(argc, argv, rows))
        return false;
    if (set->help)
        return true;
    if ((set->diff || set->apply) && !has_overlay(&set->sandbox)) {
        notice("--diff and --apply need a --mount HOST:GUEST:overlay");
        return false;
    }
    if (set->code)
        return true;
    if (set->args.length > 0) {
        set->path = set->args.as.items[0].as.data;
        memmove((void *)set->args.as.items, set->args.as.items + 1,
                --set->args.length * sizeof(ortet_value));
    } else if (isatty(STDIN_FILENO)) {
        notice("give a FILE, -c CODE, or - to type the program; see `ortet run --help`");
        return false;
    } else {
        set->path = "-";
    }
    return true;
}

/* Returns true if all could be shown. */
static bool report(const settings *set, const char *file, const ortet_result *result,
                   ortet_span diff) {
    const char *folder = set->displays || set->json ? set->displays : ".";
    bool saved = displays_show(result->displays, folder, file, !set->json);
    if (set->json) {
        const ortet_value pair[] = {ortet_string("diff"), value_of_span(diff)};
        const ortet_value before = value_of_pairs(pair, COUNT_OF(pair));
        return json_print_result(result, set->diff ? &before : NULL) == 0 && saved;
    }
    bool is_whole = !set->print || show_value(result);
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
static int finish(const settings *set, const char *file, ortet_sandbox *box, session *kept,
                  const ortet_result *result) {
    ortet_error err;
    ortet_buffer diff = {0};
    ortet_files *files = ortet_sandbox_files(box);
    bool fault = false;
    unsigned flags =
        (set->ignored ? ORTET_WITH_IGNORED : 0) | (set->git_config ? ORTET_WITH_GIT_CONFIG : 0);
    if ((set->diff || set->apply) && !set->ignored)
        report_ignored(files);
    if (set->diff && ortet_files_diff_with(&diff, files, NULL, flags, &err) != ORTET_OK)
        fault = fail_with(&err);
    if (set->apply && result->ok && ortet_files_apply_with(files, NULL, flags, &err) != ORTET_OK)
        fault = fail_with(&err);
    /* Before the report, which may wait on a slow reader. */
    ortet_snapshot *state = NULL;
    if (kept->path && ortet_sandbox_snapshot(&state, box, &err) != ORTET_OK)
        fault = fail_with(&err);
    if (state && session_save(kept, &set->sandbox, state) != 0)
        fault = true;
    if (ortet_record_finish(box, &err) != ORTET_OK)
        fault = fail_with(&err);
    if (!report(set, file, result, (ortet_span){diff.data, diff.length}))
        fault = true;
    int status = status_of_run(result, &set->sandbox, set->json);
    ortet_snapshot_free(state);
    ortet_buffer_free(&diff);
    return fault ? EXIT_FAULT : status;
}

static int run_code(const settings *set, ortet_span code) {
    ortet_runtime *runtime;
    ortet_error err;
    if (ortet_runtime_new(&runtime, NULL, &err) != ORTET_OK)
        return fail(EXIT_FAULT, "%s", err.message);

    const char *file = set->path && strcmp(set->path, "-") != 0 ? set->path : NULL;
    ortet_request request = {
        .size = sizeof request,
        .language = set->language ? set->language : source_language(runtime, file, code),
        .code = code,
        .args = &set->args,
        .name = file,
        .stream_output = !set->json,
        .stream_input = file || set->code,
        .check_types = set->check,
        .flags = streams_all(&set->sandbox) ? ORTET_STREAM_ALL : 0,
    };
    session kept = {0};
    ortet_sandbox *box = NULL;
    ortet_result *result = NULL;
    int status = session_sandbox(&box, &kept, &set->sandbox, runtime);
    if (!status)
        status = drive(&result, box, &request, &err) == ORTET_OK
                     ? finish(set, file, box, &kept, result)
                     : fail_with(&err);
    session_close(&kept);
    ortet_result_free(result);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
    return status;
}

int command_run(int argc, char **argv) {
    settings set = {.sandbox = setup_new(argc), .args.type = ORTET_LIST};
    ortet_buffer source = {0};
    int status = 0;
    if (!parse_command_line(&set, argc, argv))
        status = EXIT_USAGE;
    else if (set.help)
        printf(help, sandbox_options_help);
    else if (set.code)
        status = run_code(&set, ortet_text(set.code));
    else if ((status = source_read(&source, set.path)) == 0)
        status = run_code(&set, (ortet_span){source.data, source.length});
    free(source.data);
    list_free(&set.args);
    setup_free(&set.sandbox);
    return status;
}
