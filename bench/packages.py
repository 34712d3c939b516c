"""What a native wheel costs: to be given, to be forked and started with, and to run.

Prints a table in Markdown. The wheels are those that guests/sources.lock pins.
"""

import sys
from pathlib import Path

import ortet
from measure import expect, timed

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "guests"))
from builder import sources

WHEELS = "pydantic-2 pydantic-core annotated-types typing-inspection typing-extensions".split()
LIMITS = ortet.Limits(timeout=600)

WITHOUT = "class Item:\n    def __init__(self, count): self.count = int(count)"
WITH = "import pydantic\nclass Item(pydantic.BaseModel):\n    count: int"
USE = "Item(count='7').count"


def main() -> None:
    packages = [sources.download(name) for name in WHEELS]
    rows = {
        "a new sandbox that is given the wheels": lambda: ortet.Sandbox(packages=packages).close()
    }
    for label, code in ("a plain class", WITHOUT), ("a pydantic model", WITH):
        with ortet.Sandbox(packages=packages, limits=LIMITS) as box:
            box.python(f"{code}\n{USE}").check()
            snapshot = box.snapshot()
        for fresh in False, True:

            def fork(snapshot: ortet.Snapshot = snapshot, fresh: bool = fresh) -> None:
                with snapshot.fork(fresh=fresh) as branch:
                    expect(branch.python(USE).value, 7)

            rows[f"fork{' for a new tenant' if fresh else ''}, and use {label}"] = fork
    print("### Native packages\n\n| With pydantic 2 among the packages | CPU time |\n|---|---|")
    for label, operation in rows.items():
        print(f"| {label} | {timed(operation)['cpu'] * 1e6:,.0f} µs |")


if __name__ == "__main__":
    main()
