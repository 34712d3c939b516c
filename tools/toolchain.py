"""Writes FOLDER/toolchain.cmake, and prints the tag of its wheels: toolchain.py FOLDER [PLATFORM].

What the system's compiler links needs the system's glibc. The guests' zig can link against an
older one, and fails if the code needs anything newer. It also compiles for other platforms, which
are named as in sources.lock.
"""

import re
import sys
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "guests"))

from builder import cache, jobs, lock, sources, zig  # noqa: E402

GLIBC = "2.28"  # what wasmtime's own library needs
OLDEST_CPUS = {"aarch64": "cortex-a53"}

# The guests' copy of zig is unpacked without the headers of these systems.
WANTED = re.compile(
    r"ziglang/(zig$|lib/(?!libc/)|lib/libc/(glibc|darwin|include/(generic-glibc"
    r"|any-(linux|darwin)-any|(x86|aarch64)-linux-(any|gnu)))/)"
)


def unpack_zig(out: Path) -> None:
    with zipfile.ZipFile(sources.download("zig")) as wheel:
        wheel.extractall(out, [name for name in wheel.namelist() if WANTED.match(name)])
    (out / "ziglang/zig").chmod(0o755)


def linux_settings(machine: str, is_foreign: bool) -> dict[str, str]:
    settings: dict[str, str] = {}
    if is_foreign:  # Debian's packages for cross-compiling put that system's libraries here.
        system = Path(f"/usr/{machine}-linux-gnu")
        found = sorted(Path("/usr/lib/gcc-cross", system.name).glob("*/libgcc.a"))
        if not found:
            sys.exit(f"there is no libgcc for {machine}; see docs/building.md")
        libgcc = str(found[-1])
        # Guests are compiled for the emulated CPU, and every later one has its features.
        # qemu's own -L would also put that folder in the place of "/".
        loader = f"{system}/lib/ld-linux-{machine}.so.1;--library-path;{system}/lib"
        emulator = f"qemu-{machine};-cpu;{OLDEST_CPUS[machine]};{loader}"
        settings |= {"CMAKE_CROSSCOMPILING_EMULATOR": emulator, "CMAKE_STRIP": "true"}
    else:
        libgcc = jobs.run(["cc", "-print-libgcc-file-name"]).strip()
    # zig's run-time library would bring a memcpy, memcmp and strlen that are slower than glibc's.
    linking = f"-rtlib=none {libgcc}"
    return settings | {
        "CMAKE_EXE_LINKER_FLAGS": f"{linking} -pie",
        "CMAKE_MODULE_LINKER_FLAGS": linking,
        "CMAKE_SHARED_LINKER_FLAGS": linking,
    }


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    platform = sys.argv[2] if sys.argv[2:] else lock.this_platform()
    system, machine = platform.split("-")
    is_foreign = platform != lock.this_platform()
    if system == "linux":
        target, tag = f"linux-gnu.{GLIBC}", f"manylinux_{GLIBC.replace('.', '_')}_{machine}"
        settings = linux_settings(machine, is_foreign)
    else:  # Only installing would use this tool of Apple's.
        target, tag, settings = "macos", "", {"CMAKE_INSTALL_NAME_TOOL": "false"}

    key = cache.key_of(lock.source("zig").sha256, WANTED.pattern)
    root = cache.cached("host-zig", key, unpack_zig) / "ziglang"
    tools = zig.Toolchain(root, ("-target", f"{machine}-{target}", *zig.DEFAULTS))
    folder.mkdir(parents=True, exist_ok=True)
    for tool, setting in {"cc": "C_COMPILER", "ar": "AR", "ranlib": "RANLIB"}.items():
        tools.script(folder / tool, tool)
        settings[f"CMAKE_{setting}"] = str(folder / tool)
    if is_foreign:
        settings |= {"CMAKE_SYSTEM_NAME": system.title(), "CMAKE_SYSTEM_PROCESSOR": machine}
        settings["ORTET_PLATFORM"] = platform
    lines = (f'set({name} "{value}")\n' for name, value in settings.items())
    (folder / "toolchain.cmake").write_text("".join(lines))
    print(tag, end="")


if __name__ == "__main__":
    main()
