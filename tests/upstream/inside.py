"""The half of run.py that lives in the sandbox.

It reports each test as it starts and as it ends, so that a trap loses no earlier result.
"""

import importlib
import json
import os
import random
import re
import sys
import traceback
import unittest
import warnings

ROOT = "/tmp/suite"
MARK = "\x1eupstream "
CHANNEL = os.dup(1)  # tests redirect descriptor 1


def report(outcome, test, cause=""):
    os.write(CHANNEL, f"\n{MARK}{json.dumps([outcome, test[:300], cause[:300]])}\n".encode())


def describe(error):
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if ".py" in frame.filename
    ]
    own = [
        f
        for f in frames
        if not any(s in f.filename for s in ("/unittest/", "/_pytest/", "testing"))
    ]
    place = "".join(f" ({f.filename.rpartition('/')[2]}:{f.lineno})" for f in own[-1:])
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}{place}"


def choose(tests, seed, most, skip):
    """At most `most` of a file's tests, in their order, without the first `skip` of those."""
    if most and len(tests) > most:
        tests = [tests[i] for i in sorted(random.Random(seed).sample(range(len(tests)), most))]
    return tests[skip:]


def prepare(suite, packages):
    """Lets the installed packages find their tests, which lie in a tree of the same shape."""
    sys.path += [f"{ROOT}/tools", ROOT]
    sys.dont_write_bytecode = True
    sys.platform = "wasi"  # by this name the suites skip what needs a native machine
    os.environ.update(HOME="/home/user", PY_IGNORE_IMPORTMISMATCH="1")
    if suite == "cpython":
        sys.path.remove("/opt/packages")  # it is only for other processes
        importlib.import_module("test.support").use_resources = []
        return
    if suite == "pydantic-core":
        sys.platform = "emscripten"  # what its wheel is built for
    for package in packages:
        importlib.import_module(package).__path__.append(f"{ROOT}/{package.replace('.', '/')}")
    # Forks then find pytest and its plugins imported.
    run_pytest(f"{'tests' if suite == 'pydantic-core' else suite}/conftest.py", 0, 0, 0)


def run_pytest(file, seed, most, skip):
    import pytest

    class Reporter:
        def pytest_exception_interact(self, node, call):
            if call.when == "collect":
                report(
                    "failed",
                    node.nodeid,
                    describe(call.excinfo.value.__cause__ or call.excinfo.value),
                )

        @pytest.hookimpl(trylast=True)
        def pytest_collection_modifyitems(self, items):
            items[:] = choose(items, seed, most, skip)

        def pytest_runtest_logstart(self, nodeid):
            self.outcome, self.cause = "passed", ""
            report("started", nodeid)

        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_makereport(self, call):
            made = yield
            if not made.passed and self.outcome == "passed":
                self.outcome = made.outcome
                if made.failed:
                    self.cause = (
                        describe(call.excinfo.value) if call.excinfo else str(made.longrepr)
                    )
            return made

        def pytest_runtest_logfinish(self, nodeid):
            report(self.outcome, nodeid, self.cause)

    options = ["-q", "--capture=sys", "--assert=plain", "--tb=no", "--disable-warnings"]
    options += ["-pno:cacheprovider", "-pno:faulthandler", "-oaddopts=", "--basetemp=/tmp/pytest"]
    options += ["-m", "not slow and not network and not db and not clipboard and not single_cpu"]
    if file.startswith("pandas/"):
        options.append("--no-strict-data-files")  # its sdist leaves them out
    if file.startswith("tests/"):  # its settings are for plugins that are not here
        options += [f"-Wignore::pytest.Pytest{kind}Warning" for kind in ("Config", "UnknownMark")]
        options.remove("--assert=plain")  # some expect the messages that pytest writes
    try:
        status = pytest.main([*options, f"{ROOT}/{file}"], plugins=[Reporter()])
    except pytest.skip.Exception:  # from a conftest.py that needs an optional library
        report("skipped", file)
        return
    if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
        raise RuntimeError(f"pytest ended with {status!r}")


class Result(unittest.TestResult):
    running = False

    def startTest(self, test):
        self.running, self.outcome, self.cause = True, "passed", ""
        report("started", test.id())

    def stopTest(self, test):
        self.running = False
        if not isinstance(sys.exception(), KeyboardInterrupt):  # else run.py names the stop
            report(self.outcome, test.id(), self.cause)

    def addError(self, test, error):
        if not self.running:  # the set-up of a class or a module
            report("failed", test.id(), describe(error[1]))
        elif self.outcome != "failed":
            self.outcome, self.cause = "failed", describe(error[1])

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(test, error)

    def addSkip(self, test, reason):
        if self.running and self.outcome == "passed":
            self.outcome = "skipped"

    addExpectedFailure = addSkip

    def addUnexpectedSuccess(self, test):
        self.outcome, self.cause = "failed", "unexpected success"


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


# test.support takes this system for one without sockets or threads, and would skip these.
OF_SOCKETS = re.compile(r"test/test_(socket|socketserver|select|selectors|poll|httpservers)\.py")


def allow_sockets(file):
    from test import support
    from test.support import socket_helper

    allow_threads()
    socket_helper.has_gethostname = True
    if file == "test/test_socketserver.py":  # it asks for the network, and uses only localhost
        support.use_resources = ["network"]


OF_THREADS = re.compile(
    r"test/test_(thread(ing|ing_local|signals|edtempfile)?|signal|resource|queue|sched)\.py"
)
OF_PROCESSES = re.compile(
    r"test/test_(os|posix|fork1|wait[34]|subprocess|multiprocessing.*|concurrent.*)\.py"
)


def allow_threads():
    from test import support
    from test.support import threading_helper

    sys.platform, support.is_wasi = "linux", False
    support.has_subprocess_support = support.has_fork_support = support.has_socket_support = True
    threading_helper.can_start_thread = True


def run_unittest(file, seed, most, skip):
    name = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    warnings.simplefilter("default")
    if OF_SOCKETS.fullmatch(file) or file.startswith("test/test_asyncio/test_"):
        allow_sockets(file)
    if OF_THREADS.fullmatch(file) or OF_PROCESSES.fullmatch(file):
        allow_threads()
    if name != "test.test_ctypes" and not OF_PROCESSES.fullmatch(file):
        sys.modules["ctypes"] = None  # the others want it for calling CPython's C functions
    try:
        found = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(name))
    except unittest.SkipTest:
        report("skipped", name)
    except Exception as error:
        report("failed", name, describe(error))
    else:
        unittest.TestSuite(choose(list(flatten(found)), seed, most, skip)).run(Result())


def run(file, seed, most, skip):
    (run_unittest if file.startswith("test/") else run_pytest)(file, seed, most, skip)
