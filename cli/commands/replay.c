/* `ortet replay`. */
#include "cli.h"

#include <inttypes.h>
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

static struct {
    const char *path, *displays, *save, *html_path, *portable_copy;
    page *html;
    bool html_lacks_path, after_html; /* this word is a bare --html; the last was */
    uint64_t until;
    bool json, print, verbose;
} given;

static void take_html(const option_row *row, char *value) {
    take_text(row, value);
    given.html = page_new();
    given.html_lacks_path = !value;
}

static void take_until(const option_row *row, char *value) {
    given.until = parse_count(row->name, value, 1, UINT64_MAX);
}

static void take_word(const option_row *row, char *value) {
    take_only_word(given.after_html ? &(option_row){.to = &given.html_path} : row, value);
}

static void parse_command_line(int argc, char **argv) {
    const option_row rows[] = {
        FLAG("--print", 'p', &given.print),
        FLAG("--verbose", 'v', &given.verbose),
        FLAG("--json", 0, &given.json),
        {"--html", 0, optional_argument, take_html, &given.html_path},
        OPTION("--displays", 0, take_text, &given.displays),
        OPTION("--until", 0, take_until, NULL),
        OPTION("--save", 0, take_text, &given.save),
        OPTION("--make-portable", 0, take_text, &given.portable_copy),
        GUEST_OPTIONS,
        LIMIT_OPTIONS,
        HELP(help),
        WORDS(take_word, &given.path),
    };
    while (take_option(argc, argv, rows)) {
        given.after_html = given.html_lacks_path;
        given.html_lacks_path = false;
    }
    if (!given.path) { /* the word after --html was the journal */
        given.path = given.html_path;
        given.html_path = NULL;
    }
    if (!given.path)
        quit(EXIT_USAGE, "give a JOURNAL; see `ortet replay --help`");
    if (is_same_path(given.html_path, given.path))
        quit(EXIT_USAGE, "the page would overwrite the journal %s", given.path);
    if (is_same_path(given.save, given.path))
        quit(EXIT_USAGE, "--save would overwrite the journal %s", given.path);
    if (given.portable_copy &&
        (given.html || given.json || given.save || given.until || given.displays))
        quit(EXIT_USAGE, "--make-portable replays nothing, so it takes no option for that");
    if (given.html && given.json)
        quit(EXIT_USAGE, "give only one of --html and --json");
}

static void print_as_json(const ortet_replayed *run) {
    static ortet_value before;
    map_set(&before, "run", value_of_int((int64_t)run->number));
    map_set(&before, "sandbox", value_of_int((int64_t)run->sandbox));
    map_set(&before, "parent", value_of_int((int64_t)run->parent));
    map_set(&before, "language", ortet_string(run->language));
    map_set(&before, "code", value_of_span(run->code));
    map_set(&before, "resumed", value_of_bool(run->resumed));
    map_set(&before, "applied", value_of_bool(run->applied));
    json_print_result(run->result, &before);
}

/* `user` is a flag that says that the run's output has been shown. */
static void show_overflow(ortet_stream stream, ortet_span data, void *user) {
    *(bool *)user = true;
    output_write(stream, data);
}

static int show(const ortet_replayed *run, bool has_overflowed) {
    const ortet_result *result = run->result;
    if (given.verbose) {
        notice("run %" PRIu64 ", in sandbox %" PRIu64 ", %s%s:", run->number, run->sandbox,
               run->language, run->resumed ? ", resumed" : "");
        output_line(ORTET_STDERR, run->code);
    }
    if (given.html) {
        page_add(given.html, run);
        bool saved = result->pending.count ||
                     displays_show(result->displays, given.displays, given.path, false);
        return saved ? 0 : EXIT_FAULT;
    }
    /* A paused run's output comes again in the result of its end. */
    if (!given.json && result->pending.count) {
        notice("run %" PRIu64 " paused for approval", run->number);
        return 0;
    }
    if (!given.json && !has_overflowed) {
        output_write(ORTET_STDOUT, result->out);
        output_write(ORTET_STDERR, result->err);
    }
    bool saved = displays_show(result->displays, given.displays, given.path, !given.json);
    if (given.json) {
        print_as_json(run);
    } else {
        if (given.print)
            show_value(result);
        report_dropped(result, has_overflowed);
        report_failure(result);
    }
    return saved ? 0 : EXIT_FAULT;
}

static int explain(ortet_status status) {
    return status == ORTET_DIVERGED ? fail(EXIT_DIVERGED, "%s", last_error.message) : told(status);
}

/* Leaves in `*last` the state after the last run, if the caller wants it saved. */
static int repeat_runs(ortet_snapshot **last, ortet_replay *replay) {
    uint64_t count = 0;
    bool has_overflowed = false;
    if (!given.json && !given.html)
        ortet_replay_on_overflow(replay, show_overflow, &has_overflowed);
    int status = 0;
    for (const ortet_replayed *run; !status && (!given.until || count < given.until);) {
        has_overflowed = false;
        status = explain(ortet_replay_next(&run, replay, &last_error));
        if (!run)
            break;
        count = run->number;
        status = show(run, has_overflowed);
        ortet_result_free(run->result);
        if (!status && given.save && (!given.until || count == given.until)) {
            ortet_snapshot_free(*last);
            status = explain(ortet_replay_snapshot(last, replay, &last_error));
        }
    }
    if (!status && count < given.until)
        quit(EXIT_USAGE, "%s has no run %" PRIu64 "; it has %" PRIu64, given.path, given.until,
             count);
    if (!status && given.save && !*last)
        status = explain(ortet_replay_snapshot(last, replay, &last_error));
    if (!status && !given.until && !ortet_replay_is_complete(replay))
        notice("%s was cut short; its %" PRIu64 " whole run%s replayed", given.path, count,
               count == 1 ? " was" : "s were");
    return status;
}

/* A page is written after a difference too, since it shows how far all went well. */
static void write_page(const ortet_replay *replay) {
    const char *warning = ortet_replay_is_complete(replay) ? NULL : "The journal was cut short.";
    if (!given.html_path && isatty(STDOUT_FILENO))
        given.html_path = format_new("%s.html", given.path);
    page_write(given.html, given.html_path, file_name(given.path),
               last_error.status ? last_error.message : warning);
}

int command_replay(int argc, char **argv) {
    parse_command_line(argc, argv);
    ortet_runtime *runtime = new_runtime(NULL);
    ortet_load_options options = setup_load_options();
    if (given.portable_copy)
        return told(ortet_journal_make_portable(runtime, given.path, given.portable_copy, &options,
                                                &last_error));
    ortet_replay *replay;
    ortet_snapshot *last = NULL;
    must(ortet_replay_open(&replay, runtime, given.path, &options, &last_error));
    int status = repeat_runs(&last, replay);
    if (given.html && status != EXIT_USAGE)
        write_page(replay);
    return status || !last ? status : session_save(given.save, last);
}
