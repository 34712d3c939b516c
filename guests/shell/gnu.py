"""Compiles the GNU packages. Their children only exec: see libc/include/unistd.h."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from builder import jobs, sources, words

from . import autotools, bash, packages, toolchain
from .edits import Edits, edited

HERE = Path(__file__).parent

# These get a module of their own. Some hold large tables, and some use exceptions, whose heap
# every start of the others would pay for.
RARE_COREUTILS = words("""
    b2sum base32 basenc cksum csplit dd dir dircolors factor ginstall kill logname mknod nice nohup
    numfmt pathchk pr ptx sha224sum sha384sum sha512sum shred split stty sum sync timeout tsort vdir
""")


def _edit_coreutils(edits: Edits) -> None:
    edits.replace("src/timeout.c", "      return exit_status;", "      exit (exit_status);")
    # These children would return from the function that forked. The first is for leaving a working
    # directory that cannot be opened, and the second for --compress-program.
    edits.replace("lib/savewd.c", "= fork ();", "= (errno = EACCES, -1);")
    edits.replace("src/sort.c", "#if HAVE_WORKING_FORK\n", "#if 0\n")
    edits.replace(
        "src/coreutils.c",
        "  else if (STREQ (prog_name_str, prog_name)) \\",
        "  else if (HAS_##main_name && STREQ (prog_name_str, prog_name)) \\",
    )


def _edit_diffutils(edits: Edits) -> None:
    # It says "char" only in the C locale, which musl's C.UTF-8 passes for.
    edits.replace("src/cmp.c", "|| hard_locale_LC_MESSAGES ()", "|| MB_CUR_MAX > 1")


def _edit_findutils(edits: Edits) -> None:
    # The child's changes to these would reach the parent.
    edits.replace("xargs/xargs.c", "add_proc (0);", "add_proc (0); procs_executing--;")
    edits.replace("xargs/xargs.c", "\t    child_error = EXIT_SUCCESS;\n", "")


def _edit_gawk(edits: Edits) -> None:
    # Looking up the timeout for each record, and not for each read, takes a fifth of a simple loop.
    look_up = "if (read_can_timeout)\n\t\tread_timeout = get_read_timeout(iop);\n"
    read = "iop->count = iop->public.read_func("
    edits.replace("io.c", look_up, "")
    edits.replace("io.c", read, look_up + read, 2)
    absent = words("SOCKETS GRANTPT POSIX_OPENPT")
    edits.append("config.h", "".join(f"#undef HAVE_{name}\n" for name in absent))


def _edit_tar(edits: Edits) -> None:
    # The compressor always gets the archive itself, where tar would copy through a second child.
    is_plain = "!_remdev (archive_name_array[0])\n      && is_regular_file (archive_name_array[0]))"
    is_named = 'strcmp (archive_name_array[0], "-") != 0'
    edits.replace("src/system.c", f"{is_named}\n      && {is_plain}", "true)")
    edits.replace("src/system.c", is_plain, "true)")
    opens = "open (archive_name_array[0], O_RDONLY | O_BINARY, MODE_RW);"
    edits.replace("src/system.c", f" = {opens}", f" = !({is_named}) ? STDIN_FILENO : {opens}")
    edits.replace("src/system.c", '  set_program_name (_("tar (child)"));\n', "", 2)
    edits.replace("lib/rtapelib.c", "gethostbyname (remote_host)", "NULL")  # no host has a tape
    edits.replace("lib/rtapelib.c", "initgroups (pw->pw_name, gid)", "0")
    forks = '({ pid_t made = fork (); if (made < 0) call_arg_fatal ("fork", "tar"); made; })'
    edits.replace("src/system.c", "xfork ()", forks, 8)


EDITORS: dict[str, Callable[[Edits], None]] = {
    "bash": bash.edit,
    "coreutils": _edit_coreutils,
    "diffutils": _edit_diffutils,
    "findutils": _edit_findutils,
    "gawk": _edit_gawk,
    "tar": _edit_tar,
}


def common_flags() -> list[str]:
    """For all code that is linked with libc/. Its headers come after any of gnulib's."""
    return ["-O2", f"-isystem{HERE / 'libc/include'}", f"-isystem{toolchain.headers()}"]


class Build:
    """A package's edited sources, and the commands that compile them."""

    def __init__(self, name: str, flags: Sequence[str] = ()) -> None:
        self.name, self.flags = name, flags
        planned, edits = packages.planned(name), Edits()
        if name in EDITORS:
            EDITORS[name](edits)
        self.plan = autotools.read_plan(planned)
        self._trees = {"build": planned / "build", "source": sources.unpack(name)}
        self.root = edited(name, self._trees, edits)

    def _moved(self, text: str) -> str:
        for label, tree in self._trees.items():
            text = text.replace(str(tree), str(self.root / label))
        return text

    def flags_of(self, made: str) -> list[str]:
        return [*self.flags, *map(self._moved, self.plan.compiles[made][1]), *common_flags()]

    def compile(self, made: str, *flags: str) -> Path:
        source = Path(self._moved(str(self.plan.compiles[made][0])))
        if source.stem in ("c-stack", "sigsegv", "stackvma"):  # an overflow cannot be caught
            flags = (*flags, "-U__linux__")
        return toolchain.compiler().compile(source, [*flags, *self.flags_of(made), "-w"])

    def objects(self, program: str, skip: Sequence[str] = ()) -> list[Path]:
        wanted = [made for made in self.plan.objects(program) if made not in skip]
        return jobs.each(self.compile, wanted, label=f"compiling {self.name}")


def coreutils() -> dict[str, tuple[list[Path], list[str]]]:
    """Each module's objects and commands."""
    build, dispatcher = Build("coreutils"), "src/coreutils-coreutils.o"
    listed = (build.root / "build/src/coreutils.h").read_text()
    mains = dict(re.findall(r'SINGLE_BINARY_PROGRAM\("(.+)", (\w+)\)', listed))
    del mains["df"]  # no mount has a size to show
    shared = build.objects("src/coreutils", skip=[dispatcher])
    modules = {}
    for name, is_rare in ("coreutils", False), ("coreutils-rare", True):
        has = {command: (main in RARE_COREUTILS) == is_rare for command, main in mains.items()}
        flags = ["-DHAS_df=0", *(f"-DHAS_{mains[c]}={int(there)}" for c, there in has.items())]
        commands = [c.replace("ginstall", "install") for c, there in has.items() if there]
        modules[name] = [build.compile(dispatcher, *flags), *shared], commands
    return modules
