"""Pinned sources, checked and unpacked. No byte is used before its digest has matched."""

import hashlib
import io
import os
import re
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from . import BuildError, cache, lock, registries


def version(name: str) -> str:
    return lock.source(name).version


def _npm_registry() -> str:
    """For a machine that has no npm to ask. node's licence says where the public registry is."""
    text = (unpack("node") / "LICENSE").read_text("utf-8")
    return str(re.findall(r"npm public registry at (\S+)", text)[0])


def fetch(source: lock.Source) -> bytes:
    causes = []
    for route in registries.routes(source, _npm_registry):
        try:
            data = route()
        except BuildError as error:
            causes.append(str(error))
            continue
        if (digest := hashlib.sha256(data).hexdigest()) == source.sha256:
            return data
        causes.append(f"got a file with sha256 {digest}, but sources.lock pins {source.sha256}")
    raise BuildError("\n  ".join([f"cannot fetch {source.name}:", *causes]))


def download(name: str) -> Path:
    """The pinned file itself."""
    source = lock.source(name)

    def fill(out: Path) -> None:
        (out / "file").write_bytes(fetch(source))

    return cache.cached(f"download-{name}", cache.key_of(source.sha256), fill) / "file"


def _members(data: bytes) -> Iterator[tuple[str, int, int, bytes]]:
    """Name, mode, time and content of each file or link. A tar archive loses its top folder."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as wheel:
            for info in wheel.infolist():
                if not info.is_dir():
                    yield info.filename, info.external_attr >> 16, 0, wheel.read(info)
        return
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            name = member.name.removeprefix("./").partition("/")[2] or member.name
            if member.issym():
                yield name, stat.S_IFLNK, 0, member.linkname.encode()
            elif file := archive.extractfile(member):
                yield name, member.mode, int(member.mtime), file.read()


def _extract(data: bytes, out: Path, only: str) -> None:
    patterns = only.split() or ["*"]
    links = {}
    for name, mode, modified, content in _members(data):
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise BuildError(f"an archive holds a path outside itself: {name}")
        matches = [pattern for pattern in patterns if fnmatchcase(name, pattern.lstrip("!"))]
        if not matches or matches[-1].startswith("!"):
            continue
        path = out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            links[path] = content.decode()
            continue
        path.write_bytes(content)
        if mode & stat.S_IXUSR:
            path.chmod(0o755)
        if modified:  # make compares the times of shipped, generated files
            os.utime(path, (modified, modified))
    for path, target in links.items():  # last, so that nothing is written through one
        if path.parent.resolve().is_relative_to(out):
            path.symlink_to(target)


def files_sha256(folder: Path) -> str:
    """The digest of what `sha256sum` prints for the files, in the order of their names."""
    files = cache.files_under(folder).items()
    listing = "".join(f"{cache.file_sha256(path)}  {name}\n" for name, path in files)
    return hashlib.sha256(listing.encode()).hexdigest()


def unpack(name: str, platform: str | None = None) -> Path:
    """The source's tree, which is shared: copy what you want to change."""
    source = lock.source(name, platform)

    def fill(out: Path) -> None:
        try:
            data = fetch(source)
        except BuildError as error:
            if not source.archive:
                raise
            try:
                data = registries.download(source.archive)
            except BuildError as second:
                raise BuildError(f"{error}\n  {second}") from None
        try:
            _extract(data, out, source.only)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise BuildError(f"cannot unpack {name}: {error}") from None
        if source.archive and (digest := files_sha256(out)) != source.files_sha256:
            shutil.rmtree(out)
            raise BuildError(
                f"the files of {name} have the digest {digest}, "
                f"but sources.lock pins files_sha256 = {source.files_sha256}"
            )

    return cache.cached(f"source-{name}", cache.key_of(source.sha256, source.only.split()), fill)
