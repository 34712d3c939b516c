"""Makes the guest's bytecode at build time, as its files are read-only."""

import re
import struct
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from builder import jobs, zig
from builder.cache import step

from . import config, interpreter

TOOLS = Path(__file__).parent / "tools"
EMULATIONS = ("-lwasi-emulated-signal", "-lwasi-emulated-getpid", "-lwasi-emulated-process-clocks")
UNCHECKED_HASH = 1

# marshal's output depends a little on what the process compiled before, so the split is fixed.
BATCH_FILES = 250


@step
def tool(
    out: Path, cc: zig.Toolchain, include: Path, libraries: Sequence[Path], wasmtime: Path
) -> None:
    flags = [*interpreter.core_flags(include), "-DPy_BUILD_CORE", "-O1"]
    main = cc.compile(TOOLS / "marshal_sources.c", flags)
    cc.link(out / "tool.wasm", [main, *libraries, *EMULATIONS], stack=4 << 20, reactor=False)
    _run_wasi(wasmtime, "compile", out / "tool.wasm", out / "tool.cwasm")


def _run_wasi(wasmtime: Path, *arguments: str | Path) -> None:
    command: list[str | Path] = [sys.executable, "-S", TOOLS / "run_wasi.py", *arguments]
    jobs.run(command, env={"PYTHONPATH": str(wasmtime)})


def magic_number(source: Path) -> bytes:
    text = (source / "Lib/importlib/_bootstrap_external.py").read_text("utf-8")
    (number,) = re.findall(r"^MAGIC_NUMBER = \((\d+)\)", text, re.MULTILINE)
    return struct.pack("<H", int(number)) + b"\r\n"


@dataclass(frozen=True)
class Compiler:
    tool: Path
    wasmtime: Path
    magic: bytes

    def _batch(self, batch: Sequence[tuple[str, bytes]]) -> list[tuple[bytes, bytes]]:
        with tempfile.TemporaryDirectory() as scratch:
            request, answer = Path(scratch, "in"), Path(scratch, "out")
            request.write_bytes(b"".join(b"%s\0%s\0" % (n.encode(), text) for n, text in batch))
            key = str(int.from_bytes(self.magic, "little"))
            _run_wasi(self.wasmtime, "run", self.tool / "tool.cwasm", request, answer, key)
            results = []
            with answer.open("rb") as stream:
                for _ in batch:
                    size, source_hash = struct.unpack("<I8s", stream.read(12))
                    results.append((source_hash, stream.read(size)))
            return results

    def marshal(self, texts: Mapping[str, bytes]) -> dict[str, tuple[bytes, bytes]]:
        """Maps each file name, as tracebacks will show it, to its source hash and its code."""
        items = sorted(texts.items())
        batches = [items[at : at + BATCH_FILES] for at in range(0, len(items), BATCH_FILES)]
        results = [result for batch in jobs.each(self._batch, batches) for result in batch]
        return dict(zip(sorted(texts), results, strict=True))

    def install(self, out: Path, files: Mapping[str, bytes]) -> None:
        """Writes files, named relative to the guest's prefix, with a .pyc for each module."""
        written = dict(files)
        texts = {f"{config.PREFIX}/{n}": text for n, text in files.items() if n.endswith(".py")}
        for name, (source_hash, code) in self.marshal(texts).items():
            path = PurePosixPath(name).relative_to(config.PREFIX)
            header = self.magic + struct.pack("<I", UNCHECKED_HASH) + source_hash
            written[f"{path.parent}/__pycache__/{path.stem}.cpython-313.pyc"] = header + code
        for name, content in written.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(content)
