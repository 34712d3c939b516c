/* `ortet repl`. */
#include "cli.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char commands_help[] =
    "  :python, :js, :ts, :shell, :lang NAME\n"
    "                      switch language; each keeps its state, and all share the files\n"
    "  :fork               go on in a fork\n"
    "  :back               drop that fork, and return to where it was made\n"
    "  :save FILE          save the sandbox\n"
    "  :load FILE          go on in a fork of a saved one\n"
    "  :help, :quit        Ctrl-D quits too; Ctrl-C stops a run, or drops what was typed\n";

static const char help[] =
    "Usage: ortet repl [OPTION...]\n"
    "\n"
    "Runs code in one sandbox as you type it. Unfinished code goes on in the next line, and an\n"
    "empty line ends a Python block.\n"
    "\n"
    "Commands:\n"
    "%s"
    "\n"
    "Options:\n"
    "  -l, --lang NAME     the language to start in (default python)\n"
    "      --displays DIR  where pictures are saved (default: the current folder)\n"
    "\n"
    "%s"
    "\n"
    "History is kept in $ORTET_HISTORY, else ~/.ortet_history.\n"
    "\n"
    "Examples:\n"
    "  ortet repl --lang js\n"
    "  ortet repl --session work.ortet --mount ./data:/data\n";

typedef struct repl {
    const char *displays;
    char *language;
    ortet_runtime *runtime;
    ortet_sandbox **boxes; /* the last is in use; the others wait for :back */
    size_t depth;
    bool is_terminal, done;
    int status;
} repl;

static ortet_sandbox *current(const repl *self) {
    return self->boxes[self->depth - 1];
}

static void push(repl *self, ortet_sandbox *box) {
    self->boxes =
        (ortet_sandbox **)resize((void *)self->boxes, (self->depth + 1) * sizeof(ortet_sandbox *));
    self->boxes[self->depth++] = box;
}

static void pop(repl *self) {
    int status = told(ortet_record_finish(current(self), &last_error));
    self->status = status ? status : self->status;
    ortet_sandbox_free(self->boxes[--self->depth]);
}

static int switch_language(repl *self, const char *word) {
    const char *language = language_named(self->runtime, word);
    ortet_sandbox *scratch;
    /* Starting a run loads the guest, or says how to get it. */
    ortet_request request = {.size = sizeof request, .language = language};
    int status = told(ortet_sandbox_new(&scratch, self->runtime, NULL, &last_error));
    if (!status)
        status = told(ortet_start(scratch, &request, &last_error));
    ortet_sandbox_free(scratch);
    if (!status) {
        free(self->language);
        self->language = format_new("%s", language);
    }
    return status;
}

static void obey(repl *self, char *line) {
    for (size_t end = strlen(line); isspace((unsigned char)line[end - 1]);)
        line[--end] = '\0';
    char *argument = line + strcspn(line, " \t");
    if (*argument)
        *argument++ = '\0';
    argument += strspn(argument, " \t");
    const char *word = line + 1;
    bool takes_argument = !strcmp(word, "save") || !strcmp(word, "load") || !strcmp(word, "lang");
    ortet_sandbox *branch;
    if (!*argument && !strcmp(word, "save") && setup.session)
        argument = (char *)setup.session;

    if (takes_argument != (*argument != '\0')) {
        notice("%s takes %s; see :help", line, takes_argument ? "a name" : "nothing more");
    } else if (!strcmp(word, "help")) {
        output_format("%s", commands_help);
    } else if (!strcmp(word, "quit") || !strcmp(word, "exit") || !strcmp(word, "q")) {
        self->done = true;
    } else if (!strcmp(word, "fork")) {
        if (!told(ortet_sandbox_fork(&branch, current(self), NULL, &last_error)))
            push(self, branch);
    } else if (!strcmp(word, "back")) {
        if (self->depth > 1)
            pop(self);
        else
            notice("there is nothing to go back to; :fork makes such a point");
    } else if (!strcmp(word, "save")) {
        if (session_save_sandbox(argument, current(self)) == 0)
            notice("saved %s", argument);
    } else if (!strcmp(word, "load")) {
        if (setup.options.record)
            notice("a journal has one starting point, so :load cannot be used with --record");
        else if (!told(setup_load(&branch, self->runtime, argument)))
            push(self, branch);
    } else if (switch_language(self, takes_argument ? argument : word) != 0 && !takes_argument) {
        notice(":help lists the commands");
    }
}

static void evaluate(repl *self, const char *code) {
    ortet_request request = {.size = sizeof request,
                             .language = self->language,
                             .code = ortet_text(code),
                             .stream_output = true,
                             .stream_input = self->is_terminal,
                             .flags = streams_all() ? ORTET_STREAM_ALL : 0};
    ortet_result *result;
    if (told(drive(&result, current(self), &request)))
        return;
    output_end_line();
    displays_show(result->displays, self->displays, NULL, true);
    show_value(result);
    if (result->error && result->error->kind == ORTET_FAILED_EXIT)
        notice("exit status %d", result->exit_code);
    report_dropped(result, streams_all());
    report_failure(result);
    ortet_result_free(result);
}

static char *prompt_for(const repl *self, bool goes_on) {
    char *prompt = self->depth > 1 ? format_new("%s [fork %zu]> ", self->language, self->depth - 1)
                                   : format_new("%s> ", self->language);
    if (goes_on)
        memset(prompt, '.', strlen(prompt) - 1);
    return prompt;
}

/* One command, or one whole piece of code; NULL if there is none. */
static char *read_entry(repl *self) {
    static const char bom[] = "\xef\xbb\xbf";
    for (char *entry = NULL;;) {
        char *prompt = prompt_for(self, entry);
        char *line = editor_read(prompt);
        free(prompt);
        if (!line) {
            bool dropped = take_ctrl_c() || has_ending();
            if (self->is_terminal)
                output_write(ORTET_STDERR, ortet_text(dropped ? "^C\n" : "\n"));
            self->done = !dropped && !(entry && self->is_terminal);
            if (dropped)
                free(entry);
            return dropped ? NULL : entry;
        }
        const char *text = line + (strncmp(line, bom, strlen(bom)) ? 0 : strlen(bom));
        char *longer = entry ? format_new("%s\n%s", entry, text) : format_new("%s", text);
        bool is_first = !entry;
        free(line);
        free(entry);
        entry = longer;
        if (is_first && entry[0] == ':' && isalpha((unsigned char)entry[1]))
            return entry;
        if (!is_unfinished(self->runtime, self->language, entry))
            return entry;
    }
}

static void converse(repl *self) {
    if (self->is_terminal)
        notice("version %s; :help lists the commands, and Ctrl-D quits", ortet_version());
    editor_open();
    outlive_ctrl_c();
    while (!self->done && !output_is_over()) {
        char *entry = read_entry(self);
        (void)take_ctrl_c();
        if (entry && entry[0] == ':' && isalpha((unsigned char)entry[1]))
            obey(self, entry);
        else if (entry && entry[strspn(entry, " \t\n")])
            evaluate(self, entry);
        free(entry);
    }
    editor_close();
    if (setup.session && session_save_sandbox(setup.session, current(self)) != 0)
        self->status = EXIT_FAULT;
    while (self->depth)
        pop(self);
}

static void refuse_word(const option_row *row, char *value) {
    (void)row, (void)value;
    quit(EXIT_USAGE, "`ortet repl` takes no file; see `ortet repl --help`");
}

int command_repl(int argc, char **argv) {
    repl self = {.displays = ".", .is_terminal = isatty(STDIN_FILENO)};
    const char *language = "python";
    const option_row rows[] = {
        OPTION("--lang", 'l', take_text, &language),
        OPTION("--displays", 0, take_text, &self.displays),
        SANDBOX_OPTIONS,
        HELP(format_new(help, commands_help, sandbox_options_help)),
        WORDS(refuse_word, NULL),
    };
    take_options(argc, argv, rows);
    self.runtime = new_runtime(NULL);
    int status = switch_language(&self, language);
    if (status)
        return status;
    push(&self, session_sandbox(self.runtime));
    converse(&self);
    return self.status;
}
