/* `ortet replay`. */
#include "cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: ortet replay JOURNAL [OPTION...]\n"
    "\n"
    "Repeats the runs of a journal, prints their output, and checks that all is as it was\n"
    "recorded. It calls no tool, and uses neither the network nor your files.\n"
    "\n"
    "Options:\n"
    "  -p, --print         also print each run's last expression\n"
    "  -v, --verbose       show each run's code on standard error\n"
    "      --json          print one JSON object a line, for each run\n"
    "      --html [FILE]   write one page with the fork tree and every run, in place of the\n"
    "                      output (default: JOURNAL.html, or standard output if it is redirected)\n"
    "      --displays DIR  save the runs' pictures there\n"
    "      --until N       stop after run N\n"
    "      --save FILE     save the last run's sandbox, for `ortet run --session FILE`\n"
    "      --portable      store the guests in that file too\n"
    "      --make-portable FILE  run nothing, and copy the journal there with its guests\n"
    "      --embedded-guests  allow guests that the journal brings to be compiled\n"
    "      --timeout, --cpu, --memory, --output, --disk, --fuel, --processes\n"
    "                      the most that the journal may ask for; as for `ortet run`\n"
    "\n"
    "Exit status: 0 if the replay agrees with the journal, even where a run had failed; 1 if it\n"
    "differs; 125 for a journal that cannot be opened, and 2 for a wrong call.\n"
    "\n"
    "Examples:\n"
    "  ortet run flaky.py --record flaky.journal && ortet replay flaky.journal\n"
    "  ortet replay agent.journal --html agent.html\n"
    "  ortet replay agent.journal --until 12 --save before-the-bug.ortet\n";

enum { EXIT_DIVERGED = 1 };

typedef struct settings {
    setup bounds;
    const char *path, *displays, *save, *html_path, *portable_copy;
    page *html;
    bool html_lacks_path, after_html; /* this word is a bare --html; the last was */
    uint64_t until;
    bool json, print, verbose, help;
} settings;

static bool take_html(void *to, const char *name, char *value) {
    (void)name;
    settings *set = to;
    set->html = set->html ? set->html : page_new();
    set->html_path = value;
    set->html_lacks_path = !value;
    return true;
}

static bool take_until(void *to, const char *name, char *value) {
    return parse_count(to, name, value, 1, UINT64_MAX);
}

static bool take_word(void *to, const char *name, char *value) {
    settings *set = to;
    return take_only_word((void *)(set->after_html ? &set->html_path : &set->path), name, value);
}

static bool parse_command_line(settings *set, int argc, char **argv) {
    const option_row rows[] = {
        FLAG("--print", 'p', &set->print),
        FLAG("--verbose", 'v', &set->verbose),
        FLAG("--help", 'h', &set->help),
        FLAG("--json", 0, &set->json),
        {"--html", 0, optional_argument, take_html, set},
        OPTION("--displays", 0, take_text, &set->displays),
        OPTION("--until", 0, take_until, &set->until),
        OPTION("--save", 0, take_text, &set->save),
        OPTION("--make-portable", 0, take_text, &set->portable_copy),
        GUEST_OPTIONS(&set->bounds),
        LIMIT_OPTIONS(&set->bounds),
        WORDS(take_word, set),
    };
    int taken;
    while ((taken = take_option(argc, argv, rows)) > 0) {
        set->after_html = set->html_lacks_path;
        set->html_lacks_path = false;
    }
    if (!set->path) { /* the word after --html was the journal */
        set->path = set->html_path;
        set->html_path = NULL;
    }
    return taken == 0;
}

static int print_as_json(const ortet_replayed *run) {
    // clang-format off
    const ortet_value pairs[] = {
        ortet_string("run"), value_of_int((int64_t)run->number),
        ortet_string("sandbox"), value_of_int((int64_t)run->sandbox),
        ortet_string("parent"), value_of_int((int64_t)run->parent),
        ortet_string("language"), ortet_string(run->language),
        ortet_string("code"), value_of_span(run->code),
        ortet_string("resumed"), value_of_bool(run->resumed),
        ortet_string("applied"), value_of_bool(run->applied),
    };
    // clang-format on
    const ortet_value before = value_of_pairs(pairs, COUNT_OF(pairs));
    return json_print_result(run->result, &before);
}

/* `user` is a flag that says that the run's output has been shown. */
static void show_overflow(ortet_stream stream, ortet_span data, void *user) {
    *(bool *)user = true;
    output_write(stream, data);
}

static int show(const settings *set, const ortet_replayed *run, bool has_overflowed) {
    const ortet_result *result = run->result;
    if (set->html) {
        page_add(set->html, run);
        return 0;
    }
    if (set->verbose) {
        notice("run %" PRIu64 ", in sandbox %" PRIu64 ", %s%s:", run->number, run->sandbox,
               run->language, run->resumed ? ", resumed" : "");
        output_line(ORTET_STDERR, run->code);
    }
    /* A paused run's output comes again in the result of its end. */
    if (!set->json && result->pending.count) {
        notice("run %" PRIu64 " paused for approval", run->number);
        return 0;
    }
    if (!set->json && !has_overflowed) {
        output_write(ORTET_STDOUT, result->out);
        output_write(ORTET_STDERR, result->err);
    }
    bool saved = displays_show(result->displays, set->displays, set->path, !set->json);
    if (set->json)
        return print_as_json(run) || !saved ? EXIT_FAULT : 0;
    if (set->print)
        show_value(result);
    report_dropped(result, has_overflowed);
    report_failure(result);
    return saved ? 0 : EXIT_FAULT;
}

static int explain(const ortet_error *err) {
    return err->status == ORTET_DIVERGED ? fail(EXIT_DIVERGED, "%s", err->message) : fail_with(err);
}

/* Leaves in `*last` the state after the last run, if the caller wants it saved. */
static int repeat_runs(ortet_snapshot **last, const settings *set, ortet_replay *replay,
                       ortet_error *err) {
    uint64_t count = 0;
    bool has_overflowed = false;
    if (!set->json && !set->html)
        ortet_replay_on_overflow(replay, show_overflow, &has_overflowed);
    for (const ortet_replayed *run; !set->until || count < set->until;) {
        has_overflowed = false;
        if (ortet_replay_next(&run, replay, err) != ORTET_OK)
            return explain(err);
        if (!run)
            break;
        count = run->number;
        int status = show(set, run, has_overflowed);
        ortet_result_free(run->result);
        if (!status && set->save && (!set->until || count == set->until)) {
            ortet_snapshot_free(*last);
            status = ortet_replay_snapshot(last, replay, err) ? explain(err) : 0;
        }
        if (status)
            return status;
    }
    if (count < set->until)
        return fail(EXIT_USAGE, "%s has no run %" PRIu64 "; it has %" PRIu64, set->path, set->until,
                    count);
    if (set->save && !*last && ortet_replay_snapshot(last, replay, err) != ORTET_OK)
        return explain(err);
    if (!set->until && !ortet_replay_is_complete(replay))
        notice("%s was cut short; its %" PRIu64 " whole run%s replayed", set->path, count,
               count == 1 ? " was" : "s were");
    return 0;
}

static bool is_journal_itself(const settings *set, const char *path) {
    struct stat other, journal;
    return path && stat(path, &other) == 0 && stat(set->path, &journal) == 0 &&
           is_same_file(&other, &journal);
}

/* A page is written after a difference too, since it shows how far all went well. */
static int write_page(const settings *set, const ortet_replay *replay, const ortet_error *err) {
    const char *slash = strrchr(set->path, '/');
    const char *warning = ortet_replay_is_complete(replay) ? NULL : "The journal was cut short.";
    char *beside = isatty(STDOUT_FILENO) ? format_new("%s.html", set->path) : NULL;
    int status = page_write(set->html, set->html_path ? set->html_path : beside,
                            slash ? slash + 1 : set->path, err->status ? err->message : warning);
    free(beside);
    return status;
}

static int replay_file(const settings *set) {
    ortet_runtime *runtime = NULL;
    ortet_replay *replay = NULL;
    ortet_snapshot *last = NULL;
    ortet_load_options options = setup_load_options(&set->bounds);
    ortet_error err = {0};
    bool opened = ortet_runtime_new(&runtime, NULL, &err) == ORTET_OK &&
                  ortet_replay_open(&replay, runtime, set->path, &options, &err) == ORTET_OK;
    int status = opened ? repeat_runs(&last, set, replay, &err) : explain(&err);
    if (opened && set->html && status != EXIT_USAGE && write_page(set, replay, &err) != 0)
        status = EXIT_FAULT;
    if (!status && last)
        status = session_save_as(set->save, &set->bounds, last);
    ortet_snapshot_free(last);
    ortet_replay_free(replay);
    ortet_runtime_free(runtime);
    return status;
}

static int make_portable(const settings *set) {
    if (set->html || set->json || set->save || set->until || set->displays)
        return fail(EXIT_USAGE, "--make-portable replays nothing, so it takes no option for that");
    ortet_runtime *runtime = NULL;
    ortet_load_options options = setup_load_options(&set->bounds);
    ortet_error err;
    bool copied = ortet_runtime_new(&runtime, NULL, &err) == ORTET_OK &&
                  ortet_journal_make_portable(runtime, set->path, set->portable_copy, &options,
                                              &err) == ORTET_OK;
    ortet_runtime_free(runtime);
    return copied ? 0 : fail_with(&err);
}

static int use_journal(const settings *set) {
    if (!set->path)
        return fail(EXIT_USAGE, "give a JOURNAL; see `ortet replay --help`");
    if (is_journal_itself(set, set->html_path))
        return fail(EXIT_USAGE, "the page would overwrite the journal %s", set->path);
    if (is_journal_itself(set, set->save))
        return fail(EXIT_USAGE, "--save would overwrite the journal %s", set->path);
    return set->portable_copy ? make_portable(set) : replay_file(set);
}

int command_replay(int argc, char **argv) {
    settings set = {.bounds = setup_new(argc)};
    int status = parse_command_line(&set, argc, argv) ? 0 : EXIT_USAGE;
    if (!status && set.help)
        fputs(help, stdout);
    else if (!status)
        status = use_journal(&set);
    page_free(set.html);
    setup_free(&set.bounds);
    return status;
}
