/* The resident shell: one call is one script, run in a bash that outlives it. */
#include "config.h"

#include <sys/types.h>
#include <unistd.h>

#include <errno.h>
#include <stdio.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "shell.h"

#include "../../background_abi.h"
#include "../../common/wire.h"
#include "bash.h"
#include "bash_memory.h"
#include "bash_request.h"
#include "builtins/common.h"
#include "execute_cmd.h"
#include "flags.h"
#include "input.h"
#include "jobs.h"
#include "trap.h"

extern int line_number, __heap_was_refused;
extern volatile uint32_t reseed_is_due; /* $RANDOM looks at it; see bash.py */

static int has_started;
static procenv_t call_end;
static int call_status;
static volatile uint32_t stop_requested;
static fd_set piped; /* the descriptors that have been ends of new pipes in this call */

int is_resident(void) {
    return has_started && !__fork_depth;
}

void end_call_if_resident(int status) {
    if (!is_resident())
        return;
    call_status = status & 255;
    run_unwind_protects(); /* while the frames that they name still exist */
    longjmp(call_end, 1);
}

void end_call_with_child(void) {
    stop_pipeline(0, NULL);
    int status = wait_for(last_made_pid, 0);
    forget_exit_trap();
    sh_exit(status);
}

int noted_pipe(int ends[2]) {
    if (pipe2(ends, 0) != 0)
        return -1;
    FD_SET(ends[0], &piped);
    FD_SET(ends[1], &piped);
    return 0;
}

/* After a stop, when nobody is left at their other ends. */
static void close_new_pipes(void) {
    struct stat status;
    for (int fd = STDERR_FILENO + 1; fd < FD_SETSIZE; fd++)
        if (FD_ISSET(fd, &piped) && fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode))
            close(fd);
}

int32_t ortet_init(void) {
    return 0;
}

const ortet_stop_table *ortet_stop_flags(void) {
    static const ortet_stop_table table = {
        2 + ORTET_RESEED_FLAGS(1),
        {{&stop_requested, 1}, {&interrupt_state, 1}, {&reseed_is_due, 1}}};
    return &table;
}

static void start_shell(const uint8_t *request) {
    static char *args[] = {"bash", "-c", "", NULL};
    __start_libc(args[0], first_environment(request));
    has_started = 1;
    bash_main(3, args, environ);
    unbind_variable_noref("BASH_EXECUTION_STRING");
    startup_state = 0; /* `bash -c` would exec its last command */
    shell_initialized = 1;
}

/* As bash's reader_loop. It returns at the end of the script, or where a script would exit. */
static void run_script(char *code) {
    static COMMAND *command;
    with_input_from_string(code, "-c");
    clear_shell_input_line();
    line_number = EOF_Reached = 0;
    command = NULL;
    int jump = setjmp_nosigs(top_level);
    if (jump == EXITBLTIN && !stop_requested)
        return; /* the EXIT trap sees the variables of the function that exits */
    if (jump) {
        run_unwind_protects();
        restore_sigmask();
    }
    if (jump == DISCARD && last_command_exit_value == EXECUTION_SUCCESS)
        set_exit_status(EXECUTION_FAILURE);
    while ((jump == NOT_JUMPED || jump == DISCARD) && !EOF_Reached && !stop_requested) {
        if (command)
            dispose_command(command);
        command = NULL;
        unlink_fifo_list();
        if (temporary_env)
            dispose_used_env_vars();
        indirection_level = 1;
        executing = 0;
        if (read_command() != 0) {
            set_exit_status(EX_BADUSAGE);
            break;
        }
        command = global_command;
        global_command = NULL;
        executing = 1;
        stdin_redir = 0;
        if (command && !read_but_dont_execute)
            execute_command(command);
    }
    if (command)
        dispose_command(command);
}

/* Whatever was cut short, the next call starts at the top level. */
static void settle(void) {
    interrupt_state = 0;
    run_unwind_protects();
    forget_exit_trap();
    reset_parser();
    if (temporary_env)
        dispose_used_env_vars();
    loop_level = continuing = breaking = funcnest = sourcelevel = parse_and_execute_level = 0;
    executing_list = comsub_ignore_return = return_catch_flag = wait_intr_flag = 0;
    executing_builtin = executing_command_builtin = builtin_ignoring_errexit = 0;
    expanding_redir = assigning_in_environment = 0;
    read_but_dont_execute = just_one_command = 0;
    this_command_name = NULL;
    if (errexit_flag || exit_immediately_on_error) {
        change_flag('e', FLAG_OFF);
        set_shellopts();
    }
    stop_making_children();
    restore_sigmask();
    unlink_all_fifos();
    coproc_flush();
}

/* bash reads its whole table of jobs for each command. Of one that leaves the table it keeps the
 * status, for `wait PID`. */
static void retire_old_jobs(void) {
    enum { MOST_JOBS = 256 };
    for (int job = js.j_jobslots - 1, count = 0; job >= 0; job--)
        if (jobs[job] && ++count > MOST_JOBS && DEADJOB(job))
            jobs[job]->flags |= J_NOTIFIED;
}

/* False if a signal came first. */
static bool await_output_of(const JOB *job) {
    const PROCESS *each = job->pipe;
    do {
        if (ortet_await_output(each->pid) != 0)
            return false;
        each = each->next;
    } while (each != job->pipe);
    return true;
}

/* Only for those that hold the call's output. The latest jobs stay in the table, so that a later
 * `wait` still finds them. */
static void wait_for_jobs(void) {
    __poll_signals();
    for (int job = 0; job < js.j_jobslots && !stop_requested; job++)
        while (jobs[job] && RUNNING(job) && !stop_requested && !await_output_of(jobs[job])) {
            __poll_signals();
            interrupt_state = 0;
        }
    __poll_signals();
    retire_old_jobs();
    notify_and_cleanup(); /* of those that were killed, in this call and not the next */
}

static void reply(bool is_full) {
    uint8_t buffer[192];
    wire_writer out = {.data = buffer, .capacity = sizeof buffer};
    int has_failed = stop_requested || call_status != 0 || is_full;
    wire_put_count(&out, ORTET_WIRE_MAP, 1 + has_failed + is_full);
    if (is_full) {
        wire_put_string(&out, "rollback");
        wire_put_tag(&out, ORTET_WIRE_TRUE);
    }
    wire_put_string(&out, "exit");
    wire_put_int(&out, call_status);
    if (has_failed) {
        char message[32];
        (void)snprintf(message, sizeof message, "exited with status %d", call_status);
        wire_put_string(&out, "error");
        bool lacked_memory = is_full || __heap_was_refused;
        const char *kind = stop_requested ? "interrupted" : lacked_memory ? "memory" : "exit";
        wire_put_count(&out, ORTET_WIRE_MAP, 2);
        wire_put_string(&out, "kind");
        wire_put_string(&out, kind);
        wire_put_string(&out, "message");
        wire_put_string(&out, is_full ? "" : message);
    }
    ortet_reply(out.data, out.length);
}

void ortet_eval(uint32_t length, uint32_t flags) {
    uint8_t *request = malloc(length);
    if (!request && !(borrow_memory() && (request = malloc(length))))
        return;
    ortet_take(request, length);
    stop_requested = interrupt_state = __heap_was_refused = 0;
    FD_ZERO(&piped);
    if (setjmp(call_end) == 0) {
        if (!has_started)
            start_shell(request);
        else if (flags & ORTET_EVAL_RESEED)
            reseed_is_due = 1;
        if (js.j_njobs) /* some may have ended since the last call */
            __poll_signals();
        if (setjmp_nosigs(top_level) == 0)
            run_script(apply_request(request));
        if (stop_requested || setjmp_nosigs(top_level))
            forget_exit_trap();
        exit_shell(last_command_exit_value);
    }
    /* A second stop may come while the first is being cleared up. */
    (void)setjmp_nosigs(top_level);
    settle();
    /* As if the shell had ended: whoever reads what `exec` redirected must see the end of it. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    wait_for_jobs();
    close(STDERR_FILENO);
    if (stop_requested)
        close_new_pipes();
    last_command_exit_value = call_status;
    free(request);
    reply(!tidy_heap());
}
