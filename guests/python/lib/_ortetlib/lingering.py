"""The resident's threads go on during the runs of other languages, and the host's requests."""

import _ortet

from . import runs, scheduler


def linger() -> None:
    _ortet.linger(scheduler.has_work())


def take_turn() -> None:
    """The host's signal that the turn must end counts as news."""
    try:
        while not _ortet.linger(True) and scheduler.threads:
            scheduler.wait(children=True)
    finally:
        scheduler.release_stacks(has_failed=False)
        runs.tidy()
