"""Records what node prints for each case: `python record.py`, with node 20 on the path.

A `.js` file here holds model-written cases, each under a `//# title` line. The `.out` file beside
it has their output in the same form, and `//# title (fails)` where the exit status is not 0.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def sections(path):
    parts = re.split(r"^//# (.*)\n", path.read_bytes().decode(), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def record(title, code):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.js").write_text(code, "utf-8")
        environment = {"PATH": os.environ["PATH"], "TZ": "UTC", "LANG": "en_US.UTF-8"}
        done = subprocess.run(
            ["node", "case.js"], cwd=folder, env=environment, capture_output=True, check=False
        )
    return f"//# {title}{' (fails)' if done.returncode else ''}\n".encode() + done.stdout + b"\n"


if __name__ == "__main__":
    for file in sorted(HERE.glob("*.js")):
        outputs = [record(title, code) for title, code in sections(file).items()]
        file.with_suffix(".out").write_bytes(b"".join(outputs))
