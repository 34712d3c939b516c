"""`python -m ortet` is the `ortet` program, for where the scripts folder is not on PATH."""

import os
import signal
import sys

_package = os.path.dirname(__file__)
_program = os.path.join(_package, "bin", "ortet")
if not os.path.exists(_program):  # A build folder has bin/ortet beside python/ortet.
    _program = os.path.join(_package, os.pardir, os.pardir, "bin", "ortet")

signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on.
os.environ.setdefault("ORTET_PYTHON", sys.executable)
os.execv(_program, [_program, *sys.argv[1:]])
