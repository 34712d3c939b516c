"""Builds C extension modules, to be linked into the interpreter."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from builder import edits, jobs, side, words, zig
from builder.cache import files_under, step
from builder.edits import Edit

from python import config

from . import isolation

EXCEPTIONS, SETJMP = side.EXCEPTIONS, side.SETJMP

# LLVM's strength reduction turns a load's free, constant offset into an addition.
CONSTANT_OFFSETS = ("-mllvm", "-disable-lsr")

NOT_INSTALLED = words("""
    */tests/* */conftest.py */src/* */include/* */meson.build *.pyi *.pxd *.pyx *.in *.c *.cpp *.h
    *.hpp *.md */py.typed
""")


@step
def python_headers(out: Path, include: Path) -> None:
    """The interpreter's, without what common/posix.h adds to libc. No module needs that, and so a
    change to it compiles none again."""
    shutil.copytree(include, out, dirs_exist_ok=True)
    text = (out / "pyconfig.h").read_text()
    for name in config.IN_OUR_LIBC:
        text = text.replace(f"#ifndef HAVE_{name}\n#define HAVE_{name} 1\n#endif\n", "")
    (out / "pyconfig.h").write_text(text)


@dataclass(frozen=True)
class Target:
    """The interpreter that modules are built for. `include` holds Python's headers."""

    cc: zig.Toolchain
    include: Path
    more_includes: Sequence[Path] = ()

    def flags(self) -> list[str]:
        folders = [f"-I{folder}" for folder in (self.include, *self.more_includes)]
        return ["-DNDEBUG", "-fno-strict-overflow", "-fvisibility=hidden", "-w", *folders]

    def build(
        self,
        out: Path,
        modules: Mapping[str, Sequence[Path]],
        flags: Callable[[Path], Sequence[str]],
        label: str = "compiling",
        link_flags: Sequence[str] = (),
    ) -> None:
        """Compiles the files of each module into out/DOTTED.NAME.o."""
        files = sorted({file for group in modules.values() for file in group})
        files.sort(key=lambda file: -file.stat().st_size)
        compiled = jobs.each(
            lambda file: self.cc.compile(file, [*self.flags(), *flags(file)]), files, label=label
        )
        objects = dict(zip(files, compiled, strict=True))
        for module, group in modules.items():
            result = out / f"{module}.o"
            ordered = sorted(group, key=lambda file: (file.name, file.stat().st_size))
            self.cc.combine(result, [*link_flags, *(objects[file] for file in ordered)])
            isolated, init_source = isolation.isolate(result.read_bytes(), module)
            result.write_bytes(isolated)
            if init_source:
                (out / f"{module}.c").write_text(init_source)
                init = self.cc.compile(out / f"{module}.c", ["-Os"])
                (out / f"{module}-init.o").write_bytes(init.read_bytes())


def modules_in(*folders: Path) -> dict[str, list[Path]]:
    """What `Target.build` left there, as `python.recipe.assemble` takes it."""
    found: dict[str, list[Path]] = {}
    for file in (file for folder in folders for file in sorted(folder.glob("*.o"))):
        found.setdefault(file.stem.removesuffix("-init"), []).append(file)
    return found


def patched(root: Path, name: str, patches: Sequence[Edit]) -> bytes:
    content = (root / name).read_bytes()
    if name not in edits.files(patches):
        return content
    return edits.apply(patches, name, content.decode()).encode()


def with_changes(out: Path, files: Iterable[Path], patches: Sequence[Edit]) -> list[Path]:
    """Swaps each file whose name `patches` has for a changed copy in `out`."""
    changed, chosen = edits.files(patches), []
    for file in files:
        if file.name in changed:
            (out / file.name).write_bytes(patched(file.parent, file.name, patches))
        chosen.append(out / file.name if file.name in changed else file)
    return chosen


def package_files(root: Path, package: str, patches: Sequence[Edit] = ()) -> dict[str, bytes]:
    """What a guest needs of a package's folder."""
    names = [f"{package}/{name}" for name in files_under(root / package)]
    return {
        name: patched(root, name, patches)
        for name in names
        if not any(fnmatchcase(name, pattern) for pattern in NOT_INSTALLED)
    }
