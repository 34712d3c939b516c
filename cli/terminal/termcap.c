/* Every terminal but a dumb one is taken to follow ECMA-48, so that no database is needed. */
#include "termcap.h"

#include <stdio.h>
#include <string.h>

#include "cli.h"

static bool is_dumb;

int tgetent(char *room, const char *terminal) {
    (void)room;
    is_dumb = !strcmp(terminal, "dumb");
    return 1;
}

/* A line wraps by itself, but only once there is a letter for the next. */
int tgetflag(const char *name) {
    return !strcmp(name, "am") || (!is_dumb && !strcmp(name, "xn"));
}

/* libedit asks the terminal itself for its size. */
int tgetnum(const char *name) {
    (void)name;
    return -1;
}

const char *tgetstr(const char *name, char **room) {
    static const char *const known[][2] = {
        {"bl", "\a"},      {"cd", "\033[J"},  {"ce", "\033[K"},  {"cl", "\033[H\033[2J"},
        {"up", "\033[A"},  {"UP", "\033[#A"}, {"RI", "\033[#C"}, {"LE", "\033[#D"},
        {"DC", "\033[#P"}, {"IC", "\033[#@"}};
    (void)room;
    for (size_t i = 0; !is_dumb && i < COUNT_OF(known); i++)
        if (!strcmp(name, known[i][0]))
            return known[i][1];
    return NULL;
}

const char *tgoto(const char *sequence, int column, int row) {
    static char filled[32];
    (void)column;
    const char *hole = strchr(sequence, '#');
    if (hole)
        snprintf(filled, sizeof filled, "\033[%d%s", row, hole + 1);
    return hole ? filled : sequence;
}

int tputs(const char *sequence, int lines, int (*put)(int)) {
    (void)lines;
    while (*sequence)
        put(*sequence++);
    return 0;
}
