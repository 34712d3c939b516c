/* What a request sets in the shell before its code runs. */
#ifndef ORTET_SHELL_BASH_REQUEST_H
#define ORTET_SHELL_BASH_REQUEST_H

#include <stdint.h>

/* The environment that a new shell starts in: the host's, over the usual defaults. */
char **first_environment(const uint8_t *request);

/* Sets variables and arguments, and returns the code, which lies in the request. */
char *apply_request(uint8_t *request);

#endif
