"""The Python half of the guest's runtime. Tracebacks leave out the frames of this package."""

import sys

# What any Python has loaded before it runs a program.
MODULES_AT_LAUNCH = frozenset(sys.modules)

from . import imports  # noqa: E402
from .process import forking  # noqa: E402
from .system import errnos  # noqa: E402

# First of all, as they change the standard modules that the rest of this package imports.
errnos.install()
imports.install()
forking.install()

from .concurrency import signals, threads  # noqa: E402
from .system import machine, polling  # noqa: E402

threads.install()
polling.install()
signals.install()
machine.install()
