"""Data from Debian's binary packages."""

import io
import tarfile
from pathlib import Path

from . import cache, sources

_AR_HEADER = 60  # which starts with the member's name


@cache.step
def _unpack(out: Path, name: str, package: Path) -> None:
    content = package.read_bytes()
    last_member = content[content.index(b"data.tar.xz ") + _AR_HEADER :]
    with tarfile.open(fileobj=io.BytesIO(last_member)) as archive:
        for each in archive:
            if each.isfile() and (file := archive.extractfile(each)):
                (out / each.name).parent.mkdir(parents=True, exist_ok=True)
                (out / each.name).write_bytes(file.read())


def unpack(name: str) -> Path:
    """The regular files of an entry of sources.lock."""
    return _unpack(name, sources.download(name))
