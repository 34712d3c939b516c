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

# No framework may trace or report.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    RAY_USAGE_STATS_ENABLED="0",
)
