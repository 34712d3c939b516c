"""The list of media types that `mimetypes` finds in /etc on Linux."""

import shutil
from pathlib import Path

from builder.cache import step


@step
def layer(out: Path, package: Path) -> None:
    shutil.copytree(package / "etc", out / "etc")
