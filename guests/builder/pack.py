"""Writes a finished pack, and copies results out of the cache."""

import filecmp
import io
import json
import os
import shutil
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from . import cache

ABI = 1
FILE_TIME = 1750000000


def write_tar(out: Path, files: Mapping[str, Path]) -> None:
    """An archive whose bytes depend only on the names and the contents."""
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}
    with tarfile.open(out, "w", format=tarfile.USTAR_FORMAT, encoding="utf-8") as archive:
        for name in sorted(folders | files.keys()):
            entry = tarfile.TarInfo(name)
            entry.mtime = FILE_TIME
            if name in folders:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
                archive.addfile(entry)
            else:
                content = files[name].read_bytes()
                entry.size, entry.mode = len(content), 0o644
                archive.addfile(entry, io.BytesIO(content))


@cache.step
def _files(out: Path, layers: Sequence[Path]) -> None:
    merged: dict[str, Path] = {}
    for layer in layers:
        for parent, _, names in os.walk(layer):  # files_under would leave out the bytecode
            merged |= {str(Path(parent, n).relative_to(layer)): Path(parent, n) for n in names}
    write_tar(out / "files.tar", merged)


@cache.step
def _assemble(out: Path, manifest: Mapping[str, object], parts: Mapping[str, Path]) -> None:
    for name, file in parts.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if file.is_relative_to(cache.ROOT):
            os.link(file, out / name)
        else:
            shutil.copyfile(file, out / name)
    described = {"abi": ABI, **manifest}
    for key, name in ("module", "guest.wasm"), ("files", "files.tar"):
        if name in parts:
            described |= {key: name, f"{key}_sha256": cache.file_sha256(out / name)}
    (out / "guest.json").write_text(json.dumps(described, indent=2) + "\n")


def assemble(
    manifest: Mapping[str, object],
    module: Path,
    *,
    licenses: Mapping[str, Path],
    files: Sequence[Path] = (),
    extra: Mapping[str, Path] | None = None,
) -> Path:
    """Makes a pack. `manifest` needs no ABI, file names or digests.

    `files` are folders that merge into files.tar, later ones winning. `extra` names further files
    to put beside the module.
    """
    parts = {"guest.wasm": module, **(extra or {})}
    parts |= {f"licenses/{name}.txt": file for name, file in licenses.items()}
    if files:
        parts["files.tar"] = _files(files) / "files.tar"
    return _assemble(manifest, parts)


def publish(folder: Path, out: Path) -> None:
    """Copies a result. Unchanged files keep their times, and changed ones are replaced whole,
    since a running program may have them mapped. The manifest goes last."""
    files = cache.files_under(folder)
    for name in sorted(files, key=lambda name: name == "guest.json"):
        target = out / name
        if target.is_file() and filecmp.cmp(files[name], target, shallow=False):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            shutil.copy(files[name], partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
