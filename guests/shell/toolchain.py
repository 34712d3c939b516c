"""A compiler for programs that believe they run on Linux with musl."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from builder import edits, sources, wasm, zig
from builder.cache import step
from builder.edits import Edit, replace

# Like wasm32, it has 32-bit words, 64-bit time and a 128-bit long double.
ARCH = "riscv32"

TARGET = ("--target=wasm32-unknown-unknown", "-D__linux__", "-D__unix__", "-nostdinc")

# Without bulk memory, memcpy is a function, which is quicker for short strings than a call out of
# compiled code.
CODE = (
    *("-mcpu=lime1", "-msimd128", "-mno-bulk-memory", "-mno-bulk-memory-opt"),
    *("-mllvm", "-wasm-enable-sjlj", "-mllvm", "-wasm-use-legacy-eh=false"),
    *("-mexception-handling", "-mreference-types"),
)

WASM_PAGE = 1 << 16

EDITS = [
    Edit(
        "long addresses",
        "clang's size_t and intptr_t are long on wasm32, where riscv32 has int.",
        {
            "alltypes.h.in": [replace("_Addr int", "_Addr long")],
            "inttypes.h": [replace('__PRIPTR ""', '__PRIPTR "l"')],
        },
    ),
    Edit(
        "large buffers",
        "Each read or write is a call to the host.",
        {"stdio.h": [replace("BUFSIZ 1024", "BUFSIZ 8192")]},
    ),
]


@dataclass(frozen=True)
class Clang(zig.Toolchain):
    """Runs clang itself, which starts several times faster than `zig cc`."""

    def run(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        tool, *rest = arguments
        if tool == "cc":
            rest += ["-isystem", self.root / "lib/include"]
        return super().run("clang" if tool == "cc" else tool, *rest, cwd=cwd)


def _all_types(template: str) -> str:
    def guarded(name: str, definition: str) -> str:
        test = f"#if defined(__NEED_{name}) && !defined(__DEFINED_{name})"
        return f"{test}\n{definition}\n#define __DEFINED_{name}\n#endif"

    template = re.sub(
        r"(?m)^TYPEDEF (.*) (\w+);$", lambda m: guarded(m[2], f"typedef {m[1]} {m[2]};"), template
    )
    return re.sub(
        r"(?m)^(STRUCT|UNION) +(\w+) (.*);$",
        lambda m: guarded(f"{m[1].lower()}_{m[2]}", f"{m[1].lower()} {m[2]} {m[3]};"),
        template,
    )


@step
def _headers(out: Path, musl: Path) -> None:
    bits, arch = out / "bits", musl / "arch" / ARCH / "bits"
    shutil.copytree(musl / "include", out, dirs_exist_ok=True)
    shutil.copytree(musl / "arch/generic/bits", bits)
    shutil.copytree(arch, bits, dirs_exist_ok=True, ignore=shutil.ignore_patterns("fenv.h"))
    types = edits.apply(EDITS, "alltypes.h.in", (arch / "alltypes.h.in").read_text())
    (bits / "alltypes.h").write_text(_all_types(types + (out / "alltypes.h.in").read_text()))
    numbers = (arch / "syscall.h.in").read_text()
    (bits / "syscall.h").write_text(numbers + numbers.replace("__NR_", "SYS_"))
    (bits / "limits.h").write_text("#define PAGESIZE 4096\n")
    for name in "stdio.h", "inttypes.h":
        (out / name).write_text(edits.apply(EDITS, name, (out / name).read_text()))


def headers() -> Path:
    return _headers(sources.unpack("musl"))


def compiler() -> Clang:
    return Clang(zig.toolchain().root, (*TARGET, *CODE))


@step
def _builtins(out: Path, cc: zig.Toolchain) -> None:
    options = ["-target", "wasm32-freestanding", "-mcpu=lime1", "-OReleaseFast", "-fstrip"]
    options += ["-fno-builtin", "-ffunction-sections", "-fno-compiler-rt", "--name", "builtins"]
    cc.run("build-obj", cc.root / "lib/compiler_rt.zig", *options, cwd=out)


def builtins() -> Path:
    """128-bit arithmetic. It also has weak twins of libc's functions, so link it last."""
    return _builtins(zig.toolchain()) / "builtins.o"


def link(cc: Clang, out: Path, inputs: list[str | Path], *, stack: int, heap: int) -> None:
    """The stack comes first, so that an overflow traps. A start needs no more than `heap`."""
    cc.run(
        *("wasm-ld", "--threads=1", "--fatal-warnings", "--stack-first", f"-zstack-size={stack}"),
        f"--initial-heap={heap}",
        "--table-base=3",  # 1 and 2 are SIG_IGN and SIG_HOLD
        *("-o", out, *inputs),
    )
    out.write_bytes(wasm.without_debug_info(out.read_bytes()))
    out.chmod(0o644)
