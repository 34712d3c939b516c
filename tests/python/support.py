"""Places and helpers that the tests share."""

import functools
import os
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(__file__).resolve().parent / "data"
BUILD = Path(os.environ.get("ORTET_BUILD", ROOT / "build"))
GUESTS = BUILD / "share/ortet/guests"

# Every pack that has a recipe, whether it is built or not: a missing one fails its tests.
# scipy's are in tests/release.
PACKS = sorted({recipe.parent.name for recipe in ROOT.glob("guests/*/recipe.py")} - {"scipy"})
# `make test` does not build these.
LATER_PACKS = set(PACKS) - {"js", "python"}

ENDLESS = {"python": "while True: pass", "js": "for (;;) {}"}
SLEEP = {
    "python": "import time; time.sleep(3600)",
    "js": "await new Promise(wake => setTimeout(wake, 3600e3))",
}
PRINT = {"python": "print({!r})", "js": "console.log({!r});"}

# Seconds for what should happen at once. Only a failing test waits this long.
PATIENCE = 120

# A shell's `&` and nohup ignore these. Child processes would inherit that, and never see them.
for number, usual in (
    (signal.SIGINT, signal.default_int_handler),
    (signal.SIGQUIT, signal.SIG_DFL),
    (signal.SIGHUP, signal.SIG_DFL),
):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, usual)


def after_printing(text, code, language="python"):
    return f"{PRINT[language].format(text)}\n{code}"


@functools.cache
def runtime_for(pack):
    """A runtime in which this pack, or the guest in this folder, serves its language."""
    import ortet

    folder = GUESTS / pack
    assert (folder / "guest.json").is_file(), (
        f"there is no guest in {folder}; run `make test-build`"
    )
    return ortet.Runtime(guests=[folder])


def run_host(script, *args, python=sys.executable, **options):
    """Runs a host program in a process of its own, which must end well. Returns its output."""
    return run([python, "-c", textwrap.dedent(script), *args], **options)


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


class Background(threading.Thread):
    """A run on another thread. The guest is under way once the constructor returns."""

    def __init__(self, box, code, language="python"):
        super().__init__(daemon=True)
        self._call = functools.partial(box.run, after_printing("go", code, language), language)
        self._under_way = threading.Event()
        self.start()
        assert self._under_way.wait(PATIENCE)

    def run(self):
        self._result = self._call(timeout=3 * PATIENCE, on_output=self._note_output)

    def _note_output(self, stream, text):
        if text.endswith("\n"):
            self._under_way.set()

    def result(self):
        self.join(PATIENCE)
        assert not self.is_alive()
        return self._result
