"""Writes FOLDER/toolchain.cmake for wheels, and prints their platform tag: manylinux.py FOLDER.

What the system's compiler links needs the system's glibc. The guests' zig can link against an
older one, and fails if the code needs anything newer.
"""

import platform
import re
import sys
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "guests"))

from builder import cache, jobs, lock, sources, zig  # noqa: E402

GLIBC = "2.28"  # what wasmtime's own library needs

# The guests' copy of zig is unpacked without the headers of Linux and glibc.
WANTED = re.compile(
    r"ziglang/(zig$|lib/(?!libc/)|lib/libc/(glibc|include/(generic-glibc|any-linux-any"
    r"|(x86|aarch64)-linux-(any|gnu)))/)"
)


def unpack_zig(out: Path) -> None:
    with zipfile.ZipFile(sources.download("zig")) as wheel:
        wheel.extractall(out, [name for name in wheel.namelist() if WANTED.match(name)])
    (out / "ziglang/zig").chmod(0o755)


def main() -> None:
    folder, machine = Path(sys.argv[1]).resolve(), platform.machine()
    flags = ("-target", f"{machine}-linux-gnu.{GLIBC}", *zig.DEFAULTS)
    key = cache.key_of(lock.source("zig").sha256, WANTED.pattern)
    root = cache.cached("manylinux-zig", key, unpack_zig) / "ziglang"
    folder.mkdir(parents=True, exist_ok=True)
    zig.Toolchain(root, flags).script(folder / "cc", "cc")
    # zig's run-time library would bring a memcpy, memcmp and strlen that are slower than glibc's.
    linking = f"-rtlib=none {jobs.run(['cc', '-print-libgcc-file-name']).strip()}"
    settings = {
        "CMAKE_C_COMPILER": folder / "cc",
        "CMAKE_EXE_LINKER_FLAGS": f"{linking} -pie",
        "CMAKE_MODULE_LINKER_FLAGS": linking,
        "CMAKE_SHARED_LINKER_FLAGS": linking,
    }
    lines = (f'set({name} "{value}")\n' for name, value in settings.items())
    (folder / "toolchain.cmake").write_text("".join(lines))
    print(f"manylinux_{GLIBC.replace('.', '_')}_{machine}")


if __name__ == "__main__":
    main()
