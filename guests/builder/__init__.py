"""The tool that builds guests. It needs only the standard library of Python 3.10.

A pack is a folder of guests/ with an `__init__.py` and a `recipe.py`, whose `build()` returns the
finished pack:

    from builder import libc, pack, sources, zig
    from builder.cache import step

    HERE = Path(__file__).parent

    @step
    def module(out: Path, cc: zig.Toolchain, engine: Path, ours: Path, fixes: list[Path]) -> None:
        objects = cc.compile_all([engine / "engine.c", *ours.glob("*.c")], ["-O2", f"-I{engine}"])
        cc.link(out / "guest.wasm", [*fixes, *objects], stack=1 << 20)

    def build() -> Path:
        cc, engine = zig.toolchain(), sources.unpack("engine")
        wasm = module(cc, engine, HERE / "src", libc.fixes(cc)) / "guest.wasm"
        return pack.assemble({"name": "mine"}, wasm, licenses={"engine": engine / "LICENSE"})
"""

from pathlib import Path

GUESTS = Path(__file__).resolve().parent.parent


class BuildError(Exception):
    """A failure whose message is all that the user needs."""


def words(text: str) -> tuple[str, ...]:
    """A long list of names, written without quotes and commas."""
    return tuple(text.split())
