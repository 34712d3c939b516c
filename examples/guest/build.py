#!/usr/bin/env python3
"""Builds the rpn guest into a folder, with the compiler that builds Ortet's own guests.

python3 examples/guest/build.py /tmp/rpn
ORTET_GUESTS=/tmp/rpn ortet run --lang rpn -c '6 7 * print'
make conformance GUEST=/tmp/rpn
"""

import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
GUESTS = HERE.parent.parent / "guests"  # in an installation: share/ortet/builder
sys.path.insert(0, str(GUESTS))

from builder import libc, pack, zig  # noqa: E402


def build(out: Path) -> None:
    cc = zig.toolchain()
    code = cc.compile(HERE / "rpn.c", ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{GUESTS}"])
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch, "guest.wasm")
        cc.link(module, [*libc.fixes(cc), code], stack=1 << 16)
        made = pack.assemble(
            {"name": "rpn", "description": "A calculator in reverse Polish notation"},
            module,
            files=[HERE / "lib"],
            licenses=libc.licenses(cc),
            extra={"conformance.json": HERE / "conformance.json"},
        )
    pack.publish(made, out)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: build.py FOLDER")
    build(Path(sys.argv[1]))
