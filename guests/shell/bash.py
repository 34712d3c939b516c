"""Changes to bash: a fork without a native stack, and a shell that stays between calls."""

from collections import defaultdict

from builder import words
from builder.edits import Change, Edit, after, append, before, replace

# Each function that forks: its file, the number of its parameters, its first statement, the
# statement that forks, and the variables that the child goes on to read.
FORKS = [
    (
        "execute_cmd.c", "execute_command_internal", 5,
        "  if (breaking || continuing)\n    return (last_command_exit_value);\n  if (read_but",
        "      paren_pid = make_child (",
        "command asynchronous pipe_in pipe_out fds_to_close user_subshell tcmd fork_flags",
    ),
    (
        "execute_cmd.c", "execute_coproc", 4,
        "  /* XXX -- can be removed after changes to handle multiple coprocs */\n#if !MULTIPLE",
        "  coproc_pid = make_child (",
        "command fds_to_close rpipe[0] rpipe[1] wpipe[0] wpipe[1] tcmd oset",
    ),
    (
        "execute_cmd.c", "execute_null_command", 4,
        "  for (forcefork = 0, rd = redirects;",
        "      if (make_child ((char *)NULL, fork_flags) == 0)",
        "redirects pipe_in pipe_out async fork_flags",
    ),
    (
        "execute_cmd.c", "execute_simple_command", 5,
        "  result = EXECUTION_SUCCESS;\n  special_builtin_failed = builtin_is_special = 0;",
        "      if (make_child (p = savestring (the_printed_command_except_trap)",
        """simple_command pipe_in pipe_out async fds_to_close command_line first_word_quoted result
        builtin_is_special dofork fork_flags cmdflags old_last_async_pid""",
    ),
    (
        "execute_cmd.c", "execute_disk_command", 8,
        "  stdpath = (cmdflags & CMD_STDPATH);",
        "      pid = make_child (p = savestring (command_line)",
        """words redirects command_line pipe_in pipe_out async fds_to_close cmdflags pathname
        command fork_flags""",
    ),
    (
        "subst.c", "process_substitute", 2,
        "  if (!string || !*string || wordexp_only)",
        "  pid = make_child ((char *)NULL, FORK_ASYNC);",
        "string open_for_read_in_child pathname parent_pipe_fd child_pipe_fd old_pipeline_pgrp",
    ),
    (
        "subst.c", "command_substitute", 3,
        "  istring = (char *)NULL;\n\n  /* Don't fork ()",
        "  pid = make_child ((char *)NULL, fork_flags|FORK_NOTERM);",
        "string flags fildes[0] fildes[1] pflags fork_flags old_async_pid",
    ),
    (
        "builtins/exec.c", "exec_builtin", 1,
        "  cleanenv = login = orig_job_control = 0;",
        "  if (forks && make_child (",
        "list argv0 cleanenv login orig_job_control exit_value forks",
    ),
]  # fmt: skip

# The resident shell must outlive `exec`, so it leaves that to a child and ends the call.
EXEC_IN_CHILD = """\
  int forks = is_resident ();
  if (forks && make_child (savestring ("exec"), 0) != 0)
    end_call_with_child ();
  if (forks)
    stop_making_children ();
"""

JOB_LIST = "static COMMAND *job_list;\nextern int should_optimize_fork (COMMAND *, int);\n"
BECOME_LAST_COMMAND = """\
  if (command == job_list && second && should_optimize_fork (second, 1)
      && second->value.Simple->redirects)
    {
      second->flags |= CMD_NO_FORK;
      second->value.Simple->flags |= CMD_NO_FORK;
    }
"""

RESEED_STATE = "volatile unsigned reseed_is_due;\nstatic int seed_was_chosen;\n"

FORGET_TRAP = """
void
forget_exit_trap (void)
{
  for (int sig = 0; sig < BASH_NSIG; sig++)
    sigmodes[sig] &= ~(SIG_INPROGRESS|SIG_CHANGED);
  restore_default_signal (EXIT_TRAP);
  sigmodes[EXIT_TRAP] &= ~SIG_IGNORED;
  running_trap = 0;
}
"""


# After its old-style definition, each of these cleanups would pass for one without a parameter.
OLD_STYLE_CLEANUPS = [
    ("execute_cmd.c", "lastpipe_cleanup", "s", "int s"),
    ("execute_cmd.c", "maybe_restore_getopt_state", "gs", "sh_getopt_state_t *gs"),
    ("execute_cmd.c", "cleanup_redirects", "list", "REDIRECT *list"),
    ("execute_cmd.c", "close_fd_bitmap", "fdbp", "struct fd_bitmap *fdbp"),
    ("execute_cmd.c", "dispose_fd_bitmap", "fdbp", "struct fd_bitmap *fdbp"),
    ("execute_cmd.c", "restore_funcarray_state", "fa", "struct func_array_state *fa"),
    ("execute_cmd.c", "restore_signal_mask", "set", "sigset_t *set"),
    ("pcomplete.c", "unbind_compfunc_variables", "exported", "int exported"),
    ("execute_cmd.c", "restore_stdin", "s", "int s"),
    ("builtins/evalstring.c", "restore_lastcom", "x", "char *x"),
]


def _resume_at_forks() -> dict[str, list[Change]]:
    changes: dict[str, list[Change]] = defaultdict(list)
    for file, function, count, first, fork, kept in FORKS:
        names = words(kept)
        fields = " ".join(f"__typeof__ ({name}) v{i};" for i, name in enumerate(names))
        save = " ".join(f"kept.v{i} = {name};" for i, name in enumerate(names))
        load = " ".join(f"{name} = kept.v{i};" for i, name in enumerate(names))
        again = f"{function}_again"
        point = (
            f"{{ static struct {{ {fields} }} kept; void {again} (void);\n"
            f"  if (0) {{ forked: {load} }} else {{ {save} fork_site = {again}; }} }}\n"
        )
        changes[file] += [
            before(first, "  if (resuming_fork) goto forked;\n"),
            before(fork, point),
            append(f"void {again} (void) {{ {function} ({', '.join('0' * count)}); }}\n"),
        ]
    as_child = "resuming_fork = pid = 0; async_p = flags & FORK_ASYNC;"
    resume = f"  if (resuming_fork) {{ {as_child} goto forked; }}\n"
    changes["jobs.c"] = [
        before("  sigemptyset (&oset_copy);\n", resume),
        replace("(pid = fork ())", "(pid = __fork_to (resume_child))"),
        before("  if (pid == 0)\n    {\n      /* In the child.  Give", "forked:\n"),
    ]
    return changes


def _type_cleanups() -> dict[str, list[Change]]:
    changes: dict[str, list[Change]] = defaultdict(list)
    changes["unwind_prot.h"] = [replace("extern void add_unwind_protect ();", "")]
    changes["unwind_prot.c"] = [
        replace(
            "\nadd_unwind_protect (cleanup, arg)\n     Function *cleanup;",
            "\nadd_typed_cleanup (cleanup, arg)\n     void *cleanup;",
        ),
        replace("add_unwind_protect ((Function *)NULL", "add_typed_cleanup (0"),
        replace(
            "(*(elt->head.cleanup)) (elt->arg.v)",
            "run_typed_cleanup (elt->head.cleanup, elt->arg.v)",
        ),
    ]
    for file, function, parameter, declared in OLD_STYLE_CLEANUPS:
        old_style = f"{function} ({parameter})\n     {declared};"
        changes[file].append(replace(old_style, f"{function} ({declared})"))
    for file, cast, count in (
        ("execute_cmd.c", "(Function *)", 2),
        ("builtins/command.c", "(char *)", 1),
        ("builtins/source.c", "(Function *)", 1),
        ("builtins/read.c", "(Function *)", 2),
    ):
        changes[file].append(replace(f"add_unwind_protect ({cast}", "add_unwind_protect (", count))
    return changes


def _borrow_memory(name: str, again: str) -> Change:
    failure = f'allocerr ("{name}", bytes);'
    retry = f"int borrow_memory (void); if (!borrow_memory () || !(temp = {again}))"
    return replace(failure, f"{{ {retry} {failure} }}")


EDITS = [
    Edit(
        "resident shell",
        "The shell stays between calls, so what would end it ends only the call.",
        {
            "shell.c": [
                replace("\nmain (argc, argv, env)", "\nbash_main (argc, argv, env)"),
                after("  xtrace_init ();\n", "  sourced_env = 0;\n"),
                before(
                    "      startup_state = 2;\n\n      if (debugging_mode)",
                    "      if (is_resident ())\n\treturn 0;\n",
                ),
                replace("\n  exit (s);\n", "\n  end_call_if_resident (s);\n  exit (s);\n"),
            ],
            "builtins/evalstring.c": [
                replace(
                    "if (exit_immediately_on_error && variable_context)",
                    "if (exit_immediately_on_error && variable_context && !is_resident ())",
                )
            ],
            "builtins/exec.c": [
                before("  args = strvec_from_word_list (list, 1, 0, (int *)NULL);\n", EXEC_IN_CHILD)
            ],
            "trap.c": [append(FORGET_TRAP)],
        },
    ),
    Edit(
        "spare memory",
        "bash exits when an allocation fails, which would lose the resident shell.",
        {
            "xmalloc.c": [
                _borrow_memory("xmalloc", "malloc (bytes)"),
                _borrow_memory("xrealloc", "realloc (pointer, bytes)"),
            ]
        },
    ),
    Edit(
        "resumed forks",
        "A child has no copy of the native stack. It calls the function that forked once more, "
        "and jumps to the fork. See src/bash.h.",
        _resume_at_forks(),
    ),
    Edit(
        "typed cleanups",
        "WebAssembly checks the type of each indirect call, and bash's cleanups have four.",
        _type_cleanups(),
    ),
    Edit(
        "polled signals",
        "A signal cannot interrupt a loop that makes no system call.",
        {
            "execute_cmd.c": [
                before(
                    "  QUIT;\n  run_pending_traps ();\n\n#if 0\n  if (running_trap == 0)",
                    "  poll_signals_at_times ();\n",
                )
            ]
        },
    ),
    Edit(
        "matching declarations",
        "A direct call must have its function's type. tparam.c lacks a header, and the callers "
        "of fnxform.c pass a length too.",
        {
            "lib/termcap/tparam.c": [before('#include "ltcap.h"', "#include <unistd.h>\n")],
            "lib/sh/fnxform.c": [
                replace(f"{name} (string)\n", f"{name} (string, length)\n     size_t length;\n")
                for name in ("fnx_fromfs", "fnx_tofs")
            ],
        },
    ),
    Edit(
        "network redirections",
        "The C library has no sockets, so configure leaves these out. See src/bash_sockets.c.",
        {
            "redir.c": [
                after(
                    '#include "config.h"\n', "#define NETWORK_REDIRECTIONS\n#define HAVE_NETWORK\n"
                )
            ]
        },
    ),
    Edit(
        "binary files",
        "Ortet's commands start with the same byte as ELF files.",
        {
            "general.c": [
                replace(" && sample[1] == 'E' && sample[2] == 'L' && sample[3] == 'F'", "")
            ]
        },
    ),
    Edit(
        "nesting limit",
        "Runaway recursion would take a minute to overflow the stack, as lookups slow with depth.",
        {
            "execute_cmd.c": [
                replace(
                    "funcnest_max > 0 && funcnest >= funcnest_max",
                    "funcnest >= (funcnest_max > 0 ? funcnest_max : 4000)",
                )
            ]
        },
    ),
    Edit(
        "test without longjmp",
        "A longjmp is an exception, which costs more than the whole test.",
        {
            "test.c": [
                replace("  test_exit (SHELL_BOOLEAN (value));", "  return SHELL_BOOLEAN (value);")
            ]
        },
    ),
    Edit(
        "last command of a job",
        "In `cd app && serve >log 2>&1 &` a subshell would wait for the server, and hold the "
        "call's output meanwhile. It becomes the server, as that of a single command does.",
        {
            "execute_cmd.c": [
                before("static int execute_connection PARAMS((", JOB_LIST),
                before(
                    "  /* Do redirections, then dispose of them before recursive call. */\n",
                    "  job_list = command->flags & (CMD_TIME_PIPELINE|CMD_INVERT_RETURN)"
                    " ? 0 : command;\n",
                ),
                after("\t  second = command->value.Connection->second;\n", BECOME_LAST_COMMAND),
            ]
        },
    ),
    Edit(
        "reseeding",
        "Each fork of a sandbox draws its own numbers, unless the script has set RANDOM. The "
        "clock and the process id would give them all the same.",
        {
            "lib/sh/random.c": [
                replace("  iv = genseed ();", "  getrandom (&iv, sizeof iv, 0);", 2),
                after("static u_bits32_t rseed = 1;\n", RESEED_STATE),
                after(
                    "  unsigned int ret;\n",
                    "  if (reseed_is_due && !seed_was_chosen) seedrand ();\n",
                ),
                after("  rseed = seed;\n", "  seed_was_chosen = 1;\n"),
                after("  sbrand (iv);\n", "  seed_was_chosen = reseed_is_due = 0;\n"),
            ]
        },
    ),
]
