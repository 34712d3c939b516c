/* `ortet replay`. */
#include "cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
    "      --displays DIR  save the runs' pictures there\n"
    "      --until N       stop after run N\n"
    "      --save FILE     save the last run's sandbox, for `ortet run --session FILE`\n"
    "      --portable      store the guests in that file too\n"
    "      --embedded-guests  allow guests that the journal brings to be compiled\n"
    "      --timeout, --memory, --output, --disk, --fuel, --processes\n"
    "                      the most that the journal may ask for; as for `ortet run`\n"
    "\n"
    "Exit status: 0 if the replay agrees with the journal, even where a run had failed; 1 if it\n"
    "differs; 125 for a journal that cannot be opened, and 2 for a wrong call.\n"
    "\n"
    "Examples:\n"
    "  ortet run flaky.py --record flaky.journal && ortet replay flaky.journal\n"
    "  ortet replay agent.journal --until 12 --save before-the-bug.ortet\n";

enum { EXIT_DIVERGED = 1 };

typedef struct settings {
    setup bounds;
    const char *path, *displays, *save;
    uint64_t until;
    bool json, print, verbose, help;
} settings;

enum { JSON = OPTION_OWN, DISPLAYS, UNTIL, SAVE };

static const struct option long_options[] = {
    {"print", no_argument, NULL, 'p'},
    {"verbose", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, JSON},
    {"displays", required_argument, NULL, DISPLAYS},
    {"until", required_argument, NULL, UNTIL},
    {"save", required_argument, NULL, SAVE},
    {"portable", no_argument, NULL, OPTION_PORTABLE},
    {"embedded-guests", no_argument, NULL, OPTION_EMBEDDED_GUESTS},
    LIMIT_OPTIONS,
    {0},
};

static bool apply_option(settings *set, int option, char *value) {
    switch (option) {
    case 'p':
        return set->print = true;
    case 'v':
        return set->verbose = true;
    case 'h':
        return set->help = true;
    case JSON:
        return set->json = true;
    case DISPLAYS:
        set->displays = value;
        return true;
    case SAVE:
        set->save = value;
        return true;
    case UNTIL:
        return parse_count(&set->until, "--until", value, 1, UINT64_MAX);
    case OPTION_WORD:
        return take_only_word(&set->path, value);
    default:
        return setup_option(&set->bounds, option, value);
    }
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

static int show(const settings *set, const ortet_replayed *run) {
    const ortet_result *result = run->result;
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
    if (!set->json) {
        output_write(ORTET_STDOUT, result->out);
        output_write(ORTET_STDERR, result->err);
    }
    bool saved = displays_show(result->displays, set->displays, set->path, !set->json);
    if (set->json)
        return print_as_json(run) || !saved ? EXIT_FAULT : 0;
    if (set->print)
        output_line(ORTET_STDOUT, result->text);
    report_failure(result);
    return saved ? 0 : EXIT_FAULT;
}

static int explain(const ortet_error *err) {
    return err->status == ORTET_DIVERGED ? fail(EXIT_DIVERGED, "%s", err->message) : fail_with(err);
}

/* Leaves in `*last` the state after the last run, if the caller wants it saved. */
static int repeat_runs(ortet_snapshot **last, const settings *set, ortet_replay *replay) {
    ortet_error err;
    uint64_t count = 0;
    for (const ortet_replayed *run; !set->until || count < set->until;) {
        if (ortet_replay_next(&run, replay, &err) != ORTET_OK)
            return explain(&err);
        if (!run)
            break;
        count = run->number;
        int status = show(set, run);
        ortet_result_free(run->result);
        if (!status && set->save && (!set->until || count == set->until)) {
            ortet_snapshot_free(*last);
            status = ortet_replay_snapshot(last, replay, &err) ? explain(&err) : 0;
        }
        if (status)
            return status;
    }
    if (count < set->until)
        return fail(EXIT_USAGE, "%s has no run %" PRIu64 "; it has %" PRIu64, set->path, set->until,
                    count);
    if (set->save && !*last && ortet_replay_snapshot(last, replay, &err) != ORTET_OK)
        return explain(&err);
    if (!set->until && !ortet_replay_is_complete(replay))
        notice("%s was cut short; its %" PRIu64 " whole run%s replayed", set->path, count,
               count == 1 ? " was" : "s were");
    return 0;
}

static int save(const settings *set, ortet_snapshot *state) {
    session kept;
    int status = session_open(&kept, set->save);
    if (!status)
        status = session_save(&kept, &set->bounds, state);
    session_close(&kept);
    return status;
}

static int replay_file(const settings *set) {
    ortet_runtime *runtime = NULL;
    ortet_replay *replay = NULL;
    ortet_snapshot *last = NULL;
    ortet_load_options options = setup_load_options(&set->bounds);
    ortet_error err;
    bool opened = ortet_runtime_new(&runtime, NULL, &err) == ORTET_OK &&
                  ortet_replay_open(&replay, runtime, set->path, &options, &err) == ORTET_OK;
    int status = opened ? repeat_runs(&last, set, replay) : explain(&err);
    if (!status && last)
        status = save(set, last);
    ortet_snapshot_free(last);
    ortet_replay_free(replay);
    ortet_runtime_free(runtime);
    return status;
}

int command_replay(int argc, char **argv) {
    settings set = {.bounds = setup_new(argc)};
    int status = 0;
    for (int option; !status && (option = next_option(argc, argv, "pvh", long_options)) != -1;)
        status = apply_option(&set, option, optarg) ? 0 : EXIT_USAGE;
    if (!status && set.help)
        fputs(help, stdout);
    else if (!status)
        status = set.path ? replay_file(&set)
                          : fail(EXIT_USAGE, "give a JOURNAL; see `ortet replay --help`");
    setup_free(&set.bounds);
    return status;
}
