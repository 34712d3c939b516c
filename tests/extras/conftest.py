"""Tests that need the optional packages: `make test-extras`. They use the build's package."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "python"))

from support import BUILD  # noqa: E402

sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
os.environ["XDG_DATA_HOME"] = str(BUILD / "no-user-data")
os.environ.pop("ORTET_GUESTS", None)
