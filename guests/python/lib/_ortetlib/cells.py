"""Turns a notebook's cell into Python. Only code that does not compile as it is comes here."""

import io
import re
import tokenize

_MAGICS = "__import__('_ortetlib.magics').magics"
_ESCAPE = re.compile(r"(\s*)((?:\w[\w., ]*=\s*)?)(!|%(?=[A-Za-z]))(.*)", re.DOTALL)
_WORD = re.compile(r"(\S*)\s*(.*)", re.DOTALL)


def _is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _statements(lines: list[str]) -> dict[int, str]:
    """The lines that begin a statement, by index. Others are within a string or brackets."""
    found = {}
    at = 0

    def read() -> str:
        nonlocal at
        at += 1
        return lines[at - 1].lstrip(" \t") if at <= len(lines) else ""

    while at < len(lines):
        if not _is_code(lines[at]):
            at += 1
            continue
        found[at] = lines[at]
        if _ESCAPE.match(lines[at]):
            while read().endswith("\\\n"):
                pass
            continue
        try:
            next(t for t in tokenize.generate_tokens(read) if t.type == tokenize.NEWLINE)
        except (tokenize.TokenError, SyntaxError, StopIteration):
            break
    return found


def _dedented(lines: list[str]) -> list[str]:
    first = next(filter(_is_code, lines), "")
    indent = first[: len(first) - len(first.lstrip(" \t"))]
    if not indent or not all(line.startswith(indent) for line in _statements(lines).values()):
        return lines
    return [line.removeprefix(indent) for line in lines]


def _without_escapes(lines: list[str]) -> list[str]:
    lines = lines.copy()
    for at, line in _statements(lines).items():
        if not (found := _ESCAPE.match(line)):
            continue
        indent, target, mark, text = found.groups()
        end = at + 1
        while text.endswith("\\\n") and end < len(lines):
            text = f"{text[:-2]} {lines[end]}"
            lines[end] = "\n"
            end += 1
        if mark == "%":
            name, argument = _WORD.findall(text.strip())[0]
        else:
            name, argument = "sx" if target else "system", text.strip()
        lines[at] = f"{indent}{target}{_MAGICS}.line_magic({name!r}, {argument!r})\n"
    return lines


def translate(text: str) -> tuple[str, str]:
    """The text as tracebacks should show it, and as Python. Each line keeps its number."""
    lines = _dedented(io.StringIO(text, newline=None).readlines())
    first = next((at for at, line in enumerate(lines) if _is_code(line)), 0)
    shown = "".join(lines)
    if not lines or not lines[first].startswith("%%"):
        return shown, "".join(_without_escapes(lines))
    name, argument = _WORD.findall(lines[first][2:].strip())[0]
    body = "".join(lines[first + 1 :])
    return shown, "\n" * first + f"{_MAGICS}.cell_magic({name!r}, {argument!r}, {body!r})\n"


def translate_run(code: bytes) -> tuple[bytes, bytes] | None:
    """None if the code is no cell, and its own syntax error stands."""
    text = code.decode(errors="replace")
    shown, python = translate(text)
    is_same = python == io.StringIO(text, newline=None).read()
    return None if is_same else (shown.encode(), python.encode())
