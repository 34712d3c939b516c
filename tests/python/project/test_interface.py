"""The public interface is the recorded one. tests/extras has the parts that need extras."""

import interface
import pytest
from command_line import cli
from interface import c, promises, python
from support import BUILD, run


@pytest.mark.parametrize("part", ["c", "python", "cli"])
def test_the_interface_is_as_recorded(part):
    interface.check(part)


def test_the_library_exports_the_recorded_functions_and_nothing_else():
    symbols = run(["nm", "--dynamic", "--defined-only", BUILD / "lib/libortet.so"]).splitlines()
    functions = {name for name in interface.recorded("c") if name.endswith("()")}
    assert {f"{line.split()[-1]}()" for line in symbols} == functions


@pytest.mark.parametrize("words", [["--time", "5s"], ["--time=5s"], ["--js"], ["--time"]])
def test_a_prefix_of_an_option_is_no_option(words):
    status, _, errors = cli("run", "-c", "1", *words)
    assert status == 2 and f"unknown option {words[0]};" in errors


def verdict(record, now):
    """The breaks; else "grown" or "same"."""
    record, now = dict(record), dict(now)
    grown = "make interface" in interface.report(record, now)
    return "\n".join(interface.breaks(record, now).values()) or ("grown" if grown else "same")


SMALL_HEADER = """
#include <stdbool.h>
#include <stddef.h>
typedef enum colour { RED, BLUE } colour;
typedef struct options { size_t size; bool fast; } options;
typedef struct span { size_t length; } span;
int paint(colour with, const options *how);
#define MOST 7
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("how", "renamed", "same"),
        ("BLUE", "BLUE, GREEN", "grown"),
        ("fast;", "fast; double time;", "grown"),
        ("RED", "RED, GREEN", "BLUE was `1, in colour`, and is now `2, in colour`"),
        ("fast;", "fast; bool wet;", "options.wet is new at offset 9, bool, inside the 16 bytes"),
        ("length;", "length; size_t more;", "span was `struct of 8 bytes`"),
        ("bool fast", "char fast", "options.fast was `offset 8, bool`"),
        ("const options", "options", "paint() was `int (colour, const options *)`"),
        ("paint", "draw", "paint() is gone"),
        ("7", "8", "MOST was `macro for 7`"),
    ],
)
def test_changes_to_a_header_are_judged(old, new, expected):
    assert expected in verdict(c.entries(SMALL_HEADER), c.entries(SMALL_HEADER.replace(old, new)))


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (lambda a, b=1, *, c=2: 0, "same"),
        (lambda a=0, b=1, *, c=2: 0, "grown"),
        (lambda a, b=1, *, d=3, c=2: 0, "grown"),
        (lambda a, b=1, *, c=2, d: 0, "ortet.f(d) is new and required"),
        (lambda a, d=3, b=1, *, c=2: 0, "ortet.f(b) was `argument 2, default 1`"),
        (lambda a, b=5, *, c=2: 0, "is now `argument 2, default 5`"),
        (lambda a, b=1: 0, "ortet.f(c) is gone"),
    ],
)
def test_changes_to_a_signature_are_judged(changed, expected):
    before = python.function_entries("ortet.f", lambda a, b=1, *, c=2: 0)
    assert expected in verdict(before, python.function_entries("ortet.f", changed))


CHANGELOG = """# Changelog

## Unreleased

### Changes that may need action

#### Tools

- `Step.inline` defaults to `None`. Pass `False` for the earlier default.
- `ortet.Old` is gone, as are `ortet_old()` and `ortet run --old`. Use the new ones.
- `Tool` is slower, with no name of its own.
- Nothing takes `name`, and `_sandbox._unpickle` is gone.

### Added

- `Tool.schema`.

## 0.1.0

### Changes that may need action

- `Tool.fn` is gone.
"""
MANUAL = "`Step(inline=)`, `Old.size`, `Tool(fn, name, schema)`"


@pytest.mark.parametrize(
    ("gone", "refused"),
    [
        (["ortet.Step.__init__(inline)", "ortet.Step.inline"], False),
        (["ortet.Old", "ortet.Old.size"], False),
        (["ortet_old()", "ortet run --old"], False),
        (["ortet.Tool.unshown"], False),
        (["ortet.Old.size"], True),
        (["ortet.Tool.inline"], True),
        (["ortet.Tool.name"], True),
        (["ortet.Tool.schema"], True),
        (["ortet.Tool.fn"], True),
        (["ortet repl --old", "ortet_unshown()"], True),
        (["ortet._sandbox._unpickle", "ortet._sandbox._unpickle(data)"], True),
    ],
    ids=str,
)
def test_a_break_is_recorded_if_the_changelog_names_it_or_no_manual_showed_it(gone, refused):
    found = interface.breaks(dict.fromkeys(gone, "attribute"), {})
    assert promises.broken(found, CHANGELOG, MANUAL) == (gone if refused else [])
