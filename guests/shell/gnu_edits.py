"""Changes to the GNU packages other than bash."""

from builder import words
from builder.edits import Edit, after, append, before, replace

COREUTILS = [
    Edit(
        "children that exit",
        "A child must not return from the function that forked. savewd.c forks to leave a "
        "working directory that cannot be opened, and sort.c for --compress-program.",
        {
            "src/timeout.c": [replace("      return exit_status;", "      exit (exit_status);")],
            "lib/savewd.c": [replace("= fork ();", "= (errno = EACCES, -1);")],
            "src/sort.c": [replace("#if HAVE_WORKING_FORK\n", "#if 0\n")],
        },
    ),
    Edit(
        "two modules",
        "Each module links only the commands that it has.",
        {
            "src/coreutils.c": [
                replace(
                    "  else if (STREQ (prog_name_str, prog_name)) \\",
                    "  else if (HAS_##main_name && STREQ (prog_name_str, prog_name)) \\",
                )
            ]
        },
    ),
]

DIFFUTILS = [
    Edit(
        "cmp's wording",
        "It says 'char' only in the C locale, which musl's C.UTF-8 passes for.",
        {"src/cmp.c": [replace("|| hard_locale_LC_MESSAGES ()", "|| MB_CUR_MAX > 1")]},
    ),
]

FINDUTILS = [
    Edit(
        "xargs's counters",
        "The child's changes to these would reach the parent.",
        {
            "xargs/xargs.c": [
                after("add_proc (0);", " procs_executing--;"),
                replace("\t    child_error = EXIT_SUCCESS;\n", ""),
            ]
        },
    ),
]

_LOOK_UP = "if (read_can_timeout)\n\t\tread_timeout = get_read_timeout(iop);\n"
_ABSENT = words("SOCKETS GRANTPT POSIX_OPENPT")
GAWK = [
    Edit(
        "timeout for each read",
        "Looking it up for each record takes a fifth of a simple loop.",
        {
            "io.c": [
                replace(_LOOK_UP, ""),
                before("iop->count = iop->public.read_func(", _LOOK_UP, 2),
            ]
        },
    ),
    Edit(
        "no sockets or terminals",
        "configure finds them in musl's headers, but the shell's C library has neither.",
        {"config.h": [append(f"#undef HAVE_{name}\n") for name in _ABSENT]},
    ),
]

_IS_PLAIN = "!_remdev (archive_name_array[0])\n      && is_regular_file (archive_name_array[0]))"
_IS_NAMED = 'strcmp (archive_name_array[0], "-") != 0'
_OPENS = "open (archive_name_array[0], O_RDONLY | O_BINARY, MODE_RW);"
_FORKS = '({ pid_t made = fork (); if (made < 0) call_arg_fatal ("fork", "tar"); made; })'
TAR = [
    Edit(
        "one child",
        "The compressor gets the archive itself, where tar would copy through a second child.",
        {
            "src/system.c": [
                replace(f"{_IS_NAMED}\n      && {_IS_PLAIN}", "true)"),
                replace(_IS_PLAIN, "true)"),
                replace(f" = {_OPENS}", f" = !({_IS_NAMED}) ? STDIN_FILENO : {_OPENS}"),
            ]
        },
    ),
    Edit(
        "children that only exec",
        "A child must neither change its parent's memory nor return from the function that forked.",
        {
            "src/system.c": [
                replace('  set_program_name (_("tar (child)"));\n', "", 2),
                replace("xfork ()", _FORKS, 8),
            ]
        },
    ),
    Edit(
        "no remote tapes",
        "No host has one.",
        {
            "lib/rtapelib.c": [
                replace("gethostbyname (remote_host)", "NULL"),
                replace("initgroups (pw->pw_name, gid)", "0"),
            ]
        },
    ),
]
