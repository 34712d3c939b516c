"""Runs the test suites that come with the shell pack's sources, inside Ortet.

`make upstream-shell` runs this. Each test gets a fork of its own. The run fails if a test
fails that shell_known_failures.txt does not list. Tests written in Perl are left out.
"""

import argparse
import functools
import importlib
import re
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import ortet

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "guests"))
sources = importlib.import_module("builder.sources")
recipe = importlib.import_module("shell.recipe")

SKIPPED = 77
LIMITS = ortet.Limits(timeout=120, memory=1 << 30, disk=1 << 30, processes=512, output=8 << 20)
HELPERS = {
    "bash": ["support/recho.c", "support/zecho.c", "support/xcase.c", "support/printenv.c"],
    "grep": ["tests/get-mb-cur-max.c"],
    "sed": ["testsuite/test-mbrtowc.c"],
    "coreutils": ["src/getlimits.c"],
}
# The object whose flags serve each package's helpers, and the program that has what they need.
MODELS = {
    "bash": ("shell.o", None),
    "grep": ("src/grep.o", "lib/libgreputils.a"),
    "sed": ("sed/sed-sed.o", "lib/libsed.a"),
    "coreutils": ("src/coreutils-coreutils.o", "lib/libcoreutils.a"),
}


def helper_programs():
    programs = {}
    for package, files in HELPERS.items():
        build, (model, library) = recipe.gnu.Build(package), MODELS[package]
        flags = [*build.flags_of(model), "-w", "-std=gnu89" if package == "bash" else "-std=gnu17"]
        needed = build.objects(library) if library else []
        needed += build.objects("src/libver.a") if package == "coreutils" else []
        for file in files:
            made = recipe.toolchain.compiler().compile(build.root / "source" / file, flags)
            name = Path(file).stem.replace("printenv", "bash-printenv")
            programs[name] = recipe.Program([made, *needed], [name])
    test_tool = recipe.git.test_tool()
    return programs | {"test-tool": recipe.Program(test_tool, ["test-tool"], 4 * recipe.MEBIBYTE)}


@functools.cache
def runtime():
    """The shell pack, with the programs that the suites build for themselves."""
    return ortet.Runtime(guests=[recipe.build(helper_programs)])


def with_our_locale(text):
    """The suites name en_US.UTF-8 and the like where they need any locale with UTF-8."""
    return re.sub(rb"\b[a-z]{2}_[A-Z]{2}\.(?i:utf-?8)\b", b"C.UTF-8", text)


def prepared(tree, patterns, setup=":", **more):
    """A snapshot with these files of the tree in its working directory."""
    files = [file for pattern in patterns.split() for file in tree.glob(pattern) if file.is_file()]
    contents = {str(file.relative_to(tree)): with_our_locale(file.read_bytes()) for file in files}
    with ortet.Sandbox(runtime=runtime(), files=contents | more, limits=LIMITS) as box:
        scripts = [str(file.relative_to(tree)) for file in files if file.stat().st_mode & 0o100]
        box.shell(f"chmod +x . {shlex.join(scripts)}; {setup}").check()
        return box.snapshot()


def config_header(package):
    return next(recipe.gnu.packages.planned(package).glob("build/**/config.h")).read_bytes()


def bash_suite():
    tree, built = sources.unpack("bash"), recipe.gnu.packages.planned("bash") / "build"
    setup = """
        ln -s /bin/bash-printenv tests/printenv; cd tests
        export PATH=.:$PATH THIS_SH=/bin/bash BASH_TSTOUT=/tmp/out TMPDIR=/tmp BUILD_DIR=~
    """
    generated = {name: (built / name).read_bytes() for name in ("config.h", "version.h")}
    names = sorted(file.name for file in tree.glob("tests/run-*"))
    tests = {name: f"sh {name}" for name in names if name[4:] not in ("all", "minimal", "gprof")}
    return prepared(tree, "tests/**/* y.tab.c", setup, **generated), tests


def jq_suite():
    tree = recipe.others.jq_tree()
    names = [file.name for file in sorted(tree.glob("tests/*test")) if "." not in file.name]
    tests = {name: f"JQ=/bin/jq sh tests/{name}" for name in names}
    return prepared(tree, "tests/**/*", "export NO_VALGRIND=1"), tests


def gnulib_suite(package, patterns, folder, names, programs):
    setup = f"""
        export VERSION={sources.version(package)} LC_ALL=C LOCALE_FR=none LOCALE_FR_UTF8=none
        export LOCALE_JA=none AWK=awk EGREP='grep -E' PERL=false CC=false SHELL=/bin/sh TMPDIR=/tmp
        export PCRE_WORKS=1 abs_top_builddir=~ abs_top_srcdir=~ top_srcdir=~
        export built_programs={shlex.quote(programs)} host_triplet=wasm32-unknown-linux-musl fail=0
        export PACKAGE_VERSION=$VERSION PACKAGE_BUGREPORT=bug-{package}@gnu.org
        export CONFIG_HEADER=~/config.h
        ln -s /bin {"sed" if package == "sed" else "src"}
        cd {folder}; export srcdir=. abs_srcdir=$PWD
    """
    start = prepared(
        sources.unpack(package), patterns, setup, **{"config.h": config_header(package)}
    )
    return start, {name: f"sh ./{name} 9>&2" for name in names}


def listed_tests(makefile, variable):
    """The words of each assignment to the variable."""
    text = makefile.read_text().replace("\\\n", " ")
    return " ".join(re.findall(rf"(?m)^{variable} \+?=(.*)", text)).split()


def sed_suite():
    names = listed_tests(sources.unpack("sed") / "testsuite/local.mk", "T")
    return gnulib_suite(
        "sed", "testsuite/* init.cfg", ".", [n for n in names if n.endswith(".sh")], "sed"
    )


def grep_suite():
    names = listed_tests(sources.unpack("grep") / "tests/Makefile.am", "TESTS")
    names = [name for name in names if not name.endswith(".pl")]
    return gnulib_suite("grep", "tests/*", "tests", names, "grep")


def coreutils_suite():
    makefile = sources.unpack("coreutils") / "tests/local.mk"
    names = [name for name in listed_tests(makefile, "all_tests") if name.endswith(".sh")]
    programs = " ".join(name for _, names in recipe.gnu.coreutils().values() for name in names)
    programs = programs.replace("install", "ginstall")
    start, tests = gnulib_suite("coreutils", "tests/**/* init.cfg", ".", names, programs)
    with start.fork() as box:
        box.shell("""
            rm src; mkdir src; cp /bin/* src; chmod u+w src/*
            printf '#!/bin/bash\\nexec install "$@"' > src/ginstall; chmod +x src/ginstall
        """).check()
        return box.snapshot(), tests


def gawk_suite():
    tree, built = sources.unpack("gawk"), recipe.gnu.packages.planned("gawk") / "build"
    groups = "BASIC_TESTS", "UNIX_TESTS", "GAWK_EXT_TESTS", "LOCALE_CHARSET_TESTS"
    names = [name for group in groups for name in listed_tests(tree / "test/Makefile.am", group)]
    make = ["make", "-nsB", "--assume-old=Makefile", "--assume-old=Maketests", "srcdir=."]
    make += ["top_srcdir=..", "abs_srcdir=/home/user/test", "abs_builddir=/home/user/test"]
    make += ["abs_top_builddir=/home/user", "SHELL=/bin/sh"]

    def script(name):
        """Each line of the recipe in a shell of its own. A test that passes removes its output."""
        done = subprocess.run([*make, name], cwd=built / "test", capture_output=True, check=True)
        lines = re.split(r"(?<!\\)\n", with_our_locale(done.stdout).decode("utf-8", "replace"))
        steps = "".join(f"sh -c {shlex.quote(line)}\n" for line in lines if line)
        return f"{steps}! ls _{name}* 2>/dev/null || {{ diff {name}.ok _{name}; false; }}"

    setup = "ln -s /bin/gawk gawk; cd test; unset LANG; cp Makefile.in Makefile"
    start = prepared(tree, "test/**/* awklib/**/*", setup)
    return start, {name: functools.partial(script, name) for name in names}


# All of git's tests would take hours. These cover the commands that agents use most.
GIT_SAMPLE = """
    t0001 t0008 t1400 t1500 t2020 t3200 t3400 t3403 t3420 t3501 t3600 t3700 t3903 t4001 t4015 t4108
    t4150 t4202 t5510 t5520 t6402 t7001 t7060 t7102 t7501 t7508 t7600 t7810 t8003
"""


def git_suite():
    tree = sources.unpack("git-tests")
    options = "SHELL_PATH=/bin/sh TEST_SHELL_PATH=/bin/sh PERL_PATH=false DIFF=diff USE_LIBPCRE2=1"
    options += "".join(
        f" NO_{part}=1" for part in "PERL PYTHON GETTEXT PTHREADS UNIX_SOCKETS".split()
    )
    setup = f"""
        mkdir templates t/helper; ln -s /opt/shell/{recipe.git.TEMPLATES} templates/blt
        ln -s /bin/test-tool t/helper; ln -s /bin/git .; cd t
        export GIT_TEST_INSTALLED=/bin GIT_TEST_CHAIN_LINT=0 GIT_TEST_EXT_CHAIN_LINT=0
    """
    names = [next(tree.glob(f"t/{number}-*.sh")).name for number in GIT_SAMPLE.split()]
    helpers = "t/[a-su-z]* t/test-* t/lib-*/**/* t/oid-info/* t/README COPYING "
    own = " ".join(f"t/{number}-* t/{number}/**/*" for number in GIT_SAMPLE.split())
    start = prepared(tree, helpers + own, setup, **{"GIT-BUILD-OPTIONS": options})
    return start, {name: f"sh ./{name}" for name in names}


SUITES = {
    "bash": bash_suite,
    "jq": jq_suite,
    "sed": sed_suite,
    "grep": grep_suite,
    "gawk": gawk_suite,
    "coreutils": coreutils_suite,
    "git": git_suite,
}


def known_failures():
    lines = (HERE / "shell_known_failures.txt").read_text().splitlines()
    return {name for line in lines if not line.startswith("#") for name in line.split()}


def run_suite(suite, patterns=("*",), timeout=None):
    """Yields the full name, the verdict and the output of each test that a pattern matches."""
    start, tests = SUITES[suite]()

    def run(name):
        with start.fork() as box:
            code = tests[name]() if callable(tests[name]) else tests[name]
            result = box.shell(code, timeout=timeout)
        verdict = {0: "passed", SKIPPED: "skipped"}.get(result.exit_code, "failed")
        return f"{suite}:{name}", verdict, f"{result.stdout}{result.stderr}{result.error or ''}"

    with ThreadPoolExecutor(4) as pool:  # many tests sleep
        yield from pool.map(run, [n for n in tests if any(fnmatch(n, p) for p in patterns)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", metavar="SUITE[:PATTERN,...]", default=list(SUITES))
    parser.add_argument("--logs", type=Path, help="a folder for the output of tests that fail")
    parser.add_argument("--timeout", type=float, help="seconds for each test")
    options = parser.parse_args()
    known, surprises = known_failures(), 0
    for suite, _, patterns in (each.partition(":") for each in options.tests):
        counts = Counter()
        for name, verdict, output in run_suite(
            suite, (patterns or "*").split(","), options.timeout
        ):
            counts[verdict] += 1
            if (verdict == "failed") != (name in known):
                print(
                    f"{name} {verdict}{', but is listed as failing' * (name in known)}", flush=True
                )
                surprises += verdict == "failed"
            if verdict != "passed" and options.logs:
                options.logs.mkdir(parents=True, exist_ok=True)
                (options.logs / f"{name.replace('/', '_')}.{verdict}").write_text(output)
        print(f"{suite}: " + ", ".join(f"{n} {v}" for v, n in counts.most_common()), flush=True)
    sys.exit(surprises > 0)


if __name__ == "__main__":
    main()
