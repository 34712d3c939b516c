"""Rewrites the Fortran 90 in LAPACK's fixed-form files as the Fortran 77 that f2c reads."""

import itertools
import re
from collections.abc import Iterator

# f2c refuses a routine that calls itself, so the call goes by a name with this in front.
SELF = "SELF"

_OPENMP = re.compile(r"^#if defined\(_OPENMP\).*?^#(?:else(.*?)^#)?endif", re.MULTILINE | re.DOTALL)
_HEAD = re.compile(r"(?:SUBROUTINE|FUNCTION) +(\w+)")
_DECLARATION = re.compile(r"(.*?)(?:, *(INTENT\(.*?\)|EXTERNAL))? *:: *(.*)")
_LOOP = re.compile(r"DO *(\d+)?[ ,]+(?:WHILE\b|\w+ *=)")
_SECTION = re.compile(r"([^(),:]*(?:\([^()]*\))?[^(),:]*):([^(),:]*(?:\([^()]*\))?[^(),:]*)")

# The functions are in src/f2c.h, and lapack.py sizes the automatic array. @ is the precision.
AUTOMATIC = 7777
_REWRITES = {
    r"\bCEILING *\(": "ICEIL(1D0*",
    r"\bEXPONENT *\(": "IEXPON(1D0*",
    r"\bMAXLOC\( *(\w+)\( *([^:]+):(.+?) *\), 1 \)": r"I@MAXL(\1(\2), (\3)-(\2)+1)",
    r"\bMAXVAL\( *(\w+)\( *([^:]+):(.+?) *\) \)": r"\1(\2-1+I@MAXL(\1(\2), (\3)-(\2)+1))",
    r"\bEPSILON\(0.0D\+0\)": "2D0**(-52)",
    r"\bEPSILON\(0.0E\+0\)": "2E0**(-23)",
    r"^CHARACTER\(1\)": "CHARACTER",
    r"^H = B\(": "H(1:2, 1:3) = B(",
    r"\bWNRM\( MAX\( M, N \) \)": f"WNRM({AUTOMATIC})",
}
_NOT_DECLARED = ("AIMAG", "CEILING", "EPSILON", "EXPONENT", "HUGE", "MAXLOC", "MAXVAL", "TRANSFER")
_ADDED = "INTEGER ICEIL, IEXPON, IDMAXL, ISMAXL, ISECT0, ISECT1"

Statement = tuple[str, str]  # its label, and the rest


def _statements(text: str) -> list[Statement]:
    found: list[Statement] = []
    for line in _OPENMP.sub(lambda match: match[1] or "", text).splitlines():
        code = line[:72].partition("!")[0].rstrip()
        if not code or code[0] in "*Cc":
            continue
        if code[5] in " 0":
            found.append((code[:5].strip(), code[6:].strip()))
        else:
            found[-1] = (found[-1][0], f"{found[-1][1]} {code[6:].strip()}")
    return found


def _with_jumps(statements: list[Statement]) -> Iterator[Statement]:
    """EXIT and CYCLE become GO TO."""
    labels = itertools.count(90000, 2)
    loops: list[tuple[str, int]] = []  # the label that ends each, if any, and one for CYCLE
    for label, text in statements:
        if loop := _LOOP.match(text):
            loops.append((loop[1] or "", next(labels)))
        elif jump := re.search(r"(?:^|(?<=\)) *)(EXIT|CYCLE)$", text):
            yield label, f"{text[: jump.start()]} GO TO {loops[-1][1] + (jump[1] == 'EXIT')}"
            continue
        ended = []
        while loops and label and loops[-1][0] == label:
            ended.append(loops.pop()[1])
        if not ended and re.fullmatch("END *DO", text):
            ended.append(loops.pop()[1])
        if ended:
            yield str(ended[0]), "CONTINUE"
        yield label, text
        if ended:
            yield str(ended[-1] + 1), "CONTINUE"


def _as_loops(text: str) -> list[str]:
    """An assignment to a section of an array. None in LAPACK overlaps what it reads."""
    target, _, value = text.partition("=")
    loops = [
        f"DO ISECT{index} = 0, ({last}) - ({first})"
        for index, (first, last) in enumerate(_SECTION.findall(target.partition("(")[2]))
    ]

    def elements(match: re.Match[str]) -> str:
        count = itertools.count()
        inside = _SECTION.sub(lambda part: f"{part[1]}+ISECT{next(count)}", match[2])
        return f"{match[1]}({inside})"

    assignment = re.sub(r"(\w+) *\(((?:[^()]|\([^()]*\))*)\)", elements, f"{target}={value}")
    return [*loops, assignment, *["END DO"] * len(loops)]


def _rewritten(text: str, name: str, strings: set[str]) -> list[str]:
    if declaration := _DECLARATION.fullmatch(text):
        kind, attribute, names = declaration.groups()
        return [f"{kind} {names}", *([f"EXTERNAL {names}"] if attribute == "EXTERNAL" else [])]
    if text.startswith("INTRINSIC"):
        kept = [word for word in re.findall(r"\w+", text)[1:] if word not in _NOT_DECLARED]
        return [f"INTRINSIC {', '.join(kept)}"] if kept else []
    is_single = name[0] in "SC"
    text = re.sub(rf"\bCALL +{name}\b", f"CALL {SELF}{name}", text)
    text = re.sub(
        r"\bHUGE\(ZERO\)", "3.40282346E38" if is_single else "1.7976931348623157D308", text
    )
    text = text if is_single else re.sub(r"\bAIMAG\b", "DIMAG", text)
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement.replace("@", "S" if is_single else "D"), text)
    section = re.fullmatch(r"(IF\( \w+ \) )?((\w+) *\([^=]*:[^=]*\) *=.*)", text)
    if not section or section[3] in {"IF", *strings}:
        return [text]
    loops = _as_loops(section[2])
    return [f"{section[1]}THEN", *loops, "END IF"] if section[1] else loops


def as_fortran_77(source: str) -> str:
    """For a file with one routine."""
    head, *body = _statements(source)
    name = _HEAD.findall(head[1])[0].upper()
    body = [each for each in body if not each[1].upper().startswith("IMPLICIT NONE")]
    strings = {
        w for _, text in body if text.startswith("CHARACTER") for w in re.findall(r"\w+", text)
    }
    statements = [("", head[1].removeprefix("RECURSIVE ")), ("", _ADDED)]
    for label, text in _with_jumps(body):
        parts = _rewritten(text, name, strings)
        statements += zip([label, *[""] * len(parts)], parts, strict=False)
    return "".join(
        f"{'     $' if at else label.ljust(6)}{text[at : at + 66]}\n"
        for label, text in statements
        for at in range(0, len(text), 66)
    )
