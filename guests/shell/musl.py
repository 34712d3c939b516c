"""The C library: musl, over the system calls in libc/."""

import functools
from fnmatch import fnmatch
from pathlib import Path

from builder import edits, sources, words
from builder.cache import step
from builder.edits import Edit, after, before, replace

from . import toolchain

HERE = Path(__file__).parent

# Patterns under src/. A later "!pattern" takes files out again, as unused or replaced by libc/.
FILES = words("""
    conf/* ctype/* dirent/* env/* errno/* exit/* fcntl/* fenv/fe[gs]etround* fenv/fenv* fenv/__flt*
    internal/* locale/* multibyte/* passwd/* prng/rand.c prng/random.c process/* regex/*
    search/hsearch.c
    search/tsearch.c search/tfind.c search/tdelete.c search/tdestroy.c select/* signal/* stat/*
    stdio/* stdlib/* string/* temp/* termios/* time/* unistd/* legacy/err.c legacy/euid*
    legacy/futimes.c legacy/lutimes.c legacy/getdtable* legacy/getpage* legacy/utmpx.c
    legacy/ulimit.c legacy/getpass.c linux/getrandom.c linux/sysinfo.c linux/utimes.c
    linux/wait[34].c linux/setgroups.c linux/sethostname.c linux/settimeofday.c linux/flock.c
    linux/splice.c mman/mmap.c mman/mremap.c malloc/reallocarray.c misc/basename.c misc/dirname.c
    misc/ffs* misc/get* misc/ioctl.c misc/mntent.c misc/realpath.c misc/set* misc/syscall.c
    misc/uname.c misc/issetugid.c sched/affinity.c sched/sched_yield.c sched/sched_cpucount.c
    network/[hn]to[hn][ls].c thread/__lock.c thread/__syscall_cp.c thread/__wait.c
    thread/pthread_self.c thread/pthread_setcancelstate.c thread/pthread_sigmask.c
    thread/pthread_testcancel.c thread/pthread_cleanup_push.c thread/pthread_once.c
    thread/pthread_equal.c math/*[!fl].c math/ceil.c math/modf.c math/erf.c math/__math_*
    math/__fpclassify* math/__signbit* math/copysign* math/fabs* math/fmodl.c math/frexp*
    math/scalbn* math/ldexp* math/floorl.c math/ceill.c math/roundl.c math/truncl.c math/nextafter*
    math/nexttoward* math/modfl.c
    !env/__init_tls.c !env/__libc_start_main.c !env/__reset_tls.c !env/__stack_chk_fail.c
    !dirent/readdir.c !exit/exit.c !internal/vdso.c !internal/version.c !internal/emulate_wait4.c
    !locale/cat* !locale/*gettext* !locale/*textdomain* !passwd/*sp* !passwd/nscd*
    !process/*[fF]ork.c !process/posix_spawn.c !signal/*jmp* !signal/restore.c !stat/fstatat.c
    !stdio/*w*printf.c !stdio/*wscanf.c !string/mem[cs][hpe][ryt].c !string/memmove.c
    !string/memcmp.c !string/memrchr.c !string/strlen.c !time/timer_* !time/__map_file.c
    !time/getdate.c
""")

# musl's words for an error, and glibc's.
MESSAGES = {
    "No error information": "Success",
    "Illegal byte sequence": "Invalid or incomplete multibyte or wide character",
    "Domain error": "Numerical argument out of domain",
    "Result not representable": "Numerical result out of range",
    "Not a tty": "Inappropriate ioctl for device",
    "Value too large for data type": "Value too large for defined data type",
    "Out of memory": "Cannot allocate memory",
    "Resource busy": "Device or resource busy",
    "Invalid seek": "Illegal seek",
    "Cross-device link": "Invalid cross-device link",
    "I/O error": "Input/output error",
    "Symbolic link loop": "Too many levels of symbolic links",
    "Filename too long": "File name too long",
    "No file descriptors available": "Too many open files",
    "No child process": "No child processes",
    "Not supported": "Operation not supported",
    "Quota exceeded": "Disk quota exceeded",
}

MORE_CONVERSIONS = """\
	case 'k':
		def_pad = '_';
		val = tm->tm_hour;
		goto number;
	case 'P':
		*l = 2;
		return tm->tm_hour >= 12 ? "pm" : "am";
	case 'l':
		def_pad = '_';
	case 'I':
"""

FILE_FIRST = '\tposix_form &= i != 7 || !strstr("EST5EDT CST6CDT MST7MDT PST8PDT", s);\n'
US_RULES = '\tif (dst_name[0] && !*s) s = ",M3.2.0,M11.1.0";\n'
KNOWN_LOCALES = """\
	if (!strncmp(val, "C.", 2) && (!strcasecmp(val+2, "utf8") || !strcasecmp(val+2, "utf-8")))
		val = "C.UTF-8";
	else if (strcmp(val, "C") && strcmp(val, "POSIX"))
		return LOC_MAP_FAILED;
"""

EDITS = [
    Edit(
        "buffered stdout",
        "It is never a terminal. musl would send the first line early, before it finds that out.",
        {
            "stdio/stdout.c": [
                replace(".lbf = '\\n'", ".lbf = EOF"),
                replace("__stdout_write", "__stdio_write"),
            ]
        },
    ),
    Edit(
        "glibc's messages",
        "Scripts compare messages with those of the usual Linux, which has glibc.",
        {
            "errno/__strerror.h": [
                replace(f'"{old}"', f'"{new}"') for old, new in MESSAGES.items()
            ],
            "string/strsignal.c": [replace("Arithmetic exception", "Floating point exception")],
        },
    ),
    Edit(
        "more of strftime",
        "glibc has more conversions, and a flag for capitals.",
        {
            "time/strftime.c": [
                replace("\tcase 'I':\n", MORE_CONVERSIONS),
                replace("\t\tpad = 0;\n", "\t\tpad = 0;\n\t\tint capitals = *f == '^' && f++;\n"),
                replace(
                    "\t\tl += k;\n",
                    "\t\tfor (; k--; l++) s[l] -= capitals && s[l]-'a' < 26U ? 32 : 0;\n",
                ),
            ]
        },
    ),
    Edit(
        "time zones",
        "As in glibc, a name such as EST5EDT means its file, and summer time without dates "
        "the US's.",
        {
            "time/__tz.c": [
                before("\t/* Non-suid can", FILE_FIRST),
                before("\tif (*s == ',') s++, getrule(&s, r0);", US_RULES),
            ]
        },
    ),
    Edit(
        "two locales",
        "As in glibc, no setting means C, and a locale that is not installed is refused. musl "
        "would take any name for C.UTF-8.",
        {
            "locale/locale_map.c": [
                replace('(val = "C.UTF-8");', '(val = "C");'),
                after("#include <string.h>\n", "#include <strings.h>\n"),
                before("\t/* Limit name length", KNOWN_LOCALES),
            ]
        },
    ),
    Edit(
        "short cuts",
        "libc/ tries a quicker way first.",
        {
            "stdlib/qsort.c": [
                replace("void __qsort_r(", "void __sort_in_place("),
                replace("weak_alias(__qsort_r, qsort_r);", ""),
            ],
            "math/fmod.c": [replace("\ndouble fmod(", "\ndouble __general_fmod(")],
            "stdlib/strtod.c": [replace("\ndouble strtod(", "\ndouble __exact_strtod(")],
        },
    ),
]


@step
def _edited(out: Path, musl: Path) -> None:
    (out / "strerror.c").write_text((musl / "src/errno/strerror.c").read_text())
    for name in edits.files(EDITS):
        text = edits.apply(EDITS, name, (musl / "src" / name).read_text())
        (out / Path(name).name).write_text(text)


def _chosen(name: str) -> bool:
    matches = [pattern for pattern in FILES if fnmatch(name, pattern.lstrip("!"))]
    return bool(matches) and not matches[-1].startswith("!")


def internal_flags(musl: Path, headers: Path) -> list[str]:
    folders = [HERE / "libc/arch", musl / "arch/generic", musl / "src/include"]
    folders += [musl / "src/internal", headers]
    return ["-O2", "-ffreestanding", "-D_XOPEN_SOURCE=700", *(f"-I{f}" for f in folders)]


@step
def _musl(
    out: Path, cc: toolchain.Clang, musl: Path, edited: Path, headers: Path, arch: Path
) -> None:
    files = [
        edited / file.name if (edited / file.name).exists() else file
        for file in musl.glob("src/*/*.c")
        if _chosen(f"{file.parent.name}/{file.name}")
    ]
    flags = [*internal_flags(musl, headers), "-std=c99", "-w", f"-I{musl}/src/time"]
    cc.archive(out / "musl.a", cc.compile_all(files, flags, label="compiling musl"))


def archive() -> Path:
    cc, musl, headers = toolchain.compiler(), sources.unpack("musl"), toolchain.headers()
    return _musl(cc, musl, _edited(musl), headers, HERE / "libc/arch") / "musl.a"


def layer_flags() -> list[str]:
    musl, dlmalloc = sources.unpack("musl"), sources.unpack("wasi-libc") / "dlmalloc/src"
    # musl's own headers would draw warnings.
    flags = [f.replace("-I", "-isystem", 1) for f in internal_flags(musl, toolchain.headers())]
    flags += [f"-isystem{folder}" for folder in (musl / "src", dlmalloc)]
    return [*flags, "-std=gnu11", "-D_GNU_SOURCE"]


@functools.cache
def system_layer() -> list[Path]:
    """The objects of libc/."""
    flags = [*layer_flags(), "-Wall", "-Wextra", "-Werror"]

    def flags_of(file: Path) -> list[str]:
        return [*flags, "-mbulk-memory", "-mbulk-memory-opt"] if file.stem == "strings" else flags

    return toolchain.compiler().compile_all(HERE.glob("libc/*.c"), flags_of)
