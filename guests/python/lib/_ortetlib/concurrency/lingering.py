"""The resident's threads and servers go on during other languages' runs and the host's requests."""

import _ortet

from .. import runs
from . import loop, scheduler


def linger() -> None:
    _ortet.linger(scheduler.has_work() or loop.is_serving())


def take_turn() -> None:
    """The host's signal that the turn must end counts as news."""
    try:
        while not _ortet.linger(True) and (scheduler.threads or loop.is_serving()):
            loop.serve_once() if loop.is_serving() else scheduler.wait(children=True)
    finally:
        scheduler.release_stacks(has_failed=False)
        runs.tidy()
