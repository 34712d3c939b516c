/* Adds a fork for programs whose child only arranges descriptors and then execs or exits.
 *
 * As with vfork, the child runs on the parent's memory and must not return from the function that
 * forked. Its exec starts the real child, undoes what it arranged and jumps back. */
#include_next <unistd.h>

#ifndef ORTET_SHELL_UNISTD_H
#define ORTET_SHELL_UNISTD_H
#include <setjmp.h>

#include "ortet_libc.h"

#define vfork() (setjmp(__vfork_buffer()) ? __vfork_result() : __vfork_begin())
#define fork() vfork()
#endif
