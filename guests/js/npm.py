"""The real npm, as files of the guest. lib/process/npm.js starts it."""

import shutil
from pathlib import Path

from builder import edits, sources
from builder.cache import step
from builder.edits import Edit, replace

# Each of these would ask the registry for what its grant does not allow, or wait to ask again.
SETTINGS = """\
audit = false
fund = false
update-notifier = false
fetch-retries = 0
progress = false
prefix = /usr/local
cache = /tmp/npm-cache
logs-max = 0
"""

EDITS = [
    Edit(
        "node's own agent",
        "npm's opens sockets itself, and only node's leads through the gate.",
        {
            "node_modules/make-fetch-happen/lib/remote.js": [
                replace(
                    "const { getAgent } = require('@npmcli/agent')", "const getAgent = () => {}"
                )
            ]
        },
    )
]


@step
def _npm(out: Path, upstream: Path, settings: str, changes: list[Edit]) -> None:
    shutil.copytree(upstream, out / "npm")
    (out / "npm/npmrc").write_text(settings)
    for name in edits.files(changes):
        file = out / "npm" / name
        file.write_text(edits.apply(changes, name, file.read_text("utf-8")), "utf-8")


def files() -> Path:
    return _npm(sources.unpack("npm"), SETTINGS, EDITS)
