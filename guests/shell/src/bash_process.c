/* bash as a command, and as its own child. */
#include "config.h"

#include <sys/types.h>
#include <unistd.h>

#include "shell.h"

#include "bash.h"
#include "execute_cmd.h"

void (*fork_site)(void);
int resuming_fork;

int main(int argc, char **argv) {
    return bash_main(argc, argv, environ);
}

void resume_child(void) {
    static procenv_t lost;
    __lost_jump = lost;
    /* A script without a #! line makes the child a new shell. */
    if (setjmp_sigs(subshell_top_level))
        exit(bash_main(subshell_argc, subshell_argv, subshell_envp));
    /* What the parent's frames would have done with a subshell's error or `exit`. */
    int code = setjmp(lost);
    if (code == 0) {
        resuming_fork = 1;
        fork_site();
    } else if (__lost_target == return_catch) {
        last_command_exit_value = return_catch_value;
    } else if (code == DISCARD && last_command_exit_value == EXECUTION_SUCCESS) {
        last_command_exit_value = EXECUTION_FAILURE;
    }
    exit_shell(last_command_exit_value);
}

/* Not in the macro: the linker would drop an offset from a function's address. */
void add_cleanup(void *function, unsigned type, char *argument) {
    add_typed_cleanup((char *)function + type, argument);
}

void run_typed_cleanup(void *cleanup, char *argument) {
    unsigned long type = (unsigned long)cleanup & (CLEANUP_HAS_RESULT | CLEANUP_HAS_ARGUMENT);
    void *function = (char *)cleanup - type;
    if (type == 0)
        ((void (*)(void))function)();
    else if (type == CLEANUP_HAS_RESULT)
        ((int (*)(void))function)();
    else if (type == CLEANUP_HAS_ARGUMENT)
        ((void (*)(char *))function)(argument);
    else
        ((int (*)(char *))function)(argument);
}
