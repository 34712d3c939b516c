"""The record of the public interface, which docs/compatibility.md describes.

Each part has a module whose `entries()` reads the build, and a file of `name: description` lines.
"""

import importlib
import re
from pathlib import Path

HERE = Path(__file__).parent


def built(part):
    return dict(importlib.import_module(f"{__name__}.{part}").entries())


def recorded(part):
    lines = (HERE / f"{part}.txt").read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines)


def _still_holds(was, now):
    """What was required may become optional. A struct that can grow may end later."""
    if was.endswith(", required"):
        return now.startswith(was.removesuffix("required"))
    if was.endswith("may grow") and now.endswith("may grow"):
        return _number(now) >= _number(was)
    return now == was


def _number(description):
    return int(re.search(r"\d+", description)[0])


def _harm_of_adding(name, description, record):
    owner = record.get(re.split(r"[.( ](?=[^.( ]*$)", name)[0])
    if owner and description.endswith(", required"):
        return "is new and required"
    if owner and description.startswith("offset") and _number(description) < _number(owner):
        # Even in what was padding, where older programs leave anything.
        return f"is new at {description}, inside the {_number(owner)} bytes that the struct had"
    return None


def breaks(record, now):
    """The differences that can stop a program written against the record, by name."""
    found = {name: f"{name} is gone" for name in record if name not in now}
    for name, description in now.items():
        if name not in record:
            if harm := _harm_of_adding(name, description, record):
                found[name] = f"{name} {harm}"
        elif not _still_holds(record[name], description):
            found[name] = f"{name} was `{record[name]}`, and is now `{description}`"
    return found


def _report(heading, lines):
    return "\n  ".join([heading, *lines]) if lines else ""


def report_of_breaks(lines):
    heading = (
        "This can break programs. Undo it, or, if users gain by it, name it with its upgrade step\n"
        'under "Changes that may need action" in CHANGELOG.md and run `make interface`:'
    )
    return _report(heading, lines)


def report(record, now):
    """What a developer must do about the differences; empty if there are none."""
    new = [f"{name}: {now[name]}" for name in now if record.get(name) != now[name]]
    heading = "The public interface has grown. To record this, run `make interface`:"
    return report_of_breaks(breaks(record, now).values()) or _report(heading, new)


def check(part):
    __tracebackhide__ = True
    if text := report(recorded(part), built(part)):
        raise AssertionError(text)
