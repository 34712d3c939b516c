"""Makes npm's tarballs from the wheels: pack_npm.py WHEELS ADDON OUT [PACK...].

So both carry the same library, guests and compiled code. Each PACK becomes a package of its own.
"""

import io
import json
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CPUS = {"x86_64": "x64", "aarch64": "arm64"}

Files = dict[str, bytes]


def members(wheels: list[Path], folder: str) -> Iterator[tuple[str, bytes]]:
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as opened:
            for name in opened.namelist():
                if name.startswith(folder) and not name.endswith("/"):
                    yield name.removeprefix(folder), opened.read(name)


def write_package(out: Path, manifest: dict[str, Any], files: Files) -> None:
    path = out / f"{manifest['name']}-{manifest['version']}.tgz"
    files = {"package.json": json.dumps(manifest, indent=2).encode() + b"\n", **files}
    with tarfile.open(path, "w:gz", compresslevel=4) as tarball:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(content)
            tarball.addfile(entry, io.BytesIO(content))
    print(path)


def main_files(wheel: Path, addon: Path) -> Files:
    source = ROOT / "node"
    ours = sorted([*source.glob("*.d.ts"), *source.glob("lib/*.js")])
    files = {str(file.relative_to(source)): file.read_bytes() for file in ours}
    files |= {name: (ROOT / name).read_bytes() for name in ("LICENSE", "THIRD_PARTY.md")}
    files["README.md"] = (ROOT / "docs/node-package.md").read_bytes()
    files["native/lib/ortet.node"] = addon.read_bytes()
    for folder in "lib/", "share/ortet/guests/", "share/ortet/licenses/":
        files |= {f"native/{folder}{n}": data for n, data in members([wheel], f"ortet/{folder}")}
    return files


def main() -> None:
    wheels, addon, out = map(Path, sys.argv[1:4])
    (wheel,) = wheels.glob("ortet-*.whl")
    _, version, *_, platform = wheel.stem.split("-")
    manifest = json.loads((ROOT / "node/package.json").read_text())
    manifest |= {"version": version, "cpu": [CPUS[platform.split("_", 3)[3]]]}
    peers = manifest["peerDependencies"]
    peers |= {name: version for name in peers if name.startswith("ortet-")}
    out.mkdir(exist_ok=True)
    for pack in sys.argv[4:]:
        parts = sorted(wheels.glob(f"ortet_{pack}[-_]*.whl"))
        found = dict(members(parts, f"ortet/share/ortet/guests/{pack}/"))
        guest = json.loads(found["guest.json"])
        about = {
            "name": f"ortet-{pack}",
            "description": f"The {pack} pack of Ortet: {guest.get('description', pack)}",
            "license": guest.get("license", "SEE LICENSE IN guest/licenses"),
            **{key: manifest[key] for key in ("version", "os", "cpu")},
        }
        write_package(out, about, {f"guest/{name}": data for name, data in found.items()})
    write_package(out, manifest, main_files(wheel, addon))


if __name__ == "__main__":
    main()
