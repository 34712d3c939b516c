/* Reading lines for the REPL: through libedit on a terminal, and plainly otherwise. */
#include "cli.h"

#include <histedit.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum { HISTORY_LINES = 1000 };

static EditLine *editor;
static History *past;
static char *history_file;
static const char *current_prompt;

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
        if (read_input(&came, &byte, &length, 0.1) || (came && !length))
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
    if (!(past = history_init()) || !(editor = el_init("ortet", stdin, stdout, stderr)))
        out_of_memory();
    HistEvent event;
    history(past, &event, H_SETSIZE, HISTORY_LINES);
    history(past, &event, H_SETUNIQUE, 1);
    if ((history_file = find_history_file()))
        history(past, &event, H_LOAD, history_file);
    el_set(editor, EL_PROMPT, give_prompt);
    el_set(editor, EL_GETCFN, read_key);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, past);
    el_set(editor, EL_BIND, "^I", "ed-insert", NULL);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    el_source(editor, NULL);
}

static char *read_edited(const char *prompt) {
    int length;
    current_prompt = prompt;
    el_resize(editor);
    /* Before the prompt, or keys that follow it at once would be echoed twice. */
    el_set(editor, EL_PREP_TERM, 1);
    const char *line = el_gets(editor, &length);
    if (!line)
        return NULL;
    HistEvent event;
    if (line[strspn(line, " \t\n")]) {
        history(past, &event, H_ENTER, line);
        if (history_file)
            history(past, &event, H_SAVE, history_file);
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
        el_end(editor);
}
