"""Writes the manual page from the program's own help: manpage.py OUTPUT [EMULATOR...] PROGRAM."""

import re
import subprocess
import sys
from pathlib import Path

ENDING = r""".SH ENVIRONMENT
.TP
.B ORTET_GUESTS
Further folders of guests, separated by colons.
.TP
.B ORTET_ENGINE
With the value wasmtime, turns off the guests' native code.
.TP
.B ORTET_CACHE_DIR
Compiled code and golden images. Default: ortet in $XDG_CACHE_HOME or ~/.cache.
.TP
.B ORTET_PIN_DIR
The guests that saved files need. Default: ortet/pinned in $XDG_DATA_HOME or ~/.local/share.
.TP
.B ORTET_HISTORY
The history of the REPL. Default: ~/.ortet_history.
"""


def ask(program: list[str], *words: str) -> str:
    return subprocess.run([*program, *words], check=True, capture_output=True, text=True).stdout


def verbatim(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    lines = "".join(rf"\&{line}" + "\n" for line in escaped.replace("`", r"\(ga").splitlines())
    return f".nf\n{lines}.fi\n"


def main() -> None:
    output, *program = sys.argv[1:]
    overview = ask(program, "--help")
    listing = overview.partition("Commands:\n")[2].partition("\n\n")[0]
    parts = [
        f'.TH ORTET 1 "" "{ask(program, "--version").strip()}" "User Commands"\n',
        ".SH NAME\nortet \\- run code in a forkable sandbox\n.SH DESCRIPTION\n",
        verbatim(overview),
    ]
    for command in re.findall(r"^  (\w+)", listing, re.MULTILINE):
        parts += [f".SH ORTET {command.upper()}\n", verbatim(ask(program, command, "--help"))]
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    Path(output).write_text("".join(parts) + ENDING)


if __name__ == "__main__":
    main()
