"""The functions that the C half of the runtime calls, by name."""

from .command import begin_command, end_command
from .concurrency import relays
from .concurrency.awaiting import call_if_awaited, give_at_once
from .concurrency.lingering import linger, take_turn
from .concurrency.loop import run_awaiting
from .concurrency.scheduler import after_fork, make_ready, nap, wait
from .crossing import join, split
from .display import show
from .errors import describe, failed_repr
from .host.calls import finish_call, raise_call_error
from .imports import unload
from .main_file import offer_file
from .runs import configure, tidy, translate_cell, wind_down
from .startup import seal, start, warm_up_programs
from .system.gaps import strftime_in_pieces

__all__ = [
    "after_fork",
    "begin_command",
    "call_if_awaited",
    "configure",
    "describe",
    "end_command",
    "failed_repr",
    "finish_call",
    "give_at_once",
    "join",
    "linger",
    "make_ready",
    "nap",
    "offer_file",
    "raise_call_error",
    "relays",
    "run_awaiting",
    "seal",
    "show",
    "split",
    "start",
    "strftime_in_pieces",
    "take_turn",
    "tidy",
    "translate_cell",
    "unload",
    "wait",
    "warm_up_programs",
    "wind_down",
]
