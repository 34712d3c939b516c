/* Reading lines for the REPL: through libedit on a terminal, and plainly otherwise. */
#include "cli.h"

#include <dlfcn.h>
#include <histedit.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum { HISTORY_LINES = 1000 };

/* The library is loaded on demand, so that the other commands run where there is none. */
// clang-format off
#define LIBEDIT_FUNCTIONS(X)                                            \
    X(el_init) X(el_set) X(el_source) X(el_gets) X(el_resize) X(el_end) \
    X(history_init) X(history) X(history_end)
// clang-format on

static struct {
#define LIBEDIT_MEMBER(name) __typeof__(name) *(name);
    LIBEDIT_FUNCTIONS(LIBEDIT_MEMBER)
} libedit;

static EditLine *editor;
static History *past;
static char *history_file;
static const char *current_prompt;

#define LIBEDIT_PLACE(name) {#name, (void *)&libedit.name},

static bool load_libedit(void) {
    static const char *const files[] = {"libedit.so.2", "libedit.so.0", "libedit.3.dylib"};
    const struct {
        const char *name;
        void *place;
    } functions[] = {LIBEDIT_FUNCTIONS(LIBEDIT_PLACE)};
    void *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(files); i++)
        library = dlopen(files[i], RTLD_NOW);
    for (size_t i = 0; library && i < COUNT_OF(functions); i++) {
        void *found = dlsym(library, functions[i].name);
        if (!found)
            return false;
        memcpy(functions[i].place, (const void *)&found, sizeof found);
    }
    return library;
}

static const char *give_prompt(EditLine *asker) {
    (void)asker;
    return current_prompt;
}

/* libedit's own would miss a Ctrl-C that comes between two of its reads. Returns 1 for a key, 0 at
 * the end of the input, and -1 to give up the line. */
static int read_key(EditLine *asker, wchar_t *key) {
    (void)asker;
    for (mbstate_t state = {0}; !has_ctrl_c() && !has_ending();) {
        bool came = false;
        char byte;
        size_t length = 1;
        ortet_error err;
        if (read_input(&came, &byte, &length, 0.1, &err) || (came && !length))
            return 0;
        size_t used = came ? mbrtowc(key, &byte, 1, &state) : (size_t)-2;
        if (used <= 1)
            return 1;
        if (used == (size_t)-1)
            state = (mbstate_t){0};
    }
    return -1;
}

static char *find_history_file(void) {
    const char *chosen = getenv("ORTET_HISTORY"), *home = getenv("HOME");
    if (chosen)
        return *chosen ? format_new("%s", chosen) : NULL;
    return home ? format_new("%s/.ortet_history", home) : NULL;
}

void editor_open(void) {
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return;
    /* Guests take UTF-8, and in the C locale libedit would drop all but ASCII. */
    if (!setlocale(LC_CTYPE, "") || MB_CUR_MAX == 1)
        setlocale(LC_CTYPE, "C.UTF-8");
    if (load_libedit() && (past = libedit.history_init()))
        editor = libedit.el_init("ortet", stdin, stdout, stderr);
    if (!editor) {
        notice("no line editing or history: libedit is not installed (Debian: libedit2)");
        return;
    }
    HistEvent event;
    libedit.history(past, &event, H_SETSIZE, HISTORY_LINES);
    libedit.history(past, &event, H_SETUNIQUE, 1);
    if ((history_file = find_history_file()))
        libedit.history(past, &event, H_LOAD, history_file);
    libedit.el_set(editor, EL_PROMPT, give_prompt);
    libedit.el_set(editor, EL_GETCFN, read_key);
    libedit.el_set(editor, EL_EDITOR, "emacs");
    libedit.el_set(editor, EL_HIST, libedit.history, past);
    libedit.el_set(editor, EL_BIND, "^I", "ed-insert", NULL);
    libedit.el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    libedit.el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    libedit.el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    libedit.el_source(editor, NULL);
}

static char *read_edited(const char *prompt) {
    int length;
    current_prompt = prompt;
    libedit.el_resize(editor);
    /* Before the prompt, or keys that follow it at once would be echoed twice. */
    libedit.el_set(editor, EL_PREP_TERM, 1);
    const char *line = libedit.el_gets(editor, &length);
    if (!line)
        return NULL;
    HistEvent event;
    if (line[strspn(line, " \t\n")]) {
        libedit.history(past, &event, H_ENTER, line);
        if (history_file)
            libedit.history(past, &event, H_SAVE, history_file);
    }
    return format_new("%s", line);
}

static char *read_plain(const char *prompt) {
    if (isatty(STDIN_FILENO))
        fputs(prompt, stderr);
    char *line = NULL;
    size_t capacity = 0;
    if (getline(&line, &capacity, stdin) >= 0)
        return line;
    clearerr(stdin);
    free(line);
    return NULL;
}

char *editor_read(const char *prompt) {
    char *line = editor ? read_edited(prompt) : read_plain(prompt);
    if (line) {
        size_t length = strlen(line);
        length -= length && line[length - 1] == '\n';
        length -= length && line[length - 1] == '\r';
        line[length] = '\0';
    }
    return line;
}

void editor_close(void) {
    if (editor)
        libedit.el_end(editor);
    if (past)
        libedit.history_end(past);
    free(history_file);
}
