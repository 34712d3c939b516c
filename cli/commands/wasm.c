/* `ortet wasm`. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: ortet wasm FILE [--invoke NAME] [OPTION...] [ARG...] [-- ARG...]\n"
    "\n"
    "Runs a WASI command, and passes on its input, output and exit status; or calls one\n"
    "export with numbers, and prints its results. FILE is a module, its text, or a URL.\n"
    "\n"
    "Options:\n"
    "      --invoke NAME   call this export in place of _start\n"
    "      --list          print the functions that the module imports and exports\n"
    "      --json          print a command's whole result, or a list of results, as JSON\n"
    "      --sha256 HEX    refuse any other module; a URL needs it\n"
    "      --memory64      allow a 64-bit memory\n"
    "\n"
    "What the module may reach:\n"
    "      --no-wasi       give it no WASI at all\n"
    "      --mount HOST:GUEST[:MODE]\n"
    "                      a folder of yours: ro (the default), rw, or overlay\n"
    "  -e, --env NAME[=V]  set a variable; without a value, pass on yours\n"
    "      --seed N        fix its randomness\n" STORE_OPTIONS_HELP
    "      --store-module NAME  the import module of get, put and list (default: ortet)\n"
    "\n"
    "Limits:\n"
    "      --timeout TIME  such as 500ms, 5s or 2m (default 5s)\n"
    "      --memory SIZE   all of its memory (default 16M)\n"
    "      --output SIZE   output past this is dropped (default: none, or 8M with --json)\n"
    "      --disk SIZE     for its files, and for what it puts in the store (default 256M)\n"
    "      --fuel N        WebAssembly operations (default: not counted)\n"
    "\n"
    "Exit status: as for `ortet run`. A module that is refused is a wrong call, 2.\n"
    "\n"
    "Examples:\n"
    "  ortet wasm wc.wasm --mount .:/data -- -l /data/notes.txt\n"
    "  ortet wasm math.wat --invoke add 2 -40\n"
    "  ortet wasm git_objects.wasm --store .git --invoke fsck\n";

static struct {
    const char *path, *function;
    bool json, list;
    ortet_module_options loading;
    ortet_instance_options starting;
    ortet_value args;
} given = {.loading.size = sizeof given.loading,
           .starting.size = sizeof given.starting,
           .args.type = ORTET_LIST};

static void take_word(const option_row *row, char *value) {
    if (given.path)
        take_item(row, value);
    else
        given.path = value;
}

static bool is_negative_number(const char *word) {
    return word && word[0] == '-' &&
           (isdigit((unsigned char)word[1]) || word[1] == '.' || !strcmp(word, "-inf"));
}

static void parse_command_line(int argc, char **argv) {
    const option_row rows[] = {
        FLAG("--list", 0, &given.list),
        FLAG("--json", 0, &given.json),
        FLAG("--memory64", 0, &given.loading.memory64),
        FLAG("--no-wasi", 0, &given.starting.no_wasi),
        OPTION("--invoke", 0, take_text, &given.function),
        OPTION("--sha256", 0, take_text, &given.loading.sha256),
        OPTION("--store-module", 0, take_text, &given.starting.store_module),
        ACCESS_OPTIONS,
        LIMIT_OPTIONS,
        HELP(help),
        WORDS(take_word, &given.args),
    };
    while (take_option(argc, argv, rows)) {
        while (given.path && is_negative_number(argv[optind]))
            list_add(&given.args, ortet_string(argv[optind++]));
    }
    if (!given.path)
        quit(EXIT_USAGE, "give a module's FILE; see `ortet wasm --help`");
}

/* ---- The program's own streams. */

static bool on_input(char *to, size_t *length, double wait, void *user) {
    (void)user;
    bool came = false;
    if (read_input(&came, to, length, wait) == ORTET_OK)
        return came;
    notice("%s", last_error.message);
    *length = 0;
    return true;
}

static void on_output(ortet_stream stream, ortet_span data, void *user) {
    (void)user;
    output_write(stream, data);
}

static bool should_stop(void *user) {
    (void)user;
    return take_ctrl_c() || output_is_over();
}

/* As `must`, with the exit statuses of a module's failures. */
static void module_must(ortet_status status) {
    int code = last_error.os_error;
    switch (status) {
    case ORTET_EXITED:
        end_program(code & 255 || !code ? code & 255 : 1);
    case ORTET_TIMEOUT:
        quit(124, "%s", last_error.message);
    case ORTET_INTERRUPTED:
        quit(130, "%s", last_error.message);
    case ORTET_TRAP:
        quit(134, "%s", last_error.message);
    case ORTET_MEMORY64:
        quit(EXIT_USAGE, "the module has a 64-bit memory (Memory64); --memory64 runs it under the "
                         "same limits");
    case ORTET_BAD_MODULE:
    case ORTET_BAD_IMPORT:
    case ORTET_NO_ALLOC:
        quit(EXIT_USAGE, "%s", last_error.message);
    default:
        must(status);
    }
}

/* ---- Calling an export. */

/* An i64 may be given signed or unsigned, as the library lets an i32. */
static void parse_number(ortet_value *word, char type) {
    const char *text = word->as.data, *digits = text + (*text == '-' || *text == '+');
    int base = digits[0] == '0' && tolower((unsigned char)digits[1]) == 'x' ? 16 : 10;
    char *rest = NULL;
    errno = 0;
    if (type == 'f' || type == 'F')
        *word = (ortet_value){ORTET_FLOAT, 0, {.real = strtod(text, &rest)}};
    else if (type == 'I' && *text != '-')
        *word = value_of_int((int64_t)strtoull(text, &rest, base));
    else
        *word = value_of_int(strtoll(text, &rest, base));
    if (rest == text || *rest || (errno && word->type != ORTET_FLOAT))
        quit(EXIT_USAGE, "'%s' is not %s", text,
             word->type == ORTET_INT ? "a whole number in range" : "a number");
}

/* With the fewest digits that read back as the same number. */
static void print_float(double real, bool is_narrow) {
    char text[40];
    for (int digits = is_narrow ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (is_narrow ? strtof(text, NULL) == (float)real : strtod(text, NULL) == real)
            break;
    }
    output_format("%s", text);
}

static void print_results(const ortet_value *results, const char *types) {
    for (size_t i = 0; types[i]; i++) {
        const ortet_value *each = &results[i];
        if (each->type == ORTET_INT)
            output_format("%" PRId64, each->as.integer);
        else if (each->type == ORTET_FLOAT)
            print_float(each->as.real, types[i] == 'f');
        else
            output_format("%s", each->type == ORTET_NONE ? "null" : "0x");
        for (size_t at = each->type == ORTET_BYTES ? each->length : 0; at-- > 0;)
            output_format("%02x", (unsigned char)each->as.data[at]);
        output_format("\n");
    }
}

static int invoke(ortet_module *module) {
    const ortet_function *function;
    must(ortet_module_function(&function, module, given.function, &last_error));
    ortet_value *args = (ortet_value *)given.args.as.items;
    for (size_t i = 0; i < given.args.length && function->parameters[i]; i++)
        parse_number(&args[i], function->parameters[i]);
    size_t count = strlen(function->results);
    ortet_value *results = resize(NULL, count * sizeof *results);
    ortet_instance *started;
    module_must(ortet_instance_new(&started, module, &given.starting, &last_error));
    module_must(
        ortet_instance_call(results, started, function, args, given.args.length, &last_error));
    if (given.json)
        json_print(&(ortet_value){ORTET_LIST, (uint32_t)count, {.items = results}});
    else
        print_results(results, function->results);
    return 0;
}

/* ---- The rest. */

static int run_command(ortet_module *module) {
    given.starting.args = &given.args;
    given.starting.on_output = given.json ? NULL : on_output;
    ortet_result *result;
    const ortet_function *entry;
    if (ortet_module_function(&entry, module, "_start", &last_error))
        quit(EXIT_USAGE, "%s; --invoke NAME calls another", last_error.message);
    module_must(ortet_module_run(&result, module, &given.starting, &last_error));
    if (given.json)
        json_print_result(result, NULL);
    return status_of_run(result, given.json);
}

static void print_types(const char *keyword, const char *types) {
    static const char letters[] = "iIfFvx?";
    static const char *const names[] = {"i32", "i64", "f32", "f64", "v128", "externref", "ref"};
    for (size_t i = 0; types[i]; i++) {
        output_format("%s%s %s%s", i ? "" : " (", i ? "" : keyword,
                      names[strchr(letters, types[i]) - letters], types[i + 1] ? "" : ")");
    }
}

static int list_functions(const ortet_module *module) {
    for (int exported = 0; exported < 2; exported++) {
        const ortet_function *each;
        for (size_t i = 0;
             (each = (exported ? ortet_module_export : ortet_module_import)(module, i)); i++) {
            output_format("%s %s%s%s", exported ? "export" : "import", exported ? "" : each->module,
                          exported ? "" : ".", each->name);
            print_types("param", each->parameters);
            print_types("result", each->results);
            output_format("\n");
        }
    }
    return 0;
}

int command_wasm(int argc, char **argv) {
    parse_command_line(argc, argv);
    ortet_module *module;
    module_must(
        ortet_module_open(&module, new_runtime(NULL), given.path, &given.loading, &last_error));
    if (given.list)
        return list_functions(module);
    setup_grant();
    const char *file = file_name(given.path);
    given.starting.sandbox = &setup.options;
    given.starting.name = format_new("%.*s", (int)strcspn(file, "?"), file);
    given.starting.on_input = on_input;
    given.starting.on_output = on_output;
    given.starting.should_stop = should_stop;
    given.starting.stream_all = streams_all();
    outlive_ctrl_c();
    return given.function ? invoke(module) : run_command(module);
}
