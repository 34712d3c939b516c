"""The list of media types that `mimetypes` finds in /etc on Linux."""

import io
import tarfile
from pathlib import Path

from builder.cache import step

_AR_HEADER = 60  # which starts with the member's name


@step
def unpacked(out: Path, package: Path) -> None:
    """`out/files` is a layer for the guest's prefix. The data is a Debian package's last member."""
    content = package.read_bytes()
    member = content[content.index(b"data.tar.xz ") + _AR_HEADER :]
    wanted = {
        "./etc/mime.types": "files/etc/mime.types",
        "./usr/share/doc/media-types/copyright": "LICENSE",
    }
    (out / "files/etc").mkdir(parents=True)
    with tarfile.open(fileobj=io.BytesIO(member)) as archive:
        for each in archive:
            if each.name in wanted and (file := archive.extractfile(each)):
                (out / wanted[each.name]).write_bytes(file.read())
