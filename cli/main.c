#include "cli.h"

#include <stdlib.h>
#include <string.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", command_run, "run a program in a sandbox"},
    {"repl", command_repl, "run code as you type it"},
    {"replay", command_replay, "repeat the runs of a journal, and check them"},
    {"inspect", command_inspect, "describe a snapshot or journal, and extract its files"},
    {"wasm", command_wasm, "run a WebAssembly module of your own"},
    {"check", command_check, "report type and syntax errors, and run nothing"},
    {"bundle", command_bundle, "join a program and its imports into one file"},
    {"install", command_install, "install Python packages into a folder, for sandboxes"},
    {"guests", command_guests, "list the installed languages, or build another"},
};

static void print_help(FILE *to) {
    fputs("Usage: ortet COMMAND [ARG...]\n\n"
          "Runs code in a sandbox that sees no host file, environment or network.\n\n"
          "Commands:\n",
          to);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(to, "  %-12s%s\n", commands[i].name, commands[i].summary);
    fputs("\nOptions:\n"
          "  -h, --help  show this help; `ortet COMMAND --help` shows a command's\n"
          "  --version   show the version\n\n"
          "Examples:\n"
          "  ortet run analysis.py --timeout 5s < sales.csv\n"
          "  ortet run --lang js -c 'console.log(6 * 7)'\n"
          "  ortet guests\n",
          to);
}

_Noreturn void end_program(int status) {
    session_end();
    exit(output_finish(status));
}

static int dispatch(int argc, char **argv) {
    setup_start(argc);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[0], commands[i].name) == 0)
            return commands[i].run(argc, argv);
    }
    return fail(EXIT_USAGE, "there is no command '%s'; see `ortet --help`", argv[0]);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    outlive_file_size_limit();
    int status = 0;
    if (strcmp(argv[1], "help") == 0 && argc > 2)
        status = dispatch(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    else if (is_help(argv[1]) || strcmp(argv[1], "help") == 0)
        print_help(stdout);
    else if (strcmp(argv[1], "--version") == 0)
        printf("ortet %s\n", ortet_version());
    else
        status = dispatch(argc - 1, argv + 1);
    end_program(status);
}
