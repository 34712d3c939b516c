"""git, from the lists of files in its Makefile. One module is also its helper programs."""

import re
from pathlib import Path

from builder import jobs, sources, words
from builder.cache import step
from builder.edits import Edit, before, replace

from . import gnu, others
from .edits import edited

PREFIX = "/opt/shell"
PROGRAMS = "libexec/git-core"
TEMPLATES = "share/git-core/templates"

HELPERS = words("git-remote-http git-remote-https git-sh-i18n--envsubst")

COMMANDS = [
    *words("git git-receive-pack git-upload-archive git-upload-pack"),
    *(f"/{PROGRAMS}/{name}" for name in ("git", *HELPERS)),
]

# The others need Perl, a terminal or a browser.
SCRIPTS = words("""filter-branch merge-octopus merge-one-file merge-resolve submodule sh-i18n
    sh-setup""")

MORE_FILES = words("""
    common-main http http-walker compat/mmap compat/fopen compat/qsort_s
    compat/stub/procinfo sha1dc_git sha1dc/sha1 sha1dc/ubc_check sha256/block/sha256
""")

# The rest is compiled for size.
HOT = words("sha1 ubc_check sha256 xdiffi xprepare xutils diff-delta patch-delta")

SWITCHES = words("""
    NO_GETTEXT NO_OPENSSL NO_PTHREADS NO_MMAP NO_EXPAT NO_UNIX_SOCKETS NO_POSIX_GOODIES NO_PERL
    NO_PYTHON HAVE_ALLOCA_H HAVE_PATHS_H HAVE_DEV_TTY HAVE_CLOCK_GETTIME HAVE_CLOCK_MONOTONIC
    HAVE_GETDELIM HAVE_GETRANDOM FREAD_READS_DIRECTORIES USE_NSEC USE_LIBPCRE2 SHA256_BLK SHA1_DC
    SHA1DC_NO_STANDARD_INCLUDES SHA1DC_INIT_SAFE_HASH_DEFAULT=0 CURL_DISABLE_TYPECHECK
""")

PAGER_ENV = "LESS=FRX LV=-c"

TEXTS = {
    "SHA1DC_CUSTOM_INCLUDE_SHA1_C": "git-compat-util.h",
    "SHA1DC_CUSTOM_INCLUDE_UBC_CHECK_C": "git-compat-util.h",
    "GIT_HOST_CPU": "wasm32",
    "GIT_BUILT_FROM_COMMIT": "",
    "GIT_EXEC_PATH": f"{PREFIX}/{PROGRAMS}",
    "DEFAULT_GIT_TEMPLATE_DIR": f"{PREFIX}/{TEMPLATES}",
    "FALLBACK_RUNTIME_PREFIX": PREFIX,
    "BINDIR": "bin",
    **{f"GIT_{kind.upper()}_PATH": f"share/{kind}" for kind in words("html man info locale")},
    "ETC_GITCONFIG": f"{PREFIX}/etc/gitconfig",
    "ETC_GITATTRIBUTES": "/etc/gitattributes",
    "SHELL_PATH": "/bin/sh",
    "PAGER_ENV": PAGER_ENV,
}

ASYNC_CHILD = """\
static struct { struct async *async; int in, out, others[2]; } forked;

static void run_forked(void)
{
	for (int i = 0; i < 2; i++)
		if (forked.others[i] >= 0)
			close(forked.others[i]);
	git_atexit_clear();
	process_is_async = 1;
	exit(!!forked.async->proc(forked.in, forked.out, forked.async->data));
}

"""

ASYNC_FORK = """\
forked = (__typeof__(forked)){
		async, proc_in, proc_out, {need_in ? fdin[1] : -1, need_out ? fdout[0] : -1}};
	async->pid = __fork_to(run_forked);"""

EDITS = [
    Edit(
        "children that only exec",
        "A child must not change its parent's memory. Only remote-ext and remote-fd fork to copy.",
        {
            "run-command.c": [
                replace(f"\t\tset_{kind}_routine(child_{kind}_fn);\n", "")
                for kind in words("die error warn")
            ],
            "transport-helper.c": [replace("= fork();", "= (errno = ENOSYS, -1);", 2)],
        },
    ),
    Edit(
        "a fork that starts at a function",
        "Without threads, git forks to filter a stream.",
        {
            "run-command.c": [
                before("int start_async(struct async *async)\n", ASYNC_CHILD),
                replace("async->pid = fork();", ASYNC_FORK),
            ]
        },
    ),
    Edit(
        "the host's index",
        "A mount shows other owners and inode numbers than the host's git noted, so every file "
        "would be read again. The size and both times, to the nanosecond, still count.",
        {"statinfo.c": [replace("\tif (check_stat) {\n", "\tif (0) {\n")]},
    ),
    Edit(
        "a missing parameter",
        "This release forgot it in the form for systems without Unix sockets.",
        {
            "builtin/credential-cache.c": [
                replace("const char *prefix)\n", "const char *prefix, struct repository *repo)\n")
            ]
        },
    ),
    Edit(
        "packs keep their times",
        "An overlay would copy a whole pack to change its time.",
        {"object-file.c": [replace("if (!freshen_file(e.p->pack_name))", "if (0)")]},
    ),
]


@step
def _generated(out: Path, source: Path) -> None:
    for name, script in ("config", "configlist"), ("hook", "hooklist"), ("command", "cmdlist"):
        command = ["sh", f"generate-{script}.sh", "command-list.txt"]
        (out / f"{name}-list.h").write_text(jobs.run(command, cwd=source, env={"LC_ALL": "C"}))


@step
def _files(out: Path, source: Path) -> None:
    settings = {"DIFF": "diff", "PAGER_ENV": PAGER_ENV, "USE_GETTEXT_SCHEME": "fallthrough"}
    (out / PROGRAMS).mkdir(parents=True)
    for name in SCRIPTS:
        text = (source / f"git-{name}.sh").read_text()
        text = re.sub(r"@@(\w+)@@", lambda found: settings.get(found[1], ""), text)
        (out / PROGRAMS / f"git-{name}").write_text(text)
    for file in source.glob("templates/*--?*"):
        path = out / TEMPLATES / file.name.removeprefix("this--").replace("--", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.read_bytes())


def files() -> Path:
    return _files(sources.unpack("git"))


def listed(variables: str) -> list[str]:
    """The objects that the Makefile always adds to these, without their suffix."""
    makefile = (sources.unpack("git") / "Makefile").read_text()
    return re.findall(rf"(?m)^(?:{'|'.join(words(variables))}) \+= (\S+)\.o$", makefile)


def root() -> Path:
    return edited("git", {"source": sources.unpack("git")}, EDITS) / "source"


def flags() -> list[str]:
    version = sources.version("git")
    texts = TEXTS | {"GIT_VERSION": version, "GIT_USER_AGENT": f"git/{version}"}
    folders = [root(), _generated(sources.unpack("git")), sources.unpack("zlib")]
    folders += [others.pcre2_headers(), sources.unpack("curl") / "include", gnu.regex_headers()]
    return [
        *(f"-I{folder}" for folder in folders),
        *(f"-D{switch}" for switch in SWITCHES),
        *(f'-D{name}="{text}"' for name, text in texts.items()),
    ]


def _compile(names: list[str], *more: str) -> list[Path]:
    tree = root()
    return others.compile_all([tree / f"{name}.c" for name in names], [*flags(), *more], "git")


def library() -> list[Path]:
    """All but the command's own `cmd_main`."""
    names = listed("LIB_OBJS BUILTIN_OBJS XDIFF_OBJS REFTABLE_OBJS") + [*MORE_FILES]
    hot = [name for name in names if Path(name).name in HOT]
    objects = _compile([name for name in names if name not in hot], "-Os") + _compile(hot)
    return [*objects, *others.zlib(), *others.pcre2(), *gnu.regex(), *others.own("no_network")]


def program() -> list[Path]:
    mains = _compile(["git"], "-Os", "-Dcmd_main=git_main")
    mains += _compile(["remote-curl"], "-Os", "-Dcmd_main=remote_curl_main")
    mains += _compile(["sh-i18n--envsubst"], "-Os", "-Dcmd_main=envsubst_main")
    mine = others.own("git_main git_curl", *our_flags())
    return [*library(), *mains, *mine, *others.own("request loopback gate json")]


def our_flags() -> list[str]:
    return [f"-isystem{sources.unpack('curl')}/include"]


def test_tool() -> list[Path]:
    """What git's own tests call."""
    names = ["test-tool", *listed("TEST_BUILTINS_OBJS")]
    # One subcommand needs the framework of the unit tests, so another takes its place.
    files = [f"t/helper/{name}" for name in names if name != "test-example-tap"]
    return [*_compile(files, "-O0", "-Dcmd__example_tap=cmd__date"), *library()]
