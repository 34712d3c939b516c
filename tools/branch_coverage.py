#!/usr/bin/env python3
"""Print the branch coverage of src/ by folder: branch_coverage.py BUILD. See `make coverage`.

It fails under the floor, and leaves a page of what was missed in BUILD/report.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# In per cent. Raise it with the figure in docs/testing.md.
FLOOR = 85.0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    report = build / "report"
    report.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "gcovr", f"--root={ROOT}", f"--filter={ROOT / 'src'}/"]
    command += ["--no-markers", f"--json-summary={report / 'summary.json'}"]
    # A loop that really ran billions of times is no fault of gcov's.
    command += ["--gcov-suspicious-hits-threshold=0", f"--html-details={report / 'index.html'}"]
    subprocess.run([*command, build / "src"], check=True)
    taken: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for file in json.loads((report / "summary.json").read_text())["files"]:
        for folder in (str(Path(file["filename"]).parent), "src"):
            taken[folder] += file["branch_covered"]
            total[folder] += file["branch_total"]
    for folder in sorted(total, key=lambda name: (name == "src", name)):
        share = taken[folder] / total[folder]
        print(f"{folder:12} {taken[folder]:6} of {total[folder]:6} branches {share:7.1%}")
    print(f"What was missed: {report / 'index.html'}")
    if not total or 100 * taken["src"] < FLOOR * total["src"]:
        sys.exit(f"coverage: that is under the floor of {FLOOR}%")
    return 0


if __name__ == "__main__":
    sys.exit(main())
