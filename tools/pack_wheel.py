"""Makes a wheel of one pack: pack_wheel.py ORTET_COMMAND ORTET_WHEEL PACK_FOLDER.

The wheel goes beside Ortet's own, with its version and platform. It installs into that package's
folder of guests, so the library finds it as it finds the others.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def metadata(pack: Path, version: str) -> str:
    manifest = json.loads((pack / "guest.json").read_text())
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", f"ortet-{pack.name}"),
        ("Version", version),
        ("Summary", f"The {pack.name} pack of Ortet: {manifest.get('description', pack.name)}"),
        ("Requires-Dist", f"ortet=={version}"),
        *([("License-Expression", manifest["license"])] if "license" in manifest else []),
        *(("License-File", file.name) for file in sorted(pack.glob("licenses/*"))),
    ]
    return "".join(f"{name}: {value}\n" for name, value in fields)


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(pack: Path, main_wheel: Path) -> Path:
    _, version, *_, platform = main_wheel.stem.split("-")
    stem, tag = f"ortet_{pack.name}-{version}", f"py3-none-{platform}"
    info = f"{stem}.dist-info"
    files = {
        f"ortet/share/ortet/guests/{pack.name}/{file.relative_to(pack)}": file.read_bytes()
        for file in sorted(pack.rglob("*"))
        if file.is_file()
    }
    files |= {f"{info}/licenses/{f.name}": f.read_bytes() for f in sorted(pack.glob("licenses/*"))}
    files[f"{info}/METADATA"] = metadata(pack, version).encode()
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
        subprocess.run([command, "guests", "prepare", "--in-place", copy], check=True)
        print(write_wheel(copy, main_wheel))


if __name__ == "__main__":
    main()
