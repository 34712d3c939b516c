/* `ortet run`. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage: ortet run [FILE | -c CODE | -] [OPTION...] [ARG...] [-- ARG...]\n"
    "\n"
    "Runs a program in a new sandbox, and passes on its input, output and exit status.\n"
    "The language comes from the file's name or its #! line, and is Python otherwise.\n"
    "\n"
    "Options:\n"
    "  -c, --code CODE     run CODE; `-` reads the program from standard input\n"
    "  -l, --lang NAME     python, js, or another that `ortet guests` lists\n"
    "  -p, --print         also print the last expression, as a REPL would\n"
    "      --json          print the whole result as one JSON object\n"
    "  -e, --env NAME[=V]  set a variable; without a value, pass on yours\n"
    "      --seed N        fix the program's randomness\n"
    "      --displays DIR  where pictures are saved (default: the current folder)\n"
    "\n"
    "Limits:\n"
    "      --timeout TIME  such as 500ms, 5s or 2m (default 30s)\n"
    "      --memory SIZE   such as 256M or 1G (default 512M)\n"
    "      --output SIZE   output past this is dropped (default 8M)\n"
    "      --disk SIZE     for the sandbox's files (default 256M)\n"
    "      --fuel N        WebAssembly operations (default: not counted)\n"
    "      --processes N   (default 64)\n"
    "\n"
    "Exit status: the program's own; 124 for a timeout or fuel, 130 for Ctrl-C, 134 for a\n"
    "trap, 137 for memory, 125 for a fault of Ortet's own, and 2 for a wrong call.\n"
    "\n"
    "Examples:\n"
    "  ortet run analysis.py --timeout 5s --memory 256M < sales.csv\n"
    "  ortet run report.js -- --year 2026\n"
    "  ortet run --lang js -p -c '[3, 1, 2].toSorted()'\n"
    "  echo 'sum(range(101))' | ortet run - --json\n";

/* Seconds that the guest may run or wait before we look for Ctrl-C. */
static const double slice = 0.1;

typedef struct settings {
    const char *path, *code, *language, *displays;
    bool json, print, help, seeded;
    uint64_t seed;
    ortet_limits limits;
    ortet_value *env, *args; /* each with room for every word of the command line */
    uint32_t env_count, arg_count;
} settings;

enum { JSON = 256, SEED, DISPLAYS, TIMEOUT, MEMORY, OUTPUT, DISK, FUEL, PROCESSES };

static const struct option long_options[] = {
    {"code", required_argument, NULL, 'c'},
    {"lang", required_argument, NULL, 'l'},
    {"print", no_argument, NULL, 'p'},
    {"env", required_argument, NULL, 'e'},
    {"help", no_argument, NULL, 'h'},
    {"json", no_argument, NULL, JSON},
    {"seed", required_argument, NULL, SEED},
    {"displays", required_argument, NULL, DISPLAYS},
    {"timeout", required_argument, NULL, TIMEOUT},
    {"memory", required_argument, NULL, MEMORY},
    {"output", required_argument, NULL, OUTPUT},
    {"disk", required_argument, NULL, DISK},
    {"fuel", required_argument, NULL, FUEL},
    {"processes", required_argument, NULL, PROCESSES},
    {0},
};

static bool set_variable(settings *set, const char *word) {
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : getenv(word);
    if (length == 0 || !value) {
        notice("--env takes NAME=VALUE, or the NAME of a variable that is set, not '%s'", word);
        return false;
    }
    ortet_value *pair = set->env, *end = set->env + 2 * (size_t)set->env_count;
    while (pair < end && (pair->length != length || memcmp(pair->as.data, word, length) != 0))
        pair += 2;
    set->env_count += pair == end;
    pair[0] = (ortet_value){.type = ORTET_STRING, .length = (uint32_t)length, .as.data = word};
    pair[1] = ortet_string(value);
    return true;
}

static bool apply_option(settings *set, int option, char *value) {
    uint64_t count;
    switch (option) {
    case 'c':
        set->code = value;
        return true;
    case 'l':
        for (char *letter = value; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        set->language = value;
        return true;
    case 'e':
        return set_variable(set, value);
    case 'p':
        return set->print = true;
    case 'h':
        return set->help = true;
    case JSON:
        return set->json = true;
    case DISPLAYS:
        set->displays = value;
        return true;
    case SEED:
        return set->seeded = parse_count(&set->seed, "--seed", value, 0, UINT64_MAX);
    case TIMEOUT:
        return parse_duration(&set->limits.timeout, "--timeout", value);
    case MEMORY:
        return parse_size(&set->limits.memory, "--memory", value);
    case OUTPUT:
        return parse_size(&set->limits.output, "--output", value);
    case DISK:
        return parse_size(&set->limits.disk, "--disk", value);
    case FUEL:
        return parse_count(&set->limits.fuel, "--fuel", value, 1, INT64_MAX);
    case PROCESSES:
        if (!parse_count(&count, "--processes", value, 1, UINT32_MAX))
            return false;
        set->limits.processes = (uint32_t)count;
        return true;
    default: /* a word that is no option */
        set->args[set->arg_count++] = ortet_string(value);
        return true;
    }
}

static bool parse_command_line(settings *set, int argc, char **argv) {
    for (;;) {
        const char *word = argv[optind];
        /* The "-" hands over other words in order, whatever POSIXLY_CORRECT says. */
        int option = getopt_long(argc, argv, "-:c:l:e:ph", long_options, NULL);
        if (option == -1)
            break;
        if (option == ':')
            notice("%s needs a value", word);
        else if (option == '?')
            notice("unknown option %s; see `ortet run --help`, and put the program's own options "
                   "after --",
                   word);
        if (option == ':' || option == '?' || !apply_option(set, option, optarg))
            return false;
    }
    for (; optind < argc; optind++)
        set->args[set->arg_count++] = ortet_string(argv[optind]);

    if (set->code || set->help)
        return true;
    if (set->arg_count > 0) {
        set->path = set->args[0].as.data;
        memmove(set->args, set->args + 1, --set->arg_count * sizeof *set->args);
    } else if (isatty(STDIN_FILENO)) {
        notice("give a FILE, -c CODE, or - to type the program; see `ortet run --help`");
        return false;
    } else {
        set->path = "-";
    }
    return true;
}

static volatile sig_atomic_t ctrl_c;

static void note_ctrl_c(int number) {
    (void)number;
    ctrl_c = 1;
}

/* A second Ctrl-C ends the program at once. A background job goes on ignoring both. */
static void catch_ctrl_c(void) {
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
        action = (struct sigaction){.sa_handler = note_ctrl_c, .sa_flags = (int)SA_RESETHAND};
        sigaction(SIGINT, &action, NULL);
    }
}

/* Standard input is read only when the guest asks, so a program that reads none leaves it alone. */
static ortet_status feed_input(ortet_sandbox *box, double wait, ortet_error *err) {
    static char chunk[1 << 16];
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, (int)(wait * 1000) + 1) <= 0)
        return ORTET_OK;
    ssize_t length = read(STDIN_FILENO, chunk, sizeof chunk);
    if (length < 0 && (errno == EINTR || errno == EAGAIN))
        return ORTET_OK;
    if (length < 0 && errno != EBADF) {
        *err = (ortet_error){.status = ORTET_SYSTEM, .os_error = errno};
        snprintf(err->message, sizeof err->message, "cannot read standard input: %s",
                 strerror(err->os_error));
        return err->status;
    }
    return ortet_give_input(box, (ortet_span){chunk, length < 0 ? 0 : (size_t)length}, err);
}

static ortet_status drive(ortet_result **out, ortet_sandbox *box, const ortet_request *request,
                          ortet_error *err) {
    /* Starting may compile a guest, during which Ctrl-C just ends the program. */
    ortet_status status = ortet_start(box, request, err);
    catch_ctrl_c();
    while (status == ORTET_OK) {
        if (ctrl_c) {
            ctrl_c = 0;
            ortet_interrupt(box);
        }
        ortet_event event;
        if ((status = ortet_step(&event, box, slice, err)) != ORTET_OK)
            break;
        switch (event.kind) {
        case ORTET_EVENT_DONE:
            *out = event.result;
            return ORTET_OK;
        case ORTET_EVENT_OUTPUT:
            output_write(event.stream, event.data);
            break;
        case ORTET_EVENT_INPUT:
            status = feed_input(box, event.wait < slice ? event.wait : slice, err);
            break;
        case ORTET_EVENT_SLEEP:
            ortet_sleep(box, event.wait < slice ? event.wait : slice);
            break;
        default: /* the slice is over; this sandbox has no tools that could be called */
            break;
        }
    }
    return status;
}

static void print_line(ortet_stream stream, ortet_span text) {
    output_write(stream, text);
    if (text.length > 0 && text.data[text.length - 1] != '\n')
        output_write(stream, ortet_text("\n"));
}

static int report(const settings *set, const char *file, const ortet_result *result,
                  const ortet_limits *limits) {
    bool saved = true;
    if (!set->json || set->displays)
        saved =
            displays_show(result->displays, set->displays ? set->displays : ".", file, !set->json);
    if (set->json) {
        ortet_error err;
        if (json_print_result(result, &err) != ORTET_OK)
            return fail(EXIT_FAULT, "%s", err.message);
        return saved ? result->exit_code : EXIT_FAULT;
    }
    if (set->print)
        print_line(ORTET_STDOUT, result->text);
    if (result->truncated)
        notice("output past %" PRIu64 " bytes was dropped; --output raises the limit",
               limits->output);
    if (result->error && result->error->kind != ORTET_FAILED_EXIT)
        print_line(ORTET_STDERR, result->error->report);
    return saved ? result->exit_code : EXIT_FAULT;
}

static int run_code(const settings *set, ortet_span code) {
    ortet_runtime *runtime;
    ortet_error err;
    if (ortet_runtime_new(&runtime, NULL, &err) != ORTET_OK)
        return fail(EXIT_FAULT, "%s", err.message);

    const char *file = set->path && strcmp(set->path, "-") != 0 ? set->path : NULL;
    ortet_value env = {.type = ORTET_MAP, .length = set->env_count, .as.items = set->env};
    ortet_value args = {.type = ORTET_LIST, .length = set->arg_count, .as.items = set->args};
    ortet_options options = {.size = sizeof options,
                             .limits = &set->limits,
                             .env = &env,
                             .seed = set->seeded ? &set->seed : NULL};
    ortet_request request = {
        .size = sizeof request,
        .language = set->language ? set->language : source_language(runtime, file, code),
        .code = code,
        .args = &args,
        .name = file,
        .stream_output = !set->json,
        .stream_input = file || set->code,
    };
    ortet_sandbox *box;
    ortet_result *result = NULL;
    bool ran = ortet_sandbox_new(&box, runtime, &options, &err) == ORTET_OK &&
               drive(&result, box, &request, &err) == ORTET_OK;
    int status = ran ? report(set, file, result, ortet_sandbox_limits(box)) : fail_with(&err);
    ortet_result_free(result);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
    return status;
}

int command_run(int argc, char **argv) {
    settings set = {.limits.size = sizeof set.limits,
                    .env = resize(NULL, 2 * (size_t)argc * sizeof *set.env),
                    .args = resize(NULL, (size_t)argc * sizeof *set.args)};
    ortet_buffer source = {0};
    int status = 0;
    if (!parse_command_line(&set, argc, argv))
        status = EXIT_USAGE;
    else if (set.help)
        fputs(help, stdout);
    else if (set.code)
        status = run_code(&set, ortet_text(set.code));
    else if ((status = source_read(&source, set.path)) == 0)
        status = run_code(&set, (ortet_span){source.data, source.length});
    free(source.data);
    free(set.env);
    free(set.args);
    return status;
}
