"""The C and C++ compiler for wasm32-wasip1: clang, as the ziglang wheel ships it.

Each object is cached by its flags and by the content of the files that it read. A step that runs
again, or runs in another checkout, compiles only what differs.
"""

import functools
import json
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import GUESTS, cache, jobs, sources, wasm

# zig builds its libc once for each -mcpu, so all guests share this one. Turn on a further feature
# for single files with `feature()`.
TARGET = ("-target", "wasm32-wasi", "-mcpu=lime1+simd128")

# Unless told otherwise, zig adds debug information and UBSan, and rejects __DATE__.
DEFAULTS = ("-g0", "-fno-sanitize=undefined", "-Wno-date-time")

_STEP_FOLDER = re.compile(rf"{re.escape(str(cache.STEPS))}/([^/]+)-[0-9a-f]{{{cache.KEY_LENGTH}}}")
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx")


def feature(name: str) -> list[str]:
    return ["-Xclang", "-target-feature", "-Xclang", f"+{name}"]


@functools.cache
def _content(path: str) -> str:
    return cache.file_sha256(Path(path)) if os.path.isfile(path) else ""


class _Places:
    """Stable names for the folders that a command mentions, whose real paths vary."""

    def __init__(self, words: Iterable[str]) -> None:
        self.names = {m[0]: m[1] for word in words for m in _STEP_FOLDER.finditer(word)}
        self.names[str(GUESTS)] = "guests"

    def hide(self, text: str) -> str:
        for folder, name in self.names.items():
            text = text.replace(folder, f"<{name}>")
        return text

    def reveal(self, text: str) -> str:
        for folder, name in self.names.items():
            text = text.replace(f"<{name}>", folder)
        return text


def _prerequisites(rule: str) -> list[str]:
    words = re.findall(r"(?:\\[ #]|\S)+", rule.replace("\\\n", " ").partition(": ")[2])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


@dataclass(frozen=True)
class Toolchain:
    root: Path
    flags: tuple[str, ...] = TARGET + DEFAULTS

    @property
    def program(self) -> Path:
        return self.root / "zig"

    @property
    def environment(self) -> dict[str, str]:
        """What `program` needs, for a recipe that hands it to configure or make."""
        folder = str(cache.ROOT / "zig")
        return {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}

    def run(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        return jobs.run([self.program, *arguments], cwd=cwd, env=self.environment)

    def compile(self, source: Path, flags: Sequence[str]) -> Path:
        """Returns the object, in the cache. Paths in `flags` must be absolute."""
        driver = "c++" if source.suffix in _CXX_SUFFIXES else "cc"
        words = [driver, *self.flags, *flags, "-c", str(source)]
        places = _Places(words)
        key = cache.key_of(self.root, [places.hide(word) for word in words], _content(str(source)))
        folder = cache.ROOT / "objects" / f"{source.stem}-{key}"
        with cache.locked(folder / "lock", source.name):
            for record in folder.glob("*.json"):
                read = json.loads(record.read_bytes())
                if all(_content(places.reveal(name)) == digest for name, digest in read.items()):
                    return record.with_suffix(".o")
            words += [f"-ffile-prefix-map={path}={name}" for path, name in places.names.items()]
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                made, rule = Path(scratch, "made.o"), Path(scratch, "made.d")
                self.run(*words, "-MD", "-MF", rule, "-o", made, cwd=Path(scratch))
                files = [
                    os.path.normpath(Path(scratch, p)) for p in _prerequisites(rule.read_text())
                ]
                read = {
                    places.hide(file): _content(file)
                    for file in files
                    if not file.startswith(str(self.root))
                }
                result = made.replace(folder / f"{cache.key_of(read)}.o")
                rule.write_text(json.dumps(read))
                rule.replace(result.with_suffix(".json"))
            return result

    def compile_all(
        self,
        files: Iterable[Path],
        flags: Sequence[str] | Callable[[Path], Sequence[str]],
        label: str = "compiling",
    ) -> list[Path]:
        """Compiles on all cores, large files first. The objects come in the order of the names."""
        by_name = sorted(files, key=lambda file: _Places([str(file)]).hide(str(file)))
        by_size = sorted(by_name, key=lambda file: -file.stat().st_size)
        objects = jobs.each(
            lambda file: self.compile(file, flags(file) if callable(flags) else flags),
            by_size,
            label=label,
        )
        made = dict(zip(by_size, objects, strict=True))
        return [made[file] for file in by_name]

    def archive(self, out: Path, objects: Sequence[Path]) -> None:
        """A static library, of which the linker takes only the members that it needs."""
        with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
            names = [f"{index}.o" for index in range(len(objects))]
            for name, file in zip(names, objects, strict=True):
                Path(scratch, name).symlink_to(file)
            self.run("ar", "rcsD", out, *names, cwd=Path(scratch))

    def combine(self, out: Path, objects: Sequence[str | Path]) -> None:
        """One relocatable object from many, and from the linker's flags among them."""
        self.run("wasm-ld", "-r", "-o", out, *objects)

    def link(
        self,
        out: Path,
        inputs: Sequence[str | Path],
        *,
        stack: int,
        reactor: bool = True,
        cxx: bool = False,
    ) -> None:
        """Links objects, archives and flags. The stack comes first, so an overflow traps."""
        model = ["-mexec-model=reactor"] if reactor else []
        options = ["-O2", *model, f"-Wl,-z,stack-size={stack}", "-o", str(out)]
        self.run("c++" if cxx else "cc", *self.flags, *options, *inputs)
        out.write_bytes(wasm.without_debug_info(out.read_bytes()))
        out.chmod(0o644)

    def script(self, out: Path, tool: str) -> None:
        """Writes a one-word command for "cc", "c++", "ar" or "ranlib", as configure wants."""
        flags = self.flags if tool in ("cc", "c++") else ()
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        command = shlex.join(["env", *settings, str(self.program), tool, *flags])
        out.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        out.chmod(0o755)


def toolchain() -> Toolchain:
    return Toolchain(sources.unpack("zig") / "ziglang")
