"""The functions that the C half of the runtime calls, by name."""

from . import relays
from .awaiting import call_if_awaited, give_at_once
from .calls import finish_call, raise_call_error
from .command import begin_command, end_command
from .crossing import join, split
from .display import show
from .errors import describe, failed_repr
from .gaps import strftime_in_pieces
from .imports import unload
from .lingering import linger, take_turn
from .loop import run_awaiting
from .main_file import offer_file
from .runs import configure, tidy, translate_cell, wind_down
from .scheduler import after_fork, make_ready, nap, wait
from .startup import seal, start, warm_up_programs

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
