/* Seen by every file of bash. bash.py says where each of these is used. */
#ifndef ORTET_SHELL_BASH_H
#define ORTET_SHELL_BASH_H

#include "../libc/include/ortet_libc.h"

int bash_main(int argc, char **argv, char **env);

/* ---- Forks. The function that forks saves the variables that its child needs, and sets
 * `fork_site`. The child starts in resume_child, which calls that function again with
 * `resuming_fork` set: it jumps to its call of make_child, and that to the child's branch. */
extern void (*fork_site)(void);
extern int resuming_fork;
void resume_child(void);

/* ---- The resident shell. */

/* False in its children, and in a bash that was started as a command. */
int is_resident(void);
void end_call_if_resident(int status);
_Noreturn void end_call_with_child(void);
void forget_exit_trap(void);

/* A stop may come before bash has arranged to close a pipe. */
#define pipe(ends) noted_pipe(ends)

static inline void poll_signals_at_times(void) {
    static unsigned commands;
    if (++commands % 256 == 0)
        __poll_signals();
}

/* ---- Cleanups. A function pointer is a small index, which leaves room for the function's type. */
enum { CLEANUP_HAS_RESULT = 1 << 29, CLEANUP_HAS_ARGUMENT = 1 << 30 };

void add_typed_cleanup(void *cleanup, char *argument);
void add_cleanup(void *function, unsigned type, char *argument);

#define CLEANUP_IS(function, type) __builtin_types_compatible_p(__typeof__(*(function)), type)
#define CLEANUP_TYPE(function)                                                \
    ((CLEANUP_IS(function, void()) ? 0 : CLEANUP_HAS_RESULT) |                \
     (CLEANUP_IS(function, void(void)) || CLEANUP_IS(function, int(void)) ? 0 \
                                                                          : CLEANUP_HAS_ARGUMENT))
#define add_unwind_protect(function, argument) \
    add_cleanup((void *)(function), CLEANUP_TYPE(function), (char *)(argument))

void run_typed_cleanup(void *cleanup, char *argument);

#endif
