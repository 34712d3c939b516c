"""Runs the core tests under qemu-user: run.py BUILD WHEEL. `make test-aarch64` sets this up.

The C tests are those of the wheel's build folder. The Python tests use the wheel, unpacked, with an
Arm build of CPython. Arguments after those two go to pytest, in place of all the tests here.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "guests"))

from builder import conda  # noqa: E402

PYTEST = "pytest _pytest py.py pluggy* iniconfig packaging pygments pytest_timeout.py"

# Debian's qemu 7.2 keeps memory for each page that was ever reserved, so the programs that make
# thousands of slots take over 10 GB. Others need an Arm build of libcurl.
C_TESTS = "calls formats http_rules locks mounts policy sandbox schema stacks tree value wasi"

# An emulated Python cannot start another.
PYTHON_TESTS = ["gate/test_approvals.py", "sandbox/test_control.py", "-k"]
PYTHON_TESTS.append(
    " and ".join(
        f"not {name}"
        for name in [
            "a_paused_run_resumes_in_another_process",
            "ctrl_c_raises_and_leaves_the_sandbox_usable",
            "exit_with_live_sandboxes_and_runs_on_daemon_threads",
        ]
    )
)


def run_c_tests(build):
    ctest = [Path(sys.executable).with_name("ctest"), "--test-dir", build, "--output-on-failure"]
    chosen = ["-R", f"^test_({C_TESTS.replace(' ', '|')})$", "--no-tests=error"]
    return subprocess.run([*ctest, *chosen, "-j2"]).returncode


def run_python_tests(build, wheel, chosen):
    settings = (build / "toolchain.cmake").read_text()
    emulator = re.search(r'EMULATOR "(.*)"', settings)[1].split(";")
    python = [*emulator, conda.install("aarch64-cpython", "aarch64-zlib") / "bin/python3.14"]
    with tempfile.TemporaryDirectory() as scratch:
        # In the shape of a build folder, as the tests expect. pytest itself is pure Python.
        home, site = Path(scratch), Path(scratch, "python")
        zipfile.ZipFile(wheel).extractall(site)
        (home / "share").symlink_to(site / "ortet/share")
        for name in PYTEST.split():
            for part in Path(sysconfig.get_path("purelib")).glob(name):
                (site / part.name).symlink_to(part)
        env = os.environ | {"ORTET_BUILD": scratch, "PYTHONPATH": str(site)}
        pytest = ["-m", "pytest", "-q", "-p", "pytest_timeout", "-p", "no:cacheprovider"]
        options = {"cwd": ROOT / "tests/python", "env": env}
        return subprocess.run([*python, *pytest, "-m", "not full", *chosen], **options).returncode


if __name__ == "__main__":
    build, wheel, *chosen = sys.argv[1:]
    failed = not chosen and run_c_tests(build)
    sys.exit(run_python_tests(Path(build), wheel, chosen or PYTHON_TESTS) or failed)
