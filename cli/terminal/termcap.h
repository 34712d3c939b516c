/* The part of termcap that libedit calls. */
#ifndef ORTET_CLI_TERMCAP_H
#define ORTET_CLI_TERMCAP_H

int tgetent(char *room, const char *terminal);
int tgetflag(const char *name);
int tgetnum(const char *name);
const char *tgetstr(const char *name, char **room);
const char *tgoto(const char *sequence, int column, int row);
int tputs(const char *sequence, int lines, int (*put)(int));

#endif
