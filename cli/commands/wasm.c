/* `ortet wasm`. */
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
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

typedef struct settings {
    setup sandbox;
    const char *path, *function;
    bool help, json, list;
    ortet_module_options loading;
    ortet_instance_options starting;
    ortet_value *args; /* with room for every word of the command line */
    uint32_t arg_count;
} settings;

static bool take_word(void *to, const char *name, char *value) {
    settings *set = to;
    if (!set->path)
        return take_text((void *)&set->path, name, value);
    set->args[set->arg_count++] = ortet_string(value);
    return true;
}

static bool is_negative_number(const char *word) {
    return word && word[0] == '-' &&
           (isdigit((unsigned char)word[1]) || word[1] == '.' || !strcmp(word, "-inf"));
}

static bool parse_command_line(settings *set, int argc, char **argv) {
    const option_row rows[] = {
        FLAG("--help", 'h', &set->help),
        FLAG("--list", 0, &set->list),
        FLAG("--json", 0, &set->json),
        FLAG("--memory64", 0, &set->loading.memory64),
        FLAG("--no-wasi", 0, &set->starting.no_wasi),
        OPTION("--invoke", 0, take_text, &set->function),
        OPTION("--sha256", 0, take_text, &set->loading.sha256),
        OPTION("--store-module", 0, take_text, &set->starting.store_module),
        ACCESS_OPTIONS(&set->sandbox),
        LIMIT_OPTIONS(&set->sandbox),
        WORDS(take_word, set),
    };
    for (int taken = 1; taken;) {
        bool is_number = set->path && is_negative_number(argv[optind]);
        taken = is_number ? take_word(set, NULL, argv[optind++]) : take_option(argc, argv, rows);
        if (taken < 0)
            return false;
    }
    if (!set->path && !set->help)
        notice("give a module's FILE; see `ortet wasm --help`");
    return set->path || set->help;
}

/* ---- The program's own streams. */

static bool on_input(char *to, size_t *length, double wait, void *user) {
    (void)user;
    ortet_error err;
    bool came = false;
    if (read_input(&came, to, length, wait, &err) == ORTET_OK)
        return came;
    notice("%s", err.message);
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

static int fail_as_module(const ortet_error *err) {
    switch (err->status) {
    case ORTET_EXITED:
        return err->os_error & 255 || !err->os_error ? err->os_error & 255 : 1;
    case ORTET_TIMEOUT:
        return fail(124, "%s", err->message);
    case ORTET_INTERRUPTED:
        return fail(130, "%s", err->message);
    case ORTET_TRAP:
        return fail(134, "%s", err->message);
    case ORTET_MEMORY64:
        return fail(EXIT_USAGE, "the module has a 64-bit memory (Memory64); --memory64 runs it "
                                "under the same limits");
    case ORTET_BAD_MODULE:
    case ORTET_BAD_IMPORT:
    case ORTET_NO_ALLOC:
        return fail(EXIT_USAGE, "%s", err->message);
    default:
        return fail_with(err);
    }
}

/* ---- Calling an export. */

/* An i64 may be given signed or unsigned, as the library lets an i32. */
static bool parse_number(ortet_value *word, char type) {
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
    if (rest != text && !*rest && (!errno || word->type == ORTET_FLOAT))
        return true;
    notice("'%s' is not %s", text,
           word->type == ORTET_INT ? "a whole number in range" : "a number");
    return false;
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

static int invoke(settings *set, ortet_module *module) {
    const ortet_function *function;
    ortet_error err;
    if (ortet_module_function(&function, module, set->function, &err) != ORTET_OK)
        return fail_with(&err);
    for (size_t i = 0; i < set->arg_count && function->parameters[i]; i++) {
        if (!parse_number(&set->args[i], function->parameters[i]))
            return EXIT_USAGE;
    }
    size_t count = strlen(function->results);
    ortet_value *results = resize(NULL, (count + 1) * sizeof *results);
    ortet_instance *started = NULL;
    int status = 0;
    if (ortet_instance_new(&started, module, &set->starting, &err) != ORTET_OK ||
        ortet_instance_call(results, started, function, set->args, set->arg_count, &err) !=
            ORTET_OK)
        status = fail_as_module(&err);
    else if (set->json)
        status = json_print(&(ortet_value){ORTET_LIST, (uint32_t)count, {.items = results}});
    else
        print_results(results, function->results);
    ortet_instance_free(started);
    free(results);
    return status;
}

/* ---- The rest. */

static int run_command(settings *set, ortet_module *module) {
    ortet_value args = {.type = ORTET_LIST, .length = set->arg_count, .as.items = set->args};
    ortet_instance_options options = set->starting;
    options.args = &args;
    options.on_output = set->json ? NULL : options.on_output;
    ortet_result *result;
    ortet_error err;
    const ortet_function *entry;
    if (ortet_module_function(&entry, module, "_start", &err) != ORTET_OK)
        return fail(EXIT_USAGE, "%s; --invoke NAME calls another", err.message);
    if (ortet_module_run(&result, module, &options, &err) != ORTET_OK)
        return fail_as_module(&err);
    int status = set->json && json_print_result(result, NULL)
                     ? EXIT_FAULT
                     : status_of_run(result, &set->sandbox, set->json);
    ortet_result_free(result);
    return status;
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

static int use_module(settings *set, ortet_module *module) {
    if (set->list)
        return list_functions(module);
    granted sandbox;
    int status = setup_grant(&sandbox, &set->sandbox);
    const char *slash = strrchr(set->path, '/'), *file = slash ? slash + 1 : set->path;
    char *name = format_new("%.*s", (int)strcspn(file, "?"), file);
    set->starting.sandbox = &sandbox.options;
    set->starting.name = name;
    set->starting.stream_all = streams_all(&set->sandbox);
    outlive_ctrl_c();
    if (!status)
        status = set->function ? invoke(set, module) : run_command(set, module);
    set->starting.sandbox = NULL;
    free(name);
    granted_free(&sandbox);
    return status;
}

int command_wasm(int argc, char **argv) {
    settings set = {.sandbox = setup_new(argc),
                    .loading.size = sizeof set.loading,
                    .starting = {.size = sizeof set.starting,
                                 .on_input = on_input,
                                 .on_output = on_output,
                                 .should_stop = should_stop},
                    .args = resize(NULL, (size_t)argc * sizeof *set.args)};
    ortet_runtime *runtime = NULL;
    ortet_module *module = NULL;
    ortet_error err;
    int status = 0;
    if (!parse_command_line(&set, argc, argv))
        status = EXIT_USAGE;
    else if (set.help)
        fputs(help, stdout);
    else if (ortet_runtime_new(&runtime, NULL, &err) != ORTET_OK ||
             ortet_module_open(&module, runtime, set.path, &set.loading, &err) != ORTET_OK)
        status = fail_as_module(&err);
    else
        status = use_module(&set, module);
    ortet_module_free(module);
    ortet_runtime_free(runtime);
    free(set.args);
    setup_free(&set.sandbox);
    return status;
}
