"""Compiles the GNU packages. Their children only exec: see libc/include/unistd.h."""

import re
from collections.abc import Sequence
from pathlib import Path

from builder import jobs, sources, words

from . import autotools, bash, gnu_edits, packages, toolchain
from .edits import edited

HERE = Path(__file__).parent

# These get a module of their own. Some hold large tables, and some use exceptions, whose heap
# every start of the others would pay for.
RARE_COREUTILS = words("""
    b2sum base32 basenc cksum csplit dd df dir dircolors factor ginstall kill logname mknod nice
    nohup numfmt pathchk pr ptx sha224sum sha384sum sha512sum shred split stty sum sync timeout
    tsort vdir
""")


EDITS = {
    "bash": bash.EDITS,
    "coreutils": gnu_edits.COREUTILS,
    "diffutils": gnu_edits.DIFFUTILS,
    "findutils": gnu_edits.FINDUTILS,
    "gawk": gnu_edits.GAWK,
    "tar": gnu_edits.TAR,
}


def common_flags() -> list[str]:
    """For all code that is linked with libc/. Its headers come after any of gnulib's."""
    return ["-O2", f"-isystem{HERE / 'libc/include'}", f"-isystem{toolchain.headers()}"]


class Build:
    """A package's edited sources, and the commands that compile them."""

    def __init__(self, name: str, flags: Sequence[str] = ()) -> None:
        self.name, self.flags = name, flags
        planned = packages.planned(name)
        self.plan = autotools.read_plan(planned)
        self._trees = {"build": planned / "build", "source": sources.unpack(name)}
        self.root = edited(name, self._trees, EDITS.get(name, []))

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


def regex_headers() -> Path:
    return Build("gawk").root / "source/support"


def regex() -> list[Path]:
    """musl's regular expressions differ from glibc's, of which gawk has a copy."""
    gawk = Build("gawk")
    return [gawk.compile(made) for made in gawk.plan.compiles if re.search("regex|dynar", made)]


def coreutils() -> dict[str, tuple[list[Path], list[str]]]:
    """Each module's objects and commands."""
    build, dispatcher = Build("coreutils"), "src/coreutils-coreutils.o"
    listed = (build.root / "build/src/coreutils.h").read_text()
    mains = dict(re.findall(r'SINGLE_BINARY_PROGRAM\("(.+)", (\w+)\)', listed))
    shared = build.objects("src/coreutils", skip=[dispatcher])
    modules = {}
    for name, is_rare in ("coreutils", False), ("coreutils-rare", True):
        has = {command: (main in RARE_COREUTILS) == is_rare for command, main in mains.items()}
        flags = [f"-DHAS_{mains[c]}={int(there)}" for c, there in has.items()]
        commands = [c.replace("ginstall", "install") for c, there in has.items() if there]
        modules[name] = [build.compile(dispatcher, *flags), *shared], commands
    return modules
