"""Makes the wheels of one pack: pack_wheel.py ORTET_COMMAND ORTET_WHEEL PACK_FOLDER.

They go beside Ortet's own, with its version and platform. They install into that package's folder
of guests, so the library finds the pack as it finds the others. A pack that is too large for one
wheel goes on in further ones, which the first requires.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

# PyPI takes files of up to 100 MB. The rest is room for the error of an estimate.
MOST_BYTES = 90_000_000


def metadata(pack: Path, name: str, version: str, requires: list[str]) -> str:
    manifest = json.loads((pack / "guest.json").read_text())
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", name),
        ("Version", version),
        ("Summary", f"The {pack.name} pack of Ortet: {manifest.get('description', pack.name)}"),
        *(("Requires-Dist", f"{each}=={version}") for each in ["ortet", *requires]),
        *([("License-Expression", manifest["license"])] if "license" in manifest else []),
        *(("License-File", file.name) for file in sorted(pack.glob("licenses/*"))),
    ]
    return "".join(f"{name}: {value}\n" for name, value in fields)


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def deflated_size(file: Path) -> int:
    """Judged by a tenth of the file, since deflating it all takes seconds."""
    data, piece = file.read_bytes(), 1 << 16
    sample = b"".join(data[at : at + piece] for at in range(0, len(data), 10 * piece))
    return len(zlib.compress(sample)) * len(data) // max(len(sample), 1)


def halve_archive(pack: Path) -> None:
    """Ortet maps the halves side by side, so the cut is at a multiple of any page size."""
    manifest = json.loads((pack / "guest.json").read_text())
    archive = pack / manifest["files"]
    data, manifest["files_rest"] = archive.read_bytes(), f"{archive.name}.rest"
    cut = len(data) // 2 & -(1 << 16)
    archive.write_bytes(data[:cut])
    (pack / manifest["files_rest"]).write_bytes(data[cut:])
    (pack / "guest.json").write_text(json.dumps(manifest, indent=2) + "\n")


def divide(pack: Path) -> list[list[Path]]:
    """Files for each wheel. The manifest is in the first, so the pack is never found in part."""
    sizes = {file: deflated_size(file) for file in sorted(pack.rglob("*")) if file.is_file()}
    parts = [[pack / "guest.json"]]
    for file in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if file == pack / "guest.json":
            continue
        roomy = [part for part in parts if sum(map(sizes.__getitem__, [*part, file])) < MOST_BYTES]
        if roomy:
            roomy[0].append(file)
        else:
            parts.append([file])
    return parts


def write_wheels(pack: Path, main_wheel: Path) -> Iterator[Path]:
    parts = divide(pack)
    further = [f"ortet-{pack.name}-part{number}" for number in range(2, len(parts) + 1)]
    yield write_wheel(pack, parts[0], f"ortet-{pack.name}", further, main_wheel)
    for name, part in zip(further, parts[1:], strict=True):
        yield write_wheel(pack, part, name, [], main_wheel)


def write_wheel(
    pack: Path, part: list[Path], project: str, requires: list[str], main_wheel: Path
) -> Path:
    _, version, *_, platform = main_wheel.stem.split("-")
    stem, tag = f"{project.replace('-', '_')}-{version}", f"py3-none-{platform}"
    info = f"{stem}.dist-info"
    files = {
        f"ortet/share/ortet/guests/{pack.name}/{file.relative_to(pack)}": file.read_bytes()
        for file in sorted(part)
    }
    files |= {f"{info}/licenses/{f.name}": f.read_bytes() for f in sorted(pack.glob("licenses/*"))}
    files[f"{info}/METADATA"] = metadata(pack, project, version, requires).encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    out = main_wheel.with_name(f"{stem}-{tag}.whl")
    with zipfile.ZipFile(out, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return out


def main() -> None:
    command, main_wheel, pack = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        # With its compiled code, so that the first start compiles nothing.
        copy = Path(shutil.copytree(pack, Path(scratch, pack.name)))
        if any(deflated_size(file) >= MOST_BYTES for file in copy.glob("files.tar")):
            halve_archive(copy)
        subprocess.run([command, "guests", "prepare", "--in-place", copy], check=True)
        print(*write_wheels(copy, main_wheel), sep="\n")


if __name__ == "__main__":
    main()
