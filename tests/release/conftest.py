"""Tests of what CI does not build: `make test-scipy`. They use the build's package."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

from support import BUILD

sys.path.insert(0, str(BUILD / "python"))
os.environ["XDG_DATA_HOME"] = str(BUILD / "no-user-data")
os.environ.pop("ORTET_GUESTS", None)
